"""Allowing a host while the code runs."""

import pytest
from support import net
from support.server import Server
from support.terminal import Terminal

BOTH = net.status("https://api.test/") + net.status("https://other.test/")


@pytest.fixture
def server(hutch, web):
    pins = {name: to for name, to in web.pins().items() if name.endswith(":443")}
    network = {**web.network("api.test", "other.test"), "hosts": pins}
    config = {"policy": {"network": network}, "max": {"network": {"allow": ["*.test"]}}}
    with Server(hutch, config=config) as running:
        yield running


@pytest.mark.parametrize("at_first", [[], ["other.test"]])
def test_a_running_sandbox_gains_and_loses_a_host(hutch, server, at_first):
    box = server.create(policy={"network": {"allow": at_first}})
    other = "200" if at_first else "000"

    def statuses():
        return server.run(BOTH, box, language="bash")["stdout"].split()

    def allow(name):
        return hutch("sandbox", "allow", box, name, env=server.env)

    assert statuses() == ["000", other]
    assert "max.network.allow" in allow("example.org").stderr
    assert allow("api.test").returncode == 0
    assert statuses() == ["200", other]
    path = f"/v1/sandboxes/{box}"
    assert (
        "only network.allow"
        in server.request("PATCH", path, {"policy": {"cpus": 1}}).json["detail"]
    )
    server.request("PATCH", path, {"policy": {"network": {"allow": []}}}).expect(200)
    assert statuses() == ["000", "000"]
    changed = [each for each in hutch.audit() if each["type"] == "network_rules"]
    assert len(changed) == 2 and "api.test" in str(changed[0])


def test_ask(hutch, web):
    script = "exec >/tmp/out; " + BOTH + BOTH + "echo $(cat /tmp/out) >&2"
    with Terminal(hutch, "run", "-l", "bash", "--ask", *web.flags(), "-c", script) as terminal:
        terminal.expect("reach api.test?")
        terminal.type("y\n")
        terminal.expect("reach other.test?")
        terminal.type("\n")
        terminal.expect("200 000 200 000")
        assert terminal.process.wait(60) == 0
    assert len(web.seen) == 2


def test_ask_needs_a_terminal(hutch):
    done = hutch("run", "--ask", "-c", "print('ran')", start_new_session=True)
    assert (done.returncode, done.stdout) == (125, "") and "needs a terminal" in done.stderr
