"""hutch/browser, from the packed package, in Chromium. The scripts here have the checks."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support import host

HERE = Path(__file__).parent
TOOLS = host.ROOT / "node_modules/.bin"
pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


@pytest.fixture(scope="module")
def project(node_project):
    """It finds the optional packages in the node_modules above it."""
    copy = node_project / "node_modules/.bin/hutch-browser"
    subprocess.run([copy, "public/hutch"], cwd=node_project, check=True)
    return node_project


def assert_all_pass(failures):
    assert failures
    assert not any(failures.values()), "\n\n".join(filter(None, failures.values()))


@pytest.mark.boundary
@pytest.mark.parametrize("script", ["walls", "limits", "forgery"])
def test_protections(project, browser, script):
    assert_all_pass(browser(HERE / f"{script}.mjs", project))


def test_behaviour(project, browser, hutch, monkeypatch):
    monkeypatch.setenv("NATIVE_RESULT", hutch("run", "--json", "-c", "print(1)").stdout)
    assert_all_pass(browser(HERE / "behaviour.mjs", project))


def test_the_example_runs_both_languages(node_project, browser):
    left = shutil.ignore_patterns("node_modules", "dist", "public")
    example = shutil.copytree(host.ROOT / "examples/browser", node_project / "example", ignore=left)
    built = subprocess.run(["npm", "run", "build"], cwd=example, capture_output=True, text=True)
    # Vite only warns of an import of Node's.
    assert built.returncode == 0 and "externalized" not in built.stderr, built.stdout + built.stderr
    assert browser(HERE / "example.mjs", example / "dist") == {
        "Python": ["success", "[1, 4, 9, 16, 25]\n"],
        "JavaScript": ["success", "55"],
    }


def test_the_docs_example_compiles_without_nodes_types(node_project):
    page = (host.ROOT / "docs/browser.md").read_text()
    source = node_project / "page.ts"
    source.write_text(re.search(r"^```typescript\n(.*?)^```$", page, re.M | re.S)[1])
    flags = "--noEmit --strict --target es2022 --module nodenext --typeRoots none --listFiles"
    done = subprocess.run(
        [TOOLS / "tsc", *flags.split(), source], cwd=node_project, capture_output=True, text=True
    )
    assert done.returncode == 0 and "@types/node" not in done.stdout, done.stdout


def test_without_the_optional_packages(node_project, tmp_path, hutch):
    package = shutil.copytree(
        node_project / "node_modules/hutch",
        tmp_path / "node_modules/hutch",
        ignore=shutil.ignore_patterns("node_modules"),
    )
    options = {"cwd": tmp_path, "capture_output": True, "text": True}
    env = {**hutch.env, "PATH": os.environ["PATH"], "HUTCH_BIN": hutch.program}
    code = "import('hutch').then(({ run }) => run('print(42)')).then((r) => console.log(r.stdout))"
    assert subprocess.run(["node", "-e", code], env=env, **options).stdout == "42\n\n"
    copied = subprocess.run(["node", package / "dist/browser/bin/copy.js", "out"], **options)
    assert copied.returncode == 1 and "pyodide is not installed" in copied.stderr
    assert not (tmp_path / "out").exists()
