"""A body must keep a pace, so that a trickle holds nothing open."""

import base64
import json
import select
import struct
import time

import pytest
from support import host
from support.hutch import Hutch
from support.server import TOKEN, Server, finish

PATIENCE_S = 2
STREAM = {"Content-Type": "application/connect+json"}


@pytest.fixture(scope="module")
def server(bin_dir):
    config = {"client_timeout_s": PATIENCE_S, "pools": []}
    with Hutch(bin_dir) as hutch, Server(hutch, config=config) as instance:
        yield instance


@pytest.fixture(scope="module")
def box(server):
    """A sandbox's id, and the headers that E2B's calls into it carry."""
    keys = server.request("POST", "/v2/sandboxes", {}, {"X-API-Key": TOKEN}).expect(201)
    id = keys["sandboxID"]
    return id, {"E2b-Sandbox-Id": id, "X-Access-Token": keys["envdAccessToken"]}


def slowly(pieces):
    """For longer than the server's patience in all, though no pause comes near it."""
    for piece in pieces:
        time.sleep(1.5 * PATIENCE_S / len(pieces))
        yield piece


def frame(message):
    text = json.dumps(message).encode()
    return struct.pack(">BI", 0, len(text)) + text


def test_a_trickle_is_cut_off(server, box):
    id, e2b = box
    sized, chunked = {"Content-Length": "100000"}, {"Transfer-Encoding": "chunked"}
    trickles = [
        ("PUT", f"/v1/sandboxes/{id}/files/f", sized, b"", b"x"),
        ("PUT", f"/v1/sandboxes/{id}/files/g", chunked, b"", b"1;" + b"x" * 900 + b"\r\nx\r\n"),
        ("POST", "/v1/run", sized, b"{", b" "),
        ("POST", "/mcp", {**sized, "Content-Type": "application/json"}, b"{", b" "),
        ("POST", "/files?path=/workspace/h", {**sized, **e2b}, b"", b"x"),
        ("POST", "/process.Process/StreamInput", {**sized, **e2b, **STREAM}, b"\0\0\0\xff\0", b" "),
    ]
    waiting = {
        server.send(method, path, start, headers): (path, drop)
        for method, path, headers, start, drop in trickles
    }
    for _ in range(300):
        for connection, (path, drop) in list(waiting.items()):
            if select.select([connection.sock], [], [], 0)[0]:
                assert finish(connection).status == 408, path
                del waiting[connection]
            else:
                connection.sock.sendall(drop)
        if not waiting:
            break
        time.sleep(0.1)
    assert not waiting
    # The sandbox removes the draft of an upload in its own time.
    files = f"/v1/sandboxes/{id}/files"
    host.wait_until(lambda: server.request("GET", files).json["entries"] == [])


def test_a_slow_upload_that_keeps_pace_goes_through(server, box):
    path = f"/v1/sandboxes/{box[0]}/files/slow"
    assert server.request("PUT", path, slowly([bytes(2000)] * 30)).expect(200)["size"] == 60000
    server.request("DELETE", path).expect(204)


def test_typed_input_need_keep_no_pace(server, box):
    headers = {**box[1], **STREAM}
    start = {"process": {"cmd": "cat"}, "stdin": True, "tag": "typed"}
    running = server.send("POST", "/process.Process/Start", frame(start), headers)
    response = running.getresponse()
    assert response.read(5)
    key = frame({"data": {"input": {"stdin": base64.b64encode(b"x").decode()}}})
    typing = slowly([frame({"start": {"process": {"tag": "typed"}}}), *[key] * 9])
    reply = server.request("POST", "/process.Process/StreamInput", typing, headers)
    assert reply.status == 200 and b"error" not in reply.body
    running.close()
