"""Sandboxes on images. tests/backends has the one that runs on every backend."""

import os
import subprocess

from support import images
from support.hutch import output_of


def add_image(hutch, *entries):
    data = images.tar(*images.programs("bash"), *entries)
    assert images.import_image(hutch, "tiny", data).returncode == 0


def test_an_image_outlasts_its_name_while_in_use(any_hutch):
    hutch = any_hutch
    add_image(hutch, images.file("data/word", "kept"))
    args = ["exec", "--image=tiny", "--", "bash", "-c", "echo up; read; echo $(</data/word)"]
    with hutch.start(*args, stdin=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"up\n"
        assert hutch("image", "rm", "tiny").returncode == 0
        assert process.communicate(b"\n")[0] == b"kept\n"
    hutch("image", "ls")
    assert os.listdir(hutch.state / "images/data") == []


def test_programs_come_from_the_image(hutch):
    add_image(hutch, images.link("usr/bin/python3", "/usr/bin/env"))
    assert "which the image tiny does not have" in hutch.python("1", "--image=tiny")["hint"]
    assert hutch("exec", "--image=tiny", "--", "env").returncode == 127


def test_links_of_an_image_show_nothing_of_the_host(hutch):
    secret = hutch.write("private/secret", "secret")
    add_image(hutch, images.link("way", secret.parent), images.link("etc/way", secret))
    code = "[ -e /way/secret ] || [ -e /etc/way ] || echo absent"
    assert output_of(hutch.bash(code, "--image=tiny")) == "absent\n"
    add_image(hutch, images.link("etc", secret.parent))
    assert "needs a folder at /etc" in hutch.bash("true", "--image=tiny")["hint"]


def test_a_mount_within_an_image(hutch):
    add_image(hutch, images.file("app/code/own", "image"))
    hutch.write("data/given", "host")
    code = "echo $(</app/code/own) $(</app/data/given)"
    result = hutch.bash(code, "--image=tiny", "--mount=data:/app/data")
    assert output_of(result) == "image host\n"


def test_a_command_policy_on_an_image(hutch):
    ((_, program), *_) = images.programs("cat")
    add_image(hutch, *(images.file(f"bin/{name}", program, 0o755) for name in ("listed", "other")))
    assert output_of(hutch.bash("listed", "--image=tiny", "--commands=listed", input="x")) == "x"
    assert hutch.bash("other", "--image=tiny", "--commands=listed")["status"] == "denied"
