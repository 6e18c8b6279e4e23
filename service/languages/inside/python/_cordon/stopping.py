"""Ends a session's call that has begun a blocking act, and leaves its variables."""

import os
import sys
from types import FrameType

import _cordon

from . import native

_LIBRARIES = ("/usr/", "/run/cordon/", f"{sys.base_prefix}/lib", "<frozen ", "<decorator-gen-")


class ExecutionStopped(KeyboardInterrupt):
    """Libraries let an interrupt through, and clean up after it."""


def _is_programs(frame: FrameType) -> bool:
    code = frame.f_code
    if code.co_filename == "<string>":  # Its functions may be a dataclass's, which IPython needs.
        return code.co_name == "<module>"
    return not code.co_filename.startswith(_LIBRARIES) and "-packages/" not in code.co_filename


class Stopper:
    """The exception is raised again at every line of the program's own, so it cannot be caught."""

    def __init__(self) -> None:
        self._pid = os.getpid()
        self._error: ExecutionStopped | None = None

    def stop(self, is_in_call: bool) -> None:
        if os.getpid() != self._pid:
            _cordon.exit_at_stop()
        if is_in_call:
            self._error = ExecutionStopped("the call began an act that the rules block")
            native.trace_lines(self._raise_again)
            raise self._error

    def _raise_again(self, frame: FrameType) -> None:
        if self._error is not None and _is_programs(frame):
            raise self._error

    def end_call(self) -> None:
        if self._error is not None:
            self._error = None
            native.trace_lines(None)
