"""Runs every example of the README and the docs as it is written, in an empty folder and a network
namespace of its own."""

import contextlib
import json
import re
import shlex
import subprocess
import sys

import pytest
from support import builds, host
from support.egress import network_namespace
from support.server import TOKEN, Server

PAGES = [host.ROOT / "README.md", *sorted((host.ROOT / "docs").glob("*.md"))]


def blocks(languages):
    return [
        pytest.param(match[1], match[2], id=f"{page.stem}-{number}")
        for page in PAGES
        for number, match in enumerate(
            re.finditer(rf"^```({languages})\n(.*?)^```$", page.read_text(), re.M | re.S), 1
        )
    ]


# What an example must print, by a piece of its text.
PRINTS = {"files/sales.png": '{"text/plain":"19"}', "sorted.txt": "\n42\n"}
MAKES = {"files/sales.png": ("sales.png", b"\x89PNG"), "sorted.txt": ("sorted.txt", b"a\nb\n")}
ENDING = "trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT\n"


def command_for(language, code, hutch, request):
    if language == "sh":
        return ["bash", "-euc", ENDING + code]
    if language == "python":
        hutch.env["PYTHONPATH"] = str(request.getfixturevalue("python_package"))
        return [sys.executable, "-c", code]
    if "e2b" in code:
        node, project = request.getfixturevalue("e2b_node"), host.ROOT
    else:
        node, project = "node", request.getfixturevalue("node_project")
    (hutch.dir / "node_modules").symlink_to(project / "node_modules")
    plain = subprocess.check_output(["esbuild", "--loader=ts"], input=code, text=True)
    return [node, hutch.write("example.mjs", plain)]


@pytest.mark.parametrize(("language", "code"), blocks("sh|python|js|ts"))
def test_example(root_hutch, request, language, code):
    argv = command_for(language, code, root_hutch, request)
    env = {"PATH": f"{root_hutch.program.parent}:{host.SYSTEM_PATH}"}
    with network_namespace(), contextlib.ExitStack() as stack:
        if "e2b" in code:
            url = stack.enter_context(Server(root_hutch)).url
            env |= {"E2B_API_URL": url, "E2B_SANDBOX_URL": url, "E2B_API_KEY": TOKEN}
        options = root_hutch.options(env)
        done = subprocess.run(argv, input="", capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    for piece in filter(code.__contains__, PRINTS):
        name, start = MAKES[piece]
        assert PRINTS[piece] in done.stdout
        assert (root_hutch.dir / name).read_bytes().startswith(start)


def test_the_examples_whose_output_is_checked_exist():
    for piece in PRINTS:
        assert sum(piece in block.values[1] for block in blocks("sh")) == 1


@pytest.mark.parametrize(
    ("language", "text"), [each for each in blocks("json") if "runtimeArgs" not in each.values[1]]
)
def test_settings_load(hutch, language, text):
    """All but Docker's own."""
    if "ruby" in text:
        hutch.write(hutch.config / "languages.json", text)
        assert "ruby" in hutch("run", "-l", "rubby", "-c", "").stderr
        return
    if "dockerfile" in text:
        with Server(hutch, config={"builds": {}, "max": {"images": ["base"]}}) as server:
            builds.add_base(hutch, "base")
            server.request("POST", "/v1/images", json.loads(text)).expect(201)
        return
    if "writable_root" in text:
        builds.add_base(hutch, "base")
    hutch.write("agents.token", "a" * 32, mode=0o600)
    hutch.write("operator.token", "c" * 32)
    with Server(hutch, config=json.loads(text), env={"CI_TOKEN": "b" * 32}) as server:
        server.request("GET", "/health").expect(200)


def commands_that_need_the_world():
    for block in blocks("text"):
        for line in block.values[1].replace("\\\n", " ").splitlines():
            match = re.search(r"(?:^|-- )hutch ((?:run|exec|mcp) +-.*)", line)
            if match:
                yield pytest.param(match[1], id=block.id)


@pytest.mark.parametrize("line", list(commands_that_need_the_world()))
def test_commands_that_need_the_world_have_sound_flags(hutch, line):
    """They name real hosts, images or files of the reader's, so they are read and not run."""
    command, *words = shlex.split(line.partition(" -- ")[0].replace("$PWD", str(hutch.dir)))
    (hutch.home / "servers/github").mkdir(parents=True)
    known, policy = hutch(command, "--help").stdout, hutch("policy", "show", "--help").stdout
    pairs = [pair for pair in zip(words, words[1:]) if pair[0].startswith("--")]
    assert all(f"{flag} " in known for flag, _ in pairs)
    flags = [word for pair in pairs if f"{pair[0]} " in policy for word in pair]
    shown = hutch("policy", "show", *flags)
    assert shown.returncode == 0, shown.stderr


@pytest.mark.parametrize("page", [*PAGES, host.ROOT / "SECURITY.md"], ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text()):
        assert (page.parent / target).exists(), target
