"""Supplies the .pyc files that a read-only environment lacks, from cache_bytecode.py's work.

Python checks each against its source as it would any other, so a stale one is never used.
"""

import marshal
import os
from importlib.machinery import SourceFileLoader

FOLDER = "/opt/hutch/bytecode"

_read_file = SourceFileLoader.get_data
_packages: "dict[str, dict[str, bytes]]" = {}


def _load(loader: SourceFileLoader, package: str) -> "dict[str, bytes]":
    """The cache may be built after this interpreter has started, so a miss is not remembered."""
    for version in () if package in _packages else os.listdir(FOLDER):
        path = f"{FOLDER}/{version}/{package}.bytecode"
        if version.startswith("bytecode-") and os.access(path, os.R_OK):
            _packages[package] = marshal.loads(_read_file(loader, path))
    return _packages.get(package, {})


def _get_data(self: SourceFileLoader, path: str) -> bytes:
    try:
        return _read_file(self, path)
    except FileNotFoundError:
        compiled = _load(self, self.name.partition(".")[0]).pop(path, None)
        if compiled is None:
            raise
        return compiled


SourceFileLoader.get_data = _get_data  # type: ignore[assignment,method-assign]
