"""`debug`: real debuggers work with it and not without, and it opens nothing else."""

import json

import pytest
from support.hutch import output_of
from support.pools import Pooled
from support.server import Server

PROGRAM = """
#include <stdio.h>
#include <stdlib.h>
void *volatile kept;
int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++)
        kept = malloc(24), kept = malloc(24), kept = NULL;
    puts("hello");
}
"""
STRACE = "strace -f -e trace=execve sh -c /bin/true"
PTRACE = """
import ctypes, os, signal
libc = ctypes.CDLL(None, use_errno=True)
TRACEME, CONT, SEIZE, AT_EXIT = 0, 7, 0x4206, 0x40
def ptrace(*args):
    return libc.ptrace(*map(ctypes.c_long, args)) == 0
"""
# The parent outlives the child and sees it off, so this ends even if both calls succeed.
EACH_OTHER = """
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
go, tell = os.pipe()
child = os.fork()
if child == 0:
    os.read(go, 1)
    print(ptrace(SEIZE, os.getppid(), 0, AT_EXIT), ptrace(SEIZE, os.getppid(), 0, 0), flush=True)
    os._exit(0)
print(ptrace(SEIZE, child, 0, AT_EXIT), flush=True)
os.write(tell, b"x")
while os.WIFSTOPPED(os.waitpid(child, 0)[1]):
    ptrace(CONT, child, 0, 0)
"""


def compiled(hutch, options, script, *flags):
    hutch.write("a.c", PROGRAM)
    return hutch.bash(f"gcc -g {options} a.c && {script}", "--file=a.c", "--timeout=120", *flags)


def test_gdb_stops_at_a_breakpoint(any_hutch):
    script = "gdb -q -batch -ex 'break main' -ex run -ex 'print argc' --args ./a.out x"
    result = compiled(any_hutch, "", script, "--preset=work")
    assert output_of(result).endswith("$1 = 2\n")
    assert "randomization" not in result["stderr"]


def test_a_sanitized_program_runs_and_its_leaks_are_found_with_debug(hutch):
    assert output_of(compiled(hutch, "-fsanitize=address", "./a.out")) == "hello\n"
    result = compiled(hutch, "-fsanitize=address", "./a.out && ./a.out leak", "--debug")
    assert result["stdout"].startswith("hello\n")
    assert "LeakSanitizer: detected memory leaks" in result["stderr"]


def test_a_sanitized_program_runs_under_the_preset_on_every_backend(box):
    box.hutch.write("a.c", PROGRAM)
    script = "gcc -fsanitize=address a.c && ./a.out"
    assert output_of(box.bash(script, "--file=a.c", "--preset=work", "--memory=512")) == "hello\n"


def test_without_it_the_hint_names_it(hutch):
    result = hutch.bash(STRACE)
    assert result["status"] == "error"
    assert "debug" in result["hint"]


def test_on_every_backend(box):
    given, preset = box.bash(STRACE, "--debug"), box.bash(STRACE, "--preset=work", "--memory=512")
    if box.name in ("gvisor", "docker-runsc"):
        assert "debug needs a Linux kernel" in given["hint"]
        assert "Operation not permitted" in preset["stderr"]
    else:
        for result in given, preset:
            assert (result["status"], result["denials"]) == ("success", [])
            assert 'execve("/bin/true"' in result["stderr"]


def test_a_stop_is_not_taken_for_an_exit(hutch):
    code = PTRACE + "assert ptrace(TRACEME, 0, 0, 0); os.execv('/bin/echo', ['echo', 'ran'])"
    assert output_of(hutch.python(code, "--debug")) == "ran\n"


def test_processes_cannot_hold_each_other_at_their_exits(hutch):
    assert output_of(hutch.python(PTRACE + EACH_OTHER, "--debug")) == "True\nFalse True\n"


def test_a_pool_forks_from_no_template(any_hutch):
    code = PTRACE + f"print(ptrace(SEIZE, 1, 0, 0), os.system('{STRACE}'))"
    with Pooled(any_hutch, "--debug") as server:
        assert output_of(server.hit(code)) == "False 0\n"
        assert not server.templates()


def test_verify(any_hutch):
    done = any_hutch("verify", "--json", "--debug")
    probes = json.loads(done.stdout)["probes"]
    assert [probe for probe in probes if probe["verdict"] == "failed"] == []
    assert {
        "a child can be traced, and init cannot",
        "a call that a tracer changes is filtered",
        "a call that a tracer changes for a filter is filtered again",
    } <= {probe["name"] for probe in probes}


@pytest.mark.parametrize(("most", "status"), [({}, 403), ({"debug": True}, 200)])
def test_a_request_has_it_only_within_max(hutch, most, status):
    with Server(hutch, config={"max": most}) as server:
        body = {"code": STRACE, "language": "bash", "policy": {"debug": True}}
        reply = server.request("POST", "/v1/run", body).expect(status)
    assert reply["exit_code"] == 0 if status == 200 else "max.debug" in str(reply)
