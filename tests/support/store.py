"""Looks into the store of layers, and drives it as a build does."""

import io
import json
import os
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

from support import host, ids


def record(hutch, name):
    return json.loads((hutch.state / "images/names" / name / "image.json").read_text())


def layers(hutch):
    return set(os.listdir(hutch.state / "images/layers"))


def usage(hutch):
    done = hutch("store", "du", "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def restore(hutch, fixture):
    """A store as a hutch of the ordinary user's left it."""
    hutch.mkdir(hutch.state)
    command = ["tar", "-C", hutch.state, "--xattrs", "-xpf", host.ROOT / "tests/support" / fixture]
    subprocess.run(command, check=True)
    subprocess.run(["chown", "-hR", f"{hutch.uid}:{hutch.uid}", hutch.state], check=True)


def mounted(hutch, name):
    """What the kernel shows in an overlay of the image's layers, as tar members by path. Each has
    its contents as `data`, and the host's ids. Takes root."""
    lower = [f"{layer}/files" for layer in reversed(record(hutch, name)["layers"])]
    script = """mount -t overlay -o "userxattr,lowerdir=$1:$2" overlay "$2"
        tar -C "$2" --numeric-owner --xattrs --xattrs-include='*' -cf - ."""
    with tempfile.TemporaryDirectory() as empty:
        command = ["unshare", "--mount", "sh", "-ec", script, "-", ":".join(lower), empty]
        data = subprocess.check_output(command, cwd=hutch.state / "images/layers")
    found = {}
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        for member in archive:
            contents = archive.extractfile(member).read() if member.isfile() else None
            found[os.path.normpath(member.name)] = Seen(member, contents)
    del found["."]
    return found


class Seen:
    def __init__(self, member, data):
        prefix = "SCHILY.xattr."
        self.data, self.type, self.mode = data, member.type, member.mode
        self.owner, self.time = (member.uid, member.gid), int(member.mtime)
        self.to = member.linkname.removeprefix("./")
        self.xattrs = {
            key.removeprefix(prefix): value.encode(errors="surrogateescape")
            for key, value in member.pax_headers.items()
            if key.startswith(prefix)
        }

    def __eq__(self, other):
        return vars(self) == vars(other)

    def __repr__(self):
        return repr(vars(self))


def texts(hutch, name):
    seen = mounted(hutch, name)
    return {path: each.data.decode() for path, each in seen.items() if each.data is not None}


def run_step(hutch, script):
    """The arguments with which the driver runs `script` and keeps its changes."""
    folder = Path(tempfile.mkdtemp(dir=hutch.top))
    for name in (".", "upper", "work", "merged"):
        (folder / name).mkdir(exist_ok=True)
        os.chown(folder / name, *ids.on_host(hutch, 0, 0))
    return ["run", folder, script]


def driver(hutch):
    """tests/images/store_driver.c, beside the helpers that it starts."""
    path = hutch.program.with_name("store-driver")
    if not path.exists():
        shutil.copy2(host.BUILD / "src/store/store-driver", path)
    return path


def drive(hutch, *args):
    command = [driver(hutch), *args]
    return subprocess.run(command, capture_output=True, text=True, **hutch.options())


def build(hutch, *args):
    done = drive(hutch, *args)
    assert done.returncode == 0, done.stderr
    return done.stdout
