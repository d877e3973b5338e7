"""Timeouts on a busy machine, and CPU time."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.hutch import output_of
from support.server import Server

BURN = "import time\nwhile time.process_time() < {}: pass\nprint('done')"
CROWD = 12


@pytest.fixture
def on_one_cpu():
    """For subprocess, so that a few runs make a crowd on any machine."""
    return {"preexec_fn": lambda: os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})}


def test_neighbours_do_not_decide_a_verdict(hutch, on_one_cpu):
    codes = [BURN.format(0.2)] * CROWD + ["while True: pass", "import time; time.sleep(60)"]
    with Server(hutch, **on_one_cpu) as server, ThreadPoolExecutor(2 * len(codes)) as threads:

        def run(code, **policy):
            return threads.submit(server.run, code, policy={"timeout_s": 0.8, **policy})

        box = server.create()
        output_of(server.run("import time", sandbox=box))
        fair = [run(code) for code in codes]
        strict = run(BURN.format(0.2), fair_timeout=False)
        cell = threads.submit(server.run, BURN.format(0.25), box, policy={"timeout_s": 0.8})
    *burners, looper, sleeper = [each.result() for each in fair]
    assert [output_of(each) for each in [*burners, cell.result()]] == ["done\n"] * (CROWD + 1)
    assert max(each["duration_ms"] for each in burners) > 800
    assert strict.result()["status"] == looper["status"] == sleeper["status"] == "timeout"
    assert looper["cpu_ms"] < 2000


def test_a_request_cannot_undo_a_strict_timeout(hutch):
    with Server(hutch, "--no-fair-timeout", config={"pools": []}) as server:
        body = {"code": "1", "policy": {"fair_timeout": True}}
        assert "max.fair_timeout" in server.request("POST", "/v1/run", body).expect(403)["detail"]


def test_cpu_time_ends_a_loop_but_not_a_sleep(any_hutch):
    result = any_hutch.bash("echo begun; while :; do :; done & wait", "--cpu-time", "150ms")
    assert (result["status"], result["limit"], result["exit_code"]) == ("timeout", "cpu", 124)
    assert result["stdout"] == "begun\n" and "--cpu-time" in result["hint"]
    assert output_of(any_hutch.bash("sleep 0.3; echo ok", "--cpu-time", "150ms")) == "ok\n"


def test_a_run_that_ends_between_two_checks_is_judged_by_its_cpu_time(server):
    box = server.create()
    output_of(server.run("import time", sandbox=box))
    # A late run is interrupted, and may lose its interpreter, so the code has its own import.
    code = "import time\nend = time.process_time() + 0.004\nwhile time.process_time() < end: pass"
    assert server.run(code, box, policy={"cpu_s": 0.001})["limit"] == "cpu"
    assert server.run(code, box, policy={"cpu_s": 5})["status"] == "success"


def test_cpu_time_is_each_calls_own_and_keeps_the_variables(server):
    box = server.create()
    output_of(server.run("x = 42\n" + BURN.format(0.3), box))
    assert server.run("while True: pass", box, policy={"cpu_s": 0.2})["limit"] == "cpu"
    assert output_of(server.run("print(x)", box, policy={"cpu_s": 0.2})) == "42\n"


def test_a_servers_cpu_time_bounds_requests(hutch):
    with Server(hutch, "--cpu-time", "2", config={"pools": []}) as server:
        for asked in (3, None):
            body = {"code": "1", "policy": {"cpu_s": asked}}
            assert "max.cpu_s" in server.request("POST", "/v1/run", body).expect(403)["detail"]


def test_a_background_process_is_not_charged_for_other_calls(server):
    box = server.create(policy={"cpu_s": 0.05})
    processes = f"/v1/sandboxes/{box}/processes"
    started = server.request("POST", processes, {"command": ["sleep", "60"]}).expect(201)
    output_of(server.run(BURN.format(0.3), box, policy={"cpu_s": None}))
    assert server.request("GET", f"{processes}/{started['id']}").expect(200)["running"]
