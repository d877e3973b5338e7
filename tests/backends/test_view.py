"""A sandbox looks like its limits, on every backend."""

import json
import subprocess
import sysconfig

import pytest
from support import view
from support.hutch import output_of
from support.pools import Pooled
from support.server import Server

PATIENT = ("--timeout", 150)
GARBAGE = (
    "const k=new Array(150);for(let i=0;i<2000;i++)k[i%150]=new Array(125000).fill(i+.5);"
    'console.log("ok")'
)
SORT = """
import duckdb
db = duckdb.connect()
print(db.sql("select current_setting('memory_limit'), current_setting('threads')").fetchall()[0])
try:
    db.sql("select md5(i::text) from range(15000000) t(i) order by 1 offset 14999999").fetchall()
except (duckdb.OutOfMemoryException, duckdb.IOException):
    print("refused")
"""
JAVA = """
public class Main {
    public static void main(String[] args) {
        Runtime runtime = Runtime.getRuntime();
        System.out.println(runtime.availableProcessors() + " " + (runtime.maxMemory() >> 20));
    }
}
"""
GO = 'package main\nimport "runtime"\nfunc main() { println(runtime.NumCPU()) }\n'


def test_outside_the_questions_get_the_hosts_answers():
    printed = subprocess.check_output(["/usr/bin/python3", "-c", view.ASK], text=True)
    seen = json.loads(printed)
    assert min(seen["memory"].values()) > 300
    del seen["cpus"]["lscpu, cores"]  # a host's may have several threads each
    assert min(seen["cpus"].values()) >= view.HOST_CPUS > 1


def test_every_way_of_asking_gets_the_limits(box):
    result = box.python(view.ASK, "--memory", 300, "--cpus", 1, *PATIENT)
    # Docker 20.10's filter keeps init from answering, and its runsc reads the cgroup's size.
    view.assert_sees(output_of(result), 300, 1, ["sysconf"] if "docker" in box.name else [])
    assert result["denials"] == []


@pytest.mark.parametrize(("cpus", "shown"), [(0.5, 1), (1.5, 2)])
def test_cpus_are_rounded_up(any_hutch, cpus, shown):
    view.assert_sees(output_of(any_hutch.python(view.ASK, "--cpus", cpus, *PATIENT)), 512, shown)


def test_no_more_cpus_are_shown_than_the_host_has(hutch):
    script = "grep -c ^processor /proc/cpuinfo; env -i nproc"
    printed = output_of(hutch.bash(script, "--cpus", view.HOST_CPUS + 1))
    assert printed.split() == [str(view.HOST_CPUS)] * 2


def test_a_long_lived_sandbox_looks_like_its_limits(hutch):
    with Server(hutch, "--memory", "300") as server:
        result = server.run(view.ASK, sandbox=server.create())
        view.assert_sees(output_of(result), 300, 1)


@pytest.mark.parametrize("fork", [False, True])
def test_a_pooled_sandbox_looks_like_its_limits(any_hutch, fork):
    with Pooled(any_hutch, "--memory", "300", fork=fork, min=1, max=1) as server:
        view.assert_sees(output_of(server.hit(view.ASK)), 300, 1, ["sysconf"] if fork else [])


def test_cgroup_files_give_the_limits(box):
    script = """
        cd /sys/fs/cgroup; cat memory.max cpu.max
        cut -d: -f3 /proc/self/cgroup | sed /^.$/d
    """
    result = box.bash(script, "--memory", 300, "--cpus", 0.5, *PATIENT)
    assert output_of(result) == f"{300 << 20}\n50000 100000\n"


def test_sys_holds_nothing_of_the_hosts_and_nothing_can_be_written(box):
    # gVisor keeps its own meminfo, whose mode it lets the code change.
    script = """
        find /sys -type f | grep -vE '^/sys/(devices/system/cpu|fs/cgroup)/'
        for file in $(find /sys -type f) /sys/new /proc/{cpuinfo,stat} /opt/hutch/proc/*; do
            if chmod u+w $file || echo 1 >>$file; then echo changed $file; fi
        done 2>/dev/null
        find /sys -type f | wc -l
    """
    assert 6 <= int(output_of(box.bash(script, *PATIENT))) <= 12


def test_the_replaced_files_are_read_only_without_landlock_too(any_hutch):
    mounts = [line.split() for line in any_hutch.bash("cat /proc/mounts")["stdout"].splitlines()]
    options = {mount[1]: mount[3].split(",")[0] for mount in mounts}
    assert [options[f"/proc/{name}"] for name in ("meminfo", "cpuinfo", "stat")] == ["ro"] * 3
    assert not {"sysfs", "cgroup", "cgroup2"} & {mount[2] for mount in mounts}


@pytest.mark.parametrize(
    "command", [("run", "-l", "js", "-c"), ("exec", "--", "env", "-i", "/usr/bin/node", "-e")]
)
@pytest.mark.slow
@pytest.mark.boundary
def test_node_collects_its_garbage_in_time(hutch, command):
    assert output_of(hutch.result(command[0], *PATIENT, *command[1:], GARBAGE)) == "ok\n"


def test_node_counts_the_limits(box):
    code = "console.log(os.cpus().length, os.availableParallelism(), os.totalmem() / 2 ** 20)"
    assert output_of(box.bash(f"env -i node -e '{code}'", *PATIENT)) == "1 1 512\n"


def sort(hutch, *flags):
    packages = ("--mount", f"{sysconfig.get_path('platlib')}:/packages")
    return hutch.python(SORT, *packages, "--env", "PYTHONPATH=/packages", *PATIENT, *flags)


def test_duckdb_raises_its_own_error(hutch):
    """It spills to scratch space, which is memory too, so there must be little of that."""
    assert output_of(sort(hutch, "--disk", 8)) == "('409.5 MiB', 1)\nrefused\n"


def test_a_program_that_spills_to_memory_is_told_of_disk_storage(hutch):
    result = sort(hutch)
    assert result["limit"] == "memory"
    assert "files hold" in result["hint"] and "--storage disk" in result["hint"]


@pytest.mark.slow
@pytest.mark.parametrize("flags", ["--mount=.:/workspace:rw", "--storage=disk --disk=2g"])
def test_duckdb_spills_to_disk(hutch, flags):
    printed = output_of(sort(hutch, *flags.split()))
    assert printed.startswith("('409.5 MiB', 1)\n") and "refused" not in printed


def test_java_started_by_a_shell_sizes_itself_by_the_limits(hutch):
    script = f"echo '{JAVA}' >Main.java; java Main.java"
    cpus, heap_mb = map(int, output_of(hutch.bash(script, *PATIENT)).split())
    assert cpus == 1
    assert 100 < heap_mb <= 512 / 4


@pytest.mark.slow  # it compiles the runtime
def test_go_counts_the_limit(hutch):
    assert hutch.result("run", "-l", "go", *PATIENT, "-c", GO)["stderr"] == "1\n"


def test_ps_knows_when_a_process_started(hutch):
    script = 'echo $(( $(date +%s) - $(date +%s -d "$(ps -o lstart= $$)") ))'
    assert -2 <= int(output_of(hutch.bash(script))) < 60


def test_sysinfo_with_a_bad_address_fails_as_it_does_outside(hutch):
    code = "import ctypes as c; print(c.CDLL(None, use_errno=True).sysinfo(8), c.get_errno())"
    outside = subprocess.check_output(["/usr/bin/python3", "-c", code], text=True)
    assert output_of(hutch.python(code)) == outside == "-1 14\n"


def test_init_does_not_wait_for_its_own_answer(hutch):
    """glibc's qsort asks for the size of memory, and init sorts the files that it lists."""
    result = hutch.bash("touch $(seq 400)", "--out", "out")
    assert (result["status"], len(list((hutch.dir / "out").iterdir()))) == ("success", 400)
