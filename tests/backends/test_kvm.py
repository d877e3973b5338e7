"""The microvm backend on a real KVM, which an emulated guest has on any host."""

import shutil
from pathlib import Path

import pytest
from support import debian13, guests

pytestmark = [pytest.mark.slow, pytest.mark.timeout(2 * 3600)]

PYTEST = f"HUTCH_TEST_BUILD=/opt/build HUTCH_VM_TRIAL_S=200 {guests.PYTEST} --timeout=1800"
SUITE = " ".join(f"tests/backends/test_{name}.py" for name in ("runs", "serving", "publish"))


@pytest.mark.parametrize("monitor", ["qemu", "firecracker"])
def test_on_kvm(monitor, tmp_path):
    programs, chosen = [], "microvm"
    if monitor == "firecracker":
        found = shutil.which("firecracker") or pytest.skip("there is no firecracker on the PATH")
        programs, chosen = [Path(found)], "microvm and not test_mounts"  # of which one is writable
    script = f"""export HUTCH_TEST_VM_MONITOR={monitor}
        {PYTEST} tests/backends/guest/check_kvm.py && {PYTEST} {SUITE} -k '{chosen}'"""
    assert debian13.run_in_guest(script, tmp_path, programs).count(" passed") == 2
