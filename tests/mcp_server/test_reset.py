"""A reset, through MCP and through the HTTP API, ends a sandbox only once it has another."""

import contextlib
import signal

import pytest
from support import host
from support.hutch import output_of
from support.server import Server, finish

ONE = {"sandboxes": 1, "memory_mb": 600, "pools": []}


class Mcp:
    @staticmethod
    def send(server, box):
        params = {"name": "reset", "arguments": {"sandbox_id": box}}
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        return server.send("POST", "/mcp", body)

    @staticmethod
    def new_id(reply):
        result = reply.expect(200)["result"]
        return None if result["isError"] else result["structuredContent"]["sandbox_id"]


class Http:
    @staticmethod
    def send(server, box):
        return server.send("POST", f"/v1/sandboxes/{box}/reset")

    @staticmethod
    def new_id(reply):
        return reply.json["id"] if reply.status == 201 else None


@pytest.fixture(params=[Mcp, Http])
def api(request):
    return request.param


def listed(server):
    return server.request("GET", "/v1/sandboxes").expect(200)["sandboxes"]


def test_it_needs_no_spare_quota_and_keeps_the_settings(hutch, api):
    with Server(hutch, config=ONE) as server:
        box = server.create(policy={"memory_mb": 400}, ttl_s=200, metadata={"a": "b"})
        [before] = listed(server)
        for _ in range(3):
            assert output_of(server.run(sandbox=box, command=["sh", "-c", "ls; touch f"])) == ""
            box = api.new_id(finish(api.send(server, box)))
            [after] = listed(server)
            assert after["id"] == box != before["id"]
            assert all(after[key] == before[key] for key in ("policy", "ttl_s", "metadata"))
        server.request("POST", "/v1/sandboxes", {}).expect(429)


def test_resets_at_once_leave_one_sandbox(hutch, api):
    with Server(hutch, config={**ONE, "sandboxes": 4}) as server:
        box = server.create()
        calls = [api.send(server, box) for _ in range(8)]
        made = [id for call in calls if (id := api.new_id(finish(call)))]
        assert [each["id"] for each in listed(server)] == made and len(made) == 1


@contextlib.contextmanager
def without_the_mounts_source(server):
    source = server.hutch.dir / "data"
    source.rename(source.with_name("moved"))
    yield
    source.with_name("moved").rename(source)


def test_one_that_cannot_start_loses_nothing(hutch, api):
    hutch.mkdir("data")
    with Server(hutch, "--mount", "data:/data", config=ONE) as server:
        box = server.create()
        output_of(server.run("x = 42", box))
        with without_the_mounts_source(server):
            assert api.new_id(finish(api.send(server, box))) is None
        assert output_of(server.run("print(x)", box)) == "42\n"
        assert api.new_id(finish(api.send(server, box)))


def test_a_draining_server_keeps_the_sandbox(hutch, api):
    with Server(hutch, config={**ONE, "drain_sandboxes": True, "drain_s": 120}) as server:
        box = server.create()
        output_of(server.run("x = 42", box))
        server.process.send_signal(signal.SIGTERM)
        host.wait_until(lambda: server.request("GET", "/health").status == 503)
        assert api.new_id(finish(api.send(server, box))) is None
        assert output_of(server.run("print(x)", box)) == "42\n"


def test_one_that_is_abandoned_leaves_no_second_sandbox(hutch, api):
    with Server(hutch, config=ONE) as server:
        api.send(server, server.create()).close()
        host.wait_until(lambda: sum(r["type"] == "sandbox" for r in hutch.audit()) == 2)
        host.wait_until(lambda: any(r["type"] == "end" for r in hutch.audit()))
        assert len(listed(server)) <= 1
