"""IPython's own shell, changed only where a session promises something else than a notebook."""

import builtins
import functools
import linecache
import os
import re
import shlex
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from IPython.core.compilerop import CachingCompiler
from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from IPython.core.profiledir import ProfileDir
from IPython.display import display as ipython_display
from IPython.utils.text import DollarFormatter, LSString, SList
from traitlets import Unicode
from traitlets.config import Config

from . import borrowed, cells, channel, display, failures, installs, outputs, patches, workers

IPYTHON_DIRECTORY = "/home/user/.ipython"
COMMANDS_DIRECTORY = "/run/cordon/commands"
BARE_RANGE = re.compile(r"[A-Za-z][\w.,\[\]-]*([<>=!~]=?=?\d[\w.*]*,?)+")


class Compiler(CachingCompiler):
    def cache(self, transformed_code: str, *args: Any, **options: Any) -> str:
        name: str = super().cache(transformed_code, *args, **options)
        # IPython also splits at form feeds and the like, so tracebacks would show the wrong lines.
        lines: Any = linecache.cache[name]
        lines[2][:] = [
            f"{line}\n" for line in cells.split_lines(transformed_code.removesuffix("\n"))
        ]
        get_shell().failures.cell_names.append(name)
        return name


class CommandFormatter(DollarFormatter):
    """IPython fills in nothing if a command has a `$HOME` or an awk script. `{name}` still is."""

    SHELLS_OWN = re.compile(r"\$\{|\{print\}")
    NAME = re.compile(r"(?<!\$)\{([^\W\d]\w*)\}")

    def vformat(self, command: str, args: object, kwargs: dict[str, object]) -> str:
        if not self.SHELLS_OWN.search(command):
            with suppress(Exception):
                return str(super().vformat(command, args, kwargs))
        return self.NAME.sub(lambda found: str(kwargs.get(found[1], found[0])), command)


class Profile(ProfileDir):
    """A location that is assigned is filled with files, which fails if the disk is full."""

    location = Unicode(f"{IPYTHON_DIRECTORY}/profile_default")


class Shell(InteractiveShell):
    # pandas takes a shell with this attribute for a notebook's, and sets its widths by that.
    kernel = None

    def __init__(self, **traits: Any) -> None:
        self.failures = failures.Failures()
        super().__init__(**traits)
        self.results = self.display_pub  # %%capture puts another in that one's place.
        self.input_transformer_manager = cells.Transformer()
        self.events.register("post_execute", self._finish_figures)
        self.extension_manager.load_extension("IPython.extensions.storemagic")  # as ipykernel does
        self.installs = installs.Installs()
        for command in ("pip", "uv"):  # IPython's own %pip would advise a restart.
            self.register_magic_function(self._magic_for(command), "line", command)

    def run_call(self, source: str, mark: str, interruptible: AbstractContextManager[None]) -> int:
        """Returns the exit code. `mark`, unless empty, is a form to add to the value's result."""
        source = source.removeprefix("\ufeff")
        self.failures.begin_call(source)
        self.results.begin_call(mark)
        if mark:  # At E2B a long list is shown whole.
            self.display_formatter.formatters["text/plain"].max_seq_length = 0
        try:
            with interruptible:
                result = self.run_cell(source, store_history=True)
            if self.failures.error is None:
                result.raise_error()  # IPython shows nothing when a debugger quits, for one.
        except BaseException as error:
            self.failures.record(error)
        self.results.end_call()
        return self.failures.end_call(keeps_message_whole=bool(mark))

    # Starting

    def init_virtualenv(self) -> None:
        pass  # The interpreter is the environment's own.

    def init_sys_modules(self) -> None:
        pass  # A template must keep its own __main__.

    def init_user_ns(self) -> None:
        super().init_user_ns()
        del self.user_ns["exit"], self.user_ns["quit"]  # Python's own take an exit code.
        # A reset deletes these, and multiprocessing needs them.
        self.user_ns.update(__doc__=None, __loader__=None, __package__=None, __spec__=None)

    def init_builtins(self) -> None:
        super().init_builtins()
        self.builtin_trap.auto_builtins = {}
        vars(builtins)["get_ipython"] = (
            self.get_ipython
        )  # Tasks that run between calls have it too.

    def init_display_formatter(self) -> None:
        self.display_formatter = outputs.Formatter(parent=self)
        self.configurables.append(self.display_formatter)

    # Running

    def transform_cell(self, raw_cell: str) -> str:
        return cells.transform_whole(super().transform_cell, raw_cell)

    def run_code(self, *args: Any, **options: Any) -> Any:
        self.installs.take_up()
        return super().run_code(*args, **options)

    def should_run_async(self, raw_cell: str, **options: Any) -> bool:
        """IPython would compile every call once more to find out."""
        may_await = "await" in raw_cell or "async" in raw_cell
        return may_await and super().should_run_async(raw_cell, **options)

    def showtraceback(self, exc_tuple: Any = None, *_: object, **_options: object) -> None:
        error = (exc_tuple or sys.exc_info())[1]
        if error is None:  # %tb asks for the last one again.
            last = getattr(sys, "last_value", None)
            sys.stderr.write(
                failures.describe(last) if last else "There is no traceback to show.\n"
            )
            return
        if isinstance(error, SystemExit):
            warnings.filterwarnings("ignore", "To exit: use", module="IPython")
        self.failures.record(error)

    def showsyntaxerror(self, *_: object, **_options: object) -> None:
        self.showtraceback()

    # Commands. IPython would give them a terminal, which joins the two streams and ends lines with
    # CRLF, and it would carry on with the call after an interrupt.

    def var_expand(self, cmd: str, depth: int = 0, formatter: object = None) -> str:
        return str(super().var_expand(cmd, depth + 1, formatter or CommandFormatter()))

    def system(self, cmd: str) -> None:
        self._run_command(self.var_expand(cmd, depth=1), None)

    def getoutput(self, cmd: str, split: bool = True, depth: int = 0) -> Any:
        output = self._run_command(self.var_expand(cmd, depth + 1), subprocess.PIPE)
        text = output.decode(errors="replace")
        return SList(text.splitlines()) if split else LSString(text)

    def _magic_for(self, command: str) -> Callable[[str], None]:
        def run(line: str) -> None:
            """Runs the installer of this name, for this interpreter."""
            # The `<` of a requirement such as `numpy<2` is no redirection.
            words = (shlex.quote(w) if BARE_RANGE.fullmatch(w) else w for w in line.split(" "))
            start = shlex.join([sys.executable, f"{COMMANDS_DIRECTORY}/{command}"])
            self._run_command(f"{start} {' '.join(words)}", None)

        return run

    def _run_command(self, command: str, stdout: int | None) -> bytes:
        with suppress(Exception):
            sys.stdout.flush()
        stderr = stdout and subprocess.STDOUT
        done = subprocess.run(["bash", "-c", command], check=False, stdout=stdout, stderr=stderr)
        self.user_ns["_exit_code"] = done.returncode
        return done.stdout

    # Figures

    def enable_gui(self, gui: str | None = None) -> None:
        if gui not in (None, "inline", "asyncio"):
            raise UsageError(f"A session has no screen for {gui}.")

    def enable_matplotlib(self, gui: str | None = None) -> tuple[str, str]:
        """Figures are results with any backend, so %matplotlib has none to choose."""
        from matplotlib import pyplot

        return "inline", pyplot.get_backend()

    def _finish_figures(self) -> None:
        try:
            # After an interrupt there is no time to draw: the interpreter is about to be killed.
            if not isinstance(self.failures.error, KeyboardInterrupt):
                self.results.show_open_figures()
        except BaseException as error:
            self.failures.record(error)
        with suppress(Exception):
            display.close_figures()


@contextmanager
def making_no_directories() -> Iterator[None]:
    """A new shell makes several in the user's home. Only %store needs one, and it makes its own."""
    makedirs, mkdir = os.makedirs, Path.mkdir
    os.makedirs = lambda *_, **__: None
    Path.mkdir = lambda *_, **__: None  # type: ignore[method-assign]
    try:
        yield
    finally:
        os.makedirs, Path.mkdir = makedirs, mkdir  # type: ignore[method-assign]


@functools.cache
@making_no_directories()
def get_shell() -> Any:
    """The first call makes it. In a warm start, that was in the template."""
    display.show = ipython_display
    patches.after_import("cloudpickle", borrowed.adapt_cloudpickle)
    patches.after_import("multiprocessing.context", workers.fork_by_default)
    patches.after_import("multiprocessing.spawn", workers.send_definitions)
    return Shell.instance(
        config=Config(HistoryManager=Config(enabled=False)),  # It would be a database and a thread.
        ipython_dir=IPYTHON_DIRECTORY,
        profile_dir=Profile(),
        compiler_class=Compiler,
        display_pub_class=outputs.Publisher,
        displayhook_class=outputs.ValueHook,
        display_page=True,
        colors="nocolor",
    )


def rehearse() -> None:
    """Pays in the template for what IPython imports, compiles and caches in its first calls."""
    shell = get_shell()
    channel.mute()
    for source in ("print(end='')", "{'a': [1.5]}", "%pwd"):
        shell.run_call(source, "", nullcontext())
    shell.reset()
    shell.displayhook.flush()  # This defines `_`, `__` and `___` again.
    history = shell.history_manager
    history._i00 = history._i = history._ii = history._iii = ""  # A reset leaves these.
