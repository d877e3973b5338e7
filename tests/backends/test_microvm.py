"""What is particular to the microvm backend. The guests are emulated unless KVM works here."""

import json
import lzma
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support import cgroups, host
from support.hutch import output_of
from support.leftovers import children_of, command_of
from support.microvm import FLAGS, POLICY
from support.server import Server
from support.stopping import stopped


def slow(test):
    return pytest.mark.slow(pytest.mark.boundary(test))


@pytest.fixture
def equip(microvm_env_for):
    def equipped(hutch):
        hutch.env.update(microvm_env_for(hutch.uid))
        return hutch

    return equipped


@pytest.fixture
def vm(hutch, equip):
    return equip(hutch)


def status_of(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {key: value.strip() for key, value in (line.split(":", 1) for line in lines)}


def family_of(pid):
    """The names of a process's descendants, by id."""
    table = subprocess.check_output(["ps", "-eo", "pid=,ppid=,comm="], text=True)
    rows = [line.split(None, 2) for line in table.splitlines()]
    family = {pid: ""}
    for _ in range(4):
        family.update({int(child): name for child, parent, name in rows if int(parent) in family})
    del family[pid]
    return family


def named(family, prefix):
    return [pid for pid, name in family.items() if name.startswith(prefix)]


def test_a_request_cannot_allow_emulation(server):
    body = {"code": "", "policy": {"allow_emulation": True}}
    assert "allow_emulation" in server.request("POST", "/v1/run", body).expect(403)["detail"]


def test_the_cache_cannot_be_mounted_writable(hutch):
    cache = hutch.mkdir(hutch.home / ".cache/hutch")
    del hutch.env["HUTCH_CACHE_DIR"]
    assert "hutch's cache" in hutch.bash("true", "--mount", f"{cache}:/c:rw")["hint"]
    assert hutch.bash("true", "--mount", f"{cache}:/c")["status"] == "success"


@slow
def test_progress_is_shown_on_a_terminal(vm):
    ours, theirs = os.openpty()
    fresh = {"HUTCH_CACHE_DIR": str(vm.mkdir("cache"))}
    with vm.start("exec", *FLAGS, "--", "true", env=fresh, stderr=theirs) as process:
        assert b"preparing the guest's kernel" in os.read(ours, 100)
        process.terminate()
    os.close(ours)
    os.close(theirs)


@slow
def test_a_kernel_that_will_not_do_is_named(vm):
    lone = vm.write("boot/vmlinuz-1.0", "")
    for path, cause in [
        ("/nonexistent", "cannot read HUTCH_VM_KERNEL"),
        (vm.write("bzImage", ""), "vmlinuz-VERSION"),
        (lone, "the modules of"),
    ]:
        done = vm("exec", *FLAGS, "--", "true", env={"HUTCH_VM_KERNEL": str(path)})
        assert (done.returncode, cause in done.stderr) == (125, True), done.stderr


@slow
def test_it_never_emulates_unasked(equip, any_hutch):
    result = equip(any_hutch).result("exec", "--backend", "microvm", "--", "true")
    if result["status"] == "success":
        assert result["isolation"]["accelerator"] == "kvm"
    else:
        assert result["status"] == "sandbox_error"
        assert "KVM" in result["hint"].upper() and "--allow-emulation" in result["hint"]


@slow
def test_emulation_meets_no_high_level(vm):
    assert vm.result("exec", *FLAGS, "--level", "high", "--", "true")["status"] == "denied"


@slow
def test_the_monitor_is_confined_and_limited(equip, any_hutch):
    hutch = equip(any_hutch)
    project, canary = hutch.mkdir("project"), hutch.write("canary", "")
    code = "echo made >/p/file; cut -d: -f1 -s /proc/net/dev; read -r; exit 0"
    flags = ("--memory", 64, "--cpus", 1, "--mount", f"{project}:/p:rw")
    # With a further group, which an ordinary user cannot drop for virtiofsd.
    groups = {"extra_groups": [host.ORDINARY_UID + 1]} if hutch.uid != os.geteuid() else {}
    with hutch.start(
        "run", *FLAGS, *flags, "-l", "bash", "-c", code, stdin=subprocess.PIPE, **groups
    ) as process:
        assert process.stdout.readline().strip() == b"lo", process.communicate()
        family = family_of(process.pid)
        (monitor,), (share,) = named(family, "qemu"), named(family, "virtiofsd")
        disk = int(status_of(monitor)["PPid"])
        for pid in (monitor, share, disk):
            status = status_of(pid)
            assert (status["Seccomp"], status["NoNewPrivs"]) == ("2", "1")
            assert "0" not in status["Uid"].split()
        assert int(status_of(monitor)["CapPrm"], 16) == int(status_of(disk)["CapPrm"], 16) == 0
        for kind in ("user", "pid", "mnt", "net", "ipc"):
            assert os.readlink(f"/proc/{monitor}/ns/{kind}") != os.readlink(f"/proc/self/ns/{kind}")
        assert not Path(f"/proc/{monitor}/root{canary}").exists()
        assert Path(f"/proc/{monitor}/root/usr/bin/env").exists()
        assert Path(f"/proc/{monitor}/environ").read_bytes() == b""
        if hutch.uid == 0:
            (limit,) = (
                path
                for name in ("memory.max", "memory.limit_in_bytes")
                for path in cgroups.limit_group_of(monitor)["memory"].glob(name)
            )
            assert int(limit.read_text()) == (64 + 2 + 96 + 192) << 20
            assert (
                cgroups.limit_group_of(share)
                == cgroups.limit_group_of(disk)
                == cgroups.limit_group_of(monitor)
            )
        assert process.communicate(b"\n")[0] == b""  # no other network interface
    assert process.returncode == 0
    assert (project / "file").read_text() == "made\n"
    assert not any(Path(f"/proc/{pid}").exists() for pid in family)


@slow
def test_a_read_only_mount_is_shown_exactly(vm):
    for size in (0, 1, 4095, 4096, 4097, 3 << 20):
        vm.write(f"tree/sizes/{size}", os.urandom(size))
    for number in range(300):  # several blocks of entries
        vm.write(f"tree/many/{'n' * (number % 250)}{number}", "")
    for name in ("-dash", "!before dot", "é", "Z" * 255):
        vm.write(f"tree/{name}", name, 0o751)
    (vm.dir / "tree/link").symlink_to("sizes/1")
    (vm.dir / "tree/long link").symlink_to("x/" * 2000)
    vm.mkdir("tree/empty")
    with open(vm.dir / "tree/sparse", "wb") as sparse:
        sparse.seek(5 << 30)
        sparse.write(b"end")
    code = """cd tree; export LC_ALL=C
        find . -type d -printf '%p %m\\n' -o -printf '%p %y %m %s %l %T@\\n' | sort | md5sum
        md5sum sizes/* link é ./-dash '!before dot'; tail -c 3 sparse"""
    expected = subprocess.check_output(["bash", "-c", code], cwd=vm.dir, text=True)
    shown = vm.bash(code, *FLAGS, "--mount", "tree:/workspace/tree")
    assert output_of(shown) == expected


@slow
def test_a_file_that_changes_is_an_error_and_never_a_mixture(vm):
    changed, _ = vm.write("tree/changed", "old"), vm.write("tree/kept", "kept")
    code = "echo ready; read -r; cat /t/kept /t/changed"
    arguments = ("run", *FLAGS, "--mount", "tree:/t", "-l", "bash", "-c", code)
    with vm.start(*arguments, stdin=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"ready\n"
        changed.write_text("newer")
        out, err = process.communicate(b"\n")
    assert (out, b"Input/output error" in err) == (b"kept", True)


@slow
def test_the_code_gets_all_of_its_memory(vm):
    command = ("dd", "if=/dev/zero", "of=/dev/null", "bs=500M", "count=1")
    output_of(vm.result("exec", *FLAGS, "--", *command))
    assert output_of(vm.result("exec", *FLAGS, "--memory", 8, "--", "echo", "ok")) == "ok\n"


@slow
def test_a_start_can_be_cancelled(vm):
    with vm.start("exec", "--json", *FLAGS, "--", "sleep", 300) as process:
        host.wait_until(lambda: named(family_of(process.pid), "qemu"))
        family = family_of(process.pid)
        process.send_signal(signal.SIGTERM)
        assert json.loads(process.communicate()[0])["status"] == "cancelled"
    assert not any(Path(f"/proc/{pid}").exists() for pid in family)


@slow
@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_helper_ends_with_hutch(vm, ending):
    with vm.start("exec", *FLAGS, "--", "sleep", 300) as process:
        host.wait_until(lambda: named(family_of(process.pid), "qemu"))
        family = family_of(process.pid)
        (helper,) = set(family) & set(children_of(process.pid))
        with stopped(helper) as has_ended:
            process.send_signal(ending)
            host.wait_until(has_ended)
            host.wait_until(lambda: not any(map(command_of, family)))


@slow
def test_compressed_modules(vm):
    """As Debian 13 ships them, in an unpacked package with a merged /usr."""
    kernel = Path(vm.env["HUTCH_VM_KERNEL"])
    (modules,) = {path.resolve() for path in kernel.parents[1].glob("**/lib/modules")}
    for path in modules.rglob("*"):
        target = Path("usr/lib/modules", path.relative_to(modules))
        if path.name.startswith(("virtio", "erofs", "libcrc32c", "fuse", "modules.")):
            if path.suffix == ".ko":
                vm.write(f"{target}.xz", lzma.compress(path.read_bytes(), preset=0))
            elif path.is_file():
                vm.write(target, path.read_bytes())
    copy = shutil.copy(kernel, vm.mkdir("boot"))
    result = vm.result("exec", *FLAGS, "--", "uname", "-r", env={"HUTCH_VM_KERNEL": copy})
    assert f"vmlinuz-{output_of(result)}" == f"{kernel.name}\n"


# /etc/passwd is made just after the clock is set.
FRESHNESS = """
import json, os, random
boot_id = open("/proc/sys/kernel/random/boot_id").read()
made = os.stat("/opt/hutch/lib/sitecustomize.py").st_ctime
print(json.dumps([made, os.urandom(16).hex(), random.random(), boot_id]))
"""


def pooled_run(server, code):
    def ready():
        return any(k.startswith("hutch_pool_ready") and v for k, v in server.metrics().items())

    host.wait_until(ready, timeout=150)
    return server.run(code)


@slow
@pytest.mark.timeout(600)
def test_a_pool_restores_with_fresh_entropy_and_clock(vm):
    config = {"policy": POLICY, "pools": [{"language": "python", "min": 1, "max": 1}]}
    cache = Path(vm.env["HUTCH_CACHE_DIR"], "microvm")
    drawn = []

    def serve():
        with Server(vm, config=config) as server:
            result = pooled_run(server, FRESHNESS)
        assert result["isolation"]["snapshot"]
        restored_at, *random = json.loads(output_of(result))
        drawn.extend(random)
        return restored_at

    serve()
    snapshot = max(cache.glob("snapshot-*"), key=lambda path: path.stat().st_atime)
    made = snapshot.stat()
    before = time.time()
    assert before < serve() < time.time()
    assert snapshot.stat().st_ino == made.st_ino
    assert len(set(drawn)) == len(drawn) == 6

    os.truncate(snapshot, made.st_size // 2)
    serve()
    assert snapshot.stat().st_size > made.st_size // 2


def test_what_firecracker_refuses(hutch):
    def hint(*flags):
        flags = ("--backend=microvm", "--vm-monitor=firecracker", *flags)
        return hutch.bash("true", *flags, env={"PATH": path, "HUTCH_VM_KERNEL": kernel})["hint"]

    kernel = str(hutch.write("boot/vmlinuz-1.0", "x" * 1000))
    path = str(hutch.write("bin/firecracker", "", 0o755).parent)
    assert "no shared folders" in hint("--mount=.:/m:rw")
    assert "is no kernel for x86-64" in hint() or not os.access("/dev/fuse", os.W_OK)
    assert "expected qemu or firecracker" in hutch("policy", "show", "--vm-monitor=xen").stderr
