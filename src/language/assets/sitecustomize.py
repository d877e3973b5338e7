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

if os.access("/opt/hutch/ca/bundle.pem", os.F_OK):
    __import__("hutch_certifi")

if os.environ.pop("HUTCH_POOLED", None):
    sys.path_hooks.insert(0, __import__("hutch_pooled").before_script)
