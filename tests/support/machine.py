"""A tiny image with accounts, for tests of the writable root."""

import functools
import json

from support import images
from support.hutch import output_of

APP = 1234
PROGRAMS = "bash sh cat chmod chown head id ls mkdir rm setpriv sleep stat touch"


@functools.cache
def layer():
    programs = images.programs(*PROGRAMS.split())
    id_program = next(data for info, data in programs if info.name == "bin/id")
    return images.tar(
        *programs,
        images.file("bin/id-as-root", id_program, 0o4755),
        images.file("etc/passwd", f"root:x:0:0::/root:/bin/sh\napp:x:{APP}:{APP}::/home/app:\n"),
        images.file("etc/group", f"root:x:0:\napp:x:{APP}:\nstaff:x:50:app\n"),
        images.file("etc/hosts", "the image's\n"),
        images.file("etc/shadow", "root:*:\n", 0o600),
        images.file("srv/old/file", "old\n"),
        images.owned(images.folder("home/app", 0o750), APP, APP),
    )


def add_image(hutch, name="base", *more, **config):
    """`more` are the entries of a second layer, and `config` is OCI's, such as User."""
    layers = [layer(), images.tar(*more)] if more else [layer()]
    settings = json.dumps({**json.loads(images.config(layers)), "config": config}).encode()
    files = {f"{i}.tar": data for i, data in enumerate(layers)}
    manifest = {"Config": images.digest(settings)[7:] + ".json", "Layers": list(files)}
    files |= {manifest["Config"]: settings, "manifest.json": json.dumps([manifest])}
    done = images.import_image(hutch, name, images.tar_of(files))
    assert done.returncode == 0, done.stderr
    return hutch


def run(hutch, script, *flags):
    return hutch.result("exec", "--writable-root", *flags, "--", "sh", "-ec", script)


def lines(hutch, script, *flags):
    """What a script prints. It must succeed."""
    return output_of(run(hutch, script, *flags)).splitlines()
