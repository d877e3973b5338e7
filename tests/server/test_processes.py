"""Background processes, over HTTP and from the command line."""

import hashlib
import os
import signal
import socket
import struct
import subprocess
import termios
import time

import pytest
from support import host
from support.server import TOKEN, Server, events, finish
from support.terminal import Terminal


class Processes:
    def __init__(self, server, **options):
        self.server, self.box = server, server.create(**options)
        self.path = f"/v1/sandboxes/{self.box}/processes"

    def __call__(self, method, rest="", body=None, status=200):
        return self.server.request(method, self.path + rest, body).expect(status)

    def start(self, script, **more):
        return "/" + self("POST", "", {"command": ["bash", "-c", script], **more}, 201)["id"]

    def wait(self, process):
        return self("GET", f"{process}?wait=100")["result"]

    def set_ttl(self, ttl_s):
        """A short one is set once a call holds the sandbox, so that it cannot run out before."""
        self.server.request("PATCH", f"/v1/sandboxes/{self.box}", {"ttl_s": ttl_s}).expect(200)

    def wait_for_output(self, process, text):
        host.wait_until(lambda: text in self("GET", f"{process}/output")["stdout"])


@pytest.fixture
def processes(server):
    made = Processes(server)
    yield made
    server.request("DELETE", f"/v1/sandboxes/{made.box}")


@pytest.fixture
def cli(hutch, server, processes):
    def run(command, *args, status=0, **options):
        done = hutch("sandbox", command, processes.box, *args, env=server.env, **options)
        assert done.returncode == status, done.stderr
        return done.stdout

    return run


def test_output_is_read_from_an_offset(processes):
    process = processes.start("echo one; read x; echo $x; printf '\\377' >&2; exit 3")
    first = processes("GET", f"{process}/output?wait=100")
    assert first == {"stdout": "one\n", "stderr": "", "next": 4, "dropped": 0, "running": True}
    assert [each["running"] for each in processes("GET")["processes"]] == [True]
    processes("POST", f"{process}/input", b"two\n", 204)
    result = processes.wait(process)
    assert (result["exit_code"], result["stdout"]) == (3, "one\ntwo\n")
    rest = processes("GET", f"{process}/output?from=4")
    assert (rest["stdout"], rest["stderr_base64"], rest["running"]) == ("two\n", "/w==", False)
    processes("POST", f"{process}/input", b"late", 409)


def test_old_output_is_dropped_and_counted(processes):
    process = processes.start("head -c 5000000 /dev/zero | tr '\\0' x; echo end")
    result, output = processes.wait(process), processes("GET", f"{process}/output")
    assert len(output["stdout"]) == 1 << 20 and output["stdout"].endswith("xend\n")
    assert output["dropped"] == result["stdout_dropped"] == 5_000_004 - (1 << 20)


def test_one_who_follows_misses_nothing(processes, server):
    body = {"command": ["seq", "1000000"]}
    connection = server.send("POST", processes.path, body, {"Accept": "text/event-stream"})
    response = connection.getresponse()
    time.sleep(0.5)
    seen = list(events(response))
    connection.close()
    assert (seen[0][0], seen[-1][0], seen[-1][1]["status"]) == ("process", "result", "success")
    printed = "".join(data["text"] for name, data in seen if name == "stdout")
    assert printed == "".join(f"{n}\n" for n in range(1, 1_000_001))


def test_input_is_larger_than_any_body(processes):
    data, process = os.urandom(1 << 20) * 80, processes.start("sha256sum")
    processes("POST", f"{process}/input?close=true", data, 204)
    assert processes.wait(process)["stdout"].split()[0] == hashlib.sha256(data).hexdigest()


def test_signals_and_killing(processes, server):
    def pgrep():
        return server.run(sandbox=processes.box, command=["pgrep", "sleep"])["exit_code"]

    process = processes.start(
        "trap 'echo caught' USR1; sleep 4321 & echo up; while :; do wait; done"
    )
    processes.wait_for_output(process, "up")
    processes("POST", f"{process}/signal", {"signal": "SIGWINCH"}, 204)
    assert processes("GET", f"{process}?wait=0.1")["running"]
    host.wait_until(lambda: pgrep() == 0)
    assert not processes("DELETE", process)["running"]
    host.wait_until(lambda: pgrep() == 1)
    other = processes.start("exec sleep 300")
    processes("POST", f"{other}/signal", {"signal": 15}, 204)
    assert processes.wait(other)["signal"] == 15


def test_only_a_timeout_that_is_asked_for_applies(server):
    processes = Processes(server, policy={"timeout_s": 0.5})
    untimed = processes.start("sleep 1")
    timed = processes.start("sleep 300", policy={"timeout_s": 0.2})
    assert [processes.wait(each)["status"] for each in (untimed, timed)] == ["success", "timeout"]


def test_a_process_does_not_keep_its_sandbox_and_the_expiry_is_explained(server):
    processes = Processes(server)
    process = processes.start("sleep 300")
    waiting = server.send("GET", f"{processes.path}{process}?wait=3")
    processes.set_ttl(2)
    assert finish(waiting).expect(200)["running"]
    listed = lambda: server.request("GET", "/v1/sandboxes").body.decode()  # noqa: E731
    host.wait_until(lambda: processes.box not in listed())
    assert "background" in processes("GET", process, status=404)["detail"]


def test_input_that_is_abandoned_does_not_keep_the_sandbox(server):
    processes = Processes(server)
    path = f"{processes.path}{processes.start('sleep 300')}/input"
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n"
    with server.connect() as connection:
        connection.sendall(f"{head}Content-Length: 99999999\r\n\r\n".encode())
        processes.set_ttl(1)
        connection.settimeout(1.5)
        with pytest.raises(TimeoutError):
            connection.sendall(bytes(90 << 20))
        assert processes("GET")["processes"]
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    host.wait_until(
        lambda: processes.box.encode() not in server.request("GET", "/v1/sandboxes").body
    )


def test_only_so_many_wait_for_one_process(processes, server):
    path = f"{processes.path}{processes.start('sleep 300')}?wait="
    waiting = [server.send("GET", f"{path}100") for _ in range(32)]
    host.wait_until(lambda: server.request("GET", f"{path}0.01").status == 429)
    for connection in waiting:
        connection.close()


@pytest.mark.parametrize(
    ("method", "rest", "body", "status", "cause"),
    [
        ("GET", "/9", None, 404, "no process"),
        ("GET", "/1?wait=-1", None, 400, "wait"),
        ("GET", "/1/output?from=99", None, 400, "from"),
        ("POST", "/1/signal", {"signal": "NOPE"}, 400, "signal"),
        ("POST", "/1/resize", {"rows": 1, "columns": 1}, 400, "terminal"),
        ("POST", "/1/input?close=maybe", b"", 400, "close"),
        ("POST", "", {"command": ["true"], "terminal": {"rows": 0}}, 400, "rows"),
        ("POST", "", {"command": ["true"], "policy": {"memory_mb": 64}}, 400, "memory_mb"),
    ],
)
def test_refusals(processes, method, rest, body, status, cause):
    processes.start("sleep 300")
    assert cause in processes(method, rest, body, status)["detail"]


def test_each_is_audited(hutch):
    with Server(hutch) as server:
        processes = Processes(server)
        processes.wait(processes.start("echo marker"))
    assert any("echo marker" in record.get("command", []) for record in hutch.audit())


def test_the_command_line(cli):
    process = cli("exec", "-d", "--", "sh", "-c", "echo up; read x; echo $x; exit 4").strip()
    host.wait_until(lambda: cli("logs", process) == "up\n")
    assert "running" in cli("ps")
    assert cli("attach", process, input="down\n", status=4) == "up\ndown\n"
    assert cli("logs", "-f", process, status=4) == "up\ndown\n"
    other = cli("exec", "-d", "--", "sleep", "300").strip()
    cli("kill", other)
    assert "running" not in cli("ps")
    cli("exec", "-d", "--", "no-such-program", status=127)
    assert cli("exec", "-i", "--", "wc", "-c", input="x" * 30_000_000) == "30000000\n"


def test_a_terminal(hutch, server, processes):
    words = ["sandbox", "exec", processes.box, "-t", "--", "bash", "--norc"]
    with Terminal(hutch, *words, env=server.env) as terminal:
        terminal.type("stty size\n")
        terminal.expect("30 100")
        termios.tcsetwinsize(terminal.master, (40, 120))
        terminal.type("until stty size | grep 120; do sleep 0.1; done; ")
        # The job itself answers, so that it is in the foreground by then.
        terminal.type("sh -c 'echo $((6 * 7)); exec sleep 300'\n")
        terminal.expect("42")
        terminal.type("\x03")
        terminal.type("exit 5\n")
        assert terminal.process.wait(60) == 5
        assert termios.tcgetattr(terminal.slave) == terminal.before


def test_leaving_a_terminal_that_was_attached_to(hutch, server, processes, cli):
    process = cli("exec", "-dt", "--", "bash", "--norc").strip()
    with Terminal(hutch, "sandbox", "attach", processes.box, process, env=server.env) as terminal:
        terminal.type("echo $((6 * 7))\n")
        terminal.expect("42")
        terminal.type("\x1d")
        assert terminal.process.wait(60) == 0
        assert termios.tcgetattr(terminal.slave) == terminal.before
    assert "running" in cli("ps")


def test_a_killed_client_takes_its_command_along(hutch, server, processes, cli):
    words = ["sandbox", "exec", processes.box, "-i", "--", "sh", "-c", "echo up; sleep 300"]
    with hutch.start(*words, env=server.env, stdin=subprocess.PIPE) as client:
        assert client.stdout.readline() == b"up\n"
        client.send_signal(signal.SIGKILL)
    host.wait_until(lambda: "running" not in cli("ps"))
