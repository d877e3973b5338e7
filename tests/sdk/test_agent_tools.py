"""The tools, through each framework's own agent loop with a scripted model."""

import asyncio

import hutch as sdk
import pytest
from hutch._catalog import CAPS
from hutch._replies import describe_result

PNG = "iVBORw0KGgo="
SHOW_IMAGE = "class Picture:\n    def _repr_png_(self): return b'\\x89PNG\\r\\n\\x1a\\n'\nPicture()"
# What the model calls, and what it must be told.
SCRIPT = [
    ("write_file", {"path": "in/n.txt", "content": "6"}, "Wrote 1 bytes"),
    ("run_code", {"code": "n = int(open('in/n.txt').read())", "language": "python"}, "no output"),
    ("run_code", {"code": "n * 7", "language": "python"}, "value: 42"),
    ("run_command", {"command": "echo hello > out.txt; exit 3"}, "exit code 3"),
    ("read_file", {"path": "/workspace/out.txt"}, "hello"),
    ("list_files", {"path": "."}, "out.txt (file, 6 bytes)"),
    ("edit_file", {"path": "out.txt", "old_text": "ll", "new_text": "\nL"}, "Wrote 6 bytes"),
    ("read_file", {"path": "out.txt", "start_line": 2, "end_line": None}, "Lo"),
    ("run_command", {"command": "sleep 300", "timeout_s": 0.1}, "timeout"),
    ("run_command", {"command": "echo served", "background": True}, "served"),
    ("process", {"process": "1", "wait_s": 60}, "exit code 0"),
    ("run_code", {"code": "1 / 0", "language": "python"}, "ZeroDivisionError"),
    ("run_command", {"command": "seq 100000; head -c 4000000 /dev/zero > big"}, "left out ...]"),
    ("read_file", {"path": "big", "encoding": "base64"}, "too large"),
    ("run_command", {"command": "rm big"}, "files deleted: big"),
    ("read_file", {"path": "../x"}, "Error: "),
    ("run_command", {"command": "true", "policy": {"memory_mb": 8}}, "takes these arguments"),
    ("reset", {}, "new and empty"),
    ("list_files", {}, "The folder is empty"),
    ("run_code", {"code": SHOW_IMAGE, "language": "python"}, PNG),
]


def check_replies(replies):
    assert len(replies) == len(SCRIPT)
    for reply, (_, _, expected) in zip(replies, SCRIPT):
        assert expected in str(reply) and len(str(reply)) < CAPS["text_bytes"] + 100


def test_a_model_sees_the_end_of_output_that_was_dropped(box):
    text = describe_result(box.run("seq 300000; echo FAILED x", language="bash"), False).text
    assert text.startswith("stdout: 1\n2\n") and "\n300000\nFAILED x\n" in text


def test_openai_agents(named_server):
    import agents
    from agents.testing import ScriptedModel, assistant_message, function_call
    from hutch import aio, openai_agents

    steps = [
        [function_call(name, args, call_id=str(n))] for n, (name, args, _) in enumerate(SCRIPT)
    ]
    model = ScriptedModel([*steps, [assistant_message("done")]])

    async def main():
        async with aio.Sandbox(policy={"memory_mb": 200}) as box:
            agent = agents.Agent(name="coder", model=model, tools=openai_agents.tools(box))
            config = agents.RunConfig(tracing_disabled=True)
            return await agents.Runner.run(agent, "go", max_turns=30, run_config=config)

    assert asyncio.run(main()).final_output == "done"
    last = model.calls[-1]
    assert "200 MB of memory" in last.tools[0].description
    replies = [item["output"] for item in last.input if item.get("type") == "function_call_output"]
    check_replies(replies)
    assert replies[-1][1] == {"type": "input_image", "image_url": f"data:image/png;base64,{PNG}"}


def langchain_replies(tools, turns, asynchronous):
    from langchain.agents import create_agent
    from langchain_core.language_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage
    from langsmith import tracing_context

    class Model(GenericFakeChatModel):
        def bind_tools(self, tools, **options):
            return self

    messages = [
        AIMessage(
            "",
            tool_calls=[
                {"name": name, "args": args, "id": f"{n}-{k}"}
                for k, (name, args, *_) in enumerate(turn)
            ],
        )
        for n, turn in enumerate(turns)
    ]
    agent = create_agent(Model(messages=iter([*messages, AIMessage("done")])), tools=tools)
    with tracing_context(enabled=False):
        question = {"messages": ["go"]}
        state = asyncio.run(agent.ainvoke(question)) if asynchronous else agent.invoke(question)
    return [message.content for message in state["messages"] if message.type == "tool"]


@pytest.mark.parametrize("asynchronous", [False, True])
def test_langchain(box, asynchronous):
    from hutch.langchain import tools

    replies = langchain_replies(tools(box), [[step] for step in SCRIPT], asynchronous)
    check_replies(replies)
    assert replies[-1][1] == {"type": "image", "base64": PNG, "mime_type": "image/png"}


def test_parallel_calls_in_a_sandbox_of_their_own_without_images(named_server):
    from hutch.langchain import tools

    turn = [("run_code", {"code": code, "language": "python"}) for code in ("1", "2", SHOW_IMAGE)]
    before = {each.id for each in sdk.Client().sandboxes()}
    replies = langchain_replies(tools(images=False), [turn], asynchronous=True)
    assert replies == ["value: 1", "value: 2", "plots: 1 made, 0 attached"]
    assert len({each.id for each in sdk.Client().sandboxes()} - before) == 1
