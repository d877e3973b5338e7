"""Pools that follow the standard modules that programs begin with."""

from support import host
from support.hutch import output_of
from support.server import Server

HEAD = "# A comment\r\n\nimport sys, re as regex\nfrom typing import List\n"
MODULES = "print(sorted(name for name in sys.modules if name[0] != '_' and 'hutch' not in name))"


def served_by_second_pool(server):
    names = (
        f'hutch_pool_{what}_total{{pool="1",language="python"}}' for what in ("hits", "misses")
    )
    return sum(server.metrics().get(name, 0) for name in names)


def test_programs_that_import_the_same_get_a_template_that_has(hutch):
    with Server(hutch) as server:
        server.wait_for_metric('hutch_pool_ready{pool="0",language="python"}', 2)
        before = output_of(server.run(HEAD + MODULES))
        host.wait_until(lambda: server.run(HEAD) and served_by_second_pool(server))
        count = served_by_second_pool(server)
        assert output_of(server.run(HEAD + MODULES, policy={"env": {"A": "b"}})) == before
        assert output_of(server.run(HEAD + "import json\nprint(1)")) == "1\n"
        own = [{"path": "typing.py", "text": "List = 'own'"}]
        assert output_of(server.run(HEAD + "print(List)", files=own)) == "own\n"
        assert served_by_second_pool(server) == count + 3

        late = "import sys, re\nprint('typing' in sys.modules)\nimport typing\n"
        renamed = "import re, sys as typing\nprint('typing' in typing.modules)\n"
        assert [output_of(server.run(code)) for code in (late, renamed)] == ["False\n"] * 2
        assert served_by_second_pool(server) == count + 3
