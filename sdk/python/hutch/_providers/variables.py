"""Compose's interpolation: $NAME, ${NAME}, ${NAME:-default}, ${NAME:?error} and their kin."""

from __future__ import annotations

import logging
import re
from collections.abc import Mapping

NESTING_MAX = 32

_PLACEHOLDER = re.compile(r"\$(?:(\$)|([A-Za-z_]\w*)|\{([A-Za-z_]\w*)(\}|:?[-?+])|\{)", re.ASCII)

log = logging.getLogger("hutch")


def _closing_brace(text: str, start: int) -> int:
    depth = 1
    for brace in re.finditer(r"[{}]", text[start:]):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return start + brace.start()
        if depth > NESTING_MAX:
            raise ValueError(f"variables are nested more than {NESTING_MAX} deep")
    raise ValueError("a ${ is not closed")


def _value(name: str, variables: Mapping[str, str]) -> str:
    if name not in variables:
        log.warning("the Compose file uses the variable %s, which is not set", name)
    return variables.get(name, "")


def _choose(name: str, operator: str, word: str, variables: Mapping[str, str]) -> str:
    is_set = bool(variables.get(name)) if operator[0] == ":" else name in variables
    if operator[-1] == "+":
        return interpolate(word, variables) if is_set else ""
    if is_set:
        return variables[name]
    if operator[-1] == "?":
        raise ValueError(f"the variable {name} is required: {interpolate(word, variables)}")
    return interpolate(word, variables)


def interpolate(text: str, variables: Mapping[str, str]) -> str:
    parts, at = [], 0
    while found := _PLACEHOLDER.search(text, at):
        dollar, bare, braced, operator = found.groups()
        parts.append(text[at : found.start()])
        at = found.end()
        if dollar:
            parts.append("$")
        elif bare or operator == "}":
            parts.append(_value(bare or braced, variables))
        elif braced:
            end = _closing_brace(text, at)
            parts.append(_choose(braced, operator, text[at:end], variables))
            at = end + 1
        else:
            raise ValueError("a ${ must be followed by a variable's name and }, -, ? or +")
    return "".join(parts) + text[at:]
