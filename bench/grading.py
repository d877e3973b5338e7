"""Small graded programs through run_many beside no sandbox; and many notebooks at once."""

from __future__ import annotations

import asyncio
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TYPE_CHECKING
from unittest import mock

from bench.harness import HUTCH, PYTHON, ROOT, Options, print_table
from bench.service import kilobytes

if not TYPE_CHECKING:
    sys.path.append(str(ROOT / "sdk/python"))
import hutch
from hutch import aio

TIMEOUT_S = 1
LOOPS_ONE_IN = 200
WRONG_ONE_IN = 5
# As models write them: a function with its usual imports, and then the grader's checks.
PROGRAM = """
import math
import re
from collections import Counter
from typing import List


def commonest(words: List[str]) -> str:
    counts = Counter(re.sub("[^a-z]", "", word) for word in words)
    while {loops}:
        pass
    return {pick}(counts, key=counts.get)


assert commonest(["a{number}", "b", "a!"]) == "a"
assert math.isqrt({number} ** 2) == {number}
"""


def program(number: int) -> str:
    pick = "min" if number % WRONG_ONE_IN == 1 else "max"
    return PROGRAM.format(number=number, loops=number % LOOPS_ONE_IN == 2, pick=pick)


def verdict_without_sandbox(code: str) -> str:
    try:
        done = subprocess.run([PYTHON, "-c", code], capture_output=True, timeout=TIMEOUT_S)
    except subprocess.TimeoutExpired:
        return "timeout"
    return "error" if done.returncode else "success"


@contextmanager
def timed(seconds: dict[str, float], name: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    seconds[name] = time.perf_counter() - start


def grade(options: Options) -> None:
    programs = [program(number) for number in range(options.count(1000, 10))]
    seconds: dict[str, float] = {}
    with timed(seconds, "No sandbox"), ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:
        expected = list(threads.map(verdict_without_sandbox, programs))
    with hutch.Client(serve=[]) as client, timed(seconds, "run_many"):
        verdicts = [each.status for each in client.run_many(programs, timeout_s=TIMEOUT_S)]
    print({verdict: expected.count(verdict) for verdict in set(expected)})
    print_table(["Grading", "s"], [[name, f"{each:.1f}"] for name, each in seconds.items()])
    differing = sum(ours != theirs for ours, theirs in zip(verdicts, expected))
    options.target("verdicts that differ", differing, at_most=0)
    options.target(
        "run_many's rate / bare", seconds["No sandbox"] / seconds["run_many"], at_least=2
    )


async def keep_notebooks(options: Options) -> None:
    count = options.count(500)
    free_kb = kilobytes("/proc/meminfo", "MemAvailable")
    async with aio.Client(serve=[]) as client:
        boxes = await asyncio.gather(*(aio.Sandbox(client=client) for _ in range(count)))
        await asyncio.gather(*(box.run(f"x = {i}") for i, box in enumerate(boxes)))
        used_mb = (free_kb - kilobytes("/proc/meminfo", "MemAvailable")) / 1024
        answers = await asyncio.gather(*(box.run("x") for box in boxes))
    print(f"Each notebook takes {used_mb / count:.1f} MB of the host's memory.")
    alive = sum(each.text == str(i) for i, each in enumerate(answers))
    options.target("notebooks alive at once", alive, at_least=count)


def run(options: Options) -> None:
    with mock.patch.dict(os.environ, {**options.env, "HUTCH_BIN": HUTCH}, clear=True):
        grade(options)
        asyncio.run(keep_notebooks(options))
