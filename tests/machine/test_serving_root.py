"""A writable root in a long-lived sandbox, and what a request may ask of one."""

import pytest
from support import machine
from support.hutch import output_of
from support.machine import APP
from support.server import Server

ROOT = {"writable_root": True}


def sh(server, box, script, files=(), **policy):
    command = ["sh", "-ec", script]
    return server.run(sandbox=box, command=command, files=list(files), policy=policy)


def test_changes_last_and_the_user_varies_by_call(root_hutch):
    with Server(machine.add_image(root_hutch), config={"max": ROOT}) as server:
        box = server.create(policy=ROOT)
        output_of(sh(server, box, "echo new:x:500:500::/srv: >> /etc/passwd"))
        brought = [{"path": "dir/in.txt", "text": "x"}]
        result = sh(
            server, box, "id -u; echo $HOME; stat -c %u dir dir/in.txt", brought, user="new"
        )
        assert output_of(result).split() == ["500", "/srv", "500", "500"]
        server.request("PUT", f"/v1/sandboxes/{box}/files/dir/in.txt", b"y")
        assert output_of(sh(server, box, "stat -c %u dir/in.txt; cat dir/in.txt")) == "500\ny"
        other = server.create(policy=ROOT)
        assert "no account called new" in sh(server, other, "id", user="new")["hint"]


def test_a_context_keeps_the_user_that_it_began_with(root_hutch):
    with Server(machine.add_image(root_hutch), config={"max": ROOT}) as server:
        box = server.create(policy={**ROOT, "user": "app"})
        output_of(server.run("kept=$(id -u); sleep 60 &", box, language="bash"))
        result = server.run("id -u", box, language="bash", policy={"user": "root"})
        assert result["status"] == "error" and "runs as app" in result["hint"]
        assert output_of(server.run("echo $kept", box, language="bash")) == f"{APP}\n"


@pytest.mark.parametrize(
    ("config", "asked", "complaint"),
    [
        ({}, ROOT, "max.writable_root"),
        ({}, {"preset": "machine"}, "max.writable_root"),
        ({}, {"user": "root"}, "user needs writable_root"),
        ({"policy": {**ROOT, "user": "app"}}, {"user": "root"}, "max.user"),
        ({"max": ROOT}, {**ROOT, "image": "other"}, "max.images"),
    ],
)
def test_what_a_request_may_not_ask(hutch, config, asked, complaint):
    with Server(hutch, config=config) as server:
        reply = server.request("POST", "/v1/run", {"command": ["id"], "policy": asked})
        assert reply.status in (400, 403) and complaint in reply.body.decode()


@pytest.mark.parametrize(
    ("config", "asked", "uid"),
    [
        ({"max": {"preset": "machine"}}, {"preset": "machine"}, 0),
        ({"policy": {**ROOT, "user": "app"}}, {"user": None}, APP),
        ({"policy": {**ROOT, "user": "app"}}, {"preset": "machine"}, APP),
        ({"policy": {**ROOT, "user": "app"}, "max": {"user": "root"}}, {"user": "77"}, 77),
    ],
)
def test_what_a_request_may_ask(root_hutch, config, asked, uid):
    with Server(machine.add_image(root_hutch), config={"memory_mb": 1 << 20, **config}) as server:
        assert output_of(server.run(command=["id", "-u"], policy=asked)) == f"{uid}\n"


def test_max_user_bounds_a_request_that_names_none(root_hutch):
    config = {"pools": [], "max": {"writable_root": True, "user": "app"}}
    with Server(machine.add_image(root_hutch), config=config) as server:
        for more in ({}, {"user": None}):
            result = server.run(command=["id", "-u"], policy={"writable_root": True, **more})
            assert result["stdout"] == f"{machine.APP}\n"
