"""The exception that a call ends with: its exit code, its line and its traceback."""

import os
import re
import sys
import traceback
from asyncio import CancelledError
from contextlib import suppress
from types import TracebackType

import IPython
from IPython.core.error import UsageError

from . import channel, exits

EXIT_BY_SIGINT = 130

# Libraries such as numba and joblib know a cell by this name, so only its tracebacks say "call".
_CELL_NAME = re.compile(r"<ipython-input-(\d+)-[0-9a-f]{12}>")
_TIMED_CODE = ("<timed exec>", "<timed eval>")
_MACHINERY = (
    f"{os.path.dirname(__file__)}/",
    f"{IPython.__path__[0]}/",
    "<decorator-gen-",
    sys.modules["codeop"].__file__ or "codeop",
)


class Failures:
    """The last exception that IPython shows during a call fails the call.

    That includes one which a magic such as %time or %run has caught in order to show it.
    """

    def __init__(self) -> None:
        self.error: BaseException | None = None
        self.cell_names: list[str] = []  # The call's comes first, and magics may run more.
        self._is_cell_magic = False
        self._line = 0

    def begin_call(self, source: str) -> None:
        self.error, self.cell_names = None, []
        self._is_cell_magic = source.lstrip().startswith("%%")

    def record(self, error: BaseException) -> None:
        if isinstance(error, KeyboardInterrupt) and isinstance(self.error, CancelledError):
            error.__traceback__ = self.error.__traceback__  # It tells where the call was waiting.
        elif error is not self.error:
            self.forgive()
        self.error, self._line = error, self._line_of(error)
        vars(sys).update(last_type=type(error), last_value=error, last_exc=error)
        vars(sys).update(last_traceback=error.__traceback__)

    def forgive(self) -> None:
        """Prints the exception, which then no longer counts."""
        error, self.error = self.error, None
        if error is not None and not isinstance(error, SystemExit):
            with suppress(Exception):
                sys.stderr.write(describe(error))

    def end_call(self, keeps_message_whole: bool) -> int:
        """Reports the exception, and returns the exit code."""
        error, self.error = self.error, None
        if error is None:
            return 0
        if isinstance(error, SystemExit):
            return exits.exit_code_of(error)
        text = ""
        with suppress(Exception):
            text = describe(error)
        if keeps_message_whole:
            channel.send_whole_error(error, self._line, text)
        else:
            channel.send_error(error, self._line, text)
        # A magic may answer an interrupt with an exception of its own.
        is_interrupt = any(isinstance(one, KeyboardInterrupt) for one in (error, error.__context__))
        return EXIT_BY_SIGINT if is_interrupt else 1

    def _line_of(self, error: BaseException) -> int:
        if not self.cell_names:  # It could not even be turned into Python.
            return (error.lineno or 0) if isinstance(error, SyntaxError) else 0
        call, *inner = self.cell_names
        running = [
            (frame.f_code.co_filename, line)
            for frame, line in traceback.walk_stack(sys._getframe())
        ]
        line = channel.line_of(error, call) or next((at for name, at in running if name == call), 0)
        if self._is_cell_magic:  # Its body is compiled apart, and starts on the next line.
            line += max(channel.line_of(error, name) for name in (*inner, *_TIMED_CODE))
        return line


def describe(error: BaseException) -> str:
    """Returns Python's own traceback, with none of the frames that only run the call."""
    if isinstance(error, UsageError):
        return f"UsageError: {error}\n"
    entries = []
    entry = error.__traceback__
    while entry:
        if not entry.tb_frame.f_code.co_filename.startswith(_MACHINERY):
            entries.append(entry)
        entry = entry.tb_next
    for each in reversed(entries):
        entry = TracebackType(entry, each.tb_frame, each.tb_lasti, each.tb_lineno or 0)
    text = "".join(traceback.format_exception(type(error), error, entry))
    return _CELL_NAME.sub(r"<call \1>", text)
