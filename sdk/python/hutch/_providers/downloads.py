"""Bounds what a download writes on the host. A sparse file or an archive can be of any size,
however small the sandbox's disk is."""

from __future__ import annotations

import errno
import gzip
import os
import posixpath
import tarfile

from .. import _file_calls as files
from .. import aio
from .._http import pieces_async
from .._local import LocalPath, Replacement
from . import sandboxes

ENTRY_BYTES_MIN = 4096
HEADER_BYTES_MAX = 128 << 20
PATH_MAX = 4096


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        message = f"The download is larger than the sandbox's disk_mb of {limit >> 20}"
        raise OSError(errno.EFBIG, message)


async def download(box: aio.Sandbox, path: str, destination: LocalPath, limit: int) -> None:
    size = 0
    with Replacement(destination) as file, sandboxes.file_errors(path):
        pieces = pieces_async(box._server, files.download(box, path, file))
        try:
            async for piece in pieces:
                size += len(piece)
                _check_size(size, limit)
                file.write(piece)
        finally:
            await pieces.aclose()


class _Headers(gzip.GzipFile):
    """To list an archive, tarfile seeks past the contents. What it reads, it keeps in memory."""

    _bytes_read = 0

    def read(self, size: int | None = -1) -> bytes:
        if size is None or not 0 <= size <= HEADER_BYTES_MAX - self._bytes_read:
            message = f"The archive has more than {HEADER_BYTES_MAX >> 20} MiB of headers"
            raise OSError(errno.EFBIG, message)
        self._bytes_read += size
        return super().read(size)


def check_archive(path: LocalPath, limit: int) -> None:
    """Raises an OSError if tarfile would write more than `limit` bytes to unpack this .tar.gz."""
    total = 0
    sizes: dict[str, int] = {}
    with _Headers(path) as stream, tarfile.open(fileobj=stream, mode="r:") as tar:
        for member in tar:
            # Where tarfile cannot make a link, it writes a copy.
            if (
                member.issparse()
                or tar.pax_headers
                or len(os.fsencode(member.linkname)) >= PATH_MAX
            ):
                raise OSError(errno.EINVAL, "Not an ordinary member of an archive", member.name)
            linked = sizes.get(posixpath.normpath(member.linkname), 0) if member.islnk() else 0
            name = posixpath.normpath(member.name)
            sizes[name] = max(member.size, linked, ENTRY_BYTES_MIN)
            total += sizes[name]
            if (folder := posixpath.dirname(name)) not in sizes:
                sizes[folder] = ENTRY_BYTES_MIN
                total += ENTRY_BYTES_MIN * name.count("/")
            _check_size(total, limit)
