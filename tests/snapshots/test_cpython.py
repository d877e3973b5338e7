"""CPython's own tests, in a restored interpreter and in a fresh one."""

import json

import pytest
from support.server import Server
from support.snapshots import Box

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

MODULES = """
array ast asyncgen base64 bigmem binascii bytes bz2 cmath codecs collections contextvars copy
coroutines csv ctypes dataclasses decimal deque descr dict enum exceptions fcntl fileio float
fractions functools gc generators glob gzip hashlib heapq hmac import importlib int itertools json
list logging long lzma math memoryview mmap os pathlib pickle posix pty queue random re resource
select selectors set shutil sqlite3 statistics struct tempfile thread threading_local time
tracemalloc typing unicode uuid weakref xml_etree zlib
""".split()  # noqa: SIM905

PREPARE = """
import decimal, hashlib, io, json, sqlite3, ssl, unittest, test.support
test.support.use_resources, test.support.verbose = [], 0

def outcome(name):
    suite = unittest.defaultTestLoader.loadTestsFromName(f"test.test_{name}")
    result = unittest.TextTestRunner(io.StringIO()).run(suite)
    lists = result.failures + result.errors, result.skipped
    return result.testsRun, *(sorted(case.id() for case, _ in each) for each in lists)
"""


def test_the_results_are_the_same(release_hutch):
    flags = ["--memory=2g", "--timeout=60", "--disk=2g", "--processes=512"]
    with Server(release_hutch, *flags, config={"pools": [], "memory_mb": 1 << 20}) as server:
        fresh = Box(server)
        fresh(PREPARE)
        (restored,) = fresh.fork()
        passed = 0
        for name in MODULES:
            calls = [
                server.send("POST", f"{box.path}/run", {"code": f"outcome({name!r})"})
                for box in (fresh, restored)
            ]
            results = [json.load(call.getresponse()) for call in calls]
            assert [each["status"] for each in results] == ["success"] * 2, (name, results)
            expected, got = (eval(each["results"][-1]["text/plain"]) for each in results)
            assert got == expected, name
            passed += got[0] - len(got[1]) - len(got[2])
    print(f"{passed} tests of {len(MODULES)} modules pass in both")
    assert passed > 10_000
