"""Makes certifi name the sandbox's bundle of CAs. It ships its own, and reads no variable.

sitecustomize.py imports this only in a sandbox that has CAs of its own.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

BUNDLE = "/opt/hutch/ca/bundle.pem"


def where() -> str:
    return BUNDLE


def contents() -> str:
    with open(BUNDLE, encoding="ascii") as bundle:
        return bundle.read()


class CoreFinder:
    """Supplies certifi.core, from which the package takes its two functions."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "certifi.core":
            return None
        from importlib.util import spec_from_file_location

        return spec_from_file_location(name, __file__)


if __name__ != "certifi.core":
    sys.meta_path.insert(0, CoreFinder())
    # A .pth file runs before this one, and may have imported it already.
    sys.modules.pop("certifi", None)
    sys.modules.pop("certifi.core", None)
