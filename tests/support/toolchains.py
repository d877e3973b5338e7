"""A home as version managers lay one out, with a canary in each place that holds tokens."""

import os
import shutil
import subprocess

from support import host

CANARY = "canary-token-7f3a"

BESIDE = [
    ".cargo/credentials.toml",
    ".cargo/config.toml",
    ".rustup/settings.toml",
    ".npmrc",
    ".condarc",
    ".config/pip/pip.conf",
    ".config/go/env",
    ".local/share/uv/credentials/credentials.toml",
    ".local/bin/notes.txt",
    "project/.env",
]
WITHIN = [
    "project/.venv/pip.conf",
    "project/.venv/.env",
    "project/.venv/bin/activate",
    "project/.venv/bin/postactivate",
    ".pyenv/versions/3/pip.conf",
    ".nvm/versions/node/v1/etc/npmrc",
    ".nvm/versions/node/v1/lib/node_modules/npm/npmrc",
    "conda/.condarc",
    "conda/condarc.d/private.yml",
    "conda/conda-meta/state",
    "conda/etc/conda/activate.d/env_vars.sh",
    "conda/pkgs/urls.txt",
    "conda/envs/other/.condarc",
    "jdk/conf/management/jmxremote.password",
]


def make_venv(hutch, path, *flags):
    """It has a module named `private`."""
    command = ["/usr/bin/python3", "-m", "venv", "--without-pip", *flags, path]
    subprocess.run(command, check=True, **hutch.options())
    packages = next(path.glob("lib/python*/site-packages"))
    hutch.write(packages / "private.py", "name = 'from the venv'")
    return path


class Home:
    """`env` has it all on the PATH. `questions` lists what the managers were asked."""

    def __init__(self, hutch):
        self.hutch, top = hutch, hutch.home
        self.questions = hutch.write("questions", "")
        self.venv = make_venv(hutch, top / "project/.venv")
        node = self.install(".nvm/versions/node/v1", "include/node/node.h", "npm")
        go = self.install("sdk/go", "pkg/tool/compile", "go")
        self.jdk = self.install("jdk", "lib/jrt-fs.jar", "java")
        self.conda = self.install("conda", "conda-meta/history", "ffmpeg")
        folders = [self.venv / "bin", self.pyenv(), self.rustup(), self.uv()]
        folders += [prefix / "bin" for prefix in (node, go, self.jdk, self.conda)]
        self.canaries = [hutch.write(top / name, f"# {CANARY}") for name in BESIDE + WITHIN]
        self.canaries.append(hutch.write(top / ".local/bin/own", f"#!/bin/sh\n# {CANARY}", 0o755))
        top.chmod(0o700)
        self.env = {
            "PATH": ":".join([*map(str, folders), host.SYSTEM_PATH]),
            "JAVA_HOME": str(self.jdk),
            "NPM_TOKEN": CANARY,
        }

    def script(self, path, text):
        return self.hutch.write(self.hutch.home / path, f"#!/bin/sh\n{text}\n", 0o755)

    def install(self, prefix, mark, *programs):
        self.hutch.write(self.hutch.home / prefix / mark, "")
        for name in programs:
            self.script(f"{prefix}/bin/{name}", f'echo "the caller\'s {name}"')
        return self.hutch.home / prefix

    def manager(self, path, prefix):
        answer = f"echo $2 >> {self.questions}; echo {prefix}/bin/$2; exit"
        return self.script(path, f'[ "$1" = which ] && {{ {answer}; }}\n{prefix}/bin/${{0##*/}}')

    def rustup(self):
        names = ("cargo", "cargo-fmt", "rustc")
        prefix = self.install(".rustup/toolchains/stable", "lib/rustlib/components", *names)
        folder = self.manager(".cargo/bin/rustup", prefix).parent
        for name in names:
            (folder / name).symlink_to("rustup")
        return folder

    def pyenv(self):
        prefix = self.install(".pyenv/versions/3", "lib/python3.0/os.py", "python3", "pip")
        self.manager(".pyenv/bin/pyenv", prefix)
        for name in ("python3", "pip"):
            shim = self.script(f".pyenv/shims/{name}", f"exec {prefix}/bin/{name}")
        return shim.parent

    def uv(self):
        """One compiled program, and a link to a tool in an environment of its own."""
        folder = self.hutch.mkdir(self.hutch.home / ".local/bin")
        self.hutch.own(shutil.copy("/bin/echo", folder / "uv"))
        tool = self.install(".local/share/uv/tools/ruff", "pyvenv.cfg", "ruff")
        os.symlink(tool / "bin/ruff", folder / "ruff")
        return folder
