"""Long-lived sandboxes and pools behave the same on every backend."""

import os

from support import host
from support.hutch import output_of
from support.server import Server
from support.snapshots import Box


def test_a_long_lived_sandbox(box):
    data = os.urandom(1 << 20)
    with Server(box.hutch, config={"policy": box.policy, "pools": []}) as server:
        sandbox = server.create()
        files = f"/v1/sandboxes/{sandbox}/files"

        def run(code, **more):
            return server.run(code, sandbox, **more)

        def shell(line):
            return output_of(run(None, command=["bash", "-c", line]))

        assert server.request("PUT", f"{files}/in/data", data).status < 300
        assert shell("cp in/data copy; sleep 300 >/dev/null 2>&1 & echo $! >pid") == ""
        assert server.request("GET", f"{files}/copy").body == data
        assert output_of(run("x = 6")) == ""
        assert run("import time; time.sleep(300)", policy={"timeout_s": 1})["status"] == "timeout"
        result = run("print(x * 7)")
        assert (output_of(result), result["state_lost"]) == ("42\n", False)
        assert result["isolation"]["backend"] == box.policy["backend"]
        assert shell("kill -0 $(<pid) && echo lives") == "lives\n"
        assert server.request("DELETE", f"{files}/in").status < 300
        assert server.request("GET", f"{files}/in/data").status == 404
        assert server.request("DELETE", f"/v1/sandboxes/{sandbox}").status < 300
        assert server.request("GET", f"{files}/copy").status == 404


def test_a_fork_has_the_files(box):
    with Server(box.hutch, config={"policy": box.policy, "pools": []}) as server:
        parent = Box(server)
        parent("x = 1")
        parent.sh("mkdir d; head -c 1M /dev/urandom > d/f; ln -s d/f ~/l; echo parent > /tmp/t")
        describe = "md5sum d/f; readlink ~/l; cat /tmp/t; echo own > /tmp/t"
        reply = parent.post("fork", 201)
        child = Box(server, reply["sandboxes"][0]["id"])
        assert child.sh(describe) == parent.sh(describe)
        result = child.run("print('x' in dir())")
        assert output_of(result) == f"{not result['state_lost']}\n"
        assert result["state_lost"] != reply["variables"]


def test_a_pool(box):
    def total(name):
        return sum(value for key, value in server.metrics().items() if key.startswith(name))

    config = {"policy": box.policy, "pools": [{"language": "python", "min": 1, "max": 1}]}
    code = "import os; print(os.path.exists('left'), os.uname().release); open('left', 'w')"
    with Server(box.hutch, config=config) as server:
        for _ in range(2):
            host.wait_until(lambda: total("hutch_pool_ready") == 1, timeout=150)
            result = server.run(code)
            left, kernel = output_of(result).split()
            assert (left, kernel != os.uname().release) == ("False", box.has_other_release)
            assert result["isolation"]["backend"] == box.policy["backend"]
        assert total("hutch_pool_hits") == 2
