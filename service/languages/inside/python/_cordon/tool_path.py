"""Lets a program that has tools, and any Python that it starts, import the module `tools`."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType

DIRECTORY = f"{os.path.dirname(os.path.dirname(__file__))}/tool_client"

_set_aside: "ModuleType | None" = None


def add() -> None:
    """The program's own tools.py comes first. One that some package has installed comes after."""
    installed = (i for i, entry in enumerate(sys.path) if str(entry).endswith("-packages"))
    sys.path.insert(next(installed, len(sys.path)), DIRECTORY)
    theirs = os.environ.get("PYTHONPATH")
    os.environ["PYTHONPATH"] = f"{theirs}:{DIRECTORY}" if theirs else DIRECTORY
    if _set_aside is not None:  # A session keeps one module, and so one class ToolError.
        sys.modules.setdefault("tools", _set_aside)


def remove() -> None:
    """Ends a session's call. The next one may have other tools, or none."""
    global _set_aside
    sys.path[:] = [entry for entry in sys.path if entry != DIRECTORY]
    theirs = [entry for entry in os.environ.pop("PYTHONPATH", "").split(":") if entry != DIRECTORY]
    if any(theirs):
        os.environ["PYTHONPATH"] = ":".join(theirs)
    if getattr(sys.modules.get("tools"), "__file__", None) == f"{DIRECTORY}/tools.py":
        _set_aside = sys.modules.pop("tools")
    if _set_aside is not None:
        _set_aside._known.clear()
