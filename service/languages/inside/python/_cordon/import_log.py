"""Records what each module depends on while a template imports it."""

import _frozen_importlib as machinery
import builtins
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from types import ModuleType
    from typing import Any

_PRELOADER = "_cordon.preload"


class ImportLog:
    def __init__(self) -> None:
        # These are keyed by the full name of the module that did it.
        self.imports: dict[str, set[str]] = {}
        self.variables: dict[str, set[str]] = {}  # It read them from os.environ.
        self.bindings: dict[str, set[tuple[str, str]]] = {}  # `from MODULE import NAME`
        self.absent: dict[str, set[str]] = {}  # It looked for these modules, and did without.

        self.filter_owners: dict[object, str] = {}  # This module added that warnings filter.
        self._known = set(sys.modules)
        # The first is the module that the preloader imported last, and may now be exercising.
        self._running = [""]

    def record(self, load: "Callable[[], None]") -> None:
        real_import, real_load = builtins.__import__, vars(machinery)["_find_and_load"]
        real_getitem = type(os.environ).__getitem__
        blanks = _blank_modules()

        def import_statement(
            name: str,
            globals: "Any" = None,
            locals: "Any" = None,
            fromlist: "Any" = (),
            level: int = 0,
        ) -> "ModuleType":
            importer = (globals or {}).get("__name__")
            if importer == _PRELOADER:
                self._running[0] = ""
            module = real_import(name, globals, locals, fromlist, level)
            if level:
                package = globals.get("__package__") or globals["__name__"]
                name = vars(machinery)["_resolve_name"](name, package, level)
            self._note_statement(name, fromlist or (), importer)
            return module

        # Extension modules and importlib.import_module() come here without an import statement.
        def find_and_load(name: str, *args: object, **options: object) -> object:
            self._note_side_effects()
            self._note_import(name)
            self._known.add(name)
            self._running.append(name)
            try:
                return real_load(name, *args, **options)
            finally:
                self._note_side_effects()
                self._running.pop()

        def get_variable(environ: "Any", name: str) -> object:
            self.variables.setdefault(self._running[-1], set()).add(os.fsdecode(name))
            return real_getitem(environ, name)

        def new_module(name: str) -> "ModuleType":
            module = next(blanks)
            type(sys).__init__(module, name)
            return module

        replacements = [
            (builtins, "__import__", import_statement),
            (machinery, "_find_and_load", find_and_load),
            (machinery, "_new_module", new_module),
            (type(os.environ), "__getitem__", get_variable),
        ]
        originals = [(owner, name, getattr(owner, name)) for owner, name, _ in replacements]
        sys.meta_path.append(self)
        try:
            for replacement in replacements:
                setattr(*replacement)
            load()
            self._note_side_effects()
        finally:
            sys.meta_path.remove(self)
            for original in originals:
                setattr(*original)

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        """As the last of the finders, it is asked only for what the others lack."""
        if path is None:
            seeker = self._running[-2 if self._running[-1] == name else -1]
            self.absent.setdefault(seeker, set()).add(name)

    def _note_import(self, name: str) -> None:
        self.imports.setdefault(self._running[-1], set()).add(name)

    def _note_statement(self, name: str, members: "Any", importer: str | None) -> None:
        submodules = [whole for each in members if (whole := f"{name}.{each}") in sys.modules]
        if importer == _PRELOADER:
            self._running[0] = (submodules or [name])[-1]
            return
        for each in (name, *submodules):
            self._note_import(each)
        if importer == self._running[-1]:
            self.bindings.setdefault(importer, set()).update((name, each) for each in members)

    def _note_side_effects(self) -> None:
        """A module may put others straight into sys.modules, and may add warnings filters."""
        for name in sys.modules.keys() - self._known:
            self._known.add(name)
            self._note_import(name)
        for item in getattr(sys.modules.get("warnings"), "filters", ()):
            self.filter_owners.setdefault(item, self._running[-1])

    def closures(self, names: list[str]) -> dict[str, tuple[str, ...]]:
        """For each of `names`, all of them that its import loads, itself included."""
        bits = {name: 1 << place for place, name in enumerate(names)}
        masks = {name: bits.get(name, 0) for name in (*self.imports, *names)}
        edges = {name: (name.rpartition(".")[0], *self.imports.get(name, ())) for name in masks}
        masks.pop("", None)
        before = None
        while masks != before:
            before = dict(masks)
            for name in masks:
                for other in edges[name]:
                    masks[name] |= masks.get(other, 0)
        shared = {
            mask: tuple(name for name in names if bits[name] & mask) for mask in set(masks.values())
        }
        return {name: shared[masks[name]] for name in names}


def _blank_modules() -> "Iterator[ModuleType]":
    """Made in batches, they lie side by side, so a fork that touches all copies only few pages."""
    while True:
        yield from [type(sys).__new__(type(sys)) for _ in range(512)]
