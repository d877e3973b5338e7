"""A backend for deepagents: `create_deep_agent(model, backend=HutchSandbox())`."""

from __future__ import annotations

import asyncio
import errno
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any

from . import _file_calls as file_calls
from ._http import pieces
from ._providers import sandboxes
from ._sync import Client, Sandbox

try:
    from deepagents.backends import protocol
    from deepagents.backends.sandbox import BaseSandbox
except ModuleNotFoundError as error:
    raise ImportError("this backend needs `pip install 'hutch[deepagents]'`") from error

__all__ = ["HutchSandbox"]

# The model reads both streams as one, in the order in which they were written.
SHELL = ["/bin/sh", "-c", 'exec "$(command -v bash || echo sh)" -c "$0" 2>&1']
FILE_ERRORS: dict[int | None, str] = {
    errno.ENOENT: "file_not_found",
    errno.EACCES: "permission_denied",
    errno.EPERM: "permission_denied",
    errno.EISDIR: "is_directory",
    errno.ENOTDIR: "invalid_path",
}


def _file_error(error: OSError) -> str:
    return FILE_ERRORS.get(error.errno, str(error))


class HutchSandbox(BaseSandbox):
    """Works in `sandbox`, or in a new one under `policy`. Leaving a `with` block closes it."""

    def __init__(
        self,
        sandbox: Sandbox | None = None,
        *,
        policy: Mapping[str, Any] | None = None,
        client: Client | None = None,
    ) -> None:
        if sandbox and (policy or client):
            raise ValueError("`policy` and `client` are for a new sandbox, not for one that exists")
        if not sandbox:
            client = client or Client()
            # In a thread, since this one may be running an event loop.
            with ThreadPoolExecutor(1) as pool:
                chosen = pool.submit(asyncio.run, sandboxes.agent_policy(client._server, policy))
            sandbox = Sandbox(client=client, policy=chosen.result())
        self.sandbox = sandbox

    @property
    def id(self) -> str:
        return self.sandbox.id

    def execute(self, command: str, *, timeout: int | None = None) -> protocol.ExecuteResponse:
        options = sandboxes.call_options(timeout_s=timeout or None)
        result = self.sandbox.run([*SHELL, command], **options)
        # The hint names the limit that was hit, or the host that was refused.
        hint = f"\nhutch: {result.hint}" if result.hint and not result.ok else ""
        return protocol.ExecuteResponse(
            output=result.stdout + result.stderr + hint,
            exit_code=result.exit_code,
            truncated=result.stdout_dropped > 0,
        )

    def _upload(self, path: str, contents: bytes) -> protocol.FileUploadResponse:
        if not path.startswith("/"):
            return protocol.FileUploadResponse(path, error="invalid_path")
        try:
            with sandboxes.file_errors(path):
                self.sandbox.write(path, contents)
        except OSError as error:
            return protocol.FileUploadResponse(path, error=_file_error(error))
        return protocol.FileUploadResponse(path)

    def _read(self, path: str) -> bytes:
        contents = bytearray()
        body = pieces(self.sandbox._server, file_calls.read(self.sandbox, path))
        with closing(body), sandboxes.file_errors(path):
            for piece in body:
                sandboxes.add_within(contents, piece, sandboxes.OUTPUT_BYTES_MAX)
        return bytes(contents)

    def _download(self, path: str) -> protocol.FileDownloadResponse:
        if not path.startswith("/"):
            return protocol.FileDownloadResponse(path, error="invalid_path")
        try:
            return protocol.FileDownloadResponse(path, content=self._read(path))
        except OSError as error:
            return protocol.FileDownloadResponse(path, error=_file_error(error))

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[protocol.FileUploadResponse]:
        return [self._upload(path, contents) for path, contents in files]

    def download_files(self, paths: list[str]) -> list[protocol.FileDownloadResponse]:
        return [self._download(path) for path in paths]

    def close(self) -> None:
        self.sandbox.close()

    def __enter__(self) -> HutchSandbox:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
