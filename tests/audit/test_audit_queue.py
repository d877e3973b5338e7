"""A server waits for the audit log on a thread, and nothing gets ahead of its record."""

import fcntl

import pytest
from support import host
from support.server import Server, finish


def serve(hutch, **more):
    return Server(hutch, config={"pools": [], **more})


def test_a_server_serves_while_a_run_waits_for_the_lock(hutch):
    with serve(hutch) as server:
        box = server.create()
        path = f"/v1/sandboxes/{box}"
        with (hutch.state / "audit.lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            waiting = server.send("POST", f"{path}/run", {"command": ["touch", "ran"]})
            # A server that stood still would answer these only once the run had failed.
            for _ in range(20):
                assert server.request("GET", f"{path}/files/ran").status == 404
        assert finish(waiting).expect(200)["status"] == "success"
        assert server.request("GET", f"{path}/files/ran").status == 200
    assert hutch("audit", "verify").returncode == 0


def test_a_client_may_leave_while_its_record_waits(hutch):
    with serve(hutch) as server:
        with (hutch.state / "audit.lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            server.send("POST", "/v1/run", {"command": ["true"]}).close()
            host.wait_until(lambda: any(line.get("status") == 499 for line in server.log()))
        host.wait_until(lambda: len(hutch.audit()) % 2 == 0)
    assert [each.get("status") for each in hutch.audit()] in ([], [None, "cancelled"])


def test_a_sandbox_ends_if_its_record_cannot_be_written(hutch):
    with serve(hutch) as server, (hutch.state / "audit.lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        reply = server.request("POST", "/v1/sandboxes", {})
    assert reply.status == 503 and b"has held audit.lock" in reply.body


@pytest.mark.parametrize("sync", [False, True])
def test_a_request_is_sent_only_after_its_record(hutch, web, sync):
    """With `sync`, every record goes through the queue."""
    network = web.network("api.test")
    code = "curl -s -o /dev/null http://api.test/"
    with serve(hutch, policy={"network": network}, audit={"sync": sync}) as server:
        assert server.run(code, language="bash")["status"] == "success"
        assert [each["type"] for each in hutch.audit()][:2] == ["start", "network"]
        box = server.create()
        server.run(command=["true"], sandbox=box)
        later = f"touch waits; until [ -e go ]; do sleep 0.02; done; {code}"
        path = f"/v1/sandboxes/{box}"
        running = server.send("POST", f"{path}/run", {"code": later, "language": "bash"})
        host.wait_until(lambda: server.request("GET", f"{path}/files/waits").status == 200)
        with (hutch.state / "audit.lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            server.request("PUT", f"{path}/files/go", b"")
            assert "could not be audited" in finish(running).expect(200)["hint"]
    assert len(web.seen) == 1
