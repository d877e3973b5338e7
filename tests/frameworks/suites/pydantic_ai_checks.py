"""Pydantic AI's own checks of a workspace, with all of their optional rules."""

import pytest
from hutch.pydantic_ai import HutchBackend
from pydantic_ai.workspaces.conformance import WorkspaceBackendSuite


class TestHutch(WorkspaceBackendSuite):
    @pytest.fixture
    def anyio_backend(self):
        return "asyncio"

    @pytest.fixture
    async def backend(self):
        backend = HutchBackend()
        yield backend
        await backend.destroy()

    @pytest.fixture
    def fresh_backend(self):
        return HutchBackend

    @pytest.fixture
    def attach_backend(self):
        return HutchBackend

    @pytest.fixture
    def destroy_environment(self):
        return HutchBackend.destroy
