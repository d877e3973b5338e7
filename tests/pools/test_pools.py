"""How pools fill, grow, shrink, fail and recover."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import host
from support.hutch import output_of
from support.pools import Pooled
from support.server import Server, finish

HANGS_ON_A_SIGNAL = """import ctypes, signal
libc = ctypes.CDLL(None)
libc.signal(signal.SIGUSR1, libc.pause)"""


def test_a_python_pool_is_on_by_default(hutch):
    with Server(hutch) as server:
        server.wait_for_metric('hutch_pool_ready{pool="0",language="python"}', 2)
        assert output_of(server.run("print(1)")) == "1\n"
        assert server.metrics()['hutch_pool_hits_total{pool="0",language="python"}'] == 1


def test_it_grows_with_demand_and_shrinks_when_idle(hutch):
    with Pooled(hutch, min=0, max=3, idle_ttl_s=1) as server:
        assert output_of(server.run("print(1)")) == "1\n"
        host.wait_until(lambda: server.run("1") and server.stat("target") > 0)
        host.wait_until(lambda: server.stat("target") == server.stat("ready") == 0)
        assert server.stat("expired_total") > 0


def test_an_idle_sandbox_is_replaced(hutch):
    with Pooled(hutch, min=1, idle_ttl_s=0.3) as server:
        host.wait_until(lambda: server.stat("expired_total") >= 2)
        assert output_of(server.hit("print(1)")) == "1\n"


def test_forks_draw_different_numbers_and_share_nothing(any_hutch):
    code = """import os, random, ssl, numpy
print(random.random(), numpy.random.rand(), ssl.RAND_bytes(8).hex())
print(hasattr(numpy, "mark"), os.listdir("/tmp"), [p for p in os.listdir("/proc") if p.isdigit()])
numpy.mark = open("/tmp/mark", "w")"""
    with Pooled(any_hutch, preload=["random", "ssl", "numpy", "numpy.random"]) as server:
        server.wait_until_ready()
        with ThreadPoolExecutor() as threads:
            results = list(threads.map(server.run, [code + "\nimport time; time.sleep(.3)"] * 2))
        assert (len(server.templates()), server.notices()) == (1, [])
        assert server.stat("hits_total") + server.stat("misses_total") == 2
    (first, seen), (second, seen_too) = (output_of(each).splitlines() for each in results)
    assert not set(first.split()) & set(second.split())
    assert seen == seen_too == "False [] ['3']"


def test_a_template_that_dies_fails_no_request(any_hutch):
    with Pooled(any_hutch) as server, ThreadPoolExecutor(4) as threads:
        killed = set()
        for _ in range(3):
            (template,) = host.wait_until(lambda: set(server.templates()) - killed)
            server.hit("1")
            codes = [f"import time; time.sleep(0.02); print({n})" for n in range(12)]
            runs = [threads.submit(server.run, code) for code in codes]
            runs[1].result()
            os.kill(template, signal.SIGKILL)
            killed.add(template)
            assert [output_of(run.result()) for run in runs] == [f"{n}\n" for n in range(12)]


def test_a_stopped_template_is_replaced_and_runs_start_cold(any_hutch):
    with Pooled(any_hutch, min=1) as server:
        server.wait_until_ready()
        (template,) = server.templates()
        os.kill(template, signal.SIGSTOP)
        for n in range(4):
            connection = server.send("POST", "/v1/run", {"code": f"print({n})"})
            connection.sock.settimeout(30)
            assert output_of(finish(connection).expect(200)) == f"{n}\n"
        host.wait_until(lambda: server.templates() not in ([], [template]))
        assert output_of(server.hit("print(1)")) == "1\n"


def test_a_template_that_hangs_is_replaced_and_the_run_starts_cold(hutch):
    hutch.write("lib/hangs.py", HANGS_ON_A_SIGNAL)
    flags = ("--mount", "lib:/lib2", "--env", "PYTHONPATH=/lib2")
    with Pooled(hutch, *flags, preload=["hangs"], min=1, max=1) as server:
        server.wait_until_ready()
        (template,) = server.templates()
        os.kill(template, signal.SIGUSR1)
        for n in range(2):
            connection = server.send("POST", "/v1/run", {"code": f"print({n})"})
            connection.sock.settimeout(30)
            assert output_of(finish(connection).expect(200)) == f"{n}\n"
        host.wait_until(lambda: server.templates() not in ([], [template]))


def test_nothing_outlives_a_killed_server(hutch):
    with Pooled(hutch) as server:
        server.wait_until_ready()
        (template,) = server.templates()
        server.process.kill()
        server.process.wait()
        host.wait_until(lambda: template not in host.processes_with("python"))


@pytest.mark.slow
def test_a_template_is_recycled(release_hutch):
    with Pooled(release_hutch) as server, ThreadPoolExecutor(4) as threads:
        server.wait_until_ready()
        first = server.templates()
        assert {output_of(each) for each in threads.map(server.run, ["print(1)"] * 1010)} == {"1\n"}
        host.wait_until(lambda: server.run("1") and first[0] not in server.templates())
        assert server.stat("failures_total") == 0


@pytest.mark.parametrize(
    ("module", "cause"),
    [
        ("import mmap; m = mmap.mmap(-1, 4096)", "shared memory"),
        ("f = open('/etc/passwd')", "file open"),
        ("import threading as t; t.Thread(target=t.Event().wait, daemon=True).start()", "thread"),
    ],
)
def test_what_cannot_be_forked_is_started_ahead(hutch, module, cause):
    hutch.write("lib/awkward.py", module)
    flags = ("--mount", "lib:/lib2", "--env", "PYTHONPATH=/lib2")
    with Pooled(hutch, *flags, preload=["awkward"], min=1) as server:
        assert output_of(server.hit("import sys; print('awkward' in sys.modules)")) == "True\n"
        (notice,) = server.notices()
        assert "cannot fork" in notice and cause in notice


def test_a_preload_that_fails_is_reported_and_runs_start_cold(hutch):
    with Pooled(hutch, preload=["no_such_module"]) as server:
        host.wait_until(lambda: any("cannot fill" in each for each in server.notices()))
        assert "No module named 'no_such_module'" in server.notices()[-1]
        assert output_of(server.run("print(1)")) == "1\n"


def test_a_writable_mount_turns_the_pool_off(hutch):
    hutch.mkdir("data")
    with Pooled(hutch, "--mount", "data:/data:rw") as server:
        assert output_of(server.run("print(1)")) == "1\n"
        assert "writable mount" in server.notices()[0]


def test_a_pool_can_be_for_a_narrower_policy(hutch):
    with Pooled(hutch, policy={"memory_mb": 64}) as server:
        assert server.hit("b'x' * (100 << 20)", policy={"memory_mb": 64})["limit"] == "memory"
        assert server.run("b'x' * (100 << 20)")["status"] == "success"


@pytest.mark.parametrize(
    ("pool", "cause"),
    [
        ({"preloads": []}, 'did you mean "preload"'),
        ({"language": "cobol"}, "unknown language"),
        ({"min": 5, "max": 2}, "at least min"),
        ({"idle_ttl_s": "1"}, "idle_ttl_s"),
        ({"language": "c", "preload": ["x"]}, "no interpreter"),
        ({"policy": {"memory_mb": -1}}, "memory_mb"),
    ],
)
def test_bad_settings_are_explained(hutch, pool, cause):
    config = hutch.write("config.json", json.dumps({"pools": [pool]}))
    done = hutch("serve", "--listen", "127.0.0.1:0", "--config", config)
    assert done.returncode == 125
    assert "pools[0]" in done.stderr and cause in done.stderr


def test_a_bad_pool_stops_the_start(hutch):
    config = hutch.write("c.json", '{"pools": [{"language": "cobol"}]}')
    done = hutch("serve", "--listen", "127.0.0.1:0", "--config", config, timeout=60)
    assert done.returncode == 125 and "cobol" in done.stderr
