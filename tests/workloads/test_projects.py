"""Ordinary projects build and pass their tests under `--preset work`, given only a mount and
network rules. The scripts are what their owners would type, but for the address of the mirror."""

import glob
import os
import shutil
from pathlib import Path

import pytest
from support import host, mirrors
from support.debian import run
from support.mirrors import URL

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

PROJECTS = Path(__file__).parent / "projects"
VENV = f"export PIP_INDEX_URL={URL}; python3 -m venv .venv; source .venv/bin/activate"
NPM_INSTALL = f"npm install --registry {URL}"


@pytest.fixture
def work(any_hutch, request):
    """work(project, fill, script) is the stdout of a script that is run in a copy of a project."""

    def in_project(name, fill, script, path=host.SYSTEM_PATH):
        flags = ["--preset=work", "--mount=.:/workspace:rw"]
        if fill:
            folder = mirrors.mirror(fill, PROJECTS / name)
            flags += mirrors.serve(request.getfixturevalue("web"), folder)
        shutil.copytree(PROJECTS / name, any_hutch.dir, dirs_exist_ok=True)
        for each in any_hutch.dir.rglob("*"):
            any_hutch.own(each)
        result = any_hutch.result("exec", *flags, "--", "bash", "-ec", script, env={"PATH": path})
        assert result["status"] == "success", "{hint}\n{stdout}\n{stderr}".format_map(result)
        return result["stdout"]

    return in_project


def test_a_python_package_with_a_c_extension(work):
    script = f"{VENV}; pip install '.[test]'; pytest"
    assert "1 passed" in work("python", mirrors.pypi, script)


def test_vite(work, any_hutch):
    assert "1 passed" in work("vite", mirrors.npm, f"{NPM_INSTALL}; npm test; npm run build")
    assert (any_hutch.dir / "dist/index.html").stat().st_uid == any_hutch.uid


def test_playwright(work, any_hutch):
    assert "The button says 42" in work("playwright", mirrors.npm, f"{NPM_INSTALL}; npm test")
    assert (any_hutch.dir / "page.png").read_bytes().startswith(b"\x89PNG")


def rust_of(hutch):
    """A PATH with the tester's Rust. One from rustup is copied to this user's home."""
    toolchain = Path(run("rustc", "--print", "sysroot").strip())
    if toolchain.is_relative_to("/usr"):
        return host.SYSTEM_PATH
    copy = hutch.mkdir(hutch.home / ".rustup/toolchains") / toolchain.name
    copy_file = os.link if toolchain.stat().st_dev == copy.parent.stat().st_dev else shutil.copy
    shutil.copytree(toolchain, copy, copy_function=copy_file, ignore=shutil.ignore_patterns("doc"))
    return f"{copy}/bin:{host.SYSTEM_PATH}"


def test_cargo_called_from_make(work, any_hutch):
    config = f'source.crates-io.replace-with = "test"\nsource.test.registry = "sparse+{URL}/"\n'
    any_hutch.write(".cargo/config.toml", config)
    assert "1 passed" in work("cargo", mirrors.crates, "make test", rust_of(any_hutch))


def test_go(work):
    script = f"GOPROXY={URL} go test -v"
    assert "--- PASS: TestVersion" in work("go", mirrors.go_modules, script)


def test_maven(work):
    script = "mvn --batch-mode --settings mirror.xml test"
    assert "Tests run: 1, Failures: 0, Errors: 0" in work("maven", mirrors.maven, script)


def test_a_client_of_postgresql(work):
    script = f"""{VENV}; pip install pytest pg8000
        PATH=$PATH:{max(glob.glob("/usr/lib/postgresql/*/bin"))}
        initdb --no-sync --username tester data; pg_ctl -D data -l log start
        pytest; pg_ctl -D data stop"""
    assert "1 passed" in work("postgresql", mirrors.pypi, script)


def test_gdb(work):
    script = "make CFLAGS=-g answer; gdb -batch -ex 'break times_seven' -ex run ./answer"
    assert "Breakpoint 1, times_seven (number=6)" in work("gdb", None, script)
