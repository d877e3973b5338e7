"""No interpreter can be saved on arm64. Only the guest of test_arm64.py runs this."""

from support.hutch import output_of
from support.server import Server
from support.snapshots import Box


def test_a_warm_run_starts_cold_and_says_why(hutch):
    result = hutch.python("print(6 * 7)", "--warm")
    assert (output_of(result), "x86-64" in result["hint"]) == ("42\n", True)


def test_a_fork_has_the_files_and_says_that_it_has_no_variables(hutch):
    with Server(hutch) as server:
        parent = Box(server)
        parent("x = open('file', 'w').write('kept')")
        reply = parent.post("fork", 201)
        assert (reply["variables"], "x86-64" in reply["reason"]) == (False, True)
        result = Box(server, reply["sandboxes"][0]["id"]).run("print(open('file').read())")
        assert (output_of(result), result["state_lost"]) == ("kept\n", True)
