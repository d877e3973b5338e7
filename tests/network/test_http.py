"""What the proxy makes of unusual HTTP. As a control, curl fetches replies directly."""

import contextlib
import subprocess

import pytest
from support import net
from support.net import KEY

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
SIZED = b"Content-Length: 5\r\n\r\nhello"
MENDED = {
    "repeated-length": OK + b"Content-Length: 5\r\n" + SIZED,
    "listed-length": OK + b"Content-Length: 5, 5\r\n\r\nhello",
    "bare-lf": b"HTTP/1.1 200 OK\nContent-Length: 5\n\nhello",
    "bare-lf-chunks": CHUNKED + b"5\nhello\n0\n\n",
    "padded-size": CHUNKED + b"2  \r\nhe\r\n003\t ;a=b\r\nllo\r\n0 \r\n\r\n",
    "folded": OK + b"X-Long: a\r\n  b\r\n" + SIZED,
    "blank-before-colon": OK + b"X-Name : a\r\n" + SIZED,
    "no-reason": b"HTTP/1.1 200\r\n" + SIZED,
    "identity": OK + b"Transfer-Encoding: identity\r\nConnection: close\r\n\r\nhello",
    "empty-encoding": OK + b"Content-Encoding:\r\n" + SIZED,
    "identity-twice": OK + b"Content-Encoding: identity\r\n" * 2 + SIZED,
}
REFUSED = {
    "two-lengths": OK + b"Content-Length: 4\r\n" + SIZED,
    "two-listed-lengths": OK + b"Content-Length: 5, 4\r\n\r\nhello",
    "length-and-chunks": OK + b"Transfer-Encoding: chunked\r\n" + SIZED,
    "padded-length": OK + b"Content-Length : 5\r\n\r\nhello",
    "bare-cr": OK + b"A: b\rC: d\r\n" + SIZED,
    "compressed-second": OK + b"Content-Encoding:\r\nContent-Encoding: gzip\r\n" + SIZED,
    "not-http": b"\x15\x03\x01",
}


@contextlib.contextmanager
def raw_server(replies):
    """Answers /NAME with those bytes. Yields hutch's flags, the port, and the requests received."""
    requests = []

    def serve(client):
        with client.makefile("rb") as lines:
            while head := b"".join(iter(lambda: lines.readline().lstrip(b"\r\n"), b"")):
                if b"chunked" in head:
                    head += b"".join(iter(lambda: lines.readline().lstrip(b"\r\n"), b""))
                requests.append(head.decode())
                client.sendall(reply := replies[head.split()[1][1:].decode()])
                if b"Connection: close" in reply:
                    return

    with net.tcp_server(serve) as port:
        flags = [f"--host=api.test:80=127.0.0.1:{port}", "--credential=api.test=env:KEY,plaintext"]
        yield flags, port, requests


def test_a_reply_that_curl_accepts_reaches_the_sandbox(hutch, web):
    def fetch_all(host):
        return f'for n in {" ".join(MENDED)}; do curl -sm 20 {host}/$n; echo " $n $?"; done'

    with raw_server(MENDED) as (flags, port, _):
        direct = ["bash", "-c", fetch_all(f"--noproxy '*' 127.0.0.1:{port}")]
        outside = subprocess.check_output(direct, text=True).splitlines()
        inside = net.shell(hutch, fetch_all("api.test"), *flags)
    assert inside == outside == [f"hello {name} 0" for name in MENDED]


def test_a_reply_with_two_readings_is_a_502_on_new_and_kept_connections(hutch, web):
    status = "curl -s -w '%{http_code} ' -o /dev/null"
    code = f"""for n in {" ".join(REFUSED)}; do
        {status} api.test/$n; {status} api.test/good -o /dev/null api.test/$n; echo $n; done"""
    with raw_server({**REFUSED, "good": OK + SIZED}) as (flags, _, _):
        assert net.shell(hutch, code, *flags) == [f"502 200 502 {name}" for name in REFUSED]


@pytest.mark.parametrize("rest", [b"1 1\r\na\r\n0\r\n\r\n", b"1\r\nab\r\n0\r\n\r\n"])
def test_a_body_that_breaks_off_fails_the_client_and_is_audited(hutch, web, rest):
    with raw_server({"": CHUNKED + b"1\r\na\r\n" + rest}) as (flags, _, _):
        assert net.shell(hutch, "curl -so /dev/null api.test; echo $?", *flags) == ["18"]
    assert "cut short: malformed HTTP" in net.records(hutch)[-1]["reason"]


def test_any_method_in_capitals_is_judged_and_sent(hutch, web):
    methods = {"QUERY": 200, "LIST": 200, "VERSION-CONTROL": 200, "BREW": 403, "list": 400}
    methods |= {"TRACE": 403, "TRACK": 403}
    allowed = ["QUERY", "LIST", "VERSION-CONTROL", "TRACE", "TRACK"]
    rules = net.policy(hutch, network={"allow": [{"host": "api.test", "methods": allowed}]})
    code = "".join(net.status("http://api.test/", f"-X {method}") for method in methods)
    with raw_server({"": OK + SIZED}) as (flags, _, requests):
        assert net.shell(hutch, code, *rules, *flags) == list(map(str, methods.values()))
    assert [request.split()[0] for request in requests] == allowed[:3]


def test_a_replys_trailers_arrive_masked(hutch, web):
    reply = OK + b"Trailer: X-Sum\r\nTransfer-Encoding: chunked\r\n\r\n"
    reply += b"6\r\nhello\n\r\n0\r\nX-Sum: 42\r\nX-Echo: %s\r\n\r\n" % KEY.encode()
    with raw_server({"": reply}) as (flags, _, requests):
        lines = net.shell(hutch, "curl -s -H 'TE: trailers' -D - api.test", *flags)
    assert {"Trailer: X-Sum", "hello", "X-Sum: 42", "X-Echo: " + "*" * len(KEY)} <= set(lines)
    assert "TE: trailers\r\n" in requests[0]


def test_a_requests_trailers_arrive_without_what_the_proxy_judges(hutch, web):
    request = (
        "POST / HTTP/1.1\r\nHost: api.test\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n"
    )
    request += "Host: other.test\r\nX-Sum: 42\r\nAuthorization: own\r\nX_HTTP_Method: PUT\r\n\r\n"
    code = f"""import socket
with socket.create_connection(("api.test", 80)) as server:
    server.sendall({request.encode()!r})
    print(server.recv(12).decode())"""
    with raw_server({"": OK + SIZED}) as (flags, _, requests):
        assert net.python(hutch, code, *flags) == ["HTTP/1.1 200"]
    assert requests[0].endswith("1\r\na\r\n0\r\nX-Sum: 42\r\n")
