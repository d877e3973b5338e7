"""What travels into and out of a sandbox, by --file and --out and by `hutch sandbox cp` alike."""

import json
import os
import stat

import pytest
from support.hutch import output_of
from support.server import Server, events


class OneShot:
    def __init__(self, hutch):
        self.hutch = hutch

    def through(self, script):
        """Copies `in` in, runs the script there, and copies what it makes in `made` to `out`."""
        line = f"mkdir /tmp/made; cp -a in /tmp; cd /tmp; {script}; cp -a made/. /workspace"
        return self.hutch("exec", "--file", "in", "--out", "out", "--", "sh", "-ec", line)

    def result(self, script, *flags):
        return self.hutch.result("exec", "--file", "in:.", *flags, "--", "sh", "-c", script)


class LongLived:
    def __init__(self, hutch, server):
        self.hutch, self.server, self.id = hutch, server, server.create()

    def __call__(self, *args, **options):
        done = self.hutch("sandbox", *args, env=self.server.env, **options)
        assert done.returncode == 0, done.stderr
        return done

    def through(self, script):
        warnings = self("cp", "in", f"{self.id}:").stderr
        done = self("exec", self.id, "--", "sh", "-ec", f"rm -rf made; mkdir made; {script}")
        done.stderr += warnings + self("cp", f"{self.id}:made/.", "out").stderr
        return done

    def result(self, script, *flags):
        self("cp", "in/.", f"{self.id}:")
        return json.loads(self("exec", self.id, "--json", *flags, "--", "sh", "-c", script).stdout)


@pytest.fixture
def box(hutch, server):
    made = LongLived(hutch, server)
    yield made
    made("rm", made.id)


@pytest.fixture(params=["one-shot", "long-lived"])
def way(request, hutch):
    hutch.mkdir("in")
    return OneShot(hutch) if request.param == "one-shot" else request.getfixturevalue("box")


def out_of(way):
    """`sandbox cp` copies a folder into a destination that exists, and else makes it the copy."""
    out = way.hutch.dir / "out"
    return out / "made" if (out / "made").exists() else out


def describe(top):
    return {
        str(path.relative_to(top)): os.readlink(path)
        if path.is_symlink()
        else stat.filemode(path.stat().st_mode)
        for path in top.rglob("*")
    }


def test_a_node_project_keeps_its_links(hutch, way):
    hutch.write("in/package.json", '{"scripts": {"test": "greet"}}')
    hutch.write("in/node_modules/greeter/cli.js", "#!/usr/bin/env node\nconsole.log(42)", 0o755)
    (hutch.mkdir("in/node_modules/.bin") / "greet").symlink_to("../greeter/cli.js")
    done = way.through("cp -a in/. made; (cd in; npm test --silent)")
    assert (done.stdout, done.stderr) == ("42\n", "")
    assert describe(out_of(way)) == describe(hutch.dir / "in")


def test_modes_empty_folders_and_links_travel_both_ways(hutch, way):
    for mode in [0o755, 0o750, 0o644, 0o600, 0o444]:
        hutch.write(f"in/private/{mode:o}", "x", mode)
    (hutch.dir / "in/private").chmod(0o700)
    hutch.mkdir("in/a/empty").chmod(0o750)
    links = {"a/up": "..", "a/so": "so.1", "a/so.1": "../private/644", "folder": "a", "none": "x"}
    for name, target in links.items():
        (hutch.dir / "in" / name).symlink_to(target)
    for _ in range(2):
        done = way.through("cp -a in/. made")
        assert (done.returncode, done.stderr) == (0, "")
        assert describe(out_of(way)) == describe(hutch.dir / "in")


def test_a_link_that_leads_out_does_not_go_in(hutch, way):
    hutch.write("canary", "secret")
    (hutch.dir / "in/up").symlink_to("../canary")
    (hutch.dir / "in/absolute").symlink_to(hutch.dir / "canary")
    done = way.through("ls -A in")
    assert (done.stdout, done.stderr.count("left out")) == ("", 2)


@pytest.mark.parametrize(
    "script",
    [
        "ln -s /etc/passwd bad",
        "ln -s ../canary bad",
        "ln -s . here; ln -s here/../canary bad",
        "ln -s theirs/canary bad",
        "ln -s theirs bad",
        "ln -s later/theirs/canary bad; ln -s . later",
        "ln -s .git/config bad",
        "mkfifo bad",
    ],
)
def test_no_link_comes_out_that_a_write_could_follow_elsewhere(hutch, way, script):
    hutch.write("canary", "old")
    way.through("touch made/first")
    out = hutch.mkdir("out/made") if isinstance(way, LongLived) else out_of(way)
    (out / "theirs").symlink_to(hutch.dir)
    (out / ".git").mkdir()
    done = way.through(f"touch made/second; (cd made; {script})")
    assert (out / "second").exists() and not os.path.lexists(out / "bad")
    assert "bad" in done.stderr


def test_deep_files_come_out(hutch, way):
    deep = "d/" * 100
    hutch.write(f"in/{deep}f", "x")
    assert way.through("cp -a in/. made").stderr == ""
    assert (out_of(way) / deep / "f").read_text() == "x"


def test_deleted_files_are_listed(hutch, way):
    for name in ["a", "b", "d/e", "moved", "replaced"]:
        hutch.write(f"in/{name}", "x")
    assert way.result("true")["deleted"] == []
    result = way.result("rm -r b d replaced; mv moved new; mkdir replaced; touch t; rm t")
    assert result["deleted"] == ["b", "d/e", "moved", "replaced"]


def test_out_says_what_it_does_not_delete(hutch):
    hutch.write("b", "x")
    done = hutch("exec", "--file", ".:.", "--out", ".", "--", "rm", "b")
    assert done.stderr == "hutch: deleted in the sandbox, but not by --out: b\n"
    assert (hutch.dir / "b").exists()
    assert hutch.python("import os; os.remove(__file__)")["deleted"] == []


def test_out_leaves_a_read_only_file_and_notices_a_new_mode(hutch):
    kept, script = hutch.write("out/kept", "old", 0o444), hutch.write("s.sh", "")
    result = hutch.bash("echo new > kept; chmod +x s.sh", "--file", script, "--out", "out")
    assert kept.read_text() == "old" and "read-only" in result["hint"]
    assert os.access(hutch.dir / "out/s.sh", os.X_OK)


def test_the_end_of_long_output_is_kept(way):
    result = way.result("seq 300000; echo FAILED x; echo short >&2")
    whole = "".join(f"{i + 1}\n" for i in range(300000)) + "FAILED x\n"
    assert (result["stdout"], result["stdout_tail"]) == (whole[:1000000], whole[-16384:])
    assert (result["stderr"], result["stderr_tail"]) == ("short\n", "")
    result = way.result("printf '€%.0s' $(seq 6000) >&2", "--output-limit", "17000")
    assert (result["stdout_tail"], result["stderr_tail"]) == ("", "€" * 5461)


def test_cp_keeps_the_mode_of_what_is_named(hutch, box):
    box("exec", box.id, "--", "sh", "-c", ": > x.sh; chmod 755 x.sh; mkdir -m 700 d")
    box("cp", f"{box.id}:x.sh", ".")
    box("cp", f"{box.id}:d", ".")
    assert describe(hutch.dir) == {"x.sh": "-rwxr-xr-x", "d": "drwx------"}


@pytest.mark.parametrize(
    "query", ["type=fifo", "type=symlink", "type=symlink&link=", "link=a", "force=1"]
)
def test_bad_options_of_an_upload_are_refused(server, box, query):
    server.request("PUT", f"/v1/sandboxes/{box.id}/files/f?{query}").expect(400)


def test_a_folder_takes_no_body_and_replaces_no_file(server, box):
    url = f"/v1/sandboxes/{box.id}/files/f"
    server.request("PUT", f"{url}?type=directory", b"x").expect(400)
    server.request("PUT", url, b"x").expect(200)
    server.request("PUT", f"{url}?type=directory").expect(409)


def test_return_files_names_what_it_cannot_return(server):
    result = server.run("ln -s a b", language="bash", return_files=True)
    assert output_of(result) == "" and "b: it is not a regular file" in result["hint"]


def test_exec_streams_without_a_cap_unless_one_is_set(hutch, box):
    data = os.urandom(3_000_000)
    box("cp", "-", f"{box.id}:f", input=data, text=False)
    done = box("exec", box.id, "--", "cat", "f", text=False)
    assert (done.stdout == data, done.stderr) == (True, b"")
    assert len(box("exec", box.id, "-c", "print('x' * 2000000)").stdout) == 2000001
    done = box("exec", box.id, "--output-limit", "10", "--", "seq", "99")
    assert len(done.stdout) == 10 and "dropped" in done.stderr


def test_exec_keeps_the_empty_lines_of_a_value(box):
    code = "class A:\n    __repr__ = lambda _: 'a\\n\\nb'\nA()"
    assert box("exec", box.id, "-c", code).stdout == "a\n\nb\n"


@pytest.mark.parametrize(
    ("config", "streamed"), [({}, 1500000), ({"max": {"output_bytes": 1000000}}, 1000000)]
)
def test_only_a_cap_that_was_set_cuts_a_stream(hutch, config, streamed):
    body = {"command": ["printf", "%1500000s"]}
    with Server(hutch, config={**config, "pools": []}) as server:
        connection = server.send("POST", "/v1/run", body, {"Accept": "text/event-stream"})
        *output, (_, result) = events(connection.getresponse())
        connection.close()
    assert sum(len(data["text"]) for _, data in output) == streamed
    assert (len(result["stdout"]), result["stdout_dropped"]) == (1000000, 500000)
