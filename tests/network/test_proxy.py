"""The explicit proxy, an upstream proxy, and the proxy as a process."""

import http.server
import os
import select
import signal
import socket
import threading
from pathlib import Path

import pytest
from support import egress, host, net
from support.net import KEY, WITH_KEY, status

VIA = "-x http://host-proxy:9090"


def test_the_explicit_proxy(hutch, web):
    def forward(to, path="/"):
        return status(f"http://host-proxy:9090{path}", f"-H 'X-Forward-To: {to}'")

    def connect(name):
        return status(f"https://{name}/", VIA).replace("http_code", "http_connect")

    expected = {
        status("https://other.test/tunnel", VIA): "200",
        status("https://api.test/decrypted", VIA): "200",
        status("http://other.test/absolute", VIA): "200",
        status("http://other.test/through", f"-p {VIA}"): "200",
        forward("https://api.test/whole?q=1"): "200",
        forward("api.test", "/path"): "200",
        status("http://host-proxy:9090/"): "400",
        forward("ftp://api.test/"): "400",
        forward("https://index.test/"): "403",
        status("http://index.test/", VIA): "403",
        connect("index.test"): "403",
        forward("https://down.test/"): "502",
        connect("down.test"): "502",
        status("https://index.test/", f"{VIA} --connect-to ::other.test:"): "000",
    }
    result = net.bash(
        hutch,
        "".join(expected),
        *[*web.flags(), *WITH_KEY, "--allow=other.test"],
        *net.tcp_flags(egress.free_port(), "down.test:443"),
    )
    assert result["stdout"].split() == list(expected.values())
    assert [(seen.path, bool(seen.headers["Authorization"])) for seen in web.seen] == [
        ("/tunnel", False),
        ("/decrypted", True),
        ("/absolute", False),
        ("/through", False),
        ("/whole?q=1", True),
        ("/path", True),
    ]
    assert web.seen[4].headers["Host"] == "api.test" and not web.seen[4].headers["X-Forward-To"]
    assert "index.test:443" in net.denied(result)


def test_an_upstream_proxy(hutch, web):
    heads = []

    def serve(client):
        head = b""
        while not head.endswith(b"\r\n\r\n") and (byte := client.recv(1)):
            head += byte
        heads.append(head.decode())
        if b"blocked.test" in head or not head.startswith(b"CONNECT"):
            client.sendall(b"HTTP/1.1 418 No\r\nContent-Length: 0\r\n\r\n")
            return
        with socket.create_connection(("127.0.0.1", web.https.port)) as server:
            client.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
            other = {client: server, server: client}
            while piece := (ready := select.select(other, [], [])[0][0]).recv(65536):
                other[ready].sendall(piece)

    urls = ["https://api.test/", "https://other.test/", "http://other.test/a"]
    urls += ["https://blocked.test/", "https://unresolved.example/"]
    with net.tcp_server(serve) as port:
        lines = net.shell(
            hutch,
            "".join(map(status, urls)),
            *[*WITH_KEY, "--allow=*.test", "--allow=*", f"--ca-file={web.certificates.ca}"],
            f"--proxy=http://ann:p%40ssword@localhost:{port}",
        )
    assert lines == ["200", "200", "418", "000", "000"]
    assert [head.split(" HTTP/")[0] for head in heads] == [
        "CONNECT api.test:443",
        "CONNECT other.test:443",
        "GET http://other.test/a",
        "CONNECT blocked.test:443",
    ]
    assert all("Proxy-Authorization: Basic YW5uOnBAc3N3b3Jk" in head for head in heads)
    assert web.seen[0].headers["Authorization"] == f"Bearer {KEY}"
    log = (hutch.state / "audit.jsonl").read_text()
    assert "ssword" not in log and "through network.proxy: it answered 418" in log


def test_a_run_starts_no_proxy_until_it_connects(hutch, web):
    code = "echo ready; read; curl -s http://api.test; read"
    with net.talking(hutch, code, *web.flags(), "--allow=api.test") as process:
        assert process.stdout.readline() == "ready\n" and net.proxy_of(process) is None
        print(file=process.stdin, flush=True)
        assert process.stdout.readline() == "hello\n" and net.proxy_of(process)


def test_the_proxy_is_confined_and_ends_with_hutch(release_hutch, web):
    code = "curl -s https://api.test; read"
    with net.talking(release_hutch, code, *web.flags(), *WITH_KEY) as process:
        assert process.stdout.readline() == "hello\n"
        folder = Path(f"/proc/{net.proxy_of(process)}")
        facts = dict(line.split(":", 1) for line in (folder / "status").read_text().splitlines())
        seen = [facts[name].split()[0] for name in ("Uid", "Seccomp", "NoNewPrivs", "CapEff")]
        assert seen == ["65534", "2", "1", "0" * 16]
        assert (folder / "environ").read_bytes() == b""
        process.kill()
        assert process.stderr.read() == ""
    host.wait_until(lambda: not net.is_running(int(folder.name)))


def test_trust_survives_the_death_of_the_proxy(hutch, web):
    code = "curl -sS https://api.test; read; curl -sS https://api.test"
    with net.talking(hutch, code, *web.flags(), *WITH_KEY) as process:
        assert process.stdout.readline() == "hello\n"
        os.kill(net.proxy_of(process), signal.SIGKILL)
        host.wait_until(lambda: net.records(hutch, "proxy_lost"))
        assert process.communicate("\n") == ("hello\n", "")
    assert web.seen[1].headers["Authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize("stand_in, cause", [(None, "is missing"), ("/bin/false", "(status 1)")])
def test_without_a_working_proxy_the_code_does_not_start(hutch, stand_in, cause):
    folder = hutch.mkdir("bin")
    for name in ("hutch", "hutch-init"):
        hutch.write(folder / name, (hutch.program.parent / name).read_bytes(), mode=0o755)
    if stand_in:
        (folder / "hutch-proxy").symlink_to(stand_in)
    hutch.program = folder / "hutch"
    result = hutch.python("print(1)", *WITH_KEY)
    assert (result["status"], result["stdout"]) == ("sandbox_error", "")
    assert "hutch-proxy" in result["hint"] and cause in result["hint"]


def test_the_upstream_proxys_login_is_masked_when_it_repeats_a_request(hutch, web):
    def serve(client):
        head = client.recv(65536)
        client.sendall(b"HTTP/1.1 503 No\r\nContent-Length: %d\r\n\r\n%s" % (len(head), head))

    with net.tcp_server(serve) as port:
        flags = ["--allow=api.test", f"--proxy=http://ann:password@127.0.0.1:{port}"]
        lines = net.shell(hutch, "curl -s http://api.test/", *flags)
    assert "Proxy-Authorization: Basic " + "*" * 16 in lines


def test_the_body_of_a_get_cannot_become_a_request(hutch, web):
    served, over = [], threading.Event()

    class IgnoresBodies(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            served.append(self.path)
            self.send_response(204)
            self.end_headers()

    def serve(client):
        try:
            IgnoresBodies(client, ("test", 0), None)
        finally:
            over.set()

    ask = r"""curl -s -X GET http://api.test/open -d $'GET /shut HTTP/1.1\r\nHost: a\r\n\r\n'"""
    rules = net.policy(hutch, network={"allow": [{"host": "api.test", "paths": ["/open"]}]})
    with net.tcp_server(serve) as port:
        net.shell(hutch, ask, *rules, f"--host=api.test:80=127.0.0.1:{port}")
        assert over.wait(60)
    assert served == ["/open"]


@pytest.mark.slow
@pytest.mark.boundary
def test_a_proxy_that_never_ends_is_killed(hutch, web):
    folder = hutch.mkdir("bin")
    for name in ("hutch", "hutch-init"):
        hutch.write(folder / name, (hutch.program.parent / name).read_bytes(), mode=0o755)
    hutch.write(folder / "hutch-proxy", "#!/bin/bash\nexec -a hutch-proxy sleep 100", mode=0o755)
    hutch.program = folder / "hutch"
    with net.talking(hutch, "curl -s http://api.test & read", "--allow=api.test") as process:
        proxy = host.wait_until(lambda: net.proxy_of(process))
        print(file=process.stdin, flush=True)
        process.wait(60)
    assert not net.is_running(proxy)
