"""The server: 10,000 runs from 64 clients, and 2,000 idle sandboxes."""

from __future__ import annotations

import contextlib
import os
import time
from concurrent.futures import ThreadPoolExecutor

from bench.harness import Options, command, interleave, print_table, print_timings
from bench.service import Connection, family, kilobytes, own_cgroups, serve

CLIENTS = 64


def load(options: Options) -> None:
    def burst(port: int, count: int) -> float:
        def client(first: int) -> None:
            with contextlib.closing(Connection(port)) as connection:
                for number in range(first, count, CLIENTS):
                    connection.run_print(number)

        start = time.perf_counter()
        with ThreadPoolExecutor(CLIENTS) as threads:
            list(threads.map(client, range(CLIENTS)))
        return count / (time.perf_counter() - start)

    def state(pid: int) -> list[int]:
        time.sleep(options.count(3, smoke=0))
        memory, pids = kilobytes(f"/proc/{pid}/status", "VmRSS"), family(pid)
        return [memory, len(os.listdir(f"/proc/{pid}/fd")), own_cgroups(pids), len(pids)]

    runs = options.count(10000, smoke=CLIENTS)
    # Of a fixed size and never replaced, so that its own changes are not taken for a leak.
    pool = {"language": "python", "min": 8, "max": 8, "idle_ttl_s": 3600}
    config = {"pools": [pool], "queue_timeout_s": 300}
    with serve(options, config) as (pid, port):
        burst(port, runs // 10)
        before = state(pid)
        rate = burst(port, runs)
        after = state(pid)
    print(f"\n{runs} runs from {CLIENTS} clients, all correct: {rate:.0f} a second")
    names = ["resident memory, KB", "descriptors", "cgroups", "processes"]
    rows = [[name, str(a), str(b)] for name, a, b in zip(names, before, after)]
    print_table(["The server", "after warming up", "after the runs"], rows)
    options.target("growth in memory, MB", (after[0] - before[0]) / 1024, at_most=1)
    options.target("growth in descriptors", after[1] - before[1], at_most=0)
    options.target("growth in cgroups", after[2] - before[2], at_most=0)


def idle(options: Options) -> None:
    def process_kb(pid: int) -> int:
        total = 0
        for each in family(pid):
            # The trial sandbox of the server's start may be ending.
            with contextlib.suppress(OSError, StopIteration):
                total += kilobytes(f"/proc/{each}/smaps_rollup", "Pss")
        return total

    def kernel_kb() -> int:
        keys = ["Slab", "KernelStack", "PageTables", "Percpu"]
        return sum(kilobytes("/proc/meminfo", key) for key in keys)

    def start_ms(connection: Connection) -> float:
        """Beside a bare start, since the two measurements are far apart in time."""
        works = {
            "hutch": lambda: connection.call("POST", "/v1/run", {"command": ["true"]}),
            "bare": command(["true"], options.env),
        }
        timings = interleave(works, options.count(100), pause_s=0.01)
        print_timings(f"`true` with {held} idle", timings)
        return timings["hutch"].median / timings["bare"].median

    count, held, starts = options.count(2000, smoke=20), 0, []
    with serve(options, {"pools": [], "sandboxes": count}) as (pid, port):
        connection = Connection(port)
        processes, kernel = process_kb(pid), kernel_kb()
        for step in (count // 10, count):
            for _ in range(step - held):
                connection.call("POST", "/v1/sandboxes", {"ttl_s": 3600})
            held = step
            starts.append(start_ms(connection))
        processes, kernel = process_kb(pid) - processes, kernel_kb() - kernel
        if len(connection.call("GET", "/v1/sandboxes")["sandboxes"]) != count:
            raise RuntimeError("not every sandbox was held")
    each = [f"{total / count:.1f}" for total in (processes, kernel)]
    print_table(["Idle sandboxes", "KB each, processes", "KB each, kernel"], [[str(count), *each]])
    options.target("MB for an idle sandbox", (processes + kernel) / count / 1024, at_most=1)
    options.target("start with all idle / with a tenth", starts[1] / starts[0], at_most=1.3)


def run(options: Options) -> None:
    idle(options)
    load(options)
