"""What is particular to an ordinary user's own engine. Only the guest of test_rootless.py runs
this, with two more names for /dev/null: one that is the user's, and one for a group of theirs."""

import json
import os
import stat
from pathlib import Path

import pytest
from support.devices import describe, node
from support.hutch import output_of
from support.server import Server

MOUNT = "--mount=project:/p:rw"


@pytest.fixture(params=["docker", "podman"])
def box(request, hutch, make_box):
    hutch.mkdir("project").chmod(0o700)
    return make_box(request.param, hutch)


def test_the_code_writes_a_mount_as_the_caller(box):
    code = "id -un; grep -c 'Cap.*:\t0*$' /proc/self/status; touch /p/made"
    assert output_of(box.bash(code, MOUNT)) == "user\n5\n"
    assert (box.hutch.dir / "project/made").stat().st_uid == os.geteuid()


def test_dev_is_no_scratch_space(box):
    code = """for path in /dev/null /dev/shm/new /dev/new; do echo 2>&- >$path && echo $path; done
        rm /dev/ptmx 2>&-; python3 -c 'import pty; pty.openpty()'"""
    assert output_of(box.bash(code, MOUNT)) == "/dev/null\n/dev/shm/new\n"


def test_verify_holds_beside_a_mount(box):
    done = box.hutch("verify", "--json", *box.flags, MOUNT)
    probes = json.loads(done.stdout)["probes"]
    assert [probe for probe in probes if probe["verdict"] == "failed"] == []
    assert sum(probe["verdict"] == "held" for probe in probes) >= 60


def test_few_processes_beside_a_mount(box):
    assert output_of(box.bash("true", MOUNT, "--processes=15")) == ""
    result = box.bash("true", MOUNT, "--processes=14")
    assert "15 or more" in result["hint"] if box.name == "docker" else output_of(result) == ""


def test_a_fork_has_a_file_that_the_code_closed(box):
    with Server(box.hutch, *box.flags, MOUNT, config={"pools": []}) as server:
        first = server.create()
        output_of(server.run("echo kept >f; chmod 0 f", first, language="bash"))
        (copy,) = server.request("POST", f"/v1/sandboxes/{first}/fork", {}).json["sandboxes"]
        assert output_of(server.run("chmod 600 f; cat f", copy["id"], language="bash")) == "kept\n"


def test_the_callers_device_keeps_its_mode(box):
    describe(box.hutch, {"0": node("/dev/acme0", "/dev/testers")})
    result = box.bash("echo >/dev/acme0 && echo open; chmod 666 /dev/acme0", "--gpu=0")
    assert (result["stdout"], stat.S_IMODE(Path("/dev/testers").stat().st_mode)) == (
        "open\n",
        0o600,
    )


def test_a_groups_device_is_refused(box):
    describe(box.hutch, {"0": node("/dev/acme0", "/dev/groups")})
    assert "does not pass on your groups" in box.bash("true", "--gpu=0")["hint"]
