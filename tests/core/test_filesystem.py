"""The filesystem boundary: the root, scratch space and explicit mounts."""

import ctypes
import errno
import os
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
from support import host
from support.hutch import output_of

SCRATCH = ["/workspace", "/tmp", "/home/user", "/dev/shm"]


def mount_options(hutch, *flags):
    lines = output_of(hutch.result("exec", *flags, "--", "cat", "/proc/self/mountinfo"))
    return {x[4]: set(x[5].split(",")) for x in map(str.split, lines.splitlines())}


def git(hutch, *args):
    argv = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *args]
    return subprocess.check_output(argv, text=True, **hutch.options())


@pytest.fixture
def project(any_hutch):
    any_hutch.write("project/a.txt", "a\n")
    for args in (["init", "-q"], ["add", "."], ["commit", "-qm", "a"]):
        git(any_hutch, "-C", "project", *args)
    return any_hutch.dir / "project"


def test_a_host_file_is_seen_only_through_a_mount(any_hutch):
    canary = any_hutch.write("data/canary", "secret")
    hidden = any_hutch("exec", "--", "cat", canary)
    assert (hidden.stdout, hidden.returncode) == ("", 1)
    assert any_hutch("exec", "--mount", "data", "--", "cat", canary).stdout == "secret"


def test_the_root_holds_little(any_hutch):
    listed = set(output_of(any_hutch.result("exec", "--", "ls", "-A", "/")).split())
    assert listed - {"lib64"} == set(
        [
            "bin",
            "dev",
            "etc",
            "home",
            "lib",
            "opt",
            "proc",
            "run",
            "sbin",
            "sys",
            "tmp",
            "usr",
            "var",
            "workspace",
        ]
    )
    devices = set(output_of(any_hutch.result("exec", "--", "ls", "-A", "/dev")).split())
    assert devices == set(
        [
            "fd",
            "full",
            "null",
            "ptmx",
            "pts",
            "random",
            "shm",
            "stderr",
            "stdin",
            "stdout",
            "tty",
            "urandom",
            "zero",
        ]
    )
    script = "cut -d: -f1 /etc/passwd; ls /etc/shadow /etc/ssh /etc/machine-id /etc/ssl/private"
    assert any_hutch.bash(script)["stdout"].split() == ["root", "user", "nobody"]


def test_only_scratch_space_is_writable(any_hutch):
    places = [*SCRATCH, "/", "/usr", "/usr/lib", "/etc", "/dev", "/home", "/opt/hutch", "/run"]
    script = 'for d in "$@"; do touch "$d/hutch-canary" 2>/dev/null && echo "$d"; done; true'
    result = any_hutch.result("exec", "--", "bash", "-c", script, "bash", *places)
    assert output_of(result).split() == SCRATCH


def test_mount_flags(any_hutch):
    options = mount_options(any_hutch, "--no-workspace-exec")
    for path in ("/", "/usr", "/proc"):
        assert {"ro", "nosuid", "nodev"} <= options[path]
    for path in SCRATCH:
        assert {"rw", "nosuid", "nodev", "noexec"} <= options[path]
    assert "noexec" not in mount_options(any_hutch)["/workspace"]


def test_python_gets_a_noexec_workspace_unless_it_asks(hutch):
    code = "import shutil, subprocess; shutil.copy('/bin/true', 't'); subprocess.run('./t')"
    assert "PermissionError" in hutch.python(code)["stderr"]
    assert hutch.python(code, "--workspace-exec")["status"] == "success"


def test_proc_is_masked(any_hutch):
    script = "cat /proc/cmdline /proc/kallsyms /proc/keys; head -c 8 /proc/meminfo"
    assert any_hutch.bash(script)["stdout"] == "MemTotal"
    assert any_hutch.bash("echo x > /proc/sys/kernel/hostname")["status"] == "error"


def test_runs_share_no_files(any_hutch):
    assert any_hutch.bash("".join(f"touch {d}/left; " for d in SCRATCH))["status"] == "success"
    assert any_hutch.bash("ls " + " ".join(f"{d}/left" for d in SCRATCH))["stdout"] == ""


def test_a_mount_is_read_only_unless_asked(any_hutch):
    private = any_hutch.write("data/private", "old", mode=0o600)
    script = "cat /data/private; echo new > /data/private; echo made > /data/made"
    assert any_hutch.bash(script, "--mount", "data:/data")["stdout"] == "old"
    assert private.read_text() == "old"
    assert output_of(any_hutch.bash(script, "--mount", "data:/data:rw")) == "old"
    assert private.read_text() == "new\n"
    assert private.with_name("made").stat().st_uid == any_hutch.uid


def test_a_single_file_can_be_mounted(any_hutch):
    any_hutch.write("one.txt", "1")
    assert any_hutch("exec", "--mount", "one.txt:/in/one", "--", "cat", "/in/one").stdout == "1"


def test_a_link_in_a_mount_leads_nowhere_on_the_host(any_hutch):
    canary = any_hutch.write("canary", "secret")
    (any_hutch.mkdir("data") / "link").symlink_to(canary)
    assert (any_hutch.dir / "data/link").read_text() == "secret"
    assert any_hutch("exec", "--mount", "data:/data:rw", "--", "cat", "/data/link").stdout == ""


def test_a_nested_mount_creates_nothing_on_the_host(any_hutch):
    outer, _ = any_hutch.mkdir("outer"), any_hutch.write("inner/f", "x")
    flags = ["--mount", "inner:/o/sub", "--mount", "outer:/o:rw"]
    refused = any_hutch("exec", *flags, "--", "true")
    assert refused.returncode == 125
    assert "inside another mount" in refused.stderr
    assert not list(outer.iterdir())
    any_hutch.mkdir("outer/sub")
    assert any_hutch("exec", *flags, "--", "cat", "/o/sub/f").stdout == "x"


@pytest.mark.parametrize(
    "source", ["/", "/proc", "/sys", "{home}", "{home}/.ssh", "{state}", "link"]
)
def test_dangerous_mounts_are_denied_and_audited(hutch, source):
    (hutch.dir / "link").symlink_to(hutch.mkdir(hutch.home / ".ssh"))
    source = source.format(home=hutch.home, state=hutch.state)
    result = hutch.result("exec", "--mount", f"{source}:/m", "--", "true")
    assert (result["status"], result["exit_code"]) == ("denied", 126)
    assert os.path.realpath(hutch.dir / source) in result["hint"]
    assert [record["type"] for record in hutch.audit()] == ["start", "end"]


@pytest.mark.parametrize("target", ["/data", "/workspace/data"])
def test_a_socket_in_a_mount_is_out_of_reach(any_hutch, target):
    code = "import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1] + '/s')"
    with socket.socket(socket.AF_UNIX) as listener:
        path = any_hutch.mkdir("data") / "s"
        listener.bind(str(path))
        path.chmod(0o777)
        listener.listen()
        subprocess.run(["/usr/bin/python3", "-c", code, "data"], check=True, **any_hutch.options())
        result = any_hutch.result("run", "--mount", f"data:{target}", "-c", code, "--", target)
    if host.landlock_abi() >= 9:
        assert "PermissionError" in result["stderr"]
    else:
        assert result["status"] == "denied"
        assert "socket" in result["hint"]


@pytest.mark.parametrize("mount", ["data:/data", "data:/data:rw", "data:/tmp/data"])
def test_a_fifo_in_a_mount_cannot_be_written(any_hutch, mount):
    path = any_hutch.mkdir("data/deep") / "fifo"
    os.mkfifo(path)
    path.chmod(0o666)
    reader = os.open(path, os.O_RDWR | os.O_NONBLOCK)
    result = any_hutch.bash(f"echo leak > {mount.split(':')[1]}/deep/fifo", "--mount", mount)
    subprocess.run(["sh", "-c", f"echo control > {path}"], check=True, **any_hutch.options())
    assert os.read(reader, 100) == b"control\n"
    os.close(reader)
    assert "Permission denied" in result["stderr"] or "deep/fifo is a FIFO" in result["hint"]


def test_a_mounted_project_stays_clean(any_hutch, project):
    flags = ["--mount", "project:/workspace:rw"]
    assert output_of(any_hutch.bash("git status --porcelain; ls", *flags)) == "a.txt\n"
    assert git(any_hutch, "-C", "project", "status", "--porcelain") == ""


@pytest.mark.parametrize("root", [".", "project"])
def test_what_git_runs_on_the_host_cannot_be_written(any_hutch, project, root):
    config = (project / ".git/config").read_text()
    script = """
        cd "$1"
        for attempt in 'echo x > .git/hooks/pre-commit' 'echo x >> .git/config' 'mv .git old' \
            'mv .git/hooks .git/old' 'rm -f .git/config' 'ln .git/config c' 'mv "$PWD" /m/old'; do
            (eval "$attempt") 2>/dev/null && echo "$attempt"
        done
        echo b > b.txt && git add b.txt
        git -c user.name=t -c user.email=t@example.com commit -qm b
    """
    inside = "/m/project" if root == "." else "/m"
    result = any_hutch.result(
        "run", "-l", "bash", "--mount", f"{root}:/m:rw", "-c", script, "--", inside
    )
    assert output_of(result) == ""
    assert (project / ".git/config").read_text() == config
    assert git(any_hutch, "-C", "project", "log", "--format=%s") == "b\na\n"


def test_a_script_in_a_mount_runs_among_its_siblings(any_hutch):
    any_hutch.write("app/helper.py", "VALUE = 7")
    any_hutch.write("app/main.py", "import helper; print(helper.VALUE, __file__)")
    assert any_hutch("run", "--mount", "app:/app", "app/main.py").stdout == "7 /app/main.py\n"


LISTED_THEN_UNLISTED = "import subprocess as s; s.run(['echo', 'listed']); s.run(['id'])"


@pytest.mark.skipif(host.landlock_abi() == 0, reason="this kernel has no Landlock")
def test_landlock_stops_a_child_that_is_not_on_the_command_list(hutch):
    assert "uid=" in output_of(hutch.python(LISTED_THEN_UNLISTED))
    result = hutch.python(LISTED_THEN_UNLISTED, "--commands", "echo")
    assert result["isolation"]["landlock"] == host.landlock_abi()
    assert result["stdout"] == "listed\n" and "PermissionError" in result["stderr"]


def test_without_landlock_the_child_runs_and_the_result_says_so(hutch):
    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    allow, fail_with = 0x7FFF0000, 0x50000

    def hide_landlock():
        rules = ctypes.c_void_p(seccomp.seccomp_init(allow))
        call = seccomp.seccomp_syscall_resolve_name(b"landlock_create_ruleset")
        assert seccomp.seccomp_rule_add(rules, fail_with | errno.ENOSYS, call, 0) == 0
        assert seccomp.seccomp_load(rules) == 0

    result = hutch.python(LISTED_THEN_UNLISTED, "--commands", "echo", preexec_fn=hide_landlock)
    assert result["isolation"]["landlock"] == 0
    assert output_of(result).startswith("listed\nuid=")


def test_a_folder_beneath_var_tmp_can_be_mounted(hutch):
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        Path(folder, "f").write_text("seen")
        hutch.own(folder)
        assert output_of(hutch.bash(f"cat {folder}/f", "--mount", folder)) == "seen"
