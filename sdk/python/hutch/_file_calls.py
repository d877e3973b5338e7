"""The calls of the HTTP API that move a sandbox's files."""

from __future__ import annotations

import dataclasses
import os
import stat
from collections.abc import Mapping
from email.message import Message
from typing import IO, Any, Protocol
from urllib.parse import quote, urlencode

from . import errors
from ._calls import Call, Data, in_workspace, reading, sandbox_path
from ._local import Replacement
from .results import Entry, from_json

BYTES = "application/octet-stream"


class Box(Protocol):
    """A sandbox, blocking or not."""

    _policy: dict[str, Any]

    @property
    def id(self) -> str: ...


def _target(box: Box, path: str, query: Mapping[str, object] | None = None) -> str:
    """Where there is a project, relative paths start at it, and /workspace is like any folder."""
    files, asked = f"{sandbox_path(box.id)}/files", dict(query or {})
    path = path if box._policy.get("project") else in_workspace(path)
    if path.startswith("/"):
        asked["path"] = path
    else:
        files += f"/{quote(path)}"
    return f"{files}?{urlencode(asked, quote_via=quote)}" if asked else files


def write(
    box: Box, path: str, data: Data | IO[bytes], query: Mapping[str, object] | None = None
) -> Call[Entry]:
    body = data.encode() if isinstance(data, str) else data
    read_entry = reading(lambda raw: from_json(Entry, raw))
    return Call("PUT", _target(box, path, query), read_entry, body, BYTES)


def make_folder(box: Box, path: str) -> Call[Entry]:
    return write(box, path, b"", {"type": "directory"})


def upload(box: Box, path: str, file: IO[bytes]) -> Call[Entry]:
    mode = os.fstat(file.fileno()).st_mode
    # Only the like of a read-only file replaces it, so that one can be copied a second time.
    force = "false" if mode & stat.S_IWUSR else "true"
    query = {"mode": f"{mode & 0o777 | stat.S_IRUSR:o}", "force": force}
    return write(box, path, file, query if stat.S_ISREG(mode) else None)


def download(box: Box, path: str, into: Replacement) -> Call[bytes]:
    def begin(headers: Message) -> None:
        into.mode = int(headers.get("Hutch-Mode", "666"), 8)

    return dataclasses.replace(read(box, path), on_headers=begin)


def read(box: Box, path: str) -> Call[bytes]:
    return Call("GET", _target(box, path), bytes, expect=(BYTES, f"{path} is a folder"))


def read_tar(box: Box, path: str) -> Call[bytes]:
    return Call("GET", _target(box, path, {"archive": "tar"}), bytes)


def write_tar(box: Box, path: str, archive: bytes | IO[bytes]) -> Call[None]:
    return Call("PUT", _target(box, path, {"archive": "tar"}), lambda body: None, archive, BYTES)


def _entries(raw: dict[str, Any]) -> list[Entry]:
    if raw["truncated"]:
        why = raw.get("hint") or "there are too many files to list"
        raise errors.HutchError(f"the list is not whole ({why}); ask for less depth or a subfolder")
    return [from_json(Entry, each) for each in raw["entries"]]


def list_files(box: Box, path: str, depth: int) -> Call[list[Entry]]:
    expect = ("application/json", f"{path} is not a folder")
    return Call("GET", _target(box, path, {"depth": depth}), reading(_entries), expect=expect)


def remove(box: Box, path: str) -> Call[None]:
    return Call("DELETE", _target(box, path), lambda body: None)
