"""Compiles client.test.ts against the packed SDK's types, and runs it."""

import os
import shutil
import subprocess
from pathlib import Path

from support import host


def test_the_packed_sdk(node_project, served, hutch):
    source = shutil.copy(Path(__file__).with_name("client.test.ts"), node_project)
    flags = [
        "--strict",
        "--skipLibCheck",
        "--target",
        "es2022",
        "--module",
        "nodenext",
        "--types",
        "node",
    ]
    subprocess.run(
        [host.ROOT / "node_modules/.bin/tsc", *flags, source], cwd=node_project, check=True
    )
    done = subprocess.run(
        ["node", "--test-reporter=tap", "client.test.js"],
        cwd=node_project,
        env={**hutch.env, "PATH": os.environ["PATH"], "HUTCH_BIN": hutch.program, **served},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "# pass 14\n" in done.stdout, done.stdout + done.stderr
