"""Root and templates, on a server with builds and a writable root. The image has few programs."""

import e2b
import pytest
from e2b import Sandbox, Template, wait_for_file


def output(sandbox, command, **options):
    return sandbox.commands.run(command, **options).stdout.split()


def test_calls_choose_their_account(sandbox):
    assert output(sandbox, "id -un; pwd; echo $HOME") == ["user", "/home/user", "/home/user"]
    assert output(sandbox, "id -un; pwd; echo $HOME", user="root") == ["root", "/root", "/root"]
    assert output(sandbox, "id -un", user="app") == ["app"]
    with pytest.raises(e2b.CommandExitException, match="Permission denied"):
        sandbox.commands.run("touch /etc/mine")
    sandbox.commands.run("touch /etc/mine", user="root")
    with pytest.raises(e2b.SandboxException, match="no account called nobody"):
        sandbox.commands.run("true", user="nobody")
    assert sandbox.files.write("a", "1").path == "/home/user/a"
    assert sandbox.files.write("a", "2", user="root").path == "/root/a"
    listed = [*sandbox.files.list(""), *sandbox.files.list("", user="root")]
    assert [(each.path, each.owner) for each in listed] == [
        ("/home/user/a", "user"),
        ("/root/a", "root"),
    ]
    sandbox.pause(keep_memory=False)
    assert output(sandbox.connect(), "id -un; ls /etc/mine") == ["user", "/etc/mine"]


def test_a_template(tmp_path):
    (tmp_path / "src/deep").mkdir(parents=True)
    (tmp_path / "src/deep/a b.txt").write_text("copied")
    (tmp_path / "src/link").symlink_to("deep/a b.txt")
    (tmp_path / "tool").write_text("#!/bin/sh\necho tool\n")
    template = (
        Template(file_context_path=tmp_path)
        .from_base_image()
        .copy("src/*", "code")
        .copy("tool", "/opt/bin/", user="root", mode=0o755)
        .set_envs({"PATH": "/opt/bin:$PATH", "ODD": 'a "b" \\c'})
        .run_cmd("cat <<END > built\n$(id -un) $(tool)\nEND\necho logged")
        .run_cmd("id -un > /etc/built", user="root")
        .set_workdir("/app")
        .set_start_cmd("sleep 0.3; id -un > started; sleep 600", wait_for_file("/app/started"))
    )
    logs = []
    built = Template.build(template, "mine", memory_mb=128, on_build_logs=logs.append)
    assert "logged" in [entry.message.strip() for entry in logs]
    with Sandbox.create("mine") as sandbox:
        assert sandbox.files.exists("/app/started")
        assert (sandbox.get_info().template_id, sandbox.get_info().memory_mb) == ("mine", 128)
        script = "pwd; tool; cat ~/built /etc/built ~/code/link"
        assert output(sandbox, script) == ["/app", "tool", "user", "tool", "root", "copied"]
        assert sandbox.commands.run('echo "$ODD"').stdout == 'a "b" \\c\n'
        assert sandbox.files.get_info("code/link").symlink_target == "/home/user/code/deep/a b.txt"
        with sandbox.fork()[0] as fork:
            assert output(fork, "pwd; tool") == ["/app", "tool"]

    later = Template.build(Template().from_template("mine").set_user("root"), "mine:next")
    assert Template.assign_tags("mine:next", ["stable", "old"]).build_id == later.build_id
    Template.remove_tags("mine", "old")
    tags = {each.tag: each.build_id for each in Template.get_tags("mine")}
    assert tags == {"default": built.build_id, "next": later.build_id, "stable": later.build_id}
    with Sandbox.create("mine:stable") as sandbox:
        assert output(sandbox, "id -un; pwd") == ["root", "/app"]

    assert [each.template_id for each in Template.list().next_items()] == ["mine"]
    assert Template.get_info("mine").names == ["mine"]
    assert len(Template.list_builds("mine").next_items()) == 2
    assert Template.exists("mine") and Template.exists("base")
    assert not Template.exists("mine", api_key="other-token")
    with pytest.raises(e2b.SandboxException, match="no template"):
        Sandbox.create("mine", api_key="other-token")
    Template.delete("mine")
    assert not Template.exists("mine")


def test_a_failed_build_names_its_step():
    template = Template().from_base_image().set_user("root").run_cmd("exit 7")
    with pytest.raises(e2b.BuildException, match="exit code 7") as failure:
        Template.build(template, "broken")
    assert 'run_cmd("exit 7")' in str(failure.traceback[-1].statement)
    assert not Template.exists("broken")
    with pytest.raises(e2b.BuildException, match="max.images"):
        Template.build(Template().from_image("other"), "broken")


def test_a_start_command_that_fails_leaves_no_sandbox():
    template = Template().from_base_image().set_start_cmd("echo no luck; exit 3", "false")
    Template.build(template, "unlucky")
    with pytest.raises(e2b.SandboxException, match="status 3: no luck"):
        Sandbox.create("unlucky")
    assert Sandbox.list().next_items() == []
