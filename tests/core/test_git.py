"""Git in a mount: what it must not lose, and what ordinary work needs."""

import os
import shutil

import pytest
from support.git import add_worktree, assert_whole, git, records_of, repository
from support.hutch import output_of

IDENTITY = '[user]\n\tname = "A \\"B\\" \\\\ C"\n\temail = a@example.com\n'
COMMIT = "echo new > new; git add new; git -c user.name=t -c user.email=t@t commit -qm new"
CLEAN_UP = """git worktree prune; git worktree remove --force "$OTHER"; git worktree repair
    git reflog expire --expire=now --all; git gc -q --prune=now"""


@pytest.mark.parametrize("kind", ["beside", "nested", "bare", "submodule", "covered"])
def test_a_worktree_out_of_sight_survives(any_hutch, kind):
    hutch, repo, flags = any_hutch, "repo", ["--mount", "repo:/workspace:rw"]
    other = "repo/trees/other" if kind in ("nested", "covered") else "other"
    repository(hutch, "origin" if kind == "bare" else "repo")
    if kind == "bare":
        git(hutch, ".", "clone", "-q", "--bare", "origin", "repo")
    if kind == "submodule":
        git(hutch, "repo", "submodule", "add", "-q", repository(hutch, "library"), "sub")
        repo, flags = "repo/sub", [*flags, "--cwd", "/workspace/sub"]
    if kind == "covered":
        top = hutch.dir / "repo"
        flags = ["--mount=repo:rw", f"--mount={hutch.mkdir('empty')}:{top}/trees", "--cwd", top]
    path = add_worktree(hutch, repo, other)
    before = records_of(hutch, repo)
    result = hutch.bash(CLEAN_UP, *flags, "--env", f"OTHER={path}")
    assert output_of(result) == ""
    assert "worktrees that the sandbox cannot see" in result["hint"]
    assert records_of(hutch, repo) == before
    assert_whole(hutch, other)


def test_the_clean_up_does_destroy_a_worktree_that_is_gone(hutch):
    path = add_worktree(hutch, repository(hutch, "repo"), "other")
    head = git(hutch, "other", "rev-parse", "HEAD").strip()
    shutil.rmtree(path)
    git(hutch, "repo", "worktree", "prune")
    git(hutch, "repo", "gc", "-q", "--prune=now")
    assert head not in git(hutch, "repo", "cat-file", "--batch-all-objects", "--batch-check")


def test_gc_is_quiet_and_spares_an_old_worktree(any_hutch, shell):
    add_worktree(any_hutch, repository(any_hutch, "repo"), "other")
    os.utime(any_hutch.dir / "repo/.git/worktrees/other/index", (1, 1))
    result = shell("git gc -q --prune=now", "--mount", "repo:/workspace:rw")
    assert (output_of(result), result["stderr"]) == ("", "")
    assert_whole(any_hutch, "other")


def make_relative(hutch, path):
    """As `git worktree add --relative-paths` writes it."""
    worktree, record = hutch.dir / path, hutch.dir / "repo/.git/worktrees" / os.path.basename(path)
    hutch.write(worktree / ".git", f"gitdir: {os.path.relpath(record, worktree)}\n")
    hutch.write(record / "gitdir", f"{os.path.relpath(worktree / '.git', record)}\n")


def test_worktrees_in_sight_can_be_used_and_added(any_hutch):
    top = repository(any_hutch, "repo")
    add_worktree(any_hutch, "repo", "repo/nested")
    script = f"git worktree add -q fresh; cd nested; {COMMIT}; cd ../fresh; {COMMIT}"
    assert output_of(any_hutch.bash("set -e; " + script, "--mount=repo:rw", "--cwd", top)) == ""
    make_relative(any_hutch, "repo/nested")
    again = "cd nested && git rm -q new && git status --short"
    assert output_of(any_hutch.bash(again, "--mount=repo:/workspace:rw")) == "D  new\n"


@pytest.mark.parametrize("place", ["own path", "/workspace", "relative"])
def test_a_mounted_worktree_brings_its_repository(any_hutch, shell, place):
    hutch = any_hutch
    repository(hutch, "repo")
    hutch.write("repo/private", "staged in repo")
    git(hutch, "repo", "add", "private")
    path = add_worktree(hutch, "repo", "tree")
    add_worktree(hutch, "repo", "other")
    if place == "relative":
        make_relative(hutch, "tree")
    target = path if place == "own path" else "/workspace"
    script = f"""git status --short; {COMMIT}; git worktree prune; git gc -q --prune=now
        common=$(git rev-parse --git-common-dir); ls "$common/../private"
        touch "$common/hooks/pre-commit" || echo protected"""
    result = shell(script, f"--mount=tree:{target}:rw", "--cwd", target)
    assert output_of(result) == "A  staged\nprotected\n"
    assert git(hutch, "tree", "log", "-1", "--format=%s") == "new\n"
    assert git(hutch, "repo", "show", ":private") == "staged in repo"
    assert_whole(hutch, "other")


@pytest.mark.parametrize("mode", ["ro", "linked hooks"])
def test_the_repository_is_read_only_where_it_must_be(hutch, mode):
    add_worktree(hutch, repository(hutch, "repo"), "tree")
    if mode == "linked hooks":
        shutil.rmtree(hutch.dir / "repo/.git/hooks")
        (hutch.dir / "repo/.git/hooks").symlink_to(hutch.mkdir("hooks"))
    flag = "--mount=tree:/workspace" + ("" if mode == "ro" else ":rw")
    result = hutch.bash("git status --short; git branch new || echo refused", flag)
    assert output_of(result) == "A  staged\nrefused\n"


def test_a_mounted_submodule_brings_its_repository(hutch):
    repository(hutch, "repo")
    git(hutch, "repo", "submodule", "add", "-q", repository(hutch, "library"), "sub")
    flags = ["--mount=repo/sub:rw", "--cwd", hutch.dir / "repo/sub"]
    assert output_of(hutch.bash(f"{COMMIT}; ls -A ../.git", *flags)) == "modules\n"
    assert git(hutch, "repo/sub", "log", "-1", "--format=%s") == "new\n"


@pytest.mark.parametrize("forgery", ["repository", "record", "own record", "linked record"])
def test_a_git_file_that_code_wrote_leads_nowhere(hutch, forgery):
    secret = repository(hutch, "secret") / ".git"
    add_worktree(hutch, "secret", "tree")
    folder = hutch.mkdir("folder")
    for name, text in {"gitdir": folder / ".git", "commondir": secret, "HEAD": "0" * 40}.items():
        hutch.write(f"folder/worktrees/x/{name}", f"{text}\n")
    (folder / "link").symlink_to(secret)
    named = {
        "repository": secret,
        "record": secret / "worktrees/tree",
        "own record": folder / "worktrees/x",
        "linked record": folder / "link/../../folder/worktrees/x",
    }
    hutch.write("folder/.git", f"gitdir: {named[forgery]}\n")
    probe = f"test -e {secret}/HEAD && echo seen || echo hidden"
    assert output_of(hutch.bash(probe, "--mount=folder:/workspace:rw")) == "hidden\n"
    assert output_of(hutch.bash(probe, "--mount=tree:/workspace:rw")) == "seen\n"


@pytest.mark.parametrize("target", ["", ":/workspace"])
def test_hiding_a_worktrees_git_file_hides_its_history(hutch, target):
    top = repository(hutch, "repo")
    add_worktree(hutch, "repo", "tree")
    flags = [f"git --git-dir {top}/.git show main:file || echo hidden", f"--mount=tree{target}"]
    assert output_of(hutch.bash(*flags, "--hide=.env", "--hide=vault/*")) == "first"
    assert output_of(hutch.bash(*flags, "--hide=.git")) == "hidden\n"


def plant_repository(top, worktree):
    """A script that makes the folder it runs in pass for the repository of `worktree`."""
    return f"""mkdir -p objects worktrees/x; touch HEAD
        echo ../.. > worktrees/x/commondir; echo {worktree}/.git > worktrees/x/gitdir
        echo gitdir: {top}/worktrees/x > {os.path.relpath(worktree, top)}/.git"""


@pytest.mark.parametrize("name", ["project", "project.git"])
def test_a_planted_repository_does_not_undo_a_read_only_mount(hutch, name):
    hutch.write(f"{name}/data/file", "kept\n")
    top = hutch.dir / name
    flags = [f"--mount={name}:/workspace:rw", f"--mount={name}/data:/workspace/data"]
    output_of(hutch.bash(plant_repository(top, top), *flags))
    change = f"for d in {top} /workspace; do echo changed > $d/data/file; done; true"
    output_of(hutch.bash(change, *flags))
    assert (top / "data/file").read_text() == "kept\n"
    output_of(hutch.bash(change, flags[0]))
    assert (top / "data/file").read_text() == "changed\n"


@pytest.mark.parametrize(("name", "expected"), [("notes", "hidden\n"), ("notes.git", "seen\n")])
def test_a_folder_that_code_once_wrote_to_is_no_repository(hutch, name, expected):
    top, tree = hutch.mkdir(name), hutch.mkdir("tree")
    both = [f"--mount={name}:rw", "--mount=tree:rw", "--cwd", top]
    output_of(hutch.bash(plant_repository(top, tree), *both))
    probe = f"test -e {top}/HEAD && echo seen || echo hidden"
    assert output_of(hutch.bash(probe, "--mount=tree:/workspace:rw")) == expected


@pytest.mark.parametrize(
    ("folder", "name"), [("modules/sub", "config"), ("worktrees/tree", "commondir")]
)
def test_settings_stay_read_only_when_head_is_moved_aside(hutch, folder, name):
    repository(hutch, "repo")
    git(hutch, "repo", "submodule", "add", "-q", repository(hutch, "library"), "sub")
    add_worktree(hutch, "repo", "repo/tree")
    flags = ["--mount=repo:rw", "--cwd", hutch.dir / "repo/.git" / folder]
    output_of(hutch.bash("mv HEAD aside", *flags))
    script = f"for f in {name} other; do echo >>$f && echo $f; done"
    assert output_of(hutch.bash(script, *flags)) == "other\n"


def test_a_commit_has_the_callers_identity_and_nothing_else_comes_in(any_hutch, shell):
    repository(any_hutch, "repo")
    rest = "\tsigningKey = canary\n[http]\n\textraHeader = canary\n"
    any_hutch.write(any_hutch.home / ".gitconfig", IDENTITY + rest)
    script = "git commit -q --allow-empty -m new && git config --list && env"
    assert "canary" not in output_of(shell(script, "--mount=repo:/workspace:rw"))
    author = git(any_hutch, "repo", "log", "-1", "--format=%an <%ae>")
    assert author == 'A "B" \\ C <a@example.com>\n'


def test_the_identity_is_the_one_that_git_would_choose(hutch):
    top = repository(hutch, "repo")
    ask = "git config user.name; git config user.email; true"
    hutch.write(hutch.home / ".config/git/config", "[user]\nname = Xdg\nemail = x@example.com\n")
    hutch.write(hutch.home / "work", "[user]\nemail = work@example.com\n")
    hutch.write(hutch.home / ".gitconfig", f'[includeIf "gitdir:{top}/"]\npath = work\n')
    assert output_of(hutch.bash(ask, "--mount=repo:/workspace:rw")) == "Xdg\nwork@example.com\n"
    git(hutch, "repo", "config", "user.name", "Local")
    assert output_of(hutch.bash(ask, "--mount=repo:/workspace:rw")) == "Local\nwork@example.com\n"
    assert output_of(hutch.bash(ask, "--mount=repo:/data")) == ""


@pytest.mark.parametrize(
    ("command", "protected"),
    [
        ("git config user.name A", ".git/config"),
        ("git remote add origin /nowhere", ".git/config"),
        ("touch .git/hooks/pre-commit", ".git/hooks"),
    ],
)
def test_a_hint_names_the_protection(any_hutch, shell, command, protected):
    repository(any_hutch, "repo")
    result = shell(command, "--mount=repo:/workspace:rw")
    assert result["status"] == "error"
    assert f"{protected} is read-only" in result["hint"]


def test_what_the_hint_advises_works(hutch):
    repository(hutch, "repo")
    script = """git config --global user.name A && git config user.name
        git clone -q . /tmp/clone && git -C /tmp/clone remote add other /nowhere"""
    result = hutch.bash(script, "--mount=repo:/workspace:rw")
    assert (output_of(result), result["hint"]) == ("A\n", None)


@pytest.mark.parametrize(("mount", "within"), [(".", ""), ("..", "sub"), ("sub", "")])
def test_a_folder_that_was_reached_by_a_link_can_be_entered(any_hutch, shell, mount, within):
    any_hutch.write("real/sub/file", "here\n")
    (any_hutch.dir / "link").symlink_to("real")
    pwd = any_hutch.dir / "link" / within
    script = f"cat {'' if within else 'sub/'}file {any_hutch.dir}/link/sub/file"
    result = shell(script, "--mount", mount, "--cwd", pwd, cwd=pwd, env={"PWD": str(pwd)})
    assert output_of(result) == "here\nhere\n"


def test_the_command_line_needs_no_pwd_to_enter_it(hutch):
    hutch.write("real/file", "here\n")
    link = hutch.dir / "link"
    link.symlink_to("real")
    assert output_of(hutch.bash("cat file", "--mount=.", "--cwd", link, cwd=link)) == "here\n"
    assert "cannot enter" in hutch.bash("true", "--mount=.:/data", "--cwd", link, cwd=link)["hint"]


def test_settings_that_are_missing_cannot_be_supplied(any_hutch):
    hutch = any_hutch
    for name in "repo", "plain":
        repository(hutch, name)
    git(hutch, "repo", "config", "extensions.worktreeConfig", "true")
    shutil.rmtree(hutch.dir / "repo/.git/hooks", ignore_errors=True)
    script = "cd /r/.git; mkdir -p hooks; for f in hooks/pre-commit config.worktree other; do "
    script += "echo x >$f && echo $f; done"
    assert output_of(hutch.bash(script, "--mount=repo:/r:rw", "--mount=plain:/p:rw")) == "other\n"
    assert list((hutch.dir / "repo/.git/hooks").iterdir()) == []
    assert (hutch.dir / "repo/.git/config.worktree").read_text() == ""
    assert not (hutch.dir / "plain/.git/config.worktree").exists()
