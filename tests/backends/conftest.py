"""A test that takes `box` runs on every backend that runs Linux programs."""

import dataclasses
import json
import os
import sysconfig

import pytest
from support import containers, host, microvm


@dataclasses.dataclass
class Setup:
    policy: dict
    env_from: str = ""  # the fixture that gives hutch's environment
    own_kernel: bool = False
    slow: bool = True


def container(engine, runtime=None):
    return {"backend": "docker", "container": {"engine": engine, "runtime": runtime}}


SETUPS = {
    "native": Setup({"backend": "native"}, slow=False),
    "gvisor": Setup({"backend": "gvisor"}, own_kernel=True, slow=False),
    "docker": Setup(container("docker"), "docker_env"),
    "podman": Setup(container("podman"), "podman_env"),
    "docker-runsc": Setup(container("docker", "runsc"), "docker_env", own_kernel=True),
    "microvm": Setup(microvm.POLICY, "microvm_env", own_kernel=True),
}


class Box:
    """hutch with one backend's policy. The methods are those of Hutch."""

    def __init__(self, name, hutch, request):
        setup = SETUPS[name]
        self.name, self.hutch = name, hutch
        self.policy, self.own_kernel = setup.policy, setup.own_kernel
        self.flags = ["--policy", hutch.write(hutch.top / "backend.json", json.dumps(self.policy))]
        if setup.env_from:
            hutch.env.update(request.getfixturevalue(setup.env_from))

    @property
    def has_other_release(self):
        """A guest's kernel may be the same package as the host's."""
        same = self.hutch.env.get("HUTCH_VM_KERNEL", "").endswith(os.uname().release)
        return self.own_kernel and not same

    def python(self, code, *flags, **options):
        return self.hutch.python(code, *self.flags, *flags, **options)

    def bash(self, code, *flags, **options):
        return self.hutch.bash(code, *self.flags, *flags, **options)

    def start(self, command, *args, **options):
        return self.hutch.start(command, *self.flags, *args, **options)


@pytest.fixture
def make_box(request):
    return lambda name, hutch: Box(name, hutch, request)


@pytest.fixture(
    params=[
        pytest.param(name, marks=[pytest.mark.slow, pytest.mark.boundary] if setup.slow else [])
        for name, setup in SETUPS.items()
    ]
)
def box(request, hutch, make_box):
    return make_box(request.param, hutch)


def needs_root():
    if not host.IS_ROOT and not containers.ROOTLESS:
        pytest.skip("starting a container engine needs root; run `sudo ./dev test-slow`")


@pytest.fixture(scope="session")
def docker_env():
    needs_root()
    with containers.rootless_docker() if containers.ROOTLESS else containers.docker() as env:
        yield env


@pytest.fixture(scope="session")
def podman_env():
    needs_root()
    with containers.rootless_podman() if containers.ROOTLESS else containers.podman() as env:
        yield env


@pytest.fixture(scope="session")
def microvm_env_for():
    with microvm.shared_env() as env_for:
        yield env_for


@pytest.fixture
def microvm_env(microvm_env_for):
    return microvm_env_for(os.geteuid())


@pytest.fixture
def wasm(hutch):
    """hutch, with the Wasmtime that is among the development tools."""
    hutch.env["HUTCH_WASMTIME"] = sysconfig.get_path("purelib")
    return hutch
