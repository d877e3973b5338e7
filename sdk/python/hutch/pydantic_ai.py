"""A workspace for Pydantic AI: `Agent(model, capabilities=[HutchWorkspace()])`."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from . import aio
from ._providers import sandboxes
from .errors import SandboxGoneError

try:
    from pydantic_ai import RunContext, workspaces
    from pydantic_ai.capabilities import AbstractCapability
    from pydantic_ai.workspaces.protocol import validate_timeout
except ModuleNotFoundError as error:
    raise ImportError("this workspace needs `pip install 'hutch[pydantic-ai]'`") from error

__all__ = ["HutchBackend", "HutchWorkspace"]

PROVIDER = "hutch"


class _Commands:
    """A backend with no file methods, for which Pydantic AI derives them from the shell."""

    def __init__(self, backend: HutchBackend) -> None:
        self._backend = backend
        self.run, self.working_dir = backend.run, backend.working_dir

    @property
    def ref(self) -> workspaces.WorkspaceRef | None:
        return self._backend.ref


class HutchBackend:
    """Makes a sandbox under `policy` when it is first used, or finds the one that `ref` names. The
    sandbox lasts until `destroy()`, its TTL or the end of its server."""

    def __init__(
        self,
        ref: workspaces.WorkspaceRef | None = None,
        *,
        policy: Mapping[str, Any] | None = None,
        client: aio.Client | None = None,
    ) -> None:
        if ref and ref.provider != PROVIDER:
            raise ValueError(f"that workspace is {ref.provider}'s, not hutch's")
        self._ref, self._policy, self._client = ref, policy, client
        self._opening: asyncio.Future[aio.Sandbox] | None = None
        self._working_dir: str | None = None
        self._shell = workspaces.Workspace(_Commands(self))

    @property
    def ref(self) -> workspaces.WorkspaceRef | None:
        return self._ref

    async def _open(self) -> aio.Sandbox:
        try:
            if self._ref:
                return await aio.Sandbox(self._ref.id, client=self._client)
            box = await sandboxes.start(self._client, self._policy)
        except BaseException:
            self._opening = None
            raise
        self._ref = workspaces.WorkspaceRef(provider=PROVIDER, id=box.id)
        return box

    async def sandbox(self) -> aio.Sandbox:
        """For ports, snapshots and the rest of hutch's SDK."""
        # Shielded, so that a caller who is cancelled leaves no sandbox without a ref.
        self._opening = self._opening or asyncio.ensure_future(self._open())
        return await asyncio.shield(self._opening)

    @asynccontextmanager
    async def _using(self) -> AsyncIterator[aio.Sandbox]:
        try:
            yield await self.sandbox()
        except SandboxGoneError as error:
            raise workspaces.WorkspaceUnavailableError(str(error)) from error

    async def destroy(self) -> None:
        with suppress(SandboxGoneError):
            if self._ref or self._opening:
                await (await self.sandbox()).close()

    async def working_dir(self) -> str:
        if self._working_dir is None:
            async with self._using() as box:
                result = await sandboxes.run(box, ["/bin/sh", "-c", "pwd -P"], {})
            self._working_dir = result.check().stdout.removesuffix("\n")
        return self._working_dir

    async def run(
        self,
        command: workspaces.WorkspaceCommand,
        *,
        shell: bool = False,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> workspaces.CommandResult:
        if isinstance(command, str) != shell:
            raise TypeError("a command is a list of words, or with shell=True a string")
        validate_timeout(timeout)
        words = ["/bin/sh", "-c", command] if isinstance(command, str) else command
        options = sandboxes.call_options(env=dict(env or {}), timeout_s=timeout)
        async with self._using() as box:
            result = sandboxes.explained(await sandboxes.run(box, words, options))
        output = {"stdout": result.stdout, "stderr": result.stderr}
        if result.status == "timeout":
            raise workspaces.WorkspaceTimeoutError("the command timed out", **output)
        if result.stdout_dropped or result.stderr_dropped:
            limit = box._policy["output_bytes"]
            message = f"the command printed more than {limit} bytes"
            raise workspaces.WorkspaceOutputLimitError(message, limit=limit, **output)
        return workspaces.CommandResult(exit_code=result.exit_code, **output)

    async def read_bytes(self, path: str) -> bytes:
        async with self._using() as box:
            return await sandboxes.read(box, path)

    async def write_bytes(self, path: str, data: bytes) -> None:
        async with self._using() as box:
            await sandboxes.write(box, path, data)

    async def stat(self, path: str) -> workspaces.FileEntry:
        return await self._shell.stat(path)

    async def list_dir(self, path: str) -> Sequence[workspaces.FileEntry]:
        entries: Sequence[workspaces.FileEntry] = await self._shell.list_dir(path)
        return entries

    async def make_dir(self, path: str) -> None:
        await self._shell.make_dir(path)

    async def remove(self, path: str) -> None:
        await self._shell.remove(path)

    async def exists(self, path: str) -> bool:
        return bool(await self._shell.exists(path))

    async def realpath(self, path: str) -> str:
        return str(await self._shell.realpath(path))


@dataclass
class HutchWorkspace(AbstractCapability[Any]):
    """Gives each conversation a sandbox of its own, which its later runs go back to."""

    policy: Mapping[str, Any] | None = None
    client: aio.Client | None = field(default=None, repr=False)

    def get_workspace(
        self, ctx: RunContext[Any], *, ref: workspaces.WorkspaceRef | None
    ) -> HutchBackend | None:
        if ref and ref.provider != PROVIDER:
            return None
        return HutchBackend(ref, policy=self.policy, client=self.client)
