"""Debian 13, with its compiler, runsc, QEMU, virtiofsd and Docker, and little else. Tests run in
it either on the host's kernel, or in an emulated guest whose processor can run KVM."""

import io
import re
import tarfile

import pytest

from support import debian, host

GUEST = host.ROOT / "tests/backends/guest"
PACKAGES = [
    *("gcc", "libc6-dev", "meson", "ninja-build", "pkgconf", "libevent-dev", "libjansson-dev"),
    *("libmd-dev", "libseccomp-dev", "libllhttp-dev", "libssl-dev", "libarchive-dev", "zlib1g-dev"),
    *("libcmocka-dev", "python3", "python3-pytest", "python3-pytest-timeout", "python3-psutil"),
    *("ca-certificates", "curl", "git", "iproute2", "openssl", "passwd", "procps", "e2fsprogs"),
    *("runsc", "qemu-system-x86", "virtiofsd", "linux-image-cloud-amd64", "xz-utils", "zstd"),
    *("systemd", "udev", "kmod", "dbus", "dbus-user-session", "libpam-systemd"),
    *("docker.io", "docker-cli", "rootlesskit", "uidmap"),
]
# Its /tmp is in memory, where no disk storage can be.
PYTEST = "env TMPDIR=/var/tmp python3 -m pytest -p no:cacheprovider --color=no --tb=short"


def system():
    if not host.IS_ROOT:
        pytest.skip("installing Debian 13 needs root; run `sudo ./dev test-slow` to cover it")
    return debian.current_system(PACKAGES, GUEST / "customize.sh")


def run_in_root(script, work):
    """On the host's kernel, with the project in /opt. What it writes there is kept in `work`."""
    command = ["unshare", "--mount", "--net", "sh", GUEST / "enter.sh"]
    return debian.run(*command, system() / "root", host.ROOT, work, script)


def pack(script, programs, path):
    """The tests, the optimised build, and `programs`, which go in `bin`."""
    built = [
        f"build/{each.name}" for each in (host.ROOT / "build").glob("hutch*") if each.is_file()
    ]
    with tarfile.open(path, "w", dereference=True) as archive:
        for name in ["pyproject.toml", "tests", "deploy", *built]:
            archive.add(host.ROOT / name, name, filter=lambda m: None if ".pyc" in m.name else m)
        for program in programs:
            archive.add(program, f"bin/{program.name}")
        entry = tarfile.TarInfo("script")
        entry.size = len(script.encode())
        archive.addfile(entry, io.BytesIO(script.encode()))
    return path


def guest_command(payload, log):
    """QEMU emulates AMD's virtualisation, so the guest has a KVM whatever the host has."""
    disks = []
    for number, disk in enumerate([system() / "disk", payload], 1):
        disks += ["-drive", f"id=d{number},if=none,format=raw,snapshot=on,file={disk}"]
        disks += ["-device", f"nvme-ns,drive=d{number},nsid={number}"]
    options = (
        "root=/dev/nvme0n1 rw console=ttyS0 loglevel=1 panic=-1 mitigations=off "
        "init=/lib/systemd/systemd systemd.unit=tests.service systemd.show_status=0"
    )
    return [
        *("qemu-system-x86_64", "-nodefaults", "-no-reboot", "-display", "none", "-m", "5G"),
        *("-accel", "tcg", "-cpu", "EPYC,+svm,+npt", "-serial", f"file:{log}"),
        *("-kernel", next(system().glob("root/boot/vmlinuz-*")), "-device", "nvme,serial=1"),
        *("-append", options, *disks),
    ]


def run_in_guest(script, work, programs=()):
    """What the guest printed. The script must succeed."""
    payload = pack(
        f'cp bin/* /usr/local/bin\n({script})\necho "=== status $?"\n',
        programs,
        work / "payload.tar",
    )
    debian.run(*guest_command(payload, work / "console"))
    console = (work / "console").read_text(errors="replace")
    assert re.search(r"=== status 0$", console, re.M), console
    return console
