"""Inspect's own checks of a sandbox, in the one that the folder's Dockerfile describes."""

import pytest
from hutch.inspect_ai import HutchSandboxEnvironment
from inspect_ai.util._sandbox.self_check import *  # noqa: F403

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module")
async def sandbox_env():
    await HutchSandboxEnvironment.task_init("checks", "Dockerfile")
    environments = await HutchSandboxEnvironment.sample_init("checks", "Dockerfile", {})
    yield environments["default"]
    await HutchSandboxEnvironment.sample_cleanup("checks", "Dockerfile", environments, False)
