"""The Python SDK against a real server. Most tests run on both clients."""

import asyncio
import contextlib
import inspect
import io
import os
import pickle
import socket
import threading
import uuid

import hutch as sdk
import pytest
from hutch import aio
from support import host

pytestmark = pytest.mark.usefixtures("named_server")


class Blocking:
    """Makes the asyncio client look like the other."""

    def __init__(self, target, loop):
        self.target, self.loop = target, loop

    def __getattr__(self, name):
        return self.settle(getattr(self.target, name))

    def settle(self, value):
        if inspect.isawaitable(value):
            value = self.loop.run_until_complete(value)
        if inspect.isasyncgen(value):
            return self.iterate(value)
        if isinstance(value, (aio.Client, aio.Sandbox)):
            return Blocking(value, self.loop)
        return (lambda *a, **k: self.settle(value(*a, **k))) if callable(value) else value

    def iterate(self, events):
        try:
            with contextlib.suppress(StopAsyncIteration):
                while True:
                    yield self.settle(events.__anext__())
        finally:
            self.settle(events.aclose())
            self.settle(asyncio.sleep(0))


@pytest.fixture(params=["blocking", "asyncio"])
def api(request):
    with contextlib.closing(asyncio.new_event_loop()) as loop:
        yield sdk if request.param == "blocking" else Blocking(aio, loop)
        loop.run_until_complete(asyncio.sleep(0))


@pytest.fixture
def sandbox(api):
    with contextlib.closing(api.Sandbox(metadata={"test": "sdk"})) as made:
        yield made


def sleeper():
    """Bash that says it has begun and then waits, and the marker of its process."""
    marker = uuid.uuid4().hex
    return f"exec -a {marker} bash -c 'echo begun; sleep 300; :'", marker


def test_code_and_commands(api):
    code = "import os, sys; print(sys.argv[1], input(), os.environ['A'])"
    result = api.run(code, args=["€"], stdin="in", env={"A": "b"}).check()
    assert (result.ok, result.stdout, result.text) == (True, "€ in b\n", None)
    assert api.run(["cat"], stdin=b"\xff\0").stdout_bytes == b"\xff\0"


def test_files_in_and_out(api):
    files = {"a.txt": "€", "/workspace/in/b": b"\xff"}
    result = api.run("cat a.txt in/b > c; : > d", language="bash", files=files, return_files=True)
    assert {f.path: f.data for f in result.files} == {"c": "€".encode() + b"\xff", "d": b""}


def test_failure_is_a_result_until_checked(api):
    assert api.run(["sleep", "300"], timeout_s=0.1).status == "timeout"
    with pytest.raises(sdk.RunError, match="ZeroDivisionError") as raised:
        api.run("1 / 0").check()
    assert pickle.loads(pickle.dumps(raised.value)).result.exit_code == 1


def test_streaming(api):
    *output, result = api.stream("import os; print('€' * 200000); os.write(2, b'\\xff')")
    assert "".join(e.text for e in output if e.stream == "stdout") == result.stdout
    assert [e.data for e in output if e.stream == "stderr"] == [b"\xff"]
    assert result.stdout == "€" * 200000 + "\n"


def test_a_stream_hands_over_what_is_displayed(api):
    sandbox, seen = api.Sandbox(), []
    (result,) = sandbox.stream("display(1); 2", language="r", on_display=seen.append)
    sandbox.close()
    assert (seen, result.text) == ([{"text/plain": "[1] 1"}], "[1] 2")


def test_leaving_a_stream_cancels_the_run(api):
    code, marker = sleeper()
    events = api.stream(code, language="bash", timeout_s=120)
    assert next(events).text == "begun\n" and host.processes_with(marker)
    events.close()
    host.wait_until(lambda: not host.processes_with(marker))


def test_cancelling_a_task_cancels_the_run():
    code, marker = sleeper()

    async def main():
        task = asyncio.ensure_future(aio.run(code, language="bash", timeout_s=120))
        await asyncio.to_thread(host.wait_until, lambda: host.processes_with(marker))
        results = await asyncio.gather(*(aio.run(["echo", str(n)]) for n in range(8)))
        assert [int(result.stdout) for result in results] == list(range(8))
        task.cancel()

    asyncio.run(main())
    host.wait_until(lambda: not host.processes_with(marker))


def test_a_sandbox_keeps_state_until_closed(api, sandbox):
    sandbox.run("x = 6").check()
    assert api.Sandbox(sandbox.id).run("x * 7").text == "42"
    assert sandbox.run("y").error.name == "NameError"
    assert list(sandbox.stream("print(x)"))[-1].stdout == "6\n"
    assert sandbox.set_ttl(999).ttl_s == sandbox.info().ttl_s == 999
    assert {each.id: each.metadata for each in api.Client().sandboxes()}[sandbox.id] == {
        "test": "sdk"
    }
    sandbox.close()
    with pytest.raises(sdk.SandboxGoneError):
        sandbox.run("x")


def test_plots(box):
    result = box.run("import matplotlib.pyplot as plt; plt.plot([1, 2]); plt.show()").check()
    assert [image[:4] for image in result.images] == [b"\x89PNG"]


def test_sandbox_files(sandbox):
    name = "a b/€ #?%2f.json"
    assert sandbox.write(name, '{"entries": []}').size == 15
    assert sandbox.read(f"/workspace/{name}") == b'{"entries": []}'
    assert [entry.path for entry in sandbox.list_files(depth=2)] == ["a b", name]
    with pytest.raises(sdk.HutchError, match="is a folder"):
        sandbox.read("a b")
    with pytest.raises(sdk.HutchError, match="not a folder"):
        sandbox.list_files(name)
    with pytest.raises(sdk.BadRequestError):
        sandbox.read("../x")
    sandbox.write(f"/tmp/{name}", "elsewhere")
    assert sandbox.read(f"/tmp/{name}") == b"elsewhere"
    sandbox.remove(name)
    with pytest.raises(sdk.NotFoundError):
        sandbox.read(name)


def test_transfers(sandbox, tmp_path):
    data = os.urandom(3_000_000)
    (tmp_path / "up").write_bytes(data)
    assert sandbox.upload(tmp_path / "up").path == "up"
    sandbox.download("up", tmp_path / "down")
    with pytest.raises(sdk.NotFoundError):
        sandbox.download("missing", tmp_path / "down")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {
        "up": data,
        "down": data,
    }


@pytest.mark.parametrize(("mode", "data"), [(0o755, b"x"), (0o600, b""), (0o444, b"x")])
def test_transfers_keep_modes(sandbox, tmp_path, mode, data):
    (tmp_path / "up").write_bytes(data)
    (tmp_path / "up").chmod(mode)
    for _ in range(2):
        assert sandbox.upload(tmp_path / "up").mode == mode
        sandbox.download("up", tmp_path / "down")
    assert (tmp_path / "down").stat().st_mode & 0o777 == mode


def test_a_result_tells_what_was_deleted_and_how_output_ended(api):
    options = {"files": {"a": ""}, "policy": {"output_bytes": 2}}
    result = api.run(["sh", "-c", "rm a; seq 3"], **options)
    assert (result.deleted, result.stdout_tail, result.stderr_tail) == (["a"], "1\n2\n3\n", "")


def test_a_refused_upload_says_why(api):
    with contextlib.closing(api.Sandbox(policy={"disk_mb": 1})) as small:
        with pytest.raises(sdk.BadRequestError, match="disk_mb"):
            small.write("big", bytes(30_000_000))
        with pytest.raises(sdk.RequestError) as raised:
            small.write("big", io.BytesIO(bytes(30_000_000)))
        assert raised.value.code == "disk_full"


def test_refusals(api):
    with pytest.raises(sdk.BadRequestError, match='"language"'):
        api.run("1", langauge="bash")
    with pytest.raises(sdk.ForbiddenError, match="max.memory_mb"):
        api.run("1", policy={"memory_mb": 4096})
    with pytest.raises(sdk.AuthenticationError):
        api.Client(token="wrong").run("1")
    with pytest.raises(ValueError, match="URL"):
        api.Client("ftp://localhost")


@contextlib.contextmanager
def answering(answer):
    """The URL of a listener that gives one answer, or with None stays silent."""

    def serve():
        with listener.accept()[0] as connection:
            connection.recv(65536)
            if answer is not None:
                connection.sendall(answer)
                connection.shutdown(socket.SHUT_WR)
            with contextlib.suppress(ConnectionError):
                connection.recv(1)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"


@pytest.mark.parametrize(
    "answer",
    [
        None,
        b"",
        b"SSH-2.0\r\n\r\n",
        b"HTTP/1.1 200 OK\r\n\r\n<html>",
        b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n{}",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\n:\n\n\r\n",
    ],
)
def test_a_broken_server(api, answer):
    with answering(answer) as url, pytest.raises(sdk.UnreachableError):
        api.Client(url, read_timeout_s=0.1).run("1")
    with answering(answer) as url, pytest.raises(sdk.UnreachableError):
        list(api.Client(url, read_timeout_s=0.1).stream("1"))


def test_overload_says_when_to_retry(api):
    answer = b'HTTP/1.1 429 Busy\r\nRetry-After: 2\r\n\r\n{"code": "overloaded", "detail": "full"}'
    with answering(answer) as url, pytest.raises(sdk.OverloadedError, match="full") as raised:
        api.Client(url).run("1")
    assert raised.value.retry_after_s == 2
