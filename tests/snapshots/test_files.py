"""The files in a snapshot: on each storage, backend and kind of root, with and without a server."""

import json
import random

import pytest
from support import host, machine, projects
from support.server import Server
from support.snapshots import Box, disk_usage, stored

VARIED = r"""
    mkdir -p a/b empty closed ~/h /tmp/t; echo one > a/b/f; ln -s /etc/absent link
    head -c 300000 /dev/urandom > ~/h/random; truncate -s 9M sparse; echo end >> sparse; : > nothing
    echo x > $'odd \n\xff'; echo secret > closed/f
    chmod 0 closed/f; chmod 500 closed; chmod 750 a/b/f
    touch -d '2001-02-03 04:05:06.789' a/b/f a; ln a/b/f hard
"""
DESCRIBE = r"""
    cd /
    find workspace tmp home/user -mindepth 1 -printf '%p %y %m %l\n' -type f -printf '%s %T@\n' |
        sort | md5sum
    stat -c %y workspace/a; cat workspace/{hard,sparse} home/user/h/random | md5sum
    test workspace/hard -ef workspace/a/b/f
"""


@pytest.mark.parametrize(
    "flags", ["--storage=memory", "--storage=disk", "--backend=gvisor"], ids=lambda flag: flag[2:]
)
def test_a_run_goes_on_from_another(any_hutch, flags):
    def run(script, *more):
        result = any_hutch.result("exec", flags, *more, "--", "bash", "-ec", script)
        assert result["status"] == "success", result
        return result

    first = run(VARIED + DESCRIBE, "--save=first")["stdout"]
    assert run(DESCRIBE, "--from=first", "--save=second")["stdout"] == first
    moves = 'python3 -c \'import os; os.rename("a", "z")\'; rm link; echo two >> nothing'
    changed = run(f"{DESCRIBE}cd /workspace; {moves}", "--from=second", "--save=third")
    assert changed["stdout"] == first and "link" in changed["deleted"]
    assert {"z/b/f", "nothing"} <= {file["path"] for file in changed["files"]}
    assert "sparse" not in str(changed["files"])
    any_hutch("snapshot", "rm", "first")
    any_hutch("snapshot", "rm", "second")
    last = run(
        "cat z/b/f nothing; ls -d a link || chmod 600 closed/f; cat closed/f", "--from=third"
    )
    assert last["stdout"] == "one\ntwo\nsecret\n"
    any_hutch("snapshot", "rm", "third")
    assert not stored(any_hutch)


def test_only_a_run_that_succeeds_is_saved(hutch):
    hutch("exec", "--save=s", "--", "touch", "good")
    failed = hutch("exec", "--save=s", "--", "sh", "-c", "touch bad; exit 3")
    assert failed.returncode == 3 and "No snapshot" in failed.stderr
    assert hutch("exec", "--from=s", "--", "ls").stdout == "good\n"
    hutch("exec", "--from=s", "--save=s", "--", "touch", "next")
    assert hutch("exec", "--from=s", "--", "ls").stdout == "good\nnext\n"
    assert [row["name"] for row in json.loads(hutch("snapshot", "ls", "--json").stdout)] == ["s"]


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--from=absent", "--", "true"], "no snapshot"),
        (["--from=../data", "--", "true"], "no snapshot"),
        (["--save=../x", "--", "true"], "a snapshot's name"),
        (["--save=s", "--level=critical", "--", "true"], "keeps no state"),
        (["--save=s", "--", "mkdir", "-p", "d/" * 130], "over 120 deep"),
    ],
)
def test_refusals(hutch, words, complaint):
    done = hutch("exec", *words)
    assert done.returncode >= 125 and complaint in done.stderr and not stored(hutch)


def test_a_mount_is_neither_saved_nor_written(hutch):
    hutch.write("data/mine", "host\n")
    for backend in "--backend=native", "--backend=gvisor":
        mount = "--mount=data:/workspace/data:rw"
        hutch("exec", backend, mount, "--save=with", "--", "touch", "beside")
        assert hutch("exec", backend, "--from=with", "--", "ls").stdout == "beside\n"
        hutch(
            "exec", backend, "--save=plain", "--", "sh", "-c", "mkdir data; echo code > data/mine"
        )
        assert (
            hutch("exec", backend, mount, "--from=plain", "--", "cat", "data/mine").stdout
            == "host\n"
        )


def test_a_second_snapshot_stores_only_what_changed(hutch):
    with Server(hutch) as server:
        box = Box(server)
        box.sh("for name in same changed mapped; do head -c 8M /dev/urandom > $name; done")
        box.snapshot()
        first = disk_usage(hutch)
        box.sh("date | dd of=changed bs=1M seek=7 conv=notrunc; touch -r same changed")
        # On tmpfs this changes no time.
        poke = "import mmap; f = open('mapped', 'r+b'); m = mmap.mmap(f.fileno(), 0); m[-1] ^= 1"
        box.sh(f'python3 -c "{poke}"')
        copy = Box(server, snapshot=box.snapshot()["id"])
        assert 16 << 20 <= disk_usage(hutch) - first < 17 << 20
        assert copy.sh("md5sum *; gzip -1 same") == box.sh("md5sum *")


@pytest.mark.parametrize("backend", ["native", "gvisor"])
def test_random_operations(hutch, backend):
    """Each fork has what its parent has, whether the parent goes on or hands over to it."""
    choose = random.Random(16)
    steps = """echo $RANDOM >> $a, mkdir -p $a/$b, rm -rf $a, mv -T $a $b, ln -f $a $b,
        ln -sfT $a $b, rm -rf $a; mkdir $a, chmod 7$((RANDOM % 8))0 $a, cp -a $a $b,
        truncate -s 70000 $a"""
    steps = steps.split(",")
    names = ["x", "y", "z", "x/x", "x/y", "y/x", "x/x/x"]
    describe = "find . -mindepth 1 -printf '%p %y %m %l\\n' -type f -exec md5sum {} \\; | sort"
    with Server(hutch, f"--backend={backend}", config={"pools": []}) as server:
        box = Box(server)
        for _ in range(40 if backend == "native" else 6):
            script = "".join(
                f"a={choose.choice(names)} b={choose.choice(names)}; ({choose.choice(steps)})||:\n"
                for _ in range(12)
            )
            expected = box.sh(script + describe)
            (copy,) = box.fork()
            assert copy.sh(describe) == expected
            box, other = choose.sample([box, copy], 2)
            other.delete()


def test_the_files_are_of_one_instant(server):
    box = Box(server)
    count = "for ((n = 0; ; n++)); do echo $n >> a; echo $n >> /tmp/b; done"
    box.sh("mkdir many; touch many/{1..3000}")
    box.post("processes", 201, command=["bash", "-c", count])
    box.sh("until [ -s /tmp/b ]; do sleep 0.01; done")
    for _ in range(3):
        (copy,) = box.fork()
        first, second = map(int, copy.sh("wc -l < a; wc -l < /tmp/b").split())
        assert first > 0 and first - second in (0, 1)
        copy.delete()
    host.wait_until(lambda: int(box.sh("wc -l < a")) > first)
    box.delete()


@pytest.mark.slow
def test_a_chain_of_200(release_hutch):
    with Server(release_hutch) as server:
        box, last = Box(server), None
        for number in range(200):
            box.sh(f"echo {number} > {number}; echo {number} >> all")
            earlier, last = last, box.snapshot()["id"]
            box.post("restore", snapshot=last)
            if number % 2:
                server.request("DELETE", f"/v1/snapshots/{earlier}").expect(204)
        expected = "".join(f"{number}\n" for number in range(200))
        assert box.sh("cat {0..199}") == box.sh("cat all") == expected


@pytest.mark.parametrize("backend", ["native", "gvisor"])
def test_forks_have_their_own_changes_to_a_project(any_hutch, backend):
    project = projects.make(any_hutch)
    with Server(any_hutch, "--project=project", f"--backend={backend}") as server:
        box = Box(server)
        box.sh("echo parent >> README; rm picture; rm -r src; mkdir src; touch src/new")
        first, second = box.fork(2)
        saved = first.snapshot()["id"]
        first.sh("touch undone")
        first.post("restore", snapshot=saved)
        second.sh("touch second")
        summaries = [
            server.request("GET", f"{each.path}/changes").json for each in (box, first, second)
        ]
        assert [each["added"] for each in summaries] == [["src/new"]] * 2 + [["second", "src/new"]]
        assert len({str((each["modified"], each["deleted"])) for each in summaries}) == 1
        second.post("changes/apply")
    assert (project / "README").read_text().endswith("parent\n")
    assert [path.name for path in (project / "src").iterdir()] == ["new"]
    assert "project" in any_hutch("exec", f"--from={saved}", "--", "true").stderr


@pytest.mark.parametrize("backend", ["native", "gvisor"])
def test_a_writable_root(ids_hutch, backend):
    hutch = machine.add_image(ids_hutch)
    flags = [f"--backend={backend}"]
    change = """rm -r /srv/old; mkdir /srv/old /app; echo new > /app/f; chown app /app/f
        chmod 4755 /app/f; echo more >> /etc/group; echo mine > /etc/hosts"""
    describe = (
        "stat -c '%u %a %s' /app/f /home/app /bin/id-as-root /etc/group /etc/shadow; ls /srv/old"
    )
    expected = machine.lines(hutch, f"{change}; {describe}", *flags, "--save=first")
    assert (
        machine.lines(hutch, f"{describe}; rm /bin/head", *flags, "--from=first", "--save=second")
        == expected
    )
    hutch("snapshot", "export", "second", "file")
    hutch("snapshot", "import", "file", "third")
    assert "with writable_root" in hutch("exec", "--from=third", "--", "true").stderr
    flags += ["--from=third", "--writable-root"]
    done = hutch("exec", *flags, "--", "sh", "-c", f"{describe}; test ! -e /bin/head")
    assert (done.stdout.splitlines(), done.returncode) == (expected, 0), done.stderr
    assert machine.lines(hutch, "ls /srv/old") == ["file"]


def test_a_writable_root_forks_and_persists(ids_hutch):
    hutch = machine.add_image(ids_hutch)
    flags = ["--writable-root", "--storage=disk"]
    with Server(hutch, *flags, config={"pools": []}) as server:
        box = Box(server, persist=True)
        box.run(None, command=["sh", "-c", "rm /srv/old/file; echo 1 > /new"])
        (fork,) = box.fork()
        question = ["sh", "-c", "cat /new; ls /srv/old"]
        answer = box.run(None, command=question)["stdout"]
        assert answer == fork.run(None, command=question)["stdout"] == "1\n"
        server.process.kill()
        server.process.wait()
    with Server(hutch, *flags, config={"pools": []}) as server:
        box = Box(server, box.id)
        box.post("resume")
        assert box.run(None, command=question)["stdout"] == answer


def test_a_file_in_the_way_of_a_mount_removes_nothing(hutch):
    canary = hutch.write(hutch.mkdir("results") / "canary", "alive")
    hutch("exec", "--save=file", "--", "touch", "out")
    flags = ["--backend=gvisor", "--mount=results:/workspace/out/results:rw"]
    done = hutch("exec", *flags, "--from=file", "--", "true")
    assert done.returncode == 125 and "in the way of the mount" in done.stderr
    assert canary.read_text() == "alive"
