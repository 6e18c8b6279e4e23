"""Holds a template's modules back until the program imports them.

What an import does depends on what the program has done before it: it may have written a
`random.py` or a `matplotlibrc`. So the import decides. It gets the template's copy if a fresh one
would be the same, and otherwise it goes ahead as it would in a cold start.

Numpy and pandas cannot be imported twice in one process, and putting back their many modules
would slow every run, so they and all that they import stay in sys.modules.
"""

import builtins
import os
import sys
from _frozen_importlib import ModuleSpec
from _frozen_importlib_external import ExtensionFileLoader, PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from types import ModuleType
    from typing import Any

_NEVER_HELD = ("numpy", "pandas")
_MATPLOTLIB = ("matplotlib", "mpl_toolkits")
_MATPLOTLIB_VARIABLES = ("MPL", "MATPLOTLIB", "XDG_", "HOME", "DISPLAY", "WAYLAND_DISPLAY")
_MATPLOTLIB_FILES = (
    "matplotlibrc",
    "~/.config/matplotlib/matplotlibrc",
    "~/.config/matplotlib/stylelib",
    "~/.fonts",
    "~/.local/share/fonts",
)

# These are keyed by the name of a top-level module or package.
_imports: dict[str, set[str]] = {}
_held: "dict[str, dict[str, ModuleType]]" = {}

_extensions: "dict[str, ModuleType]" = {}  # A matplotlib that is imported afresh reuses these.
_template_path: list[str] = []
_template_settings: object = None


def _top(name: str) -> str:
    return name.partition(".")[0]


def _matplotlib_settings() -> object:
    return (
        {key: value for key, value in os.environ.items() if key.startswith(_MATPLOTLIB_VARIABLES)},
        [path for path in _MATPLOTLIB_FILES if os.path.exists(os.path.expanduser(path))],
    )


def _with_imports(*names: str) -> set[str]:
    found, pending = set(names), list(names)
    while pending:
        new = _imports.get(pending.pop(), set()) - found
        found |= new
        pending += new
    return found


def load_and_hold(load: "Callable[[], None]") -> set[str]:
    """Calls `load` in the template. Returns the top-level modules that it added."""
    global _template_settings
    real_import = builtins.__import__

    def recording_import(name: str, *args: "Any", **keywords: "Any") -> "ModuleType":
        importer = sys._getframe(1).f_globals.get("__name__") or ""
        if importer != "_cordon.preload":
            _imports.setdefault(_top(importer), set()).add(_top(name))
        return real_import(name, *args, **keywords)

    before = set(sys.modules)
    builtins.__import__ = recording_import
    try:
        load()
    finally:
        builtins.__import__ = real_import
    added = {name for name in sys.modules.keys() - before if "." not in name}

    held = {name for name in added - _with_imports(*_NEVER_HELD) if not name.startswith("_")}
    if "matplotlib" in added:
        held.update(_MATPLOTLIB)  # A .pth file may have made mpl_toolkits before the preload.
    for name in list(sys.modules):
        if _top(name) in held:
            _held.setdefault(_top(name), {})[name] = sys.modules.pop(name)
    if _held:
        _template_path[:] = sys.path
        _template_settings = _matplotlib_settings()
        sys.meta_path.insert(0, _Importer())
    return added


def loaded(name: str) -> "ModuleType | None":
    """Returns a module that the template has imported, whether or not it is held back."""
    return sys.modules.get(name) or _held.get(_top(name), {}).get(name)


def _shadowed(names: set[str]) -> set[str]:
    """Returns those that the program's own directories provide, ahead of the template's."""
    own = [entry for entry in sys.path if entry not in _template_path]
    present = set()
    for entry in own:
        try:
            present |= {_top(file) for file in os.listdir(entry or ".")}
        except (OSError, TypeError):
            if os.path.isfile(entry):  # It is an archive, which could hold any of them.
                present |= names
    return {
        name
        for name in names & present
        if (spec := PathFinder.find_spec(name)) is not None
        and spec.origin != getattr(loaded(name), "__file__", spec.origin)
    }


def release(*importers: str) -> None:
    """Puts modules back with all that they import, apart from those that the program replaces."""
    names = _with_imports(*importers) & _held.keys()
    for name in names - _shadowed(names):
        if name not in sys.modules:
            sys.modules.update(_held.get(name, ()))
        # Until here, another thread that imports it still finds it in one place or the other.
        if _held.get(name, {}).get(name) is sys.modules.get(name):
            _held.pop(name, None)


def rehearse() -> None:
    """Pays for the page faults of an import before there is a program to wait for them."""
    before = dict(_held)
    if "json" in before:
        __import__("json")
    for top in before.keys() - _held.keys():
        _held[top] = before[top]
        for name in before[top]:
            del sys.modules[name]


def _forget_matplotlib() -> None:
    for package in _MATPLOTLIB:
        for name, module in _held.pop(package, {}).items():
            # An extension module cannot be loaded twice, and none of them holds a setting.
            if isinstance(module.__loader__, ExtensionFileLoader):
                _extensions[name] = module


class _Importer:
    """A finder, and the loader of what it finds."""

    def find_spec(
        self, name: str, path: "Sequence[str] | None", target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if name not in _held and name not in _extensions:
            return None
        # A program that only asks for a spec needs the real one, with its file and its loader.
        caller = sys._getframe(1).f_back
        if caller is None or caller.f_code.co_name != "_find_and_load_unlocked":
            return None
        if name in _MATPLOTLIB and _matplotlib_settings() != _template_settings:
            _forget_matplotlib()
            return None
        if name in _held and _shadowed({name}):
            return None
        return ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: "ModuleType") -> None:
        """An import returns whatever is in sys.modules once this has run."""
        name = module.__name__
        if name in _extensions:
            sys.modules[name] = _extensions.pop(name)
        else:
            del sys.modules[name]
            release(name)
