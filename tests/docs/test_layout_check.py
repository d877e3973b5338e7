"""The lint that keeps src/ in shape."""

import subprocess
import sys

import pytest
from support import host


def check(root, modules):
    (root / "meson.build").write_text("subdir('src/low')\nsubdir('src/high')\n")
    for name, used in modules.items():
        path = root / f"src/{name}.c"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f'#include "{other}.h"\n' for other in used))
    script = host.ROOT / "scripts/check_layout.py"
    return subprocess.run([sys.executable, script, root], capture_output=True, text=True)


def ring(size):
    return {f"low/m{i}": [f"low/m{(i + 1) % size}"] for i in range(size)}


def test_a_tree_in_order_passes(tmp_path):
    done = check(tmp_path, {**ring(3), "high/a": ["low/m0"]})
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("modules", "complaint"),
    [
        ({"low/a": ["low/x/b"], "low/x/b": ["low/c"], "low/c": []}, "circle: low, low/x"),
        ({"low/a": ["high/b"], "high/b": []}, "low/a uses high/b"),
        (ring(4), "more than 3 modules form a circle"),
        ({f"low/m{i}": [] for i in range(17)}, "low holds 17 modules"),
        ({"other/a": []}, "meson.build does not list src/other"),
    ],
)
def test_a_fault_is_named(tmp_path, modules, complaint):
    done = check(tmp_path, modules)
    assert done.returncode == 1
    assert complaint in done.stderr
