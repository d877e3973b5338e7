"""A tiny image to build on, and ways to build and to look at the result."""

import functools
import re

from support import images

PASSWD = "root:x:0:0::/root:/bin/sh\napp:x:1000:1001::/home/app:/bin/sh\n"
GROUP = "root:x:0:\napp:x:1001:\nstaff:x:50:\n"
PROGRAMS = "sh bash cat chmod chown find id ln mkdir mv rm"


@functools.cache
def base_archive():
    programs = images.programs(*PROGRAMS.split())
    folders = {"etc", "root", "home", "usr/share"} | {
        info.name[: slash.start()] for info, _ in programs for slash in re.finditer("/", info.name)
    }
    return images.tar(
        *(images.folder(name) for name in sorted(folders | {"usr"})),
        images.folder("tmp", 0o1777),
        images.owned(images.folder("home/app"), 1000, 1001),
        images.file("etc/passwd", PASSWD),
        images.file("etc/group", GROUP),
        images.link("share", "usr/share"),
        *programs,
    )


def add_base(hutch, name="tiny"):
    done = images.import_image(hutch, name, base_archive())
    assert done.returncode == 0, done.stderr
    return hutch


def attempt(hutch, dockerfile, *flags, name="built", **options):
    """Builds with the folder `context` of the current one."""
    hutch.write("context/Dockerfile", dockerfile)
    return hutch("image", "build", "-t", name, *flags, "context", **options)


def build(hutch, dockerfile, *flags, **options):
    done = attempt(hutch, dockerfile, *flags, **options)
    assert done.returncode == 0, done.stderr
    return done


def refusal(hutch, dockerfile, *flags, status=125):
    done = attempt(hutch, dockerfile, *flags)
    assert done.returncode == status, done.stderr
    return done.stderr.splitlines()[-1]


def texts(hutch, folder="", name="built"):
    """The contents of the image's files beneath `folder`, and the targets of its links."""
    top = hutch.state / "images/names" / name / "root" / folder
    return {
        str(path.relative_to(top)): f"-> {path.readlink()}"
        if path.is_symlink()
        else path.read_text()
        for path in top.rglob("*")
        if path.is_symlink() or path.is_file()
    }


def cached_steps(done):
    return [int(step) for step in re.findall(r"(\d+)/\d+\] .*\(cached\)$", done.stderr, re.M)]
