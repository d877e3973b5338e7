"""A matplotlib backend whose show() puts each figure among the run's results."""

import base64
import io
from typing import Any

from hutch_viewer import publish
from matplotlib._pylab_helpers import Gcf
from matplotlib.backend_bases import FigureManagerBase
from matplotlib.backends.backend_agg import FigureCanvasAgg


def take_picture(figure: Any) -> "dict[str, str]":
    """Closes the figure too, so that it is shown once."""
    Gcf.destroy_fig(figure)
    picture = io.BytesIO()
    figure.savefig(picture, format="png", bbox_inches="tight")
    return {"image/png": base64.b64encode(picture.getvalue()).decode(), "text/plain": repr(figure)}


class FigureManager(FigureManagerBase):  # type: ignore[misc]
    def show(self) -> None:
        publish(take_picture(self.canvas.figure))


class FigureCanvas(FigureCanvasAgg):  # type: ignore[misc]
    manager_class = FigureManager


def show(*args: Any, **kwargs: Any) -> None:
    for manager in sorted(Gcf.get_all_fig_managers(), key=lambda each: each.num):
        publish(take_picture(manager.canvas.figure))
