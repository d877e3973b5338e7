"""Long-lived sandboxes and their files."""

import hashlib
import os
import time
import uuid

import pytest
from support import host
from support.hutch import output_of
from support.server import Server, finish


@pytest.fixture
def box(server):
    id = server.create()
    yield id
    server.request("DELETE", f"/v1/sandboxes/{id}")


def shell(server, box, line):
    return output_of(server.run(sandbox=box, command=["bash", "-c", line]))


def test_life_cycle(server):
    body = {"ttl_s": 100, "metadata": {"task": "a"}, "policy": {"memory_mb": 64}}
    reply = server.request("POST", "/v1/sandboxes", body)
    made = reply.expect(201)
    path = reply.headers["Location"]
    assert path == f"/v1/sandboxes/{made['id']}"
    assert (made["policy"]["memory_mb"], made["metadata"]) == (64, {"task": "a"})
    assert not {"mounts", "credentials", "hosts"} & {*made["policy"], *made["policy"]["network"]}
    assert made["id"] in [s["id"] for s in server.request("GET", "/v1/sandboxes").json["sandboxes"]]
    changed = server.request("PATCH", path, {"ttl_s": 1000}).expect(200)
    assert changed["ttl_s"] == 1000 and changed["expires_at"] > made["expires_at"]
    server.request("DELETE", path).expect(204)
    assert server.request("GET", path).expect(404)["code"] == "sandbox_not_found"
    host.wait_until(lambda: sum(r["id"] == made["id"] for r in server.hutch.audit()) > 1)
    first, last = (r for r in server.hutch.audit() if r["id"] == made["id"])
    assert (first["type"], first["who"], first["policy"]["memory_mb"]) == ("sandbox", "default", 64)
    assert (last["type"], last["status"]) == ("end", "deleted")


def test_files_and_processes_last_until_it_is_deleted(server, box):
    marker = f"600.{uuid.uuid4().int % 10**12}"
    shell(server, box, f"echo kept > f; sleep {marker} >/dev/null 2>&1 &")
    assert shell(server, box, "cat f") == "kept\n"
    host.wait_until(lambda: host.processes_with(marker))
    server.request("DELETE", f"/v1/sandboxes/{box}").expect(204)
    assert not host.processes_with(marker)


def test_deleting_ends_a_call_in_progress(server, box):
    body = {"command": ["sh", "-c", "touch began; sleep 600"], "policy": {"timeout_s": 120}}
    call = server.send("POST", f"/v1/sandboxes/{box}/run", body)
    host.wait_until(lambda: server.request("GET", f"/v1/sandboxes/{box}/files/began").status == 200)
    server.request("DELETE", f"/v1/sandboxes/{box}").expect(204)
    result = finish(call).expect(200)
    assert (result["status"], result["state_lost"]) == ("cancelled", True)


def test_the_ttl_counts_from_the_end_of_the_last_call(server, box):
    path = f"/v1/sandboxes/{box}"
    wait = "touch began; until [ -e go ]; do sleep 0.05; done"
    call = server.send("POST", f"{path}/run", {"command": ["sh", "-c", wait]})
    host.wait_until(lambda: server.request("GET", f"{path}/files/began").status == 200)
    server.request("PATCH", path, {"ttl_s": 0.05}).expect(200)
    time.sleep(0.3)
    server.request("PUT", f"{path}/files/go", b"").expect(200)
    assert finish(call).expect(200)["status"] == "success"
    host.wait_until(lambda: server.request("GET", path).status == 404)
    ends = host.wait_until(lambda: [r for r in server.hutch.audit() if r["id"] == box][1:])
    assert ends[0]["status"] == "expired"


def test_only_some_of_the_policy_varies_by_call(server, box):
    policy = {"env": {"A": "1"}, "cwd": "/tmp", "timeout_s": 60}
    result = server.run(sandbox=box, command=["sh", "-c", "echo $A $PWD"], policy=policy)
    assert output_of(result) == "1 /tmp\n"
    reply = server.request(
        "POST", f"/v1/sandboxes/{box}/run", {"code": "1", "policy": {"memory_mb": 64}}
    )
    assert "memory_mb" in reply.expect(400)["detail"]


def test_file_calls(server, box):
    files = f"/v1/sandboxes/{box}/files"
    put = server.request("PUT", f"{files}/a/b%20%E2%82%AC.sh?mode=755", b"\x00\xff").expect(200)
    assert (put["path"], put["size"], put["mode"]) == ("a/b €.sh", 2, 0o755)
    assert server.request("GET", f"{files}/a/b%20%E2%82%AC.sh").body == b"\x00\xff"
    assert server.request("HEAD", f"{files}/a/b%20%E2%82%AC.sh").headers["Content-Length"] == "2"

    def listed(query):
        return [
            (e["path"], e["type"]) for e in server.request("GET", files + query).json["entries"]
        ]

    assert listed("") == listed("/") == [("a", "directory")]
    assert listed("?depth=2") == [("a", "directory"), ("a/b €.sh", "file")]
    assert server.request("PUT", f"{files}/a", b"x").expect(409)["code"] == "conflict"
    server.request("DELETE", f"{files}/a").expect(204)
    assert server.request("GET", f"{files}/a").expect(404)["code"] == "not_found"
    server.request("DELETE", f"{files}/a").expect(404)


@pytest.mark.parametrize(
    "path", ["../x", "a/../../x", "%2e%2e/x", "..%2fx", "/tmp/x", "a%00", "%z"]
)
def test_paths_that_leave_the_workspace_are_refused(server, box, path):
    for method in ["GET", "PUT", "DELETE"]:
        assert server.request(method, f"/v1/sandboxes/{box}/files/{path}").expect(400)["detail"]


def test_links_and_special_files_reach_nothing_of_the_host(server, box):
    canary = server.hutch.write("canary", "secret")
    shell(server, box, f"ln -s {canary} link; mkfifo pipe; echo own > f; ln -s f good")
    files = f"/v1/sandboxes/{box}/files"
    assert server.request("GET", f"{files}/good").body == b"own\n"
    server.request("GET", f"{files}/link").expect(404)
    server.request("PUT", f"{files}/link", b"changed")
    assert canary.read_text() == "secret"
    assert "regular" in server.request("GET", f"{files}/pipe").expect(400)["detail"]


def test_an_upload_that_fails_leaves_the_old_file(server):
    box = server.create(policy={"disk_mb": 1})
    files = f"/v1/sandboxes/{box}/files"
    server.request("PUT", f"{files}/f", b"old").expect(200)
    assert "disk_mb" in server.request("PUT", f"{files}/f", bytes(2 << 20)).expect(413)["detail"]
    chunked = server.request("PUT", f"{files}/f", iter([bytes(1 << 20)] * 2))
    assert chunked.expect(507)["code"] == "disk_full"
    cut = server.send("PUT", f"{files}/f", b"part", {"Content-Length": "100"})
    host.wait_until(lambda: len(shell(server, box, "ls -A").split()) == 2)
    cut.close()
    host.wait_until(lambda: shell(server, box, "ls -A") == "f\n")
    assert server.request("GET", f"{files}/f").body == b"old"


def peak_mb(server):
    with open(f"/proc/{server.process.pid}/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024


def test_large_files_and_stalled_readers_cost_constant_memory(release_hutch):
    block = os.urandom(1 << 20)
    with Server(release_hutch, config={"pools": []}) as server:
        path = f"/v1/sandboxes/{server.create()}/files/big"
        before = peak_mb(server)
        assert server.request("PUT", path, iter([block] * 100)).expect(200)["size"] == 100 << 20
        stalled = [server.send("GET", path) for _ in range(4)]
        stream = {"Accept": "text/event-stream"}
        stalled.append(server.send("POST", "/v1/run", {"command": ["yes"]}, stream))
        fetched = server.request("GET", path).body
        assert hashlib.sha256(fetched).digest() == hashlib.sha256(block * 100).digest()
        assert peak_mb(server) - before < 20
        for connection in stalled:
            connection.close()


def test_ids_begin_with_the_node(hutch):
    with Server(hutch, "--node", "hutch-2") as server:
        box = server.create()
        assert box.rpartition("-")[0] == "hutch-2"
        assert shell(server, box, "echo $SANDBOX_ID") == f"{box}\n"
        assert server.run("1")["id"].startswith("hutch-2-")
    assert "node" in hutch("serve", "--listen", "127.0.0.1:0", "--node", "No_good").stderr
