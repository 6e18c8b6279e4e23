"""The loop of a session's interpreter: each call's streams, variables and end."""

import contextlib
import fcntl
import importlib
import io
import os
import signal
import sys
from collections.abc import Iterator
from types import FrameType

from . import native, reports
from .notebook import Notebook

GIVEN_SOCKET = 3
OUT_OF_THE_WAY = 900  # of programs that close or reuse low descriptors


class Interrupter:
    """SIGINT ends a call. Between calls, and while one is being wound up, it does nothing."""

    def __init__(self) -> None:
        self._is_armed = False

    def handle(self, _number: int, _frame: FrameType | None) -> None:
        if self._is_armed:
            raise KeyboardInterrupt

    def __enter__(self) -> None:
        self._is_armed = True

    def __exit__(self, *_: object) -> None:
        self._is_armed = False


def serve() -> None:
    socket = fcntl.fcntl(GIVEN_SOCKET, fcntl.F_DUPFD_CLOEXEC, OUT_OF_THE_WAY)
    os.close(GIVEN_SOCKET)
    sys.path[0] = ""
    os.makedirs(sys.argv[1], exist_ok=True)
    os.chdir(sys.argv[1])
    own_pid = os.getpid()
    os.register_at_fork(after_in_child=reports.mute)
    interrupter = Interrupter()
    notebook = Notebook(interrupter)

    while True:
        signal.signal(signal.SIGINT, interrupter.handle)
        code, mark, count, *rest = map(os.fsdecode, native.begin_call(socket))
        sys.argv[:] = ["", *rest[: int(count)]]
        reports.stream = socket
        with _variables(rest[int(count) :]):
            _renew_streams()
            importlib.invalidate_caches()  # modules may have been uploaded since the last call
            exit_code = notebook.run(code, mark)
        _flush()
        if os.getpid() != own_pid:  # a child that the call forked
            os._exit(exit_code)
        reports.mute()
        native.end_call()
        native.report(socket, [b"done", b"%d" % exit_code])


@contextlib.contextmanager
def _variables(assignments: list[str]) -> Iterator[None]:
    """A call's variables last for that call, unless it gives them other values itself."""
    given = dict(assignment.split("=", 1) for assignment in assignments)
    hidden = {name: os.environ.get(name) for name in given}
    os.environ.update(given)
    yield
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
    with contextlib.suppress(ValueError):  # as a detached one raises
        return stream is not None and not getattr(stream, "closed", False)
    return False


def _renew_streams() -> None:
    _reopen("stdin", 0, "r", "surrogateescape")  # the old one holds the last call's input
    if not _is_usable(sys.stdout):
        _reopen("stdout", 1, "w", "surrogateescape")
    if not _is_usable(sys.stderr):
        _reopen("stderr", 2, "w", "backslashreplace")
    by_lines = "CORDON_LINE_BUFFERED" in os.environ
    for stream, wanted in ((sys.stdout, by_lines), (sys.stderr, True)):
        if isinstance(stream, io.TextIOWrapper) and stream.line_buffering != wanted:
            stream.reconfigure(line_buffering=wanted)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        with contextlib.suppress(Exception):
            stream.flush()  # type: ignore[union-attr]
