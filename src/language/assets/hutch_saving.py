"""Saves the driver's own process, and brings it back to life in another sandbox.

hutch_memory writes its memory. This module carries the rest, and refuses what it cannot carry.

The answer to the engine is any number of {"piece": SIZE, "at": ADDRESS}, each followed by that many
bytes, and then {"saved": ""} or {"saved": REASON}.
"""

import contextlib
import ctypes
import gc
import json
import os
import signal
import struct
import sys
from typing import Any, NoReturn

import hutch_memory
from hutch_descriptors import Descriptors
from hutch_memory import UnsavableError, read
from hutch_request import CONTROL

PIECE_BYTES = 1 << 16
EXTENT = struct.Struct("QQ")
SQLITE_MAGIC = b"SQLite format 3\0"

libc = ctypes.PyDLL(None)


def find_generators() -> "list[Any]":
    places = (
        ("random", "Random"),
        ("numpy.random", "BitGenerator"),
        ("numpy.random", "RandomState"),
    )
    found = (getattr(sys.modules.get(module), name, None) for module, name in places)
    kinds = tuple(kind for kind in found if isinstance(kind, type))
    return [each for each in gc.get_objects() if issubclass(type(each), kinds)]


def reseed(generators: "list[Any]") -> None:
    for each in generators:
        if hasattr(each, "random_raw"):
            each.state = type(each)().state
        elif hasattr(each, "get_state"):
            each.set_state({**each.get_state(legacy=False), "has_gauss": 0})
        else:
            each.seed(int.from_bytes(os.urandom(32), "big"))
    modules = sys.modules
    if hasattr(modules.get("torch"), "seed"):
        modules["torch"].seed()
    # OpenSSL tells a fork by the process's id, which may be the same in the new sandbox.
    if "_ssl" in modules:
        modules["_ssl"].RAND_add(os.urandom(48), 48)
    if bundled := getattr(modules.get("cryptography.hazmat.bindings._rust"), "_openssl", None):
        bundled.lib.RAND_add(os.urandom(48), 48, 48)


def file_id(path: str) -> bytes:
    status = os.stat(path)
    return struct.pack("QQ", status.st_dev, status.st_ino)


def find_sqlite_ids(descriptors: Descriptors) -> "list[tuple[str, int, bytes]]":
    """SQLite will not write to a file whose device and inode are not those that it remembers."""
    find = ctypes.PYFUNCTYPE(
        ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_char_p, ctypes.c_size_t
    )(("memmem", libc))
    heap_end = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_long)(("sbrk", libc))(0)
    heap_start = int(read("/proc/self/stat").rpartition(")")[2].split()[44])
    found: list[tuple[str, int, bytes]] = []
    for fd, path in descriptors.updated_files():
        start, at, count = os.pread(fd, len(SQLITE_MAGIC), 0), heap_start, len(found)
        while start in (b"", SQLITE_MAGIC) and (at := find(at, heap_end - at, file_id(path), 16)):
            found.append((path, at, file_id(path)))
            at += 16
        if start == SQLITE_MAGIC and len(found) == count:
            raise UnsavableError(f"another thread opened the database {path}")
    return found


class Process:
    """What a restored process needs besides its memory. `driver` is the module hutch_context."""

    def __init__(self, driver: Any) -> None:
        self.driver = driver
        self.descriptors = Descriptors(driver.control, driver.outputs, driver.event_loop)
        self.folder = os.getcwd()
        self.umask = os.umask(0)
        os.umask(self.umask)
        self.generators = find_generators()
        self.sqlite_ids = find_sqlite_ids(self.descriptors)

    def resume(self) -> None:
        driver = self.driver
        command, variables = hutch_memory.arrival()
        given = self.descriptors.set_aside()
        try:
            self.descriptors.restore(given)
            os.umask(self.umask)
            for path, address, old in self.sqlite_ids:
                # A copy in freed memory may have made way for something else.
                if ctypes.string_at(address, len(old)) == old:
                    ctypes.memmove(address, file_id(path), len(old))
            reseed(self.generators)
            os.chdir(self.folder)
        except Exception as error:
            start_afresh(str(error), given, command, variables)
        for fd in given:
            os.close(fd)
        hutch_memory.set_command(command)
        hutch_memory.take_variables(driver.first_variables, variables)
        driver.first_variables, driver.own_folder = variables, command[-1]
        driver.driver_pid = os.getpid()


def start_afresh(
    reason: str, given: "list[int]", command: "list[str]", variables: "dict[str, str]"
) -> NoReturn:
    for number, fd in enumerate(given):
        os.dup2(fd, number)
    os.closerange(CONTROL + 1, max(given) + 1)
    os.write(CONTROL, json.dumps({"lost": ascii(reason)[1:-1]}).encode() + b"\n")
    os.execve(command[0], command, variables)


def relay(driver: Any, memory: int) -> None:
    hutch_memory.refuse_native_threads()
    with (
        open(driver.control, "wb", closefd=False) as out,
        open(memory, "rb", closefd=False) as runs,
    ):
        while len(head := runs.read(EXTENT.size)) == EXTENT.size:
            at, left = EXTENT.unpack(head)
            while left and (piece := runs.read(min(left, PIECE_BYTES))):
                out.write(b'{"piece": %d, "at": %d}\n%s' % (len(piece), at, piece))
                at, left = at + len(piece), left - len(piece)


def save(driver: Any) -> bool:
    """Sends the pieces, or raises. Returns True in a restored process, which owes no answer."""
    hutch_memory.refuse_what_runs()
    process = Process(driver)
    memory, verdict = os.pipe(), os.pipe()
    pid = hutch_memory.fork()
    if pid == 0:
        try:
            hutch_memory.write(memory[1], verdict[1])
            process.resume()
        except BaseException:
            os._exit(1)
        return True
    os.close(memory[1])
    os.close(verdict[1])
    try:
        relay(driver, memory[0])
        hutch_memory.await_verdict(pid, verdict[0])
    finally:
        os.close(memory[0])
        os.close(verdict[0])
        with contextlib.suppress(OSError):
            if pid > 0:
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
    return False
