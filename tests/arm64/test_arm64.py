"""The core and boundary tests on a cross build for arm64, in an emulated guest."""

import tempfile
from pathlib import Path

import pytest
from support import arm64, debian, guests

pytestmark = [pytest.mark.slow, pytest.mark.timeout(2 * 3600)]

# The guest has only Python, Bash, git and curl, and is too slow for git's many cases.
CORE = "kernel filter_guards filesystem offline set_id starts terminal shared_resources files io"
SUITES = {
    "units": "tests/test_units.py",
    "core": " ".join(f"tests/core/test_{name}.py" for name in CORE.split())
    + " -k 'not (javascript or rust or pandas)'",
    "verify": "tests/verify tests/arm64/guest/check_interpreters.py",
    "network": "tests/network/test_credentials.py tests/network/test_proxy.py",
    "limits": "tests/limits/test_lifecycle.py tests/limits/test_forks.py",
    "profiles": "tests/policy/test_seccomp_profiles.py -k 'not stock'",
}


@pytest.fixture(scope="module")
def build():
    guests.need_root()
    debian.CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=debian.CACHE) as folder:
        yield arm64.build(Path(folder))


@pytest.mark.parametrize("suite", SUITES)
def test_in_the_guest(build, suite, tmp_path):
    script = f"HUTCH_TEST_BUILD=/opt/build {guests.PYTEST} --timeout=900 {SUITES[suite]}"
    assert " passed" in arm64.machine().run(arm64.system_disk(), script, tmp_path, build)
