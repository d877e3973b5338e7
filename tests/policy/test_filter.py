"""The built-in filter on a real kernel. tests/unit/filter_test.c has its every verdict."""

import errno
import json
import platform
import re
import subprocess
from pathlib import Path

import pytest
from support import debian, host
from support.hutch import output_of

PRELUDE = """
import ctypes, fcntl, os, resource, struct
libc = ctypes.CDLL(None, use_errno=True)
def attempt(function, *args):
    return ctypes.get_errno() if function(*map(ctypes.c_long, args)) == -1 else 0
"""


def outside(hutch, code):
    argv = ["/usr/bin/python3", "-c", PRELUDE + code]
    return subprocess.check_output(argv, text=True, **hutch.options())


def test_the_newer_futex_calls_and_mseal_reach_the_kernel(hutch):
    code = "print([attempt(libc.syscall, number, *[-1] * 6) for number in (454, 455, 456, 462)])"
    result = hutch.python(PRELUDE + code)
    assert output_of(result) == outside(hutch, code)
    assert result["denials"] == []


def test_address_randomisation_stays_on(hutch):
    code = "print([attempt(libc.personality, x) for x in (0xFFFFFFFF, 0x20000, 0x40000, 0)])"
    assert outside(hutch, code) == "[0, 0, 0, 0]\n"
    result = hutch.python(PRELUDE + code)
    assert json.loads(output_of(result)) == [0, 0, errno.EPERM, 0]
    assert result["denials"] == [{"kind": "syscall", "target": "personality"}]


RESERVE = """
resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
def keep_size(fd):
    attempt(libc.fallocate, fd, 1, 0, 4 << 20)
def by_ioctl(request):
    space = ctypes.create_string_buffer(struct.pack("hhqq24x", 0, 0, 0, 4 << 20))
    return lambda fd: attempt(libc.ioctl, fd, request, ctypes.addressof(space))
def plainly(fd):
    attempt(libc.fallocate, fd, 0, 0, 1 << 20)
def with_a_hole(fd):
    plainly(fd)
    attempt(libc.fallocate, fd, 3, 0, 1 << 20)
for reserve in keep_size, by_ioctl(0x40305828), by_ioctl(0x4030582A), plainly, with_a_hole:
    fd = os.open(".", os.O_TMPFILE | os.O_RDWR)
    reserve(fd)
    print(os.fstat(fd).st_blocks >> 11, end=" ")
"""


def test_no_space_is_reserved_past_the_limit_on_a_files_size(hutch):
    assert outside(hutch, RESERVE) == "4 4 4 1 0 "
    result = hutch.python(PRELUDE + RESERVE, "--mount", ".:/workspace:rw")
    assert output_of(result) == "0 0 0 1 0 "


def test_the_table_agrees_with_the_kernels_headers():
    table = (host.ROOT / "src/confine/seccomp/table.c").read_text()
    column = 1 if platform.machine() == "x86_64" else 2
    ours = {row[0]: row[column] for row in re.findall(r'\{"(\w+)", (\w+), (\w+)\}', table)}
    source = "#include <asm/unistd.h>\n"
    macros = subprocess.check_output(["cc", "-dM", "-E", "-"], input=source, text=True)
    theirs = dict(re.findall(r"#define __NR_(\w+) (\d+)\n", macros))
    newest = max(int(number) for number in ours.values() if number != "NONE")
    markers = {"syscalls", "arch_specific_syscall"}
    known = {name: at for name, at in theirs.items() if int(at) <= newest and name not in markers}
    assert len(known) > 250
    assert known.items() <= ours.items()


@pytest.mark.slow
def test_profiles_compile_alike_under_a_newer_libseccomp(hutch):
    def install(folder):
        debian.conda_install(folder / "env", "libseccomp=2.6")

    libraries = str(debian.cached("libseccomp-2.6", install) / "env/lib")
    newer = {"LD_LIBRARY_PATH": libraries}
    compiler = hutch.program.with_name("hutch-seccomp")
    assert libraries in subprocess.check_output(["/usr/bin/ldd", compiler], text=True, env=newer)
    seeds = (host.ROOT / "fuzz/corpus/seccomp").iterdir()
    for path in [Path("/usr/share/containers/seccomp.json"), *seeds]:
        filters = [
            subprocess.check_output([compiler], input=path.read_bytes(), **hutch.options(env))
            for env in ({}, newer)
        ]
        assert filters[0] == filters[1], path
