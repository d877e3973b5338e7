"""E2B's own packages, unmodified, against a server.

They default to a public host and have threads of their own, so each suite is a separate process in
a network namespace that holds nothing but the server and the test's web servers.
"""

import contextlib
import subprocess
import sys
from pathlib import Path

import pytest
from support import apt_mirror, host, images, machine
from support.server import TOKEN, Server

HERE = Path(__file__).parent
TOPICS = ["sandboxes", "commands", "files", "interpreter", "network"]


@contextlib.contextmanager
def serving(hutch, **settings):
    """The environment of a client."""
    config = {
        "tokens": [{"name": "ours", "token": TOKEN}, {"name": "theirs", "token": "other-token"}],
        "pools": [],
        **settings,
    }
    with Server(hutch, config=config) as server:
        yield {
            "PATH": host.SYSTEM_PATH,
            "HOME": str(hutch.home),
            "E2B_API_URL": server.url,
            "E2B_SANDBOX_URL": server.url,
            "E2B_API_KEY": TOKEN,
        }


@pytest.fixture
def environment(web, hutch):
    policy = {"network": web.network("api.test", "other.test")}
    with serving(hutch, policy=policy, ports={"public": True}) as variables:
        yield variables


@pytest.fixture
def machine_environment(own_network, hutch):
    machine.add_image(hutch, "base", *images.programs("tail"))
    with serving(hutch, policy={"writable_root": True}, builds={}) as variables:
        yield variables


def passes(command, environment):
    done = subprocess.run(
        command, env=environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    if done.returncode != 0:
        pytest.fail(done.stdout, pytrace=False)


def python_suite(topic):
    folder = HERE / "python"
    options = ["--confcutdir", folder, "-p", "no:cacheprovider", "--tb=short"]
    return [sys.executable, "-m", "pytest", *options, folder / f"{topic}.py"]


def javascript_suite(node, topic):
    return [node, "--test-reporter=spec", HERE / "js" / f"{topic}.mjs"]


def in_ci(topic):
    return pytest.param(topic, marks=[pytest.mark.slow, pytest.mark.boundary])


@pytest.mark.parametrize(
    "topic", [*TOPICS, "asynchronous", in_ci("lifecycle"), in_ci("openai_client")]
)
def test_python(topic, environment):
    passes(python_suite(topic), environment)


@pytest.mark.parametrize("topic", [*TOPICS, in_ci("lifecycle")])
def test_javascript(topic, e2b_node, environment):
    passes(javascript_suite(e2b_node, topic), environment)


@pytest.mark.slow
@pytest.mark.boundary
def test_root_and_templates_in_python(machine_environment):
    passes(python_suite("machine"), machine_environment)


@pytest.mark.slow
@pytest.mark.boundary
def test_root_and_templates_in_javascript(e2b_node, machine_environment):
    passes(javascript_suite(e2b_node, "machine"), machine_environment)


@pytest.fixture
def mirror():
    """Made before the test loses its network."""
    if not host.IS_ROOT:
        pytest.skip("needs root; run `sudo ./dev test-slow` to cover it")
    return apt_mirror.folder()


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_apt_and_sudo_in_debian(mirror, web, hutch):
    assert hutch("image", "import", mirror / "root.tar", "base").returncode == 0
    apt_mirror.serve(web, mirror / "pool")
    policy = {"writable_root": True, "network": web.network("@apt")}
    with serving(hutch, policy=policy, builds={"policy": {"preset": "machine"}}) as environment:
        passes(python_suite("debian"), environment)
