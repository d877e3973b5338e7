"""Every backend shows the same /etc."""

from support.hutch import output_of


def test_packaged_settings(box):
    box.hutch.write("file", "mine\n")
    code = "test -s /usr/share/maven/bin/m2.conf && ! ls /etc/machine-id && id -un"
    assert output_of(box.bash(code)) == "user\n"
    result = box.bash(f"{code} && cat /etc/maven/mine", "--mount=file:/etc/maven/mine")
    assert output_of(result) == "user\nmine\n"


def test_folders_for_services(box):
    code = "touch /var/run/postgresql/socket && ls /run/postgresql/"
    assert output_of(box.bash(code)) == "socket\n"
