"""What can go wrong. Code that fails is no exception: it is a Result, unless you call check()."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .results import Result


class HutchError(Exception):
    """The base of all of these."""


class UnreachableError(HutchError):
    """No server could be started or reached, or its answer broke off."""


class RunError(HutchError):
    """Result.check() of a run that did not succeed."""

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        result = self.result
        cause = result.error.traceback if result.error else result.stderr[-2000:]
        lines = [f"{result.status} (exit code {result.exit_code})", cause.strip(), result.hint]
        return "\n".join(line for line in lines if line)


class RequestError(HutchError):
    """The server refused. `status` is HTTP's, and `code` and `detail` are the server's."""

    def __init__(self, status: int, code: str, detail: str, retry_after_s: float | None) -> None:
        super().__init__(status, code, detail, retry_after_s)
        self.status = status
        self.code = code
        self.detail = detail
        self.retry_after_s = retry_after_s

    def __str__(self) -> str:
        return self.detail


class BadRequestError(RequestError):
    """An argument is malformed or too large."""


class AuthenticationError(RequestError):
    """The token is missing or wrong."""


class ForbiddenError(RequestError):
    """It asks for more than the server allows."""


class NotFoundError(RequestError):
    """There is no such file or snapshot."""


class SandboxGoneError(RequestError):
    """The sandbox was closed, has expired, or is another token's."""


class OverloadedError(RequestError):
    """The server has no room now. Nothing ran; try again after `retry_after_s`."""
