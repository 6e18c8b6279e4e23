"""Hands libraries to the functions that patch them, once they are imported."""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType


def _patch_show(module: "ModuleType") -> None:
    from . import display

    display.patch(module)


def _patch_fonts(module: "ModuleType") -> None:
    from . import fonts

    fonts.patch(module)


def _patch_plotly(module: "ModuleType") -> None:
    from . import display

    display.patch_plotly(module)


def _use_text_bars(module: "ModuleType") -> None:
    """tqdm's bar for notebooks fails without ipywidgets."""
    names = vars(module)
    if "std_tqdm" in names and names.get("IProgress") is None:
        names["tqdm"] = names["tqdm_notebook"] = names["std_tqdm"]


_patches: "dict[str, Callable[[ModuleType], None]]" = {
    "matplotlib.pyplot": _patch_show,
    "matplotlib.text": _patch_fonts,
    "PIL.Image": _patch_show,
    "plotly.io._renderers": _patch_plotly,
    "tqdm.notebook": _use_text_bars,
}


def after_import(name: str, patch: "Callable[[ModuleType], None]") -> None:
    _patches[name] = patch
    if name in sys.modules:
        patch(sys.modules[name])


class Finder:
    """Finds nothing by itself: it asks the other finders, and adds a step to their loader."""

    def find_spec(
        self, name: str, path: "Sequence[str] | None", target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if name not in _patches:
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
        if patch := _patches.get(module.__name__):  # an archive's loader serves other modules too
            patch(module)

    loader.exec_module = execute_and_patch  # type: ignore[method-assign]
