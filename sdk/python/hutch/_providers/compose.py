"""Reads a Compose file that has one service. Each key is honoured, or refused by its name."""

from __future__ import annotations

import math
import os
import platform
import re
import shlex
from collections import ChainMap, UserDict
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, Callable

import yaml
from dotenv.main import DotEnv
from dotenv.variables import parse_variables

from ..errors import HutchError
from .images import Build
from .services import Healthcheck, Service
from .variables import interpolate

FILE_BYTES_MAX = 1 << 20
# Aliases, merges and variables let a small file stand for a huge one.
EXPANDED_MAX = 4 << 20
KEYS_MAX = 100_000
MEGABYTES = {"": 2**-20, "k": 2**-10, "m": 1, "g": 2**10, "t": 2**20}
SECONDS = {"us": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}

# Whatever their value, these change nothing that the code or its results could show.
WITHOUT_EFFECT = {
    "container_name",
    "expose",
    "init",
    "labels",
    "stdin_open",
    "stop_grace_period",
    "stop_signal",
    "tty",
}
# These describe a sandbox as it is, if they have one of these values.
ALREADY_SO = {
    "platform": {"linux", f"linux/{ARCHITECTURES.get(platform.machine())}"},
    "privileged": {"false"},
    "pull_policy": {"build", "if_not_present", "missing"},
    "read_only": {"false"},
    "restart": {"no"},
}

Handlers = Mapping[str, Callable[[Any], object]]


class ComposeError(HutchError):
    """A Compose file is malformed, or asks for what a sandbox cannot give."""


class _Loader(yaml.SafeLoader):  # type: ignore[misc]
    """Scalars stay as they were written: PyYAML would read `no` as false, and 010 as 8."""

    _keys = 0

    def flatten_mapping(self, node: Any) -> None:
        """PyYAML calls this for a mapping each time that it is merged into another."""
        super().flatten_mapping(node)
        self._keys += len(node.value)
        if self._keys > KEYS_MAX:
            raise ValueError(f"with its merges it has more than {KEYS_MAX} keys")


for _kind in ("bool", "int", "float", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_kind}", _Loader.construct_scalar)


def _mapping(value: object) -> dict[Any, Any]:
    if not isinstance(value, (dict, type(None))):
        raise ValueError("it must be a mapping")
    return value or {}


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _megabytes(size: str) -> int:
    if not (found := re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([kmgt])i?)?b?", size.lower())):
        raise ValueError(f"{size!r} is not a size such as 512m")
    return math.ceil(float(found[1]) * MEGABYTES[found[2] or ""])


def _seconds(duration: str) -> float:
    part = r"(\d+(?:\.\d+)?)(us|ms|s|m|h)"
    if not re.fullmatch(f"0|(?:{part})+", duration):
        raise ValueError(f"{duration!r} is not a duration such as 1m30s")
    return sum(float(number) * SECONDS[unit] for number, unit in re.findall(part, duration))


def _checked_size(path: Path) -> Path:
    if path.stat().st_size > FILE_BYTES_MAX:
        raise ValueError(f"{path} is larger than 1 MB")
    return path


class _Metered(UserDict[str, str]):
    """Variables that report the length of each value that is used."""

    def __init__(self, variables: Mapping[str, str], spend: Callable[[int], None]) -> None:
        self.data, self._spend = variables, spend  # type: ignore[assignment]

    def __getitem__(self, name: str) -> str:
        self._spend(len(self.data[name]))
        return self.data[name]


class _Reader:
    """Lays a service's keys over a Service, as a later Compose file is laid over an earlier one."""

    def __init__(self, service: Service, folder: Path, task: Path, copied: Collection[str]) -> None:
        self.service, self.folder, self.task, self.copied = service, folder, task, copied
        self.variables: Mapping[str, str] = {}
        self._expanded = 0
        self.refused: list[str] = []
        self._where: list[str] = []

    def read(self, section: object, handlers: Handlers) -> None:
        """Handlers are called in their own order, whatever the file's."""
        given = {key: value for key, value in _mapping(section).items() if value is not None}
        for key, value in given.items():
            if key not in handlers and not str(key).startswith("x-") and value not in ([], {}):
                self.refuse(str(key))
        for key in filter(given.__contains__, handlers):
            self._where.append(key)
            handlers[key](given[key])
            self._where.pop()

    @property
    def where(self) -> str:
        return ".".join(self._where)

    def refuse(self, key: str = "", value: str = "") -> None:
        name = ".".join(filter(None, [self.where, key]))
        self.refused.append(f"{name}: {value}" if value else name)

    def spend(self, size: int) -> None:
        self._expanded += size
        if self._expanded > EXPANDED_MAX:
            raise ValueError(f"it expands to more than {EXPANDED_MAX >> 20} MB")

    def env_file(self, path: Path) -> dict[str, str]:
        if not Path(os.path.realpath(path)).is_relative_to(self.task):
            raise ValueError(f"{path} leads outside the task's folder, {self.task}")
        self.spend(_checked_size(path).stat().st_size)
        values: dict[str, str] = {}
        known = _Metered(ChainMap(values, os.environ), self.spend)
        for name, value in DotEnv(path, encoding="utf-8-sig").parse():
            if value is not None:
                values[name] = "".join(part.resolve(known) for part in parse_variables(value))
        return values

    def text(self, value: object) -> str:
        if not isinstance(value, (str, int, float)):
            raise ValueError("it must be a string or a number")
        written = str(value).lower() if isinstance(value, bool) else str(value)
        self.spend(len(written))
        return interpolate(written, self.variables)

    def flag(self, value: object) -> bool:
        return self.text(value).lower() in ("true", "yes")

    def words(self, value: object) -> list[str]:
        if isinstance(value, list):
            return [self.text(word) for word in value]
        return shlex.split(self.text(value))

    def assignments(self, value: object) -> dict[str, str]:
        """A name without a value takes the caller's, if there is one."""
        if isinstance(value, list):
            parts = [self.text(each).partition("=") for each in value]
            given = {name: text if equals else None for name, equals, text in parts}
        else:
            given = {str(k): v if v is None else self.text(v) for k, v in _mapping(value).items()}
        found = {k: self.variables.get(k) if v is None else v for k, v in given.items()}
        return {name: text for name, text in found.items() if text is not None}

    def setter(self, target: object, name: str, parse: Callable[[Any], object]) -> Any:
        return lambda value: setattr(target, name, parse(value))

    def limit(self, key: str, parse: Callable[[str], float]) -> Callable[[Any], None]:
        def take(value: object) -> None:
            # To Compose, 0 and -1 mean no limit.
            if (number := parse(self.text(value))) > 0:
                self.service.limits[key] = number

        return take

    def only(self, allowed: Collection[str]) -> Callable[[Any], None]:
        def check(value: object) -> None:
            if (text := self.text(value)).lower() not in allowed:
                self.refuse(value=text)

        return check

    def build(self, value: object) -> None:
        build = self.service.build = self.service.build or Build(self.folder)
        handlers = {
            "context": self.setter(build, "context", lambda path: self.folder / self.text(path)),
            "dockerfile": self.setter(build, "dockerfile", self.text),
            "args": lambda args: build.args.update(self.assignments(args)),
            "target": self.setter(build, "target", self.text),
            "no_cache": self.setter(build, "no_cache", self.flag),
            "pull": self.only({"false"}),
        }
        self.read({"context": value} if isinstance(value, str) else value, handlers)

    def env_files(self, value: object) -> None:
        for each in _list(value):
            entry = each if isinstance(each, dict) else {"path": each}
            for key in entry.keys() - {"path", "required"}:
                self.refuse(str(key))
            path = self.folder / self.text(entry.get("path"))
            if path.exists() or self.flag(entry.get("required", True)):
                self.service.env.update(self.env_file(path))

    def network_mode(self, value: object) -> None:
        self.only({"none", "bridge", "default"})(value)
        self.service.offline = self.text(value) == "none"

    def volumes(self, value: object) -> None:
        for volume in _list(value):
            text = self.text(volume.get("target", "") if isinstance(volume, dict) else volume)
            if text not in self.copied:
                self.refuse(value=text)

    def test(self, value: object) -> list[str]:
        return self.words(value) if isinstance(value, list) else ["CMD-SHELL", self.text(value)]

    def healthcheck(self, value: object) -> None:
        check = self.service.healthcheck = self.service.healthcheck or Healthcheck()
        handlers = {
            "test": self.setter(check, "test", self.test),
            "retries": self.setter(check, "retries", lambda count: int(self.text(count))),
            # A sandbox that is starting is asked often in any case.
            "start_interval": lambda time: _seconds(self.text(time)),
            "disable": self.setter(
                check, "test", lambda off: ["NONE"] if self.flag(off) else check.test
            ),
        }
        for key in ("interval", "timeout", "start_period"):
            handlers[key] = self.setter(check, f"{key}_s", lambda time: _seconds(self.text(time)))
        self.read(value, handlers)

    def deploy(self, value: object) -> None:
        limits = {
            "cpus": self.limit("cpus", float),
            "memory": self.limit("memory_mb", _megabytes),
            "pids": self.limit("processes", int),
        }
        resources = {"limits": lambda section: self.read(section, limits)}
        self.read(value, {"resources": lambda section: self.read(section, resources)})

    def one_service(self, value: object) -> None:
        service = self.service
        handlers = {
            **{key: lambda value: None for key in WITHOUT_EFFECT},
            **{key: self.only(allowed) for key, allowed in ALREADY_SO.items()},
            "image": self.setter(service, "image", self.text),
            "build": self.build,
            "entrypoint": self.setter(service, "entrypoint", self.words),
            "command": self.setter(service, "command", self.words),
            "user": self.setter(service, "user", self.text),
            "working_dir": self.setter(service, "cwd", self.text),
            "env_file": self.env_files,
            "environment": lambda given: service.env.update(self.assignments(given)),
            "network_mode": self.network_mode,
            "volumes": self.volumes,
            "healthcheck": self.healthcheck,
            "cpus": self.limit("cpus", float),
            "mem_limit": self.limit("memory_mb", _megabytes),
            "pids_limit": self.limit("processes", int),
            "deploy": self.deploy,
        }
        self.read(value, handlers)

    def services(self, value: object) -> None:
        names = list(dict.fromkeys([*filter(None, [self.service.name]), *_mapping(value)]))
        if len(names) != 1:
            raise ValueError(
                f"hutch runs one service for each task, and this has {len(names)}: "
                f"{', '.join(map(str, names))}. Start the others inside it, on localhost"
            )
        self.service.name = str(names[0])
        self.read(value, {names[0]: self.one_service})


def apply(
    service: Service,
    source: Path | Mapping[str, Any],
    variables: Mapping[str, str],
    copied: Collection[str] = (),
    task: Path | None = None,
) -> None:
    """Lays a file, or its parsed form, over `service`. `variables` go before the process's own.
    `copied` are the volumes whose files the framework moves in and out by itself. A file's
    env files must be beneath `task`, which by default is its own folder."""
    folder = source.resolve().parent if isinstance(source, Path) else Path.cwd()
    name = str(source) if isinstance(source, Path) else "the Compose configuration"
    # A parsed form comes from Python code, which could read any file by itself.
    task = (task or folder) if isinstance(source, Path) else Path("/")
    reader = _Reader(service, folder, task, copied)
    try:
        defaults = reader.env_file(folder / ".env") if (folder / ".env").is_file() else {}
        reader.variables = _Metered({**defaults, **os.environ, **variables}, reader.spend)
        if isinstance(source, Path):
            source = yaml.load(_checked_size(source).read_bytes(), _Loader)
        if not _mapping(source).get("services"):
            raise ValueError("it has no services")
        reader.read(source, {"version": bool, "name": bool, "services": reader.services})
    except (ValueError, OSError, RecursionError, yaml.YAMLError) as error:
        raise ComposeError(": ".join(filter(None, [name, reader.where, str(error)]))) from error
    if reader.refused:
        raise ComposeError(f"{name}: hutch cannot honour {'; '.join(reader.refused)}")
