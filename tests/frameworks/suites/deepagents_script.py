"""Runs the example with a model that follows a script, and then repeats its last tool's output."""

import runpy

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult

PRIMES = "print(sum(all(n % d for d in range(2, n)) for n in range(2, 100)))"
CALLS = [
    ("write_file", {"file_path": "/workspace/primes.py", "content": PRIMES}),
    ("execute", {"command": "python3 primes.py; echo $SANDBOX >&2"}),
]


class Scripted(BaseChatModel):
    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *arguments, **options):
        turn = sum(message.type == "ai" for message in messages)
        calls = [{"name": name, "args": args, "id": name} for name, args in CALLS[turn : turn + 1]]
        reply = AIMessage("" if calls else messages[-1].content, tool_calls=calls)
        return ChatResult(generations=[ChatGeneration(message=reply)])


runpy.run_path("agent.py")["main"](Scripted())
