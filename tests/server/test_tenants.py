"""What one token can hold of the server's places, queue and memory, and what that leaves others."""

import base64
import contextlib
import select
import threading

import pytest
from support import host, indexes
from support.hutch import output_of
from support.server import TOKEN, Server, finish

MIB = 1 << 20
BUDGET = 256 * MIB
QUICK = {"command": ["true"]}
SLEEP = {"command": ["sleep", "600"], "policy": {"timeout_s": 120}}
TOKENS = [{"name": "greedy", "token": "greedy"}, {"name": "modest", "token": TOKEN}]
# Nothing here may end by a timeout, however slow the machine is.
PATIENT = {"pools": [], "queue_timeout_s": 600, "client_timeout_s": 600, "memory_mb": 1 << 20}


@pytest.fixture
def stack():
    with contextlib.ExitStack() as closer:
        yield closer


def send_many(stack, client, count, path, body, method="POST"):
    sent = (client.send(method, path, body) for _ in range(count))
    return [stack.enter_context(contextlib.closing(each)) for each in sent]


def load(server):
    metrics = server.metrics()
    return tuple(metrics[f"hutch_runs_{name}"] for name in ("active", "queued", "parked"))


def wait_for_load(server, active, queued, parked):
    host.wait_until(lambda: load(server) == (active, queued, parked))


def block_interpreter(stack, server, box):
    """Starts a cell that lasts until the sandbox has the file `go`."""
    code = "import os, time\nn = 0\nwhile not os.path.exists('go'): time.sleep(0.02)"
    body = {"code": code, "policy": {"timeout_s": 120}}
    send_many(stack, server, 1, f"/v1/sandboxes/{box}/run", body)
    wait_for_load(server, 1, 0, 0)


def test_cells_that_wait_for_an_interpreter_hold_no_place(hutch, stack):
    with Server(hutch, config=PATIENT) as server:
        box = server.create()
        block_interpreter(stack, server, box)
        cells = send_many(stack, server, 40, f"/v1/sandboxes/{box}/run", {"code": "n += 1; n"})
        wait_for_load(server, 1, 0, 40)
        output_of(server.run(**QUICK))
        server.request("PUT", f"/v1/sandboxes/{box}/files/go", b"").expect(200)
        values = [int(finish(cell).json["results"][0]["text/plain"]) for cell in cells]
        assert sorted(values) == list(range(1, 41))
        wait_for_load(server, 0, 0, 0)


def test_a_cell_whose_turn_has_come_waits_for_a_place_and_parked_cells_are_bounded(hutch, stack):
    with Server(hutch, config={**PATIENT, "concurrency": 2, "queue": 1}) as server:
        box = server.create()
        path = f"/v1/sandboxes/{box}/run"
        block_interpreter(stack, server, box)
        cells = []
        for parked in 1, 2, 3:
            cells += send_many(stack, server, 1, path, {"code": "n += 1; n"})
            wait_for_load(server, 1, 0, parked)
        assert "interpreter" in server.request("POST", path, {"code": "1"}).expect(429)["detail"]
        cells.pop().close()
        wait_for_load(server, 1, 0, 2)
        sleepers = send_many(stack, server, 2, "/v1/run", SLEEP)
        wait_for_load(server, 2, 1, 2)
        server.request("PUT", f"/v1/sandboxes/{box}/files/go", b"").expect(200)
        wait_for_load(server, 2, 0, 2)
        sleepers[0].close()
        assert [finish(cell).json["results"][0]["text/plain"] for cell in cells] == ["1", "2"]


@pytest.mark.parametrize("limit", [{"concurrency": 4}, {"memory_mb": 2048}])
def test_one_token_cannot_fill_the_places_or_the_queue(hutch, stack, limit):
    with Server(hutch, config={**PATIENT, "tokens": TOKENS, "queue": 4, **limit}) as server:
        greedy = server.client("greedy")
        send_many(stack, greedy, 6, "/v1/run", SLEEP)
        wait_for_load(server, 3, 3, 0)
        assert "other tokens" in greedy.request("POST", "/v1/run", QUICK).expect(429)["detail"]
        output_of(server.run(**QUICK))
        (own,) = send_many(stack, server, 1, "/v1/run", SLEEP)
        wait_for_load(server, 4, 3, 0)
        (second,) = send_many(stack, server, 1, "/v1/run", QUICK)
        wait_for_load(server, 4, 4, 0)
        own.close()
        finish(second).expect(200)


def test_a_tokens_own_quota_lifts_the_reserve(hutch, stack):
    tokens = [{**TOKENS[0], "concurrency": 4}, TOKENS[1]]
    with Server(hutch, config={**PATIENT, "tokens": tokens, "concurrency": 4}) as server:
        send_many(stack, server.client("greedy"), 5, "/v1/run", SLEEP)
        wait_for_load(server, 4, 1, 0)


def test_one_token_cannot_take_every_sandbox_or_all_their_memory(hutch):
    config = {**PATIENT, "tokens": TOKENS, "sandboxes": 4, "memory_mb": 1536}
    with Server(hutch, config=config) as server:
        greedy = server.client("greedy")
        *used, last = (f"/v1/sandboxes/{greedy.create()}" for _ in range(3))
        for box in used:
            greedy.request("POST", f"{box}/run", QUICK).expect(200)
        for refused in [
            greedy.request("POST", "/v1/sandboxes", {}),
            greedy.request("POST", f"{last}/run", QUICK),
            greedy.request("PUT", f"{last}/files/f", b""),
        ]:
            assert "other tokens" in refused.expect(429)["detail"]
        output_of(server.run(**QUICK, sandbox=server.create()))


def fill_budget(stack, server):
    """Leaves less than 1 MiB of the budget, with bodies that lack their last byte and one reply."""
    size = 16 * MIB - 64
    head = f"POST /v1/run HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n"
    body = {"command": ["truncate", "-s", "11500K", "o"], "return_files": True}
    (unread,) = send_many(stack, server, 1, "/v1/run", body)
    reply = unread.getresponse()
    for _ in range(15):
        sock = stack.enter_context(server.connect())
        sock.sendall(f"{head}Content-Length: {size + 1}\r\n\r\n".encode() + bytes(size))
    total = 15 * size + reply.length
    host.wait_until(lambda: server.metrics()["hutch_buffered_bytes"] >= total)
    return reply


@pytest.fixture
def tight(hutch):
    """A Unix socket has small buffers, so an unread reply stays in the server."""
    config = {**PATIENT, "policy": {"output_bytes": 8 * MIB, "timeout_s": 120}}
    with Server(hutch, config=config, listen=f"unix:{hutch.top}/socket") as server:
        yield server


@pytest.mark.parametrize(
    "code",
    ["print('x' * 4_000_000)", "class A:\n def _repr_html_(self): return 'x' * 4_000_000\nA()"],
    ids=["output", "value"],
)
def test_a_result_grows_no_further_while_the_budget_is_full(tight, stack, code):
    box = tight.create()
    unread = fill_budget(stack, tight)
    (cell,) = send_many(stack, tight, 1, f"/v1/sandboxes/{box}/run", {"code": code})
    host.wait_until(lambda: tight.metrics()["hutch_buffered_bytes"] > BUDGET)
    (later,) = send_many(stack, tight, 1, "/v1/run", QUICK)
    wait_for_load(tight, 1, 0, 1)
    assert tight.metrics()["hutch_buffered_bytes"] < BUDGET + MIB
    unread.read()
    assert b"x" * 4_000_000 in finish(cell).body
    finish(later).expect(200)


def test_a_result_that_is_larger_than_what_is_left_can_still_be_had(tight, stack):
    fill_budget(stack, tight).read()
    result = tight.run(command=["truncate", "-s", "20M", "o"], return_files=True)
    assert base64.b64decode(result["files"][0]["base64"]) == bytes(20 * MIB)


def test_a_large_list_is_refused_while_replies_are_unread(tight, stack):
    box = tight.create()
    output_of(tight.run("for n in range(6000): open(f'{n:0200}', 'w').close()", sandbox=box))
    unread = fill_budget(stack, tight)
    assert "unread" in tight.request("GET", f"/v1/sandboxes/{box}/files").expect(429)["detail"]
    tight.request("GET", f"/v1/sandboxes/{box}").expect(200)
    unread.read()
    assert len(tight.request("GET", f"/v1/sandboxes/{box}/files").expect(200)["entries"]) == 6000


def tool(number, name, **arguments):
    params = {"name": name, "arguments": arguments}
    return {"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": params}


def test_a_body_counts_at_the_size_that_it_has_once_parsed(tight, stack):
    box = tight.create()
    call = tool(1, "run_command", command="sleep 600", sandbox_id=box)
    call["params"]["_meta"] = {"padding": [{}] * 40_000}
    send_many(stack, tight, 1, "/mcp", call)
    wait_for_load(tight, 1, 0, 0)
    assert tight.metrics()["hutch_buffered_bytes"] > 8 * MIB


def test_runs_that_wait_for_packages_hold_no_place(hutch, web, stack):
    indexes.Indexes(web).add_wheel("demo", {"demo.py": "VALUE = 42"})
    released, list_files = threading.Event(), web.routes["simple"]
    stack.callback(released.set)
    web.routes["simple"] = lambda request: released.wait() and list_files(request)
    policy = {"network": web.network("index.test"), "index": {"pypi": indexes.PYPI}}
    config = {**PATIENT, "concurrency": 1, "policy": policy, "max": {"packages": ["demo"]}}
    body = {"code": "import demo; print(demo.VALUE)", "packages": ["demo"]}
    with Server(hutch, config=config) as server:
        waiting = send_many(stack, server, 2, "/v1/run", body)
        waiting += send_many(stack, server, 1, f"/v1/sandboxes/{server.create()}/run", body)
        wait_for_load(server, 0, 0, 3)
        output_of(server.run(**QUICK))
        released.set()
        assert [output_of(finish(each).json) for each in waiting] == ["42\n"] * 3


def test_mcp_results_count_against_the_budget(tight, stack):
    box = tight.create()
    output_of(tight.run(command=["truncate", "-s", "1M", "o"], sandbox=box))
    read = tool(1, "read_file", path="o", encoding="base64", sandbox_id=box)
    batch = [tool(n, "run_command", command="seq 99999", sandbox_id=box) for n in range(32)]
    unread = fill_budget(stack, tight)
    assert b"unread replies" in tight.request("POST", "/mcp", read).body
    answers = tight.request("POST", "/mcp", batch).expect(200)
    lost = [each["error"]["message"] for each in answers if "error" in each]
    assert 0 < len(lost) < len(answers) == 32 and "could not be kept" in lost[0]
    unread.read()
    assert not tight.request("POST", "/mcp", read).json["result"]["isError"]
    assert all("result" in each for each in tight.request("POST", "/mcp", batch).json)


def test_runs_return_their_files_only_as_earlier_replies_are_read(hutch, stack):
    body = {"command": ["truncate", "-s", "60M", "o"], "return_files": True}
    with Server(hutch, config={**PATIENT, "tokens": TOKENS}) as server:
        replies = send_many(stack, server.client("greedy"), 12, "/v1/run", body)
        wait_for_load(server, 0, 0, 9)
        assert 3 * 80 * MIB <= server.metrics()["hutch_buffered_bytes"] <= BUDGET
        output_of(server.run(**QUICK))
        sockets = [each.sock for each in replies]
        answered = host.wait_until(lambda: select.select(sockets, [], [], 0)[0])
        last, *leaving = sorted(replies, key=lambda each: each.sock in answered)
        for each in leaving:
            each.close()
        assert base64.b64decode(finish(last).json["files"][0]["base64"]) == bytes(60 * MIB)
        server.wait_for_metric("hutch_buffered_bytes", 0)


@pytest.mark.parametrize(
    "script",
    [
        "seq -f %0200.0f 4000 | xargs touch",
        "cd /run/hutch; mkdir -p results; "
        """printf '{"text/plain": "%02000000d"}' 1 > results/1.json""",
    ],
    ids=["file list", "display"],
)
def test_what_a_run_leaves_is_fetched_only_when_there_is_room(tight, stack, script):
    unread = fill_budget(stack, tight)
    (run,) = send_many(stack, tight, 1, "/v1/run", {"code": script, "language": "bash"})
    wait_for_load(tight, 0, 0, 1)
    assert not select.select([run.sock], [], [], 0)[0]
    unread.read()
    result = finish(run).expect(200)
    assert len(result["files"]) == 4000 or len(result["results"][0]["text/plain"]) == 2_000_000


def test_a_sandboxs_metadata_counts_for_as_long_as_it_is_kept(tight):
    metadata = {f"{n:02}": "x" * 1000 for n in range(64)}
    path = f"/v1/sandboxes/{tight.create(metadata=metadata)}"
    assert tight.metrics()["hutch_buffered_bytes"] > 64_000
    tight.request("PATCH", path, {"metadata": {}}).expect(200)
    tight.wait_for_metric("hutch_buffered_bytes", 0)
    tight.request("PATCH", path, {"metadata": metadata}).expect(200)
    assert tight.metrics()["hutch_buffered_bytes"] > 64_000
    tight.request("DELETE", path).expect(204)
    tight.wait_for_metric("hutch_buffered_bytes", 0)


@pytest.mark.parametrize(("quota", "most"), [({}, 6), ({"connections": 2}, 2)])
def test_one_token_cannot_hold_every_connection(hutch, stack, quota, most):
    tokens = [{**TOKENS[0], **quota}, TOKENS[1]]
    with Server(hutch, config={**PATIENT, "tokens": tokens, "connections": 8}) as server:
        greedy = server.client("greedy")
        held = send_many(stack, greedy, most, "/v1/run", SLEEP)
        wait_for_load(server, most, 0, 0)
        assert "connections" in greedy.request("POST", "/v1/run", QUICK).expect(429)["detail"]
        output_of(server.run(**QUICK))
        held[0].close()
        wait_for_load(server, most - 1, 0, 0)
        output_of(greedy.run(**QUICK))
