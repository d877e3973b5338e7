"""Background processes and a project's changes, for the blocking client."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from typing import IO

from . import _work_calls as work
from ._calls import Data, Event
from ._http import events, send
from ._server import Server
from .results import ChangeSummary, ProcessInfo, ProcessOutput, Result


class Process:
    """A background process. It ends with its sandbox, and has no timeout unless given one."""

    def __init__(self, server: Server, sandbox: str, info: ProcessInfo) -> None:
        self.id, self.pid, self.command = info.id, info.pid, info.command
        self._server, self._calls = server, work.ProcessCalls(sandbox, info.id)

    def info(self) -> ProcessInfo:
        return send(self._server, self._calls.info(0))

    def output(self, start: int = 0, wait_s: float = 0) -> ProcessOutput:
        """What is kept from `start`, the `next` of an earlier answer. Waits if there is none."""
        return send(self._server, self._calls.output(start, wait_s))

    def stream(self, start: int = 0) -> Generator[Event, None, None]:
        """Yields each Output, then the Result. Stopping early leaves the process running."""
        return events(self._server, self._calls.stream(start))

    def send(self, data: Data | IO[bytes] = b"", *, close: bool = False) -> None:
        """Writes to its standard input, and with `close` then ends that."""
        send(self._server, self._calls.send(data, close))

    def signal(self, signal: int | str) -> None:
        send(self._server, self._calls.signal(signal))

    def resize(self, rows: int, columns: int) -> None:
        send(self._server, self._calls.resize(rows, columns))

    def wait(self, timeout_s: float | None = None) -> Result:
        """Raises TimeoutError if it is still running then, and leaves it so."""
        while not (result := send(self._server, self._calls.info(timeout_s)).result):
            if timeout_s is not None:
                raise TimeoutError(f"process {self.id} is still running")
        return result

    def kill(self) -> Result:
        """Ends it, with all that it started."""
        return send(self._server, self._calls.kill())


@dataclass(frozen=True)
class Changes(ChangeSummary):
    """A project's changes as they were when they were asked for."""

    _server: Server = field(default_factory=Server, repr=False, compare=False)

    def apply(self, paths: Sequence[str] = (), *, force: bool = False) -> ChangeSummary:
        """Applies all of them, or those beneath `paths`. Without `force` it changes nothing if the
        sandbox has changed more since, or the host one of the same files."""
        return send(self._server, work.apply(self, paths, force))

    def discard(self) -> None:
        """The sandbox must have ended."""
        send(self._server, work.discard(self.id))


def changes_of(server: Server, id: str) -> Changes:
    return Changes(**vars(send(server, work.changes(id))), _server=server)
