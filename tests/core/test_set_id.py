"""Folders can be set-gid. Files can never be set-id."""

import stat

import pytest
from support.hutch import output_of

MOUNT = "--mount=shared:/workspace:rw"


@pytest.fixture
def shared(any_hutch):
    folder = any_hutch.mkdir("shared")
    folder.chmod(0o2775)
    return folder


def set_id_files(folder):
    modes = {path: path.lstat().st_mode for path in folder.rglob("*")}
    return [path for path, mode in modes.items() if mode & 0o6000 and not stat.S_ISDIR(mode)]


def test_ordinary_work_in_a_set_gid_folder(shared, shell):
    script = """set -e; mkdir -p a/b; chmod 700 a; chmod 755 a; chmod -R g+w /workspace/a/b
        chmod 0 a/b; chmod 775 a/b; cp -a a copy; tar c a | tar xp -C /tmp
        git init -q --shared repo; cd repo; touch f; git add f
        git -c user.name=t -c user.email=t@t commit -qm f
        stat -c %a ../a ../a/b ../copy /tmp/a .git/objects"""
    result = shell(script, MOUNT)
    assert output_of(result).split() == ["2755", "2775", "2755", "2755", "2775"]
    assert (result["denials"], result["hint"], result["stderr"]) == ([], None, "")
    assert stat.S_IMODE((shared / "a").stat().st_mode) == 0o2755
    assert set_id_files(shared) == []


EVERY_WAY = """
import ctypes, errno, os
libc = ctypes.CDLL(None, use_errno=True)
def fchmodat2(dir, path, flags):
    if libc.syscall(452, dir, path, 0o2750, flags) < 0:
        raise OSError(ctypes.get_errno(), "")
os.mkdir("in"); os.mkdir("in/folder"); open("in/file", "w").close()
parent = os.open("in", os.O_RDONLY)
for name in "folder", "file":
    os.symlink(name, f"in/to-{name}")
    fd = os.open(f"in/{name}", os.O_RDONLY)
    for way in (
        lambda: os.chmod(f"in/{name}", 0o2750),
        lambda: os.chmod(f"/workspace/in/to-{name}", 0o2750),
        lambda: os.chmod(name, 0o2750, dir_fd=parent),
        lambda: os.chmod(fd, 0o2750),
        lambda: os.chmod(f"/proc/self/fd/{fd}", 0o2750),
        lambda: fchmodat2(parent, name.encode(), 0x100),
        lambda: fchmodat2(fd, b"", 0x1000),
    ):
        os.chmod(fd, 0o700)
        try:
            way()
            print(f"{os.stat(fd).st_mode & 0o7777:o}")
        except OSError as error:
            print(errno.errorcode[error.errno])
for way in (
    lambda: os.chmod("missing", 0o2750),
    lambda: os.chmod("/usr", 0o2755),
    lambda: fchmodat2(parent, b"to-folder", 0x100),
    lambda: fchmodat2(parent, ctypes.c_long(1), 0),
):
    try:
        way()
    except OSError as error:
        print(errno.errorcode[error.errno])
"""


def test_every_chmod_takes_a_folder_and_refuses_a_file(any_hutch, shared):
    result = any_hutch.python(EVERY_WAY, MOUNT)
    rest = ["ENOENT", "EROFS", "EPERM", "EPERM"]
    assert output_of(result).split() == ["2750"] * 7 + ["EPERM"] * 7 + rest
    assert "a set-uid or set-gid bit" in result["hint"]
    assert set_id_files(shared) == []


SWAP = """
import ctypes, os, threading
libc = ctypes.CDLL(None)
os.mkdir("a"); open("b", "w").close()
folder, file = os.open("a", os.O_RDONLY), os.open("b", os.O_RDONLY)
name, either, done = ctypes.create_string_buffer(b"a"), os.dup(folder), False
def swap():
    while not done:
        for fd, letter in (file, b"b"), (folder, b"a"):
            libc.renameat2(-100, b"a", -100, b"b", 2)
            os.dup2(fd, either)
            name.value = letter
            libc.renameat2(-100, b"a", -100, b"b", 2)
thread = threading.Thread(target=swap)
thread.start()
seen, rounds = set(), 0
while rounds < 1000 or len(seen) < 4:
    seen |= {("path", libc.chmod(name, 0o6755)), ("fd", libc.fchmod(either, 0o6755))}
    rounds += 1
    assert not os.stat(file).st_mode & 0o6000
done = True
"""


def test_swapping_a_file_for_the_folder_gains_nothing(any_hutch, shared):
    """The loop ends only once each call has both succeeded and failed."""
    assert output_of(any_hutch.python(SWAP, MOUNT, "--timeout=120")) == ""
    assert set_id_files(shared) == []


def test_the_codes_own_calls_have_no_key(hutch):
    code = """
import ctypes
libc = ctypes.CDLL(None, use_errno=True)
for key in 0, -1:
    libc.syscall(437, -1, 0, 0, 0, ctypes.c_long(key), ctypes.c_long(key))
    print(ctypes.get_errno())
try:
    open("/proc/1/syscall").read()
except OSError:
    print("hidden")
"""
    assert output_of(hutch.python(code)).split() == ["38", "38", "hidden"]
