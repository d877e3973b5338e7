"""A whole task through the Python SDK and its private server, blocking and under asyncio."""

import asyncio
import inspect
import urllib.request

import hutch as sdk
import pytest
from hutch import aio
from support import projects


@pytest.fixture(params=[sdk, aio], ids=["blocking", "asyncio"])
def task(request, hutch, own_network, monkeypatch):
    """task(steps) runs `steps(module, client)`, which awaits each call through `done`."""
    for name, value in {**hutch.env, "HUTCH_BIN": str(hutch.program)}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(projects.make(hutch))

    async def with_client(steps):
        client = request.param.Client(serve=[])
        try:
            await steps(request.param, client)
        finally:
            await done(client.close())

    return lambda steps: asyncio.run(with_client(steps))


async def done(value):
    if inspect.isasyncgen(value):
        return [each async for each in value]
    if inspect.isgenerator(value):
        return list(value)
    return await value if inspect.isawaitable(value) else value


def test_a_dev_server_and_a_reviewed_edit(task, hutch):
    readme = hutch.dir / "project/README"

    async def steps(module, client):
        box = await done(module.Sandbox(client=client, project="."))
        server = await done(box.start(["python3", "-um", "http.server", "8000"]))
        assert "Serving" in (await done(server.output(wait_s=100))).stdout
        url = await done(box.expose(8000))
        await done(box.write("README", b"caf\xe9\n"))
        with urllib.request.urlopen(f"{url}README") as page:
            assert page.read() == b"caf\xe9\n"
        await done(box.unexpose(8000))
        with pytest.raises(TimeoutError):
            await done(server.wait(0.1))
        assert "GET /README" in (await done(server.kill())).stderr
        await done(box.allow("example.com"))
        assert "example.com" in str((await done(box.info())).policy["network"]["allow"])

        stale = await done(box.changes())
        assert "-two" in stale.diff and b"+caf\xe9" in stale.diff_bytes
        await done(box.write("/workspace/not-the-projects", "x"))
        await done(box.write("new", "x"))
        with pytest.raises(sdk.RequestError, match="look at them again"):
            await done(stale.apply())
        changes = await done(box.changes())
        await done(box.close())
        assert changes.added == ["new"] and readme.read_text() == projects.FILES["README"]
        assert (await done(changes.apply(["README"]))).modified == ["README"]
        await done((await done(client.changes(changes.id))).discard())

    task(steps)
    assert readme.read_bytes() == b"caf\xe9\n" and not readme.with_name("new").exists()


def test_input_terminals_and_folders(task):
    async def steps(module, client):
        box = await done(module.Sandbox(client=client))
        shell = await done(box.start(["sh", "-c", "read x; stty size"], terminal=(10, 20)))
        await done(shell.resize(30, 40))
        await done(shell.send("\n"))
        assert "30 40" in (await done(shell.wait())).stdout
        cat = await done(box.start(["cat"]))
        await done(cat.send(b"\xff", close=True))
        *output, result = await done(cat.stream())
        assert [each.data for each in output] == [b"\xff"] and result.ok
        assert [each.id for each in await done(box.processes())] == [shell.id, cat.id]
        with pytest.raises(sdk.RunError, match="no-such-program"):
            await done(box.start(["no-such-program"]))
        await done(box.write("a/b", "x"))
        await done(box.write_tar("/tmp/copy", b"".join(await done(box.read_tar()))))
        assert await done(box.read("/tmp/copy/a/b")) == b"x"
        result = await done(client.run(["rm", "README"], project="."))
        assert result.changes.deleted == ["README"]

    task(steps)


def test_two_approaches_from_one_state(task):
    async def steps(module, client):
        box = await done(module.Sandbox(client=client, project="."))
        await done(box.run("x = [1]; open('/tmp/first', 'w').write('1')"))
        saved = await done(box.snapshot())
        a, b = await done(box.fork(2))
        assert (await done(a.run("open('new', 'w').close(); x.append(2); x"))).text == "[1, 2]"
        assert (await done(b.run("x"))).text == "[1]"
        assert [(await done(each.changes())).added for each in (a, b)] == [["new"], []]
        await done(a.restore(saved))
        assert (await done(a.pause())).state == "paused"
        await done(a.resume())
        assert (await done(a.run("x"))).text == "[1]" and not (await done(a.changes())).added
        assert (await done(client.run(["cat", "/tmp/first"], snapshot=saved))).stdout == "1"
        assert await done(client.snapshots()) == [saved]
        await done(client.delete_snapshot(saved))
        with pytest.raises(sdk.NotFoundError):
            await done(module.Sandbox(client=client, snapshot=saved))

    task(steps)
