"""Holds /openapi.json against the server that serves it."""

import re

import jsonschema
import pytest
from openapi_spec_validator import validate
from support import host
from support.hutch import Hutch
from support.server import Server

METHODS = {"get", "put", "post", "patch", "delete"}
POLICY = {"timeout_s": 60, "memory_mb": 256, "env": {"A": "b"}}
FILES = [{"path": "a", "text": "", "executable": True}, {"path": "b", "base64": "AA=="}]
CODE = {
    "code": "import os; os.write(1, b'\\xff'); os.write(2, b'\\xff'); open('new', 'w'); 1 / 0",
    "language": "python",
    "args": [],
    "stdin": "",
    "files": FILES,
    "return_files": True,
    "packages": [],
}
EXECUTE = {"code": "", "language": "bash", "timeout": 60, "allow_network": False, "env_vars": {}}
PROCESSES = "/v1/sandboxes/{id}/processes"
PROCESS = PROCESSES + "/{process}"
CALLS = [
    ("post", "/v1/run", {**CODE, "policy": POLICY}),
    ("post", "/v1/run", {"command": ["cat"], "stdin_base64": ""}),
    ("post", "/v1/sandboxes", {"policy": POLICY, "ttl_s": 1, "metadata": {}, "packages": []}),
    ("get", "/v1/sandboxes", None),
    ("get", "/v1/sandboxes/{id}", None),
    ("patch", "/v1/sandboxes/{id}", {"ttl_s": 600, "metadata": {"a": "b"}}),
    ("post", "/v1/sandboxes/{id}/run", CODE),
    ("get", "/v1/sandboxes/{id}/usage", None),
    ("put", "/v1/sandboxes/{id}/files/{path}", b"x"),
    ("get", "/v1/sandboxes/{id}/files/{path}", None),
    ("get", "/v1/sandboxes/{id}/files", None),
    ("delete", "/v1/sandboxes/{id}/files/{path}", None),
    ("put", "/v1/sandboxes/{id}/files", b"x"),
    ("delete", "/v1/sandboxes/{id}/files", None),
    ("post", PROCESSES, {"command": ["cat"], "terminal": {"rows": 1, "columns": 1}}),
    ("get", PROCESSES, None),
    ("post", f"{PROCESS}/input", b"x"),
    ("post", f"{PROCESS}/resize", {"rows": 2, "columns": 2}),
    ("post", f"{PROCESS}/signal", {"signal": "CONT"}),
    ("get", f"{PROCESS}/output", None),
    ("get", PROCESS, None),
    ("delete", PROCESS, None),
    ("post", "/v1/sandboxes/{id}/ports", {"port": 1, "public": False}),
    ("get", "/v1/sandboxes/{id}/ports", None),
    ("get", "/v1/sandboxes/{id}/ports/{port}/tunnel", None),
    ("delete", "/v1/sandboxes/{id}/ports/{port}", None),
    ("get", "/v1/sandboxes/{id}/changes", None),
    ("get", "/v1/changes", None),
    ("get", "/v1/changes/{id}", None),
    ("post", "/v1/changes/{id}/apply", {"paths": [], "force": False}),
    ("post", "/v1/sandboxes/{id}/changes/apply", {}),
    ("delete", "/v1/changes/{id}", None),
    ("post", "/v1/sandboxes/{id}/snapshots", {"name": "kept"}),
    ("post", "/v1/sandboxes/{id}/fork", {"count": 1}),
    ("post", "/v1/sandboxes/{id}/restore", {"snapshot": "kept"}),
    ("post", "/v1/sandboxes/{id}/pause", None),
    ("post", "/v1/sandboxes/{id}/resume", None),
    ("post", "/v1/run", {"code": "", "snapshot": "kept"}),
    ("post", "/v1/sandboxes", {"snapshot": "kept", "persist": False, "on_expiry": "delete"}),
    ("get", "/v1/snapshots", None),
    ("get", "/v1/snapshots/{id}", None),
    ("delete", "/v1/snapshots/{id}", None),
    ("post", "/v1/sandboxes/{id}/reset", None),
    ("delete", "/v1/sandboxes/{id}", None),
    ("post", "/v1/images", {"name": "a", "dockerfile": "FROM scratch", "args": {}}),
    ("post", "/execute", EXECUTE),
    ("post", "/mcp", {"jsonrpc": "2.0", "method": "notifications/initialized"}),
    ("get", "/v1/runs", None),
    ("get", "/v1/runs/{id}", None),
    ("get", "/v1/host", None),
    ("get", "/health", None),
    ("get", "/metrics", None),
    ("get", "/openapi.json", None),
]


@pytest.fixture(scope="module")
def server(bin_dir):
    with Hutch(bin_dir) as hutch:
        config = {"builds": {}, "audit": {"output_kb": 1}, "max": {"projects": [str(hutch.dir)]}}
        with Server(hutch, config=config) as instance:
            yield instance


@pytest.fixture(scope="module")
def document(server):
    return server.request("GET", "/openapi.json").expect(200)


def closed(node):
    """The same, but a key that is not described is an error."""
    if not isinstance(node, dict):
        return node
    strict = {"additionalProperties": False} if node.get("required") and "type" in node else {}
    return {**strict, **{key: closed(value) for key, value in node.items()}}


def check(document, schema, value):
    jsonschema.validate(value, closed({**schema, "components": document["components"]}))


def test_the_document_is_valid(document):
    validate(document)


def test_every_route_is_described_and_called(document):
    described = {(m, path) for path, item in document["paths"].items() for m in METHODS & {*item}}
    assert described == {(method, path) for method, path, _ in CALLS}
    table = "".join((host.ROOT / "src/server" / f).read_text() for f in ["v1/api.c", "mcp/http.c"])
    routes = re.findall(r'\{"([A-Z]+)", "(/[^"]*)"', table)
    assert described == {(method.lower(), path.replace("*", "")) for method, path in routes}


def test_requests_and_responses_match_their_schemas(server, document):
    in_project = {"project": str(server.hutch.dir)}
    box = server.create(policy=in_project)
    left = server.run("open('left', 'w')", policy=in_project)
    check(document, {"$ref": "#/components/schemas/Result"}, left)
    for method, path, body in CALLS:
        operation = document["paths"][path][method]
        if isinstance(body, dict):
            check(document, operation["requestBody"]["content"]["application/json"]["schema"], body)
        id = left["changes"]["id"] if (method, path) == ("delete", "/v1/changes/{id}") else box
        id = "kept" if path.startswith("/v1/snapshots") else id
        id = left["id"] if path.startswith("/v1/runs") else id
        query = "?path=/tmp" + "/f" * (method != "get") if path.endswith("/files") else ""
        target = path.format(id=id, path="f", process=1, port=1) + query
        upgrade = {"Connection": "upgrade", "Upgrade": "tcp"} if path.endswith("/tunnel") else {}
        reply = server.request(method.upper(), target, body, upgrade)
        content = operation["responses"][str(reply.status)].get("content")
        assert bool(content) == bool(reply.body), path
        if content:
            described = content[reply.headers.get_content_type()]
            if "schema" in described:
                check(document, described["schema"], reply.json)
        if path.endswith("/reset"):
            box = reply.json["id"]

        refusal = server.client(None).request(method.upper(), target, body)
        assert (refusal.status == 401) == (operation.get("security") != []), path
        if refusal.status == 401 and path != "/mcp":
            check(document, {"$ref": "#/components/schemas/Error"}, refusal.json)


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("/v1/run", "RunRequest"),
        ("/v1/sandboxes", "SandboxRequest"),
        ("/execute", "ExecuteRequest"),
    ],
)
def test_the_keys_described_are_the_keys_taken(server, document, path, name):
    detail = server.request("POST", path, {"zzzzzzzzzz": 1}).expect(400)["detail"]
    taken = detail.partition("the keys are ")[2].split(", ")
    assert set(taken) == set(document["components"]["schemas"][name]["properties"])
