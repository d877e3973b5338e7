"""A helper program of hutch's that has been stopped, as by a debugger or Ctrl-Z."""

import contextlib
import os
import select
import signal
from pathlib import Path

from support import host


@contextlib.contextmanager
def stopped(pid):
    """Yields a function that tells whether the process has ended. It is woken afterwards."""
    handle = os.pidfd_open(pid)
    try:
        signal.pidfd_send_signal(handle, signal.SIGSTOP)
        host.wait_until(lambda: "State:\tT" in Path(f"/proc/{pid}/status").read_text())
        yield lambda: bool(select.select([handle], [], [], 0)[0])
    finally:
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(handle, signal.SIGCONT)
        os.close(handle)
