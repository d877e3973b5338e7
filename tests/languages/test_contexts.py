"""Interpreters that keep their state between the calls to a long-lived sandbox."""

import base64
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import host
from support.hutch import output_of


def test_python_answers_as_a_notebook(box):
    first = box("x = 41\nprint('out')")
    assert (first["stdout"], first["results"], first["main_result"]) == ("out\n", [], None)
    assert box.value("import asyncio\nawait asyncio.sleep(0)\nx + 1") == "42"
    assert box("x;")["results"] == []
    rich = box("class A:\n    def _repr_html_(self): return '<b>'\ndisplay(1, 'é'); A()")
    assert rich["results"][:2] == [{"text/plain": "1"}, {"text/plain": "'é'"}]
    assert (rich["results"][2]["text/html"], rich["main_result"]) == ("<b>", 2)
    assert rich["execution_count"] == 4


def test_a_python_error_names_its_cells_and_keeps_the_variables(box):
    box("def f():\n    return {}['k']")
    result = box("x = 1\nf()")
    assert (result["status"], result["exit_code"], result["stderr"]) == ("error", 1, "")
    assert (result["error"]["name"], result["error"]["message"]) == ("KeyError", "'k'")
    frames = [line.strip() for line in result["error"]["traceback"].splitlines() if "File" in line]
    assert frames == ['File "<cell 2>", line 2, in <module>', 'File "<cell 1>", line 2, in f']
    assert box("x x")["error"]["name"] == "SyntaxError"
    assert box("import sys; sys.exit(3)")["exit_code"] == 3
    assert '"absent" in packages' in box("import absent")["hint"]
    assert box.value("x") == "1"


def test_a_plot_belongs_to_the_call_that_made_it(box):
    for code in "import matplotlib.pyplot as plt; plt.plot([1]);", "plt.plot([2]); plt.show()":
        result = box(code)
        (picture,) = result["results"]
        assert base64.b64decode(picture["image/png"])[:4] == b"\x89PNG"
        assert result["stderr"] == ""
    assert box("print(1)")["results"] == []


def test_shell_lines_in_python(box):
    code = "n = 2\nif n:\n    !echo {n} ${HOME}\nlines = !echo a\ntext = '''\n!kept'''\nlines, text"
    result = box(code)
    assert output_of(result) == "2 /home/user\n"
    assert result["results"] == [{"text/plain": "(['a'], '\\n!kept')"}]


def test_what_pip_installs_can_be_imported_at_once(box):
    box("import site; folder = site.getusersitepackages()\n!mkdir -p {folder}")
    box("!echo 'v = 5' > {folder}/fresh.py")
    assert box.value("import fresh; fresh.v") == "5"


@pytest.mark.parametrize("language", ["javascript", "typescript"])
def test_node_keeps_and_redeclares_its_names(box, language):
    box("const a = 1, { b } = { b: 2 }; function f() { return a } class K {}", language)
    box("import { sep } from 'node:path'; const g = () => f() + sep;", language)
    assert box.value("const a = await Promise.resolve(5); class K {}; g() + b", language) == "'5/2'"
    assert (
        box.value("let a; function f() { return 0 }\n[a, g()]", language) == "[ undefined, '0/' ]"
    )
    assert box.value("const crypto = require('crypto'); !!crypto.createHash", language) == "true"
    assert box.value("(await import('node:os')).EOL.length", language) == "1"
    error = box("\n\nthrow new RangeError('r')", language)["error"]
    assert (error["name"], error["message"]) == ("RangeError", "r")
    assert "<cell 7>:3:7" in error["traceback"]
    assert box("let let", language)["error"]["name"] == "SyntaxError"
    assert box("process.exit(3)", language)["exit_code"] == 3
    assert box.value("{b}", language) == "{ b: 2 }"


def test_typescript_keeps_its_enums(box):
    box("interface P { c: Colour }\nenum Colour { Red, Green }", "typescript")
    assert box.value("const p: P = { c: Colour.Green }; Colour[p.c]", "typescript") == "'Green'"


def test_bash_keeps_its_folder_and_variables_through_every_ending(box):
    box("cd /usr; export A='a b'; list=(1 2); readonly R=1; f() { echo f; }; unset USER", "bash")
    assert box("set -euo pipefail; R=2; B=1; false; B=2", "bash")["exit_code"] == 1
    assert box("trap 'echo bye' EXIT; cd lib; exit 4", "bash")["stdout"] == "bye\n"
    result = box('echo "$PWD $(printenv A) ${list[1]} $R $B $(f) ${USER-none}"', "bash")
    assert output_of(result) == "/usr/lib a b 2 2 1 f none\n"
    assert (result["stderr"], result["state_lost"]) == ("", False)


CALL = {
    "python": "import os, sys; print(sys.stdin.read(), *sys.argv[1:], os.getenv('A', '-'), "
    "os.getcwd())",
    "javascript": "console.log(require('fs').readFileSync(0, 'utf8'), ...process.argv.slice(2), "
    "process.env.A ?? '-', process.cwd())",
    "r": 'writeLines(paste(c(toString(readLines(file("stdin"))), commandArgs(TRUE), '
    'Sys.getenv("A", "-"), getwd()), collapse = " "))',
    "bash": 'echo "$(cat)" "$@" "${A--}" "$PWD"',
}


@pytest.mark.parametrize("language", CALL)
def test_input_arguments_variables_and_folder_are_for_one_call(box, language):
    policy = {"env": {"A": "1"}, "cwd": "/tmp"}
    text = "é" * 200_000
    result = box(CALL[language], language, stdin=text, args=["x"], policy=policy)
    assert output_of(result) == f"{text} x 1 /tmp\n"
    assert output_of(box(CALL[language], language)) == " - /workspace\n"


@pytest.mark.parametrize(
    ("language", "setup", "stuck", "check"),
    [
        (
            "python",
            "import os, subprocess; subprocess.Popen(['sleep', '301'])",
            "x = 5; os.system('sleep 302')\nwhile True: pass",
            "print(x)",
        ),
        (
            "javascript",
            "const start = (s) => require('child_process').spawn('sleep', [s]); start('301')",
            "const x = 5; start('302'); while (true) {}",
            "console.log(x)",
        ),
        (
            "javascript",
            "const start = (s) => require('child_process').spawn('sleep', [s]); start('301')",
            "let x = 5; start('302'); await new Promise(() => {}); x = 6",
            "console.log(x)",
        ),
        (
            "r",
            "system('sleep 301', wait = FALSE)",
            "x <- 5; system('sleep 302'); repeat {}",
            "writeLines(format(x))",
        ),
        ("bash", "sleep 301 &", "x=5; sleep 302 & while :; do sleep 302; done", "echo $x"),
    ],
)
def test_a_timeout_ends_the_call_and_its_processes_alone(box, language, setup, stuck, check):
    box(setup, language)
    result = box(stuck, language, policy={"timeout_s": 1})
    assert (result["status"], result["state_lost"]) == ("timeout", False)
    assert output_of(box(check, language)) == "5\n"
    host.wait_until(lambda: "sleep 302" not in box.running())
    assert "sleep 301" in box.running()


@pytest.mark.parametrize(
    ("code", "status"),
    [
        ("import signal; signal.signal(2, signal.SIG_IGN)\nwhile True: pass", "timeout"),
        ("import os; os._exit(5)", "error"),
        ("b'x' * (1 << 30)", "resource_exceeded"),
    ],
)
def test_lost_state_is_reported_once_and_files_remain(box, code, status):
    box("x = 1; open('kept', 'w').close()")
    result = box(code, policy={"timeout_s": 1 if status == "timeout" else 30})
    assert (result["status"], result["state_lost"]) == (status, True)
    assert "variables are gone" in result["hint"]
    assert box.value("import os; 'x' in dir(), os.listdir()") == "(False, ['kept'])"


def test_an_interpreter_that_died_between_calls_is_reported(box):
    pid = box.value("import os; os.getpid()")
    box(f"kill -9 {pid}", "bash")
    host.wait_until(lambda: "hutch_context.py" not in box.running())
    assert box("1")["state_lost"] is True


def test_calls_take_turns_and_their_clocks_wait(box):
    box("import time; n = 0")
    code = "m = n; time.sleep(0.7); n = m + 1; print(n)"
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(lambda _: box(code, policy={"timeout_s": 2.5}), range(4)))
    assert sorted(output_of(result) for result in results) == ["1\n", "2\n", "3\n", "4\n"]


def test_what_the_driver_sends_is_bounded(box):
    many = box("for n in range(150): display(n)")
    assert (len(many["results"]), many["status"]) == (100, "success")
    assert "50 result(s) were left out" in many["hint"]
    huge = box("display('x' * (33 << 20)); 1")
    assert (huge["results"], "left out" in huge["hint"]) == ([{"text/plain": "1"}], True)
    junk = """import os, hutch_context as c
os.write(c.control, b'\\xff{\\n[]\\n{"error": {"name": 5}}\\n{"display": 1}\\n')"""
    assert box(junk + ";")["error"] == {"name": "", "message": "", "traceback": ""}
    assert box.value("n") == "149"


def test_other_languages_run_as_programs_beside_the_contexts(box):
    box("open('shared', 'w').write('7')")
    code = '#include <stdio.h>\nint main() { return fgetc(fopen("shared", "r")) - 48; }'
    result = box(code, "c")
    assert (result["exit_code"], result["execution_count"]) == (7, None)
