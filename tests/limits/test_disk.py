"""`storage: disk`: its bounds, the host's reserve, and what it leaves behind."""

import json
import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import host, leftovers
from support.disks import with_state_on
from support.hutch import output_of
from support.server import Server

MB = 1 << 20
DISK = ("--storage", "disk")
BACKENDS = pytest.mark.parametrize("backend", ["native", "gvisor"])


def bound_for(hutch):
    return "hard" if hutch.uid == 0 and os.path.exists("/dev/loop-control") else "sampled"


def disks_of(hutch):
    return list((hutch.state / "disks").iterdir())


def keepers_of(hutch):
    return host.processes_with(str(hutch.state / "disks"))


def start(hutch, script, *flags):
    """A sandbox that has run `script` and waits for a line of input."""
    command = f"{script}; echo ready; read line"
    process = hutch.start(
        "exec", *DISK, *flags, "--", "bash", "-ec", command, stdin=subprocess.PIPE
    )
    assert process.stdout.readline() == b"ready\n", process.stderr.read()
    return process


def assert_disk_was_the_limit(result, words):
    assert (result["status"], result["limit"]) == ("resource_exceeded", "disk"), result
    assert words in result["hint"]


@BACKENDS
def test_files_are_not_memory(any_hutch, backend):
    script = "for d in . /tmp ~; do head -c 50M /dev/zero > $d/f; done; cat {.,/tmp,~}/f | wc -c"
    flags = ("--backend", backend, "--memory", "48", "--timeout", "120")
    result = any_hutch.bash(script, *flags, *DISK)
    assert output_of(result) == f"{150 * MB}\n"
    assert result["isolation"]["storage"] == "disk"
    assert result["isolation"]["disk_limit"] == bound_for(any_hutch)
    host.wait_until(lambda: not keepers_of(any_hutch))
    assert disks_of(any_hutch) == []

    assert any_hutch.bash(f"set -e; {script}", *flags)["limit"] == "memory"


def test_memory_is_the_default_and_a_hard_bound(hutch):
    isolation = hutch.bash("true")["isolation"]
    assert (isolation["storage"], isolation["disk_limit"]) == ("memory", "hard")
    assert not (hutch.state / "disks").exists()


@BACKENDS
def test_the_limit_covers_all_folders_together(any_hutch, backend):
    script = "set -e; for d in /workspace /tmp ~; do head -c 8M /dev/zero > $d/f; done; sleep 99"
    result = any_hutch.bash(script, "--backend", backend, *DISK, "--disk", "20")
    assert_disk_was_the_limit(result, "20 MB of disk space")


WRITE = "os.write(os.open({}, os.O_WRONLY | {}), bytes(30 << 20))"
HIDING_PLACES = {
    "deleted": WRITE.format("'/tmp'", "os.O_TMPFILE"),
    "closed folder": "os.mkdir('d', 0o300); " + WRITE.format("'d/f'", "os.O_CREAT"),
    "empty files": "[open(str(n), 'w').close() for n in range(12000)]",
}


@pytest.mark.parametrize("code", HIDING_PLACES.values(), ids=HIDING_PLACES)
def test_a_sample_finds_space_that_is_out_of_sight(user_hutch, code):
    result = user_hutch.python(f"import os, time; {code}; time.sleep(99)", *DISK, "--disk", "20")
    assert_disk_was_the_limit(result, "more than 20 MB")
    host.wait_until(lambda: disks_of(user_hutch) == [])


def test_links_and_holes_are_not_counted_as_data(user_hutch):
    script = """head -c 8M /dev/zero > f; ln f g; ln f h; ln -s /usr i; truncate -s 19M {j,k}
    sleep 0.5; sleep 0.5"""
    assert output_of(user_hutch.bash(script, *DISK, "--disk", "20")) == ""


def test_a_tree_too_deep_to_sample_ends_the_sandbox_and_is_removed(user_hutch):
    code = "import os, time\nfor _ in range(2100): os.mkdir('d'); os.chdir('d')\ntime.sleep(99)"
    assert_disk_was_the_limit(user_hutch.python(code, *DISK), "nested too deeply")
    host.wait_until(lambda: disks_of(user_hutch) == [])


@BACKENDS
def test_fallocate_cannot_outrun_a_sample(any_hutch, backend):
    code = """import os, subprocess
print(subprocess.run("fallocate -l 1M f", shell=True).returncode)
os.posix_fallocate(os.open("g", os.O_RDWR | os.O_CREAT), 0, 1 << 20)
print(os.path.getsize("g"))"""
    refused = bound_for(any_hutch) == "sampled"
    result = any_hutch.python(code, "--backend", backend, *DISK)
    assert output_of(result).split() == [str(int(refused)), str(MB)]


def test_shared_memory_stays_in_memory(any_hutch):
    result = any_hutch.bash("head -c 99M /dev/zero > /dev/shm/f", *DISK, "--memory", "64")
    assert result["status"] == "resource_exceeded"
    assert "/dev/shm, which is memory, 48 MB" in result["hint"]


def test_files_and_mounts(any_hutch):
    any_hutch.write("data/in", "mounted\n")
    any_hutch.write("sent", "sent\n")
    flags = ("--mount", "data:/workspace/a/b", "--file", "sent", "--out", "out")
    assert output_of(any_hutch.bash("cat a/b/in sent > made", *DISK, *flags)) == ""
    assert (any_hutch.dir / "out/made").read_text() == "mounted\nsent\n"

    # The host's folder is on the disk's own filesystem, and still gets no mount point.
    nested = ("--mount", "data:/workspace/a:rw", "--mount", "sent:/workspace/a/new")
    assert "inside another mount" in any_hutch.bash("true", *DISK, *nested)["hint"]
    assert os.listdir(any_hutch.dir / "data") == ["in"]


def test_no_other_user_reaches_the_files(any_hutch):
    parent = any_hutch.mkdir(any_hutch.state / "disks")
    parent.chmod(0o755)
    with start(any_hutch, "cp /bin/true t; ! chmod u+s t; chmod 777 . t") as process:
        assert parent.stat().st_mode & 0o7777 == 0o700
        found = list(parent.rglob("t"))
        assert len(found) == (bound_for(any_hutch) == "sampled")
        assert all(path.stat().st_mode & 0o6000 == 0 for path in found)
        assert str(parent) not in Path("/proc/self/mountinfo").read_text()
        process.communicate(b"\n")


def loop_devices_of(hutch):
    files = Path("/sys/block").glob("loop*/loop/backing_file")
    return [path for path in files if str(hutch.state) in text_or_nothing(path)]


def text_or_nothing(path):
    try:
        return path.read_text()
    except OSError:
        return ""


@pytest.mark.parametrize("keeper_too", [False, True])
def test_nothing_is_left_after_sigkill(any_hutch, keeper_too):
    with start(any_hutch, "mkdir d; echo x > d/f; chmod 0 d") as process:
        assert disks_of(any_hutch) or loop_devices_of(any_hutch)
        victims = keepers_of(any_hutch) if keeper_too else []
        assert set(victims) <= set(leftovers.descendants_of(process.pid))
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for pid in (process.pid, *victims):
                os.kill(pid, number)
    host.wait_until(lambda: not keepers_of(any_hutch))
    if keeper_too:
        assert len(disks_of(any_hutch)) == (bound_for(any_hutch) == "sampled")
        assert output_of(any_hutch.bash("true")) == ""
    host.wait_until(lambda: not disks_of(any_hutch) and not loop_devices_of(any_hutch))


def test_a_sweep_spares_a_disk_in_use(user_hutch):
    with start(user_hutch, "echo kept > f; trap 'cat f' EXIT") as process:
        user_hutch.write(user_hutch.state / "disks/abandoned/f", "x")
        assert output_of(user_hutch.bash("true")) == ""
        host.wait_until(lambda: len(disks_of(user_hutch)) == 1)
        assert process.communicate(b"\n")[0] == b"kept\n"


def test_a_sandbox_does_not_outlive_its_keeper(any_hutch):
    with start(any_hutch, "true") as process:
        (keeper,) = set(keepers_of(any_hutch)) & set(leftovers.children_of(process.pid))
        os.kill(keeper, signal.SIGKILL)
        assert process.wait(60) == 125


def free_mb(path):
    space = os.statvfs(path)
    return space.f_bavail * space.f_frsize // MB


def wait_until_not_sampled(hutch):
    """A keeper stops reading /proc once it has found its sandbox idle."""

    def reads():
        return [Path(f"/proc/{pid}/io").read_text() for pid in keepers_of(hutch)]

    def rests():
        before = reads()
        time.sleep(1.5)
        return reads() == before

    host.wait_until(rests)


def test_the_reserve(any_hutch, root_hutch):
    image = any_hutch.top / "small.img"
    subprocess.run(["/sbin/mkfs.ext4", "-q", "-m0", "-O^has_journal", image, "2G"], check=True)

    def take(name, size_mb):
        subprocess.run(["fallocate", "-l", f"{size_mb}M", any_hutch.state / name], check=True)

    def body():
        space = os.statvfs(any_hutch.state)
        reserve_mb = space.f_blocks * space.f_frsize // MB // 8
        take("filler", free_mb(any_hutch.state) - 2 * reserve_mb - 40)
        # The file has no name and its holder hides from /proc, so no sample counts it.
        code = """import ctypes, os
ctypes.CDLL(None).prctl(4, 0)
file = os.open("/tmp", os.O_WRONLY | os.O_TMPFILE)
for _ in range(1000): os.write(file, bytes(1 << 20))"""
        flags = (*DISK, "--disk", "4g", "--memory", "64", "--timeout", "170")
        with start(any_hutch, "true", "--timeout", "170") as idle, ThreadPoolExecutor(1) as thread:
            wait_until_not_sampled(any_hutch)
            writer = thread.submit(any_hutch.python, code, *flags)
            lowest = free_mb(any_hutch.state)
            while not writer.done():
                lowest = min(lowest, free_mb(any_hutch.state))
                time.sleep(0.001)
            idle.communicate(b"\n")
        assert_disk_was_the_limit(writer.result(), "The host's disk is nearly full")
        assert lowest >= reserve_mb
        assert idle.returncode == 0
        assert "disk" in [record.get("limit") for record in any_hutch.audit()]

        host.wait_until(lambda: not keepers_of(any_hutch) and not loop_devices_of(any_hutch))
        take("more", 80)
        assert "nearly full" in any_hutch.bash("true", *DISK)["hint"]
        assert any_hutch.bash("true", "--preset", "work")["isolation"]["storage"] == "memory"

    with_state_on(any_hutch, ["-o", "loop", image], body)


def test_a_state_folder_in_memory_is_refused(root_hutch):
    def body():
        assert "is in memory" in root_hutch.bash("true", *DISK)["hint"]
        assert root_hutch.bash("true", "--preset", "work")["isolation"]["storage"] == "memory"

    with_state_on(root_hutch, ["-t", "tmpfs", "small"], body)


@pytest.mark.parametrize("backend", ["docker", "wasm"])
def test_other_backends_refuse(hutch, backend):
    result = hutch.result("exec", "--backend", backend, *DISK, "--", "true")
    assert f"the {backend} backend has no storage on disk" in result["hint"]
    preset = hutch.result("exec", "--backend", backend, "--preset", "work", "--", "true")
    assert "storage" not in (preset["hint"] or "")


def test_the_key(hutch):
    assert json.loads(hutch("policy", "show", "--preset", "work").stdout)["storage"] == "disk"
    assert "expected memory or disk" in hutch("policy", "show", "--storage", "tape").stderr


def test_a_request_needs_max_to_offer_it(server, hutch):
    asked = {"code": "", "policy": {"storage": "disk"}}
    assert "max.storage" in str(server.request("POST", "/v1/run", asked).expect(403))
    assert server.run("", policy={"preset": "work"})["isolation"]["storage"] == "memory"
    with Server(hutch, config={"max": {"storage": "disk"}}) as offering:
        assert offering.run(**asked)["isolation"]["storage"] == "disk"
        assert offering.run("")["isolation"]["storage"] == "memory"


def test_a_long_lived_sandbox_at_its_limit(any_hutch):
    with Server(any_hutch, *DISK, "--disk", "20") as server:
        box = server.create()
        assert output_of(server.run("open('f', 'w').write('x'); print(1)", box)) == "1\n"
        script = "head -c 30M /dev/zero > g && sleep 99"
        assert_disk_was_the_limit(server.run(None, box, command=["sh", "-c", script]), "20 MB")


READ_CSV = "import pandas; t = pandas.read_csv('big.csv'); print(len(t), t.n.sum())"
ROWS = 300 * 1024


@pytest.mark.slow
def test_pandas_reads_a_300_mb_upload(any_hutch):
    path = any_hutch.write("big.csv", b"n,text\n" + (b"2," + b"x" * 1021 + b"\n") * ROWS)
    result = any_hutch.python(READ_CSV, "--preset", "work", "--file", "big.csv")
    assert output_of(result) == f"{ROWS} {2 * ROWS}\n"
    assert result["isolation"]["storage"] == "disk"

    with Server(any_hutch, "--preset", "work") as server, path.open("rb") as contents:
        box = server.create()
        length = {"Content-Length": str(path.stat().st_size)}
        sent = server.request("PUT", f"/v1/sandboxes/{box}/files/big.csv", contents, length)
        assert sent.status < 300, sent.body
        result = server.run(READ_CSV, box)
        assert output_of(result) == f"{ROWS} {2 * ROWS}\n"
        assert result["isolation"]["storage"] == "disk"


@pytest.mark.slow
def test_a_5_gb_file_with_256_mb_of_memory(any_hutch):
    script = "dd if=/dev/zero of=f bs=1M count=5120 status=none && du -m f"
    result = any_hutch.bash(script, "--preset", "work", "--memory", "256")
    assert int(output_of(result).split()[0]) >= 5120
