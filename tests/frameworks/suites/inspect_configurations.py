"""Each way in which an Inspect task can describe its sandbox, but for a Dockerfile."""

from pathlib import Path

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.solver import solver
from inspect_ai.util import ComposeConfig, SandboxEnvironmentSpec, sandbox

LOOK = "id -un; pwd; cat given; echo $WHO; getent hosts index.test > /dev/null || echo offline"
SERVICE = """
services:
  default:
    image: base
    command: tail -f /dev/null
    user: nobody
    working_dir: /tmp
    environment: [WHO=$SAMPLE_METADATA_WHO]
"""


@solver
def look():
    async def solve(state, generate):
        state.metadata["saw"] = (await sandbox().exec(["sh", "-c", LOOK])).stdout.split()
        return state

    return solve


def evaluate(config):
    samples = [Sample("", files={"given": "hi "}, metadata={"who": who}) for who in "ab"]
    task = Task(samples, solver=look(), sandbox=SandboxEnvironmentSpec("hutch", config))
    return eval(task, model="none", display="none")[0]


def seen(config):
    log = evaluate(config)
    assert log.status == "success", log.error.traceback
    return [sample.metadata["saw"] for sample in log.samples]


def test_nothing():
    assert seen(None) == [["root", "/workspace", "hi", "offline"]] * 2


def test_a_compose_file():
    Path("one-compose.yaml").write_text(SERVICE)
    assert seen("one-compose.yaml") == [["nobody", "/tmp", "hi", who] for who in "ab"]


def test_a_compose_object():
    service = {"image": "base", "network_mode": "none", "cpus": 1, "x-default": True}
    assert seen(ComposeConfig(services={"main": service})) == [["root", "/", "hi", "offline"]] * 2


def test_several_services():
    config = ComposeConfig(services={"default": {"image": "base"}, "other": {"image": "base"}})
    assert "this has 2: default, other" in evaluate(config).error.message
