"""A matplotlib backend whose show() puts each figure among the run's results."""

import base64
import io
import os
import sys
from typing import Any

from hutch_viewer import publish
from matplotlib._pylab_helpers import Gcf
from matplotlib.backend_bases import FigureManagerBase
from matplotlib.backends.backend_agg import FigureCanvasAgg


def chart_forms(figure: Any) -> "dict[str, str]":
    """For cells of programs written for E2B. No failure here may cost the picture."""
    context = sys.modules.get("hutch_context")
    if not context or "E2B_SANDBOX" not in os.environ:
        return {}
    try:
        import hutch_charts

        chart = hutch_charts.describe(figure)
        if chart and not context.has_room_for(len(chart)):
            raise OverflowError("the call's results are too large")
        return {"e2b/chart": chart} if chart else {}
    except Exception as error:
        return {"hutch/note": f"The chart was left out: {error}."}


def take_picture(figure: Any) -> "dict[str, str]":
    """Closes the figure too, so that it is shown once."""
    Gcf.destroy_fig(figure)
    picture = io.BytesIO()
    figure.savefig(picture, format="png", bbox_inches="tight")
    png = base64.b64encode(picture.getvalue()).decode()
    return {"image/png": png, "text/plain": repr(figure), **chart_forms(figure)}


class FigureManager(FigureManagerBase):  # type: ignore[misc]
    def show(self) -> None:
        publish(take_picture(self.canvas.figure))


class FigureCanvas(FigureCanvasAgg):  # type: ignore[misc]
    manager_class = FigureManager


def show(*args: Any, **kwargs: Any) -> None:
    for manager in sorted(Gcf.get_all_fig_managers(), key=lambda each: each.num):
        publish(take_picture(manager.canvas.figure))
