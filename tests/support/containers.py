"""Container engines of the tests' own: own folders, no bridge, no firewall rules, and cgroups
beneath ours. Each context manager gives the environment in which hutch finds its engine."""

import contextlib
import json
import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from support import host

# Set where the tests' user has a systemd session, cgroup v2 and subordinate ids, and may be given
# engines of that user's own. Otherwise the engines are root's.
ROOTLESS = "HUTCH_TEST_ROOTLESS" in os.environ


def remove_cgroups(name):
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        own = line.split(":", 2)[2].strip("/")
        for top in Path("/sys/fs/cgroup").glob(f"*/{own}/{name}"):
            for path in [*(p for p in top.glob("*") if p.is_dir()), top]:
                with contextlib.suppress(OSError):
                    path.rmdir()


@contextlib.contextmanager
def folder():
    """Its name is also the containers' parent cgroup, which being relative is within ours."""
    path = Path(tempfile.mkdtemp(prefix="containers-"))
    path.chmod(0o755)
    try:
        yield path
    finally:
        remove_cgroups(path.name)
        shutil.rmtree(path, ignore_errors=True)


def program(name):
    found = shutil.which(name, path=host.SYSTEM_PATH)
    assert found, f"{name} is not installed"
    return found


@contextlib.contextmanager
def daemon_of(command, log, env):
    with log.open("w") as output:
        daemon = subprocess.Popen(
            command, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    try:
        host.wait_until(lambda: daemon.poll() or "API listen" in log.read_text())
        assert daemon.poll() is None, log.read_text()
        yield
    finally:
        daemon.terminate()
        daemon.wait()


@contextlib.contextmanager
def docker():
    with folder() as top:
        settings = {
            "data-root": f"{top}/data",
            "hosts": [f"unix://{top}/socket"],
            "bridge": "none",
            "iptables": False,
            "ip-forward": False,
            "ip-masq": False,
            "cgroup-parent": top.name,
            "exec-opts": ["native.cgroupdriver=cgroupfs"],
            "runtimes": {
                "runsc": {"path": program("runsc"), "runtimeArgs": ["--network=none"]},
                "runsc-in-name-only": {"path": program("runc")},
                "kata-in-name-only": {"path": program("runc")},
            },
        }
        (top / "daemon.json").write_text(json.dumps(settings))
        # With these hidden it neither meets nor disturbs an engine of the machine's.
        script = (
            "for d in /run /etc/docker /opt; do [ ! -d $d ] || mount -t tmpfs none $d; done; "
            'exec dockerd --config-file "$0"'
        )
        command = ["setpriv", "--pdeathsig=TERM", "unshare", "--mount", "--net", "sh", "-c", script]
        with daemon_of([*command, top / "daemon.json"], top / "log", {"PATH": host.SYSTEM_PATH}):
            shutil.chown(top / "socket", group=host.ORDINARY_UID)
            yield {"DOCKER_HOST": settings["hosts"][0]}


@contextlib.contextmanager
def podman():
    """A wrapper on the PATH carries the settings that Podman takes only as flags."""
    with folder() as top:
        real = [
            program("podman"),
            *(f"--{flag}={top}/{flag}" for flag in ("root", "runroot", "tmpdir")),
            f"--network-config-dir={top}/network",
            "--cgroup-manager=cgroupfs",
            "--events-backend=none",
            "--runtime=runc",
        ]
        # Podman would take the parent for an absolute path when it places its monitor.
        placing = f"--cgroup-parent={top.name} --cgroups=no-conmon"
        wrapper = top / "podman"
        wrapper.write_text(
            "#!/bin/sh\n"
            'export STORAGE_DRIVER="${STORAGE_DRIVER:-vfs}"\n'
            f'if [ "$1" = run ]; then shift; set -- run {placing} "$@"; fi\n'
            f'exec {shlex.join(real)} "$@"\n'
        )
        wrapper.chmod(0o755)
        yield {"PATH": f"{top}:{host.SYSTEM_PATH}"}


@contextlib.contextmanager
def rootless_docker():
    """Started by the script that Docker ships for it."""
    script = "/usr/share/docker.io/contrib/dockerd-rootless.sh"
    runtime = Path(os.environ["XDG_RUNTIME_DIR"])
    env = {**os.environ, "PATH": host.SYSTEM_PATH}
    with daemon_of([script, "--bridge=none", "--iptables=false"], runtime / "docker.log", env):
        yield {"DOCKER_HOST": f"unix://{runtime}/docker.sock"}


@contextlib.contextmanager
def rootless_podman():
    """As it is installed, with the user's own storage and session."""
    session = {name: os.environ[name] for name in ("XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS")}
    yield {**session, "XDG_DATA_HOME": str(Path.home() / ".local/share")}
