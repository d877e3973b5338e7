"""A server with an operator and two tenants, and an audit log of any length for it."""

import hashlib
import json
from urllib.parse import urlencode

from support.server import TOKEN, Server

TOKENS = [
    {"name": "ann", "token": TOKEN},
    {"name": "bob", "token": "bob-token"},
    {"name": "ops", "token": "ops-token", "operator": True},
]


def serve(hutch, **config):
    """Its own token is ann's. `bob` and `ops` are clients."""
    server = Server(hutch, config={"pools": [], "tokens": TOKENS, "memory_mb": 1 << 20, **config})
    server.bob, server.ops = server.client("bob-token"), server.client("ops-token")
    return server


def page(client, **query):
    return client.request("GET", f"/v1/runs?{urlencode(query)}").expect(200)


def ids(client, **query):
    return [run["id"] for run in page(client, **query)["runs"]]


def write_log(hutch, records):
    """An audit log with a true chain, from records that begin with `type`, `id` and `who`."""
    previous = "0" * 64
    with (hutch.mkdir(hutch.state) / "audit.jsonl").open("w") as log:
        for seq, record in enumerate(records, 1):
            whole = {"v": 1, "time": "2026-01-02T03:04:05.678Z", **record}
            whole.update(seq=seq, prev=previous)
            text = json.dumps(whole, separators=(",", ":"), ensure_ascii=False)[:-1]
            previous = hashlib.sha256(text.encode()).hexdigest()
            log.write(f'{text},"hash":"{previous}"}}\n')


def write_many_runs(hutch, count):
    """Copies of one real run, as ann's. Number N has the code `print(N)`, and only 0 failed."""
    hutch.python("pass")
    start, end = (
        {key: value for key, value in record.items() if key not in ("seq", "prev", "hash")}
        for record in hutch.audit()
    )

    def records():
        for number in range(count):
            own = {"id": f"{number:032x}", "who": "ann"}
            yield {**start, **own, "sandbox": own["id"], "code": f"print({number})"}
            yield {**end, **own, "status": "success" if number else "error"}

    write_log(hutch, records())
