"""Each agent framework, installed apart from the others, for a user with subordinate ids to run."""

import ctypes
import hashlib
import json
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

from support import apt_mirror, debian, host, ids

PYTHON = "python=3.12"
PYTEST = "pytest==9.2.0"
PACKAGES = {
    "deepagents": ("deepagents==0.7.32", "langchain-tests==1.1.9", PYTEST),
    "harbor": ("harbor==0.26.0",),
    "inspect": ("inspect-ai==0.3.298", PYTEST),
    "pydantic-ai": ("pydantic-ai-slim==2.84.0", PYTEST),
}
# The name by which the examples ask for it.
DEBIAN = "debian:bookworm-slim"


def python():
    return debian.cached(
        f"frameworks-{PYTHON}", lambda at: debian.conda_install(at / "env", PYTHON)
    )


def site(framework):
    def build(folder):
        uv = [Path(sys.executable).with_name("uv"), "pip", "install", "--compile-bytecode"]
        program = python() / "env/bin/python3"
        debian.run(*uv, f"--python={program}", f"--target={folder}", *PACKAGES[framework])

    key = hashlib.sha256(repr((PYTHON, PACKAGES[framework])).encode()).hexdigest()[:12]
    return debian.cached(f"frameworks-{framework}-{key}", build)


class FrameworkUser(ids.SubordinateHutch):
    """The cache is in root's home, so this user sees what it needs of it through mounts."""

    def __init__(self, bin_dir, framework, python_package):
        mounts = {"python": python() / "env", "site": site(framework), "sdk": python_package}
        super().__init__(bin_dir)
        self.mounts = {self.mkdir(self.top / name): path for name, path in mounts.items()}
        self.env |= {
            "PATH": f"{bin_dir}:{host.SYSTEM_PATH}",
            "PYTHONPATH": f"{self.top}/sdk:{self.top}/site",
            "HARBOR_TELEMETRY": "off",
            "COLUMNS": "200",
        }

    def become(self):
        ids.checked(ids.libc.unshare(ids.CLONE_NEWNS))
        private = ctypes.c_ulong(ids.MS_REC | ids.MS_PRIVATE)
        ids.checked(ids.libc.mount(None, b"/", None, private, None))
        for target, source in self.mounts.items():
            bind = ctypes.c_ulong(ids.MS_BIND)
            ids.checked(ids.libc.mount(bytes(source), bytes(target), None, bind, None))
        super().become()

    def copy(self, path):
        """Of the repository, into the current folder."""
        source, target = host.ROOT / path, self.dir / Path(path).name
        (shutil.copytree if source.is_dir() else shutil.copy)(source, target)
        for each in (target, *target.rglob("*")):
            self.own(each)
        return target

    def add_debian(self, web, name=DEBIAN):
        """An image whose apt reaches a mirror of the test's."""
        mirror = apt_mirror.folder()
        with open(mirror / "root.tar", "rb") as archive:
            command = [self.program, "image", "import", "-", name]
            subprocess.run(command, stdin=archive, check=True, **self.options())
        apt_mirror.serve(web, mirror / "pool")
        network = {
            "allow": [apt_mirror.HOST],
            "hosts": {f"{apt_mirror.HOST}:80": f"127.0.0.1:{web.http.port}"},
        }
        policy = self.write(self.home / "policy.json", json.dumps({"network": network}))
        self.env["HUTCH_TASK_POLICY"] = str(policy)

    def run(self, *args, env=None):
        """Runs the framework's Python."""
        command = [self.top / "python/bin/python3", *args]
        pipes = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
        }
        return subprocess.run(command, text=True, **pipes, **self.options(env))

    def output(self, *args, env=None):
        done = self.run(*args, env=env)
        assert done.returncode == 0, done.stdout
        return done.stdout

    def suite(self, name, *flags):
        """Runs a file of tests/frameworks/suites. Returns the names of its tests by outcome, and
        what pytest printed."""
        path, report = self.copy(f"tests/frameworks/suites/{name}.py"), self.dir / "report.xml"
        done = self.run("-m", "pytest", "-q", "--tb=short", f"--junitxml={report}", path, *flags)
        outcomes = {"passed": set(), "failure": set(), "error": set(), "skipped": set()}
        for case in ElementTree.parse(report).iter("testcase"):
            outcome = next((child.tag for child in case if child.tag in outcomes), "passed")
            outcomes[outcome].add(case.get("name"))
        return {outcome: names for outcome, names in outcomes.items() if names}, done.stdout
