"""Starts a sandbox for an agent to work in, and runs commands and moves files in it."""

from __future__ import annotations

import contextlib
import dataclasses
import errno
import os
from collections.abc import Awaitable, Iterator, Mapping, Sequence
from typing import Any, Callable

from .. import _file_calls as files
from .. import aio
from .._calls import Data, RunOptions
from .._http import pieces_async
from .._server import Server
from ..errors import HutchError, NotFoundError, SandboxGoneError, UnreachableError
from ..results import Output, Result
from . import images

OUTPUT_BYTES = 64 << 20
OUTPUT_BYTES_MAX = 256 << 20
# The exit codes of a command that hutch could not start.
BAD_USER_OR_FOLDER, NOT_PERMITTED, NOT_FOUND = NOT_STARTED = (125, 126, 127)

# These run with a user's rights, so they take no program from a folder that the image chose.
SYSTEM_TOOLS = "export LC_ALL=C PATH=/usr/bin:/bin; "
ONLY_FILES = 'if [ -e "$1" ] && [ ! -f "$1" ] && [ ! -d "$1" ]; then exit 3; fi; '
READ = SYSTEM_TOOLS + ONLY_FILES + 'exec cat -- "$1"'
WRITE = SYSTEM_TOOLS + ONLY_FILES + 'mkdir -p -- "${1%/*}/" && cat > "$1"'

# How hutch and the tools above end the sentence that says why a file could not be used.
CAUSES = {
    "No such file or directory": errno.ENOENT,
    "Permission denied": errno.EACCES,
    "Operation not permitted": errno.EPERM,
    "Read-only file system": errno.EACCES,
    "Is a directory": errno.EISDIR,
    "is a folder": errno.EISDIR,
    "Not a directory": errno.ENOTDIR,
    "File exists": errno.ENOTDIR,
    "No space left on device": errno.ENOSPC,
}

OnOutput = Callable[[Output], Awaitable[object]]


async def agent_policy(server: Server, policy: Mapping[str, Any] | None) -> dict[str, Any]:
    """The caller's policy over what an agent needs. A private server is also given the image."""
    chosen: dict[str, Any] = {"preset": "work"}
    if server.is_private:
        chosen |= {"timeout_s": None, "output_bytes": OUTPUT_BYTES}
    chosen |= policy or {}
    is_machine = chosen["preset"] == "machine" or chosen.get("writable_root")
    if server.is_private and (image := chosen.get("image") or (is_machine and images.BASE)):
        chosen["image"], _ = await images.obtain(image)
    return chosen


async def start(client: aio.Client | None, policy: Mapping[str, Any] | None) -> aio.Sandbox:
    client = client or aio.Client()
    return await aio.Sandbox(client=client, policy=await agent_policy(client._server, policy))


def call_options(stdin: Data | None = None, **policy: Any) -> RunOptions:
    """What is None is left as the sandbox has it."""
    options: RunOptions = {"policy": {k: v for k, v in policy.items() if v is not None}}
    if stdin:
        # As bytes, since JSON's text cannot hold every string.
        options["stdin"] = stdin.encode() if isinstance(stdin, str) else stdin
    return options


def never_started(result: Result) -> bool:
    return result.exit_code in NOT_STARTED and not (result.stdout or result.stderr)


def explained(result: Result) -> Result:
    """Frameworks have no place for a hint. Where only it says why a command failed, it is added to
    standard error, as a shell or a container engine would print it."""
    if not result.hint or not (never_started(result) or result.status == "resource_exceeded"):
        return result
    said = result.stderr_bytes + f"hutch: {result.hint}\n".encode()
    raw = {**result.raw, "stderr_base64": None}
    return dataclasses.replace(result, stderr=said.decode(errors="replace"), raw=raw)


def dropped_note(result: Result) -> str:
    dropped = result.stdout_dropped + result.stderr_dropped
    return f"\nhutch: {dropped} more bytes of output were dropped\n" if dropped else ""


async def _streamed(
    box: aio.Sandbox, command: Sequence[str], options: RunOptions, on_output: OnOutput
) -> Result:
    events = box.stream(command, **options)
    try:
        while isinstance(event := await events.__anext__(), Output):
            await on_output(event)
        return event
    finally:
        await events.aclose()


async def run(
    box: aio.Sandbox,
    command: Sequence[str],
    options: RunOptions,
    on_output: OnOutput | None = None,
) -> Result:
    """Raises SandboxGoneError if the sandbox ends meanwhile, which is no failure of the command."""
    if on_output:
        result = await _streamed(box, command, options, on_output)
    else:
        result = await box.run(list(command), **options)
    if result.status in ("cancelled", "sandbox_error"):
        await box.info()
    return result


def _file_error(said: str, path: str) -> OSError:
    for ending, number in CAUSES.items():
        if said.rstrip().endswith(ending):
            return OSError(number, os.strerror(number), path)
    return OSError(errno.EINVAL, said.strip() or "Not a regular file", path)


@contextlib.contextmanager
def file_errors(path: str) -> Iterator[None]:
    """Turns a refusal that is about the file into the OSError that open() would raise."""
    try:
        yield
    except (SandboxGoneError, UnreachableError):
        raise
    except NotFoundError as error:
        raise OSError(errno.ENOENT, os.strerror(errno.ENOENT), path) from error
    except HutchError as error:
        raise _file_error(str(error), path) from error


def _too_large(limit: int) -> OSError:
    return OSError(errno.EFBIG, f"The file is larger than {limit} bytes")


def add_within(contents: bytearray, piece: bytes, limit: int) -> None:
    """The code chooses a file's size, and must not be able to fill this process's memory."""
    contents += piece
    if len(contents) > limit:
        raise _too_large(limit)


async def _with_rights(box: aio.Sandbox, script: str, path: str, options: RunOptions) -> Result:
    """The file routes have root's rights, so another account's are had by running a command."""
    result = await run(box, ["/bin/sh", "-c", script, "sh", path], options)
    if never_started(result):
        result.check()
    if not result.ok:
        raise _file_error(explained(result).stderr, path)
    return result


async def read(
    box: aio.Sandbox, path: str, user: str | None = None, limit: int = OUTPUT_BYTES_MAX
) -> bytes:
    """`path` is absolute. A file of more than `limit` bytes raises an OSError with EFBIG."""
    if user not in (None, "root"):
        options = call_options(user=user, cwd="/", output_bytes=min(limit, OUTPUT_BYTES_MAX))
        result = await _with_rights(box, READ, path, options)
        if result.stdout_dropped:
            raise _too_large(len(result.stdout_bytes))
        return result.stdout_bytes
    contents, pieces = bytearray(), pieces_async(box._server, files.read(box, path))
    try:
        with file_errors(path):
            async for piece in pieces:
                add_within(contents, piece, limit)
    finally:
        await pieces.aclose()
    return bytes(contents)


async def write(box: aio.Sandbox, path: str, data: Data, user: str | None = None) -> None:
    """`path` is absolute, and its folders are made as needed."""
    if user not in (None, "root"):
        await _with_rights(box, WRITE, path, call_options(data, user=user, cwd="/"))
        return
    with file_errors(path):
        await box.write(path, data)
