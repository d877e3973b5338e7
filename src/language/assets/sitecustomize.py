"""Fits Python to the sandbox. Found through PYTHONPATH, so it runs at every start: keep it small.

The plot backend is named here and not in the sandbox's environment, because a program started
with another PYTHONPATH could not import it.
"""

import os
import sys

os.environ.setdefault("MPLBACKEND", "module://hutch_plots")

# Python reads PYTHON_CPU_COUNT itself from 3.13 on. Pools size themselves by this.
_cpus = os.environ.get("PYTHON_CPU_COUNT", "")
if sys.version_info < (3, 13) and _cpus.isdigit():
    os.cpu_count = lambda: int(_cpus)

# Go last on the path, and run the installation's own sitecustomize, which this one hides.
_here = os.path.dirname(__file__)
sys.path[:] = [entry for entry in sys.path if entry != _here]
_self = sys.modules.pop(__name__)
try:
    __import__(__name__)
except ImportError:
    sys.modules[__name__] = _self
finally:
    sys.path.append(_here)

if sys.prefix != sys.base_prefix and os.access("/opt/hutch/bytecode", os.F_OK):
    __import__("hutch_bytecode")

if os.access("/opt/hutch/ca/bundle.pem", os.F_OK):
    __import__("hutch_certifi")


class _Watcher:
    """Loads hutch_viewer only once one of the modules that it adapts is imported."""

    NAMES = (
        "IPython",
        "PIL.ImageShow",
        "matplotlib.font_manager",
        "plotly.io._renderers",
        "webbrowser",
    )
    IN_E2B_CELLS = ("PIL.Image", "matplotlib.axes._axes")

    def find_spec(self, name: str, path: object, target: object = None) -> object:
        if name in self.IN_E2B_CELLS:
            if "E2B_SANDBOX" not in os.environ or "hutch_context" not in sys.modules:
                return None
        elif name not in self.NAMES:
            return None
        finders: list[object] = [*sys.meta_path]
        others = [each for each in finders if each is not self and hasattr(each, "find_spec")]
        try:
            return __import__("hutch_viewer").watch(name, path, others)
        except ImportError:  # the code has taken this folder off the path
            return None


sys.meta_path.insert(0, _Watcher())  # type: ignore[arg-type]

if os.environ.pop("HUTCH_POOLED", None):
    sys.path_hooks.insert(0, __import__("hutch_pooled").before_script)
