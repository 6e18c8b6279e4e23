"""Saves a session's variables, and loads them into another interpreter.

sessions/variables.c asks for both, and lists the messages that it takes on the `report` socket.
"""

import asyncio
import os
import select
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from .. import native

FORMAT = 1
Entry = tuple[str | None, str]  # saving.py describes both.
# What has hung or crashed in an earlier attempt, and is to be left out. It maps the fields of an
# "at" message, a name and a step, to the reason.
Skips = dict[tuple[str, str], str]

# Python and IPython set these. settings.py carries the last value.
_NOT_VARIABLES = {
    *("__builtin__", "__builtins__", "__doc__", "__loader__", "__name__", "__package__"),
    *("__spec__", "__warningregistry__", "_", "__", "___"),
}


class Report:
    def __init__(self, socket: int) -> None:
        self.socket = socket

    def send(self, kind: str, *fields: str) -> None:
        native.send(self.socket, [text.encode(errors="replace") for text in (kind, *fields)])


class Start:
    """What the service gave the interpreter. It gives that again, so only changes are saved."""

    def __init__(self) -> None:
        self.environment = dict(os.environb)
        self.path = list(sys.path)


def of_user(shell: Any) -> dict[str, object]:
    """Returns the variables that calls have set, without IPython's own."""
    hidden = shell.user_ns_hidden
    return {
        name: value
        for name, value in shell.user_ns.copy().items()
        if isinstance(name, str) and name not in _NOT_VARIABLES
        if name not in hidden or hidden[name] is not value
    }


def name_of(entry: Entry) -> str:
    place, name = entry
    return name if place in (None, "__main__") else f"{place}.{name}"


def describe(error: BaseException) -> str:
    with suppress(Exception):
        return f"{type(error).__name__}: {error}".removesuffix(": ")
    return type(error).__name__


def serve(kind: str, shell: Any, start: Start, fields: list[str]) -> None:
    """Answers one request, and closes its two descriptors."""
    socket, file = map(int, fields[-2:])
    skips = {(fields[at], fields[at + 1]): fields[at + 2] for at in range(0, len(fields) - 2, 3)}
    report = Report(socket)
    try:
        if kind == "load":
            native.end_call()  # Nobody reads the streams that the interpreter was started with.
            from . import loading

            loading.load(shell, start, file, report, skips)
            report.send("done")
        else:
            _save_in_child(shell, start, file, report, skips, tries_each=kind == "save_each")
    except Exception as error:
        report.send("failed", describe(error))
    report.send("ended")
    for descriptor in (socket, file):
        with suppress(OSError):
            os.close(descriptor)


def _save_in_child(
    shell: Any, start: Start, file: int, report: Report, skips: Skips, tries_each: bool
) -> None:
    """Pickling runs the program's code, which may hang, crash or change things. A fork bears it."""
    report.send("names", *of_user(shell))
    background = _list_background_work()
    random_state = sys.modules["random"].getstate()  # A fork seeds it again.

    def save() -> None:
        sys.modules["random"].setstate(random_state)
        from . import saving

        saving.save(shell, start, file, report, background, skips, tries_each)

    exited, held_by_child = os.pipe()
    with open(exited, "rb", 0):
        with open(held_by_child, "wb", 0):
            try:
                child = os.fork()
            except BlockingIOError:
                report.send("failed", "it takes one more process than limits.processes allows")
                return
            if not child:
                _run_child(save, report)
        events = select.poll()
        events.register(exited, select.POLLIN)
        events.register(report.socket, select.POLLIN)  # The service hangs up when it gives up.
        events.poll()
    with suppress(ChildProcessError, ProcessLookupError):  # The program may reap every child.
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


def _list_background_work() -> list[tuple[object, str, str]]:
    """Returns each thread and task, with its name and why it is lost. A fork has no threads."""
    threads = [one for one in threading.enumerate() if one is not threading.main_thread()]
    tasks = asyncio.all_tasks(asyncio.get_event_loop())
    return [
        *((thread, thread.name, "it is a running thread") for thread in threads),
        *((task, task.get_name(), "it is a running asyncio task") for task in tasks),
    ]


def _run_child(save: Callable[[], None], report: Report) -> NoReturn:
    try:
        save()
    except BaseException as error:
        report.send("failed", describe(error))
    finally:
        os._exit(0)
