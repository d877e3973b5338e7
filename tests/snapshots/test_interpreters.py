"""Python's variables in a snapshot: restored faithfully, or said to be lost."""

import pytest
from support.server import Server
from support.snapshots import Box, disk_usage

LOAD = """
import os, random, subprocess, numpy, pandas
frame = pandas.DataFrame(numpy.ones((1_250_000, 10)))
generator = numpy.random.default_rng()
os.makedirs("tiny")
open("tiny/tiny.py", "w").write("ANSWER = 42")
setup = "import setuptools; setuptools.setup(name='tiny', py_modules=['tiny'])"
open("tiny/setup.py", "w").write(setup)
"""
INSTALL = "cd tiny; pip install -q --user --no-index --no-build-isolation --break-system-packages ."
DRAW = "random.random(), numpy.random.random(), generator.random()"


@pytest.fixture
def box(server):
    before = {each["id"] for each in server.request("GET", "/v1/sandboxes").json["sandboxes"]}
    yield Box(server)
    for each in server.request("GET", "/v1/sandboxes").json["sandboxes"]:
        if each["id"] not in before:
            Box(server, each["id"]).delete()


def diverge(copies):
    for number, copy in enumerate(copies):
        copy(f"import tiny; frame.iloc[{number}, 0] += {number}; open('own{number}', 'w').close()")
    for number, copy in enumerate(copies):
        seen = copy(
            "int(frame[0].sum()), tiny.ANSWER, sorted(os.listdir()), os.environ['SANDBOX_ID']"
        )
        assert seen == repr((1_250_000 + number, 42, [f"own{number}"], copy.id))
    draws = [eval(copy(DRAW)) for copy in copies]
    assert len({value for draw in draws for value in draw}) == 3 * len(copies)


@pytest.mark.slow
@pytest.mark.boundary
def test_a_notebook_forks_into_20_and_again_after_a_restart(any_hutch):
    config = {"memory_mb": 1 << 20}
    with Server(any_hutch, config=config) as server:
        box = Box(server)
        box(LOAD)
        box.sh(f"{INSTALL}; cd ..; rm -r tiny")
        box("import tiny")
        assert box.snapshot(name="loaded")["variables"]
        diverge(box.fork(20))
        assert box("int(frame[0].sum()), os.listdir()") == "(1250000, [])"
    with Server(any_hutch, config=config) as server:
        diverge([Box(server, snapshot="loaded") for _ in range(20)])


HELD = {
    "blas": (
        "import numpy; a = numpy.ones((500, 500)); a @ a",
        "int((a @ a).sum())",
    ),
    "scikit-learn": (
        "import numpy; from sklearn.cluster import KMeans; x = numpy.arange(4000.).reshape(-1, 2)\n"
        "model = KMeans(2, n_init=1, random_state=0).fit(x)",
        "model.fit(x).labels_[[0, -1]].tolist()",
    ),
    "matplotlib": (
        "import io, matplotlib.pyplot as plt; figure, axes = plt.subplots(); axes.plot([1, 2]);",
        "figure.savefig(out := io.BytesIO()); len(out.getvalue())",
    ),
    "files": (
        "import os; f = open('f', 'w+b', 0); f.write(b'one'); twin = os.dup(f.fileno())\n"
        "log = open('log', 'a'); log.write('held'); os.mkdir('d'); os.chdir('d'); os.umask(0o27)",
        "os.write(twin, b'two'); f.write(b'three'); log.close()\n"
        "open('../f').read(), open('../log').read(), os.umask(0)",
    ),
    "sqlite": (
        "import sqlite3; all = [sqlite3.connect(n) for n in (':memory:', 'plain', 'wal', 'new')]\n"
        "all[2].execute('pragma journal_mode=wal')\n"
        "for c in all[:3]: c.executescript('create table t(x); insert into t values (1)')\n"
        "all[1].execute('insert into t values (2)')",
        "for c in all:\n"
        "    c.executescript('create table if not exists t(x); insert into t values (3)')\n"
        "[c.execute('select sum(x) from t').fetchone() for c in all]",
    ),
    "locks": (
        "import fcntl, subprocess; f = open('lock', 'w'); fcntl.flock(f, fcntl.LOCK_EX)",
        "subprocess.call(['flock', '-n', 'lock', 'true'])",
    ),
    "mappings": (
        "import mmap; f = open('m', 'w+b'); f.truncate(9999); m = mmap.mmap(f.fileno(), 0)\n"
        "own = mmap.mmap(-1, 99999); own[:3] = b'own'",
        "m[:4] = b'file'; open('m', 'rb').read(4), own[:3]",
    ),
    "growth": (
        "big = bytearray(b'x' * 50_000_000); deep = lambda n: n and sum(map(deep, [n - 1])) + 1",
        "import sys; sys.setrecursionlimit(9999); big += b'y' * 90_000_000\n"
        "big.count(b'x'), deep(4000)",
    ),
    "await": (
        "import asyncio; queue = asyncio.Queue(); await queue.put(7)",
        "await asyncio.sleep(0.01); await queue.get(), await asyncio.to_thread(abs, -1)",
    ),
    "signals": (
        "import signal; got = []; signal.signal(signal.SIGUSR1, lambda *_: got.append(1))\n"
        "counting = (n for n in range(9)); next(counting)",
        "import time; signal.raise_signal(signal.SIGUSR1); got, next(counting), time.time() > 1e9",
    ),
    "processes": (
        "import multiprocessing, threading; lock = threading.RLock(); lock.acquire()",
        "lock.release()\nwith multiprocessing.Pool(2) as pool: out = pool.map(abs, [-1, -2])\nout",
    ),
    "ipython": ("%time x = 5", "%precision 2\nx"),
}


@pytest.mark.parametrize("name", HELD)
def test_what_notebooks_hold(hutch, name):
    """The original, its fork and that one's fork answer alike."""
    prepare, question = HELD[name]
    with Server(hutch, "--cpus=2", config={"pools": []}) as server:
        box = Box(server)
        box(prepare)
        (child,) = box.fork()
        child("pass")
        (grandchild,) = child.fork()
        assert box(question) == child(question) == grandchild(question)


def test_dropped_pages_never_come_back_with_old_contents(box):
    box("import mmap; m = mmap.mmap(-1, 1 << 20, mmap.MAP_PRIVATE); m.write(b'x' * len(m))")
    (child,) = box.fork()
    assert "OSError" in child.run("m.madvise(mmap.MADV_DONTNEED)")["error"]["name"]
    assert box("m.madvise(mmap.MADV_DONTNEED); m[0]") == "0"


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        (
            "import threading, time; threading.Thread(target=time.sleep, args=[99]).start()",
            "thread",
        ),
        ("import _thread, time; _thread.start_new_thread(time.sleep, (99,))", "threads of its own"),
        ("import subprocess; p = subprocess.Popen(['sleep', '99'])", "child process"),
        ("import socket; s = socket.socket()", "socket:"),
        ("import tempfile; f = tempfile.TemporaryFile()", "no name"),
        ("import signal; signal.alarm(999)", "timer"),
    ],
)
def test_what_cannot_be_saved_is_said(server, box, code, cause):
    box(f"x = 1; open('kept', 'w').close(); {code}")
    snapshot = box.snapshot()
    assert not snapshot["variables"] and cause in snapshot["reason"]
    result = Box(server, snapshot=snapshot["id"]).run("open('kept').close(); 'x' in dir()")
    assert result["state_lost"] and cause in result["hint"]
    assert result["results"] == [{"text/plain": "False"}] and box("x") == "1"


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("f = open('f', 'w')", "No such file"),
        (
            "import ctypes, _json; open('f', 'wb').write(open(_json.__file__, 'rb').read())\n"
            "ctypes.CDLL('./f')",
            "has changed or gone",
        ),
    ],
)
def test_what_cannot_be_restored_is_said(box, code, cause):
    box(f"x = 1; {code}")
    (child,) = box.fork()
    child.sh("rm f")
    result = child.run("print('x' in dir())")
    assert result["state_lost"] and cause in result["hint"] and result["stdout"] == "False\n"
    assert child("6 * 7") == "42"


def test_other_interpreters_and_busy_ones(server, box):
    box("x = 1")
    box.run("y=2", language="bash")
    snapshot = box.snapshot()
    assert not snapshot["variables"] and "bash" in snapshot["reason"]
    copy = Box(server, snapshot=snapshot["id"])
    (unstarted,) = (Box(server, each["id"]) for each in copy.post("fork", 201)["sandboxes"])
    assert unstarted("x") == "1" and unstarted.run("echo $y", language="bash")["state_lost"]

    waiting = "import os, time; os.mkdir('in')\nwhile not os.path.exists('go'): time.sleep(0.01)"
    busy = server.send("POST", f"{box.path}/run", {"code": waiting})
    box.sh("until [ -d in ]; do sleep 0.01; done")
    assert "under way" in box.snapshot()["reason"]
    box.sh("touch go")
    assert b'"success"' in busy.getresponse().read()


def test_a_backend_that_cannot_save_one_saves_the_files(hutch):
    with Server(hutch, "--backend=gvisor", config={"pools": []}) as server:
        box = Box(server)
        box("open('kept', 'w').close()")
        reply = box.post("fork", 201)
        assert not reply["variables"] and reply["reason"]
        assert Box(server, reply["sandboxes"][0]["id"]).run("open('kept')")["state_lost"]


def test_a_restored_interpreter_can_be_interrupted_and_has_its_own_output(box):
    box("x = 1")
    (child,) = box.fork()
    child("pass")  # The first call restores it, which the timeout must not have to cover.
    assert child.run("while True: pass", policy={"timeout_s": 0.3})["status"] == "timeout"
    assert child("import os; os.system('echo out'); print(x)") == "out\n1\n"


@pytest.mark.slow
@pytest.mark.boundary
def test_a_second_snapshot_shares_the_memory_that_has_not_changed(hutch):
    with Server(hutch, config={"pools": []}) as server:
        box = Box(server)
        box("import os, zlib; big = bytearray(os.urandom(100 << 20))")
        (child,) = box.fork()
        first = disk_usage(hutch)
        for each in box, child:
            expected = each("big[50 << 20] ^= 1; zlib.crc32(big)")
            copy = Box(server, snapshot=each.snapshot()["id"])
            assert copy("zlib.crc32(big)") == expected
        assert 100 << 20 < first < disk_usage(hutch) < first + (50 << 20)
        hutch("snapshot", "export", copy.snapshot()["id"], "file")
        hutch("snapshot", "import", "file", "moved")
        assert Box(server, snapshot="moved")("zlib.crc32(big)") == expected
