"""The limit tests on cgroup v2: Debian's cloud kernel and systemd, in an emulated guest."""

import re
import subprocess
import tarfile
from pathlib import Path

import pytest
from support import debian, host

pytestmark = [pytest.mark.slow, pytest.mark.boundary, pytest.mark.timeout(2400)]

SUITES = ["root", "login", "systemd"]  # of guest/main.py
PACKAGES = [
    *("dbus", "libevent-core-2.1-7", "libjansson4", "libmd0", "libpam-systemd", "passwd"),
    *("procps", "python3", "python3-pytest", "python3-pytest-timeout", "systemd"),
]


def pack(path):
    names = ["pyproject.toml", "tests/conftest.py", "tests/support", "tests/limits"]
    with tarfile.open(path, "w") as archive:
        for name in [*names, "deploy", "build/hutch", "build/hutch-init", "build/hutchd"]:
            archive.add(host.ROOT / name, name, filter=lambda m: None if ".pyc" in m.name else m)
    return path


def boot(disk, payload, suites, log):
    options = (
        "root=/dev/nvme0n1 rw console=ttyS0 quiet loglevel=1 panic=-1 mitigations=off "
        "init=/lib/systemd/systemd "
        f"systemd.unit=tests.service systemd.setenv=SUITES={','.join(suites)}"
    )
    return subprocess.Popen(
        [
            *("qemu-system-x86_64", "-nodefaults", "-no-reboot", "-display", "none"),
            *("-accel", "tcg", "-m", "2G", "-serial", f"file:{log}"),
            *("-kernel", debian.kernel(), "-append", options, "-device", "nvme,serial=1"),
            *("-drive", f"id=a,if=none,format=raw,snapshot=on,file={disk}"),
            *("-drive", f"id=b,if=none,format=raw,snapshot=on,file={payload}"),
            *("-device", "nvme-ns,drive=a,nsid=1", "-device", "nvme-ns,drive=b,nsid=2"),
        ],
        stdin=subprocess.DEVNULL,
    )


@pytest.fixture(scope="module")
def console(tmp_path_factory):
    """What the guests printed. There are two, one for each core."""
    if not host.IS_ROOT:
        pytest.skip("making the guest's disk needs root; run `sudo ./dev test-slow` to cover it")
    disk = debian.system_disk(PACKAGES, Path(__file__).parent / "guest/customize.sh")
    folder = tmp_path_factory.mktemp("guest")
    payload = pack(folder / "payload.tar")
    logs = [folder / "first.log", folder / "second.log"]
    guests = [boot(disk, payload, SUITES[:1], logs[0]), boot(disk, payload, SUITES[1:], logs[1])]
    try:
        assert [guest.wait() for guest in guests] == [0, 0]
        return "".join(log.read_text(errors="replace") for log in logs)
    finally:
        for guest in guests:
            guest.kill()


@pytest.mark.parametrize("suite", SUITES)
def test_in_the_guest(console, suite):
    found = re.search(rf"=== begin {suite}$(.*)=== end {suite} (\d+)", console, re.M | re.S)
    assert found, console
    print(found[1])
    assert found[2] == "0"
    assert re.search(r"\d+ passed", found[1])
