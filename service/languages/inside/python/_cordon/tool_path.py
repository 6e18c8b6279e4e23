"""Lets a program that has tools, and any Python that it starts, import the module `tools`."""

import os
import sys
from _frozen_importlib_external import FileFinder, SourceFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, ModuleType

DIRECTORY = f"{os.path.dirname(os.path.dirname(__file__))}/tool_client"
_FILE = f"{DIRECTORY}/tools.py"

_set_aside: "ModuleType | None" = None
_code: "CodeType | None" = None


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> "CodeType | None":
        return _code or super().get_code(fullname)


def precompile() -> None:
    """A template calls this, since compiling the module takes longer than a whole short run."""
    global _code
    _code = _Loader("tools", _FILE).get_code("tools")


def add() -> None:
    """The program's own tools.py comes first. One that some package has installed comes after."""
    installed = (i for i, entry in enumerate(sys.path) if str(entry).endswith("-packages"))
    sys.path.insert(next(installed, len(sys.path)), DIRECTORY)
    sys.path_importer_cache[DIRECTORY] = FileFinder(DIRECTORY, (_Loader, [".py"]))
    theirs = os.environ.get("PYTHONPATH")
    os.environ["PYTHONPATH"] = f"{theirs}:{DIRECTORY}" if theirs else DIRECTORY
    # An earlier call may have imported a mere folder of that name, and nothing from it.
    is_folder = getattr(sys.modules.get("tools"), "__file__", "") is None
    if is_folder and not any(name.startswith("tools.") for name in list(sys.modules)):
        del sys.modules["tools"]
    if _set_aside is not None:  # A session keeps one module, and so one class ToolError.
        sys.modules.setdefault("tools", _set_aside)


def remove() -> None:
    """Ends a session's call. The next one may have other tools, or none."""
    global _set_aside
    sys.path[:] = [entry for entry in sys.path if entry != DIRECTORY]
    theirs = [entry for entry in os.environ.pop("PYTHONPATH", "").split(":") if entry != DIRECTORY]
    if any(theirs):
        os.environ["PYTHONPATH"] = ":".join(theirs)
    if getattr(sys.modules.get("tools"), "__file__", None) == _FILE:
        _set_aside = sys.modules.pop("tools")
    if _set_aside is not None:
        _set_aside._known.clear()
