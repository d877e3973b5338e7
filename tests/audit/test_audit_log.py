"""The audit log of real runs, and the commands that read it."""

import fcntl
import hashlib
import json
import shutil
from pathlib import Path

import pytest
from support.server import Server

FORMAT_1 = Path(__file__).with_name("format-1")


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def configure(hutch, **settings):
    hutch.write(hutch.config / "config.json", json.dumps({"audit": settings}))


def json_lines(done):
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def of_run(hutch, result):
    return json_lines(hutch("audit", "show", "--json", result["id"][:12]))


@pytest.fixture
def stored(hutch):
    """The current file of a stored log, which has rotated, expired and torn records."""
    shutil.copytree(FORMAT_1, hutch.state)
    return hutch.state / "audit.jsonl"


def test_a_run_is_recorded_before_and_after(any_hutch):
    result = any_hutch.python("exit(3)", "--env", "KEY=s3cret")
    start, end = of_run(any_hutch, result)
    assert (start["type"], start["code"], start["code_sha256"]) == (
        "start",
        "exit(3)",
        sha256("exit(3)"),
    )
    assert start["who"] and start["policy"]["env"] == {"KEY": "[redacted]"}
    assert (end["type"], end["status"], end["exit_code"]) == ("end", "error", 3)
    log = any_hutch.state / "audit.jsonl"
    assert "s3cret" not in log.read_text()
    assert (log.stat().st_mode & 0o777, any_hutch.state.stat().st_mode & 0o777) == (0o600, 0o700)


def test_a_refusal_is_recorded(hutch):
    start, end = of_run(hutch, hutch.bash("ls | id", "--commands", "ls"))
    assert (start["code"], end["status"]) == ("ls | id", "denied")
    assert end["denials"] == [{"kind": "command", "target": "id"}]


def test_code_can_be_kept_as_a_hash(hutch):
    configure(hutch, code="hash")
    start, _ = of_run(hutch, hutch.bash(": private"))
    assert start["code_sha256"] == sha256(": private")
    assert "private" not in (hutch.state / "audit.jsonl").read_text()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"code": "none"}, '"full" or "hash"'),
        ({"keep_file": 1}, '"keep_files"'),
        ({"rotate_mb": "1"}, "rotate_mb"),
        ({"code_kb": 0}, "code_kb"),
    ],
)
def test_bad_settings(hutch, settings, cause):
    configure(hutch, **settings)
    done = hutch("exec", "--", "echo", "ran")
    assert (done.returncode, done.stdout) == (125, "")
    assert "config.json" in done.stderr and cause in done.stderr


def test_nothing_runs_without_a_log(user_hutch):
    assert user_hutch("exec", "--", "echo", "ran").stdout == "ran\n"
    (user_hutch.state / "audit.jsonl").chmod(0o400)
    done = user_hutch("exec", "--", "echo", "ran")
    assert (done.returncode, done.stdout) == (125, "")
    assert "audit log" in done.stderr and "Permission denied" in done.stderr


def test_the_wait_for_the_lock_is_bounded(hutch):
    with hutch.write(hutch.state / "audit.lock", "").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        done = hutch("exec", "--", "echo", "ran")
    assert (done.returncode, done.stdout) == (125, "")
    assert "has held audit.lock" in done.stderr


def test_a_server_runs_nothing_while_the_lock_is_stuck_and_then_recovers(hutch):
    with Server(hutch, config={"pools": []}) as server:
        with (hutch.state / "audit.lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            # Each of these waiting anew would take longer than a test may.
            results = [server.run("print(1)") for _ in range(40)]
        assert {(each["status"], each["stdout"]) for each in results} == {("sandbox_error", "")}
        assert server.run("print(1)")["stdout"] == "1\n"


def test_what_a_server_forbids_is_recorded(hutch):
    with Server(hutch, config={"pools": []}) as server:
        server.request("POST", "/v1/run", {"code": "1", "policy": {"memory_mb": 9999}}).expect(403)
        server.request("POST", "/v1/sandboxes", {"policy": {"level": "critical"}}).expect(403)
        server.request("POST", "/v1/run", {"cod": "1"}).expect(400)
    first, second = hutch.audit()
    assert (first["type"], first["who"], first["request"]) == ("refused", "default", "POST /v1/run")
    assert "memory_mb" in first["detail"] and "critical" in second["detail"]
    assert hutch("audit", "ls").returncode == hutch("audit", "verify").returncode == 0


def test_concurrent_runs_across_rotation(release_hutch):
    configure(release_hutch, rotate_mb=0.004)
    runs = [release_hutch.start("exec", "--", "true", str(n)) for n in range(24)]
    assert [(run.communicate()[1], run.returncode) for run in runs] == [(b"", 0)] * 24
    assert len(list(release_hutch.state.glob("audit-*.jsonl"))) > 1
    rows = json_lines(release_hutch("audit", "ls", "--json", "-n", "100"))
    assert {(row["what"], row["status"]) for row in rows} == {
        (f"true {n}", "success") for n in range(24)
    }
    assert release_hutch("audit", "verify").returncode == 0


def test_nothing_printed_can_steer_a_terminal(hutch):
    result = hutch.bash("# \x1b[2J\x9b\x7f\u202e\r\n" + "€" * 40)
    listing, shown = hutch("audit", "ls").stdout, hutch("audit", "show", result["id"]).stdout
    assert result["id"][:12] in listing and "\\x1b[2J" in listing and "\\u001B[2J" in shown
    assert (listing + shown).replace("\n", "").isprintable()


def test_an_empty_log(hutch):
    assert hutch("audit", "verify").stdout == "ok: 0 records\n"
    assert json_lines(hutch("audit", "ls", "--json")) == []


def test_format_1_verifies_and_can_be_continued(hutch, stored):
    before = hutch("audit", "verify")
    assert before.returncode == 0
    assert "removed by retention" in before.stdout and "torn writes: 1" in before.stdout
    hutch("exec", "--", "true")
    after = hutch("audit", "verify", "--anchor", before.stdout.split()[-1])
    assert after.returncode == 0 and after.stdout != before.stdout


def test_the_hash_is_what_the_docs_say(hutch):
    hutch("exec", "--", "true")
    previous = "0" * 64
    for line in (hutch.state / "audit.jsonl").read_text().splitlines():
        record = json.loads(line)
        assert (record["prev"], record["hash"]) == (
            previous,
            sha256(line.rpartition(',"hash":')[0]),
        )
        previous = record["hash"]
    assert previous != "0" * 64


def rehashed(line):
    body = line.rpartition(',"hash":')[0].replace("20", "19", 1)
    return f'{body},"hash":"{sha256(body)}"}}'


@pytest.mark.parametrize(
    ("tamper", "cause"),
    [
        (lambda a, b: [a.replace("20", "19", 1), b], "line 1: the record was changed"),
        (lambda a, b: [rehashed(a), b], "line 2: the record before it was replaced"),
        (lambda a, b: [a], "removed or moved"),
        (lambda a, b: [b, a], "removed or moved"),
        (lambda a, b: [a, '{"type":"end"}', b], "changed or inserted"),
        (lambda a, b: [a.replace('"v":1', '"v":2'), b], "newer hutch"),
    ],
)
def test_tampering_is_found(hutch, stored, tamper, cause):
    first, second, *rest = stored.read_text().splitlines()
    stored.write_text("\n".join([*tamper(first, second), *rest, ""]))
    done = hutch("audit", "verify")
    assert done.returncode == 1 and cause in done.stdout


def test_an_anchor_shows_a_log_cut_short(hutch, stored):
    *kept, last = stored.read_text().splitlines(keepends=True)
    stored.write_text("".join(kept))
    done = hutch("audit", "verify", "--anchor", json.loads(last)["hash"])
    assert done.returncode == 1 and "cut short" in done.stdout


def test_show_takes_a_prefix_and_follows_a_sandbox(hutch, stored):
    records = json_lines(hutch("audit", "show", "--json", "5a"))
    assert [record["type"] for record in records] == ["sandbox", "start", "network", "end"]
    assert "more than one id" in hutch("audit", "show", "a").stderr
    assert "no id" in hutch("audit", "show", "ff").stderr


def test_ls_keeps_the_latest(hutch, stored):
    rows = json_lines(hutch("audit", "ls", "--json", "-n", "2"))
    assert [(row["id"][:2], row["status"]) for row in rows] == [("a2", "success"), ("a3", None)]
    assert "unfinished" in hutch("audit", "ls").stdout
