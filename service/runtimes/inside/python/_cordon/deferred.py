"""Holds a template's matplotlib back until the program imports it.

Matplotlib reads its settings once, when it is imported, and a program may write them just before.
So the import decides: it gets the template's copy if a fresh one would find the same settings, and
otherwise matplotlib is imported again.
"""

import os
import sys
from _frozen_importlib import ModuleSpec
from _frozen_importlib_external import ExtensionFileLoader, PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from types import ModuleType

_PACKAGES = ("matplotlib", "mpl_toolkits")
_VARIABLES = ("MPL", "MATPLOTLIB", "XDG_", "HOME", "DISPLAY", "WAYLAND_DISPLAY")
_FILES = (
    "matplotlibrc",
    "~/.config/matplotlib/matplotlibrc",
    "~/.config/matplotlib/stylelib",
    "~/.fonts",
    "~/.local/share/fonts",
)


def _settings() -> object:
    """All that decides what importing matplotlib does."""
    spec = PathFinder.find_spec("matplotlib")
    return (
        spec and spec.origin,
        {name: value for name, value in os.environ.items() if name.startswith(_VARIABLES)},
        [path for path in _FILES if os.path.exists(os.path.expanduser(path))],
    )


class _Importer:
    """A finder, and the loader of what it finds."""

    def __init__(self) -> None:
        names = [name for name in sys.modules if name.partition(".")[0] in _PACKAGES]
        self.held = {name: sys.modules.pop(name) for name in names}
        self.settings = _settings()

    def find_spec(
        self, name: str, path: "Sequence[str] | None", target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if name not in self.held:
            return None
        if name in _PACKAGES and _settings() != self.settings:
            # An extension module cannot be loaded twice, and none of them holds a setting.
            self.held = {
                each: module
                for each, module in self.held.items()
                if isinstance(module.__loader__, ExtensionFileLoader)
            }
            return None
        real = self.held[name].__spec__
        assert real is not None
        spec = ModuleSpec(name, self, origin=real.origin)  # type: ignore[arg-type]
        spec.submodule_search_locations = real.submodule_search_locations
        spec.has_location = real.has_location
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: "ModuleType") -> None:
        """An import returns whatever is in sys.modules once this has run."""
        name = module.__name__
        if name in _PACKAGES:
            sys.modules.update(self.held)
            self.held = {}
        else:
            sys.modules[name] = self.held.pop(name)


def hold_matplotlib() -> None:
    if "matplotlib" in sys.modules:
        sys.meta_path.insert(0, _Importer())
