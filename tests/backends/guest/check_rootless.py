"""A rootless Docker, on cgroup v2. Only the guest of test_kvm.py runs this, as an ordinary user."""

import os
import subprocess

import pytest
from support import host
from support.hutch import output_of


@pytest.fixture
def docker_host(tmp_path):
    address = f"unix://{tmp_path}/socket"
    log = tmp_path / "log"
    daemon = f"rm -rf /run/docker* /run/containerd; exec dockerd --host={address} "
    daemon += f"--data-root={tmp_path}/data --bridge=none --iptables=false --ip6tables=false"
    command = ["rootlesskit", "--copy-up=/run", "--propagation=rslave", "sh", "-c", daemon]
    env = {**os.environ, "PATH": host.SYSTEM_PATH}
    with log.open("w") as output, subprocess.Popen(command, env=env, stderr=output) as engine:
        try:
            host.wait_until(lambda: engine.poll() or "API listen" in log.read_text(), timeout=900)
            assert engine.poll() is None, log.read_text()
            yield address
        finally:
            engine.terminate()


def test_the_code_can_write_the_callers_mount(hutch, docker_host):
    hutch.env["DOCKER_HOST"] = docker_host
    project = hutch.mkdir("project")
    project.chmod(0o700)
    code = "grep CapPrm /proc/self/status >/p/made"
    result = hutch.bash(code, "--backend=docker", "--timeout=300", "--mount=project:/p:rw")
    assert (output_of(result), result["isolation"]["limits"]) == ("", "cgroup2")
    assert (project / "made").stat().st_uid == os.geteuid()
    assert int((project / "made").read_text().split()[1], 16) == 0
