"""Makes a pooled Python the template of a pool. wire/fork.h describes the rest."""

import _ctypes
import os
import sys

from hutch_request import reseed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

OWN_PROC = 4  # a descriptor for this process's folder in the host's /proc
SCRATCH = ("/dev/", "/memfd:", "/SYSV", "/tmp/", "/workspace/", "/home/user/", "/run/")


class Function(_ctypes.CFuncPtr):
    """A C function that is called with the interpreter's lock held."""

    _flags_ = _ctypes.FUNCFLAG_CDECL | _ctypes.FUNCFLAG_PYTHONAPI


def shares_memory() -> bool:
    """Through such a mapping every fork could write to every other."""
    with open(os.open("maps", os.O_RDONLY, dir_fd=OWN_PROC), errors="replace") as maps:
        for line in maps:
            _, access, _, _, _, *name = line.split(maxsplit=5)
            system_file = name and name[0].startswith("/") and not name[0].startswith(SCRATCH)
            if access[3] == "s" and (access[1] == "w" or not system_file):
                return True
    return False


def holds_descriptors() -> bool:
    """A fork closes them, and their owners would then use whatever took their numbers."""
    folder = os.open("fd", os.O_RDONLY, dir_fd=OWN_PROC)
    try:
        # Two more than ours: this one, and the copy that lists it.
        return len(os.listdir(folder)) > OWN_PROC + 1 + 2
    finally:
        os.close(folder)


def has_children() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def why_unfit() -> str:
    threading = sys.modules.get("threading")
    if has_children() or (threading and threading.active_count() > 1):
        return "start a thread or process, which a fork would lack"
    if shares_memory():
        return "map shared memory, which forks would have in common"
    return "leave a file open, which a fork would lack" if holds_descriptors() else ""


def load(path: str) -> "Callable[[], None]":
    """Returns a function that never returns in the template, and returns once in each fork."""
    python = _ctypes.dlopen("", os.RTLD_NOW)
    library = _ctypes.dlopen(path, os.RTLD_NOW)
    steps: list[Callable[[], object]] = [
        Function(_ctypes.dlsym(python, "PyOS_BeforeFork")),
        Function(_ctypes.dlsym(library, "hutch_serve_forks")),
        Function(_ctypes.dlsym(python, "PyOS_AfterFork_Child")),
        reseed,
    ]
    # Once here, so that no fork pays for setting the generators up.
    reseed()

    def serve_forks() -> None:
        for step in steps:
            step()

    return serve_forks
