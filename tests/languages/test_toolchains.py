"""`--toolchains caller`: what is on the caller's PATH works inside, and its settings stay out."""

import json
import os
import shutil
import subprocess

import pytest
from support import host
from support.hutch import output_of
from support.pools import Pooled
from support.server import Server
from support.toolchains import CANARY, Home, make_venv

CALLER = ("--toolchains", "caller")
ASK_ALL = "cargo -V; cargo-fmt; rustc; pip; npm; go; java; ffmpeg; ruff; uv a b; echo $JAVA_HOME"


def answers(home):
    tools = ["cargo", "cargo-fmt", "rustc", "pip", "npm", "go", "java", "ffmpeg", "ruff"]
    return "".join(f"the caller's {name}\n" for name in tools) + f"a b\n{home.jdk}\n"


def shell(home, script, *flags):
    return home.hutch.result("exec", *flags, "--", "sh", "-c", script, env=home.env)


def test_they_work_from_a_shell(any_hutch):
    home = Home(any_hutch)
    outside = subprocess.check_output(["sh", "-c", ASK_ALL], **any_hutch.options(home.env))
    assert output_of(shell(home, ASK_ALL, *CALLER)) == answers(home) == outside.decode()
    assert "caller's" not in shell(home, "cargo-fmt; pip -V; ruff; uv")["stdout"]


def test_no_setting_comes_along(any_hutch):
    home = Home(any_hutch)
    search = f"grep -Rls {CANARY} {any_hutch.home}; true"
    outside = subprocess.check_output(["sh", "-c", search], **any_hutch.options(), text=True)
    assert set(outside.split()) >= set(map(str, home.canaries))
    assert output_of(shell(home, f"{search}; env | grep -c {CANARY}; true", *CALLER)) == "0\n"
    # The search does find one that is shown.
    mounted = shell(home, search, *CALLER, "--mount", home.conda)
    assert f"{home.conda}/.condarc" in output_of(mounted)


@pytest.mark.parametrize("order", [1, -1])
def test_a_conda_environment_inside_its_base(hutch, order):
    home = Home(hutch)
    inner = home.install("conda/envs/other", "conda-meta/history", "sox")
    path = [f"{inner}/bin", f"{home.conda}/bin"][::order]
    home.env["PATH"] = ":".join([*path, host.SYSTEM_PATH])
    result = shell(home, f"grep -Rls {CANARY} {home.conda}; sox; ffmpeg", *CALLER)
    assert output_of(result) == "the caller's sox\nthe caller's ffmpeg\n"


def test_an_interpreter_leaves_its_settings_behind_too(any_hutch):
    venv = make_venv(any_hutch, any_hutch.home / "venv")
    any_hutch.write(venv / "pip.conf", CANARY)
    code = f"import private; print(repr(open('{venv}/pip.conf').read()))"
    assert output_of(any_hutch.python(code, "--interpreter", venv)) == "''\n"


def test_they_are_read_only(any_hutch):
    home = Home(any_hutch)
    files = f"{home.conda}/new {home.conda}/.condarc {any_hutch.home}/.local/bin/uv"
    result = shell(home, f"for f in {files}; do echo > $f; done", *CALLER)
    assert result["stderr"].count("Read-only file system") == 3


def test_the_order_of_the_path_holds(any_hutch):
    venv = make_venv(any_hutch, any_hutch.home / "venv")
    code = "import sys; print(sys.prefix)"
    for path, prefix in (
        (f"{venv}/bin:{host.SYSTEM_PATH}", venv),
        (f"{host.SYSTEM_PATH}:{venv}/bin", "/usr"),
    ):
        env = {"PATH": path}
        assert output_of(any_hutch.python(code, *CALLER, env=env)) == f"{prefix}\n"
        assert output_of(any_hutch.bash(f"python3 -c '{code}'", *CALLER, env=env)) == f"{prefix}\n"
        assert output_of(any_hutch.python(code, env=env)) == "/usr\n"


def test_an_interpreter_comes_before_them(hutch):
    first, chosen = (make_venv(hutch, hutch.home / name) for name in ("first", "chosen"))
    code = "import shutil, sys; print(sys.prefix, shutil.which('python'))"
    env = {"PATH": f"{first}/bin:{host.SYSTEM_PATH}"}
    result = hutch.python(code, *CALLER, "--interpreter", chosen, env=env)
    assert output_of(result) == f"{chosen} {chosen}/bin/python\n"


def test_a_server_has_them_in_both_kinds_of_sandbox(any_hutch):
    home = Home(any_hutch)
    with Server(any_hutch, *CALLER, env=home.env) as server:
        asked = home.questions.read_text()
        for sandbox in (None, server.create()):
            assert output_of(server.run(ASK_ALL, sandbox, language="bash")) == answers(home)
            assert output_of(server.run(None, sandbox, command=["cargo"])) == "the caller's cargo\n"
            assert output_of(server.run("import private; print(1)", sandbox)) == "1\n"
        # Managers were asked before the server listened, and once each.
        assert home.questions.read_text() == asked
        assert sorted(asked.split()) == ["cargo", "python3"]

        shutil.rmtree(home.jdk)
        assert output_of(server.run("cargo", language="bash")) == "the caller's cargo\n"


def test_a_pool_has_them(hutch):
    home = Home(hutch)
    hutch.env.update(home.env)
    with Pooled(hutch, *CALLER) as server:
        server.wait_until_ready()
        code = f"import os, private; os.system('cargo; cat {home.conda}/.condarc')"
        assert output_of(server.hit(code)) == "the caller's cargo\n"


def test_mcp_has_them(any_hutch):
    home = Home(any_hutch)
    call = {"name": "run_code", "arguments": {"language": "bash", "code": ASK_ALL}}
    line = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call})
    reply = json.loads(any_hutch("mcp", *CALLER, input=line, env=home.env).stdout)
    assert answers(home).strip() in reply["result"]["content"][0]["text"]


def test_rust_compiles_in_a_long_lived_sandbox(any_hutch):
    home = Home(any_hutch)
    compiler = 'while [ "$1" != -o ]; do shift; done; cp /usr/bin/uname "$2"'
    home.script(".rustup/toolchains/stable/bin/rustc", compiler)
    with Server(any_hutch, *CALLER, env=home.env) as server:
        assert output_of(server.run("", server.create(), language="rust")) == "Linux\n"


def test_the_hint_names_the_setting(any_hutch):
    home = Home(any_hutch)
    for script in ("ruff", "printf 'all:\\n\\truff' | make -f -"):
        assert "only with --toolchains caller" in shell(home, script)["hint"]
    assert "--mount" in shell(home, "own", *CALLER)["hint"]
    assert shell(home, "false")["hint"] is None


@pytest.mark.parametrize("granted", [False, True])
def test_a_requests_preset_brings_them_only_if_the_operator_offers_it(hutch, granted):
    home = Home(hutch)
    config = {"max": {"preset": "work"}} if granted else {}
    with Server(hutch, config=config, env=home.env) as server:
        asked = home.questions.read_text()
        result = server.run("ruff", language="bash", policy={"preset": "work"})
        assert result["exit_code"] == (0 if granted else 127)
        assert home.questions.read_text() == asked


def test_a_server_takes_an_interpreter(any_hutch):
    venv = make_venv(any_hutch, any_hutch.home / "venv")
    code = "import private; print(private.name)"
    with Server(any_hutch, "--interpreter", venv) as server:
        for sandbox in (None, server.create()):
            assert output_of(server.run(code, sandbox)) == "from the venv\n"
            by_name = server.run(None, sandbox, command=["sh", "-c", f"python -c '{code}'"])
            assert output_of(by_name) == "from the venv\n"


@pytest.mark.parametrize(
    ("name", "cause"),
    [("nowhere", "No such file"), ("/bin/ls", "no language's"), ("../home", "home folder")],
)
def test_a_server_with_a_bad_interpreter_does_not_start(hutch, name, cause):
    make_venv(hutch, hutch.home)
    done = hutch("mcp", "--interpreter", name)
    assert done.returncode == 125
    assert cause in done.stderr


def test_a_request_cannot_ask_for_them(server):
    body = {"code": "", "policy": {"toolchains": "caller"}}
    assert "toolchains" in server.request("POST", "/v1/run", body).expect(403)["detail"]


def test_what_hostile_code_left_on_the_path_shows_nothing(any_hutch):
    hutch = any_hutch
    secret = hutch.write(hutch.home / "notes/secret", CANARY)
    script = hutch.write(hutch.home / "notes/deploy", f"#!/bin/sh\n# {CANARY}", 0o755)
    planted = hutch.mkdir("planted/bin")
    for name, target in (("node", secret), ("go", secret.parent), ("java", script)):
        (planted / name).symlink_to(target)
    os.mkfifo(planted / "ruby", 0o755)
    hutch.write("pyenv/shims/python3", "#!/bin/sh", 0o755)
    hutch.write("pyenv/bin/pyenv", f"#!/bin/sh\ntouch {hutch.dir}/ran", 0o755)
    make_venv(hutch, hutch.home)
    path = f"{planted}:{hutch.dir}/pyenv/shims:{hutch.dir}/pyenv/bin:{hutch.home}/bin:.:"
    search = f"grep -Rls {CANARY} {hutch.top}; echo searched"
    result = hutch.bash(search, *CALLER, env={"PATH": path + host.SYSTEM_PATH})
    assert output_of(result) == "searched\n"
    assert not (hutch.dir / "ran").exists()


@pytest.mark.parametrize(("loader", "expected"), [(None, ""), ("/opt/brew/ld.so", "system\n")])
def test_a_program_that_could_not_start_does_not_hide_the_systems(hutch, loader, expected):
    flags = [f"-Wl,--dynamic-linker={loader}"] if loader else []
    command = ["cc", "-x", "c", "-", "-o", hutch.mkdir(hutch.home / "bin") / "basename", *flags]
    subprocess.run(command, input=b"int main(void) { return 0; }", check=True)
    env = {"PATH": f"{hutch.home}/bin:{host.SYSTEM_PATH}"}
    assert output_of(hutch.bash("basename system", *CALLER, env=env)) == expected


def test_another_value_is_refused(hutch):
    done = hutch("exec", "--toolchains", "mine", "--", "true")
    assert done.returncode == 125
    assert "system or caller" in done.stderr
