"""Loads an extension module a second time, for a package that is imported afresh.

The template's instance keeps hold of the template's Python modules, and of its numpy. The dynamic
linker loads a file only once and Python never unloads one, so the second instance is from a copy.
"""

import posix  # A program may have put mocks into `os`.
from _frozen_importlib import ModuleSpec
from _frozen_importlib_external import ExtensionFileLoader, spec_from_file_location

from . import native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType

_copies: dict[str, str] = {}  # The linker still knows these paths after their files are deleted.


def spec_of_copy(name: str, path: str) -> "ModuleSpec | None":
    return spec_from_file_location(name, path, loader=_CopyLoader(name, path))


def note_template() -> None:
    """Pybind11 refuses a class whose name it has seen, so later modules get a new registry."""
    state = native.interpreter_state()
    for key in [key for key in state if str(key).startswith("__pybind11_")]:
        state[("template", key)] = state.pop(key)


class _CopyLoader(ExtensionFileLoader):
    def create_module(self, spec: ModuleSpec) -> "ModuleType":
        copy = _copies.setdefault(self.path, f"/tmp/.{spec.name}-{posix.urandom(8).hex()}.so")
        target = posix.open(copy, posix.O_WRONLY | posix.O_CREAT | posix.O_EXCL, 0o700)
        try:
            _write_copy(self.path, target)
            module = super().create_module(ModuleSpec(spec.name, self, origin=copy))
        finally:
            posix.close(target)
            posix.unlink(copy)
        module.__file__ = self.path
        return module

    def exec_module(self, module: "ModuleType") -> None:
        super().exec_module(module)
        module.__file__ = self.path  # Cython sets it again.


def _write_copy(path: str, target: int) -> None:
    source = posix.open(path, posix.O_RDONLY)
    try:
        while posix.sendfile(target, source, None, 1 << 30):
            pass
    finally:
        posix.close(source)
