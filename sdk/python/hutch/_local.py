"""Files on this machine."""

from __future__ import annotations

import contextlib
import os
import secrets
from pathlib import Path
from typing import IO, Union

LocalPath = Union[str, "os.PathLike[str]"]


class Replacement:
    """A file that takes the place of `path` when its `with` block ends well, and so is whole."""

    def __init__(self, path: LocalPath) -> None:
        # Its permissions, less the umask. They may be changed until the first write.
        self.mode = 0o666
        self._path = path
        self._partial = Path(path).with_name(f".hutch-{secrets.token_hex(8)}")
        self._file: IO[bytes] | None = None
        self._closing = contextlib.ExitStack()

    def _create(self, path: str, flags: int) -> int:
        return os.open(path, flags, self.mode & 0o777 | 0o400)

    def write(self, piece: bytes) -> None:
        if self._file is None:
            created = open(self._partial, "xb", opener=self._create)  # noqa: SIM115
            self._file = self._closing.enter_context(created)
        self._file.write(piece)

    def __enter__(self) -> Replacement:
        return self

    def __exit__(self, failure: type[BaseException] | None, *details: object) -> None:
        try:
            with self._closing:
                if failure is not None:
                    return
                self.write(b"")
            self._partial.replace(self._path)
        finally:
            self._partial.unlink(missing_ok=True)
