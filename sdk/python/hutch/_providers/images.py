"""Makes, pulls and builds images in this machine's store, with `hutch image`."""

from __future__ import annotations

import asyncio
import contextlib
import hashlib
import json
import logging
import re
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .._server import find_program
from ..errors import HutchError

BASE = "base"
# A pull is made from the host, with its logins, so a task cannot name just any address.
REGISTRIES = (
    "docker.io",
    "gcr.io",
    "ghcr.io",
    "mcr.microsoft.com",
    "nvcr.io",
    "public.ecr.aws",
    "quay.io",
    "registry.k8s.io",
)
LOG_KEPT = 8192

log = logging.getLogger("hutch")
_locks: weakref.WeakValueDictionary[object, asyncio.Lock] = weakref.WeakValueDictionary()


@dataclass
class Build:
    context: Path
    # Relative to the context.
    dockerfile: str = "Dockerfile"
    args: dict[str, str] = field(default_factory=dict)
    target: str | None = None
    no_cache: bool = False

    @property
    def image(self) -> str:
        """The same for each build of one task, so that a new image replaces the last."""
        context = self.context.resolve()
        facts = json.dumps([str(context), self.dockerfile, self.args, self.target], sort_keys=True)
        label = re.sub(r"[^A-Za-z0-9.]+", "-", "-".join(context.parts[-2:]))[-60:].strip("-")
        return f"task/{label}:{hashlib.sha256(facts.encode()).hexdigest()[:16]}"

    def flags(self) -> list[str]:
        return [
            *("-t", self.image, "-f", str(self.context.resolve() / self.dockerfile)),
            *(f"--build-arg={name}={value}" for name, value in self.args.items()),
            *([f"--target={self.target}"] if self.target else []),
            *(["--no-cache"] if self.no_cache else []),
            *(f"--registry={registry}" for registry in REGISTRIES),
        ]


def _lock(image: str) -> asyncio.Lock:
    """Samples that start together wait for one pull or build."""
    return _locks.setdefault((asyncio.get_running_loop(), image), asyncio.Lock())


async def _tail(progress: asyncio.StreamReader) -> str:
    kept = b""
    while piece := await progress.read(LOG_KEPT):
        log.debug("%s", piece.decode(errors="replace").rstrip())
        kept = (kept + piece)[-LOG_KEPT:]
    return kept.decode(errors="replace").strip()


async def _hutch_image(*args: str) -> bytes:
    """Its standard output. Cancelling the task stops the command."""
    pipe, nothing = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
    process = await asyncio.create_subprocess_exec(
        find_program(), "image", *args, stdin=nothing, stdout=pipe, stderr=pipe
    )
    assert process.stdout and process.stderr
    try:
        output, said = await asyncio.gather(process.stdout.read(), _tail(process.stderr))
    except BaseException:
        with contextlib.suppress(ProcessLookupError):
            process.terminate()
        raise
    finally:
        await process.wait()
    if process.returncode != 0:
        raise HutchError(f"`hutch image {args[0]}` failed:\n{said}")
    return output


async def _configs() -> dict[str, dict[str, Any]]:
    rows = json.loads(await _hutch_image("ls", "--json"))
    return {row["name"]: row["config"] or {} for row in rows}


def _check_registry(image: str) -> None:
    first, slash, _ = image.partition("/")
    is_host = slash and re.search(r"[.:A-Z]|^localhost$", first)
    if is_host and first not in REGISTRIES:
        raise HutchError(
            f"there is no image called {image}, and {first} is not a registry that is pulled from "
            f"unasked; if you trust it, run `hutch image pull {image}`"
        )


async def obtain(image: str) -> tuple[str, dict[str, Any]]:
    """The name under which the image is stored, and its OCI configuration."""
    async with _lock(image):
        stored = await _configs()
        for name in (image, image.removesuffix(":latest"), f"{image}:latest"):
            if name in stored:
                return name, stored[name]
        _check_registry(image)
        log.warning("hutch is fetching the image %s; it does so only once", image)
        await _hutch_image(*(["base"] if image == BASE else ["pull", "--", image]))
        return image, (await _configs())[image]


async def build(what: Build, policy_flags: Sequence[str]) -> None:
    """Steps that have not changed come from the build cache."""
    async with _lock(what.image):
        await _hutch_image("build", *what.flags(), *policy_flags, str(what.context.resolve()))
