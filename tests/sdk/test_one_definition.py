"""The Python SDK's tools, held against those that the same server offers over MCP."""

import base64
import re

import hutch as sdk
import pytest
from hutch._tools import make_tools
from support.server import Client

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)


@pytest.fixture
def mcp(served):
    def ask(method, **params):
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        client = Client(served["HUTCH_URL"], served["HUTCH_TOKEN"])
        return client.request("POST", "/mcp", body).expect(200)["result"]

    return ask


def caller(box, images=True):
    tools = {tool.name: tool for tool in make_tools(box, images)}
    return lambda name, **arguments: tools[name].call(arguments)


@pytest.fixture
def both(mcp, box):
    def call(name, **arguments):
        theirs = mcp("tools/call", name=name, arguments={**arguments, "sandbox_id": box.id})
        return caller(box)(name, **arguments), theirs

    return call


def sentences(description):
    """Less those that only the server can know."""
    parts = re.split(r"(?<=\.) ", description)
    return [each for each in parts if not re.search("^Languages|^Variables|user's files", each)]


def arguments_of(schema):
    """Less what each side adds for its own transport."""
    properties = {name: dict(each) for name, each in schema["properties"].items()}
    properties.pop("sandbox_id", None)
    properties.get("language", {}).pop("enum", None)
    properties.get("path", {}).pop("description", None)
    return {**schema, "properties": properties}


def test_names_words_and_arguments_agree(mcp, box):
    from hutch import langchain, openai_agents

    listed = mcp("tools/list")["tools"]
    words = [(each["name"], sentences(each["description"])) for each in listed]
    for tools in (langchain.tools(box), openai_agents.tools(box)):
        assert [(each.name, sentences(each.description)) for each in tools] == words
    for theirs, chain, agent in zip(listed, langchain.tools(box), openai_agents.tools(box)):
        expected = arguments_of(theirs["inputSchema"])
        assert arguments_of(chain.args_schema) == expected
        assert agent.params_json_schema["required"] == list(expected["properties"])


def test_text_is_cut_at_the_same_bytes(both, box):
    ours, theirs = both("run_code", code="print('€' * 50000, end='')")
    assert ours.text == "stdout: " + theirs["structuredContent"]["stdout"]
    assert "bytes left out" in ours.text
    for size in (13333, 13334, 2_000_000):
        box.write("f", "€" * size)
        ours, theirs = both("read_file", path="f")
        assert ours.text == theirs["structuredContent"]["content"]
        assert ("left out" in ours.text) == (size > 13333)


def test_counts_are_capped_alike(both):
    ours, theirs = both(
        "run_command", command="rm -f f*; for n in {1..600}; do echo $$ > f$n; done"
    )
    assert ours.text.count(", f") + 1 == len(theirs["structuredContent"]["files"]) == 100
    ours, theirs = both("list_files")
    assert ours.text.count("bytes)") == len(theirs["structuredContent"]["entries"]) == 500
    assert ours.text.endswith("[and 100 more]")
    ours, theirs = both("run_code", code="for n in range(30): display(n)")
    kept = [each["text/plain"] for each in theirs["structuredContent"]["results"]]
    assert ours.text.partition("value: ")[2].split() == kept == [str(n) for n in range(10, 30)]


def test_pictures_and_base64(both, box):
    encoded = base64.b64encode(PNG).decode()
    caller(box)("write_file", path="p", content=encoded, encoding="base64")
    ours, theirs = both("read_file", path="p")
    assert ours.images == ((theirs["content"][0]["mimeType"], encoded),)
    assert caller(box, images=False)("read_file", path="p").images == ()
    ours, theirs = both("read_file", path="p", encoding="base64")
    assert ours.text == theirs["content"][0]["text"] == encoded
    box.write("p", PNG + bytes(3 << 20))
    ours, theirs = both("read_file", path="p")
    assert ours.images == () and theirs["isError"]


@pytest.mark.parametrize(
    ("name", "arguments", "cause"),
    [
        ("run_code", {}, "code"),
        ("list_files", {"depth": "2"}, "depth"),
        ("list_files", {"depth": 0}, "depth"),
        ("read_file", {"path": "f", "encoding": "hex"}, "text or base64"),
        ("write_file", {"path": "f", "content": "€", "encoding": "base64"}, "base64"),
    ],
)
def test_bad_arguments_are_refused_by_both(both, name, arguments, cause):
    ours, theirs = both(name, **arguments)
    assert ours.text.startswith("Error: ") and cause in ours.text
    assert theirs["isError"] and cause in theirs["content"][0]["text"]


def test_reset_keeps_the_policy_and_the_programs_handle(named_server):
    with sdk.Sandbox(policy={"memory_mb": 200}) as box:
        old = box.id
        box.write("f", "x")
        assert caller(box)("reset").text == "The sandbox is new and empty."
        assert box.list_files() == [] and box.info().policy["memory_mb"] == 200
    assert not {old, box.id} & {each.id for each in sdk.Client().sandboxes()}
