"""Hands libraries to the `display` and `fonts` modules, once they are imported."""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

PATCHED = ("matplotlib.pyplot", "matplotlib.text", "PIL.Image")


class Finder:
    """Finds nothing by itself: it asks the other finders, and adds a step to their loader."""

    def find_spec(
        self, name: str, path: "Sequence[str] | None", target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if name not in PATCHED:
            return None
        for finder in sys.meta_path:
            if finder is self or not hasattr(finder, "find_spec"):
                continue
            if (spec := finder.find_spec(name, path, target)) is not None:
                _patch_after_loading(spec)
                return spec
        return None


def _patch_after_loading(spec: "ModuleSpec") -> None:
    loader = spec.loader
    if loader is None or not hasattr(loader, "exec_module"):
        return
    execute = loader.exec_module

    def execute_and_patch(module: "ModuleType") -> None:
        execute(module)
        if module.__name__ == "matplotlib.text":
            from . import fonts

            fonts.patch(module)
        elif module.__name__ in PATCHED:  # an archive's loader serves other modules too
            from . import display

            display.patch(module)

    loader.exec_module = execute_and_patch  # type: ignore[method-assign]
