"""Drives the command line as a user does."""

import atexit
import functools
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from support import host


@functools.cache
def shared_cache(uid):
    """One cache folder for all of a user's tests, since copying /etc takes longer than most do."""
    path = tempfile.mkdtemp(prefix="hutch-cache-")
    os.chown(path, uid, -1)
    atexit.register(shutil.rmtree, path, ignore_errors=True)
    return path


class Hutch:
    """`dir` is the current folder, `home` the home, and `state` and `config` are hutch's."""

    def __init__(self, bin_dir, uid=None):
        self.program = bin_dir / "hutch"
        self.uid = os.geteuid() if uid is None else uid
        self.top = Path(tempfile.mkdtemp(prefix="hutch-test-"))
        self.own(self.top)
        self.dir, self.home, self.config, self.reports = (
            self.mkdir(self.top / name) for name in ("work", "home", "config", "reports")
        )
        self.state = self.top / "state"
        self.env = {
            "PATH": host.SYSTEM_PATH,
            "HOME": str(self.home),
            "HUTCH_STATE_DIR": str(self.state),
            "HUTCH_CONFIG_DIR": str(self.config),
            "HUTCH_CACHE_DIR": shared_cache(self.uid),
            # So that no container engine of the machine's is ever found.
            "DOCKER_HOST": f"unix://{self.top}/no-docker.sock",
            "ASAN_OPTIONS": f"log_path={self.reports}/asan",
            "UBSAN_OPTIONS": f"log_path={self.reports}/ubsan:print_stacktrace=1",
        }

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        reports = [path.read_text() for path in self.reports.iterdir()]
        shutil.rmtree(self.top, ignore_errors=True)
        assert not reports, "\n".join(reports)

    def own(self, path):
        if self.uid != os.geteuid():
            os.lchown(path, self.uid, self.uid)
        return path

    def mkdir(self, path):
        path = self.top / "work" / path
        if not path.exists():
            self.mkdir(path.parent)
            path.mkdir()
            self.own(path)
        return path

    def write(self, path, contents, mode=0o644):
        """Makes a file of this user's; a relative path is in the current folder."""
        path = self.dir / path
        self.mkdir(path.parent)
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        path.chmod(mode)
        return self.own(path)

    def options(self, env=None, **more):
        """Arguments for subprocess that run anything as this user."""
        options = {"cwd": self.dir, "env": {**self.env, **(env or {})}}
        if self.uid != os.geteuid():
            options.update(user=self.uid, group=self.uid, extra_groups=[])
        return {**options, **more}

    def __call__(self, *args, input="", text=True, **options):
        """Runs hutch to its end and returns the CompletedProcess."""
        return subprocess.run(
            [self.program, *map(str, args)],
            input=input if text or isinstance(input, bytes) else input.encode(),
            text=text,
            capture_output=True,
            **self.options(**options),
        )

    def start(self, *args, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            [self.program, *map(str, args)], **self.options(**{**pipes, **options})
        )

    def result(self, command, *args, **options):
        """The result object of `hutch COMMAND --json ARGS`."""
        done = self(command, "--json", *args, **options)
        assert done.stdout.startswith("{"), done.stderr
        result = json.loads(done.stdout)
        assert done.returncode == result["exit_code"], done.stderr
        return result

    def python(self, code, *flags, **options):
        return self.result("run", *flags, "-c", code, **options)

    def bash(self, code, *flags, **options):
        return self.result("run", "-l", "bash", *flags, "-c", code, **options)

    def audit(self):
        *lines, _being_written = (self.state / "audit.jsonl").read_bytes().split(b"\n")
        return [json.loads(line) for line in lines]


def output_of(result):
    """The stdout of a run that must have succeeded."""
    assert result["status"] == "success", result
    return result["stdout"]
