"""A server under load loses its processes, its disk and its descriptors.

Every request gets an answer or a closed connection, no success is false, the server recovers and
holds no more than before, and the audit chain verifies.
"""

import contextlib
import ctypes
import http.client
import itertools
import os
import resource
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import host, leftovers
from support.server import Server

CLONE_NEWNS = 0x20000
KILLS = 10


class Failed(Exception):
    """An answer that owns up to a failure."""


def answer(server, method, path, body=None):
    reply = server.request(method, path, body)
    if reply.status >= 400:
        assert reply.json["code"] and reply.json["detail"]
        raise Failed(reply.json)
    return reply.json if reply.body else None


def run(server, expected, path="/v1/run", **body):
    result = answer(server, "POST", path, body)
    if result["status"] != "success":
        raise Failed(result)
    assert result["stdout"] == expected


def python(server, n):
    run(server, f"{n}\n", code=f"print({n})")


def fetch(server, n):
    run(server, "hello\n", command=["curl", "-fsS", "https://api.test/"])


def files(server, n):
    run(server, str(n), command=["cat", "in"], files=[{"path": "in", "text": str(n)}])


def session(server, n):
    path = "/v1/sandboxes/" + answer(server, "POST", "/v1/sandboxes", {})["id"]
    run(server, f"{n}\n", f"{path}/run", code=f"print({n})")
    answer(server, "DELETE", path)


WORKS = [python, fetch, files, session]


def succeeds(work, server, n=0):
    """A timeout is neither an answer nor a closed connection, so it is raised."""
    try:
        work(server, n)
    except (Failed, ConnectionError, http.client.IncompleteRead):
        return False
    return True


@contextlib.contextmanager
def load(server):
    """A client for each kind of work. Yields the list of their outcomes so far."""
    outcomes, stop = [], threading.Event()

    def client(work):
        for n in itertools.count():
            outcomes.append(succeeds(work, server, n))
            if stop.wait(0 if outcomes[-1] else 0.02):
                return

    with ThreadPoolExecutor(len(WORKS)) as pool:
        clients = [pool.submit(client, work) for work in WORKS]
        try:
            host.wait_until(lambda: sum(outcomes) >= len(WORKS) or any(c.done() for c in clients))
            yield outcomes
        finally:
            stop.set()
    for each in clients:
        each.result()


def serve(hutch, web, pools=()):
    credential = {"host": "api.test", "from": "env:KEY"}
    policy = {"network": web.network("api.test"), "credentials": [credential]}
    config = {"policy": policy, "pools": list(pools), "memory_mb": 1 << 20}
    return Server(hutch, config=config, env={"KEY": "s3cret-key"})


def settle(server):
    """Waits until each kind of work succeeds, then removes what failed sessions left."""
    for work in WORKS:
        host.wait_until(lambda work=work: succeeds(work, server))
    for sandbox in answer(server, "GET", "/v1/sandboxes")["sandboxes"]:
        server.request("DELETE", f"/v1/sandboxes/{sandbox['id']}")


def holdings(server):
    pid = server.process.pid
    return len(leftovers.descriptors_of(pid)), len(leftovers.descendants_of(pid))


def at_rest(server):
    """What a server without pools holds once its proxy is its only child."""
    settle(server)
    host.wait_until(lambda: holdings(server)[1] == 1)
    return holdings(server)


def check_recovers(server, before):
    settle(server)
    host.wait_until(lambda: all(now <= then for now, then in zip(holdings(server), before)))


def check_audit(hutch, all_ended=True):
    verified = hutch("audit", "verify")
    assert verified.returncode == 0, verified.stderr
    if all_ended:
        records = hutch.audit()
        started, ended = ({r["id"] for r in records if r["type"] == t} for t in ("start", "end"))
        assert started <= ended
        assert [leftovers.cgroups_named(f"hutch-*-{id}") for id in ended] == [[]] * len(ended)


def is_init(pid):
    return "/hutch-init" in leftovers.command_of(pid)


def is_proxy(pid):
    return "/hutch-proxy" in leftovers.command_of(pid)


def is_template(pid):
    """The one interpreter that is in no sandbox's PID namespace."""
    with contextlib.suppress(OSError):
        ours = os.readlink(f"/proc/{pid}/ns/pid") == os.readlink("/proc/self/ns/pid")
        return ours and "python" in leftovers.command_of(pid)
    return False


def kill_one(server, is_victim):
    for pid in leftovers.descendants_of(server.process.pid):
        with contextlib.suppress(ProcessLookupError), contextlib.ExitStack() as stack:
            stack.callback(os.close, handle := os.pidfd_open(pid))
            if is_victim(pid) and pid in leftovers.descendants_of(server.process.pid):
                signal.pidfd_send_signal(handle, signal.SIGKILL)
                return True
    return False


def kill_under_load(server, is_victim, progress=sum):
    """`progress` makes a count from the outcomes, which must rise before each kill and after."""

    def wait_for_progress():
        enough = progress(outcomes) + 3
        host.wait_until(lambda: progress(outcomes) >= enough)

    with load(server) as outcomes:
        wait_for_progress()
        for _ in range(KILLS):
            host.wait_until(lambda: kill_one(server, is_victim))
            wait_for_progress()
    print(f"{KILLS} kills: {outcomes.count(False)} of {len(outcomes)} tasks failed")


@pytest.mark.slow
@pytest.mark.parametrize("is_victim", [is_init, is_proxy])
def test_a_helper_is_killed(web, hutch, is_victim):
    with serve(hutch, web) as server:
        before = at_rest(server)
        kill_under_load(server, is_victim)
        check_recovers(server, before)
    check_audit(hutch)


@pytest.mark.slow
def test_a_template_is_killed(web, hutch):
    with serve(hutch, web, [{"language": "python", "min": 2, "max": 2}]) as server:

        def hits(outcomes):
            return sum(n for name, n in server.metrics().items() if "pool_hits" in name)

        kill_under_load(server, is_template, hits)
        settle(server)
    check_audit(hutch)


@pytest.mark.parametrize("times", [1, pytest.param(KILLS, marks=pytest.mark.slow)])
def test_the_server_is_killed(web, hutch, times):
    for _ in range(times):
        with serve(hutch, web, [{"language": "python"}]) as server, load(server):
            server.process.send_signal(signal.SIGSTOP)
            orphans = leftovers.descendants_of(server.process.pid)
            server.process.kill()
            server.process.wait()
        assert orphans
        host.wait_until(lambda orphans=orphans: not any(map(leftovers.command_of, orphans)))
    with serve(hutch, web) as server:
        settle(server)
    check_audit(hutch, all_ended=False)


@pytest.mark.slow
def test_descriptors_run_out_at_every_point(web, hutch):
    with serve(hutch, web) as server:
        before = at_rest(server)
        pid = server.process.pid
        plenty = resource.prlimit(pid, resource.RLIMIT_NOFILE)
        outcomes = []
        for spare in range(1, 25):
            resource.prlimit(pid, resource.RLIMIT_NOFILE, (before[0] + spare, plenty[1]))
            with ThreadPoolExecutor(len(WORKS)) as pool:
                outcomes += pool.map(lambda work: succeeds(work, server), WORKS)
        resource.prlimit(pid, resource.RLIMIT_NOFILE, plenty)
        assert set(outcomes) == {False, True}
        check_recovers(server, before)
    check_audit(hutch)
    print(f"{outcomes.count(False)} of {len(outcomes)} tasks failed")


def test_idle_connections_take_every_descriptor(web, hutch):
    with serve(hutch, web) as server:
        before = at_rest(server)
        _, hard = resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE)
        resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (before[0] + 40, hard))
        with contextlib.ExitStack() as idle:
            for _ in range(50):
                idle.enter_context(server.connect())
            succeeds(files, server)
        check_recovers(server, before)
    check_audit(hutch)


def on_a_small_disk(folder, body):
    """Runs `body` in a thread whose own mount namespace has a tmpfs on `folder`."""

    def enter():
        assert ctypes.CDLL(None).unshare(CLONE_NEWNS) == 0
        subprocess.run(["mount", "--make-rprivate", "/"], check=True)
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "small", folder], check=True)
        body()

    with ThreadPoolExecutor(1) as thread:
        thread.submit(enter).result()


def fill(path):
    with pytest.raises(OSError, match="No space"), open(path, "wb", buffering=0) as filler:
        while True:
            filler.write(bytes(65536))


def test_the_audit_logs_disk_fills(web, hutch):
    def body():
        with serve(hutch, web) as server:
            before = at_rest(server)
            with load(server) as outcomes:
                fill(hutch.state / "filler")
                host.wait_until(lambda: outcomes.count(False) >= 10)
            sent = len(web.seen)
            assert not any(succeeds(work, server) for work in WORKS)
            assert len(web.seen) == sent
            assert server.request("GET", "/health").status == 503
            assert any("No space left" in line.get("message", "") for line in server.log())
            (hutch.state / "filler").unlink()
            host.wait_until(lambda: server.request("GET", "/health").status == 200)
            check_recovers(server, before)
        check_audit(hutch, all_ended=False)

    on_a_small_disk(hutch.mkdir(hutch.state), body)


def test_the_disk_of_out_fills(root_hutch):
    out = root_hutch.mkdir("out")

    def body():
        (out / "big").write_text("from before")
        result = root_hutch.bash("head -c 8M /dev/zero > big; echo hi > small", "--out", "out")
        assert "big" in result["hint"] and "No space" in result["hint"]
        assert {path.name: path.read_text() for path in out.iterdir()} == {
            "big": "from before",
            "small": "hi\n",
        }

    on_a_small_disk(out, body)
