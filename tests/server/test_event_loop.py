"""What a request can make slow is done off the event loop, which is the main thread."""

import json
import select
import subprocess

import pytest
from support import host
from support.cpu import mostly_off_the_loop
from support.hutch import output_of
from support.server import TOKEN, Server, finish

CONFIG = {"pools": [], "body_mb": 64}
# Each escape is much slower to parse than to receive.
SLOW_TO_PARSE = "é" * 4_000_000


def ping(number, padding=""):
    return {"jsonrpc": "2.0", "id": number, "method": "ping", "params": {"padding": padding}}


@pytest.fixture
def own_server(hutch):
    with Server(hutch, config=CONFIG) as server:
        yield server


def test_a_large_body_is_parsed_off_the_loop(own_server):
    with mostly_off_the_loop(own_server.process):
        reply = own_server.request("POST", "/v1/run", {"cod": SLOW_TO_PARSE})
    assert 'did you mean "code"' in reply.expect(400)["detail"]
    with mostly_off_the_loop(own_server.process):
        assert own_server.request("POST", "/mcp", ping(1, SLOW_TO_PARSE)).expect(200)["id"] == 1
    assert own_server.request("POST", "/v1/run", b'{"code": "' + b"x" * 100_000).status == 400


def test_a_long_line_is_parsed_off_the_loop_and_keeps_its_place(hutch):
    messages = [ping(1), ping(2, SLOW_TO_PARSE), ping("3" * 100_000), ping(4)]
    config = hutch.write("config.json", json.dumps({"body_mb": 64}))
    with hutch.start("mcp", "--config", config, stdin=subprocess.PIPE) as process:
        with mostly_off_the_loop(process):
            process.stdin.write("".join(json.dumps(each) + "\n" for each in messages).encode())
            process.stdin.flush()
            answered = [json.loads(process.stdout.readline())["id"] for _ in messages]
        assert answered == [each["id"] for each in messages]
        process.stdin.write(json.dumps(ping(5, "x" * 100_000)).encode())
        process.stdin.close()
        assert json.loads(process.stdout.read())["id"] == 5
    assert process.returncode == 0


def test_a_large_reply_is_formatted_off_the_loop(hutch):
    code = "import sys; sys.stdout.write('\\1' * 1_000_000); sys.stderr.write('\\1' * 1_000_000)"
    with Server(hutch, config=CONFIG) as server, mostly_off_the_loop(server.process):
        assert server.run(code)["stdout"] == "\1" * 1_000_000


def test_a_client_may_leave_while_its_body_is_parsed(own_server):
    for _ in range(3):
        own_server.send("POST", "/v1/run", {"code": "1", "stdin": "é" * 500_000}).close()
    assert output_of(own_server.run("print(1)", stdin="x" * 100_000)) == "1\n"


def test_a_heavy_policy_is_read_like_a_light_one_up_to_its_bound(own_server):
    policy = {"env": {"A": "x" * 100_000}}
    sandbox = own_server.create(policy=policy)
    code = "import os; print(len(os.environ['A']), 'B' in os.environ)"
    assert output_of(own_server.run(code, sandbox)) == "100000 False\n"
    call = {"env": {"A": "x" * 90_000, "B": ""}}
    assert output_of(own_server.run(code, sandbox, policy=call)) == "90000 True\n"
    greedy = {"policy": {**policy, "memory_mb": 1 << 20}}
    assert "memory_mb" in own_server.request("POST", "/v1/sandboxes", greedy).expect(403)["detail"]
    huge = {"policy": {"commands": [f"/{n:04000}" for n in range(1000)]}}
    assert "2 MiB" in own_server.request("POST", "/v1/sandboxes", huge).expect(413)["detail"]


def test_version_managers_are_asked_before_the_server_listens(hutch):
    root, asked = hutch.home / ".rbenv", hutch.top / "asked"
    hutch.write(root / "shims/rare", "#!/bin/sh\nexit 99", 0o755)
    hutch.write(root / "bin/rbenv", f'#!/bin/sh\necho "$@" >> {asked}', 0o755)
    language = {"extensions": [".rare"], "programs": ["rare"], "steps": [["{program}"]]}
    hutch.write(hutch.config / "languages.json", json.dumps({"rare": language}))
    env = {"PATH": f"{root}/shims:{host.SYSTEM_PATH}"}
    with Server(hutch, config=CONFIG, env=env) as server:
        assert asked.read_text() == "which rare\n"
        assert "not installed" in server.run("1", language="rare")["hint"]
        assert asked.read_text() == "which rare\n"


SLOW_TO_CHECK = {
    "language": "bash",
    "code": "ls" + f" {0:0100}" * 40 + "; id",
    "policy": {"deny_patterns": [f"ls *{n:0200}" for n in range(250)] + ["id"]},
}


def test_another_token_is_served_while_commands_are_checked(hutch):
    tokens = [{"name": "other", "token": "another-token"}, {"name": "slow", "token": TOKEN}]
    with Server(hutch, config={**CONFIG, "tokens": tokens}) as server:
        with mostly_off_the_loop(server.process):
            slow = [server.send("POST", "/v1/run", SLOW_TO_CHECK) for _ in range(12)]
            other = server.client(tokens[0]["token"])
            quick = other.run("echo 1", language="bash", policy={"deny_patterns": ["id"]})
            assert output_of(quick) == "1\n"
            answered, _, _ = select.select([each.sock for each in slow], [], [], 60)
            assert len(answered) < len(slow)
        first = next(each for each in slow if each.sock in answered)
        result = finish(first).expect(200)
        assert result["denials"] == [{"kind": "command", "target": "id"}]
        for each in slow:
            each.close()
