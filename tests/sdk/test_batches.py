"""Many runs at once, in Python's blocking and asyncio clients."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import hutch as sdk
import pytest
from hutch import aio
from support import host
from support.server import Server


@pytest.fixture(params=["blocking", "asyncio"])
def call(request):
    if request.param == "blocking":
        return lambda name, *args, **options: getattr(sdk, name)(*args, **options)
    return lambda name, *args, **options: asyncio.run(getattr(aio, name)(*args, **options))


def test_results_come_in_order(named_server, call):
    jobs = [
        "import time; time.sleep(0.1); print(input())",
        ["./tool"],
        {"program": ["cat"], "stdin": "own"},
    ]
    files = {"tool": sdk.Executable("#!/bin/sh\necho tool")}
    results = call("run_many", iter(jobs), stdin="shared", files=files)
    assert [each.check().stdout for each in results] == ["shared\n", "tool\n", "own"]
    assert call("run_many", []) == []


def test_mistakes_are_named(named_server, call):
    with pytest.raises(TypeError, match="list of programs"):
        call("run_many", "print(1)")
    with pytest.raises(ValueError, match=r"programs\[1\]"):
        call("run_many", ["1", {"code": "1"}])
    with pytest.raises(sdk.BadRequestError, match="cobol"):
        call("run_many", ["1"], language="cobol")


def test_a_refusal_stops_the_batch(hutch):
    jobs = [["sleep", "0.5"], {"program": "1", "language": "cobol"}, *[["true"]] * 100]
    with Server(hutch, config={"pools": []}) as server:
        with pytest.raises(sdk.BadRequestError):
            sdk.Client(server.url, server.token).run_many(jobs, concurrency=2)
        assert server.metrics()['hutch_runs_total{status="success"}'] < 10


def test_inputs_share_one_compilation(named_server, call):
    # The compiler takes more CPU time than each run is given.
    source = "#include <iostream>\nint main() { int n; std::cin >> n; std::cout << n * n; }"
    results = call("run_inputs", source, ["2", b"3"], language="cpp", cpu_s=0.08)
    assert [(each.check().stdout, each.phase) for each in results] == [("4", "run"), ("9", "run")]
    broken = call("run_inputs", "int main( {", ["1", "2"], language="c")
    assert [(each.status, each.phase) for each in broken] == [("error", "compile")] * 2
    assert call("run_inputs", "print(input())", ["a"])[0].stdout == "a\n"


def test_a_full_server_is_asked_again(hutch):
    config = {"concurrency": 1, "queue": 0}
    with ThreadPoolExecutor() as threads, Server(hutch, config=config) as server:
        sleep = {"command": ["sleep", "600"], "policy": {"timeout_s": 120}}
        busy = server.send("POST", "/v1/run", sleep)
        server.wait_for_metric("hutch_runs_active", 1)
        batch = threads.submit(sdk.Client(server.url, server.token).run_many, [["true"]])
        host.wait_until(lambda: server.metrics()["hutch_runs_refused_total"] > 0)
        busy.close()
        assert [each.ok for each in batch.result()] == [True]


@pytest.mark.slow
@pytest.mark.boundary
def test_a_private_server_makes_its_caller_wait(release_hutch, monkeypatch):
    for name, value in {**release_hutch.env, "HUTCH_BIN": str(release_hutch.program)}.items():
        monkeypatch.setenv(name, value)

    async def main():
        async with aio.Client(serve=[]) as client:
            runs = await asyncio.gather(*(client.run(f"print({i})") for i in range(1200)))
            assert [each.stdout for each in runs] == [f"{i}\n" for i in range(1200)]
            # Together they are promised more memory than any machine has.
            vast = {"client": client, "policy": {"memory_mb": 1 << 20}}
            boxes = await asyncio.gather(*(aio.Sandbox(**vast) for _ in range(40)))
            assert all(each.ok for each in await asyncio.gather(*(box.run("1") for box in boxes)))

    asyncio.run(main())
