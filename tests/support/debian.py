"""A kernel and small Debian systems, for guests. All are cached, and nothing is installed on the
host."""

import fcntl
import hashlib
import os
import platform
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hutch-dev"
CURRENT = "trixie"  # Debian 13
MIRROR = "http://deb.debian.org/debian"


def run(*command, **options):
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def codename():
    """None on a host that cannot make these guests."""
    facts = dict(re.findall(r'^(\w+)="?(.*?)"?$', Path("/etc/os-release").read_text(), re.M))
    fits = facts["ID"] == "debian" and platform.machine() == "x86_64"
    return facts["VERSION_CODENAME"] if fits else None


def release():
    if not codename():
        pytest.skip("guests are made of the host's own packages, which takes Debian on x86-64")
    return codename()


def cached(name, build):
    """The folder that build(folder) fills, once for all test processes."""
    path = CACHE / name
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
                fresh = Path(scratch) / name
                fresh.mkdir()
                build(fresh)
                fresh.rename(path)
    return path


def conda_install(prefix, *packages):
    """For programs that Debian lacks, or has only in an older version."""
    assert shutil.which("micromamba"), f"install micromamba, which fetches {', '.join(packages)}"
    run("micromamba", "create", "-y", "-p", prefix, "-c", "conda-forge", *packages)


def unpack(names, folder):
    """The files of these packages, without what installing them would set up."""
    run("apt-get", "download", *names, cwd=folder)
    for package in list(folder.glob("*.deb")):
        run("dpkg-deb", "--extract", package, folder)
        package.unlink()


def kernel():
    """The cloud kernel's vmlinuz, in its unpacked package."""

    def build(folder):
        needs = run("apt-cache", "depends", "--recurse", "--important", "linux-image-cloud-amd64")
        names = set(re.findall(r"^linux-(?:image|binary|modules)-\d\S*-cloud-amd64$", needs, re.M))
        unpack(names, folder)

    return next(cached(f"kernel-{release()}", build).glob("boot/vmlinuz-*"))


def bootstrap(suite, packages, customize, root, mmdebstrap=("mmdebstrap",)):
    """Installs `packages` in the folder `root`, and runs the script `customize` there."""
    run(
        *(*mmdebstrap, "--variant=essential", "--include=" + ",".join(packages)),
        "--dpkgopt=force-unsafe-io",
        f"--customize-hook=upload {customize} /customize",
        '--customize-hook=chroot "$1" sh /customize',
        *(suite, root, MIRROR),
        env={**os.environ, "INITRD": "No"},
    )


def key_of(packages, *scripts):
    text = repr(packages).encode() + b"".join(script.read_bytes() for script in scripts)
    return hashlib.sha256(text).hexdigest()[:12]


def system_disk(packages, customize):
    """An ext4 disk of the host's release: see bootstrap(). Takes root."""

    def build(folder):
        root = folder / "root"
        bootstrap(release(), packages, customize, root)
        run("/sbin/mkfs.ext4", "-q", "-d", root, folder / "disk", "1G")
        shutil.rmtree(root)

    return cached(f"system-{release()}-{key_of(packages, customize)}", build) / "disk"


def current_system(packages, customize):
    """Debian's current release, as the folder `root` and as the ext4 image `disk`. Takes root."""

    def build(folder):
        bootstrap(CURRENT, packages, customize, folder / "root")
        run("/sbin/mkfs.ext4", "-q", "-d", folder / "root", folder / "disk", "12G")

    release()
    return cached(f"current-{CURRENT}-{key_of(packages, customize)}", build)
