"""Saves a pooled Python that is about to open its script, for runs to start from.

Its memory goes to standard output. A copy that finds itself outdated ends with the reason, as the
original does if it cannot be saved. This imports only what is built in, and _ctypes.
"""

import os
import sys

import hutch_memory
from hutch_memory import UnsavableError
from hutch_request import CONTROL

# Python or one of our modules has acted on these.
FIXED_VARIABLES = ("PYTHON", "SSL_")
COPIES_MIN = 2  # Python's settings have the script as the file to run, and as an argument


def wide(text: str) -> bytes:
    return b"".join(ord(each).to_bytes(4, sys.byteorder) for each in f"{text}\0")


def list_sources() -> bytes:
    """The files that were imported, and the folders in which one that is added might have been."""
    ours = os.path.dirname(__file__)
    files = (getattr(each, "__dict__", {}).get("__file__") for each in [*sys.modules.values()])
    paths = [*files, *sys.path, sys.modules["site"].USER_SITE]
    kept = (each for each in paths if isinstance(each, str) and not each.startswith(ours))
    return os.fsencode("".join(f"{each}\0" for each in kept))


def sign(paths: bytes) -> int:
    return hutch_memory.call(hutch_memory.library, "hutch_sign_files", paths, len(paths))


def find_script_names() -> "list[int]":
    """Where Python's settings, which C's heap holds, name the script."""
    lines = hutch_memory.read("/proc/self/maps").splitlines()
    heap = [line.split()[0].split("-") for line in lines if line.endswith("[heap]")]
    start, end = int(heap[0][0], 16), int(heap[-1][1], 16)
    contents, found, at = bytes(hutch_memory.view(start, end - start)), [], -1
    wanted = wide(sys.argv[0])
    while (at := contents.find(wanted, at + 1)) >= 0:
        found.append(start + at)
    if len(found) < COPIES_MIN:
        raise UnsavableError("this Python keeps its settings elsewhere")
    return found


class Copy:
    def __init__(self) -> None:
        self.sources = list_sources()
        self.signature = sign(self.sources)
        self.script_names = find_script_names()
        self.placeholder = wide(sys.argv[0])
        started_with = hutch_memory.read("/proc/self/environ").split("\0")
        self.variables = hutch_memory.to_variables(started_with)

    def why_outdated(self) -> str:
        """Also takes up the new sandbox's variables."""
        _, variables = hutch_memory.arrival()
        for name, _ in variables.items() ^ self.variables.items():
            if name.startswith(FIXED_VARIABLES):
                return f"it was saved with another {name}"
        hutch_memory.take_variables(self.variables, variables)
        return "" if sign(self.sources) == self.signature else "its modules have changed"

    def take_script(self, path: str) -> bool:
        """Has Python open that in place of the one that it was started for, if the name fits."""
        name = wide(path)
        sys.argv[0] = getattr(sys, "orig_argv", [""])[-1] = path
        for address in self.script_names if len(name) <= len(self.placeholder) else ():
            # A copy in freed memory may have made way for something else.
            if hutch_memory.view(address, len(self.placeholder)) == self.placeholder:
                hutch_memory.view(address, len(name))[:] = name
        return len(name) <= len(self.placeholder)


def set_output_aside() -> int:
    """So that what a module prints as it is imported does not pass for memory."""
    out = os.dup(1)
    os.dup2(2, 1)
    return out


def save(out: int) -> Copy:
    """Returns only in a copy."""
    sys.stdout.flush()
    hutch_memory.refuse_what_runs()
    # Besides the standard ones and the driver's: `out`, and the one that lists them.
    if len(os.listdir("/proc/self/fd")) > CONTROL + 1 + 2:
        raise UnsavableError("a module has left a file open")
    copy, verdict = Copy(), os.pipe()
    pid = hutch_memory.fork()
    if pid == 0:
        hutch_memory.write(out, verdict[1])
        return copy
    os.close(verdict[1])
    hutch_memory.refuse_native_threads()
    hutch_memory.await_verdict(pid, verdict[0])
    os._exit(0)
