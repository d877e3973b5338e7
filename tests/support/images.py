"""Builds image archives, well formed or not."""

import gzip
import hashlib
import io
import json
import platform
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

from support import host

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
OCI = "application/vnd.oci.image."


def entry(name, kind=tarfile.REGTYPE, data=b"", mode=0o644, to=""):
    info = tarfile.TarInfo(name)
    data = data.encode() if isinstance(data, str) else data
    info.type, info.mode, info.size, info.linkname = kind, mode, len(data), to
    return info, data


def file(name, data="", mode=0o644):
    return entry(name, data=data, mode=mode)


def folder(name, mode=0o755):
    return entry(name, tarfile.DIRTYPE, mode=mode)


def link(name, to):
    return entry(name, tarfile.SYMTYPE, to=str(to))


def hard_link(name, to):
    return entry(name, tarfile.LNKTYPE, to=str(to))


def owned(made, uid, gid, xattrs=None, time=0):
    """The entry `made`, with an owner and perhaps extended attributes."""
    info, _ = made
    info.uid, info.gid, info.mtime = uid, gid, time
    info.pax_headers = {
        f"SCHILY.xattr.{name}": value.decode(errors="surrogateescape")
        for name, value in (xattrs or {}).items()
    }
    return made


def tar(*entries):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for info, data in entries:
            archive.addfile(info, io.BytesIO(data))
    return out.getvalue()


def tar_of(files):
    return tar(*(file(name, data) for name, data in files.items()))


def digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def config(layers, env=(), architecture=ARCHITECTURE):
    return json.dumps(
        {
            "architecture": architecture,
            "os": "linux",
            "config": {"Env": list(env)},
            "rootfs": {"type": "layers", "diff_ids": [digest(layer) for layer in layers]},
        }
    ).encode()


def add_blob(files, data, kind):
    data = data if isinstance(data, bytes) else json.dumps(data).encode()
    files["blobs/" + digest(data).replace(":", "/")] = data
    return {"mediaType": OCI + kind, "digest": digest(data), "size": len(data)}


def add_manifest(files, layers, **settings):
    manifest = {
        "schemaVersion": 2,
        "mediaType": OCI + "manifest.v1+json",
        "config": add_blob(files, config(layers, **settings), "config.v1+json"),
        "layers": [
            add_blob(files, gzip.compress(layer, 1, mtime=0), "layer.v1.tar+gzip")
            for layer in layers
        ],
    }
    return add_blob(files, manifest, "manifest.v1+json")


def with_index(files, *descriptors):
    return {
        **files,
        "oci-layout": b'{"imageLayoutVersion": "1.0.0"}',
        "index.json": json.dumps({"schemaVersion": 2, "manifests": descriptors}).encode(),
    }


def oci_layout(*layers, **settings):
    """The files of a layout, by path."""
    files = {}
    return with_index(files, add_manifest(files, layers, **settings))


def programs(*names):
    """Entries for these programs of the host's, in /bin, and for the libraries that they load."""
    files = {}
    for name in names:
        path = shutil.which(name, path=host.SYSTEM_PATH)
        files[f"/bin/{name}"] = path
        needed = subprocess.run(["ldd", path], capture_output=True, text=True, check=True).stdout
        files.update({library: library for library in re.findall(r"/\S+", needed)})
    return [file(name[1:], Path(path).read_bytes(), 0o755) for name, path in files.items()]


def import_image(hutch, name, data, *flags):
    return hutch("image", "import", *flags, hutch.write("image.tar", data), name)
