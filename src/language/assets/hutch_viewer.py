"""Puts what libraries would show on a screen among the run's results.

A library shows things through IPython, a web browser, or a viewer that it lets others register.
sitecustomize calls watch() when one of those is about to be imported.
"""

import base64
import contextlib
import json
import os
import sys
import time
from typing import Any

RESULTS = "/run/hutch/results"
PAGE_BYTES_MAX = 32 << 20  # more than all of a run's results may hold
PAGE_WAIT_S = 10
PIXELS_MAX = 16_000_000  # of an image that is shown unasked, which means encoding it again

fetches: "list[Any]" = []


def publish(bundle: "dict[str, Any]") -> None:
    context = sys.modules.get("hutch_context")
    if context and context.driver_pid == os.getpid():
        context.send("display", bundle)
        return
    os.makedirs(RESULTS, exist_ok=True)
    with open(f"{RESULTS}/{time.monotonic_ns():020}-{os.getpid()}.json", "w") as file:
        json.dump(bundle, file)


def publish_page(url: str) -> None:
    import urllib.request

    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(url, timeout=PAGE_WAIT_S) as page:
        data = page.read(PAGE_BYTES_MAX)
        # A server that names no type is taken at a browser's guess.
        mime = page.headers.get_content_type() if "Content-Type" in page.headers else "text/html"
    is_text = mime.startswith("text/") or mime.endswith(("xml", "json"))
    form = data.decode(errors="replace") if is_text else base64.b64encode(data).decode()
    publish({"text/plain": f"<{url}>", mime: form})


def wait_for_pages() -> None:
    while fetches:
        fetches.pop().join(PAGE_WAIT_S)


def be_the_browser(webbrowser: Any) -> None:
    class Browser(webbrowser.BaseBrowser):  # type: ignore[misc]
        def open(self, url: str, new: int = 0, autoraise: bool = True) -> bool:
            import pathlib
            import threading
            import urllib.parse

            if urllib.parse.urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1"):
                # The caller may be the server, which answers only after this returns.
                fetches.append(threading.Thread(target=show, args=[url]))
                fetches[-1].start()
                return True
            if os.path.isfile(url):
                url = pathlib.Path(url).absolute().as_uri()
            return url.startswith("file:") and show(url)

    def show(url: str) -> bool:
        with contextlib.suppress(OSError):
            publish_page(url)
            return True
        return False

    # An empty list keeps the module from looking for real browsers to fall back on.
    if "BROWSER" not in os.environ:
        webbrowser._tryorder = []
    webbrowser.register("hutch", None, Browser("hutch"))


def picture_of(image: Any) -> "dict[str, str]":
    import io

    picture = io.BytesIO()
    fits = image.mode in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")
    (image if fits else image.convert("RGB")).save(picture, "PNG")
    return {"text/plain": repr(image), "image/png": base64.b64encode(picture.getvalue()).decode()}


def show_saved_images(pillow: Any) -> None:
    """As E2B does, a cell shows each image that it saves to a path."""
    import functools

    context, plain_save = sys.modules["hutch_context"], pillow.Image.save

    @functools.wraps(plain_save)
    def save(image: Any, fp: Any, *args: Any, **options: Any) -> None:
        plain_save(image, fp, *args, **options)
        is_ours = isinstance(fp, (str, os.PathLike)) and context.driver_pid == os.getpid()
        with contextlib.suppress(Exception):  # the image has been saved
            if is_ours and image.width * image.height <= PIXELS_MAX and context.has_room_for(0, 1):
                bundle = picture_of(image)
                if context.has_room_for(len(bundle["image/png"]), 1):
                    publish(bundle)

    pillow.Image.save = save


def label_boxes(module: Any) -> None:
    """For hutch_charts. Every box plot is drawn by bxp(), seaborn's and pandas' too."""
    import functools

    plain_bxp = module.Axes.bxp

    @functools.wraps(plain_bxp)
    def bxp(axes: Any, bxpstats: Any, *args: Any, **options: Any) -> Any:
        artists = plain_bxp(axes, bxpstats, *args, **options)
        for median, numbers in zip(artists["medians"], bxpstats):
            median.hutch_box = numbers
        return artists

    module.Axes.bxp = bxp


def be_pillows_viewer(image_show: Any) -> None:
    class Viewer(image_show.Viewer):  # type: ignore[misc]
        def show(self, image: Any, **options: Any) -> bool:
            publish(picture_of(image))
            return True

    image_show.register(Viewer(), 0)


def be_plotlys_renderer(renderers: Any) -> None:
    """Through a browser or IPython, each figure would carry megabytes of plotly.js."""
    from plotly.io import to_html, to_json
    from plotly.io.base_renderers import ExternalRenderer

    class Renderer(ExternalRenderer):  # type: ignore[misc]
        def render(self, figure: Any) -> None:
            html = to_html(figure, include_plotlyjs="cdn", full_html=False, validate=False)
            bundle = {"text/plain": "<plotly Figure>", "text/html": html}
            data = to_json(figure, validate=False)
            if data.count(",") < 5000:  # well within the values that one result may hold
                bundle["application/vnd.plotly.v1+json"] = json.loads(data)
            publish(bundle)

    renderers.renderers["hutch"] = Renderer()
    if "PLOTLY_RENDERER" not in os.environ:
        renderers.renderers.default = "hutch"


def add_missing_fonts(fonts: Any) -> None:
    """The list of fonts may be a copy of one that was made without this sandbox's files."""
    known = {font.fname for font in fonts.fontManager.ttflist + fonts.fontManager.afmlist}
    for kind in "afm", "ttf":
        for path in sorted(set(fonts.findSystemFonts(fonts.X11FontDirectories, kind)) - known):
            # As matplotlib does with a file that it cannot read.
            with contextlib.suppress(Exception):
                fonts.fontManager.addfont(path)


def start_shell(ipython: Any) -> None:
    """Outside a shell, IPython's display() only prints, as it should in a script."""
    context = sys.modules.get("hutch_context")
    if context:
        context.get_ipython()


AFTER_IMPORT = {
    "IPython": start_shell,
    "PIL.Image": show_saved_images,
    "PIL.ImageShow": be_pillows_viewer,
    "matplotlib.axes._axes": label_boxes,
    "matplotlib.font_manager": add_missing_fonts,
    "plotly.io._renderers": be_plotlys_renderer,
    "webbrowser": be_the_browser,
}


def watch(name: str, path: Any, finders: "list[Any]") -> Any:
    """The module's spec, with a loader that goes on to AFTER_IMPORT."""
    spec: Any = next(filter(None, (finder.find_spec(name, path) for finder in finders)), None)
    if not spec or not hasattr(spec.loader, "exec_module"):
        return spec
    loader = spec.loader

    class Loader:
        def __getattr__(self, attribute: str) -> Any:
            return getattr(loader, attribute)

        def exec_module(self, module: Any) -> None:
            module.__loader__ = spec.loader = loader
            loader.exec_module(module)
            # The module may be another of that name, or a version that works otherwise.
            with contextlib.suppress(Exception):
                AFTER_IMPORT[name](module)

    spec.loader = Loader()
    return spec
