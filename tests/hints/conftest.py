import pytest
from support.server import Server


@pytest.fixture(params=["one-shot", "long-lived"])
def run(request, hutch):
    """Runs code from the command line, under policy flags, and returns the result."""

    def one_shot(code, *flags, language="bash"):
        return hutch.result("run", "-l", language, *flags, "-c", code)

    def long_lived(code, *flags, language="bash"):
        with Server(hutch, *flags, config={"pools": []}) as server:
            body = {"code": code, "language": language}
            path = f"/v1/sandboxes/{server.create()}/run"
            return server.request("POST", path, body, {"Hutch-Audience": "cli"}).expect(200)

    return one_shot if request.param == "one-shot" else long_lived
