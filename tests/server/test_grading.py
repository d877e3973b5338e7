"""What a grader needs of a result: where it ended, and its own memory peak and hash seed."""

from support.hutch import output_of
from support.server import Server

SQUARE = '#include <stdio.h>\nint main(void) { int n; scanf("%d", &n); printf("%d", n * n); }'


def test_the_phase_says_where_it_ended(server):
    ends = [server.run(code, language="c") for code in ("int main( {", "int main() { return 1; }")]
    assert [(each["status"], each["phase"]) for each in ends] == [
        ("error", "compile"),
        ("error", "run"),
    ]
    assert server.run("def (")["phase"] == "run"


def test_what_was_compiled_runs_without_the_compiler(server):
    compiled = server.run(SQUARE, language="c", phase="compile", return_files=True)
    assert (output_of(compiled), compiled["phase"]) == ("", "compile")
    (program,) = compiled["files"]
    files = [{"path": program["path"], "base64": program["base64"], "executable": True}]
    assert output_of(server.run("not C", language="c", phase="run", files=files, stdin="7")) == "49"
    assert ".build/main" in server.run(SQUARE, language="c", phase="run")["hint"]


def test_compiling_never_runs_the_code(server):
    for sandbox in (None, server.create()):
        assert output_of(server.run("print(1)", sandbox, phase="compile")) == ""
        assert output_of(server.run("print(1)", sandbox, phase="run")) == "1\n"
    refusal = server.request("POST", "/v1/run", {"code": "1", "phase": "link"}).expect(400)
    assert "compile" in refusal["detail"]


def test_each_call_has_its_own_memory_peak(any_hutch):
    hold = "import time; b = b'x' * ({} << 20); time.sleep(0.4); del b"
    with Server(any_hutch, config={"pools": []}) as server:
        box = server.create()
        peaks = [server.run(hold.format(mb), box)["memory_peak_mb"] for mb in (120, 0, 60)]
    assert peaks[0] >= 120 > peaks[2] >= 60 > peaks[1] > 0


def test_pooled_runs_can_have_hash_seeds_of_their_own(hutch):
    def seeds(**policy):
        return {output_of(server.run("print(hash('a'))", policy=policy)) for _ in range(3)}

    pools = [{"min": 3}, {"min": 3, "policy": {"own_hash_seed": True}}]
    with Server(hutch, config={"pools": pools}) as server:
        for pool in "01":
            server.wait_for_metric(f'hutch_pool_ready{{pool="{pool}",language="python"}}', 3)
        assert (len(seeds()), len(seeds(own_hash_seed=True))) == (1, 3)
        assert server.metrics()['hutch_pool_hits_total{pool="1",language="python"}'] == 3
        assert len(seeds(own_hash_seed=True, preload=[])) == 3
