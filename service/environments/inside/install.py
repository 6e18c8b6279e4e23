"""Runs pip in a new environment's interpreter, which has no pip of its own.

    install.py PIP_LOCATION wheels|source REQUIREMENT...

This process holds the operator's credentials. With `wheels`, no package's code runs in it or
below it: it started before there was a .pth file, imports nothing that it installs, and starts
no other process.
"""

import importlib.machinery
import importlib.util
import runpy
import sys

COMMON_OPTIONS = [
    "--disable-pip-version-check",
    "--no-input",
    "--no-color",
    "--no-cache-dir",
    "--progress-bar=off",
    "--no-warn-script-location",
    "--compile",  # Runs see the environment read-only, so they cannot write bytecode.
]
MODE_OPTIONS = {
    "wheels": ["--only-binary=:all:"],
    "source": ["--prefer-binary", "--use-pep517"],
}
PROCESS_EVENTS = frozenset({"subprocess.Popen", "os.exec", "os.posix_spawn", "os.system"})


def refuse_processes(event: str, _arguments: tuple[object, ...]) -> None:
    """Even with --only-binary, pip builds a source package that a wheel requires by URL."""
    if event in PROCESS_EVENTS:
        raise PermissionError("a package must be built from source: see --allow-source-builds")


def load_pip(location: str) -> None:
    """Imports pip without sys.path, or pip would take the packages beside it for installed."""
    spec = importlib.machinery.PathFinder.find_spec("pip", [location])
    if not spec or not spec.loader:
        sys.exit(f"There is no pip in {location}.")
    sys.modules["pip"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["pip"])


def main() -> None:
    location, mode, *requirements = sys.argv[1:]
    sys.path[:] = [entry for entry in sys.path if not entry.startswith(sys.prefix + "/")]
    if mode == "wheels":
        sys.addaudithook(refuse_processes)
    load_pip(location)
    sys.argv = ["pip", "install", *COMMON_OPTIONS, *MODE_OPTIONS[mode], "--", *requirements]
    runpy.run_module("pip", run_name="__main__")


if __name__ == "__main__":
    main()
