"""`--warm` and `--preload`: what they save, when they save it again, and when they do without."""

import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import debian
from support.hutch import output_of
from support.pools import Pooled
from support.server import Server

# The same in all copies of one saved Python, and in no two that were started apart.
SEED = "print(hash('a'))"


@pytest.fixture(autouse=True)
def own_cache(request):
    for name in {"hutch", "any_hutch", "release_hutch"} & set(request.fixturenames):
        request.getfixturevalue(name).env.pop("HUTCH_CACHE_DIR", None)


def saved(hutch):
    return sorted(hutch.top.glob("**/python-1/*/memory/*"))


def run(hutch, code, *flags):
    result = hutch.result("run", *flags, "-c", code)
    assert result["hint"] is None, result
    return output_of(result)


@pytest.fixture
def venv(hutch):
    """venv(SOURCE) writes the module `mine`, and gives the flags that preload it."""
    subprocess.run(["/usr/bin/python3", "-mvenv", "--without-pip", hutch.dir / "venv"], check=True)
    (site,) = hutch.dir.glob("venv/lib/*/site-packages")

    def write(source):
        hutch.write(site / "mine.py", source)
        return "--interpreter=venv/bin/python", "--preload=mine"

    return write


def test_runs_start_from_one_and_share_nothing_that_they_write(any_hutch):
    code = f"""import sys
print("numpy.random" in sys.modules)
import os, random, ssl, numpy
{SEED}
print(random.random(), numpy.random.rand(), ssl.RAND_bytes(8).hex(), os.environ["SANDBOX_ID"])
product = numpy.ones((99, 99)) @ numpy.ones(99)
print(hasattr(numpy, "mark"), os.listdir("/tmp"), int(product.sum()))
numpy.mark = open("/tmp/mark", "w")
(folder,) = os.scandir("/opt/hutch/saved")
print([path for path in (folder, *os.scandir(folder)) if os.access(path, os.W_OK)])"""
    flags = "--preload=random,ssl,numpy.random", "--cpus=2"
    first, second = (run(any_hutch, code, *flags).splitlines() for _ in range(2))
    assert not set(first.pop(2).split()) & set(second.pop(2).split())
    assert first == second == ["True", first[1], "False [] 9801", "[]"]
    assert len(saved(any_hutch)) == 1 and run(any_hutch, SEED) != run(any_hutch, SEED)


def test_a_script_runs_as_it_would_cold(hutch):
    hutch.write("job/helper.py", "")
    script = """import sys, helper, traceback
print(__file__, sys.argv, sys.orig_argv, sys.path, traceback.format_stack(), input())
print(open("/proc/self/cmdline").read(), open("/proc/self/comm").read())
raise ValueError"""
    for name in "é.py", "long" * 60 + "/" + "long" * 60 + ".py":
        path = hutch.write(f"job/{name}", script)
        hutch.write(path.with_name("helper.py"), "")
        words = ["--mount=job:/job", path, "--", "a", ""]
        cold, warm = (hutch("run", *more, *words, input="in") for more in ([], ["--warm"]))
        assert (warm.stdout, warm.stderr, warm.returncode) == (cold.stdout, cold.stderr, 1)
        assert "ValueError" in warm.stderr and saved(hutch)


def test_it_is_made_where_nothing_of_the_run_is(hutch, venv):
    flags = venv(
        "import os; SEEN = os.listdir('/workspace'), os.path.exists('/data'); print('noise')"
    )
    hutch.write("data/canary", "")
    code = "import mine, os; print(mine.SEEN, os.listdir('/data'))"
    assert (
        run(hutch, code, *flags, "--mount=data:/data", "--file=data") == "([], False) ['canary']\n"
    )


def test_it_is_made_again_when_a_module_changes(hutch, venv):
    for value in "1", "2":
        flags = venv(f"VALUE = {value}")
        assert run(hutch, "import sys; print(sys.modules['mine'].VALUE)", *flags) == f"{value}\n"
    assert len(saved(hutch)) == 1


@pytest.mark.parametrize("how", ["age", "uses", "damage"])
def test_it_is_made_again_when_it_is_worn(hutch, how):
    before = run(hutch, SEED, "--warm")
    assert run(hutch, SEED, "--warm") == before
    (memory,) = saved(hutch)
    if how == "age":
        os.utime(memory.parents[1] / "current", (0, time.time() - 3601), follow_symlinks=False)
    elif how == "uses":
        os.truncate(memory.parents[1] / "uses", 1000)
    else:
        min(memory.iterdir()).unlink()
    assert before != run(hutch, SEED, "--warm") == run(hutch, SEED, "--warm")
    assert saved(hutch) != [memory] and len(saved(hutch)) == 1


def test_runs_that_begin_together_all_succeed(hutch):
    with ThreadPoolExecutor(6) as threads:
        outputs = threads.map(lambda n: run(hutch, f"print({n})", "--warm"), range(6))
        assert list(outputs) == [f"{n}\n" for n in range(6)]


@pytest.mark.parametrize(
    ("source", "flags", "cause"),
    [
        ("import absent", [], "No module named 'absent'"),
        ("f = open('/etc/passwd')", [], "file open"),
        (
            "import threading as t; t.Thread(target=t.Event().wait, daemon=True).start()",
            [],
            "thread",
        ),
        ("", ["--env=A=1"], "variable"),
        ("", ["--backend=gvisor"], "native backend"),
    ],
)
def test_a_run_that_cannot_have_one_starts_cold_and_says_why(hutch, venv, source, flags, cause):
    flags = [*flags, *venv(source), "-c", "import sys; print('mine' in sys.modules)"]
    for _ in range(2):
        result = hutch.result("run", *flags)
        assert output_of(result) == "False\n" and cause in result["hint"]


def test_limits_and_the_list_of_commands_hold(hutch):
    flags = "--warm", "--memory=64", "--commands=ls"
    assert run(hutch, "import os; print(os.system('ls') != 0)", *flags) == "True\n"
    assert hutch.result("run", *flags, "-c", "b'x' * (99 << 20)")["limit"] == "memory"
    assert len(saved(hutch)) == 1


@pytest.mark.parametrize("value", ["a b/c", "scikit-learn", "x" * 201])
def test_a_bad_name_is_refused(hutch, value):
    done = hutch("run", f"--preload={value}", "-c", "1")
    assert done.returncode == 125 and "name of a module" in done.stderr


def test_a_requests_modules_never_reach_a_template(hutch):
    code, policy = "import sys; print('csv' in sys.modules)", {"preload": ["csv"]}
    with Pooled(hutch, config={"demand_pools": 1}, fork=False, min=0) as server:
        hits = 'hutch_pool_hits_total{pool="1",language="python"}'
        while not server.metrics().get(hits):
            assert output_of(server.run(code, policy=policy)) == "True\n"
        assert not server.templates()


def test_making_one_takes_a_place_and_is_audited(hutch, venv):
    interpreter, _ = venv("import time; time.sleep(0.5)")
    with Server(hutch, interpreter, config={"pools": [], "concurrency": 1}) as server:
        policies = [{"preload": ["mine"], "memory_mb": each} for each in (100, 101)]
        with ThreadPoolExecutor() as threads:
            results = list(threads.map(lambda each: server.run("1", policy=each), policies))
    assert [each["hint"] for each in results] == [None, None]
    records = [each for each in hutch.audit() if each["type"] in ("preload", "end")]
    assert [(each["type"], each["who"]) for each in records] == [
        ("preload", "default"),
        ("end", "default"),
    ] * 2


def test_only_so_many_are_kept(release_hutch):
    with Server(release_hutch, config={"pools": []}) as server:
        for megabytes in range(100, 118):
            server.run("1", policy={"preload": [], "memory_mb": megabytes})
    assert len(saved(release_hutch)) == 16


@pytest.mark.slow
@pytest.mark.parametrize("version", ["3.9", "3.14"])
def test_other_pythons(hutch, version):
    prefix = debian.cached(
        f"python-{version}",
        lambda folder: debian.conda_install(folder / "env", f"python={version}"),
    )
    hutch.write(
        "job.py", "import sys; print(hash('a'), __file__, sys.path[0], 'csv' in sys.modules)"
    )
    flags = f"--interpreter={prefix}/env/bin/python", "--preload=csv", "job.py"
    first, second = (hutch.result("run", *flags) for _ in range(2))
    assert first["hint"] is None and output_of(first) == output_of(second)
    assert output_of(first).split()[1:] == ["/workspace/job.py", "/workspace", "True"]
