"""The layers behind images: what they keep, who shares them, and when they go."""

import json
import os
import shutil
import struct
import subprocess
import tarfile

import pytest
from support import host, ids, images, store
from support.hutch import output_of
from support.images import file, folder, hard_link, link, oci_layout, owned, tar, tar_of

pytestmark = pytest.mark.skipif(not host.IS_ROOT, reason="needs root, to mount and read layers")

KEY = "ab" * 32
NET_BIND_SERVICE = struct.pack("<5I", 0x02000001, 1 << 10, 0, 0, 0)


def add(hutch, name, *layers, **settings):
    done = images.import_image(hutch, name, tar_of(oci_layout(*layers, **settings)))
    assert done.returncode == 0, done.stderr
    return done.stderr


def test_owners_modes_links_and_attributes_are_kept(ids_hutch):
    hutch = ids_hutch
    hostile = {"user.overlay.opaque": b"y", "user.overlay.redirect": b"/x", "trusted.a": b"1"}
    said = add(
        hutch,
        "x",
        tar(
            owned(folder("home", 0o2750), 1000, 50, {"user.note": b"folder", **hostile}, time=7),
            owned(file("home/secret", "s", 0o600), 1000, 1000, {"user.note": b"\xff\0"}, time=8),
            file("home/unlisted/a"),
            hard_link("home/again", "home/secret"),
            owned(link("home/link", "secret"), 3, 4),
            file("usr/sudo", "#!", 0o4755),
            owned(file("usr/ping", "#!", 0o755), 0, 0, {"security.capability": NET_BIND_SERVICE}),
            owned(file("usr/far", "#!", 0o6755), 70000, 70000),
            folder("tmp", 0o1777),
            folder("shut", 0),
            images.entry("shut/pipe", tarfile.FIFOTYPE, mode=0o620),
            images.entry("null", tarfile.CHRTYPE),
        ),
    )
    seen = store.mounted(hutch, "x")
    expected = {
        "home": (0o2750, 1000, 50),
        "home/secret": (0o600, 1000, 1000),
        "home/again": (0o600, 1000, 1000),
        "home/link": (0o777, 3, 4),
        "home/unlisted": (0o755, 0, 0),
        "home/unlisted/a": (0o644, 0, 0),
        "usr": (0o755, 0, 0),
        "usr/sudo": (0o4755, 0, 0),
        "usr/ping": (0o755, 0, 0),
        "usr/far": (0o755, 65534, 65534),
        "tmp": (0o1777, 0, 0),
        "shut": (0, 0, 0),
        "shut/pipe": (0o620, 0, 0),
    }
    if not ids.has_range(hutch):
        expected["home"] = (0o750, 0, 0)
    assert {path: (each.mode, each.owner) for path, each in seen.items()} == {
        path: (mode, ids.on_host(hutch, uid, gid)) for path, (mode, uid, gid) in expected.items()
    }
    assert ("get nobody's" if ids.has_range(hutch) else "takes newuidmap") in said
    assert (seen["home"].time, seen["home/secret"].time) == (7, 8)
    # The capability holds only in a namespace whose root is the range's.
    root = struct.pack("<I", ids.on_host(hutch, 0, 0)[0])
    assert seen["usr/ping"].xattrs["security.capability"][4:] == NET_BIND_SERVICE[4:] + root

    (layer,) = (hutch.state / "images/layers").iterdir()
    assert layer.stat().st_mode & 0o777 == 0o700
    assert (layer / "files/home/again").samefile(layer / "files/home/secret")
    assert os.listxattr(layer / "files/home") == ["user.note"]
    assert os.getxattr(layer / "files/home/secret", "user.note") == b"\xff\0"
    for path in (hutch.state / "images/names/x/root").rglob("*"):
        assert path.is_symlink() or path.stat().st_mode & 0o7777 in (0o755, 0o644)
        assert os.listxattr(path, follow_symlinks=False) == []

    assert hutch("image", "rm", "x").returncode == 0
    assert store.layers(hutch) == set() and os.listdir(hutch.state / "images/data") == []


def test_an_overlay_shows_what_the_archives_mean(ids_hutch):
    hutch = ids_hutch
    names = ["gone", "tree/a", "opaque/old", "swap/a", "b", "usr/lib/old", "back/old"]
    add(
        hutch,
        "x",
        tar(*(file(name, "1") for name in names), link("lib", "usr/lib"), folder("tmp", 0o1777)),
        tar(
            *(file(name) for name in (".wh.gone", ".wh.tree", ".wh.back", "opaque/.wh..wh..opq")),
            *(file(name, "2") for name in ("opaque/new", "swap", "lib/new", "tmp/unlisted")),
            folder("b"),
            hard_link("linked", "usr/lib/old"),
        ),
        tar(folder("usr", 0o711), file("back/new", "3"), file("usr/lib/old", "3")),
    )
    seen = store.mounted(hutch, "x")
    assert len(store.layers(hutch)) == 3
    assert store.texts(hutch, "x") == {
        **dict.fromkeys(["opaque/new", "swap", "usr/lib/new", "tmp/unlisted"], "2"),
        **{"linked": "1", "back/new": "3", "usr/lib/old": "3"},
    }
    assert (seen["lib"].to, seen["tmp"].mode, seen["usr"].mode) == ("usr/lib", 0o1777, 0o711)
    flat = hutch.state / "images/names/x/root"
    assert {str(path.relative_to(flat)) for path in flat.rglob("*")} == set(seen)


def test_a_layer_may_repeat_and_a_deep_image_is_cut_to_a_stack(hutch):
    on, off = tar(file("switch", "on")), tar(file(".wh.switch"))
    add(hutch, "x", on, off, on, *(tar(file(f"n{i}", "1")) for i in range(32)))
    assert len(set(store.record(hutch, "x")["layers"])) == 32
    assert store.texts(hutch, "x") == {"switch": "on", **{f"n{i}": "1" for i in range(32)}}


def test_a_store_on_an_overlay_keeps_an_image_as_one_layer(hutch):
    """As in a container, where no whiteout can be made."""
    layers = tar_of({"a": "1", "usr/b": "2"}), tar(file(".wh.a"), file("c", "3"))
    hutch.write("image.tar", tar_of(oci_layout(*layers)))
    script = """mkdir lower upper work "$HUTCH_STATE_DIR"
        mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work overlay "$HUTCH_STATE_DIR"
        "$0" image import image.tar x >&2
        cd "$HUTCH_STATE_DIR/images"
        ls layers | wc -l; ls layers/*/files; cat names/x/root/usr/b"""
    command = ["unshare", "--mount", "sh", "-ec", script, hutch.program]
    assert subprocess.check_output(command, text=True, **hutch.options()) == "1\nc\nusr\n2"


def test_root_imports_a_folder_that_only_it_can_reach(hutch):
    for name, data in oci_layout(tar(file("a", "1"))).items():
        hutch.write(f"home/layout/{name}", data, 0o600)
    os.chown(hutch.dir / "home", host.ORDINARY_UID, 0)
    (hutch.dir / "home").chmod(0o700)
    done = hutch("image", "import", "home/layout", "x", umask=0o077)
    assert done.returncode == 0, done.stderr
    assert store.texts(hutch, "x") == {"a": "1"}


def test_imports_and_collectors_can_run_at_once(hutch):
    base = tar(file("base", "1"))
    archives = [
        hutch.write(f"{i}.tar", tar_of(oci_layout(base, tar(file("n", str(i)))))) for i in range(4)
    ]
    running = [hutch.start("image", "import", archive, "x") for archive in archives]
    while any(process.poll() is None for process in running):
        assert hutch("store", "prune").returncode == 0
    assert [(process.communicate(), process.returncode)[1] for process in running] == [0] * 4
    assert store.texts(hutch, "x") in [{"base": "1", "n": str(i)} for i in range(4)]
    assert len(store.usage(hutch)["layers"]) == 2


def test_an_image_runs_read_only_as_it_does_without_layers(ids_hutch):
    secret = owned(file("srv/secret", "read", 0o600), 33, 33)
    add(ids_hutch, "x", tar(*images.programs("bash")), tar(secret), env=["A=b"])
    assert output_of(ids_hutch.bash("echo $A $(</srv/secret)", "--image=x")) == "b read\n"


def test_images_share_layers_until_the_last_goes(ids_hutch):
    hutch = ids_hutch
    base = tar(file("big", os.urandom(2 << 20)), file("etc/crontab"))
    add(hutch, "a", base, tar(file("a")))
    add(hutch, "b", base, tar(file("b")))
    usage = store.usage(hutch)
    assert sorted(layer["images"] for layer in usage["layers"]) == [1, 1, 2]
    assert 2 << 20 < usage["bytes"] < 3 << 20
    assert all(each["bytes"] > 2 << 20 > each["own_bytes"] for each in usage["images"])
    assert "MB  image a\n" in hutch("store", "du").stdout
    shared = hutch.state / "images/layers" / store.record(hutch, "a")["layers"][0]
    assert (shared / "files/etc/crontab").stat().st_nlink == 1, "cron refuses it otherwise"

    hutch("image", "rm", "a")
    assert store.layers(hutch) == set(store.record(hutch, "b")["layers"])
    assert set(store.mounted(hutch, "b")) >= {"big", "b"}
    hutch("image", "rm", "b")
    assert store.usage(hutch)["bytes"] == 0


def test_a_sandbox_keeps_the_layers_of_a_removed_image(hutch):
    add(hutch, "x", tar(*images.programs("bash")))
    args = ["exec", "--image=x", "--", "bash", "-c", "echo up; read"]
    with hutch.start(*args, stdin=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"up\n"
        hutch("image", "rm", "x")
        hutch("store", "prune")
        assert len(store.layers(hutch)) == 1
        assert "a removed image that is still in use" in hutch("store", "du").stdout
        process.communicate(b"\n")
    hutch("store", "prune")
    assert store.layers(hutch) == set()


def test_an_image_of_a_later_format_keeps_every_layer(hutch):
    add(hutch, "x", tar(file("a")))
    (hutch.state / "images/names/x/image.json").write_text('{"version": 3}')
    assert "no layer is freed" in hutch("store", "prune").stderr
    assert len(store.layers(hutch)) == 1


def test_a_build_keeps_its_changes_as_layers(ids_hutch):
    hutch = ids_hutch
    add(hutch, "x", tar_of({"gone": "1", "made/old": "1", "changed": "1"}))
    script = """rm -r gone made; mkdir made; echo 2 >made/new; echo 2 >>changed; chmod 4700 changed
        python3 -c 'import socket; socket.socket(socket.AF_UNIX).bind("socket")'; chmod 0 ."""
    if ids.has_range(hutch):
        script += "; chown 5:6 . made"
    store.build(hutch, "from", "x", *store.run_step(hutch, script), "put", KEY, "commit", "built")
    seen = store.mounted(hutch, "built")
    assert set(seen) == {"made", "made/new", "changed"}
    assert (seen["changed"].data, seen["changed"].mode) == (b"12\n", 0o4700)
    assert seen["made"].owner == ids.on_host(hutch, 5, 6)
    assert os.listdir(hutch.state / "images/names/built/root/made") == ["new"]
    record = store.record(hutch, "built")
    assert record["config"] == {"User": "app", "Env": ["BUILT=1"]}
    top = hutch.state / "images/layers" / record["layers"][1] / "files"
    notes = {name for path in (top, *top.rglob("*")) for name in os.listxattr(path)}
    assert notes == {"user.overlay.opaque"}

    assert store.build(hutch, "get", KEY, "commit", "again") == "hit app\n"
    assert (hutch.state / "images/names/again").samefile(hutch.state / "images/names/built")
    hutch("image", "rm", "x", "built", "again")
    assert store.usage(hutch)["build_cache"]["entries"] == 1 and len(store.layers(hutch)) == 2
    assert hutch("store", "prune").stdout.endswith("; 0.0 MB is left\n")
    assert store.build(hutch, "get", KEY) == "miss\n" and store.layers(hutch) == set()


def test_a_build_holds_its_layers_until_it_dies(hutch):
    add(hutch, "x", tar(file("a")))
    command = [store.driver(hutch), "from", "x", *store.run_step(hutch, "touch b"), "wait", "-"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, **hutch.options(**pipes)) as process:
        assert process.stdout.readline() == b"waiting\n"
        hutch("image", "rm", "x")
        assert len(store.layers(hutch)) == 2
        process.kill()
    hutch("store", "prune")
    assert store.layers(hutch) == set()


def test_a_full_stack_is_flattened_exactly(hutch):
    first = tar(
        owned(folder("home", 0o2770), 7, 8, {"user.a": b"1"}, time=5),
        owned(file("home/tool", "#!", 0o4755), 7, 8, {"security.capability": NET_BIND_SERVICE}),
        hard_link("home/again", "home/tool"),
        images.entry("pipe", tarfile.FIFOTYPE),
        file("made/old"),
    )
    add(hutch, "x", first, *(tar(file(f"n{i}")) for i in range(30)))
    changes = store.run_step(hutch, "rm -r made n1; mkdir made; truncate -s 900K holes")
    more = store.run_step(hutch, "true")
    store.build(hutch, "from", "x", *changes, "commit", "tall", *more, "commit", "flat")
    assert [len(store.record(hutch, name)["layers"]) for name in ("tall", "flat")] == [32, 1]
    tall, flat = (store.mounted(hutch, name) for name in ("tall", "flat"))
    files = hutch.state / "images/layers" / store.record(hutch, "flat")["layers"][0] / "files"
    assert (files / "home/again").samefile(files / "home/tool")
    for seen in (tall, flat):  # which of the two names tar meets first is the filesystem's choice
        pair = seen.pop("home/tool"), seen.pop("home/again")
        seen["tool"] = next(each for each in pair if each.data)
    assert flat == tall and "made/old" not in flat and "n1" not in flat
    assert (files / "holes").stat().st_blocks == 0


def test_changes_that_are_too_deep_are_refused_and_removed(user_hutch):
    hutch = user_hutch
    add(hutch, "x", tar(file("a")))
    deep = store.run_step(hutch, "mkdir -p " + "d/" * 400)
    assert "nested more than 128 deep" in store.drive(hutch, "from", "x", *deep).stderr
    assert hutch("store", "prune").returncode == 0
    assert len(os.listdir(hutch.state / "images/data")) == len(store.layers(hutch)) == 1


def test_layers_of_a_lost_range_are_refused(subordinate_hutch):
    hutch = subordinate_hutch
    add(hutch, "x", tar(*images.programs("bash")))
    (hutch.etc / "subuid").write_text(f"other:100000:65536\n{hutch.uid}:200000:1000\n")
    assert "ids that this process does not have" in store.drive(hutch, "from", "x").stderr
    assert output_of(hutch.bash("echo runs", "--image=x")) == "runs\n"


def read_in_image(hutch, name):
    """The fixtures hold no programs, which would suit only one kind of machine."""
    root = hutch.state / "images/names" / name / "root"
    for info, data in images.programs("bash"):
        hutch.write(root / info.name, data, 0o755)
    return output_of(hutch.bash("echo $GREETING $(</srv/word)", f"--image={name}"))


def test_format_1_runs_as_it_did_and_serves_as_a_layer(ids_hutch):
    hutch = ids_hutch
    store.restore(hutch, "image-store-1.tar.gz")
    record = (hutch.state / "images/names/old/image.json").read_bytes()
    (row,) = json.loads(hutch("image", "ls", "--json").stdout)
    assert (row["name"], row["digest"], row["error"]) == ("old", json.loads(record)["digest"], None)

    store.build(hutch, "from", "old", *store.run_step(hutch, "echo >>srv/word"), "commit", "new")
    seen = store.mounted(hutch, "new")
    assert (seen["srv/word"].data, seen["tmp"].mode) == (b"kept\n", 0o1777)
    assert {each.owner for each in seen.values()} == {ids.on_host(hutch, 0, 0)}
    hutch("image", "rm", "new")
    assert len(store.layers(hutch)) == 1, "it is made once"
    assert (hutch.state / "images/names/old/image.json").read_bytes() == record
    assert read_in_image(hutch, "old") == "hello kept\n"
    hutch("image", "rm", "old")
    assert store.usage(hutch)["bytes"] == 0


def test_format_2_opens(user_hutch):
    hutch = user_hutch
    store.restore(hutch, "image-store-2.tar.gz")
    assert store.build(hutch, "get", KEY, "commit", "cached", "from", "old") == "hit app\n"
    assert store.texts(hutch, "old") == {"srv/word": "kept"}
    assert store.texts(hutch, "cached") == {"srv/word": "kept", "built": ""}
    assert read_in_image(hutch, "old") == "hello kept\n"


RENAMES = "renameat,renameat2,rename"
CHANGES = f"{RENAMES},mkdirat,mkdir,symlinkat,unlinkat,fsync,syncfs,linkat"


def crashes(hutch, command, calls, follow):
    """Runs `command()` again and again, killed at each of these calls in turn."""
    env = {"ASAN_OPTIONS": hutch.env["ASAN_OPTIONS"] + ":detect_leaks=0"}
    for call in calls.split(","):
        for count in range(1, 1000):
            kill = f"--inject=?{call}:signal=KILL:when={count}"
            trace = ["strace", *follow, "-o", hutch.top / "trace", f"--trace=?{call}", kill]
            subprocess.run([*trace, *command()], capture_output=True, **hutch.options(env))
            yield
            lines = (hutch.top / "trace").read_text().splitlines()
            if not any(call in line and line.endswith("= ?") for line in lines):
                break


@pytest.mark.parametrize(
    ("job", "calls", "follow"),
    [
        pytest.param("import", RENAMES, [], id="at renames"),
        *(
            pytest.param(job, CHANGES, follow, id=f"{job}{whom}", marks=pytest.mark.slow)
            for job in ("import", "build")
            for follow, whom in (([], ""), (["-f"], "'s helpers"))
        ),
    ],
)
@pytest.mark.timeout(600)
def test_a_crash_leaves_each_thing_whole_or_absent(hutch, job, calls, follow):
    base = tar(file("base", "1"))
    add(hutch, "x", base, tar(file("a", "old")))
    saved = shutil.move(hutch.state, hutch.top / "saved")
    archive = hutch.write("new.tar", tar_of(oci_layout(base, tar(file("a", "new")))))

    def command():
        shutil.rmtree(hutch.state, ignore_errors=True)
        subprocess.run(["cp", "-a", saved, hutch.state], check=True)
        if job == "import":
            return [hutch.program, "image", "import", archive, "x"]
        change = store.run_step(hutch, "printf new >a")
        return [store.driver(hutch), "from", "x", *change, "put", KEY, "commit", "x"]

    outcomes = []
    for _ in crashes(hutch, command, calls, follow):
        outcomes.append((hutch.state / "images/names/x/root/a").read_text())
        for layer in (hutch.state / "images/layers").iterdir():
            assert (layer / "layer.json").exists() and len(os.listdir(layer / "files")) == 1
        assert hutch("store", "prune").returncode == 0
        assert store.texts(hutch, "x") == {"base": "1", "a": outcomes[-1]}
        assert store.layers(hutch) == set(store.record(hutch, "x")["layers"])
        assert len(os.listdir(hutch.state / "images/data")) == 1
    assert outcomes.count("old") >= 4 and "new" in outcomes
