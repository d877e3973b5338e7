import pytest
from support.contexts import Box
from support.hutch import Hutch
from support.server import Server


@pytest.fixture(scope="module")
def server_without_pools(bin_dir):
    with Hutch(bin_dir) as hutch, Server(hutch, config={"pools": []}) as running:
        yield running


@pytest.fixture
def box(server_without_pools):
    made = Box(server_without_pools, memory_mb=256)
    yield made
    made.close()
