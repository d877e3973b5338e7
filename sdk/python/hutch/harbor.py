"""An environment for Harbor: `harbor run --env hutch.harbor:HutchEnvironment`."""

from __future__ import annotations

import asyncio
import tempfile
from pathlib import Path
from typing import Any

from .errors import HutchError
from .results import Output

try:
    from harbor.environments import base, definition, options, tar_transfer
    from harbor.environments.capabilities import (
        EnvironmentCapabilities,
        EnvironmentResourceCapabilities,
    )
    from harbor.models.task.config import NetworkMode, NetworkPolicy
except ModuleNotFoundError as error:
    raise ImportError("this environment needs `pip install 'hutch[harbor]'`") from error

from ._providers import compose, downloads, images, sandboxes, services

__all__ = ["HutchEnvironment"]

IDLE = ["sh", "-c", "sleep infinity"]
# Harbor copies these out by itself, so a Compose file's volumes for them need no mount.
LOG_FOLDERS = {
    "VERIFIER_LOGS": "/logs/verifier",
    "AGENT_LOGS": "/logs/agent",
    "ARTIFACTS": "/logs/artifacts",
}


def _rules(policy: NetworkPolicy) -> list[Any]:
    if policy.network_mode == NetworkMode.PUBLIC:
        return services.internet()
    return list(policy.allowed_hosts) if policy.network_mode == NetworkMode.ALLOWLIST else []


class HutchEnvironment(base.BaseEnvironment):
    """One trial's machine."""

    options_model = options.EnvironmentOptions
    _started: services.Container | None = None
    _offline = False

    @staticmethod
    def type() -> str:
        return "hutch"

    @property
    def capabilities(self) -> EnvironmentCapabilities:
        return EnvironmentCapabilities(
            disable_internet=True,
            network_allowlist=True,
            network_allowlist_hostnames=True,
            network_allowlist_wildcard_hostnames=True,
            dynamic_network_policy=True,
        )

    @classmethod
    def resource_capabilities(cls) -> EnvironmentResourceCapabilities:
        return EnvironmentResourceCapabilities(
            cpu_limit=True, memory_limit=True, fractional_cpus=True
        )

    def _validate_definition(self) -> None:
        definition.require_agent_environment_definition(
            self.environment_dir, docker_image=self.task_env_config.docker_image
        )
        if self._host_mounts:
            raise HutchError(f"hutch takes mounts from {services.POLICY_VARIABLE}, not --mounts")

    @property
    def _container(self) -> services.Container:
        if not self._started:
            raise HutchError("the environment is not running")
        return self._started

    def _compose_variables(self, limits: dict[str, float]) -> dict[str, str]:
        """Those that Harbor gives `docker compose`."""
        variables = {
            **self._startup_env(),
            "CONTEXT_DIR": str(self.environment_dir.resolve()),
            "MAIN_IMAGE_NAME": self.environment_name,
            "PREBUILT_IMAGE_NAME": self.task_env_config.docker_image or "",
            "CPUS": str(limits.get("cpus", 0)),
            "MEMORY": f"{limits.get('memory_mb', 0)}M",
        }
        for name, folder in LOG_FOLDERS.items():
            variables[f"HOST_{name}_PATH"] = variables[f"ENV_{name}_PATH"] = folder
        return variables

    def _service(self, force_build: bool) -> services.Service:
        limits = {
            "cpus": self._effective_cpus,
            "memory_mb": self._effective_memory_mb,
            "disk_mb": self._effective_storage_mb,
        }
        service = services.Service("main", command=IDLE)
        service.limits = {key: value for key, value in limits.items() if value}
        image, folder = self.task_env_config.docker_image, self.environment_dir
        if definition.should_use_prebuilt_docker_image(
            folder, docker_image=image, force_build=force_build
        ):
            service.image = image
        elif (folder / definition.DOCKERFILE_NAME).exists():
            service.build = images.Build(folder)
        if (path := folder / definition.COMPOSE_FILE_NAME).exists():
            copied = [f"{logs}:{logs}" for logs in LOG_FOLDERS.values()]
            variables = self._compose_variables(service.limits)
            compose.apply(service, path, variables, copied, task=folder.resolve().parent)
        service.env |= self._startup_env()
        return service

    async def start(self, force_build: bool) -> None:
        service = self._service(force_build)
        await services.prepare(service)
        self._offline = service.offline
        self._started = await services.start(service, _rules(self.network_policy))
        await self.ensure_dirs(self._mount_targets(writable_only=True))
        await self._upload_environment_dir_after_start()

    async def stop(self, delete: bool) -> None:
        """The image stays, whatever `delete` says: `hutch image rm` removes it."""
        container, self._started = self._started, None
        if container:
            await container.box.close()

    async def _apply_network_policy(self, network_policy: NetworkPolicy) -> None:
        await self._container.set_network([] if self._offline else _rules(network_policy))

    async def exec(
        self,
        command: str,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        timeout_sec: int | None = None,
        user: str | int | None = None,
    ) -> base.ExecResult:
        user, callback = self._resolve_user(user), self._output_callback()

        async def report(output: Output) -> None:
            assert callback
            await callback(output.text, output.stream)

        result = await self._container.run(
            ["bash", "-c", command],
            cwd=cwd or self.task_env_config.workdir,
            user=None if user is None else str(user),
            on_output=report if callback else None,
            env=self._merge_env(env),
            timeout_s=timeout_sec or None,
        )
        if result.status == "timeout":
            raise RuntimeError(f"Command timed out after {timeout_sec} seconds")
        stderr = sandboxes.explained(result).stderr + sandboxes.dropped_note(result)
        return base.ExecResult(stdout=result.stdout, stderr=stderr, return_code=result.exit_code)

    async def upload_file(self, source_path: Path | str, target_path: str) -> None:
        container = self._container
        with sandboxes.file_errors(target_path):
            await container.box.upload(source_path, container.path(target_path))

    async def upload_dir(self, source_dir: Path | str, target_dir: str) -> None:
        container = self._container
        with tempfile.TemporaryFile() as archive:
            await asyncio.to_thread(
                tar_transfer.pack_dir, source_dir, archive, compress=False, include_root=False
            )
            archive.seek(0)
            await container.box.write_tar(container.path(target_dir), archive)

    async def download_file(self, source_path: str, target_path: Path | str) -> None:
        container = self._container
        Path(target_path).parent.mkdir(parents=True, exist_ok=True)
        limit = int(container.box._policy["disk_mb"]) << 20
        await downloads.download(container.box, container.path(source_path), target_path, limit)
        # Each of Harbor's ways to download a folder fetches such a file, and unpacks all of it.
        if Path(source_path).match(base._TRANSFER_TAR_TEMPLATE.format(uuid="*")):
            await asyncio.to_thread(downloads.check_archive, target_path, limit)

    async def download_dir(self, source_dir: str, target_dir: Path | str) -> None:
        """Harbor's own transfer keeps links inside the folder, and copes with a log that grows."""
        await self.download_dir_with_exclusions(
            source_dir=source_dir, target_dir=target_dir, exclude=[]
        )
