"""Levels, and how a backend is chosen or refused."""

import json
import shutil
from datetime import datetime
from pathlib import Path

import pytest
from support import host
from support.hutch import output_of
from support.leftovers import children_of
from support.server import Server


@pytest.mark.parametrize(
    ("level", "backend"), [("low", "native"), ("medium", "native"), ("high", "gvisor")]
)
def test_a_level_picks_the_lightest_backend(root_hutch, level, backend):
    result = root_hutch.bash("echo hi", "--level", level)
    assert (output_of(result), result["isolation"]["backend"]) == ("hi\n", backend)


@pytest.mark.parametrize(
    ("below", "level", "flags", "reason"),
    [
        ("low", "medium", ["--allow", "*"], "name the hosts"),
        ("low", "medium", ["--timeout", "none"], "set --timeout"),
        ("medium", "high", ["--mount", ".:/m:rw"], "only read-only mounts"),
        ("medium", "high", ["--timeout", "61m"], "an hour at most"),
        ("medium", "high", ["--backend", "native"], "the native backend does not give"),
        ("medium", "critical", ["--mount", ".:/m"], "allows no mounts"),
        ("medium", "critical", ["--credential", "api.test=env:HOME"], "only leased secrets"),
        ("high", "critical", ["--backend", "gvisor"], "a virtual machine on KVM"),
        ("low", "critical", ["--allow", "*"], "name the hosts"),
    ],
)
def test_a_request_below_its_level(root_hutch, below, level, flags, reason):
    assert output_of(root_hutch.bash("echo ran", "--level", below, *flags)) == "ran\n"
    result = root_hutch.bash("echo ran", "--level", level, *flags)
    assert (result["status"], result["exit_code"], result["stdout"]) == ("denied", 126, "")
    assert f"level {level}" in result["hint"]
    assert reason in result["hint"]
    assert root_hutch.audit()[-1]["status"] == "denied"


def test_a_level_that_the_host_cannot_meet(user_hutch):
    """An ordinary user has no cgroup here, unless systemd gives one."""
    limits = user_hutch.bash("true")["isolation"]
    result = user_hutch.bash("echo ran", "--level=medium", "--backend=native")
    if limits["limits"] != "watchdog" and limits["cpu_limit"]:
        assert output_of(result) == "ran\n"
        return
    assert (result["status"], result["stdout"]) == ("denied", "")
    assert "needs cgroup limits" in result["hint"]
    chosen = user_hutch.bash("echo ran", "--level=high")
    assert (chosen["status"], chosen["stdout"]) == ("denied", "")
    assert "no backend here is ready" in chosen["hint"]


def test_gvisor_as_an_ordinary_user(user_hutch):
    assert output_of(user_hutch.bash("whoami", "--backend=gvisor")) == "user\n"
    result = user_hutch.python("b'x' * (1 << 30)", "--backend=gvisor", "--memory=128")
    assert (result["status"], result["limit"]) == ("resource_exceeded", "memory"), result


@pytest.mark.parametrize(
    ("flags", "env", "reason"),
    [
        (["--backend=docker"], {}, "apt install docker.io"),
        (["--backend=docker"], {"DOCKER_HOST": "ssh://"}, "must be unix://"),
        (["--container-runtime=runsc"], {}, "is for the docker backend"),
        (["--image=missing"], {}, "there is no image called missing"),
    ],
)
def test_what_is_missing_is_named(hutch, flags, env, reason):
    result = hutch.bash("true", *flags, env=env)
    assert result["exit_code"] == 125
    assert reason in result["hint"]


def test_a_runsc_that_fails_is_quoted(hutch):
    """This one is no static program, so it cannot start in the sandbox made for it."""
    broken = hutch.write("bin/runsc", "#!/bin/sh\n", 0o755).parent
    result = hutch.bash("true", "--backend=gvisor", env={"PATH": f"{broken}:{host.SYSTEM_PATH}"})
    assert result["status"] == "sandbox_error"
    assert "cannot start runsc" in result["hint"]


def test_runsc_has_the_folder_of_its_parts_beside_it(root_hutch):
    real = root_hutch.mkdir("release") / "runsc"
    shutil.copy(shutil.which("runsc", path=host.SYSTEM_PATH), real)
    root_hutch.write("release/gvisor-bin/gvisor_sentry", "part")
    (root_hutch.mkdir("bin") / "runsc").symlink_to(real)
    env = {"PATH": f"{root_hutch.dir}/bin"}
    command = ("exec", "--backend=gvisor", "--", "sh", "-c", "ls /gvisor-bin; echo $?; sleep 300")
    with root_hutch.start(*command, env=env) as process:
        assert process.stdout.readline() == b"2\n"
        (runsc,) = (p for p in children_of(process.pid) if Path(f"/proc/{p}/root/runsc").exists())
        assert Path(f"/proc/{runsc}/root/gvisor-bin/gvisor_sentry").read_text() == "part"
        process.terminate()


@pytest.mark.parametrize(
    ("flag", "reason"),
    [
        ("--level=extreme", "expected low, medium, high or critical"),
        ("--image=../x", "no image name"),
        ("--container-engine=lxc", "expected docker or podman"),
        ("--container-runtime=/bin/sh", "the name that the engine has"),
    ],
)
def test_bad_values(hutch, flag, reason):
    done = hutch("policy", "show", flag)
    assert done.returncode == 125
    assert reason in done.stderr


def test_the_keys_load_again(hutch):
    flags = ["--level=high", "--image=a/b:1", "--container-engine=podman", "--container-runtime=r"]
    shown = hutch("policy", "show", *flags).stdout
    assert json.loads(shown)["container"] == {"engine": "podman", "runtime": "r"}
    assert hutch("policy", "show", "--policy", hutch.write("p.json", shown)).stdout == shown


def test_a_request_can_raise_the_level_but_not_lower_it(root_hutch):
    def attempt(path, **body):
        return server.request("POST", path, body)

    with Server(root_hutch, config={"policy": {"level": "medium"}, "pools": []}) as server:
        for policy, reason in [
            ({"level": "low"}, "policy.level is medium"),
            ({"image": "x"}, "max.images"),
            ({"container": {"runtime": "runc"}}, "cannot set container.runtime"),
        ]:
            assert reason in attempt("/v1/run", code="1", policy=policy).expect(403)["detail"]
        result = server.run("true", language="bash", policy={"level": "high"})
        assert (result["status"], result["isolation"]["backend"]) == ("success", "gvisor")
        assert output_of(server.run("1", policy={"level": None})) == ""
        starts = [record for record in root_hutch.audit() if record["type"] == "start"]
        assert starts[-1]["policy"]["level"] == "medium"
        refusal = attempt("/v1/sandboxes", policy={"level": "critical"}).expect(403)
        assert "none is long-lived" in refusal["detail"]


def test_a_sandbox_at_level_high_says_that_it_ends_within_the_hour(root_hutch):
    with Server(root_hutch, "--level=high", config={"pools": []}) as server:
        box = server.request("POST", "/v1/sandboxes", {"ttl_s": 86400}).expect(201)
    began, ends = (datetime.fromisoformat(box[key][:-1]) for key in ("created_at", "expires_at"))
    assert round((ends - began).total_seconds()) == 3600
