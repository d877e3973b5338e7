"""The host answers, stays bounded and writes only in --out, whatever hutch-init says."""

import ast
import contextlib
import errno
import json
import shlex
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from http.client import IncompleteRead
from pathlib import Path

import pytest
from support import host, leftovers
from support.hutch import Hutch
from support.server import TOKEN, Server

STAND_IN = Path(__file__).with_name("stand_in.py")
# Importing the stand-in would take over descriptor 0.
MALFORMED = next(
    [key.value for key in node.value.keys]
    for node in ast.parse(STAND_IN.read_text()).body
    if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "MALFORMED"
)
HEAP_MAX = 96 << 20


@contextlib.contextmanager
def build_with(build, *behaviour):
    """A copy of hutch with the stand-in for its guest, of which none may outlive it."""
    with tempfile.TemporaryDirectory(prefix="hutch-liar-") as name:
        folder = Path(name)
        shutil.copy2(build / "hutch", folder)
        script = shutil.copy(STAND_IN, folder)
        command = shlex.join(["/usr/bin/python3", "-IS", script, *behaviour])
        (folder / "hutch-init").write_text(f"#!/bin/sh\nexec {command}\n")
        (folder / "hutch-init").chmod(0o755)
        yield folder
        assert host.processes_with(script) == []


@contextlib.contextmanager
def hutch_with(build, *behaviour):
    """Nothing but `out` may change beside the canary."""
    with build_with(build, *behaviour) as folder, Hutch(folder) as hutch:
        hutch.write("canary", "untouched")
        hutch.mkdir("out")
        yield hutch
        assert sorted(path.name for path in hutch.dir.iterdir()) == ["canary", "out"]
        assert (hutch.dir / "canary").read_text() == "untouched"
        assert hutch.audit()[-1]["type"] == "end"
        assert hutch("audit", "verify").returncode == 0


def run(hutch, *flags, **options):
    """The result, and the files of --out."""
    result = hutch.result("exec", "--out", "out", *flags, "--", "true", **options)
    assert leftovers.cgroups_named(f"hutch-*-{result['id']}") == []
    out = hutch.dir / "out"
    found = [path for path in out.rglob("*") if not path.is_dir()]
    return result, {str(path.relative_to(out)): path.read_bytes() for path in found}


def test_an_honest_stand_in_is_believed(bin_dir):
    with hutch_with(bin_dir, "Honest") as hutch:
        result, files = run(hutch)
    assert (result["status"], result["stdout"]) == ("success", "hello\n")
    assert files == {"a/b.txt": b"contents"}


@pytest.mark.parametrize("what", MALFORMED)
def test_a_malformed_frame_ends_the_sandbox(bin_dir, what):
    with hutch_with(bin_dir, "Malformed", what) as hutch:
        result, files = run(hutch)
    assert (result["status"], result["exit_code"], files) == ("sandbox_error", 125, {})
    assert "frame" in result["hint"] or "vanished" in result["hint"]


def test_its_words_cannot_steer_the_terminal(bin_dir):
    with hutch_with(bin_dir, "Insolent") as hutch:
        done = hutch("exec", "--", "true")
    assert "title" in done.stderr and done.stderr[:-1].isprintable()


@pytest.mark.parametrize(
    "path",
    ["../canary", "a/../../canary", "ABSOLUTE", "", ".", "a//b", "a/", "a\0b", "a" * 5000]
    + [".git/hooks/pre-commit", "a/.GIT/config"],
    ids=lambda path: ascii(path[:24]),
)
def test_a_listed_path_cannot_lead_out(bin_dir, tmp_path, path):
    paths = json.dumps([path.replace("ABSOLUTE", str(tmp_path / "planted"))])
    with hutch_with(bin_dir, "Lists", paths) as hutch:
        result, files = run(hutch)
    assert (files, list(tmp_path.iterdir())) == ({}, [])
    assert "malformed" in result["hint"] or "beneath .git" in result["hint"]


def test_a_link_in_out_is_not_followed(bin_dir):
    with hutch_with(bin_dir, "Lists", '["up/canary", "link"]') as hutch:
        (hutch.dir / "out/up").symlink_to("..")
        (hutch.dir / "out/link").symlink_to("../canary")
        result = hutch.result("exec", "--out", "out", "--", "true")
        assert (hutch.dir / "out/link").read_text() == "planted"
    assert "up/canary" in result["hint"]


def test_only_plain_files_come_out(bin_dir):
    with hutch_with(bin_dir, "Special") as hutch:
        assert run(hutch)[1] == {"106777": b""}
        assert (hutch.dir / "out/106777").stat().st_mode & 0o7000 == 0


def test_labels_in_a_list_are_passed_over(bin_dir):
    with hutch_with(bin_dir, "Labelled") as hutch:
        assert run(hutch)[1] == {"a/b.txt": b"contents"}


def test_empty_files_cannot_fill_the_host_with_folders(bin_dir):
    with hutch_with(bin_dir, "Folders") as hutch:
        result, files = run(hutch)
    assert (len(files), "malformed" in (result["hint"] or "")) == (0, True)


@pytest.mark.parametrize(
    "sizes", ["5 5 6", "5 5 4", "5 200000 200000", f"{2**40} {2**40} 9", f"{2**64 - 1} 0 0"]
)
def test_a_false_size_yields_no_file(bin_dir, sizes):
    with hutch_with(bin_dir, "Sizes", sizes) as hutch:
        result, files = run(hutch)
    assert files == {}
    assert "not collected" in result["hint"] or "could not be returned" in result["hint"]


def within_heap(hutch, *args):
    """The result of a run with endless input. Past HEAP_MAX, hutch would abort."""
    argv = ["prlimit", f"--data={HEAP_MAX}", hutch.program, *args]
    with open("/dev/zero") as zeros:
        done = subprocess.run(argv, stdin=zeros, capture_output=True, **hutch.options())
    assert done.stdout, done
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    "behaviour", ["Flood output", "Flood notes", "Flood lookups", "EndlessList", "Deaf"]
)
def test_floods_meet_a_bound(release_dir, behaviour):
    with hutch_with(release_dir, *behaviour.split()) as hutch:
        result = within_heap(hutch, "exec", "--json", "--timeout=0.2", "--", "true")
        assert len(hutch.audit()) < 1010
    assert result["status"] in ("timeout", "sandbox_error")
    assert len(result["stdout"]) <= 1_000_000 and len(result["denials"]) <= 100


def test_small_results_cannot_take_much_memory(release_hutch):
    """This needs no stand-in. Parsed, each three bytes here take over two hundred."""
    code = """import json, os
os.makedirs("/run/hutch/results", exist_ok=True)
for n in range(100):
    with open(f"/run/hutch/results/{n}", "w") as file:
        json.dump({"application/json": [{}] * 9000}, file)"""
    result = within_heap(release_hutch, "run", "--json", "-c", code)
    assert (result["status"], len(result["results"])) == ("success", 5)
    assert "at most 100000 values" in result["hint"]


@pytest.mark.slow
@pytest.mark.boundary
def test_every_wait_has_an_end(bin_dir, tmp_path):
    """Each takes over a minute, so they wait side by side."""
    (tmp_path / "big").write_bytes(bytes(400_000))
    upload = ["--file", tmp_path / "big"]
    cases = [
        (["Silent", "setup"], [], "did not start"),
        (["Silent", "write"], upload, "stopped answering"),
        (["Silent", "list"], [], "stopped answering"),
        (["Silent", "read"], [], "stopped answering"),
        (["Trickle"], [], "stopped answering"),
        (["Trickle"], upload, "stopped answering"),
    ]

    def check(behaviour, flags, hint):
        with hutch_with(bin_dir, *behaviour) as hutch:
            result, files = run(hutch, *flags, timeout=150)
        assert hint in result["hint"] and files == {}, (behaviour, result)

    with ThreadPoolExecutor(len(cases)) as pool:
        list(pool.map(check, *zip(*cases)))


@pytest.mark.slow
@pytest.mark.boundary
def test_a_guests_trickle_holds_no_transfer_open(bin_dir):
    def transfer(method, path):
        """In a sandbox of its own, since the stand-in serves one request at a time."""
        keys = server.request("POST", "/v2/sandboxes", {}, {"X-API-Key": TOKEN}).expect(201)
        id, body = keys["sandboxID"], None if method == "GET" else bytes(400_000)
        e2b = {"E2b-Sandbox-Id": id, "X-Access-Token": keys["envdAccessToken"]}
        return server.request(method, path.format(id), body, e2b if method == "POST" else {})

    with build_with(bin_dir, "Trickle") as folder, ThreadPoolExecutor(3) as pool:
        shutil.copy2(bin_dir / "hutchd", folder)
        with Hutch(folder) as hutch, Server(hutch, config={"pools": []}) as server:
            file = "/v1/sandboxes/{}/files/file"
            download = pool.submit(transfer, "GET", file)
            uploads = pool.map(transfer, ["PUT", "POST"], [file, "/files?path=file"])
            assert all(b"stopped answering" in reply.body for reply in uploads)
            assert isinstance(download.exception(100), IncompleteRead)


def test_no_errno_of_a_guests_passes_for_a_decision_of_the_servers(bin_dir):
    ours = {"forbidden", "sandbox_not_found", "install_failed", "draining", "unavailable"}
    with build_with(bin_dir, "Blames") as folder:
        shutil.copy2(bin_dir / "hutchd", folder)
        with Hutch(folder) as hutch, Server(hutch, config={"pools": []}) as server:
            files = f"/v1/sandboxes/{server.create()}/files"
            codes = {
                number: server.request("GET", f"{files}/{number}").json["code"]
                for number in errno.errorcode.keys() - {errno.EISDIR}
            }
            assert (codes[errno.ENOENT], codes[errno.EPERM]) == ("not_found", "permission_denied")
            assert not ours & set(codes.values())
            assert "refused" not in {record["type"] for record in hutch.audit()}
