"""What a sandbox keeps, and must not gain, as it is paused, saved, forked and resumed."""

import json
import os
import shutil
from datetime import datetime
from pathlib import Path

import pytest
from support import host, ids, machine
from support.e2b import KEY, Box
from support.server import TOKEN, Server, finish

HERE = Path(__file__).parent
TOKENS = [{"name": "default", "token": TOKEN}, {"name": "theirs", "token": "other-token"}]
THEIRS = {"X-API-Key": "other-token"}
PROBE = "for h in api.test other.test; do curl -sf http://$h >/dev/null && echo $h; done; true"


def serve(hutch, **config):
    return Server(hutch, config={"pools": [], "tokens": TOKENS, **config})


def save_and_resume(box):
    box.control("POST", "/pause", {"memory": False}).expect(204)
    box.control("POST", "/connect", {}).expect(201)


def seconds_between(first, second):
    return abs((datetime.fromisoformat(first) - datetime.fromisoformat(second)).total_seconds())


def fork(box):
    return Box(box, box.control("POST", "/fork", {}).expect(201)[0]["sandbox"])


@pytest.mark.slow
@pytest.mark.boundary
def test_the_network_stays_as_narrow_as_it_was(web, hutch):
    with serve(hutch, policy={"network": web.network("api.test", "other.test")}) as server:
        assert Box(server).shell(PROBE).split() == ["api.test", "other.test"]
        box = Box(server, allow_internet_access=False)
        save_and_resume(box)
        assert box.shell(PROBE) == fork(box).shell(PROBE) == ""

        rules = {"api.test": [{"transform": {"headers": {"X-Key": "hidden-value"}}}]}
        box.control("PUT", "/network", {"allowOut": ["api.test"], "rules": rules}).expect(204)
        save_and_resume(box)
        for each in box, fork(box):
            assert each.shell(PROBE) == "api.test\n"
            assert "hidden-value" in each.shell("curl -s http://api.test/echo")

        other = {"policy": {"network": {"allow": ["other.test"]}}}
        server.request("PATCH", f"/v1/sandboxes/{box.id}", other).expect(200)
        box.control("POST", "/pause", {"memory": False}).expect(204)
        refusal = server.request("POST", f"/v1/sandboxes/{box.id}/resume").expect(409)
        assert "E2B" in refusal["detail"]
        box.control("POST", "/connect", {}).expect(201)
        assert box.shell(PROBE) == "other.test\n"


def test_a_snapshot_and_a_fork_get_no_token(hutch):
    with serve(hutch) as server:
        rules = {"a.test": [{"transform": {"headers": {"X-Key": "hidden-value"}}}]}
        box = Box(server, network={"rules": rules})
        box.control("POST", "/snapshots", {}).expect(201)
        copy = fork(box)
        assert copy.request("GET", "/health").status == 204
        stolen = {"X-Access-Token": box.keys["envdAccessToken"]}
        assert copy.request("GET", "/health", None, stolen).status == 401
        assert copy.keys["trafficAccessToken"] != box.keys["trafficAccessToken"]
        records = [path.read_text() for path in hutch.state.glob("snapshots/data/*/snapshot.json")]
        secrets = ["hidden-value", box.keys["envdAccessToken"], box.keys["trafficAccessToken"]]
        assert records and not any(secret in "".join(records) for secret in secrets)


@pytest.mark.parametrize("is_public", [False, True])
def test_who_may_reach_a_port(hutch, is_public):
    with serve(hutch, ports={"public": is_public}) as server:
        usual, private = Box(server), Box(server, network={"allowPublicTraffic": False})
        for box in usual, private:
            box.request("POST", "/files?path=e.py", (HERE / "echo_headers.py").read_bytes())
            assert box.shell("python3 e.py") == ""
        private.control("PUT", "/network", {}).expect(204)
        assert usual.visit(8080).status == (200 if is_public else 403)
        assert is_public or "ports.public" in usual.visit(8080).json["message"]
        token = "E2B-Traffic-Access-Token"
        for wrong in {}, {token: usual.keys["trafficAccessToken"]}, THEIRS:
            assert private.visit(8080, wrong).status == 403
        sent = {token: private.keys["trafficAccessToken"], "X-Mine": "1", **KEY, **private.headers}
        seen = private.visit(8080, sent).expect(200)
        assert seen["X-Mine"] == "1"
        assert not {token, "X-API-Key", "X-Access-Token"} & set(seen)


@pytest.mark.slow
def test_no_port_opens_if_loopback_listeners_are_to_stay_hidden(hutch):
    with serve(hutch, ports={"public": True}) as server:
        for exposes, status in (True, 200), (False, 501):
            box = Box(server, network={"exposeLocalhostPorts": exposes})
            box.request("POST", "/files?path=e.py", (HERE / "echo_headers.py").read_bytes())
            assert box.shell("python3 e.py") == ""
            box.control("PUT", "/network", {}).expect(204)
            box.visit(8080).expect(status)


def test_only_its_own_tokens_resume_it(hutch):
    with serve(hutch, pause_in_memory_s=0) as server:
        box = Box(server, autoResume={"enabled": True})
        box.shell("echo kept > note")
        box.control("POST", "/pause", {}).expect(204)
        host.wait_until(lambda: box.control("GET").json["pauseMode"] == "filesystem")
        assert box.request("GET", "/health", None, {"X-Access-Token": "wrong"}).status == 502
        assert box.visit(8080).status == 403
        for method, action in ("GET", ""), ("POST", "/connect"), ("DELETE", ""):
            box.control(method, action, None, THEIRS).expect(404)
        assert box.control("GET").json["state"] == "paused"
        assert box.request("GET", "/health").status == 429
        host.wait_until(lambda: box.request("GET", "/health").status == 204)
        assert box.shell("cat note") == "kept\n"


def test_a_paused_sandbox_outlasts_its_server_within_the_quota(hutch):
    with serve(hutch, snapshots=1) as server:
        box, second = Box(server), Box(server)
        box.shell("echo kept > note")
        box.control("POST", "/pause", {}).expect(204)
        assert '"snapshots"' in second.control("POST", "/pause", {}).expect(403)["message"]
    with serve(hutch) as server:
        box.url = second.url = server.url
        second.control("GET").expect(404)
        box.control("POST", "/connect", {}).expect(201)
        assert box.shell("cat note") == "kept\n"


@pytest.mark.slow
def test_a_pause_that_fails_gives_no_more_time(hutch):
    with serve(hutch) as server:
        asked, automatic = Box(server), Box(server, autoPause=True)
        end = asked.control("GET").json["endAt"]
        log = hutch.state / "audit.jsonl"
        host.wait_until(lambda: automatic.id in log.read_text())
        kept = log.rename(hutch.state / "kept")
        log.mkdir()
        assert asked.control("POST", "/pause", {}).status >= 400
        shown = server.request("GET", f"/v1/sandboxes/{asked.id}").expect(200)
        assert (shown["state"], shown["persist"]) == ("running", False)
        assert seconds_between(end, shown["expires_at"]) < 60
        automatic.control("POST", "/timeout", {"timeout": 0}).expect(204)
        host.wait_until(lambda: automatic.control("GET").status == 404)
        log.rmdir()
        kept.rename(log)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["GET", "POST"])
def test_saved_records_are_read_off_the_loop(hutch, method):
    """A list reads them, and so does a creation that finds the quota full."""
    with serve(hutch, snapshots=1) as server:
        box = Box(server)
        box.control("POST", "/pause", {"memory": False}).expect(204)
        (path,) = hutch.state.glob("snapshots/data/*/snapshot.json")
        kept = path.rename(path.with_name("kept"))
        os.mkfifo(path)
        body = {"autoPause": True} if method == "POST" else None
        sent = server.send(method, "/v2/sandboxes", body, KEY)
        with path.open("wb") as record:  # returns once the server is reading it
            assert server.metrics()
            record.write(kept.read_bytes())
            kept.rename(path)
        if body:
            finish(sent).expect(403)
        else:
            assert [each["sandboxID"] for each in finish(sent).expect(200)] == [box.id]


@pytest.mark.slow
def test_one_whose_retention_has_passed_leaves_the_quota(hutch):
    with serve(hutch, snapshots=1) as server:
        box, second = Box(server, pausedRetentionSeconds=1), Box(server)
        box.control("POST", "/pause", {"memory": False}).expect(204)
        host.wait_until(lambda: second.control("POST", "/pause", {}).status == 204)


@pytest.mark.slow
@pytest.mark.boundary
def test_the_first_stored_formats_open(hutch):
    machine.add_image(hutch, "built/" + "0" * 32)
    (hutch.state / "templates").mkdir()
    shutil.copy(HERE / "template-1.json", hutch.state / "templates/default=kept.json")
    with serve(hutch, max={"writable_root": True}, builds={}) as server:
        box = Box(server, templateID="kept:v1")
        assert box.shell("id -u; pwd; ls /tmp/started") == "0\n/srv\n/tmp/started\n"
        box.control("POST", "/pause", {"memory": False}).expect(204)
        (path,) = hutch.state.glob("snapshots/data/*/snapshot.json")
        notes = json.loads((HERE / "notes-1.json").read_text())
        path.write_text(json.dumps({**json.loads(path.read_text()), "notes": notes}))
        box = Box(server, box.control("POST", "/connect", {}).expect(201))
        assert box.keys["envdAccessToken"] == notes["access_token"]
        assert box.keys["lifecycle"] == {"onTimeout": "pause", "autoResume": True}
        assert box.shell("pwd") == "/srv\n"


def test_an_archive_needs_its_own_address_and_serves_its_own_tenant(hutch):
    with serve(hutch, max={"writable_root": True}, builds={}) as server:
        url = server.request("GET", "/templates/a/files/abc", None, KEY).expect(201)["url"]
        path = url.removeprefix("http://localhost")
        assert server.request("PUT", path[:-1] + "x", b"tar").status == 401
        assert [server.request("PUT", path, b"tar").status for _ in range(2)] == [200, 401]
        steps = {"steps": [{"type": "COPY", "args": ["a", "b"], "filesHash": "abc"}]}
        for key, status in (THEIRS, 400), (KEY, 202):
            build = server.request("POST", "/v3/templates", {"name": "a"}, key).expect(202)
            start = f"/v2/templates/a/builds/{build['buildID']}"
            server.request("POST", start, steps, key).expect(status)
        server.request("GET", f"{start[3:]}/status", None, THEIRS).expect(404)


@pytest.mark.slow
def test_steps_cannot_multiply_a_long_path(hutch):
    with serve(hutch, max={"writable_root": True}, builds={}) as server:
        for length, cause in (4095, "step 1: the working folder"), (4094, "over 1 MiB"):
            steps = [{"type": "WORKDIR", "args": [path]} for path in ["x" * length, *"." * 499]]
            build = server.request("POST", "/v3/templates", {"name": "a"}, KEY).expect(202)
            start = f"/v2/templates/a/builds/{build['buildID']}"
            reply = server.request("POST", start, {"steps": steps}, KEY)
            assert cause in reply.expect(400)["message"]


@pytest.mark.slow
@pytest.mark.boundary
def test_adding_the_account_leaves_a_mounts_owner_alone(hutch):
    machine.add_image(hutch)
    shared = hutch.dir / "shared"
    shared.mkdir()
    before = shared.stat().st_uid
    with Server(hutch, "--writable-root", f"--mount={shared}:/workspace:rw") as server:
        assert Box(server).shell("touch ~/mine; stat -c %U /workspace") == "root\n"
    assert shared.stat().st_uid == before


@pytest.mark.slow
def test_the_account_under_each_kind_of_ids(ids_hutch):
    machine.add_image(ids_hutch)
    with serve(ids_hutch, policy={"writable_root": True}) as server:
        name = "user" if ids.has_range(ids_hutch) else "root"
        said = Box(server).shell("touch ~/mine; id -un; pwd; echo ~")
        assert said.split() == [name, "/home/user", "/home/user"]
