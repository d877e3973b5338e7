"""An environment without .pyc files is compiled once, not at each run."""

import os

from support.hutch import output_of
from support.server import Server
from support.toolchains import make_venv

# Prints the package's value, and how many of its files were compiled.
COUNT = """import sys
compiled = []
sys.addaudithook(lambda event, args: event == "compile" and compiled.append(str(args[1])))
import big.part
print(big.part.value, sum("/big/" in name for name in compiled))"""


def environment(hutch, name="venv"):
    venv = make_venv(hutch, hutch.home / name)
    site = next(venv.glob("lib/*/site-packages"))
    hutch.write(site / "big/__init__.py", "")
    hutch.write(site / "big/broken.py", "print 'Python 2'")
    return venv, hutch.write(site / "big/part.py", "value = 1")


def builds(hutch):
    return sum(each["type"] == "start" and each["who"] == "hutch:cache" for each in hutch.audit())


def test_it_is_compiled_once_and_never_stale(any_hutch):
    venv, part = environment(any_hutch)

    def run(*flags):
        return output_of(any_hutch.python(COUNT, "--interpreter", venv, *flags))

    assert (run(), run(), builds(any_hutch)) == ("1 0\n", "1 0\n", 1)
    assert not list(venv.rglob("*.pyc"))
    # The count does see compiling: the cache has nothing for another optimisation level.
    assert run("--env", "PYTHONOPTIMIZE=1") == "1 2\n"
    part.write_text("value = 22")
    assert run() == "22 1\n"
    # An install changes the folder of packages.
    os.utime(part.parent.parent, (1, 1))
    assert (run(), builds(any_hutch)) == ("22 0\n", 2)


def test_a_persistent_interpreter_that_started_before_it_uses_it(hutch):
    venv, _ = environment(hutch)
    with Server(hutch, "--interpreter", venv) as server:
        sandbox = server.create()
        assert output_of(server.run("import os", sandbox)) == ""
        assert builds(hutch) == 0
        assert output_of(server.run(COUNT, sandbox)) == "1 0\n"


def test_only_that_environment_sees_it(hutch):
    (first, _), (second, _) = environment(hutch), environment(hutch, "other")
    output_of(hutch.python(COUNT, "--interpreter", first))
    code = "import glob; print(len(glob.glob('/opt/hutch/**/big.bytecode', recursive=True)))"
    choices = (["--interpreter", first], ["--interpreter", second], [])
    assert [output_of(hutch.python(code, *flags)) for flags in choices] == ["1\n", "0\n", "0\n"]
