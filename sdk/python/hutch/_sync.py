"""The blocking client."""

from __future__ import annotations

import contextlib
import copy
import time
from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import IO, TYPE_CHECKING

from . import _batches as batches
from . import _calls as calls
from . import _file_calls as files
from . import _state_calls as state
from . import _work_calls as work
from ._batches import CONCURRENCY, Job
from ._calls import Data, Event, Program, RunOptions, SandboxOptions
from ._http import events, pieces, send
from ._local import LocalPath, Replacement
from ._server import Server
from ._sync_work import Changes, Process, changes_of
from .errors import OverloadedError, SandboxGoneError
from .results import Entry, Result, SandboxInfo, Snapshot

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Client:
    """The server at `url` or $HUTCH_URL, else a private one that ends with this program.

    `serve` gives this client a private server of its own, with those flags of `hutch serve`.
    `read_timeout_s` bounds how long the server may be silent. Threads can share a client.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        serve: Sequence[str] | None = None,
        read_timeout_s: float | None = None,
    ) -> None:
        self._server = Server(url, token, serve, read_timeout_s)

    def run(self, program: Program, **options: Unpack[RunOptions]) -> Result:
        """Runs code (a string) or a command (a list) in a fresh sandbox."""
        server, options = self._server.choose(options)
        return send(server, calls.run(None, program, options))

    def stream(
        self, program: Program, **options: Unpack[RunOptions]
    ) -> Generator[Event, None, None]:
        """Yields each Output as it is written, then the Result. Stopping early cancels the run."""
        server, options = self._server.choose(options)
        return events(server, calls.run(None, program, options, stream=True))

    def _run_patiently(self, program: Program, options: RunOptions) -> Result:
        first_try = time.monotonic()
        while True:
            try:
                return self.run(program, **options)
            except OverloadedError as refusal:
                time.sleep(batches.pause_s(refusal, first_try))

    def run_many(
        self,
        programs: Iterable[Job],
        *,
        concurrency: int = CONCURRENCY,
        **options: Unpack[RunOptions],
    ) -> list[Result]:
        """Runs each in a fresh sandbox, and returns the results in order. An item may also be a
        dict of options of its own, with its program under "program"."""
        runs = batches.expand(programs, options)
        threads = ThreadPoolExecutor(batches.check_concurrency(concurrency))
        try:
            futures = [threads.submit(self._run_patiently, *each) for each in runs]
            for future in as_completed(futures):
                future.result()
            return [future.result() for future in futures]
        finally:
            threads.shutdown(cancel_futures=True)

    def run_inputs(
        self,
        program: Program,
        inputs: Iterable[Data],
        *,
        concurrency: int = CONCURRENCY,
        compile_timeout_s: float = 30,
        **options: Unpack[RunOptions],
    ) -> list[Result]:
        """Compiles once, and runs in a fresh sandbox for each standard input. If it does not
        compile, that is the result for each."""
        jobs = batches.one_for_each(program, inputs)
        compiled = self._run_patiently(program, batches.compiling(options, compile_timeout_s))
        if not compiled.ok:
            return [compiled] * len(jobs)
        return self.run_many(jobs, concurrency=concurrency, **batches.running(compiled, options))

    def sandboxes(self) -> list[SandboxInfo]:
        servers = self._server.family()
        return [box for each in servers for box in send(each, calls.sandboxes())]

    def snapshots(self) -> list[Snapshot]:
        return send(self._server, state.snapshots())

    def delete_snapshot(self, snapshot: Snapshot | str) -> None:
        send(self._server, state.delete(snapshot))

    def changes(self, id: str) -> Changes:
        """The changes that a sandbox or a run left: `id` is its own, or `result.changes.id`."""
        return changes_of(self._server, id)

    def close(self) -> None:
        """Stops the server that `serve` started."""
        self._server.close()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Sandbox:
    """A new long-lived sandbox, or with `id` one that exists. Variables, files and background
    processes last until it is closed or its TTL passes. A path is absolute, or relative to its
    project, or else to /workspace."""

    def __init__(
        self,
        id: str | None = None,
        *,
        client: Client | None = None,
        **options: Unpack[SandboxOptions],
    ) -> None:
        *others, last = calls.attempts((client or Client())._server, id, options)
        for server, call in others:
            with contextlib.suppress(SandboxGoneError):
                self._adopt(send(server, call))
                self._server = server
                return
        self._server, call = last
        self._adopt(send(self._server, call))

    def _adopt(self, info: SandboxInfo) -> None:
        self.id, self._policy = info.id, info.policy

    def _sibling(self, info: SandboxInfo) -> Sandbox:
        other = copy.copy(self)
        other._adopt(info)
        return other

    def run(self, program: Program, **options: Unpack[RunOptions]) -> Result:
        """Runs code (a string) or a command (a list)."""
        return send(self._server, calls.run(self.id, program, options))

    def stream(
        self,
        program: Program,
        *,
        on_display: calls.OnDisplay | None = None,
        **options: Unpack[RunOptions],
    ) -> Generator[Event, None, None]:
        """`on_display` gets each plot or other display, by MIME type, as it is shown."""
        return events(self._server, calls.run(self.id, program, options, stream=True), on_display)

    def write(self, path: str, data: Data | IO[bytes]) -> Entry:
        """Makes the file, and its folders as needed."""
        return send(self._server, files.write(self, path, data))

    def read(self, path: str) -> bytes:
        return send(self._server, files.read(self, path))

    def upload(self, source: LocalPath, path: str | None = None) -> Entry:
        with open(source, "rb") as file:
            return send(self._server, files.upload(self, path or Path(source).name, file))

    def download(self, path: str, destination: LocalPath) -> None:
        with Replacement(destination) as file:
            for piece in pieces(self._server, files.download(self, path, file)):
                file.write(piece)

    def list_files(self, path: str = "", depth: int = 1) -> list[Entry]:
        return send(self._server, files.list_files(self, path, depth))

    def remove(self, path: str) -> None:
        send(self._server, files.remove(self, path))

    def read_tar(self, path: str = "") -> Generator[bytes, None, None]:
        """Yields a folder's contents as a tar archive. The code made it, so unpack it with care."""
        return pieces(self._server, files.read_tar(self, path))

    def write_tar(self, path: str, archive: bytes | IO[bytes]) -> None:
        """Unpacks a tar archive into a folder, which is made as needed."""
        send(self._server, files.write_tar(self, path, archive))

    def start(
        self,
        program: Program,
        *,
        terminal: tuple[int, int] | None = None,
        **options: Unpack[RunOptions],
    ) -> Process:
        """Starts a background process, on a terminal of (rows, columns) if that is given."""
        call = work.start(self.id, program, terminal, options)
        return Process(self._server, self.id, send(self._server, call))

    def processes(self) -> list[Process]:
        """Those that run, and the last that ended."""
        listed = send(self._server, work.processes(self.id))
        return [Process(self._server, self.id, each) for each in listed]

    def expose(self, port: int, *, public: bool | None = None) -> str:
        """The URL of a port inside. It holds a secret unless `public`, which is a private server's
        default and gives the port an address on the server's loopback, for any TCP."""
        public = self._server.is_private if public is None else public
        return send(self._server, work.expose(self.id, port, public))

    def unexpose(self, port: int) -> None:
        send(self._server, work.unexpose(self.id, port))

    def allow(self, host: str) -> None:
        """Lets it reach a further host, within the server's `max`."""
        self._adopt(send(self._server, calls.allow(self.info(), host)))

    def changes(self) -> Changes:
        """What it has changed in its project. They outlive it, until applied or discarded."""
        return changes_of(self._server, self.id)

    def snapshot(self, name: str | None = None) -> Snapshot:
        """Saves its files and Python's variables. It goes on running."""
        return send(self._server, state.snapshot(self.id, name))

    def fork(self, count: int = 1) -> list[Sandbox]:
        """Copies of it as it is now. Each must be closed in its turn."""
        return [self._sibling(each) for each in send(self._server, state.fork(self.id, count))]

    def restore(self, snapshot: Snapshot | str) -> None:
        """Rolls it back. Its background processes end."""
        self._adopt(send(self._server, state.restore(self.id, snapshot)))

    def pause(self) -> SandboxInfo:
        return send(self._server, state.pause(self.id))

    def resume(self) -> SandboxInfo:
        return send(self._server, state.resume(self.id))

    def info(self) -> SandboxInfo:
        return send(self._server, calls.info(self.id))

    def set_ttl(self, ttl_s: float) -> SandboxInfo:
        return send(self._server, calls.set_ttl(self.id, ttl_s))

    def close(self) -> None:
        """Ends the sandbox and all in it."""
        with contextlib.suppress(SandboxGoneError):
            if self._server.ready():
                send(self._server, calls.close(self.id))

    def __enter__(self) -> Sandbox:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def run(program: Program, **options: Unpack[RunOptions]) -> Result:
    """Runs code (a string) or a command (a list) in a fresh sandbox."""
    return Client().run(program, **options)


def stream(program: Program, **options: Unpack[RunOptions]) -> Generator[Event, None, None]:
    """Yields each Output as it is written, then the Result. Stopping early cancels the run."""
    return Client().stream(program, **options)


def run_many(
    programs: Iterable[Job], *, concurrency: int = CONCURRENCY, **options: Unpack[RunOptions]
) -> list[Result]:
    """See Client.run_many."""
    return Client().run_many(programs, concurrency=concurrency, **options)


def run_inputs(
    program: Program,
    inputs: Iterable[Data],
    *,
    concurrency: int = CONCURRENCY,
    compile_timeout_s: float = 30,
    **options: Unpack[RunOptions],
) -> list[Result]:
    """See Client.run_inputs."""
    return Client().run_inputs(
        program, inputs, concurrency=concurrency, compile_timeout_s=compile_timeout_s, **options
    )
