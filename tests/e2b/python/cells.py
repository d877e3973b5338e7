import base64
import contextlib
import struct

import e2b
import pytest
from e2b_code_interpreter import Sandbox

IMPORTS = """
import datetime, matplotlib.pyplot as plt, numpy as np, pandas as pd
from PIL import Image
"""


@pytest.fixture(scope="module")
def notebook():
    """Runs a cell that must succeed in silence, and gives its results."""
    with Sandbox.create() as sandbox:

        def run(code):
            done = sandbox.run_code(code)
            assert (done.error, done.logs.stderr) == (None, [])
            return done.results

        run(IMPORTS)
        yield run


@pytest.fixture
def draw(notebook):
    def chart(code):
        (result,) = notebook(f"{code}\nplt.show()")
        assert result.png and not result.extra
        return result.chart

    return chart


def rows(chart, *fields):
    return [tuple(getattr(each, field) for field in fields) for each in chart.elements]


def size_of(result):
    return struct.unpack(">II", base64.b64decode(result.png)[16:24])


def test_lines(draw):
    chart = draw(
        "plt.plot([1, 2, 3], [10, np.nan, 1000], label='é'); plt.plot([1, 3], [5, 5])\n"
        "plt.axhline(7); plt.yscale('log'); plt.xticks([1, 3])\n"
        "plt.title('Speed'); plt.xlabel('Time (s)'); plt.ylabel('f(x) [m/s]')"
    )
    assert (chart.type, chart.title, chart.x_label) == ("line", "Speed", "Time (s)")
    assert (chart.x_unit, chart.y_unit) == ("s", "m/s")
    assert (chart.x_scale, chart.y_scale) == ("linear", "log")
    assert (chart.x_ticks, chart.x_tick_labels) == ([1, 3], ["1", "3"])
    assert rows(chart, "label", "points") == [
        ("é", [(1, 10), (2, None), (3, 1000)]),
        ("Line 1", [(1, 5), (3, 5)]),
    ]


@pytest.mark.parametrize(
    ("code", "zone"),
    [
        ("plt.plot([datetime.date(2024, 2, day) for day in (27, 28, 29)], [1, 2, 3])", "+00:00"),
        ("pd.Series([1, 2, 3], pd.date_range('2024-02-27', periods=3)).plot()", ""),
    ],
)
def test_dates(draw, code, zone):
    chart = draw(code)
    assert chart.x_scale == "datetime" and chart.x_ticks[0].startswith("2024-02-2")
    assert chart.elements[0].points[2] == (f"2024-02-29T00:00:00{zone}", 3)


def test_scatter(draw):
    chart = draw("plt.scatter(['a', 'b'], [1, 2], c=[3, 4], label='dots'); plt.colorbar()")
    assert (chart.type, chart.title, chart.x_label) == ("scatter", None, None)
    assert (chart.x_scale, chart.x_tick_labels) == ("categorical", ["a", "b"])
    assert rows(chart, "label", "points") == [("dots", [("a", 1), ("b", 2)])]


@pytest.mark.parametrize(
    ("code", "bars"),
    [
        ("plt.bar(['a', 'b'], [4, 4], yerr=1, capsize=2)", "a:Group 0:4 b:Group 0:4"),
        ("plt.bar([2021, 2024], [1, -2], label='n')", "2021:n:1 2024:n:-2"),
        ("plt.hist([1, 1, 2.5], bins=[0, 2, 4], label='n')", "1:n:2 3:n:1"),
        (
            "pd.DataFrame({'p': [1, 2], 'q': [3, 4]}, ['a', 'b']).plot.bar()",
            "a:p:1 b:p:2 a:q:3 b:q:4",
        ),
        ("pd.DataFrame({'p': [1], 'q': [3]}, ['a']).plot.barh(stacked=True)", "a:p:1 a:q:3"),
    ],
)
def test_bars(draw, code, bars):
    chart = draw(code)
    assert chart.type == "bar"
    assert " ".join(f"{bar.label}:{bar.group}:{bar.value:g}" for bar in chart.elements) == bars


def test_pie(draw):
    chart = draw("plt.pie([1, 9], labels=['a', 'b'], radius=2, shadow=True, autopct='%d')")
    assert chart.type == "pie"
    assert rows(chart, "label", "angle", "radius") == [("a", 36, 2), ("b", 324, 2)]


@pytest.mark.parametrize("upright", [True, False])
def test_boxes(draw, upright):
    x, y = "xy" if upright else "yx"
    chart = draw(
        f"plt.boxplot([[-50, 2, 3, 4, 5, 6, 7, 90, 99], [1]], vert={upright}, showmeans=True)\n"
        f"plt.{x}ticks([1, 2], ['a', 'b']); plt.{x}label('Class'); plt.{y}label('Mass (kg)')"
    )
    assert (chart.type, chart.x_label, chart.y_unit) == ("box_and_whisker", "Class", "kg")
    fields = "label", "min", "first_quartile", "median", "third_quartile", "max", "outliers"
    assert rows(chart, *fields) == [("a", 2, 3, 5, 7, 7, [-50, 90, 99]), ("b", 1, 1, 1, 1, 1, [])]


def test_boxes_that_share_a_category(draw):
    chart = draw("plt.boxplot([[1], [2], [3]], positions=[-0.2, 0.2, 1]); plt.xticks([0, 1], 'ab')")
    assert rows(chart, "label", "median") == [("a", 1), ("a", 2), ("b", 3)]


def test_a_band_is_trimming_but_a_violin_is_no_line(draw):
    assert draw("plt.plot([1, 2]); plt.fill_between([0, 1], 0, 3)").type == "line"
    assert draw("plt.violinplot([1, 2, 4]); plt.plot([1, 1], [1, 4])").type == "unknown"


def test_several_axes_and_those_of_no_type(draw):
    chart = draw(
        "figure, (a, b, c) = plt.subplots(3); figure.suptitle('All'); b.set_title('Heat')\n"
        "a.errorbar([1, 2], [3, 4], 1, capsize=2); b.imshow([[1]])\n"
        "c.scatter([1], [1]); c.plot([1, 2])"
    )
    assert (chart.type, chart.title) == ("superchart", "All")
    assert rows(chart, "type", "title") == [("line", None), ("unknown", "Heat"), ("unknown", None)]
    assert rows(chart.elements[0], "points") == [([(1, 3), (2, 4)],)]
    assert draw("plt.subplots()") is None


def test_a_figure_as_the_last_value(notebook):
    (result,) = notebook("figure, axes = plt.subplots(); axes.plot([1]); figure")
    assert result.is_main_result and result.chart.type == "line"


def test_large_charts_never_cost_a_picture(notebook):
    results = notebook("for n in [30_000] * 2 + [30_001]: plt.plot(range(n)); plt.show()")
    assert all(each.png for each in results)
    assert [len(each.chart.elements[0].points) for each in results[:2]] == [30_000] * 2
    assert results[2].chart is None and "over 30000 points" in results[2].extra["hutch/note"]


@pytest.mark.parametrize(
    ("text", "reason"), [("'{'", "not JSON"), ("str([0] * 100_001)", "100000 values")]
)
def test_a_forged_chart_is_bounded(notebook, text, reason):
    (result,) = notebook(f"display({{'text/plain': 'kept', 'e2b/chart': {text}}}, raw=True)")
    assert (result.text, result.chart) == ("kept", None) and reason in result.extra["hutch/note"]


def test_pillow(notebook):
    code = """
        import io, pathlib
        Image.new("CMYK", (1, 2)).save("a.jpg", quality=50)
        Image.new("RGB", (3, 4)).save(pathlib.Path("b.gif"))
        Image.new("RGB", (5, 6)).save(io.BytesIO(), "PNG")
        Image.new("RGB", (7, 8)).show()
        Image.open("a.jpg").convert("RGB").resize((9, 10))
    """
    assert list(map(size_of, notebook(code))) == [(1, 2), (3, 4), (7, 8), (9, 10)]


def test_saved_images_leave_room_for_the_value(notebook):
    results = notebook("for n in range(200): Image.new('L', (1, 1)).save(f'{n}.png')\nn")
    assert (len(results), results[-1].text) == (51, "199")
    assert len(notebook("Image.new('L', (1, 1)).save('again.png')")) == 1


def test_default_contexts_come_first(sandbox):
    own = sandbox.create_code_context(language="r")
    python, javascript, last = sandbox.list_code_contexts()
    assert (python.language, python.cwd) == ("python", "/home/user")
    assert (javascript.language, last) == ("javascript", own)
    sandbox.run_code("x = 1")
    assert sandbox.run_code("x", context=python).text == "1"
    sandbox.restart_code_context(python)
    assert sandbox.run_code("x").error.name == "NameError"


def test_r():
    with Sandbox.create(envs={"A": "1"}) as sandbox:
        code = "paste(Sys.getenv('A'), getwd())"
        assert sandbox.run_code(code, language="r", envs={"A": "2"}).text == '[1] "2 /home/user"'
        assert sandbox.run_code(code, language="r").text == '[1] "1 /home/user"'


def test_java():
    with Sandbox.create(envs={"A": "1"}) as sandbox:

        def java(code, **options):
            return sandbox.run_code(code, language="java", **options)

        assert java('int x = 41; System.out.println("é")').logs.stdout == ["é", "\n"]
        code = 'System.getProperty("A") + System.getenv("A") + System.getProperty("user.dir")'
        assert java(code, envs={"A": "2"}).text == "22/home/user"
        assert java(code).text == "11/home/user"
        assert java("x / 0").error.name == "ArithmeticException"
        with contextlib.suppress(e2b.TimeoutException):
            java("while (true) {}", timeout=1)
        assert java("x + 1").text == "42"
        program = "class A { public static void main(String[] a) { System.out.println(1); } }"
        assert java(program).logs.stdout == ["1\n"]
