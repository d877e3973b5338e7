"""Runs a call in Pyodide: as a script, or as a notebook's cell that keeps its variables."""

import asyncio
import atexit
import base64
import builtins
import contextlib
import gc
import importlib
import io
import json
import linecache
import math
import os
import signal
import sys
import time
import traceback
from typing import Any, Optional

import hutch_host as host
from pyodide.code import eval_code_async

import __main__

WORKSPACE = "/workspace"
SCRIPT = "main.py"
REPRESENTATIONS = {
    "_repr_html_": "text/html",
    "_repr_markdown_": "text/markdown",
    "_repr_latex_": "text/latex",
    "_repr_svg_": "image/svg+xml",
    "_repr_png_": "image/png",
    "_repr_jpeg_": "image/jpeg",
}

plain_sleep = time.sleep
interruptible = False
# For each variable that the last call's `env` set, what it was before.
shadowed: dict[str, Optional[str]] = {}


def on_interrupt(number: int, frame: Any) -> None:
    """The signal keeps coming once the time is up. It is raised once, and only beneath the call's
    code: in the event loop's own, it could lose the callback that ends the call."""
    global interruptible
    files = (each.f_code.co_filename for each, _ in traceback.walk_stack(frame))
    if interruptible and any(file.startswith(("<cell ", SCRIPT, WORKSPACE)) for file in files):
        interruptible = False
        raise KeyboardInterrupt


def sleep(seconds: float) -> None:
    """No signal can arrive during a sleep, so it ends itself when the call's time is up."""
    left = max(host.timeLeft() / 1000, 0)
    plain_sleep(min(seconds, left))
    if seconds > left:
        raise KeyboardInterrupt


def show(value: Any, is_main: bool) -> None:
    bundle = {"text/plain": repr(value)}
    for method, mime in REPRESENTATIONS.items():
        with contextlib.suppress(Exception):
            form = getattr(type(value), method)(value)
            if isinstance(form, (str, bytes)):
                bundle[mime] = form if isinstance(form, str) else base64.b64encode(form).decode()
    host.display(json.dumps(bundle, ensure_ascii=False), is_main)


def display(*values: Any) -> None:
    """Puts each value among the call's results."""
    for value in values:
        show(value, False)


def prepare(call: dict[str, Any], name: str, stdin: bytes) -> None:
    for key, value in shadowed.items():
        os.environ.pop(key, None)
        os.environ.update({} if value is None else {key: value})
    shadowed.clear()
    shadowed.update({key: os.environ.get(key) for key in call["env"]})
    os.environ.update(call["env"])
    if call["count"] is None:
        __main__.__file__ = f"{WORKSPACE}/{name}"
    sys.argv = [name, *call["args"]]
    sys.stdin = io.TextIOWrapper(io.BytesIO(stdin), encoding="utf-8")
    linecache.cache[name] = (0, None, call["code"].splitlines(keepends=True), name)
    importlib.invalidate_caches()


def ending_of(error: BaseException, name: str) -> dict[str, Any]:
    code = error.code if isinstance(error, SystemExit) else 1
    if code is None or code == 0:
        return {"exit_code": 0, "error": None}
    summary = traceback.TracebackException.from_exception(error)
    while summary.stack and summary.stack[0].filename != name:
        del summary.stack[0]
    text = "".join(summary.format())
    if isinstance(error, SystemExit):
        text = "" if isinstance(code, int) else f"{code}\n"
    return {
        "exit_code": code & 0xFF if isinstance(code, int) else 1,
        "error": {"name": type(error).__name__, "message": str(summary), "traceback": text},
    }


def open_files() -> list[io.IOBase]:
    return [each for each in gc.get_objects() if issubclass(type(each), io.IOBase)]


async def evaluate(code: str, name: str, is_script: bool) -> None:
    global interruptible
    left = host.timeLeft() / 1000
    async with asyncio.timeout(left if math.isfinite(left) else None):
        interruptible = True
        try:
            mode = "none" if is_script else "last_expr"
            value = await eval_code_async(code, vars(__main__), return_mode=mode, filename=name)
            if value is not None:
                show(value, True)
        finally:
            interruptible = False


async def run_call(request: str, stdin: Any) -> str:
    """Takes a Call of protocol.ts and gives an Ending, both as JSON."""
    call = json.loads(request)
    is_script = call["count"] is None
    name = SCRIPT if is_script else f"<cell {call['count']}>"
    prepare(call, name, stdin.to_bytes())
    ending: dict[str, Any] = {"exit_code": 0, "error": None}
    try:
        await evaluate(call["code"], name, is_script)
    except BaseException as error:
        ending = ending_of(error, name)
    if is_script:
        atexit._run_exitfuncs()
    # A script's end would close the files that it left open.
    for stream in open_files() if is_script else (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
    return json.dumps(ending)


os.makedirs(WORKSPACE, exist_ok=True)
os.chdir(WORKSPACE)
sys.dont_write_bytecode = True
signal.signal(signal.SIGINT, on_interrupt)
vars(time)["sleep"] = sleep
vars(builtins)["display"] = display
