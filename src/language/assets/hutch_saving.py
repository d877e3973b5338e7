"""Saves the driver's own process, and brings it back to life in another sandbox.

A native library writes the process's memory: see guest/memory/save.c. It does so in a fork, so that
libraries stop their thread pools as they would for any fork, and the original is left alone. This
module carries what is not memory, and refuses what it cannot carry.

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
import threading
import time
from typing import Any, NoReturn

from hutch_descriptors import Descriptors, UnsavableError
from hutch_request import CONTROL

LIBRARY = os.path.join(os.path.dirname(__file__), "memory_save.so")
HANDOVER_BYTES = 512 << 10
PIECE_BYTES = 1 << 16
EXTENT = struct.Struct("QQ")
OMP_PAUSE_SOFT = 1
# It only returns memory in the background, and jemalloc does without it after a fork.
HARMLESS_THREAD = "jemalloc_bg_thd"
THREAD_PATIENCE_S = 0.2
SQLITE_MAGIC = b"SQLite format 3\0"

libc = ctypes.PyDLL(None)


def read(path: str) -> str:
    with open(path, errors="surrogateescape") as file:
        return file.read()


def refuse_what_runs() -> None:
    others = [each.name for each in threading.enumerate() if each is not threading.main_thread()]
    if others:
        raise UnsavableError(f"its thread {others[0]} is running")
    with contextlib.suppress(ChildProcessError):
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        raise UnsavableError("it has a child process")
    timers = (signal.ITIMER_REAL, signal.ITIMER_VIRTUAL, signal.ITIMER_PROF)
    listed = os.path.exists("/proc/self/timers") and read("/proc/self/timers")
    if listed or any(signal.getitimer(timer)[0] for timer in timers):
        raise UnsavableError("it has a timer set")


def stop_openmp() -> None:
    """GNU OpenMP would wait for ever for the threads that it had before a fork."""
    lines = read("/proc/self/maps").splitlines()
    for path in {line.split(maxsplit=5)[-1] for line in lines if "/libgomp" in line}:
        with contextlib.suppress(OSError, AttributeError):
            ctypes.CDLL(path, os.RTLD_NOLOAD).omp_pause_resource_all(OMP_PAUSE_SOFT)


def refuse_native_threads() -> None:
    """After the fork, by when the pools that can be stopped have been."""
    end = time.monotonic() + THREAD_PATIENCE_S
    while True:
        with contextlib.suppress(OSError):
            ids = set(os.listdir("/proc/self/task")) - {str(os.getpid())}
            names = {read(f"/proc/self/task/{each}/comm").strip() for each in ids}
            if names <= {HARMLESS_THREAD}:
                return
        if time.monotonic() > end:
            raise UnsavableError("a library has threads of its own running")
        time.sleep(0.002)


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


def take_variables(before: "dict[str, str]", now: "dict[str, str]") -> None:
    """The new sandbox's, such as its id, but for those that the code has set itself."""
    for name in {*before, *now}:
        if os.environ.get(name) == before.get(name) != now.get(name):
            os.environ.pop(name, None)
            os.environ.update({name: now[name]} if name in now else {})


class Process:
    """What a restored process needs besides its memory. `driver` is the module hutch_context."""

    def __init__(self, driver: Any) -> None:
        self.driver = driver
        self.library = ctypes.PyDLL(LIBRARY)
        self.descriptors = Descriptors(driver.control, driver.outputs, driver.event_loop)
        self.folder = os.getcwd()
        self.umask = os.umask(0)
        os.umask(self.umask)
        self.generators = find_generators()
        self.sqlite_ids = find_sqlite_ids(self.descriptors)

    def write(self, out: int, verdict: int) -> None:
        """In the fork, which exits here. It returns in a restored process."""
        rseq = [ctypes.c_long(0), ctypes.c_uint(0)]
        with contextlib.suppress(ValueError):
            rseq = [type(r).in_dll(libc, f"__rseq_{n}") for r, n in zip(rseq, ("offset", "size"))]
        outcome = self.library.hutch_save(out, *rseq)
        if outcome <= 0:
            refusal = ctypes.c_char_p.in_dll(self.library, "hutch_refusal").value
            os.write(verdict, refusal or b"\n")
            os._exit(0)

    def handover(self) -> "tuple[list[str], dict[str, str]]":
        text = (ctypes.c_char * HANDOVER_BYTES).in_dll(self.library, "hutch_handover").raw
        words, variables = map(os.fsdecode, text.split(b"\0\0", 2)[:2])
        pairs = (each.partition("=") for each in variables.split("\0"))
        return words.split("\0")[2:], {name: value for name, _, value in pairs}

    def resume(self) -> None:
        driver = self.driver
        command, variables = self.handover()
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
        take_variables(driver.first_variables, variables)
        driver.first_variables, driver.own_folder = variables, command[-1]
        driver.driver_pid = os.getpid()
        getattr(threading.main_thread(), "_set_native_id", int)()


def start_afresh(
    reason: str, given: "list[int]", command: "list[str]", variables: "dict[str, str]"
) -> NoReturn:
    for number, fd in enumerate(given):
        os.dup2(fd, number)
    os.closerange(CONTROL + 1, max(given) + 1)
    os.write(CONTROL, json.dumps({"lost": ascii(reason)[1:-1]}).encode() + b"\n")
    os.execve(command[0], command, variables)


def relay(driver: Any, memory: int, verdict: int) -> None:
    refuse_native_threads()
    with (
        open(driver.control, "wb", closefd=False) as out,
        open(memory, "rb", closefd=False) as runs,
    ):
        while len(head := runs.read(EXTENT.size)) == EXTENT.size:
            at, left = EXTENT.unpack(head)
            while left and (piece := runs.read(min(left, PIECE_BYTES))):
                out.write(b'{"piece": %d, "at": %d}\n%s' % (len(piece), at, piece))
                at, left = at + len(piece), left - len(piece)
    said = os.read(verdict, 4096).decode()
    if said != "\n":
        raise UnsavableError(said or "there was not enough memory to save it")


def save(driver: Any) -> bool:
    """Sends the pieces, or raises. Returns True in a restored process, which owes no answer."""
    refuse_what_runs()
    stop_openmp()
    process = Process(driver)
    memory, verdict = os.pipe(), os.pipe()
    # Not os.fork(), whose hooks would change the state that is to be saved.
    pid = libc.fork()
    if pid == 0:
        try:
            process.write(memory[1], verdict[1])
            process.resume()
        except BaseException:
            os._exit(1)
        return True
    os.close(memory[1])
    os.close(verdict[1])
    try:
        if pid < 0:
            raise UnsavableError("the sandbox has no room for another process")
        relay(driver, memory[0], verdict[0])
    finally:
        os.close(memory[0])
        os.close(verdict[0])
        with contextlib.suppress(OSError):
            if pid > 0:
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
    return False
