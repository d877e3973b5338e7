"""A Python that keeps its variables between calls, and answers as a notebook does.

Requests are those of hutch_request. Each answer is lines of JSON: any of {"display": BUNDLE},
{"result": BUNDLE} and {"error": {name, message, traceback}}, and last {"done": EXIT_CODE}.

The argument is a folder of the driver's own. If a call leaves the file `renew` there, hutch-init
makes the FIFOs `1` and `2` for the next call's output, and stops listening to the old pipes, which
background processes may still hold.
"""

import ast
import base64
import builtins
import contextlib
import importlib.util
import json
import linecache
import os
import re
import signal
import site
import sys
import threading
import traceback
import types
from collections.abc import Iterator
from typing import Any

from hutch_request import CONTROL, read_request, reread_variables

REPRESENTATIONS = {
    "_repr_html_": "text/html",
    "_repr_markdown_": "text/markdown",
    "_repr_latex_": "text/latex",
    "_repr_svg_": "image/svg+xml",
    "_repr_png_": "image/png",
    "_repr_jpeg_": "image/jpeg",
    "_repr_pdf_": "application/pdf",
    "_repr_json_": "application/json",
    "_repr_javascript_": "application/javascript",
}
ESCAPE = re.compile(r"(\s*)(?:([\w.]+)\s*=\s*)?(!|%(?=[a-z]))(.*)")
OWN_MAGICS = ("cd", "matplotlib", "pip")  # which need no IPython
# Help, as in `len?`, and a line that was pasted with its prompt.
FOR_IPYTHON = re.compile(r"\s*(\?\??[\w.%*]+|[\w.%*]+\?\??|(>>>|In \[\d+\]:) .*)\s*")
E2B_CELLS_MAX = 5000  # well within the values that one result may hold
# Half of what a call may return. Past these it gets no results that its code did not ask for.
UNASKED_RESULTS_MAX = 50
UNASKED_BYTES_MAX = 16 << 20
CO_COROUTINE = 0x80

control = os.dup(CONTROL)  # unlike the original, not inherited by programs
own_folder = sys.argv[1]
driver_pid = os.getpid()
first_variables = dict(os.environ)
main = types.ModuleType("__main__")
sending = threading.Lock()
outputs = {number: os.fstat(number) for number in (1, 2)}
interruptible = False
event_loop: Any = None
sent_sizes: "list[int]" = []  # of this call's answers
shell: Any = None  # IPython's, once something has needed it


def send(kind: str, value: Any) -> None:
    if os.getpid() != driver_pid:
        return
    line = memoryview((json.dumps({kind: value}, allow_nan=False) + "\n").encode())
    # Half a line would spoil every later one.
    in_main = threading.current_thread() is threading.main_thread()
    with interrupts(False) if in_main else contextlib.nullcontext(), sending:
        sent_sizes.append(len(line))
        while line:
            line = line[os.write(control, line) :]


def has_room_for(size: int, results: int = 0) -> bool:
    fits = sum(sent_sizes) + size <= UNASKED_BYTES_MAX
    return fits and not (results and len(sent_sizes) + results > UNASKED_RESULTS_MAX)


@contextlib.contextmanager
def interrupts(allowed: bool) -> Iterator[None]:
    global interruptible
    before, interruptible = interruptible, allowed
    try:
        yield
    finally:
        interruptible = before


def on_interrupt(number: int, frame: Any) -> None:
    if interruptible:
        raise KeyboardInterrupt


def whole(text: str) -> str:
    """Without lone surrogates, which JSON cannot carry."""
    return text.encode(errors="replace").decode()


def as_json(value: Any) -> Any:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, str):
        return whole(value)
    text = whole(json.dumps(value, default=as_plain, ensure_ascii=False))
    return json.loads(text, parse_constant=lambda name: None, parse_int=as_number)


def as_plain(value: Any) -> Any:
    """The numbers and arrays of NumPy, pandas and their kin have tolist()."""
    is_time = getattr(getattr(value, "dtype", None), "kind", "") in ("m", "M")
    plain = value.tolist() if hasattr(type(value), "tolist") and not is_time else value
    return str(value) if type(plain) is type(value) else plain


def as_number(digits: str) -> Any:
    return int(digits) if len(digits) < 19 else digits


def ask(value: Any, method: str, **options: Any) -> Any:
    """What a _repr_ method gives, without its metadata; None if it is missing or broken."""
    with contextlib.suppress(Exception):
        if hasattr(type(value), method):
            answer = getattr(value, method)(**options)
            return answer[0] if isinstance(answer, tuple) else answer
    return None


def columns_of(frame: Any) -> "dict[str, Any]":
    """A name that is taken gets a number, as when pandas reads a CSV file."""
    columns: dict[str, Any] = {}
    for label, column in frame.items():
        name, repeats = str(label), 0
        while name in columns:
            repeats += 1
            name = f"{label}.{repeats}"
        columns[name] = column.tolist()
    return columns


def e2b_forms(value: Any) -> "dict[str, Any]":
    """What programs written for E2B expect as a result's `data` and `json`."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(value, pandas.DataFrame) and value.size <= E2B_CELLS_MAX:
        return {"e2b/data": as_json(columns_of(value))}
    if (
        isinstance(value, (dict, list))
        and json.dumps(value, default=as_plain).count(",") < E2B_CELLS_MAX
    ):
        return {"application/json": as_json(value)}
    return {}


def bundle_of(value: Any) -> "dict[str, Any]":
    figures = sys.modules.get("matplotlib.figure")
    if figures and isinstance(value, figures.Figure):
        import hutch_plots

        return hutch_plots.take_picture(value)
    bundle = {"text/plain": repr(value)}
    bundle.update(ask(value, "_repr_mimebundle_", include=None, exclude=None) or {})
    for method, mime in REPRESENTATIONS.items():
        if mime not in bundle and (form := ask(value, method)) is not None:
            bundle[mime] = form
    bundle.update(shell.registered_forms(value) if shell else {})
    if len(bundle) == 1 and hasattr(type(value), "_ipython_display_"):
        with contextlib.suppress(Exception):
            get_ipython()
            value._ipython_display_()
            return {}
    if "E2B_SANDBOX" in os.environ:
        with contextlib.suppress(Exception):
            bundle = {**e2b_forms(value), **bundle}
    return {str(mime): as_json(form) for mime, form in bundle.items()}


def display(*values: Any, raw: bool = False, **ignored: Any) -> None:
    """Puts each value among the call's results."""
    for value in values:
        bundle = {str(mime): as_json(value[mime]) for mime in value} if raw else bundle_of(value)
        if bundle and shell and shell.is_capturing():
            shell.display_pub.publish(bundle, {})
        elif bundle:
            send("display", bundle)


def show_result(value: Any) -> None:
    if value is not None:
        builtins.__dict__["_"] = value
        if bundle := bundle_of(value):
            send("result", bundle)


def get_ipython(magic: str = "") -> Any:
    """Without IPython it is a NameError, by which code tells that it is not in a notebook."""
    global shell
    try:
        importlib.import_module("IPython")
    except ModuleNotFoundError as missing:
        kind = SyntaxError if magic else NameError
        text = f"{magic or 'get_ipython()'} needs IPython, which is not installed"
        raise kind(text) from missing.with_traceback(None)
    if shell is None:
        import hutch_ipython

        shell = hutch_ipython.start(main)
    return shell


def show_open_figures() -> None:
    if "matplotlib.pyplot" in sys.modules:
        import hutch_plots

        hutch_plots.show()
    if "hutch_viewer" in sys.modules:
        sys.modules["hutch_viewer"].wait_for_pages()


def run_escape(sign: str, line: str, capture: bool) -> Any:
    """A `!command` line, or one of OWN_MAGICS."""
    import subprocess

    name, _, rest = line.partition(" ")
    if sign == "%" and name == "cd":
        return os.chdir(os.path.expanduser(rest.strip() or "~"))
    if sign == "%" and name == "matplotlib":
        return None
    names = {**main.__dict__, **sys._getframe(1).f_locals}
    line = re.sub(r"(?<!\$)\{(\w+)\}", lambda found: str(names.get(found[1], found[0])), line)
    command = ["bash", "-c", line if sign == "!" else f'"$0" -m {line}', sys.executable]
    done = subprocess.run(command, stdout=subprocess.PIPE if capture else None)
    find_new_packages()
    return done.stdout.decode(errors="replace").splitlines() if capture else None


def without_margin(source: str) -> str:
    """As in Jupyter, the indentation of the first line of code is taken off every line."""
    first = re.search(r"^([ \t]*)[^\s#]", source, re.MULTILINE)
    return re.sub(f"(?m)^{first[1]}", "", source) if first and first[1] else source


def as_python(line: str) -> "str | None":
    """What a line in IPython's syntax stands for."""
    found = ESCAPE.fullmatch(line)
    if not found:
        with contextlib.suppress(NameError):
            if FOR_IPYTHON.fullmatch(line):
                plain: str = get_ipython().transform_cell(line).rstrip()
                return line[: -len(line.lstrip())] + plain if plain != line.strip() else None
        return None
    indent, target, sign, text = found.groups()
    magic, _, rest = text.partition(" ")
    call = f"__escape__({sign!r}, {text!r}, {bool(target)})"
    if sign == "!" and re.match(r"!\S", text):
        call = f"__escape__('!', {text[1:]!r}, True)"
    if sign == "%" and magic not in OWN_MAGICS:
        call = f"__shell__({'%' + magic!r}).run_line_magic({magic!r}, {rest!r})"
    return f"{indent}{target} = {call}" if target else indent + call


def join_continued(lines: "list[str]", at: int) -> None:
    """Leaves empty lines behind, so that the rest keep their numbers."""
    for later in range(at + 1, len(lines)):
        if not lines[at].endswith("\\"):
            return
        lines[at], lines[later] = f"{lines[at][:-1]} {lines[later]}", ""


def parse(source: str, name: str) -> ast.Module:
    """Only a line that Python rejects is taken for an escape, so strings are left alone."""
    if found := re.match(r"(\s*)%%(\w+) *(.*)\n?", source):
        before, magic, rest = found.groups()
        body = source[found.end() :]
        body += "" if body.endswith("\n") else "\n"
        call = f"run_cell_magic({magic!r}, {rest!r}, {body!r})"
        return ast.parse(f"{before}__shell__('%%{magic}').{call}", name)
    lines = source.split("\n")
    while True:
        try:
            return ast.parse("\n".join(lines), name)
        except SyntaxError as error:
            at = min(error.lineno or 1, len(lines)) - 1
            join_continued(lines, at)
            line = as_python(lines[at])
            if line is None:
                raise
            lines[at] = line


def evaluate(tree: Any, name: str, mode: str) -> Any:
    global event_loop
    code = compile(tree, name, mode, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    value = eval(code, main.__dict__)
    if not code.co_flags & CO_COROUTINE:
        return value
    import asyncio

    if event_loop is None or event_loop.is_closed():
        event_loop = asyncio.new_event_loop()
    task = event_loop.create_task(value)
    try:
        return event_loop.run_until_complete(task)
    finally:
        task.cancel()


def run_cell(source: str, name: str) -> None:
    source = without_margin(source)
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    tree = parse(source, name)
    last = tree.body[-1] if tree.body else None
    if not isinstance(last, ast.Expr) or source.rstrip().endswith(";"):
        evaluate(tree, name, "exec")
        return
    tree.body.pop()
    evaluate(tree, name, "exec")
    show_result(evaluate(ast.Expression(last.value), name, "eval"))


def is_machinery(path: str) -> bool:
    return os.path.dirname(path) == os.path.dirname(__file__) or "/IPython/core/" in path


def report(error: BaseException) -> int:
    """Returns the exit code that the error would have given a script."""
    code = error.code if isinstance(error, SystemExit) else 1
    if code is None or code == 0:
        return 0
    summary = traceback.TracebackException.from_exception(error)
    frames = [frame for frame in summary.stack if not is_machinery(frame.filename)]
    from_magic = shell and error is shell.failure
    while frames and not from_magic and not frames[0].filename.startswith("<cell "):
        del frames[0]
    summary.stack[:] = frames
    name, text = type(error).__name__, "".join(summary.format())
    send("error", {"name": name, "message": whole(str(summary)), "traceback": whole(text)})
    return code & 0xFF if isinstance(code, int) else 1


def find_new_packages() -> None:
    """Python looks for the user's packages only at its start, when there were none."""
    folder = site.getusersitepackages()
    if site.ENABLE_USER_SITE and folder not in sys.path and os.path.isdir(folder):
        system = [sys.path.index(path) for path in site.getsitepackages() if path in sys.path]
        sys.path.insert(min(system, default=len(sys.path)), folder)
        site.addsitedir(folder)
    importlib.invalidate_caches()


def raise_what_a_magic_caught() -> None:
    if shell and shell.failure:
        raise shell.failure


def replace_input(path: str) -> None:
    if sys.stdin is not None:
        with contextlib.suppress(Exception):
            sys.stdin.close()
    opened = os.open(path, os.O_RDONLY)
    if opened != 0:
        os.dup2(opened, 0)
        os.close(opened)
    os.set_inheritable(0, True)
    sys.stdin = open(0, errors="surrogateescape", closefd=False)  # noqa: SIM115


def take_new_output() -> None:
    """For every descriptor of the old pipes, since a cell may have opened /dev/stdout."""
    for number, old in outputs.items():
        with contextlib.suppress(OSError):
            new = os.open(f"{own_folder}/{number}", os.O_WRONLY)
            os.unlink(f"{own_folder}/{number}")
            for held in map(int, os.listdir("/proc/self/fd")):
                with contextlib.suppress(OSError):
                    if os.path.samestat(os.fstat(held), old):
                        os.dup2(new, held, os.get_inheritable(held))
            outputs[number] = os.fstat(new)
            os.close(new)


def ask_for_new_output() -> None:
    """Not while there is a pool of workers, which print on behalf of later calls."""
    workers = sys.modules.get("multiprocessing")
    with contextlib.suppress(Exception):
        if os.path.isdir("/proc/self/fd") and not (workers and workers.active_children()):
            os.close(os.open(f"{own_folder}/renew", os.O_CREAT | os.O_WRONLY, 0o600))


@contextlib.contextmanager
def variable_for_call(name: str, value: str) -> Iterator[None]:
    before = os.environ.get(name)
    os.environ[name] = value
    try:
        yield
    finally:
        if os.environ.get(name) == value:
            del os.environ[name]
            os.environ.update({} if before is None else {name: before})


@contextlib.contextmanager
def folder_for_call(path: str) -> Iterator[None]:
    before = os.open(".", os.O_PATH)
    try:
        os.chdir(path)
        yield
    finally:
        os.fchdir(before)
        os.close(before)


def serve(request: "dict[str, list[str]]") -> None:
    with open(request["s"][0], "rb") as file:
        source = importlib.util.decode_source(file.read())
    with contextlib.ExitStack() as stack:
        replace_input(request["i"][0] if request["i"] else os.devnull)
        if request["e"]:
            stack.callback(reread_variables, request["e"])
        for assignment in request["e"]:
            stack.enter_context(variable_for_call(*assignment.split("=", 1)))
        reread_variables(request["e"])
        for path in request["d"]:
            stack.enter_context(folder_for_call(path))
        sys.argv = ["", *request["a"]]
        find_new_packages()
        if shell:
            shell.failure = None
        with interrupts(True), shell.around_cell(source) if shell else contextlib.nullcontext():
            try:
                run_cell(source, f"<cell {request['n'][0]}>")
                raise_what_a_magic_caught()
            finally:
                show_open_figures()


def save_self() -> None:
    """A process that is restored from what this saves returns from here too."""
    try:
        import hutch_saving

        if not hutch_saving.save(sys.modules["hutch_context"]):
            send("saved", "")
    except Exception as error:
        send("saved", whole(str(error) or repr(error))[:200])


def loop() -> None:
    global interruptible
    while True:
        request = read_request(control)
        if request["v"]:
            save_self()
            continue
        take_new_output()
        sent_sizes.clear()
        # The call before may have put a handler of its own in place.
        signal.signal(signal.SIGINT, on_interrupt)
        code = 0
        try:
            serve(request)
        except BaseException as error:
            interruptible = False
            code = report(error)
        for stream in sys.stdout, sys.stderr:
            with contextlib.suppress(Exception):
                stream.flush()
        if os.getpid() != driver_pid:
            os._exit(code)
        ask_for_new_output()
        send("done", code)


def start() -> None:
    os.close(CONTROL)
    signal.signal(signal.SIGINT, on_interrupt)
    sys.path[0] = ""
    sys.modules["hutch_context"] = sys.modules["__main__"]
    sys.modules["__main__"] = main
    builtins.__dict__.update(
        display=display, get_ipython=get_ipython, __escape__=run_escape, __shell__=get_ipython
    )
    loop()


start()
