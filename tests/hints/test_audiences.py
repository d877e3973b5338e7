"""A hint names what its reader can change."""

import json
import re

import hutch as sdk
import pytest
from hutch._tools import make_tools
from support import host
from support.server import Server

FILES = "[open('/dev/null') for _ in range(2000)]"
LOOKUP = "import socket; socket.gethostbyname('api.test')"
# Code, and the setting that its hint names.
CASES = [
    (FILES, "policy.open_files"),
    (LOOKUP, 'Add "api.test" to policy.network.allow.'),
    ("open('data.csv')", "policy.mounts"),
    ("import absent", '"absent" in packages'),
]


def through_mcp(server, code):
    params = {"name": "run_code", "arguments": {"code": code, "sandbox_id": server.create()}}
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    return server.request("POST", "/mcp", body).expect(200)["result"]["structuredContent"]["hint"]


@pytest.mark.parametrize(("code", "setting"), CASES)
def test_a_program_is_told_a_key(server, code, setting):
    for box in (None, server.create()):
        hint = server.run(code, box)["hint"]
        assert setting in hint and "--" not in hint and "your user" not in hint


@pytest.mark.parametrize(("code", "setting"), CASES)
def test_a_model_is_told_what_to_ask_for(server, monkeypatch, code, setting):
    for name, value in server.env.items():
        monkeypatch.setenv(name, value)
    with sdk.Sandbox() as box:
        [tool] = [each for each in make_tools(box, False) if each.name == "run_code"]
        told = tool.call({"code": code}).text.partition("\nhint: ")[2]
    for hint in (told, through_mcp(server, code)):
        assert setting in hint and "--" not in hint and hint.endswith("ask your user.")


def test_the_operator_is_named_only_where_max_is_in_the_way(server):
    assert "operator must first allow more in max.open_files" in server.run(FILES)["hint"]
    assert "max." not in server.run(FILES, policy={"open_files": 64})["hint"]
    assert "max.images or max.packages" in server.run(command=["dpkg", "-i", "x.deb"])["hint"]


def test_a_new_sandbox_is_asked_for_only_where_it_takes_one(server):
    box = server.create()
    assert "policy.open_files takes a new sandbox" in server.run(FILES, box)["hint"]
    assert "new sandbox" not in server.run(FILES)["hint"]
    hint = server.run("print('x' * 99)", box, policy={"output_bytes": 9})["hint"]
    assert "policy.output_bytes" in hint and "new sandbox" not in hint


def test_the_sandbox_command_is_told_flags(hutch, server):
    done = hutch("sandbox", "exec", server.create(), "--json", "-c", FILES, env=server.env)
    hint = json.loads(done.stdout)["hint"]
    assert "Raise --open-files" in hint and "--open-files takes a new sandbox" in hint


def test_the_codes_own_words_are_left_alone(hutch):
    with Server(hutch, "--commands=ls", config={"pools": []}) as server:
        hint = server.run(command=["a --memory b"])["hint"]
    assert "`a --memory b`" in hint and "the server's policy.commands" in hint


def test_every_flag_in_a_hint_exists(hutch):
    known = set(re.findall(r"--[a-z-]+", hutch("run", "--help").stdout.replace("[no-]", "")))
    sources = ["run/diagnosis.c", "run/symptoms.c", "language/hints.c", "egress/egress.c"]
    for source in sources:
        named = set(re.findall(r" (--[a-z-]+)", (host.ROOT / "src" / source).read_text()))
        assert named and named <= known, source
