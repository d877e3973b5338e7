"""Checks the shape of src/, from its #include lines.

A module is a .c file and its header. The check fails on a circle between folders, a folder that
uses one which meson.build lists after it, a circle of more than three modules, and a folder that
has outgrown its subject.
"""

from __future__ import annotations

import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

CIRCLE_MAX = 3
MODULES_MAX = 16

Graph = dict[PurePosixPath, set[PurePosixPath]]


def read_modules(source: Path) -> Graph:
    modules: Graph = {}
    for file in sorted(source.rglob("*.[ch]")):
        module = PurePosixPath(file.relative_to(source).with_suffix(""))
        used = re.findall(r'^#include "(.+)\.h"', file.read_text(), re.MULTILINE)
        modules.setdefault(module, set()).update(map(PurePosixPath, used))
    return modules


def by_folder(modules: Graph) -> Graph:
    folders: Graph = {}
    for module, used in modules.items():
        folders.setdefault(module.parent, set()).update(other.parent for other in used)
    return folders


def reachable(graph: Graph, start: PurePosixPath) -> set[PurePosixPath]:
    seen, waiting = {start}, [start]
    while waiting:
        new = graph.get(waiting.pop(), set()) - seen
        seen |= new
        waiting.extend(new)
    return seen


def circles(graph: Graph, longer_than: int) -> list[str]:
    """The groups in which each member leads to every other."""
    reach = {node: reachable(graph, node) for node in graph}
    groups = {frozenset(b for b in reach[a] if a in reach.get(b, ())) for a in graph}
    return sorted(", ".join(sorted(map(str, g))) for g in groups if len(g) > longer_than)


def faults(root: Path) -> Iterator[str]:
    modules = read_modules(root / "src")
    order = re.findall(r"^subdir\('src/(\w+)'\)", (root / "meson.build").read_text(), re.MULTILINE)
    for group in circles(by_folder(modules), 1):
        yield f"these folders form a circle: {group}"
    for group in circles(modules, CIRCLE_MAX):
        yield f"more than {CIRCLE_MAX} modules form a circle: {group}"
    if unlisted := {module.parts[0] for module in modules} - set(order):
        yield f"meson.build does not list src/{min(unlisted)}"
        return
    for module, used in modules.items():
        for other in sorted(used):
            if order.index(other.parts[0]) > order.index(module.parts[0]):
                yield f"{module} uses {other}, whose folder comes later in meson.build"
    for folder, count in Counter(module.parent for module in modules).items():
        if count > MODULES_MAX:
            yield f"{folder} holds {count} modules; past {MODULES_MAX}, give a subject its own"


def main() -> int:
    found = list(faults(Path(sys.argv[1])))
    for fault in found:
        print(f"layout: {fault}", file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
