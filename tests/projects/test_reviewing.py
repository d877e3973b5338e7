"""`hutch changes`, and the end of a run that had a project."""

import json
import os
import pty
import select
import shutil
import subprocess
import tarfile
import time
from pathlib import Path

import pytest
from support import git, host, projects
from support.projects import apply, changes, history, outside, tree

EDITS = """
    sed -i s/two/2/ README; mv src/main.c src/app.c; rm docs/guide; : >> src/lib/util.c
    printf '\\0\\1' >> picture; chmod +x .gitignore; ln -s README link; echo odd > $'a "b\\n\\xff'
    mkdir -p deps/x; echo {} > deps/x/package.json; echo 1 > deps/y; echo 1 > run.log
    echo {} > package.json
"""


def listed(hutch):
    return json.loads(hutch("changes", "ls", "--json").stdout)


def changes_beside(hutch, inside, on_host):
    """The summary of a run during which the host does something, after the code has."""
    signals = hutch.mkdir("signals")
    identity = [f"--env={key}={value}" for key, value in projects.IDENTITY.items()]
    script = f"{inside}; touch /s/ready; until [ -e /s/go ]; do sleep 0.01; done"
    flags = ["--json", "--project=project", "--mount=signals:/s:rw", *identity]
    with hutch.start("exec", *flags, "--", "sh", "-ec", script) as process:
        host.wait_until((signals / "ready").exists)
        outside(hutch, on_host, "project")
        (signals / "go").touch()
        return json.load(process.stdout)["changes"]


def test_the_summary(hutch):
    projects.make(hutch)
    summary = changes(hutch, EDITS)
    assert summary["added"] == ['a "b\n\ufffd', "link", "package.json", "src/app.c"]
    assert summary["modified"] == [".gitignore", "README", "picture"]
    assert summary["deleted"] == ["docs/guide", "src/main.c"]
    assert summary["ignored"] == [{"path": "deps/", "files": 2}, {"path": "run.log", "files": 1}]
    assert (summary["run_by_tools"], summary["truncated"]) == (["package.json"], False)
    assert json.loads(hutch("changes", "show", summary["id"][:6], "--json").stdout) == summary


def test_a_tracked_file_cannot_be_made_to_look_ignored(hutch):
    projects.make(hutch)
    summary = changes(hutch, "echo '*' > .gitignore; echo x >> README; echo x > new")
    assert summary["modified"] == [".gitignore", "README"]
    assert summary["ignored"] == [{"path": "new", "files": 1}]


def test_the_codes_rules_ignore_only_what_is_wholly_new(hutch):
    projects.make(hutch)
    hutch.write("project/untracked", "")
    script = """echo '*' > .gitignore; echo x > untracked; touch src/lib/conftest.py
        mkdir -p .github/workflows; touch .github/workflows/ci.yml"""
    summary = changes(hutch, script)
    assert summary["modified"] == [".gitignore", "untracked"]
    assert [each["path"] for each in summary["ignored"]] == [".github/", "src/lib/conftest.py"]
    assert summary["run_by_tools"] == ["src/lib/conftest.py", ".github/"]


def test_git_applies_the_diff(any_hutch):
    hutch = any_hutch
    project, twin = projects.make(hutch), projects.twin(hutch)
    summary = changes(hutch, EDITS)
    patch = hutch("changes", "diff", summary["id"], text=False).stdout
    assert b"rename from src/main.c" in patch and b"deps" not in patch
    hutch.write("patch", patch)
    outside(hutch, "git apply ../patch; mkdir docs")
    apply(hutch, summary)
    assert tree(twin) == {
        p: f for p, f in tree(project).items() if "deps" not in p and "log" not in p
    }


def test_paths_choose_what_is_shown_and_applied(hutch):
    project = projects.make(hutch)
    summary = changes(hutch, EDITS + "git add -A; git commit -qm all")
    assert "deps/y" in hutch("changes", "diff", summary["id"], "deps").stdout
    assert "1 file changed" in hutch("changes", "diff", summary["id"], "--stat", "README").stdout
    assert "nothing is changed" in hutch("changes", "apply", summary["id"], "absent").stderr
    apply(hutch, summary, "deps/x/", "README")
    assert (project / "deps/x/package.json").exists() and not (project / "deps/y").exists()
    assert git.git(hutch, project, "status", "--short") == " M README\n"
    apply(hutch, summary)
    assert git.git(hutch, project, "status", "--short") == "" and listed(hutch) == []


@pytest.mark.parametrize(
    ("inside", "on_host", "name"),
    [
        ("echo code > README", "echo host > README", "README"),
        ("echo code > README", "rm README", "README"),
        ("rm README", "echo host > README", "README"),
        ("echo code > both", "echo host > both", "both"),
        ("rm -r docs", "echo host > docs/new", "docs"),
        ("echo code > docs/guide", "mv docs old; mv spare docs", "docs/guide"),
        ("git commit -q --allow-empty -m code", "git commit -q --allow-empty -m host", "main"),
    ],
)
@pytest.mark.parametrize("when", ["during", "after"])
def test_a_conflict_changes_nothing(hutch, inside, on_host, name, when):
    project = projects.make(hutch)
    hutch.write("project/spare/guide", "spare\n")
    summary = changes_beside(hutch, f"{inside}; touch other", on_host if when == "during" else ":")
    outside(hutch, on_host if when == "after" else ":", "project")
    before = tree(project), history(hutch, "project")
    done = hutch("changes", "apply", summary["id"])
    assert done.returncode == 1 and name in done.stderr
    assert (tree(project), history(hutch, "project")) == before
    apply(hutch, summary, "--force")
    assert (project / "other").exists()


@pytest.mark.parametrize(
    ("then", "status"), [("git add README", "M  README\n"), ("git commit -qam x", "")]
)
def test_what_the_host_has_staged_meanwhile_stays(hutch, then, status):
    project = projects.make(hutch)
    apply(hutch, changes_beside(hutch, f"echo x > README; {then}", "touch mine; git add mine"))
    assert git.git(hutch, project, "status", "--short") == f"{status}A  mine\n"


def test_an_apply_that_cannot_be_finished_can_be_given_up(hutch):
    project = projects.make(hutch)
    summary = changes(hutch, "touch new; git add new")
    hutch.write("project/.git/index.lock", "")
    assert "the files are applied" in hutch("changes", "apply", summary["id"]).stderr
    assert hutch("changes", "discard", summary["id"]).returncode == 0
    assert (project / "new").exists() and not list(project.glob(".hutch*")) and listed(hutch) == []


def test_a_ref_that_cannot_move_takes_the_files_back(hutch):
    project = projects.make(hutch)
    summary = changes(hutch, EDITS + "git add -A; git commit -qm all")
    before, lock = tree(project), hutch.write("project/.git/refs/heads/main.lock", "")
    done = hutch("changes", "apply", summary["id"])
    assert "nothing was applied" in done.stderr and tree(project) == before
    lock.unlink()
    apply(hutch, summary)
    kinds = [record["type"] for record in hutch.audit() if record["type"].startswith("changes")]
    assert kinds == ["changes_applied", "changes_undone", "changes_applied"]


@pytest.mark.parametrize(
    ("call", "reach"),
    [("renameat", "-q"), ("unlinkat", "-q"), ("renameat", "-f"), ("renameat2", "-f")],
)
def test_an_apply_that_is_killed_at_any_step(release_hutch, call, reach):
    """strace kills the program at its Nth such call, or with -f any of its workers."""
    hutch, script = release_hutch, "echo 2 > README; mv src lib; git add -A; git commit -qm 2"
    project, twin = projects.make(hutch), projects.twin(hutch)
    before, summary = tree(project), changes(hutch, script)
    outside(hutch, script)
    for number in range(1, 60):
        tracer = ["strace", reach, f"-etrace={call}", f"-einject={call}:signal=KILL:when={number}"]
        argv = [*tracer, hutch.program, "changes", "apply", summary["id"]]
        done = subprocess.run(argv, capture_output=True, text=True, **hutch.options())
        listed(hutch)
        if tree(project) != before:
            break
        assert "SIGKILL" in done.stderr
    assert number > 1 and tree(project) == tree(twin)
    assert history(hutch, "project") == history(hutch, "twin") and listed(hutch) == []


@pytest.mark.parametrize("end", ["timeout", "crash"])
def test_changes_outlive_the_run(any_hutch, end):
    hutch = any_hutch
    project = projects.make(hutch)
    flags = ["--project=project", "--timeout=1" if end == "timeout" else "--timeout=60"]
    with hutch.start("exec", *flags, "--", "sh", "-c", "echo a > new; echo; sleep 60") as process:
        process.stdout.readline()
        if end == "crash":
            (row,) = listed(hutch)
            assert (
                row["running"] and "still running" in hutch("changes", "discard", row["id"]).stderr
            )
            process.kill()
    (row,) = listed(hutch)
    assert (row["project"], row["files"]) == (str(project), 1)
    apply(hutch, row)
    assert (project / "new").read_text() == "a\n"


def test_changes_are_discarded_or_expire(any_hutch):
    hutch = any_hutch
    projects.make(hutch)
    kept, discarded, old = (changes(hutch, "mkdir d; touch d/f; chmod 0 d")["id"] for _ in range(3))
    assert hutch("changes", "discard", discarded).returncode == 0
    os.utime(hutch.state / "changes" / old, (0, time.time() - 31 * 86400))
    assert [row["id"] for row in listed(hutch)] == os.listdir(hutch.state / "changes") == [kept]
    assert "applied or discarded" in hutch("changes", "diff", old).stderr


def test_apply_at_the_end_is_for_a_run_that_succeeds(hutch):
    project = projects.make(hutch)
    done = hutch("exec", "--project=project", "--apply", "--", "sh", "-c", "touch a; exit 3")
    assert done.returncode == 3 and "hutch changes diff|apply|discard" in done.stderr
    assert hutch("exec", "--project=project", "--apply", "--", "touch", "b").returncode == 0
    assert [(project / name).exists() for name in "ab"] == [False, True]


def converse(hutch, script, answers):
    """What a terminal shows, as each question gets the next answer."""
    ours, theirs = pty.openpty()
    argv = ["setsid", "-wc", hutch.program, "exec", "--project=project", "--", "sh", "-c", script]
    shown = b""
    with subprocess.Popen(argv, stdin=theirs, stdout=theirs, stderr=theirs, **hutch.options()) as p:
        for asked, answer in enumerate(answers):
            while shown.count(b"[d]iscard? ") <= asked:
                shown += os.read(ours, 4096)
            os.write(ours, answer + b"\n")
    while select.select([ours], [], [], 0)[0]:
        shown += os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert p.returncode == 0, shown
    return shown


def test_a_terminal_is_asked(hutch):
    project = projects.make(hutch)
    shown = converse(hutch, "printf 'a\\033[2Jb\\n' > new", [b"s", b"a"])
    assert b"\x1b[32m+a\\x1b[2Jb" in shown and (project / "new").exists()
    converse(hutch, "touch discarded", [b"d"])
    converse(hutch, "touch kept", [b""])
    assert len(listed(hutch)) == 1 and not (project / "kept").exists()


def test_a_change_set_in_format_1(hutch):
    """It edits README, deletes docs and adds src/new. Its manifest is made, and a second is not."""
    project = projects.make(hutch)
    with tarfile.open(Path(__file__).parent / "change-set-1.tar.gz") as archive:
        archive.extractall(hutch.state)
    for record in hutch.state.glob("changes/*/record.json"):
        record.write_text(record.read_text().replace("/project", str(project)))
    assert [row["files"] for row in listed(hutch)] == [3, 3]
    shutil.rmtree(hutch.state / "changes/unsealed")
    apply(hutch, {"id": "sealed"}, "--force")
    assert git.git(hutch, project, "status", "--short") == " M README\n D docs/guide\n?? src/new\n"
