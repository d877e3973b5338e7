"""Dockerfiles give the files, owners, modes and configuration that `podman build` gives."""

import gzip
import os
import subprocess
import tarfile

import pytest
from support import builds, containers, host, images, store

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not host.IS_ROOT, reason="needs root")]

DOCKERFILES = {
    "application": """FROM tiny
        ENV APP=/srv/app
        WORKDIR $APP
        COPY *.txt ./
        RUN cat a.txt b.txt > all && mkdir -m 700 private
        COPY src src
        EXPOSE 8080
        CMD ["./serve"]""",
    "stages": """FROM tiny AS compile
        COPY src /src
        RUN mkdir -p /out/bin && cat /src/*.c > /out/bin/tool && chmod 755 /out/bin/tool
        FROM tiny AS unused
        FROM scratch
        COPY --from=compile /out /
        COPY --from=0 /src/lib/y.c /doc/
        ENTRYPOINT ["/bin/tool"]""",
    "accounts": """FROM tiny
        RUN echo 'svc:x:900:900::/svc:/bin/sh' >> /etc/passwd && echo svc:x:900: >> /etc/group
        COPY --chown=svc:svc src /svc/code
        COPY --chown=12:34 a.txt /numbers
        USER svc
        RUN id > /svc/code/id
        USER app:staff
        RUN id -g > /tmp/group && mkdir /home/app/d""",
    "modes": """FROM tiny
        COPY --chmod=750 src /modes/
        COPY --chmod=4755 run.sh /usr/tool
        RUN mkdir -m 2775 /shared && chown app:staff /shared && mkdir /shared/sub && : > /shared/f
        RUN chmod 6711 /modes/x.c && chmod 1777 /modes/lib""",
    "archives": """FROM tiny
        ADD bundle.tar.gz /opt/bundle/
        ADD bundle.tar.gz /usr
        ADD a.txt src /added/
        COPY bundle.tar.gz /packed""",
    "ignored": "FROM scratch\nCOPY . /context",
    "arguments": """ARG BASE=tiny
        FROM $BASE
        ARG BASE
        ARG NAME=default
        ENV ONE="a b" TWO=${UNSET:-fallback}
        RUN echo "$BASE $NAME $ONE $TWO" > /$NAME
        COPY a.txt /${TWO}/${NAME:+set}
        LABEL name=$NAME""",
    "removals": """FROM tiny
        COPY src /a
        COPY src /b
        RUN rm -r /a/lib /home/app && mv /b /c
        RUN rm -r /c && mkdir /c && : > /c/new && rm /a/x.c && mkdir /a/x.c
        COPY b.txt /a/lib""",
    "links": """FROM tiny
        COPY a.txt /share/
        RUN echo x > /one && ln /one /two && ln -s /usr/share /absolute && ln -s none /dangling
        COPY src /absolute/src
        WORKDIR /share/new
        COPY run.sh .""",
    "shells": """# escape=`
        FROM tiny AS parent
        SHELL ["/bin/bash", "-ec"]
        RUN mkdir /{x,y} && `
            # a comment
            echo {1..3} > /x/list
        RUN ["/bin/sh", "-c", "echo \\"$0\\" > /y/exec", "$HOME"]
        FROM parent
        WORKDIR x
        WORKDIR z
        RUN echo $PWD $HOME > where
        VOLUME /y""",
}

CONTEXT = {
    "a.txt": 0o644,
    "b.txt": 0o600,
    "run.sh": 0o755,
    "src/x.c": 0o664,
    "src/x.o": 0o644,
    "src/lib/y.c": 0o444,
    "logs/old.log": 0o644,
    "logs/keep.log": 0o644,
}
RECORDED = ("User", "WorkingDir", "Cmd", "Entrypoint", "ExposedPorts", "Volumes")
# Podman leaves these mount points in an image.
MOUNT_POINTS = {"dev", "proc", "sys", "run", "etc/hosts", "etc/hostname", "etc/resolv.conf"}


@pytest.fixture(scope="module")
def podman():
    with containers.podman() as env:

        def run(*args, **options):
            done = subprocess.run(["podman", *args], env=env, capture_output=True, **options)
            assert done.returncode == 0, done.stderr.decode()
            return done.stdout

        run("import", "-", "tiny", input=builds.base_archive())
        yield run


def write_context(hutch):
    for name, mode in CONTEXT.items():
        hutch.write(f"context/{name}", name, mode)
    os.symlink("lib/y.c", hutch.dir / "context/src/link")
    hutch.mkdir("context/src/empty").chmod(0o750)
    os.chown(hutch.dir / "context/run.sh", 77, 77)
    hutch.write("context/.dockerignore", "**/*.o\nlogs\n!logs/keep.log\n")
    bundle = images.tar(
        images.owned(images.folder("pkg", 0o750), 5, 6),
        images.owned(images.file("pkg/tool", "tool", 0o4755), 7, 8),
        images.link("pkg/link", "tool"),
    )
    hutch.write("context/bundle.tar.gz", gzip.compress(bundle))


def description(hutch, name):
    seen, files = store.mounted(hutch, name), {}
    # Which of a file's names tar meets first is up to the filesystem.
    first = {path: each.to if each.type == tarfile.LNKTYPE else path for path, each in seen.items()}
    for path in seen.keys() - MOUNT_POINTS:
        each = seen[first[path]]
        names = {other for other in seen if first[other] == first[path]}
        files[path] = each.type, oct(each.mode), each.owner, each.to, each.data, names
    config = store.record(hutch, name)["config"]
    return files | {key: config.get(key) or None for key in RECORDED} | {"Env": set(config["Env"])}


@pytest.mark.parametrize("name", DOCKERFILES)
def test_the_same_image(hutch, podman, name):
    write_context(builds.add_base(hutch))
    builds.build(hutch, DOCKERFILES[name], "--build-arg=NAME=given")
    # That isolation needs no cgroup or bridge, and only Docker's format has SHELL.
    flags = "--isolation=chroot", "--format=docker", "--pull=never", "--build-arg=NAME=given"
    podman("build", *flags, "-t", name, hutch.dir / "context")
    done = images.import_image(hutch, "theirs", podman("save", name))
    assert done.returncode == 0, done.stderr
    assert description(hutch, "built") == description(hutch, "theirs")
