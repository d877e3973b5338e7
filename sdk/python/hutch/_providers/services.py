"""Starts an evaluation's task as a container engine would: its image under a writable root, then
its entry point, then its health check."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import json
import os
import posixpath
import shlex
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .. import _calls as calls
from .. import _file_calls as files
from .. import aio
from .._http import send_async
from ..errors import HutchError
from ..results import Result
from . import images, sandboxes

POLICY_VARIABLE = "HUTCH_TASK_POLICY"
# Commands that only keep a container from stopping, which a sandbox does not need.
IDLE_COMMANDS = ("sleep infinity", "tail -f /dev/null", "sh -c 'sleep infinity'")
# Tasks count on an entry point having about as long as a container takes to come up.
HEAD_START_S = 1
HEALTH_POLL_S = 0.5


@dataclass
class Healthcheck:
    """What is None is as the image has it, or else Docker's default."""

    test: list[str] | None = None
    interval_s: float | None = None
    timeout_s: float | None = None
    start_period_s: float | None = None
    retries: int | None = None


@dataclass
class Service:
    """What is None is as the image has it. With `build`, `image` is not used."""

    name: str | None = None
    image: str | None = None
    build: images.Build | None = None
    entrypoint: list[str] | None = None
    command: list[str] | None = None
    user: str | None = None
    cwd: str | None = None
    env: dict[str, str] = field(default_factory=dict)
    offline: bool = False
    # Keys of a policy.
    limits: dict[str, float] = field(default_factory=dict)
    healthcheck: Healthcheck | None = None


def _policy_flags() -> tuple[str, ...]:
    path = os.environ.get(POLICY_VARIABLE)
    return (f"--policy={os.path.abspath(path)}",) if path else ()


def _chosen_rules() -> list[Any] | None:
    if not (path := os.environ.get(POLICY_VARIABLE)):
        return None
    try:
        rules = (json.loads(Path(path).read_bytes()).get("network") or {}).get("allow")
        return None if rules is None else list(rules)
    except (OSError, ValueError, AttributeError, TypeError) as error:
        raise HutchError(f"{POLICY_VARIABLE}: {path} is not a policy file: {error}") from error


def internet() -> list[Any]:
    """The network rules of a task that asks for the internet."""
    rules = _chosen_rules()
    return ["*"] if rules is None else rules


@functools.cache
def _client(flags: tuple[str, ...]) -> aio.Client:
    return aio.Client(serve=["--toolchains=system", *flags])


def check_local() -> None:
    if os.environ.get("HUTCH_URL"):
        raise HutchError(
            "tasks are built and run on this machine, but HUTCH_URL names a server; unset it"
        )


async def prepare(service: Service) -> None:
    """Builds or pulls the image."""
    check_local()
    if service.build:
        network = ["--allow=*"] if _chosen_rules() is None else []
        await images.build(service.build, [*_policy_flags(), *network])
    elif service.image:
        await images.obtain(service.image)
    else:
        raise HutchError(f"the service {service.name} has neither an image nor a build")


def _main_command(service: Service, config: Mapping[str, Any]) -> list[str]:
    """An entry point that is given replaces the image's command too."""
    if service.entrypoint is not None:
        return [*service.entrypoint, *(service.command or [])]
    command = config.get("Cmd") if service.command is None else service.command
    return [*(config.get("Entrypoint") or []), *(command or [])]


def _healthcheck(service: Service, config: Mapping[str, Any]) -> Healthcheck:
    given, stored = service.healthcheck or Healthcheck(), config.get("Healthcheck") or {}
    return Healthcheck(
        test=given.test or stored.get("Test"),
        interval_s=given.interval_s or stored.get("Interval", 0) / 1e9 or 30,
        timeout_s=given.timeout_s or stored.get("Timeout", 0) / 1e9 or 30,
        start_period_s=given.start_period_s or stored.get("StartPeriod", 0) / 1e9,
        retries=given.retries or stored.get("Retries") or 3,
    )


@dataclass
class Container:
    """A service's sandbox. That is root's, and `user` and `cwd` are what a command gets."""

    box: aio.Sandbox
    user: str
    cwd: str

    def path(self, path: str | None) -> str:
        return posixpath.join(self.cwd, path) if path else self.cwd

    async def run(
        self,
        command: Sequence[str],
        *,
        stdin: calls.Data | None = None,
        cwd: str | None = None,
        user: str | None = None,
        on_output: sandboxes.OnOutput | None = None,
        **policy: Any,
    ) -> Result:
        options = sandboxes.call_options(
            stdin, cwd=self.path(cwd), user=user or self.user, **policy
        )
        return await sandboxes.run(self.box, command, options, on_output)

    async def set_network(self, rules: Sequence[Any]) -> None:
        body = calls.encode({"policy": {"network": {"allow": list(rules)}}})
        call = calls.Call("PATCH", calls.sandbox_path(self.box.id), calls.read_info, body)
        await send_async(self.box._server, call)

    async def _start_main(self, command: list[str], check: Healthcheck) -> None:
        main = None
        if command and shlex.join(command) not in IDLE_COMMANDS:
            main = await self.box.start(command, policy={"user": self.user, "cwd": self.cwd})
        if check.test and check.test[0] != "NONE":
            await self._await_health(check, main)
        elif main:
            await _watch(main, HEAD_START_S)

    async def _await_health(self, check: Healthcheck, main: aio.Process | None) -> None:
        """Asks more often than an engine would, and gives up no sooner."""
        assert check.test and check.interval_s and check.retries
        kind, *words = check.test
        command = ["/bin/sh", "-c", " ".join(words)] if kind == "CMD-SHELL" else words
        patience_s = (check.start_period_s or 0) + check.retries * check.interval_s
        deadline = time.monotonic() + patience_s
        while not (result := await self.run(command, timeout_s=check.timeout_s)).ok:
            if time.monotonic() > deadline:
                said = result.stdout + sandboxes.explained(result).stderr
                raise HutchError(
                    f"the service was not healthy after {patience_s:g} s: {said[-2000:]}"
                )
            await asyncio.sleep(min(HEALTH_POLL_S, check.interval_s))
            if main:
                await _watch(main, 0)


async def _watch(main: aio.Process, seconds: float) -> None:
    with contextlib.suppress(TimeoutError):
        result = await main.wait(seconds)
        if not result.ok:
            said = (result.stdout + sandboxes.explained(result).stderr)[-2000:]
            raise HutchError(f"`{shlex.join(main.command)}` exited with {result.exit_code}: {said}")


async def start(service: Service, rules: Sequence[Any]) -> Container:
    """The service must have been prepared. `rules` are its network's, unless it is offline."""
    image, config = await images.obtain(
        service.build.image if service.build else service.image or ""
    )
    policy = {
        "preset": "machine",
        "image": image,
        "user": "root",
        "cwd": "/",
        "env": service.env,
        "timeout_s": None,
        "output_bytes": sandboxes.OUTPUT_BYTES,
        "network": {"allow": [] if service.offline else list(rules)},
        **service.limits,
    }
    box = await aio.Sandbox(client=_client(_policy_flags()), policy=policy)
    user = service.user or config.get("User") or "root"
    container = Container(box, user, service.cwd or config.get("WorkingDir") or "/")
    try:
        await send_async(box._server, files.make_folder(box, container.cwd))
        await container._start_main(_main_command(service, config), _healthcheck(service, config))
    except BaseException:
        await box.close()
        raise
    return container
