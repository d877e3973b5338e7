"""What E2B's calls leave in the server's log, and what they hold of a token's share."""

import contextlib
from http.client import IncompleteRead

import pytest
from support import host
from support.e2b import KEY, STREAM, Box, frame, pid_of
from support.server import Server, finish

CONFIG = {"pools": [], "policy": {"disk_mb": 16}, "client_timeout_s": 600}
MIB = 1 << 20


@pytest.fixture
def server(hutch):
    with Server(hutch, config=CONFIG) as running:
        yield running


def logged(server, path):
    def lines():
        return [line for line in server.log() if line.get("path", "").endswith(path)]

    line = host.wait_until(lines)[-1]
    return line["status"], line.get("sent")


def assert_no_failure_is_counted(server):
    assert not [name for name in server.metrics() if 'status="5' in name]


def test_a_kill_during_a_stream_is_no_failure_of_the_server(server):
    box = Box(server)
    assert box.shell("truncate -s 1G /workspace/big") == ""
    events = box.start("sleep 600")
    pid_of(events)
    watch = box.stream("/filesystem.Filesystem/WatchDir", frame({}))
    next(watch)
    responses = [
        box.send("POST", "/execute", {"code": "import time; time.sleep(600)"}).getresponse(),
        box.send("GET", "/files?path=/workspace/big").getresponse(),
        server.send("GET", f"/v1/sandboxes/{box.id}/files/big").getresponse(),
    ]
    box.kill()
    for stream in events, watch:
        with pytest.raises(IncompleteRead):
            list(stream)
    for response in responses:
        with pytest.raises(IncompleteRead), response:
            response.read()
    for path in "/Start", "/WatchDir", "/execute", "/files", "/files/big":
        assert logged(server, path) == (404, 200), path
    assert box.request("GET", "/health").status == 502
    assert logged(server, "/health") == (404, 502)
    assert_no_failure_is_counted(server)


def test_a_clients_own_mistakes_are_no_failure_of_the_server(server):
    box = Box(server)
    server.request("GET", f"/sandboxes/{box.id}/logs", None, KEY).expect(501)
    assert logged(server, "/logs") == (400, 501)
    assert box.shell("head -c 16000000 /dev/zero > /workspace/full") == ""
    server.request("PUT", f"/v1/sandboxes/{box.id}/files/more", bytes(MIB)).expect(507)
    assert logged(server, "/files/more") == (413, 507)
    assert_no_failure_is_counted(server)


def test_code_that_waits_for_its_context_holds_no_place(server):
    box = Box(server)
    with contextlib.ExitStack() as stack:
        for _ in range(5):
            sent = box.send("POST", "/execute", {"code": "import time; time.sleep(600)"})
            stack.callback(sent.close)
        server.wait_for_metric("hutch_runs_parked", 4)
        assert server.metrics()["hutch_runs_active"] == 1


def test_input_that_waits_counts_against_the_budget(server):
    box = Box(server)
    events = box.start("sleep 600", stdin=True)
    start = frame({"start": {"process": {"pid": pid_of(events)}}})
    body = start + frame({"data": {"input": {"stdin": "AAAA" * 750_000}}})
    stalled = box.send("POST", "/process.Process/StreamInput", body, STREAM)
    host.wait_until(lambda: server.metrics()["hutch_buffered_bytes"] > 2 * MIB)
    box.kill()
    assert finish(stalled).status == 502
    server.wait_for_metric("hutch_buffered_bytes", 0)


def test_commands_that_are_kept_may_fill_only_half_of_the_budget(server):
    box = Box(server)
    config = {"cmd": "/bin/sh", "args": ["-c", "exec sleep 600", *[""] * 4000]}
    running = []
    while "event" in (
        first := next(events := box.stream("/process.Process/Start", frame({"process": config})))
    ):
        running.append(events)
    assert "commands of this token" in first["error"]["message"]
    assert len(running) > 40
    assert server.metrics()["hutch_buffered_bytes"] > 120 * MIB
    box.kill()
    server.wait_for_metric("hutch_buffered_bytes", 0)


def test_the_answer_to_an_upload_counts_as_it_grows(server):
    box = Box(server)
    head = '--XX\r\nContent-Disposition: form-data; name="file"; filename="%s"\r\n\r\n\r\n'
    body = (head % ("x" * 250) * 400).encode()
    headers = {"Content-Type": "multipart/form-data; boundary=XX", "Content-Length": len(body) + 9}
    before = server.metrics()["hutch_buffered_bytes"]
    with contextlib.closing(box.send("POST", "/files", body, headers)):
        host.wait_until(lambda: server.metrics()["hutch_buffered_bytes"] > before + 190_000)


def test_a_process_has_a_bounded_number_of_followers(server):
    box = Box(server)
    streams = [box.start("sleep 600")]
    process = {"process": {"pid": (pid := pid_of(streams[0]))}}
    streams += [box.stream("/process.Process/Connect", frame(process)) for _ in range(32)]
    assert [pid_of(each) for each in streams[1:-1]] == [pid] * 31
    assert next(streams.pop())["error"]["code"] == "resource_exhausted"
    box.rpc("/process.Process/SendSignal", {**process, "signal": "SIGNAL_SIGKILL"}).expect(200)
    assert all("end" in next(each)["event"] for each in streams)


def test_a_file_that_shrinks_during_a_download_is_no_failure_of_the_server(server):
    box = Box(server)
    assert box.shell("truncate -s 1G /workspace/big") == ""
    response = box.send("GET", "/files?path=/workspace/big").getresponse()
    assert box.shell("truncate -s 0 /workspace/big") == ""
    with pytest.raises(IncompleteRead), response:
        response.read()
    assert logged(server, "/files") == (409, 200)
