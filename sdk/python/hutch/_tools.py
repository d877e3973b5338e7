"""Tools for a model, apart from any framework. No argument of theirs widens the policy, and what
goes wrong is told to the model, so that it can try something else."""

from __future__ import annotations

import base64
import contextlib
import posixpath
from dataclasses import dataclass, replace
from typing import Any, Callable, TypeVar, Union

from . import _calls as calls
from . import _catalog as catalog
from . import _file_calls as files
from . import aio
from ._http import pieces, pieces_async
from ._replies import FileReader, Reply, describe_answer, describe_entries, describe_result
from ._server import Server
from ._sync import Sandbox
from .errors import HutchError
from .results import SandboxInfo

T = TypeVar("T")
AnySandbox = Union[Sandbox, aio.Sandbox]

TYPES: dict[str, list[type]] = {
    "string": [str],
    "integer": [int],
    "number": [int, float],
    "boolean": [bool],
}


@dataclass(frozen=True)
class Exchange:
    """A request, what takes each piece of its answer, and what then makes the reply."""

    call: calls.Call[Any]
    add: Callable[[bytes], None]
    reply: Callable[[], Reply]


def _whole(call: calls.Call[T], describe: Callable[[T], Reply]) -> Exchange:
    body = bytearray()
    return Exchange(call, body.extend, lambda: describe(call.parse(bytes(body))))


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    schema: dict[str, Any]
    begin: Callable[..., Exchange]
    server: Server

    def _prepare(self, arguments: object) -> Exchange:
        known = self.schema["properties"]
        if not isinstance(arguments, dict) or arguments.keys() - known.keys():
            raise HutchError(f"{self.name} takes these arguments: {', '.join(known) or 'none'}")
        values = {}
        for name, described in known.items():
            value = described.get("default") if arguments.get(name) is None else arguments[name]
            is_left_out = value is None and name not in self.schema.get("required", [])
            if not is_left_out and type(value) not in TYPES[described["type"]]:
                raise HutchError(f'"{name}" is missing, or is not of type {described["type"]}')
            if value not in described.get("enum", [value]):
                raise HutchError(f'"{name}" must be {" or ".join(described["enum"])}')
            values[name] = value
        return self.begin(**values)

    def call(self, arguments: object) -> Reply:
        try:
            exchange = self._prepare(arguments)
            with contextlib.closing(pieces(self.server, exchange.call)) as answer:
                for piece in answer:
                    exchange.add(piece)
            return exchange.reply()
        except (HutchError, UnicodeError) as error:
            return Reply(f"Error: {error}")

    async def call_async(self, arguments: object) -> Reply:
        try:
            exchange = self._prepare(arguments)
            async for piece in pieces_async(self.server, exchange.call):
                exchange.add(piece)
            return exchange.reply()
        except (HutchError, UnicodeError) as error:
            return Reply(f"Error: {error}")


def _decode(content: str) -> bytes:
    try:
        return base64.b64decode("".join(content.split()), validate=True)
    except ValueError as error:
        raise HutchError(f'"content" is not base64: {error}') from error


@dataclass(frozen=True)
class Actions:
    """A method for each tool in tools.json, with its name and its arguments."""

    sandbox: AnySandbox
    images: bool

    def _on_server(self, name: str, **arguments: Any) -> Exchange:
        """Has the server's MCP tool of that name do it."""
        given = {key: value for key, value in arguments.items() if value is not None}
        params = {"name": name, "arguments": {**given, "sandbox_id": self.sandbox.id}}
        body = calls.encode({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
        call = calls.Call("POST", "/mcp", calls.reading(describe_answer), body)
        return _whole(call, lambda reply: reply)

    def _absolute(self, path: str) -> str:
        return posixpath.join(catalog.top_folder(self.sandbox._policy), path)

    def run_code(self, code: str, language: str, timeout_s: float | None) -> Exchange:
        options: calls.RunOptions = {"language": language}
        if timeout_s is not None:
            options["timeout_s"] = timeout_s
        call = replace(calls.run(self.sandbox.id, code, options), audience="model")
        return _whole(call, lambda result: describe_result(result, self.images))

    def run_command(self, command: str, timeout_s: float | None, background: bool) -> Exchange:
        if not background:
            return self.run_code(command, "bash", timeout_s)
        return self._on_server("run_command", command=command, timeout_s=timeout_s, background=True)

    def write_file(self, path: str, content: str, encoding: str) -> Exchange:
        data = _decode(content) if encoding == "base64" else content.encode()
        call = files.write(self.sandbox, path, data)
        return _whole(call, lambda entry: Reply(f"Wrote {entry.size} bytes to {entry.path}."))

    def read_file(self, path: str, encoding: str, **lines: int | None) -> Exchange:
        if any(number is not None for number in lines.values()):
            path = self._absolute(path)
            return self._on_server("read_file", path=path, encoding=encoding, **lines)
        reader = FileReader(encoding == "base64", self.images)
        return Exchange(files.read(self.sandbox, path), reader.add, reader.reply)

    def edit_file(self, path: str, **edit: object) -> Exchange:
        return self._on_server("edit_file", path=self._absolute(path), **edit)

    def list_files(self, path: str, depth: int) -> Exchange:
        return _whole(files.list_files(self.sandbox, path, depth), describe_entries)

    def process(self, **arguments: object) -> Exchange:
        return self._on_server("process", **arguments)

    def changes(self, path: str | None) -> Exchange:
        return self._on_server("changes", path=path)

    def reset(self) -> Exchange:
        def adopt(info: SandboxInfo) -> Reply:
            self.sandbox._adopt(info)
            return Reply("The sandbox is new and empty.")

        return _whole(calls.reset(self.sandbox.id), adopt)


def make_tools(sandbox: AnySandbox | None, images: bool) -> list[Tool]:
    sandbox = sandbox or Sandbox()
    _ = sandbox.id  # raises if an asyncio sandbox has not started
    actions = Actions(sandbox, images)
    return [
        Tool(
            name,
            catalog.description(name, sandbox._policy),
            catalog.schema(name, sandbox._policy),
            getattr(actions, name),
            sandbox._server,
        )
        for name in catalog.TOOLS
        if name != "changes" or sandbox._policy.get("project")
    ]
