"""Every backend shows the same /etc, and the same folders for services."""

from support.hutch import output_of


def test_packaged_settings_and_folders_for_services(box):
    box.hutch.write("file", "mine\n")
    code = """cmp /usr/share/maven/bin/m2.conf /etc/maven/m2.conf && id -un && cat /etc/maven/mine
        touch /var/run/postgresql/socket && ls /run/postgresql/ && ! ls /etc/machine-id"""
    result = box.hutch.bash(code, *box.flags, "--mount=file:/etc/maven/mine")
    assert output_of(result) == "user\nmine\nsocket\n"
