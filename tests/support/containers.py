"""Container engines of the tests' own: own folders, no bridge, no firewall rules, and cgroups
beneath ours. Each context manager gives the environment in which hutch finds its engine."""

import contextlib
import json
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from support import host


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
            },
        }
        (top / "daemon.json").write_text(json.dumps(settings))
        # With these hidden it neither meets nor disturbs an engine of the machine's.
        script = (
            "for d in /run /etc/docker /opt; do [ ! -d $d ] || mount -t tmpfs none $d; done; "
            'exec dockerd --config-file "$0"'
        )
        command = ["setpriv", "--pdeathsig=TERM", "unshare", "--mount", "--net", "sh", "-c", script]
        with (top / "log").open("w") as log:
            daemon = subprocess.Popen(
                [*command, top / "daemon.json"],
                env={"PATH": host.SYSTEM_PATH},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            host.wait_until(lambda: daemon.poll() or "API listen" in (top / "log").read_text())
            assert daemon.poll() is None, (top / "log").read_text()
            shutil.chown(top / "socket", group=host.ORDINARY_UID)
            yield {"DOCKER_HOST": settings["hosts"][0]}
        finally:
            daemon.terminate()
            daemon.wait()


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
