import base64

import e2b
import pytest


def test_variables_logs_and_errors(sandbox):
    seen = []
    first = sandbox.run_code("x = 41\nprint('é', x)", on_stdout=seen.append)
    assert ("".join(first.logs.stdout), first.results, first.error) == ("é 41\n", [], None)
    assert [each.line for each in seen] == first.logs.stdout and seen[0].timestamp > 1e18
    second = sandbox.run_code("import sys; print('e', file=sys.stderr); x + 1")
    assert (second.text, "".join(second.logs.stderr), second.execution_count) == ("42", "e\n", 2)
    assert sandbox.run_code("'word'").text == "word"
    error = sandbox.run_code("1 / 0").error
    assert (error.name, error.value) == ("ZeroDivisionError", "division by zero")
    assert "1 / 0" in error.traceback


def test_logs_come_in_lines_but_half_a_line_is_not_kept_back(sandbox):
    code = "import os, time\nfor n in range(50): os.write(1, b'.'); time.sleep(0.001)\nprint()"
    assert len(sandbox.run_code(code).logs.stdout) < 25
    code = "print('waiting', end='')\nwhile not os.path.exists('seen'): time.sleep(0.01)"
    done = sandbox.run_code(code, on_stdout=lambda line: sandbox.files.write("seen", ""))
    assert done.logs.stdout == ["waiting"]


def test_shell_escapes_and_variables(sandbox):
    assert sandbox.run_code("!pwd").logs.stdout == ["/home/user\n"]
    assert sandbox.run_code("!echo $A", envs={"A": "1"}).logs.stdout == ["1\n"]
    assert sandbox.run_code("import os; os.getenv('A', 'unset')").text == "unset"


def test_rich_results(sandbox):
    plot = sandbox.run_code("import matplotlib.pyplot as plt\nplt.plot([1, 2])\nplt.show()")
    assert base64.b64decode(plot.results[0].png).startswith(b"\x89PNG")
    (table,) = sandbox.run_code("import pandas\npandas.DataFrame({'a': [1, 2]})").results
    assert "<table" in table.html and table.is_main_result
    assert table.data == {"a": [1, 2]}
    assert sandbox.run_code("{'a': [1]}").results[0].json == {"a": [1]}
    code = "display({'text/markdown': '# a', 'x/y': 'z'}, raw=True); 1"
    shown, main = sandbox.run_code(code).results
    assert (shown.markdown, shown.extra, shown.is_main_result) == ("# a", {"x/y": "z"}, False)
    assert main.is_main_result


def test_contexts(sandbox):
    context = sandbox.create_code_context(cwd="/tmp")
    assert (context.language, context.cwd) == ("python", "/tmp")
    sandbox.run_code("x = 'default'")
    sandbox.run_code("import os; x = os.getcwd()", context=context)
    assert [sandbox.run_code("x", context=each).text for each in (None, context)] == [
        *("default", "/tmp")
    ]
    assert context in sandbox.list_code_contexts()
    sandbox.restart_code_context(context)
    assert sandbox.run_code("x", context=context).error.name == "NameError"
    sandbox.remove_code_context(context)
    assert context not in sandbox.list_code_contexts()
    with pytest.raises(e2b.NotFoundException):
        sandbox.run_code("x", context=context)


def test_other_languages(sandbox):
    sandbox.run_code("const a = await Promise.resolve(2)", language="js")
    assert sandbox.run_code("a * 2", language="javascript").text == "4"
    sandbox.run_code("export A=1", language="bash")
    assert sandbox.run_code("echo $A", language="bash").logs.stdout == ["1\n"]
    assert sandbox.run_code("(exit 3)", language="bash").error.value == "exit status 3"
    with pytest.raises(e2b.SandboxException, match="cobol"):
        sandbox.run_code("1", language="cobol")


def test_a_timeout_interrupts_and_keeps_the_variables(sandbox):
    sandbox.run_code("import time; x = 1")
    with pytest.raises(e2b.TimeoutException):
        sandbox.run_code("time.sleep(600)", timeout=1)
    assert sandbox.run_code("x").text == "1"


def test_running_out_of_memory_is_named(sandbox):
    error = sandbox.run_code("x = b'x' * (700 << 20)").error
    assert error.name == "ResourceError" and "memory" in error.value
    assert sandbox.run_code("1").text == "1"


def test_a_kill_ends_the_call(sandbox):
    code = "import time; print('begun'); time.sleep(600)"
    with pytest.raises(e2b.TimeoutException, match="killed"):
        sandbox.run_code(code, on_stdout=lambda line: sandbox.kill())


def test_numbers_stay_numbers_and_columns_may_share_a_name(sandbox):
    total = sandbox.run_code("import pandas as pd\n{'n': pd.Series([1, 2]).sum()}")
    assert total.results[0].json == {"n": 3}
    frame = sandbox.run_code("pd.DataFrame([[1, 2]], columns=['a', 'a'])")
    assert (frame.results[0].data, frame.logs.stderr) == ({"a": [1], "a.1": [2]}, [])


def test_r(sandbox):
    assert sandbox.run_code("x <- 41; plot(x)", language="r").results[0].png
    assert sandbox.run_code("x + 1", language="r").text == "[1] 42"


def test_a_result_arrives_once_while_the_code_runs(sandbox):
    code = "import os, time; display(1)\nwhile not os.path.exists('shown'): time.sleep(0.01)\n2"
    done = sandbox.run_code(code, on_result=lambda result: sandbox.files.write("shown", ""))
    assert [(each.text, each.is_main_result) for each in done.results] == [
        ("1", False),
        ("2", True),
    ]
