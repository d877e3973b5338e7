"""A long-lived sandbox that is called as a notebook is."""

from support.hutch import output_of


class Box:
    def __init__(self, server, **policy):
        self.server, self.id = server, server.create(policy=policy)

    def __call__(self, code, language="python", **more):
        return self.server.run(code, self.id, language=language, **more)

    def value(self, code, language="python", **more):
        """The last expression as text."""
        result = self(code, language, **more)
        assert (result["status"], result["state_lost"]) == ("success", False), result
        return result["results"][result["main_result"]]["text/plain"]

    def running(self):
        return output_of(self.server.run(None, self.id, command=["ps", "-eo", "args"]))

    def close(self):
        self.server.request("DELETE", f"/v1/sandboxes/{self.id}")
