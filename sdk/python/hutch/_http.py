"""Carries calls, blocking or under asyncio. Each has a connection of its own and is never repeated,
so no code runs twice, and closing the connection is what cancels a run."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import http.client
import io
import socket
import ssl
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterator
from email.message import Message
from typing import Any, TypeVar

from ._calls import Call, Event, Events, OnDisplay, refusal
from ._server import Endpoint, Server
from .errors import HutchError, UnreachableError

T = TypeVar("T")

CONNECT_TIMEOUT_S = 10
PIECE_SIZE = 256 * 1024
BROKEN = (
    OSError,
    EOFError,
    http.client.HTTPException,
    asyncio.TimeoutError,
    asyncio.LimitOverrunError,
)


@functools.cache
def _tls() -> ssl.SSLContext:
    return ssl.create_default_context()


def _request(endpoint: Endpoint, call: Call[Any]) -> Iterator[bytes]:
    lines = [
        f"{call.method} {endpoint.prefix}{call.path} HTTP/1.1",
        f"Host: {endpoint.authority}",
        f"Accept: {call.accept}",
        "Connection: close",
    ]
    if endpoint.token:
        lines.append(f"Authorization: Bearer {endpoint.token}")
    if call.audience:
        lines.append(f"Hutch-Audience: {call.audience}")
    body = call.body
    if body is not None:
        lines.append(f"Content-Type: {call.content_type}")
        lines.append(
            f"Content-Length: {len(body)}"
            if isinstance(body, bytes)
            else "Transfer-Encoding: chunked"
        )
    head = "\r\n".join([*lines, "", ""]).encode()
    if body is None or isinstance(body, bytes):
        yield head + (body or b"")
        return
    yield head
    while piece := body.read(PIECE_SIZE):
        yield b"%x\r\n%b\r\n" % (len(piece), piece)
    yield b"0\r\n\r\n"


def _take_headers(call: Call[Any], headers: Message) -> None:
    if call.expect and headers.get_content_type() != call.expect[0]:
        raise HutchError(call.expect[1])
    if call.on_headers:
        call.on_headers(headers)


def _unreachable(endpoint: Endpoint, error: BaseException) -> UnreachableError:
    return UnreachableError(f"no answer from {endpoint.url}: {str(error) or type(error).__name__}")


def _connect(endpoint: Endpoint) -> socket.socket:
    if endpoint.socket_path is None:
        plain = socket.create_connection((endpoint.host, endpoint.port), CONNECT_TIMEOUT_S)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return _tls().wrap_socket(plain, server_hostname=endpoint.host) if endpoint.tls else plain
    with contextlib.ExitStack() as on_failure:
        local = on_failure.enter_context(socket.socket(socket.AF_UNIX))
        local.connect(endpoint.socket_path)
        on_failure.pop_all()
    return local


def pieces(server: Server, call: Call[Any]) -> Generator[bytes, None, None]:
    """The body of the answer, as it arrives."""
    endpoint = server.endpoint()
    try:
        with _connect(endpoint) as connection:
            connection.settimeout(server.read_timeout_s)
            # A server that refuses an upload stops reading it, and its answer says why.
            with contextlib.suppress(ConnectionError):
                for piece in _request(endpoint, call):
                    connection.sendall(piece)
            with http.client.HTTPResponse(connection) as response:
                response.begin()
                if response.status >= 300:
                    raise refusal(
                        response.status,
                        response.getheader("Retry-After"),
                        response.read(PIECE_SIZE),
                    )
                _take_headers(call, response.headers)
                while piece := response.read1(PIECE_SIZE):
                    yield piece
                if response.length:
                    raise EOFError("the answer was cut short")
    except BROKEN as error:
        raise _unreachable(endpoint, error) from error


def send(server: Server, call: Call[T]) -> T:
    return call.parse(b"".join(pieces(server, call)))


def events(
    server: Server, call: Call[Any], on_display: OnDisplay | None = None
) -> Generator[Event, None, None]:
    reader = Events(on_display)
    with contextlib.closing(pieces(server, call)) as body:
        for piece in body:
            yield from reader.feed(piece)
    reader.finish()


class _AsyncResponse:
    """The standard library reads HTTP only from blocking files."""

    def __init__(self, reader: asyncio.StreamReader, timeout_s: float | None) -> None:
        self._reader = reader
        self._timeout_s = timeout_s

    async def _until(self, end: bytes) -> bytes:
        return await asyncio.wait_for(self._reader.readuntil(end), self._timeout_s)

    @staticmethod
    def _number(digits: str | bytes, base: int) -> int:
        try:
            return int(digits, base)
        except ValueError:
            raise http.client.HTTPException("the answer is not HTTP") from None

    async def head(self) -> tuple[int, Message]:
        first, _, rest = (await self._until(b"\r\n\r\n")).partition(b"\r\n")
        return self._number(first.partition(b" ")[2][:3], 10), http.client.parse_headers(
            io.BytesIO(rest)
        )

    async def _bytes(self, size: int | None) -> AsyncIterator[bytes]:
        """None reads to the end of the connection."""
        while size is None or size > 0:
            piece = await asyncio.wait_for(
                self._reader.read(min(size or PIECE_SIZE, PIECE_SIZE)), self._timeout_s
            )
            if not piece and size is None:
                return
            if not piece:
                raise EOFError("the answer was cut short")
            size = None if size is None else size - len(piece)
            yield piece

    async def body(self, headers: Message) -> AsyncIterator[bytes]:
        if headers.get("Transfer-Encoding", "").lower() != "chunked":
            length = headers.get("Content-Length")
            async for piece in self._bytes(None if length is None else self._number(length, 10)):
                yield piece
            return
        while size := self._number((await self._until(b"\r\n")).partition(b";")[0], 16):
            async for piece in self._bytes(size):
                yield piece
            await self._until(b"\r\n")


async def _connect_async(endpoint: Endpoint) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    if endpoint.socket_path is not None:
        return await asyncio.open_unix_connection(endpoint.socket_path)
    return await asyncio.open_connection(
        endpoint.host, endpoint.port, ssl=_tls() if endpoint.tls else None
    )


async def _upload(writer: asyncio.StreamWriter, request: Iterator[bytes]) -> None:
    try:
        for piece in request:
            writer.write(piece)
            await writer.drain()
            # drain() need not yield, and an early answer must be read before the server hangs up.
            await asyncio.sleep(0)
    except ConnectionError:
        pass
    except Exception:
        writer.transport.abort()
        raise


async def pieces_async(server: Server, call: Call[Any]) -> AsyncGenerator[bytes, None]:
    endpoint = server.ready() or await asyncio.to_thread(server.endpoint)
    try:
        reader, writer = await asyncio.wait_for(_connect_async(endpoint), CONNECT_TIMEOUT_S)
        upload = asyncio.ensure_future(_upload(writer, _request(endpoint, call)))
        try:
            response = _AsyncResponse(reader, server.read_timeout_s)
            status, headers = await response.head()
            if status >= 300:
                upload.cancel()
                body = b"".join([piece async for piece in response.body(headers)])
                raise refusal(status, headers.get("Retry-After"), body)
            _take_headers(call, headers)
            async for piece in response.body(headers):
                yield piece
        finally:
            writer.transport.abort()
            # If the caller's file could not be read, that is the failure to report.
            if not upload.cancel() and not upload.cancelled():
                upload.result()
    except BROKEN as error:
        raise _unreachable(endpoint, error) from error


async def send_async(server: Server, call: Call[T]) -> T:
    return call.parse(b"".join([piece async for piece in pieces_async(server, call)]))


async def events_async(
    server: Server, call: Call[Any], on_display: OnDisplay | None = None
) -> AsyncGenerator[Event, None]:
    reader, body = Events(on_display), pieces_async(server, call)
    try:
        async for piece in body:
            for event in reader.feed(piece):
                yield event
    finally:
        await body.aclose()
    reader.finish()
