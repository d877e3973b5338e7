"""Each SDK, installed as a user would get it, and what E2B's needs."""

import shutil
import subprocess
import sys

import pytest

from support import host


@pytest.fixture(scope="session")
def python_package(tmp_path_factory):
    """A folder for PYTHONPATH."""
    top = tmp_path_factory.mktemp("python")
    source = shutil.copytree(host.ROOT / "sdk/python", top / "source")
    install = [
        "install",
        "-q",
        "--no-index",
        "--no-build-isolation",
        "--target",
        top / "site",
        source,
    ]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    return top / "site"


@pytest.fixture(scope="session")
def node_project(tmp_path_factory):
    """A project that has installed the tarball of `npm pack`."""
    top = tmp_path_factory.mktemp("node")
    source = shutil.copytree(host.ROOT / "sdk", top / "sdk", symlinks=True) / "typescript"
    (top / "node_modules").symlink_to(host.ROOT / "node_modules")
    project = top / "project"
    project.mkdir()
    (project / "package.json").write_text('{"type": "module"}')
    npm = ["npm", "--offline", "--no-audit", "--loglevel=error", f"--cache={top}/cache"]
    subprocess.run([*npm, "pack"], cwd=source, check=True)
    subprocess.run([*npm, "install", *source.glob("*.tgz")], cwd=project, check=True)
    return project


@pytest.fixture(scope="session")
def e2b_node():
    """A Node that can load E2B's packages, which `require` an ES module."""
    node = shutil.which("node")
    if subprocess.check_output([node, "-p", "process.features.require_module"]) != b"true\n":
        pytest.skip("E2B's npm packages need Node 20.19 or later; put one first on PATH")
    return node
