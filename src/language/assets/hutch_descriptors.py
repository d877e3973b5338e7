"""The open descriptors of an interpreter that is saved, and how to have them again."""

import fcntl
import os
import select
import socket
import stat
import struct
from collections.abc import Iterator
from typing import Any

from hutch_memory import UnsavableError
from hutch_request import CONTROL

DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")
# Their files are not in a snapshot.
TRANSIENT = ("/dev/", "/proc/")


def open_descriptors() -> "dict[int, os.stat_result]":
    numbers = sorted(map(int, os.listdir("/proc/self/fd")))
    return {fd: os.fstat(fd) for fd in numbers if os.path.lexists(f"/proc/self/fd/{fd}")}


def are_duplicates(first: int, second: int) -> bool:
    """Duplicates share their flags, as they do their position."""
    if os.get_blocking(first) != os.get_blocking(second):
        return False
    os.set_blocking(first, not os.get_blocking(first))
    shared = os.get_blocking(first) == os.get_blocking(second)
    os.set_blocking(first, not os.get_blocking(first))
    return shared


def idle_loop_descriptors(loop: Any) -> "list[int]":
    """The poller and the socket pair of the loop that serves `await`, if nothing else is in it."""
    selector = getattr(loop, "_selector", None)
    if not selector or len(selector.get_map()) != 1:
        return []
    return [selector.fileno(), loop._ssock.fileno(), loop._csock.fileno()]


def move(fd: int, to: int) -> None:
    if fd != to:
        os.dup2(fd, to)
        os.close(fd)


class OpenFile:
    def __init__(self, fd: int, status: os.stat_result) -> None:
        self.status, self.path = status, os.readlink(f"/proc/self/fd/{fd}")
        is_plain = stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)
        if self.path not in DEVICES and (not is_plain or self.path.startswith(TRANSIENT)):
            raise UnsavableError(f"it has {self.path} open")
        if not os.path.exists(self.path) or self.path.endswith(" (deleted)"):
            raise UnsavableError(f"it has a file open that has no name: {self.path}")
        with open(f"/proc/self/fdinfo/{fd}") as file:
            lines = [line.split() for line in file]
        self.position, self.flags = int(lines[0][1]), int(lines[1][1], 8)
        self.locks = [line[2:] for line in lines if line[0] == "lock:"]

    def reopen(self) -> int:
        fd = os.open(self.path, self.flags)
        if self.position:
            os.lseek(fd, self.position, os.SEEK_SET)
        return fd

    def lock(self, fd: int) -> None:
        for kind, _, access, _, _, first, last in self.locks:
            if kind == "FLOCK":
                how = fcntl.LOCK_SH if access == "READ" else fcntl.LOCK_EX
                fcntl.flock(fd, how | fcntl.LOCK_NB)
                continue
            size = 0 if last == "EOF" else int(last) - int(first) + 1
            how = fcntl.F_RDLCK if access == "READ" else fcntl.F_WRLCK
            command = fcntl.F_OFD_SETLK if kind == "OFDLCK" else fcntl.F_SETLK
            fcntl.fcntl(fd, command, struct.pack("hhqqq", how, os.SEEK_SET, int(first), size, 0))


class Descriptors:
    """`outputs` is the driver's: what descriptors 1 and 2 were when it was last given them."""

    def __init__(self, control: int, outputs: "dict[int, os.stat_result]", loop: Any) -> None:
        self.outputs, self.loop = outputs, idle_loop_descriptors(loop)
        self.given: dict[int, int] = {}  # each is one of the four that a driver starts with
        self.files: dict[int, OpenFile] = {}
        self.duplicates: dict[int, int] = {}
        found = open_descriptors()
        self.inheritable = {fd: os.get_inheritable(fd) for fd in found}
        known = {0: found.get(0), **outputs, CONTROL: found[control]}
        for fd, status in found.items():
            same = [n for n, each in known.items() if each and os.path.samestat(each, status)]
            if same and (fd == 0 or same[0] != 0):
                self.given[fd] = same[0]
            elif fd not in self.loop:
                self.add_file(fd, status)

    def add_file(self, fd: int, status: os.stat_result) -> None:
        file = OpenFile(fd, status)
        for other, earlier in self.files.items():
            is_same = os.path.samestat(earlier.status, status)
            if (
                is_same
                and not (file.flags | earlier.flags) & os.O_PATH
                and are_duplicates(other, fd)
            ):
                self.duplicates[fd] = other
                return
        self.files[fd] = file

    def updated_files(self) -> "Iterator[tuple[int, str]]":
        for fd, file in self.files.items():
            if stat.S_ISREG(file.status.st_mode) and file.flags & os.O_ACCMODE == os.O_RDWR:
                yield fd, file.path

    def set_aside(self) -> "list[int]":
        """In a restored process: moves its four descriptors out of the way."""
        floor = max(CONTROL, *self.inheritable) + 1
        given = [fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, floor) for fd in range(CONTROL + 1)]
        os.closerange(0, CONTROL + 1)
        return given

    def restore_loop(self, floor: int) -> None:
        poller, (reader, writer) = select.epoll(), socket.socketpair()
        with poller, reader, writer:
            made = [fcntl.fcntl(each, fcntl.F_DUPFD, floor) for each in (poller, reader, writer)]
        for fd, to in zip(made, self.loop):
            move(fd, to)
            os.set_blocking(to, False)
        with select.epoll.fromfd(os.dup(self.loop[0])) as poller:
            poller.register(self.loop[1], select.EPOLLIN)

    def restore(self, given: "list[int]") -> None:
        if self.loop:
            self.restore_loop(max(given) + 1)
        for fd, file in self.files.items():
            move(file.reopen(), fd)
        for fd, number in self.given.items():
            os.dup2(given[number], fd)
        for fd, original in self.duplicates.items():
            os.dup2(original, fd)
        for fd, inheritable in self.inheritable.items():
            os.set_inheritable(fd, inheritable)
        # Last, since closing any descriptor of a file gives its locks up.
        for fd, file in self.files.items():
            file.lock(fd)
        self.outputs.update({number: os.fstat(given[number]) for number in self.outputs})
