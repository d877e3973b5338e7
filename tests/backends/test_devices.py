"""Devices, from a CDI specification whose nodes are other names for /dev/zero and /dev/null."""

import json
import os
import stat

import pytest
from support import host, images
from support.devices import describe, node
from support.hutch import output_of
from support.server import Server

LOOK = "head -c 3 /dev/acme0 | od -An -tx1; echo $ACME $ACME_0 $(cat /opt/acme/lib); ls /dev/acme*"


def equip(hutch):
    library = hutch.write("library", "driver")
    hook = ["touch", str(hutch.dir / "hooked")]
    return describe(
        hutch,
        {"0": {**node("/dev/acme0"), "env": ["ACME_0=first"]}, "1": node("/dev/acme1")},
        env=["ACME=all"],
        mounts=[{"hostPath": str(library), "containerPath": "/opt/acme/lib", "options": ["ro"]}],
        hooks=[{"hookName": "createContainer", "path": "/usr/bin/touch", "args": hook}],
    )


def assert_granted(hutch, *flags):
    result = equip(hutch).bash(LOOK, "--device=acme.test/gpu=0", *flags)
    assert output_of(result) == " 00 00 00\nall first driver\n/dev/acme0\n"
    assert result["isolation"]["devices"] == ["acme.test/gpu=0"]
    assert not (hutch.dir / "hooked").exists()
    without = hutch.bash(LOOK, *flags)
    assert (without["stdout"], "devices" in without["isolation"]) == ("\n", False)


def test_only_what_is_granted_is_there(any_hutch):
    assert_granted(any_hutch)


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["docker", "podman"])
def test_in_a_container(hutch, make_box, engine):
    assert_granted(hutch, *make_box(engine, hutch).flags)


@pytest.mark.parametrize("name", ["native", pytest.param("docker", marks=pytest.mark.slow)])
def test_a_node_that_is_for_one_group(root_hutch, make_box, name):
    private = root_hutch.dir / "private"
    os.mknod(private, stat.S_IFCHR, os.stat("/dev/null").st_rdev)
    os.chown(private, 0, host.ORDINARY_UID)
    private.chmod(0o660)
    box = make_box(name, describe(root_hutch, {"0": node("/dev/dri/renderD128", private)}))
    assert output_of(box.bash("echo >/dev/dri/renderD128 && echo open", "--gpu=0")) == "open\n"


@pytest.mark.parametrize("flags", [[], ["--writable-root"]])
def test_with_an_image(hutch, flags):
    layer = images.tar(*images.programs("bash"), images.file("etc/passwd", "root:x:0:0::/:\n"))
    assert images.import_image(hutch, "tiny", layer).returncode == 0
    code = "echo >/dev/acme0 && echo $(</opt/acme/lib); echo 2>/dev/null >/opt/acme/lib || echo ro"
    assert output_of(equip(hutch).bash(code, "--image=tiny", "--gpu=0", *flags)) == "driver\nro\n"


def test_a_specification_saved_on_windows(hutch):
    file = equip(hutch).dir / "cdi/acme.json"
    text = json.dumps(json.loads(file.read_text()), indent=2)
    file.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert output_of(hutch.bash("echo $ACME", "--gpu=1", "--env=OTHER=x")) == "all\n"
    assert output_of(hutch.bash("echo $ACME", "--gpu=1", "--env=ACME=mine")) == "mine\n"


@pytest.mark.parametrize(
    ("edits", "flags", "complaint"),
    [
        ({}, ["--gpu=7"], "there are acme.test/gpu=0"),
        ({}, ["--gpu=a b"], "expected a CDI name"),
        ({}, ["--backend=microvm"], "takes no devices"),
        ({}, ["--level=high"], "allows no devices"),
        (node("/dev/acme0"), ["--backend=gvisor"], "NVIDIA's GPUs alone"),
        (node("/etc/acme"), [], "is not in /dev"),
        (node("/dev/../etc/acme"), [], "must be an absolute path"),
        (node("/dev/a", "/dev/missing"), [], "cannot find /dev/missing"),
        (node("/dev/a", "/etc/passwd"), [], "no character device"),
        (node("/dev/a", permissions="r"), [], "can grant only rw"),
        ({"env": ["ACME"]}, [], "is not NAME=VALUE"),
        ({"netDevices": [{"hostInterfaceName": "none", "name": "eth0"}]}, [], "around the proxy"),
    ],
)
def test_refusals(hutch, edits, flags, complaint):
    done = describe(hutch, {"0": edits})("exec", "--gpu=0", *flags, "--", "echo", "ran")
    assert (done.stdout, complaint in done.stderr) == ("", True), done.stderr


def test_files_that_are_passed_over_are_named(hutch):
    equip(hutch).write("cdi/other.yaml", "kind: other.test/gpu")
    assert "reads only JSON" in hutch.bash("true", "--device=other.test/gpu=0")["hint"]
    hutch.write("cdi/broken.json", "{")
    assert "broken.json" in hutch.bash("true", "--device=other.test/gpu=0")["hint"]
    assert output_of(hutch.bash("true", "--gpu=0")) == ""
    describe(hutch, {"0": {}}, "other.test/gpu", "other.json")
    assert "several vendors" in hutch.bash("true", "--gpu=0")["hint"]


def test_gvisor_takes_an_nvidia_node_to_its_proxy(hutch):
    """No driver answers there, and before 2023 there was no proxy."""
    nodes = [node(f"/dev/nvidia{end}", "/dev/null")["deviceNodes"][0] for end in ("ctl", "-uvm", 0)]
    result = describe(hutch, {"0": {"deviceNodes": nodes}}).bash(
        "true", "--gpu=0", "--backend=gvisor"
    )
    assert result["status"] == "sandbox_error"
    assert "nvproxy" in result["hint"] or "driver version" in result["hint"], result["hint"]


def test_only_the_operator_grants_one(hutch):
    with Server(equip(hutch), "--gpu=0", config={"pools": []}) as server:
        assert output_of(server.run("ls /dev/acme*", language="bash")) == "/dev/acme0\n"
        for policy in ({"devices": ["gpu=1"]}, {"vm_monitor": "qemu"}):
            refusal = server.request("POST", "/v1/run", {"code": "", "policy": policy}).expect(403)
            assert f"cannot set {next(iter(policy))}" in refusal["detail"]


def test_the_code_cannot_write_its_own_specification(hutch):
    flags = ("--mount", f"{hutch.mkdir('cdi')}:/cdi:rw")
    assert output_of(hutch.bash("echo ok", *flags)) == "ok\n"
    assert "HUTCH_CDI_PATH" in equip(hutch)("exec", *flags, "--", "true").stderr


def test_the_code_cannot_change_a_nodes_mode(root_hutch, user_hutch):
    own = user_hutch.dir / "own"
    os.mknod(own, stat.S_IFCHR | 0o600, os.stat("/dev/null").st_rdev)
    user_hutch.own(own)
    script = "echo >/dev/acme0 && echo open; chmod 666 /dev/acme0"
    result = describe(user_hutch, {"0": node("/dev/acme0", own)}).bash(script, "--gpu=0")
    assert (result["stdout"], stat.S_IMODE(own.stat().st_mode)) == ("open\n", 0o600)
