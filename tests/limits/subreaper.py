"""Runs a command, collects the orphans that it leaves, and prints how each of them ended."""

import contextlib
import ctypes
import json
import os
import subprocess
import sys
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36

assert ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
status = subprocess.run(sys.argv[1:]).returncode
orphans = []
with contextlib.suppress(ChildProcessError):
    while True:
        pid = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT).si_pid
        name = Path(f"/proc/{pid}/comm").read_text().strip()
        orphans.append([name, os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])])
print(json.dumps({"status": status, "orphans": orphans}))
