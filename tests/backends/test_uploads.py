"""Uploads appear whole or not at all, and lists say what they lack, on every backend."""

import pytest
from support import host
from support.hutch import output_of
from support.server import Server, finish


class Workspace:
    def __init__(self, server):
        self.server, self.id = server, server.create()
        self.url = f"/v1/sandboxes/{self.id}/files"

    def run(self, line):
        return self.server.run(None, self.id, command=["bash", "-c", line])

    def shell(self, line):
        return output_of(self.run(line))

    def request(self, method, path, body=None):
        return self.server.request(method, f"{self.url}/{path}", body)

    def listed(self, query="?depth=9"):
        return self.request("GET", query).expect(200)

    def wait_for_drafts(self, count):
        def counted():
            # find fails if a draft or its folder is removed while it looks.
            result = self.run("find -name '.hutch-*' -size +0")
            return result["status"] == "success" and len(result["stdout"].split()) == count

        host.wait_until(counted)

    def begin(self, path):
        """An upload of b"part" that waits for four more bytes."""
        stalled = self.server.send("PUT", f"{self.url}/{path}", b"part", {"Content-Length": "8"})
        self.wait_for_drafts(1)
        return stalled


@pytest.fixture
def workspace(box):
    with Server(box.hutch, config={"policy": box.policy, "pools": []}) as server:
        yield Workspace(server)


def test_an_upload_is_whole_or_absent(workspace):
    stalled = workspace.begin("new")
    workspace.request("GET", "new").expect(404)
    assert workspace.listed()["entries"] == []
    workspace.request("PUT", "new", b"whole").expect(200)
    stalled.close()
    workspace.wait_for_drafts(0)
    assert workspace.request("GET", "new").body == b"whole"

    workspace.begin("a/b/c").close()
    workspace.wait_for_drafts(0)
    assert workspace.request("PUT", f"a/b/{'x' * 256}", b"x").status == 400
    assert workspace.shell("ls -A") == "new\n"

    stalled = workspace.begin("a/b/c")
    workspace.request("PUT", "a/b/c", b"sooner").expect(200)
    stalled.send(b"rest")
    finish(stalled).expect(200)
    assert workspace.request("GET", "a/b/c").body == b"partrest"


def test_an_upload_has_the_rights_of_the_code(workspace):
    workspace.shell("echo old | tee kept later; chmod 444 kept; ln -s kept link")
    assert workspace.run("echo new > kept")["status"] == "error"
    for path in ["kept", "kept?mode=644", "link"]:
        assert workspace.request("PUT", path, b"new").expect(403)["code"] == "permission_denied"
    workspace.request("PUT", "kept?type=symlink&link=later").expect(403)
    stalled = workspace.begin("later")
    workspace.shell("chmod 444 later")
    stalled.send(b"rest")
    finish(stalled).expect(403)
    assert workspace.shell("cat kept later; ls -Am") == "old\nold\nkept, later, link\n"
    assert workspace.request("PUT", "kept?force=true", b"new").expect(200)["mode"] == 0o444

    assert workspace.request("PUT", "shared?mode=666", b"1").expect(200)["mode"] == 0o666
    assert workspace.request("PUT", "shared", b"2").expect(200)["mode"] == 0o666


def test_a_list_is_whole_or_says_why_not(workspace):
    deep = "d/" * 300 + "f"
    result = workspace.run(f"mkdir -p {deep[:-1]}; : > {deep}; : > .hutch-notes")
    assert [file["path"] for file in result["files"]] == [".hutch-notes", deep]
    assert result["hint"] is None
    whole = workspace.listed("?depth=2048")
    assert (whole["entries"][-1]["path"], whole["truncated"], whole["hint"]) == (deep, False, None)
    assert not workspace.listed("?depth=301")["truncated"]
    assert not workspace.listed("?depth=2")["truncated"]
    assert "depth" in workspace.listed("?depth=64")["hint"]

    result = workspace.run("chmod 0 d/d")
    assert "d/d: Permission denied" in result["hint"] and result["deleted"] == []
    assert workspace.listed()["truncated"]

    result = workspace.run(
        f"chmod 755 d/d; rm -r d; for i in {{1..17}}; do mkdir {'x' * 250}; cd x*; done; : > f"
    )
    assert "4095 bytes" in result["hint"]
    assert "4095 bytes" in workspace.listed("?depth=20")["hint"]
