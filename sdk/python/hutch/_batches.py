"""Many one-shot runs at once, for both clients. Nothing here does I/O."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Mapping
from typing import Any, Union, cast

from ._calls import Data, Executable, Program, RunOptions
from .errors import HutchError, OverloadedError
from .results import Result

# A program, or the options of one run with its program under "program".
Job = Union[Program, Mapping[str, Any]]

# As many as a server runs at once by default.
CONCURRENCY = max(32, 4 * (os.cpu_count() or 1))
PATIENCE_S = 60
COMPILED_FOLDER = ".build/"


def expand(jobs: Iterable[Job], shared: RunOptions) -> list[tuple[Program, RunOptions]]:
    """A job's own options replace the shared ones of the same name."""
    if isinstance(jobs, (str, bytes, Mapping)):
        raise TypeError("`programs` is a list of programs; `run` takes a single one")
    runs = []
    for index, job in enumerate(jobs):
        own = dict(job) if isinstance(job, Mapping) else {"program": job}
        if "program" not in own:
            raise ValueError(f'programs[{index}] has no "program"')
        program = own.pop("program")
        runs.append((program, cast(RunOptions, {**shared, **own})))
    return runs


def check_concurrency(concurrency: int) -> int:
    if concurrency < 1:
        raise ValueError("`concurrency` must be at least 1")
    return concurrency


def pause_s(refusal: OverloadedError, first_try: float) -> float:
    """How long to wait before asking again. Nothing ran, so that is safe."""
    if time.monotonic() - first_try > PATIENCE_S:
        raise refusal
    return refusal.retry_after_s or 1


def compiling(options: RunOptions, timeout_s: float) -> RunOptions:
    """The limits on time and output are for the program, not for its compiler."""
    own = ("timeout_s", "cpu_s", "output_bytes")
    policy = {key: value for key, value in (options.get("policy") or {}).items() if key not in own}
    rest = {key: value for key, value in options.items() if key not in own}
    wanted = {"policy": policy, "phase": "compile", "return_files": True, "timeout_s": timeout_s}
    return cast(RunOptions, {**rest, **wanted})


def running(compiled: Result, options: RunOptions) -> RunOptions:
    files = dict(options.get("files") or {})
    for file in compiled.files:
        if file.path.startswith(COMPILED_FOLDER):
            if file.data is None:
                raise HutchError(f"the compiled program could not be fetched. {compiled.hint}")
            files[file.path] = Executable(file.data)
    return {**options, "files": files, "phase": "run"}


def one_for_each(program: Program, inputs: Iterable[Data]) -> list[Job]:
    if isinstance(inputs, (str, bytes)):
        raise TypeError("`inputs` is a list, with the standard input of each run")
    return [{"program": program, "stdin": each} for each in inputs]
