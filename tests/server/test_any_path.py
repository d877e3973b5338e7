"""Files outside the workspace, and folders as archives."""

import io
import os
import tarfile

import pytest


@pytest.fixture
def files(server):
    box = server.create(policy={"disk_mb": 40})
    yield lambda method, rest, body=None: server.request(
        method, f"/v1/sandboxes/{box}/files{rest}", body
    )
    server.request("DELETE", f"/v1/sandboxes/{box}")


def archive_of(contents):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        for name, content in contents.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode, entry.uid = len(content), 0o755, 1234
            archive.addfile(entry, io.BytesIO(content))
    return data.getvalue()


def test_any_path_with_the_codes_own_rights(files, hutch):
    assert files("PUT", "?path=/tmp/a/b", b"x").expect(200)["path"] == "/tmp/a/b"
    assert files("GET", "?path=/tmp/a/b").body == b"x"
    assert [each["path"] for each in files("GET", "?path=/tmp/a").json["entries"]] == ["b"]
    files("DELETE", "?path=/tmp/a").expect(204)
    assert files("GET", "?path=/tmp/a/b").status == 404
    assert files("GET", f"?path={hutch.write('canary', 'secret')}").status == 404
    assert files("PUT", "?path=/usr/bin/planted", b"x").status == 403


def test_a_folder_goes_in_and_comes_out(files):
    contents = {"a b/€": os.urandom(20 << 20), "empty": b""}
    files("PUT", "?path=/tmp/new/folder&archive=tar", archive_of(contents)).expect(204)
    with tarfile.open(
        fileobj=io.BytesIO(files("GET", "?path=/tmp/new/folder&archive=tar").body)
    ) as out:
        found = {each.name[2:]: out.extractfile(each).read() for each in out if each.isfile()}
        assert found == contents and out.getmember("./empty").mode == 0o755


@pytest.mark.parametrize(
    ("method", "rest", "body", "cause"),
    [
        ("PUT", "?path=/tmp&archive=tar", b"no archive" * 100, "tar"),
        ("PUT", "?path=/tmp&archive=tar", "large", "space"),
        ("GET", "?path=/missing&archive=tar", None, "/missing"),
        ("GET", "?path=/tmp&archive=zip", None, "must be tar"),
        ("GET", "/a?path=/tmp", None, "one path"),
        ("DELETE", "?path=/", None, "must name something"),
        ("PUT", "?path=/tmp/a&user=root", b"", "user"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(files, method, rest, body, cause):
    reply = files(method, rest, archive_of({"f": bytes(50 << 20)}) if body == "large" else body)
    assert 400 <= reply.status != 500 and cause in reply.json["detail"]
