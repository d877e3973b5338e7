"""Java in a long-lived sandbox: cells in JShell, and whole programs beside them."""

import contextlib

import pytest
from support import host
from support.contexts import Box
from support.hutch import output_of
from support.server import Server

ECHO = """package demo;
public class Echo {
    public static void /* } */ main(String[] v) {
        System.out.println(v[0] + '"' + "\\" //" + new java.util.Scanner(System.in).next());
        System.exit(3);
    }
}; // the end
"""


@pytest.fixture(scope="module")
def jshell(server_without_pools):
    """One for the module, since it takes seconds to start."""
    with contextlib.closing(Box(server_without_pools, timeout_s=120)) as box:
        yield box


def test_cells_keep_their_declarations(jshell):
    first = jshell('int x = 20;\nint f() { return g() + x; }\nSystem.out.print("é")', "java")
    assert (output_of(first), first["stderr"], first["results"]) == ("é", "", [])
    jshell("import java.time.*;\nrecord P(int n) {}\nint g() { return 22; }", "java")
    assert jshell.value("List.of(new P(f()), Duration.ZERO) // so", "java") == "[P[n=42], PT0S]"
    assert jshell.value('"a\\n" + x', "java") == '"a\n20"'
    assert jshell.value("new int[] {x}", "java") == "int[1] { 20 }"
    for quiet in "x = 1", "int y = 2", "(Object) null", "x; if (x > 0) x++; else x--;", "// no":
        result = jshell(quiet, "java")
        assert (result["status"], result["results"]) == ("success", [])


def test_an_error_names_its_place_and_keeps_the_variables(jshell):
    code = "int z = 0;\n\nint h() {\n  return 1 / z;\n}\n\nh();\nz = 9;"
    result = jshell(code, "java")
    cell = f"<cell {result['execution_count']}>"
    assert (result["status"], result["exit_code"], result["stderr"]) == ("error", 1, "")
    assert result["error"] == {
        "name": "ArithmeticException",
        "message": "/ by zero",
        "traceback": f"java.lang.ArithmeticException: / by zero\n\tat h({cell}:4)\n\tat {cell}:7",
    }
    rejected = jshell("z++;\n\nz + absent", "java")["error"]
    assert rejected["name"] == "CompilationError"
    assert ">:3: error: cannot find symbol" in rejected["traceback"]
    assert rejected["traceback"].endswith("\nz + absent\n    ^")
    for code in (
        "if (z > 0) {",
        "Absent a = null;",
        "void k() { absent(); } k()",
        '"open',
        "/* open",
    ):
        error = jshell(code, "java")["error"]
        assert error["name"] == "CompilationError" and error["message"], code
    assert jshell.value("z", "java") == "1"


def test_a_whole_program_runs_as_a_program(jshell):
    result = jshell(ECHO, "java", args=["a"], stdin="b")
    assert (result["stdout"], result["exit_code"]) == ('a"" //b\n', 3)
    assert (result["execution_count"], result["state_lost"]) == (None, False)


@pytest.mark.slow
def test_code_that_only_looks_like_a_program_is_a_cell(jshell):
    code = 'class M { static void main() { System.out.print("ran"); } }\nM.main();'
    assert output_of(jshell(code, "java")) == "ran"
    code = 'class N { String s = "void main", t = """\n" void main"""; /* void main */ }'
    assert jshell(code, "java")["execution_count"]


@pytest.mark.slow
def test_input_arguments_and_variables_are_for_one_call(jshell):
    code = """new String(System.in.readAllBytes()) + List.of(args) + System.getenv("A")
        + System.getProperty("A") + new Date(0).getHours()"""
    policy = {"env": {"A": "1", "TZ": "Asia/Tokyo"}}
    assert jshell.value(code, "java", stdin="é", args=["x"], policy=policy) == '"é[x]1null9"'
    assert jshell.value(code, "java") == '"[]nullnull0"'
    assert "cwd" in jshell("1", "java", policy={"cwd": "/tmp"})["error"]["message"]


@pytest.mark.slow
def test_a_program_that_a_cell_starts_can_have_the_calls_variables(jshell):
    code = """var builder = new ProcessBuilder("printenv", "A").inheritIO();
        builder.environment(); builder.start().waitFor()"""
    assert output_of(jshell(code, "java", policy={"env": {"A": "1"}})) == "1\n"


@pytest.mark.slow
def test_libraries_come_from_the_classpath_and_code_may_come_from_windows(server_without_pools):
    policy = {"env": {"CLASSPATH": "/tmp/lib.jar"}, "timeout_s": 120}
    with contextlib.closing(Box(server_without_pools, **policy)) as box:
        source = "package lib; public class A { public static int n = 7; }"
        output_of(
            box(f"echo '{source}' >A.java; javac -d . A.java; jar cf /tmp/lib.jar lib", "bash")
        )
        assert box.value("\ufeffimport lib.A; // one\r\nA.n\r\n", "java") == "7"
        result = box("\ufeff" + ECHO.replace("\n", "\r\n"), "java", args=["a"], stdin="b")
        assert (result["exit_code"], result["execution_count"]) == (3, None)


@pytest.mark.slow
@pytest.mark.parametrize(
    "stuck",
    [
        "while (true) {}",
        "Thread.sleep(600_000)",
        'new ProcessBuilder("sleep", "302").start().waitFor()',
    ],
)
def test_a_timeout_ends_the_call_alone(jshell, stuck):
    jshell("var pool = Executors.newFixedThreadPool(1); pool.submit(() -> 1).get()", "java")
    result = jshell(f"{stuck};\npool = null;", "java", policy={"timeout_s": 3})
    assert (result["status"], result["state_lost"]) == ("timeout", False)
    assert jshell.value("pool.submit(() -> 5).get()", "java") == "5"
    host.wait_until(lambda: "sleep 302" not in jshell.running())


@pytest.mark.slow
def test_the_heap_fits_the_sandbox_and_exit_loses_the_state(jshell):
    code = "{ var all = new ArrayList<byte[]>(); while (true) all.add(new byte[1 << 20]); }"
    result = jshell(code, "java")
    assert (result["error"]["name"], result["state_lost"]) == ("OutOfMemoryError", False)
    result = jshell("System.exit(3)", "java")
    assert (result["exit_code"], result["state_lost"]) == (3, True)


@pytest.mark.slow
@pytest.mark.parametrize(("language", "code"), [("java", ECHO), ("r", "quit(status = 3)")])
def test_a_pool_for_scripts_does_not_start_a_driver_for_cells(hutch, language, code):
    with Server(hutch, config={"pools": [{"language": language, "min": 1}]}) as server:
        host.wait_until(
            lambda: any(n for name, n in server.metrics().items() if "pool_ready" in name)
        )
        result = server.run(code, language=language, args=["a"], stdin="b")
        assert result["exit_code"] == 3
        assert sum(n for name, n in server.metrics().items() if "pool_hits" in name) == 1
