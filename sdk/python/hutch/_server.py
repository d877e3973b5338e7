"""Which server to call: one that was named, or a private one that ends with this program."""

from __future__ import annotations

import atexit
import contextlib
import copy
import os
import secrets
import select
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, TypeVar, cast
from urllib.parse import urlsplit

from .errors import UnreachableError

PACKAGE = Path(__file__).parent
START_TIMEOUT_S = 120
STOP_TIMEOUT_S = 10
SOCKET_PATH_MAX = 107
LOG_KEPT = 4096

Options = TypeVar("Options", bound=Mapping[str, Any])


@dataclass(frozen=True)
class Endpoint:
    url: str
    token: str | None = field(repr=False)
    socket_path: str | None = None
    host: str = "localhost"
    port: int = 80
    tls: bool = False
    authority: str = "localhost"
    prefix: str = ""


def parse_endpoint(url: str, token: str | None) -> Endpoint:
    if token and not (token.isascii() and token.isprintable()):
        raise ValueError("the token must be printable ASCII; does it end with a newline?")
    if url.startswith("unix:"):
        return Endpoint(url, token, socket_path=url.removeprefix("unix:"))
    parts = urlsplit(url if "://" in url else f"http://{url}")
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.username:
        raise ValueError("the server's URL must be http://HOST:PORT, https://HOST or unix:PATH")
    tls = parts.scheme == "https"
    port = parts.port or (443 if tls else 80)
    return Endpoint(
        url, token, None, parts.hostname, port, tls, parts.netloc, parts.path.rstrip("/")
    )


def _stored_token() -> str | None:
    """The token that `hutch serve` made for this user."""
    base = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    try:
        return (
            Path(os.environ.get("HUTCH_STATE_DIR") or f"{base}/hutch", "token").read_text().strip()
        )
    except OSError:
        return None


def find_program() -> str:
    # The full package puts it in PREFIX/bin, and this file in PREFIX/lib/pythonX.Y/site-packages.
    bundled = shutil.which("hutch", path=os.path.normpath(PACKAGE / "../../../../bin"))
    program = os.environ.get("HUTCH_BIN") or bundled or shutil.which("hutch")
    if not program:
        raise UnreachableError(
            "the hutch program is not on PATH: install it, name it in HUTCH_BIN, "
            "or name a server in HUTCH_URL"
        )
    return program


class PrivateServer:
    """`hutch serve` on a Unix socket. It stops when its stdin closes, which the kernel sees to
    however this process ends."""

    def __init__(self, flags: Sequence[str]) -> None:
        self._flags = list(flags)
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._endpoint: Endpoint | None = None
        self._log = b""
        self.variants: dict[tuple[str, ...], PrivateServer] = {(): self}

    def variant(self, flags: Sequence[str]) -> PrivateServer:
        """The server that has these flags too. Each set of flags gets one."""
        return self.variants.setdefault(tuple(flags), PrivateServer([*self._flags, *flags]))

    def running(self) -> Endpoint | None:
        process, endpoint = self._process, self._endpoint
        if process:
            return endpoint if process.poll() is None else None
        # After a fork, the parent's server serves for as long as it lasts.
        return endpoint if endpoint and os.path.exists(endpoint.socket_path or "") else None

    def start(self) -> Endpoint:
        with self._lock:
            endpoint = self.running()
            if not endpoint:
                self.stop()
                try:
                    endpoint = self._endpoint = self._launch()
                except BaseException:
                    self.stop()
                    raise
            return endpoint

    def _launch(self) -> Endpoint:
        name = f"hutch-{secrets.token_hex(12)}.sock"
        path = os.path.join(tempfile.gettempdir(), name)
        url = f"unix:{path if len(os.fsencode(path)) <= SOCKET_PATH_MAX else '/tmp/' + name}"
        token = secrets.token_hex(32)
        command = [find_program(), "serve", "--exit-with-stdin", "--listen", url, *self._flags]
        if not any(flag.partition("=")[0] == "--config" for flag in self._flags):
            command += ["--config", str(PACKAGE / "private-server.json")]
        try:
            process = self._process = subprocess.Popen(
                command,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env={**os.environ, "HUTCH_TOKEN": token},
                # Ctrl-C is this program's to handle.
                start_new_session=True,
            )
        except OSError as error:
            raise UnreachableError(f"cannot start {command[0]}: {error.strerror}") from error
        _started.add(self)
        assert process.stdout and process.stderr
        logger = threading.Thread(target=self._keep_log, args=(process.stderr,), daemon=True)
        logger.start()
        with process.stdout as greeting:
            waiting = select.poll()
            waiting.register(greeting, select.POLLIN)
            if waiting.poll(START_TIMEOUT_S * 1000) and greeting.readline().startswith(
                b"listening"
            ):
                return parse_endpoint(url, token)
        self.stop()
        logger.join(STOP_TIMEOUT_S)
        raise UnreachableError(
            f"hutch serve did not start: {self._log.decode(errors='replace').strip()}"
        )

    def _keep_log(self, pipe: IO[bytes]) -> None:
        self._log = b""
        with pipe:
            while piece := pipe.read(LOG_KEPT):
                self._log = (self._log + piece)[-LOG_KEPT:]

    def _let_go(self) -> subprocess.Popen[bytes] | None:
        process, self._process = self._process, None
        _started.discard(self)
        if process and process.stdin:
            process.stdin.close()
        return process

    def stop(self) -> None:
        self._endpoint = None
        if process := self._let_go():
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(STOP_TIMEOUT_S)
            process.kill()
            process.wait()

    def disown(self) -> None:
        """In a forked child, whose copy of the pipe would keep the server alive."""
        self._lock = threading.Lock()
        self._let_go()


_started: set[PrivateServer] = set()
# It starts sooner for not searching the PATH. Server.choose() gives one that does.
_shared = PrivateServer(["--toolchains=system"])


@atexit.register
def _stop_all() -> None:
    for server in list(_started):
        server.stop()


def _disown_all() -> None:
    for server in {*_shared.variants.values(), *_started}:
        server.disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_all)


def _interpreter_flags(interpreter: str | os.PathLike[str]) -> list[str]:
    # Not resolved: a venv's python is a link to one that knows nothing of the venv.
    path = os.fspath(interpreter)
    is_name = os.sep not in path and not os.path.isdir(path)
    return [f"--interpreter={path if is_name else os.path.abspath(path)}"]


class Server:
    """What a client's arguments and the environment come to."""

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        serve: Sequence[str] | None = None,
        read_timeout_s: float | None = None,
    ) -> None:
        if isinstance(serve, str) or (url and serve is not None):
            raise ValueError("`serve` is a list of flags for a private server, and excludes `url`")
        self.read_timeout_s = read_timeout_s
        self._private = _shared if serve is None else PrivateServer(serve)
        self._named: Endpoint | None = None
        if serve is None and (url := url or os.environ.get("HUTCH_URL")):
            endpoint = parse_endpoint(url, None)
            # This user's own token is not for another machine to see.
            is_local = endpoint.host in ("localhost", "127.0.0.1", "::1")
            token = (
                token or os.environ.get("HUTCH_TOKEN") or (_stored_token() if is_local else None)
            )
            self._named = parse_endpoint(url, token)

    def choose(self, options: Options) -> tuple[Server, Options]:
        """The server for a run or a new sandbox, and the options that are left to send it. What
        shows the host's files is a server's own setting, so it takes a private one with flags."""
        rest, flags = dict(options), []
        if (interpreter := rest.pop("interpreter", None)) is not None:
            if self._named:
                raise ValueError(
                    "`interpreter` needs a private server; a named one takes --interpreter"
                )
            flags += _interpreter_flags(interpreter)
        policy = rest.get("policy")
        if isinstance(policy, Mapping) and not self._named and self._private is _shared:
            rest["policy"] = policy = dict(policy)
            usual = "caller" if policy.get("preset") == "work" else "system"
            if (toolchains := policy.pop("toolchains", usual)) != "system":
                flags.append(f"--toolchains={toolchains}")
        return self._with(self._private.variant(flags)), cast(Options, rest)

    def _with(self, private: PrivateServer) -> Server:
        server = copy.copy(self)
        server._private = private
        return server

    def family(self) -> list[Server]:
        """The running servers that `choose` has given, and last this one."""
        others = [] if self._named else list(self._private.variants.values())[1:]
        return [*(self._with(each) for each in others if each.running()), self]

    @property
    def is_private(self) -> bool:
        return self._named is None

    def ready(self) -> Endpoint | None:
        """Never blocks."""
        return self._named or self._private.running()

    def endpoint(self) -> Endpoint:
        return self.ready() or self._private.start()

    def close(self) -> None:
        if self._private is not _shared:
            for server in list(self._private.variants.values()):
                server.stop()
