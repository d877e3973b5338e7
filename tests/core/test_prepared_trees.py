"""Files that are the same in many sandboxes come from folders that were written earlier."""

import os

from support.hutch import output_of

LOOK = """cat /sys/fs/cgroup/memory.max; readlink /var/tmp
touch /var/x /sys/x /opt/hutch/lib/x 2>&1 | wc -l"""


def test_each_limit_has_its_own_and_none_can_be_written(any_hutch):
    del any_hutch.env["HUTCH_CACHE_DIR"]
    for megabytes in 100, 101, 100:
        result = any_hutch.bash(LOOK, "--memory", megabytes, preexec_fn=lambda: os.umask(0o77))
        assert output_of(result) == f"{megabytes << 20}\n../tmp\n3\n"
    assert "/trees/" in output_of(any_hutch.bash("grep ' /sys ' /proc/self/mountinfo"))


def test_a_mount_may_go_inside_one(hutch):
    hutch.write("data/f", "mine\n")
    result = hutch.bash("cat /var/data/f; readlink /var/tmp", "--mount=data:/var/data")
    assert output_of(result) == "mine\n../tmp\n"
