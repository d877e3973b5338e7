"""Which of a server's threads does its work."""

import contextlib
from pathlib import Path


def cpu_ticks(path):
    """In user mode. The kernel's time goes to sockets and page faults, whoever does the work."""
    return int(Path(path).read_text().rpartition(")")[2].split()[11])


@contextlib.contextmanager
def mostly_off_the_loop(process, share=2 / 3):
    """Shares of CPU time, unlike times on the clock, do not depend on the machine's load."""
    paths = f"/proc/{process.pid}/task/{process.pid}/stat", f"/proc/{process.pid}/stat"
    before = [cpu_ticks(path) for path in paths]
    yield
    loop, whole = (cpu_ticks(path) - start for path, start in zip(paths, before, strict=True))
    assert loop < whole * share
