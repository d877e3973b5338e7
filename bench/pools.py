"""Runs from a warm pool over HTTP, a fresh sandbox each, beside Python with no sandbox at all."""

from __future__ import annotations

import contextlib
import shutil
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from bench.harness import PYTHON, Options, Timing, command, interleave, print_table, print_timings
from bench.service import Connection, pool_figure, serve, wait_for_pool

PANDAS_JOB = """import pandas as pd
frame = pd.DataFrame({"kind": ["a", "b"] * 50, "amount": range(100)})
print(frame.groupby("kind")["amount"].sum().to_dict())"""
PANDAS_OUTPUT = "{'a': 2450, 'b': 2500}\n"

Work = Callable[[], None]


@contextlib.contextmanager
def serving(options: Options, **pool: Any) -> Iterator[int]:
    """The port of a server with that one pool, once the pool has something ready."""
    with serve(options, {"pools": [pool]}) as (_, port):
        wait_for_pool(port, 1)
        yield port


def client(port: int, code: str, output: str) -> Work:
    """Work that runs the code over one kept-alive connection, and checks what it printed."""
    connection = Connection(port)
    return lambda: connection.run(code, output)


def rate(make_work: Callable[[], Work], workers: int, seconds: float) -> float:
    def repeat(work: Work) -> int:
        count = 0
        while count == 0 or time.monotonic() - start < seconds:
            work()
            count += 1
        return count

    start = time.monotonic()
    with ThreadPoolExecutor(workers) as threads:
        total = sum(threads.map(repeat, [make_work() for _ in range(workers)]))
    return total / (time.monotonic() - start)


def latency(options: Options) -> None:
    with serving(options) as forked, serving(options, fork=False) as ahead:
        kept = Connection(ahead)
        path = f"/v1/sandboxes/{kept.call('POST', '/v1/sandboxes')['id']}/run"
        works: dict[str, Callable[[], object]] = {
            "bare": command([PYTHON, "-c", "print(1)"], options.env),
            "pool of forks": client(forked, "print(1)", "1\n"),
            "pool started ahead": client(ahead, "print(1)", "1\n"),
            "a long-lived sandbox": lambda: kept.call("POST", path, {"code": "print(1)"}),
        }
        timings = interleave(works, options.count(300), pause_s=0.04)
        hits, misses = pool_figure(forked, "hits_total"), pool_figure(forked, "misses_total")
    print_timings("print(1), pool refilled between calls", timings)
    print(f"The pool of forks had {hits} hits and {misses} misses.")
    bare, pooled = timings["bare"].median, timings["pool of forks"]
    options.target("pooled print(1), median / bare", pooled.median / bare, at_most=0.15)
    options.target("pooled print(1), p99 / bare", pooled.p99 / bare, at_most=0.5)


def sustained(options: Options) -> None:
    """The two take turns, so that drift touches both."""
    turns, seconds = options.count(6, 1), 0.2 if options.smoke else 10
    bare = pooled = 0.0
    with serving(options) as port:
        for _ in range(turns):
            bare += rate(lambda: command([PYTHON, "-c", "print(1)"], options.env), 4, seconds / 2)
            pooled += rate(lambda: client(port, "print(1)", "1\n"), 4, seconds)
        hits, misses = pool_figure(port, "hits_total"), pool_figure(port, "misses_total")
    rows = [["bare", f"{bare / turns:.0f}"], ["pool of forks", f"{pooled / turns:.0f}"]]
    print_table(["print(1), sustained by 4 clients", "runs a second"], rows)
    print(f"The pool had {hits} hits and {misses} misses.")
    options.target("sustained print(1), rate / bare", pooled / bare, at_least=2.2)


def pandas(options: Options) -> None:
    with serving(options, preload=["pandas"]) as port:
        pooled = client(port, PANDAS_JOB, PANDAS_OUTPUT)
        bare = command([PYTHON, "-c", PANDAS_JOB], options.env)
        timings = {"bare": Timing(), "pandas preloaded": Timing()}
        for _ in range(options.count(5, 1)):
            # Each burst goes well past what the pool held, so that forking is on the clock too.
            for name, work, rounds in [("pandas preloaded", pooled, 80), ("bare", bare, 2)]:
                burst = interleave({name: work}, options.count(rounds, 1))
                timings[name].samples_ms += burst[name].samples_ms
    print_timings("a small pandas job, back to back", timings)
    ratio = timings["pandas preloaded"].median / timings["bare"].median
    options.target("preloaded pandas job / bare", ratio, at_most=0.05)


def by_demand(options: Options) -> None:
    """A server with no config, which has been asked for each of these a few times."""
    node = shutil.which("node", path=options.env["PATH"])
    with serve(options, {}) as (_, port), contextlib.closing(Connection(port)) as connection:
        boxes: list[str] = []

        def answer(path: str, code: str, language: str) -> None:
            result = connection.call("POST", path, {"code": code, "language": language})
            if result["stdout"] != "1\n":
                raise RuntimeError(f"{code} gave {result}")

        def first_cell() -> None:
            boxes.append(connection.call("POST", "/v1/sandboxes")["id"])
            answer(f"/v1/sandboxes/{boxes[-1]}/run", "print(1)", "python")

        works: dict[str, Callable[[], object]] = {
            "bare Python": command([PYTHON, "-c", "print(1)"], options.env),
            "a new long-lived sandbox and its first cell": first_cell,
        }
        if node:
            works["bare Node"] = command([node, "-e", "console.log(1)"], options.env)
            works["one-shot JavaScript"] = lambda: answer("/v1/run", "console.log(1)", "js")
        interleave(works, 3)
        for box in boxes:
            connection.call("DELETE", f"/v1/sandboxes/{box}")
        works["its deletion"] = lambda: connection.call("DELETE", f"/v1/sandboxes/{boxes.pop()}")
        boxes.clear()
        first_cell()
        timings = interleave(works, options.count(40), pause_s=0.1)
    print_timings("A default server, with pauses between calls", timings)
    medians = [each.median for each in timings.values()]
    options.target("new sandbox and first cell / bare", medians[1] / medians[0], at_most=0.4)
    if node:
        options.target("one-shot JavaScript / bare Node", medians[3] / medians[2], at_most=0.3)


def run(options: Options) -> None:
    latency(options)
    sustained(options)
    by_demand(options)
    pandas(options)
