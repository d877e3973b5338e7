"""Each framework's own conformance suite, and its example, as a user with subordinate ids."""

import json

import pytest
from support.frameworks import DEBIAN

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]


def using(framework):
    return pytest.mark.parametrize("installed", [framework], indirect=True)


DOCKERFILE = f"FROM {DEBIAN}\nRUN apt-get update && apt-get install -y procps\n"
# Root may read and write any file, in a sandbox or not.
NOT_FOR_ROOT = {
    "test_read_file_not_allowed",
    "test_write_binary_file_without_permissions",
    "test_write_text_file_without_permissions",
}


@using("inspect")
@pytest.mark.parametrize(
    ("more", "failures"),
    [("RUN useradd -m app\nUSER app\nWORKDIR /home/app\n", set()), ("", NOT_FOR_ROOT)],
    ids=["account", "root"],
)
def test_inspect_self_check(user, web, more, failures):
    user.add_debian(web)
    user.write("Dockerfile", DOCKERFILE + more)
    outcomes, said = user.suite("inspect_checks")
    assert len(outcomes.pop("passed", ())) == 50 - len(failures), said
    assert outcomes == ({"failure": failures} if failures else {}), said


@using("inspect")
def test_inspect_configurations(user, web):
    user.add_debian(web, "base")
    outcomes, said = user.suite("inspect_configurations")
    assert list(outcomes) == ["passed"] and len(outcomes["passed"]) == 4, said


@using("inspect")
def test_inspect_example(user, web):
    user.add_debian(web)
    user.copy("examples/inspect")
    script = user.copy("tests/frameworks/suites/inspect_script.py")
    flags = ["--model=scripted/able,scripted/idle", "--log-format=json", "--display=plain"]
    said = user.output(script, "eval", "inspect/task.py", *flags, "--epochs=2")
    logs = [json.loads(path.read_text()) for path in user.dir.glob("logs/2*.json")]
    assert [log["status"] for log in logs] == ["success"] * 2, said
    scores = {
        log["eval"]["model"]: log["results"]["scores"][0]["metrics"]["accuracy"]["value"]
        for log in logs
    }
    assert scores == {"scripted/able": 1, "scripted/idle": 0}, said
    for sample in logs[0]["samples"] + logs[1]["samples"]:
        looked = next(each for each in sample["messages"] if each["role"] == "tool")
        assert looked["content"].split() == ["30", "root", "offline"]
    assert sum(seen.path.rpartition("/")[2].startswith("jq_") for seen in web.seen) == 1


@using("pydantic-ai")
def test_pydantic_ai_conformance(user):
    outcomes, said = user.suite("pydantic_ai_checks")
    assert list(outcomes) == ["passed"] and len(outcomes["passed"]) == 48, said


@using("deepagents")
def test_deepagents_integration_tests(user):
    unsandboxed, _ = user.suite("deepagents_checks", "--asyncio-mode=auto", "-k", "TestNoSandbox")
    outcomes, said = user.suite("deepagents_checks", "--asyncio-mode=auto", "-k", "TestHutch")
    assert outcomes == unsandboxed and len(outcomes["passed"]) == 79, said


@pytest.mark.parametrize("installed", ["deepagents", "pydantic-ai"], indirect=True)
def test_agent_example(user, installed):
    user.copy(f"examples/{installed}/agent.py")
    script = user.copy(f"tests/frameworks/suites/{installed.replace('-', '_')}_script.py")
    assert user.output(script).split()[:2] == ["25", "1"]


@pytest.mark.parametrize(
    "installed", ["deepagents", "harbor", "inspect", "pydantic-ai"], indirect=True
)
def test_what_leaves_a_sandbox_is_bounded(user, web, installed):
    if installed in ("harbor", "inspect"):
        user.add_debian(web, "base")
    script = user.copy("tests/frameworks/suites/bounds.py")
    assert user.output(script, installed.replace("-", "_")).endswith("bounded\n")
