"""What code can do with a writable root, as root and as the image's other accounts."""

import json

import pytest
from support import host, ids, images, machine, store
from support.machine import APP, lines, run


@pytest.fixture(params=["root", "subordinate"])
def ranged(request):
    return machine.add_image(request.getfixturevalue(f"{request.param}_hutch"))


@pytest.mark.parametrize("storage", ["memory", "disk"])
def test_changes_are_private_and_end_with_the_sandbox(ids_hutch, storage):
    hutch = machine.add_image(ids_hutch)
    script = """
        id -u; echo $HOME $USER $PWD
        echo new > /srv/old/file; cat /srv/old/file
        rm -r /srv/old; mkdir /srv/old /app; ls /srv/old
        echo 'echo ran' > /bin/made; chmod +x /bin/made; made
        echo >> /etc/hosts; cat /etc/hostname
    """
    result = run(hutch, script, f"--storage={storage}")
    assert result["stdout"].splitlines() == ["0", "/root root /workspace", "new", "ran", "sandbox"]
    assert result["isolation"]["ids"] == ("range" if ids.has_range(hutch) else "single")
    again = "cat /srv/old/file; test ! -e /app; test ! -e /bin/made; cat /etc/hosts"
    assert lines(hutch, again)[:2] == ["old", "127.0.0.1 localhost"]


@pytest.mark.parametrize("storage", ["memory", "disk"])
def test_files_come_in_and_go_out(ids_hutch, storage):
    hutch = machine.add_image(ids_hutch)
    hutch.write("in.txt", "hello\n")
    lines(
        hutch,
        "mkdir d; cat in.txt > d/out.txt",
        "--file=in.txt",
        "--out=out",
        f"--storage={storage}",
    )
    assert (hutch.dir / "out/d/out.txt").read_text() == "hello\n"


def test_accounts_are_real_with_a_range(ranged):
    ranged.write("data/in.txt", "")
    script = """
        id -u; id -G; echo $HOME $LOGNAME; stat -c %u data data/in.txt /home/app
        touch /home/app/own /tmp/own /dev/shm/own own; echo reopened >> /dev/stdout
        touch /etc/new 2>/dev/null || cat /etc/shadow 2>/dev/null || echo closed
        id-as-root -u
    """
    assert lines(ranged, script, "--user=app", "--file=data") == [
        *(str(APP), f"{APP} 50", "/home/app app", *[str(APP)] * 3, "reopened", "closed", "0")
    ]
    script = """
        touch f; chown 65535:50 f; chmod 4755 f; stat -c '%u:%g %a' f
        setpriv --reuid=app --regid=app --clear-groups id -u
    """
    assert lines(ranged, script) == ["65535:50 4755", str(APP)]
    assert lines(ranged, "id -u; id -G; echo $HOME", "--user=77:staff") == ["77", "50", "/"]


def test_root_sees_and_ends_other_accounts_processes(ranged):
    script = """
        setpriv --reuid=app sleep 100 &
        until [ "$(cat /proc/$!/comm)" = sleep ]; do :; done
        kill $!; wait $! || echo $?
    """
    assert lines(ranged, script) == ["143"]


def test_one_id_pretends_to_change_owners_and_refuses_accounts(user_hutch):
    hutch = machine.add_image(user_hutch)
    assert lines(hutch, "touch f; chown app:staff f; stat -c %u:%g f") == ["0:0"]
    result = run(hutch, "id", "--user=app")
    assert (result["status"], result["stdout"]) == ("error", "")
    assert "only root's id" in result["hint"] and "/etc/subuid" in result["hint"]


@pytest.mark.parametrize(
    ("user", "complaint"),
    [("ghost", "no account called ghost"), ("app:x", "no group called x"), ("70000", "end at")],
)
def test_a_bad_account_is_named(root_hutch, user, complaint):
    result = run(machine.add_image(root_hutch), "echo ran", f"--user={user}")
    assert (result["status"], result["stdout"]) == ("error", "")
    assert complaint in result["hint"]


def test_the_images_user_and_folder_apply_only_to_a_writable_root(root_hutch):
    hutch = machine.add_image(root_hutch, User="app", WorkingDir="/app", Env=["HOME=/srv"])
    script = "echo $(id -u) $PWD $HOME"
    assert lines(hutch, script) == [f"{APP} /app /srv"]
    assert lines(hutch, script, "--preset=machine", "--cwd=/workspace") == ["0 /workspace /srv"]
    done = hutch("exec", "--image=base", "--", "sh", "-c", script)
    assert done.stdout == "1000 /workspace /home/user\n"


def test_a_mount_leaves_the_images_folders_as_they_are(ranged):
    ranged.write("shown/file", "host\n")
    script = "cat /home/app/shown/file; stat -c '%u %a' /home/app"
    assert lines(ranged, script, "--mount=shown:/home/app/shown") == ["host", f"{APP} 750"]


def test_a_service_and_an_allowed_host_share_a_port(ids_hutch, web):
    hutch = machine.add_image(ids_hutch, "base", *images.programs("perl"))
    program = """
        sub fetch { system "bash", "-c", 'exec 3<>/dev/tcp/api.test/80
            printf "GET / HTTP/1.0\\r\\nHost: api.test\\r\\n\\r\\n" >&3; cat <&3' }
        fetch;
        socket(my $all, 2, 1, 0); bind($all, pack("Sn x12", 2, 80)) && listen($all, 1) or die $!;
        fetch;
    """
    flags = ["--writable-root", *web.flags(), "--allow=api.test"]
    result = hutch.result("exec", *flags, "--", "perl", "-e", program)
    assert result["stdout"].count("hello") == 2, result


def test_an_image_in_the_first_format_serves_too(ids_hutch):
    hutch = ids_hutch
    store.restore(hutch, "image-store-1.tar.gz")
    for info, data in images.programs("sh", "cat"):
        hutch.write(hutch.state / "images/names/old/root" / info.name, data, 0o755)
    for _ in ("it is converted", "it has been"):
        assert lines(hutch, "echo ! >> /srv/word; cat /srv/word", "--image=old") == ["kept!"]


def test_the_images_links_cannot_redirect_a_mount(hutch):
    outside = hutch.mkdir("outside")
    machine.add_image(hutch, "base", images.link("opt", outside))
    result = run(hutch, "echo ran")
    assert result["status"] == "sandbox_error" and "symbolic link" in result["hint"]
    assert list(outside.iterdir()) == []


@pytest.mark.parametrize("storage", ["memory", "disk"])
def test_changes_count_against_the_disk_limit_whoever_owns_them(ids_hutch, storage):
    hutch = machine.add_image(ids_hutch)
    script = """
        mkdir -m 700 /closed; chown app /closed
        for i in 1 2 3 4 5 6; do head -c 8M /dev/zero > /closed/$i; done; sleep 20
    """
    result = run(hutch, script, "--disk=16", f"--storage={storage}")
    assert (result["status"], result["limit"]) == ("resource_exceeded", "disk")
    host.wait_until(lambda: not list(hutch.state.glob("disks/*/*")))


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--user=root"], "user needs writable_root"),
        (["--writable-root", "--user=a b"], "expected USER or USER:GROUP"),
        (["--writable-root", "--user=a:"], "expected USER or USER:GROUP"),
        (["--writable-root", "--commands=ls"], "commands cannot be enforced"),
        (["--writable-root", "--no-workspace-exec"], "workspace_exec cannot be false"),
        (["--writable-root"], "hutch image base"),
        (["--writable-root", "--backend=docker"], "docker backend has no writable root"),
        (["--writable-root", "--backend=microvm", "--mount=.:/m:rw"], "microVM cannot have both"),
    ],
)
def test_refusals(hutch, flags, complaint):
    done = hutch("exec", *flags, "--", "echo", "ran")
    assert (done.returncode, done.stdout) == (125, "")
    assert complaint in done.stderr


def test_the_preset_changes_defaults_only(hutch):
    def show(*flags):
        shown = json.loads(hutch("policy", "show", "--preset=machine", *flags).stdout)
        return [shown[key] for key in ("writable_root", "user", "image", "debug")]

    assert show() == [True, "root", "base", True]
    assert show("--user=app", "--image=other") == [True, "app", "other", True]
    assert show("--no-writable-root") == [False, None, None, True]
