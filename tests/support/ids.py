"""A user with subordinate ids, and the host ids behind those of a writable root."""

import ctypes
import os

from support import host
from support.hutch import Hutch

SPARE_FIRST = 0x71000000
SUBORDINATE_UID, SUBORDINATE_GID = 0x60000000, 0x60100000
CLONE_NEWNS, MS_BIND, MS_REC, MS_PRIVATE = 0x20000, 0x1000, 0x4000, 0x40000
libc = ctypes.CDLL(None, use_errno=True)


def checked(result):
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


class SubordinateHutch(Hutch):
    """Takes root. The account and its ranges are in files that each process mounts over /etc's, in
    a mount namespace of its own."""

    def __init__(self, bin_dir):
        super().__init__(bin_dir, uid=host.ORDINARY_UID)
        self.etc = self.top / "etc"
        self.etc.mkdir()
        with open("/etc/passwd") as passwd:
            account = f"hutch-test:x:{self.uid}:{self.uid}::{self.home}:/bin/sh\n"
            (self.etc / "passwd").write_text(passwd.read() + account)
        (self.etc / "subuid").write_text(f"hutch-test:{SUBORDINATE_UID}:65536\n")
        (self.etc / "subgid").write_text(f"hutch-test:{SUBORDINATE_GID}:65536\n")

    def become(self):
        checked(libc.unshare(CLONE_NEWNS))
        checked(libc.mount(None, b"/", None, ctypes.c_ulong(MS_REC | MS_PRIVATE), None))
        for path in self.etc.iterdir():
            target = b"/etc/" + path.name.encode()
            checked(libc.mount(bytes(path), target, None, ctypes.c_ulong(MS_BIND), None))
        os.setgroups([])
        os.setgid(self.uid)
        os.setuid(self.uid)

    def options(self, env=None, **more):
        options = {"cwd": self.dir, "env": {**self.env, **(env or {})}, "preexec_fn": self.become}
        return {**options, **more}


def has_range(hutch):
    return hutch.uid == 0 or isinstance(hutch, SubordinateHutch)


def on_host(hutch, uid, gid):
    """The host's uid and gid for these of a layer or a writable root."""
    if hutch.uid == 0:
        return SPARE_FIRST + uid, SPARE_FIRST + gid
    if not has_range(hutch):
        return hutch.uid, hutch.uid
    return (
        SUBORDINATE_UID + uid - 1 if uid else hutch.uid,
        SUBORDINATE_GID + gid - 1 if gid else hutch.uid,
    )
