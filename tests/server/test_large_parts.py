"""Each large part of a request or result is converted off the event loop, whole and in order."""

import base64
import json

import pytest
from support.cpu import mostly_off_the_loop
from support.e2b import STREAM, Box, frame, pid_of
from support.hutch import output_of
from support.server import Server, events, finish

MIB = 1 << 20
SSE = {"Accept": "text/event-stream"}
# Escapes are much slower to parse and to format than to carry.
SLOW = "\1" * 400_000
DISPLAYS = """
class Html:
    def __init__(self, text): self.text = text
    def _repr_html_(self): return self.text
for text in "a", "\\1" * 400_000, "b", "\\2" * 400_000, "c":
    display(Html(text))
"""
DISPLAY_BY_FILE = """
import itertools, json, os
os.makedirs("/run/hutch/results", exist_ok=True)
def display(value, numbers=itertools.count()):
    with open(f"/run/hutch/results/{next(numbers)}.json", "w") as file:
        json.dump({"text/html": value.text}, file)
"""
DISPLAYED = ["a", SLOW, "b", "\2" * 400_000, "c"]


@pytest.fixture
def server(hutch):
    config = {"pools": [], "body_mb": 64, "policy": {"timeout_s": 120}}
    with Server(hutch, config=config) as running:
        yield running


def test_returned_files(server):
    with mostly_off_the_loop(server.process, share=1 / 3):
        result = server.run(command=["truncate", "-s", "20M", "o"], return_files=True)
    assert base64.b64decode(result["files"][0]["base64"]) == bytes(20 * MIB)


def test_given_files(server):
    files = [{"path": "f", "base64": base64.b64encode(bytes(12 * MIB)).decode()}]
    with mostly_off_the_loop(server.process, share=1 / 4):
        assert output_of(server.run(command=["wc", "-c", "f"], files=files)) == f"{12 * MIB} f\n"


@pytest.mark.parametrize("lasting", [False, True], ids=["one-shot", "interpreter"])
def test_displayed_values(server, lasting):
    sandbox, prelude = (server.create(), "") if lasting else (None, DISPLAY_BY_FILE)
    with mostly_off_the_loop(server.process, share=1 / 2):
        result = server.run(prelude + DISPLAYS + "print('end')", sandbox)
    assert output_of(result) == "end\n"
    assert [each["text/html"] for each in result["results"]] == DISPLAYED


def test_a_display_outlives_the_interpreter_that_made_it(server):
    result = server.run(DISPLAYS + "import os; os._exit(3)", server.create())
    assert (result["exit_code"], result["state_lost"]) == (3, True)
    assert [each["text/html"] for each in result["results"]] == DISPLAYED


def test_streamed_events(server):
    path = f"/v1/sandboxes/{server.create()}/run"
    with mostly_off_the_loop(server.process, share=1 / 3):
        response = server.send("POST", path, {"code": DISPLAYS}, SSE).getresponse()
        *displays, (name, result) = events(response)
    assert [data["text/html"] for _, data in displays] == DISPLAYED
    assert (name, len(result["results"])) == ("result", len(DISPLAYED))
    server.wait_for_metric("hutch_buffered_bytes", 0)


def test_a_client_may_leave_while_its_events_are_formatted(server):
    sandbox = server.create()
    for _ in range(3):
        sent = server.send("POST", f"/v1/sandboxes/{sandbox}/run", {"code": DISPLAYS}, SSE)
        with sent.getresponse() as response:
            next(events(response))
        sent.close()
    assert output_of(server.run("print(1)", sandbox)) == "1\n"
    server.wait_for_metric("hutch_buffered_bytes", 0)


def test_e2b_results(server):
    box = Box(server)
    with mostly_off_the_loop(server.process, share=1 / 2):
        body = box.request("POST", "/execute", {"code": DISPLAYS}).body
    lines = [json.loads(line) for line in body.splitlines()]
    assert [line["html"] for line in lines if line["type"] == "result"] == DISPLAYED
    assert lines[-1]["type"] == "end_of_execution"


def test_e2b_frames(server):
    box = Box(server)
    output = box.start("tr -s ab", stdin=True)
    process = {"process": {"pid": pid_of(output)}}
    pieces = [b"a" * 2 * MIB, b"c", b"b" * 2 * MIB, b"d"]
    inputs = [{"input": {"stdin": base64.b64encode(piece).decode()}} for piece in pieces]
    body = frame({"start": process}) + b"".join(frame({"data": each}) for each in inputs)
    with mostly_off_the_loop(server.process, share=1 / 2):
        assert (
            b"error" not in box.request("POST", "/process.Process/StreamInput", body, STREAM).body
        )
    box.rpc("/process.Process/SendInput", {**process, **inputs[0]}).expect(200)
    box.rpc("/process.Process/CloseStdin", process).expect(200)
    said = (each.get("event", {}).get("data", {}).get("stdout", "") for each in output)
    assert b"".join(map(base64.b64decode, said)) == b"acbda"
    with mostly_off_the_loop(server.process, share=1 / 2):
        for _ in range(3):
            (end,) = box.stream("/process.Process/Connect", frame({**process, "x": SLOW}))
            assert end["error"]["code"] == "not_found"


def test_mcp_arguments(server):
    content = base64.b64encode(bytes(12 * MIB)).decode()
    arguments = {"path": "f", "encoding": "base64", "content": content}
    params = {"name": "write_file", "arguments": arguments}
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    with mostly_off_the_loop(server.process, share=1 / 4):
        answer = finish(server.send("POST", "/mcp", call)).expect(200)
    assert answer["result"]["structuredContent"]["size"] == 12 * MIB
