"""Mirrors of the public registries, each with what one small project needs.

A mirror is a folder of static files in its registry's layout. The registry's own client fills it,
once, so `mirror` must be called outside a test's network namespace.
"""

import base64
import hashlib
import json
import os
import re
import shutil
import tarfile
import tempfile
import urllib.parse
from pathlib import Path

from support.debian import cached, run

URL = "https://index.test/mirror"
TYPES = {"index.html": "text/html", "index.json": "application/json"}


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.write(text)


def pypi(folder, project):
    wanted = ("setuptools", "pytest", "pg8000")
    run("/usr/bin/python3", "-m", "pip", "download", "--dest", folder, *wanted)
    for wheel in list(folder.iterdir()):
        name = re.sub(r"[_.]", "-", wheel.name.split("-")[0].lower())
        put(folder / name / "index.html", f'<a href="../{wheel.name}">{wheel.name}</a>')


def npm(folder, project):
    run("npm", "install", "--ignore-scripts", cwd=project)
    installed = json.loads(run("npm", "query", ":root *", cwd=project))
    specs = {f"{each['name']}@{each['version']}" for each in installed}
    run("npm", "pack", "--prefer-offline", *specs, cwd=folder)
    packages = {}
    for path in folder.glob("*.tgz"):
        with tarfile.open(path) as archive:
            member = next(m for m in archive if re.fullmatch(r"[^/]+/package\.json", m.name))
            manifest = json.load(archive.extractfile(member))
        digest = base64.b64encode(hashlib.sha512(path.read_bytes()).digest()).decode()
        manifest["dist"] = {"tarball": f"{URL}/{path.name}", "integrity": f"sha512-{digest}"}
        packages.setdefault(manifest["name"], {})[manifest["version"]] = manifest
    for name, versions in packages.items():
        put(folder / name / "index.json", json.dumps({"name": name, "versions": versions}))


def crates(folder, project):
    """Good for crates that depend on none, and have names of four letters or more."""
    home = project / "cargo-home"
    run("cargo", "fetch", cwd=project, env={**os.environ, "CARGO_HOME": str(home)})
    put(folder / "config.json", json.dumps({"dl": URL + "/{crate}-{version}.crate"}))
    for path in home.glob("registry/cache/*/*.crate"):
        shutil.copy(path, folder)
        name, version = path.stem.rsplit("-", 1)
        digest = hashlib.sha256(path.read_bytes()).hexdigest()
        entry = {"name": name, "vers": version, "cksum": digest, "deps": [], "features": {}}
        put(folder / name[:2] / name[2:4] / name, json.dumps(entry) + "\n")


def go_modules(folder, project):
    cache = project / "modules"
    env = {**os.environ, "GOMODCACHE": str(cache), "GOFLAGS": "-modcacherw"}
    run("go", "mod", "download", cwd=project, env=env)
    shutil.copytree(cache / "cache/download", folder, dirs_exist_ok=True)


def maven(folder, project):
    run("mvn", "--batch-mode", f"-Dmaven.repo.local={folder}", "test", cwd=project)


def mirror(fill, project):
    """The folder that `fill` makes for a project. It is made anew if the project changes."""

    def build(folder):
        with tempfile.TemporaryDirectory() as scratch:
            fill(folder, shutil.copytree(project, Path(scratch) / "project"))

    files = sorted(path for path in project.rglob("*") if path.is_file())
    key = hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:12]
    return cached(f"mirror-{project.name}-{key}", build)


def serve(web, folder):
    """Puts a mirror at URL, and returns the flags that let a sandbox reach it."""

    def route(request):
        path = folder / urllib.parse.unquote(request.path).removeprefix("/mirror/")
        path = next(path.glob("index.*"), path)
        if path.is_file():
            kind = TYPES.get(path.name, "application/octet-stream")
            request.reply(path.read_bytes(), headers={"Content-Type": kind})
        else:
            request.reply(status=404)

    web.routes["mirror"] = route
    return [*web.flags(), "--allow=index.test"]
