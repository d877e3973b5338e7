"""Runs the example with a model that runs one command for each prompt, and repeats its output."""

import runpy

from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel

PRIMES = "print(sum(all(n % d for d in range(2, n)) for n in range(2, 100)))"
commands = iter([f"echo '{PRIMES}' > primes.py", "python3 primes.py; echo $SANDBOX"])


def reply(messages, info):
    last = messages[-1].parts[-1]
    if isinstance(last, ToolReturnPart):
        return ModelResponse([TextPart(last.content or "Done.")])
    return ModelResponse([ToolCallPart("shell", {"command": next(commands)})])


runpy.run_path("agent.py")["main"](FunctionModel(reply))
