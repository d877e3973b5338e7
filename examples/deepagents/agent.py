"""A deep agent whose shell and files are in a sandbox.

pip install '.[deepagents]'
python examples/deepagents/agent.py PROVIDER:MODEL
"""

import sys

from deepagents import create_deep_agent
from hutch.deepagents import HutchSandbox
from langchain_core.language_models import BaseChatModel

TASK = "Write /workspace/primes.py to count the primes below 100, run it, and tell me the count."


def main(model: "str | BaseChatModel") -> None:
    with HutchSandbox() as backend:
        agent = create_deep_agent(model, backend=backend)
        state = agent.invoke({"messages": [{"role": "user", "content": TASK}]})
    print(state["messages"][-1].content)


if __name__ == "__main__":
    main(sys.argv[1])
