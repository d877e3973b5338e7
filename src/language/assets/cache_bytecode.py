"""Compiles the modules of a virtual environment that have no .pyc file, as uv leaves them.

Run in a sandbox of its own. Each top-level package becomes one file for hutch_bytecode.py.
"""

import importlib.util
import marshal
import multiprocessing
import os
import pathlib
import py_compile
import sys
import tempfile
import time

# What is left by then is compiled by each run that imports it.
SECONDS_MAX = 60
LEFT_OUT = {"test", "tests", "site-packages", "idlelib"}

deadline = time.monotonic() + SECONDS_MAX


def sources_of(top: pathlib.Path) -> "list[pathlib.Path]":
    found = [top] if top.suffix == ".py" else top.rglob("*.py")
    return [path for path in found if not LEFT_OUT & set(path.relative_to(top.parent).parts)]


def pack(top: pathlib.Path) -> None:
    compiled = {}
    with tempfile.TemporaryDirectory() as scratch:
        output = pathlib.Path(scratch, "pyc")
        for source in map(str, sources_of(top)):
            usual = importlib.util.cache_from_source(source)
            if time.monotonic() > deadline or os.path.exists(usual):
                continue
            try:
                py_compile.compile(source, str(output), doraise=True)
            except (py_compile.PyCompileError, OSError):
                continue
            compiled[usual] = output.read_bytes()
    if compiled:
        pathlib.Path(f"{top.stem}.bytecode").write_bytes(marshal.dumps(compiled))


folders = [pathlib.Path(entry) for entry in sys.path if os.path.isdir(entry)]
own = [each for each in folders if str(each).startswith((sys.prefix, sys.base_prefix))]
# Of two with one name, the first on the path is the one that is imported.
tops = {
    top.stem: top
    for folder in reversed(own)
    for top in folder.iterdir()
    if top.suffix == ".py" or top.name.isidentifier()
}
with multiprocessing.get_context("fork").Pool() as pool:
    pool.map(pack, tops.values(), chunksize=1)
# An empty cache would be taken for a failed one.
pathlib.Path("-.bytecode").touch()
