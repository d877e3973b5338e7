"""Input, output and exit status."""

import base64
import os
import subprocess
import uuid

import pytest
from support import host
from support.hutch import output_of

KEYS = [
    "id",
    "status",
    "limit",
    "exit_code",
    "signal",
    "stdout",
    "stderr",
    "stdout_dropped",
    "stderr_dropped",
    "stdout_tail",
    "stderr_tail",
    "deleted",
    "duration_ms",
    "cpu_ms",
    "memory_peak_mb",
    "files",
    "results",
    "error",
    "state_lost",
    "denials",
    "hint",
    "isolation",
]


@pytest.mark.parametrize(
    ("command", "status", "exit_code", "signal"),
    [
        (["true"], "success", 0, None),
        (["sh", "-c", "exit 137"], "error", 137, None),
        (["sh", "-c", "kill -TERM $$"], "error", 143, 15),
        (["sh", "-c", "kill -KILL $$"], "error", 137, 9),
        (["no-such-command"], "error", 127, None),
        (["/etc/passwd"], "error", 126, None),
    ],
)
def test_exit_status_is_the_same_with_and_without_json(hutch, command, status, exit_code, signal):
    result = hutch.result("exec", "--", *command)
    assert (result["status"], result["exit_code"], result["signal"]) == (status, exit_code, signal)
    assert set(result) >= set(KEYS)
    assert hutch("exec", "--", *command).returncode == exit_code


def test_output_is_byte_exact(hutch):
    script = r"printf 'x\n\ny\0\377'; printf 'e\r\n' >&2"
    done = hutch("exec", "--", "sh", "-c", script, text=False)
    assert (done.stdout, done.stderr) == (b"x\n\ny\0\xff", b"e\r\n")
    result = hutch.result("exec", "--", "sh", "-c", script)
    assert result["stdout"] == "x\n\ny\0\ufffd"
    assert base64.b64decode(result["stdout_base64"]) == done.stdout
    assert "stderr_base64" not in result


def test_no_character_is_split(hutch):
    code = 'print("€" * 50000)'
    assert hutch("run", "-c", code).stdout == "€" * 50000 + "\n"
    result = hutch.python(code, "--output-limit", "1000")
    assert (result["stdout"], result["stdout_dropped"]) == ("€" * 333, 150001 - 999)
    assert "stdout_base64" not in result


def test_streaming_is_uncapped_unless_asked(hutch):
    command = ["--", "head", "-c", "3000000", "/dev/zero"]
    assert len(hutch("exec", *command).stdout) == 3000000
    capped = hutch("exec", "--output-limit", "10", *command)
    assert (len(capped.stdout), capped.returncode) == (10, 0)
    assert "--output-limit" in capped.stderr


def test_a_capped_stream_splits_no_character(hutch):
    assert hutch("run", "--output-limit", "10", "-c", 'print("€" * 9)').stdout == "€" * 3


@pytest.mark.parametrize("flags", [[], ["--output-limit", "30000000"]], ids=["spliced", "counted"])
def test_a_large_input_passes_through(any_hutch, flags):
    data = os.urandom(20_000_000)
    assert any_hutch("exec", *flags, "--", "cat", input=data, text=False).stdout == data


def test_the_code_never_holds_the_callers_own_pipes(hutch):
    command = ["exec", "--", "stat", "-Lc", "%i", "/dev/stdin", "/dev/stdout"]
    with hutch.start(*command, stdin=subprocess.PIPE) as process:
        ours = {os.fstat(pipe.fileno()).st_ino for pipe in (process.stdin, process.stdout)}
        theirs = set(map(int, process.stdout.read().split()))
    assert len(theirs) == 2
    assert not ours & theirs


def test_input_and_output_may_be_files(hutch):
    data = "abc" * 1_000_000
    with open(hutch.write("in", data)) as source, open(hutch.dir / "out", "w") as sink:
        assert hutch.start("exec", "--", "cat", stdin=source, stdout=sink, stderr=None).wait() == 0
    assert (hutch.dir / "out").read_text() == data


def test_no_input_is_the_end_of_the_file(hutch):
    assert "EOFError" in hutch.python("input()")["stderr"]


def test_unread_input_is_no_obstacle(hutch):
    assert hutch("exec", "--", "echo", "ok", input="x" * 5_000_000).stdout == "ok\n"


def test_a_conversation_works_line_by_line(hutch):
    with hutch.start("exec", "--", "cat", stdin=subprocess.PIPE, bufsize=0) as process:
        for line in (b"one\n", b"two\n"):
            process.stdin.write(line)
            assert process.stdout.readline() == line
    assert process.returncode == 0


def test_code_can_come_from_standard_input(hutch):
    assert hutch("run", "-", "--", "a", input="import sys; print(sys.argv[1:])").stdout == "['a']\n"


def test_dev_stdout_can_be_reopened(any_hutch):
    done = any_hutch("exec", "--", "sh", "-c", "cat /dev/stdin >/dev/stdout", input="x")
    assert (done.stdout, done.stderr) == ("x", "")


def test_a_reader_that_leaves_ends_the_run(hutch):
    with hutch.start("exec", "--", "yes") as process:
        assert process.stdout.read(4) == b"y\ny\n"
        process.stdout.close()
        assert process.wait() == 141


def test_a_reader_that_stalls_does_not_stop_the_clock(hutch):
    marker = uuid.uuid4().hex
    with hutch.start("exec", "--timeout", "1", "--", "yes", marker) as process:
        assert process.stdout.readline() == f"{marker}\n".encode()
        host.wait_until(lambda: host.processes_with(marker) == [process.pid])
        process.stdout.read()
        assert process.wait() == 124


def test_a_full_disk_on_the_host_is_reported(hutch):
    with open("/dev/full", "w") as full, hutch.start("exec", "--", "echo", stdout=full) as process:
        assert b"No space left" in process.stderr.read()
        assert process.wait() == 125


def test_hints_cannot_steer_the_terminal(hutch):
    said = hutch("exec", "--", "a\x1b[2Jb").stderr
    assert said.startswith("hutch: a\\x1b[2Jb: command not found.") and "\x1b" not in said


def test_the_working_folder_can_be_chosen(hutch):
    assert output_of(hutch.result("exec", "--cwd", "/tmp", "--", "pwd")) == "/tmp\n"
    missing = hutch("exec", "--cwd", "/nowhere", "--", "pwd")
    assert (missing.returncode, "/nowhere" in missing.stderr) == (125, True)
    assert hutch.result("exec", "--cwd", "/nowhere", "--", "pwd")["status"] == "error"


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["rn"], 'did you mean "run"'),
        (["run"], "nothing to run"),
        (["exec"], "nothing to run"),
        (["run", "missing.py"], "missing.py: No such file"),
        (["run", "."], "Is a directory"),
        (["run", "-c", "1", "extra"], "arguments go after --"),
        (["run", "--memroy", "1", "-c", "1"], "--memory"),
        (["run", "-l", "cobol", "-c", "1"], "cobol"),
        (["run", "--file", "missing", "-c", "1"], "missing: No such file"),
        (["run", "--file", "/dev/null", "-c", "1"], "neither a regular file"),
        (["run", "--file", "/etc/passwd:../x", "-c", "1"], "outside /workspace"),
        (["run", "--file", "/etc/passwd:x", "--file", "/etc/group:x", "-c", "1"], "two files"),
        (["run", "--out", "/etc/passwd", "-c", "1"], "Not a directory"),
        (["run", "--mount", "missing", "-c", "1"], "missing"),
    ],
)
def test_bad_usage_names_its_cause(hutch, args, cause):
    done = hutch(*args)
    assert (done.returncode, done.stdout) == (125, "")
    assert cause in done.stderr
