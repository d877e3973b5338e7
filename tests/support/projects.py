"""A project on the host, runs in it, and ways to compare them with doing the same outside."""

import os
import shutil
import stat
import subprocess

from support import git

IDENTITY = {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in (("NAME", "t"), ("EMAIL", "t@example.com"), ("DATE", "1700000000 +0000"))
}
FILES = {
    ".gitignore": "deps/\n*.log\n",
    "README": "one\ntwo\nthree\n",
    "src/main.c": "int main(void) {}\n",
    "src/lib/util.c": "/* util */\n",
    "docs/guide": "guide\n",
    "picture": bytes(range(256)),
}


def make(hutch, name="project"):
    """A repository with one commit."""
    for path, contents in FILES.items():
        hutch.write(f"{name}/{path}", contents)
    outside(hutch, "git init -q -b main; git add .; git commit -qm first", name)
    return hutch.dir / name


def twin(hutch, name="project"):
    """A copy, to do the same to without a sandbox."""
    subprocess.run(["cp", "-a", name, "twin"], cwd=hutch.dir, check=True)
    return hutch.dir / "twin"


def outside(hutch, script, name="twin"):
    options = hutch.options(env=IDENTITY, cwd=hutch.dir / name, umask=0o022)
    return subprocess.check_output([shutil.which("bash"), "-ec", script], text=True, **options)


def run(hutch, script, *flags, name="project"):
    env = [f"--env={key}={value}" for key, value in IDENTITY.items()]
    return hutch.result("exec", f"--project={name}", *env, *flags, "--", "bash", "-ec", script)


def changes(hutch, script, *flags, **options):
    """The summary of a script that must succeed."""
    result = run(hutch, script, *flags, **options)
    assert result["status"] == "success" and result["changes"], result
    return result["changes"]


def apply(hutch, summary, *words):
    done = hutch("changes", "apply", summary["id"], *words)
    assert done.returncode == 0, done.stderr


def tree(top, with_git=False):
    """The mode, owner and contents of everything beneath a folder."""
    found = {}
    for folder, folders, files in os.walk(top):
        for name in folders + files:
            path = os.path.join(folder, name)
            status = os.lstat(path)
            contents = os.readlink(path) if stat.S_ISLNK(status.st_mode) else None
            if stat.S_ISREG(status.st_mode):
                with open(path, "rb") as file:
                    contents = file.read()
            found[os.path.relpath(path, top)] = (oct(status.st_mode), status.st_uid, contents)
    return {p: f for p, f in found.items() if with_git or p.split("/")[0] != ".git"}


def history(hutch, name):
    """All that git says of a repository, which must be sound."""
    git.git(hutch, name, "fsck", "--no-dangling")
    questions = ("log --all --format=%H%d", "status --short --branch", "ls-files -s")
    return [git.git(hutch, name, *question.split()) for question in questions]
