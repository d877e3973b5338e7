"""IPython's shell, over the variables of hutch_context, for magics and for libraries that display
through it. It takes most of a second to load, so only a cell that needs it imports this."""

import builtins
import contextlib
import sys
from collections.abc import Iterator
from typing import Any

from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher
from IPython.core.formatters import DisplayFormatter
from IPython.core.interactiveshell import ExecutionInfo, ExecutionResult, InteractiveShell
from traitlets.config import Config

context = sys.modules["hutch_context"]


class Publisher(DisplayPublisher):  # type: ignore[misc]
    def publish(self, data: Any, *args: Any, **kwargs: Any) -> None:
        if data:
            context.display(data, raw=True)

    def clear_output(self, wait: bool = False) -> None:
        """Results that were sent cannot be taken back."""


class Hook(DisplayHook):  # type: ignore[misc]
    """For the last value of code that a magic runs."""

    def __call__(self, value: Any = None) -> None:
        self.fill_exec_result(value)
        context.show_result(value)


class Formatter(DisplayFormatter):  # type: ignore[misc]
    def format(self, value: Any, include: Any = None, exclude: Any = None) -> Any:
        forms = context.bundle_of(value).items()
        wanted = [each for each in forms if not include or each[0] in include]
        return {mime: form for mime, form in wanted if mime not in (exclude or ())}, {}


class Shell(InteractiveShell):  # type: ignore[misc]
    failure: "BaseException | None" = None

    def init_display_formatter(self) -> None:
        self.display_formatter = Formatter(parent=self)
        self.configurables.append(self.display_formatter)

    def init_virtualenv(self) -> None:
        """The interpreter has been chosen already."""

    def enable_gui(self, gui: Any = None) -> None:
        """There is no screen."""

    def enable_matplotlib(self, gui: Any = None) -> Any:
        return None, "inline"

    def ask_exit(self) -> None:
        sys.exit()

    def showtraceback(self, *args: Any, **kwargs: Any) -> None:
        """A magic that runs code reports its error here, and goes on."""
        self.failure = sys.exc_info()[1]

    showsyntaxerror = showindentationerror = showtraceback

    def is_capturing(self) -> bool:
        """%%capture puts a publisher of its own in place."""
        return not isinstance(self.display_pub, Publisher)

    def registered_forms(self, value: Any) -> "dict[str, Any]":
        """From the printers that libraries such as SymPy register for a type."""
        forms = {}
        for mime, formatter in self.display_formatter.formatters.items():
            if mime != "text/plain":
                with contextlib.suppress(Exception):
                    form = formatter.lookup(value)(value)
                    forms[mime] = form[0] if isinstance(form, tuple) else form
        return {mime: form for mime, form in forms.items() if form is not None}

    @contextlib.contextmanager
    def around_cell(self, source: str) -> Iterator[None]:
        """Extensions such as autoreload work from these events."""
        info = ExecutionInfo.__new__(ExecutionInfo)  # its arguments differ between versions
        info.raw_cell = info.transformed_cell = source
        self.events.trigger("pre_execute")
        self.events.trigger("pre_run_cell", info)
        try:
            yield
        finally:
            self.events.trigger("post_execute")
            self.events.trigger("post_run_cell", ExecutionResult(info))


def start(main: Any) -> Any:
    config = Config()
    config.HistoryManager.enabled = False
    config.InteractiveShell.colors = "nocolor"
    before, display = dict(main.__dict__), builtins.__dict__["display"]
    shell = Shell.instance(
        config=config, user_module=main, display_pub_class=Publisher, displayhook_class=Hook
    )
    # IPython adds names, such as In, exit and _, that would hide those of earlier cells.
    for name in set(main.__dict__) - set(before) - {"_dh", "_ih", "_oh"}:
        del main.__dict__[name]
    main.__dict__.update(before)
    builtins.__dict__["display"] = display
    return shell
