"""What the docker backend asks of its engine, and what it does when the engine gives less."""

import contextlib
import json
import os
import shutil
import signal
import subprocess

import pytest
from support import host, images
from support.hutch import output_of
from support.leftovers import children_of

pytestmark = [pytest.mark.slow, pytest.mark.boundary]
WAITING = ["-l", "bash", "-c", "echo $SANDBOX_ID; sleep 300"]


@pytest.fixture(params=["docker", "podman"])
def box(request, hutch, make_box):
    return make_box(request.param, hutch)


def engine(box, *args):
    done = subprocess.run([box.name, *args], capture_output=True, text=True, **box.hutch.options())
    assert done.returncode == 0, done.stderr
    return done.stdout


def containers(box):
    return engine(box, "ps", "--all", "--quiet", "--filter=label=hutch.sandbox").split()


def stages(box):
    return list(box.hutch.state.glob("containers/*/*"))


def test_the_container_is_hardened(box):
    with box.start("run", "--memory=100", "--cpus=0.5", "--processes=50", *WAITING) as process:
        sandbox = process.stdout.readline().decode().strip()
        (found,) = json.loads(engine(box, "inspect", *containers(box)))
        with open(f"/proc/{found['State']['Pid']}/status") as lines:
            status = dict(line.strip().split(":\t", 1) for line in lines if ":\t" in line.strip())
        process.terminate()
    settings = found["HostConfig"]
    assert found["Config"]["Labels"]["hutch.sandbox"] == sandbox
    assert (settings["Memory"], settings["MemorySwap"]) == (100 << 20, 100 << 20)
    assert (settings["NanoCpus"], settings["PidsLimit"]) == (500_000_000, 51)
    assert (settings["NetworkMode"], settings["LogConfig"]["Type"]) == ("none", "none")
    assert settings["ReadonlyRootfs"]
    assert (int(status["CapBnd"], 16), status["NoNewPrivs"]) == (0, "1")
    assert int(status["Seccomp_filters"]) >= 2, "the engine's, and ours"
    assert "0" not in status["Uid"].split()
    assert (containers(box), stages(box)) == ([], [])


@pytest.mark.parametrize("moment", ["starting", "running"])
def test_killing_hutch_removes_the_container(box, moment):
    with box.start("run", *WAITING) as process:
        if moment == "running":
            process.stdout.readline()
        else:
            host.wait_until(lambda: any(map(children_of, children_of(process.pid))))
        process.kill()
    host.wait_until(lambda: not stages(box))
    assert containers(box) == []


def test_killing_the_keeper_too(box):
    with box.start("run", *WAITING) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGSTOP)
        (keeper,) = children_of(process.pid)
        for pid in [keeper, *children_of(keeper), process.pid]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
    host.wait_until(lambda: not containers(box))
    assert len(stages(box)) == 1
    assert box.bash("true")["isolation"]["engine"] == box.name
    assert stages(box) == []


def with_prelude(box, prelude):
    """An environment in which the engine's client first runs a line of Bash."""
    real = shutil.which(box.name, path=box.hutch.env["PATH"])
    script = box.hutch.write(f"bin/{box.name}", f'#!/bin/bash\n{prelude}\nexec {real} "$@"', 0o755)
    return {"PATH": f"{script.parent}:{host.SYSTEM_PATH}"}


def test_a_source_that_is_swapped_for_a_link_is_refused(box):
    shown, other = (box.hutch.write(f"{name}/file", name).parent for name in ("shown", "other"))
    swap = f"[ -L {shown} ] || {{ mv {shown} {shown}.old; ln -s {other} {shown}; }}"
    result = box.bash("cat /m/file", "--mount=shown:/m", env=with_prelude(box, swap))
    assert (result["status"], result["stdout"]) == ("sandbox_error", "")
    assert "is not what was checked" in result["hint"]


def test_a_limit_that_the_engine_drops_is_refused(box):
    drop = 'for word; do shift; [[ $word == --memory* ]] || set -- "$@" "$word"; done'
    result = box.bash("echo ran", env=with_prelude(box, drop))
    assert (result["status"], result["stdout"]) == ("sandbox_error", "")
    assert "limit on memory is not in force" in result["hint"]
    assert containers(box) == []


def test_a_runtime_is_not_taken_at_its_name(hutch, make_box):
    box = make_box("docker", hutch)
    real = box.bash("true", "--level=high", "--container-runtime=runsc")
    assert (real["status"], real["isolation"]["runtime"]) == ("success", "runsc")
    false = box.bash("echo ran", "--level=high", "--container-runtime=runsc-in-name-only")
    assert (false["status"], false["stdout"]) == ("sandbox_error", "")
    assert "is not gVisor" in false["hint"]
    assert "missing" in box.bash("true", "--container-runtime=missing")["hint"]


def test_an_ordinary_user_of_docker(user_hutch, make_box):
    project = user_hutch.mkdir("project")
    project.chmod(0o700)
    result = make_box("docker", user_hutch).bash("whoami >/p/who", "--mount", "project:/p:rw")
    assert output_of(result) == ""
    assert (project / "who").read_text() == "user\n"


RELAY = """
import socket, sys, threading

def pump(source, sink):
    while data := source.recv(65536):
        sink.sendall(data)
    sink.shutdown(socket.SHUT_WR)

listener = socket.create_server(sys.argv[1], family=socket.AF_UNIX)
print(flush=True)
while True:
    client, engine = listener.accept()[0], socket.socket(socket.AF_UNIX)
    engine.connect(sys.argv[2])
    for ends in (client, engine), (engine, client):
        threading.Thread(target=pump, args=ends).start()
"""


def test_a_users_relay_to_roots_engine_is_not_taken_for_a_rootless_one(user_hutch, make_box):
    box, own = make_box("docker", user_hutch), user_hutch.dir / "socket"
    project = user_hutch.mkdir("project")
    roots = user_hutch.env["DOCKER_HOST"].removeprefix("unix://")
    command = ["/usr/bin/python3", "-c", RELAY, own, roots]
    with subprocess.Popen(command, stdout=subprocess.PIPE, **user_hutch.options()) as relay:
        try:
            relay.stdout.readline()
            env = {"DOCKER_HOST": f"unix://{own}"}
            plain = box.bash("echo ran", env=env)
            mounted = box.bash("touch /p/made", "--mount=project:/p:rw", env=env)
        finally:
            relay.kill()
    assert output_of(plain) == "ran\n"
    assert (mounted["status"], os.listdir(project)) == ("sandbox_error", [])
    assert "does not run as you" in mounted["hint"]


def test_roots_own_folder_is_refused_for_writing(box):
    box.hutch.mkdir("project")
    assert "cannot map owners" in box.bash("true", "--mount", "project:/p:rw")["hint"]


def test_an_image_that_the_engine_saved(box):
    hutch = box.hutch
    root = hutch.write("root.tar", images.tar(*images.programs("bash")))
    made = engine(box, "import", "--change=ENV FROM=engine", root, "localhost/saved").split()[-1]
    engine(box, "save", "--output=saved.tar", "localhost/saved")
    assert hutch("image", "import", "saved.tar", "saved").stdout == f"saved {made}\n"
    assert output_of(box.bash("echo $FROM", "--image=saved")) == "engine\n"


def test_a_runtime_called_kata_must_be_kata(hutch, make_box):
    """Kata's files are mounted one by one, so this also shows that such a container starts."""
    result = make_box("docker", hutch).bash("echo ran", "--container-runtime=kata-in-name-only")
    assert (result["status"], result["stdout"]) == ("sandbox_error", "")
    assert ("is not Kata" if os.path.exists("/dev/kvm") else "needs KVM") in result["hint"]
