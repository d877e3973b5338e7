"""What the server answers, as typed objects. Members that a later server adds are ignored."""

from __future__ import annotations

import base64
import dataclasses
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from .errors import RunError

T = TypeVar("T")


def from_json(kind: type[T], members: dict[str, Any], **made: Any) -> T:
    known = {each.name for each in dataclasses.fields(kind)}  # type: ignore[arg-type]
    return kind(**{**{name: members[name] for name in known & members.keys()}, **made})


@dataclass(frozen=True)
class Output:
    """A piece of a run's output, as it was written."""

    stream: Literal["stdout", "stderr"]
    text: str
    data: bytes = field(repr=False)


@dataclass(frozen=True)
class File:
    """A file that a run made or changed. `data` needs return_files=True."""

    path: str
    size: int
    data: bytes | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Entry:
    """A file, folder or link in a sandbox."""

    path: str
    type: str
    size: int
    mode: int
    modified_at: str
    link: str | None


@dataclass(frozen=True)
class CodeError:
    """An exception in a long-lived sandbox's interpreter."""

    name: str
    message: str
    traceback: str


@dataclass(frozen=True)
class SandboxInfo:
    id: str
    created_at: str
    # None while it is saved on disk.
    expires_at: str | None
    ttl_s: float
    metadata: dict[str, str]
    policy: dict[str, Any]
    isolation: dict[str, Any]
    state: Literal["running", "paused"] = "running"
    persist: bool = False
    on_expiry: Literal["delete", "pause"] = "delete"


@dataclass(frozen=True)
class Snapshot:
    """A sandbox's saved state. Where `variables` is false it has files only, for `reason`."""

    id: str
    name: str | None
    created_at: str
    size: int
    variables: bool
    reason: str | None


@dataclass(frozen=True)
class ChangeSummary:
    """What has been changed in a project. Paths are relative to it."""

    id: str
    project: str
    version: str
    added: list[str]
    modified: list[str]
    deleted: list[str]
    ignored: list[dict[str, Any]]
    refs: list[dict[str, Any]]
    staged: bool
    run_by_tools: list[str]
    left_out: list[str]
    truncated: bool
    # None in a Result, and if it is over 2 MiB.
    diff: str | None = field(default=None, repr=False)
    diff_bytes: bytes | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Result:
    """How a run ended. `raw` is the server's whole answer."""

    id: str
    status: str
    limit: str | None
    exit_code: int
    signal: int | None
    stdout: str
    stderr: str
    stdout_dropped: int
    stderr_dropped: int
    duration_ms: float
    cpu_ms: float
    memory_peak_mb: int
    files: list[File]
    results: list[dict[str, Any]] = field(repr=False)
    error: CodeError | None
    state_lost: bool
    denials: list[dict[str, str]]
    hint: str | None
    isolation: dict[str, Any] | None
    raw: dict[str, Any] = field(repr=False)
    stdout_tail: str = ""
    stderr_tail: str = ""
    deleted: list[str] = field(default_factory=list)
    changes: ChangeSummary | None = None
    phase: Literal["compile", "run"] = "run"

    @property
    def ok(self) -> bool:
        return self.status == "success"

    @property
    def text(self) -> str | None:
        """The value of the last expression, in a long-lived sandbox."""
        index = self.raw.get("main_result")
        return None if index is None or index < 0 else self.results[index].get("text/plain")

    @property
    def images(self) -> list[bytes]:
        """Each plot, as a PNG."""
        return [base64.b64decode(each["image/png"]) for each in self.results if "image/png" in each]

    @property
    def stdout_bytes(self) -> bytes:
        return exact_bytes(self.stdout, self.raw.get("stdout_base64"))

    @property
    def stderr_bytes(self) -> bytes:
        return exact_bytes(self.stderr, self.raw.get("stderr_base64"))

    def check(self) -> Result:
        """Returns itself if the run succeeded, and raises RunError otherwise."""
        if not self.ok:
            raise RunError(self)
        return self


@dataclass(frozen=True)
class ProcessInfo:
    id: str
    pid: int | None
    command: list[str]
    terminal: bool
    running: bool
    result: Result | None


@dataclass(frozen=True)
class ProcessOutput:
    """A process's output from some offset on. `dropped` bytes of it are no longer kept."""

    stdout: str
    stderr: str
    next: int
    dropped: int
    running: bool
    stdout_base64: str | None = field(default=None, repr=False)
    stderr_base64: str | None = field(default=None, repr=False)

    @property
    def stdout_bytes(self) -> bytes:
        return exact_bytes(self.stdout, self.stdout_base64)

    @property
    def stderr_bytes(self) -> bytes:
        return exact_bytes(self.stderr, self.stderr_base64)


def exact_bytes(text: str, encoded: str | None) -> bytes:
    return base64.b64decode(encoded) if encoded else text.encode()


def result_from_json(raw: dict[str, Any]) -> Result:
    files = [
        from_json(
            File,
            each,
            data=None if each.get("base64") is None else base64.b64decode(each["base64"]),
        )
        for each in raw["files"]
    ]
    error = from_json(CodeError, raw["error"]) if raw["error"] else None
    changes = summary_from_json(raw["changes"]) if raw.get("changes") else None
    return from_json(Result, raw, files=files, error=error, changes=changes, raw=raw)


def summary_from_json(raw: dict[str, Any]) -> ChangeSummary:
    exact = None if raw.get("diff") is None else exact_bytes(raw["diff"], raw.get("diff_base64"))
    return from_json(ChangeSummary, raw, diff_bytes=exact)


def process_from_json(raw: dict[str, Any]) -> ProcessInfo:
    return from_json(ProcessInfo, raw, result=raw["result"] and result_from_json(raw["result"]))
