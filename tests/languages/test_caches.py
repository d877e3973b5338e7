"""What is slow to compute is built once, apart from any code, and cannot be spoiled by a run."""

import pytest
from support.hutch import output_of

HELLO = """package main
import ("fmt"; "os"; "path/filepath")
func main() {
    files, _ := filepath.Glob("/opt/hutch/caches/go-*/.cache/go-build/*/*")
    used, _ := filepath.Glob("/home/user/.cache/go-build/*/*")
    compiled := 0
    for _, path := range used {
        if _, notLink := os.Readlink(path); notLink != nil {
            compiled++
        }
    }
    var word string
    fmt.Scan(&word)
    readOnly := os.WriteFile(files[0], nil, 0) != nil
    fmt.Println(word, os.Args[1], compiled, len(used) > compiled, readOnly)
    os.Exit(3)
}"""


def builders(hutch):
    starts = [record for record in hutch.audit() if record["type"] == "start"]
    return [record for record in starts if record.get("who") == "hutch:cache"]


@pytest.mark.timeout(600)
@pytest.mark.slow
@pytest.mark.boundary
def test_go_compiles_its_library_once(hutch):
    command = ["run", "--timeout", 150, "-l", "go", "-c", HELLO, "--", "a"]
    results = [hutch.result(*command, input="in\n", umask=0o077) for _ in range(2)]
    for result in results:
        word, argument, compiled, lent, read_only = result["stdout"].split()
        assert (word, argument, lent, read_only) == ("in", "a", "true", "true")
        assert result["exit_code"] == 3
        assert int(compiled) < 20, "the library alone is hundreds of entries"
    (builder,) = builders(hutch)
    assert "filepath" not in builder["code"]


def test_the_font_list_is_built_once_and_each_run_gets_its_own(any_hutch):
    code = """# matplotlib
import glob
(path,) = glob.glob("/home/user/.cache/matplotlib/*")
print("DejaVu" in open(path).read())
open(path, "w").write("spoiled")"""
    assert [output_of(any_hutch.python(code)) for _ in range(2)] == ["True\n"] * 2
    assert len(builders(any_hutch)) == 1


def test_a_cache_that_cannot_be_built_is_done_without(hutch):
    python = hutch.write("bin/python3", '#!/bin/sh\nexec /usr/bin/python3 -S "$@"', 0o755)
    for _ in range(2):
        assert output_of(hutch.python("print(1) # matplotlib", "--interpreter", python)) == "1\n"
    assert len(builders(hutch)) == 1
