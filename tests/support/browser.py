"""Runs a Node script that drives Chromium through support/browser.mjs."""

import json
import subprocess

import pytest

OLDEST_NODE = 20


def run_script(script, *args):
    """What the script prints, as JSON, or None. It must succeed."""
    done = subprocess.run(["node", script, *map(str, args)], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-6000:]
    return json.loads(done.stdout) if done.stdout else None


@pytest.fixture
def browser(own_network):
    """`run_script`, in a network with loopback alone. Start servers after this fixture."""
    if (
        int(subprocess.check_output(["node", "-p", "parseInt(process.versions.node)"]))
        < OLDEST_NODE
    ):
        pytest.skip(f"Playwright needs Node {OLDEST_NODE} or later; put one first on PATH")
    return run_script
