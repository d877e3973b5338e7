"""A writable root on gVisor's kernel."""

import json

import pytest
from support import ids, images, machine
from support.machine import APP, lines, run

GVISOR = "--backend=gvisor"


@pytest.mark.parametrize("storage", ["memory", "disk"])
def test_changes_are_private(ids_hutch, storage):
    hutch = machine.add_image(ids_hutch)
    hutch.write("shown/file", "host\n")
    script = """
        id -u; cat /srv/old/file; echo new > /srv/old/file; cat /srv/old/file /mnt/file
        touch /tmp/f; chown app /tmp/f; stat -c %u /tmp/f
        touch /mnt/f 2>/dev/null || echo closed
    """
    owner = str(APP if ids.has_range(hutch) else 0)
    for _ in range(2):
        shown = lines(hutch, script, GVISOR, f"--storage={storage}", "--mount=shown:/mnt")
        assert shown == ["0", "old", "new", "host", owner, "closed"]


def test_level_high_has_it(root_hutch):
    result = run(machine.add_image(root_hutch), "id -u", "--level=high", "--user=app")
    assert (result["stdout"], result["isolation"]["backend"]) == (f"{APP}\n", "gvisor")


def test_tmp_counts_against_the_disk(hutch):
    result = run(machine.add_image(hutch), "head -c 40M /dev/zero > /tmp/f", GVISOR, "--disk=16")
    assert result["limit"] == "disk"


def test_a_link_at_tmp_cannot_show_what_is_around_the_root(hutch):
    machine.add_image(hutch, "base", images.link("tmp", "/bundle"))
    result = run(hutch, "ls /tmp", GVISOR)
    assert (result["status"], result["stdout"]) == ("sandbox_error", "")
    assert "/tmp must be a folder" in result["hint"]


@pytest.mark.slow
@pytest.mark.boundary
def test_verify_holds(root_hutch):
    done = machine.add_image(root_hutch)("verify", "--json", "--preset=machine", GVISOR)
    probes = json.loads(done.stdout)["probes"]
    assert [probe["name"] for probe in probes if probe["verdict"] == "failed"] == []
    assert "root can gain no other capability" in [probe["name"] for probe in probes]
