"""MCP on the wire: revisions, tools and errors."""

import base64
import json
import subprocess
import uuid

import pytest
from support import host, indexes
from support.mcp_stdio import converse, request, text_of, tool, use
from support.server import Server, finish

META = "io.modelcontextprotocol/"
NEW = {f"{META}protocolVersion": "2026-07-28", f"{META}clientCapabilities": {}}
MODERN = {"MCP-Protocol-Version": "2026-07-28"}
PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)


def test_every_revision_with_a_handshake(hutch):
    old = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"]
    asked = [request("initialize", protocolVersion=each) for each in [*old, "2099-01-01"]]
    assert [result["protocolVersion"] for result in use(hutch, *asked)] == [*old, "2025-11-25"]


def test_the_stateless_revision(hutch):
    discover, listed, future, bare, ping = converse(
        hutch,
        request("server/discover", _meta=NEW),
        request("tools/list", _meta=NEW),
        request("tools/list", _meta={**NEW, f"{META}protocolVersion": "2099-01-01"}),
        request("server/discover"),
        request("ping", _meta=NEW),
    )
    assert discover["result"]["supportedVersions"][0] == "2026-07-28"
    assert listed["result"]["resultType"] == "complete" and listed["result"]["ttlMs"] > 0
    assert (
        future["error"]["code"] == -32022 and "2026-07-28" in future["error"]["data"]["supported"]
    )
    assert (bare["error"]["code"], ping["error"]["code"]) == (-32602, -32601)


@pytest.mark.parametrize(
    ("message", "code"),
    [
        ("{", -32700),
        ("[]", -32600),
        ({"id": 1, "method": "ping"}, -32600),
        (request("ping", id=None), -32600),
        (request("resources/list"), -32601),
        (tool("nothing"), -32602),
        pytest.param("x" * (17 << 20), -32600, id="long"),
    ],
)
def test_a_protocol_error_does_not_end_the_connection(hutch, message, code):
    refusal, answer = converse(hutch, message, request("ping", id=2))
    assert (refusal["error"]["code"], answer["result"]) == (code, {})


def test_a_batch(hutch):
    note = {"jsonrpc": "2.0", "method": "notifications/initialized"}
    [batch] = converse(hutch, [tool("run_command", "a", command="echo hi"), note, request("ping")])
    assert {response["id"] for response in batch} == {"a", 1}


def test_descriptions_tell_the_real_limits(hutch):
    flags = ["--timeout", "7", "--memory", "99", "--allow", "api.example.com"]
    [plain], [limited] = (use(hutch, request("tools/list"), flags=f) for f in [[], flags])
    assert "There is no network" in plain["tools"][0]["description"]
    run_code = limited["tools"][0]
    for fact in ["7 seconds", "99 MB", "only api.example.com"]:
        assert fact in run_code["description"]
    assert set(run_code["inputSchema"]["properties"]) == {"code", "language", "timeout_s"}
    languages = set(run_code["inputSchema"]["properties"]["language"]["enum"])
    assert {"python", "bash"} <= languages and "wasm" not in languages


def test_file_tools(hutch):
    _, _, _, ran, text, picture, binary, raw, listing, missing = use(
        hutch,
        tool("write_file", path="d/a.txt", content="€"),
        tool("write_file", path="p.png", content=base64.b64encode(PNG).decode(), encoding="base64"),
        tool("write_file", path="/tmp/b", content="\0"),
        tool("run_command", command="cat d/a.txt"),
        tool("read_file", path="/workspace/d/a.txt"),
        tool("read_file", path="p.png"),
        tool("read_file", path="/tmp/b"),
        tool("read_file", path="/tmp/b", encoding="base64"),
        tool("list_files", depth=2),
        tool("read_file", path="missing"),
    )
    assert ran["structuredContent"]["stdout"] == text_of(text) == "€"
    assert base64.b64decode(picture["content"][0]["data"]) == PNG
    assert binary["isError"] and text_of(raw) == "AA=="
    assert text_of(listing) == "d (directory)\nd/a.txt (3 bytes)\np.png (28 bytes)\n"
    assert missing["isError"] and "missing" in text_of(missing)


def test_the_shell_keeps_its_state_until_a_reset(hutch):
    look = tool("run_command", command="echo $PWD $A; ls /tmp")
    change = tool("run_command", command="cd /tmp; export A=1; touch f")
    _, before, _, after = use(hutch, change, look, tool("reset"), look)
    assert (text_of(before), text_of(after)) == ("/tmp 1\nf\n", "/workspace\n")


def test_r_keeps_its_variables_and_shows_its_plots(hutch):
    cells = ["x <- 41; plot(x)", "x + 1"]
    drawn, added = use(
        hutch, *(tool("run_code", n, code=code, language="r") for n, code in enumerate(cells))
    )
    assert drawn["content"][-1]["mimeType"] == "image/png" and "[1] 42" in text_of(added)


def test_long_output_keeps_its_head_and_tail(hutch):
    [result] = use(hutch, tool("run_code", code="print('start' + '€' * 1000000 + 'end')"))
    text, shown = text_of(result), result["structuredContent"]
    assert text.startswith("start€") and text.endswith("€end\n") and "\ufffd" not in text
    assert len(text.encode()) < 21000 and f"{shown['stdout_dropped']} bytes left out" in text


def test_failures_are_tool_errors_and_no_argument_widens_the_policy(hutch):
    results = use(
        hutch,
        tool("run_command", command="sleep 60"),
        tool("run_code", code="1", policy={"timeout_s": 100}),
        tool("run_code", code="1", packages=["six"]),
        tool("run_code", code="1", language="cobol"),
        tool("run_code"),
        tool("write_file", path="/usr/x", content=""),
        flags=["--timeout", "500ms"],
    )
    causes = ["Hint:", "policy", "packages", "cobol", '"code" is missing', "/usr/x"]
    for result, cause in zip(results, causes):
        assert result["isError"] and cause in text_of(result)
    assert len(results) == len(causes)


def test_a_cancelled_call_gets_no_response(hutch):
    def cancel(id):
        return {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}}

    slow = [tool("run_command", id, command="sleep 600") for id in (1, 2)]
    responses = converse(hutch, *slow, tool("run_command", 3, command="true"), cancel(2), cancel(1))
    assert [(each["id"], each["result"]["isError"]) for each in responses] == [(3, False)]


def test_it_ends_when_its_client_has_gone(hutch):
    with hutch.start("mcp", "--timeout", "none", stdin=subprocess.PIPE) as process:
        process.stdin.write(json.dumps(tool("run_command", command="sleep 600")).encode() + b"\n")
        process.stdin.close()
        process.stdout.close()
        assert process.wait(60) == 0


def test_it_ends_when_its_client_goes_while_reading_is_paused(hutch):
    marker = f"600.{uuid.uuid4().int % 10**12}"
    calls = [tool("run_command", command=f"sleep {marker}"), *[tool("list_files")] * 3000]
    path = hutch.write("calls", "\n".join(map(json.dumps, calls)))
    with path.open() as file, hutch.start("mcp", "--timeout", "none", stdin=file) as process:
        host.wait_until(lambda: host.processes_with(marker))
        process.stdout.close()
        assert process.wait(60) == 0


def test_no_call_is_refused_for_being_sent_ahead(hutch):
    calls = [tool("write_file", id, path="f", content=str(id)) for id in range(1500)]
    responses = converse(hutch, *calls, tool("read_file", 1500, path="f"))
    assert [each["id"] for each in responses if "result" in each] == list(range(1501))
    assert text_of(responses[-1]["result"]) == "1499"


def test_a_limit_that_is_met_is_named(hutch):
    picture = (
        "class P:\n  def _repr_png_(self): return b'\\x89PNG\\r\\n\\x1a\\n' + bytes(3 << 20)\nP()"
    )
    hosts = [word for n in range(200) for word in ("--allow", f"host-{n:03}.example.com")]
    listed, batch = converse(hutch, request("tools/list"), [request("ping")] * 65, flags=hosts)
    assert "example.com and 109 more." in listed["result"]["tools"][0]["description"]
    assert "at most 64" in batch["error"]["message"]
    files, plot = use(
        hutch, tool("run_command", command="touch {1..101}"), tool("run_code", code=picture)
    )
    assert len(files["structuredContent"]["files"]) == 100 and "first 100" in text_of(files)
    assert "over 3 MiB was left out" in plot["content"][1]["text"]


def test_http_statuses(server):
    note = {"jsonrpc": "2.0", "method": "notifications/initialized"}
    assert server.request("POST", "/mcp", note).expect(202) is None
    assert server.request("POST", "/mcp", b"{").expect(400)["error"]["code"] == -32700
    server.request("GET", "/mcp").expect(405)
    server.request("POST", "/mcp", request("ping"), {"Origin": "https://a.test"}).expect(403)
    server.request("POST", "/mcp", request("ping"), {"MCP-Protocol-Version": "1"}).expect(400)


def test_http_headers_must_agree_with_the_body(server):
    body = request("tools/call", name="reset", arguments={"sandbox_id": "x"}, _meta=NEW)
    good = {
        "MCP-Protocol-Version": "2026-07-28",
        "Mcp-Method": "tools/call",
        "Mcp-Name": "=?base64?cmVzZXQ=?=",
        "Mcp-Param-Sandbox-Id": "x",
    }
    assert "no sandbox" in text_of(server.request("POST", "/mcp", body, good).json["result"])
    for name in good:
        error = server.request("POST", "/mcp", body, {**good, name: "other"}).expect(400)["error"]
        assert error["code"] == -32020 and name in error["message"]
        lacking = {key: value for key, value in good.items() if key != name}
        error = server.request("POST", "/mcp", body, lacking).expect(400)["error"]
        assert error["code"] == -32020 and name in error["message"]
    unpadded = {**good, "Mcp-Name": "=?base64?cmVzZXQ?="}
    assert server.request("POST", "/mcp", body, unpadded).expect(400)["error"]["code"] == -32020


def test_a_sandbox_id_of_null_needs_no_header(server):
    body = request("tools/call", name="list_files", arguments={"sandbox_id": None}, _meta=NEW)
    headers = {**MODERN, "Mcp-Method": "tools/call", "Mcp-Name": "list_files"}
    assert not server.request("POST", "/mcp", body, headers).expect(200)["result"]["isError"]


def test_the_stateless_revision_has_no_initialize(server):
    headers = {**MODERN, "Mcp-Method": "initialize"}
    refusal = server.request("POST", "/mcp", request("initialize", _meta=NEW), headers)
    assert refusal.expect(404)["error"]["code"] == -32601
    assert "Mcp-Session-Id" not in refusal.headers
    handshake = request("initialize", protocolVersion="2026-07-28")
    answer = server.request("POST", "/mcp", handshake, headers).expect(200)
    assert answer["result"]["protocolVersion"] == "2025-11-25"


def test_only_the_servers_own_origin_is_accepted(server):
    def status(name, origin=None):
        headers = {"Host": name, "Origin": origin or f"http://{name}"}
        return server.request("POST", "/mcp", request("ping"), headers).status

    port = int(server.url.rpartition(":")[2])
    own = f"localhost:{port}"
    assert [status(own), status(f"127.0.0.1:{port}"), status(f"[::1]:{port}")] == [200] * 3
    for other in [f"http://localhost:{port - 1}", f"https://{own}", f"http://[::1]:{port}", "null"]:
        assert status(own, other) == 403, other
    for name in [f"localhost:{port - 1}", f"3000-id.localhost:{port}", f"a.test:{port}"]:
        assert status(name) == 403, name


def test_a_handle_and_a_cancellation_belong_to_one_client(hutch):
    tokens = [{"name": "a", "token": "test-token"}, {"name": "b", "token": "b"}]
    with Server(hutch, config={"tokens": tokens, "pools": []}) as server:
        first = server.request("POST", "/mcp", tool("list_files")).json["result"]
        id = first["structuredContent"]["sandbox_id"]
        assert id in first["content"][-1]["text"]
        other = server.client("b")
        assert other.request("POST", "/mcp", tool("reset", sandbox_id=id)).json["result"]["isError"]

        wait = tool("run_command", command="until [ -e go ]; do sleep 0.05; done", sandbox_id=id)
        call = server.send("POST", "/mcp", wait, {"Mcp-Session-Id": "one"})
        server.wait_for_metric("hutch_runs_active", 1)
        cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}
        other.request("POST", "/mcp", cancel, {"Mcp-Session-Id": "one"}).expect(202)
        server.request("POST", "/mcp", cancel, {"Mcp-Session-Id": "two"}).expect(202)
        server.request("PUT", f"/v1/sandboxes/{id}/files/go", b"").expect(200)
        assert not finish(call).json["result"]["isError"]

        reset = server.request("POST", "/mcp", tool("reset", sandbox_id=id)).json["result"]
        [left] = server.request("GET", "/v1/sandboxes").json["sandboxes"]
        assert left["id"] == reset["structuredContent"]["sandbox_id"] != id


def test_run_code_takes_the_packages_that_the_operator_allows(hutch, web):
    indexes.Indexes(web).add_wheel("demo", {"demo.py": "VALUE = 42"})
    config = hutch.write("c.json", '{"max": {"packages": ["demo"]}}')
    listed, _, allowed, refused = use(
        hutch,
        request("tools/list"),
        tool("run_code", code="x = 1"),
        tool("run_code", code="import demo; demo.VALUE + x", packages=["demo"]),
        tool("run_code", code="1", packages=["other"]),
        flags=["--config", config, *web.flags(), *indexes.FLAGS],
    )
    assert "packages" in listed["tools"][0]["inputSchema"]["properties"]
    assert text_of(allowed) == "43\n"
    assert refused["isError"] and "max.packages" in text_of(refused)
