"""What a model is told of the tools. tools.json has the fixed words and the caps, and is built into
the MCP server too. What depends on the sandbox's policy is added here."""

from __future__ import annotations

import copy
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

_FILE = json.loads(Path(__file__).with_name("tools.json").read_bytes())
TOOLS: dict[str, dict[str, Any]] = _FILE["tools"]
CAPS: dict[str, int] = _FILE["caps"]

# The HTTP API does not say which languages are installed.
PERSISTENT = ["python", "javascript", "typescript", "bash", "r", "java"]
LANGUAGES = ["python", "javascript", "typescript", "bash", "r", "c", "cpp", "go", "java", "rust"]


def top_folder(policy: dict[str, Any]) -> str:
    """Where the HTTP API's relative paths start."""
    return str(policy.get("project") or "/workspace")


def _phrase(name: str, *values: object) -> str:
    return " " + str(_FILE["phrases"][name]).format(*values)


def _listing(name: str, items: Sequence[str]) -> str:
    text, count = "", 0
    while count < len(items) and len(text) < CAPS["list_bytes"]:
        text += f"{', ' if count else ''}{items[count]}"
        count += 1
    more = f" and {len(items) - count} more" if count < len(items) else ""
    return _phrase(name, text + more) if items else ""


def _limits(policy: dict[str, Any]) -> str:
    hosts = [rule if isinstance(rule, str) else rule["host"] for rule in policy["network"]["allow"]]
    hosts = ["any public host" if host == "*" else host for host in hosts]
    amounts = policy["memory_mb"], f"{policy['cpus']:g}", policy["processes"], policy["disk_mb"]
    return "".join(
        [
            _phrase("timeout", f"{policy['timeout_s']:g}") if policy["timeout_s"] else "",
            _phrase("resources", *amounts),
            _phrase("cwd", policy["cwd"]),
            _phrase("project", policy["project"]) if policy.get("project") else "",
            _phrase("writable_root") if policy.get("writable_root") else "",
            _listing("commands", policy["commands"] or []),
            _listing("hosts", hosts) or _phrase("no_hosts"),
        ]
    )


def description(name: str, policy: dict[str, Any]) -> str:
    text = str(TOOLS[name]["description"])
    if name == "run_code":
        text += _listing("languages", LANGUAGES) + _listing("persistent", PERSISTENT)
    return text + _limits(policy) if name in ("run_code", "run_command") else text


def schema(name: str, policy: dict[str, Any]) -> dict[str, Any]:
    result: dict[str, Any] = copy.deepcopy(TOOLS[name]["inputSchema"])
    if "path" in result["properties"] and name != "changes":
        where = f"Absolute, or relative to {top_folder(policy)}."
        result["properties"]["path"]["description"] = where
    return result
