"""Writes a session's variables. This runs in a fork of its interpreter, which then exits.

The file is a series of pickles: a header of plain data, pickler.NAMESPACE, and then a value for
each of the header's entries. All but the header share one memo, and so make one graph. An entry is
(PLACE, NAME), where the place is a module's name, or None for one of settings.SETTINGS.
"""

import gc
import marshal
import pickle
import resource
import sys
import warnings
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any

from .. import deferred, tool_path
from . import (
    FORMAT,
    Entry,
    Report,
    Skips,
    Start,
    arrays,
    describe,
    name_of,
    of_user,
    pickler,
    settings,
)

# pickle recurses, three levels for each node of a linked list. The kernel leaves 128 MiB of room.
RECURSION_LIMIT, STACK_BYTES = 50_000, 120 << 20


class _Discard:
    def write(self, _data: object) -> None:
        pass


def save(
    shell: Any,
    start: Start,
    descriptor: int,
    report: Report,
    background: list[tuple[object, str, str]],
    skips: Skips,
    tries_each: bool,
) -> None:
    """What is written cannot be taken back. So if a value fails, this asks to be run again, and
    `tries_each` then finds all such values beforehand.
    """
    gc.disable()  # A collection would copy pages, and run the program's finalizers twice.
    modules = _own_modules()
    # A module may have been imported by its path, or from a directory that has since been left.
    files = {name: module.__file__ for name, module in modules.items()}
    header = {"format": FORMAT, "process": settings.read_process(start), "files": files}
    variables = of_user(shell)
    values: dict[Entry, object] = {
        ("__main__", name): variables[name]
        for name in sorted(variables, key=lambda name: _rank(variables[name]))
    }
    values |= _plain_data_of(modules) | _read_settings(report)
    _prepare_process()
    bases = arrays.shared_bases(variables.values())
    lost = {entry: skips[name_of(entry), ""] for entry in values if (name_of(entry), "") in skips}
    rest = {entry: value for entry, value in values.items() if entry not in lost}
    lost |= _find_unsavable(rest, shell.user_ns, bases, report, tries_each)
    entries = [entry for entry in values if entry not in lost]

    with open(descriptor, "wb", 1 << 16, closefd=False) as file:
        pickle.dump(header | {"entries": entries}, file, pickler.PROTOCOL)
        file.write(pickler.NAMESPACE)
        graph = pickler.Pickler(file, shell.user_ns, bases)
        for entry in entries:
            report.send("at", name_of(entry))
            try:
                graph.dump(values[entry])
            except BaseException:
                if tries_each:
                    raise
                report.send("again")
                return

    lost.pop(settings.LAST_VALUE, None)
    for entry, reason in lost.items():
        report.send("lost", name_of(entry), reason)
    named = {id(value) for value in variables.values()}
    for work, name, reason in background:
        if id(work) not in named:
            report.send("lost", name, reason)
    report.send("names", *(name for place, name in entries if place == "__main__"))
    report.send("done")


def _rank(value: object) -> int:
    """An instance's __setstate__ or __hash__ may use other variables, so instances load last."""
    return (
        0
        if type(value) in pickler.ATOMS or issubclass(type(value), ModuleType | FunctionType | type)
        else 1
    )


def _prepare_process() -> None:
    warnings.filters = []  # The program's own list is among the values, and must stay as it is.
    warnings.simplefilter("ignore")
    tool_path.add()  # Otherwise the module `tools` would be copied, for not being imported.
    with suppress(ValueError, OSError):
        _, most = resource.getrlimit(resource.RLIMIT_STACK)
        resource.setrlimit(resource.RLIMIT_STACK, (STACK_BYTES, most))
        sys.setrecursionlimit(RECURSION_LIMIT)


def _own_modules() -> dict[str, ModuleType]:
    """A look at each of the template's modules would copy a thousand pages."""
    names = [name for name in sys.modules if not deferred.is_templates(name)]
    return {name: sys.modules[name] for name in names if pickler.is_programs_own(sys.modules[name])}


def _plain_data_of(modules: dict[str, ModuleType]) -> dict[Entry, object]:
    """Only plain data is taken. A copy of any other object might not be the one that the module's
    functions know, once they have been imported again.
    """
    data: dict[Entry, object] = {}
    for place, module in modules.items():
        for name, value in vars(module).items():
            if type(value) in (*pickler.ATOMS, tuple, list, dict, set) and not name.startswith(
                "__"
            ):
                with suppress(ValueError):
                    marshal.dumps(value)
                    data[place, name] = value
    return data


def _read_settings(report: Report) -> dict[Entry, object]:
    values: dict[Entry, object] = {}
    for name, setting in settings.SETTINGS.items():
        if module := sys.modules.get(setting.module):
            try:
                values[None, name] = setting.read(module)
            except Exception as error:
                report.send("lost", name, _reason(error, None))
    return values


def _find_unsavable(
    values: dict[Entry, object],
    namespace: dict[str, Any],
    bases: set[int],
    report: Report,
    tries_each: bool,
) -> dict[Entry, str]:
    lost = {}
    trial = None
    for entry, value in values.items():
        try:
            pickler.check(value)
        except Exception as error:
            lost[entry] = _reason(error, value)
        if not tries_each or entry in lost:
            continue
        report.send("at", name_of(entry))
        trial = trial or pickler.Pickler(_Discard(), namespace, bases)
        try:
            trial.dump(value)
        except MemoryError:
            raise
        except BaseException as error:
            lost[entry], trial = _reason(error, value), None
    return lost


def _reason(error: BaseException, value: object) -> str:
    if isinstance(error, pickler.UnsavableError):
        return f"it {'is' if error.value is value else 'holds'} {error.noun}"
    if isinstance(error, RecursionError):
        return "it is nested too deeply"
    return f"saving it raised {describe(error)}"
