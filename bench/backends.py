"""`print(1)` on each backend, cold and from a pool, beside its runtime's own start.

Container engines are those of the tests, so they need root. What is not installed is left out.
"""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import subprocess
import sysconfig
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from bench.cold import BUBBLEWRAP
from bench.harness import (
    HUTCH,
    PYTHON,
    ROOT,
    Options,
    Timing,
    command,
    from_tests,
    interleave,
    print_table,
)
from bench.microvm_peer import bare_qemu
from bench.service import Connection, serve, wait_for_pool

CODE = "print(1)"
LINKS = ("bin", "lib", "lib64")
Env = Mapping[str, str]


@dataclass
class Case:
    name: str
    policy: Mapping[str, object]
    bare: list[str]
    """The runtime alone, doing the same work."""
    env: Env = field(default_factory=dict)
    module: Path | None = None
    """What to run instead of Python. It has no pool."""


def skeleton(options: Options) -> Path:
    """A root that needs only /usr mounted."""
    root = options.scratch / "bundle/root"
    if not root.exists():
        (root / "usr").mkdir(parents=True)
        for name in LINKS:
            (root / name).symlink_to(f"usr/{name}")
    return root


def gvisor_case(options: Options) -> Case:
    bundle = skeleton(options).parent
    config = {
        "ociVersion": "1.0.2",
        "root": {"path": "root", "readonly": True},
        "process": {"args": [PYTHON, "-c", CODE], "cwd": "/", "user": {"uid": 0, "gid": 0}},
        "mounts": [{"type": "bind", "source": "/usr", "destination": "/usr", "options": ["ro"]}],
        "linux": {"namespaces": [{"type": "pid"}]},
    }
    (bundle / "config.json").write_text(json.dumps(config))
    flags = [f"--root={bundle}/state", "--rootless", "--ignore-cgroups", "--network=none"]
    bare = ["unshare", "--map-root-user", "--mount", "runsc", *flags, "run", f"--bundle={bundle}"]
    return Case("gvisor", {"backend": "gvisor"}, [*bare, "bare"])


def container_case(options: Options, engine: str, env: Env) -> Case:
    archive = shutil.make_archive(str(options.scratch / "skeleton"), "tar", skeleton(options))
    program = shutil.which(engine, path={**options.env, **env}["PATH"]) or engine
    subprocess.run(
        [program, "import", archive, "localhost/bare"],
        env={**options.env, **env},
        capture_output=True,
        check=True,
    )
    flags = ["--rm", "--network=none", "--volume=/usr:/usr:ro"]
    limits = ["--ulimit=nofile=1024", "--ulimit=nproc=4096"]
    bare = [program, "run", *flags, *limits, "localhost/bare", PYTHON, "-c", CODE]
    return Case(engine, {"backend": "docker", "container": {"engine": engine}}, bare, env)


def wasm_case(options: Options) -> Case:
    """The bare runtime is hutch's own runner, built to work outside a sandbox."""
    packages = Path(sysconfig.get_path("purelib"))
    library = next(packages.glob("wasmtime/*/_libwasmtime.so"))
    module, runner = options.scratch / "one.wasm", options.scratch / "runner"
    subprocess.run(
        ["clang", "--target=wasm32-wasi", "-O2", "-s", "-o", module, "-xc", "-"],
        input=b'#include <stdio.h>\nint main(void) { puts("1"); }',
        check=True,
    )
    (options.scratch / "wire").mkdir()
    (options.scratch / "wire/places.h").write_text(
        f'#define SANDBOX_WASM_LIBRARY "{library}"\n#define SANDBOX_WORKSPACE "/"\n'
        '#define WASM_ENV_PREFIX "WASI_"\n'
    )
    sources = [ROOT / "src/guest/shims/wasm_runner.c", ROOT / "build/src/base/libbase.a"]
    includes = [f"-I{options.scratch}", f"-I{ROOT}/src"]
    subprocess.run(["gcc", "-O2", "-D_GNU_SOURCE", *includes, "-o", runner, *sources], check=True)
    env = {"HUTCH_WASMTIME": str(packages)}
    return Case("wasm", {"backend": "wasm"}, [str(runner), str(module)], env, module)


def microvm_case(options: Options) -> Case:
    """Both are emulated, unless KVM works here and so favours hutch."""
    kernel = from_tests("debian").kernel()
    policy = {"backend": "microvm", "allow_emulation": True, "timeout_s": 120}
    env = {"HUTCH_VM_KERNEL": str(kernel)}
    return Case("microvm", policy, bare_qemu(options.scratch, kernel, CODE), env)


def cases(options: Options) -> Iterator[Case]:
    def has(*programs: str) -> bool:
        missing = [name for name in programs if not shutil.which(name, path=options.env["PATH"])]
        if missing:
            print(f"left out: what needs {' and '.join(missing)}")
        return not missing

    yield Case("native", {"backend": "native"}, [*BUBBLEWRAP, PYTHON, "-c", CODE])
    if has("clang", "wasm-ld"):
        yield wasm_case(options)
    if has("runsc"):
        yield gvisor_case(options)
    if not from_tests("debian").codename():
        print("left out: microvm, whose kernel is taken from Debian's packages for x86-64")
    elif has("qemu-system-x86_64", "cpio"):
        yield microvm_case(options)
    engines = from_tests("containers")
    for engine, needs in {"docker": ("dockerd", "runsc"), "podman": ("podman",)}.items():
        if os.geteuid() != 0:
            print(f"left out: {engine}, which needs root")
        elif has(*needs):
            with getattr(engines, engine)() as env:
                yield container_case(options, engine, env)


def pooled_ms(options: Options, case: Case, rounds: int) -> float:
    """The median of runs that each find the pool full and the machine at rest."""
    config = {"policy": case.policy, "pools": [{"language": "python", "min": 2, "max": 2}]}
    timing = Timing()
    with serve(options, config, **case.env) as (_, port):
        for _ in range(rounds):
            wait_for_pool(port, 2)
            time.sleep(0.3)
            with contextlib.closing(Connection(port)) as connection:
                start = time.perf_counter()
                connection.run_print(1)
                timing.samples_ms.append((time.perf_counter() - start) * 1000)
    return timing.median


def run(options: Options) -> None:
    rounds = options.count(11, smoke=1)
    figures = {}
    for case in cases(options):
        env = {**options.env, **case.env}
        policy = options.scratch / "policy.json"
        policy.write_text(json.dumps(case.policy))
        code = [str(case.module)] if case.module else ["-c", CODE]
        works = {
            "bare": command(case.bare, env),
            "cold": command([HUTCH, "run", f"--policy={policy}", *code], env),
        }
        timings = interleave(works, rounds, pause_s=0.05)
        pooled = None if case.module else pooled_ms(options, case, rounds)
        figures[case.name] = timings["bare"].median, timings["cold"].median, pooled

    rows = [
        [name, *(f"{ms:.1f}" if ms else "no pool" for ms in row)] for name, row in figures.items()
    ]
    print_table(["median, ms", "bare runtime", "cold", "pooled"], rows)
    for name, (bare, cold, pooled) in figures.items():
        options.target(f"{name}, cold / bare", cold / bare, at_most=1.2)
        if name == "gvisor" and pooled:
            options.target("gvisor, pooled / cold", pooled / cold, at_most=0.1)
