"""Runs and sandboxes in the HTTP API, with no I/O: each function describes a request and how to
read its answer."""

from __future__ import annotations

import base64
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from email.message import Message
from typing import IO, Any, Callable, Generic, Literal, TypedDict, TypeVar, Union
from urllib.parse import quote

from . import errors
from ._server import Server
from .results import Output, Result, SandboxInfo, Snapshot, exact_bytes, from_json, result_from_json

T = TypeVar("T")

# Code, or a command and its arguments.
Program = Union[str, Sequence[str]]
Data = Union[str, bytes]
Event = Union[Output, Result]
OnDisplay = Callable[[dict[str, Any]], object]

ERRORS: dict[int | str, type[errors.RequestError]] = {
    400: errors.BadRequestError,
    401: errors.AuthenticationError,
    403: errors.ForbiddenError,
    404: errors.NotFoundError,
    413: errors.BadRequestError,
    429: errors.OverloadedError,
    "sandbox_not_found": errors.SandboxGoneError,
}


@dataclass(frozen=True)
class Executable:
    """Among a run's `files`, one that can be executed."""

    data: Data


class RunOptions(TypedDict, total=False):
    # For a fresh sandbox on a private server.
    interpreter: str | os.PathLike[str]
    language: str
    args: Sequence[str]
    stdin: Data
    files: Mapping[str, Data | Executable]
    return_files: bool
    phase: Literal["compile", "run"]
    # For a fresh sandbox.
    snapshot: Snapshot | str
    packages: Sequence[str]
    policy: Mapping[str, Any]
    # Short for the keys of `policy`.
    project: str | os.PathLike[str]
    timeout_s: float | None
    cpu_s: float | None
    env: Mapping[str, str]


class SandboxOptions(TypedDict, total=False):
    interpreter: str | os.PathLike[str]
    policy: Mapping[str, Any]
    packages: Sequence[str]
    ttl_s: float
    metadata: Mapping[str, str]
    snapshot: Snapshot | str
    persist: bool
    on_expiry: Literal["delete", "pause"]
    # Short for the key of `policy`.
    project: str | os.PathLike[str]


@dataclass(frozen=True)
class Call(Generic[T]):
    method: str
    path: str
    parse: Callable[[bytes], T]
    body: bytes | IO[bytes] | None = None
    content_type: str = "application/json"
    accept: str = "application/json"
    # Who will read the hint, if not the caller.
    audience: str | None = None
    # The only media type that the answer may have, and what it means if it has another.
    expect: tuple[str, str] | None = None
    # Hears the headers of a good answer before its body comes.
    on_headers: Callable[[Message], None] | None = None


def refusal(status: int, retry_after: str | None, body: bytes) -> errors.RequestError:
    try:
        answer = json.loads(body)
        code, detail = str(answer["code"]), str(answer["detail"])
    except (ValueError, KeyError, TypeError):
        code, detail = "unknown", f"HTTP {status}: {body[:200]!r}"
    kind = ERRORS.get(code) or ERRORS.get(status, errors.RequestError)
    return kind(
        status, code, detail, float(retry_after) if retry_after and retry_after.isdigit() else None
    )


def reading(make: Callable[[Any], T]) -> Callable[[bytes], T]:
    def parse(body: bytes) -> T:
        try:
            return make(json.loads(body))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise errors.UnreachableError(f"that is not hutch's answer: {body[:200]!r}") from error

    return parse


_read_result = reading(result_from_json)
read_info = reading(lambda raw: from_json(SandboxInfo, raw))
read_infos = reading(lambda raw: [from_json(SandboxInfo, each) for each in raw["sandboxes"]])


def encode(body: Mapping[str, Any]) -> bytes:
    return json.dumps(body).encode()


def _text_or_base64(data: Data, text_key: str, base64_key: str) -> dict[str, str]:
    return (
        {text_key: data} if isinstance(data, str) else {base64_key: base64.b64encode(data).decode()}
    )


def sandbox_path(sandbox: str) -> str:
    return f"/v1/sandboxes/{quote(sandbox, safe='')}"


def in_workspace(path: str) -> str:
    return "" if path == "/workspace" else path.removeprefix("/workspace/")


def snapshot_id(snapshot: Snapshot | str) -> str:
    return snapshot.id if isinstance(snapshot, Snapshot) else snapshot


def _with_policy(options: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    """Moves `project`, and the other options that are short for a key of the policy."""
    body = dict(options)
    if "snapshot" in body:
        body["snapshot"] = snapshot_id(body["snapshot"])
    if body.get("project") is not None:
        body["project"] = os.path.abspath(body["project"])
    for key in ("project", *keys):
        if key in body:
            body["policy"] = {**(body.get("policy") or {}), key: body.pop(key)}
    return body


def _input_file(path: str, data: Data | Executable) -> dict[str, Any]:
    if isinstance(data, Executable):
        return {**_input_file(path, data.data), "executable": True}
    return {"path": in_workspace(path), **_text_or_base64(data, "text", "base64")}


def run_body(program: Program, options: RunOptions) -> dict[str, Any]:
    if "interpreter" in options:
        raise ValueError("`interpreter` is fixed when a sandbox is made: give it to Sandbox()")
    # The server refuses unknown options, and suggests the nearest.
    body: dict[str, Any] = (
        {"code": program} if isinstance(program, str) else {"command": list(program)}
    )
    body.update(_with_policy(options, "timeout_s", "cpu_s", "env"))
    if body.get("stdin") is not None:
        body.update(_text_or_base64(body.pop("stdin"), "stdin", "stdin_base64"))
    if body.get("files") is not None:
        body["files"] = [_input_file(path, data) for path, data in body["files"].items()]
    return body


def run(
    sandbox: str | None, program: Program, options: RunOptions, *, stream: bool = False
) -> Call[Result]:
    body = run_body(program, options)
    path = f"{sandbox_path(sandbox)}/run" if sandbox is not None else "/v1/run"
    accept = "text/event-stream" if stream else "application/json"
    return Call("POST", path, _read_result, encode(body), accept=accept)


def attach(sandbox: str | None, options: SandboxOptions) -> Call[SandboxInfo]:
    """Finds the sandbox, or makes one if none is named."""
    if sandbox is None:
        return Call("POST", "/v1/sandboxes", read_info, encode(_with_policy(options)))
    if options:
        raise ValueError(f"{', '.join(options)} can be given only to a new sandbox, not with an id")
    return info(sandbox)


def attempts(
    server: Server, sandbox: str | None, options: SandboxOptions
) -> list[tuple[Server, Call[SandboxInfo]]]:
    """Where to make a sandbox, or each place where one that exists may be."""
    if sandbox is not None:
        return [(each, attach(sandbox, options)) for each in server.family()]
    server, options = server.choose(options)
    return [(server, attach(None, options))]


def sandboxes() -> Call[list[SandboxInfo]]:
    return Call("GET", "/v1/sandboxes", read_infos)


def info(sandbox: str) -> Call[SandboxInfo]:
    return Call("GET", sandbox_path(sandbox), read_info)


def set_ttl(sandbox: str, ttl_s: float) -> Call[SandboxInfo]:
    return Call("PATCH", sandbox_path(sandbox), read_info, encode({"ttl_s": ttl_s}))


def allow(now: SandboxInfo, host: str) -> Call[SandboxInfo]:
    body = {"policy": {"network": {"allow": [*now.policy["network"]["allow"], host]}}}
    return Call("PATCH", sandbox_path(now.id), read_info, encode(body))


def reset(sandbox: str) -> Call[SandboxInfo]:
    return Call("POST", f"{sandbox_path(sandbox)}/reset", read_info)


def close(sandbox: str) -> Call[None]:
    return Call("DELETE", sandbox_path(sandbox), lambda body: None)


class Events:
    """Reads a run's or a process's server-sent events from pieces of any size."""

    def __init__(self, on_display: OnDisplay | None = None) -> None:
        self._on_display = on_display
        self._partial = bytearray()
        self._name = b""
        self._ended = False

    def feed(self, piece: bytes) -> Iterator[Event]:
        *ends, rest = piece.split(b"\n")
        for end in ends:
            field, _, value = (bytes(self._partial) + end).rstrip(b"\r").partition(b": ")
            self._partial.clear()
            if field == b"event":
                self._name = value
            elif field == b"data" and self._name == b"result":
                self._ended = True
                yield _read_result(value)
            elif field == b"data" and self._name in (b"stdout", b"stderr"):
                yield reading(self._output)(value)
            elif field == b"data" and self._name == b"display" and self._on_display:
                self._on_display(reading(dict)(value))
        self._partial += rest

    def _output(self, raw: dict[str, Any]) -> Output:
        data = exact_bytes(raw["text"], raw.get("base64"))
        return Output("stderr" if self._name == b"stderr" else "stdout", raw["text"], data)

    def finish(self) -> None:
        if not self._ended:
            raise errors.UnreachableError("the server's answer ended before the run's result")
