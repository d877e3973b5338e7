"""The HTTP API with no I/O: each function describes a request and how to read its answer."""

from __future__ import annotations

import base64
import dataclasses
import json
import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from email.message import Message
from typing import IO, Any, Callable, Generic, TypedDict, TypeVar, Union
from urllib.parse import quote

from . import errors
from ._local import Replacement
from ._server import Server
from .results import Entry, Output, Result, SandboxInfo, exact_bytes, from_json, result_from_json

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


class RunOptions(TypedDict, total=False):
    # For a fresh sandbox on a private server.
    interpreter: str | os.PathLike[str]
    language: str
    args: Sequence[str]
    stdin: Data
    files: Mapping[str, Data]
    return_files: bool
    packages: Sequence[str]
    policy: Mapping[str, Any]
    # Short for the keys of `policy`.
    timeout_s: float | None
    env: Mapping[str, str]


class SandboxOptions(TypedDict, total=False):
    interpreter: str | os.PathLike[str]
    policy: Mapping[str, Any]
    packages: Sequence[str]
    ttl_s: float
    metadata: Mapping[str, str]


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


def _reading(make: Callable[[Any], T]) -> Callable[[bytes], T]:
    def parse(body: bytes) -> T:
        try:
            return make(json.loads(body))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise errors.UnreachableError(f"that is not hutch's answer: {body[:200]!r}") from error

    return parse


_read_result = _reading(result_from_json)
_read_info = _reading(lambda raw: from_json(SandboxInfo, raw))


def _encode(body: Mapping[str, Any]) -> bytes:
    return json.dumps(body).encode()


def _text_or_base64(data: Data, text_key: str, base64_key: str) -> dict[str, str]:
    return (
        {text_key: data} if isinstance(data, str) else {base64_key: base64.b64encode(data).decode()}
    )


def _sandbox_path(sandbox: str) -> str:
    return f"/v1/sandboxes/{quote(sandbox, safe='')}"


def _relative(path: str) -> str:
    return "" if path == "/workspace" else path.removeprefix("/workspace/")


def _file_path(sandbox: str, path: str) -> str:
    return f"{_sandbox_path(sandbox)}/files/{quote(_relative(path))}"


def run(
    sandbox: str | None, program: Program, options: RunOptions, *, stream: bool = False
) -> Call[Result]:
    if "interpreter" in options:
        raise ValueError("`interpreter` is fixed when a sandbox is made: give it to Sandbox()")
    # The server refuses unknown options, and suggests the nearest.
    body: dict[str, Any] = (
        {"code": program} if isinstance(program, str) else {"command": list(program)}
    )
    body.update(options)
    for key in ("timeout_s", "env"):
        if key in body:
            body["policy"] = {**(body.get("policy") or {}), key: body.pop(key)}
    if body.get("stdin") is not None:
        body.update(_text_or_base64(body.pop("stdin"), "stdin", "stdin_base64"))
    if body.get("files") is not None:
        body["files"] = [
            {"path": _relative(path), **_text_or_base64(data, "text", "base64")}
            for path, data in body["files"].items()
        ]
    path = f"{_sandbox_path(sandbox)}/run" if sandbox is not None else "/v1/run"
    accept = "text/event-stream" if stream else "application/json"
    return Call("POST", path, _read_result, _encode(body), accept=accept)


def attach(sandbox: str | None, options: SandboxOptions) -> Call[SandboxInfo]:
    """Finds the sandbox, or makes one if none is named."""
    if sandbox is None:
        return Call("POST", "/v1/sandboxes", _read_info, _encode(options))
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
    read = _reading(lambda raw: [from_json(SandboxInfo, each) for each in raw["sandboxes"]])
    return Call("GET", "/v1/sandboxes", read)


def info(sandbox: str) -> Call[SandboxInfo]:
    return Call("GET", _sandbox_path(sandbox), _read_info)


def set_ttl(sandbox: str, ttl_s: float) -> Call[SandboxInfo]:
    return Call("PATCH", _sandbox_path(sandbox), _read_info, _encode({"ttl_s": ttl_s}))


def reset(sandbox: str) -> Call[SandboxInfo]:
    return Call("POST", f"{_sandbox_path(sandbox)}/reset", _read_info)


def close(sandbox: str) -> Call[None]:
    return Call("DELETE", _sandbox_path(sandbox), lambda body: None)


_read_entry = _reading(lambda raw: from_json(Entry, raw))


def write(sandbox: str, path: str, data: Data | IO[bytes]) -> Call[Entry]:
    body = data.encode() if isinstance(data, str) else data
    return Call("PUT", _file_path(sandbox, path), _read_entry, body, "application/octet-stream")


def upload(sandbox: str, path: str, file: IO[bytes]) -> Call[Entry]:
    call = write(sandbox, path, file)
    mode = os.fstat(file.fileno()).st_mode
    if not stat.S_ISREG(mode):
        return call
    # Only the like of a read-only file replaces it, so that one can be copied a second time.
    force = "false" if mode & stat.S_IWUSR else "true"
    query = f"?mode={mode & 0o777 | stat.S_IRUSR:o}&force={force}"
    return dataclasses.replace(call, path=call.path + query)


def download(sandbox: str, path: str, into: Replacement) -> Call[bytes]:
    def begin(headers: Message) -> None:
        into.mode = int(headers.get("Hutch-Mode", "666"), 8)

    return dataclasses.replace(read(sandbox, path), on_headers=begin)


def read(sandbox: str, path: str) -> Call[bytes]:
    expect = ("application/octet-stream", f"{path} is a folder")
    return Call("GET", _file_path(sandbox, path), bytes, expect=expect)


def _entries(raw: dict[str, Any]) -> list[Entry]:
    if raw["truncated"]:
        why = raw.get("hint") or "there are too many files to list"
        raise errors.HutchError(f"the list is not whole ({why}); ask for less depth or a subfolder")
    return [from_json(Entry, each) for each in raw["entries"]]


def list_files(sandbox: str, path: str, depth: int) -> Call[list[Entry]]:
    expect = ("application/json", f"{path} is not a folder")
    return Call(
        "GET", f"{_file_path(sandbox, path)}?depth={depth}", _reading(_entries), expect=expect
    )


def remove(sandbox: str, path: str) -> Call[None]:
    return Call("DELETE", _file_path(sandbox, path), lambda body: None)


class Events:
    """Reads a run's server-sent events from pieces of any size."""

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
                yield _reading(self._output)(value)
            elif field == b"data" and self._name == b"display" and self._on_display:
                self._on_display(_reading(dict)(value))
        self._partial += rest

    def _output(self, raw: dict[str, Any]) -> Output:
        data = exact_bytes(raw["text"], raw.get("base64"))
        return Output("stderr" if self._name == b"stderr" else "stdout", raw["text"], data)

    def finish(self) -> None:
        if not self._ended:
            raise errors.UnreachableError("the server's answer ended before the run's result")
