"""Runs a session's calls as a notebook runs cells."""

import __future__

import ast
import builtins
import inspect
import linecache
import os
import sys
import traceback
from collections.abc import Coroutine
from contextlib import AbstractContextManager, suppress
from types import CodeType, ModuleType, TracebackType
from typing import TYPE_CHECKING, Any

from . import channel, display, exits, magics

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

EXIT_BY_SIGINT = 130
FILE_PREFIX = "<call "
OWN_DIRECTORY = os.path.dirname(__file__)


class Notebook:
    def __init__(self, interruptible: AbstractContextManager[None]) -> None:
        self._interruptible = interruptible
        self._script = sys.modules["__main__"]  # which is still running
        main = sys.modules["__main__"] = ModuleType("__main__")
        self._namespace = vars(main)
        self._namespace["__builtins__"] = builtins
        self._flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        self._calls = 0
        self._loop: AbstractEventLoop | None = None

    def run(self, source: str, mark: str) -> int:
        """Returns the exit code. `mark`, unless empty, is a form to add to the value's result."""
        self._calls += 1
        name = f"{FILE_PREFIX}{self._calls}>"
        # With no time of change, linecache keeps it, for tracebacks in later calls too.
        linecache.cache[name] = (len(source), None, _lines_of(source), name)
        display.forget_shown()
        try:
            with self._interruptible:
                self._show(self._evaluate(source, name), mark)
        except SystemExit as request:
            exit_code = exits.exit_code_of(request)
        except BaseException as error:
            _report(error, name)
            exit_code = EXIT_BY_SIGINT if isinstance(error, KeyboardInterrupt) else 1
        else:
            return 0
        # After an interrupt there is no time to draw: the interpreter is about to be killed.
        if exit_code != EXIT_BY_SIGINT:
            with suppress(BaseException), self._interruptible:
                display.show_open_figures()
        with suppress(Exception):
            display.close_figures()
        return exit_code

    def _evaluate(self, source: str, name: str) -> object:
        tree = magics.parse(source, name)
        last = tree.body[-1] if tree.body else None
        has_value = isinstance(last, ast.Expr) and not (
            ";" in source and _is_silenced(last, source)
        )
        if has_value:
            tree.body.pop()
        # Both are compiled first, so that nothing runs if either has a syntax error.
        statements = value = None
        if tree.body:
            statements = compile(tree, name, "exec", self._flags, dont_inherit=True)
            self._flags |= statements.co_flags & __future__.annotations.compiler_flag
        if isinstance(last, ast.Expr) and has_value:
            value = compile(ast.Expression(last.value), name, "eval", self._flags, True)
        self._execute(statements)
        return self._execute(value)

    def _execute(self, code: CodeType | None) -> object:
        if code is None:
            return None
        result = eval(code, self._namespace)
        return self._await(result) if code.co_flags & inspect.CO_COROUTINE else result

    def _await(self, coroutine: Coroutine[Any, Any, object]) -> object:
        """On one loop for all calls, so that tasks and connections last between them."""
        import asyncio

        if self._loop is None or self._loop.is_closed():
            self._loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self._loop)
        task = self._loop.create_task(coroutine)
        try:
            return self._loop.run_until_complete(task)
        finally:
            if task.cancel():  # it was interrupted, and must not go on in a later call
                self._loop.run_until_complete(asyncio.wait([task], timeout=0.5))
            elif not task.cancelled():
                task.exception()  # or asyncio would log it as never retrieved

    def _show(self, value: object, mark: str) -> None:
        if value is None:
            display.show_open_figures()
            return
        self._namespace["_"] = value
        forms = display.forms_of(value)  # first, in case it is one of the open figures
        display.show_open_figures()
        channel.send_result(forms | {mark: ""} if mark else forms)


def _lines_of(source: str) -> list[str]:
    """Split as the compiler splits them, which str.splitlines() does not."""
    return [f"{line}\n" for line in magics.split_lines(source)]


def _is_silenced(statement: ast.stmt, source: str) -> bool:
    """Whether a semicolon follows it. Columns count bytes."""
    line = magics.split_lines(source)[(statement.end_lineno or 1) - 1].encode()
    return line[statement.end_col_offset :].lstrip().startswith(b";")


def _callers_frames(entry: TracebackType | None) -> TracebackType | None:
    """From the first frame of a call's own code, and without the service's at the end."""
    while entry and not entry.tb_frame.f_code.co_filename.startswith(FILE_PREFIX):
        entry = entry.tb_next
    last = entry
    while last and last.tb_next:
        if last.tb_next.tb_frame.f_code.co_filename.startswith(OWN_DIRECTORY):
            last.tb_next = last.tb_next.tb_next
        else:
            last = last.tb_next
    return entry


def _report(error: BaseException, name: str) -> None:
    frames = _callers_frames(error.__traceback__)
    with suppress(Exception):
        sys.stdout.flush()
    text = ""
    with suppress(Exception):
        text = "".join(traceback.format_exception(type(error), error, frames))
    channel.send_error(error, name, text)
