"""A sandbox for Inspect: `Task(sandbox="hutch")`, or `inspect eval --sandbox hutch`."""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, Optional, overload

from .errors import RunError, SandboxGoneError, UnreachableError

try:
    from inspect_ai import util
except ModuleNotFoundError as error:
    raise ImportError("this sandbox needs `pip install 'hutch[inspect]'`") from error

from ._providers import compose, images, sandboxes, services

__all__ = ["HutchSandboxEnvironment"]

CONFIG_FILES = [
    "compose.yaml",
    "compose.yml",
    "docker-compose.yaml",
    "docker-compose.yml",
    "Dockerfile",
]

IDLE = ["tail", "-f", "/dev/null"]
NOT_EXECUTABLE = re.compile(r"cannot run .*: Permission denied", re.IGNORECASE)

Config = Optional[util.SandboxEnvironmentConfigType]

# The images that this process has built since their task began.
_built: set[str] = set()


def _service(config: Config, metadata: Mapping[str, Any]) -> services.Service:
    """As with Inspect's Docker sandbox, only a Compose file gives a task a network."""
    if config is None:
        return services.Service("default", images.BASE, cwd="/workspace", offline=True)
    if util.is_dockerfile(config):
        path = Path(str(config))
        build = images.Build(path.parent, path.name)
        return services.Service("default", build=build, command=IDLE, offline=True)
    variables = {
        f"SAMPLE_METADATA_{key.replace(' ', '_').upper()}": str(value)
        for key, value in metadata.items()
    }
    service = services.Service()
    if isinstance(config, str):
        compose.apply(service, Path(config), variables)
    elif isinstance(config, util.ComposeConfig):
        compose.apply(service, config.model_dump(by_alias=True, exclude_none=True), variables)
    else:
        raise TypeError("hutch takes a Dockerfile, a Compose file or a ComposeConfig")
    return service


def _varies_by_sample(config: Config) -> bool:
    if isinstance(config, str):
        return os.path.isfile(config) and b"SAMPLE_METADATA_" in Path(config).read_bytes()
    return "SAMPLE_METADATA_" in repr(config)


async def _prepare(service: services.Service) -> None:
    await services.prepare(service)
    if service.build:
        _built.add(service.build.image)


@contextmanager
def _inspect_errors() -> Iterator[None]:
    try:
        yield
    except (SandboxGoneError, UnreachableError) as error:
        raise util.SandboxUnavailableError(str(error)) from error
    except RunError as error:
        # The shell that reads or writes a file did not start.
        if error.result.exit_code == sandboxes.BAD_USER_OR_FOLDER:
            raise util.SandboxUserUnsupportedError(error.result.hint) from error
        raise util.SandboxUnavailableError(str(error)) from error


@util.sandboxenv(name="hutch")
class HutchSandboxEnvironment(util.SandboxEnvironment):
    """One sample's machine."""

    def __init__(self, container: services.Container) -> None:
        super().__init__()
        self._container = container

    @classmethod
    def config_files(cls) -> list[str]:
        return CONFIG_FILES

    @classmethod
    def default_concurrency(cls) -> int:
        return 4 * len(os.sched_getaffinity(0))

    def default_polling_interval(self) -> float:
        return 0.2

    @classmethod
    async def task_init(cls, task_name: str, config: Config) -> None:
        if _varies_by_sample(config):
            _built.clear()
        else:
            await _prepare(_service(config, {}))

    @classmethod
    async def sample_init(
        cls, task_name: str, config: Config, metadata: dict[str, str]
    ) -> dict[str, util.SandboxEnvironment]:
        service = _service(config, metadata)
        if not (service.build and service.build.image in _built):
            await _prepare(service)
        return {service.name or "default": cls(await services.start(service, services.internet()))}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: Config,
        environments: dict[str, util.SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        for environment in environments.values():
            await environment.as_type(cls)._container.box.close()

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> util.ExecResult[str]:
        limits = util.SandboxEnvironmentLimits
        with _inspect_errors():
            result = await self._container.run(
                cmd,
                stdin=input,
                cwd=cwd,
                user=user,
                env=env,
                timeout_s=timeout or None,
                output_bytes=min(limits.MAX_EXEC_OUTPUT_SIZE, sandboxes.OUTPUT_BYTES_MAX),
            )
        output = result.stdout + result.stderr
        if result.status == "timeout":
            message = f"Command timed out after {timeout} seconds"
            raise util.SandboxTimeoutError(message, output or None, reason="command")
        if result.stdout_dropped or result.stderr_dropped:
            raise util.OutputLimitExceededError(limits.MAX_EXEC_OUTPUT_SIZE_STR, output)
        if sandboxes.never_started(result) and NOT_EXECUTABLE.match(result.hint or ""):
            raise PermissionError(result.hint)
        stderr = sandboxes.explained(result).stderr
        return util.ExecResult(result.ok, result.exit_code, result.stdout, stderr)

    def _user(self, user: str | None) -> str:
        if user == "":
            raise util.SandboxUserUnsupportedError("the user must not be empty")
        return user or self._container.user

    async def write_file(
        self, file: str, contents: str | bytes, *, user: str | None = None
    ) -> None:
        container = self._container
        with _inspect_errors():
            await sandboxes.write(container.box, container.path(file), contents, self._user(user))

    @overload
    async def read_file(
        self, file: str, text: Literal[True] = True, *, user: str | None = None
    ) -> str: ...

    @overload
    async def read_file(
        self, file: str, text: Literal[False], *, user: str | None = None
    ) -> bytes: ...

    async def read_file(
        self, file: str, text: bool = True, *, user: str | None = None
    ) -> str | bytes:
        container, limits = self._container, util.SandboxEnvironmentLimits
        try:
            with _inspect_errors():
                contents = await sandboxes.read(
                    container.box, container.path(file), self._user(user), limits.MAX_READ_FILE_SIZE
                )
        except OSError as error:
            if error.errno == errno.EFBIG:
                raise util.OutputLimitExceededError(limits.MAX_READ_FILE_SIZE_STR, None) from error
            raise
        return contents.decode() if text else contents
