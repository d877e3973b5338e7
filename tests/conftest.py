"""Fixtures for every test. `support/` has what they are made of."""

import pytest
from support import host
from support.browser import browser  # noqa: F401
from support.egress import certificates, own_network, web  # noqa: F401
from support.hutch import Hutch
from support.ids import SubordinateHutch
from support.sdks import e2b_node, node_project, python_package  # noqa: F401
from support.server import Server


@pytest.fixture(scope="session")
def bin_dir():
    """The sanitized build, copied to where an ordinary user can run it too."""
    with host.shared_copy_of_build(host.BUILD) as path:
        yield path


@pytest.fixture(scope="session")
def release_dir():
    """The optimised build, for tests of many runs or of memory use."""
    with host.shared_copy_of_build(host.ROOT / "build") as path:
        yield path


@pytest.fixture
def hutch(bin_dir):
    """hutch as whoever runs the tests, with a home, state and current folder of its own."""
    with Hutch(bin_dir) as instance:
        yield instance


@pytest.fixture
def release_hutch(release_dir):
    with Hutch(release_dir) as instance:
        yield instance


@pytest.fixture
def user_hutch(bin_dir):
    """hutch as an ordinary user."""
    with Hutch(bin_dir, uid=host.ORDINARY_UID) as instance:
        yield instance


@pytest.fixture
def root_hutch(hutch):
    if not host.IS_ROOT:
        pytest.skip("needs root; run `sudo ./dev test` to cover it")
    return hutch


@pytest.fixture(params=["root", "user"])
def any_hutch(request):
    """The test runs twice: as root and as an ordinary user."""
    return request.getfixturevalue(f"{request.param}_hutch")


@pytest.fixture
def subordinate_hutch(bin_dir):
    """hutch as an ordinary user who has subordinate ids."""
    if not host.IS_ROOT:
        pytest.skip("needs root; run `sudo ./dev test` to cover it")
    with SubordinateHutch(bin_dir) as instance:
        yield instance


@pytest.fixture(params=["root", "subordinate", "user"])
def ids_hutch(request):
    """The test runs as root, as a user with subordinate ids, and as one without."""
    return request.getfixturevalue(f"{request.param}_hutch")


@pytest.fixture(scope="session")
def server(bin_dir):
    """A `hutch serve` with the defaults that tests share. Start a Server for other settings."""
    with Hutch(bin_dir) as hutch, Server(hutch, config={"memory_mb": 1 << 20}) as instance:
        yield instance
