"""The OpenAI Agents SDK's sandbox client. That SDK has no conformance suite."""

import asyncio
import functools
import io
import runpy
import urllib.request
from pathlib import Path

import pytest
from hutch import aio
from hutch._providers import sandboxes
from support import host, machine

pytestmark = [pytest.mark.slow, pytest.mark.boundary]

SERVE = "python3 -um http.server 8123 --bind 127.0.0.1"


@pytest.fixture
def sdk():
    """Imported late, since it takes seconds that other tests' processes need not spend."""
    import agents.sandbox.entries
    import agents.testing

    agents.set_tracing_disabled(True)
    return agents


@pytest.fixture
def client(sdk, server, monkeypatch):
    from hutch.openai_sandbox import HutchSandboxClient

    return HutchSandboxClient(client=aio.Client(server.url, server.token))


@pytest.fixture
def private_client(sdk, private_hutch):
    from hutch.openai_sandbox import HutchSandboxClient

    private = aio.Client(serve=["--toolchains=system"])
    yield HutchSandboxClient(client=private)
    asyncio.run(private.close())


async def until(session, update, text):
    output = update.output
    while text not in output:
        assert update.process_id, output
        update = await session.pty_write_stdin(session_id=update.process_id, chars="")
        output += update.output
    return update


def test_the_example(sdk, server, monkeypatch, capsys):
    monkeypatch.setenv("HUTCH_URL", server.url)
    monkeypatch.setenv("HUTCH_TOKEN", server.token)
    add = {"cmd": "echo sum=$(($(paste -sd+ orders.txt))) in=$SANDBOX", "yield_time_ms": 30000}
    model = sdk.testing.ScriptedModel(
        [
            [sdk.testing.function_call("exec_command", add, call_id="1")],
            [sdk.testing.assistant_message("It is 42.")],
        ]
    )
    runpy.run_path(host.ROOT / "examples/openai-agents/agent.py")["main"](model)
    assert "sum=42 in=1" in str(model.calls[1].input[-1]["output"])
    assert capsys.readouterr().out == "It is 42.\n"


def test_commands_and_files(sdk, client):
    errors = sdk.sandbox.errors

    async def main():
        manifest = sdk.sandbox.Manifest(environment={"value": {"MODE": "test"}})
        async with await client.create(manifest=manifest) as session:
            await session.write(Path("a/b.bin"), io.BytesIO(b"\xff\0"))
            result = await session.exec("cat a/b.bin; echo $MODE >&2; ln -s /etc out; exit 3")
            assert (result.stdout, result.stderr, result.exit_code) == (b"\xff\0", b"test\n", 3)
            assert (await session.read(Path("a/b.bin"))).read() == b"\xff\0"
            assert [Path(entry.path).name for entry in await session.ls("a")] == ["b.bin"]
            with pytest.raises(errors.WorkspaceReadNotFoundError):
                await session.read(Path("absent"))
            with pytest.raises(errors.InvalidManifestPathError):
                await session.read(Path("out/hostname"))
            with pytest.raises(errors.ExecTimeoutError):
                await session.exec("sleep 600", timeout=0.1)
            assert await session.running()
        assert not await session.running()

    asyncio.run(main())


def test_output_and_snapshots_are_bounded(sdk, private_client, monkeypatch):
    monkeypatch.setattr(sandboxes, "OUTPUT_BYTES", 4096)
    monkeypatch.setattr(sandboxes, "read", functools.partial(sandboxes.read, limit=50_000))

    async def main():
        async with await private_client.create() as session:
            assert (await session.persist_workspace()).read()
            result = await session.exec("head -c 60000 /dev/zero | tee big")
            assert len(result.stdout) == 4096 and b"55904 more bytes" in result.stderr
            with pytest.raises(sdk.sandbox.errors.WorkspaceArchiveReadError) as failure:
                await session.persist_workspace()
            assert "larger than 50000 bytes" in str(failure.value.cause)
            await session.exec("rm big")

    asyncio.run(main())


def test_terminals_and_ports(sdk, private_client):
    from hutch.openai_sandbox import HutchSandboxClientOptions

    async def main():
        options = HutchSandboxClientOptions(exposed_ports=(8123,))
        async with await private_client.create(options=options) as session:
            asks = "test -t 0 && read name && echo $name > page && exit 7"
            update = await session.pty_exec_start(asks, tty=True, yield_time_s=0)
            id = update.process_id
            update = await session.pty_write_stdin(session_id=id, chars="hi\n", yield_time_s=30)
            assert (update.process_id, update.exit_code) == (None, 7)
            with pytest.raises(sdk.sandbox.errors.PtySessionNotFoundError):
                await session.pty_write_stdin(session_id=id, chars="")
            assert (await session.pty_exec_start("cat", yield_time_s=30)).exit_code == 0
            update = await session.pty_exec_start("no-such-program", shell=False)
            assert update.exit_code == 127 and b"not found" in update.output

            update = await session.pty_exec_start(SERVE, yield_time_s=1)
            update = await until(session, update, b"Serving")
            with pytest.raises(RuntimeError, match="stdin is not available"):
                await session.pty_write_stdin(session_id=update.process_id, chars="x")
            for _ in range(2):
                url = (await session.resolve_exposed_port(8123)).url_for("http")
                assert urllib.request.urlopen(f"{url}page").read() == b"hi\n"
            with pytest.raises(sdk.sandbox.errors.ExposedPortUnavailableError):
                await session.resolve_exposed_port(8124)

    asyncio.run(main())


def test_a_session_resumes_in_its_sandbox_or_from_its_snapshot(sdk, client, tmp_path):
    async def resumed(session):
        stored = client.serialize_session_state(session.state)
        again = await client.resume(client.deserialize_session_state(stored))
        await again.start()
        return again

    async def main():
        entries = {"key": sdk.sandbox.entries.File(content=b"", ephemeral=True)}
        session = await client.create(
            manifest=sdk.sandbox.Manifest(entries=entries),
            snapshot=sdk.sandbox.LocalSnapshotSpec(base_path=tmp_path),
        )
        await session.start()
        await session.exec(
            "echo kept > file; echo secret > key; ln -s /bin/sh link; touch /tmp/old"
        )
        await session.stop()
        session = await resumed(session)
        assert (await session.exec("test -e /tmp/old && cat file")).stdout == b"kept\n"
        await client.delete(session)
        session = await resumed(session)
        result = await session.exec("test ! -e /tmp/old && cat file key && readlink link")
        assert result.stdout == b"kept\n/bin/sh\n"
        await client.delete(session)

    asyncio.run(main())


def test_a_manifest_that_needs_root_gets_a_machine(sdk, private_hutch, private_client):
    if not host.IS_ROOT:
        pytest.skip("needs root; run `sudo ./dev test` to cover it")
    machine.add_image(private_hutch)

    async def main():
        session = await private_client.create(manifest=sdk.sandbox.Manifest(root="/srv/new"))
        await session.start()
        assert (await session.exec("id -un; pwd", user="app")).stdout == b"app\n/srv/new\n"
        grant = sdk.sandbox.SandboxPathGrant(path="/data", host_path=str(private_hutch.dir))
        with pytest.raises(ValueError, match="host_path"):
            await private_client.create(manifest=sdk.sandbox.Manifest(extra_path_grants=(grant,)))

    asyncio.run(main())
