"""Vault as a source. The slow tests use a real one, with a real PostgreSQL behind its leases."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
from pathlib import Path

import pytest
from support import debian, egress, host, net
from support.hutch import output_of
from support.server import Server
from support.stopping import stopped

TOKEN = "token-for-the-tests"
LEASED = "--credential=api.test=vault:database/creds/reader#password"
USER = "--credential=api.test=vault:database/creds/reader#username,header=X-User,format={}"
READER = """
path "database/creds/reader" { capabilities = ["read"] }
path "sys/leases/revoke" { capabilities = ["update"] }
path "secret/*" { capabilities = ["read"] }
"""


class FakeVault:
    """Issues a new lease for each read, over TLS."""

    def __init__(self, web):
        self.live, self.issued, self.duration = set(), 0, 3600
        self.refusals = []  # statuses to answer with first
        self.lookup = None  # the status and error that a lease's lookup meets
        web.routes["v1"] = self.serve
        self.env = {
            "VAULT_ADDR": f"https://localhost:{web.https.port}",
            "VAULT_CACERT": str(web.certificates.ca),
            "VAULT_TOKEN": TOKEN,
        }

    def serve(self, request):
        if request.headers["X-Vault-Token"] != TOKEN:
            request.reply(json.dumps({"errors": ["permission denied"]}), 403)
        elif request.path == "/v1/auth/token/lookup-self":
            request.reply(json.dumps({"data": {"renewable": True, "ttl": 2, "creation_ttl": 3}}))
        elif request.path == "/v1/auth/token/renew-self":
            request.reply(json.dumps({"auth": {"lease_duration": 3}}))
        elif self.refusals:
            request.reply(json.dumps({"errors": ["not now"]}), self.refusals.pop(0))
        elif request.path == "/v1/sys/leases/lookup":
            status, said = self.lookup or (200, "")
            request.reply(json.dumps({"errors": [said]}), status)
        elif request.path == "/v1/sys/leases/revoke":
            self.live.discard(json.loads(request.body)["lease_id"])
            request.reply(status=204)
        else:
            self.issued += 1
            self.live.add(lease := f"lease-{self.issued}")
            data = {"username": f"user-{self.issued}", "password": f"password-{self.issued}"}
            request.reply(
                json.dumps({"lease_id": lease, "lease_duration": self.duration, "data": data})
            )


def sent(web, name="Authorization"):
    return [seen.headers[name] for seen in web.seen if not seen.path.startswith("/v1/")]


def test_a_namespace_is_named_in_every_call(hutch, web):
    vault = FakeVault(web)
    env = {**vault.env, "VAULT_NAMESPACE": "team"}
    net.shell(hutch, "curl -s https://api.test", *web.flags(), LEASED, env=env)
    named = {seen.path: seen.headers["X-Vault-Namespace"] for seen in web.seen}
    assert named.pop("/") is None and set(named.values()) == {"team"}
    assert {"/v1/database/creds/reader", "/v1/sys/leases/revoke"} <= set(named)


def test_a_lease_is_issued_at_first_use_and_shared_by_its_fields(hutch, web):
    vault = FakeVault(web)
    net.shell(hutch, "true", *web.flags(), LEASED, env=vault.env)
    assert vault.issued == 0
    code = "curl -sZ --parallel-immediate 'https://api.test/[1-3]'"
    net.shell(hutch, code, *web.flags(), LEASED, USER, env=vault.env)
    assert (sent(web), sent(web, "X-User")) == (["Bearer password-1"] * 3, ["user-1"] * 3)
    assert vault.live == set()
    assert [each["event"] for each in net.records(hutch, "lease")] == ["issued", "revoked"]


def test_a_lease_that_runs_out_is_replaced(hutch, web):
    vault = FakeVault(web)
    vault.duration = 0
    net.shell(hutch, "curl -s 'https://api.test/[1-2]'", *web.flags(), LEASED, env=vault.env)
    assert sent(web) == ["Bearer password-1", "Bearer password-2"] and vault.live == set()


@pytest.mark.parametrize("victim", ["hutch", "proxy"])
def test_a_lease_is_revoked_after_sigkill(hutch, web, victim):
    vault = FakeVault(web)
    code = "curl -s https://api.test; read"
    with net.talking(hutch, code, *web.flags(), LEASED, env=vault.env) as process:
        assert process.stdout.readline() == "hello\n" and vault.live == {"lease-1"}
        os.kill(process.pid if victim == "hutch" else net.proxy_of(process), signal.SIGKILL)
        host.wait_until(lambda: not vault.live)


@pytest.mark.parametrize(
    "change, cause",
    [
        ({"VAULT_TOKEN": "wrong"}, "Vault answered 403: permission denied"),
        ({"VAULT_TOKEN": ""}, "no token was sent"),
        ({"VAULT_ADDR": "unix:///absent"}, "cannot connect to /absent: No such file"),
        ({"VAULT_ADDR": "unix:///" + "a" * 107}, "a socket's path is 1 to 107 bytes"),
        ({"VAULT_ADDR": ""}, "VAULT_ADDR is not set"),
        ({"VAULT_ADDR": "http://127.0.0.1:1"}, "cannot connect to 127.0.0.1:1"),
    ],
)
def test_a_failure_of_vault_fails_the_request(hutch, web, change, cause):
    env = {**FakeVault(web).env, **change}
    code = "curl -s -w '%{http_code}' https://api.test"
    lines = net.shell(hutch, code, *web.flags(), LEASED, env=env)
    assert cause in lines[0] and lines[1] == "502" and sent(web) == []


def calls(web, path):
    return sum(seen.path == f"/v1/{path}" for seen in web.seen)


def test_an_empty_variable_leaves_the_token_to_its_file(hutch, web):
    hutch.write(hutch.home / ".vault-token", TOKEN + "\n")
    env = {**FakeVault(web).env, "VAULT_TOKEN": ""}
    net.shell(hutch, "curl -s https://api.test", *web.flags(), LEASED, env=env)
    assert sent(web) == ["Bearer password-1"]


@pytest.mark.parametrize(
    "refusals, reads, status",
    [([412, 429, 503], 4, "200"), ([429] * 9, 5, "502"), ([500], 1, "502")],
)
def test_a_call_is_repeated_only_where_vault_did_nothing(hutch, web, refusals, reads, status):
    vault = FakeVault(web)
    vault.refusals = list(refusals)
    code = net.status("https://api.test")
    assert net.shell(hutch, code, *web.flags(), LEASED, env=vault.env) == [status]
    assert calls(web, "database/creds/reader") == reads and vault.live == set()


def test_a_server_renews_its_token_while_idle_and_after_the_proxy_dies(hutch, web):
    with Server(hutch, LEASED, *web.flags(), env=FakeVault(web).env) as server:
        host.wait_until(lambda: calls(web, "auth/token/renew-self"))
        os.kill(net.proxy_of(server.process), signal.SIGKILL)
        before = calls(web, "auth/token/renew-self")
        host.wait_until(lambda: calls(web, "auth/token/renew-self") > before + 1)


def ask_across(hutch, web, env, *steps):
    """Makes a request, and another after each step, once the secret is due to be checked."""
    code = "while " + net.status("https://api.test") + "read; do :; done"
    with net.talking(hutch, code, *web.flags(), LEASED, env=env) as process:
        statuses = [process.stdout.readline().strip()]
        for step in steps:
            step()
            time.sleep(5.1)
            print(file=process.stdin, flush=True)
            statuses.append(process.stdout.readline().strip())
    return statuses


def test_a_lease_that_ended_early_is_replaced(hutch, web):
    vault = FakeVault(web)
    vault.lookup = (400, "invalid lease")
    ask_across(hutch, web, vault.env, lambda: None)
    assert sent(web) == ["Bearer password-1", "Bearer password-2"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "lookup, issues",
    [(None, [1, 1, 1]), ((500, "down"), [1, 1, 1]), ((403, "permission denied"), [1, 2, 2])],
)
def test_a_lease_is_kept_unless_vault_says_that_it_ended(hutch, web, lookup, issues):
    vault = FakeVault(web)
    vault.lookup = lookup
    ask_across(hutch, web, vault.env, lambda: None, lambda: None)
    assert sent(web) == [f"Bearer password-{issue}" for issue in issues]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_proxy_revokes_its_leases_and_ends_with_the_server(hutch, web, ending):
    vault = FakeVault(web)
    with Server(hutch, LEASED, *web.flags(), env=vault.env) as server:
        code = "curl -s https://api.test"
        assert output_of(server.run(code, server.create(), language="bash")) == "hello\n"
        with stopped(net.proxy_of(server.process)) as has_ended:
            server.process.send_signal(ending)
            server.process.wait(60)
            host.wait_until(has_ended)
    assert vault.live == set()


@contextlib.contextmanager
def daemon(argv, stop=signal.SIGTERM, **options):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(argv, **quiet, **options) as process:
        try:
            yield
        finally:
            process.send_signal(stop)


def psql(port, query):
    command = ["psql", "-h", "127.0.0.1", "-p", str(port), "-U", "admin", "-Atc", query, "postgres"]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


@pytest.fixture
def postgres(web):
    programs = max(Path("/usr/lib/postgresql").glob("*/bin/initdb")).parent
    port = egress.free_port()
    with tempfile.TemporaryDirectory() as data:
        nobody = {"user": "nobody", "cwd": data, "env": {"LANG": "C"}}
        os.chown(data, 65534, 65534)
        initdb = [programs / "initdb", "--no-sync", "--auth=trust", "--username=admin", data]
        subprocess.run(initdb, check=True, capture_output=True, **nobody)
        server = [programs / "postgres", "-D", data, "-p", str(port), "-k", data, "-h", "127.0.0.1"]
        with daemon(server, signal.SIGINT, **nobody):
            host.wait_until(lambda: psql(port, "select 1"))
            yield port


@pytest.mark.slow
def test_psql(hutch, postgres):
    query = "psql -h db.test -U admin -Atc 'select 6 * 7' postgres || echo refused"
    pin = f"--host=db.test:5432=127.0.0.1:{postgres}"
    assert net.shell(hutch, query, pin, "--allow=db.test:5432") == ["42"]
    assert net.shell(hutch, query, pin, "--allow=db.test") == ["refused"]
    assert net.shell(hutch, query, pin) == ["refused"]


@pytest.fixture(scope="session")
def vault_program():
    """Session fixtures come first, so this is fetched before the network is left behind."""
    cache = debian.CACHE / "vault"
    if installed := shutil.which("vault"):
        return installed
    if not (cache / "bin/vault").exists():
        debian.conda_install(cache, "vault")
    return cache / "bin/vault"


@pytest.fixture
def vault(vault_program, web, tmp_path):
    """Calls a Vault in dev mode, and gives None for an error. `env` leads hutch to it."""
    address = f"127.0.0.1:{egress.free_port()}"

    def call(method, path, /, **body):
        request = urllib.request.Request(
            f"http://{address}/v1/{path}",
            json.dumps(body).encode() if body else None,
            {"X-Vault-Token": TOKEN},
            method=method,
        )
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(request) as reply:
                return json.loads(reply.read() or "{}")
        except urllib.error.URLError:
            return None

    call.env = {"VAULT_ADDR": f"http://{address}", "VAULT_TOKEN": TOKEN}
    command = [vault_program, "server", "-dev", f"-dev-listen-address={address}"]
    with daemon([*command, f"-dev-root-token-id={TOKEN}"], env={"HOME": str(tmp_path)}):
        host.wait_until(lambda: call("PUT", "secret/data/ready", data={"a": "b"}))
        yield call


@pytest.fixture
def database(postgres, vault):
    """Has Vault issue leases at database/creds/reader."""
    vault("POST", "sys/mounts/database", type="database")
    vault(
        "POST",
        "database/config/test",
        plugin_name="postgresql-database-plugin",
        connection_url=f"postgresql://admin@127.0.0.1:{postgres}/postgres?sslmode=disable",
        allowed_roles="reader",
    )
    create = """CREATE ROLE "{{name}}" LOGIN PASSWORD '{{password}}'"""
    vault("POST", "database/roles/reader", db_name="test", creation_statements=create)
    vault("PUT", "sys/policy/reader", policy=READER)


@pytest.mark.slow
@pytest.mark.boundary
@pytest.mark.timeout(600)
def test_a_real_lease_is_gone_after_teardown(hutch, web, postgres, vault, database):
    roles = "select rolname from pg_roles where rolname like 'v-%'"

    code = "curl -s https://api.test/echo; echo; read"
    with net.talking(hutch, code, *web.flags(), LEASED, USER, env=vault.env) as process:
        echoed = process.stdout.readline()
        (issued,) = net.records(hutch, "lease")
        assert vault("PUT", "sys/leases/lookup", lease_id=issued["lease"])
        assert [psql(postgres, roles)] == sent(web, "X-User")
        assert process.communicate("\n") == ("", "")
    assert vault("PUT", "sys/leases/lookup", lease_id=issued["lease"]) is None
    assert psql(postgres, roles) == ""
    password = sent(web)[0].split()[1]
    log = (hutch.state / "audit.jsonl").read_text()
    assert password not in echoed + log and TOKEN not in log


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_both_versions_of_the_real_kv_engine(hutch, web, vault):
    vault("PUT", "secret/data/api", data={"key": "from-version-2"})
    vault("POST", "sys/mounts/old", type="kv")
    vault("PUT", "old/api", key="from-version-1")
    hutch.write(hutch.home / ".vault-token", TOKEN + "\n")
    lines = net.shell(
        hutch,
        "for h in api other index sub.api; do curl -s https://$h.test; done",
        *web.flags(),
        "--credential=api.test=vault:secret/data/api#key",
        "--credential=other.test=vault:old/api#key",
        "--credential=index.test=vault:secret/api#key",
        "--credential=sub.api.test=vault:old/api#absent",
        env={"VAULT_ADDR": vault.env["VAULT_ADDR"]},
    )
    assert sent(web) == ["Bearer from-version-2", "Bearer from-version-1"]
    assert "has data/ in it" in lines[2] and 'no string field "absent"' in lines[3]


def new_token(vault, **settings):
    return vault("POST", "auth/token/create", policies=["reader"], **settings)["auth"][
        "client_token"
    ]


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_a_real_version_of_a_secret_behind_a_real_quota(hutch, web, vault):
    for value in ("first", "second"):
        vault("PUT", "secret/data/api", data={"key": value})
    vault("PUT", "sys/quotas/rate-limit/few", path="secret/", rate=1, interval="2s")
    net.shell(
        hutch,
        "curl -s https://api.test https://other.test",
        *web.flags(),
        "--credential=api.test=vault:secret/data/api?version=1#key",
        "--credential=other.test=vault:secret/data/api#key",
        env=vault.env,
    )
    assert sent(web) == ["Bearer first", "Bearer second"]


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_a_real_token_outlives_its_ttl(hutch, web, vault):
    vault("PUT", "sys/policy/reader", policy=READER)
    kept, control = (new_token(vault, ttl="10s") for _ in range(2))
    code = "sleep 15; curl -s https://api.test"
    flags = [*web.flags(), "--credential=api.test=vault:secret/data/ready#a"]
    assert net.shell(hutch, code, *flags, env={**vault.env, "VAULT_TOKEN": kept}) == ["hello"]
    assert vault("POST", "auth/token/lookup", token=control) is None


@pytest.mark.slow
@pytest.mark.boundary
@pytest.mark.timeout(600)
def test_a_real_secret_is_not_sent_once_its_token_is_revoked(hutch, web, vault, database):
    token = new_token(vault)
    steps = [lambda: None, lambda: vault("POST", "auth/token/revoke", token=token)]
    env = {**vault.env, "VAULT_TOKEN": token}
    assert ask_across(hutch, web, env, *steps) == ["200", "200", "502"]
    assert len(sent(web)) == 2 and len(set(sent(web))) == 1


@pytest.fixture
def vault_proxy(vault_program, vault, database, tmp_path):
    """The address of a Vault Proxy that logs in by itself, caches, and listens on a Unix socket."""
    (tmp_path / "token").write_text(new_token(vault))
    login = {"type": "token_file", "config": {"token_file_path": str(tmp_path / "token")}}
    with tempfile.TemporaryDirectory() as folder:
        config = {
            "vault": {"address": vault.env["VAULT_ADDR"]},
            "auto_auth": {"method": [login]},
            "api_proxy": {"use_auto_auth_token": True},
            "cache": {},
            "listener": [{"unix": {"address": f"{folder}/socket", "tls_disable": True}}],
        }
        (tmp_path / "proxy.json").write_text(json.dumps(config))
        ask = ["curl", "-fs", "--unix-socket", f"{folder}/socket", "localhost/v1/secret/data/ready"]
        with daemon(
            [vault_program, "proxy", f"-config={tmp_path}/proxy.json"], env={"HOME": folder}
        ):
            host.wait_until(lambda: subprocess.run(ask, capture_output=True).returncode == 0)
            yield f"unix://{folder}/socket"


@pytest.mark.slow
@pytest.mark.boundary
@pytest.mark.timeout(600)
def test_a_real_vault_proxy_gives_each_sandbox_its_own_lease(hutch, web, postgres, vault_proxy):
    flags, env = [*web.flags(), LEASED], {"VAULT_ADDR": vault_proxy}
    with net.talking(hutch, "curl -s https://api.test; read", *flags, env=env) as first:
        assert first.stdout.readline() == "hello\n"
        assert net.shell(hutch, "curl -s https://api.test", *flags, env=env) == ["hello"]
        assert first.communicate("\n") == ("", "")
    assert len(set(sent(web))) == 2
    assert psql(postgres, "select count(*) from pg_roles where rolname like 'v-%'") == "0"
