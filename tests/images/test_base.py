"""`hutch image base`."""

import os

import pytest
from support import host, ids, store
from support.hutch import output_of


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_the_base_image(ids_hutch):
    hutch = ids_hutch
    proxies = {name: value for name, value in os.environ.items() if name.endswith("_proxy")}
    done = hutch("image", "base", "jq", env=proxies)
    assert done.returncode == 0, done.stderr[-3000:]
    assert done.stdout.startswith("base sha256:")
    assert output_of(hutch.python("import ssl; print(6 * 7)", "--image=base")) == "42\n"
    assert output_of(hutch.bash("jq -n 42; node -p 42", "--image=base")) == "42\n42\n"
    if hutch.uid == 0:
        assert output_of(hutch.python("print(42)", "--image=base", "--backend=gvisor")) == "42\n"

    (layer,) = store.layers(hutch)
    files = hutch.state / "images/layers" / layer / "files"
    shadow = (files / "etc/shadow").stat()
    assert (shadow.st_uid, shadow.st_gid) == ids.on_host(hutch, 0, 42)
    assert (files / "usr/bin/sudo").stat().st_mode & 0o7777 == 0o4755
    assert not (files / "etc/resolv.conf").exists()
    assert not list(files.glob("usr/lib/python3*/EXTERNALLY-MANAGED"))


def with_sources(hutch, sources, *args):
    """Runs it with the real apt-get on `sources`, and an mmdebstrap that shows its arguments."""
    for name in ("mmdebstrap", "fakechroot", "fakeroot"):
        hutch.write(f"bin/{name}", '#!/bin/sh\nprintf "%s\\n" "$@" >&2\nexit 1\n', 0o755)
    listed = hutch.write("sources.list", sources)
    settings = f'Dir::Etc::sourcelist "{listed}"; Dir::Etc::sourceparts "/dev/null";'
    env = {
        "APT_CONFIG": str(hutch.write("apt.conf", settings)),
        "PATH": f"{hutch.dir}/bin:{host.SYSTEM_PATH}",
    }
    done = hutch("image", "base", "--suite=sid", *args, env=env)
    assert done.returncode == 125 and os.listdir(hutch.state / "images/data") == []
    return done.stderr


def test_only_the_distributions_sources_are_used(hutch):
    mirrors = hutch.write("mirrors", "# nearest first\nhttp://near.test/security\tpriority:1\n")
    sources = f"""deb http://mirror.test/debian sid main contrib
        deb http://vendor.test/apt sid stable
        deb http://mirror.test/debian sid-backports main
        deb mirror+file:{mirrors} sid-security main
    """
    assert with_sources(hutch, sources).split("\nsid\n-\n")[1].splitlines() == [
        "deb http://mirror.test/debian/ sid main contrib",
        "deb http://near.test/security sid-security main",
        "hutch: cannot make the image base: mmdebstrap failed, for the reason that it gave above",
    ]
    assert "\n-\nhttp://own.test\nhutch" in with_sources(hutch, "", "--mirror=http://own.test")


def test_refusals(hutch):
    assert "no apt source for sid" in with_sources(hutch, "deb http://a.test/ other main\n")
    said = with_sources(hutch, "deb http://me:secret@a.test/ sid main\n")
    assert "holds a login" in said and "secret" not in said
    assert "is not the name of a package" in with_sources(hutch, "", "./local.deb")
    assert "apt install mmdebstrap" in hutch("image", "base", env={"PATH": "/nowhere"}).stderr
