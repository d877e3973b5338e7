"""Tools for the OpenAI Agents SDK: `Agent(name="coder", tools=hutch.openai_agents.tools())`."""

from __future__ import annotations

import json
from typing import Any

from ._tools import AnySandbox, Tool, make_tools

try:
    import agents
except ModuleNotFoundError as error:
    raise ImportError("these tools need `pip install 'hutch[openai-agents]'`") from error

__all__ = ["tools"]


def _for_strict_mode(described: dict[str, Any], required: bool) -> dict[str, Any]:
    """There the model gives every argument: defaults mean nothing, and null leaves one out."""
    kept = {key: value for key, value in described.items() if key != "default"}
    return kept if required or "default" in described else {**kept, "type": [kept["type"], "null"]}


def _adapt(tool: Tool) -> agents.FunctionTool:
    async def invoke(context: object, text: str) -> object:
        try:
            arguments = json.loads(text)
        except ValueError as error:
            return f"Error: the arguments are not JSON: {error}"
        reply = await tool.call_async(arguments)
        images = [
            agents.ToolOutputImage(image_url=f"data:{kind};base64,{data}")
            for kind, data in reply.images
        ]
        return [agents.ToolOutputText(text=reply.text), *images] if images else reply.text

    required = tool.schema.get("required", [])
    properties = {
        name: _for_strict_mode(described, name in required)
        for name, described in tool.schema["properties"].items()
    }
    schema = {**tool.schema, "properties": properties}
    return agents.FunctionTool(tool.name, tool.description, schema, invoke)


def tools(sandbox: AnySandbox | None = None, *, images: bool = True) -> list[agents.Tool]:
    """Tools that share `sandbox`, or a new one. Turn `images` off if the model cannot take them."""
    return [_adapt(tool) for tool in make_tools(sandbox, images)]
