"""No client, and no fault of the state folder, costs another client its records or its time."""

import fcntl
import hashlib
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import host
from support.server import Server

KEPT = Path(__file__).with_name("format-1-kept")
TOKENS = [{"name": "quiet", "token": "test-token"}, {"name": "flood", "token": "flood"}]
SMALL_LOG = {"rotate_mb": 0.02, "keep_files": 3}
LOOKUPS = "for i in $(seq 300); do getent hosts $i.test; done; true"


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def serve(hutch, **more):
    return Server(hutch, config={"pools": [], "tokens": TOKENS, **more})


def read(hutch, *args):
    done = hutch("audit", *args, "--json")
    assert (done.returncode, done.stderr) == (0, "")
    return [json.loads(line) for line in done.stdout.splitlines()]


def verify(hutch):
    done = hutch("audit", "verify")
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_large_members_are_cut_and_their_hashes_are_whole(hutch):
    code, args = "#" + "€" * 1_000_000, ["x" * 100_000] * 3
    env = {f"NAME_{n}_{'x' * 240}": "" for n in range(150)}
    with serve(hutch) as server:
        server.run(code, args=args, language="bash", policy={"env": env})
    start = hutch.audit()[0]
    assert start["code"] == code[: 1 + 65535 // 3] and start["args"] == ["x" * 65532]
    assert start["code_sha256"] == sha256(code)
    assert start["args_sha256"] == sha256("".join(word + "\0" for word in args))
    whole_env = json.dumps(dict.fromkeys(env, "[redacted]"), separators=(",", ":"))
    assert start["cut"] == {
        "code": {"bytes": 3_000_001, "sha256": start["code_sha256"]},
        "args": {"bytes": 300_003, "sha256": start["args_sha256"]},
        "policy.env": {"bytes": len(whole_env), "sha256": sha256(whole_env)},
    }
    assert 0 < len(start["policy"]["env"]) < 150 and start["policy"]["network"]["allow"] == []
    assert (hutch.state / "audit.jsonl").stat().st_size < 200_000
    verify(hutch)


@pytest.mark.parametrize(("size", "is_cut"), [(1024, False), (1025, True)])
def test_the_operator_sets_how_much_code_is_kept(hutch, size, is_cut):
    hutch.write(hutch.config / "config.json", json.dumps({"audit": {"code_kb": 1}}))
    hutch.bash("#" * size)
    start = hutch.audit()[0]
    assert (start["code"], "cut" in start) == ("#" * 1024, is_cut)


@pytest.mark.slow
@pytest.mark.boundary
def test_many_large_runs_at_once_all_get_the_lock(hutch):
    script = hutch.write("large.sh", "#" * 12_000_000)
    with ThreadPoolExecutor(16) as threads:
        runs = list(threads.map(lambda _: hutch("run", script), range(16)))
    assert [(run.returncode, run.stderr) for run in runs] == [(0, "")] * 16
    assert (hutch.state / "audit.jsonl").stat().st_size < 16 * 80_000
    verify(hutch)


def flood_with_runs(client):
    for _ in range(8):
        client.run("#" * 30_000, language="bash")


def flood_with_refusals(client):
    for _ in range(400):
        client.request("POST", "/v1/run", {"code": "1", "policy": {"memory_mb": 9999}}).expect(403)


def flood_with_lookups(client):
    client.run(LOOKUPS, language="bash")


@pytest.mark.parametrize("flood", [flood_with_runs, flood_with_refusals, flood_with_lookups])
@pytest.mark.slow
@pytest.mark.boundary
def test_a_flood_leaves_the_records_of_another_token(hutch, flood):
    with serve(hutch, audit=SMALL_LOG) as server:
        box = server.create()
        run = server.run("getent hosts mine.test; exit 3", box, language="bash")
        before = read(hutch, "show", box)
        flood(server.client("flood"))
        assert f"in kept files: {len(before)}" in verify(hutch)
        assert read(hutch, "show", box) == before
    # The resolver's queries for one name share a record only if they come within a second.
    lookups = ["network"] * max(len(before) - 3, 1)
    assert [(each["type"], each["who"]) for each in before] == [
        (kind, "quiet") for kind in ("sandbox", "start", *lookups, "end")
    ]
    rows = [(row["id"], row["status"]) for row in read(hutch, "ls")]
    assert rows[:2] == [(box, "shutdown"), (run["id"], "error")]


@pytest.fixture
def kept_file(hutch):
    shutil.copytree(KEPT, hutch.state)
    return min(hutch.state.glob("audit.kept-*.jsonl"))


def test_stored_kept_files_verify_and_list(hutch, kept_file):
    assert "in kept files: 2" in verify(hutch)
    first = read(hutch, "ls")[0]
    assert (first["who"], first["what"], first["status"]) == ("quiet", "bash: exit 3", "error")


@pytest.mark.parametrize(
    "tamper",
    [
        lambda path, a, b: path.write_text(a),
        lambda path, a, b: path.write_text(b + a),
        lambda path, a, b: path.write_text(a.replace("exit 3", "exit 0") + b),
        lambda path, a, b: path.unlink(),
    ],
)
def test_tampering_with_a_kept_file_is_found(hutch, kept_file, tamper):
    tamper(kept_file, *kept_file.read_text().splitlines(keepends=True))
    done = hutch("audit", "verify")
    assert done.returncode == 1 and kept_file.name in done.stdout


def test_the_lock_file_may_be_removed_under_a_server(hutch):
    with serve(hutch) as server:
        server.run(command=["true"])
        (hutch.state / "audit.lock").unlink()
        with hutch.write(hutch.state / "audit.lock", "").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            assert "has held audit.lock" in server.run(command=["true"])["hint"]
        assert server.run(command=["true"])["status"] == "success"
    assert [each["type"] for each in hutch.audit()] == ["start", "end", "lost", "start", "end"]
    verify(hutch)


@pytest.mark.parametrize("recreated", [False, True])
def test_the_state_folder_may_be_removed_under_a_server(hutch, recreated):
    with serve(hutch) as server:
        server.run(command=["true"])
        shutil.rmtree(hutch.state)
        if recreated:
            hutch.mkdir(hutch.state)
        assert server.run("print(1)")["stdout"] == "1\n"
    assert verify(hutch).startswith("ok: 2 records")


def health_of(server):
    return server.request("GET", "/health").status


def test_health_and_the_log_tell_of_a_log_that_cannot_be_written(user_hutch):
    log = user_hutch.state / "audit.jsonl"
    with serve(user_hutch) as server:
        log.unlink()
        user_hutch.write(log, "", 0o400)
        assert server.run(command=["true"])["status"] == "sandbox_error"
        assert health_of(server) == 503
        log.chmod(0o600)
        host.wait_until(lambda: health_of(server) == 200)
        failed, recovered = (line for line in server.log() if line["event"] != "request")
    assert str(log) in failed["message"] and "Permission denied" in failed["message"]
    assert recovered["event"] == "recovered"
    assert [(each["type"], each["records"]) for each in user_hutch.audit()] == [("lost", 1)]


def bytes_read_by(hutch, *args):
    """The kernel adds what a child read to its parent's count."""

    def count():
        return int(Path("/proc/self/io").read_text().split()[1])

    before = count()
    return read(hutch, *args), count() - before


def test_ls_reads_only_the_end_and_show_reads_once(hutch):
    result = hutch.bash("true")
    log = hutch.state / "audit.jsonl"
    text = log.read_text()
    log.write_text(text.replace(result["id"], "other") * 20_000 + text)
    rows, size = bytes_read_by(hutch, "ls", "-n", "1")
    assert [row["id"] for row in rows] == [result["id"]] and size < log.stat().st_size / 10
    records, size = bytes_read_by(hutch, "show", result["id"])
    assert len(records) == 2 and 1 <= size / log.stat().st_size < 1.2


def test_a_record_larger_than_a_block_is_read_in_both_directions(hutch):
    hutch.write(hutch.config / "config.json", json.dumps({"audit": {"code_kb": 2000}}))
    code = "#" * 1_500_000
    ids = [hutch.result("run", hutch.write("large.sh", code))["id"] for _ in range(2)]
    assert [row["id"] for row in read(hutch, "ls")] == ids
    assert read(hutch, "show", ids[1])[0]["code"] == code
    verify(hutch)
