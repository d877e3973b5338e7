"""A real kube-apiserver accepts the manifests. No kubelet runs them."""

import contextlib
import json
import subprocess

import pytest
from support import debian, host

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

PACKAGES = ["kubernetes-server=1.34", "kubernetes-client=1.34", "etcd"]


@pytest.fixture
def kubectl(tmp_path):
    def install(folder):
        debian.conda_install(folder / "env", *PACKAGES)

    programs = debian.cached("kubernetes-1.34", install) / "env/bin"
    debian.run("openssl", "genrsa", "-out", tmp_path / "key", "2048")
    (tmp_path / "tokens").write_text("token,tester,1,system:masters\n")
    api = [
        *(programs / "kube-apiserver", "--etcd-servers=http://127.0.0.1:2379"),
        *("--bind-address=127.0.0.1", "--advertise-address=192.0.2.1", f"--cert-dir={tmp_path}"),
        *("--endpoint-reconciler-type=none", "--service-cluster-ip-range=192.0.2.128/25"),
        *("--service-account-issuer=test", f"--service-account-key-file={tmp_path}/key"),
        f"--service-account-signing-key-file={tmp_path}/key",
        *(f"--token-auth-file={tmp_path}/tokens", "--disable-admission-plugins=ServiceAccount"),
    ]
    with contextlib.ExitStack() as stack, (tmp_path / "log").open("w") as log:

        def start(*argv):
            process = subprocess.Popen(argv, stdout=log, stderr=log, cwd=tmp_path)
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        # In a network namespace of their own, which etcd's process holds.
        etcd = start(
            "unshare", "-rn", "sh", "-c", 'ip link set lo up; exec "$0"', programs / "etcd"
        )
        host.wait_until(lambda: "ready to serve" in (tmp_path / "log").read_text())
        inside = ["nsenter", f"--target={etcd.pid}", "--net", "--user", "--preserve-credentials"]
        start(*inside, *api)

        def run(*args, **options):
            client = [programs / "kubectl", "--server=https://127.0.0.1:6443", "--token=token"]
            client += ["--insecure-skip-tls-verify", f"--cache-dir={tmp_path}/cache"]
            return subprocess.run(
                [*inside, *client, *args], capture_output=True, text=True, **options
            )

        host.wait_until(lambda: run("get", "--raw=/readyz").returncode == 0, timeout=300)
        yield run


def test_the_manifests_are_accepted(kubectl):
    strictly = ["--validate=strict", "--warnings-as-errors"]
    applied = kubectl("apply", *strictly, "-k", host.ROOT / "deploy/kubernetes")
    assert applied.returncode == 0, applied.stderr

    # A template is checked less than a pod is, and a server drops fields that it has turned off.
    nodes = json.loads(kubectl("get", "-n", "hutch", "statefulset/hutch", "-o", "json").stdout)
    spec = nodes["spec"]["template"]["spec"]
    assert spec["hostUsers"] is False
    assert spec["containers"][0]["securityContext"]["procMount"] == "Unmasked"
    spec["volumes"].append({"name": "state", "emptyDir": {}})
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "node"}, "spec": spec}
    create = ["create", *strictly, "-n", "hutch", "--dry-run=server", "-f", "-"]
    accepted = kubectl(*create, input=json.dumps(pod))
    assert accepted.returncode == 0, accepted.stderr
    spec["hostUsers"] = True
    assert "procMount" in kubectl(*create, input=json.dumps(pod)).stderr
