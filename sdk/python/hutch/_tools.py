"""Tools for a model, apart from any framework. No argument of theirs reaches the policy, and what
goes wrong is told to the model, so that it can try something else."""

from __future__ import annotations

import base64
import contextlib
from dataclasses import dataclass, replace
from typing import Any, Callable, TypeVar, Union

from . import _calls as calls
from . import _catalog as catalog
from . import aio
from ._http import pieces, pieces_async
from ._replies import FileReader, Reply, describe_entries, describe_result
from ._server import Server
from ._sync import Sandbox
from .errors import HutchError
from .results import SandboxInfo

T = TypeVar("T")
AnySandbox = Union[Sandbox, aio.Sandbox]

TYPES = {"string": str, "integer": int}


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
            if type(value) is not TYPES[described["type"]]:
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

    def run_code(self, code: str, language: str) -> Exchange:
        call = replace(calls.run(self.sandbox.id, code, {"language": language}), audience="model")
        return _whole(call, lambda result: describe_result(result, self.images))

    def run_command(self, command: str) -> Exchange:
        return self.run_code(command, "bash")

    def write_file(self, path: str, content: str, encoding: str) -> Exchange:
        data = _decode(content) if encoding == "base64" else content.encode()
        call = calls.write(self.sandbox.id, path, data)
        return _whole(call, lambda entry: Reply(f"Wrote {entry.size} bytes to {entry.path}."))

    def read_file(self, path: str, encoding: str) -> Exchange:
        reader = FileReader(encoding == "base64", self.images)
        return Exchange(calls.read(self.sandbox.id, path), reader.add, reader.reply)

    def list_files(self, path: str, depth: int) -> Exchange:
        return _whole(calls.list_files(self.sandbox.id, path, depth), describe_entries)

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
            catalog.schema(name),
            getattr(actions, name),
            sandbox._server,
        )
        for name in catalog.TOOLS
    ]
