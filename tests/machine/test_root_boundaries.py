"""What root inside cannot do to the host. `hutch verify --preset machine` probes the rest."""

import os
import shutil
import stat
import tarfile
from pathlib import Path

import pytest
from support import host, ids, images, machine
from support.machine import APP, lines, run


def test_the_code_runs_as_ids_that_are_nobodys_and_dies_with_hutch(ids_hutch):
    hutch = machine.add_image(ids_hutch)
    uid = APP if ids.has_range(hutch) else 0
    marker = f"{os.getpid()}.{uid}123"
    process = hutch.start("exec", "--writable-root", f"--user={uid}:{uid}", "--", "sleep", marker)

    def sleepers():
        return host.processes_running("sleep", marker)

    with process:
        (pid,) = host.wait_until(sleepers)
        status = dict(x.split(":") for x in Path(f"/proc/{pid}/status").read_text().splitlines())
        process.kill()
    found = [set(map(int, status[key].split())) for key in ("Uid", "Gid")]
    assert found == [{each} for each in ids.on_host(hutch, uid, uid)]
    host.wait_until(lambda: not sleepers())


def test_a_read_only_mount_is_closed_to_root(ids_hutch):
    hutch = machine.add_image(ids_hutch)
    kept = hutch.write("shown/file", "host\n")
    script = """
        cd /mnt/shown; try() { "$@" 2>/dev/null && echo did || :; }
        try touch new; try chmod 600 file; try sh -c 'echo changed > file'; try rm file
    """
    assert lines(hutch, script, "--mount=shown:/mnt/shown") == []
    assert (kept.read_text(), stat.S_IMODE(kept.stat().st_mode)) == ("host\n", 0o644)
    assert lines(hutch, script, "--mount=shown:/mnt/shown:rw") == ["did"] * 4
    assert (hutch.dir / "shown/new").stat().st_uid == hutch.uid


def test_no_set_id_file_is_made_beside_a_writable_mount(ids_hutch):
    hutch = machine.add_image(ids_hutch)
    hutch.mkdir("shown")
    assert lines(hutch, "touch f; chmod 4755 f; stat -c %a f", "--mount=shown:/mnt") == ["4755"]
    result = run(hutch, "touch /mnt/f; chmod 4755 /mnt/f", "--mount=shown:/mnt:rw")
    assert result["status"] == "error" and "writable mount" in result["hint"]
    assert not (hutch.dir / "shown/f").stat().st_mode & stat.S_ISUID


def test_a_mounted_set_uid_program_gives_nothing(root_hutch):
    hutch = machine.add_image(root_hutch)
    hutch.write("shown/id", Path(shutil.which("id")).read_bytes(), 0o4755)
    script = "/mnt/id -u; id-as-root -u"
    assert lines(hutch, script, "--user=app", "--mount=shown:/mnt") == [str(APP), "0"]


def test_a_fifo_is_found_in_a_folder_that_only_root_inside_could_enter(ids_hutch):
    hutch = machine.add_image(ids_hutch)
    os.mkfifo(hutch.mkdir("shown/closed") / "fifo")
    (hutch.dir / "shown/closed").chmod(0)
    result = run(hutch, "echo ran", "--mount=shown:/mnt")
    (hutch.dir / "shown/closed").chmod(0o755)
    assert result["status"] == "denied" and "closed/fifo is a FIFO" in result["hint"]


def test_hidden_files_and_gits_hooks_hold_against_root(ids_hutch):
    hutch = machine.add_image(ids_hutch)
    hutch.write("project/.env", "secret\n")
    hutch.write("project/.git/hooks/kept", "")
    script = "cd /p; cat .env; touch new; touch .git/hooks/new 2>/dev/null || echo kept"
    assert lines(hutch, script, "--mount=project:/p:rw", "--hide=.env") == ["kept"]
    assert [path.name for path in (hutch.dir / "project/.git/hooks").iterdir()] == ["kept"]


def test_nothing_of_the_hosts_tree_stays_mounted(ids_hutch):
    hutch = machine.add_image(ids_hutch)
    shown = lines(hutch, "cat /proc/1/cmdline /proc/self/mountinfo")
    targets = [line.split()[4] for line in shown]
    assert targets.count("/") == 1
    assert {path.split("/")[1] for path in targets} == {"", "dev", "proc", "sys", "opt", "run"}
    assert not [line for line in shown if str(hutch.top) in line or "hutch-init" in line]


def test_more_accounts_give_no_more_processes(subordinate_hutch):
    """Without cgroups the bound is an rlimit, which the kernel applies to each uid."""
    hutch = machine.add_image(subordinate_hutch)
    script = """
        for id in 1 2 3 4 5 6; do
            setpriv --reuid=$id sh -c 'sleep 60 & sleep 60 & sleep 60 & sleep 60 &' || break
        done 2>/dev/null
        set -- /proc/[0-9]*; echo $#
    """
    assert lines(hutch, script, "--processes=100") == ["26"]
    result = run(hutch, script, "--processes=12")
    assert 8 < int(result["stdout"]) <= 13


@pytest.mark.parametrize("kind", [tarfile.FIFOTYPE, tarfile.DIRTYPE], ids=["fifo", "folder"])
def test_a_strange_passwd_does_not_stop_init(root_hutch, kind):
    hutch = machine.add_image(root_hutch, "base", images.entry("etc/passwd", kind))
    assert lines(hutch, "echo $HOME") == ["/root"]


def test_a_seccomp_profile_applies_and_ends_set_uid(root_hutch):
    hutch = machine.add_image(root_hutch)
    rule = '{"names": ["mkdir", "mkdirat"], "action": "SCMP_ACT_ERRNO"}'
    hutch.write("p.json", f'{{"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{rule}]}}')
    script = "mkdir d 2>/dev/null || echo refused; id-as-root -u"
    assert lines(hutch, script, "--user=app", "--seccomp=p.json") == ["refused", str(APP)]
