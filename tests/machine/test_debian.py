"""Real packages install and run in a writable copy of Debian, from a mirror on loopback."""

import os
import subprocess

import pytest
from support import apt_mirror, host, ids
from support.hutch import output_of

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

INSTALL = """
    export DEBIAN_FRONTEND=noninteractive
    install() { { apt-get update && apt-get install -y --no-install-recommends "$@"; } >&2; }
"""
WEB_SERVER = """
    install jq nginx-light
    echo '{"answer": 42}' > /var/www/html/index.html
    service nginx start >&2
    exec 3<>/dev/tcp/127.0.0.1/80; printf 'GET / HTTP/1.1\\r\\nHost: a\\r\\n\\r\\n' >&3
    timeout 60 grep -m1 answer <&3 | jq .answer; exec 3>&-
    service nginx stop >&2
"""
ACCOUNTS = """
    install sudo
    useradd --create-home dev; echo 'dev ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/dev
    sudo id -un
"""
WITH_A_RANGE = """
    su dev -c 'id -un; sudo id -un; stat -c %U ~'
    install postgresql
    service postgresql start >&2
    sudo -u postgres psql -At -c 'select 6 * 7'
    service postgresql stop >&2
"""
PIP = """
    install python3-pip
    mkdir -p wheel/tiny-1.dist-info; cd wheel; echo 'print("tiny", __file__[:11])' > tiny.py
    printf 'Metadata-Version: 2.1\\nName: tiny\\nVersion: 1\\n' > tiny-1.dist-info/METADATA
    printf 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n' > tiny-1.dist-info/WHEEL
    touch tiny-1.dist-info/RECORD; python3 -m zipfile -c ../tiny-1-py3-none-any.whl *; cd ..
    pip install --no-index tiny-1-py3-none-any.whl >&2; python3 -c 'import tiny'
"""


@pytest.fixture(scope="session")
def mirror():
    if not host.IS_ROOT:
        pytest.skip("needs root; run `sudo ./dev test-slow` to cover it")
    return apt_mirror.folder()


@pytest.fixture
def backend():
    return "native"


@pytest.fixture
def debian(mirror, ids_hutch, web, backend):
    """Runs a script in it."""
    hutch = ids_hutch
    archive = hutch.write("root.tar", (mirror / "root.tar").read_bytes())
    assert hutch("image", "import", archive, "base").returncode == 0
    flags = ["--preset=machine", f"--backend={backend}", *apt_mirror.serve(web, mirror / "pool")]
    return lambda script: hutch.result("exec", *flags, "--", "bash", "-ec", INSTALL + script)


def fingerprint(*paths):
    """Any change to a file alters its change time."""
    argv = ["find", *paths, "-printf", r"%p %U:%G %m %s %C@\n"]
    return subprocess.run(argv, capture_output=True, check=True).stdout


def test_packages_install_and_serve(debian, ids_hutch):
    stored = [path for path in ids_hutch.state.iterdir() if path.name in ("images", "layers")]
    watched = [*stored, ids_hutch.home, ids_hutch.dir, "/etc/passwd", "/etc/group"]
    before, had_site = fingerprint(*watched), os.path.exists("/var/www/html/index.html")
    if ids.has_range(ids_hutch):
        script, expected = WITH_A_RANGE, ["dev", "root", "dev", "42"]
    else:
        script, expected = PIP, ["tiny", "/usr/local/"]
    assert output_of(debian(WEB_SERVER + ACCOUNTS + script)).split() == ["42", "root", *expected]

    assert output_of(debian("command -v jq nginx sudo || id dev || echo fresh")) == "fresh\n"
    assert stored and fingerprint(*watched) == before
    assert os.path.exists("/var/www/html/index.html") == had_site


@pytest.mark.parametrize("backend", ["gvisor"])
@pytest.mark.parametrize("ids_hutch", ["root", "user"], indirect=True)
def test_packages_install_and_serve_under_gvisor(debian):
    assert output_of(debian(WEB_SERVER + ACCOUNTS)).split() == ["42", "root"]


@pytest.mark.parametrize("ids_hutch", ["user"], indirect=True)
def test_a_database_that_needs_its_own_account_gets_a_hint(debian):
    result = debian("install postgresql; pg_createcluster --start 15 other")
    assert result["status"] == "error" and "only root's id" in result["hint"]
