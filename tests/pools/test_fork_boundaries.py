"""The tests of the native boundaries, run again with each piece of code in a fork of a template.

test_like_cold.py and limits/test_forks.py cover the limits.
"""

import contextlib
import inspect
import subprocess

import pytest
from core import test_filesystem, test_kernel, test_offline, test_shared_resources
from support import host
from support.hutch import Hutch, output_of
from support.pools import Pooled

NOT_FOR_FORKS = {
    # A policy with a writable mount has no pool.
    "a_mount_is_read_only_unless_asked",
    "a_link_in_a_mount_leads_nowhere_on_the_host",
    "a_nested_mount_creates_nothing_on_the_host",
    "a_mounted_project_stays_clean",
    "what_git_runs_on_the_host_cannot_be_written",
    # No code runs, or it is the command line that is tested.
    "dangerous_mounts_are_denied_and_audited",
    "init_refuses_to_be_run_by_hand",
    "a_script_in_a_mount_runs_among_its_siblings",
    # These have a version of their own below.
    "host_processes_are_out_of_sight",
    "started_by_root_the_code_is_nobody_on_the_host",
    "the_hosts_listeners_are_out_of_reach",
    "a_socket_in_a_mount_is_out_of_reach",
    "a_fifo_in_a_mount_cannot_be_written",
}
SUITE = [
    test
    for module in (test_kernel, test_filesystem, test_offline)
    for name, test in vars(module).items()
    if name.startswith("test_") and name[5:] not in NOT_FOR_FORKS
] + [
    test_shared_resources.test_no_pipe_can_be_held_while_waiting_for_a_socket,
    test_shared_resources.test_the_core_limit_that_keeps_the_hosts_handler_out_stays,
    test_shared_resources.test_a_sandbox_has_only_a_share_of_its_users_allowances,
]

BECOME = "import os, sys; os.execvp(sys.argv[1], sys.argv[1:])"


class Forking(Hutch):
    """Takes `hutch run` and `hutch exec` lines, and gives them to a server with their policy."""

    def __init__(self, bin_dir, uid):
        super().__init__(bin_dir, uid)
        self.servers, self.stack = {}, contextlib.ExitStack()

    def __exit__(self, *exception):
        self.stack.close()
        super().__exit__(*exception)

    def server_with(self, flags, options):
        if "preexec_fn" in options:  # It alters the server, which no other test may then share.
            return self.stack.enter_context(Pooled(self, *flags, preexec_fn=options["preexec_fn"]))
        if options or flags not in self.servers:
            self.env.update(options.get("env", {}))
            self.servers[flags] = self.stack.enter_context(Pooled(self, *flags))
        return self.servers[flags]

    def result(self, command, *args, **options):
        words = [str(word) for word in args]
        at = words.index("--") if "--" in words else len(words)
        flags, rest, code = words[:at], words[at + 1 :], BECOME
        if command == "run":
            *flags, _, code = flags
        if flags[:2] == ["-l", "bash"]:
            flags, rest, code = flags[2:], ["bash", "-c", code], BECOME
        if code == BECOME and "--no-workspace-exec" not in flags:
            flags.append("--workspace-exec")
        server = self.server_with(tuple(flags), options)
        result = server.hit(code, args=rest)
        assert server.templates() and server.notices() == []
        return result

    def __call__(self, *args, **options):
        result = self.result(*args, **options)
        return subprocess.CompletedProcess(
            args, result["exit_code"], result["stdout"], result["stderr"]
        )


@pytest.fixture(scope="module", params=["root", "user"])
def forking(request, bin_dir):
    if request.param == "root" and not host.IS_ROOT:
        pytest.skip("needs root; run `sudo ./dev test` to cover it")
    with Forking(bin_dir, 0 if request.param == "root" else host.ORDINARY_UID) as hutch:
        yield hutch


@pytest.mark.parametrize("test", SUITE, ids=lambda test: test.__name__[5:])
def test_in_a_fork(forking, user_hutch, test):
    names = inspect.signature(test).parameters
    test(*(user_hutch if name == "user_hutch" else forking for name in names))


def test_a_fork_sees_only_itself(forking):
    assert output_of(forking.bash("echo /proc/[0-9]*")) == "/proc/3\n"


def test_each_fork_of_roots_template_has_a_host_uid_of_its_own(root_hutch):
    with Pooled(root_hutch) as server:
        maps = {output_of(server.hit("print(open('/proc/self/uid_map').read())")) for _ in range(3)}
    assert len(maps) == 3
    assert all(int(each.split()[1]) > 65536 for each in maps)


@pytest.mark.skipif(host.landlock_abi() < 9, reason="such a mount is refused before any fork")
def test_a_socket_or_fifo_in_a_mount_is_out_of_a_forks_reach(any_hutch):
    with Forking(any_hutch.program.parent, any_hutch.uid) as hutch:
        test_filesystem.test_a_socket_in_a_mount_is_out_of_reach(hutch, "/data")
    with Forking(any_hutch.program.parent, any_hutch.uid) as hutch:
        test_filesystem.test_a_fifo_in_a_mount_cannot_be_written(hutch, "data:/data")


def test_the_servers_own_port_is_out_of_a_forks_reach(any_hutch):
    with Pooled(any_hutch) as server:
        port = server.url.rpartition(":")[2]
        result = server.hit(f"import socket; socket.create_connection(('127.0.0.1', {port}))")
    assert "ConnectionRefusedError" in result["stderr"]


def test_a_forks_daemon_ends_with_it(forking):
    marker = forking.top.name
    script = f"setsid bash -c 'exec -a {marker}-daemon sleep 100' &"
    script += "until pgrep -cx sleep | grep 1; do :; done"
    assert output_of(forking.bash(script)) == "1\n"
    host.wait_until(lambda: not host.processes_with(f"{marker}-daemon"))
