"""Sandboxes are spread over the host's CPUs. unit/affinity_test.c covers moving them."""

import os

from support.hutch import output_of
from support.pools import Pooled
from support.server import Server

WHERE = "grep Cpus_allowed_list /proc/self/status"
TRIES = 200


def assert_varies(ask):
    first = ask()
    assert any(ask() != first for _ in range(TRIES))


def test_separate_runs_get_different_cpus(hutch):
    assert_varies(lambda: output_of(hutch.bash(WHERE)))


def test_a_servers_sandboxes_get_different_cpus(hutch):
    with Server(hutch) as server:
        assert_varies(lambda: output_of(server.run(WHERE, language="bash")))


def test_forks_of_one_template_get_different_cpus(hutch):
    with Pooled(hutch, fork=True, min=1, max=1) as server:
        assert_varies(lambda: output_of(server.hit("import os; print(os.sched_getaffinity(0))")))


def test_the_code_stays_within_hutchs_own_cpus(hutch):
    cpu = max(os.sched_getaffinity(0))
    result = hutch.bash(WHERE, "--cpus", 2, preexec_fn=lambda: os.sched_setaffinity(0, {cpu}))
    assert output_of(result).split()[1] == str(cpu)
