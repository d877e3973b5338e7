"""What needs a KVM that works. Only the guest of test_kvm.py runs this."""

import contextlib
import json
import subprocess
from pathlib import Path

import pytest
from support import host, machine, microvm
from support.hutch import output_of
from support.leftovers import command_of, descendants_of
from support.server import TOKEN, Client, Server

CRITICAL = ("--level=critical", "--timeout=300", microvm.CHOICE)
PATIENCE_S = 900
needs_firecracker = pytest.mark.skipif(microvm.MONITOR != "firecracker", reason="it is QEMU's turn")


@pytest.fixture
def vm(hutch, microvm_env):
    hutch.env.update(microvm_env)
    return hutch


def wall_of(result):
    return tuple(result["isolation"][key] for key in ("monitor", "accelerator", "snapshot"))


def test_level_critical_cold(vm):
    code = "echo $((6 * 7)); grep -qw svm /proc/cpuinfo || echo no nesting"
    result = vm.bash(code, *CRITICAL)
    assert output_of(result) == "42\nno nesting\n"
    assert wall_of(result) == (microvm.MONITOR, "kvm", False)
    assert "svm" in Path("/proc/cpuinfo").read_text().split()


def test_level_critical_pooled(vm):
    def ready():
        return any(k.startswith("hutch_pool_ready") and v for k, v in server.metrics().items())

    config = {"pools": [{"language": "bash", "min": 1, "max": 1}]}
    drawn = set()
    with Server(vm, *CRITICAL, config=config) as server:
        for _ in range(2):
            host.wait_until(ready, timeout=PATIENCE_S)
            result = server.run("echo $((6 * 7)) $SRANDOM$SRANDOM", language="bash")
            answer, random = output_of(result).split()
            assert (answer, wall_of(result)) == ("42", (microvm.MONITOR, "kvm", True))
            drawn.add(random)
    assert len(drawn) == 2


def test_level_critical_takes_only_a_leased_secret(vm, web):
    def vault(request):
        lease = {"lease_id": "1", "lease_duration": 3600} if "leased" in request.path else {}
        request.reply(json.dumps({"data": {"key": request.path}, **lease}))

    web.routes["v1"] = vault
    env = {
        "VAULT_ADDR": f"https://localhost:{web.https.port}",
        "VAULT_CACERT": str(web.certificates.ca),
        "VAULT_TOKEN": "token",
    }

    def sent(source):
        flags = (*CRITICAL, *web.flags(), f"--credential=api.test={source}")
        web.seen.clear()
        result = vm.bash("curl -s https://api.test/", *flags, env=env)
        return result, [seen.headers["Authorization"] for seen in web.seen if seen.path == "/"]

    assert sent("vault:leased#key")[1] == ["Bearer /v1/leased"]
    result, headers = sent("vault:lasting#key")
    assert (headers, "gave no lease" in json.dumps(result)) == ([], True), result
    result, headers = sent("env:HOME")
    assert (headers, result["status"]) == ([], "denied")


def test_verify_holds(vm):
    probes = json.loads(vm("verify", "--json", *CRITICAL).stdout)["probes"]
    assert [probe for probe in probes if probe["verdict"] == "failed"] == []
    assert sum(probe["verdict"] == "held" for probe in probes) >= 60


def test_a_whole_machine(vm):
    script = "id -u; head -c 100M /dev/zero >/srv/big; stat -c %s /srv/big; cat /srv/old/file"
    flags = (*CRITICAL, "--storage=disk", "--memory=32")
    assert machine.lines(machine.add_image(vm), script, *flags) == ["0", str(100 << 20), "old"]


@needs_firecracker
def test_firecracker_is_preferred_and_confined(user_hutch, microvm_env_for):
    user_hutch.env.update(microvm_env_for(user_hutch.uid))
    command = ("exec", "--backend=microvm", "--timeout=300", "--", "sh", "-c", "echo up; cat")
    kvm_group = Path("/dev/kvm").stat().st_gid
    with user_hutch.start(*command, stdin=subprocess.PIPE, extra_groups=[kvm_group]) as process:
        assert process.stdout.readline() == b"up\n", process.communicate()
        (monitor,) = (p for p in descendants_of(process.pid) if "firecracker" in str(command_of(p)))
        threads = [path.read_text() for path in Path(f"/proc/{monitor}/task").glob("*/status")]
        assert Path(f"/proc/{monitor}/net/dev").read_text().count(":") == 1
        assert not Path(f"/proc/{monitor}/root{user_hutch.top}").exists()
        process.communicate(b"")
    assert process.returncode == 0
    for name in ("firecracker", "fc_vcpu 0"):
        status = next(text for text in threads if text.startswith(f"Name:\t{name}\n"))
        assert "Seccomp_filters:\t2\n" in status, "the jail's, and its own"
        assert "CapPrm:\t0000000000000000\n" in status


def test_the_shipped_service(vm):
    setup = f"""set -e; useradd --system --groups kvm hutch; mkdir -p /etc/hutch
        ln -s {host.BUILD}/hutch /usr/bin/hutch; cp /opt/deploy/hutch.service /run/systemd/system
        printf 'HUTCH_TOKEN={TOKEN}\\nHUTCH_VM_TRIAL_S=200\\n' >/etc/hutch/environment
        cat >/etc/hutch/server.json; systemctl start hutch"""
    config = {"listen": "127.0.0.1:8000", "policy": microvm.POLICY, "pools": []}
    subprocess.run(["sh", "-c", setup], input=json.dumps(config), text=True, check=True)
    client = Client("http://127.0.0.1:8000", TOKEN)

    def healthy():
        with contextlib.suppress(ConnectionRefusedError, TimeoutError):
            return client.request("GET", "/health").status == 200

    try:
        host.wait_until(healthy, timeout=PATIENCE_S)
        result = client.run("echo served", language="bash")
    finally:
        teardown = "systemctl stop hutch; userdel hutch; rm -r /usr/bin/hutch /var/*/hutch"
        subprocess.run(["sh", "-c", teardown], check=True)
    assert (output_of(result), wall_of(result)[0]) == ("served\n", microvm.MONITOR)
