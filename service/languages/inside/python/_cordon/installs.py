"""What a session's interpreter does when a call has installed packages."""

import os
import sys

import _cordon_layer as layer

# The shell cannot do without the copies that it is made of.
KEPT = frozenset({"IPython", "traitlets"})


class Installs:
    def __init__(self) -> None:
        self._shells_own = {name for name in sys.modules if "." not in name} - KEPT
        self._changes_seen = 0
        self._installed: set[str] = set()
        self._versions: set[str] = set()

    def take_up(self) -> None:
        """It is called before each statement, so it does little unless the layer has changed."""
        layer.refresh()
        if self._changes_seen == layer.changes:
            return
        self._changes_seen = layer.changes
        new = self._new_modules()
        replaced, self._installed = new & self._installed, new | self._installed
        for name in sorted(new & sys.modules.keys() - sys.stdlib_module_names):
            if name in self._shells_own:
                self._forget(name)
            elif name in replaced or _is_from_elsewhere(name):
                print(
                    f"Note: {name} was imported before this install, and stays as it was until "
                    "the interpreter restarts.",
                    file=sys.stderr,
                )

    def _new_modules(self) -> set[str]:
        """Returns the top-level names of the distributions that have come since the last call."""
        versions = {name for name in os.listdir(layer.directory) if name.endswith(".dist-info")}
        names: set[str] = set()
        for version in versions - self._versions:
            try:
                with open(f"{layer.directory}/{version}/RECORD", errors="replace") as record:
                    names.update(line.partition("/")[0].partition(".")[0] for line in record)
            except OSError:
                versions = versions - {version}  # It is still being installed.
        self._versions = versions
        return names

    def _forget(self, package: str) -> None:
        """IPython's use of typing_extensions, say, must not keep a program from a newer one."""
        self._shells_own.remove(package)
        for name in list(sys.modules):
            if name.partition(".")[0] == package:
                del sys.modules[name]


def _is_from_elsewhere(name: str) -> bool:
    """A module that the same statement has installed and then imported is not."""
    file = getattr(sys.modules[name], "__file__", None)
    return isinstance(file, str) and not file.startswith(layer.directory)
