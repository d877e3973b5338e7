"""The calls of guest/memory/save.c, and what any process must do that it has saved.

It is called in a fork, so that libraries stop their thread pools as they would for any fork, and
the original is left alone. This imports only what is built in, and _ctypes.
"""

import _ctypes
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

OMP_PAUSE_SOFT = 1
# It only returns memory in the background, and jemalloc does without it after a fork.
HARMLESS_THREAD = "jemalloc_bg_thd"
THREAD_PATIENCE_S = 0.2
TIMERS = (0, 1, 2)  # real, virtual and profiling

libc = _ctypes.dlopen("", os.RTLD_NOW)
library = _ctypes.dlopen(f"{os.path.dirname(__file__)}/memory_save.so", os.RTLD_NOW)


class UnsavableError(Exception):
    """Its text completes "the interpreter was not saved, since"."""


class Function(_ctypes.CFuncPtr):
    """A C function that returns an int, and is called with the interpreter's lock held."""

    _flags_ = _ctypes.FUNCFLAG_CDECL | _ctypes.FUNCFLAG_PYTHONAPI


class Byte(_ctypes._SimpleCData):  # type: ignore[type-arg]
    _type_ = "B"


Memory: "Any" = Byte * (1 << 56)  # as many addresses as a process has on any machine
memory = memoryview(Memory.from_address(1)).cast("B")


def view(address: int, size: int) -> memoryview:
    return memory[address - 1 : address - 1 + size]


def number_at(address: int, size: int) -> int:
    return int.from_bytes(view(address, size), sys.byteorder, signed=True)


def call(handle: int, name: str, *arguments: object) -> int:
    return int(Function(_ctypes.dlsym(handle, name))(*arguments))


def read(path: str) -> str:
    with open(path, "rb") as file:
        return os.fsdecode(file.read())


def refuse_what_runs() -> None:
    threading = sys.modules.get("threading")
    for each in threading.enumerate() if threading else ():
        if threading and each is not threading.main_thread():
            raise UnsavableError(f"its thread {each.name} is running")
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        raise UnsavableError("it has a child process")
    except ChildProcessError:
        pass
    listed = os.path.exists("/proc/self/timers") and read("/proc/self/timers")
    if listed or any(sys.modules["_signal"].getitimer(timer)[0] for timer in TIMERS):
        raise UnsavableError("it has a timer set")


def stop_openmp() -> None:
    """GNU OpenMP would wait for ever for the threads that it had before a fork."""
    lines = read("/proc/self/maps").splitlines()
    for path in {line.split(maxsplit=5)[-1] for line in lines if "/libgomp" in line}:
        try:  # noqa: SIM105
            call(_ctypes.dlopen(path, os.RTLD_NOLOAD), "omp_pause_resource_all", OMP_PAUSE_SOFT)
        except OSError:
            pass


def refuse_native_threads() -> None:
    """After the fork, by when the pools that can be stopped have been."""
    end = time.monotonic() + THREAD_PATIENCE_S
    while True:
        try:
            ids = set(os.listdir("/proc/self/task")) - {str(os.getpid())}
            if {read(f"/proc/self/task/{each}/comm").strip() for each in ids} <= {HARMLESS_THREAD}:
                return
        except OSError:
            pass
        if time.monotonic() > end:
            raise UnsavableError("a library has threads of its own running")
        time.sleep(0.002)


def fork() -> int:
    """Not os.fork(), whose hooks would change the state that is to be saved."""
    stop_openmp()
    return call(libc, "fork")


def write(out: int, verdict: int) -> None:
    """In the fork, which exits here, having told `verdict` a refusal or else a line break. It
    returns in a restored process."""
    try:
        offset, size = (_ctypes.dlsym(libc, f"__rseq_{name}") for name in ("offset", "size"))
        rseq = number_at(offset, 8), number_at(size, 4)
    except OSError:
        rseq = 0, 0
    if call(library, "hutch_save", out, *rseq) > 0:
        if "threading" in sys.modules:
            getattr(sys.modules["threading"].main_thread(), "_set_native_id", int)()
        return
    refusal = number_at(_ctypes.dlsym(library, "hutch_refusal"), 8)
    os.write(
        verdict,
        bytes(view(refusal, call(libc, "strlen", as_pointer(refusal)))) if refusal else b"\n",
    )
    os._exit(0)


def as_pointer(address: int) -> object:
    return Memory.from_address(address)


def await_verdict(pid: int, verdict: int) -> None:
    if pid < 0:
        raise UnsavableError("the sandbox has no room for another process")
    said = os.read(verdict, 4096).decode()
    if said != "\n":
        raise UnsavableError(said or "there was not enough memory to save it")


def to_variables(assignments: "list[str]") -> "dict[str, str]":
    return {name: value for name, _, value in (each.partition("=") for each in assignments if each)}


def arrival() -> "tuple[list[str], dict[str, str]]":
    """In a restored process: the command that would have started it afresh, and its variables."""
    at = _ctypes.dlsym(library, "hutch_arrival")
    count, size = number_at(at, 4), number_at(at + 4, 4)
    words = os.fsdecode(bytes(view(at + 8, size))).split("\0")
    return words[2:count], to_variables(words[count:])


def set_command(words: "list[str]") -> None:
    text = os.fsencode("".join(f"{word}\0" for word in words))
    call(library, "hutch_set_command", text, len(text))


def take_variables(before: "dict[str, str]", now: "dict[str, str]") -> None:
    """The new sandbox's, such as its id, but for those that the code has set itself."""
    for name, _ in before.items() ^ now.items():
        if os.environ.get(name) == before.get(name):
            os.environ.pop(name, None)
            os.environ.update({name: now[name]} if name in now else {})
