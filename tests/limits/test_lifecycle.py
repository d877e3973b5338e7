"""However a run ends, nothing of it is left."""

import contextlib
import json
import os
import secrets
import signal
from pathlib import Path

import pytest
from support import cgroups, host
from support.hutch import output_of


@pytest.fixture
def nap():
    """A length of sleep by which the test's own processes can be told from all others."""
    return f"300.{secrets.randbelow(10**12):012}"


def sleepers(nap):
    return host.processes_with(f"sleep\0{nap}")


@contextlib.contextmanager
def running(hutch, code, nap, count, *flags):
    """hutch, once `count` processes of the Bash `code` are asleep for $NAP."""
    flags = ("--json", "--timeout", 170, "--env", f"NAP={nap}", *flags)
    with hutch.start("run", "-l", "bash", *flags, "-c", code) as process:
        try:
            host.wait_until(lambda: len(sleepers(nap)) == count or process.poll() is not None)
            assert process.poll() is None, process.communicate()
            yield process
        finally:
            process.kill()


def stop(process, how=signal.SIGTERM):
    process.send_signal(how)
    return json.loads(process.communicate()[0])


def limit_group_of(hutch, nap):
    """Empty where there is only the watchdog."""
    group = cgroups.limit_group_of(sleepers(nap)[0])
    assert bool(group) == (hutch.result("exec", "--", "true")["isolation"]["limits"] != "watchdog")
    return group


def test_a_run_ends_with_its_main_process(any_hutch, nap):
    assert output_of(any_hutch.bash(f"sleep {nap} & echo ok")) == "ok\n"
    assert not sleepers(nap)


@pytest.mark.parametrize("how", [signal.SIGHUP, signal.SIGINT, signal.SIGTERM])
def test_cancelling_ends_every_descendant(any_hutch, nap, how):
    code = "trap '' INT TERM HUP; (setsid sleep $NAP &); sleep $NAP & sleep $NAP"
    with running(any_hutch, code, nap, 3) as process:
        group = limit_group_of(any_hutch, nap)
        assert stop(process, how)["status"] == "cancelled"
    assert not sleepers(nap)
    # A scope is systemd's to remove, in its own time.
    host.wait_until(lambda: not any(path.exists() for path in group.values()))


def test_busy_loops_at_a_small_share_can_be_cancelled(any_hutch, nap):
    code = "sleep $NAP & read -r _ < <(sleep 0.2); for i in {1..8}; do while :; do :; done & done; "
    with running(any_hutch, code + "sleep $NAP", nap, 2, "--cpus", 0.2) as process:
        assert stop(process)["status"] == "cancelled"
    assert not host.processes_with(f"NAP={nap}") + sleepers(nap)


def test_sigkill_of_hutch_leaves_nothing_and_the_next_start_sweeps(any_hutch, nap):
    with running(any_hutch, "(setsid sleep $NAP &); sleep $NAP", nap, 2) as process:
        group = limit_group_of(any_hutch, nap)
        sandbox_root = os.stat(f"/proc/{sleepers(nap)[0]}/root").st_dev
        process.kill()
    host.wait_until(lambda: not sleepers(nap))
    device = f" {os.major(sandbox_root)}:{os.minor(sandbox_root)} "
    assert device not in Path("/proc/self/mountinfo").read_text()

    def swept():
        any_hutch("exec", "--", "true")
        return not any(path.exists() for path in group.values())

    host.wait_until(swept)


def test_the_sweep_spares_what_is_not_abandoned(root_hutch, nap):
    with running(root_hutch, "sleep $NAP", nap, 1) as process:
        group = limit_group_of(root_hutch, nap)["pids"]
        owner = group.name.split("-")[1]
        # As a group is between its making and its first process; and somebody else's.
        empty = [group.with_name(f"hutch-{owner}-empty"), group.with_name(f"hutch-tests-{nap}")]
        try:
            for path in empty:
                path.mkdir()
            assert root_hutch("exec", "--", "true").returncode == 0
            assert all(path.exists() for path in empty)
        finally:
            for path in empty:
                path.rmdir()
        stop(process)


def test_a_cage_has_the_policys_limits_and_no_swap(root_hutch, nap):
    flags = ("--memory", 64, "--processes", 9, "--cpus", 0.5)
    with running(root_hutch, "sleep $NAP", nap, 1, *flags) as process:
        group = limit_group_of(root_hutch, nap)

        def read(file):
            return (group[file.split(".")[0]] / file).read_text().strip()

        assert read("pids.max") == "10"  # with hutch-init
        if (group["memory"] / "memory.max").exists():
            assert (read("memory.max"), read("memory.swap.max")) == (str(64 << 20), "0")
            assert read("cpu.max") == "50000 100000"
            assert group["memory"].parent in (
                cgroups.folders_of(process.pid)["memory"],
                cgroups.folders_of(process.pid)["memory"].parent,
            )
        else:
            assert read("memory.limit_in_bytes") == str(64 << 20)
            if (group["memory"] / "memory.memsw.limit_in_bytes").exists():
                assert read("memory.memsw.limit_in_bytes") == str(64 << 20)
            else:
                assert read("memory.swappiness") == "0"
            assert read("cpu.cfs_quota_us") == "50000"
            parents = {name: path.parent for name, path in group.items()}
            assert parents == cgroups.folders_of(process.pid)
        stop(process)


def test_one_sandboxs_kill_spares_its_neighbour(any_hutch, nap):
    with running(any_hutch, "sleep $NAP", nap, 1) as process:
        greedy = any_hutch.python(
            "import time; b = b'x' * (1 << 28); time.sleep(99)", "--memory", 32
        )
        assert greedy["limit"] == "memory"
        assert sleepers(nap)
        result = stop(process)
    assert (result["status"], result["limit"]) == ("cancelled", None)
