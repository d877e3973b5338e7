"""Real clients, unmodified and with no proxy settings: they work when allowed and fail when not."""

import shutil
import subprocess
from pathlib import Path

import certifi
import pytest
from support import host, indexes, net
from support.hutch import output_of
from support.net import KEY, WITH_KEY

# Each prints what the three URLs of its arguments give: decrypted, tunnelled and not allowed.
URLS = ["https://api.test/", "https://other.test/", "https://index.test/"]
PYTHON = """
import sys, {module}
for url in sys.argv[1:]:
    try: print({get}, end="")
    except OSError: print("refused")
"""
CLIENTS = {
    "curl": ("bash", 'for url; do curl -s "$url" || echo refused; done'),
    "urllib": (
        "python",
        PYTHON.format(module="urllib.request", get="urllib.request.urlopen(url).read().decode()"),
    ),
    "requests": ("python", PYTHON.format(module="requests", get="requests.get(url).text")),
    "fetch": (
        "javascript",
        """for (const url of process.argv.slice(2))
            process.stdout.write(await fetch(url).then((r) => r.text(), () => "refused\\n"));""",
    ),
    "java": (
        "java",
        """public class Main { public static void main(String[] urls) {
            for (String url : urls)
                try { java.net.URI.create(url).toURL().openStream().transferTo(System.out); }
                catch (java.io.IOException error) { System.out.println("refused"); }
        } }""",
    ),
    "go": (
        "go",
        """package main
        import ("fmt"; "io"; "net/http"; "os")
        func main() {
            for _, url := range os.Args[1:] {
                if reply, err := http.Get(url); err != nil { fmt.Println("refused") } else {
                    io.Copy(os.Stdout, reply.Body)
                }
            }
        }""",
    ),
}
COMPILED = ("go", "java")
NAMES = [pytest.param(name, marks=[pytest.mark.slow] * (name in COMPILED)) for name in CLIENTS]


@pytest.mark.timeout(600)
@pytest.mark.parametrize("client", NAMES)
def test_http_clients(hutch, web, client):
    language, code = CLIENTS[client]
    room = ["--timeout=500", "--memory=2048", "--disk=1024", "--cpus=2"]
    flags = [*web.flags(), *WITH_KEY, "--allow=other.test", *room]
    result = net.run(hutch, *flags, "-l", language, "-c", code, "--", *URLS)
    assert output_of(result).split() == ["hello", "hello", "refused"]
    assert [seen.headers["Authorization"] for seen in web.seen] == [f"Bearer {KEY}", None]
    assert net.denied(result) == ["index.test"]


def test_the_certifi_of_pypi_trusts_the_sandboxs_ca(hutch, web):
    """Debian's certifi is patched to name the system's bundle, and would pass anyway."""
    shutil.copytree(Path(certifi.__file__).parent, hutch.mkdir("site") / "certifi")
    where = "import sys; sys.path.insert(0, '/site'); import certifi; print(certifi.where())"
    code = f"""{where}
import ssl, urllib.request
for trust in {{"cafile": certifi.where()}}, {{"cadata": certifi.contents()}}:
    context = ssl.create_default_context(**trust)
    print(urllib.request.urlopen("https://api.test", context=context).status)"""
    lines = net.python(hutch, code, "--mount=site:/site", *web.flags(), *WITH_KEY)
    assert lines == ["/opt/hutch/ca/bundle.pem", "200", "200"]
    # A .pth file of the host's may have imported the host's own certifi.
    afresh = "import sys; [sys.modules.pop(name, 0) for name in ('certifi', 'certifi.core')]\n"
    assert net.python(hutch, afresh + where, "--mount=site:/site") == ["/site/certifi/cacert.pem"]


def git_backend(root):
    def serve(request):
        if not request.headers["Authorization"]:
            request.reply(status=401, headers={"WWW-Authenticate": "Basic"})
            return
        path, _, query = request.path.partition("?")
        env = {
            "PATH": host.SYSTEM_PATH,
            "GIT_PROJECT_ROOT": str(root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "git",
            "REQUEST_METHOD": request.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": request.headers["Content-Type"] or "",
            "HTTP_CONTENT_ENCODING": request.headers["Content-Encoding"] or "",
        }
        output = subprocess.check_output(["git", "http-backend"], input=request.body, env=env)
        head, _, body = output.partition(b"\r\n\r\n")
        request.reply(body, headers=dict(line.split(": ") for line in head.decode().splitlines()))

    return serve


def test_git_clones_and_pushes_with_a_credential(hutch, web):
    root = hutch.mkdir("repositories")
    subprocess.run(["git", "init", "-q", "--bare", "-b", "main", root / "r.git"], check=True)
    web.routes["r.git"] = git_backend(root)
    # Forty branches make git compress its request, and 3 MB makes it send the push in chunks.
    code = """set -e
        git config --global user.name N; git config --global user.email n@example.com
        git clone -q https://api.test/r.git one; cd one; git checkout -qb main
        head -c 3000000 /dev/urandom > data; git add data
        for n in $(seq 40); do git commit -q --allow-empty -m $n; git branch b$n; done
        git push -q --all; cd ..
        git clone -q https://api.test/r.git two; cmp one/data two/data; git -C two rev-parse HEAD
        git clone -q https://other.test/r.git || echo refused"""
    lines = net.shell(hutch, code, *web.flags(), "--credential=api.test=env:KEY,format=Basic x:{}")
    pushed = subprocess.check_output(["git", "-C", root / "r.git", "rev-parse", "main"], text=True)
    assert lines == [pushed.strip(), "refused"]
    assert any(seen.headers["Content-Encoding"] == "gzip" for seen in web.seen)
    assert any(seen.headers["Transfer-Encoding"] == "chunked" for seen in web.seen)


def test_pip_installs_a_native_wheel_in_the_sandbox(hutch, web):
    library = hutch.dir / "answer.so"
    source = b"int answer(void) { return 42; }"
    subprocess.run(["gcc", "-shared", "-xc", "-o", library, "-"], input=source, check=True)
    load = "import ctypes; answer = ctypes.CDLL(__path__[0] + '/answer.so').answer"
    indexes.Indexes(web).add_wheel(
        "demo", {"demo/__init__.py": load, "demo/answer.so": library.read_bytes()}
    )
    code = f"""pip install -q --retries 0 -i https://other.test/simple demo || echo refused
        pip install -q -i {indexes.PYPI} demo && python -c 'import demo; print(demo.answer())'"""
    assert net.shell(hutch, code, *web.flags(), "--allow=index.test") == ["refused", "42"]


def test_npm_installs_a_scoped_package_in_the_sandbox(hutch, web):
    indexes.Indexes(web).add_npm("@demo/pkg", {"index.js": "module.exports = 42"})
    code = f"""install="npm install --silent --no-audit --fetch-retries 0 @demo/pkg --registry"
        $install https://other.test/npm || echo refused
        $install {indexes.NPM} && node -p 'require("@demo/pkg")'"""
    lines = net.shell(hutch, code, *web.flags(), "--credential=index.test=env:KEY")
    assert lines == ["refused", "42"] and web.seen[0].path == "/npm/@demo%2fpkg"
