"""`hutch image import`, `ls` and `rm`."""

import bz2
import gzip
import hashlib
import json
import lzma
import os
import stat
import subprocess
import tarfile

import pytest
from support import host, images, leftovers
from support.images import file, folder, hard_link, import_image, link, oci_layout, tar, tar_of


def listed(hutch):
    return {row["name"]: row for row in json.loads(hutch("image", "ls", "--json").stdout)}


def stored(hutch):
    return list((hutch.state / "images/data").iterdir())


def root_of(hutch, done):
    assert done.returncode == 0, done.stderr
    return hutch.state / "images/names" / done.stdout.split()[0].replace("/", "+") / "root"


def imported(hutch, data, *flags):
    return root_of(hutch, import_image(hutch, "x", data, *flags))


def texts(root):
    return {str(p.relative_to(root)): p.read_text() for p in root.rglob("*") if p.is_file()}


def refused(hutch, data, *flags):
    done = import_image(hutch, "x", data, *flags)
    assert done.returncode == 125, done.stdout
    assert stored(hutch) == [] and os.listdir(hutch.state / "images/layers") == []
    return done.stderr


def test_a_root_filesystem(any_hutch):
    data = tar(
        folder("./", 0o700),
        folder("./private", 0o000),
        file("./private/café \udcff", "text", 0o600),
        file("/usr/bin/tool", "#!", 0o6750),
        hard_link("usr/bin/again", "usr/bin/tool"),
        link("bin", "usr/bin"),
        file(".wh.kept", "only layers have whiteouts"),
        file("manifest.json", "an application's own"),
        images.entry("dev/null", tarfile.CHRTYPE),
        images.entry("pipe", tarfile.FIFOTYPE),
    )
    done = import_image(any_hutch, "example.com/team/x:1", data)
    root = root_of(any_hutch, done)
    assert done.stdout == f"example.com/team/x:1 {images.digest(data)}\n"
    assert "reading the archive" in done.stderr
    assert {
        str(p.relative_to(root)): stat.filemode(p.lstat().st_mode) for p in root.rglob("*")
    } == {
        "private": "drwxr-xr-x",
        "private/café \udcff": "-rw-r--r--",
        "usr": "drwxr-xr-x",
        "usr/bin": "drwxr-xr-x",
        "usr/bin/tool": "-rwxr-xr-x",
        "usr/bin/again": "-rwxr-xr-x",
        "bin": "lrwxrwxrwx",
        "dev": "drwxr-xr-x",
        ".wh.kept": "-rw-r--r--",
        "manifest.json": "-rw-r--r--",
    }
    assert (root / "bin/again").samefile(root / "usr/bin/tool")
    assert listed(any_hutch)["example.com/team/x:1"]["digest"] == images.digest(data)
    assert "example.com/team/x:1  sha256:" in any_hutch("image", "ls").stdout


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress])
def test_a_compressed_archive_on_standard_input(hutch, compress):
    data = compress(tar(file("a", "1")))
    assert hutch("image", "import", "-", "x", input=data, text=False).returncode == 0
    assert texts(hutch.state / "images/names/x/root") == {"a": "1"}


LAYERS = [
    tar_of(dict.fromkeys(["gone", "tree/a", "opaque/old", "opaque/sub/old", "swap/a", "b"], "1")),
    tar(
        file(".wh.gone"),
        file(".wh.tree"),
        file(".wh.never-there"),
        file("opaque/sub/early", "2"),
        file("opaque/.wh..wh..opq"),
        file("opaque/late", "2"),
        file("swap", "2"),
        folder("b"),
        file("b/c", "2"),
        file("same-layer", "2"),
        file(".wh.same-layer"),
    ),
    tar(),
]
MERGED = dict.fromkeys(["opaque/sub/early", "opaque/late", "swap", "b/c", "same-layer"], "2")


def write_layout(hutch, files):
    for name, data in files.items():
        hutch.write(f"layout/{name}", data)


def test_layers_of_an_oci_folder(any_hutch):
    write_layout(any_hutch, oci_layout(*LAYERS))
    done = any_hutch("image", "import", "layout", "x")
    assert texts(root_of(any_hutch, done)) == MERGED
    assert images.digest(images.config(LAYERS)) in done.stdout
    assert "layer 2 of 3" in done.stderr
    assert (any_hutch.dir / "layout/index.json").exists()


@pytest.mark.parametrize(
    "target", [["docker-archive:out.tar"], ["--dest-compress-format=zstd", "oci-archive:out.tar"]]
)
def test_archives_that_skopeo_wrote(hutch, target):
    write_layout(hutch, oci_layout(*LAYERS))
    subprocess.run(["skopeo", "copy", "-q", "oci:layout", *target], check=True, **hutch.options())
    assert texts(root_of(hutch, hutch("image", "import", "out.tar", "x"))) == MERGED


def test_the_image_for_this_machine_is_chosen(hutch):
    files, variants = {}, []
    for name in ("s390x", images.ARCHITECTURE):
        manifest = images.add_manifest(files, [tar(file("for", name))], architecture=name)
        variants.append({**manifest, "platform": {"os": "linux", "architecture": name}})
    foreign = tar_of(oci_layout(tar(file("a")), architecture="s390x"))
    assert "is for linux/s390x" in refused(hutch, foreign)
    index = images.add_blob(files, {"manifests": variants}, "index.v1+json")
    root = imported(hutch, tar_of(images.with_index(files, index)))
    assert texts(root) == {"for": images.ARCHITECTURE}


def test_a_tag_chooses_among_several(hutch):
    files = {}
    manifests = [
        {
            **images.add_manifest(files, [tar(file("tag", tag))]),
            "annotations": {"org.opencontainers.image.ref.name": tag},
        }
        for tag in ("one", "two")
    ]
    data = tar_of(images.with_index(files, *manifests))
    assert "choose with --tag from one, two" in refused(hutch, data)
    assert "its tags are: one, two" in refused(hutch, data, "--tag", "three")
    assert texts(imported(hutch, data, "--tag", "two")) == {"tag": "two"}


def test_one_image_with_two_tags_needs_no_choice(hutch):
    files = {}
    manifest = images.add_manifest(files, [tar(file("a", "1"))])
    tagged = [
        {**manifest, "annotations": {"org.opencontainers.image.ref.name": tag}}
        for tag in ("1.0", "latest")
    ]
    assert texts(imported(hutch, tar_of(images.with_index(files, *tagged)))) == {"a": "1"}

    config = images.config([])
    name = images.digest(config)[7:] + ".json"
    saved = [{"Config": name, "Layers": [], "RepoTags": [tag]} for tag in ("x:1.0", "x:latest")]
    assert texts(imported(hutch, tar_of({"manifest.json": json.dumps(saved), name: config}))) == {}


def test_a_full_name_chooses_among_images_that_share_a_tag(hutch):
    files = {}
    manifests = [
        {
            **images.add_manifest(files, [tar(file("name", name))]),
            "annotations": {
                "org.opencontainers.image.ref.name": "latest",
                "io.containerd.image.name": f"{name}:latest",
            },
        }
        for name in ("one", "two")
    ]
    data = tar_of(images.with_index(files, *manifests))
    assert texts(imported(hutch, data, "--tag", "two:latest")) == {"name": "two"}


def sha512(data):
    return "sha512:" + hashlib.sha512(data).hexdigest()


def layout_by_sha512(stored_layers, plain_layers):
    """The files of a layout, its configuration, and the manifest.json of a `docker save` of it."""
    files = {}

    def add(data):
        files[path_of(data)] = data
        return {"digest": sha512(data), "size": len(data)}

    def path_of(data):
        return "blobs/" + sha512(data).replace(":", "/")

    settings = json.loads(images.config([]))
    settings["rootfs"]["diff_ids"] = [sha512(layer) for layer in plain_layers]
    config = json.dumps(settings).encode()
    manifest = {"config": add(config), "layers": [add(layer) for layer in stored_layers]}
    saved = [{"Config": path_of(config), "Layers": [path_of(layer) for layer in stored_layers]}]
    return images.with_index(files, add(json.dumps(manifest).encode())), config, json.dumps(saved)


def test_sha512_digests_are_verified_and_the_store_keeps_sha256(hutch):
    layer = tar(file("a", "1"))
    files, config, saved = layout_by_sha512([gzip.compress(layer)], [layer])
    for name in [name for name in files if name.startswith("blobs/")]:
        assert "its own is sha512:" in refused(hutch, tar_of({**files, name: b"{}"}))
    other, _, _ = layout_by_sha512([layer], [tar()])
    assert "layer 1 of 1: it does not match its digest sha512:" in refused(hutch, tar_of(other))
    for more in ({}, {"manifest.json": saved}):
        assert texts(imported(hutch, tar_of({**files, **more}))) == {"a": "1"}
        assert listed(hutch)["x"]["digest"] == images.digest(config)


@pytest.mark.parametrize("compress", [bytes, gzip.compress, bz2.compress, lzma.compress])
def test_layers_with_no_bytes_or_no_end(hutch, compress):
    layers = [b"", tar(file("a", "1"))[:1024], bytes(512), bytes(1024), b""]
    wrong, _, _ = layout_by_sha512([compress(b"")], [tar()])
    assert "does not match its digest" in refused(hutch, tar_of(wrong))
    files, _, _ = layout_by_sha512([compress(layer) for layer in layers], layers)
    assert texts(imported(hutch, tar_of(files))) == {"a": "1"}


def test_files_beneath_dangling_links_make_the_folders_that_those_name(hutch):
    outside = hutch.mkdir("outside")
    links = tar(
        link("lib", "usr/lib/"),
        link("var/run", "../run"),
        link("chain", "/var/run/lock"),
        link("climb", "lib/../share/."),
        link("absolute", outside / "absolute"),
        link("relative", "../" * 30 + str(outside / "relative")),
    )
    names = ["chain/a", "climb/b", "lib/sub/c", "absolute/d", "relative/e"]
    root = imported(hutch, tar_of(oci_layout(links, tar_of(dict.fromkeys(names, "1")))))
    inside = outside.relative_to("/")
    made = ["run/lock/a", "usr/share/b", "usr/lib/sub/c"]
    made += [f"{inside}/absolute/d", f"{inside}/relative/e"]
    assert texts(root) == dict.fromkeys(made, "1")
    assert (root / "lib").is_symlink() and list(outside.iterdir()) == []


def test_every_blob_is_verified(hutch):
    files = oci_layout(tar(file("a", "1")))
    blobs = [name for name in files if name.startswith("blobs/")]
    assert len(blobs) == 3
    for name in blobs:
        assert "does not match its digest" in refused(hutch, tar_of({**files, name: b"{}"}))


def test_a_saved_layer_is_verified_by_its_diff_id(hutch):
    config = images.config([tar(file("a", "right"))])
    name = images.digest(config)[7:] + ".json"
    manifest = json.dumps([{"Config": name, "Layers": ["1/layer.tar"]}])
    files = {"manifest.json": manifest, name: config, "1/layer.tar": tar(file("a", "wrong"))}
    assert "layer 1 of 1: it does not match its digest" in refused(hutch, tar_of(files))


def test_links_never_lead_out(hutch):
    canary = hutch.write("outside/canary", "safe")
    outside = canary.parent
    layers = [
        tar(
            folder(str(outside)),
            link("absolute", outside),
            link("relative", "../" * 30 + str(outside)),
            link("last", canary),
        ),
        tar(file("absolute/.wh..wh..opq"), file("relative/.wh.canary")),
        tar(file("absolute/a", "1"), file("relative/b", "2"), file("last", "3")),
    ]
    assert "cannot link" in refused(hutch, tar(hard_link("stolen", canary)))
    root = imported(hutch, tar_of(oci_layout(*layers)))
    assert texts(outside) == {"canary": "safe"}
    assert texts(root / outside.relative_to("/")) == {"a": "1", "b": "2"}
    assert (root / "last").read_text() == "3"


DEEP = "/".join("d" * 100)


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (tar(file("../up")), 'without ".."'),
        (tar(hard_link("a", "../image.json")), 'without ".."'),
        (tar_of(oci_layout(tar(file("a/.wh...")))), "names no file"),
        (tar(file(f"{DEEP}/{DEEP}")), "nested more than 128"),
        (tar(folder(DEEP), link("jump", DEEP), file(f"jump/{DEEP}")), "nested more than 128"),
        (tar(link("loop", "loop"), file("loop/a")), "Too many levels"),
        (tar(link("loop", "new/../loop"), file("loop/a")), "Too many levels"),
        (tar(link("far", f"{DEEP}/{DEEP}"), file("far/a")), "nested more than 128"),
        (tar(file("../\x1b[2J")), "\\x1b[2J"),
        (tar_of(oci_layout(*[tar()] * 257)), "more than 256 layers"),
        (tar_of(images.with_index({}, {"digest": "sha256:../x"})), "not a SHA-256 digest"),
        (tar_of({"manifest.json": "[", "repositories": ""}), "invalid JSON"),
        (tar(file("a", "x" * 5000))[:2000], "cut short"),
        (gzip.compress(tar(file("a", os.urandom(5000))))[:2000], "cut short"),
        (b"hello\n" * 200, "no tar archive"),
        (b"", "is empty"),
        (tar(), "is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_archives(hutch, data, reason):
    assert reason in refused(hutch, data)


def test_size_is_bounded(hutch):
    layer = tar(file("a", bytes(700_000)))
    assert "raise --max-size" in refused(hutch, tar_of(oci_layout(layer, layer)), "--max-size=1")
    assert "raise --max-size" in refused(hutch, gzip.compress(bytes(2 << 20)), "--max-size=1")
    subprocess.run("truncate -s 1T holes && tar cSf s.tar holes", shell=True, cwd=hutch.dir)
    assert "raise --max-size" in refused(hutch, (hutch.dir / "s.tar").read_bytes())
    assert imported(hutch, tar_of(oci_layout(layer, layer)), "--max-size=2").is_dir()


def test_an_interrupted_import_leaves_the_old_image(any_hutch):
    hutch = any_hutch
    root = imported(hutch, tar(file("a", "old")))
    with hutch.start("image", "import", "-", "x", stdin=subprocess.PIPE) as process:
        process.stdin.write(tar(file("begun"), file("a", bytes(2 << 20)))[: 1 << 20])
        process.stdin.flush()
        host.wait_until(lambda: list(hutch.state.rglob("begun")))
        assert list(listed(hutch)) == ["x"]
        assert len(stored(hutch)) == 2, "an import under way is not garbage"

        child = f"/proc/{leftovers.children_of(process.pid)[0]}"
        with open(f"{child}/status") as status:
            # CHOWN, DAC_OVERRIDE, FOWNER, FSETID, SETGID, SETUID and SETFCAP, over its own ids.
            assert {"Seccomp:\t2\n", "CapEff:\t00000000800000db\n"} <= set(status)
        assert os.readlink(f"{child}/ns/user") != os.readlink("/proc/self/ns/user")
        with open(f"{child}/uid_map") as ids:
            assert all(line.split()[1] != "0" for line in ids)
        assert os.readlink(f"{child}/root").startswith(str(hutch.state))
        assert os.readlink(f"{child}/ns/net") != os.readlink("/proc/self/ns/net")
        process.kill()
    assert list(listed(hutch)) == ["x"]
    host.wait_until(lambda: listed(hutch) and len(stored(hutch)) == 1)
    assert texts(root) == {"a": "old"}


def test_replacing_and_removing(hutch):
    imported(hutch, tar(file("a", "old")))
    assert texts(imported(hutch, tar(file("b", "new")))) == {"b": "new"}
    assert len(stored(hutch)) == 1
    assert hutch("image", "rm", "x").returncode == 0
    assert stored(hutch) == []
    assert "there is no image called x" in hutch("image", "rm", "x").stderr


def test_a_later_format_is_listed_and_kept(hutch):
    record = imported(hutch, tar(file("a"))).parent / "image.json"
    record.write_text('{"version": 3}')
    assert "upgrade hutch" in listed(hutch)["x"]["error"]
    assert len(stored(hutch)) == 1


@pytest.mark.parametrize(
    ("args", "reason"),
    [
        ([], "usage"),
        (["shove"], "not one of"),
        (["import", "a"], "usage"),
        (["import", "missing.tar", "x"], "No such file"),
        (["import", ".", "x"], "no OCI layout"),
        (["import", ".", "../x"], "no image name"),
        (["import", "--max-size", "0", ".", "x"], "--max-size takes"),
    ],
)
def test_bad_usage(hutch, args, reason):
    done = hutch("image", *args)
    assert done.returncode == 125
    assert reason in done.stderr
