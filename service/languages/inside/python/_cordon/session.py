"""The loop of a session's interpreter: each call's streams, variables and end."""

import contextlib
import fcntl
import functools
import importlib
import io
import os
import select
import signal
import sys
from collections.abc import Iterator
from types import FrameType, ModuleType
from typing import Any

from . import borrowed, channel, native, tool_path, variables
from .event_loop import EventLoop
from .stopping import Stopper

GIVEN_SOCKET = 3
OUT_OF_THE_WAY = 900  # of programs that close or reuse low descriptors
ADVICE = "Install it on the host: on Debian and Ubuntu, the package is python3-ipython."


class Interrupter:
    """SIGINT ends a call, even one whose code has yet to start. Between calls it does nothing."""

    def __init__(self, socket: int) -> None:
        self._socket = socket
        self._has_call = self._is_armed = self._is_due = self._is_in_loop = False
        self._stopper = Stopper()

    def await_call(self, loop: EventLoop) -> None:
        """The tasks of earlier calls run in the meantime."""
        self._has_call = self._is_due = False
        signal.signal(signal.SIGINT, self._handle)  # the last call may have set its own
        signal.signal(signal.SIGSYS, self._handle_stop)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
        while not self._is_call_waiting():
            with contextlib.suppress(KeyboardInterrupt):
                self._is_in_loop = True
                loop.run_until_readable(self._socket)
                self._is_in_loop = False
        self._is_in_loop = False
        self._has_call = True

    def _handle(self, _number: int, _frame: FrameType | None) -> None:
        if self._is_armed:
            raise KeyboardInterrupt
        self._is_due = self._has_call or self._is_call_waiting()
        if self._is_due and self._is_in_loop:  # A task that never awaits is holding the call up.
            self._is_in_loop = False
            raise KeyboardInterrupt

    def _handle_stop(self, _number: int, _frame: FrameType | None) -> None:
        self._stopper.stop(self._is_armed)

    def _is_call_waiting(self) -> bool:
        return bool(select.select([self._socket], [], [], 0)[0])

    def __enter__(self) -> None:
        self._is_armed = True
        if self._is_due:
            self._is_armed = self._is_due = False
            raise KeyboardInterrupt

    def __exit__(self, *_: object) -> None:
        self._is_armed = False
        self._stopper.end_call()


@functools.cache
def load_notebook() -> ModuleType:
    """IPython's terminal and its completer would take a third of its memory, and have no use."""
    sys.meta_path.append(borrowed.Finder())
    terminal = ModuleType("IPython.terminal.embed")
    vars(terminal)["embed"] = _embed
    stand_ins: dict[str, Any] = {"jedi": None, terminal.__name__: terminal}
    sys.modules.update(stand_ins)
    try:
        notebook = importlib.import_module("_cordon.notebook")
        notebook.get_shell()
    finally:
        for name in stand_ins:
            del sys.modules[name]
    # The terminal's modules import each other in a circle, which works only if `embed` is there
    # first. Libraries such as sympy import them to learn what kind of shell this is.
    vars(terminal)["__getattr__"] = _from_real_terminal
    vars(importlib.import_module("IPython.terminal"))["embed"] = terminal
    return notebook


def _from_real_terminal(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(importlib.import_module("IPython.terminal.embed"), name)


def _embed(**options: object) -> None:
    _from_real_terminal("embed")(**options)


def serve() -> None:
    try:
        shell = load_notebook().get_shell()
    except ImportError as error:
        sys.exit(
            f"Python sessions need IPython 8 or later, which cannot be imported: {error}. {ADVICE}"
        )
    script = sys.modules["__main__"]  # noqa: F841 (it is still running, and must not be freed)
    sys.modules["__main__"] = shell.user_module
    socket = fcntl.fcntl(GIVEN_SOCKET, fcntl.F_DUPFD_CLOEXEC, OUT_OF_THE_WAY)
    os.close(GIVEN_SOCKET)
    sys.path[:1] = [sys.argv[1], ""]
    sys.dont_write_bytecode = True  # it would hide a change of the same size in the same second
    os.makedirs(sys.argv[1], exist_ok=True)
    os.chdir(sys.argv[1])
    own_pid = os.getpid()
    os.register_at_fork(after_in_child=channel.mute)
    interrupter = Interrupter(socket)
    loop = EventLoop()
    shell.loop_runner = loop.run_call
    start = variables.Start()
    native.send(socket, [b"started", b"0"])

    while True:
        # Ahead of the wait, so that no caller pays for it. The old one holds the last call's input.
        _reopen("stdin", 0, "r", "surrogateescape")
        loop.make_current()
        interrupter.await_call(loop)
        channel.flush_output()  # what threads have printed since the last call is not this one's
        kind, _id, *fields = map(os.fsdecode, native.receive(socket))
        if kind != "call":
            variables.serve(kind, shell, start, fields)
            continue
        code, mark, count, *rest = fields
        sys.argv[:] = ["", *rest[: int(count)]]
        channel.stream = socket
        with _variables(rest[int(count) :]):
            _renew_streams()
            if "import" in code:  # a module may have been uploaded within the directory's last tick
                importlib.invalidate_caches()
            exit_code = shell.run_call(code, mark, interrupter)
        channel.flush_output()
        if os.getpid() != own_pid:  # a child that the call forked
            os._exit(exit_code)
        channel.mute()
        native.end_call()
        native.send(socket, [b"done", b"0", b"%d" % exit_code])


@contextlib.contextmanager
def _variables(assignments: list[str]) -> Iterator[None]:
    """A call's variables last for that call, unless it gives them other values itself."""
    given = dict(assignment.split("=", 1) for assignment in assignments)
    hidden = {name: os.environ.get(name) for name in given}
    os.environ.update(given)
    if "CORDON_TOOLS" in given:
        tool_path.add()
    yield
    if "CORDON_TOOLS" in given:
        tool_path.remove()
    for name, value in hidden.items():
        if os.environ.get(name) != given[name]:
            continue
        if value is None:
            del os.environ[name]
        else:
            os.environ[name] = value


def _reopen(name: str, descriptor: int, mode: str, errors: str) -> None:
    stream = open(descriptor, mode, encoding="utf-8", errors=errors, closefd=False)  # noqa: SIM115
    setattr(sys, name, stream)
    setattr(sys, f"__{name}__", stream)


def _is_usable(stream: object) -> bool:
    try:
        return stream is not None and not getattr(stream, "closed", False)
    except ValueError:  # as a detached one raises
        return False


def _renew_streams() -> None:
    if not _is_usable(sys.stdout):
        _reopen("stdout", 1, "w", "surrogateescape")
    if not _is_usable(sys.stderr):
        _reopen("stderr", 2, "w", "backslashreplace")
    by_lines = "CORDON_LINE_BUFFERED" in os.environ
    for stream, wanted in ((sys.stdout, by_lines), (sys.stderr, True)):
        if isinstance(stream, io.TextIOWrapper) and stream.line_buffering != wanted:
            stream.reconfigure(line_buffering=wanted)
