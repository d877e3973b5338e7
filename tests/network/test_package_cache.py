"""The package cache: its bound, its stored format, and its work staying off the event loop."""

import concurrent.futures
import os
import signal
import subprocess

import pytest
from support import host, indexes, net, package_cache
from support.hutch import output_of
from support.server import Server


@pytest.fixture
def index(web):
    """Any two of a, b, c and d fit in 1 MB, and no three."""
    served = indexes.Indexes(web)
    for name, size in {**dict.fromkeys("abcd", 400_000), "huge": 2_000_000}.items():
        served.add_wheel(name, {f"{name}.py": f"NAME = '{name}'", "ballast": bytes(size)})
    return served


def flags(web, name):
    return [*web.flags(), *indexes.FLAGS, "--package-cache=1", f"--package={name}"]


def use(hutch, web, name):
    return hutch.python(f"import {name}; print({name}.NAME)", *flags(web, name))


def cached(hutch):
    """The module of each entry, and the name of anything else that is there."""
    return sorted(
        next((path.stem for path in entry.glob("files/*.py")), entry.name)
        for entry in package_cache.folder(hutch).iterdir()
    )


def serve(hutch, web):
    policy = {"network": web.network(), "index": {"pypi": indexes.PYPI, "cache_mb": 1}}
    return Server(hutch, config={"pools": [], "policy": policy, "max": {"packages": ["*"]}})


def test_the_least_recently_used_entry_is_evicted(user_hutch, web, index):
    for name in "abac":
        assert output_of(use(user_hutch, web, name)) == f"{name}\n"
    assert cached(user_hutch) == ["a", "c"]

    hint = use(user_hutch, web, "huge")["hint"]
    assert "cannot install huge: they take 2.0 MB" in hint and "--package-cache" in hint
    assert cached(user_hutch) == ["a", "c"], "nothing is evicted for what cannot fit"


def test_an_entry_stays_while_a_sandbox_of_any_process_uses_it(hutch, web, index):
    script = "echo ready; read; cat /opt/hutch/packages/a.py"
    with net.talking(hutch, script, *flags(web, "a")) as first, serve(hutch, web) as server:
        assert first.stdout.readline() == "ready\n"
        assert output_of(use(hutch, web, "b")) == "b\n"
        sandbox = server.create(packages=["c"])
        host.wait_until(lambda: cached(hutch) == ["a", "c"])

        assert "running sandboxes use 0.8 MB" in use(hutch, web, "d")["hint"]
        assert output_of(server.run("import c; print(c.NAME)", sandbox)) == "c\n"
        assert first.communicate("\n")[0] == "NAME = 'a'"
        assert output_of(use(hutch, web, "d")) == "d\n"
        assert cached(hutch) == ["c", "d"]


def test_a_request_cannot_shrink_the_cache(server):
    reply = server.request("POST", "/v1/run", {"code": "1", "policy": {"index": {"cache_mb": 1}}})
    assert "policy.index.cache_mb" in reply.expect(403)["detail"]


@pytest.mark.slow
@pytest.mark.boundary
def test_the_event_loop_never_lists_writes_or_removes_an_entry(hutch, web, index):
    calls = ["getdents64", "mkdirat", "write", "unlinkat"]
    log = hutch.top / "calls"
    with serve(hutch, web) as server:
        loop = server.process.pid
        sandbox = server.create()
        # Children are let go when they start a program, so only the server's threads stay traced.
        trace = ["strace", "-f", "-y", "--detach-on=execve", f"--trace={','.join(calls)}"]
        with subprocess.Popen([*trace, "-o", log, f"-p{loop}"], stderr=subprocess.PIPE) as tracer:
            try:
                assert b"attached" in tracer.stderr.readline()
                for name in "abc":
                    code = f"import {name}; print({name}.NAME)"
                    assert output_of(server.run(code, sandbox, packages=[name])) == f"{name}\n"
                host.wait_until(lambda: cached(hutch) == ["b", "c"])
            finally:
                tracer.send_signal(signal.SIGINT)
                tracer.communicate()
        # What the sandbox has already needs no entry.
        asked = len(web.seen)
        assert output_of(server.run("print(a.NAME)", sandbox, packages=["a"])) == "a\n"
        assert len(web.seen) == asked
    lines = [line.split(None, 1) for line in log.read_text().splitlines() if "packages-1" in line]
    assert [call for thread, call in lines if int(thread) == loop] == []
    assert {call.split("(")[0] for _, call in lines} >= set(calls)


def test_a_stalled_cache_holds_up_only_those_who_need_it(hutch, web, index):
    stall = hutch.mkdir(package_cache.folder(hutch) / "stalled") / "size"
    hutch.state.chmod(0o700)
    os.mkfifo(stall)
    with serve(hutch, web) as server, concurrent.futures.ThreadPoolExecutor() as pool:
        waiting = pool.submit(server.run, "import a; print(a.NAME)", packages=["a"])
        with stall.open("w"):  # which returns once the server reads it
            assert output_of(server.run("print(1)")) == "1\n"
            assert not waiting.done()
        assert output_of(waiting.result()) == "a\n"


def test_what_a_crash_or_a_hand_left_behind_is_cleared(hutch, web, index):
    assert output_of(use(hutch, web, "a")) == "a\n"
    (entry,) = package_cache.folder(hutch).iterdir()
    (entry / "files").rename(hutch.mkdir(entry.parent / "partial-1") / "files")
    hutch.write(entry.parent / "evicted-1/size", "1")
    assert output_of(use(hutch, web, "a")) == "a\n"
    assert list(entry.parent.iterdir()) == [entry]


def test_entries_of_format_1_open_whole_with_no_index(hutch, web):
    pip = package_cache.add_stored(hutch, web, "pip", "pip:demo", "/usr/bin/python3")
    before = package_cache.contents(pip)
    node = package_cache.system_node()
    npm = package_cache.contents(package_cache.add_stored(hutch, web, "npm", "npm:plain", node))
    flags = [*package_cache.flags(web), "--package=pip:demo", "--package=npm:plain"]
    for _ in range(2):
        assert net.shell(hutch, "demo; plain", *flags) == ["from pip", "from npm"]
    assert web.seen == [] and pip.exists()
    (moved,) = set(pip.parent.iterdir()) - {pip}
    assert (package_cache.contents(pip), package_cache.contents(moved)) == (before, npm)
    assert [start["who"] for start in net.records(hutch, "start")] == ["cli", "cli"]
