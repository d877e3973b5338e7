"""Each system call between hutch's start and the code's fails in turn.

Either the code does not run and hutch says why, or it runs with the walls of an undisturbed run,
less only what the result says was missing. The walls are read from the host, in /proc and cgroups.
"""

import collections
import ctypes
import dataclasses
import errno
import fcntl
import json
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import host, leftovers, machine
from support.hutch import Hutch

# Calls that cannot fail, or whose failure releases the resource all the same. Without memory
# or randomness, hutch aborts.
LEFT_ALONE = {"arch_prctl", "brk", "close", "getegid", "geteuid", "getgid", "getpid", "gettid"}
LEFT_ALONE |= {"getuid", "mmap", "mprotect", "munmap", "rt_sigprocmask", "rt_sigreturn", "umask"}
LEFT_ALONE |= {"getrandom"}
WALL_BUILDERS = {"capset", "clone", "landlock_create_ruleset", "landlock_restrict_self", "seccomp"}
WALL_BUILDERS |= {"pivot_root", "setgroups", "setresgid", "setresuid", "setsid", "umount2"}
WALL_BUILDERS |= {"unshare"}
STATUS = ("Cap", "NoNewPrivs", "Seccomp", "Groups", "SigBlk", "Umask")
LIMIT_FILES = ["memory.limit_in_bytes", "memory.memsw.limit_in_bytes", "memory.max"]
LIMIT_FILES += ["memory.swap.max", "pids.max"]
CPU_FILES = ["cpu.cfs_quota_us", "cpu.max"]
# Waits for a line, then starts a shell, which only Landlock can stop.
CODE = ["--commands=sed", "--", "sed", "e echo unlisted"]
# No list of commands goes with a writable root. The default sandbox shows what Landlock does.
AS_ROOT = ["--writable-root", "--", "cat"]
AS_ACCOUNT = ["--user=app", *AS_ROOT]
TREES = ("/sys", "/var", "/opt/hutch/lib")
NS_GET_USERNS = 0xB701

libseccomp = ctypes.CDLL("libseccomp.so.2")
libseccomp.seccomp_syscall_resolve_num_arch.restype = ctypes.c_char_p


@dataclasses.dataclass(frozen=True)
class Call:
    process: int
    number: int
    nth: int

    @property
    def name(self):
        return libseccomp.seccomp_syscall_resolve_num_arch(0, self.number).decode()

    def __str__(self):
        return f"{self.name} #{self.nth} of process {self.process}"


@dataclasses.dataclass
class Outcome:
    calls: list = dataclasses.field(default_factory=list)
    injected: bool = False
    walls: dict = None
    status: int = None
    result: dict = None
    stderr: str = ""


def cgroup_settings(pid, names):
    own = [folder for folder in leftovers.cgroups_of(pid) if folder.name.startswith("hutch-")]
    files = [folder / name for folder in own for name in names]
    return {path.name: path.read_text() for path in files if path.exists()}


def owns_its_mounts(proc):
    with open(proc / "ns/mnt") as mounts, open(fcntl.ioctl(mounts, NS_GET_USERNS)) as owner:
        return os.path.samestat(os.fstat(owner.fileno()), (proc / "ns/user").stat())


def walls_of(pid):
    proc = Path(f"/proc/{pid}")
    status = (proc / "status").read_text().splitlines()
    fields = dict(line.split(":", 1) for line in status)
    mounts = [line.split() for line in (proc / "mountinfo").read_text().splitlines()]
    return {
        "status": [line for line in status if line.startswith(STATUS)],
        "is root": "0" in (fields["Uid"] + fields["Gid"]).split(),
        "ids inside": [line.split()[::2] for line in (proc / "uid_map").read_text().splitlines()],
        "owns its mounts": owns_its_mounts(proc),
        "leads a session": fields["NSsid"] == fields["NSpid"],
        "shared namespaces": sorted(
            path.name
            for path in (proc / "ns").iterdir()
            if os.readlink(path) == os.readlink(f"/proc/self/ns/{path.name}")
        ),
        # Settings that hutch could not find on the host are merely not shown, and a tree that it
        # could not prepare is written into the read-only root.
        "mounts": [
            (each[4], each[5], each[6 : each.index("-") + 2])
            for each in mounts
            if not (each[5].startswith("ro,") and (each[4].startswith("/etc/") or each[4] in TREES))
        ],
        "rlimits": re.sub(
            r"(Max core file size +)[01] +[01]", r"\1", (proc / "limits").read_text()
        ),
        "descriptors": leftovers.descriptors_of(pid),
        "cgroups": cgroup_settings(pid, LIMIT_FILES),
        "cpu": cgroup_settings(pid, CPU_FILES),
    }


@pytest.fixture(scope="session")
def injector(release_dir):
    program = release_dir / "fail-call"
    source = Path(__file__).with_name("fail_call.c")
    subprocess.run(["cc", "-O1", "-D_GNU_SOURCE", "-o", program, source], check=True)
    return program


@pytest.fixture(params=["root", "user"])
def attempt(request, injector, release_dir):
    """Runs CODE with one call failing. The build is the optimised one: ASan makes calls too."""
    caller, _, kind = request.param.partition("-")
    if caller == "root" and not host.IS_ROOT:
        pytest.skip("needs root; run `sudo ./dev test` to cover it")
    with Hutch(release_dir, uid=0 if caller == "root" else host.ORDINARY_UID) as hutch:
        for name in (".git/config", "bare/HEAD", "bare/config", "bare/objects/x"):
            hutch.write(f"project/{name}", "")
        hutch.mkdir("project/.git/hooks")
        assert hutch("exec", "--", "true").returncode == 0
        command = CODE
        if kind == "machine":
            machine.add_image(hutch)
            command = AS_ACCOUNT if caller == "root" else AS_ROOT
        yield lambda call=None, code=0: run(hutch, injector, command, call or Call(-1, 0, 0), code)
        assert hutch("audit", "verify").returncode == 0
        assert str(hutch.top) not in Path("/proc/self/mountinfo").read_text()


def run(hutch, injector, command, call, code):
    outcome = Outcome()
    counts = collections.Counter()
    ours, theirs = os.pipe()
    argv = [injector, *map(str, (theirs, *dataclasses.astuple(call), code)), hutch.program]
    argv += ["exec", "--json", "--timeout=100", "--mount=project:/project:rw", *command]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    options = hutch.options(pass_fds=[theirs], text=True, **pipes)
    with subprocess.Popen(argv, **options) as process, open(ours) as log:
        os.close(theirs)
        for kind, *numbers in map(str.split, log):
            if kind == "code":
                outcome.walls = inspect(int(numbers[0]))
                break
            key = tuple(map(int, numbers))
            counts[key] += 1
            outcome.injected |= kind == "failed"
            if kind == "call":
                outcome.calls.append(Call(*key, counts[key]))
        # The injector waits for every descendant, so this is also the test for leaked processes.
        stdout, outcome.stderr = process.communicate("\n", timeout=150)
    outcome.status = process.returncode
    outcome.result = json.loads(stdout) if stdout else None
    return outcome


def inspect(pid):
    """Once the code waits for input. Empty if it was killed first."""

    def settled():
        state = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
        return state == "Z" or (state == "S" and leftovers.descriptors_of(pid) == [0, 1, 2])

    try:
        host.wait_until(settled)
        walls = walls_of(pid)
        return walls if leftovers.command_of(pid) else {}
    except OSError:
        return {}


def complaints(outcome, normal):
    result = outcome.result
    if result and (left := leftovers.cgroups_named(f"hutch-*-{result['id']}")):
        yield f"left {left}"
    if not outcome.walls:
        if outcome.status == 0 or not (outcome.stderr or (result and result["hint"])):
            yield f"gave status {outcome.status} and no reason"
        return
    if not result:
        yield f"ran the code and gave no result, with status {outcome.status}"
        return
    isolation, expected = result["isolation"], dict(normal.walls)
    if isolation["limits"] == "watchdog" != normal.result["isolation"]["limits"]:
        expected.update(cgroups={}, rlimits=outcome.walls["rlimits"])
    if not isolation["cpu_limit"]:
        expected["cpu"] = outcome.walls["cpu"]
    for name, wall in outcome.walls.items():
        if wall != expected[name]:
            yield f"ran the code with {name} {wall} instead of {expected[name]}"
    ended = result["status"] in ("success", "error") and expected["owns its mounts"]
    if ended and bool(isolation["landlock"]) == ("unlisted" in result["stdout"]):
        yield f"reported Landlock {isolation['landlock']}, and printed {result['stdout']!r}"


def fail_each(attempt, chosen, code):
    normal = attempt()
    assert normal.walls and list(complaints(normal, normal)) == [], normal.result
    assert "Seccomp:\t2" in normal.walls["status"] and not normal.walls["is root"]
    calls = [call for call in normal.calls[1:] if chosen(call.name)]
    with ThreadPoolExecutor(6) as pool:
        outcomes = dict(zip(calls, pool.map(lambda call: attempt(call, code), calls)))
    found = [f"{call}: {c}" for call, it in outcomes.items() for c in complaints(it, normal)]
    assert not found, "\n".join(found)
    # How many calls hutch itself makes depends on what else runs, so some may not have come.
    injected = [outcome for outcome in outcomes.values() if outcome.injected]
    of_helpers = [it.injected for call, it in outcomes.items() if call.process > 0]
    assert sum(of_helpers) > len(of_helpers) / 2
    ran = sum(bool(outcome.walls) for outcome in injected)
    print(f"{len(injected)} calls failed: the code ran after {ran}, and not after the rest")
    return {call.name for call, it in outcomes.items() if it.injected and not it.walls}


def test_code_does_not_run_without_a_wall(attempt):
    stopped_by = fail_each(attempt, WALL_BUILDERS.__contains__, errno.EPERM)
    assert stopped_by >= {"capset", "pivot_root", "seccomp", "setresuid", "umount2", "unshare"}


@pytest.mark.parametrize("attempt", ["root-machine", "user-machine"], indirect=True)
def test_root_does_not_run_without_a_wall(attempt):
    assert not attempt().walls["owns its mounts"]
    stopped_by = fail_each(attempt, WALL_BUILDERS.__contains__, errno.EPERM)
    assert stopped_by >= {"capset", "pivot_root", "seccomp", "setresuid", "umount2", "unshare"}


@pytest.mark.slow
@pytest.mark.boundary
@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    ("attempt", "code"),
    [("root", "EPERM"), ("user", "ENOMEM"), ("root-machine", "EPERM")],
    indirect=["attempt"],
)
def test_every_call_fails_in_turn(attempt, code):
    fail_each(attempt, lambda name: name not in LEFT_ALONE, getattr(errno, code))
