"""Tools for LangChain: `create_agent(model, tools=hutch.langchain.tools())`."""

from __future__ import annotations

from ._replies import Reply
from ._tools import AnySandbox, Tool, make_tools

try:
    from langchain_core.tools import BaseTool, StructuredTool
except ModuleNotFoundError as error:
    raise ImportError("these tools need `pip install 'hutch[langchain]'`") from error

__all__ = ["tools"]


def _content(reply: Reply) -> object:
    images = [{"type": "image", "base64": data, "mime_type": kind} for kind, data in reply.images]
    return [{"type": "text", "text": reply.text}, *images] if images else reply.text


def _adapt(tool: Tool) -> BaseTool:
    def invoke(**arguments: object) -> object:
        return _content(tool.call(arguments))

    async def invoke_async(**arguments: object) -> object:
        return _content(await tool.call_async(arguments))

    return StructuredTool(
        name=tool.name,
        description=tool.description,
        args_schema=tool.schema,
        func=invoke,
        coroutine=invoke_async,
    )


def tools(sandbox: AnySandbox | None = None, *, images: bool = True) -> list[BaseTool]:
    """Tools that share `sandbox`, or a new one. Turn `images` off if the model cannot take them."""
    return [_adapt(tool) for tool in make_tools(sandbox, images)]
