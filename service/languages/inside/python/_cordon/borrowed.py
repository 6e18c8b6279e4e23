"""Lends IPython and cloudpickle to an interpreter that has none of its own.

They are pure Python, so the copy that was installed for another interpreter serves. It is found by
name and never through sys.path, so pip and importlib.metadata do not count it as installed, and no
other package of the host comes with it.
"""

import glob
import os
import re
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from operator import attrgetter
from types import ModuleType

# The two, and what the releases of IPython 8 and 9 need.
NAMES = frozenset(
    "IPython cloudpickle asttokens backcall decorator exceptiongroup executing "  # noqa: SIM905
    "ipython_pygments_lexers matplotlib_inline pexpect pickleshare prompt_toolkit ptyprocess "
    "pure_eval pygments six stack_data traitlets typing_extensions wcwidth".split()
)


def directories() -> list[str]:
    """Returns the package directories of the service's --python, and then the system's."""
    service_python = os.readlink(f"{os.path.dirname(__file__)}/../../bin/python")
    prefixes = (os.path.dirname(os.path.dirname(service_python)), "/usr", "/usr/local")
    patterns = (f"{glob.escape(prefix)}/lib/python3*/*-packages" for prefix in prefixes)
    return [directory for pattern in patterns for directory in sorted(glob.glob(pattern))]


class Finder:
    """It goes last in sys.meta_path, so that an interpreter's own packages come first."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return PathFinder.find_spec(name, directories()) if name in NAMES else None


def adapt_cloudpickle(module: ModuleType) -> None:
    """A copy that is older than the interpreter lacks these corrections of later releases."""
    version = tuple(map(int, re.findall(r"\d+", module.__version__)))
    if version >= (3, 1, 2):
        return
    # It imports this private function of `pickle`, whose arguments have changed.
    if sys.version_info >= (3, 14) and version < (3, 1):
        vars(module.cloudpickle)["_getattribute"] = lambda at, name: (attrgetter(name)(at), None)
    pickler = vars(sys.modules[module.CloudPickler.__module__])
    get_arguments, get_members = pickler["_class_getnewargs"], pickler["_extract_class_dict"]

    def arguments_of(kind: type) -> object:
        arguments = get_arguments(kind)
        arguments[3]["__module__"] = kind.__module__  # NamedTuple insists on it.
        if issubclass(kind, tuple):
            arguments[3].pop("__slots__", None)
        return arguments

    def members_of(kind: type) -> object:
        members = get_members(kind)
        members.pop("__annotate_func__", None)  # It refers to members that cannot be pickled.
        return members

    pickler.update(_class_getnewargs=arguments_of, _extract_class_dict=members_of)
