"""What an operator's token may do with what other tokens have, and what any token may look at."""

import pytest
from support import host, projects
from support.console import serve
from support.hutch import Hutch
from support.server import finish

BOX = "/v1/sandboxes/{box}"
OVERSEEN = [
    ("GET", BOX),
    ("GET", f"{BOX}/usage"),
    ("GET", f"{BOX}/processes"),
    ("GET", f"{BOX}/processes/1/output"),
    ("GET", f"{BOX}/ports"),
    ("GET", "/v1/changes/{box}"),
    ("POST", "/v1/changes/{box}/apply"),
    ("POST", f"{BOX}/pause"),
    ("POST", f"{BOX}/resume"),
    ("DELETE", BOX),
]


@pytest.fixture(scope="module")
def shared(bin_dir):
    with Hutch(bin_dir) as hutch, serve(hutch, max={"projects": [str(hutch.dir)]}) as server:
        yield server


def listed(client, what, query=""):
    return {row["id"]: row for row in client.request("GET", f"/v1/{what}{query}").expect(200)[what]}


def start(server, box, *command):
    server.request("POST", f"/v1/sandboxes/{box}/processes", {"command": command}).expect(201)


def test_only_an_operator_who_asks_reaches_a_sandbox_of_another(shared):
    project = projects.make(shared.hutch)
    box = shared.create(policy={"project": str(project)})
    shared.run(command=["touch", "new"], sandbox=box)
    start(shared, box, "cat")
    for what in ("sandboxes", "changes"):
        assert listed(shared.ops, what, "?all=true")[box]["owner"] == "ann"
        assert box not in listed(shared.ops, what) and box not in listed(shared.bob, what)
    for method, pattern in OVERSEEN:
        path = pattern.format(box=box)
        shared.bob.request(method, path).expect(404)
        shared.ops.request(method, path).expect(404)
        assert "operator" in shared.bob.request(method, f"{path}?all=true").expect(403)["detail"]
        assert shared.ops.request(method, f"{path}?all=true").status in (200, 204), path
    assert (project / "new").exists() and box not in listed(shared, "sandboxes")
    records = [each for each in shared.hutch.audit() if each["type"] == "operator"]
    assert [(each["who"], each["request"]) for each in records if each["id"] == box] == [
        ("ops", f"{method} {path.format(box='{id}')}") for method, path in OVERSEEN[-4:]
    ]


@pytest.mark.parametrize("what", ["runs", "runs/x", "sandboxes", "snapshots", "changes"])
def test_no_other_token_may_ask_for_all(shared, what):
    def refusals():
        return sum(record["type"] == "refused" for record in shared.hutch.audit())

    before = refusals()
    assert shared.bob.request("GET", f"/v1/{what}?all=true").expect(403)["code"] == "forbidden"
    host.wait_until(lambda: refusals() > before)


def test_an_operator_runs_nothing_in_a_sandbox_of_another(shared):
    box = shared.create()
    for method, rest in [
        ("POST", "run"),
        ("POST", "processes"),
        ("POST", "fork"),
        ("GET", "files"),
    ]:
        reply = shared.ops.request(method, f"/v1/sandboxes/{box}/{rest}?all=true")
        assert "only a token's own" in reply.expect(400)["detail"]
    shared.ops.request("DELETE", "/v1/sandboxes/a%22b?all=true").expect(404)
    assert all('"' not in (record["id"] or "") for record in shared.hutch.audit())


def test_a_saved_sandbox_stays_its_owners(shared):
    box = shared.create(ttl_s=1, on_expiry="pause")
    path = f"/v1/sandboxes/{box}"
    host.wait_until(lambda: shared.request("GET", path).json.get("expires_at", "") is None)
    assert listed(shared.ops, "sandboxes", "?all=true")[box]["owner"] == "ann"
    shared.bob.request("GET", path).expect(404)
    host.wait_until(lambda: shared.ops.request("POST", f"{path}/resume?all=true").status == 200)
    made = [each for each in shared.hutch.audit() if (each["type"], each["id"]) == ("sandbox", box)]
    assert [each["who"] for each in made] == ["ann", "ann"]


def test_snapshots_and_forks_name_their_origin(shared):
    box = shared.create()
    snapshot = shared.request("POST", f"/v1/sandboxes/{box}/snapshots", {}).expect(201)
    (fork,) = shared.request("POST", f"/v1/sandboxes/{box}/fork", {}).expect(201)["sandboxes"]
    child = shared.create(snapshot=snapshot["id"])
    boxes = listed(shared, "sandboxes")
    assert snapshot["taken_of"] == fork["origin"]["sandbox"] == box and boxes[box]["origin"] is None
    assert boxes[child]["origin"] == {"snapshot": snapshot["id"], "sandbox": box}
    assert listed(shared.ops, "snapshots", "?all=true")[snapshot["id"]]["owner"] == "ann"
    assert listed(shared.ops, "snapshots") == listed(shared.bob, "snapshots") == {}


def test_looking_on_does_not_keep_a_sandbox_alive(shared):
    box = shared.create(ttl_s=600)
    path = f"/v1/sandboxes/{box}"
    start(shared, box, "cat")

    def end_after(*rests):
        for rest in rests:
            shared.request("GET", path + rest).expect(200)
        return shared.request("GET", path).json["expires_at"]

    end = host.wait_until(lambda: (first := end_after()) == end_after("/ports") and first)
    output = "/processes/1/output?wait=0.05"
    assert end_after("/usage", "/processes?passive=true", f"{output}&passive=true") == end
    assert end_after(output) > end


def test_a_passive_wait_ends_with_its_sandbox(shared):
    box = shared.create()
    start(shared, box, "cat")
    waiting = shared.send("GET", f"/v1/sandboxes/{box}/processes/1/output?passive=true&wait=600")
    shared.request("DELETE", f"/v1/sandboxes/{box}").expect(204)
    reply = finish(waiting)
    assert reply.status == 404 or not reply.json["running"]


def test_usage_follows_the_code(shared):
    box = shared.create()
    shared.run("held = b'x' * (64 << 20)", box)
    usage = shared.request("GET", f"/v1/sandboxes/{box}/usage").expect(200)
    assert usage["memory_peak_mb"] >= 64 and usage["cpu_ms"] > 0 and usage["samples"]
    assert 64 <= usage["memory_mb"] < 512


def test_the_host_as_each_token_sees_it(shared):
    own, overseen = (client.request("GET", "/v1/host").json for client in (shared, shared.ops))
    assert [token["name"] for token in own["tokens"]] == ["ann"] and own["policy"] is None
    assert [token["name"] for token in overseen["tokens"]] == ["ann", "bob", "ops"]
    assert overseen["operator"] and overseen["policy"]["memory_mb"] and not own["operator"]
    assert own["isolation"] == shared.run(command=["true"])["isolation"]
