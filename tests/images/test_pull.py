"""`hutch image pull` and `push`, against a real registry on loopback."""

import json
import os
import re
import subprocess

import pytest
from support import host, images, store

pytestmark = pytest.mark.slow


@pytest.fixture
def registry(tmp_path):
    """The reference of an image in a registry that keeps its files in tmp_path."""
    settings = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": str(tmp_path / "data")}},
        "http": {"addr": "127.0.0.1:0"},
    }
    (tmp_path / "registry.yml").write_text(json.dumps(settings))
    layers = (
        images.tar(images.file("old"), images.file("noise", os.urandom(2 << 20))),
        images.tar(images.file(".wh.old")),
    )
    archive = tmp_path / "image.tar"
    archive.write_bytes(images.tar_of(images.oci_layout(*layers)))
    log = tmp_path / "log"
    command = ["docker-registry", "serve", tmp_path / "registry.yml"]
    with log.open("w") as out, subprocess.Popen(command, stdout=out, stderr=out) as server:
        try:
            found = host.wait_until(lambda: re.search(r"listening on ([\d.:]+)", log.read_text()))
            reference = f"{found[1]}/team/tiny:1"
            push = ["skopeo", "copy", "-q", "--dest-tls-verify=false", "--format=v2s2"]
            subprocess.run([*push, f"oci-archive:{archive}", f"docker://{reference}"], check=True)
            yield reference
        finally:
            server.kill()


def test_pull(any_hutch, registry):
    done = any_hutch("image", "pull", "--insecure", registry)
    assert done.returncode == 0, done.stderr
    assert "downloading" in done.stderr
    assert done.stdout.startswith(f"{registry} sha256:")
    assert any_hutch("image", "pull", "--insecure", registry, "tiny").returncode == 0
    assert sorted(os.listdir(any_hutch.state / "images/names/tiny")) == ["image.json", "root"]
    assert os.listdir(any_hutch.state / "images/names/tiny/root") == ["noise"]


def test_refused_pulls_leave_nothing(hutch, registry, tmp_path):
    def refusal(*args, **options):
        done = hutch("image", "pull", *args, **options)
        assert done.returncode == 125
        assert os.listdir(hutch.state / "images/data") == []
        return done.stderr

    assert "HTTP response to HTTPS client" in refusal(registry)
    assert "manifest unknown" in refusal("--insecure", registry + "0")
    assert "raise --max-size" in refusal("--insecure", "--max-size=1", registry)
    assert "apt install skopeo" in refusal(registry, env={"PATH": "/nowhere"})
    blob = max((tmp_path / "data").rglob("data"), key=lambda path: path.stat().st_size)
    blob.write_bytes(bytes(blob.stat().st_size))
    assert "Digest did not match" in refusal("--insecure", registry)


def test_what_is_pushed_is_pulled_back_the_same(ids_hutch, registry):
    hutch = ids_hutch
    tool = images.owned(images.file("bin/café \udcff", "#!", 0o4750), 7, 8, {"user.a": b"\xff"}, 9)
    first = images.tar(tool, images.file("gone"), images.file("made/old"), images.link("l", "bin"))
    images.import_image(hutch, "x", images.tar_of(images.oci_layout(first)))
    change = store.run_step(hutch, "rm -r gone made; mkdir made; echo >made/a; ln made/a made/b")
    store.build(hutch, "from", "x", *change, "commit", "built")

    reference = registry.replace("tiny", "pushed")
    assert "HTTP response to HTTPS client" in hutch("image", "push", "built", reference).stderr
    done = hutch("image", "push", "--insecure", "built", reference)
    assert done.returncode == 0, done.stderr
    assert len(os.listdir(hutch.state / "images/data")) == 2
    assert hutch("image", "pull", "--insecure", reference, "back").returncode == 0
    assert store.record(hutch, "back")["config"] == store.record(hutch, "built")["config"]
    built, back = (store.mounted(hutch, name) for name in ("built", "back"))
    for seen in (built, back):
        assert {seen.pop(name).data for name in ("made/a", "made/b")} == {b"\n", None}
    assert back == built and set(back) == {"bin", "bin/café \udcff", "l", "made"}
