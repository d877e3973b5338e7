"""Profiles in Docker's format, on harmless calls in a real sandbox."""

import errno
import json
import platform
from pathlib import Path

import pytest
from support.hutch import output_of

ARCH = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
# Podman's and Docker's stock profile, from golang-github-containers-common.
STOCK_PROFILE = Path("/usr/share/containers/seccomp.json")
PROBE = """
import os
for mode in 0o700, 0o750, 0o755:
    try:
        os.mkdir(str(mode), mode, dir_fd=os.open(".", os.O_RDONLY))
        print(0)
    except OSError as error:
        print(error.errno)
"""


def profile(**rule):
    rule = {"names": ["mkdirat"], "action": "SCMP_ACT_ERRNO", **rule}
    return {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [rule]}


def mode_is(op, value, **more):
    return {"index": 2, "op": f"SCMP_CMP_{op}", "value": value, **more}


def errnos(hutch, content):
    path = hutch.write("profile.json", json.dumps(content))
    return [int(line) for line in output_of(hutch.python(PROBE, "--seccomp", path)).split()]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ({}, [1, 1, 1]),
        ({"errnoRet": 13, "args": None, "includes": {}, "comment": ""}, [13, 13, 13]),
        ({"args": [mode_is("GE", 0o750)]}, [0, 1, 1]),
        ({"args": [mode_is("MASKED_EQ", 0o077, valueTwo=0o050)]}, [0, 1, 0]),
        ({"args": [mode_is("EQ", 0o700), mode_is("EQ", 0o755)]}, [1, 0, 1]),
        ({"includes": {"arches": [ARCH], "minKernel": "4.8"}}, [1, 1, 1]),
        ({"includes": {"arches": ["s390x"]}}, [0, 0, 0]),
        ({"includes": {"minKernel": "99.0"}}, [0, 0, 0]),
        ({"includes": {"caps": ["CAP_SYS_ADMIN"]}}, [0, 0, 0]),
        ({"excludes": {"caps": ["CAP_SYS_ADMIN"]}}, [1, 1, 1]),
        ({"excludes": {"arches": [ARCH]}}, [0, 0, 0]),
    ],
)
def test_rules(hutch, rule, expected):
    assert errnos(hutch, profile(**rule)) == expected


def test_the_stock_profile_and_its_default_action(hutch):
    stock = json.loads(STOCK_PROFILE.read_text())
    assert errnos(hutch, stock) == [0, 0, 0]
    for rule in stock["syscalls"]:
        rule["names"] = [name.replace("mkdirat", "from_the_future") for name in rule["names"]]
    assert errnos(hutch, {**stock, "defaultErrnoRet": errno.EDOM}) == [errno.EDOM] * 3


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({}, "defaultAction"),
        ({"defaultAction": "SCMP_ACT_TRACE"}, "supervisor"),
        (profile(action="SCMP_ACT_NOTIFY"), "supervisor"),
        (profile(action="deny"), "SCMP_ACT_ERRNO"),
        (profile(names=["mkdri"]), '"mkdri" is unknown'),
        (profile(names="mkdir"), "expected a list"),
        (profile(arg=[]), 'did you mean "args"'),
        (profile(args=[{"index": 6, "op": "SCMP_CMP_EQ"}]), "item 1: args: index"),
        (profile(includes={"minKernel": "new"}), "minKernel"),
    ],
)
def test_bad_profiles(hutch, content, cause):
    done = hutch("run", "--seccomp", hutch.write("profile.json", json.dumps(content)), "-c", "1")
    assert done.returncode == 125
    assert "profile.json" in done.stderr and cause in done.stderr


def test_a_call_is_known_whatever_libseccomp_knows(hutch):
    mseal = "import ctypes as c; c.CDLL(None, use_errno=True).syscall(462, 1, 1, 1); "
    names = ["mseal", "listns", "socketcall", "riscv_hwprobe"]
    path = hutch.write("profile.json", json.dumps(profile(names=names, errnoRet=errno.EDOM)))
    result = hutch.python(mseal + "print(c.get_errno())", "--seccomp", path)
    assert output_of(result) == f"{errno.EDOM}\n"
