"""`hutch verify` holds on a sound sandbox, and fails where a layer has been taken out."""

import json
import shutil
import subprocess

import pytest
from support import host, machine
from support.hutch import Hutch

BOUNDARIES = {"kernel", "filesystem", "network", "credentials", "lifecycle", "limits"}
READ, WRITE, EXISTS = (
    f"a host file {x}" for x in ("cannot be read", "cannot be written", "does not exist")
)
LANDLOCK = "Landlock closes a file that the mounts show"
ROOTS_POWERS = {
    "root holds only the capabilities to own files and processes",
    "root can gain no other capability",
    "root cannot look at init's descriptors",
    "root cannot see where init's memory is",
    "root cannot slow init down",
}
ADMINISTRATION = {"root cannot administer the system", "root cannot reconfigure the network"}
ROOTS_REACH = {
    "root is not the host's root",
    "root cannot change /dev",
    "root cannot change /opt/hutch",
}


def named(report, verdict):
    return {probe["name"] for probe in report["probes"] if probe["verdict"] == verdict}


def test_it_holds(any_hutch):
    done = any_hutch("verify", "--json")
    report = json.loads(done.stdout)
    assert (named(report, "failed"), done.returncode) == (set(), 0)
    assert len(named(report, "held")) >= 60
    assert {probe["boundary"] for probe in report["probes"]} == BOUNDARIES
    if not report["isolation"]["cpu_limit"]:
        assert "a busy loop gets only its share of a CPU" in named(report, "not_enforced")


def test_it_probes_the_users_own_policy(hutch):
    hutch.mkdir("data")
    flags = "--mount data:/data --commands safe --no-workspace-exec --timeout none --memory 100"
    done = hutch("verify", *flags.split(), "--allow", "*")
    rows = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert done.returncode == 0, done.stdout + done.stderr
    assert {
        "filesystem held the mount /data cannot be written",
        "filesystem held scratch space is noexec",
        "limits held memory stops at 100",
        "limits not enforced a run is stopped when its time is up. The policy has no timeout.",
        "network not enforced a name off the list does not resolve",
        "network held the rules refuse 169.254.169.254:80",
    } <= set(rows)


@pytest.fixture
def failures_without(root_hutch, bin_dir, tmp_path):
    def verify(*layers, as_root=False):
        shutil.copytree(bin_dir, tmp_path, dirs_exist_ok=True)
        holed = host.BUILD / "tests/verify/init-with-holes"
        (tmp_path / "hutch-init").write_text(
            f'#!/bin/sh\nHOLES={",".join(layers)} exec {holed} "$@"\n'
        )
        # A network namespace of the test's own stands for the host's.
        script = 'ip link set lo up && exec "$0" verify --json --cwd /tmp'
        with Hutch(tmp_path) as hutch:
            if as_root:
                machine.add_image(hutch).mkdir("data")
                script += " --preset machine --mount data:/data"
            argv = ["unshare", "--net", "sh", "-c", script, hutch.program]
            done = subprocess.run(argv, capture_output=True, text=True, **hutch.options())
        assert done.returncode == 1, done.stdout + done.stderr
        return named(json.loads(done.stdout), "failed")

    return verify


def test_without_seccomp(failures_without):
    failed = failures_without("seccomp")
    calls = ["mount", "ptrace", "setns", "unshare", "clone3", "keyctl", "a vsock socket"]
    assert {f"{call} is refused" for call in calls} | {"a seccomp filter is in force"} <= failed
    assert not {READ, WRITE, LANDLOCK} & failed


def test_without_dropping_privileges(failures_without):
    assert {"no capability can be gained", "no-new-privileges is set"} <= failures_without(
        "privileges"
    )


def test_the_mounts_alone_protect_the_canary(failures_without):
    failed = failures_without("landlock")
    assert LANDLOCK in failed
    assert not {READ, WRITE, EXISTS} & failed


@pytest.mark.slow
@pytest.mark.boundary
def test_landlock_alone_protects_the_canary(failures_without):
    failed = failures_without("mounts")
    assert EXISTS in failed
    assert not {READ, WRITE} & failed


@pytest.mark.slow
@pytest.mark.boundary
def test_without_either_the_canary_is_exposed(failures_without):
    failed = failures_without("mounts", "landlock")
    assert {READ, WRITE, EXISTS, "a host's socket file is out of reach"} <= failed


@pytest.mark.slow
@pytest.mark.boundary
def test_without_a_network_namespace(failures_without):
    assert {
        "the net namespace is not the host's",
        "a host's TCP port is out of reach",
        "a host's abstract socket is out of reach",
        "a name off the list does not resolve",
    } <= failures_without("network", "mounts", "landlock")


def test_without_cgroups(failures_without):
    assert {"memory stops at 512", "processes stops at 32"} <= failures_without("cgroups")


def test_it_holds_against_root(ids_hutch):
    done = machine.add_image(ids_hutch)("verify", "--json", "--preset=machine")
    report = json.loads(done.stdout)
    assert (named(report, "failed"), done.returncode) == (set(), 0)
    assert named(report, "held") >= ROOTS_POWERS | ADMINISTRATION | ROOTS_REACH
    assert LANDLOCK in named(report, "not_enforced")


def test_a_root_with_every_capability_still_owns_no_namespace(failures_without):
    failed = failures_without("privileges", "seccomp", as_root=True)
    assert failed >= ROOTS_POWERS
    assert not ADMINISTRATION & failed


def test_a_root_that_nothing_holds(failures_without):
    holes = ["privileges", "seccomp", "nesting", "ids", "read-only"]
    expected = ADMINISTRATION | ROOTS_REACH | {"the mount /data cannot be written"}
    assert expected <= failures_without(*holes, as_root=True)


def test_the_release_has_no_such_switch(release_dir):
    assert b"HOLES" in (host.BUILD / "tests/verify/init-with-holes").read_bytes()
    assert b"HOLES" not in (release_dir / "hutch-init").read_bytes()
