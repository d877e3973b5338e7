"""The OpenAI Agents SDK's client for E2B, with its default options."""

import asyncio
import io
from pathlib import Path

import pytest
from agents.extensions.sandbox.e2b import E2BSandboxClient, E2BSandboxClientOptions
from agents.sandbox import Manifest
from agents.sandbox.entries import File
from e2b import Sandbox


async def work(sandbox_type):
    client = E2BSandboxClient()
    manifest = Manifest(entries={"numbers.txt": File(content=b"3 4 5\n")})
    options = E2BSandboxClientOptions(sandbox_type=sandbox_type)
    session = await client.create(manifest=manifest, options=options)
    await session.start()
    assert (await session.exec("wc -w < numbers.txt")).stdout == b"3\n"
    await session.write(Path("deep/note"), io.BytesIO(b"kept"))
    archive = await session.persist_workspace()
    await session.exec("rm -r deep")
    await session.hydrate_workspace(archive)

    Sandbox.pause(session.state.sandbox_id)
    resumed = await client.resume(session.state)
    await resumed.start()
    assert resumed.state.sandbox_id == session.state.sandbox_id
    assert (await resumed.read(Path("deep/note"))).read() == b"kept"
    await resumed.aclose()


@pytest.mark.parametrize("sandbox_type", ["e2b", "e2b_code_interpreter"])
def test_a_session(sandbox_type):
    asyncio.run(work(sandbox_type))
    assert Sandbox.list().next_items() == []
