"""What E2B's clients cannot be made to send: wrong tokens, bad bodies, and readers that stall."""

import gzip
import json
import re
from http.client import IncompleteRead
from pathlib import Path

import pytest
from support import host
from support.e2b import KEY, Box, frame, pid_of
from support.hutch import Hutch
from support.server import TOKEN, Client, Server, finish

FORM = {"Content-Type": "multipart/form-data; boundary=XX"}


def part(filename, contents):
    disposition = f'Content-Disposition: form-data; name="file"; filename="{filename}"'
    return f"--XX\r\n{disposition}\r\n\r\n{contents}\r\n"


@pytest.fixture(scope="module")
def server(bin_dir):
    config = {"pools": [], "policy": {"disk_mb": 16}}
    with Hutch(bin_dir) as hutch, Server(hutch, "--node", "east", config=config) as running:
        yield running


@pytest.fixture
def box(server):
    made = Box(server)
    yield made
    made.kill()


def routes(file):
    source = (host.ROOT / "src/server/e2b" / file).read_text().split("_ROUTES[]")[1].split("{0}")[0]
    found = re.findall(r'\{"(\w+)", "([^"]+)"', source)
    assert len(found) >= 10
    return [*found, ("GET", "/other")]


def test_every_control_route_needs_a_key(server, box):
    for method, pattern in routes("control/api.c"):
        path = pattern.replace("{id}", box.id)
        for key in "", TOKEN + "x", box.keys["envdAccessToken"]:
            reply = Client(server.url, None).request(method, path, None, {"X-API-Key": key})
            assert reply.expect(401)["code"] == 401, path
    assert Client(server.url, None).request("GET", "/v2/sandboxes").status == 401


def test_every_sandbox_route_needs_that_sandboxs_token(server, box):
    other = Box(server)
    token = box.keys["envdAccessToken"]
    wrong = [
        {"X-Access-Token": token[:-1]},
        {"X-Access-Token": other.keys["envdAccessToken"]},
        {"E2B-Traffic-Access-Token": other.keys["trafficAccessToken"]},
        {"X-API-Key": TOKEN, "Authorization": f"Bearer {TOKEN}"},
    ]
    traffic = {"E2B-Traffic-Access-Token": box.keys["trafficAccessToken"]}
    for method, path in routes("api.c"):
        for headers in wrong + ([] if "/contexts" in path else [traffic]):
            sent = {"E2b-Sandbox-Id": box.id, **headers}
            assert Client(server.url, None).request(method, path, None, sent).status == 401, path
    assert Client(server.url, None).request("GET", "/files?path=/etc/hosts").status == 401
    assert other.request("GET", "/health").status == 204
    other.kill()
    for method, path in routes("api.c"):
        assert other.request(method, path).status == 502, path


def test_it_is_a_sandbox_like_any_other(server, box):
    assert box.id.startswith("east-")
    assert box.shell("echo audited > f") == ""
    assert server.run("cat f", box.id, language="bash")["stdout"] == "audited\n"
    made, command, *_ = [r for r in server.hutch.audit() if box.id in (r["id"], r.get("sandbox"))]
    assert (made["type"], command["command"][-1]) == ("sandbox", "echo audited > f")
    assert command["who"] == made["who"]


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ([], 400, "JSON object"),
        ({"timeout": "1"}, 400, "timeout"),
        ({"envVars": {"A": []}}, 400, "env"),
        ({"metadata": {"a": 1}}, 400, "metadata"),
        ({"netwrok": {}}, 400, "network"),
        ({"network": {"allowOut": "a.test"}}, 400, "allowOut"),
        ({"network": {"allowOut": ["a.test"]}}, 403, "max.network.allow"),
        (
            {"network": {"rules": {"a.test": [{"transform": {"headers": {"A": "\n"}}}]}}},
            400,
            "line",
        ),
        ({"network": {"egressProxy": {"address": "a.test:1"}}}, 501, "egressProxy"),
        ({"volumeMounts": [{}]}, 501, "volumes"),
    ],
)
def test_a_bad_create_names_its_fault(server, body, status, message):
    refusal = Client(server.url, None).request("POST", "/v2/sandboxes", body, KEY).expect(status)
    assert refusal["code"] == status and message in refusal["message"]


def test_headers_are_accepted_where_nothing_can_be_reached(box):
    rules = {"rules": {"a.test": [{"transform": {"headers": {"A": "b"}}}]}}
    Client(box.url, None).request("PUT", f"/sandboxes/{box.id}/network", rules, KEY).expect(204)


def test_bad_frames(box):
    good = frame({"process": {"cmd": "true"}})
    for body in b"", good[:-1], good + good, b"\1" + good[1:], frame([]), frame({"process": {}}):
        (last,) = box.stream("/process.Process/Start", body)
        assert last["error"]["code"] == "invalid_argument"
    (last,) = box.stream("/process.Process/StreamInput", frame({"data": {}}))
    assert last["error"]["code"] == "invalid_argument"
    assert list(box.stream("/process.Process/Start", good))[-1] == {}


def test_a_process_is_found_by_its_tag_and_can_be_terminated(box):
    events = box.start("trap 'exit 7' TERM; echo ready; sleep 600 & wait", tag="job")
    assert pid_of(events) and "data" in next(events)["event"]
    request = {"process": {"tag": "job"}, "signal": "SIGNAL_SIGTERM"}
    box.rpc("/process.Process/SendSignal", request).expect(200)
    assert list(events)[-2]["event"]["end"]["exitCode"] == 7


def test_a_failed_upload_leaves_the_file_as_it_was(box):
    packed = gzip.compress(b"new" * 1000)
    zipped = {"Content-Encoding": "gzip"}
    box.request("POST", "/files?path=f", gzip.compress(b"o") + gzip.compress(b"ld"), zipped)
    for body, headers, status in [
        (packed[:-4], zipped, 400),
        (packed + b"rubbish", zipped, 400),
        (gzip.compress(bytes(64 << 20), 1), zipped, 507),
        (packed, {"Content-Encoding": "br"}, 400),
        (part("f", "cut short"), FORM, 400),
        (b"new", {"X-Metadata-A": "x" * 5000}, 400),
    ]:
        assert box.request("POST", "/files?path=f", body, headers).expect(status)["code"] == status
        assert box.shell("ls -A; cat f") == "f\nold"
    assert box.request("POST", "/files", b"no path").status == 400


def test_a_path_in_the_query_is_the_only_one_written(box):
    body = part("first", "1") + part("second", "2") + "--XX--"
    assert box.request("POST", "/files?path=named", body, FORM).status == 400
    assert box.shell("ls -A") == "named\n"


def test_watches_are_bounded_and_never_miss_changes_in_silence(box):
    def call(method, **body):
        return box.rpc(f"/filesystem.Filesystem/{method}", body)

    ids = [call("CreateWatcher", path="/tmp").expect(200)["watcherId"] for _ in range(32)]
    assert call("CreateWatcher", path="/tmp").expect(429)["code"] == "resource_exhausted"
    for id in ids[1:]:
        call("RemoveWatcher", watcherId=id).expect(200)
    call("GetWatcherEvents", watcherId=ids[1]).expect(404)
    queue = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    # The long names fill every buffer on the way to the client, and the rest the kernel's queue.
    churn = "import os\nfor n in range({}): os.mkdir(p := '/tmp/' + 'x' * 250); os.rmdir(p)"
    assert box.shell(f'python3 -c "{churn.format(queue // 2 + 2000)}"') == ""
    while (reply := call("GetWatcherEvents", watcherId=ids[0])).status == 200:
        pass
    assert "were missed" in reply.json["message"]


def test_killing_a_sandbox_ends_all_that_waits_on_it(server):
    box = Box(server)
    events = box.start("sleep 600", stdin=True)
    request = {"process": {"pid": pid_of(events)}, "input": {"stdin": "AAAA" * 400_000}}
    waiting = [
        box.send("POST", "/process.Process/SendInput", request),
        box.send("POST", "/files?path=f", b"half", {"Content-Length": "100"}),
    ]
    watch = box.stream("/filesystem.Filesystem/WatchDir", frame({}))
    assert next(watch) == {"start": {}}
    box.rpc("/filesystem.Filesystem/CreateWatcher", {}).expect(200)
    box.kill()
    assert [finish(each).status for each in waiting] == [502, 502]
    for stream in events, watch:
        with pytest.raises(IncompleteRead):
            list(stream)


def test_the_operators_bounds_apply(hutch):
    policy = {"commands": ["echo", "seq", "sleep"], "timeout_s": 1, "output_bytes": 100}
    config = {"pools": [], "policy": policy, "max": {"timeout_s": 5}}
    with Server(hutch, config=config) as server:
        box = Box(server)
        sleeper = box.start("sleep 600")
        assert box.shell("echo allowed") == "allowed\n"
        refusal = box.shell("echo first; cat /etc/hosts")
        assert refusal["code"] == "permission_denied" and "`cat`" in refusal["message"]
        assert len(box.shell("seq 1000")) == 100
        assert list(sleeper)[-1]["error"]["code"] == "deadline_exceeded"
    assert "denied" in [record.get("status") for record in hutch.audit()]


def test_quotas_apply_and_a_background_process_does_not_starve_the_rest(hutch):
    tokens = [{"name": "small", "token": TOKEN, "sandboxes": 1, "concurrency": 1}]
    with Server(hutch, config={"pools": [], "tokens": tokens}) as server:
        box = Box(server)
        assert Client(server.url, None).request("POST", "/v2/sandboxes", {}, KEY).status == 429
        sleeper = box.start("sleep 600")
        assert box.shell(f"kill -0 {pid_of(sleeper)} && echo alive") == "alive\n"


def test_a_caller_cannot_replace_the_operators_credential_or_see_past_its_rules(hutch):
    def update(**network):
        return Client(server.url, None).request("PUT", f"/sandboxes/{box.id}/network", network, KEY)

    def inject(name):
        return {"*.example.test": [{"transform": {"headers": {name: "callers-value"}}}]}

    rule = {"host": "api.example.test:443", "methods": ["GET"]}
    policy = {
        "network": {"allow": [rule]},
        "credentials": [{"host": "api.example.test", "from": "env:KEY"}],
    }
    policy["credentials"].append({**policy["credentials"][0], "header": "X-Api-Key"})
    config = {"pools": [], "policy": policy, "max": {"network": {"allow": ["*.example.test"]}}}
    with Server(hutch, config=config, env={"KEY": "operators-value"}) as server:
        box = Box(server)
        for name in "authorization", "x_api_key":
            assert "credentials" in update(rules=inject(name)).expect(403)["message"]
        for name in "X-HTTP-Method-Override", "x_original_url":
            assert "rules" in update(rules=inject(name)).expect(403)["message"]
        update(allowOut=["api.example.test:443", "b.example.test"], rules=inject("X-A")).expect(204)
    (change,) = [record for record in hutch.audit() if record["type"] == "network_rules"]
    assert change["allow"] == [rule, "b.example.test:443", "b.example.test:80"]
    assert "callers-value" not in json.dumps(hutch.audit()) + server.log_path.read_text()


def test_on_gvisors_kernel(hutch):
    with Server(hutch, "--backend", "gvisor", config={"pools": []}) as server:
        box = Box(server)
        watch = box.stream("/filesystem.Filesystem/WatchDir", frame({"recursive": True}))
        assert next(watch) == {"start": {}}
        box.request("POST", "/files?path=/tmp/f", b"text").expect(200)
        move = {"source": "/tmp/f", "destination": "f"}
        entry = box.rpc("/filesystem.Filesystem/Move", move).expect(200)["entry"]
        assert (entry["owner"], entry["size"]) == ("user", 4)
        assert next(watch)["filesystem"]["name"] == "f"
        assert box.shell("cat f") == "text"


def test_large_transfers_and_stalled_readers_cost_little_memory(release_hutch):
    with Server(release_hutch, config={"pools": []}) as server:
        box = Box(server)
        flood = box.start("yes")
        pid_of(flood)
        body = [part("big", "").encode()[:-2], *[bytes(1 << 20)] * 100, b"\r\n--XX--"]
        box.request("POST", "/files", iter(body), FORM).expect(200)
        packed = gzip.compress(bytes(100 << 20), 1)
        box.request("POST", "/files?path=big", packed, {"Content-Encoding": "gzip"}).expect(200)
        assert len(box.request("GET", "/files?path=big").body) == 100 << 20
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        assert int(re.search(r"VmHWM:\s*(\d+)", status)[1]) < 32 << 10


@pytest.mark.slow
def test_a_quiet_stream_is_kept_alive(box):
    events = box.start("sleep 600")
    pid_of(events)
    assert next(events) == {"event": {"keepalive": {}}}


@pytest.mark.parametrize("stored", [None, "hutch_" + "0" * 48])
def test_a_new_token_has_e2bs_form_and_a_stored_one_stays(hutch, stored):
    path = hutch.state / "token"
    if stored:
        hutch.state.mkdir(parents=True, exist_ok=True)
        path.write_text(stored + "\n")
    with Server(hutch, config={"pools": []}, env={"HUTCH_TOKEN": ""}) as server:
        token = path.read_text().strip()
        assert re.fullmatch(stored or "e2b_[0-9a-f]{48}", token)
        assert server.request("GET", "/v2/sandboxes", None, {"X-API-Key": token}).expect(200) == []


def test_older_clients_leave_out_the_id_or_send_it_with_control_calls(server, box):
    def request(method, path, headers):
        return Client(server.url, None).request(method, path, None, headers)

    token = box.keys["envdAccessToken"]
    assert box.shell("echo mine > f") == ""
    assert request("GET", "/files?path=f", {"X-Access-Token": token}).body == b"mine\n"
    assert request("GET", "/files?path=f", {"X-Access-Token": token[:-1] + "x"}).status == 502
    assert request("GET", f"/sandboxes/{box.id}", {**box.headers, **KEY}).status == 200
    assert request("GET", f"/sandboxes/{box.id}", box.headers).status == 401
