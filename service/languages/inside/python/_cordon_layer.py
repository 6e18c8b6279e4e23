"""Puts the sandbox's own packages on the import path. That layer is Python's user site.

Python looks for the user site only as it starts, and a virtual environment has none. So the
service's interpreters load this module, and so does every Python of a read-only virtual
environment, through a .pth file: see languages/installers.c. It imports nothing else of ours.
"""

import os
import site
import sys
from _frozen_importlib_external import PathFinder
from posix import stat  # A program may have put mocks into `os`.

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec

directory = site.getusersitepackages()
changes = 0
_state: object = None
_pth_files: set[str] = set()


def install() -> None:
    if sys.flags.no_user_site or _LastResort in sys.meta_path:
        return
    if sys.prefix != sys.base_prefix:
        if os.access(sys.prefix, os.W_OK):
            return  # The program has made this one, and installs into it.
        sys.meta_path.insert(0, _PipWatcher)
    elif directory in sys.path:  # Python has read these itself.
        _pth_files.update(os.listdir(directory))
    sys.meta_path.append(_LastResort)
    refresh()


def refresh() -> bool:
    """Takes up what was installed since the last call, and returns whether there was anything."""
    global _state, changes
    try:
        status = stat(directory)
        if _state == (state := (status.st_ino, status.st_size, status.st_mtime_ns)):
            return False
        names = sorted(os.listdir(directory))
    except OSError:
        return False
    _state, changes = state, changes + 1
    if directory not in sys.path:
        others = site.getsitepackages([sys.prefix])
        places = (place for place, entry in enumerate(sys.path) if entry in others)
        sys.path.insert(next(places, len(sys.path)), directory)
    sys.path_importer_cache.pop(directory, None)
    for name in names:
        if name.endswith(".pth") and name not in _pth_files:
            _pth_files.add(name)
            site.addpackage(directory, name, None)
    return True


def _borrow_pip() -> "ModuleSpec | None":
    """It is found without sys.path, or pip would take the packages beside it for installed."""
    import glob
    import sysconfig

    places = site.getsitepackages([sys.base_prefix])
    bundled = f"{sysconfig.get_path('stdlib')}/ensurepip/_bundled"
    for folder in filter(None, (sysconfig.get_config_var("WHEEL_PKG_DIR"), bundled)):
        places += glob.glob(f"{glob.escape(folder)}/pip-*.whl")
    return PathFinder.find_spec("pip", places)


class _LastResort:
    """An import that has failed so far may be of something that was installed a moment ago."""

    @staticmethod
    def find_spec(
        name: str, path: "Sequence[str] | None" = None, target: object = None
    ) -> "ModuleSpec | None":
        if path is None and refresh():
            for finder in sys.meta_path:  # A .pth file may have added one.
                if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, None)):
                    return spec
        return _borrow_pip() if name == "pip" else None


class _PipWatcher:
    """pip turns to the user site by itself, but only if it is in no virtual environment."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name == "pip._internal":
            import sysconfig

            sysconfig.get_config_vars()  # It keeps these, which must be the true ones.
            sys.base_prefix, site.ENABLE_USER_SITE = sys.prefix, True
