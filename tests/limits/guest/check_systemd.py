"""What needs systemd, root and a kernel older than the host's. Only the guest runs this."""

import contextlib
import json
import os
import shlex
import statistics
import subprocess
from pathlib import Path

from support import host
from support.hutch import output_of
from support.server import TOKEN, Client

HUTCH = str(host.BUILD / "hutch")
TREE = Path("/sys/fs/cgroup")
AS_ROOT = ["sh", "-c"]
LOGGED_IN = ["runuser", "--login", "tester", "--command"]
# Prints the cgroup of a sandbox's process, and leaves hutch's id in $pid.
SHOW_GROUP = f"""
export HOME=~ && rm -f ~/in && mkfifo ~/in
{HUTCH} exec -- cat <~/in & pid=$!
exec 3>~/in
until cat=$(pgrep -nx cat); do sleep 0.1; done
cut -d: -f3 /proc/$cat/cgroup
"""


def run(*command):
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def in_service(*properties):
    flags = [f"--property={value}" for value in (*properties, "User=root")]
    return ["systemd-run", "--quiet", "--wait", "--pipe", "--collect", *flags]


def test_a_login_gets_a_scope_from_its_own_manager():
    own, group = run(*LOGGED_IN, "cut -d: -f3 /proc/self/cgroup" + SHOW_GROUP).split()
    assert Path(own).match("/user.slice/user-1500.slice/session-*.scope")
    assert Path(group).match(
        "/user.slice/user-1500.slice/user@1500.service/*/hutch-*.scope/hutch-*"
    )


def test_a_scope_keeps_the_callers_slice_and_limits():
    limits = ("Slice=few.slice", "MemoryMax=300M", "TasksMax=77", "CPUQuota=90%")
    Path("/tmp/show").write_text(
        SHOW_GROUP
        + f"cd {TREE}$(cut -d: -f3 /proc/$pid/cgroup)/..; cat memory.max pids.max cpu.max"
    )
    group, *copied = run(*in_service(*limits), "sh", "/tmp/show").splitlines()
    assert Path(group).match("/few.slice/hutch-*.scope/hutch-*")
    assert copied == [str(300 << 20), "77", "90000 100000"]
    host.wait_until(lambda: not list(TREE.glob("few.slice/hutch-*")))


def test_alone_it_takes_a_leaf_and_leaves_the_cgroup_as_it_was(hutch):
    (TREE / "cgroup.subtree_control").write_text("+cpu +memory +pids")
    own = TREE / "alone"
    own.mkdir()
    options = {"preexec_fn": lambda: (own / "cgroup.procs").write_text("0")}
    for _ in range(2):  # the second could not enter if controllers had been left on
        with hutch.start(
            "exec", "--json", "--", "cat", stdin=subprocess.PIPE, **options
        ) as process:
            host.wait_until(lambda: len(list(own.glob("hutch-*"))) == 2)
            assert json.loads(process.communicate()[0])["isolation"]["limits"] == "cgroup2"
        assert not list(own.glob("hutch-*"))
    own.rmdir()


def test_with_no_session_doctor_says_how_to_get_one(user_hutch):
    limits = json.loads(user_hutch("doctor", "--json", "--backend=native").stdout)["layers"][
        "limits"
    ]
    assert limits["status"] == "limited"
    assert "/run/user/61234/systemd/private" in limits["fix"]
    assert "libpam-systemd" in limits["fix"]


def test_a_session_without_the_cpu_controller_says_so():
    """As systemd before 252 has it."""
    override = Path("/run/systemd/system/user@1501.service.d/no-cpu.conf")
    override.parent.mkdir()
    override.write_text("[Service]\nDelegate=\nDelegate=memory pids\n")
    run("useradd", "--create-home", "--uid", "1501", "other")
    report = run("runuser", "--login", "other", "-c", f"{HUTCH} doctor --json --backend native")
    limits = json.loads(report)["layers"]["limits"]
    assert limits["status"] == "limited"
    assert "cgroup2" in limits["detail"]
    assert "Delegate=cpu" in limits["fix"]


def test_the_shipped_service_runs_a_job_beneath_its_own_cgroup():
    run(
        *AS_ROOT,
        f"""set -e; useradd --system hutch; ln -s {HUTCH} /usr/bin/hutch; mkdir /etc/hutch
        cp /opt/deploy/server.json /etc/hutch; echo HUTCH_TOKEN={TOKEN} >/etc/hutch/environment
        cp /opt/deploy/hutch.service /run/systemd/system; systemctl start hutch""",
    )
    client = Client("http://127.0.0.1:8000", TOKEN)

    def listening():
        with contextlib.suppress(ConnectionRefusedError):
            return client.request("GET", "/health").status == 200

    try:
        host.wait_until(listening, timeout=300)
        greedy = client.run("b'x' * (1 << 30)", policy={"memory_mb": 32, "timeout_s": 120})
        assert (greedy["limit"], greedy["isolation"]["limits"]) == ("memory", "cgroup2"), greedy
        sandbox = client.create()
        assert list(TREE.glob(f"system.slice/hutch.service/hutch-*-{sandbox}"))
        assert output_of(client.run(None, sandbox, command=["echo", "ok"])) == "ok\n"
    finally:
        run("systemctl", "stop", "hutch")
    assert run("systemctl", "show", "--value", "--property=Result", "hutch") == "success\n"


def test_landlock_of_this_kernel_is_applied(any_hutch):
    code = 'mkdir a b; touch a/f; python3 -c \'import os; os.rename("a/f", "b/f")\'; ls b'
    result = any_hutch.bash(code)
    assert output_of(result) == "f\n"
    assert result["isolation"]["landlock"] >= 2
    denied = any_hutch.result("exec", "--commands", "env", "--", "env", "true")
    assert denied["exit_code"] == 126


def test_roots_writable_mount_is_id_mapped_or_refused_with_the_reason(root_hutch):
    on_disk = root_hutch.mkdir("project")
    output_of(root_hutch.bash("touch /m/f", "--mount", f"{on_disk}:/m:rw"))
    assert (on_disk / "f").stat().st_uid == 0

    in_memory = root_hutch.mkdir("memory")
    old = tuple(map(int, os.uname().release.split(".")[:2])) < (6, 3)
    run("mount", "-t", "tmpfs" if old else "ramfs", "-o", "mode=755", "none", in_memory)
    try:
        (in_memory / "public").write_text("seen")
        assert output_of(root_hutch.bash("cat /m/public", "--mount", f"{in_memory}:/m")) == "seen"
        refused = root_hutch.bash("touch /m/f", "--mount", f"{in_memory}:/m:rw")
        assert refused["status"] == "sandbox_error"
        assert "cannot be id-mapped" in refused["hint"]
    finally:
        run("umount", in_memory)


def test_report_what_a_scope_adds():
    """The figures are printed, not judged. In the root cgroup hutch has no need to move."""
    loop = (
        f"export HOME=~; for i in $(seq 15); do a=$EPOCHREALTIME; {HUTCH} exec true || exit; "
        "echo $a $EPOCHREALTIME; done"
    )
    for name, shell, first in [
        ("no move", AS_ROOT, f"echo 0 >{TREE}/cgroup.procs; "),
        ("root's scope", AS_ROOT, ""),
        ("a login's scope", LOGGED_IN, ""),
    ]:
        lines = run(*shell, f"bash -c {shlex.quote(first + loop)}").splitlines()
        times = [float(line.split()[1]) - float(line.split()[0]) for line in lines]
        assert len(times) == 15
        print(f"\nmeasured: {name}: {1000 * statistics.median(times):.0f} ms a run")
