"""Code cells through E2B's own packages, each in a network namespace that holds only the server."""

import subprocess
import sys
from pathlib import Path

import pytest
from support import host, snapshots
from support.e2b import Box
from support.server import TOKEN, Server

HERE = Path(__file__).parent


@pytest.fixture
def client(own_network, hutch):
    """Runs a command that must succeed against a server."""
    with Server(hutch, config={"pools": []}) as server:
        env = dict.fromkeys(["E2B_API_URL", "E2B_SANDBOX_URL"], server.url)
        env |= {"E2B_API_KEY": TOKEN, "PATH": host.SYSTEM_PATH, "HOME": str(hutch.home)}

        def run(*command):
            done = subprocess.run(command, env=env, text=True, capture_output=True)
            if done.returncode != 0:
                pytest.fail(done.stdout + done.stderr, pytrace=False)

        yield run


@pytest.mark.slow
@pytest.mark.boundary
@pytest.mark.timeout(600)
def test_python_client(client):
    options = ["--confcutdir", HERE / "python", "-p", "no:cacheprovider", "--tb=short"]
    client(sys.executable, "-m", "pytest", *options, HERE / "python/cells.py")


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_javascript_client(client, e2b_node):
    client(e2b_node, "--test-reporter=spec", HERE / "js/cells.mjs")


def test_a_listed_context_outlives_the_interpreter_that_a_pool_started(hutch):
    with Server(hutch) as server:

        def pooled_box():
            box = Box(server)
            before = box.request("GET", "/contexts").expect(200)
            box.shell("true")  # which ends an interpreter that was started ahead
            assert box.request("GET", "/contexts").expect(200) == before
            body = {"code": "6 * 7", "context_id": before[0]["id"]}
            assert b'"text":"42"' in box.request("POST", "/execute", body).body
            box.kill()
            return any(count for name, count in server.metrics().items() if "pool_hits" in name)

        host.wait_until(pooled_box)


@pytest.mark.slow
def test_a_saved_interpreter_still_gives_charts_and_pictures(server):
    policy = {"env": {"E2B_SANDBOX": "true"}, "timeout_s": 120}
    box = snapshots.Box(server, policy=policy)
    box("import matplotlib.pyplot as plt, PIL.Image; plt.plot([1]); x = 5")
    (copy,) = box.fork()
    result = copy.run("PIL.Image.new('L', (1, 1)).save('a.png'); plt.boxplot([x]);")
    picture, figure = result["results"]
    assert picture["image/png"] and '"median":5.0' in figure["e2b/chart"]
    box.delete()
    copy.delete()
