"""One token does its worst while another runs `print(1)` with a timeout of 1 s.

Each disturbance has a server of its own, whose quiet figures are taken just before it.
"""

from __future__ import annotations

import contextlib
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.harness import Options, Timing, print_table
from bench.service import TOKEN, Connection, kilobytes, serve, wait_for_pool

OTHER_TOKEN = "other"
TIMEOUT_S = 1
PAUSE_S = 0.02
CONFIG = {
    "tokens": [{"name": "measured", "token": TOKEN}, {"name": "other", "token": OTHER_TOKEN}],
    # As many places as a small machine has by default, so that 40 cells are more than all.
    "concurrency": 32,
    "memory_mb": 1 << 20,
    "max": {"network": {"allow": ["bench.test"]}},
}


@dataclass
class Other:
    """The other token's client. What it leaves on `stack` is undone after the measurement."""

    options: Options
    pid: int
    port: int
    stack: contextlib.ExitStack

    def connect(self) -> Connection:
        return self.stack.enter_context(contextlib.closing(Connection(self.port, OTHER_TOKEN)))

    def new_sandbox(self, **policy: object) -> str:
        made = self.connect().call("POST", "/v1/sandboxes", {"policy": policy})
        return f"/v1/sandboxes/{made['id']}"

    def repeat(self, work: Callable[[], object]) -> None:
        stopped = threading.Event()

        def loop() -> None:
            while not stopped.is_set():
                work()

        running = self.stack.enter_context(ThreadPoolExecutor(1)).submit(loop)
        self.stack.callback(running.result)
        self.stack.callback(stopped.set)

    def stop_child(self, name: str) -> None:
        """Code cannot do this. It stands for a helper process of the server's that hangs."""
        children = Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split()
        (child,) = (int(each) for each in children if name_of(int(each)).startswith(name))
        handle = os.pidfd_open(child)
        self.stack.callback(os.close, handle)
        signal.pidfd_send_signal(handle, signal.SIGSTOP)
        self.stack.callback(resume, handle)


def name_of(pid: int) -> str:
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/comm").read_text()
    return ""


def resume(handle: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        signal.pidfd_send_signal(handle, signal.SIGCONT)


def costly_check(other: Other) -> None:
    code = "exit; true" + " w" * other.options.count(400_000, smoke=4000)
    patterns = [f"true * x{number}" for number in range(250)]
    body = {"code": code, "language": "bash", "policy": {"deny_patterns": patterns}}
    connection = other.connect()
    other.repeat(lambda: connection.call("POST", "/v1/run", body))


def unread_replies(other: Other) -> None:
    size = f"{other.options.count(60, smoke=1)}M"
    body = {"command": ["truncate", "-s", size, "o"], "return_files": True}
    for _ in range(12):
        other.connect().send("POST", "/v1/run", body)


def waiting_cells(other: Other) -> None:
    path = f"{other.new_sandbox()}/run"
    body = {"code": "import time; time.sleep(100)", "policy": {"timeout_s": 120}}
    for _ in range(40):
        other.connect().send("POST", path, body)


def stopped_template(other: Other) -> None:
    other.stop_child("python")


def stopped_proxy(other: Other) -> None:
    """A sandbox with a rule for methods cannot start before the proxy has made its CA."""
    network = {"allow": [{"host": "bench.test", "methods": ["GET"]}]}
    other.new_sandbox(network=network)
    other.stop_child("hutch-proxy")
    body = {"command": ["true"], "policy": {"network": network}}
    for _ in range(40):
        other.connect().send("POST", "/v1/run", body)


def trickled_uploads(other: Other) -> None:
    path = f"{other.new_sandbox()}/files"
    connections = [other.connect() for _ in range(40)]
    for number, connection in enumerate(connections):
        connection.socket.sendall(connection.head("PUT", f"{path}/{number}", 1 << 20))

    def trickle() -> None:
        for connection in connections:
            # The server cuts a transfer that is too slow.
            with contextlib.suppress(OSError):
                connection.socket.sendall(b"x")
        time.sleep(0.1)

    other.repeat(trickle)


DISTURBANCES: dict[str, Callable[[Other], None]] = {
    "400,000 words against 250 patterns": costly_check,
    "12 unread replies of 60 MB": unread_replies,
    "40 cells for one interpreter": waiting_cells,
    "a stopped fork template": stopped_template,
    "a stopped proxy": stopped_proxy,
    "40 uploads of a byte at a time": trickled_uploads,
}


def timed_run(connection: Connection, code: str) -> tuple[float, Any]:
    start = time.perf_counter()
    result = connection.call("POST", "/v1/run", {"code": code, "policy": {"timeout_s": TIMEOUT_S}})
    return (time.perf_counter() - start) * 1000, result


def prints(port: int, count: int) -> Iterator[float]:
    with contextlib.closing(Connection(port)) as connection:
        for _ in range(count):
            time.sleep(PAUSE_S)
            took_ms, result = timed_run(connection, "print(1)")
            # One that was starved until its timeout counts, with the time that it took.
            if result["stdout"] != "1\n" and result["status"] != "timeout":
                raise RuntimeError(f"print(1) gave {result}")
            yield took_ms


def latest_deadline_ms(port: int, done: threading.Event) -> float:
    """How long the longest of a series of sleepers ran past its timeout."""
    late: list[float] = []
    with contextlib.closing(Connection(port)) as connection:
        while not (late and done.is_set()):
            _, result = timed_run(connection, "import time; time.sleep(60)")
            if result["status"] != "timeout":
                raise RuntimeError(f"a sleeper gave {result}")
            late.append(result["duration_ms"] - TIMEOUT_S * 1000)
    return max(late)


def measure(port: int, count: int) -> tuple[float, float]:
    """The p99 of `print(1)`, and the latest deadline meanwhile."""
    done = threading.Event()
    with ThreadPoolExecutor(1) as thread:
        late = thread.submit(latest_deadline_ms, port, done)
        try:
            timing = Timing(list(prints(port, count)))
        finally:
            done.set()
        return timing.p99, late.result()


def run(options: Options) -> None:
    count, rows, figures = options.count(300), [], {}
    for name, disturb in DISTURBANCES.items():
        with serve(options, CONFIG) as (pid, port), contextlib.ExitStack() as stack:
            wait_for_pool(port, 1)
            quiet, _ = measure(port, count)
            disturb(Other(options, pid, port, stack))
            disturbed, late = measure(port, count)
            held_mb = kilobytes(f"/proc/{pid}/status", "VmRSS") / 1024
        figures[name] = disturbed / quiet, late
        row = [quiet, disturbed, disturbed / quiet, late, held_mb]
        rows.append([name, *(f"{each:.1f}" for each in row)])
    heads = ["quiet p99, ms", "p99, ms", "ratio", "latest deadline, ms", "server's memory, MB"]
    print_table(["Beside", *heads], rows)
    for name, (ratio, late) in figures.items():
        options.target(f"p99 beside {name} / quiet", ratio, at_most=5)
        options.target(f"latest deadline beside {name}, ms late", late, at_most=100)
