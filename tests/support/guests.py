"""Emulated machines, which unpack a tar file in /opt and run the script in it."""

import dataclasses
import io
import re
import tarfile
from pathlib import Path

import pytest

from support import debian, host

# A guest's /tmp may be in memory, where no disk storage can be.
PYTEST = "env TMPDIR=/var/tmp python3 -m pytest -p no:cacheprovider --color=no --tb=short"


def need_root():
    if not host.IS_ROOT:
        pytest.skip("installing a system needs root; run `sudo ./dev test-slow` to cover it")


def pack(path, script, build, more):
    """The tests, the programs of the folder `build`, and `more`, which maps names to paths."""
    built = [*build.glob("hutch*"), *build.glob("tests/*/*")]
    files = {str("build" / each.relative_to(build)): each for each in built if each.is_file()}
    files |= {name: host.ROOT / name for name in ("pyproject.toml", "tests", "deploy", "src")}
    script = f'({script})\necho "=== status $?"\n'.encode()
    with tarfile.open(path, "w", dereference=True) as archive:
        for name, source in (files | more).items():
            archive.add(source, name, filter=lambda m: None if ".pyc" in m.name else m)
        entry = tarfile.TarInfo("script")
        entry.size = len(script)
        archive.addfile(entry, io.BytesIO(script))
    return path


@dataclasses.dataclass
class Machine:
    qemu: list
    kernel: Path
    options: str

    def command(self, disks, log):
        drives = ["-device", "nvme,serial=1"]
        for number, disk in enumerate(disks, 1):
            drives += ["-drive", f"id=d{number},if=none,format=raw,snapshot=on,file={disk}"]
            drives += ["-device", f"nvme-ns,drive=d{number},nsid={number}"]
        options = "root=/dev/nvme0n1 rootwait rw loglevel=1 panic=-1 mitigations=off "
        return [
            *(*self.qemu, "-accel", "tcg", "-nodefaults", "-no-reboot", "-display", "none"),
            *("-serial", f"file:{log}", "-kernel", self.kernel, "-append", options + self.options),
            *drives,
        ]

    def run(self, disk, script, work, build=host.ROOT / "build", more=None):
        """What the guest printed. The script must succeed."""
        payload = pack(work / "payload.tar", script, build, more or {})
        debian.run(*self.command([disk, payload], work / "console"))
        console = (work / "console").read_text(errors="replace")
        assert re.search(r"=== status 0$", console, re.M), console
        return console
