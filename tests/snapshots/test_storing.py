"""Snapshots as stored things: exports, hostile imports, the format, crashes and a full disk."""

import contextlib
import hashlib
import json
import os
import shutil
import struct
import subprocess
import tarfile
import time
from pathlib import Path

import pytest
from support import host
from support.disks import with_state_on
from support.hutch import Hutch
from support.server import Server
from support.snapshots import Box, stored

FOLDER, FILE, SYMLINK, FIFO, HARD_LINK, REMOVED = range(6)


def sized(data):
    return struct.pack(">I", len(data)) + data


def entry(kind, path, link="", mode=0o644, data=b""):
    fields = (
        sized(path.encode())
        + sized(link.encode())
        + struct.pack(">IIIQQI", mode, 0, 0, len(data), 0, 0)
    )
    return b"E" + sized(bytes([kind]) + fields) + (b"D" + sized(bytes(8) + data) if data else b"")


def export(*entries, **head):
    body = b"H" + sized(json.dumps({"version": 1, **head}).encode()) + b"".join(entries)
    return b"hutch snapshot\n" + body + b"Z" + sized(hashlib.sha256(body).digest())


def test_a_snapshot_moves_to_another_node(any_hutch, bin_dir):
    with Server(any_hutch) as server:
        box = Box(server, policy={"memory_mb": 300})
        box("x = 7; open('f', 'w').write('kept')")
        box.snapshot(name="moving")
    exported = any_hutch("snapshot", "export", "moving", "-", text=False).stdout
    with Hutch(bin_dir, uid=host.ORDINARY_UID) as other:
        other.write("file", exported)
        assert other("snapshot", "import", "file").returncode == 0
        assert "give a NAME" in other("snapshot", "import", "file").stderr
        with Server(other) as server:
            box = Box(server, snapshot="moving")
            assert box("x, open('f').read()") == "(7, 'kept')"
            assert box.info()["policy"]["memory_mb"] == 300
        assert "snapshot_imported" in [record["type"] for record in other.audit()]


def test_a_hostile_import_writes_nothing_outside(any_hutch):
    hutch = any_hutch
    canary = hutch.write("outside/canary", "kept")
    outside, good = str(canary.parent), export(entry(FILE, "files/workspace/f", data=b"fine"))
    for bad in (
        export(entry(SYMLINK, "files/l", outside), entry(FILE, "files/l/canary", data=b"x")),
        export(entry(SYMLINK, "files/l", str(canary)), entry(FILE, "files/l", data=b"x")),
        export(entry(SYMLINK, "files/l", outside), entry(FOLDER, "files/l", mode=0)),
        export(entry(SYMLINK, "files/l", outside), entry(HARD_LINK, "files/h", "files/l/canary")),
        export(entry(FILE, f"files/../../../../..{canary}", data=b"x")),
        export(entry(FILE, "snapshot.json", data=b"{}")),
        export(entry(SYMLINK, "interpreters", outside)),
        export(entry(SYMLINK, "interpreters/a", str(canary))),
        export(entry(SYMLINK, "files", outside)),
        export(version=2),
        good[:-1],
        good[:-37],
        good.replace(b"fine", b"evil"),
        good + good,
        b"",
    ):
        hutch.write("file", bad)
        done = hutch("snapshot", "import", "file")
        assert done.returncode == 125 and "cannot import file: " in done.stderr
    hutch("snapshot", "ls")
    assert not stored(hutch) and canary.read_text() == "kept" and os.listdir(outside) == ["canary"]
    hutch.write("file", good)
    assert hutch("snapshot", "import", "file", "good").returncode == 0
    assert hutch("exec", "--from=good", "--", "cat", "f").stdout == "fine"


def test_a_hostile_import_gains_nothing_when_it_is_started(any_hutch):
    hutch = any_hutch
    outside = str(hutch.write("outside/canary", "kept").parent)
    wants = {"project": outside, "mounts": [{"source": outside}], "network": {"allow": ["*"]}}
    for name, entries in {
        "linked": [entry(SYMLINK, "files/workspace", outside)],
        "plain": [entry(FILE, "files/workspace/id", mode=0o6755, data=b"x")],
    }.items():
        hutch.write(
            "file",
            export(
                *entries,
                policy=wants,
                lower=["x"],
                sandbox={},
                contexts=[1, {"language": "python", "memory": "../x"}],
            ),
        )
        assert hutch("snapshot", "import", "file", name).returncode == 0
    done = hutch("exec", "--from=linked", "--", "cat", "canary")
    assert done.stdout == "" and "is no folder" in done.stderr
    with Server(hutch, config={"max": {"projects": ["/"], "network": {"allow": ["*"]}}}) as server:
        box = Box(server, snapshot="plain")
        policy = box.info()["policy"]
        assert (policy["project"], policy["network"]["allow"]) == (None, [])
        assert box.sh(f"stat -c %a id; test ! -e {outside}") == "755\n"


def test_format_1(hutch):
    """`lower` has two files, and `upper` changes one and deletes the other."""
    with tarfile.open(Path(__file__).parent / "snapshots-1.tar.gz") as archive:
        archive.extractall(hutch.state)
    assert hutch("snapshot", "import", hutch.state / "upper.export", "imported").returncode == 0
    for name, expected in {
        "lower": "one\ntwo\n",
        "upper": "changed\n",
        "imported": "changed\n",
    }.items():
        assert hutch("exec", f"--from={name}", "--", "sh", "-c", "cat *").stdout == expected


def contents(hutch, name):
    done = hutch("exec", f"--from={name}", "--", "sh", "-c", "cat * d/*")
    return done.stdout if "no snapshot" not in done.stderr else None


@pytest.mark.parametrize(
    "call",
    [
        "mkdirat",
        "linkat,mknodat",
        "utimensat",
        "syncfs,fsync",
        "renameat",
        "unlinkat,unlink",
        "flock",
    ],
)
def test_sigkill_at_each_step(release_hutch, call):
    """strace kills hutch-snapshot, or its worker, at its Nth such call in saving or pruning."""
    hutch = release_hutch
    programs = hutch.top / "programs"
    shutil.copytree(hutch.program.parent, programs, symlinks=True)
    (programs / "hutch-snapshot").rename(programs / "real")

    def killed(number, *words):
        inject = f"-etrace={call} -einject={call}:signal=KILL:when={number}"
        wrapper = f'#!/bin/sh\nexec strace -fA -o {programs}/log {inject} {programs}/real "$@"\n'
        hutch.write(programs / "hutch-snapshot", wrapper, mode=0o755)
        (programs / "log").write_text("")
        subprocess.run([programs / "hutch", *words], capture_output=True, **hutch.options())
        return "SIGKILL +++" in (programs / "log").read_text()

    hutch("exec", "--save=base", "--", "sh", "-c", "mkdir d; echo 1 > a; echo 2 > b; echo 3 > d/c")
    kills = 0
    for number in range(1, 40):
        hutch("exec", "--from=base", "--save=top", "--", "sh", "-c", "echo old > a")
        change = ["sh", "-c", "echo new > a; ln a e; rm b"]
        in_saving = killed(number, "exec", "--from=base", "--save=top", "--", *change)
        assert contents(hutch, "top") in ("old\n2\n3\n", "new\nnew\n3\n")
        in_pruning = killed(number, "snapshot", "rm", "top")
        assert contents(hutch, "top") in ("old\n2\n3\n", "new\nnew\n3\n", None)
        assert contents(hutch, "base") == "1\n2\n3\n"
        assert len(json.loads(hutch("snapshot", "ls", "--json").stdout)) == len(stored(hutch))
        kills += in_saving + in_pruning
        if not in_saving and not in_pruning:
            break
    assert kills > 0


@pytest.mark.parametrize("route", ["snapshots", "restore", "fork"])
def test_sigkill_of_the_server_at_any_moment(release_hutch, route):
    hutch = release_hutch
    hutch("exec", "--save=base", "--", "sh", "-c", "mkdir d; touch d/{1..300}; echo 1 > a")
    for delay_ms in 0, 2, 5, 9, 14, 20, 30, 50:
        with Server(hutch, "--storage=disk", config={"pools": []}) as server:
            box = Box(server, snapshot="base", persist=True)
            box.sh("echo 2 > a")
            body = {"snapshots": {"name": "top"}, "restore": {"snapshot": "base"}, "fork": {}}[
                route
            ]
            connection = server.send("POST", f"{box.path}/{route}", body)
            time.sleep(delay_ms / 1000)
            server.process.kill()
            server.process.wait()
            connection.close()
        assert contents(hutch, "base") == "1\n" and contents(hutch, "top") in ("2\n", None)
        with Server(hutch, "--storage=disk", config={"pools": []}) as server:
            box = Box(server, box.id)
            box.post("resume")
            assert box.sh("cat a") in ("2\n", "1\n" if route == "restore" else None)
            box.delete()


def test_a_server_that_dies_with_files_unsent_leaves_no_snapshot(release_hutch):
    """hutch-snapshot starts late and finds no files, as if the server had died before the first."""
    hutch = release_hutch
    programs = hutch.top / "programs"
    shutil.copytree(hutch.program.parent, programs, symlinks=True)
    (programs / "hutch-snapshot").rename(programs / "real")
    wrapper = f"""#!/bin/sh
        cd {programs}; [ "$1" = --piped-order ] && mkfifo go 2>&- || exec ./real "$@"
        read _ <go; ./real "$@" </dev/null; touch ended"""
    hutch.write(programs / "hutch-snapshot", wrapper, mode=0o755)
    hutch.program = programs / "hutch"
    with Server(hutch, config={"pools": []}) as server:
        box = Box(server)
        box.sh("head -c 800K /dev/urandom >a")  # more than a socket holds
        with contextlib.closing(server.send("POST", f"{box.path}/snapshots", {"name": "top"})):
            host.wait_until((programs / "go").exists)
            box.sh("true")  # it runs once all the files have reached the server
            server.process.kill()
            server.process.wait()
    (programs / "go").write_text("\n")
    host.wait_until((programs / "ended").exists)
    assert contents(hutch, "top") is None


def test_a_full_disk(root_hutch):
    hutch = root_hutch
    image = hutch.top / "small.img"
    subprocess.run(["/sbin/mkfs.ext4", "-q", "-m0", "-O^has_journal", image, "64M"], check=True)

    def body():
        with Server(hutch, config={"pools": []}) as server:
            box = Box(server)
            box("x = 1; open('a', 'w').write('kept')")
            box.snapshot(name="s")
            box.sh("head -c 60M /dev/urandom > big")
            assert "reserve" in box.post("snapshots", 507, name="s")["detail"]
            box("big = bytes(range(256)) * 300_000; import os; os.remove('big')")
            box.post("fork", 507)
            assert box("x") == "1"
            host.wait_until(lambda: len(stored(hutch)) == 1)
            box.post("restore", snapshot="s")
            assert box("x, open('a').read()") == "(1, 'kept')"
            space = os.statvfs(hutch.state)
            filler = [
                "fallocate",
                "-l",
                str(space.f_bavail * space.f_frsize - 8192),
                hutch.state / "filler",
            ]
            subprocess.run(filler, check=True)
            assert server.request("POST", f"{box.path}/snapshots", {"name": "s"}).status >= 500
            (hutch.state / "filler").unlink()
            assert contents(hutch, "s") == "kept"
        assert hutch("snapshot", "rm", "s").returncode == 0 and not stored(hutch)

    with_state_on(hutch, ["-o", "loop", image], body)
