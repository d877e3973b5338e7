from datetime import datetime, timedelta, timezone

import e2b
import pytest
from e2b import Sandbox, SandboxQuery, SandboxState
from support.host import wait_until


def ids(**options):
    pages, found = Sandbox.list(**options), []
    while pages.has_next:
        found += [info.sandbox_id for info in pages.next_items()]
    return found


def life_of(sandbox):
    """Its timeout, and the time that it took to start."""
    info = sandbox.get_info()
    return (info.end_at - info.started_at).total_seconds()


def test_create_info_kill():
    sandbox = Sandbox.create(timeout=500, metadata={"job": "7"}, envs={"A": "b"}, memory_mb=256)
    info = sandbox.get_info()
    assert (info.sandbox_id, info.template_id) == (sandbox.sandbox_id, "base")
    assert (info.metadata, info.state, info.memory_mb) == ({"job": "7"}, SandboxState.RUNNING, 256)
    assert 500 <= life_of(sandbox) < 530
    assert sandbox.commands.run("echo $A $E2B_SANDBOX_ID").stdout == f"b {sandbox.sandbox_id}\n"
    assert sandbox.is_running()
    assert sandbox.kill() is True
    assert not sandbox.is_running()
    assert sandbox.kill() is False
    with pytest.raises(e2b.SandboxNotFoundException):
        sandbox.get_info()
    with pytest.raises(e2b.SandboxNotRunningException):
        sandbox.commands.run("true")
    with pytest.raises(e2b.SandboxNotRunningException):
        sandbox.files.read("a")


def test_connect_shares_the_sandbox_and_never_shortens_its_life(sandbox):
    life = life_of(sandbox)
    assert 300 <= life < 330
    sandbox.files.write("note", "kept")
    assert Sandbox.connect(sandbox.sandbox_id, timeout=10).files.read("note") == "kept"
    assert life_of(sandbox) == life
    Sandbox.connect(sandbox.sandbox_id, timeout=1000)
    assert life_of(sandbox) >= 1000


def test_the_timeout_ends_it_even_while_it_works(sandbox):
    command = sandbox.commands.run("sleep 600", background=True, timeout=0)
    sandbox.set_timeout(1)
    with pytest.raises(e2b.SandboxNotRunningException):
        command.wait()
    wait_until(lambda: not sandbox.is_running())


def test_list_filters_and_pages():
    odd = {"a b&c": "50% = é+"}
    made = [Sandbox.create(metadata={"set": "x", **(odd if n == 1 else {})}) for n in range(3)]
    oldest_first = [each.sandbox_id for each in made]
    query = SandboxQuery(metadata={"set": "x"})
    assert ids(query=query, limit=2) == oldest_first[::-1]
    assert ids(query=query, limit=1, order="asc") == oldest_first
    assert ids(query=SandboxQuery(metadata=odd)) == [oldest_first[1]]
    assert ids(query=SandboxQuery(state=[SandboxState.PAUSED])) == []
    assert ids(query=SandboxQuery(template="code-interpreter-v1")) == []
    now = datetime.now(timezone.utc)
    assert ids(query=SandboxQuery(started_after=now + timedelta(hours=1))) == []
    assert len(ids(query=SandboxQuery(started_after=now - timedelta(hours=1)))) == 3
    for each in made:
        each.kill()
    assert ids(query=query) == []


def test_a_repeated_create_makes_one_sandbox():
    with Sandbox.create(idempotency_key="once") as first:
        assert Sandbox.create(idempotency_key="once").sandbox_id == first.sandbox_id
        with Sandbox.create(idempotency_key="once", api_key="other-token") as theirs:
            assert theirs.sandbox_id != first.sandbox_id


def test_keys(sandbox):
    with pytest.raises(e2b.AuthenticationException):
        Sandbox.create(api_key="wrong")
    assert ids(api_key="other-token") == []
    assert Sandbox.kill(sandbox.sandbox_id, api_key="other-token") is False
    with pytest.raises(e2b.SandboxNotFoundException):
        Sandbox.connect(sandbox.sandbox_id, api_key="other-token")
    assert sandbox.is_running()


def test_what_is_not_offered_says_so(sandbox):
    attempts = {
        "tags on snapshots": lambda: sandbox.create_snapshot(name="a:b"),
        "root .*hutch serve --writable-root": lambda: sandbox.commands.run("id", user="root"),
        "root or": lambda: sandbox.files.read("/etc/passwd", user="root"),
    }
    for feature, attempt in attempts.items():
        with pytest.raises(e2b.SandboxException, match=f"hutch does not offer {feature}"):
            attempt()
    with pytest.raises(e2b.SandboxException, match='no template or snapshot "mine"'):
        Sandbox.create("mine")
    with pytest.raises(e2b.BuildException, match='"builds" would allow them'):
        e2b.Template.build(e2b.Template().from_base_image(), "mine")


def test_asking_for_more_than_the_server_gives():
    with pytest.raises(e2b.SandboxException, match="max.memory_mb"):
        Sandbox.create(memory_mb=8192)
    with pytest.raises(e2b.SandboxException, match="max_ttl_s"):
        Sandbox.create(timeout=10**6)
