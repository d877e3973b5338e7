"""A state folder on a filesystem of the test's own."""

import ctypes
import subprocess
from concurrent.futures import ThreadPoolExecutor

CLONE_NEWNS = 0x20000


def with_state_on(hutch, mount_arguments, body):
    """Runs `body` in a thread whose own mount namespace has that filesystem as the state folder."""

    def enter():
        assert ctypes.CDLL(None).unshare(CLONE_NEWNS) == 0
        subprocess.run(["mount", "--make-rprivate", "/"], check=True)
        subprocess.run(["mount", *mount_arguments, hutch.mkdir(hutch.state)], check=True)
        hutch.own(hutch.state).chmod(0o700)
        try:
            body()
        finally:
            subprocess.run(["umount", "--lazy", hutch.state], check=True)

    with ThreadPoolExecutor(1) as thread:
        thread.submit(enter).result()
