"""A pooled run behaves as a cold one. Each case runs both ways, and the results are compared."""

import re

import pytest
from support.hutch import Hutch
from support.pools import Pooled
from support.server import Server

FLAGS = ("--memory", "128", "--processes", "20", "--disk", "16")
VARYING = {"id", "duration_ms", "cpu_ms", "memory_peak_mb"}

PORTRAIT = r"""
import sys
print(sorted(globals()), __name__, __file__, __spec__, type(__loader__).__name__)
import locale, os, resource, signal, traceback
print(sys.argv, sys.orig_argv, sys.path, sys.flags, sys.gettrace(), len(sys.path_hooks))
print(os.getcwd(), os.umask(0))
print({k: v for k, v in sorted(os.environ.items()) if k != "SANDBOX_ID"}, locale.getlocale())
print(traceback.format_stack(), sys.getrecursionlimit(), os.listdir("."), os.cpu_count())
print([(s.encoding, s.errors, s.line_buffering, s.seekable(), s.isatty()) for s in
       (sys.stdin, sys.stdout, sys.stderr)], sys.stdin.read())
print([os.readlink(f"/proc/self/fd/{fd}")[:5] for fd in range(3)], os.listdir("/proc/self/fd"))
print([resource.getrlimit(n) for n in range(16)], [signal.getsignal(n) for n in range(1, 32)])
print(os.getppid(), os.getsid(0) == os.getpid(), os.getgroups(), os.uname().nodename)
print([x for x in open("/proc/self/status") if x.startswith(("Cap", "Sec", "No", "SigB", "Uid"))])
print(open("/proc/self/oom_score_adj").read(), open("/proc/self/cgroup").read())
print([line.split()[4:6] for line in open("/proc/self/mountinfo")], os.listdir("/opt/hutch"))
"""

PYTHON = {
    "portrait": dict(code=PORTRAIT, args=["a b", ""], stdin="é", policy={"env": {"A": "1"}}),
    "traceback": dict(code="def f():\n    1 / 0\nf()"),
    "syntax error": dict(code="print('no')\nx ="),
    "exit code": dict(code="import sys; sys.exit(7)"),
    "exit code through finally": dict(code="try:\n    exit(7)\nfinally:\n    del __file__"),
    "exit message": dict(code="raise SystemExit('why')"),
    "signal": dict(code="import os; os.kill(os.getpid(), 11)"),
    "interrupt": dict(code="raise KeyboardInterrupt"),
    "shutdown": dict(
        code="import atexit, threading, time\n"
        "class A:\n    def __del__(self): print('del', time.time() > 0)\n"
        "a = A(); atexit.register(print, 'atexit')\n"
        "threading.Thread(target=lambda: (time.sleep(0.1), print('thread'))).start()"
    ),
    "finaliser": dict(code="class A:\n    def __del__(self): print('del', b)\na = A(); b = 1"),
    "held globals": dict(
        code="import sys\nclass A:\n    def __del__(self): print('del')\n"
        "a = A(); sys.excepthook = lambda *x: a"
    ),
    "unclosed files": dict(
        code="a = open('a', 'w'); a.write('x' * 99); b = open('b', 'wb'); b.write(b'y')\n"
        "def keeps_a_cycle(): pass",
        return_files=True,
    ),
    "unclosed archive": dict(
        code="import gzip, sys; f = gzip.GzipFile('z', 'w', mtime=0); f.write(b'z'); sys.exit(2)",
        return_files=True,
    ),
    "replaced stdout": dict(code="import sys; sys.stdout = open(1, 'w'); print('buffered')"),
    "children": dict(
        code="import multiprocessing as m\nif __name__ == '__main__':\n"
        "    for how in 'fork', 'spawn':\n"
        "        with m.get_context(how).Pool(2) as p: print(p.map(abs, [-1]))"
    ),
    "background": dict(code="import os; os.system('sleep 300 & echo ok')"),
    "sibling hides a preload": dict(
        code="import csv; print(csv.mine)", files=[{"path": "csv.py", "text": "mine = 1"}]
    ),
    "memory": dict(code="b'x' * (1 << 30)"),
    "processes": dict(code="import subprocess as s\nfor _ in range(40): s.Popen(['sleep', '9'])"),
    "disk": dict(code="open('/tmp/f', 'wb').write(bytes(20 << 20))"),
    "output": dict(code="print('€' * 50)", policy={"output_bytes": 10}),
    "denials": dict(
        code="import os, socket\nfor f in lambda: os.chroot('/'), lambda: socket.gethostbyname"
        "('a.example'):\n    try: f()\n    except OSError as e: print(e)"
    ),
}


def comparable(result):
    result = {**result, "stderr": re.sub("0x[0-9a-f]+", "ADDRESS", result["stderr"])}
    return {key: value for key, value in result.items() if key not in VARYING}


@pytest.fixture(scope="module")
def owner(bin_dir):
    with Hutch(bin_dir) as hutch:
        yield hutch


@pytest.fixture(scope="module")
def cold(owner):
    with Server(owner, *FLAGS, config={"pools": []}) as server:
        yield server


@pytest.fixture(
    scope="module", params=["forked", "started ahead", "forked with a preload", "saved"]
)
def pooled(request, owner):
    preload = ["csv"] if "preload" in request.param else []
    flags = [*FLAGS, "--preload=csv"] if request.param == "saved" else FLAGS
    fork = request.param != "started ahead"
    with Pooled(owner, *flags, fork=fork, **({"preload": preload} if preload else {})) as server:
        server.is_saved = request.param == "saved"
        server.preloads = bool(preload) or server.is_saved
        yield server
        assert server.notices() == []


@pytest.mark.parametrize("case", PYTHON)
def test_python(cold, pooled, case):
    request = dict(PYTHON[case])
    if pooled.preloads and case == "portrait":
        del request["policy"]
    if pooled.is_saved and case == "portrait":
        # It has a mount more, and the restorer's own filter.
        request["code"] = PORTRAIT.rpartition("print([line")[0].replace('"Sec"', '"Seccomp:"')
    assert comparable(pooled.hit(**request)) == comparable(cold.run(**request))


def test_an_unclosed_file_is_complete(pooled):
    result = pooled.hit(**PYTHON["unclosed files"])
    assert [(file["path"], file["size"]) for file in result["files"]] == [("a", 99), ("b", 1)]


def test_limits_and_usage_are_the_runs_own(pooled):
    assert pooled.hit(**PYTHON["memory"])["limit"] == "memory"
    assert pooled.hit(**PYTHON["processes"])["limit"] == "processes"
    code = "import time; b = b'x' * (60 << 20)\nwhile time.process_time() < 0.3: pass"
    result = pooled.hit(code + "\nimport os; print(os.environ['SANDBOX_ID'])")
    assert result["stdout"] == result["id"] + "\n"
    assert result["cpu_ms"] > 250
    assert 60 <= result["memory_peak_mb"] < 100


def test_a_timeout_keeps_the_output(pooled):
    result = pooled.hit("print('so far')\nwhile True: pass", policy={"timeout_s": 1})
    assert (result["status"], result["stdout"]) == ("timeout", "so far\n")


@pytest.mark.parametrize(
    "request_",
    [
        dict(code="print(__debug__)", policy={"env": {"PYTHONOPTIMIZE": "1"}}),
        dict(code="import os; print(os.getcwd())", policy={"cwd": "/tmp"}),
        dict(code="print(__file__)", files=[{"path": "main.py", "text": ""}]),
        dict(code="b'x' * (100 << 20)", policy={"memory_mb": 64}),
    ],
)
def test_what_a_started_interpreter_cannot_honour_runs_cold(cold, pooled, request_):
    pooled.wait_until_ready()
    hits = pooled.stat("hits_total")
    result = pooled.run(**request_)
    if pooled.is_saved and "PYTHONOPTIMIZE" in str(request_):
        assert "started cold" in result["hint"]
        result["hint"] = None
    assert comparable(result) == comparable(cold.run(**request_))
    assert pooled.stat("hits_total") == hits


@pytest.mark.parametrize(
    ("language", "code"),
    [
        (
            "javascript",
            "const fs = require('fs'); delete process.env.SANDBOX_ID;\n"
            "console.log(process.argv, require.main === module, fs.readFileSync(0, 'utf8'),"
            " Object.entries(process.env).sort()); null.x",
        ),
        ("typescript", "enum E { A }\nconsole.log(E[0], process.argv, await process.env.A)"),
        ("bash", 'echo "$0" "$@" "$A"; cat; ls /proc/$$/fd; exit 4'),
    ],
)
def test_other_languages(owner, cold, language, code):
    request = dict(language=language, args=["x"], stdin="in", policy={"env": {"A": "1"}})
    with Pooled(owner, *FLAGS, language=language, min=1) as pooled:
        result = pooled.hit(code, **request)
    assert re.search(r"main\.(js|ts|sh)", result["stdout"])
    assert comparable(result) == comparable(cold.run(code, **request))
