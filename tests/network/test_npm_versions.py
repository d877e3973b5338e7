"""--package gives the same outcome with npm 12, whose defaults are stricter, as with older ones."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from support import debian, host, indexes, net, package_cache
from support.hutch import output_of

BUILD = "echo 'module.exports = 42' > built.js"


def install_npm_12(folder):
    prefix = folder / "node"
    debian.conda_install(prefix, "nodejs=26")
    npm = [prefix / "bin/node", prefix / "bin/npm"]
    debian.run(*npm, "install", "--global", f"--prefix={prefix}", "npm@12.2.3")


@pytest.fixture(scope="session", params=["system", pytest.param("12", marks=pytest.mark.slow)])
def node(request):
    """A Node with that npm beside it. Session fixtures come before the network is left behind."""
    if request.param == "system":
        yield Path(package_cache.system_node())
        return
    with tempfile.TemporaryDirectory(prefix="hutch-node-") as top:
        prefix = Path(top) / "node"
        shutil.copytree(debian.cached("npm-12", install_npm_12) / "node", prefix, symlinks=True)
        assert npm_major(prefix / "bin/node") == 12
        yield prefix / "bin/node"


def npm_major(node):
    env = {"PATH": f"{node.parent}:{host.SYSTEM_PATH}"}
    return int(subprocess.check_output(["npm", "--version"], env=env).split(b".")[0])


def require(hutch, node, name, *flags):
    code = f"console.log(require('{name}'))"
    more = [f"--interpreter={node}", f"--package={name}", "-l", "js", "-c", code]
    return hutch.result("run", *flags, *more)


def test_install_scripts_run_and_a_failed_one_is_not_cached(node, hutch, web):
    index = indexes.Indexes(web)
    agent = "echo \"module.exports = '$npm_config_user_agent'\" > index.js"
    index.add_npm("inner", {}, scripts={"install": agent})
    index.add_npm(
        "outer", {"index.js": "module.exports = require('inner')"}, dependencies={"inner": "1"}
    )
    index.add_npm("broken", {"index.js": ""}, scripts={"postinstall": "exit 3"})
    flags = [*web.flags(), *indexes.FLAGS]
    assert "cannot install broken" in require(hutch, node, "broken", *flags)["hint"]
    assert list(package_cache.folder(hutch).iterdir()) == []
    assert output_of(require(hutch, node, "outer", *flags)).startswith(f"npm/{npm_major(node)}.")


def test_tarballs_come_from_the_hosts_that_are_allowed(node, hutch, web):
    index = indexes.Indexes(web)
    index.add_npm("by-url", {"index.js": "module.exports = 42"})
    needs = {"by-url": "https://other.test/files/by-url.tgz"}
    index.add_npm("pkg", {"index.js": "module.exports = require('by-url')"}, dependencies=needs)
    index.npm["pkg"]["dist"]["tarball"] = "https://other.test/files/pkg.tgz"
    flags = [*web.flags(), *indexes.FLAGS]
    assert "was refused other.test" in require(hutch, node, "pkg", *flags)["hint"]
    assert output_of(require(hutch, node, "pkg", *flags, "--index-allow=other.test")) == "42\n"


def test_a_dependency_comes_from_git_on_a_host_that_is_allowed(node, hutch, web):
    hutch.write("repo/package.json", '{"name": "by-git", "version": "1.0.0"}')
    hutch.write("repo/index.js", "module.exports = 42")
    script = "git init -q; git add .; git -c user.name=a -c user.email=a@a.test commit -qm a; "
    options = hutch.options(cwd=hutch.dir / "repo")
    subprocess.run(script + "git update-server-info", shell=True, check=True, **options)

    def serve_repository(request):
        path = hutch.dir / "repo/.git" / request.path.split("?")[0].removeprefix("/repo.git/")
        request.reply(*([path.read_bytes()] if path.is_file() else ["", 404]))

    web.routes["repo.git"] = serve_repository
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], text=True, **options).strip()
    needs = {"by-git": f"git+https://other.test/repo.git#{commit}"}
    main = {"index.js": "module.exports = require('by-git')"}
    indexes.Indexes(web).add_npm("pkg", main, dependencies=needs)
    flags = [*web.flags(), *indexes.FLAGS, "--index-allow=other.test"]
    assert output_of(require(hutch, node, "pkg", *flags)) == "42\n"


def test_a_stored_entry_is_installed_again_only_if_npm_skipped_its_scripts(node, hutch, web):
    index = indexes.Indexes(web)
    main = {"index.js": "module.exports = require('./built.js')"}
    index.add_npm("built", main, scripts={"postinstall": BUILD})
    index.npm["built"]["dist"]["tarball"] = f"http://127.0.0.1:{web.http.port}/files/built.tgz"
    skips = npm_major(node) >= 12
    member = "scripts-skipped" if skips else "scripts-run"
    package_cache.add_stored(hutch, web, member, "npm:built", node)
    for _ in range(2):
        assert output_of(require(hutch, node, "built", *package_cache.flags(web))) == "42\n"
    assert bool(web.seen) == skips
    assert [start["who"] for start in net.records(hutch, "start")].count("packages") == 1
