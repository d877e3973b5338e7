"""A refused call's hint names what was refused, and a memory kill's names what held the memory."""

import pytest
from support.hutch import output_of

NETLINK_DIAG = "import socket; socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, 4)"


@pytest.mark.parametrize(
    ("code", "call", "named"),
    [
        (NETLINK_DIAG, "socket", "NETLINK_SOCK_DIAG"),
        ("import socket; socket.socket(socket.AF_PACKET, socket.SOCK_RAW)", "socket", "AF_PACKET"),
        ("import fcntl, termios; fcntl.ioctl(0, termios.TIOCSTI, b'x')", "ioctl", "TIOCSTI"),
        ("import os; os.system('unshare -Un true')", "unshare", "CLONE_NEWUSER|CLONE_NEWNET"),
        ("import os, stat; os.mknod('d', stat.S_IFCHR)", "mknodat", "a device file"),
    ],
)
def test_the_argument_is_named(run, code, call, named):
    result = run(code, language="python")
    assert result["denials"] == [{"kind": "syscall", "target": call}]
    assert named in result["hint"] and "system call" not in result["hint"]


def test_ss(run):
    assert "NETLINK_SOCK_DIAG" in run("ss -ltn")["hint"]


def test_each_family_is_named(run):
    hint = run("ss -ltn; python3 -c 'import socket; socket.socket(17, 3)'")["hint"]
    assert "NETLINK_SOCK_DIAG" in hint and "AF_PACKET" in hint


def test_each_call_to_a_sandbox_hears_of_its_own(server):
    box = server.create()
    for _ in range(2):
        assert "NETLINK_SOCK_DIAG" in server.run(NETLINK_DIAG, box)["hint"]
        assert "NETLINK_SOCK_DIAG" in server.run(None, box, command=["ss", "-ltn"])["hint"]
    assert server.run("1", box)["hint"] is None


FILL = "mkdir d; for ((i = 0; i < 9000; i++)); do echo > d/$i; done"
HOLD = "import time; b = b'x' * ({} << 20); time.sleep(20)"


def test_files_that_hold_the_memory(root_hutch, server):
    box = server.create(policy={"memory_mb": 80, "timeout_s": 120})
    assert "files hold" not in server.run(HOLD.format(200), box)["hint"]
    output_of(server.run(None, box, command=["bash", "-c", FILL]))
    once = root_hutch.bash(f'{FILL}; python3 -c "{HOLD.format(60)}"', "--memory=80")
    for result in (server.run(HOLD.format(60), box), once):
        assert result["limit"] == "memory" and "files hold 4" in result["hint"]
