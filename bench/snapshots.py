"""Starting from a snapshot, forking a notebook, and what a second snapshot stores."""

import contextlib
import functools
import subprocess
from collections.abc import Callable
from typing import Any

from bench.harness import HUTCH, Options, command, interleave, print_table, print_timings
from bench.service import Connection, family, kilobytes, serve

MAKE = "import numpy; numpy.save('frame.npy', numpy.random.random((1_250_000, 10)))"
LOAD = "import numpy, pandas; frame = pandas.DataFrame(numpy.load('frame.npy'))"
ASK = "frame.iloc[:1000].mean().sum() > 0"


def starts(options: Options) -> None:
    scripts = {
        "empty": ":",
        "large": f"head -c {options.count(500)}M /dev/urandom > big; "
        f"seq {options.count(20_000)} | xargs touch",
    }
    run = [HUTCH, "exec", "--storage=disk", "--disk=2048"]
    for name, script in scripts.items():
        command([*run, f"--save={name}", "--", "sh", "-ec", script], options.env)()
    for number in range(options.count(15)):
        flags = [f"--from={'chain' if number else 'large'}", "--save=chain"]
        command([*run, *flags, "--", "touch", f"link{number}"], options.env)()
    ways = {"plain": [], **{name: [f"--from={name}"] for name in [*scripts, "chain"]}}
    works = {
        name: command([HUTCH, "exec", *flags, "--", "true"], options.env)
        for name, flags in ways.items()
    }
    timings = interleave(works, options.count(60), pause_s=0.02)
    print_timings("A start", timings)
    for name in list(ways)[1:]:
        ratio = timings[name].median / timings["plain"].median
        options.target(f"a start from the {name} snapshot / plain", ratio, at_most=2)


class Notebooks:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.open: list[str] = []

    def post(self, box: str, route: str, **body: object) -> Any:
        return self.connection.call("POST", f"/v1/sandboxes/{box}/{route}", body)

    def run(self, box: str, code: str) -> None:
        result = self.post(box, "run", code=code)
        if result["status"] != "success" or result["state_lost"]:
            raise RuntimeError(f"{code} gave {result}")

    def start(self, snapshot: str | None, code: str) -> str:
        self.open.append(
            self.connection.call("POST", "/v1/sandboxes", {"snapshot": snapshot})["id"]
        )
        self.run(self.open[-1], code)
        return self.open[-1]

    def fork(self, box: str, count: int) -> None:
        for each in self.post(box, "fork", count=count)["sandboxes"]:
            self.open.append(each["id"])
            self.run(each["id"], f"frame.iloc[0, 0] = 1; frame.values.sum(); {ASK}")

    def close_all(self) -> None:
        while self.open:
            self.connection.call("DELETE", f"/v1/sandboxes/{self.open.pop()}")


def shared_megabytes(server: int) -> float:
    """Of the server's descendants. A page that several map is counted once."""
    total = 0
    for pid in family(server)[1:]:
        with contextlib.suppress(OSError, StopIteration):
            total += kilobytes(f"/proc/{pid}/smaps_rollup", "Pss")
    return total / 1024


def stored_megabytes(options: Options) -> float:
    folder = options.scratch / "state/snapshots"
    return int(subprocess.check_output(["du", "-sk", folder]).split()[0]) / 1024


def first_cells(options: Options, notebooks: Notebooks) -> None:
    works: dict[str, Callable[[], object]] = {
        "import and load": functools.partial(notebooks.start, "file", f"{LOAD}; {ASK}"),
        "from the snapshot": functools.partial(notebooks.start, "loaded", ASK),
    }
    timings = interleave(works, options.count(9, smoke=1), pause_s=0.1)
    notebooks.close_all()
    print_timings("A new sandbox's first cell", timings)
    ratio = timings["from the snapshot"].median / timings["import and load"].median
    options.target("first cell, from the snapshot / import and load", ratio, at_most=0.1)


def memory(options: Options, notebooks: Notebooks, server: int) -> None:
    count = options.count(20, smoke=2)
    for _ in range(count):
        notebooks.start("file", f"{LOAD}; {ASK}")
    separate = shared_megabytes(server)
    notebooks.close_all()
    notebooks.fork(notebooks.start("file", LOAD), count)
    forked = shared_megabytes(server)
    notebooks.close_all()
    rows = [["separate", f"{separate:.0f}"], ["forks, and their parent", f"{forked:.0f}"]]
    print_table([f"{count} notebooks", "MB"], rows)
    options.target("memory, forks / separate", forked / separate, at_most=0.25)


def run(options: Options) -> None:
    with (
        serve(options, {"pools": [], "memory_mb": 1 << 20}) as (server, port),
        contextlib.closing(Connection(port)) as connection,
    ):
        notebooks = Notebooks(connection)
        box = notebooks.start(None, "pass")
        notebooks.post(box, "run", command=["python3", "-c", MAKE])
        notebooks.post(box, "snapshots", name="file")
        notebooks.run(box, LOAD)
        notebooks.post(box, "snapshots", name="loaded")
        first = stored_megabytes(options)
        notebooks.run(box, "frame.iloc[0, 0] = 1; open('note', 'wb').write(bytes(1 << 20))")
        notebooks.post(box, "snapshots")
        second = stored_megabytes(options) - first
        rows = [["100 MB, as a file and loaded", f"{first:.0f}"], ["a cell later", f"{second:.0f}"]]
        print_table(["Stored", "MB"], rows)
        notebooks.close_all()
        first_cells(options, notebooks)
        memory(options, notebooks, server)
    starts(options)
