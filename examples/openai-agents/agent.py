"""A sandbox agent of the OpenAI Agents SDK, with a file to work on.

pip install '.[openai-agents]'
python examples/openai-agents/agent.py MODEL
"""

import sys

from agents import Model, RunConfig, Runner
from agents.sandbox import Manifest, SandboxAgent, SandboxRunConfig
from agents.sandbox.capabilities import Shell
from agents.sandbox.entries import File
from hutch.openai_sandbox import HutchSandboxClient


def main(model: "str | Model") -> None:
    agent = SandboxAgent(
        name="Analyst",
        model=model,
        capabilities=[Shell()],
        default_manifest=Manifest(entries={"orders.txt": File(content=b"12\n30\n")}),
    )
    config = RunConfig(sandbox=SandboxRunConfig(client=HutchSandboxClient()))
    print(Runner.run_sync(agent, "Add up orders.txt.", run_config=config).final_output)


if __name__ == "__main__":
    main(sys.argv[1])
