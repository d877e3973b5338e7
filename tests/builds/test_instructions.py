"""Stages, variables, what is recorded, and the command line."""

import pytest
from support import builds, images, store
from support.builds import build, cached_steps, refusal, texts

PATH = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def config(hutch):
    return store.record(hutch, "built")["config"]


def test_the_configuration(hutch):
    build(
        hutch,
        """FROM scratch AS parent
        CMD inherited
        ENV a=old
        FROM parent
        MAINTAINER someone
        ENV a=new b=$a
        ENV c two words
        LABEL "the key"="$a value"
        EXPOSE 80 53/UDP 8000-8001
        VOLUME ["/data/$a"]
        STOPSIGNAL SIGQUIT
        HEALTHCHECK --interval=1m30s --retries=2 CMD check $a
        SHELL ["/bin/bash", "-ec"]
        ENTRYPOINT serve $a
        WORKDIR /x
        WORKDIR ../y/$a
        USER 5:6
        """,
    )
    assert config(hutch) == {
        "Env": [PATH, "a=new", "b=old", "c=two words"],
        "Labels": {"maintainer": "someone", "the key": "new value"},
        "ExposedPorts": {"80/tcp": {}, "53/udp": {}, "8000/tcp": {}, "8001/tcp": {}},
        "Volumes": {"/data/new": {}},
        "StopSignal": "SIGQUIT",
        "Healthcheck": {"Test": ["CMD-SHELL", "check $a"], "Interval": 90 * 10**9, "Retries": 2},
        "Shell": ["/bin/bash", "-ec"],
        "Entrypoint": ["/bin/bash", "-ec", "serve $a"],
        "WorkingDir": "/y/new",
        "User": "5:6",
    }


def test_the_scope_of_arguments(hutch):
    dockerfile = """ARG base=scratch global=1 hidden=2
        FROM --platform=$BUILDPLATFORM $base AS first
        ARG inherited=3
        FROM first
        ARG global given=default from_env TARGETARCH
        ENV both=env
        ARG both=arg
        LABEL seen="$global,$hidden,$inherited,$given,$from_env,$both,$TARGETARCH"
        """
    flags = "--build-arg=given=4", "--build-arg=from_env", "--build-arg=typo=1"
    done = build(hutch, dockerfile, *flags, env={"from_env": "5"})
    assert config(hutch)["Labels"] == {"seen": f"1,,3,4,5,env,{images.ARCHITECTURE}"}
    assert config(hutch)["Env"] == [PATH, "both=env"]
    assert done.stderr.count("no ARG took") == done.stderr.count("--build-arg typo") == 1


def test_only_the_stages_that_are_needed_are_built(hutch):
    builds.add_base(hutch)
    dockerfile = """FROM scratch AS Tools
        COPY --from=tiny:latest /etc/group /
        FROM scratch AS broken
        COPY absent /
        FROM scratch
        COPY --from=tools /group /copy
        """
    build(hutch, dockerfile)
    assert texts(hutch) == {"copy": builds.GROUP}
    assert cached_steps(build(hutch, dockerfile, "--target=tools", "-t", "second")) == [2]
    assert texts(hutch) == texts(hutch, name="second") == {"group": builds.GROUP}
    message = refusal(hutch, dockerfile + "COPY --from=broken / /")
    assert message == "hutch: context/Dockerfile: line 4: absent is not in the context"
    assert 'no stage called "other"' in refusal(hutch, dockerfile, "--target=other")


def test_onbuild_runs_in_the_next_build_only(hutch):
    build(hutch, "FROM scratch\nONBUILD COPY <<E /made\nx\nE", name="parent")
    assert texts(hutch, name="parent") == {}
    build(hutch, "FROM parent")
    assert texts(hutch) == {"made": "x\n"}
    assert "OnBuild" not in config(hutch)


@pytest.mark.slow
@pytest.mark.boundary
def test_more_steps_than_a_stack_has_layers(hutch):
    hutch.write("context/a", "a")
    build(hutch, "FROM scratch\n" + "".join(f"COPY a /{n}\n" for n in range(34)))
    assert len(texts(hutch)) == 34


def test_refusals(hutch):
    assert "line 1: the platform linux/s390x" in refusal(
        hutch, "FROM --platform=linux/s390x scratch"
    )
    assert "line 1: the image's name is empty" in refusal(hutch, "FROM $unset")
    assert "--no-pull was given" in refusal(hutch, "FROM absent", "--no-pull")
    assert "line 2: expected a port" in refusal(hutch, "FROM scratch\nEXPOSE http")
    assert "as UTF-16 does" in refusal(hutch, "FROM scratch".encode("utf-16"))
    assert "longer than 131071" in refusal(hutch, "FROM scratch\nENV a=x\n" + "ENV a=$a$a\n" * 40)
    assert "sets the policy's user itself" in refusal(hutch, "FROM scratch", "--user=app")
    assert "give -t NAME" in hutch("image", "build", "context").stderr
    assert "has no Dockerfile" in hutch("image", "build", "-t", "x", ".").stderr


def test_a_registry_must_be_granted(hutch):
    """With no skopeo to be found, a pull that is allowed goes no further than to look for it."""

    def complaint(name, *flags):
        return builds.attempt(hutch, f"FROM {name}", *flags, env={"PATH": "/nowhere"}).stderr

    for host in ("registry.test", "localhost", "name:5000", "UPPER"):
        assert f"with --registry {host}\n" in complaint(f"{host}/app", "--registry=other.test")
        assert "apt install skopeo" in complaint(f"{host}/app", f"--registry={host}")
    for name in ("app:1", "team/app", "docker.io/library/app"):
        assert "apt install skopeo" in complaint(name)


def test_a_dockerfile_from_elsewhere(hutch):
    hutch.write("context/a", "a")
    dockerfile = "FROM scratch\nCOPY a /"
    for path in (hutch.write("other", dockerfile), "-"):
        done = hutch("image", "build", "-f", path, "-t", "built", "context", input=dockerfile)
        assert done.stdout.startswith("built sha256:"), done.stderr
        assert texts(hutch) == {"a": "a"}
