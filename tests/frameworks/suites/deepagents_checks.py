"""LangChain's own checks of a sandbox, on hutch and, to compare, on no sandbox at all."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from deepagents.backends import protocol
from deepagents.backends.sandbox import BaseSandbox
from hutch.deepagents import HutchSandbox
from langchain_tests.integration_tests import SandboxIntegrationTests


class NoSandbox(BaseSandbox):
    id = "none"

    def execute(self, command, *, timeout=None):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        path = f"{os.environ['PATH']}:{Path(sys.executable).parent}"
        done = subprocess.run(["bash", "-c", command], **pipes, text=True, env={"PATH": path})
        return protocol.ExecuteResponse(done.stdout, done.returncode)

    def upload_files(self, files):
        return [self.upload(path, contents) for path, contents in files]

    def upload(self, path, contents):
        if not path.startswith("/"):
            return protocol.FileUploadResponse(path, "invalid_path")
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(contents)
        return protocol.FileUploadResponse(path)

    def download_files(self, paths):
        return [self.download(path) for path in paths]

    def download(self, path):
        if not path.startswith("/"):
            return protocol.FileDownloadResponse(path, error="invalid_path")
        try:
            return protocol.FileDownloadResponse(path, Path(path).read_bytes())
        except OSError:
            return protocol.FileDownloadResponse(path, error="file_not_found")


class TestHutch(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    def sandbox(self):
        with HutchSandbox() as backend:
            yield backend


class TestNoSandbox(SandboxIntegrationTests):
    sandbox_root_dir = os.path.abspath("unsandboxed")

    @pytest.fixture(scope="class")
    def sandbox(self):
        return NoSandbox()
