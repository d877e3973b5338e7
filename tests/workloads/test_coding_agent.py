"""What a coding agent's user does: watch a dev server in a browser, and review an agent's edit."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from support import mirrors, projects
from support.debian import cached, run
from support.server import Server

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

HERE = Path(__file__).parent
VITE = f"npm install --registry {mirrors.URL} >&2; exec npx vite"
KEY = "sk-ant-not-a-real-key"


def npm_installed(name):
    return cached(
        f"npm-{Path(name).name}", lambda folder: run("npm", "install", "--prefix", folder, name)
    )


@pytest.fixture
def vite(hutch, request):
    """The flags for a project that is a Vite app, and a function that watches it in Chromium."""
    browser, mirror = (
        npm_installed("playwright-core"),
        mirrors.mirror(mirrors.npm, HERE / "projects/vite"),
    )
    flags = mirrors.serve(request.getfixturevalue("web"), mirror)
    project = shutil.copytree(HERE / "projects/vite", hutch.dir / "app")
    before = projects.tree(project)

    def watch(url, edit):
        command = ["node", HERE / "hot_reload.mjs", url]
        with subprocess.Popen(command, cwd=browser, stdout=subprocess.PIPE, text=True) as page:
            assert page.stdout.readline() == "42\n"
            edit()
            assert page.stdout.read() == "48\n"
        assert projects.tree(project) == before

    return ["--preset=work", f"--project={project}", *flags], watch


def wait_for_vite(process):
    assert any(b"ready in" in line for line in process.stdout), process.stderr.read()


def test_hot_reload_through_publish(hutch, vite):
    flags, watch = vite
    script = f"({VITE}) & read -r; sed -i s/7/8/ answer.js; wait"
    words = ["exec", *flags, "--publish=5173", "--", "bash", "-c", script]
    with hutch.start(*words, stdin=subprocess.PIPE, bufsize=0) as process:
        try:
            wait_for_vite(process)
            watch("http://127.0.0.1:5173/", lambda: process.stdin.write(b"\n"))
        finally:
            process.terminate()


def test_hot_reload_through_a_server(hutch, vite):
    flags, watch = vite
    with Server(hutch, *flags) as server:
        box = server.create()
        process = hutch("sandbox", "exec", box, "-d", "--", "sh", "-c", VITE, env=server.env).stdout
        with hutch.start("sandbox", "logs", "-f", box, process.strip(), env=server.env) as logs:
            wait_for_vite(logs)
            logs.terminate()
        host = {"Host": server.url.removeprefix("http://")}
        opened = server.request("POST", f"/v1/sandboxes/{box}/ports", {"port": 5173}, host).json
        watch(opened["url"], lambda: server.run("sed -i s/7/8/ answer.js", box, language="bash"))


def model(request, steps):
    """Anthropic's Messages API. It calls one tool of `steps` in each turn, and then ends."""
    asked = json.loads(request.body)
    turn = sum(message["role"] == "assistant" for message in asked["messages"])
    block, delta, stop = (
        {"type": "text", "text": ""},
        {"type": "text_delta", "text": "Done."},
        "end_turn",
    )
    if asked.get("tools") and turn < len(steps):
        name, arguments = steps[turn]
        block, stop = (
            {"type": "tool_use", "id": f"toolu_{turn}", "name": name, "input": {}},
            "tool_use",
        )
        delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{turn}", "role": "assistant", "model": asked["model"], "content": []}
    events = {
        "message_start": {"message": {**message, "type": "message", "usage": usage}},
        "content_block_start": {"index": 0, "content_block": block},
        "content_block_delta": {"index": 0, "delta": delta},
        "content_block_stop": {"index": 0},
        "message_delta": {"delta": {"stop_reason": stop}, "usage": usage},
        "message_stop": {},
    }
    text = "".join(
        f"event: {k}\ndata: {json.dumps({'type': k, **v})}\n\n" for k, v in events.items()
    )
    request.reply(text, headers={"Content-Type": "text/event-stream"})


def test_claude_code_edits_a_project(any_hutch, request):
    hutch = any_hutch
    installed = npm_installed("@anthropic-ai/claude-code") / "node_modules/.bin/claude"
    program = shutil.copy(installed, hutch.mkdir("tools") / "claude")
    web, readme = request.getfixturevalue("web"), projects.make(hutch) / "README"
    steps = [
        ("Read", {"file_path": str(readme)}),
        ("Edit", {"file_path": str(readme), "old_string": "two", "new_string": "deux"}),
        ("Bash", {"command": "env; git commit -qam translate"}),
    ]
    web.routes["v1"] = lambda asked: model(asked, steps)
    result = hutch.result(
        *("exec", "--preset=work", "--project=project", "--mount=tools", *web.flags()),
        "--credential=api.test=env:KEY,header=x-api-key,format={},env=ANTHROPIC_API_KEY",
        *(f"--env={name}={value}" for name, value in projects.IDENTITY.items()),
        "--env=ANTHROPIC_BASE_URL=https://api.test",
        *("--", program, "-p", "Translate line 2.", "--dangerously-skip-permissions"),
        env={"KEY": KEY},
    )
    assert (result["status"], result["stdout"]) == ("success", "Done.\n"), result
    asked = [each for each in web.seen if each.method == "POST"]
    assert {each.headers["x-api-key"] for each in asked} == {KEY}
    assert b"SANDBOX=1" in asked[-1].body and KEY.encode() not in asked[-1].body
    assert readme.read_text() == projects.FILES["README"]
    assert "-two\n+deux\n" in hutch("changes", "diff", result["changes"]["id"]).stdout
    projects.apply(hutch, result["changes"])
    assert readme.read_text() == "one\ndeux\nthree\n"
    assert (
        projects.outside(hutch, "git log -1 --format=%s; git status -s", "project") == "translate\n"
    )
