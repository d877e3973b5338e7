"""--package: installed in one sandbox, cached, and shown read-only to another that is offline."""

import contextlib
import os
import pty
import subprocess
import sys
import threading

import pytest
from support import host, indexes, net
from support.hutch import output_of
from support.toolchains import make_venv


@pytest.fixture
def index(web):
    served = indexes.Indexes(web)
    served.add_wheel("base", {"base.py": "VALUE = 40"})
    served.add_wheel(
        "demo",
        {"demo/__init__.py": "import base\ndef main(): print(base.VALUE + 2)"},
        requires=["base"],
        scripts="demo = demo:main",
    )
    return served


def cache_entries(hutch):
    return sorted(path.name for path in (hutch.state / "packages-1").iterdir())


def test_pip_packages_are_cached_and_cannot_be_altered(any_hutch, web, index):
    flags = [*web.flags(), *indexes.FLAGS, "--package", "demo==1.0"]
    first = any_hutch.python("import demo; demo.main()", *flags, umask=0o077)
    assert output_of(first) == "42\n"
    asked = len(web.seen)
    assert asked > 0

    result = net.bash(
        any_hutch,
        "cd /opt/hutch/packages; echo 'VALUE = 0' > base.py; rm -r demo; touch new; chmod 777 .\n"
        "curl -s https://index.test/simple/demo/; demo; ls __pycache__",
        *flags,
    )
    assert result["stdout"].startswith("42\nbase.cpython")
    assert result["stderr"].count("Read-only file system") >= 4
    assert net.denied(result) == ["index.test"] and len(web.seen) == asked
    assert len(cache_entries(any_hutch)) == 1
    starts = net.records(any_hutch, "start")
    assert sorted(start["who"] for start in starts) == ["cli", "cli", "packages"]


def test_npm_packages_with_a_scope_a_program_and_a_hostile_script(hutch, web, index):
    probe = (
        "curl -s https://other.test/; echo $? $SECRET $(ls /data 2>/dev/null) > seen.txt; "
        + net.status("https://index.test/publish", "-X PUT").strip()
        + " >> seen.txt; ln -s /etc/passwd link"
    ).replace("|| true >>", ">>")
    index.add_npm(
        "@demo/pkg",
        {"index.js": "module.exports = 42", "cli.js": "#!/usr/bin/env node\nconsole.log('cli')"},
        bin={"demo": "cli.js"},
        scripts={"postinstall": probe},
    )
    hutch.write("data/private", "")
    credential = {"host": "index.test", "from": "env:KEY"}
    code = """
import value from "@demo/pkg";
import { execSync } from "node:child_process";
console.log(value, execSync("demo; cd /node_modules/@demo/pkg; cat seen.txt; ls").toString());
"""
    result = net.run(
        hutch,
        *net.policy(hutch, network=web.network("other.test"), credentials=[credential]),
        *[*indexes.FLAGS, "--env=SECRET=x", "--mount=data:/data", "--package=@demo/pkg@^1"],
        *["-l", "js", "-c", code],
    )
    words = output_of(result).split()
    assert words == ["42", "cli", "6", "403", "cli.js", "index.js", "package.json", "seen.txt"]
    assert web.seen[0].path.lower() == "/npm/@demo%2fpkg"
    assert {seen.headers["Authorization"] for seen in web.seen} == {f"Bearer {net.KEY}"}


def test_an_install_script_takes_a_credential_no_further_than_the_index(hutch, web, index):
    urls = ["index.test/team/npm/x", "index.test/admin", "api.test/"]
    probe = "; ".join(f"curl -s -o /dev/null -w '%{{http_code}} ' https://{url}" for url in urls)
    index.add_npm("pkg", {}, scripts={"postinstall": f"({probe}) > seen.txt; true"})
    index.npm["pkg"]["dist"]["tarball"] = "https://index.test/team/files/pkg.tgz"

    def team(request):
        request.path = request.path.removeprefix("/team")
        web.routes[request.path.split("/")[1]](request)

    web.routes["team"] = team
    credential = {"host": "*.test", "from": "env:KEY"}
    result = net.bash(
        hutch,
        "cat /node_modules/pkg/seen.txt",
        *net.policy(hutch, network=web.network(), credentials=[credential]),
        *["--npm-index=https://index.test/team/npm", "--index-allow=*.test", "--package=npm:pkg"],
    )
    assert output_of(result).split() == ["404", "403", "200"]
    keyed = {seen.headers["Host"] for seen in web.seen if seen.headers["Authorization"]}
    assert keyed == {"index.test"}


def test_the_cache_is_shared_with_no_venv_and_no_other_login(hutch, web, index):
    venv = hutch.dir / "venv"
    subprocess.run(
        ["/usr/bin/python3", "-m", "venv", "--without-pip", "--system-site-packages", venv],
        check=True,
    )
    flags = [*web.flags(), *indexes.FLAGS, "--package=base"]
    login = ["--credential=index.test=env:KEY"]
    for entries, more in enumerate([[], [f"--interpreter={venv}"], login], 1):
        result = net.run(hutch, *flags, *more, "-c", "import base; print(base.VALUE)")
        assert (output_of(result), len(cache_entries(hutch))) == ("40\n", entries)


def test_an_environment_that_uv_made_has_no_pip_and_needs_none(hutch, web, index):
    uv = [sys.executable, "-m", "uv", "venv", "--offline", "--python=/usr/bin/python3", "venv"]
    subprocess.run(uv, check=True, **hutch.options())
    code = """
import importlib.util, subprocess
print(importlib.util.find_spec("pip"), open("/opt/hutch/packages/bin/demo").readline(), flush=True)
subprocess.run("demo")"""
    flags = [*web.flags(), *indexes.FLAGS, "--package=demo", "--interpreter=venv"]
    no_pip, shebang, answer = output_of(net.run(hutch, *flags, "-c", code)).split()
    assert (no_pip, answer) == ("None", "42")
    assert shebang.startswith(f"#!{hutch.dir}/venv/bin/python")


def test_a_missing_package_is_named_and_leaves_nothing(hutch, web, index):
    result = hutch.python("print(1)", *web.flags(), *indexes.FLAGS, "--package", "absent")
    assert (result["status"], result["stdout"]) == ("sandbox_error", "")
    assert "cannot install absent" in result["hint"] and "No matching" in result["hint"]
    assert cache_entries(hutch) == []


@pytest.mark.parametrize(
    "name",
    ["--index-url=x", "-e", "./local", "a b", "x @ https://x.test/x.whl", "git+https://x.test/x"]
    + ["npm:user/repo", "npm:a@file:..", "npm:a@npm:b", "", "a;b", "a" * 201],
)
def test_a_name_is_never_an_option_or_a_place(hutch, name):
    done = hutch("run", f"--package={name}", "-c", "print(1)")
    assert done.returncode == 125 and "is not a package's name" in done.stderr


def test_progress_on_a_terminal_from_an_index_given_by_address(hutch, web, index):
    ours, theirs = pty.openpty()
    url = f"http://127.0.0.1:{web.http.port}/simple"
    process = hutch.start("exec", f"--pypi-index={url}", "--package=demo", "demo", stderr=theirs)
    os.close(theirs)
    shown = b""
    with open(ours, "rb", 0) as terminal, contextlib.suppress(OSError):
        while piece := terminal.read(4096):
            shown += piece
    assert process.communicate()[0] == b"42\n", shown
    assert b"hutch: installing: Collecting demo" in shown and shown.endswith(b"\r\x1b[K")


def test_an_interrupted_install_leaves_nothing(hutch, web, index):
    release = threading.Event()
    web.routes["simple"] = lambda request: release.wait()
    process = hutch.start("run", *web.flags(), *indexes.FLAGS, "--package=demo", "-c", "print(1)")
    host.wait_until(lambda: web.seen)
    process.terminate()
    assert process.communicate() == (b"", b"") and process.returncode == 143
    release.set()
    assert cache_entries(hutch) == []


def test_packages_are_installed_by_the_callers_interpreter(hutch, web, index):
    venv = make_venv(hutch, hutch.home / "venv", "--system-site-packages")
    flags = [*web.flags(), *indexes.FLAGS, "--package", "demo==1.0", "--toolchains", "caller"]
    env = {"PATH": f"{venv}/bin:{host.SYSTEM_PATH}"}
    result = hutch.bash("demo; head -n 3 $(which demo)", *flags, env=env)
    assert output_of(result).startswith("42\n")
    assert f"{venv}/bin/python3" in result["stdout"]
