"""The machine that the tests run on."""

import contextlib
import ctypes
import os
import shutil
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("HUTCH_TEST_BUILD", ROOT / "build-sanitize"))
IS_ROOT = os.geteuid() == 0
# Root's tests become this uid, which needs no account.
ORDINARY_UID = 61234 if IS_ROOT else os.geteuid()
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


@contextlib.contextmanager
def shared_copy_of_build(build):
    with tempfile.TemporaryDirectory(prefix="hutch-bin-") as name:
        os.chmod(name, 0o755)
        for path in build.glob("*hutch*"):
            if path.is_file():
                shutil.copy2(path, name)
        yield Path(name)


def wait_until(condition, timeout=60):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


def command_lines():
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            yield int(name), Path(f"/proc/{name}/cmdline").read_bytes()


def processes_with(marker):
    """Ids of the processes whose command line holds the marker."""
    return [pid for pid, line in command_lines() if marker.encode() in line]


def processes_running(*argv):
    """Ids of the processes with just this command line, so not of a hutch that was given it."""
    wanted = "".join(f"{word}\0" for word in argv).encode()
    return [pid for pid, line in command_lines() if line == wanted]


def landlock_abi():
    """The kernel's Landlock version, or 0 if hutch can use none."""
    abi = ctypes.CDLL(None).syscall(444, None, ctypes.c_size_t(0), 1)
    return abi if abi >= 2 else 0
