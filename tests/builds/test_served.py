"""POST /v1/images."""

import contextlib
import os

import pytest
from support import builds, host
from support.hutch import output_of
from support.server import TOKEN, Server

TOKENS = [{"name": "one", "token": TOKEN}, {"name": "other", "token": "other"}]
CONFIG = {"pools": [], "tokens": TOKENS, "max": {"images": ["tiny"]}, "builds": {}}
ENDLESS = {"name": "endless", "dockerfile": "FROM tiny\nRUN while :; do :; done"}


def post(client, dockerfile, **more):
    return client.request("POST", "/v1/images", {"name": "app", "dockerfile": dockerfile, **more})


def test_builds_are_the_operators_to_allow(server):
    assert '"builds" would allow' in post(server, "FROM scratch").expect(403)["detail"]


def test_an_image_is_built_and_used(any_hutch):
    dockerfile = "FROM tiny\nARG word\nCOPY src /app\nRUN /app/make $word > /app/made"
    files = [{"path": "src/make", "text": "#!/bin/sh\necho made $1", "executable": True}]
    with Server(builds.add_base(any_hutch), config=CONFIG) as server:
        built = post(server, dockerfile, files=files, args={"word": "this"}).expect(201)
        assert "[4/4] RUN" in built["log"]
        result = server.run(command=["cat", "/app/made"], policy={"image": built["name"]})
        assert output_of(result) == "made this\n"
        assert post(server, f"FROM {built['name']}", name="child").status == 201
    assert {record.get("who") for record in any_hutch.audit()} - {None} == {"one"}


def test_tokens_share_neither_names_nor_cached_steps(hutch):
    with Server(hutch, config=CONFIG) as server:
        clients = server, server, server.client("other")
        first, again, other = (post(c, "FROM scratch\nWORKDIR /a").expect(201) for c in clients)
    assert first["name"] == again["name"] != other["name"]
    assert ["(cached)" in each["log"] for each in (first, again, other)] == [False, True, False]


def test_refusals(hutch):
    builds.build(builds.add_base(hutch), "FROM scratch", name="private")
    with Server(hutch, config=CONFIG) as server:
        for dockerfile in ("FROM private", "FROM scratch\nCOPY --from=private / /"):
            assert '"private" is not offered' in post(server, dockerfile).expect(422)["detail"]
        assert "no image called built/x" in post(server, "FROM built/x").expect(422)["detail"]
        failed = post(server, "FROM tiny\nRUN echo why >&2; exit 3").expect(422)
        assert failed["detail"].startswith("Dockerfile: line 2: RUN ended with exit code 3")
        assert failed["log"].endswith("\n  why\n")
        assert 'give "dockerfile"' in post(server, None).expect(422)["detail"]
        for more in (
            {"files": [{"path": "../a", "text": ""}]},
            {"files": [{"path": "Dockerfile", "text": ""}]},
            {"args": {"a=b": ""}},
            {"policy": {}},
            {"name": None},
        ):
            assert post(server, "FROM scratch", **more).status == 400, more
    assert len(os.listdir(hutch.state / "images/data")) == 2


def test_a_build_has_a_deadline(hutch):
    config = {**CONFIG, "builds": {"timeout_s": 0.5}}
    with Server(builds.add_base(hutch), config=config) as server:
        assert (
            "builds.timeout_s"
            in server.request("POST", "/v1/images", ENDLESS).expect(422)["detail"]
        )


@pytest.mark.parametrize("ender", ["client", "server"])
def test_a_build_holds_a_place_until_it_is_cancelled(hutch, ender):
    config = {**CONFIG, "concurrency": 1, "queue": 0, "builds": {"policy": {"timeout_s": 300}}}
    with Server(builds.add_base(hutch), config=config) as server, contextlib.ExitStack() as stack:
        connection = server.send("POST", "/v1/images", ENDLESS)
        stack.callback(connection.close)
        log = hutch.state / "audit.jsonl"
        host.wait_until(lambda: log.exists() and '"who":"one"' in log.read_text())
        assert post(server, "FROM scratch").status == 429
        if ender == "client":
            connection.close()
            server.wait_for_metric("hutch_runs_active", 0)
        else:
            server.__exit__()
    assert "cancelled" in [record.get("status") for record in hutch.audit()]


def test_a_tenants_image_widens_nothing(hutch):
    sources = {"path": "sources.list", "text": "deb http://chosen.test/debian ./"}
    most = {"images": ["tiny"], "packages": ["six"], "network": {"allow": ["@apt"]}}
    with Server(builds.add_base(hutch), config={**CONFIG, "max": most}) as server:
        dockerfile = "FROM tiny\nCOPY sources.list /etc/apt/"
        name = post(server, dockerfile, files=[sources]).expect(201)["name"]
        policy = {"image": name, "network": {"allow": ["@apt"]}}
        result = server.run(command=["bash", "-c", ": </dev/tcp/chosen.test/80"], policy=policy)
        assert {"kind": "network", "target": "chosen.test"} in result["denials"]
        result = server.run(command=["id"], policy={"image": name}, packages=["six"])
        assert result["status"] == "denied" and "in its Dockerfile" in result["hint"]
    hutch.write("context/sources.list", sources["text"])
    builds.build(hutch, dockerfile, name="own")
    check = hutch("policy", "check", "--image=own", "--allow=@apt", "http://chosen.test/")
    assert check.returncode == 0, check.stdout
