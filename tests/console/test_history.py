"""Reading runs from the audit log, through /v1/runs."""

import base64
import fcntl
import json
import shutil
import signal
from pathlib import Path

import pytest
from support import host
from support.console import ids, page, serve, write_log, write_many_runs
from support.hutch import Hutch
from support.server import Server, finish

FORMAT_1 = Path(__file__).parent.parent / "audit/format-1"
POLICY = {"mounts": ["/srv/hidden"], "env": {"code": "hidden", "sandbox": "box"}}


def start(id, who="ann", **more):
    return {"type": "start", "id": id, "who": who, "sandbox": id, **more, "policy": POLICY}


def end(id, status="success", who="ann", refused=()):
    denials = [{"kind": "network", "target": target} for target in refused]
    return {"type": "end", "id": id, "who": who, "status": status, "denials": denials}


def request(id, name, decision="allowed"):
    secrets = {"address": "10.1.2.3", "credentials": ["env:KEY"], "reason": f"it was {decision}"}
    return {
        "type": "network",
        "id": id,
        "who": "ann",
        "decision": decision,
        "host": name,
        **secrets,
    }


LOG = [
    start("r1", language="python", code='say("héllo")\names = 1 \\'),
    start("r2", command=["npm", "test"]),
    end("r2", "error", refused=["evil.test:443"]),
    start("r3", "bob", language="python", code="bobs"),
    end("r3", who="bob"),
    {"type": "sandbox", "id": "box", "who": "ann"},
    request("box", "before.test"),
    start("r4", sandbox="box", language="bash", code='"status":"error","sandbox":"x"'),
    request("box", "during.test"),
    request("r1", "elsewhere.test"),
    request("box", "down.test", "failed"),
    request("box", "refused.test", "denied"),
    end("r4"),
    request("box", "after.test"),
    start("r5", "cli", language="bash", code="local"),
    start("r6", language="bash", code="sleep"),
    end("r1", "timeout"),
    {"type": "end", "id": "box", "who": "ann", "status": "deleted"},
]


@pytest.fixture(scope="module")
def logged(bin_dir):
    with Hutch(bin_dir) as hutch:
        write_log(hutch, LOG)
        with serve(hutch) as server:
            yield server


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({}, "r6 r4 r2 r1"),
        ({"status": "error"}, "r2"),
        ({"status": "unfinished"}, "r6"),
        ({"denials": "true"}, "r2"),
        ({"language": "bash"}, "r6 r4"),
        ({"sandbox": "box"}, "r4"),
        ({"sandbox": "x"}, ""),
        ({"q": '"héllo"'}, "r1"),
        ({"q": "\\"}, "r1"),
        ({"q": "ames"}, "r1"),
        ({"q": "names"}, ""),  # a line break, then "ames"
        ({"q": "test npm"}, "r2"),
        ({"q": "npm sleep"}, ""),
        ({"q": "npm evil.test"}, "r2"),
        ({"q": "r4"}, "r4"),
        ({"q": "language"}, ""),
        ({"q": "hidden"}, ""),
        ({"q": "bobs"}, ""),
        ({"after": 16}, "r1"),
        ({"after": 12}, "r6 r4 r1"),
        ({"after": 18}, ""),
        ({"after": 99}, "r6 r4 r2 r1"),  # of a log that has been replaced
        ({"after": 12, "before": 9}, "r4 r1"),
    ],
    ids=str,
)
def test_filters(logged, query, expected):
    assert ids(logged, **query) == expected.split()


def test_a_later_page_has_the_ends_that_came_after_it(logged):
    first = page(logged, limit=2)
    second = page(logged, limit=2, before=first["next"])
    statuses = [run["status"] for run in first["runs"] + second["runs"]]
    assert statuses == ["unfinished", "success", "error", "timeout"]
    assert (second["next"], second["latest"]) == (None, len(LOG))
    assert second["runs"][0]["excerpt"] == "npm test"


@pytest.mark.parametrize(
    ("query", "named"),
    [
        ("stauts=error", "stauts"),
        ("status=fine", "status"),
        ("limit=0", "limit"),
        ("limit=501", "limit"),
        ("wait=301", "wait"),
        ("before=-1", "before"),
        ("denials=yes", "denials"),
        ("q=%zz", "escape"),
        ("q=a%00", "NUL"),
        ("q=" + "a+" * 9, "8 words"),
        ("q=" + "a" * 201, "200 bytes"),
        ("owner=bob", "all=true"),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_filter_is_refused_and_not_ignored(logged, query, named):
    assert named in logged.request("GET", f"/v1/runs?{query}").expect(400)["detail"]


def test_only_an_operator_who_asks_sees_the_runs_of_others(logged):
    assert ids(logged.bob) == ["r3"] and ids(logged.ops) == []
    assert ids(logged.ops, all="true") == ["r6", "r5", "r4", "r3", "r2", "r1"]
    assert ids(logged.ops, all="true", owner="cli") == ["r5"]
    assert logged.ops.request("GET", "/v1/runs/r3?all=true").expect(200)["code"] == "bobs"
    theirs, unknown = (logged.request("GET", f"/v1/runs/{id}").expect(404) for id in ("r3", "r9"))
    assert theirs["detail"] == unknown["detail"].replace("r9", "r3")


def test_what_is_the_operators_business_is_left_out(logged):
    own = logged.request("GET", "/v1/runs/r4")
    overseen = logged.ops.request("GET", "/v1/runs/r4?all=true")
    for secret in (b"/srv/hidden", b"10.1.2.3", b"env:KEY", b"it was failed"):
        assert secret in overseen.body and secret not in own.body
    assert [(each["host"], each["reason"]) for each in own.json["requests"]] == [
        ("during.test", None),
        ("down.test", None),
        ("refused.test", "it was denied"),
    ]


def test_a_token_with_the_name_of_a_command_does_not_get_its_runs(hutch):
    write_log(hutch, LOG)
    with serve(hutch, tokens=[{"name": "cli", "token": "test-token"}]) as server:
        for path in ("/v1/runs", "/v1/runs/r5"):
            assert "another name" in server.request("GET", path).expect(403)["detail"]


def check_against_the_command(server):
    """Pages through every run, one at a time, and returns the ids."""
    listed = server.hutch("audit", "ls", "--json", "-n", "999").stdout.splitlines()
    runs = [row for row in map(json.loads, listed) if row["kind"] == "run"][::-1]
    found, query = [], {"all": "true", "limit": 1}
    while query.get("before", 1):
        one = page(server.ops, **query)
        found += [(run["id"], run["status"]) for run in one["runs"]]
        query["before"] = one["next"]
    assert found == [(run["id"], run["status"] or "unfinished") for run in runs]
    oldest = server.ops.request("GET", f"/v1/runs/{found[-1][0]}?all=true").expect(200)
    assert oldest["status"] == found[-1][1]
    return [id for id, _ in found]


def test_a_log_of_the_first_release_is_read(hutch):
    shutil.copytree(FORMAT_1, hutch.state)
    with serve(hutch) as server:
        assert len(check_against_the_command(server)) > 1


@pytest.mark.slow
def test_runs_that_retention_kept_are_in_their_order(hutch):
    with serve(hutch, audit={"rotate_mb": 0.01, "keep_files": 2}) as server:
        clients = [server, server.ops] * 2 + [server.bob] * 24
        made = [client.run(command=["true"])["id"] for client in clients]
        assert len(list(hutch.state.glob("audit.kept-*"))) >= 2
        assert check_against_the_command(server)[-4:] == made[3::-1]
        assert ids(server) == [made[2], made[0]]


def test_a_wait_ends_with_a_run_of_any_process_or_with_the_server(hutch):
    with serve(hutch, drain_s=600) as server:
        path = "/v1/runs?after=0&wait=300&status=success"
        operator, tenant = server.ops.send("GET", f"{path}&all=true"), server.send("GET", path)
        result = hutch.bash("true")
        assert [run["id"] for run in finish(operator).json["runs"]] == [result["id"]]
        server.process.send_signal(signal.SIGTERM)
        assert finish(tenant).expect(200) == {"runs": [], "next": None, "latest": 2}
        assert server.process.wait(60) == 0


SHOWS = """
import sys
class Shown:
    def __init__(self, **bundle): self.bundle = bundle
    def _repr_mimebundle_(self, **options): return self.bundle
display(Shown(**{"image/png": "cGxvdA==", "text/html": "<b>"}))
display(Shown(**{"image/png": "AAAA" * 300, "image/svg+xml": "<svg/>", "text/plain": "big"}))
display(Shown(**{"text/plain": "x" * 2000}))
print("x" + "é" * 600)
sys.stderr.buffer.write(b"\\xff")
1 / 0
"""


def test_output_and_plots_are_kept_within_their_bounds(hutch):
    with serve(hutch, audit={"output_kb": 1, "plots_kb": 1}) as server:
        box = server.create()
        run = server.run(SHOWS, box)
        assert server.request("GET", f"/v1/runs/{run['id']}").json["output"] == {
            "stdout": "x" + "é" * 511,
            "stdout_dropped": 2 * 89 + 1,
            "stderr": "\ufffd",
            "stderr_dropped": 0,
            "traceback": run["error"]["traceback"],
            "traceback_dropped": 0,
            "results": [{"image/png": base64.b64encode(b"plot").decode()}, {"text/plain": "big"}],
            "results_dropped": 1,
        }
        # Its result holds none of its output.
        processes = f"/v1/sandboxes/{box}/processes"
        server.request("POST", processes, {"command": ["echo", "streamed"]}).expect(201)
        id = server.request("GET", f"{processes}/1?wait=60").json["result"]["id"]
        assert server.request("GET", f"/v1/runs/{id}").json["output"]["stdout"] == "streamed\n"
    assert hutch("audit", "verify").returncode == 0


def test_output_is_kept_only_where_the_operator_chose(hutch):
    command = ("run", "-l", "bash", "-c", "printf %40000s $((6 * 7))")
    hutch(*command)
    assert [record["type"] for record in hutch.audit()] == ["start", "end"]
    hutch.write(hutch.config / "config.json", '{"audit": {"output_kb": 64}}')
    assert hutch(*command).stdout == hutch.audit()[-2]["stdout"] == "42".rjust(40000)


def test_each_denial_has_its_own_remedy(hutch, own_network):
    with Server(hutch, "--allow=api.test", config={"pools": []}) as server:
        run = server.run("getent hosts one.test two.test", language="bash")
        shown = server.request("GET", f"/v1/runs/{run['id']}").expect(200)
    assert [denial["target"] for denial in shown["denials"]] == ["one.test", "two.test"]
    assert all(f"--allow {each['target']} " in each["remedy"] for each in shown["denials"])
    assert {each["host"] for each in shown["requests"]} == {"one.test", "two.test"}


def test_the_log_is_not_read_on_the_loop(hutch):
    """A reader waits for the lock that this test holds, and the server goes on meanwhile."""
    with serve(hutch) as server, (hutch.state / "audit.lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        waiting = server.send("GET", "/v1/runs")
        host.wait_until(
            lambda: server.ops.request("GET", "/v1/host").json["load"]["used"]["connections"] == 2
        )
        lock.close()
        assert finish(waiting).status in (200, 503)


@pytest.mark.slow
def test_a_hundred_thousand_runs(release_hutch):
    write_many_runs(release_hutch, 100_000)
    with serve(release_hutch) as server:
        newest = page(server)
        assert newest["runs"][0]["excerpt"] == "print(99999)" and len(newest["runs"]) == 50
        assert ids(server, status="error") == ids(server, before=3) == ["0" * 32]
        assert ids(server, q="print(12345)") == [f"{12345:032x}"]
        assert server.request("GET", "/v1/runs/" + "0" * 32).json["code"] == "print(0)"
        assert ids(server.bob) == []
