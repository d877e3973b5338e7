"""The official clients, over both transports and in both eras of the protocol."""

import asyncio
import base64
import contextlib
import json
import shutil
import subprocess
import uuid
from pathlib import Path

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from support import host

HERE = Path(__file__).parent
TOOLS = [
    "run_code",
    "run_command",
    "write_file",
    "read_file",
    "edit_file",
    "list_files",
    "process",
    "reset",
]
CELLS = [
    "x = 20",
    "print('sum'); x + 22",
    "import matplotlib.pyplot as plt\nplt.plot([1, x])\nplt.show()",
    "import missing_package",
]
VERSIONS = {"legacy": "2025-11-25", "auto": "2026-07-28"}


def check(tools, results):
    assert tools == TOOLS
    _, total, plot, failure = results
    assert total["content"] == [{"type": "text", "text": "sum\n42\n"}]
    assert total["structuredContent"]["results"] == [{"text/plain": "42"}]
    [image] = [block for block in plot["content"] if block["type"] == "image"]
    assert image["mimeType"] == "image/png"
    assert base64.b64decode(image["data"]).startswith(b"\x89PNG")
    assert [result["isError"] for result in results] == [False, False, False, True]
    assert "ModuleNotFoundError" in failure["content"][0]["text"]
    assert failure["structuredContent"]["hint"] in failure["content"][0]["text"]


def stdio(hutch, *args):
    return StdioServerParameters(command=str(hutch.program), args=list(args), env=hutch.env)


@contextlib.asynccontextmanager
async def connect(hutch, server, transport, mode):
    if transport == "stdio":
        async with Client(stdio(hutch, "mcp"), mode=mode) as client:
            yield client
        return
    headers = {"Authorization": f"Bearer {server.token}"}
    async with httpx2.AsyncClient(headers=headers, timeout=120, trust_env=False) as http:
        stream = streamable_http_client(f"{server.url}/mcp", http_client=http)
        async with Client(stream, mode=mode) as client:
            yield client


def handle_of(result):
    return {key: value for key, value in result.structured_content.items() if key == "sandbox_id"}


@pytest.mark.parametrize("mode", VERSIONS)
@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_python_client(hutch, server, transport, mode):
    marker = f"600.{uuid.uuid4().int % 10**12}"

    async def session():
        async with connect(hutch, server, transport, mode) as client:
            assert client.protocol_version == VERSIONS[mode]
            tools = [tool.name for tool in (await client.list_tools()).tools]
            results, handle = [], {}
            for code in CELLS:
                result = await client.call_tool("run_code", {"code": code, **handle})
                handle = handle_of(result)
                results.append(result.model_dump(by_alias=True, exclude_none=True))
            check(tools, results)

            command = {"command": f"sleep {marker}", **handle}
            call = asyncio.create_task(client.call_tool("run_command", command))
            await asyncio.to_thread(host.wait_until, lambda: host.processes_with(marker))
            call.cancel()
            # Sooner than the policy's own timeout would end it.
            await asyncio.to_thread(host.wait_until, lambda: not host.processes_with(marker), 25)
            after = await client.call_tool("run_code", {"code": "x", **handle})
            assert after.content[0].text == "20\n"

    asyncio.run(session())


@pytest.mark.parametrize("generation", ["v1", "auto"])
@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_typescript_client(hutch, server, transport, generation):
    target = [hutch.program, "mcp"] if transport == "stdio" else [f"{server.url}/mcp", server.token]
    done = subprocess.run(
        [shutil.which("node"), HERE / "client.mjs", generation, *target],
        capture_output=True,
        text=True,
        **hutch.options(env={"CELLS": json.dumps(CELLS)}),
    )
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert seen.get("version") == VERSIONS.get(generation)
    check(seen["tools"], seen["results"])


def test_clients_that_have_not_listed_the_tools_can_name_a_sandbox(hutch, server):
    """They learn of the header for `sandbox_id` only from being refused without it."""
    handle = {"sandbox_id": server.create()}

    async def session():
        async with connect(hutch, server, "http", "auto") as client:
            assert not (await client.call_tool("run_code", {"code": "x = 42", **handle})).is_error

    asyncio.run(session())
    seen = subprocess.check_output(
        [shutil.which("node"), HERE / "client.mjs", "auto", f"{server.url}/mcp", server.token],
        **hutch.options(env={"CELLS": '["x"]', "HANDLE": json.dumps(handle)}),
    )
    assert json.loads(seen)["results"][0]["content"][0]["text"] == "42\n"
