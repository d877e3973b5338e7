import pytest
from support.server import Server


@pytest.fixture(params=["one-shot", "long-lived"])
def shell(request, any_hutch):
    """Runs a Bash script under the flags, in each kind of sandbox, and gives the result."""

    def in_long_lived(script, *flags, **options):
        with Server(any_hutch, *flags, **options) as server:
            return server.run(script, server.create(), language="bash")

    return any_hutch.bash if request.param == "one-shot" else in_long_lived
