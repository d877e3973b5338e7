"""A sandbox's ports on a server: by Host, by tunnel, and at an address of their own."""

import contextlib
import os
from urllib.parse import urlsplit

import pytest
from support import ports
from support.server import TOKEN, Client, Server

# It answers with the request as it arrived. After an upgrade it echoes.
WEB = """
import http.server, json
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if self.headers["Upgrade"]:
            self.wfile.write(b"HTTP/1.1 101 OK\\r\\nConnection: Upgrade\\r\\n"
                             b"Upgrade: websocket\\r\\n\\r\\nhi")
            while data := self.rfile.read1():
                self.wfile.write(data)
            return
        size = len(self.rfile.read(int(self.headers["Content-Length"] or 0)))
        self.send_response(200)
        self.send_header("Set-Cookie", "own=1")
        self.send_header("Set-Cookie", "wide=1; domain=localhost")
        self.end_headers()
        seen = {"path": self.path, "headers": dict(self.headers), "size": size}
        self.wfile.write(json.dumps(seen).encode())
    do_POST = do_GET
server = http.server.ThreadingHTTPServer(("127.0.0.1", 8000), Handler)
print("up", flush=True)
server.serve_forever()
"""
OTHER = "another-tenants-token"


class Site:
    def __init__(self, server, code=WEB):
        self.server, self.box = server, server.create()
        self.api = f"/v1/sandboxes/{self.box}"
        self.host = f"8000-{self.box}.localhost"
        server.request("POST", f"{self.api}/processes", {"code": code}).expect(201)
        output = server.request("GET", f"{self.api}/processes/1/output?wait=100").expect(200)
        assert output["stdout"].startswith("up"), output

    def open(self, status=201, **more):
        return self.server.request("POST", f"{self.api}/ports", {"port": 8000, **more}).expect(
            status
        )

    def get(self, path="/", token=None, body=None, **headers):
        headers = {"Host": self.host, **{k.replace("_", "-"): v for k, v in headers.items()}}
        return self.server.client(token).request("POST" if body else "GET", path, body, headers)


@pytest.fixture
def server(hutch, own_network):
    tokens = [{"name": "one", "token": TOKEN}, {"name": "two", "token": OTHER}]
    with Server(hutch, config={"tokens": tokens}) as running:
        yield running


def test_a_port_needs_opening_and_its_own_secret(server):
    site, neighbour = Site(server), Site(server)
    assert site.get(token=TOKEN).status == 403
    secret, others = site.open()["secret"], neighbour.open()["secret"]
    refusals = [
        site.get(),
        site.get(token=OTHER),
        site.get(Hutch_Secret=others),
        site.get(f"/?hutch_secret={others}"),
        site.get(Host="8000-nothing.localhost"),
    ]
    assert {(each.status, each.body) for each in refusals} == {(403, refusals[0].body)}
    assert site.get(Hutch_Secret=secret).status == site.get(token=TOKEN).status == 200
    assert "ports.public" in site.open(403, public=True)["detail"]
    server.request("DELETE", f"{site.api}/ports/8000").expect(204)
    assert site.get(Hutch_Secret=secret).status == 403


def test_the_page_sees_no_token_and_cannot_reach_the_api(server):
    site = Site(server)
    secret = site.open()["secret"]
    reply = site.get(
        f"/v1/sandboxes?a=1&hutch_secret={secret}",
        token=TOKEN,
        body=bytes(30 << 20),
        Cookie=f"mine=1; hutch_secret={secret}",
        Hutch_Secret=secret,
        X_API_Key=OTHER,
    )
    seen = reply.expect(200)
    assert (seen["path"], seen["size"]) == ("/v1/sandboxes?a=1", 30 << 20)
    assert seen["headers"]["Cookie"] == "mine=1"
    assert not any(each.encode() in reply.body for each in (TOKEN, OTHER, secret))
    assert reply.headers.get_all("Set-Cookie") == ["own=1"]
    own = site.get(token="the-apps-own", Hutch_Secret=secret).json
    assert own["headers"]["Authorization"] == "Bearer the-apps-own"
    from_page = {"Origin": f"http://{site.host}"}
    assert server.request("GET", "/v1/sandboxes", headers=from_page).status == 403


def test_a_browser_trades_the_secret_for_a_cookie_that_other_pages_cannot_use(server):
    site = Site(server)
    url = urlsplit(site.open()["url"])
    assert url.hostname == site.host
    first = site.get(f"//elsewhere.test/?{url.query}", Accept="text/html")
    assert (first.status, first.headers["Location"]) == (307, "/elsewhere.test/")
    cookie = first.headers["Set-Cookie"].partition(";")[0]
    assert site.get(Cookie=cookie, Origin=f"http://{site.host}").status == 200
    assert site.get(Cookie=cookie, Origin="http://8000-other.localhost").status == 403
    assert site.get(Cookie=cookie, Sec_Fetch_Site="same-site").status == 403


def test_a_websocket(server):
    site = Site(server)
    secret = site.open()["secret"]
    head = f"GET /?hutch_secret={secret} HTTP/1.1\r\nHost: {site.host}\r\n"
    with server.connect() as connection, connection.makefile("rb") as answer:
        connection.sendall(f"{head}Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n".encode())
        lines = list(iter(answer.readline, b"\r\n"))
        assert b" 101 " in lines[0] and b"Upgrade: websocket\r\n" in lines
        connection.sendall(b"\0\xff")
        assert answer.read(4) == b"hi\0\xff"
        server.request("DELETE", site.api).expect(204)
        assert answer.read() == b""


def test_what_is_not_http_is_a_bad_gateway(server):
    site = Site(server, ports.ECHO)
    site.open()
    assert "port 8000" in site.get(token=TOKEN).expect(502)["detail"]


def test_a_body_for_a_request_that_is_not_carried(server):
    site = Site(server)
    secret = site.open()["secret"]
    head = f"POST / HTTP/1.1\r\nHost: {site.host}\r\nHutch-Secret: {secret}\r\n"
    head += "Content-Length: 9\r\n\r\nx"
    with contextlib.ExitStack() as stack:
        for _ in range(257):
            connection = stack.enter_context(server.connect())
            connection.sendall(head.encode())
        assert b"HTTP/1.1 429" in connection.recv(99)
    assert server.request("GET", site.api).status == 200


def test_forward(hutch, server):
    site, data = Site(server, ports.ECHO), os.urandom(5 << 20)
    with hutch.start("sandbox", "forward", site.box, "9000:8000", env=server.env) as process:
        assert process.stdout.readline() == b"forwarding 127.0.0.1:9000\n"
        assert [ports.echoed(("127.0.0.1", 9000), each) for each in (data, b"")] == [data, b""]
        process.terminate()
    assert server.client(OTHER).request("GET", f"{site.api}/ports/8000/tunnel").status == 404


def test_the_operator_allows_public_ports_and_names_the_domain(hutch, own_network):
    settings = {"public": True, "domain": "apps.test", "https": True}
    with Server(hutch, config={"ports": settings}) as server:
        site = Site(server)
        assert site.open()["address"] is None and site.get().status == 403
        opened = site.open(public=True)
        assert opened["url"] == f"https://8000-{site.box}.apps.test/"
        assert site.get(Host=f"8000-{site.box}.apps.test").status == 200
        assert opened["address"].startswith("127.0.0.1:")
        assert Client(f"http://{opened['address']}", None).request("GET", "/").json
