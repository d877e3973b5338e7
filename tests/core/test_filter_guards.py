"""Calls that the filter must refuse before the kernel sees them. None has a valid argument."""

import errno
import platform

import pytest
from support.hutch import output_of

SECCOMP = {"x86_64": 317, "aarch64": 277}[platform.machine()]
SET_MODE_FILTER, NEW_LISTENER = 1, 8
PRELUDE = "import ctypes\nlibc = ctypes.CDLL(None, use_errno=True)\n"


def errors_of(hutch, calls, *flags):
    code = "".join(f"assert libc.{call} < 0; print(ctypes.get_errno())\n" for call in calls)
    return [int(line) for line in output_of(hutch.python(PRELUDE + code, *flags)).split()]


@pytest.mark.parametrize("flag", ["--no-debug", "--debug"])
def test_the_code_can_add_a_filter_but_no_listener(hutch, flag):
    """The kernel would complain of the missing program first, so EBUSY is the filter's."""
    calls = [f"syscall({SECCOMP}, {SET_MODE_FILTER}, {flags}, None)" for flags in (0, NEW_LISTENER)]
    assert errors_of(hutch, calls, flag) == [errno.EFAULT, errno.EBUSY]


def test_an_ip_socket_does_not_become_a_packet_socket(hutch):
    raw, packet = "socket(2, 3, 1)", "socket(2, 10, 0)"
    assert errors_of(hutch, [raw, packet]) == [errno.EPERM, errno.EPROTONOSUPPORT]
