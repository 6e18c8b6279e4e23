"""Makes a virtual environment, inside a build's sandbox.

    build.py DIRECTORY wheels|source [REQUIREMENT...]

The log goes to standard error, and what was installed to standard output, as JSON. This runs in the
service's own interpreter, which loads nothing from the environment.
"""

import base64
import importlib.machinery
import importlib.metadata
import importlib.util
import json
import os
import re
import subprocess
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path

# A variable CORDON_CONTENT_X holds, in base64, the private file that the variable X is to name.
CONTENT_PREFIX = "CORDON_CONTENT_"
MODULE_SUFFIXES = tuple(importlib.machinery.all_suffixes())


def write_private_files() -> None:
    for name in [name for name in os.environ if name.startswith(CONTENT_PREFIX)]:
        variable = name.removeprefix(CONTENT_PREFIX)
        path = Path.home() / variable
        path.write_bytes(base64.b64decode(os.environ.pop(name)))
        os.environ[variable] = str(path)


def find_pip() -> Path:
    """The directory or wheel that holds pip. An installed one has bytecode, so it starts sooner."""
    installed = importlib.util.find_spec("pip")
    if installed and installed.origin:
        return Path(installed.origin).parent.parent
    bundled = Path(sysconfig.get_path("stdlib"), "ensurepip", "_bundled")
    for folder in (sysconfig.get_config_var("WHEEL_PKG_DIR"), bundled):
        if folder and (wheels := sorted(Path(folder).glob("pip-*.whl"))):
            return wheels[-1]
    sys.exit(f"{sys.executable} has no pip. On Debian and Ubuntu, install python3-venv.")


def install(directory: Path, arguments: list[str]) -> int:
    python, script = directory / "bin/python3", Path(__file__).with_name("install.py")
    # Downloads can be far larger than /tmp, which is memory.
    with tempfile.TemporaryDirectory(prefix=".build-", dir=directory) as scratch:
        return subprocess.call(
            [python, "-I", "-u", script, find_pip(), *arguments],
            stdout=sys.stderr,
            env=os.environ | {"TMPDIR": scratch},
        )


def top_level_modules(package: importlib.metadata.Distribution) -> set[str]:
    files = (file for file in package.files or () if file.name.endswith(MODULE_SUFFIXES))
    names = {file.parts[0].partition(".")[0] for file in files}
    return {name for name in names if name.isidentifier() and name != "__pycache__"}


def take_inventory(directory: Path) -> dict[str, dict[str, str]]:
    sites = [str(site) for site in directory.glob("lib*/python*/site-packages")]
    installed: dict[str, str] = {}
    modules: dict[str, str] = {}
    for package in importlib.metadata.distributions(path=sites):
        if package.name and package.version:
            name = re.sub(r"[-_.]+", "-", package.name).lower()
            installed[name] = package.version
            modules |= dict.fromkeys(top_level_modules(package), name)
    return {"installed": dict(sorted(installed.items())), "modules": modules}


def main() -> None:
    directory, mode, requirements = Path(sys.argv[1]), sys.argv[2], sys.argv[3:]
    write_private_files()
    venv.create(directory, symlinks=True)
    if requirements and install(directory, [mode, *requirements]) != 0:
        sys.exit(1)
    json.dump(take_inventory(directory), sys.stdout)


if __name__ == "__main__":
    main()
