"""The names of `hutch`, for asyncio. Cancelling a task cancels its run."""

from __future__ import annotations

import asyncio
import contextlib
import copy
import time
import weakref
from collections.abc import AsyncGenerator, Generator, Iterable, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from . import _batches as batches
from . import _calls as calls
from . import _file_calls as files
from . import _state_calls as state
from . import _work_calls as work
from ._aio_work import Changes, Process, changes_of
from ._batches import CONCURRENCY, Job
from ._calls import Data, Event, Program, RunOptions, SandboxOptions
from ._http import events_async, pieces_async, send_async
from ._local import LocalPath, Replacement
from ._server import Server
from .errors import HutchError, OverloadedError, SandboxGoneError
from .results import Entry, Result, SandboxInfo, Snapshot

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["Changes", "Client", "Process", "Sandbox", "run", "run_inputs", "run_many", "stream"]


# Each run that waits in a private server's queue holds a descriptor, of which a program may have
# only 1,024. The rest wait here.
QUEUED_MAX = 512
_queues: weakref.WeakValueDictionary[asyncio.AbstractEventLoop, asyncio.Semaphore] = (
    weakref.WeakValueDictionary()
)


class Client:
    """As hutch.Client."""

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        serve: Sequence[str] | None = None,
        read_timeout_s: float | None = None,
    ) -> None:
        self._server = Server(url, token, serve, read_timeout_s)

    async def run(self, program: Program, **options: Unpack[RunOptions]) -> Result:
        server, options = self._server.choose(options)
        call = calls.run(None, program, options)
        if not server.is_private:
            return await send_async(server, call)
        queue = _queues.setdefault(asyncio.get_running_loop(), asyncio.Semaphore(QUEUED_MAX))
        async with queue:
            return await send_async(server, call)

    def stream(
        self, program: Program, **options: Unpack[RunOptions]
    ) -> AsyncGenerator[Event, None]:
        server, options = self._server.choose(options)
        return events_async(server, calls.run(None, program, options, stream=True))

    async def _run_patiently(self, program: Program, options: RunOptions) -> Result:
        first_try = time.monotonic()
        while True:
            try:
                return await self.run(program, **options)
            except OverloadedError as refusal:
                await asyncio.sleep(batches.pause_s(refusal, first_try))

    async def run_many(
        self,
        programs: Iterable[Job],
        *,
        concurrency: int = CONCURRENCY,
        **options: Unpack[RunOptions],
    ) -> list[Result]:
        runs = batches.expand(programs, options)
        places = asyncio.Semaphore(batches.check_concurrency(concurrency))

        async def in_turn(program: Program, own: RunOptions) -> Result:
            async with places:
                return await self._run_patiently(program, own)

        tasks = [asyncio.ensure_future(in_turn(*each)) for each in runs]
        try:
            return await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()

    async def run_inputs(
        self,
        program: Program,
        inputs: Iterable[Data],
        *,
        concurrency: int = CONCURRENCY,
        compile_timeout_s: float = 30,
        **options: Unpack[RunOptions],
    ) -> list[Result]:
        jobs = batches.one_for_each(program, inputs)
        compiled = await self._run_patiently(program, batches.compiling(options, compile_timeout_s))
        if not compiled.ok:
            return [compiled] * len(jobs)
        return await self.run_many(
            jobs, concurrency=concurrency, **batches.running(compiled, options)
        )

    async def sandboxes(self) -> list[SandboxInfo]:
        servers = self._server.family()
        return [box for each in servers for box in await send_async(each, calls.sandboxes())]

    async def snapshots(self) -> list[Snapshot]:
        return await send_async(self._server, state.snapshots())

    async def delete_snapshot(self, snapshot: Snapshot | str) -> None:
        await send_async(self._server, state.delete(snapshot))

    async def changes(self, id: str) -> Changes:
        return await changes_of(self._server, id)

    async def close(self) -> None:
        await asyncio.to_thread(self._server.close)

    async def __aenter__(self) -> Client:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


class Sandbox:
    """As hutch.Sandbox, once it has been awaited or entered with `async with`."""

    def __init__(
        self,
        id: str | None = None,
        *,
        client: Client | None = None,
        **options: Unpack[SandboxOptions],
    ) -> None:
        *self._others, last = calls.attempts((client or Client())._server, id, options)
        self._server, self._attach = last
        self._id: str | None = None

    def _adopt(self, info: SandboxInfo) -> None:
        self._id, self._policy = info.id, info.policy

    def _sibling(self, info: SandboxInfo) -> Sandbox:
        other = copy.copy(self)
        other._adopt(info)
        return other

    @property
    def id(self) -> str:
        if self._id is None:
            raise HutchError("the sandbox has not started: write `await Sandbox()` or `async with`")
        return self._id

    async def run(self, program: Program, **options: Unpack[RunOptions]) -> Result:
        return await send_async(self._server, calls.run(self.id, program, options))

    def stream(
        self,
        program: Program,
        *,
        on_display: calls.OnDisplay | None = None,
        **options: Unpack[RunOptions],
    ) -> AsyncGenerator[Event, None]:
        """`on_display` gets each plot or other display, by MIME type, as it is shown."""
        return events_async(
            self._server, calls.run(self.id, program, options, stream=True), on_display
        )

    async def write(self, path: str, data: Data | IO[bytes]) -> Entry:
        return await send_async(self._server, files.write(self, path, data))

    async def read(self, path: str) -> bytes:
        return await send_async(self._server, files.read(self, path))

    async def upload(self, source: LocalPath, path: str | None = None) -> Entry:
        with open(source, "rb") as file:
            call = files.upload(self, path or Path(source).name, file)
            return await send_async(self._server, call)

    async def download(self, path: str, destination: LocalPath) -> None:
        with Replacement(destination) as file:
            async for piece in pieces_async(self._server, files.download(self, path, file)):
                file.write(piece)

    async def list_files(self, path: str = "", depth: int = 1) -> list[Entry]:
        return await send_async(self._server, files.list_files(self, path, depth))

    async def remove(self, path: str) -> None:
        await send_async(self._server, files.remove(self, path))

    def read_tar(self, path: str = "") -> AsyncGenerator[bytes, None]:
        return pieces_async(self._server, files.read_tar(self, path))

    async def write_tar(self, path: str, archive: bytes | IO[bytes]) -> None:
        await send_async(self._server, files.write_tar(self, path, archive))

    async def start(
        self,
        program: Program,
        *,
        terminal: tuple[int, int] | None = None,
        **options: Unpack[RunOptions],
    ) -> Process:
        call = work.start(self.id, program, terminal, options)
        return Process(self._server, self.id, await send_async(self._server, call))

    async def processes(self) -> list[Process]:
        listed = await send_async(self._server, work.processes(self.id))
        return [Process(self._server, self.id, each) for each in listed]

    async def expose(self, port: int, *, public: bool | None = None) -> str:
        public = self._server.is_private if public is None else public
        return await send_async(self._server, work.expose(self.id, port, public))

    async def unexpose(self, port: int) -> None:
        await send_async(self._server, work.unexpose(self.id, port))

    async def allow(self, host: str) -> None:
        self._adopt(await send_async(self._server, calls.allow(await self.info(), host)))

    async def changes(self) -> Changes:
        return await changes_of(self._server, self.id)

    async def snapshot(self, name: str | None = None) -> Snapshot:
        return await send_async(self._server, state.snapshot(self.id, name))

    async def fork(self, count: int = 1) -> list[Sandbox]:
        return [
            self._sibling(each)
            for each in await send_async(self._server, state.fork(self.id, count))
        ]

    async def restore(self, snapshot: Snapshot | str) -> None:
        self._adopt(await send_async(self._server, state.restore(self.id, snapshot)))

    async def pause(self) -> SandboxInfo:
        return await send_async(self._server, state.pause(self.id))

    async def resume(self) -> SandboxInfo:
        return await send_async(self._server, state.resume(self.id))

    async def info(self) -> SandboxInfo:
        return await send_async(self._server, calls.info(self.id))

    async def set_ttl(self, ttl_s: float) -> SandboxInfo:
        return await send_async(self._server, calls.set_ttl(self.id, ttl_s))

    async def close(self) -> None:
        with contextlib.suppress(SandboxGoneError):
            if self._id is not None and self._server.ready():
                await send_async(self._server, calls.close(self._id))

    async def __aenter__(self) -> Sandbox:
        while self._id is None and self._others:
            server, call = self._others.pop()
            with contextlib.suppress(SandboxGoneError):
                self._adopt(await send_async(server, call))
                self._server = server
        if self._id is None:
            self._adopt(await send_async(self._server, self._attach))
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def __await__(self) -> Generator[Any, None, Sandbox]:
        return self.__aenter__().__await__()


async def run(program: Program, **options: Unpack[RunOptions]) -> Result:
    return await Client().run(program, **options)


def stream(program: Program, **options: Unpack[RunOptions]) -> AsyncGenerator[Event, None]:
    return Client().stream(program, **options)


async def run_many(
    programs: Iterable[Job], *, concurrency: int = CONCURRENCY, **options: Unpack[RunOptions]
) -> list[Result]:
    return await Client().run_many(programs, concurrency=concurrency, **options)


async def run_inputs(
    program: Program,
    inputs: Iterable[Data],
    *,
    concurrency: int = CONCURRENCY,
    compile_timeout_s: float = 30,
    **options: Unpack[RunOptions],
) -> list[Result]:
    return await Client().run_inputs(
        program, inputs, concurrency=concurrency, compile_timeout_s=compile_timeout_s, **options
    )
