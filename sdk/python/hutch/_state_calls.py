"""The calls of the HTTP API that save, fork, restore and pause a sandbox."""

from __future__ import annotations

from urllib.parse import quote

from ._calls import Call, encode, read_info, read_infos, reading, sandbox_path, snapshot_id
from .results import SandboxInfo, Snapshot, from_json


def snapshot(sandbox: str, name: str | None) -> Call[Snapshot]:
    read = reading(lambda raw: from_json(Snapshot, raw))
    return Call("POST", f"{sandbox_path(sandbox)}/snapshots", read, encode({"name": name}))


def fork(sandbox: str, count: int) -> Call[list[SandboxInfo]]:
    return Call("POST", f"{sandbox_path(sandbox)}/fork", read_infos, encode({"count": count}))


def restore(sandbox: str, to: Snapshot | str) -> Call[SandboxInfo]:
    body = encode({"snapshot": snapshot_id(to)})
    return Call("POST", f"{sandbox_path(sandbox)}/restore", read_info, body)


def pause(sandbox: str) -> Call[SandboxInfo]:
    return Call("POST", f"{sandbox_path(sandbox)}/pause", read_info)


def resume(sandbox: str) -> Call[SandboxInfo]:
    return Call("POST", f"{sandbox_path(sandbox)}/resume", read_info)


def snapshots() -> Call[list[Snapshot]]:
    read = reading(lambda raw: [from_json(Snapshot, each) for each in raw["snapshots"]])
    return Call("GET", "/v1/snapshots", read)


def delete(which: Snapshot | str) -> Call[None]:
    return Call("DELETE", f"/v1/snapshots/{quote(snapshot_id(which), safe='')}", lambda body: None)
