"""E2B's protocol, spoken without its clients."""

import base64
import json
import struct

from support.server import TOKEN, Client

STREAM = {"Content-Type": "application/connect+json"}
KEY = {"X-API-Key": TOKEN}


def frame(message):
    text = json.dumps(message).encode()
    return struct.pack(">BI", 0, len(text)) + text


def messages(response):
    while head := response.read(5):
        yield json.loads(response.read(struct.unpack(">BI", head)[1]))


class Box(Client):
    """A new sandbox; or with `keys`, the one that a control call has answered with."""

    def __init__(self, server, keys=None, **body):
        super().__init__(server.url, None)
        self.headers = {}
        self.keys = keys or self.request("POST", "/v2/sandboxes", body, KEY).expect(201)
        self.id = self.keys["sandboxID"]
        self.headers = {"E2b-Sandbox-Id": self.id, "X-Access-Token": self.keys["envdAccessToken"]}

    def send(self, method, path, body=None, headers=None):
        return super().send(method, path, body, {**self.headers, **(headers or {})})

    def control(self, method, action="", body=None, key=KEY):
        return Client(self.url, None).request(method, f"/sandboxes/{self.id}{action}", body, key)

    def kill(self):
        self.control("DELETE").expect(204)

    def visit(self, port, headers=None):
        """A request to a port, by the host that getHost() gives."""
        host = {"Host": f"{port}-{self.id}.{self.keys['domain']}"}
        return Client(self.url, None).request("GET", "/", None, {**host, **(headers or {})})

    def rpc(self, method, body):
        return self.request("POST", method, body)

    def stream(self, method, body):
        response = self.send("POST", method, body, STREAM).getresponse()
        assert response.status == 200
        return messages(response)

    def start(self, script, **more):
        config = {"cmd": "/bin/bash", "args": ["-l", "-c", script]}
        return self.stream("/process.Process/Start", frame({"process": config, **more}))

    def shell(self, script):
        """Its stdout, or the error that ended the stream."""
        *events, last = self.start(script)
        pieces = (event["event"].get("data", {}).get("stdout", "") for event in events)
        return last.get("error") or b"".join(map(base64.b64decode, pieces)).decode()


def pid_of(events):
    return next(events)["event"]["start"]["pid"]
