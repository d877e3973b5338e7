"""A failure that the sandbox caused names the cause and the setting. The code's own gets none."""

import pytest

CONNECT = "import socket; socket.create_connection(('api.test', {}))"


@pytest.mark.parametrize(
    ("language", "code", "words"),
    [
        ("bash", "mkdir /usr/x", ["read-only", "/workspace", ":rw in "]),
        ("python", "open('/etc/x', 'w')", ["read-only", ":rw in "]),
        ("bash", "apt install -y sl", ["system's packages", "--image"]),
        ("bash", "dpkg -i x.deb", ["system's packages", "--image"]),
        ("bash", "sudo apt-get install sl", ["cannot become root", "--image"]),
        ("python", "import ctypes; ctypes.string_at(0)", ["SIGSEGV", "crash in the program"]),
        ("python", "import os; os.abort()", ["SIGABRT"]),
        ("python", "import os; os.kill(os.getpid(), 9)", ["SIGKILL", "no limit"]),
        ("bash", "sh -c 'kill -FPE $$'; (exit $?)", ["SIGFPE"]),
    ],
)
def test_a_cause_is_named(run, language, code, words):
    result = run(code, language=language)
    assert result["status"] == "error"
    assert all(word in result["hint"] for word in words), result["hint"]


def test_a_read_only_mount_is_told_from_the_root(run, hutch):
    mount = f"--mount={hutch.mkdir('data')}:/data"
    assert "`/data` is mounted read-only" in run("touch x", mount, "--cwd=/data")["hint"]
    assert "/data" not in run("touch /usr/x", mount, "--cwd=/data")["hint"]
    assert run("touch /data/x", f"{mount}:rw")["hint"] is None


@pytest.mark.parametrize(
    "code",
    ["(exit 139)", "echo 'E: no good' >&2; false", "touch /usr/x; true", "yes | head -1; false"],
)
def test_the_codes_own_failure_gets_no_hint(run, code):
    assert run(code)["hint"] is None


def test_an_allowed_name_on_an_unlisted_port(run, web):
    flags = [*web.flags(), "--allow=api.test"]
    assert "--allow api.test:8443" in run("curl -sS https://api.test:8443/", *flags)["hint"]
    assert "--allow api.test:PORT" in run(CONNECT.format(8443), *flags, language="python")["hint"]
    assert run("curl -sS https://api.test:8443/", *flags, "--allow=api.test:8443")["hint"] is None


def test_the_rules_are_not_blamed_for_a_server_of_the_codes_own(run, web):
    code = "curl -sS https://api.test/; curl -sS http://localhost:9/"
    result = run(code, *web.flags(), "--allow=api.test")
    assert result["status"] == "error" and result["hint"] is None


def test_a_hang_at_the_process_limit_names_that_before_the_time(run):
    code = """import threading, time
for _ in range(40):
    try: threading.Thread(target=time.sleep, args=(60,), daemon=True).start()
    except RuntimeError: pass
time.sleep(60)"""
    result = run(code, "--processes=16", "--timeout=4", language="python")
    assert result["status"] == "timeout"
    assert result["hint"].index("--processes") < result["hint"].index("--timeout")
