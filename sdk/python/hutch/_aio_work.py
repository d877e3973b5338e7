"""Background processes and a project's changes, for asyncio."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass, field
from typing import IO

from . import _work_calls as work
from ._calls import Data, Event
from ._http import events_async, send_async
from ._server import Server
from .results import ChangeSummary, ProcessInfo, ProcessOutput, Result


class Process:
    """As hutch.Process."""

    def __init__(self, server: Server, sandbox: str, info: ProcessInfo) -> None:
        self.id, self.pid, self.command = info.id, info.pid, info.command
        self._server, self._calls = server, work.ProcessCalls(sandbox, info.id)

    async def info(self) -> ProcessInfo:
        return await send_async(self._server, self._calls.info(0))

    async def output(self, start: int = 0, wait_s: float = 0) -> ProcessOutput:
        return await send_async(self._server, self._calls.output(start, wait_s))

    def stream(self, start: int = 0) -> AsyncGenerator[Event, None]:
        return events_async(self._server, self._calls.stream(start))

    async def send(self, data: Data | IO[bytes] = b"", *, close: bool = False) -> None:
        await send_async(self._server, self._calls.send(data, close))

    async def signal(self, signal: int | str) -> None:
        await send_async(self._server, self._calls.signal(signal))

    async def resize(self, rows: int, columns: int) -> None:
        await send_async(self._server, self._calls.resize(rows, columns))

    async def wait(self, timeout_s: float | None = None) -> Result:
        while not (result := (await send_async(self._server, self._calls.info(timeout_s))).result):
            if timeout_s is not None:
                raise TimeoutError(f"process {self.id} is still running")
        return result

    async def kill(self) -> Result:
        return await send_async(self._server, self._calls.kill())


@dataclass(frozen=True)
class Changes(ChangeSummary):
    """As hutch.Changes."""

    _server: Server = field(default_factory=Server, repr=False, compare=False)

    async def apply(self, paths: Sequence[str] = (), *, force: bool = False) -> ChangeSummary:
        return await send_async(self._server, work.apply(self, paths, force))

    async def discard(self) -> None:
        await send_async(self._server, work.discard(self.id))


async def changes_of(server: Server, id: str) -> Changes:
    return Changes(**vars(await send_async(server, work.changes(id))), _server=server)
