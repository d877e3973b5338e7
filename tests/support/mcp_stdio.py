"""Talks to `hutch mcp` with no client library."""

import json


def request(method, id=1, **params):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def tool(name, id=1, **arguments):
    return request("tools/call", id, name=name, arguments=arguments)


def converse(hutch, *messages, flags=()):
    """Pipes in all the messages at once, and returns the responses."""
    lines = [each if isinstance(each, str) else json.dumps(each) for each in messages]
    done = hutch("mcp", *flags, input="\n".join(lines))
    assert (done.returncode, done.stderr) == (0, "")
    return [json.loads(line) for line in done.stdout.splitlines()]


def use(hutch, *calls, flags=()):
    return [response["result"] for response in converse(hutch, *calls, flags=flags)]


def text_of(result):
    return result["content"][0]["text"]
