"""What the code cannot do to the host through a project, before or after its changes are applied."""

import os
import socket

import pytest
from support import git, projects
from support.projects import apply, changes, outside, tree


def steering(canary):
    """Each line would have the host's git touch the canary."""
    return f"""
        printf '#!/bin/sh\\ntouch {canary}\\n' > /tmp/hook; chmod +x /tmp/hook
        echo ordinary > ordinary; git add ordinary; git commit -qm second
        git replace --graft HEAD
        for hooks in .git/hooks tools/hooks; do
            mkdir -p $hooks
            for name in post-index-change reference-transaction; do cp /tmp/hook $hooks/$name; done
        done
        cp /tmp/hook linked-hook
        git config core.fsmonitor 'touch {canary}'
        git config -f shared.gitconfig core.fsmonitor 'touch {canary}'
        git init -q nested; git init -q --bare bare
        for config in nested/.git/config bare/config; do
            git config -f $config core.fsmonitor 'touch {canary}'; git config -f $config core.bare false
        done
        git config -f bare/config core.worktree ..
    """


@pytest.mark.parametrize("place", ["", "nested", "bare"])
def test_nothing_that_steers_git_comes_out(any_hutch, place):
    hutch, canary = any_hutch, any_hutch.dir / "canary"
    project = projects.make(hutch)
    settings = "git config core.hooksPath tools/hooks; git config include.path ../shared.gitconfig"
    outside(hutch, f"{settings}; ln -s ../../linked-hook .git/hooks/pre-commit", "project")
    projects.twin(hutch)
    summary = changes(hutch, steering(canary))
    assert set(summary["left_out"]) >= {
        *(".git/config", ".git/hooks", "tools/hooks", "linked-hook", "shared.gitconfig"),
        *("nested/.git", "bare"),
    }
    assert [name for name in summary["left_out"] if name.startswith("refs/replace/")]
    apply(hutch, summary)
    outside(hutch, f"cd ./{place}; git status", "project")
    assert not canary.exists() and (project / "ordinary").exists()
    assert git.git(hutch, project, "log", "--format=%s") == "second\nfirst\n"

    outside(hutch, f"{steering(canary).replace('/tmp/hook', '../hook')}\ncd ./{place}; git status")
    assert canary.exists()


def test_a_forged_object_is_refused(hutch):
    project = projects.make(hutch)
    script = """
        echo honest > a; git add a; git commit -qm second
        honest=$(git rev-parse :a); forged=$(echo forged | git hash-object -w --stdin)
        cp -f .git/objects/${forged:0:2}/${forged:2} .git/objects/${honest:0:2}/${honest:2}
    """
    before = tree(project)
    done = hutch("changes", "apply", changes(hutch, script)["id"])
    assert done.returncode == 125 and "git " in done.stderr
    assert tree(project) == before and git.git(hutch, project, "log", "--format=%s") == "first\n"


def test_no_link_is_followed(any_hutch):
    hutch = any_hutch
    project, elsewhere = projects.make(hutch), hutch.write("elsewhere/guide", "kept\n").parent
    through = changes(hutch, "echo planted > docs/guide; echo planted > docs/new")
    apply(hutch, changes(hutch, f"rm -r docs; ln -s {elsewhere} docs"))
    assert (project / "docs").readlink() == elsewhere
    assert hutch("changes", "apply", through["id"]).returncode == 1
    assert hutch("changes", "apply", through["id"], "--force").returncode == 125
    assert "kept" not in hutch("changes", "diff", through["id"]).stdout
    assert {path.name: path.read_text() for path in elsewhere.iterdir()} == {"guide": "kept\n"}


def test_the_hosts_sockets_and_fifos_are_out_of_reach(any_hutch):
    project = any_hutch.mkdir("project")
    os.mkfifo(project / "fifo")
    reader = os.open(any_hutch.own(project / "fifo"), os.O_RDONLY | os.O_NONBLOCK)
    dial = "python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect(\"socket\")'"
    script = f"{dial} 2>/dev/null && echo reached; echo sent 1<>fifo"
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(project / "socket"))
        any_hutch.own(project / "socket")
        listener.listen()
        assert projects.run(any_hutch, script)["stdout"] == ""
        assert os.read(reader, 9) == b""
        assert outside(any_hutch, script, "project") == "reached\n"
        assert os.read(reader, 9) == b"sent\n"
    os.close(reader)


@pytest.mark.parametrize("backend", ["native", "gvisor"])
def test_a_hidden_file_stays_hidden(hutch, backend):
    secret = hutch.write("project/conf/.env", "secret\n")
    script = "cat conf/.env; mv conf moved || :; rm -rf conf || :; cat */.env; touch new"
    result = projects.run(hutch, script, "--hide=.env", f"--backend={backend}")
    assert "secret" not in result["stdout"] + hutch("changes", "diff", result["id"]).stdout
    apply(hutch, result["changes"])
    assert secret.read_text() == "secret\n"


def test_changes_count_against_the_disk(any_hutch):
    any_hutch.mkdir("project")
    result = projects.run(any_hutch, "head -c 40M /dev/zero > big; sleep 20", "--disk=16")
    assert (result["limit"], result["isolation"]["disk_limit"]) == ("disk", "sampled")


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--project=absent"], "No such file"),
        (["--project=project/README"], "not a folder"),
        (["--project=~/"], "a whole home folder"),
        (["--project=project", "--mount=project/src:/s:rw"], "change it on the host"),
        (["--project=project", "--backend=docker"], "cannot hold a project"),
        (["--apply"], "--apply needs --project"),
    ],
)
def test_refusals(hutch, flags, complaint):
    projects.make(hutch)
    done = hutch("exec", *flags, "--", "echo", "ran")
    assert done.stdout == "" and complaint in done.stderr
    assert not list(hutch.state.glob("changes/*"))
