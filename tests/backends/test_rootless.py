"""The docker backend's tests with an ordinary user's own engines, on cgroup v2. They need a systemd
session, so they run in an emulated guest."""

import pytest
from support import debian13, guests

pytestmark = [pytest.mark.slow, pytest.mark.timeout(2 * 3600)]

SUBJECTS = ("runs", "serving", "verified", "devices", "containers", "hide", "publish")
SUITE = " ".join(f"tests/backends/test_{name}.py" for name in SUBJECTS)
SUITE += " tests/backends/guest/check_rootless.py"
# These are about root's engines.
LEFT_OUT = "runsc or runtime or ordinary_user or roots_own or roots_engine or one_group"


@pytest.mark.parametrize("engine", ["docker", "podman"])
def test_a_rootless_engine(engine, tmp_path):
    tests = f"{guests.PYTEST} --timeout=1800 {SUITE} -k '{engine} and not ({LEFT_OUT})'"
    command = f"cd /opt; HUTCH_TEST_BUILD=/opt/build HUTCH_TEST_ROOTLESS=1 {tests}"
    script = f"""mknod -m 600 /dev/testers c 1 3; chown tester /dev/testers
        mknod -m 660 /dev/groups c 1 3; chgrp kvm /dev/groups
        runuser -l tester -c "{command}" """
    assert " passed" in debian13.run_in_guest(script, tmp_path)
