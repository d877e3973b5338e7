"""A sandbox client for the OpenAI Agents SDK: `SandboxRunConfig(client=HutchSandboxClient())`."""

from __future__ import annotations

import contextlib
import io
import shlex
import uuid
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, Literal, Optional
from urllib.parse import urlsplit

from . import aio
from ._calls import RunOptions
from ._providers import sandboxes
from ._providers.terminals import Terminal
from .errors import HutchError, NotFoundError, RequestError, RunError, SandboxGoneError

try:
    from agents.sandbox import Manifest, errors, types
    from agents.sandbox import session as sessions
    from agents.sandbox import snapshot as snapshots
    from agents.sandbox.session import pty_types, tar_workspace, workspace_payloads
    from agents.sandbox.util.tar_utils import UnsafeTarMemberError, validate_tar_bytes
except ModuleNotFoundError as error:
    raise ImportError("this client needs `pip install 'hutch[openai-agents]'`") from error

__all__ = ["HutchSandboxClient", "HutchSandboxClientOptions"]

TERMINAL_SIZE = (24, 80)
# How long to wait for output, unless the model says.
START_YIELD_S, WRITE_YIELD_S = 10, 0.25


class HutchSandboxClientOptions(sessions.BaseSandboxClientOptions):
    type: Literal["hutch"] = "hutch"
    exposed_ports: tuple[int, ...] = ()


class HutchSessionState(sessions.SandboxSessionState):
    """It holds no policy, since a stored state must not be able to choose one."""

    type: Literal["hutch"] = "hutch"
    sandbox_id: str


def _name(user: str | types.User | None) -> str | None:
    return user.name if isinstance(user, types.User) else user


@contextlib.contextmanager
def _exec_errors(command: Sequence[str | Path]) -> Iterator[None]:
    try:
        yield
    except HutchError as error:
        raise errors.ExecTransportError(command=command, cause=error, message=str(error)) from error


class HutchSession(sessions.BaseSandboxSession):
    state: HutchSessionState

    def __init__(self, state: HutchSessionState, sandbox: aio.Sandbox) -> None:
        self.state, self.sandbox = state, sandbox
        self._terminals: dict[int, Terminal] = {}

    async def _prepare_backend_workspace(self) -> None:
        command = ["mkdir", "-p", "--", self.state.manifest.root]
        (await self.sandbox.run(command, policy={"cwd": "/"})).check()

    async def _shutdown_backend(self) -> None:
        await self.sandbox.close()

    async def running(self) -> bool:
        with contextlib.suppress(SandboxGoneError):
            return (await self.sandbox.info()).state == "running"
        return False

    async def _options(self, user: str | types.User | None, timeout: float | None) -> RunOptions:
        manifest = self.state.manifest
        env = await manifest.environment.resolve()
        return sandboxes.call_options(
            cwd=manifest.root, env=env, user=_name(user), timeout_s=timeout
        )

    async def exec(
        self,
        *command: str | Path,
        timeout: float | None = None,
        shell: bool | list[str] = True,
        user: str | types.User | None = None,
    ) -> types.ExecResult:
        # Given the user, the base class would put `sudo` in front, which an image may lack.
        words = self._prepare_exec_command(*command, shell=shell, user=None)
        with _exec_errors(words):
            result = await sandboxes.run(self.sandbox, words, await self._options(user, timeout))
        if result.status == "timeout":
            raise errors.ExecTimeoutError(command=words, timeout_s=timeout)
        stderr = sandboxes.explained(result).stderr_bytes + sandboxes.dropped_note(result).encode()
        return types.ExecResult(
            stdout=result.stdout_bytes, stderr=stderr, exit_code=result.exit_code
        )

    async def _exec_internal(
        self, *command: str | Path, timeout: float | None = None
    ) -> types.ExecResult:
        return await self.exec(*command, timeout=timeout, shell=False)

    async def _validate_path_access(self, path: Path | str, *, for_write: bool = False) -> Path:
        return await self._validate_remote_path_access(path, for_write=for_write)

    async def read(self, path: Path, *, user: str | types.User | None = None) -> io.IOBase:
        target = await self._validate_path_access(path)
        try:
            return io.BytesIO(await sandboxes.read(self.sandbox, target.as_posix(), _name(user)))
        except FileNotFoundError as error:
            raise errors.WorkspaceReadNotFoundError(path=path, cause=error) from error
        except (OSError, HutchError) as error:
            raise errors.WorkspaceArchiveReadError(path=path, cause=error) from error

    async def write(
        self, path: Path, data: io.IOBase, *, user: str | types.User | None = None
    ) -> None:
        contents = workspace_payloads.coerce_write_payload(path=path, data=data).stream.read()
        target = await self._validate_path_access(path, for_write=True)
        try:
            await sandboxes.write(self.sandbox, target.as_posix(), contents, _name(user))
        except (OSError, HutchError) as error:
            raise errors.WorkspaceArchiveWriteError(path=path, cause=error) from error

    async def persist_workspace(self) -> io.IOBase:
        archive = f"/tmp/.workspace-{uuid.uuid4().hex}.tar"
        excludes = shlex.split(" ".join(tar_workspace.workspace_tar_exclude_args(self)))
        command = ["tar", *excludes, "-C", self.state.manifest.root, "-cf", archive, "."]
        try:
            (await self.sandbox.run(command)).check()
            return io.BytesIO(await sandboxes.read(self.sandbox, archive))
        except (OSError, HutchError) as error:
            root = self._workspace_root_path()
            raise errors.WorkspaceArchiveReadError(path=root, cause=error) from error
        finally:
            with contextlib.suppress(HutchError):
                await self.sandbox.remove(archive)

    async def hydrate_workspace(self, data: io.IOBase) -> None:
        root = self._workspace_root_path()
        archive = workspace_payloads.coerce_write_payload(path=root, data=data).stream.read()
        try:
            validate_tar_bytes(archive)
            await self.sandbox.write_tar(root.as_posix(), archive)
        except (UnsafeTarMemberError, HutchError) as error:
            raise errors.WorkspaceArchiveWriteError(path=root, cause=error) from error

    async def _resolve_exposed_port(self, port: int) -> types.ExposedPortEndpoint:
        url = urlsplit(await self.sandbox.expose(port))
        tls = url.scheme == "https"
        return types.ExposedPortEndpoint(
            host=url.hostname or "", port=url.port or (443 if tls else 80), tls=tls, query=url.query
        )

    def supports_pty(self) -> bool:
        return True

    async def _update(
        self, id: int, yield_ms: int, max_output_tokens: int | None
    ) -> pty_types.PtyExecUpdate:
        try:
            output, exit_code = await self._terminals[id].collect(yield_ms / 1000)
        except NotFoundError as error:
            # It ended so long ago that the server has forgotten it.
            self._terminals.pop(id, None)
            raise errors.PtySessionNotFoundError(session_id=id) from error
        if exit_code is not None:
            self._terminals.pop(id, None)
        text = output.decode(errors="replace")
        text, tokens = pty_types.truncate_text_by_tokens(text, max_output_tokens)
        return pty_types.PtyExecUpdate(
            id if exit_code is None else None, text.encode(), exit_code, tokens
        )

    async def pty_exec_start(
        self,
        *command: str | Path,
        timeout: float | None = None,
        shell: bool | list[str] = True,
        user: str | types.User | None = None,
        tty: bool = False,
        yield_time_s: float | None = None,
        max_output_tokens: int | None = None,
    ) -> pty_types.PtyExecUpdate:
        words = self._prepare_exec_command(*command, shell=shell, user=None)
        options, size = await self._options(user, timeout), TERMINAL_SIZE if tty else None
        with _exec_errors(words):
            try:
                process = await self.sandbox.start(words, terminal=size, **options)
            except RunError as error:
                said = sandboxes.explained(error.result).stderr_bytes
                return pty_types.PtyExecUpdate(None, said, error.result.exit_code, None)
            id = pty_types.allocate_pty_process_id(set(self._terminals))
            self._terminals[id] = Terminal(process, tty)
            if not tty:
                await _send(process, "", close=True)
            wanted_ms = int(1000 * (START_YIELD_S if yield_time_s is None else yield_time_s))
            yield_ms = pty_types.clamp_pty_yield_time_ms(wanted_ms)
            return await self._update(id, yield_ms, max_output_tokens)

    async def pty_write_stdin(
        self,
        *,
        session_id: int,
        chars: str,
        yield_time_s: float | None = None,
        max_output_tokens: int | None = None,
    ) -> pty_types.PtyExecUpdate:
        terminal = self._resolve_pty_session_entry(
            pty_processes=self._terminals, session_id=session_id
        )
        if chars and not terminal.takes_input:
            # The SDK's tool knows this sentence, and tells the model to ask for a terminal.
            raise RuntimeError("stdin is not available for this process")
        wanted_ms = int(1000 * (WRITE_YIELD_S if yield_time_s is None else yield_time_s))
        yield_ms = pty_types.resolve_pty_write_yield_time_ms(
            yield_time_ms=wanted_ms, input_empty=not chars
        )
        with _exec_errors(terminal.process.command):
            if chars:
                await _send(terminal.process, chars)
            return await self._update(session_id, yield_ms, max_output_tokens)

    async def pty_terminate_all(self) -> None:
        while self._terminals:
            with contextlib.suppress(NotFoundError, SandboxGoneError):
                await self._terminals.popitem()[1].process.kill()


async def _send(process: aio.Process, text: str, close: bool = False) -> None:
    """A process that has ended needs no input, and its output says the rest."""
    try:
        await process.send(text, close=close)
    except RequestError as error:
        if error.code not in ("conflict", "not_found"):
            raise


class HutchSandboxClient(sessions.BaseSandboxClient[Optional[HutchSandboxClientOptions]]):
    """Gives each session a sandbox under `policy`, on `client`'s server or a private one."""

    backend_id = "hutch"
    supports_default_options = True

    def __init__(
        self,
        *,
        policy: Mapping[str, Any] | None = None,
        client: aio.Client | None = None,
        instrumentation: sessions.Instrumentation | None = None,
        dependencies: sessions.Dependencies | None = None,
    ) -> None:
        self._policy, self._client = policy, client
        self._instrumentation, self._dependencies = instrumentation, dependencies

    async def _start(self, manifest: Manifest) -> aio.Sandbox:
        if manifest.mount_targets() or any(each.host_path for each in manifest.extra_path_grants):
            raise ValueError(
                "hutch cannot honour a manifest's mounts or a grant's host_path; "
                "use `client=hutch.aio.Client(serve=['--mount', ...])`"
            )
        elsewhere = not PurePosixPath(manifest.root).is_relative_to("/workspace")
        needs_root = manifest.users or manifest.groups or elsewhere
        policy = {"preset": "machine" if needs_root else "work", **(self._policy or {})}
        return await sandboxes.start(self._client, policy)

    async def create(
        self,
        *,
        snapshot: snapshots.SnapshotSpec | snapshots.SnapshotBase | None = None,
        manifest: Manifest | None = None,
        options: HutchSandboxClientOptions | None = None,
    ) -> sessions.SandboxSession:
        manifest, id = self._validate_manifest_for_create(manifest or Manifest()), uuid.uuid4()
        stored = snapshots.resolve_snapshot(snapshot, str(id))
        sandbox = await self._start(manifest)
        state = HutchSessionState(
            session_id=id,
            snapshot=stored,
            manifest=manifest,
            exposed_ports=options.exposed_ports if options else (),
            sandbox_id=sandbox.id,
        )
        inner = HutchSession(state, sandbox)
        return self._wrap_session(inner, instrumentation=self._instrumentation)

    async def resume(self, state: sessions.SandboxSessionState) -> sessions.SandboxSession:
        """Goes back to the sandbox, or if it has ended starts one from the session's snapshot."""
        if not isinstance(state, HutchSessionState):
            raise TypeError(f"that session is {state.type}'s, not hutch's")
        state.assert_path_grants_rebound()
        try:
            sandbox = await aio.Sandbox(state.sandbox_id, client=self._client)
        except SandboxGoneError:
            sandbox = await self._start(state.manifest)
            state.workspace_root_ready = False
        inner = HutchSession(state, sandbox)
        inner._set_start_state_preserved(sandbox.id == state.sandbox_id)
        state.sandbox_id = sandbox.id
        return self._wrap_session(inner, instrumentation=self._instrumentation)

    async def delete(self, session: sessions.SandboxSession) -> sessions.SandboxSession:
        await session._inner.shutdown()
        return session

    def deserialize_session_state(self, payload: dict[str, object]) -> sessions.SandboxSessionState:
        return self._deserialize_session_state_payload(payload, HutchSessionState)
