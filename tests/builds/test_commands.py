"""RUN: its forms, its cache, and the policy that it runs under."""

import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import builds, ids, store
from support.builds import build, cached_steps, refusal, texts
from support.egress import network_namespace

FORMS = r"""FROM tiny
ARG argument=1
ENV variable=2
WORKDIR /out
RUN echo $argument $variable \
    $PWD > shell
RUN ["bash", "-c", "echo \"$0\" > exec", "$variable"]
RUN <<E
echo one > script
echo two >> script
E
RUN <<E
#!/bin/bash
echo ${BASH_VERSION:+bash} > interpreter
E
RUN cat <<A > first && cat <<'B' > second
$variable
A
$variable
B
RUN : > removed
SHELL ["/bin/bash", "-c"]
RUN echo {a,b} > chosen && rm removed
"""


@pytest.fixture
def tiny(hutch):
    return builds.add_base(hutch)


@pytest.mark.slow
@pytest.mark.boundary
def test_forms_and_the_same_file_from_windows(any_hutch):
    hutch = builds.add_base(any_hutch)
    first = build(hutch, FORMS)
    assert texts(hutch, "out") == {
        "shell": "1 2 /out\n",
        "exec": "$variable\n",
        "script": "one\ntwo\n",
        "interpreter": "bash\n",
        "first": "2\n",
        "second": "$variable\n",
        "chosen": "a b\n",
    }
    assert build(hutch, "\ufeff" + FORMS.replace("\n", "\r\n")).stdout == first.stdout
    for flags in (["--writable-root"], []):
        assert hutch("exec", "--image=built", *flags, "cat", "/out/chosen").stdout == "a b\n"


def test_users_and_owners(ids_hutch, root_hutch):
    hutch = builds.add_base(ids_hutch)
    dockerfile = "FROM tiny\nRUN : > /f && chown app:staff /f && chmod 2750 /f\n"
    if ids.has_range(hutch):
        dockerfile += "USER app\nRUN id -un > ~/me && ! (: > /etc/mine)"
    build(hutch, dockerfile)
    seen = store.mounted(hutch, "built")
    assert (seen["f"].owner, seen["f"].mode) == (ids.on_host(hutch, 1000, 50), 0o2750)
    added = set(seen) - set(store.mounted(hutch, "tiny"))
    assert added == ({"f", "home/app/me"} if ids.has_range(hutch) else {"f"})
    if ids.has_range(hutch):
        me = seen["home/app/me"]
        assert (me.data, me.owner) == (b"app\n", ids.on_host(hutch, 1000, 1001))


@pytest.mark.slow
@pytest.mark.boundary
def test_what_a_cached_command_depends_on(tiny):
    dockerfile = "FROM tiny\nRUN echo ran > /a\nARG v\nRUN echo $v$given > /b"

    def cached(*flags):
        return cached_steps(build(tiny, dockerfile, *flags))

    assert cached() == []
    assert cached("--timeout=99", "--memory=300") == [2, 4]
    assert cached("--build-arg=v=1") == [2]
    assert cached("--env=given=2") == []
    assert (tiny.state / "images/names/built/root/b").read_text() == "2\n"
    assert cached("--allow=example.test") == []
    assert cached() == [2, 4]
    assert tiny("store", "prune").returncode == 0
    assert cached() == []


@pytest.mark.slow
@pytest.mark.boundary
def test_mounts_leave_nothing_in_the_image(any_hutch):
    hutch = builds.add_base(any_hutch)
    dockerfile = """FROM tiny AS tools
        RUN mkdir /made && echo tool > /made/tool
        FROM tiny
        WORKDIR /out
        RUN --mount=type=cache,target=/share/cache --mount=source=lock,target=lock \\
            --mount=type=bind,from=tools,source=/made,target=/out/tools \\
            cat lock tools/tool > result && mkdir /share/cache/d && echo x >> lock
        """
    for contents in ("one ", "two "):
        hutch.write("context/lock", contents)
        build(hutch, dockerfile)
        assert texts(hutch, "out") == {"result": contents + "tool\n"}
    assert os.listdir(hutch.state / "images/names/built/root/usr/share") == []


def test_a_failure_names_its_line_and_keeps_the_earlier_steps(tiny):
    dockerfile = "FROM tiny\nRUN : > /a\n\nRUN printf 'said \\033[2J'; exit 3"
    for cached in ([], [2]):
        done = builds.attempt(tiny, dockerfile)
        assert (done.returncode, cached_steps(done)) == (3, cached)
        assert "\n  said \\x1b[2J\n" in done.stderr
        assert "context/Dockerfile: line 4: RUN ended with exit code 3" in done.stderr
    assert os.listdir(tiny.state / "images/names") == ["tiny"]
    assert len(os.listdir(tiny.state / "images/data")) == 1
    assert {record.get("who") for record in tiny.audit()} - {None} == {"build"}


def test_limits_hold(tiny):
    endless = "FROM tiny\nRUN while :; do :; done"
    assert "(timeout)" in refusal(tiny, endless, "--timeout=0.2", status=124)
    large = "FROM tiny\nRUN while cat /bin/bash && [ $((n += 1)) != 40 ]; do :; done > /large"
    done = builds.attempt(tiny, large, "--disk=8")
    assert done.returncode != 0, done.stderr
    assert "disk" in done.stderr.splitlines()[-1]


def test_an_interrupted_build_leaves_nothing(tiny):
    tiny.write("context/Dockerfile", "FROM tiny\nRUN : > /a; echo up; while :; do :; done")
    with tiny.start("image", "build", "--timeout=60", "-t", "built", "context") as process:
        assert b"  up\n" in iter(process.stderr.readline, b"")
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
    assert len(os.listdir(tiny.state / "images/data")) == len(store.layers(tiny)) == 1


def test_a_command_sees_nothing_of_the_host(any_hutch):
    hutch = builds.add_base(any_hutch)
    canary = hutch.write("shared/canary", "canary")
    dockerfile = f"FROM tiny\nARG KEY\nRUN mkdir /out; (echo $KEY; cat {canary}) > /out/seen; true"
    build(hutch, dockerfile, env={"KEY": "secret"})
    assert texts(hutch, "out") == {"seen": "\n"}
    mount = f"--mount={canary.parent}:{canary.parent}"
    build(hutch, dockerfile, "--build-arg=KEY", mount, env={"KEY": "secret"})
    assert texts(hutch, "out") == {"seen": "secret\ncanary"}


def answer_once(listener):
    with listener.accept()[0] as connection:
        connection.recv(4096)
        connection.sendall(b"HTTP/1.1 204 No Content\r\n\r\n")


def test_a_command_has_only_the_network_that_is_granted(root_hutch):
    hutch = builds.add_base(root_hutch)
    dockerfile = r"""FROM tiny
        SHELL ["bash", "-c"]
        RUN {} exec 3<>/dev/tcp/mirror.test/80 && \
            printf 'GET / HTTP/1.1\r\nHost: mirror.test\r\n\r\n' >&3; read -t 20 <&3; true"""
    with network_namespace(), socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        pin = f"--host=mirror.test:80=127.0.0.1:{listener.getsockname()[1]}"
        build(hutch, dockerfile.format(""))
        build(hutch, dockerfile.format("--network=none"), pin, "--allow=mirror.test")
        with pytest.raises(BlockingIOError):
            listener.accept()
        listener.settimeout(60)
        with ThreadPoolExecutor() as threads:
            answered = threads.submit(answer_once, listener)
            build(hutch, dockerfile.format(""), pin, "--allow=mirror.test")
            answered.result()
