"""Runs in a sandbox: install_with_pip.py INDEX PLACE NAME...

Installs the packages, then writes them to stdout as packages/cache_writer.h describes. PLACE is
where runs will see them.
"""

from __future__ import annotations

import compileall
import importlib.util
import os
import py_compile
import struct
import subprocess
import sys
import urllib.parse
from pathlib import Path

TARGET = Path("/workspace/packages")


def pip_command() -> list[str]:
    """An environment without pip, as uv makes them, borrows that of the Python it was made from."""
    if importlib.util.find_spec("pip") or sys.prefix == sys.base_prefix:
        return [sys.executable, "-m", "pip"]
    base = f"{sys.base_prefix}/bin/python{sys.version_info.major}.{sys.version_info.minor}"
    return [base, "-m", "pip", f"--python={sys.executable}"]


def install(index: str, names: list[str]) -> int:
    pip = [*pip_command(), "install", "--no-input", "--no-compile", "--retries=2"]
    pip += ["--progress-bar=off", "--no-warn-script-location", "--no-warn-conflicts"]
    pip += [f"--target={TARGET}", f"--index-url={index}"]
    url = urllib.parse.urlsplit(index)
    if url.scheme == "http":
        pip.append(f"--trusted-host={url.netloc}")
    return subprocess.run([*pip, "--", *names], stdout=sys.stderr).returncode


def send(kind: bytes, path: bytes, contents: bytes) -> None:
    sys.stdout.buffer.write(struct.pack(">cHQ", kind, len(path), len(contents)) + path)
    sys.stdout.buffer.write(contents)


def main(index: str, place: str, *names: str) -> int:
    if status := install(index, list(names)):
        return status
    print("Compiling", file=sys.stderr)
    # The cache keeps no times, and never changes, so bytecode need not be checked against either.
    unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH
    compileall.compile_dir(TARGET, ddir=place, quiet=2, invalidation_mode=unchecked)
    for path in sorted(TARGET.rglob("*")):
        name = os.fsencode(path.relative_to(TARGET))
        if path.is_symlink():
            send(b"l", name, os.fsencode(os.readlink(path)))
        elif path.is_file():
            send(b"x" if path.stat().st_mode & 0o100 else b"f", name, path.read_bytes())
    send(b".", b"", b"")
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
