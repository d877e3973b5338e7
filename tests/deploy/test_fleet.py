"""Three nodes behind a real HAProxy, with the configuration that ships."""

import base64
import contextlib
import hashlib
import http.client
import re
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import host
from support.hutch import output_of
from support.server import TOKEN, Client, Server

pytestmark = pytest.mark.slow

CONFIG = {"pools": [], "drain_sandboxes": True, "drain_s": 120}


def node_of(id):
    return id.rpartition("-")[0]


@pytest.fixture
def fleet(hutch):
    with contextlib.ExitStack() as stack:
        nodes = {
            name: stack.enter_context(Server(hutch, "--node", name, config=CONFIG))
            for name in ("hutch-0", "hutch-1", "hutch-2")
        }
        shipped = host.ROOT / "deploy/kubernetes/haproxy.cfg"
        subprocess.run(["haproxy", "-q", "-c", "-f", shipped], check=True)
        config = re.sub(r"(?m)^    server .*\n", "", shipped.read_text())
        for name, node in nodes.items():
            config += f"    server {name} {node.url.removeprefix('http://')}\n"
        socket = hutch.top / "router.sock"
        router = subprocess.Popen(
            ["haproxy", "-db", "-f", hutch.write("haproxy.cfg", config)],
            env={"PATH": host.SYSTEM_PATH, "LISTEN": f"unix@{socket}"},
        )
        stack.callback(router.wait)
        stack.callback(router.kill)
        host.wait_until(socket.exists)
        yield Client(f"unix:{socket}", TOKEN), nodes


def sandbox_on_each(router, nodes):
    boxes = {}

    def covered():
        id = router.create()
        if boxes.setdefault(node_of(id), id) != id:
            router.request("DELETE", f"/v1/sandboxes/{id}").expect(204)
        return set(boxes) == set(nodes)

    host.wait_until(covered)
    return boxes


def echo(router, text, sandbox=None):
    path = f"/v1/sandboxes/{sandbox}/run" if sandbox else "/v1/run"
    return router.request("POST", path, {"command": ["echo", text]})


def test_killing_a_node_fails_only_what_was_on_it(fleet):
    router, nodes = fleet
    boxes = sandbox_on_each(router, nodes)
    served, failed, stop = [], [], threading.Event()

    def load(client):
        for number in range(2000):
            if stop.is_set():
                return
            began = time.monotonic()
            try:
                result = echo(router, f"{client} {number}").expect(200)
            except (AssertionError, OSError, http.client.HTTPException):
                failed.append(began)
                continue
            assert output_of(result) == f"{client} {number}\n"
            served.append(node_of(result["id"]))

    with ThreadPoolExecutor(4) as pool:
        clients = [pool.submit(load, client) for client in range(4)]
        try:
            host.wait_until(lambda: all(served.count(name) >= 10 for name in nodes))
            assert not failed
            nodes["hutch-1"].process.kill()
            nodes["hutch-1"].process.wait()
            died = time.monotonic()
            enough = len(served) + 60
            host.wait_until(lambda: len(served) >= enough)
        finally:
            stop.set()
    assert [client.result() for client in clients] == [None] * 4
    assert all(began < died for began in failed), "a request failed that began after the death"
    for name, id in boxes.items():
        assert (echo(router, "alive", id).status == 200) == (name != "hutch-1")


def test_a_draining_node_keeps_its_sandboxes_and_gets_no_new_work(fleet):
    router, nodes = fleet
    id = sandbox_on_each(router, nodes)["hutch-0"]
    nodes["hutch-0"].process.terminate()
    nodes["hutch-0"].request("GET", "/health")
    host.wait_until(lambda: nodes["hutch-0"].request("GET", "/health").status == 503)
    host.wait_until(lambda: all(echo(router, "new").status == 200 for _ in range(9)))
    assert output_of(echo(router, "still here", id).expect(200)) == "still here\n"
    router.request("DELETE", f"/v1/sandboxes/{id}").expect(204)
    assert nodes["hutch-0"].process.wait(60) == 0


def test_calls_that_name_a_snapshot_reach_its_node(fleet):
    router, nodes = fleet
    for name, id in sandbox_on_each(router, nodes).items():
        snapshot = router.request("POST", f"/v1/sandboxes/{id}/snapshots", {}).expect(201)["id"]
        for _ in nodes:
            body = {"command": ["true"], "snapshot": snapshot}
            assert node_of(router.request("POST", "/v1/run", body).expect(200)["id"]) == name
            assert node_of(router.create(snapshot=snapshot)) == name
        for other in nodes.keys() - {name}:
            nodes[other].process.send_signal(signal.SIGSTOP)
        try:
            for _ in nodes:
                router.request("GET", f"/v1/snapshots/{snapshot}").expect(200)
        finally:
            for node in nodes.values():
                node.process.send_signal(signal.SIGCONT)


def test_mcp_calls_reach_the_owner(fleet):
    router, nodes = fleet
    headers = {"Accept": "application/json, text/event-stream"}
    for id in sandbox_on_each(router, nodes).values():
        for _ in nodes:
            arguments = {"command": "echo $SANDBOX_ID", "sandbox_id": id}
            params = {"name": "run_command", "arguments": arguments}
            call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
            result = router.request("POST", "/mcp", call, headers).expect(200)["result"]
            assert result["structuredContent"]["stdout"] == f"{id}\n"


def test_e2b_calls_reach_the_owner(fleet):
    router = Client(fleet[0].url, None)
    key = {"X-API-Key": TOKEN}
    for _ in range(3):
        box = router.request("POST", "/v2/sandboxes", {"templateID": "base"}, key).expect(201)
        inside = {"E2b-Sandbox-Id": box["sandboxID"], "X-Access-Token": box["envdAccessToken"]}
        digest = hashlib.sha256(f"/etc/hosts:read::{box['envdAccessToken']}".encode()).digest()
        signature = base64.urlsafe_b64encode(digest).decode().rstrip("=")
        signed = f"/files?path=/etc/hosts&signature=v1_{signature}&sandbox={box['sandboxID']}"
        for _ in range(3):
            assert router.request("GET", signed).status == 200
            router.request("GET", f"/sandboxes/{box['sandboxID']}", None, key).expect(200)
            assert router.request("GET", "/files?path=/etc/hosts", None, inside).status == 200
