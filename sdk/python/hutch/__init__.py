"""Runs untrusted code in a sandbox.

    import hutch

    print(hutch.run("print(6 * 7)").stdout)

`hutch.aio` has the same names for asyncio.
"""

from ._calls import Executable, RunOptions, SandboxOptions
from ._sync import Client, Sandbox, run, run_inputs, run_many, stream
from ._sync_work import Changes, Process
from .errors import (
    AuthenticationError,
    BadRequestError,
    ForbiddenError,
    HutchError,
    NotFoundError,
    OverloadedError,
    RequestError,
    RunError,
    SandboxGoneError,
    UnreachableError,
)
from .results import (
    ChangeSummary,
    CodeError,
    Entry,
    File,
    Output,
    ProcessInfo,
    ProcessOutput,
    Result,
    SandboxInfo,
    Snapshot,
)

__all__ = [
    "AuthenticationError",
    "BadRequestError",
    "ChangeSummary",
    "Changes",
    "Client",
    "CodeError",
    "Entry",
    "Executable",
    "File",
    "ForbiddenError",
    "HutchError",
    "NotFoundError",
    "Output",
    "OverloadedError",
    "Process",
    "ProcessInfo",
    "ProcessOutput",
    "RequestError",
    "Result",
    "RunError",
    "RunOptions",
    "Sandbox",
    "SandboxGoneError",
    "SandboxInfo",
    "SandboxOptions",
    "Snapshot",
    "UnreachableError",
    "run",
    "run_inputs",
    "run_many",
    "stream",
]
