"""Cells as people write them for Jupyter."""

import base64
import contextlib
import subprocess

import pytest
from support.contexts import Box
from support.hutch import output_of
from support.server import events

PNG = b"\x89PNG"


def shown(result):
    assert (result["status"], result["stderr"]) == ("success", ""), result
    return result["results"]


def test_a_cell_may_be_indented(box):
    assert box.value("\n    x = 1\n    x + 1\n") == "2"
    assert box.value("# note\n\tif x:\n\t\tx = 5\n\tx") == "5"
    assert box.value("  # note\n'''\n  kept'''") == repr("\n  kept")
    assert box("x = 1\n    x")["error"]["name"] == "IndentationError"


def test_plain_cells_do_not_load_ipython(box):
    code = "%matplotlib inline\n%cd /tmp\n!true\nimport sys; 'IPython' in sys.modules"
    assert box.value(code) == "False"


def test_magics_are_ipythons(box):
    box("In = _ = 'mine'; x = 20")
    timed = box("%time y = x + 1\ny")
    assert "Wall time" in timed["stdout"] and shown(timed) == [{"text/plain": "21"}]
    assert box.value("\n%%time\nz = y * 2\nz") == "42"
    assert box.value("def f(n):\n    m = %time n + 1\n    return m\nf(z)") == "43"
    assert output_of(box("%%bash\necho $((6 * 7))")) == "42\n"
    assert shown(box("%%capture caught\nprint('quiet'); display(1)")) == []
    assert box.value("len(caught.outputs)") == "1"
    assert box.value("!!echo a \\\n  b") == "['a b']"
    assert box.value("caught.stdout, In, _") == repr(("quiet\n", "mine", "mine"))
    assert "number of items" in output_of(box("len?"))
    assert box.value("get_ipython().user_ns['z']") == "42"
    assert box("exit(3)")["exit_code"] == 3


def test_an_extension_hears_of_each_cell(box):
    box("%load_ext autoreload\n%autoreload 2")
    box("%%writefile mine.py\nv = 1")
    assert box.value("import mine; mine.v") == "1"
    box("!echo 'v = 22' > mine.py; touch -d tomorrow mine.py")
    assert box.value("mine.v") == "22"


def test_an_error_in_a_magic_is_the_calls_error(box):
    for code in "%time 1 / 0", "%%time\n1 / 0", "%%capture\n1 / 0":
        assert box(code)["error"]["name"] == "ZeroDivisionError"
    box("%%writefile bad.py\n\nraise KeyError")
    assert 'bad.py", line 2' in box("%run bad.py")["error"]["traceback"]
    assert "%absent" in box("%absent")["error"]["message"]
    assert box("%%bash\nexit 3")["status"] == "error"
    assert box.value("1") == "1"


def test_without_ipython_the_hint_names_it(box):
    box("import sys; sys.path[:] = [each for each in sys.path if 'dist-packages' not in each]")
    for code, name in [("%time 1", "Syntax"), ("%%bash\n:", "Syntax"), ("get_ipython()", "Name")]:
        result = box(code)
        assert result["error"]["name"] == f"{name}Error" and "IPython" in result["hint"]


def test_libraries_display_through_ipython(box):
    box("open('lib.py', 'w').write('from IPython.display import *')")
    code = """import lib
class Own:
    def _ipython_display_(self): lib.display_html('<i>', raw=True)
lib.display(lib.HTML('<b>')); Own()"""
    assert [each["text/html"] for each in shown(box(code))] == ["<b>", "<i>"]
    code = "get_ipython().display_formatter.formatters['text/latex'].for_type(int, hex); 255"
    assert shown(box(code)) == [{"text/plain": "255", "text/latex": "0xff"}]


SHOWS = {
    "plotly": ("import plotly.graph_objects as g; g.Figure(g.Bar(y=[7531])).show()", "7531"),
    "file": (
        "import webbrowser; open('a.html', 'w').write('<p>'); assert webbrowser.open('a.html')",
        "<p>",
    ),
    "server": (
        """import http.server as h, webbrowser
open('a.html', 'w').write('<p>')
h.SimpleHTTPRequestHandler.log_message = lambda *words: None
server = h.HTTPServer(('127.0.0.1', 0), h.SimpleHTTPRequestHandler)
webbrowser.get().open(f'http://127.0.0.1:{server.server_port}/a.html')
server.handle_request()""",
        "<p>",
    ),
    "pillow": ("from PIL import Image; Image.new('CMYK', (2, 2)).show()", None),
}


@pytest.mark.parametrize("library", SHOWS)
def test_show_gives_a_result_in_a_cell_and_in_a_script(box, library):
    code, html = SHOWS[library]
    for result in box(code), box.server.run(code):
        (bundle,) = shown(result)
        if html:
            assert html in bundle["text/html"] and len(bundle["text/html"]) < 100_000
        else:
            assert base64.b64decode(bundle["image/png"])[:4] == PNG


@pytest.mark.parametrize(
    ("language", "code"),
    [
        (
            "python",
            "import os, time, matplotlib.pyplot as plt; plt.plot([1]); plt.show()\n"
            "while not os.path.exists('seen'): time.sleep(0.01)",
        ),
        ("javascript", "display(1); while (!require('fs').existsSync('seen'));"),
        ("r", "for (n in 1:2) plot(n); while (!file.exists('seen')) Sys.sleep(0.01)"),
    ],
)
def test_what_is_shown_early_arrives_while_the_call_runs(box, language, code):
    body, headers = {"code": code, "language": language}, {"Accept": "text/event-stream"}
    connection = box.server.send("POST", f"/v1/sandboxes/{box.id}/run", body, headers)
    with contextlib.closing(connection):
        stream = events(connection.getresponse())
        name, bundle = next(stream)
        box("touch seen", "bash")
        *_, (_, result) = stream
    assert (name, bundle) == ("display", shown(result)[0])


def test_the_ready_made_font_list_hides_no_font(box):
    code = """import glob, os, shutil
assert glob.glob(os.path.expanduser('~/.cache/matplotlib/fontlist*'))
os.mkdir(folder := os.path.expanduser('~/.fonts'))
shutil.copy(glob.glob('/usr/share/**/DejaVuSans.ttf', recursive=True)[0], f'{folder}/mine.ttf')
from matplotlib.font_manager import fontManager
print([font.fname for font in fontManager.ttflist if 'mine' in font.fname])"""
    for result in box(code), box.server.run(code):
        assert output_of(result) == "['/home/user/.fonts/mine.ttf']\n"


HOUR = {
    "python": "import datetime; print(datetime.datetime.fromtimestamp(0).hour)",
    "javascript": "console.log(new Date(0).getHours())",
    "bash": "printf '%(%-H)T\\n' 0",
    "r": "writeLines(format(as.POSIXlt(.POSIXct(0))$hour))",
}


@pytest.mark.parametrize("language", HOUR)
def test_a_later_calls_time_zone_applies_to_it_alone(box, language):
    policies = [{}, {"env": {"TZ": "Asia/Tokyo"}}, {}]
    hours = [output_of(box(HOUR[language], language, policy=each)) for each in policies]
    assert hours == ["0\n", "9\n", "0\n"]


@pytest.mark.parametrize(
    ("language", "name", "code"),
    [
        ("python", "PYTHONPATH", "import sys; print('/tmp/d' in sys.path)"),
        ("python", "TMPDIR", "import tempfile; print(tempfile.gettempdir() == '/tmp/d')"),
        ("javascript", "NODE_PATH", "console.log(require.resolve.paths('a').includes('/tmp/d'))"),
        ("r", "R_LIBS", "writeLines(format('/tmp/d' %in% .libPaths()))"),
    ],
)
def test_so_do_other_variables_that_are_read_at_the_start(box, language, name, code):
    box("mkdir /tmp/d", "bash")
    policies = [{}, {"env": {name: "/tmp/d"}}, {}]
    answers = [output_of(box(code, language, policy=each)).lower() for each in policies]
    assert answers == ["false\n", "true\n", "false\n"]


JOB = "while :; do echo job; echo job >&2; : > beat; sleep 0.01; done"
BEATS = "for n in 1 2; do rm -f beat; until [ -e beat ]; do sleep 0.01; done; done; echo mine"
SPAWN = "require('child_process').{}('sh', ['-c', '{}'], {{stdio: 'inherit'}}); undefined"


@pytest.mark.parametrize(
    ("language", "start", "later"),
    [
        ("bash", f"{JOB} &", BEATS),
        ("python", f"import subprocess; subprocess.Popen('{JOB}', shell=True)", f"!{BEATS}"),
        ("javascript", SPAWN.format("spawn", JOB), SPAWN.format("spawnSync", BEATS)),
    ],
)
def test_a_background_job_lives_on_and_stays_out_of_later_results(box, language, start, later):
    box(start, language)
    for _ in range(2):
        result = box(later, language)
        assert (result["stdout"], result["stderr"]) == ("mine\n", "")


def test_what_prints_on_behalf_of_a_later_call_is_heard(box):
    box("out = open('/dev/stdout', 'w', buffering=1)")
    assert output_of(box("print('file', file=out)")) == "file\n"
    box("import multiprocessing; pool = multiprocessing.Pool(1)")
    assert output_of(box("pool.apply(print, ['worker'])")) == "worker\n"


def test_an_extension_is_matched_in_either_case(hutch):
    assert output_of(hutch.result("run", hutch.write("S.SH", "echo $((6 * 7))"))) == "42\n"


@pytest.mark.parametrize("name", ["a.R", "a.r"])
def test_an_r_script_runs_as_it_does_outside(hutch, name):
    script = hutch.write(name, "coef(lm(mpg ~ wt, mtcars))\ncommandArgs(TRUE)")
    outside = subprocess.check_output(["Rscript", script, "x"], text=True)
    assert "37.285" in outside
    assert output_of(hutch.result("run", script, "--", "x")) == outside


def test_r_answers_as_a_notebook(box):
    first = box("x <- 41\n'said'\ninvisible(1)", "r")
    assert (first["stdout"], first["results"]) == ('[1] "said"\n', [])
    assert box.value("x + 1", "r") == "[1] 42"
    assert (
        box.value("print.k <- function(x) cat('é\\t\"\\\\'); structure(1, class = 'k')", "r")
        == 'é\t"\\'
    )
    assert box("warning('w')", "r")["stderr"] == "Warning: w\n"
    assert box("quit(status = 3)", "r")["exit_code"] == 3
    assert box.value("paste <- 1; Sys.setenv(PATH = ''); closeAllConnections(); x", "r") == "[1] 41"
    assert box.value("rm(list = ls()); ls()", "r") == "character(0)"


def test_an_r_error_names_its_place_and_keeps_the_variables(box):
    result = box("f <- function() stop('bad')\nx <- 1\nf()\nx <- 2", "r")
    assert (result["status"], result["exit_code"], result["stderr"]) == ("error", 1, "")
    assert result["error"] == {
        "name": "simpleError",
        "message": "bad",
        "traceback": 'Error: bad\n  in stop("bad")\n  in f()\n  in <cell 1>, line 3',
    }
    assert "<cell 2>:1:3: unexpected symbol" in box("x x", "r")["error"]["message"]
    assert "The R package absent" in box("library(absent)", "r")["hint"]
    assert box.value("x", "r") == "[1] 1"


def test_r_is_interrupted_while_it_displays(box):
    box("x <- 1", "r")
    result = box("repeat display(x)", "r", policy={"timeout_s": 1})
    assert (result["status"], result["state_lost"]) == ("timeout", False)
    assert box.value("x + 1", "r") == "[1] 2"


def test_r_under_a_list_of_commands(box):
    commands = ["Rscript", "/usr/lib/R", "cat", "rm", "sed", "sh", "uname", "which"]
    with contextlib.closing(Box(box.server, commands=commands)) as strict:
        assert strict.value("system('id', ignore.stderr = TRUE) > 0", "r") == "[1] TRUE"
    assert box.value("system('id', ignore.stdout = TRUE) > 0", "r") == "[1] FALSE"


def test_each_page_that_r_draws_is_a_result(box):
    code = "plot(1:3); lines(1:3); hist(1:9); png('own.png'); plot(1); invisible(dev.off())"
    pictures = [
        base64.b64decode(each["image/png"], validate=True) for each in shown(box(code, "r"))
    ]
    assert [(each[:4], each[-8:-4]) for each in pictures] == [(PNG, b"IEND")] * 2
    assert shown(box("file.exists('own.png')", "r")) == [{"text/plain": "[1] TRUE"}]
