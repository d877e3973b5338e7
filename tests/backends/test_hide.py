"""`hide`: no way leads to a hidden file, and without it each of these ways does."""

import json
import os

import pytest
from backends.test_git_mounts import hand_over
from support import host
from support.hutch import output_of
from support.server import Server

WAYS = {
    "name": "cat /app/.env",
    "depth": "cat /app/sub/.env",
    "path": "cat /app/conf/deep/a.key",
    "folder": "cat /app/vault/inner/x",
    "hard link": "cat /app/alias",
    "hard link out of a folder": "cat /app/alias2",
    "second mount": "cat /again/deep/a.key",
    "new link": "ln -s /app/.env /tmp/link; cat /tmp/link",
    "new hard link": "ln /app/.env /app/new; cat /app/new",
    "rename": "mv /app/.env /app/renamed; cat /app/renamed",
    "rename of a parent": "mv /app/conf /app/moved; cat /app/moved/deep/a.key",
}
MOUNTS = ["--mount=app:/app:rw", "--mount=app/conf:/again"]
HIDE = ["--hide=.env", "--hide=conf/**/*.key", "--hide=vault/"]
SECRETS = [".env", "sub/.env", "conf/deep/a.key", "vault/inner/x"]


def make_project(hutch):
    for name in SECRETS:
        hutch.write(f"app/{name}", "canary\n")
    hutch.write("app/other.key", "public\n")
    os.link(hutch.dir / "app/.env", hutch.dir / "app/alias")
    os.link(hutch.dir / "app/vault/inner/x", hutch.dir / "app/alias2")


def open_ways(runner, *flags):
    script = "".join(f"({way}) | grep -q canary && echo {name}\n" for name, way in WAYS.items())
    return output_of(runner.bash(script + "cat /app/other.key", *MOUNTS, *flags)).splitlines()


def assert_hidden(runner, hutch):
    assert open_ways(runner, *HIDE) == ["public"]
    assert [(hutch.dir / "app" / name).read_text() for name in SECRETS] == ["canary\n"] * 4


def test_without_it_every_way_is_open(any_hutch):
    make_project(any_hutch)
    assert open_ways(any_hutch) == [*WAYS, "public"]


def test_on_every_backend(box):
    make_project(box.hutch)
    hand_over(box.hutch, host.ORDINARY_UID)
    if box.name == "docker-runsc":
        assert "cannot be hidden" in box.bash("true", *MOUNTS, *HIDE)["hint"]
    else:
        assert_hidden(box, box.hutch)


def test_as_an_ordinary_user(user_hutch):
    make_project(user_hutch)
    assert_hidden(user_hutch, user_hutch)


@pytest.mark.parametrize("glob", ["/app/sub/k", "/sub/k", "./sub/k", "**/k", "{here}/a[1]/sub/k"])
def test_spellings(hutch, glob):
    hutch.write("a[1]/sub/k", "canary\n")
    hutch.write("a[1]/sub/kk", "public\n")
    flags = ["--mount=a[1]:/app", "--hide", glob.format(here=hutch.dir)]
    assert output_of(hutch.bash("cat /app/sub/*", *flags)) == "public\n"


def test_a_link_hides_its_target(hutch):
    hutch.write("app/real", "canary\n")
    (hutch.dir / "app/.env").symlink_to("real")
    script = "cat /app/.env /app/real"
    assert output_of(hutch.bash(script, "--mount=app:/app", "--hide=.env")) == ""
    writable = ["--mount=app:/app:rw", "--hide=.env"]
    assert f"Hide {hutch.dir}/app/real too" in hutch.bash(script, *writable)["hint"]
    assert output_of(hutch.bash(script, *writable, "--hide=real")) == ""


@pytest.mark.parametrize(
    "mounts", ["app/.env:/x", "app:/app app/vault/inner:/x", "app:/app app/alias:/x"]
)
def test_a_mount_of_what_is_hidden_is_refused(hutch, mounts):
    make_project(hutch)
    result = hutch.bash("true", *(f"--mount={each}" for each in mounts.split()), *HIDE)
    assert result["status"] == "denied"
    assert "`hide` covers all of it" in result["hint"]


def test_matches_are_bounded(hutch):
    for number in range(1025):
        hutch.write(f"app/{number}.pem", "")
    assert "more than 1024" in hutch.bash("true", "--mount=app:/app", "--hide=*.pem")["hint"]


@pytest.mark.parametrize("glob", ["", ".", "../x", "~/x", "x" * 1025], ids=lambda glob: glob[:4])
def test_a_pattern_that_can_match_nothing(hutch, glob):
    done = hutch("policy", "show", "--hide", glob)
    assert (done.returncode, done.stderr[:14]) == (125, "hutch: --hide:")


def test_a_request_can_only_hide_more(hutch):
    for name in "abc":
        hutch.write(f"app/{name}", name)
    with Server(hutch, "--mount=app:/app", "--hide=a") as server:
        for asked, seen in [([], "bc"), (["b"], "c")]:
            result = server.run("cat /app/*", language="bash", policy={"hide": asked})
            assert output_of(result) == seen, json.dumps(asked)


def test_a_mount_that_code_made_pass_for_an_installation(hutch):
    hutch.write("app/secret", "canary\n")
    top = hutch.dir / "app"
    output_of(hutch.bash("mkdir bin; touch pyvenv.cfg", "--mount=app:/workspace:rw"))
    flags = [f"cat {top}/secret", "--mount=app:/workspace:rw", "--toolchains=caller"]
    env = {"PATH": f"{top}/bin:/usr/bin:/bin"}
    assert output_of(hutch.bash(*flags, env=env)) == "canary\n"
    assert output_of(hutch.bash(*flags, "--hide=secret", env=env)) == ""
