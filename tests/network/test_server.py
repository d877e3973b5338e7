"""The network and packages as a server's clients meet them."""

import concurrent.futures

import pytest
from support import host, indexes, net
from support.hutch import output_of
from support.server import TOKEN, Server

READ_ONLY = {"host": "api.test", "methods": ["GET"], "paths": ["/repos"]}
ASK = "".join(
    net.status(*request)
    for request in [("https://api.test/repos/a",), ("https://api.test/repos/a", "-X POST")]
    + [("https://other.test/",)]
)


@pytest.fixture
def server(hutch, web):
    pins = {name: to for name, to in web.pins().items() if name.endswith(":443")}
    config = {
        "policy": {
            "network": {**web.network(READ_ONLY, "other.test"), "hosts": pins},
            "credentials": [{"host": "api.test", "from": "env:KEY"}],
            "index": {"pypi": indexes.PYPI, "npm": indexes.NPM},
        },
        "max": {
            "network": {"allow": ["*.test", "*.example.com"]},
            "packages": ["demo", "absent", "@demo/pkg"],
        },
    }
    with Server(hutch, config=config, env={"KEY": net.KEY}) as running:
        yield running


def test_a_request_can_narrow_the_rules_and_never_widen_them(server, web):
    def statuses(*allow):
        result = server.run(ASK, language="bash", policy={"network": {"allow": list(allow)}})
        return output_of(result).split()

    assert output_of(server.run(ASK, language="bash")).split() == ["200", "403", "200"]
    assert statuses({**READ_ONLY, "paths": ["/repos/b"]}, "a.example.com") == ["403", "403", "000"]
    assert statuses() == ["000"] * 3
    for policy, named in [
        ({"network": {"allow": ["example.org"]}}, "max.network.allow"),
        ({"network": {"allow": ["api.test"]}}, "policy.network.allow"),
        ({"network": {"allow": ["index.test"]}}, "policy.network.allow"),
        ({"network": {"connections": 129}}, "max.network.connections"),
        ({"network": {"hosts": {}}}, "policy.network.hosts"),
        ({"network": {"ca_file": "/dev/null"}}, "policy.network.ca_file"),
        ({"network": {"proxy": None}}, "policy.network.proxy"),
        ({"credentials": []}, "policy.credentials"),
        ({"index": {"pypi": "https://other.test"}}, "policy.index.pypi"),
    ]:
        reply = server.request("POST", "/v1/run", {"code": "1", "policy": policy})
        assert named in reply.expect(403)["detail"]

    body = {"code": ASK + net.status("https://index.test/"), "language": "bash"}
    most = server.request("POST", "/execute", {**body, "allow_network": True}).expect(200)
    assert most["output"].split() == ["200", "403", "200", "000"]


def pool_metric(server, word):
    return sum(value for name, value in server.metrics().items() if f"pool_{word}" in name)


def test_a_pooled_run_gets_the_credential_and_a_ca_of_its_own(server, web):
    code = """
import os, urllib.request
urllib.request.urlopen("https://api.test/repos")
print(open(os.environ["NODE_EXTRA_CA_CERTS"]).read())"""
    authorities = set()
    for _ in range(3):
        host.wait_until(lambda: pool_metric(server, "ready"))
        authorities.add(output_of(server.run(code)))
    assert len(authorities) == 3 and pool_metric(server, "hits") == 3
    assert [seen.headers["Authorization"] for seen in web.seen] == [f"Bearer {net.KEY}"] * 3
    assert net.KEY not in server.log_path.read_text()


def test_packages_for_runs_new_sandboxes_and_running_ones(server, web):
    index = indexes.Indexes(web)
    index.add_wheel("demo", {"demo.py": "VALUE = 42"})
    index.add_npm("@demo/pkg", {"index.js": "module.exports = 43"}, bin={"demo": "index.js"})
    code = "import demo; print(demo.VALUE)"

    with concurrent.futures.ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda _: server.run(code, packages=["demo"]), range(3)))
    assert [output_of(result) for result in results] == ["42\n"] * 3
    assert [start["who"] for start in net.records(server.hutch, "start")].count("packages") == 1
    own_path = {"env": {"PYTHONPATH": "/workspace"}}
    assert output_of(server.run(code, packages=["demo"], policy=own_path)) == "42\n"
    assert output_of(server.run(code, server.create(packages=["demo"]))) == "42\n"

    sandbox = server.create()
    assert server.run("kept = 1; import demo", sandbox)["status"] == "error"
    assert output_of(server.run(code + "; print(kept)", sandbox, packages=["demo"])) == "42\n1\n"
    script = 'console.log(require("@demo/pkg"), (await import("@demo/pkg")).default)'
    in_node = server.run(script, sandbox, language="javascript", packages=["@demo/pkg"])
    assert output_of(in_node) == "43 43\n"
    linked = server.run(None, sandbox, command=["cat", "/node_modules/.bin/demo"])
    assert output_of(linked) == "module.exports = 43"
    for original in sandbox, server.create(packages=["demo"]):
        (fork,) = server.request("POST", f"/v1/sandboxes/{original}/fork").json["sandboxes"]
        assert output_of(server.run(code, fork["id"])) == "42\n"
        assert output_of(server.run(None, fork["id"], command=["python3", "-c", code])) == "42\n"

    for packages, status in [(["other"], 403), (["--pre"], 400)]:
        server.request("POST", "/v1/run", {"code": "1", "packages": packages}).expect(status)
    reply = server.request("POST", "/v1/sandboxes", {"packages": ["absent"]})
    assert "cannot install absent" in reply.expect(422)["detail"]


def test_naming_a_host_does_not_get_it_past_the_address_check(hutch, web):
    asked = []

    def upstream(client):
        asked.append(client.recv(65536).split()[1].decode())
        client.sendall(b"HTTP/1.1 418 No\r\nContent-Length: 0\r\n\r\n")

    code = net.status("http://listed.test/") + net.status("http://intranet.test/")
    policy = {"network": {"allow": ["listed.test", "intranet.test"]}}
    with net.tcp_server(upstream) as port:
        config = {
            "pools": [],
            "policy": {"network": {"proxy": f"http://127.0.0.1:{port}"}},
            "max": {"network": {"allow": ["*", "listed.test"]}},
        }
        with Server(hutch, config=config) as server:
            result = server.run(code, language="bash", policy=policy)
    assert output_of(result).split() == ["418", "502"]
    assert asked == ["http://listed.test/"]


def test_a_callers_headers_do_not_reach_the_shared_package_cache(hutch, web):
    indexes.Indexes(web).add_wheel("demo", {"demo.py": "VALUE = 42"})
    rules = {"index.test": [{"transform": {"headers": {"X-Caller": "mine"}}}]}
    config = {
        "pools": [],
        "policy": {"network": web.network("index.test"), "index": {"pypi": indexes.PYPI}},
        "max": {"packages": ["demo"]},
    }
    with Server(hutch, config=config) as server:
        body = {"network": {"rules": rules}}
        made = server.request("POST", "/v2/sandboxes", body, {"X-API-Key": TOKEN}).expect(201)
        result = server.run("import demo; print(demo.VALUE)", made["sandboxID"], packages=["demo"])
        assert output_of(result) == "42\n"
        assert web.seen and not any(seen.headers["X-Caller"] for seen in web.seen)
        server.run("curl -s https://index.test/", made["sandboxID"], language="bash")
        assert web.seen[-1].headers["X-Caller"] == "mine"


def test_the_longest_list_of_rules_is_compared_in_full(hutch):
    wide = {"methods": ["A" * (1 + i // 8) + "BCDEFGHI"[i % 8] for i in range(64)]}
    wide["paths"] = [f"/{i}" for i in range(64)]
    rules = [{"host": name, **wide} for name in ["*.test", "a.test"] for _ in range(127)]
    config = {"pools": [], "max": {"network": {"allow": ["*.test"]}}}
    with Server(hutch, config=config) as server:
        body = {"code": "1", "policy": {"network": {"allow": [*rules, "example.org"]}}}
        assert "example.org" in server.request("POST", "/v1/run", body).expect(403)["detail"]
