"""Whatever is done to a project inside gives, once applied, what doing it outside gives."""

import random
import shlex

import pytest
from support import git, host, machine, projects
from support.projects import apply, changes, history, outside, tree

BACKENDS = pytest.mark.parametrize("backend", ["--backend=native", "--backend=gvisor"])
TASK = """
    sed -i s/two/2/ README
    git mv src source
    python3 -c 'import os; os.rename("docs", "manual")'
    rm picture; ln -s README link; printf '#!/bin/sh\\n' > tool; chmod +x tool
    mkdir -p deps/left/pad empty; echo 1 > deps/left/pad/index.js
    git add -A; git commit -qm second; git tag -a v1 -m v1
    git checkout -qb feature; echo more >> README; git commit -qam third
    echo staged > staged; git add staged; echo loose > loose
"""


@BACKENDS
def test_a_task(any_hutch, backend):
    hutch = any_hutch
    project, twin = projects.make(hutch), projects.twin(hutch)
    before = tree(project, with_git=True)
    first = changes(hutch, TASK, backend)
    second = changes(hutch, 'rm -rf ./* .git*; test -z "$(ls -A)"', backend)
    assert tree(project, with_git=True) == before
    assert sorted(second["deleted"]) == sorted(projects.FILES)
    assert (second["left_out"], second["refs"]) == ([".git"], [])

    apply(hutch, first)
    outside(hutch, TASK)
    assert tree(project) == tree(twin)
    assert history(hutch, "project") == history(hutch, "twin")
    assert {entry[1] for entry in tree(project, with_git=True).values()} == {hutch.uid}


OPERATIONS = [
    "echo {n} > {a}", "echo {n} >> {a}", ": >> {a}", "mkdir -p {a}", "rm -rf {a}", "rmdir {a}",
    "rename {a} {b}", "rename {a} {b}", "cp -rPT {a} {b}", "ln -sfT {n} {a}", "chmod {mode} {a}",
    "truncate -s {n} {a}", "rm -rf {a} && mkdir {a}",
]  # fmt: skip
PRELUDE = "rename() { perl -e 'rename $ARGV[0], $ARGV[1] or exit 1' \"$@\"; }; exec 2>/dev/null\n"


def random_script(dice, length):
    def path():
        return shlex.quote("/".join(dice.choices(["a", "b", "c d"], k=dice.randint(1, 3))))

    def line():
        mode = dice.choice(["700", "755", "750"])
        text = dice.choice(OPERATIONS).format(a=path(), b=path(), n=dice.randint(0, 9), mode=mode)
        return f"{text} && echo did || echo failed"

    return PRELUDE + "\n".join(line() for _ in range(length))


@BACKENDS
@pytest.mark.slow
@pytest.mark.boundary
def test_random_operations(any_hutch, backend):
    hutch, dice = any_hutch, random.Random(f"{any_hutch.uid == 0} {backend}")
    project, twin = hutch.mkdir("project"), hutch.mkdir("twin")
    for _ in range(6 if backend.endswith("native") else 3):
        script = random_script(dice, 60)
        before = tree(project)
        result = projects.run(hutch, script, backend)
        assert result["stdout"] == outside(hutch, script), script
        assert tree(project) == before
        apply(hutch, result["changes"])
        assert tree(project) == tree(twin), script


@BACKENDS
def test_a_linked_worktree(any_hutch, backend):
    hutch = any_hutch
    main = projects.make(hutch, "main")
    git.git(hutch, main, "worktree", "add", "-q", "-b", "work", hutch.dir / "project")
    git.add_worktree(hutch, main, "other")
    before = tree(main, with_git=True)
    script = "echo new > new; git add new; git commit -qm inside; git worktree prune; git gc -q"
    summary = changes(hutch, script, backend)
    assert tree(main, with_git=True) == before
    apply(hutch, summary)
    assert git.git(hutch, main, "log", "--format=%s", "work") == "inside\nfirst\n"
    assert git.git(hutch, "project", "status", "--short") == ""
    git.assert_whole(hutch, "other")


def test_a_repository_that_the_code_makes(any_hutch):
    hutch = any_hutch
    hutch.write("project/file", "text\n")
    apply(hutch, changes(hutch, "git init -q -b trunk; git add .; git commit -qm first"))
    assert git.git(hutch, "project", "log", "--format=%s%d") == "first (HEAD -> trunk)\n"
    assert git.git(hutch, "project", "status", "--short") == ""


def test_root_works_in_another_users_project(root_hutch, user_hutch):
    project = projects.make(user_hutch)
    script = "mkdir d; echo new > d/new; git add d; git commit -qm second"
    apply(root_hutch, changes(root_hutch, script, name=project))
    assert {entry[1] for entry in tree(project, with_git=True).values()} == {host.ORDINARY_UID}
    assert git.git(user_hutch, project, "log", "-1", "--format=%s") == "second\n"


def test_files_that_the_code_closes_to_its_owner(any_hutch):
    project = projects.make(any_hutch)
    script = (
        'mkdir d; echo a > d/f; chmod 0 d/f; chmod 555 d src; perl -e \'rename "src", "e" or die\''
    )
    apply(any_hutch, changes(any_hutch, script))
    modes = [(project / name).stat().st_mode & 0o777 for name in ("d/f", "d", "e")]
    assert modes == [0, 0o555, 0o555] and (project / "e/lib/util.c").exists()


def test_beside_a_writable_root(ids_hutch):
    hutch = machine.add_image(ids_hutch)
    project = hutch.write("project/file", "old\n").parent
    script = "echo new > file; touch /etc/own tool; chmod 4755 tool"
    apply(hutch, changes(hutch, script, "--writable-root"))
    assert tree(project) == {
        "file": ("0o100644", hutch.uid, b"new\n"),
        "tool": ("0o100755", hutch.uid, b""),
    }


def test_the_project_is_where_code_starts(hutch):
    project = projects.make(hutch)
    assert projects.run(hutch, "pwd")["stdout"] == f"{project}\n"
    assert projects.run(hutch, "pwd", "--cwd=src")["stdout"] == f"{project}/src\n"
    assert projects.run(hutch, "pwd", "--cwd=/workspace")["stdout"] == "/workspace\n"
    assert not list(hutch.state.glob("changes/*"))
    assert hutch.result("exec", "--", "true")["changes"] is None
