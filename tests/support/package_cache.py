"""Entries of the package cache as the first release stored them.

package-cache-1.tar.gz has four, which that release made: `pip` (demo), `npm` (plain), and the npm
package `built`, whose install script writes built.js, as `scripts-run` and `scripts-skipped`.
"""

import hashlib
import json
import os
import shutil
import subprocess
from pathlib import Path

from support import host

STORED = Path(__file__).with_name("package-cache-1.tar.gz")


def folder(hutch):
    return hutch.state / "packages-1"


def system_node():
    return shutil.which("node", path=host.SYSTEM_PATH)


def index_url(web, installer):
    return f"http://127.0.0.1:{web.http.port}/" + {"pip": "simple", "npm": "npm"}[installer]


def flags(web):
    return [f"--pypi-index={index_url(web, 'pip')}", f"--npm-index={index_url(web, 'npm')}"]


def key(web, package, program):
    """An entry's name depends on the host, so it is worked out here as that release did it."""
    installer, name = package.split(":")
    facts = [f"{installer}:", [name], index_url(web, installer)]
    facts += [str(program), os.path.realpath(program), os.path.getsize(program), None]
    facts += [[f"127.0.0.1:{web.http.port}"], {}, []]
    return hashlib.sha256(json.dumps(facts, separators=(",", ":")).encode()).hexdigest()


def add_stored(hutch, web, member, package, program):
    entry = hutch.mkdir(folder(hutch) / key(web, package, program))
    hutch.state.chmod(0o700)
    unpack = ["tar", "xf", STORED, "--strip-components=1", "--no-same-owner", member]
    subprocess.run(unpack, cwd=entry, check=True)
    return entry


def contents(entry):
    return {
        path.relative_to(entry): (path.lstat().st_mode, path.is_file() and path.read_bytes())
        for path in entry.rglob("*")
    }
