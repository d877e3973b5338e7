"""Today's versions: all of Debian 13, its backport of QEMU, and conda-forge's Docker client."""

import re
import shutil
import tempfile
from pathlib import Path

import pytest
from support import debian, debian13, guests, host
from support.hutch import output_of

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]

PYTEST = f"HUTCH_TEST_BUILD=/opt/build-13 {guests.PYTEST}"
# The system has Python and Bash, and no other runtime.
SUBJECTS = "runs serving verified hide uploads levels microvm publish devices"
BACKEND_TESTS = " ".join(f"tests/backends/test_{name}.py" for name in SUBJECTS.split())


@pytest.fixture(scope="module")
def in_debian13():
    """Runs a script there, where hutch has been built by that system's own compiler."""
    with tempfile.TemporaryDirectory(dir=debian.CACHE.parent) as work:
        shutil.copytree(debian.kernel().parents[1], f"{work}/changes/root/older", symlinks=True)
        debian13.run_in_root("meson setup build-13 -Dtests=true; ninja -C build-13", Path(work))
        yield lambda script: debian13.run_in_root(script, Path(work))


def test_the_unit_tests(in_debian13):
    assert " passed" in in_debian13(f"{PYTEST} tests/test_units.py")


@pytest.mark.parametrize("chosen", ["native", "gvisor or runsc_has", "microvm"])
def test_the_backends(in_debian13, chosen):
    assert " passed" in in_debian13(f"{PYTEST} {BACKEND_TESTS} -k '{chosen}'")


def test_a_microvm_on_a_host_that_lacks_a_part_of_the_system(in_debian13):
    script = """mv /etc/ld.so.cache /etc/away; trap 'mv /etc/away /etc/ld.so.cache' EXIT
        build-13/hutch exec --backend microvm --allow-emulation --timeout 300 -- echo ran"""
    assert in_debian13(script) == "ran\n"


def test_its_virtiofsd_under_the_guest_kernel_of_the_hosts_release(in_debian13):
    script = """export HUTCH_VM_KERNEL=$(echo /older/boot/vmlinuz-*); mkdir /var/tmp/shared
        build-13/hutch exec --backend microvm --allow-emulation --timeout 300 \\
            --mount /var/tmp/shared:/m:rw -- sh -c 'echo wrote >/m/file'
        cat /var/tmp/shared/file"""
    assert in_debian13(script) == "wrote\n"


def test_the_newest_qemu(tmp_path):
    """From version 11 on it will not save a guest to a file's descriptor, which pools need."""
    script = f"""dpkg --install /root/backports/*.deb >&2; qemu-system-x86_64 --version
        HUTCH_TEST_BUILD=/opt/build {guests.PYTEST} {BACKEND_TESTS} -k microvm"""
    output = debian13.run_in_root(script, tmp_path)
    assert int(re.match(r"QEMU emulator version (\d+)", output)[1]) >= 11
    assert " passed" in output


def test_the_newest_docker_client(hutch, make_box):
    def install(folder):
        debian.conda_install(folder / "prefix", "docker-cli=29")

    client = debian.cached("docker-cli-29", install) / "prefix/bin/docker"
    assert mounts_work(make_box("docker", hutch), client)


def test_debian_12s_docker_client(hutch, make_box):
    assert mounts_work(make_box("docker", hutch), shutil.which("docker", path="/usr/bin"))


def mounts_work(box, client):
    folder = box.hutch.mkdir("bin")
    (folder / "docker").symlink_to(client)
    box.hutch.write("shown/file", "shown")
    result = box.bash(
        "cat /m/file", "--mount=shown:/m", env={"PATH": f"{folder}:{host.SYSTEM_PATH}"}
    )
    return output_of(result) == "shown"
