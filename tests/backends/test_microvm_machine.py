"""Disk storage and a writable root in a microVM."""

import json

import pytest
from support import ids, images, machine
from support.hutch import output_of
from support.machine import APP
from support.microvm import FLAGS, POLICY
from support.server import Server
from support.snapshots import Box

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]
DISK = "--storage=disk"


@pytest.fixture
def equip(microvm_env_for):
    def equipped(hutch):
        hutch.env.update(microvm_env_for(hutch.uid))
        return hutch

    return equipped


def test_a_disk_holds_more_than_memory_and_no_more_than_its_size(equip, user_hutch):
    code = "head -c 150M /dev/zero >a && cmp -n 150M a /dev/zero && echo fits; cp a /tmp/b"
    result = equip(user_hutch).bash(code, *FLAGS, DISK, "--memory=32", "--disk=200")
    assert (result["stdout"], result["limit"]) == ("fits\n", "disk"), result
    assert (result["isolation"]["storage"], result["isolation"]["disk_limit"]) == ("disk", "hard")
    assert sum(path.stat().st_size for path in user_hutch.state.rglob("*")) < 1 << 20


def test_the_layers_are_shown_with_their_owners(equip, ids_hutch):
    above = images.file("srv/old/.wh.file", ""), images.file("srv/new", "new\n")
    hutch = machine.add_image(equip(ids_hutch), "base", *above)
    hutch.write("shown/file", "host\n")
    script = """id -u; stat -c %u /home/app; ls /srv/old; echo more >>/srv/new
        cat /srv/new /etc/shadow /mnt/file; touch /mnt/f 2>/dev/null || echo closed
        chmod 0 /dev/null 2>/dev/null || echo not the root of its kernel"""
    owner = str(APP if ids.has_range(hutch) else 0)
    assert machine.lines(hutch, script, *FLAGS, DISK, "--mount=shown:/mnt") == [
        *("0", owner, "new", "more", "root:*:", "host", "closed", "not the root of its kernel"),
    ]


def test_verify_holds(equip, root_hutch):
    hutch = machine.add_image(equip(root_hutch))
    probes = json.loads(hutch("verify", "--json", "--preset=machine", *FLAGS).stdout)["probes"]
    assert [probe for probe in probes if probe["verdict"] == "failed"] == []
    assert "root can gain no other capability" in [probe["name"] for probe in probes]


def test_a_fork_has_the_changes_and_a_disk_cannot_persist(equip, root_hutch):
    config = {"policy": {**POLICY, "preset": "machine"}, "pools": []}
    with Server(machine.add_image(equip(root_hutch)), config=config) as server:
        parent = Box(server)
        parent.sh("rm /srv/old/file; echo made >/home/app/f; chown app /home/app/f")
        child = Box(server, parent.post("fork", 201)["sandboxes"][0]["id"])
        result = child.run(None, command=["sh", "-c", "ls /srv/old; stat -c %u /home/app/f"])
        assert output_of(result) == f"{APP}\n"
        refusal = server.request("POST", "/v1/sandboxes", {"persist": True})
        assert "no folder of the host's" in refusal.json["detail"]
