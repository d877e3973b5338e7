"""Pausing, snapshots, forks, ports and metrics. The server's ports may be public."""

import json
import os
from pathlib import Path

import e2b
import httpx
import pytest
from e2b import SandboxQuery, SandboxState
from e2b_code_interpreter import Sandbox
from support.host import wait_until

BOOT_ID = "cat /proc/sys/kernel/random/boot_id"
ECHO_HEADERS = (Path(__file__).parents[1] / "echo_headers.py").read_text()


def serve(sandbox):
    sandbox.files.write("echo.py", ECHO_HEADERS)
    sandbox.commands.run("python3 echo.py")


def visit(sandbox, **headers):
    return httpx.get(os.environ["E2B_API_URL"], headers={"Host": sandbox.get_host(8080), **headers})


def ids(*state):
    listed = Sandbox.list(query=SandboxQuery(state=list(state) or None)).next_items()
    return [each.sandbox_id for each in listed]


def test_a_pause_keeps_processes_and_variables(sandbox):
    sandbox.run_code("x = 42")
    command = sandbox.commands.run("read line; echo $line", background=True, stdin=True)
    assert sandbox.pause() is True
    assert sandbox.pause() is False
    assert not sandbox.is_running()
    assert sandbox.get_info().state == SandboxState.PAUSED
    assert (ids(SandboxState.PAUSED), ids(SandboxState.RUNNING)) == ([sandbox.sandbox_id], [])
    with pytest.raises(e2b.SandboxException, match="paused"):
        sandbox.files.make_dir("a")
    assert sandbox.connect().is_running()
    sandbox.commands.send_stdin(command.pid, "still here\n")
    assert command.wait().stdout == "still here\n"
    assert sandbox.run_code("x").text == "42"


def test_a_pause_without_memory_keeps_only_files():
    with Sandbox.create(metadata={"a": "b"}, envs={"V": "1"}) as sandbox:
        sandbox.run_code("x = 42; open('note', 'w').write('kept')")
        sandbox.commands.run("sleep 600", background=True)
        before = sandbox.get_info()
        boot_id = sandbox.commands.run(BOOT_ID).stdout
        assert sandbox.pause(keep_memory=False)
        info = sandbox.get_info()
        assert (info.state, info.metadata) == (SandboxState.PAUSED, {"a": "b"})
        assert (info.started_at, info.memory_mb) == (before.started_at, before.memory_mb)
        assert ids() == ids(SandboxState.PAUSED) == [sandbox.sandbox_id]
        assert not sandbox.is_running()
        sandbox.connect()
        assert sandbox.commands.list() == []
        assert sandbox.commands.run(BOOT_ID).stdout != boot_id
        assert sandbox.commands.run("cat note; echo $V").stdout == "kept1\n"
        assert sandbox.run_code("x").error.name == "NameError"
        assert sandbox.pause(keep_memory=False)
    assert ids() == []


@pytest.mark.parametrize("keep_memory", [True, False])
def test_the_timeout_may_pause_it_and_retention_then_ends_it(keep_memory):
    sandbox = Sandbox.create(
        lifecycle={
            "on_timeout": {"action": "pause", "keep_memory": keep_memory},
            "paused_retention": 7200,
        }
    )
    sandbox.files.write("note", "kept")
    sandbox.set_timeout(0)
    wait_until(lambda: sandbox.get_info().state == SandboxState.PAUSED)
    assert not sandbox.is_running()
    assert sandbox.connect().files.read("note") == "kept"
    sandbox.pause(keep_memory=keep_memory)
    info = sandbox.get_info()
    assert (info.paused_expires_at - info.end_at).total_seconds() == pytest.approx(7200, abs=1)
    sandbox.set_paused_retention(1)
    wait_until(lambda: ids() == [])
    assert sandbox.kill() is False


def test_traffic_resumes_one_that_asked_for_it():
    with Sandbox.create(lifecycle={"on_timeout": "pause", "auto_resume": True}) as sandbox:
        serve(sandbox)
        for wake in lambda: visit(sandbox).raise_for_status(), lambda: sandbox.commands.run("true"):
            sandbox.set_timeout(0)
            wait_until(lambda: sandbox.get_info().state == SandboxState.PAUSED)
            wake()
            assert sandbox.get_info().state == SandboxState.RUNNING


def test_snapshots(sandbox):
    sandbox.run_code("x = 42; open('note', 'w').write('kept')")
    whole = sandbox.create_snapshot(name="prepared")
    files = sandbox.create_snapshot(mode="filesystem")
    assert whole.names == [whole.snapshot_id] == ["prepared:default"]
    sandbox.files.write("note", "changed")
    with Sandbox.create("prepared") as copy:
        assert (copy.files.read("note"), copy.run_code("x").text) == ("kept", "42")
        assert copy.list_snapshots().next_items() == []
    with Sandbox.create(files.snapshot_id) as copy:
        assert (copy.files.read("note"), copy.run_code("x").error.name) == ("kept", "NameError")
    pages = sandbox.list_snapshots(limit=1)
    assert {pages.next_items()[0].snapshot_id for _ in range(2)} == {
        whole.snapshot_id,
        files.snapshot_id,
    }
    assert not pages.has_next
    assert Sandbox.list_snapshots(name="prepared").next_items() == [whole]
    assert Sandbox.list_snapshots(api_key="other-token").next_items() == []
    with pytest.raises(e2b.SandboxException, match="no template or snapshot"):
        Sandbox.create(files.snapshot_id, api_key="other-token")
    for each in whole, files:
        assert Sandbox.delete_snapshot(each.snapshot_id, api_key="other-token") is False
        assert Sandbox.delete_snapshot(each.snapshot_id) is True
        assert Sandbox.delete_snapshot(each.snapshot_id) is False


def test_forks(sandbox):
    sandbox.run_code("tried = []")
    for number, fork in enumerate(sandbox.fork(count=2, timeout=100)):
        with fork:
            assert fork.run_code(f"tried.append({number}); tried").text == f"[{number}]"
            assert fork.commands.run("echo $E2B_SANDBOX_ID").stdout == f"{fork.sandbox_id}\n"
            assert fork.get_info().end_at < sandbox.get_info().end_at
    assert sandbox.run_code("tried").text == "[]"


def test_ports():
    network = {"allow_public_traffic": False, "mask_request_host": "app.test:${PORT}"}
    with Sandbox.create(network=network) as sandbox:
        serve(sandbox)
        assert visit(sandbox).status_code == 403
        reply = visit(sandbox, **{"e2b-traffic-access-token": sandbox.traffic_access_token})
        assert json.loads(reply.text)["Host"] == "app.test:8080"
    gone = {"code": 502, "sandboxId": sandbox.sandbox_id, "message": "The sandbox was not found"}
    assert visit(sandbox).json() == gone


def test_metrics(sandbox):
    sandbox.run_code("held = b'x' * (100 << 20)")
    latest = wait_until(lambda: [m for m in sandbox.get_metrics() if m.mem_used > 100 << 20])[-1]
    assert (latest.cpu_count, latest.mem_total, latest.disk_total) == (1, 512 << 20, 256 << 20)
    assert any(0 < each.cpu_used_pct <= 100 for each in sandbox.get_metrics())
    assert sandbox.get_metrics(end=latest.timestamp.replace(year=2020)) == []
