"""A template of a real Debian, whose build installs sudo from the test's mirror."""

from e2b import Sandbox, Template


def test_sudo_needs_no_password():
    Template.build(Template().from_base_image().apt_install("sudo"), "debian")
    with Sandbox.create("debian") as sandbox:
        script = "id -un; sudo id -un; sudo apt-get install -y jq >&2; jq -n 42; ls -A"
        said = sandbox.commands.run(script, timeout=0).stdout.split()
        assert said == ["user", "root", "42", ".bash_logout", ".bashrc", ".profile"]
