"""The console's page: how it is served, and an operator's work with it in Chromium."""

from pathlib import Path

import pytest
from support import host, projects
from support.console import serve, write_many_runs
from support.server import Server

HERE = Path(__file__).parent
PAGE = host.ROOT / "src/server/console/page"


def test_every_file_is_in_the_program_and_needs_no_token(server):
    files = {
        f"/console/{path.name}": path
        for path in PAGE.glob("*")
        if path.suffix in (".js", ".css", ".svg")
    }
    for address, path in {"/console": PAGE / "index.html", **files}.items():
        reply = server.client(None).request("GET", address)
        assert reply.body == path.read_bytes(), address
        policy = reply.headers["Content-Security-Policy"]
        assert policy.startswith("default-src 'none'") and "unsafe" not in policy
    assert server.request("GET", "/console/").headers["Location"] == "../console"
    server.request("GET", "/console/tsconfig.json").expect(404)


@pytest.mark.parametrize("name", ["8000-abc.localhost", "49983-abc.localhost"])
def test_it_is_not_served_on_a_sandboxs_origin(server, name):
    assert server.request("GET", "/console", headers={"Host": "abc.localhost"}).status == 200
    assert server.request("GET", "/console", headers={"Host": name}).status in (403, 404)


def test_what_a_sandbox_wrote_cannot_have_the_consoles_origin(server):
    path = f"/v1/sandboxes/{server.create()}/files/page.html"
    server.request("PUT", path, b"<script></script>").expect(200)
    assert server.request("GET", path).headers["Content-Security-Policy"].startswith("sandbox;")


def test_the_command_prints_an_address_without_a_token(hutch, server):
    done = hutch("console", env=server.env)
    assert done.stdout == f"{server.url}/console\n" and "in HUTCH_TOKEN" in done.stderr
    done = hutch("console", env={"HUTCH_URL": server.url})
    assert done.returncode == 0 and "one of the server's tokens" in done.stderr
    done = hutch("console", env={"HUTCH_URL": f"unix:{hutch.top}/socket"})
    assert done.returncode == 125 and "--listen" in done.stderr


@pytest.mark.slow
@pytest.mark.boundary
def test_an_operators_work(browser, web, hutch):
    project = projects.make(hutch)
    policy = {"network": web.network({"host": "api.test", "methods": ["GET"]}), "timeout_s": 120}
    audit = {"output_kb": 64, "plots_kb": 64}
    with serve(hutch, policy=policy, max={"projects": [str(project)]}, audit=audit) as server:
        made = browser(HERE / "work.mjs", server.url, project)
    assert (project / "README").read_text() == "one\n2\nthree\n"
    assert (project / made["applied"]).exists() and not (project / made["discarded"]).exists()


@pytest.mark.slow
@pytest.mark.boundary
def test_the_token_is_out_of_reach_of_a_sandboxs_pages(browser, web, hutch):
    listener = f"http://127.0.0.1:{web.http.port}"
    with serve(hutch, ports={"public": True}) as server:
        browser(HERE / "reach.mjs", server.url, listener)
    assert {seen.path for seen in web.seen} == {"/control"}


@pytest.mark.slow
def test_a_long_log_by_keyboard_on_a_phone(browser, release_hutch):
    write_many_runs(release_hutch, 100_000)
    with serve(release_hutch) as server:
        browser(HERE / "long_log.mjs", server.url)


@pytest.mark.slow
def test_without_tokens_there_is_no_signing_in(browser, hutch):
    with Server(hutch, "--no-auth", config={"pools": []}) as server:
        assert hutch("console", env=server.env).stderr == ""
        assert browser(HERE / "first_view.mjs", server.url) == "No runs yet"


@pytest.mark.slow
def test_extremes(browser, hutch):
    project = projects.make(hutch)
    with serve(hutch, max={"projects": [str(project)]}) as server:
        browser(HERE / "extremes.mjs", server.url, project)
