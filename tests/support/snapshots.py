"""A long-lived sandbox on a test server, with the routes of its state."""

import os


class Box:
    def __init__(self, server, id=None, **body):
        self.server, self.id = server, id or server.create(**body)
        self.path = f"/v1/sandboxes/{self.id}"

    def post(self, route, status=200, **body):
        return self.server.request("POST", f"{self.path}/{route}", body or None).expect(status)

    def run(self, code, **more):
        return self.server.run(code, self.id, **more)

    def __call__(self, code):
        """The value of a cell that must succeed with its variables."""
        result = self.run(code)
        assert result["status"] == "success" and not result["state_lost"], result
        return result["results"][-1]["text/plain"] if result["results"] else result["stdout"]

    def sh(self, script):
        result = self.run(None, command=["bash", "-ec", script])
        assert result["status"] == "success", result
        return result["stdout"]

    def snapshot(self, **body):
        return self.post("snapshots", 201, **body)

    def fork(self, count=1):
        reply = self.post("fork", 201, count=count)
        assert reply["variables"], reply["reason"]
        return [Box(self.server, each["id"]) for each in reply["sandboxes"]]

    def info(self, status=200):
        return self.server.request("GET", self.path).expect(status)

    def delete(self):
        self.server.request("DELETE", self.path).expect(204)


def stored(hutch):
    """The folders of all snapshots, finished or not."""
    return sorted(hutch.state.glob("snapshots/data/*"))


def disk_usage(hutch):
    statuses = (
        os.lstat(os.path.join(folder, name))
        for folder, _, files in os.walk(hutch.state / "snapshots")
        for name in files
    )
    return sum({each.st_ino: each.st_blocks * 512 for each in statuses}.values())
