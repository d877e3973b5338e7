"""Pools of long-lived sandboxes, and pools that follow demand."""

import contextlib
import os
import signal

from support import host, leftovers
from support.hutch import output_of
from support.pools import Pooled
from support.server import TOKEN, Server
from support.snapshots import Box

PYTHONS = "grep -l python /proc/[0-9]*/comm | wc -l"


def hits(server):
    return sum(value for name, value in server.metrics().items() if "pool_hits" in name)


def take(server, **body):
    server.wait_until_ready()
    before = hits(server)
    box = Box(server, **body)
    assert hits(server) == before + 1
    return box


def test_each_is_used_once_and_has_its_interpreter_started(any_hutch):
    with Pooled(any_hutch, long_lived=True, min=1, max=1) as server:
        for _ in range(2):
            box = take(server, metadata={"a": "b"})
            assert box.info()["metadata"] == {"a": "b"}
            seen = box(
                "import os; os.getpid(), 'x' in dir(), os.listdir(), os.environ['SANDBOX_ID']"
            )
            assert seen == repr((2, False, [], box.id))
            box("x = open('f', 'w')")
            assert box.fork()[0]("x.name") == "'f'"
        assert server.run("1")["status"] == "success" and server.notices() == []
    assert [each["type"] for each in any_hutch.audit() if each["id"] == box.id][0] == "sandbox"


def test_a_command_that_comes_first_finds_no_interpreter(hutch):
    with Pooled(hutch, long_lived=True, min=1, max=1) as server:
        box = take(server)
        host.wait_until(lambda: box.sh(PYTHONS) == "0\n")
        assert box("import os; os.getpid() > 2") == "True"
        assert box.sh(PYTHONS) == "1\n"


def test_any_other_policy_starts_cold(hutch):
    with Pooled(hutch, long_lived=True, min=1, max=1) as server:
        server.wait_until_ready()
        for policy in {"env": {"A": "1"}}, {"timeout_s": 7}, {"memory_mb": 99}:
            shown = Box(server, policy=policy).info()["policy"]
            assert all(shown[key] != take(server).info()["policy"][key] for key in policy)
        assert hits(server) == 3


def test_what_keeps_being_asked_for_becomes_warm(hutch):
    def e2b():
        key = {"X-API-Key": TOKEN}
        made = server.request("POST", "/v2/sandboxes", {"templateID": "base"}, key).expect(201)
        return server.run("print(1)", made["sandboxID"])

    asks = [
        lambda: server.run("console.log(1)", language="javascript"),
        lambda: server.run("print(1)", policy={"memory_mb": 99, "timeout_s": 9, "env": {"A": "1"}}),
        lambda: Box(server).run("print(1)"),
        e2b,
    ]
    with Server(hutch, config={"memory_mb": 1 << 20}) as server:
        for ask in asks:
            before = hits(server)
            for _ in range(3):
                assert output_of(ask()) == "1\n" and hits(server) == before
            host.wait_until(lambda: output_of(ask()) == "1\n" and hits(server) > before)  # noqa: B023
        for _ in range(4):
            server.run("1", policy={"memory_mb": 98})
        assert sum("pool_hits" in name for name in server.metrics()) == 1 + 4


def test_none_follows_demand_where_pools_are_listed(hutch):
    with Server(hutch, config={"pools": []}) as server:
        for _ in range(4):
            server.run("1")
        assert not any("pool_hits" in name for name in server.metrics())


def test_one_that_is_killed_as_it_waits_is_replaced(hutch):
    with Pooled(hutch, long_lived=True, min=1, max=1) as server:
        server.wait_until_ready()
        for child in leftovers.children_of(server.process.pid):
            with contextlib.suppress(ProcessLookupError):
                os.kill(child, signal.SIGKILL)
        host.wait_until(lambda: server.stat("failures_total") > 0)
        assert take(server)("6 * 7") == "42"


def test_no_pool_starts_python_with_a_requests_settings(hutch):
    with Server(hutch) as server:
        for name, pools in ("PYTHONWARNINGS", 1), ("OTHER", 2):
            for _ in range(4):
                Box(server, policy={"env": {name: "ignore"}}).delete()
            assert sum("pool_hits" in each for each in server.metrics()) == pools


def test_no_pool_follows_demand_for_a_policy_with_a_credential(hutch):
    for flags, pools in (["--allow=api.test"], 2), (["--credential=api.test=env:KEY"], 1):
        with Server(hutch, *flags, env={"KEY": "a-secret-of-the-operators"}) as server:
            for _ in range(4):
                Box(server).delete()
            assert sum("pool_hits" in each for each in server.metrics()) == pools
