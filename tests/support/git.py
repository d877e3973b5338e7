"""Repositories on the host, made as the user that runs hutch."""

import subprocess

SETTINGS = ["user.name=t", "user.email=t@example.com", "protocol.file.allow=always"]


def git(hutch, folder, *args):
    argv = ["git", "-C", folder, *(word for x in SETTINGS for word in ("-c", x)), *args]
    return subprocess.check_output(argv, text=True, **hutch.options())


def commit(hutch, folder, message):
    hutch.write(f"{folder}/file", message)
    git(hutch, folder, "add", "file")
    git(hutch, folder, "commit", "-qm", message)


def repository(hutch, folder):
    """A new one with one commit."""
    path = hutch.mkdir(folder)
    git(hutch, path, "init", "-q", "-b", "main")
    commit(hutch, path, "first")
    return path


def records_of(hutch, folder):
    """Every file that the repository keeps about its linked worktrees."""
    top = hutch.dir / folder / git(hutch, folder, "rev-parse", "--git-path", "worktrees").strip()
    return {path: path.read_bytes() for path in top.rglob("*") if path.is_file()}


def add_worktree(hutch, repo, path):
    """A worktree with a commit and a staged file that nothing else refers to."""
    git(hutch, repo, "worktree", "add", "-q", "--detach", hutch.dir / path)
    commit(hutch, path, f"only in {path}")
    hutch.write(f"{path}/staged", f"staged in {path}")
    git(hutch, path, "add", "staged")
    return hutch.dir / path


def assert_whole(hutch, path):
    """That a worktree of add_worktree's has lost nothing."""
    assert git(hutch, path, "log", "-1", "--format=%s") == f"only in {path}\n"
    assert git(hutch, path, "show", ":staged") == f"staged in {path}"
    git(hutch, path, "fsck", "--no-dangling")
