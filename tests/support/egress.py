"""Servers for a sandbox to reach, in a network namespace that holds nothing else.

    def test_key_is_added(hutch, web):
        flags = [*web.flags(), "--credential", "api.test=env:KEY"]
        hutch.bash("curl -s https://api.test/echo", *flags, env={"KEY": "s3cret-key"})
        assert web.seen[0].headers["Authorization"] == "Bearer s3cret-key"

The `web` fixture enters the namespace, so a hutch or server that a test starts after it is inside.
"""

import contextlib
import ctypes
import dataclasses
import email.message
import http.server
import json
import os
import socket
import ssl
import subprocess
import tempfile
import threading
from pathlib import Path

import pytest

from support import host

CLONE_NEWNET = 0x40000000
NAMES = ["api.test", "other.test", "api.test.evil.test", "sub.api.test", "index.test"]


@contextlib.contextmanager
def network_namespace():
    """This thread, and what it starts, get a network with loopback alone."""
    libc = ctypes.CDLL(None, use_errno=True)
    outside = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
    try:
        if libc.unshare(CLONE_NEWNET) != 0:
            raise OSError(ctypes.get_errno(), "cannot make a network namespace")
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        yield
    finally:
        libc.setns(outside, CLONE_NEWNET)
        os.close(outside)


@dataclasses.dataclass
class Certificates:
    """A private CA, and one certificate from it for NAMES and loopback."""

    ca: Path
    chain: Path
    key: Path

    @classmethod
    def make(cls, folder):
        def request(name, *more):
            subprocess.run(
                ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
                + ["-nodes", "-days", "2", "-subj", f"/CN={name}"]
                + ["-keyout", f"{name}.key", "-out", f"{name}.pem", *more],
                cwd=folder,
                check=True,
                capture_output=True,
            )

        names = ",".join(f"DNS:{name}" for name in [*NAMES, "localhost"])
        request("ca", "-addext", "keyUsage=critical,keyCertSign")
        request(
            *["server", "-CA", "ca.pem", "-CAkey", "ca.key"],
            *["-addext", f"subjectAltName={names},IP:127.0.0.1"],
            *["-addext", "basicConstraints=critical,CA:FALSE"],
        )
        folder.chmod(0o755)
        return cls(folder / "ca.pem", folder / "server.pem", folder / "server.key")

    def server_context(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.chain, self.key)
        return context


@dataclasses.dataclass
class Seen:
    method: str
    path: str
    headers: email.message.Message
    body: bytes
    tls: bool


class Handler(http.server.BaseHTTPRequestHandler):
    """Records a request, then gives it to the route for the first segment of its path."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def read_body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        pieces = []
        while size := int(self.rfile.readline(), 16):
            pieces.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(pieces)

    def reply(self, body=b"", status=200, headers=None):
        body = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def dispatch(self):
        web = self.server.web
        self.body = self.read_body()
        web.seen.append(Seen(self.command, self.path, self.headers, self.body, self.server.tls))
        web.routes.get(self.path.split("?")[0].split("/")[1], hello)(self)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = do_TRACE = dispatch


def hello(request):
    request.reply("hello\n")


def echo(request):
    request.reply(json.dumps(dict(request.headers)))


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, web, context=None, handler=Handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.web, self.context, self.tls = web, context, context is not None
        self.port = self.server_address[1]
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def server_bind(self):
        self.socket.bind(self.server_address)
        self.server_address = self.socket.getsockname()

    def finish_request(self, request, client_address):
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            if self.context:
                request = stack.enter_context(self.context.wrap_socket(request, server_side=True))
            super().finish_request(request, client_address)

    def close(self):
        self.shutdown()
        self.server_close()


class Web:
    """An HTTP and an HTTPS server. /echo returns the request's headers, and the rest "hello"."""

    def __init__(self, certificates):
        self.certificates = certificates
        self.seen = []
        self.routes = {"echo": echo}
        self.http, self.https = Server(self), Server(self, certificates.server_context())

    def pins(self):
        ports = {80: self.http.port, 443: self.https.port, 8443: self.https.port}
        return {f"{name}:{port}": f"127.0.0.1:{to}" for name in NAMES for port, to in ports.items()}

    def flags(self):
        """Pins NAMES to these servers and trusts their CA. It allows nothing."""
        pins = [f"--host={name}={address}" for name, address in self.pins().items()]
        return [*pins, f"--ca-file={self.certificates.ca}"]

    def network(self, *allow):
        """The same as a policy's `network`, with rules."""
        return {"allow": list(allow), "hosts": self.pins(), "ca_file": str(self.certificates.ca)}

    def close(self):
        self.http.close()
        self.https.close()


def free_port():
    """Nothing but the test is in the namespace to take it."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture(scope="session")
def certificates():
    with tempfile.TemporaryDirectory(prefix="hutch-ca-") as name:
        yield Certificates.make(Path(name))


@pytest.fixture
def own_network():
    if not host.IS_ROOT:
        pytest.skip("a network namespace needs root; run `sudo ./dev test` to cover it")
    with network_namespace():
        yield


@pytest.fixture
def web(own_network, certificates):
    with contextlib.closing(Web(certificates)) as servers:
        yield servers
