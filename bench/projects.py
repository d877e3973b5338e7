"""A project's size should cost nothing; and a published port, beside a direct connection."""

from __future__ import annotations

import contextlib
import json
import socket
import statistics
import subprocess
import time
from pathlib import Path

from bench.harness import HUTCH, PYTHON, Options, command, interleave, print_table, print_timings

TEN_CHANGES = "for n in 0 1 2 3 4 5 6 7 8 9; do echo $n > new$n; done"
SENDER = """
import socket, sys
server, piece = socket.create_server(("127.0.0.1", int(sys.argv[1]))), bytes(1_000_000)
print(flush=True)
while True:
    with server.accept()[0] as client:
        for _ in range(int(sys.argv[2])):
            client.sendall(piece)
"""


def make_project(top: Path, files: int, env: dict[str, str]) -> None:
    top.mkdir()
    for number in range(files):
        path = top / f"{number // 100}/{number}"
        path.parent.mkdir(exist_ok=True)
        path.touch()
    script = (
        "git init -q; git add .; git -c user.name=b -c user.email=b commit -q --allow-empty -m a"
    )
    subprocess.run(["sh", "-ec", script], cwd=top, env=env, check=True)


def sizes(options: Options) -> None:
    starts, changing, listing = {}, {}, {}
    for name, files in {"empty": 0, "large": options.count(100_000)}.items():
        make_project(options.scratch / name, files, options.env)
        inside = [HUTCH, "exec", "--json", f"--project={options.scratch / name}", "--"]
        change = [*inside, "sh", "-c", TEN_CHANGES]
        left = json.loads(subprocess.check_output(change, env=options.env))["changes"]["id"]
        starts[name] = command([*inside, "true"], options.env)
        changing[name] = command(change, options.env)
        listing[name] = command([HUTCH, "changes", "show", left], options.env)
    for title, works, most in (
        ("A run of `true`", starts, 2),
        ("A run that makes ten changes and finds them", changing, 2),
        ("Listing them later", listing, 1.1),
    ):
        timings = interleave(works, options.count(30, smoke=1), pause_s=0.02)
        print_timings(title, timings)
        ratio = timings["large"].median / timings["empty"].median
        options.target(f"{title}, large / empty", ratio, at_most=most)


def receive(port: int, megabytes: int) -> float:
    """MB/s."""
    room, start, total = bytearray(1 << 20), time.perf_counter(), 0
    with socket.create_connection(("127.0.0.1", port)) as connection:
        while size := connection.recv_into(room):
            total += size
    if total != megabytes * 1_000_000:
        raise RuntimeError(f"{total} bytes came")
    return megabytes / (time.perf_counter() - start)


def published(options: Options) -> None:
    megabytes, ports = options.count(1000), {}
    with contextlib.ExitStack() as stack:
        for name in ("Direct", "Published"):
            with socket.create_server(("127.0.0.1", 0)) as free:
                port = ports[name] = free.getsockname()[1]
            inside = [HUTCH, "exec", "--timeout=none", f"--publish={port}", "--"]
            argv = [
                *(inside if name == "Published" else []),
                PYTHON,
                "-c",
                SENDER,
                str(port),
                str(megabytes),
            ]
            sender = stack.enter_context(
                subprocess.Popen(argv, env=options.env, stdout=subprocess.PIPE)
            )
            stack.callback(sender.terminate)
            assert sender.stdout and sender.stdout.readline()
        rounds = [
            [receive(port, megabytes) for port in ports.values()]
            for _ in range(options.count(5, smoke=1))
        ]
    rates = [statistics.median(each) for each in zip(*rounds)]
    print_table(["A port", "MB/s"], [[name, f"{rate:.0f}"] for name, rate in zip(ports, rates)])
    options.target("published port, MB/s", rates[1], at_least=min(200, rates[0] / 2))


def run(options: Options) -> None:
    sizes(options)
    published(options)
