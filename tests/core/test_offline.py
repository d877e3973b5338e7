"""With no network allowed, there is loopback and nothing else."""

import subprocess

from support import host
from support.hutch import output_of

LOOKUP = """
import socket
for flags in (0, socket.AI_ADDRCONFIG):
    for family in (socket.AF_UNSPEC, socket.AF_INET):
        try:
            socket.getaddrinfo("canary.example", 80, family, flags=flags)
        except socket.gaierror as error:
            print(error.errno == socket.EAI_AGAIN)
"""

# Runs in a network namespace of its own, where it stands for a service of the host's.
HOST_SERVICE = """
import os, socket, subprocess, sys
subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
tcp, abstract = socket.create_server(("127.0.0.1", 8000)), socket.socket(socket.AF_UNIX)
abstract.bind("\\0canary")
abstract.listen()
probe = '''
import socket
print(socket.socket().connect_ex(("127.0.0.1", 8000)) == 0,
      socket.socket(socket.AF_UNIX).connect_ex("\\\\0canary") == 0)
'''
subprocess.run([sys.executable, "-c", probe])
subprocess.run([sys.argv[1], "run", "-c", probe])
"""


def test_a_lookup_fails_with_eai_again_and_is_listed(any_hutch):
    result = any_hutch.python(LOOKUP)
    assert output_of(result).split() == ["True"] * 4
    assert result["denials"] == [{"kind": "network", "target": "canary.example"}]
    assert "network" in result["hint"] or "--allow" in result["hint"]


def test_denials_are_capped(hutch):
    result = hutch.bash("getent hosts n{1..120}.example; true")
    assert (result["status"], len(result["denials"])) == ("success", 100)


def test_loopback_is_the_only_interface(any_hutch):
    code = (
        "import socket; print(socket.if_nameindex()[0][1]); print(open('/proc/net/route').read())"
    )
    lines = output_of(any_hutch.python(code)).strip().splitlines()
    assert lines[0] == "lo"
    assert len(lines) == 2, "there is a route"


def test_the_hosts_listeners_are_out_of_reach(hutch):
    unshare = ["unshare", "--net"] + ([] if host.IS_ROOT else ["--map-root-user"])
    argv = [*unshare, "/usr/bin/python3", "-c", HOST_SERVICE, hutch.program]
    assert subprocess.check_output(argv, text=True, **hutch.options()) == "True True\nFalse False\n"


def test_a_server_and_its_client_work_inside(any_hutch):
    code = """
import http.server, threading, urllib.request
server = http.server.HTTPServer(("", 80), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(urllib.request.urlopen("http://localhost/").status)
"""
    result = any_hutch.python(code)
    assert (output_of(result), result["denials"]) == ("200\n", [])
