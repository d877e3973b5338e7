"""`hutch run` exits before its sandbox is torn down, and a child finishes the job.

Sanitized builds wait instead, so these use the optimised one.
"""

import json
import os
import subprocess
from pathlib import Path

import pytest
from support import cgroups, host, leftovers
from support.hutch import Hutch

SUBREAPER = (Path(__file__).parent / "subreaper.py").read_text()
IN_HOST_PID_NAMESPACE = os.stat("/proc/self/ns/pid").st_ino == 0xEFFFFFFC
needs_root = pytest.mark.skipif(
    not host.IS_ROOT, reason="needs root; run `sudo ./dev test` to cover it"
)


def run_and_collect(hutch, *before):
    """What subreaper.py saw of one run, and the cgroups that the run had."""
    code = "echo up; read line; echo last words; exit 7"
    command = [hutch.program, "exec", "--", "sh", "-c", code]
    with subprocess.Popen(
        [*before, "python3", "-c", SUBREAPER, *command],
        **hutch.options(stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True),
    ) as process:
        assert process.stdout.readline() == "up\n"
        folders = [
            folder
            for pid in leftovers.descendants_of(process.pid)
            for folder in cgroups.limit_group_of(pid).values()
        ]
        *output, seen = process.communicate("\n", timeout=60)[0].splitlines()
    assert output == ["last words"]
    return json.loads(seen), folders


@pytest.mark.skipif(not IN_HOST_PID_NAMESPACE, reason="in a container hutch never exits early")
@pytest.mark.parametrize(
    "uid", [pytest.param(0, marks=needs_root), host.ORDINARY_UID], ids=["root", "user"]
)
def test_an_orphan_finishes_the_teardown_and_exits_cleanly(release_dir, uid):
    with Hutch(release_dir, uid) as hutch:
        seen, folders = run_and_collect(hutch)
    assert seen["status"] == 7
    assert [status for name, status in seen["orphans"] if name == "hutch"] == [0]
    assert folders or uid != 0
    assert not any(folder.exists() for folder in folders)


@needs_root
def test_in_a_container_hutch_waits_and_leaves_no_orphan(release_hutch):
    seen, folders = run_and_collect(release_hutch, "unshare", "--pid", "--fork", "--mount-proc")
    assert seen == {"status": 7, "orphans": []}
    assert folders
    assert not any(folder.exists() for folder in folders)
