"""What the providers for Inspect and Harbor share: images, a service's start, and files."""

import asyncio
import errno
import json
import subprocess

import pytest
from hutch import HutchError
from hutch._providers import images, sandboxes, services
from support import host, machine

pytestmark = [pytest.mark.slow, pytest.mark.boundary]

REGISTRY = "127.0.0.1:5000"
DOCKERFILE = """
FROM base
USER app
WORKDIR /home/app
ENTRYPOINT ["sh", "-c", "sleep 0.2; echo $0 $GREETING > ready; sleep 600"]
CMD ["hello"]
HEALTHCHECK --interval=50ms --retries=2000 CMD test -s ready
"""
CONNECT = r"""
    exec 3<> /dev/tcp/api.test/80
    printf 'GET / HTTP/1.0\r\nHost: api.test\r\n\r\n' >&3; cat <&3
"""
# Has one reply, and asks for another on the same connection when it is told to.
HOLD = r"""
    exec 3<> /dev/tcp/api.test/80
    printf 'GET / HTTP/1.1\r\nHost: api.test\r\n\r\n' >&3
    until [ "$line" = hello ]; do read -r line <&3; done
    echo open; read
    printf 'GET / HTTP/1.0\r\nHost: api.test\r\n\r\n' >&3; cat <&3
"""


@pytest.fixture
def operator(private_hutch):
    machine.add_image(private_hutch)
    yield private_hutch
    asyncio.run(services._client(services._policy_flags()).close())


def test_a_service_starts_as_its_image_says_and_files_have_their_users_rights(operator):
    if not host.IS_ROOT:
        pytest.skip("needs root; run `sudo ./dev test` to cover it")
    build = images.Build(operator.write("task/Dockerfile", DOCKERFILE).parent)
    service = services.Service(build=build, env={"GREETING": "there"})

    async def errno_of(call):
        with pytest.raises(OSError) as failure:
            await call
        return failure.value.errno

    async def main():
        await services.prepare(service)
        container = await services.start(service, [])
        box = container.box
        result = await container.run(["sh", "-c", "id -un; cat ready"])
        assert result.stdout == "app\nhello there\n"
        said = sandboxes.explained(await container.run(["id"], user="nobody-at-all")).stderr
        assert "no account called nobody-at-all" in said

        assert await sandboxes.read(box, "/etc/shadow", "root") == b"root:*:\n"
        assert await errno_of(sandboxes.read(box, "/etc/shadow", "app")) == errno.EACCES
        assert await errno_of(sandboxes.write(box, "/etc/new", "x", "app")) == errno.EACCES
        for user in ("root", "app"):
            path = f"/home/app/{user}/file"
            await sandboxes.write(box, path, b"\xff\0", user)
            assert await sandboxes.read(box, path, user, limit=2) == b"\xff\0"
            assert await errno_of(sandboxes.read(box, path, user, limit=1)) == errno.EFBIG
            assert await errno_of(sandboxes.read(box, "/home", user)) == errno.EISDIR
            assert await errno_of(sandboxes.read(box, "/absent", user)) == errno.ENOENT
            assert await errno_of(sandboxes.read(box, "/dev/zero", user)) == errno.EINVAL
            assert await errno_of(sandboxes.write(box, f"{path}/x", "", user)) == errno.ENOTDIR

    asyncio.run(main())


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"command": ["sh", "-c", "echo broken >&2; exit 3"]}, "exited with 3: broken"),
        ({"command": ["sleep", "600"]}, "not healthy after .* not yet"),
    ],
)
def test_a_service_that_does_not_come_up_says_why_and_leaves_no_sandbox(operator, settings, cause):
    retries = 2000 if "exited" in cause else 1
    check = services.Healthcheck(["CMD-SHELL", "echo not yet; exit 1"], 0.05, retries=retries)
    with pytest.raises(HutchError, match=cause):
        asyncio.run(
            services.start(services.Service(image="base", healthcheck=check, **settings), [])
        )
    assert asyncio.run(services._client(()).sandboxes()) == []


def test_a_task_has_the_network_that_it_asks_for(web, operator, monkeypatch):
    network = {"allow": ["api.test"], "hosts": {"api.test:80": f"127.0.0.1:{web.http.port}"}}
    policy = operator.write("policy.json", json.dumps({"network": network}))
    monkeypatch.setenv("HUTCH_TASK_POLICY", str(policy))

    async def reaches(container):
        return "hello" in (await container.run(["bash", "-ec", CONNECT])).stdout

    async def main():
        service = services.Service(image="base", cwd="/workspace")
        online = await services.start(service, services.internet())
        assert await reaches(online)
        held = await online.box.start(["bash", "-ec", HOLD])
        assert (await held.output(wait_s=60)).stdout == "open\n"
        await online.set_network([])
        assert not await reaches(online)
        await held.send("\n")
        assert "hello" not in (await held.wait(60)).stdout
        offline = services.Service(image="base", offline=True)
        assert not await reaches(await services.start(offline, services.internet()))
        await online.set_network(services.internet())
        assert await reaches(online)

    asyncio.run(main())


def test_an_image_is_pulled_once(own_network, operator, tmp_path):
    """skopeo is told that a registry of the test's stands for Docker Hub."""
    storage = {"filesystem": {"rootdirectory": str(tmp_path)}}
    settings = {"version": "0.1", "storage": storage, "http": {"addr": REGISTRY}}
    mirror = f'[[registry]]\nprefix = "docker.io"\nlocation = "{REGISTRY}"\ninsecure = true\n'
    operator.write(operator.home / ".config/containers/registries.conf", mirror)
    command = ["docker-registry", "serve", operator.write("registry.yml", json.dumps(settings))]
    log = tmp_path / "log"
    with log.open("w") as out, subprocess.Popen(command, stdout=out, stderr=out) as registry:
        try:
            host.wait_until(lambda: "listening on" in log.read_text())
            machine.add_image(operator, "pushed", User="app")
            done = operator("image", "push", "--insecure", "pushed", f"{REGISTRY}/library/tiny:1")
            assert done.returncode == 0, done.stderr
            assert asyncio.run(images.obtain("tiny:1")) == ("tiny:1", {"User": "app"})
        finally:
            registry.kill()
    assert asyncio.run(images.obtain("tiny:1"))[0] == "tiny:1"


def test_what_cannot_be_prepared_is_refused(own_network, operator, monkeypatch):
    def prepare(**settings):
        asyncio.run(services.prepare(services.Service("main", **settings)))

    prepare(image="base:latest")
    with pytest.raises(HutchError, match="run `hutch image pull registry.test/app`"):
        prepare(image="registry.test/app")
    with pytest.raises(HutchError, match="neither an image nor a build"):
        prepare()
    folder = operator.write("task/Dockerfile", "FROM base\nRUN echo no luck; exit 1\n").parent
    with pytest.raises(HutchError, match=r"(?s)build` failed.*no luck.*line 2"):
        prepare(build=images.Build(folder))
    monkeypatch.setenv("HUTCH_URL", f"unix:{operator.top}/none.sock")
    with pytest.raises(HutchError, match="HUTCH_URL names a server"):
        prepare(image="base")
