"""What a Compose file comes to, and what is refused."""

import codecs
import re

import pytest
from hutch._providers import compose
from hutch._providers.images import Build
from hutch._providers.services import Healthcheck, Service
from hutch._providers.variables import interpolate

WHOLE = """
version: "3.9"
x-shared: &shared
  init: true
  restart: no
services:
  web:
    <<: *shared
    x-default: true
    build:
      context: ./app
      dockerfile: web.Dockerfile
      args: [FLAVOUR=mint, GIVEN, UNSET]
      target: last
    entrypoint: ["/start", 010]
    command: serve --name 'two words'
    user: 1000:1000
    working_dir: /srv
    environment:
      GIVEN:
      PRICE: $$5
      DEBUG: no
      VERSION: 3.10
      FIRST: ${FROM_DOT_ENV}
    env_file: [web.env, {path: absent.env, required: false}]
    network_mode: none
    cap_add: []
    mem_limit: 0.5gb
    deploy: {resources: {limits: {cpus: "1.5", pids: 50}}}
    healthcheck: {test: curl localhost, interval: 1m30s, timeout: 500ms, retries: 2}
"""


MERGES = "x-0: &m0 {k: v}\n" + "".join(
    f"x-{n + 1}: &m{n + 1} {{<<: [*m{n}, *m{n}], k{n}: v}}\n" for n in range(12)
)


def read(folder, text):
    service = Service()
    (folder / "compose.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    compose.apply(service, folder / "compose.yaml", {"GIVEN": "yes"})
    return service


def as_on_windows(text):
    return codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode()


@pytest.mark.parametrize("saved", [str.encode, as_on_windows])
def test_every_key_that_is_honoured(tmp_path, saved):
    (tmp_path / ".env").write_bytes(saved("FROM_DOT_ENV=dot\nGIVEN=no\n"))
    (tmp_path / "web.env").write_bytes(saved("FIRST=lost\nSECOND='kept too'\n"))
    env = {"GIVEN": "yes", "PRICE": "$5", "DEBUG": "no", "VERSION": "3.10", "FIRST": "dot"}
    assert read(tmp_path, saved(WHOLE)) == Service(
        name="web",
        build=Build(
            tmp_path / "app", "web.Dockerfile", {"FLAVOUR": "mint", "GIVEN": "yes"}, "last"
        ),
        entrypoint=["/start", "010"],
        command=["serve", "--name", "two words"],
        user="1000:1000",
        cwd="/srv",
        env={**env, "SECOND": "kept too"},
        offline=True,
        limits={"memory_mb": 512, "cpus": 1.5, "processes": 50},
        healthcheck=Healthcheck(["CMD-SHELL", "curl localhost"], 90, 0.5, None, 2),
    )


def test_all_that_cannot_be_honoured_is_named_at_once(tmp_path):
    text = """
    networks: {inner: {internal: true}}
    services:
      web:
        build: {ssh: [default]}
        cap_add: [NET_ADMIN]
        network_mode: host
        volumes: ["./data:/data"]
        deploy: {resources: {reservations: {memory: 1g}}}
    """
    with pytest.raises(compose.ComposeError) as refusal:
        read(tmp_path, text)
    assert str(refusal.value).partition("cannot honour ")[2].split("; ") == [
        "networks",
        "services.web.cap_add",
        "services.web.build.ssh",
        "services.web.network_mode: host",
        "services.web.volumes: ./data:/data",
        "services.web.deploy.resources.reservations",
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("services: {a: {}, b: {}}", "one service for each task, and this has 2: a, b"),
        ("", "it has no services"),
        ("[1]", "it must be a mapping"),
        ("services: {a: [", "while parsing"),
        ("services: {a: {mem_limit: lots}}", "services.a.mem_limit: 'lots' is not a size"),
        ("services: {a: {image: [x]}}", "services.a.image: it must be a string"),
        ("services: {a: {healthcheck: {timeout: 5}}}", "timeout: '5' is not a duration"),
        ("services: {a: {env_file: absent.env}}", "absent.env"),
        ("services: {a: {image: '${UNSET:?name one}'}}", "UNSET is required: name one"),
        ("services: {a: {image: '${UNSET:-a'}}", "not closed"),
        ("services: {a: {image: '${}'}}", "must be followed by"),
        pytest.param("#" * (1 << 20) + "\n", "larger than 1 MB", id="large"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(compose.ComposeError, match=f"compose.yaml: .*{re.escape(cause)}"):
        read(tmp_path, text)


def test_merges_are_bounded(tmp_path, monkeypatch):
    text = MERGES + "services: {a: {environment: *m12}}"
    assert len(read(tmp_path, text).env) == 13
    monkeypatch.setattr(compose, "KEYS_MAX", 100)
    with pytest.raises(compose.ComposeError, match="more than 100 keys"):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("env", "service"),
    [
        ("A=xx\n" + "A=${A}${A}\n" * 22, "{}"),
        ("A=" + "x" * 5000, "{image: " + "$A" * 1000 + "}"),
        ("", "{command: [&a " + "x" * 5000 + ", *a" * 1000 + "]}"),
        ("#" * 50000, "{env_file: [" + ".env, " * 100 + "]}"),
    ],
    ids=["doubling", "variables", "aliases", "files"],
)
def test_expansion_is_bounded(tmp_path, env, service):
    (tmp_path / ".env").write_text(env)
    with pytest.raises(compose.ComposeError, match="expands to more than 4 MB"):
        read(tmp_path, f"services: {{a: {service}}}")


def test_an_env_file_sees_its_earlier_lines_and_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("OUTER", "o")
    (tmp_path / "a.env").write_text("A=1\nA=${A}2\nB=${A}${OUTER}${UNSET:-u}\nBARE\n")
    assert read(tmp_path, "services: {a: {env_file: a.env}}").env == {"A": "12", "B": "12ou"}


@pytest.mark.parametrize("name", ["../canary", "{top}/canary", "link", ".env"])
def test_an_env_file_must_be_the_tasks_own(tmp_path, name):
    (tmp_path / "canary").write_text("KEY=secret")
    (task := tmp_path / "task").mkdir()
    (task / (".env" if name == ".env" else "link")).symlink_to("../canary")
    uses = "environment: [KEY]" if name == ".env" else f"env_file: {name.format(top=tmp_path)}"
    with pytest.raises(compose.ComposeError, match="outside the task's folder"):
        read(task, f"services: {{a: {{{uses}}}}}")
    compose.apply(service := Service(), task / "compose.yaml", {}, task=tmp_path)
    assert service.env == {"KEY": "secret"}


def test_a_configuration_made_in_python_names_any_env_file(tmp_path):
    (path := tmp_path / "a.env").write_text("A=1")
    compose.apply(service := Service(), {"services": {"a": {"env_file": str(path)}}}, {})
    assert service.env == {"A": "1"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("$SET/${SET}s/$UNSET.", "a/as/."),
        ("$$SET $ $1", "$SET $ $1"),
        ("${EMPTY:-x} ${EMPTY-x} ${UNSET-x}", "x  x"),
        ("${EMPTY:+x} ${EMPTY+x} ${UNSET+x}", " x "),
        ("${UNSET:-${EMPTY:-$SET}}!", "a!"),
        ("${SET:?${UNSET:?}} $DOLLAR", "a $SET"),
    ],
)
def test_interpolation(text, expected):
    assert interpolate(text, {"SET": "a", "EMPTY": "", "DOLLAR": "$SET"}) == expected
