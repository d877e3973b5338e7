"""Servers with one pool, and runs that are known to have come from it."""

import contextlib
from pathlib import Path

from support import host, leftovers
from support.server import Server


class Pooled(Server):
    def __init__(self, hutch, *flags, config=None, preexec_fn=None, **pool):
        config = {"pools": [pool], **(config or {})}
        super().__init__(hutch, *flags, config=config, preexec_fn=preexec_fn)

    def stat(self, name):
        prefix = f"hutch_pool_{name}{{"
        return next(value for key, value in self.metrics().items() if key.startswith(prefix))

    def notices(self):
        return [line for line in self.log_path.read_text().splitlines() if " pool " in line]

    def wait_until_ready(self):
        host.wait_until(lambda: self.stat("ready") > 0)

    def hit(self, code, **more):
        """The result of a run that the pool served."""
        before = self.stat("hits_total")
        while True:
            self.wait_until_ready()
            misses = self.stat("misses_total")
            result = self.run(code, **more)
            if self.stat("hits_total") > before:
                return result
            assert self.stat("misses_total") > misses, "the run did not suit the pool"

    def templates(self):
        """The server's children that are Python: every other interpreter is a sandbox's."""
        found = []
        for child in leftovers.children_of(self.process.pid):
            with contextlib.suppress(OSError):
                if Path(f"/proc/{child}/comm").read_text().startswith("python"):
                    found.append(child)
        return found
