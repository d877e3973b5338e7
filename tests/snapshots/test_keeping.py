"""Restoring, pausing, and sandboxes that outlive their server; and whose snapshots are."""

import json
import signal
import time

import pytest
from support import host, projects
from support.server import TOKEN, Server
from support.snapshots import Box, disk_usage, stored

OTHER = "another-tenants-token"
TOKENS = [{"name": "one", "token": TOKEN}, {"name": "two", "token": OTHER, "snapshots": 1}]


def test_the_command_line(hutch):
    with Server(hutch) as server:

        def sandbox(*words):
            done = hutch("sandbox", *words, env=server.env)
            assert done.returncode == 0, done.stderr
            return done.stdout.strip()

        box = sandbox("create")
        sandbox("exec", box, "-c", "x = 1; open('f', 'w').close()")
        sandbox("snapshot", box, "start")
        sandbox("exec", box, "-c", "import os; x = 2; os.remove('f')")
        assert [
            sandbox("exec", each, "-c", "x") for each in sandbox("fork", box, "-n2").split()
        ] == ["2"] * 2
        sandbox("restore", box, "start")
        for each in box, sandbox("create", "--from=start"):
            assert sandbox("exec", each, "-c", "open('f').close(); x") == "1"
        sandbox("pause", box)
        assert "paused" in sandbox("ls")
        sandbox("resume", box)
        assert server.run(command=["ls"], snapshot="start")["stdout"] == "f\n"
    assert len(stored(hutch)) == 1
    records = hutch.audit()
    assert {"snapshot", "pause", "resume"} <= {record["type"] for record in records}
    assert [r["status"] for r in records if r["type"] == "end" and r["id"] == box] == [
        "restored",
        "shutdown",
    ]
    assert (
        sum("snapshot" in record for record in records if record["type"] in ("sandbox", "start"))
        == 5
    )


@pytest.mark.parametrize("backend", ["native", "gvisor"])
def test_a_paused_sandbox_stands_still(hutch, backend):
    ticks = hutch.mkdir("ticks") / "ticks"
    with Server(
        hutch, f"--backend={backend}", "--mount=ticks:/t:rw", config={"pools": []}
    ) as server:
        box = Box(server)
        box.post("processes", 201, command=["sh", "-c", "while :; do echo >> /t/ticks; done"])
        stopped = box.post("processes", 201, command=["sh", "-c", "kill -STOP $$; sleep 1"])["pid"]

        def is_stopped():
            return backend != "native" or box.sh(f"ps -o state= {stopped}") == "T\n"

        host.wait_until(lambda: ticks.exists() and is_stopped())
        assert box.post("pause")["state"] == box.post("pause")["state"] == "paused"
        size = ticks.stat().st_size
        assert "paused" in box.post("run", 409, code="1")["detail"]
        assert server.request("GET", f"{box.path}/files").status == 409
        box.snapshot()
        time.sleep(0.3)
        assert ticks.stat().st_size == size
        assert box.post("resume")["state"] == "running"
        host.wait_until(lambda: ticks.stat().st_size > size)
        host.wait_until(is_stopped)


@pytest.mark.parametrize("storage", ["memory", "disk"])
def test_persist(any_hutch, storage):
    flags = [f"--storage={storage}"]
    with Server(any_hutch, *flags, config={"drain_sandboxes": True}) as server:
        kept = Box(server, persist=True, metadata={"a": "b"}, policy={"env": {"V": "1"}})
        kept("x = 1; open('f', 'w').write('first')")
        before = kept.info()
        server.process.terminate()
        assert server.process.wait(60) == 0
    for count in 2, 3:
        with Server(any_hutch, *flags) as server:
            kept = Box(server, kept.id)
            assert server.request("GET", "/v1/sandboxes").json["sandboxes"] == [kept.info()]
            assert kept.info() == {**before, "state": "paused", "expires_at": None}
            kept.post("run", 409, code="x")
            assert kept.post("resume")["created_at"] == before["created_at"]
            assert kept("import os; x += 1; x, open('f').read(), os.environ['V']") == repr(
                (count, "first", "1")
            )
            lost = Box(server)
            kept.post("pause")
    with Server(any_hutch, *flags) as server:
        Box(server, lost.id).info(404)
        Box(server, kept.id).delete()
    assert not stored(any_hutch)


def test_files_on_disk_outlive_sigkill(any_hutch):
    projects.make(any_hutch)
    expected = ""
    for number in range(3):
        with Server(any_hutch, "--storage=disk", "--project=project") as server:
            box = Box(server, box.id) if number else Box(server, persist=True)  # noqa: F821
            if number:
                box.post("resume")
                result = box.run(
                    "print(open('/tmp/log').read(), open('log').read(), sep='', end='')"
                )
                assert result["stdout"] == expected * 2 and "killed" in result["hint"]
                box.sh(f"test ! -e picture; rm /tmp/{number - 1}; test ! -e /tmp/{number - 2}")
            box.sh(f"echo {number} | tee -a log /tmp/log /tmp/{number}; rm -f picture")
            expected += f"{number}\n"
            server.process.send_signal(signal.SIGKILL)
            server.process.wait()


def test_expiry_can_pause(hutch):
    with Server(hutch) as server:
        box = Box(server, on_expiry="pause")
        box("x = 7")
        server.request("PATCH", box.path, {"ttl_s": 0.5}).expect(200)
        server.wait_for_metric("hutch_sandboxes", 0)
        assert server.metrics()["hutch_memory_promised_bytes"] == 0
        assert box.info()["state"] == "paused"
        box.post("resume")
        assert box("x") == "7"
        box.delete()
        box.info(404)


def test_a_snapshot_is_its_tokens_and_within_its_quota(hutch):
    with Server(hutch, config={"tokens": TOKENS, "snapshot_mb": 5}) as server:
        mine, stranger = Box(server, persist=True), server.client(OTHER)
        theirs, snapshot = Box(stranger), mine.snapshot(name="mine")["id"]
        for name in "mine", snapshot:
            theirs.post("restore", 404, snapshot=name)
            for method, path in ("GET", f"snapshots/{name}"), ("DELETE", f"snapshots/{name}"):
                stranger.request(method, f"/v1/{path}").expect(404)
            stranger.request("POST", "/v1/run", {"code": "1", "snapshot": name}).expect(404)
        assert stranger.request("GET", "/v1/snapshots").json == {"snapshots": []}
        theirs.snapshot(name="only")
        theirs.snapshot(name="only")
        assert "has its 1 snapshots" in theirs.post("snapshots", 403)["detail"]
        mine.sh("head -c 3M /dev/urandom > big")
        big = mine.snapshot()["id"]
        mine.sh("head -c 3M /dev/urandom > big")
        assert "snapshot_mb" in mine.post("fork", 403)["detail"]
        server.request("DELETE", f"/v1/snapshots/{big}").expect(204)
        mine.fork()
    with Server(hutch, config={"tokens": TOKENS}) as server:
        Box(server.client(OTHER), mine.id).post("resume", 404)
        Box(server, mine.id).post("resume")


def test_a_restore_is_judged_by_todays_max(hutch):
    with Server(hutch, config={"max": {"network": {"allow": ["a.test"]}}}) as server:
        box = Box(server, persist=True)
        server.request("PATCH", box.path, {"policy": {"network": {"allow": ["a.test"]}}}).expect(
            200
        )
        box.snapshot(name="wide")
    with Server(hutch) as server:
        refusal = server.request("POST", "/v1/sandboxes", {"snapshot": "wide"}).expect(403)
        assert "max.network.allow" in refusal["detail"]
        Box(server, snapshot="wide", policy={"network": {"allow": []}})
        assert "max.network.allow" in Box(server, box.id).post("resume", 403)["detail"]
        assert Box(server, box.id).info()["state"] == "paused"


def test_no_secret_is_in_one(hutch, web):
    secret = "a-secret-of-the-operators"
    flags = [*web.flags(), "--credential=api.test=env:KEY,env=KEY"]
    with Server(hutch, *flags, env={"KEY": secret}, config={"pools": []}) as server:
        box = Box(server)
        ask = "__import__('urllib.request').request.urlopen('https://api.test/').status"
        box(f"marker = 'in-the-' + 'interpreter'; {ask}")
        port_secret = box.post("ports", 201, port=80)["secret"]
        assert Box(server, snapshot=box.snapshot()["id"])(ask) == "200"
    assert [each.headers["Authorization"] for each in web.seen] == [f"Bearer {secret}"] * 2
    kept = b"".join(path.read_bytes() for path in stored(hutch)[0].rglob("*") if path.is_file())
    assert b"in-the-interpreter" in kept
    assert not any(each.encode() in kept for each in (secret, TOKEN, port_secret))


def test_forks_that_do_not_fit_leave_none(hutch):
    with Server(hutch, config={"sandboxes": 3}) as server:
        box = Box(server)
        box.post("fork", 429, count=3)
        server.wait_for_metric("hutch_sandboxes", 1)
        box.post("fork", 400, count=101)
        host.wait_until(lambda: not stored(hutch))


def test_a_restore_that_fails_leaves_a_persistent_disk(hutch):
    hutch("exec", "--save=blocked", "--", "touch", "out")
    flags = ["--backend=gvisor", "--storage=disk", f"--mount={hutch.mkdir('m')}:/workspace/out/m"]
    with Server(hutch, *flags, config={"pools": []}) as server:
        box = Box(server, persist=True)
        box.sh("echo 1 > kept")
        box.post("restore", 503, snapshot="blocked")
        host.wait_until(lambda: server.request("GET", box.path).status == 200)
        box.post("resume")
        assert box.sh("cat kept") == "1\n"


def test_saved_sandboxes_have_a_bound(hutch):
    with Server(hutch, config={"pools": [], "snapshots": 3, "snapshot_mb": 2}) as server:
        boxes = [Box(server, persist=True) for _ in range(3)]
        server.request("POST", "/v1/sandboxes", {"on_expiry": "pause"}).expect(403)
        for box in boxes:
            box.sh("head -c 1500K /dev/urandom > big")
    assert 2 << 20 < disk_usage(hutch) < 4 << 20


def test_deletions_count_against_the_quota(hutch):
    with Server(hutch, config={"pools": [], "snapshot_mb": 1}) as server:
        box = Box(server)
        box.sh("touch {1..400}")
        box.snapshot()
        box.sh("rm *")
        assert "snapshot_mb" in box.post("snapshots", 403)["detail"]


def test_a_levels_hour_begins_anew_at_a_resume(hutch):
    with Server(hutch, "--level=high", config={"pools": []}) as server:
        box = Box(server, persist=True)
    record = stored(hutch)[0] / "snapshot.json"
    record.write_text(json.dumps({**json.loads(record.read_text()), "sandbox_created": 1.0}))
    with Server(hutch, "--level=high", config={"pools": []}) as server:
        box = Box(server, box.id)
        resumed = box.post("resume")
        assert resumed["created_at"].startswith("1970") and resumed["expires_at"] > "2000"
        assert box.sh("echo alive") == "alive\n"
