import pytest
from support import frameworks, host

collect_ignore = ["suites", "tasks"]


@pytest.fixture(scope="session")
def installed(request):
    """Fills the caches, before a test leaves the machine's network."""
    if not host.IS_ROOT:
        pytest.skip("needs root; run `sudo ./dev test-slow` to cover it")
    frameworks.apt_mirror.folder()
    frameworks.site(request.param)
    return request.param


@pytest.fixture
def user(installed, own_network, bin_dir, python_package):
    with frameworks.FrameworkUser(bin_dir, installed, python_package) as instance:
        yield instance


@pytest.fixture
def private_hutch(hutch, monkeypatch):
    """The SDK in this process starts the test's hutch, with the test's folders."""
    for name, value in {**hutch.env, "HUTCH_BIN": str(hutch.program)}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("HUTCH_URL", raising=False)
    return hutch
