"""A server for a benchmark: starting it, calling it, and counting what it holds."""

from __future__ import annotations

import contextlib
import json
import socket
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench.harness import HUTCH, Options

TOKEN = "bench"


class Connection:
    """Just enough HTTP, so that the client's own time stays out of the figures."""

    def __init__(self, port: int, token: str = TOKEN) -> None:
        self.token = token
        self.socket = socket.create_connection(("127.0.0.1", port))
        self.reader = self.socket.makefile("rb")

    def head(self, method: str, path: str, size: int) -> bytes:
        fields = f"Host: localhost\r\nAuthorization: Bearer {self.token}\r\nContent-Length: {size}"
        return f"{method} {path} HTTP/1.1\r\n{fields}\r\n\r\n".encode()

    def send(self, method: str, path: str, body: object = None) -> None:
        data = b"" if body is None else json.dumps(body).encode()
        self.socket.sendall(self.head(method, path, len(data)) + data)

    def exchange(self, method: str, path: str, body: object = None) -> bytes:
        self.send(method, path, body)
        status, size = self.reader.readline().split()[1], 0
        while line := self.reader.readline().strip():
            if line.startswith(b"Content-Length:"):
                size = int(line.partition(b":")[2])
        reply = self.reader.read(size)
        if not status.startswith(b"2"):
            raise RuntimeError(f"{method} {path} gave {status!r}: {reply!r}")
        return reply

    def call(self, method: str, path: str, body: object = None) -> Any:
        reply = self.exchange(method, path, body)
        return json.loads(reply) if reply else None

    def run(self, code: str, output: str) -> None:
        result = self.call("POST", "/v1/run", {"code": code})
        if result["stdout"] != output:
            raise RuntimeError(f"{code} gave {result}")

    def run_print(self, number: int) -> None:
        self.run(f"print({number})", f"{number}\n")

    def close(self) -> None:
        self.reader.close()
        self.socket.close()


@contextlib.contextmanager
def serve(options: Options, config: dict[str, Any], **more_env: str) -> Iterator[tuple[int, int]]:
    """The server's process id and port."""
    path = options.scratch / "server.json"
    path.write_text(json.dumps(config))
    argv = [HUTCH, "serve", "--listen", "127.0.0.1:0", "--config", str(path)]
    env = {**options.env, **more_env, "HUTCH_TOKEN": TOKEN}
    with (
        (options.scratch / "server.log").open("w") as log,
        subprocess.Popen(argv, env=env, stdout=subprocess.PIPE, stderr=log) as process,
    ):
        try:
            assert process.stdout
            yield process.pid, int(process.stdout.readline().rpartition(b":")[2])
        finally:
            process.terminate()


def pool_figure(port: int, name: str) -> int:
    with contextlib.closing(Connection(port)) as connection:
        lines = connection.exchange("GET", "/metrics").decode().splitlines()
    return next(int(x.split()[-1]) for x in lines if x.startswith(f"hutch_pool_{name}{{"))


def wait_for_pool(port: int, ready: int) -> None:
    deadline = time.monotonic() + 300
    while pool_figure(port, "ready") < ready:
        if time.monotonic() > deadline:
            raise RuntimeError("the pool does not fill")
        time.sleep(0.05)


def kilobytes(path: str, key: str) -> int:
    lines = Path(path).read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{key}:"))


def family(pid: int) -> list[int]:
    found = [pid]
    for parent in found:
        with contextlib.suppress(OSError):
            found += map(int, Path(f"/proc/{parent}/task/{parent}/children").read_text().split())
    return found


def own_cgroups(pids: list[int]) -> int:
    """All of one server's are called hutch-OWNER-ID, and lie beside those that are in use."""
    found: set[Path] = set()
    for pid in pids:
        lines = []
        with contextlib.suppress(OSError):
            lines = Path(f"/proc/{pid}/cgroup").read_text().splitlines()
        for line in lines:
            _, controllers, path = line.split(":", 2)
            folder = Path("/sys/fs/cgroup", controllers, path.lstrip("/"))
            if folder.name.startswith("hutch-"):
                found.update(folder.parent.glob(f"hutch-{folder.name.split('-')[1]}-*"))
    return len(found)
