"""The tools that a coding agent needs."""

import json

from support import projects
from support.mcp_stdio import request, text_of, tool, use


def test_a_project_is_all_the_set_up(hutch):
    project = projects.make(hutch)
    listed, edited, lines, changes = use(
        hutch,
        request("tools/list"),
        tool("edit_file", path="README", old_text="two", new_text="2"),
        tool("read_file", path="README", start_line=2, end_line=3),
        tool("changes"),
        flags=["--project=project"],
    )
    assert "changes" in [each["name"] for each in listed["tools"]]
    assert not edited["isError"] and text_of(lines) == "2\nthree\n"
    assert "-two\n+2\n" in changes["structuredContent"]["diff"]
    assert (project / "README").read_text() == projects.FILES["README"]
    projects.apply(hutch, json.loads(text_of(changes)))
    assert (project / "README").read_text() == "one\n2\nthree\n"


def test_an_edit_is_exact_or_changes_nothing(hutch):
    _, twice, absent, empty, everywhere, after, past = use(
        hutch,
        tool("run_command", command="printf 'a\\r\\n\\377a' > f; chmod 750 f"),
        tool("edit_file", path="f", old_text="a", new_text="b"),
        tool("edit_file", path="f", old_text="a\n", new_text="b"),
        tool("edit_file", path="f", old_text="", new_text="b"),
        tool("edit_file", path="f", old_text="a", new_text="aa", replace_all=True),
        tool("run_command", command="stat -c %a f; od -An -c f | tr -d ' '"),
        tool("read_file", path="f", start_line=3),
    )
    assert "2 times" in text_of(twice) and "not in the file" in text_of(absent)
    assert [each["isError"] for each in (twice, absent, empty, everywhere)] == [1, 1, 1, 0]
    assert after["structuredContent"]["stdout"] == "750\naa\\r\\n377aa\n"
    assert "ends before line 3" in text_of(past)


def test_a_background_command(hutch):
    started, _, ended, other, stopped, unknown = use(
        hutch,
        tool(
            "run_command",
            command="echo up; until test -e go; do sleep 0.1; done; echo done",
            background=True,
        ),
        tool("write_file", path="go", content=""),
        tool("process", process="1", wait_s=100),
        tool("run_command", command="sleep 300", background=True),
        tool("process", process="2", stop=True),
        tool("process", process="3"),
    )
    assert text_of(started).split("\n\n") == ["up", "[process 1: running]"]
    assert text_of(ended).split("\n\n") == ["done", "[process 1: success, exit code 0]"]
    assert other["structuredContent"]["status"] == "running"
    assert stopped["structuredContent"]["status"] != "running" and unknown["isError"]


def test_a_timeout_for_one_call_stays_within_the_users(hutch):
    short, long = use(
        hutch,
        tool("run_command", command="sleep 300", timeout_s=0.2),
        tool("run_code", code="1", timeout_s=201),
        flags=["--timeout=200"],
    )
    assert short["structuredContent"]["status"] == "timeout"
    assert long["isError"] and "200" in text_of(long)
