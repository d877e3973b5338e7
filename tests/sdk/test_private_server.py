"""Both SDKs as installed packages, in programs that have no server to call."""

import json
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from support import host
from support.toolchains import Home, make_venv

PRELUDES = {"python": "import hutch\n", "node": 'import * as hutch from "hutch";\n'}


@dataclass
class Programs:
    """Runs whichever of two programs is in the language under test."""

    hutch: object
    language: str
    command: list
    env: dict

    def start(self, env=None, **sources):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [*self.command, PRELUDES[self.language] + sources[self.language]]
        options = self.hutch.options(env={**self.env, **(env or {})}, text=True, **pipes)
        return subprocess.Popen(command, **options)

    def run(self, **arguments):
        return self.start(**arguments).communicate()

    def servers(self):
        return host.processes_with(f"unix:{self.env['TMPDIR']}/")

    def is_tidy(self):
        return not self.servers() and not list(Path(self.env["TMPDIR"]).glob("*.sock"))


@pytest.fixture(params=PRELUDES)
def programs(request, hutch):
    env = {"HUTCH_BIN": str(hutch.program), "TMPDIR": str(hutch.mkdir(hutch.top / "tmp"))}
    if request.param == "python":
        env["PYTHONPATH"] = str(request.getfixturevalue("python_package"))
        # -S hides every other package, so a dependency would show.
        command = [sys.executable, "-S", "-u", "-X", "dev", "-c"]
    else:
        project = request.getfixturevalue("node_project")
        (hutch.dir / "node_modules").symlink_to(project / "node_modules")
        command = [shutil.which("node"), "--input-type=module", "-e"]
    made = Programs(hutch, request.param, command, env)
    yield made
    host.wait_until(made.is_tidy)


def test_the_program_is_the_operator(programs):
    policy = json.dumps({"memory_mb": 600, "timeout_s": 500, "network": {"allow": ["example.com"]}})
    assert programs.run(
        python=f"print(hutch.run('print(6 * 7)', policy={policy}).stdout)",
        node=f"console.log((await hutch.run('print(6 * 7)', {{policy: {policy}}})).stdout)",
    ) == ("42\n\n", "")
    assert programs.hutch.audit()[0]["policy"]["memory_mb"] == 600


def test_it_ends_with_a_killed_program(programs):
    marker = programs.hutch.top.name + "-sleeper"
    code = f"'exec -a ' + '{marker[:5]}' + '{marker[5:]} sleep 300'"
    with programs.start(
        python=f"hutch.run({code}, language='bash', timeout_s=None)",
        node=f"await hutch.run({code}, {{language: 'bash', timeout_s: null}})",
    ) as program:
        host.wait_until(lambda: host.processes_with(marker))
        assert programs.servers()
        program.kill()
    host.wait_until(lambda: not host.processes_with(marker))


def test_flags_for_a_server_of_its_own(programs):
    programs.hutch.write("data/a", "mounted")
    with programs.start(
        python="with hutch.Client(serve=['--mount', 'data:/data']) as client:\n"
        "    result = client.run(['cat', '/data/a'])\n"
        "print(result.stdout); input()",
        node="const client = new hutch.Client({serve: ['--mount', 'data:/data']});"
        "const result = await client.run(['cat', '/data/a']); await client.close();"
        "console.log(result.stdout); process.stdin.resume()",
    ) as program:
        assert program.stdout.readline() == "mounted\n"
        assert programs.is_tidy()


def test_a_failed_start_says_why(programs):
    sources = {
        "python": "hutch.Client(serve=['--memroy', '1']).run('1')",
        "node": "await new hutch.Client({serve: ['--memroy', '1']}).run('1')",
    }
    _, complaint = programs.run(**sources)
    assert "UnreachableError" in complaint and "did you mean --memory" in complaint
    _, complaint = programs.run(env={"HUTCH_BIN": "", "PATH": "/nonexistent"}, **sources)
    assert "UnreachableError" in complaint and "HUTCH_BIN" in complaint


def test_a_local_servers_token_is_found(programs, served):
    programs.hutch.write(programs.hutch.state / "token", served["HUTCH_TOKEN"] + "\n")
    assert programs.run(
        env={"HUTCH_URL": served["HUTCH_URL"], "HUTCH_BIN": "/nonexistent"},
        python="print(hutch.run(['true']).status)",
        node="console.log((await hutch.run(['true'])).status)",
    ) == ("success\n", "")


@pytest.mark.parametrize("programs", ["python"], indirect=True)
def test_a_forked_child_shares_the_server_but_does_not_own_it(programs):
    with programs.start(
        python="import os, sys\n"
        "box = hutch.Sandbox()\n"
        "if os.fork() == 0:\n"
        "    box.run('x = 42'); sys.exit()\n"
        "os.wait()\n"
        "if os.fork() == 0:\n"
        "    print(box.run('x').text)\n"
        "sys.stdin.read()"
    ) as program:
        assert program.stdout.readline() == "42\n"
        program.kill()
        host.wait_until(programs.is_tidy)


def test_both_sdks_configure_it_alike(python_package, node_project):
    folders = [host.ROOT / "sdk/python/hutch", python_package / "hutch"]
    folders.append(node_project / "node_modules/hutch/dist")
    first, *others = (json.loads((each / "private-server.json").read_text()) for each in folders)
    assert others == [first, first]


def test_the_installed_python_sdk_has_its_tools(python_package):
    code = "from hutch import _catalog; print(_catalog.__file__, *_catalog.TOOLS)"
    env = {"PYTHONPATH": str(python_package)}
    path, *names = subprocess.check_output([sys.executable, "-c", code], env=env, text=True).split()
    assert path.startswith(str(python_package)) and "run_code" in names


def test_an_interpreter_is_used_only_where_it_is_asked_for(programs):
    venv = make_venv(programs.hutch, programs.hutch.dir / "venv")
    code = "import private; print(private.name, end='')"
    out, err = programs.run(
        env={"PATH": f"{venv}/bin:{host.SYSTEM_PATH}"},
        python=f"""code = "{code}"
print(hutch.run(code, interpreter="{venv}/bin/python").stdout)
with hutch.Sandbox(interpreter="venv") as box:
    print(hutch.Sandbox(box.id).run(code).stdout, len(hutch.Client().sandboxes()))
print(hutch.run(code).hint)""",
        node=f"""const code = "{code}";
console.log((await hutch.run(code, {{interpreter: "{venv}/bin/python"}})).stdout);
const box = await hutch.Sandbox.connect((await hutch.Sandbox.create({{interpreter: "venv"}})).id);
console.log((await box.run(code)).stdout, (await new hutch.Client().sandboxes()).length);
console.log((await hutch.run(code)).hint);""",
    )
    assert out.startswith("from the venv\nfrom the venv 1\nThe module private"), err
    assert "interpreter=" in out


def test_a_named_server_takes_no_interpreter(programs, served):
    _, err = programs.run(
        env=served,
        python="hutch.run('1', interpreter='venv')",
        node="await hutch.run('1', {interpreter: 'venv'})",
    )
    assert "`interpreter` needs a private server" in err


def test_the_program_may_ask_for_its_toolchains(programs):
    work = {"preset": "work"}
    policies = json.dumps([{"toolchains": "caller"}, work, {**work, "toolchains": "system"}, {}])
    assert programs.run(
        env=Home(programs.hutch).env,
        python=f"""for policy in {policies}:
    print(hutch.run("ruff", language="bash", policy=policy).exit_code)""",
        node=f"""for (const policy of {policies})
    console.log((await hutch.run("ruff", {{language: "bash", policy}})).exit_code)""",
    ) == ("0\n0\n127\n127\n", "")


def test_an_ordinary_users_program_has_its_environment(user_hutch, python_package, node_project):
    hutch, home = user_hutch, Home(user_hutch)
    shutil.copytree(Path(python_package, "hutch"), hutch.dir / "hutch")
    shutil.copytree(node_project / "node_modules/hutch", hutch.dir / "node_modules/hutch")
    code, policy = "import os, private; os.system('ruff')", '{"toolchains": "caller"}'
    python = f'print(hutch.run("{code}", interpreter=sys.executable, policy={policy}).stdout)'
    options = f'{{interpreter: "{home.venv}", policy: {policy}}}'
    node = f'console.log((await hutch.run("{code}", {options})).stdout)'
    for command in (
        [home.venv / "bin/python", "-c", f"import hutch, sys; {python}"],
        ["node", "--input-type=module", "-e", PRELUDES["node"] + node],
    ):
        env = {**home.env, "HUTCH_BIN": str(hutch.program)}
        assert subprocess.check_output(command, **hutch.options(env)) == b"the caller's ruff\n\n"
