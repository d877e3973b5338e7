"""A run's timeout holds while the event loop does nothing, as when the server is stopped."""

import contextlib
import os
import secrets
import signal
from pathlib import Path

import pytest
from support import host
from support.hutch import output_of
from support.pools import Pooled
from support.server import Server, finish

TIMEOUT_S = 2


def state_of(name):
    """The kernel's letter for the process of that name, or None."""
    # Not glob(), which can raise ProcessLookupError when a process ends.
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            line = Path(f"/proc/{pid}/stat").read_text(errors="replace")
            _, found, rest = line.partition(f"({name}) ")
            if found:
                return rest[0]
    return None


def run_while_stopped(server, path, ends_as):
    name = secrets.token_hex(6)
    code = f"import ctypes, time; ctypes.CDLL(None).prctl(15, b'{name}'); time.sleep(60)"
    connection = server.send("POST", path, {"code": code, "policy": {"timeout_s": TIMEOUT_S}})
    host.wait_until(lambda: state_of(name))
    os.kill(server.process.pid, signal.SIGSTOP)
    try:
        host.wait_until(lambda: state_of(name) == ends_as)
    finally:
        os.kill(server.process.pid, signal.SIGCONT)
    return finish(connection).expect(200)


@pytest.mark.parametrize("pooled", [False, True])
def test_a_program_is_killed(hutch, pooled):
    with Pooled(hutch) if pooled else Server(hutch, config={"pools": []}) as server:
        if pooled:
            server.wait_until_ready()
        result = run_while_stopped(server, "/v1/run", None)
        assert (result["status"], result["exit_code"]) == ("timeout", 124)


def test_an_interpreter_is_frozen_and_keeps_its_variables(hutch):
    with Server(hutch, config={"pools": []}) as server:
        sandbox = server.create()
        server.run("kept = 1", sandbox)
        result = run_while_stopped(server, f"/v1/sandboxes/{sandbox}/run", "T")
        assert (result["status"], result["state_lost"]) == ("timeout", False)
        assert output_of(server.run("print(kept)", sandbox)) == "1\n"
