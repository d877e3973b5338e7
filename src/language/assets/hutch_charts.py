"""The data behind a matplotlib figure, as E2B's clients expect it in a result's `chart`.

A chart is read back from the artists on the axes. Box plots are the exception, since a box is only
some lines: hutch_viewer has Axes.bxp() leave each box's numbers on its median line.
"""

import json
import math
import re
from typing import Any, Callable

import numpy
from matplotlib.category import StrCategoryConverter
from matplotlib.collections import PathCollection, PolyCollection, QuadMesh
from matplotlib.container import BarContainer, ErrorbarContainer
from matplotlib.dates import num2date
from matplotlib.patches import Wedge
from matplotlib.ticker import FixedLocator

POINTS_MAX = 30_000  # at three values each, within the 100,000 that the server parses
UNIT = re.compile(r"\s\((.*?)\)|\[(.*?)\]")
BOX_FIELDS = {
    "min": "whislo",
    "first_quartile": "q1",
    "median": "med",
    "third_quartile": "q3",
    "max": "whishi",
}

Fields = dict[str, Any]


def number(value: Any) -> "float | None":
    return float(value) if math.isfinite(value) else None


def name_of(artist: Any, kind: str, index: int) -> str:
    """A label that begins with an underscore is one that matplotlib made up."""
    label = str(artist.get_label() or "_")
    return f"{kind} {index}" if label.startswith("_") else label


class Scale:
    """Turns places along one axis back into the dates, categories or numbers that were plotted."""

    def __init__(self, axis: Any) -> None:
        self.ticks = numpy.asarray(axis.get_majorticklocs(), float)
        self.labels = [str(each) for each in axis.get_major_formatter().format_ticks(self.ticks)]
        self.has_own_labels = isinstance(axis.get_major_locator(), FixedLocator)
        self.name: str = axis.get_scale()
        self.read: Callable[[float], Any] = float
        converter = axis.get_converter() if hasattr(axis, "get_converter") else axis.converter
        if isinstance(converter, StrCategoryConverter):
            names = {place: name for name, place in axis.units._mapping.items()}
            self.name, self.read = "categorical", lambda place: names.get(place, place)
            self.has_own_labels = True
        elif getattr(
            axis, "freq", None
        ):  # pandas counts a regular series' periods, in no time zone
            from pandas import Period

            self.name = "datetime"
            self.read = lambda place: Period(
                ordinal=int(place), freq=axis.freq
            ).start_time.isoformat()
        elif "Date" in type(converter).__name__:
            self.name, self.read = "datetime", lambda place: num2date(place).isoformat()
        elif self.has_own_labels and self.numbers_its_labels():
            self.name = "categorical"

    def numbers_its_labels(self) -> bool:
        places = list(range(len(self.ticks)))
        return self.ticks.tolist() == places and self.labels != list(map(str, places))

    def values(self, places: Any) -> "list[Any]":
        plain = numpy.ma.filled(numpy.ma.asarray(places, float), math.nan).tolist()
        return [self.read(place) if math.isfinite(place) else None for place in plain]

    def names(self, places: "list[float]") -> "list[str]":
        """For bars or boxes. A tick names those in its category's slot, or else the nearest."""
        values = self.values(places)
        names = [f"{each:.10g}" if type(each) is float else str(each) for each in values]
        along = numpy.array(places)
        for index, place in enumerate(places if self.has_own_labels and self.labels else []):
            nearest = abs(self.ticks - place).argmin()
            tick = self.ticks[nearest]
            in_slot = self.name == "categorical" and abs(tick - place) < 0.5
            if self.labels[nearest] and (in_slot or abs(along - tick).argmin() == index):
                names[index] = self.labels[nearest]
        return names

    def fields(self, letter: str) -> Fields:
        ticks = self.values(self.ticks) if self.name == "datetime" else self.ticks.tolist()
        return {
            f"{letter}_ticks": ticks,
            f"{letter}_tick_labels": self.labels,
            f"{letter}_scale": self.name,
        }


def axis_labels(x: Any, y: Any) -> Fields:
    fields: Fields = {}
    for letter, axis in ("x", x), ("y", y):
        label = axis.get_label_text()
        unit = UNIT.search(label)
        fields[f"{letter}_label"] = label or None
        fields[f"{letter}_unit"] = unit and (unit[1] or unit[2])
    return fields


def category_and_value_axes(axes: Any, is_upright: bool) -> "tuple[Any, Any]":
    """E2B calls the categories' axis x, whichever way the bars or boxes lie."""
    return (axes.xaxis, axes.yaxis) if is_upright else (axes.yaxis, axes.xaxis)


def point_chart(axes: Any, series: "list[tuple[str, Any]]") -> Fields:
    if sum(len(points) for _, points in series) > POINTS_MAX:
        raise OverflowError(f"it has over {POINTS_MAX} points")
    x, y = Scale(axes.xaxis), Scale(axes.yaxis)
    elements = [
        {"label": label, "points": list(zip(x.values(points[:, 0]), y.values(points[:, 1])))}
        for label, points in series
    ]
    scales = {**x.fields("x"), **y.fields("y")}
    return {**axis_labels(axes.xaxis, axes.yaxis), **scales, "elements": elements}


def line_chart(axes: Any, lines: "list[Any]") -> Fields:
    series = [(name_of(line, "Line", at), line.get_xydata()) for at, line in enumerate(lines)]
    return point_chart(axes, series)


def scatter_chart(axes: Any, groups: "list[Any]") -> Fields:
    series = [(name_of(dots, "Group", at), dots.get_offsets()) for at, dots in enumerate(groups)]
    return point_chart(axes, series)


def bar_chart(axes: Any, groups: "list[Any]") -> Fields:
    is_upright = groups[0].orientation != "horizontal"
    categories, values = category_and_value_axes(axes, is_upright)
    scale, elements = Scale(categories), []
    for index, bars in enumerate(groups):
        # A histogram's label is on its first bar.
        group = name_of(bars[0] if bars.get_label().startswith("_") else bars, "Group", index)
        if is_upright:
            marks = [(bar.get_x() + bar.get_width() / 2, bar.get_height()) for bar in bars]
        else:
            marks = [(bar.get_y() + bar.get_height() / 2, bar.get_width()) for bar in bars]
        for label, (_, size) in zip(scale.names([place for place, _ in marks]), marks):
            elements.append({"label": label, "group": group, "value": number(size)})
    return {**axis_labels(categories, values), "elements": elements}


def box_chart(axes: Any, medians: "list[Any]") -> Fields:
    is_upright = numpy.ptp(medians[0].get_xdata()) > 0
    categories, values = category_and_value_axes(axes, is_upright)
    places = [line.get_xydata()[:, 0 if is_upright else 1].mean() for line in medians]
    elements = []
    for label, line in zip(Scale(categories).names(places), medians):
        fields = {ours: number(line.hutch_box[theirs]) for ours, theirs in BOX_FIELDS.items()}
        outliers = [number(each) for each in line.hutch_box.get("fliers", ())]
        elements.append({"label": label, **fields, "outliers": outliers})
    return {**axis_labels(categories, values), "elements": elements}


def pie_chart(axes: Any, wedges: "list[Any]") -> Fields:
    # Older versions of matplotlib work the angles out in single precision.
    angles = [round(abs(float(each.theta2 - each.theta1)), 4) for each in wedges]
    return {
        "elements": [
            {"label": wedge.get_label(), "angle": angle, "radius": float(wedge.r)}
            for wedge, angle in zip(wedges, angles)
        ]
    }


def data_lines(axes: Any) -> "list[Any]":
    """Without rules such as axhline()'s, error bars' caps, and lines that only fill a legend."""
    errors = [each for each in axes.containers if isinstance(each, ErrorbarContainer)]
    caps = {cap for each in errors for cap in each.lines[1]}
    return [
        line
        for line in axes.lines
        if line.get_transform() is axes.transData and len(line.get_xydata()) and line not in caps
    ]


def is_stroke(line: Any) -> bool:
    """Whiskers, error bars and thresholds run straight up or across."""
    steps = numpy.diff(line.get_xydata(), axis=0)
    return not (abs(steps) > 0).all(axis=1).any()


def data_of(axes: Any) -> Fields:
    """Axes that mix kinds of marks are of no type, rather than of one that tells half."""
    lines = data_lines(axes)
    dots = [each for each in axes.collections if isinstance(each, PathCollection)]
    dots = [each for each in dots if each.get_offset_transform() is axes.transData]
    kinds: list[tuple[str, Callable[[Any, list[Any]], Fields], list[Any]]] = [
        ("box_and_whisker", box_chart, [line for line in lines if hasattr(line, "hutch_box")]),
        ("bar", bar_chart, [c for c in axes.containers if isinstance(c, BarContainer) and len(c)]),
        ("pie", pie_chart, [each for each in axes.patches if isinstance(each, Wedge)]),
        ("scatter", scatter_chart, [each for each in dots if len(each.get_offsets())]),
    ]
    present = [kind for kind in kinds if kind[2]]
    has_areas = any(isinstance(each, PolyCollection) for each in axes.collections)
    # Beside other marks, such as a violin's body, strokes are only trimming.
    if lines and not ((present or has_areas) and all(map(is_stroke, lines))):
        present.append(("line", line_chart, lines))
    has_picture = axes.images or any(isinstance(each, QuadMesh) for each in axes.collections)
    if len(present) != 1 or has_picture or axes.name == "3d":
        return {"type": "unknown", "elements": []}
    name, read, artists = present[0]
    return {"type": name, **read(axes, artists)}


def chart_of(axes: Any, title: "str | None" = None) -> Fields:
    own = axes.get_title() or axes.get_title("left") or axes.get_title("right")
    return {"title": own or title, **data_of(axes)}


def describe(figure: Any) -> "str | None":
    """JSON, or None for a blank figure. As text, it counts as one of a call's bounded values."""
    panels = [axes for axes in figure.axes if axes.get_visible() and not hasattr(axes, "_colorbar")]
    if not any(axes.has_data() for axes in panels):
        return None
    title = figure._suptitle.get_text() if figure._suptitle else None
    if len(panels) == 1:
        chart = chart_of(panels[0], title)
    else:
        chart = {"type": "superchart", "title": title, "elements": list(map(chart_of, panels))}
    return json.dumps(chart, allow_nan=False, separators=(",", ":"))
