import io
import os
import urllib.error
import urllib.request
from datetime import datetime, timezone

import e2b
import pytest
from e2b import FileType
from support.host import wait_until

DATA = os.urandom(700_000) + bytes(700_000)


@pytest.mark.parametrize("options", [{}, {"use_octet_stream": True}, {"gzip": True}])
def test_write_and_read(sandbox, options):
    info = sandbox.files.write("a/b é.bin", DATA, **options)
    assert (info.name, info.type, info.path) == ("b é.bin", FileType.FILE, "/home/user/a/b é.bin")
    assert sandbox.files.read("~/a/b é.bin", format="bytes") == DATA
    assert b"".join(sandbox.files.read(info.path, format="stream")) == DATA
    sandbox.files.write(info.path, "", **options)
    assert sandbox.files.read(info.path, gzip=True) == ""
    sandbox.files.write(info.path, io.BytesIO(b"streamed"), **options)
    assert sandbox.commands.run("cat a/*").stdout == "streamed"


def test_write_many(sandbox):
    files = {"one": "1", "/tmp/deep/two": "", 'q"uo;te\\d%41': "3", "four": "\r\n--" * 100_000}
    written = sandbox.files.write_files([{"path": p, "data": d} for p, d in files.items()])
    assert [info.path for info in written] == [os.path.join("/home/user", p) for p in files]
    assert {path: sandbox.files.read(path) for path in files} == files


def test_failures(sandbox):
    for attempt in sandbox.files.read, sandbox.files.get_info, sandbox.files.list:
        with pytest.raises(e2b.FileNotFoundException):
            attempt("missing")
    with pytest.raises(e2b.FileNotFoundException):
        sandbox.files.rename("missing", "other")
    with pytest.raises(e2b.InvalidArgumentException, match="folder"):
        sandbox.files.read("/tmp")
    with pytest.raises(e2b.SandboxException, match="Read-only|denied"):
        sandbox.files.write("/usr/file", "x")


def test_folders(sandbox):
    assert [sandbox.files.make_dir("d/e") for _ in range(2)] == [True, False]
    sandbox.files.write("d/e/f", "12345")
    with pytest.raises(e2b.InvalidArgumentException):
        sandbox.files.make_dir("d/e/f")
    assert [entry.path for entry in sandbox.files.list("d")] == ["/home/user/d/e"]
    listed = [(entry.name, entry.type) for entry in sandbox.files.list("d", depth=2)]
    assert listed == [("e", FileType.DIR), ("f", FileType.FILE)]
    assert sandbox.files.rename("d/e/f", "g/h").path == "/home/user/g/h"
    assert [sandbox.files.exists(path) for path in ("d/e/f", "g/h", "g/h/i")] == [
        False,
        True,
        False,
    ]
    sandbox.files.remove("g")
    sandbox.files.remove("g")
    assert not sandbox.files.exists("g")


def test_rename_between_scratch_folders(sandbox):
    sandbox.commands.run("mkdir -p /tmp/d/e; echo 1 > /tmp/d/e/f; chmod 751 /tmp/d/e/f")
    sandbox.commands.run("ln -s e/f /tmp/d/link; echo old > file")
    sandbox.files.write("/tmp/file", DATA, metadata={"a": "b"})
    assert sandbox.files.rename("/tmp/file", "file").metadata == {"a": "b"}
    assert sandbox.files.read("file", format="bytes") == DATA
    assert sandbox.files.rename("/tmp/d", "moved").type == FileType.DIR
    assert sandbox.files.read("moved/link") == "1\n"
    assert sandbox.files.get_info("moved/e/f").mode == 0o751
    assert sandbox.files.list("/tmp") == []
    sandbox.commands.run("mkdir /tmp/odd; touch /tmp/odd/a; mkfifo /tmp/odd/pipe")
    with pytest.raises(e2b.InvalidArgumentException, match="mv"):
        sandbox.files.rename("/tmp/odd", "odd")
    assert sandbox.files.exists("/tmp/odd/a")
    assert [entry.name for entry in sandbox.files.list("")] == ["file", "moved"]


def test_info_and_metadata(sandbox):
    labels = {"author": "a=b c", "n": "1"}
    assert sandbox.files.write("f", "12345", metadata=labels).metadata == labels
    info = sandbox.files.get_info("f")
    assert (info.size, info.mode, info.permissions) == (5, 0o644, "-rw-r--r--")
    assert (info.owner, info.group, info.metadata) == ("user", "user", labels)
    assert abs((datetime.now(timezone.utc) - info.modified_time).total_seconds()) < 3600
    assert sandbox.files.list(".")[0].metadata == labels
    sandbox.commands.run("""python3 -c 'import os; os.setxattr("f", "user.e2b.n", b"2")'""")
    assert sandbox.files.rename("f", "g").metadata == {**labels, "n": "2"}
    assert sandbox.files.write("g", "new").metadata is None


def test_a_link_tells_where_it_leads(sandbox):
    sandbox.commands.run("mkdir d; touch f; ln -s ../f d/a; ln -s /tmp d/b; ln -s gone d/c")
    links = sandbox.files.list("d")
    assert [(each.type, each.symlink_target, each.symlink_target_type) for each in links] == [
        (FileType.SYMLINK, "/home/user/f", FileType.FILE),
        (FileType.SYMLINK, "/tmp", FileType.DIR),
        (FileType.SYMLINK, "/home/user/d/gone", None),
    ]
    assert sandbox.files.get_info("d/a") == links[0]


def test_signed_urls(sandbox):
    def fetch(url, data=None):
        headers = {"Content-Type": "application/octet-stream"}
        try:
            with urllib.request.urlopen(urllib.request.Request(url, data, headers)) as reply:
                return reply.read()
        except urllib.error.HTTPError as refusal:
            return refusal.code

    fetch(sandbox.upload_url("a b", use_signature_expiration=600), b"signed")
    assert fetch(sandbox.download_url("a b")) == b"signed"
    assert (
        fetch(sandbox.download_url("a b", user="user", use_signature_expiration=600)) == b"signed"
    )
    assert fetch(sandbox.download_url("a b", use_signature_expiration=-10)) == 401
    assert fetch(sandbox.download_url("a b"), b"a write") == 401
    assert fetch(sandbox.download_url("x").replace("path=x", "path=a%20b")) == 401


def events_until(handle, last):
    events = []
    wait_until(lambda: events.extend(handle.get_new_events()) or last in [e.name for e in events])
    return events


def test_watch(sandbox):
    sandbox.files.write("d/old", "1")
    sandbox.files.make_dir("d/sub")
    handle = sandbox.files.watch_dir("d")
    sandbox.files.write("d/old", "2")
    sandbox.commands.run("cd d; : > sub/x; chmod 600 old; mv old new; rm new; mkdir end")
    assert [(event.type.value, event.name) for event in events_until(handle, "end")] == [
        *[("write", "old"), ("chmod", "old"), ("rename", "old")],
        *[("create", "new"), ("remove", "new"), ("create", "end")],
    ]
    handle.stop()
    with pytest.raises(e2b.FileNotFoundException):
        sandbox.files.watch_dir("missing")
    with pytest.raises(e2b.InvalidArgumentException):
        sandbox.files.watch_dir("/etc/passwd")


def test_watch_sees_an_upload_only_as_its_file(sandbox):
    sandbox.files.make_dir("d")
    handle = sandbox.files.watch_dir("d")
    sandbox.files.write("d/.hutch-notes", "1")
    sandbox.files.make_dir("d/end")
    assert [(event.type.value, event.name) for event in events_until(handle, "end")] == [
        *[("create", ".hutch-notes"), ("write", ".hutch-notes"), ("create", "end")]
    ]


def test_a_read_only_file_is_not_replaced(sandbox):
    sandbox.commands.run("echo old > kept; chmod 444 kept")
    with pytest.raises(e2b.SandboxException, match="Permission denied"):
        sandbox.files.write("kept", "new")
    assert sandbox.files.read("kept") == "old\n"


def test_a_list_goes_as_deep_as_asked(sandbox):
    sandbox.files.write("d/" * 80 + "f", "")
    assert [len(sandbox.files.list("d", depth=depth)) for depth in (70, 100)] == [70, 80]


def test_recursive_watch_follows_new_and_moved_folders(sandbox):
    sandbox.files.make_dir("d/old/deep")
    handle = sandbox.files.watch_dir("d", recursive=True, include_entry=True)
    sandbox.files.write("d/a/b/c", "123")
    entry = events_until(handle, "a/b/c")[-1].entry
    assert (entry.path, entry.type) == ("/home/user/d/a/b/c", FileType.FILE)
    sandbox.files.rename("d/old", "d/new")
    events_until(handle, "new")
    sandbox.files.write("d/new/deep/f", "")
    events_until(handle, "new/deep/f")
