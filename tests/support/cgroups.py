"""The cgroups of processes that the tests start."""

from pathlib import Path

CONTROLLERS = {"memory", "pids", "cpu", "cpuacct"}


def folders_of(pid):
    """Of each hierarchy that hutch uses, by controller; v2's is under all of them."""
    lines = [line.split(":", 2) for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines()]
    v1 = {
        name: Path("/sys/fs/cgroup", name, path.lstrip("/"))
        for _, names, path in lines
        for name in CONTROLLERS.intersection(names.split(","))
    }
    return v1 or dict.fromkeys(CONTROLLERS, Path("/sys/fs/cgroup", lines[-1][2].lstrip("/")))


def limit_group_of(pid):
    """The same, of those that hutch made."""
    return {name: path for name, path in folders_of(pid).items() if path.name.startswith("hutch-")}
