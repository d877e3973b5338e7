"""Results, files and listings as a model reads them, cut to the caps of tools.json."""

from __future__ import annotations

import base64
import re
from dataclasses import dataclass
from typing import Any

from ._catalog import CAPS
from .errors import HutchError
from .results import CodeError, Entry, Result

PICTURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s).{8}WEBPVP8",
}


@dataclass(frozen=True)
class Reply:
    text: str
    images: tuple[tuple[str, str], ...] = ()  # each a media type and base64


def _join_ends(head: bytes, tail: bytes, total: int) -> str:
    # A cut may fall inside a character, whose other part is then left out too.
    start, end = head.decode(errors="ignore"), tail.decode(errors="ignore")
    missing = total - len(start.encode()) - len(end.encode())
    return f"{start}\n[... {missing} bytes left out ...]\n{end}"


def _shorten(text: str, limit: int = CAPS["text_bytes"]) -> str:
    data, half = text.encode(), limit // 2
    return text if len(data) <= limit else _join_ends(data[:half], data[-half:], len(data))


def _shorten_stream(text: str, dropped: int, tail: str) -> str:
    """Ends as the stream did, where the result's own text stops short of that."""
    if not tail:
        return _shorten(text)
    data, half = text.encode(), CAPS["text_bytes"] // 2
    head, total = data[:half], len(data) + dropped
    return _join_ends(head, tail.encode()[-min(half, total - len(head)) :], total)


def _picture(bundle: dict[str, Any]) -> tuple[str, str] | None:
    kinds = [kind for kind in ("image/png", "image/jpeg") if isinstance(bundle.get(kind), str)]
    return (kinds[0], bundle[kinds[0]]) if kinds else None


def _describe_error(error: CodeError) -> str:
    name = _shorten(error.name, CAPS["error_name_bytes"])
    message = _shorten(error.message, CAPS["error_message_bytes"])
    return _shorten(error.traceback, CAPS["traceback_bytes"]) or f"{name}: {message}"


def _and_more(total: int, shown: int) -> str:
    return f"\n[and {total - shown} more]" if total > shown else ""


def describe_result(result: Result, images: bool) -> Reply:
    displays = result.results[-CAPS["displays"] :]
    plots = [picture for each in displays if (picture := _picture(each))]
    values = [
        _shorten(str(each["text/plain"]), CAPS["text_bytes"] // len(displays))
        for each in displays
        if "text/plain" in each and not _picture(each)
    ]
    shown = [each for each in plots if images and len(each[1]) * 3 // 4 <= CAPS["image_bytes"]]
    files = [each.path for each in result.files[: CAPS["changed_files"]]]
    deleted = result.deleted[: CAPS["changed_files"]]
    dropped = result.stdout_dropped + result.stderr_dropped
    skipped = len(result.results) - len(displays)
    sections = {
        "status": "" if result.ok else f"{result.status}, exit code {result.exit_code}",
        "stdout": _shorten_stream(result.stdout, result.stdout_dropped, result.stdout_tail),
        "stderr": _shorten_stream(result.stderr, result.stderr_dropped, result.stderr_tail),
        "output dropped": f"{dropped} bytes" if dropped else "",
        "earlier values left out": str(skipped or ""),
        "value": "\n".join(values),
        "error": _describe_error(result.error) if result.error else "",
        "files written": _shorten(", ".join(files)) + _and_more(len(result.files), len(files)),
        "files deleted": _shorten(", ".join(deleted))
        + _and_more(len(result.deleted), len(deleted)),
        "plots": f"{len(plots)} made, {len(shown)} attached" if plots else "",
        "denied": _shorten(", ".join(f"{d['kind']} {d['target']}" for d in result.denials)),
        "state": "lost; define variables again" if result.state_lost else "",
        "hint": _shorten(result.hint or ""),
    }
    text = "\n".join(f"{name}: {body.rstrip()}" for name, body in sections.items() if body)
    return Reply(text or "Done, with no output.", tuple(shown))


def describe_answer(response: dict[str, Any]) -> Reply:
    """An MCP tool's answer, which is within the caps already."""
    if "error" in response:
        raise HutchError(response["error"]["message"])
    result = response["result"]
    text = "\n".join(each["text"] for each in result["content"] if each["type"] == "text")
    return Reply(f"Error: {text}" if result["isError"] else text)


def describe_entries(entries: list[Entry]) -> Reply:
    shown = entries[: CAPS["entries"]]
    lines = "\n".join(f"{each.path} ({each.type}, {each.size} bytes)" for each in shown)
    return Reply(_shorten(lines) + _and_more(len(entries), len(shown)) or "The folder is empty.")


class FileReader:
    """Takes a file in pieces, and holds only what a reply could need of it."""

    def __init__(self, as_base64: bool, images: bool) -> None:
        self._as_base64, self._images = as_base64, images
        self._head, self._tail, self._size = bytearray(), b"", 0

    def add(self, piece: bytes) -> None:
        limit = CAPS["image_bytes" if self._as_base64 else "file_bytes"]
        self._size += len(piece)
        if self._size > limit:
            raise HutchError(
                f"the file is too large, at over {limit >> 20} MiB; read a part with run_command"
            )
        self._head += piece[: CAPS["image_bytes"] - len(self._head)]
        self._tail = (self._tail + piece)[-(CAPS["file_text_bytes"] // 2) :]

    def reply(self) -> Reply:
        head, limit = bytes(self._head), CAPS["file_text_bytes"]
        if not head:
            return Reply("The file is empty.")
        if self._as_base64:
            return Reply(base64.b64encode(head).decode())
        if b"\0" in head:
            return self._describe_binary(head)
        if self._size <= limit:
            return Reply(head.decode(errors="replace"))
        return Reply(_join_ends(head[: limit // 2], self._tail, self._size))

    def _describe_binary(self, head: bytes) -> Reply:
        kinds = [kind for kind, magic in PICTURES.items() if re.match(magic, head)]
        if not (kinds and self._images and len(head) == self._size):
            return Reply(f"The file is not text; it has {self._size} bytes.")
        picture = (kinds[0], base64.b64encode(head).decode())
        return Reply(f"A picture of {self._size} bytes.", (picture,))
