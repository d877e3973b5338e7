"""A Pydantic AI agent whose workspace is a sandbox. The second run goes on in the first's.

pip install '.[pydantic-ai]'
python examples/pydantic-ai/agent.py PROVIDER:MODEL
"""

import sys

from hutch.pydantic_ai import HutchWorkspace
from pydantic_ai import Agent, RunContext
from pydantic_ai.models import Model

agent = Agent(capabilities=[HutchWorkspace(policy={"memory_mb": 1024})])


@agent.tool
async def shell(context: RunContext[None], command: str) -> str:
    """Runs a shell command, and returns what it printed."""
    result = await context.workspace.run(command, shell=True, timeout=60)
    return result.stdout + result.stderr


def main(model: "str | Model") -> None:
    first = agent.run_sync("Write primes.py to count the primes below 100.", model=model)
    second = agent.run_sync("Now run it.", model=model, message_history=first.all_messages())
    print(second.output)


if __name__ == "__main__":
    main(sys.argv[1])
