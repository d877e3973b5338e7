"""Git in a writable mount, on every backend."""

import os

from support import host
from support.git import add_worktree, assert_whole, git, records_of, repository
from support.hutch import output_of

CLEAN_UP = "git worktree prune && git gc -q --prune=now"


def hand_over(hutch, uid):
    """A container's code cannot write root's files, and git trusts only its user's own."""
    for path in [hutch.dir, *hutch.dir.rglob("*")] if host.IS_ROOT else []:
        os.lchown(path, uid, -1)


def run_or_refuse(box, script, *flags):
    """Whether the script ran. It must, unless the backend cannot protect a repository."""
    hand_over(box.hutch, host.ORDINARY_UID)
    result = box.bash(script, *flags)
    hand_over(box.hutch, os.geteuid())
    if box.name == "docker-runsc":
        assert "holds a git repository" in result["hint"]
        return False
    assert output_of(result) == ""
    return True


def test_a_worktree_out_of_sight_survives(box):
    add_worktree(box.hutch, repository(box.hutch, "repo"), "other")
    before = records_of(box.hutch, "repo")
    run_or_refuse(box, CLEAN_UP, "--mount=repo:/workspace:rw")
    assert records_of(box.hutch, "repo") == before
    assert_whole(box.hutch, "other")


def test_a_mounted_worktree_takes_the_callers_commit(box):
    hutch = box.hutch
    add_worktree(hutch, repository(hutch, "repo"), "tree")
    add_worktree(hutch, "repo", "other")
    hutch.write(hutch.home / ".gitconfig", "[user]\nname = Caller\nemail = c@example.com\n")
    if run_or_refuse(box, f"git commit -qm new && {CLEAN_UP}", "--mount=tree:/workspace:rw"):
        assert git(hutch, "tree", "log", "-1", "--format=%an %s") == "Caller new\n"
    assert_whole(hutch, "other")
