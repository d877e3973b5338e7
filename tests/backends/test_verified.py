"""`hutch verify` holds on every backend."""

import json

import pytest


def failures(hutch, *flags):
    done = hutch("verify", "--json", *flags)
    assert done.stdout, done.stderr
    probes = json.loads(done.stdout)["probes"]
    assert sum(probe["verdict"] == "held" for probe in probes) >= 60
    return {probe["name"]: probe["detail"] for probe in probes if probe["verdict"] == "failed"}


@pytest.mark.slow
@pytest.mark.boundary
@pytest.mark.timeout(600)
@pytest.mark.parametrize("name", ["gvisor", "docker", "podman", "microvm"])
def test_linux_backends(hutch, make_box, name):
    assert failures(hutch, *make_box(name, hutch).flags) == {}


def test_the_sandbox_around_the_wasm_runtime(wasm):
    assert failures(wasm, "--backend", "wasm") == {}
