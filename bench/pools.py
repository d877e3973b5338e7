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
def serving(options: Options, saved: bool = False, **pool: Any) -> Iterator[int]:
    """The port of a server with that one pool, once the pool has something ready."""
    config = {"pools": [pool], "policy": {"preload": [] if saved else None}}
    with serve(options, config) as (_, port):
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
    with (
        serving(options) as forked,
        serving(options, saved=True) as saved,
        serving(options, fork=False) as ahead,
    ):
        kept = Connection(ahead)
        path = f"/v1/sandboxes/{kept.call('POST', '/v1/sandboxes')['id']}/run"
        works: dict[str, Callable[[], object]] = {
            "bare": command([PYTHON, "-c", "print(1)"], options.env),
            "pool of forks": client(forked, "print(1)", "1\n"),
            "pool of saved Pythons": client(saved, "print(1)", "1\n"),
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


def sustained(options: Options, title: str, code: str, output: str, *preload: str) -> float:
    """They take turns, so that drift touches all. Returns the forks' rate over the bare one."""
    turns, seconds = options.count(4, 1), 0.1 if options.smoke else 3
    with (
        serving(options, preload=preload) as forked,
        serving(options, saved=True, preload=preload) as saved,
    ):
        makers: dict[str, Callable[[], Work]] = {
            "bare": lambda: command([PYTHON, "-c", code], options.env),
            "pool of forks": lambda: client(forked, code, output),
            "pool of saved Pythons": lambda: client(saved, code, output),
        }
        rates = dict.fromkeys(makers, 0.0)
        for name in [*makers] * turns:
            rates[name] += rate(makers[name], 4, seconds) / turns
    rows = [[name, f"{value:.0f}"] for name, value in rates.items()]
    print_table([f"{title}, sustained by 4 clients", "runs a second"], rows)
    return rates["pool of forks"] / rates["bare"]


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
    ratio = sustained(options, "print(1)", "print(1)", "1\n")
    options.target("sustained print(1), rate / bare", ratio, at_least=2.2)
    if not options.smoke:
        sustained(options, "A small pandas job", PANDAS_JOB, PANDAS_OUTPUT, "pandas")
    by_demand(options)
    pandas(options)
