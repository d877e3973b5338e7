"""/etc shows what packages shipped, and nothing that anyone changed or added."""

import contextlib
import fcntl
import hashlib
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from support import host
from support.hutch import output_of
from support.server import Server

SECRET = "canary-secret"
LIST = f"find /etc/ -type f -exec grep -l {SECRET} {{}} +; find /etc/ -lname '*{SECRET}*'"


class Machine:
    """The machine as `hutch` sees it from a mount namespace with an /etc and a dpkg of its own."""

    def __init__(self, hutch, stack):
        self.hutch = hutch
        changes = hutch.top / "changes"
        for name in ("etc", "etc.work", "dpkg", "dpkg.work"):
            (changes / name).mkdir(parents=True)
        plant = ["unshare", "--mount", "sh", Path(__file__).with_name("plant.sh"), changes]
        holder = stack.enter_context(
            subprocess.Popen(
                [*plant, "sh", "-c", "echo ready; read line"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
            )
        )
        assert holder.stdout.readline() == b"ready\n"
        self.root = Path(f"/proc/{holder.pid}/root")
        self.store = hutch.top / "cache/system-1"
        hutch.env["HUTCH_CACHE_DIR"] = str(self.store.parent)
        become = f"--setuid={hutch.uid} --setgid={hutch.uid}"
        enter = f"nsenter --target={holder.pid} --mount {become} env -C {hutch.dir}"
        script = f'#!/bin/sh\nexec {enter} {hutch.program} "$@"\n'
        hutch.program = hutch.write(hutch.top / "hutch", script, 0o755)
        # nsenter needs root, and then becomes the user.
        hutch.options = lambda env=None, **more: {"env": {**hutch.env, **(env or {})}, **more}

    def path(self, name):
        return self.root / name.lstrip("/")

    def write(self, name, text, mode=0o644):
        self.path(name).parent.mkdir(parents=True, exist_ok=True)
        self.path(name).write_text(text)
        self.path(name).chmod(mode)

    def install(self, package, conffiles, plain=(), links=()):
        """Puts files and links in place, and records them as dpkg does."""
        files = {**conffiles, **dict(plain)}
        md5 = {name: hashlib.md5(text.encode()).hexdigest() for name, text in files.items()}
        for name, text in files.items():
            self.write(name, text)
        for name, target in dict(links).items():
            self.path(name).symlink_to(target)
        paths = {*files, *dict(links)}
        paths |= {str(parent) for name in paths for parent in Path(name).parents}
        info = f"/var/lib/dpkg/info/{package}"
        self.write(f"{info}.list", "".join(f"{name}\n" for name in paths))
        self.write(f"{info}.md5sums", "".join(f"{md5[n]}  {n[1:]}\n" for n in dict(plain)))
        with self.path("/var/lib/dpkg/status").open("a") as status:
            status.write(f"Package: {package}\nConffiles:\n")
            status.writelines(f" {name} {md5[name]}\n" for name in conffiles)

    def copies(self):
        return {path.name for path in self.store.iterdir()} - {"current", "lock"}


@pytest.fixture
def machine(request):
    """Root's view, unless the test asks for another user's."""
    if not host.IS_ROOT:
        pytest.skip("needs root; run `sudo ./dev test` to cover it")
    with contextlib.ExitStack() as stack:
        yield Machine(request.getfixturevalue(getattr(request, "param", "hutch")), stack)


@pytest.mark.parametrize("machine", ["hutch", "user_hutch"], indirect=True)
def test_only_what_was_shipped_is_shown(machine):
    names = ["kept", "with space", "edited", "closed", "swapped", "private/inner"]
    machine.install(
        "app",
        {f"/etc/app/{name}": "shipped\n" for name in names},
        plain={"/etc/app/plain": "shipped\n", "/etc/app/plain-edited": "shipped\n"},
        links={"/etc/app/link": "kept", "/etc/app/tool": "/usr/bin/env", "/etc/app/bent": SECRET},
    )
    for name in ("/etc/canary", "/etc/app/added", "/etc/app/edited", "/etc/app/plain-edited"):
        machine.write(name, SECRET)
    machine.path("/etc/app/closed").chmod(0o640)
    machine.path("/etc/app/private").chmod(0o750)
    machine.path("/etc/app/swapped").unlink()
    machine.path("/etc/app/swapped").symlink_to("/etc/canary")
    machine.path("/etc/app/added-link").symlink_to("kept")

    hutch = machine.hutch
    shown = output_of(hutch.bash("ls /etc/app; cat /etc/app/link", umask=0o077)).splitlines()
    assert shown == ["kept", "link", "plain", "tool", "with space", "shipped"]
    assert hutch.bash(LIST)["stdout"] == ""
    assert "/etc/canary" in hutch.bash(LIST, "--mount=/etc/canary")["stdout"]


def test_a_secret_written_after_the_copy_was_made_stays_out(machine):
    machine.install("app", {"/etc/app.conf": "shipped"})
    assert output_of(machine.hutch.bash("cat /etc/app.conf")) == "shipped"
    machine.write("/etc/app.conf", SECRET)
    assert machine.hutch.bash(LIST)["stdout"] == ""


def test_the_hint_names_the_mount_for_a_changed_file(machine):
    hutch = machine.hutch
    shipped = machine.path("/etc/maven/m2.conf").read_text()
    machine.write("/etc/maven/m2.conf", shipped + "# edited\n")
    result = hutch.bash("mvn -v")
    assert result["status"] == "error" and "--mount /etc/maven/m2.conf" in result["hint"]
    assert "Maven" in output_of(hutch.bash("mvn -v", "--mount=/etc/maven/m2.conf"))
    machine.write("/etc/maven/m2.conf", shipped)
    assert output_of(hutch.bash("cat /etc/maven/m2.conf")) == shipped


def test_the_hint_tells_of_no_file_that_was_added(machine):
    machine.write("/etc/canary", SECRET)
    assert not machine.hutch.bash("cat /etc/canary")["hint"]


def test_a_change_to_what_is_public_shows_at_once(machine):
    script = "cat /etc/ssl/certs/ours.pem; tail -n 1 /etc/ssl/openssl.cnf"
    assert "ours" not in machine.hutch.bash(script)["stdout"]
    machine.write("/etc/ssl/certs/ours.pem", "ours\n")
    machine.write("/etc/ssl/certs/ours.key", SECRET, 0o600)
    assert output_of(machine.hutch.bash(script)).startswith("ours\n")
    machine.write("/etc/ssl/openssl.cnf", "# ours\n")
    assert output_of(machine.hutch.bash(f"{script}; {LIST}")) == "ours\n# ours\n"


def test_fonts_and_services_are_held_to_their_packages_too(machine):
    assert output_of(machine.hutch.bash("getent services ssh; fc-match serif")).count("\n") == 2
    for name in ("/etc/services", "/etc/fonts/fonts.conf", "/etc/fonts/conf.d/added.conf"):
        machine.write(name, SECRET)
    assert machine.hutch.bash(LIST)["stdout"] == ""
    assert machine.hutch.bash(LIST, "--mount=/etc/services")["stdout"] == "/etc/services\n"


def test_a_host_without_dpkg_has_what_is_public(machine):
    shutil.rmtree(machine.path("/var/lib/dpkg/info"))
    machine.path("/var/lib/dpkg/status").unlink()
    script = "ls -d /etc/{maven,ld.so.cache,passwd,services,ssl/certs/ca-certificates.crt}"
    shown = machine.hutch.bash(script)["stdout"].split()
    assert len(shown) == 4 and "/etc/maven" not in shown


def test_an_old_copy_goes_only_when_its_sandboxes_have(machine):
    hutch = machine.hutch
    machine.install("first", {"/etc/first": "first\n"})
    script = "echo ready; read line; cat /etc/first"
    with hutch.start("exec", "--", "sh", "-c", script, stdin=subprocess.PIPE) as running:
        assert running.stdout.readline() == b"ready\n"
        machine.install("second", {"/etc/second": "second"})
        assert output_of(hutch.bash("cat /etc/second")) == "second"
        old = machine.copies()
        assert len(old) == 2
        assert running.communicate(b"\n")[0] == b"first\n"
    machine.install("third", {"/etc/third": "third"})
    assert output_of(hutch.bash("cat /etc/third")) == "third"
    assert len(machine.copies()) == 1 and not machine.copies() & old


def test_a_server_renews_its_copy_and_serves_meanwhile(machine):
    with Server(machine.hutch) as server:

        def read(path):
            return server.run(f"cat {path}", language="bash")["stdout"]

        with (machine.store / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            machine.install("app", {"/etc/app.conf": "shipped"})
            assert read("/etc/maven/m2.conf") and not read("/etc/app.conf")
        assert host.wait_until(lambda: read("/etc/app.conf")) == "shipped"
        shutil.rmtree(machine.store)
        assert read("/etc/services")
        assert host.wait_until(lambda: read("/etc/app.conf")) == "shipped"


@pytest.fixture
def store(hutch):
    hutch.env["HUTCH_CACHE_DIR"] = str(hutch.top / "cache")
    return hutch.top / "cache/system-1"


def test_starts_at_the_same_time_make_one_copy(hutch, store):
    runs = [hutch.start("exec", "--", "cat", "/etc/maven/m2.conf") for _ in range(6)]
    assert {run.communicate()[0] for run in runs} == {Path("/etc/maven/m2.conf").read_bytes()}
    assert len(os.listdir(store)) == 3


def test_what_a_killed_start_left_is_replaced(hutch, store):
    with hutch.start("exec", "--", "true") as killed:
        host.wait_until(lambda: list(store.glob("*/etc")))
        killed.kill()
    assert output_of(hutch.bash("cat /etc/maven/m2.conf"))
    assert len(os.listdir(store)) == 3


@pytest.mark.parametrize("damage", [lambda index: index[:-3], lambda index: b"9" + index])
def test_a_copy_with_another_index_is_replaced(hutch, store, damage):
    hutch.bash("true")
    first, index = (store / "current").resolve(), store / "current/index"
    hutch.bash("true")
    assert (store / "current").resolve() == first
    index.write_bytes(damage(index.read_bytes()))
    assert output_of(hutch.bash("cat /etc/maven/m2.conf"))
    assert (store / "current").resolve() != first


def test_a_store_that_others_can_write_is_not_used(hutch, store):
    hutch.bash("true")
    (store / "current/etc/hosts").write_text(SECRET)
    store.chmod(0o777)
    assert "localhost" in output_of(hutch.bash("cat /etc/hosts /etc/maven/m2.conf"))
    (hutch.state / "system-1").chmod(0o777)
    result = hutch.bash("cat /etc/hosts /etc/services /etc/maven/m2.conf")
    assert "localhost" in result["stdout"] and "tcp" in result["stdout"]
    assert "can be written by another user" in result["hint"]


def test_etc_is_one_mount(any_hutch):
    mounts = output_of(any_hutch.bash("cut -d ' ' -f 5 /proc/self/mountinfo")).split()
    assert [each for each in mounts if each.startswith("/etc")] == ["/etc"]


@pytest.mark.parametrize(
    "target", ["app/deep/file", "maven/file", "maven/m2.conf", "hosts", "localtime", "ssl/certs/x"]
)
def test_a_mount_goes_anywhere_beneath_etc(any_hutch, target):
    any_hutch.write("file", "mine\n")
    script = f"cat /etc/{target}; id -un; ls /etc/maven/settings.xml /etc/ssl/openssl.cnf | wc -l"
    assert output_of(any_hutch.bash(script, f"--mount=file:/etc/{target}")) == "mine\nuser\n2\n"
