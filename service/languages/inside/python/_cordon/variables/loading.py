"""Loads what saving.py has written into a new interpreter."""

import gc
import importlib
import os
import pickle
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from typing import Any, BinaryIO

from .. import tool_path
from . import FORMAT, Entry, Report, Skips, Start, describe, name_of, settings


class _SkippedError(Exception):
    """Its message is the reason why a step was left out."""


class _Progress:
    """Tells the service what is loading, so that it knows what to skip if that hangs or crashes.

    A whole value cannot be skipped, since later ones may share its parts, such as a class or a
    dtype. So a further attempt goes by steps, each of which is one kind of call within one value.
    """

    def __init__(self, report: Report, skips: Skips) -> None:
        self.report, self.skips = report, skips
        self._name = self._step = ""

    def begin_value(self, entry: Entry) -> None:
        self._name, self._step = name_of(entry), ""
        self.report.send("at", self._name)

    def begin_step(self, step: str) -> None:
        if not self.skips:
            return
        if reason := self.skips.get((self._name, step)):
            raise _SkippedError(reason)
        if step != self._step:
            self._step = step
            self.report.send("at", self._name, step)


class _OwnFiles:
    """Finds the session's modules where they were, whatever sys.path has become."""

    def __init__(self, files: dict[str, str]) -> None:
        self._files = files

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: object = None
    ) -> ModuleSpec | None:
        file = self._files.get(name)
        return spec_from_file_location(name, file) if file and os.path.exists(file) else None


@contextmanager
def _importing_as_before(files: dict[str, str]) -> Iterator[None]:
    finder = _OwnFiles(files)
    sys.meta_path.insert(0, finder)
    tool_path.add()
    gc.disable()  # Collections would go over the growing graph again and again.
    try:
        yield
    finally:
        gc.enable()
        tool_path.remove()
        sys.meta_path.remove(finder)


def load(shell: Any, start: Start, descriptor: int, report: Report, skips: Skips) -> None:
    progress = _Progress(report, skips)
    with open(descriptor, "rb", 1 << 16, closefd=False) as file:
        header = pickle.load(file)
        if header["format"] != FORMAT:
            raise ValueError("they were saved by a later version of Cordon")
        shell.installs.take_up()  # Packages that the session has installed replace IPython's.
        settings.write_process(start, header["process"])
        with _importing_as_before(header["files"]):
            values = _load_values(file, header["entries"], shell.user_ns, progress)
            named = {id(value) for (place, _), value in values.items() if place == "__main__"}
            for entry, value in values.items():
                if entry[0] == "__main__":
                    continue
                try:
                    progress.begin_value(entry)
                    progress.begin_step("putting it in place")
                    _put_in_place(entry, value, id(value) in named)
                except Exception as error:
                    _report_lost(report, entry, error)


def _report_lost(report: Report, entry: Entry, error: BaseException) -> None:
    if entry != settings.LAST_VALUE:
        is_skipped = isinstance(error, _SkippedError)
        reason = str(error) if is_skipped else f"loading it raised {describe(error)}"
        report.send("lost", name_of(entry), reason)


def _load_values(
    file: BinaryIO, entries: list[Entry], namespace: dict[str, Any], progress: _Progress
) -> dict[Entry, object]:
    offset, blank = file.tell(), namespace.copy()

    def load_with(unpickler: Any) -> dict[Entry, object]:
        values = {}
        unpickler.load()  # This is pickler.NAMESPACE.
        for entry in entries:
            progress.begin_value(entry)
            values[entry] = unpickler.load()
            if entry[0] == "__main__":  # Code that runs while a later one loads may use it.
                namespace[entry[1]] = values[entry]
        return values

    if not progress.skips:
        with suppress(BaseException):
            return load_with(pickle.Unpickler(file))

    from . import salvage

    namespace.clear()
    namespace.update(blank)
    gc.collect()
    file.seek(offset)
    unpickler = salvage.Unpickler(file, progress.begin_step if progress.skips else None)
    values = load_with(unpickler)
    for entry in entries:
        if (failure := unpickler.failure_of(values[entry])) is not None:
            del values[entry]
            if entry[0] == "__main__":
                del namespace[entry[1]]
            _report_lost(progress.report, entry, failure)
    return values


def _put_in_place(entry: Entry, value: object, is_variable: bool) -> None:
    place, name = entry
    if place is None:
        setting = settings.SETTINGS[name]
        setting.write(importlib.import_module(setting.module), value)
    elif module := sys.modules.get(place):
        # The module's functions may hold on to what its import made, so an equal value stays.
        fresh = vars(module).get(name, module)
        if is_variable or type(fresh) is not type(value) or fresh != value:
            vars(module)[name] = value
