"""Holds a template's modules back until the program imports them.

What an import does depends on what the program has done before it. It may have written a
`random.py` or a `matplotlibrc`, installed a package, set a variable, or put a mock in place.
So the import decides. It gets the template's copy if neither that nor anything which it imports
is stale in one of these ways, and otherwise it goes ahead as it would in a cold start.

A fork copies each page that it writes to, and taking a reference is a write. So all that can be is
worked out in the template, and an import touches little but the names and the modules themselves.
"""

import os
import sys
from _frozen_importlib import ModuleSpec
from _frozen_importlib_external import ExtensionFileLoader, PathFinder
from posix import listdir  # A program may have put mocks into `os`.

from . import extensions, libraries
from .import_log import ImportLog

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from types import ModuleType
    from typing import Any

PROGRAM_PLACES = ("/workspace/", "/tmp/", "/home/user/")

# These are keyed by a module's full name.
_modules: "dict[str, ModuleType]" = {}  # All of the template's, whether held back or not.
_closures: dict[str, tuple[str, ...]] = {}  # All that its import loads.
_variables: dict[str, dict[str, str | None]] = {}  # What it read from os.environ.
_bindings: dict[str, list[tuple[str, object, set[str]]]] = {}  # What others took from it, and who.
_detached: dict[str, tuple[str, str]] = {}  # The package and the attribute that are to name it.
_absent: dict[str, set[str]] = {}  # The modules that looked for it in vain.

_filters: "list[tuple[str, Any, bool]]" = []  # Owner, warnings filter, and whether it goes last.
_template_path: list[str] = []  # The part of its sys.path that no program can write to.
_template_environment: dict[bytes, bytes] = {}
_at_start: set[str] = set()
released: set[str] = set()


def _top(name: str) -> str:
    return name.partition(".")[0]


def load_and_hold(load: "Callable[[], None]") -> set[str]:
    """Calls `load` in the template. Returns the top-level modules that it added."""
    _at_start.update(sys.modules)
    log = ImportLog()
    log.record(load)
    # Cython's modules share their types through these, which whichever comes first would make anew.
    _at_start.update(
        name for name in sys.modules if name.startswith(("_cython_", "cython_runtime"))
    )
    held = sys.modules.keys() - _at_start
    if not held:
        return set()
    libraries.note_template()
    extensions.note_template()
    _hold_filters(log, held)
    names = _side_by_side([name for name in sys.modules if name != "__main__"])
    held = {name for name in names if name in held}
    _modules.update((name, sys.modules[name]) for name in names)
    _closures.update(item for item in log.closures(names).items() if item[0] in held)
    _note_bindings(log, held)
    for name in held:
        if name in log.variables:
            _variables[name] = {key: os.environ.get(key) for key in log.variables[name]}
        for other in log.absent.get(name, ()):
            _absent.setdefault(other, set()).add(name)
        _detach(name)
        del sys.modules[name]
    _template_path[:] = [entry for entry in sys.path if not entry.startswith(PROGRAM_PLACES)]
    _template_environment.update(vars(os.environ)["_data"])
    sys.meta_path.insert(0, _Importer())
    return {name for name in held if "." not in name}


def _side_by_side(names: list[str]) -> list[str]:
    """Returns copies that share few pages. The first ones that are made only fill gaps."""
    return [[name.encode().decode() for name in names] for _ in range(8)][-1]


def _hold_filters(log: ImportLog, held: set[str]) -> None:
    if (warnings := sys.modules.get("warnings")) is None:
        return
    goes_last = False
    for item in list(warnings.filters):
        owner = log.filter_owners.get(item)
        if owner in held and "warnings" not in owner:
            _filters.insert(len(_filters) if goes_last else 0, (owner, item, goes_last))
            warnings.filters.remove(item)
        else:
            goes_last = True
    # While `warnings` is held back, the interpreter goes by the list that it saw last. That may be
    # a temporary one of some library's. This warning is ignored, and shows it the real list.
    warnings.warn("", ImportWarning, stacklevel=1)


def _note_bindings(log: ImportLog, held: set[str]) -> None:
    takers: dict[tuple[str, str], set[str]] = {}
    for name in held:
        for source, member in log.bindings.get(name, ()):
            if _top(name) != _top(source):
                takers.setdefault((source, member), set()).add(name)
    for (source, member), names in takers.items():
        if callable(value := getattr(_modules.get(source), "__dict__", {}).get(member)):
            _bindings.setdefault(source, []).append((member, value, names))


def _detach(name: str) -> None:
    """`import urllib` alone must not make `urllib.parse` work."""
    package, _, attribute = name.rpartition(".")
    members = getattr(_modules.get(package), "__dict__", None)
    is_attached = isinstance(members, dict) and members.get(attribute) is _modules[name]
    if members and is_attached and name not in _closures.get(package, ()):
        del members[attribute]
        _detached[name] = (package, attribute)


def loaded(name: str) -> "ModuleType | None":
    """Returns a module that the template has imported, whether or not it is held back."""
    return sys.modules.get(name) or _modules.get(name)


def is_templates(name: str) -> bool:
    """Whether the program has the template's module under this name."""
    return name in released or name in _at_start


def _own_names() -> set[str]:
    """Returns the top-level modules that the program's part of sys.path may provide or hide."""
    if [entry for entry in sys.path if entry in _template_path] != _template_path:
        return {*_modules, *_absent}
    names: set[str] = set()
    for entry in sys.path:
        if entry in _template_path:
            continue
        try:
            names.update(map(_top, listdir(entry or ".")))
        except NotADirectoryError:  # It is an archive, which could hold any of them.
            return {*_modules, *_absent}
        except (OSError, TypeError, ValueError):
            pass
    return names


def _is_found(name: str, path: "Sequence[str] | None") -> bool:
    """Whether a search would end at the template's module."""
    own = getattr(_modules[name], "__spec__", None)
    if own is None or not own.has_location:
        return True
    return bool(getattr(PathFinder.find_spec(name, path), "origin", None) == own.origin)


def _is_configured(missing: set[str], present: list[str]) -> bool:
    """Whether an import of the missing modules would find something changed that it reads."""
    if getattr(os.environ, "_data", None) != _template_environment:
        for name in missing & _variables.keys():
            if any(os.environ.get(key) != value for key, value in _variables[name].items()):
                return True
        if "numpy" in missing and libraries.has_numpy_variables():
            return True
    for name in present:
        for member, value, takers in _bindings.get(name, ()):
            if not takers.isdisjoint(missing) and vars(_modules[name]).get(member) is not value:
                return True
    return any(name in missing and test() for name, test in libraries.IS_CONFIGURED.items())


def _has_new_option(missing: set[str], own_names: set[str]) -> bool:
    """Whether one of the missing modules did without another that is there now."""
    return any(
        not missing.isdisjoint(_absent[name])
        and (sys.modules.get(name) or PathFinder.find_spec(name))
        for name in (_absent.keys() & own_names) | (_absent.keys() & sys.modules.keys())
    )


def _to_release(name: str) -> set[str] | None:
    """Returns the modules that an import of `name` puts back, or None if it must start afresh."""
    missing, present = set(), []
    for each in _closures[name]:
        if each not in sys.modules and each not in released and each not in _at_start:
            missing.add(each)
        elif sys.modules.get(each) is _modules[each]:
            present.append(each)
        else:
            return None
    own_names = _own_names()
    if not all("." in each or _is_found(each, None) for each in own_names & missing):
        return None
    if _has_new_option(missing, own_names) or _is_configured(missing, present):
        return None
    return missing


def _fresh_spec(name: str, path: "Sequence[str] | None") -> "ModuleSpec | None":
    """Returns None where the usual finders will do."""
    module = _modules[name]
    if name in released or not _is_found(name, path):
        return None
    libraries.before_fresh_import(name)
    # From Python 3.13, the standard library's extension modules can be loaded any number of times.
    if isinstance(module.__loader__, ExtensionFileLoader) and (path or sys.version_info < (3, 13)):
        return extensions.spec_of_copy(name, module.__loader__.path)
    return None


def _release(names: set[str]) -> None:
    released.update(names)
    for name in names:
        sys.modules[name] = _modules[name]
    for name in _detached.keys() & names:
        package, attribute = _detached[name]
        vars(_modules[package])[attribute] = _modules[name]
    for owner, item, goes_last in _filters:
        if owner in names and (add := getattr(loaded("warnings"), "_add_filter", None)):
            add(*item, append=goes_last)


def release_for_shutdown() -> None:
    """The interpreter empties only the modules in sys.modules, and any other may hold a stream."""
    for name in _closures.keys() - released:
        sys.modules.setdefault(name, _modules[name])


def rehearse() -> None:
    """Pays for the page faults of an import before there is a program to wait for them."""
    if "json" not in _closures or "json" in sys.modules:
        return
    sys.path.insert(0, "/workspace")
    __import__("json")
    for name in _closures.keys() & ("numpy", "pandas", "matplotlib.pyplot"):
        # Their release has effects that cannot be undone, so it is only worked out.
        list(map(_modules.get, _to_release(name) or ()))
    del sys.path[0]
    for name in released:
        del sys.modules[name]
    for name in _detached.keys() & released:
        package, attribute = _detached[name]
        del vars(_modules[package])[attribute]
    released.clear()


class _Importer:
    """A finder, and the loader of what it finds."""

    def find_spec(
        self, name: str, path: "Sequence[str] | None", target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if name not in _closures:
            return None
        # A program that only asks for a spec needs the real one, with its file and its loader.
        caller = sys._getframe(1).f_back
        if caller is None or caller.f_code.co_name != "_find_and_load_unlocked":
            return None
        module = _modules[name]
        if not isinstance(module, type(sys)) or module.__spec__ is None:
            return None  # It is an alias, which the module that made it can make again.
        if (names := _to_release(name)) is None:
            return _fresh_spec(name, path)
        # A finder runs under the import lock, so no other thread sees only a part of them back.
        # When a finder has put its module in sys.modules, the import goes on with that one's spec.
        module.__spec__ = ModuleSpec(name, self, loader_state=(module.__spec__, names))  # type: ignore[arg-type]
        _release(names)
        return module.__spec__

    def create_module(self, spec: ModuleSpec) -> "ModuleType":
        return _modules[spec.name]

    def exec_module(self, module: "Any") -> None:
        module.__spec__, names = module.__spec__.loader_state
        for name, step in libraries.ON_RELEASE.items():
            if name in names:
                step()
