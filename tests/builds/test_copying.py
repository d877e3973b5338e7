"""COPY, ADD and the context."""

import gzip
import os
import stat
import tarfile

import pytest
from support import builds, ids, images, store
from support.builds import build, cached_steps, refusal, texts


def fill_context(hutch, *names):
    for name in names:
        hutch.write(f"context/{name}", name)
    return hutch.dir / "context"


def test_sources_and_destinations(any_hutch):
    context = fill_context(
        any_hutch, "a.txt", "b.txt", "with space", "src/x.c", "src/lib/y.c", "src/z.o"
    )
    (context / "src/link").symlink_to("/etc/passwd")
    (context / "alias").symlink_to("src/lib")
    build(
        any_hutch,
        """FROM scratch
        ARG kind=txt
        COPY a.txt /renamed
        COPY *.$kind absent* /many/
        COPY b.txt /renamed
        WORKDIR /app
        COPY ["with space", "."]
        COPY src tree
        COPY a.txt tree
        COPY alias followed
        COPY --exclude=*.o --exclude=li* src /less
        COPY --parents src/./**/*.c /parents
        """,
    )
    assert texts(any_hutch) == {
        "renamed": "b.txt",
        "many/a.txt": "a.txt",
        "many/b.txt": "b.txt",
        "app/with space": "with space",
        "app/tree/a.txt": "a.txt",
        "app/tree/x.c": "src/x.c",
        "app/tree/z.o": "src/z.o",
        "app/tree/lib/y.c": "src/lib/y.c",
        "app/tree/link": "-> /etc/passwd",
        "app/followed/y.c": "src/lib/y.c",
        "less/x.c": "src/x.c",
        "parents/x.c": "src/x.c",
        "parents/lib/y.c": "src/lib/y.c",
    }


@pytest.mark.slow
@pytest.mark.boundary
def test_owners_and_modes(ids_hutch, root_hutch):
    hutch = builds.add_base(ids_hutch)
    hutch.write("context/dir/file", "", 0o640)
    os.link(hutch.dir / "context/dir/file", hutch.dir / "context/dir/same")
    done = build(
        hutch,
        """FROM tiny AS first
        COPY dir /plain
        COPY --chown=app:staff --chmod=4750 dir/file /made/named
        COPY --chown=7 --chmod=go+r dir/file /share/
        FROM first
        COPY --from=0 /made /kept
        USER app
        WORKDIR /own
        """,
    )
    seen = store.mounted(hutch, "built")
    expected = {
        "plain/file": (0, 0, 0o640),
        "made": (1000, 50, 0o755),
        "made/named": (1000, 50, 0o4750),
        "usr/share/file": (7, 7, 0o644),
        "kept/named": (1000, 50, 0o4750),
        "own": (1000, 1001, 0o755),
    }
    for path, (uid, gid, mode) in expected.items():
        assert (seen[path].owner, seen[path].mode) == (ids.on_host(hutch, uid, gid), mode), path
    assert {seen["plain/file"].to, seen["plain/same"].to} & {"plain/file", "plain/same"}
    assert ("no subordinate ids" in done.stderr) != ids.has_range(hutch)


def test_add_unpacks_what_is_an_archive(any_hutch):
    members = images.file("./d/f", "in"), images.hard_link("d/g", "d/f"), images.link("l", "d")
    any_hutch.write(
        "context/packed", gzip.compress(images.tar(*members, images.file("l/h", "via")))
    )
    any_hutch.write("context/not.tar", "plain")
    any_hutch.write("context/kept.tar", images.tar(images.file("x")))
    build(any_hutch, "FROM scratch\nADD packed not.tar /a/\nADD --unpack=false kept.tar /b/")
    assert texts(any_hutch, "a") == {
        "d/f": "in",
        "d/g": "in",
        "d/h": "via",
        "l": "-> d",
        "not.tar": "plain",
    }
    assert list(texts(any_hutch, "b")) == ["kept.tar"]


def test_here_documents(hutch):
    dockerfile = (
        "FROM scratch\nENV v=1\nCOPY <<a <<-'b' /\n\"$v\" \\$v\na\n\t$v\n\tb\nCOPY <<E /c\nE\n"
    )
    build(hutch, dockerfile)
    assert texts(hutch) == {"a": '"1" $v\n', "b": "$v\n", "c": ""}


def test_dockerignore(any_hutch):
    context = fill_context(
        any_hutch, ".env", "a.md", "keep.md", "deps/x", "deps/sub/wanted", "deps/no/y"
    )
    (context / "peek").symlink_to(".env")
    any_hutch.write(
        "context/.dockerignore", "\ufeff.*\r\nD*\r\n*.md\r\n!keep.md\r\ndeps\r\n!**/wanted"
    )
    build(any_hutch, "FROM scratch\nCOPY . /\nCOPY *.md pee? /found/")
    assert texts(any_hutch) == {
        "keep.md": "keep.md",
        "found/keep.md": "keep.md",
        "deps/sub/wanted": "deps/sub/wanted",
        "peek": "-> .env",
    }
    assert not (any_hutch.state / "images/names/built/root/deps/no").exists()
    assert "line 2: .env is excluded by .dockerignore" in refusal(
        any_hutch, "FROM scratch\nCOPY .env /"
    )
    assert "peek is not in the context" in refusal(any_hutch, "FROM scratch\nCOPY peek /")
    any_hutch.write("context/Dockerfile.dockerignore", "deps")
    build(any_hutch, "FROM scratch\nCOPY peek /")
    assert texts(any_hutch) == {"peek": ".env"}


@pytest.mark.slow
@pytest.mark.boundary
def test_nothing_outside_the_context_is_read(any_hutch):
    canary = any_hutch.write("outside/canary", "FROM scratch")
    context = fill_context(any_hutch, "inside")
    links = {"absolute": canary, "relative": "../outside/canary", "folder": canary.parent}
    for name, target in {**links, "control": "/../inside"}.items():
        (context / name).symlink_to(target)
    for source in ("../outside/canary", canary, "absolute", "relative", "folder/canary"):
        assert "is not in the context" in refusal(any_hutch, f"FROM scratch\nCOPY {source} /")
    stages = "FROM scratch AS a\nCOPY . /\nFROM scratch\nCOPY --from=a {} /"
    for source in ("absolute", "relative", "../" * 12 + str(canary)):
        assert "is not in that stage" in refusal(any_hutch, stages.format(source))
    build(any_hutch, stages.format("control") + "\nCOPY control ../*/can* folder/* /also/")
    assert texts(any_hutch) == {"control": "inside", "also/control": "inside"}
    for name in (".dockerignore", "Dockerfile"):
        (context / name).unlink(missing_ok=True)
        (context / name).symlink_to(canary)
        done = any_hutch("image", "build", "-t", "x", "context")
        assert f"{name} is a link to nothing within the context" in done.stderr


def test_nothing_outside_the_image_is_written(any_hutch):
    outside = any_hutch.mkdir("outside")
    outside.chmod(0o777)
    context = fill_context(any_hutch, "file")
    (context / "out").symlink_to(outside)
    any_hutch.write(
        "context/via.tar", images.tar(images.link("l", outside), images.file("l/b", "b"))
    )
    any_hutch.write("context/up.tar", images.tar(images.file("../up")))
    build(any_hutch, "FROM scratch\nCOPY . /\nCOPY file /out/a\nADD via.tar /")
    assert texts(any_hutch, outside.relative_to("/")) == {"a": "file", "b": "b"}
    assert "leads out of it" in refusal(any_hutch, "FROM scratch\nADD up.tar /d")
    assert os.listdir(outside) == []


def test_special_files_do_not_hold_a_build_up(hutch):
    os.mkfifo(fill_context(hutch, "a") / "pipe")
    hutch.write("context/dev.tar", images.tar(images.entry("a", tarfile.CHRTYPE)))
    build(hutch, "FROM scratch\nADD a pipe dev.tar /")
    assert texts(hutch) == {"a": "a"}
    layer = hutch.state / "images/layers" / store.record(hutch, "built")["layers"][0]
    assert stat.S_ISFIFO((layer / "files/pipe").lstat().st_mode)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("COPY a d/b /x", "line 2: cannot copy b: with several sources, the destination must end"),
        ("COPY a /x\nCOPY d /x", "line 3: cannot use /x as a folder"),
        ("WORKDIR /b\nCOPY d /", "line 3: cannot copy b: /b is a folder in the image"),
        ("COPY $unset /", "line 2: a source is empty"),
        ("COPY --chmod=999 a /", "line 2: expected a mode"),
        ("COPY --chown=who a /", 'line 2: cannot look "who" up'),
        ("COPY --from=1 a /", "line 2: no stage 1 comes before this one"),
        ("COPY big /", "line 2: cannot copy big: the sources hold more than 1 MB; raise --disk"),
        ("ADD bomb /", "the files take more than 1 MB; raise --disk"),
        ("ADD cut /", "Truncated"),
    ],
)
def test_refusals(hutch, lines, message):
    fill_context(hutch, "a", "d/b")
    hutch.write("context/big", bytes(2 << 20))
    hutch.write("context/bomb", gzip.compress(images.tar(images.file("zeros", bytes(2 << 20)))))
    hutch.write("context/cut", images.tar(images.file("f", bytes(9000)))[:4000])
    assert message in refusal(hutch, f"FROM scratch\n{lines}", "--disk=1")
    assert [*hutch.state.glob("images/names/*"), *hutch.state.glob("images/data/*")] == []


def test_a_copy_is_cached_by_what_it_reads(hutch):
    context = fill_context(hutch, "a", "d/b", "d/ignored")
    hutch.write("context/.dockerignore", "d/ignored")
    dockerfile = "FROM scratch\nCOPY a /\nCOPY d /d"
    first = build(hutch, dockerfile)
    os.utime(context / "a", (1, 1))
    hutch.write("context/d/ignored", "other")
    again = build(hutch, dockerfile)
    assert (cached_steps(first), cached_steps(again), again.stdout) == ([], [2, 3], first.stdout)
    for change in (
        lambda: hutch.write("context/d/b", "d/B"),
        lambda: (context / "d/b").chmod(0o600),
        lambda: (context / "d/b").rename(context / "d/c"),
    ):
        change()
        assert cached_steps(build(hutch, dockerfile)) == [2]
    assert texts(hutch) == {"a": "a", "d/c": "d/B"}
    assert cached_steps(build(hutch, dockerfile, "--no-cache")) == []


def test_an_archive_cannot_take_more_than_it_is_counted_for(hutch):
    hutch.write(
        "context/deep.tar", images.tar(*(images.file(f"{n}/{'a/' * 99}f") for n in range(9)))
    )
    assert "raise --disk" in builds.refusal(hutch, "FROM scratch\nADD deep.tar /", "--disk=1")
    info, data = images.file("f", b"x" * (2 << 20))
    info.pax_headers = {"SCHILY.realsize": "0"}
    hutch.write("context/liar.tar", images.tar((info, data)))
    refusal = builds.refusal(hutch, "FROM scratch\nADD liar.tar /", "--disk=1")
    assert "beyond its size" in refusal or "raise --disk" in refusal
