"""`harbor run` on tasks whose Dockerfiles use apt, as a user with subordinate ids."""

import json
import shutil

import pytest
from support.frameworks import DEBIAN

pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(1800),
    pytest.mark.parametrize("installed", ["harbor"], indirect=True),
]


def harbor_run(user, tasks, job):
    """Each task's reward, or else its error."""
    flags = ["--env=hutch.harbor:HutchEnvironment", "--agent=oracle", f"--job-name={job}"]
    said = user.output("-m", "harbor.cli.main", "run", f"--path={tasks}", *flags)
    trials = [json.loads(path.read_text()) for path in user.dir.glob(f"jobs/{job}/*/result.json")]
    assert trials, said
    return {
        trial["task_name"]: trial["exception_info"]["exception_message"]
        if trial["exception_info"]
        else trial["verifier_result"]["rewards"]["reward"]
        for trial in trials
    }


def test_the_reference_solutions_pass_and_empty_ones_fail(user, web):
    user.add_debian(web)
    tasks = user.copy("tests/frameworks/tasks")
    shutil.move(user.copy("examples/harbor/sum-orders"), tasks)
    names = ["fill-table", "mend-site", "sum-orders"]
    assert harbor_run(user, tasks, "solved") == dict.fromkeys(names, 1)

    for solution in tasks.glob("*/solution/solve.sh"):
        solution.write_text("#!/bin/sh\n")
    web.seen.clear()
    assert harbor_run(user, tasks, "empty") == dict.fromkeys(names, 0)
    # The images came from the cache. Only a verifier installs anything.
    assert not [seen for seen in web.seen if "nginx" in seen.path or "postgres" in seen.path]


def test_prebuilt_images_and_refusals(user, web):
    user.add_debian(web)
    check = "cp data /logs/verifier/reward.txt"
    environments = {
        "prebuilt": {"data": "1"},
        "several": {"docker-compose.yaml": "services: {main: {}, cache: {image: redis}}"},
        "privileged": {"docker-compose.yaml": "services: {main: {privileged: true}}"},
    }
    for name, files in environments.items():
        settings = f'[environment]\ndocker_image = "{DEBIAN}"\nworkdir = "/srv"\n'
        user.write(f"tasks/{name}/task.toml", settings)
        user.write(f"tasks/{name}/instruction.md", "Do nothing.")
        user.write(f"tasks/{name}/solution/solve.sh", "#!/bin/sh\n")
        user.write(f"tasks/{name}/tests/test.sh", f"#!/bin/sh\n{check}\n")
        for path, text in files.items():
            user.write(f"tasks/{name}/environment/{path}", text)
    outcomes = harbor_run(user, "tasks", "job")
    assert outcomes["prebuilt"] == 1
    assert "one service for each task, and this has 2: main, cache" in outcomes["several"]
    assert "cannot honour services.main.privileged: true" in outcomes["privileged"]
