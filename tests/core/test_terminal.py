"""`hutch exec` from a terminal."""

import termios

import pytest
from support.terminal import Terminal


@pytest.fixture
def terminal(any_hutch):
    opened = []

    def start(*args):
        opened.append(Terminal(any_hutch, *args))
        return opened[-1]

    yield start
    for each in opened:
        each.close()


def test_bash_is_a_usable_shell(terminal, any_hutch):
    shell = terminal("exec", "--", "bash")
    shell.type("stty size; tty; echo flags=$-\n")
    shell.expect("30 100")
    shell.expect("/dev/pts/0")
    shell.expect("flags=him")

    shell.type("sh -c 'echo sleep$((0))ing; exec sleep 100'\n")
    shell.expect("sleep0ing")
    shell.type("\x03")
    shell.expect("$ ")
    shell.type("echo status=$?\n")
    shell.expect("status=130")

    termios.tcsetwinsize(shell.master, (40, 120))
    shell.type("until stty size | grep -q ^40; do sleep 0.05; done; stty size; exit 3\n")
    shell.expect("40 120")
    assert shell.process.wait() == 3
    assert termios.tcgetattr(shell.slave) == shell.before
    assert any_hutch.audit()[0]["policy"]["timeout_s"] is None


def test_run_never_gets_the_users_terminal(terminal):
    code = "import os, sys; print([os.isatty(0), os.isatty(1)], file=sys.stderr); open('/dev/tty')"
    run = terminal("run", "-c", code)
    run.expect("[False, False]")
    run.expect("No such device or address")
    assert run.process.wait() == 1


def test_ctrl_c_ends_a_run(terminal):
    run = terminal("run", "-c", "import time; print('going'); time.sleep(100)")
    run.expect("going")
    run.type("\x03")
    assert run.process.wait() == 130
