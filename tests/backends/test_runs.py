"""One-shot runs behave the same on every backend. docs/backends.md lists the differences."""

import json
import os
import signal
import socket
import uuid

from support import host, images, leftovers
from support.hutch import output_of


def test_streams_arguments_and_status(box):
    data = bytes(range(256)) * 4096
    code = (
        "import os, sys; sys.stdout.buffer.write(sys.stdin.buffer.read()); "
        "print(sys.argv[1:], os.environ['GIVEN'], 'SECRET' in os.environ, file=sys.stderr); "
        "sys.exit(3)"
    )
    args = ["run", *box.flags, "--env", "GIVEN=yes", "-c", code, "--", "a b", "-c"]
    done = box.hutch(*args, input=data, text=False, env={"SECRET": "x"})
    assert done.stderr == b"['a b', '-c'] yes False\n"
    assert done.returncode == 3
    assert done.stdout == data
    assert box.hutch.audit()[-1]["isolation"]["backend"] == box.policy["backend"]


PROBE = """
import ctypes, errno, getpass, json, os, socket, sys

def outcome(action):
    try:
        action()
        return "allowed"
    except OSError as error:
        return "refused"

def unshare():
    if ctypes.CDLL(None).unshare(0) != 0:
        raise OSError()

status = dict(line.split(":", 1) for line in open("/proc/self/status"))
name = os.environ["NAME"]
own = socket.create_server(("127.0.0.1", 0))
print(json.dumps({
    "kernel": os.uname().release,
    "who": [getpass.getuser(), os.getuid() != 0, int(status["CapEff"], 16), socket.gethostname()],
    "write scratch": outcome(lambda: open("/tmp/x", "w")),
    "write /usr": outcome(lambda: open("/usr/hutch-canary", "x")),
    "write /": outcome(lambda: open("/x", "x")),
    "write /dev": outcome(lambda: open("/dev/x", "x")),
    "read canary": outcome(lambda: open(os.environ["CANARY"])),
    "read init": outcome(lambda: open("/proc/1/mem")),
    "signal init": outcome(lambda: os.kill(1, 0)),
    "open channel": outcome(lambda: os.open("/proc/1/fd/1", os.O_WRONLY)),
    "execute scratch": outcome(lambda: (
        open("/tmp/s", "w").write("#!/bin/true"), os.chmod("/tmp/s", 0o755),
        os.posix_spawn("/tmp/s", ["s"], {}))),
    "unshare": outcome(unshare),
    "own listener": outcome(lambda: socket.create_connection(own.getsockname())),
    "host listener": outcome(lambda: socket.socket(socket.AF_UNIX).connect("\\0" + name)),
    "lookup": outcome(lambda: socket.getaddrinfo("probe.test", 80)),
}))
"""


def test_boundaries(box):
    canary, name = box.hutch.write("canary", "x"), uuid.uuid4().hex
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("\0" + name)
        listener.listen()
        result = box.python(PROBE, "--env", f"CANARY={canary}", "--env", f"NAME={name}")
    found = json.loads(output_of(result))
    assert (found.pop("kernel") != os.uname().release) == box.has_other_release
    assert found.pop("who") == ["user", True, 0, "sandbox"]
    if box.name == "docker-runsc":
        del found["open channel"]  # an engine's channel is pipes, which an old gVisor lets it open
    assert {key for key in found if found[key] == "allowed"} == {"write scratch", "own listener"}
    assert {"kind": "network", "target": "probe.test"} in result["denials"]
    assert result["isolation"]["backend"] == box.policy["backend"]
    assert result["isolation"]["seccomp"]


ORDINARY = """
import asyncio, multiprocessing, os, pty, pwd, socket, subprocess, threading
thread = threading.Thread(target=print, args=["thread"]); thread.start(); thread.join()
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map(abs, [-1, -2]))
print(asyncio.run(asyncio.to_thread(abs, -3)))
socket.socket(socket.AF_UNIX).bind("socket"); os.mkfifo("fifo"); pty.openpty()
print(pwd.getpwuid(os.stat(".").st_uid).pw_name)
os.symlink("f", "link")
subprocess.run("touch f; ls -l . / >/dev/null; stat -c %U f; find . -type f -size 0", shell=True)
"""


def test_ordinary_work(box):
    result = box.python(ORDINARY)
    assert (output_of(result), result["stderr"]) == ("thread\n[1, 2]\n3\nuser\nuser\n./f\n", "")


def test_a_pool_of_spawned_processes(box):
    code = """import multiprocessing
if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        print(pool.map(abs, [-1, -2]))"""
    assert output_of(box.python(code)) == "[1, 2]\n"


def test_files_in_and_out(box):
    data = os.urandom(1 << 20)
    box.hutch.write("in/data", data)
    code = "mkdir -p a/b; cp in/data a/b/copy; ln -s /etc/passwd link"
    result = box.bash(code, "--file", "in", "--out", "out")
    assert result["files"] == [{"path": "a/b/copy", "size": len(data)}], result
    assert (box.hutch.dir / "out/a/b/copy").read_bytes() == data
    assert os.listdir(box.hutch.dir / "out") == ["a"]


def test_mounts(box):
    hutch = box.hutch
    shown, project = hutch.write('odd, "name"/a', "a\n").parent, hutch.mkdir("project")
    hutch.write("project/.git/hooks/pre-commit", "safe")
    hutch.write("project/.git/config", "safe")
    for path in [project, *project.rglob("*")]:
        os.chown(path, host.ORDINARY_UID, -1)
    code = """cat /shown/a; cd project
        for path in new .git/index .git/config .git/hooks/pre-commit .git/hooks/new /shown/a; do
            echo changed 2>/dev/null >$path && echo wrote $path
        done
        mv .git moved 2>/dev/null || echo pinned"""
    mounts = ["--mount", f"{shown}:/shown", "--mount", "project:/workspace/project:rw"]
    if box.name == "docker-runsc":
        assert "holds a git repository" in box.bash(code, *mounts)["hint"]
        return
    assert output_of(box.bash(code, *mounts)) == "a\nwrote new\nwrote .git/index\npinned\n"
    assert (project / "new").stat().st_uid == host.ORDINARY_UID
    assert (project / ".git/config").read_text() == "safe"

    os.mkfifo(project / "fifo")
    result = box.bash("true", *mounts)
    assert "fifo is a FIFO" in result["hint"]
    assert result["status"] != "success"


def test_an_image(box):
    layer = images.tar(
        *images.programs("bash", "cat"),
        images.file("etc/motd", "from the image\n"),
        images.file("etc/passwd", "hidden by the sandbox's own"),
        images.file("app/large", "x" * 100_000),
        images.link("shortcut", "/app"),
    )
    layout = images.oci_layout(layer, env=["PATH=/bin", "GREETING=hello", "HOME=/root"])
    assert images.import_image(box.hutch, "tiny", images.tar_of(layout)).returncode == 0
    code = """cat /etc/motd; large=$(</shortcut/large); echo $GREETING $HOME ${#large} ~user
        [ -e /usr/bin/python3 ] || echo no host; echo 2>/dev/null >/app/x || echo read-only"""
    expected = "from the image\nhello /home/user 100000 /home/user\nno host\nread-only\n"
    assert output_of(box.bash(code, "--image", "tiny")) == expected


def test_timeout(box):
    result = box.bash("echo begun; sleep 300 & sleep 300", "--timeout", "3")
    assert (result["status"], result["stdout"]) == ("timeout", "begun\n")


def test_memory_limit(box):
    code = "a = b'x' * (32 << 20); print('fits'); b = b'x' * (1 << 30)"
    result = box.python(code, "--memory", "128")
    assert (result["status"], result["limit"]) == ("resource_exceeded", "memory"), result
    assert (result["stdout"], result["exit_code"]) == ("fits\n", 137)


def test_process_limit(box):
    code = "import os, time\nfor n in range(60):\n  os.fork() or time.sleep(300)\n  print(n + 2)"
    result = box.python(code, "--processes", "8")
    assert (result["status"], result["limit"]) == ("resource_exceeded", "processes"), result
    assert result["stdout"].split()[-1] == "8"


def test_disk_limit(box):
    result = box.bash("head -c 2M /dev/zero >a && echo fits; head -c 20M /dev/zero >b", "--disk=8")
    assert (result["status"], result["limit"]) == ("resource_exceeded", "disk"), result
    assert result["stdout"] == "fits\n"


def test_shared_memory_is_capped(box):
    code = "head -c 20M /dev/zero >/dev/shm/a 2>/dev/null; stat -c %s /dev/shm/a"
    assert 0 < int(box.bash(code, "--disk=8")["stdout"]) < 9 << 20


def is_running(pid):
    try:
        with open(f"/proc/{pid}/stat") as stat:
            return stat.read().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def test_nothing_outlives_hutch(box):
    marker = uuid.uuid4().hex
    code = f"(exec -a {marker} sleep 300) & echo ready; wait"
    with box.start("run", "-l", "bash", "-c", code) as process:
        assert process.stdout.readline() == b"ready\n"
        started = leftovers.descendants_of(process.pid)
        process.send_signal(signal.SIGKILL)
    assert started
    host.wait_until(lambda: not any(map(is_running, started)) and not host.processes_with(marker))


def test_egress_with_a_credential(box, web):
    code = """curl -s https://api.test/echo; echo; echo $API_KEY
        curl -s http://other.test/ || echo refused"""
    flags = [*web.flags(), "--credential", "api.test=env:KEY,env=API_KEY"]
    result = box.bash(code, *flags, env={"KEY": "s3cret-value"})
    assert output_of(result).endswith("\nrefused\n")
    assert [seen.headers["Authorization"] for seen in web.seen] == ["Bearer s3cret-value"]
    assert "s3cret-value" not in json.dumps(result)
    assert result["denials"] == [{"kind": "network", "target": "other.test"}]
