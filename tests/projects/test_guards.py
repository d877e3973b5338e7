"""What the code cannot do to the host through a project, even once its changes are applied."""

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
            git config -f $config core.fsmonitor 'touch {canary}'
            git config -f $config core.bare false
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


@pytest.mark.parametrize(
    ("layout", "name", "script"),
    [
        ("git config core.hooksPath tools/hooks", "project", "plant x/hooks; ln -s x tools"),
        ("git config core.hooksPath a/hooks; ln -s b a; ln -s c b", "project", "plant c/hooks"),
        (
            "git config core.hooksPath a/h; ln -s b a; ln -s c b",
            "project",
            "plant d/h; ln -sfn d b",
        ),
        (
            "git config core.hooksPath docs/../h",
            "project",
            "plant x/h x/y; rm -r docs; ln -s x/y docs",
        ),
        ("git config core.hooksPath docs/..", "project", "plant ."),
        ("git config core.hooksPath src/hooks", "project/src", "plant hooks"),
        ("ln -s ../../src/pre-commit .git/hooks", "project/src", "plant ."),
    ],
)
def test_no_way_leads_to_a_hook(hutch, layout, name, script):
    canary = hutch.dir / "canary"
    script = f"""plant() {{ for at; do
        mkdir -p $at; printf '#!/bin/sh\\ntouch {canary}\\n' > $at/pre-commit
        chmod +x $at/pre-commit
    done; }}; touch ordinary; {script}"""
    projects.make(hutch)
    outside(hutch, layout, "project")
    projects.twin(hutch)
    summary = changes(hutch, script, name=name)
    apply(hutch, summary)
    outside(hutch, "git commit -q --allow-empty -m host", name)
    assert summary["left_out"] and not canary.exists()
    outside(
        hutch, f"{script}; git commit -q --allow-empty -m host", name.replace("project", "twin")
    )
    assert canary.exists()


COMMITS_ALONE = "echo planted > {0}; git add {0}; {1}; rm {0}; touch ordinary"


@pytest.mark.parametrize("then", [":", "git commit -qm hook"])
def test_no_commit_or_staged_file_carries_a_hook(hutch, then):
    projects.make(hutch)
    outside(hutch, "git config core.hooksPath docs", "project")
    before = projects.history(hutch, "project")
    script = COMMITS_ALONE.format("docs/pre-commit", then)
    summary = changes(hutch, script)
    assert "commits and staged files, which change docs/pre-commit" in summary["left_out"]
    apply(hutch, summary)
    (hutch.dir / "project/ordinary").unlink()
    assert projects.history(hutch, "project") == before
    summary = changes(hutch, COMMITS_ALONE.format("Makefile", then))
    assert (summary["added"], summary["run_by_tools"]) == (["ordinary"], ["Makefile"])
    apply(hutch, summary)


@pytest.mark.parametrize("path", ["docs/pre-commit", "Makefile"])
def test_git_in_the_sandbox_is_not_believed(hutch, path):
    """A replacement hides a commit's tree from git log, though not from git pack-objects."""
    project = projects.make(hutch)
    outside(hutch, "git config core.hooksPath docs", "project")
    hiding = f"""git commit -qm hidden; git rm -q --cached {path}
        git replace HEAD $(git commit-tree -p HEAD~ -m seen HEAD~^{{tree}})
        git tag tree $(git --no-replace-objects rev-parse HEAD^{{tree}})"""
    summary = changes(hutch, COMMITS_ALONE.format(path, hiding))
    assert summary["run_by_tools"] == [] and summary["refs"]
    assert f"they change {path}" in hutch("changes", "apply", summary["id"]).stderr
    assert git.git(hutch, project, "log", "--format=%s") == "first\n"


@pytest.mark.parametrize(
    "script",
    [
        f"echo {'1' * 40} > .git/HEAD",
        f"git update-index --add --cacheinfo 100644,{'1' * 40},absent",
    ],
)
def test_a_missing_object_is_refused_before_anything_moves(hutch, script):
    project = projects.make(hutch)
    before, summary = tree(project), changes(hutch, f"touch new; {script}")
    assert "the files alone" in hutch("changes", "apply", summary["id"]).stderr
    assert tree(project) == before
    apply(hutch, summary, ".")
    assert (project / "new").exists() and projects.history(hutch, "project")
    assert hutch("changes", "discard", summary["id"]).returncode == 0


@pytest.mark.slow
def test_a_repository_that_hangs_git_is_left_out(hutch):
    projects.make(hutch)
    summary = changes(hutch, "touch new; mkfifo .git/packed-refs")
    assert (summary["added"], summary["left_out"]) == (["new"], [".git"])


def test_git_cannot_be_made_to_read_a_hidden_file(hutch):
    projects.make(hutch)
    hutch.write("project/.env", "ref: refs/heads/secret\n")
    script = "touch new; git symbolic-ref HEAD refs/heads/x; ln -s ../../../.env .git/refs/heads/x"
    assert "secret" not in str(changes(hutch, script, "--hide=.env"))
    assert "secret" in str(changes(hutch, script))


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
        (["--project=project/.git/hooks"], "which git obeys"),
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
