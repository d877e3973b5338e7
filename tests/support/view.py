"""Asks for memory and CPUs in every way that needs no more than Debian's base and Python."""

import json
import os

HOST_CPUS = len(os.sched_getaffinity(0))

# Memory is in MiB. hutch's own variables are removed, so that they cannot be what answers.
ASK = r"""
import json, os, re, subprocess
import psutil

def run(*argv):
    env = {"PATH": "/usr/bin:/bin"}
    return subprocess.run(argv, env=env, stdout=subprocess.PIPE, text=True, check=True).stdout

def count(pattern, path):
    return len(re.findall(pattern, open(path).read(), re.M))

print(json.dumps({
    "memory": {
        "free": int(run("free", "-m").split("Mem:")[1].split()[0]),
        "psutil": psutil.virtual_memory().total >> 20,
        "sysconf": int(run("getconf", "_PHYS_PAGES")) * os.sysconf("SC_PAGE_SIZE") >> 20,
    },
    "cpus": {
        "affinity": len(os.sched_getaffinity(0)),
        "configured": int(run("nproc", "--all")),
        "cpuinfo": count(r"^processor\b", "/proc/cpuinfo"),
        "lscpu": int(re.search(r"^CPU\(s\): +(\d+)", run("lscpu"), re.M)[1]),
        "lscpu, cores": int(re.search(r"per socket: +(\d+)", run("lscpu"))[1]),
        "nproc": int(run("nproc")),
        "os": os.cpu_count(),
        "os, isolated": int(run("python3", "-Ic", "import os; print(os.cpu_count())")),
        "psutil": psutil.cpu_count(),
        "stat": count(r"^cpu\d", "/proc/stat"),
    },
}))
"""


def assert_sees(printed, memory_mb, cpus, but=()):
    seen = json.loads(printed)
    memory = {way: size for way, size in seen["memory"].items() if way not in but}
    assert memory == dict.fromkeys(memory, memory_mb)
    assert seen["cpus"] == dict.fromkeys(seen["cpus"], cpus)
