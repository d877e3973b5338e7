"""Holds a pooled Python just before it opens its script, and shortens its shutdown.

The process was started as `python3 /workspace/main.py` and waits here until that file exists.
Python then runs it by its usual way, so nothing of a cold start is imitated. This imports only
built-in modules: any other would hide a file of the same name beside the script.
"""

import _io
import atexit
import gc
import os
import sys

from hutch_request import CONTROL, read_request, reread_variables, reseed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import NoReturn

    from hutch_saved import Copy

RETURN_OPCODE = compile("", "", "exec").co_code[-2]

# The modules that were there before the script, none of which needs to be taken apart.
inherited: "dict[str, object]" = {}
script_frames: "list[FrameType]" = []


def flush_files() -> None:
    """Frozen objects are not listed, so this visits only what the script made."""
    for each in gc.get_objects():
        if issubclass(type(each), (_io.TextIOWrapper, _io.BufferedWriter, _io.BufferedRandom)):
            try:  # noqa: SIM105
                each.flush()
            except (OSError, ValueError):
                pass


def catch_script(frame: "FrameType", event: str, arg: object) -> None:
    """A trace function that keeps the script's own frame, and stops."""
    if frame.f_code.co_filename == sys.argv[0]:
        sys.settrace(None)
        script_frames.append(frame)


def ran_to_its_end() -> bool:
    """If so the exit code is 0. Any other is known only to Python's own shutdown."""
    frame = script_frames.pop() if script_frames else None
    return frame is not None and frame.f_code.co_code[frame.f_lasti] == RETURN_OPCODE


def exit_now() -> None:
    """Returns if the script's objects or output need Python's own shutdown after all."""
    alive = [True]
    sys.modules.pop("__main__").__dict__["__witness__"] = Witness(alive)
    gc.collect()
    if alive:
        return
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    except Exception:
        return
    os._exit(0)


class Witness:
    """Tells whether the names beside it have been finalised."""

    def __init__(self, alive: "list[bool]") -> None:
        self.alive = alive

    def __del__(self) -> None:
        self.alive.clear()


def finish() -> None:
    """The last of the atexit handlers, so threads have been joined and the others have run."""
    if sys._getframe().f_back:
        return
    flush_files()
    if ran_to_its_end() and len(sys.modules) == len(inherited) + 1 and "__main__" in sys.modules:
        exit_now()
    # Python takes apart only what is in sys.modules, and never collects a frozen cycle.
    for name, module in inherited.items():
        if sys.modules.get(name) is module and name not in ("sys", "builtins"):
            del sys.modules[name]


def give_up(reason: str) -> "NoReturn":
    print(reason, file=sys.stderr)
    os._exit(1)


def preload(names: "list[str]") -> "set[str]":
    """Returns the top-level modules that a cold start would not have had."""
    before = set(sys.modules)
    for name in names:
        try:
            __import__(name)
        except Exception as error:
            give_up(f"cannot preload {name}: {error}")
    return {name for name in sys.modules if name not in before and "." not in name}


def freeze() -> None:
    """Keeps the collector away from all that exists, and so from pages that a fork shares."""
    # Folders that are missing from the path may come with the run's files.
    for path in [path for path, finder in sys.path_importer_cache.items() if finder is None]:
        if path != sys.argv[0]:
            del sys.path_importer_cache[path]
    main = sys.modules.pop("__main__")
    inherited.update(sys.modules)
    gc.collect()
    gc.freeze()
    # A frozen __main__ could never be collected.
    sys.modules["__main__"] = type(main)("__main__")
    sys.modules["__main__"].__dict__.update(main.__dict__)


def rehearse() -> None:
    """Takes now the page faults that compiling, printing and finishing would take on the clock."""
    exec(compile("print(str(1)[1:], end='')", "", "exec"), {})
    flush_files()
    gc.collect()


def set_variables(assignments: "list[str]") -> None:
    for assignment in assignments:
        name, _, value = assignment.partition("=")
        os.environ[name] = value
    reread_variables(assignments)


def is_hidden(preloaded: "set[str]") -> bool:
    """A cold start would import the run's own csv.py, where this one already has a csv."""
    folder = os.path.dirname(sys.argv[0])
    return any(
        (name.endswith(".py") and name[:-3] in preloaded)
        or (name in preloaded and os.path.exists(f"{folder}/{name}/__init__.py"))
        for name in (os.listdir(folder) if preloaded else ())
    )


def become_copy(modules: "list[str]") -> "tuple[set[str], Copy]":
    import hutch_saved
    from hutch_memory import UnsavableError

    out = hutch_saved.set_output_aside()
    preloaded = preload(modules)
    freeze()
    try:
        copy = hutch_saved.save(out)
    except UnsavableError as error:
        give_up(str(error))
    if reason := copy.why_outdated():
        give_up(reason)
    reseed()
    return preloaded, copy


def become_fork(modules: "list[str]", library: str) -> "set[str]":
    preloaded = preload(modules)
    import hutch_template

    if reason := hutch_template.why_unfit():
        give_up(f"the preloaded modules {reason}")
    serve_forks = hutch_template.load(library)
    known = {f"{name}={value}" for name, value in os.environ.items()}
    freeze()
    serve_forks()
    set_variables([each for each in read_request(CONTROL)["e"] if each not in known])
    return preloaded


def wait_for_run() -> None:
    atexit.register(finish)
    request, copy = read_request(CONTROL), None
    if request["v"]:
        preloaded, copy = become_copy(request["p"])
    elif request["t"]:
        preloaded = become_fork(request["p"], request["t"][0])
    else:
        preloaded = preload(request["p"])
        freeze()

    rehearse()
    os.write(CONTROL, b"\n")
    request = read_request(CONTROL)
    os.close(CONTROL)
    set_variables(request["e"])
    fits = not copy or copy.take_script(request["s"][0])
    sys.argv += request["a"]
    getattr(sys, "orig_argv", []).extend(request["a"])
    command = getattr(sys, "orig_argv", [sys.executable, *sys.argv])
    if not fits or is_hidden(preloaded):
        os.execv(sys.executable, command)
    if copy:
        sys.modules["hutch_memory"].set_command(command)
    if "matplotlib.font_manager" in sys.modules:
        sys.modules["hutch_viewer"].add_missing_fonts(sys.modules["matplotlib.font_manager"])
    sys.settrace(catch_script)


def before_script(path: str) -> None:
    """A path hook. The last thing that Python does before it opens the script is to ask these
    whether that is an archive to import from, and None says that it is not."""
    if path != sys.argv[0]:
        raise ImportError
    sys.path_hooks.remove(before_script)  # type: ignore[arg-type]
    wait_for_run()
