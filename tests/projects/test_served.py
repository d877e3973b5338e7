"""Projects on a server."""

import subprocess

import pytest
from support import projects
from support.server import TOKEN, Server

OTHER = "another-tenants-token"


@pytest.fixture
def project(hutch):
    return projects.make(hutch)


@pytest.fixture
def server(hutch, project):
    tokens = [{"name": "one", "token": TOKEN}, {"name": "two", "token": OTHER}]
    with Server(hutch, config={"tokens": tokens, "max": {"projects": [str(project)]}}) as running:
        yield running


def test_only_what_the_operator_lists_can_be_a_project(hutch, server, project):
    (project / "way-out").symlink_to(hutch.mkdir("elsewhere"))
    for path in (hutch.dir, project / "way-out", project / "../elsewhere"):
        reply = server.request("POST", "/v1/sandboxes", {"policy": {"project": str(path)}})
        assert "max.projects" in reply.expect(403)["detail"]
    assert server.create(policy={"project": str(project / "src")})


def test_changes_are_applied_while_the_sandbox_runs(hutch, server, project):
    box = server.create(policy={"project": str(project)})
    path = f"/v1/sandboxes/{box}"
    server.request("PUT", f"{path}/files/README", b"first\n").expect(200)
    seen = server.request("GET", f"{path}/changes?diff=true").expect(200)
    assert seen["modified"] == ["README"] and "+first\n" in seen["diff"]
    patch = hutch("sandbox", "changes", box, env=server.env).stdout
    subprocess.run(["git", "apply", "--check"], input=patch, text=True, cwd=project, check=True)

    server.run("echo second > README", box, language="bash")
    server.request("POST", f"{path}/changes/apply", {"version": seen["version"]}).expect(409)
    assert (project / "README").read_text() == projects.FILES["README"]
    for text in ("second", "third"):
        server.run(f"echo {text} > README", box, language="bash")
        assert hutch("sandbox", "changes", box, "--apply", env=server.env).returncode == 0
        assert (project / "README").read_text() == f"{text}\n"
    assert server.request("GET", f"{path}/changes").json["modified"] == []


def test_a_store_through_a_mapping_changes_the_version(server, project):
    box = server.create(policy={"project": str(project)})
    path = f"/v1/sandboxes/{box}/changes"
    code = "import mmap; f = open('new', 'w+b', 0); f.write(b'....'); m = mmap.mmap(f.fileno(), 4)"
    server.run(code + "; m[:] = b'good'", box)
    seen = server.request("GET", f"{path}?diff=true").expect(200)
    assert "+good" in seen["diff"]
    server.run("m[:] = b'evil'", box)
    server.request("POST", f"{path}/apply", {"version": seen["version"]}).expect(409)
    assert not (project / "new").exists()
    version = server.request("GET", path).expect(200)["version"]
    server.request("POST", f"{path}/apply", {"version": version}).expect(200)
    assert (project / "new").read_text() == "evil"


def test_changes_outlive_the_sandbox_and_are_their_tenants_alone(server, project):
    result = server.run("open('new', 'w')", policy={"project": str(project)})
    path, other = f"/v1/changes/{result['changes']['id']}", server.client(OTHER)
    assert other.request("GET", "/v1/changes").json == {"changes": []}
    for method, rest in (("GET", ""), ("POST", "/apply"), ("DELETE", "")):
        assert other.request(method, path + rest).status == 404
    assert len(server.request("GET", "/v1/changes").json["changes"]) == 1
    assert server.request("POST", f"{path}/apply").expect(200)["added"] == ["new"]
    assert (project / "new").exists() and server.request("GET", path).status == 404
