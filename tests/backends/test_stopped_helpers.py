"""A helper program that has been stopped must still end with hutch."""

import signal

import pytest
from support import host
from support.leftovers import children_of
from support.stopping import stopped

ENDINGS = pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])


@ENDINGS
def test_the_init_of_a_native_sandbox(hutch, ending):
    with hutch.start("run", "-l", "bash", "-c", "echo ready; sleep 100") as process:
        process.stdout.readline()
        (init,) = children_of(process.pid)
        with stopped(init) as has_ended:
            process.send_signal(ending)
            host.wait_until(has_ended)


@ENDINGS
def test_the_keeper_of_a_container(hutch, ending):
    """The client is a stand-in that waits for the end of its input, as the real one does."""
    client = hutch.write("bin/docker", "#!/bin/sh\ncat > /dev/null", 0o755)
    env = {
        "PATH": f"{client.parent}:{host.SYSTEM_PATH}",
        "DOCKER_HOST": f"unix://{hutch.write('socket', '')}",
    }
    with hutch.start("exec", "--backend=docker", "--", "true", env=env) as process:
        (keeper,) = host.wait_until(lambda: list(filter(children_of, children_of(process.pid))))
        assert list(hutch.state.glob("containers/*/*"))
        with stopped(keeper) as has_ended:
            process.send_signal(ending)
            host.wait_until(has_ended)
    assert list(hutch.state.glob("containers/*/*")) == []
