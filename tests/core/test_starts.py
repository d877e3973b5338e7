"""Failed starts, the audit's veto, and many runs at once."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import host, leftovers
from support.hutch import Hutch, output_of

# Stands in for hutch-init: counts its starts, and dies on the first few.
FLAKY = """#!/bin/sh
echo >> {dir}/starts
[ "$(/usr/bin/wc -l < {dir}/starts)" -gt {failures} ] || exit 1
exec {real} "$@"
"""


@pytest.fixture
def flaky(bin_dir, tmp_path):
    def make(failures):
        shutil.copy2(bin_dir / "hutch", tmp_path)
        script = FLAKY.format(dir=tmp_path, failures=failures, real=bin_dir / "hutch-init")
        (tmp_path / "hutch-init").write_text(script)
        (tmp_path / "hutch-init").chmod(0o755)
        return Hutch(tmp_path)

    return make


def test_a_failed_start_is_retried_and_the_code_runs_once(flaky, tmp_path):
    with flaky(failures=2) as hutch:
        log = hutch.mkdir("log")
        assert output_of(hutch.bash("echo ran >> /log/runs", "--mount", "log:/log:rw")) == ""
        assert (log / "runs").read_text() == "ran\n"
    assert (tmp_path / "starts").read_text() == "\n" * 3


def test_retries_come_to_an_end(flaky, tmp_path):
    with flaky(failures=100) as hutch:
        result = hutch.bash("echo ran")
    assert (result["status"], result["exit_code"], result["stdout"]) == ("sandbox_error", 125, "")
    assert result["isolation"]["seccomp"] is False
    assert (tmp_path / "starts").read_text() == "\n" * 4


def test_code_whose_sandbox_dies_is_not_run_again(hutch):
    log = hutch.mkdir("log")
    script = "echo ran >> /log/runs; echo going; sleep 100"
    with hutch.start("exec", "--mount", "log:/log:rw", "--", "sh", "-c", script) as process:
        assert process.stdout.readline() == b"going\n"
        init = subprocess.check_output(["pgrep", "-n", "-P", str(process.pid)])
        subprocess.run(["kill", "-KILL", init.strip()], check=True)
        assert process.wait() == 125
    assert (log / "runs").read_text() == "ran\n"


def test_code_that_cannot_be_audited_does_not_run(user_hutch):
    log = user_hutch.mkdir("log")
    command = ["exec", "--mount", "log:/log:rw", "--", "sh", "-c", "echo ran >> /log/runs"]
    assert user_hutch(*command).returncode == 0
    (user_hutch.state / "audit.jsonl").chmod(0o400)
    refused = user_hutch(*command)
    assert (refused.returncode, "audit.jsonl" in refused.stderr) == (125, True)
    assert (log / "runs").read_text() == "ran\n"


def test_a_run_is_audited_before_and_after_without_environment_values(hutch):
    result = hutch.python("import socket; socket.gethostbyname('a.example')", "--env", "K=hush")
    start, end = (record for record in hutch.audit() if record["type"] in ("start", "end"))
    assert start["id"] == end["id"] == result["id"]
    assert "gethostbyname" in start["code"]
    assert (end["status"], end["denials"]) == ("error", result["denials"])
    assert "hush" not in (hutch.state / "audit.jsonl").read_text()


def test_teardown_is_finished_after_hutch_has_exited(release_hutch):
    marker = release_hutch.top.name
    result = release_hutch.bash(f"(exec -a {marker} sleep 100) & sleep 0.1")
    assert result["status"] == "success"
    host.wait_until(lambda: not host.processes_with(marker))
    host.wait_until(lambda: not leftovers.cgroups_named(f"hutch-*{result['id']}"))


@pytest.mark.slow
def test_five_thousand_runs_at_once_all_succeed(release_hutch):
    def run(number):
        done = release_hutch("run", "-l", "bash", "-c", f"echo {number}")
        return done.returncode, done.stdout, done.stderr

    with ThreadPoolExecutor(16) as pool:
        outcomes = list(pool.map(run, range(5000)))
    assert outcomes == [(0, f"{number}\n", "") for number in range(5000)]
    assert len(release_hutch.audit()) == 10000
    assert release_hutch("audit", "verify").returncode == 0
