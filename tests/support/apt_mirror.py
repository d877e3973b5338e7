"""A small Debian root, and a mirror of the packages that tests install in it. Both are cached."""

import hashlib
import urllib.parse

from support import debian

HOST = "index.test"
PACKAGES = ("jq", "nginx-light", "postgresql", "procps", "python3-pip", "sudo")
SOURCE = f"deb [trusted=yes] http://{HOST}/debian ./"


def build(folder):
    pool = folder / "pool"
    pool.mkdir()
    debian.run(
        *("mmdebstrap", "--variant=minbase", "--dpkgopt=force-unsafe-io"),
        "--dpkgopt=path-exclude=/usr/share/locale/*",
        '--aptopt=APT::Install-Recommends "false"',
        '--customize-hook=APT_CONFIG="$MMDEBSTRAP_APT_CONFIG" apt-get install -y --download-only '
        f"-o Dir::Cache::archives={pool} -o APT::Sandbox::User=root {' '.join(PACKAGES)}",
        f'--customize-hook=echo "{SOURCE}" > "$1/etc/apt/sources.list"',
        *(debian.release(), folder / "root.tar", "http://deb.debian.org/debian"),
    )
    (pool / "Packages").write_text(debian.run("dpkg-scanpackages", ".", cwd=pool))


def folder():
    """Holds root.tar and the flat repository `pool`. Making it takes root."""
    key = hashlib.sha256(repr(PACKAGES).encode()).hexdigest()[:12]
    return debian.cached(f"apt-mirror-{debian.release()}-{key}", build)


def serve(web, pool):
    """Returns the flags that let a sandbox reach it."""

    def send(request):
        path = pool / urllib.parse.unquote(request.path).rpartition("/")[2]
        request.reply(*([path.read_bytes()] if path.is_file() else ["", 404]))

    web.routes["debian"] = send
    return [f"--host={HOST}:80=127.0.0.1:{web.http.port}", "--allow=@apt"]
