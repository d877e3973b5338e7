"""A server that admits by memory in use, in a cgroup with less memory than it promises."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import cgroups, host
from support.hutch import output_of
from support.server import Server

LIMIT_MB = 512
# Slowly, so that it is the server that acts and not the kernel, however busy the machine is.
GROW = """
import time
with open("/tmp/fill", "ab", 0) as file:
    for _ in range({} // 4):
        file.write(b"x" * (4 << 20))
        time.sleep(0.01)
"""
ROOMY = {"memory_mb": 2048, "disk_mb": 1024}


@pytest.fixture
def small_server(root_hutch, release_hutch):
    own = cgroups.folders_of(os.getpid())["memory"]
    if not (own / "memory.limit_in_bytes").exists():
        pytest.skip("needs cgroup v1, where a cgroup with processes can have a child with a limit")
    cgroup = own / f"small-{os.getpid()}"
    cgroup.mkdir()
    (cgroup / "memory.limit_in_bytes").write_text(str(LIMIT_MB << 20))
    config = {"admit": "use", "policy": ROOMY, "pools": []}
    try:
        enter = {"preexec_fn": lambda: (cgroup / "tasks").write_text("0")}
        with Server(release_hutch, config=config, **enter) as server:
            yield server
    finally:
        host.wait_until(lambda: not (cgroup / "tasks").read_text())
        cgroup.rmdir()


def test_running_out_ends_the_largest_sandbox_alone(small_server):
    small, large = small_server.create(), small_server.create()
    output_of(small_server.run("x = 42" + GROW.format(60), small))
    for sandbox in (large, None):
        result = small_server.run(GROW.format(800), sandbox)
        assert (result["status"], result["limit"]) == ("resource_exceeded", "memory")
        assert "held the most" in result["hint"]
    assert output_of(small_server.run("print(x)", small)) == "42\n"
    small_server.request("GET", f"/v1/sandboxes/{large}").expect(404)


def test_a_new_sandbox_waits_for_memory(small_server):
    full, new = small_server.create(), small_server.create()
    output_of(small_server.run(GROW.format(350), full))
    refusal = small_server.request("POST", f"/v1/sandboxes/{new}/run", {"code": "1"}).expect(429)
    assert "no memory to spare" in refusal["detail"]
    assert output_of(small_server.run("print(1)")) == "1\n"
    free = "import os\nwhile not os.path.exists('go'): time.sleep(0.02)\nos.remove('/tmp/fill')\n"
    with ThreadPoolExecutor() as threads:
        threads.submit(small_server.run, free + "time.sleep(60)", full)
        small_server.wait_for_metric("hutch_runs_active", 1)
        waiting = threads.submit(small_server.run, "print(2)", new)
        small_server.wait_for_metric("hutch_runs_queued", 1)
        small_server.request("PUT", f"/v1/sandboxes/{full}/files/go", b"")
        assert output_of(waiting.result()) == "2\n"
        small_server.request("DELETE", f"/v1/sandboxes/{full}")


def test_another_way_to_admit_is_refused(hutch):
    done = hutch("serve", "--config", hutch.write("config.json", '{"admit": "all"}'))
    assert done.returncode != 0 and '"promise" or "use"' in done.stderr
