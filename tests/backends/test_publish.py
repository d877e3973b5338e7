"""`--publish`."""

import os
import socket

import pytest
from support import ports
from support.egress import free_port


def test_any_tcp_is_carried_and_only_to_what_was_published(box):
    port, data = free_port(), os.urandom(3 << 20)
    code = "import socket; print(*(name for _, name in socket.if_nameindex()))" + ports.ECHO
    with box.start("run", "--timeout=170", f"--publish={port}:8000", "-c", code) as process:
        try:
            assert process.stdout.readline().split() == [b"lo"]
            assert process.stdout.readline() == b"up\n"
            assert ports.echoed(("127.0.0.1", port), data) == data
            with pytest.raises(ConnectionRefusedError):
                socket.create_connection(("127.0.0.2", port))
        finally:
            process.terminate()
    [record] = [each for each in box.hutch.audit() if each["type"] == "port"]
    assert (record["port"], record["address"]) == (8000, f"127.0.0.1:{port}")


def test_a_port_that_is_taken_stops_the_run(hutch, own_network):
    with socket.create_server(("127.0.0.1", 8000)):
        result = hutch.python("print('ran')", "--publish=8000")
    assert result["stdout"] == "" and "port 8000: Address already in use" in result["hint"]


def test_nothing_listens_inside(hutch, own_network):
    code = "import time; print('up', flush=True); time.sleep(300)"
    with hutch.start("run", "--publish=127.0.0.2:80:8000", "-c", code) as process:
        process.stdout.readline()
        with socket.create_connection(("127.0.0.2", 80), timeout=60) as connection:
            assert connection.recv(1) == b""
        process.terminate()


@pytest.mark.parametrize("given", ["0", "65536", "a:b", "example.com:1:2", "1:2:3:4", ""])
def test_bad_values(hutch, given):
    done = hutch("run", f"--publish={given}", "-c", "1")
    assert done.returncode == 125 and "publish" in done.stderr


def test_wasm_has_no_sockets(wasm):
    done = wasm("exec", "--backend=wasm", "--publish=8000", "--", "a.wasm")
    assert done.returncode == 125 and "publish" in done.stderr
