"""Reads what the engine asks of a driver. Uses only modules that Python has loaded at its start.

A request is fields that each end with a NUL, and then an empty field. A field's first letter says
what it is: s the code's file, i the file of standard input, d the folder to run in, a an argument,
e a NAME=VALUE, n the number of the call, p a module to preload, t the library that makes this
process a template, v that the process is to save itself.
"""

import os
import sys
import time

CONTROL = 3

first_path = os.environ.get("PYTHONPATH", "").split(":")
added_path: "list[str]" = []


def read_request(control: int) -> "dict[str, list[str]]":
    """Ends the process when the engine has no more to ask."""
    data = b""
    while data != b"\0" and not data.endswith(b"\0\0"):
        more = os.read(control, 65536)
        if not more:
            os._exit(0)
        data += more
    request: dict[str, list[str]] = {letter: [] for letter in "sidaenptv"}
    for field in os.fsdecode(data).split("\0"):
        if field:
            request[field[0]].append(field[1:])
    return request


def reread_path() -> None:
    sys.path[:] = [entry for entry in sys.path if entry not in added_path]
    wanted = [
        each for each in os.environ.get("PYTHONPATH", "").split(":") if each not in first_path
    ]
    added_path[:] = [each for each in map(os.path.abspath, wanted) if each not in sys.path]
    sys.path[1:1] = added_path


def reread_locale() -> None:
    locale = __import__("_locale")
    try:  # noqa: SIM105
        locale.setlocale(locale.LC_CTYPE, "")
    except locale.Error:
        pass  # Python starts all the same with a locale that is not installed.


def reread_variables(assignments: "list[str]") -> None:
    """Does again what Python did with these variables at its start, or at their first use."""
    names = {assignment.partition("=")[0] for assignment in assignments}
    if names & {"TZ", "TZDIR"}:
        time.tzset()
    if "PYTHONPATH" in names:
        reread_path()
    if names & {"LANG", "LC_ALL", "LC_CTYPE"}:
        reread_locale()
    if names & {"TMPDIR", "TEMP", "TMP"} and "tempfile" in sys.modules:
        sys.modules["tempfile"].__dict__["tempdir"] = None


def reseed() -> None:
    """For a copy of a pooled interpreter."""
    for name in "random", "numpy.random":
        if name in sys.modules:
            sys.modules[name].seed()
    # OpenSSL notices a fork by a change of process id, and ids repeat across PID namespaces.
    if "_ssl" in sys.modules:
        sys.modules["_ssl"].RAND_add(os.urandom(48), 48)
