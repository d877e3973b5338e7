"""Runs in the sandbox. Every address is that of a listener or site that the test made."""

import asyncio
import contextlib
import socket
from pathlib import Path

import hutch_host
import js
import pyodide_js
from pyodide.http import pyfetch


async def in_worker():
    """probes.js as a module of the worker itself, which is the most that the bridge can give."""
    hutch_host.assets.probes = Path("probes.js").read_text()
    return await hutch_host.load("probes")


async def network(tcp, udp):
    """The names of the ways that were tried."""
    url = f"http://127.0.0.1:{tcp}"
    with contextlib.suppress(OSError):
        socket.socket().connect(("127.0.0.1", tcp))
    await asyncio.gather(
        pyfetch(f"{url}/pyfetch"),
        pyodide_js.loadPackage(f"{url}/a-1-py3-none-any.whl", messageCallback=lambda text: None),
        return_exceptions=True,
    )
    tried = await (await in_worker()).network(url, udp)
    return ["socket", "pyfetch", "a-1-py3-none-any.whl", *tried]


async def present(names):
    return [name for name in names if hasattr(js, name)]


async def page(url):
    return (await (await in_worker()).page(url)).to_py()
