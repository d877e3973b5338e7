"""`source bin/activate` works in a virtual environment that hutch shows."""

import pytest
from support import host
from support.hutch import output_of
from support.toolchains import CANARY, make_venv

ASK = "python3 -c 'import sys; print(sys.prefix)'"


def add_a_variable(script):
    with script.open("a") as file:
        file.write(f"\nexport ADDED={CANARY}\n")


def test_with_an_interpreter_the_owners_script_runs(any_hutch):
    venv = make_venv(any_hutch, any_hutch.home / "venv")
    add_a_variable(venv / "bin/activate")
    script = f"source {venv}/bin/activate; echo $VIRTUAL_ENV $ADDED"
    code = f"import subprocess; subprocess.run(['bash', '-c', {script!r}])"
    result = any_hutch.python(code, "--interpreter", venv)
    assert output_of(result) == f"{venv} {CANARY}\n"


@pytest.mark.parametrize("shell", ["sh", "bash", "fish"])
def test_with_the_callers_toolchains_it_works_without_what_was_added(any_hutch, shell):
    venv = make_venv(any_hutch, any_hutch.home / "it's a $venv \\")
    name = "activate.fish" if shell == "fish" else "activate"
    add_a_variable(venv / "bin" / name)
    script = f"""{ASK}; . "$SCRIPT"; . "$SCRIPT"; {ASK}; printenv VIRTUAL_ENV ADDED
        deactivate; {ASK}; printenv VIRTUAL_ENV; grep -c {CANARY} "$SCRIPT"; true"""
    flags = ["--toolchains=caller", f"--env=SCRIPT={venv}/bin/{name}"]
    env = {"PATH": f"{host.SYSTEM_PATH}:{venv}/bin"}
    result = any_hutch.result("exec", *flags, "--", shell, "-c", script, env=env)
    assert output_of(result) == f"/usr\n{venv}\n{venv}\n/usr\n0\n"
