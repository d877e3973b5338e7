"""Programs run as their packages installed them."""

import glob

import pytest
from support.hutch import output_of


def test_maven(any_hutch):
    assert "Apache Maven" in output_of(any_hutch.result("exec", "--", "mvn", "-v"))


def test_postgresql(any_hutch):
    programs = max(glob.glob("/usr/lib/postgresql/*/bin"))
    script = f"""set -e; PATH={programs}:$PATH
        initdb --no-sync data >&2; pg_ctl -D data -l log start >&2
        psql -At -h /var/run/postgresql -c 'select 6 * 7' postgres"""
    assert output_of(any_hutch.bash(script, "--timeout=120")) == "42\n"


def test_services_get_empty_folders_of_their_own(any_hutch):
    script = """for d in /var/lock /var/run/postgresql /var/log/postgresql; do
        ls -A $d/; touch $d/mine || exit; done"""
    assert output_of(any_hutch.bash(script)) == ""
    assert output_of(any_hutch.bash(script)) == ""


def test_a_mount_takes_the_place_of_a_services_folder(hutch):
    hutch.write("data/file", "mine\n")
    flags = ["--mount=data:/var/log/postgresql/data", "--mount=data:/var/run/app"]
    script = "cat /var/log/postgresql/data/file /var/run/app/file"
    assert output_of(hutch.bash(script, *flags)) == "mine\nmine\n"


PAGE = "<script>document.write(6 * 7)</script>"
CHROMIUM = "chromium --headless --no-sandbox --dump-dom file:///workspace/page.html"


@pytest.mark.slow
@pytest.mark.boundary
def test_chromium_under_the_work_preset(hutch):
    hutch.write("page.html", PAGE)
    result = hutch.bash(CHROMIUM, "--preset=work", "--file=page.html")
    assert "<body>42</body>" in output_of(result)


@pytest.mark.slow
def test_the_hint_names_the_limit_that_stops_chromium(hutch):
    hutch.write("page.html", PAGE)
    result = hutch.bash(CHROMIUM, "--file=page.html", "--timeout=30")
    assert "--processes" in result["hint"]


def test_folders_that_only_root_could_write_are_left_out(hutch):
    """dbus declares /var/lib/dbus with "-" for its owner."""
    assert hutch.bash("ls -d /var/lib/dbus /run/postgresql")["stdout"] == "/run/postgresql\n"
