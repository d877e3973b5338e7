"""The calls of the HTTP API for background processes, ports and a project's changes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import IO, Any
from urllib.parse import quote

from ._calls import Call, Data, Program, RunOptions, encode, reading, run_body, sandbox_path
from .errors import HutchError
from .results import (
    ChangeSummary,
    ProcessInfo,
    ProcessOutput,
    Result,
    from_json,
    process_from_json,
    result_from_json,
    summary_from_json,
)

WAIT_MAX_S = 86400

_read_process = reading(process_from_json)
_read_summary = reading(summary_from_json)


def _nothing(body: bytes) -> None:
    return None


def start(
    sandbox: str, program: Program, terminal: tuple[int, int] | None, options: RunOptions
) -> Call[ProcessInfo]:
    def started(body: bytes) -> ProcessInfo:
        process = _read_process(body)
        if process.pid is None and process.result:
            process.result.check()
        return process

    body = run_body(program, options)
    if terminal:
        body["terminal"] = {"rows": terminal[0], "columns": terminal[1]}
    return Call("POST", f"{sandbox_path(sandbox)}/processes", started, encode(body))


def processes(sandbox: str) -> Call[list[ProcessInfo]]:
    read = reading(lambda raw: [process_from_json(each) for each in raw["processes"]])
    return Call("GET", f"{sandbox_path(sandbox)}/processes", read)


class ProcessCalls:
    def __init__(self, sandbox: str, process: str) -> None:
        self._path = f"{sandbox_path(sandbox)}/processes/{quote(process, safe='')}"

    def info(self, wait_s: float | None) -> Call[ProcessInfo]:
        """None waits for as long as the server allows."""
        wait_s = WAIT_MAX_S if wait_s is None else wait_s
        return Call("GET", f"{self._path}?wait={wait_s:f}", _read_process)

    def output(self, start: int, wait_s: float) -> Call[ProcessOutput]:
        read = reading(lambda raw: from_json(ProcessOutput, raw))
        return Call("GET", f"{self._path}/output?from={start}&wait={wait_s:f}", read)

    def stream(self, start: int) -> Call[Result]:
        path = f"{self._path}/output?from={start}"
        return Call("GET", path, reading(result_from_json), accept="text/event-stream")

    def send(self, data: Data | IO[bytes], close: bool) -> Call[None]:
        body = data.encode() if isinstance(data, str) else data
        path = f"{self._path}/input?close={'true' if close else 'false'}"
        return Call("POST", path, _nothing, body, "application/octet-stream")

    def signal(self, signal: int | str) -> Call[None]:
        return Call("POST", f"{self._path}/signal", _nothing, encode({"signal": signal}))

    def resize(self, rows: int, columns: int) -> Call[None]:
        size = encode({"rows": rows, "columns": columns})
        return Call("POST", f"{self._path}/resize", _nothing, size)

    def kill(self) -> Call[Result]:
        return Call("DELETE", self._path, reading(lambda raw: result_from_json(raw["result"])))


def _url(port: dict[str, Any]) -> str:
    if port["url"] is None:
        raise HutchError("the server has only a Unix socket: it needs ports.domain, or public=True")
    return str(port["url"])


def expose(sandbox: str, port: int, public: bool) -> Call[str]:
    body = encode({"port": port, "public": public})
    return Call("POST", f"{sandbox_path(sandbox)}/ports", reading(_url), body)


def unexpose(sandbox: str, port: int) -> Call[None]:
    return Call("DELETE", f"{sandbox_path(sandbox)}/ports/{port:d}", _nothing)


def _changes_path(id: str) -> str:
    return f"/v1/changes/{quote(id, safe='')}"


def changes(id: str) -> Call[ChangeSummary]:
    return Call("GET", f"{_changes_path(id)}?diff=true", _read_summary)


def apply(seen: ChangeSummary, paths: Sequence[str], force: bool) -> Call[ChangeSummary]:
    if isinstance(paths, str):
        raise TypeError("`paths` is a list of paths")
    body = {"paths": list(paths), "force": force, "version": None if force else seen.version}
    return Call("POST", f"{_changes_path(seen.id)}/apply", _read_summary, encode(body))


def discard(id: str) -> Call[None]:
    return Call("DELETE", _changes_path(id), _nothing)
