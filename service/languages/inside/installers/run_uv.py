#!/usr/bin/env python3
"""The `uv` command. It points `uv pip` to the sandbox's own layer, and passes all else on.

uv knows of no user site, and the interpreter's own directories are read-only. A setting would not
do, since it would also keep uv from a virtual environment that the program has made.
"""

import contextlib
import fcntl
import importlib.metadata
import os
import re
import shutil
import site
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

COMMANDS = "/run/cordon/commands"
FOR_THE_LAYER = {"install", "uninstall", "sync", "list", "freeze", "show"}
STAND_IN = "stand-in"
ADVICE = "uv is not installed here; `pip install uv` gets it"


def find_uv() -> str | None:
    others = (entry for entry in os.get_exec_path() if entry != COMMANDS)
    return shutil.which("uv", path=os.pathsep.join(others))


def option(words: list[str], *names: str) -> str | None:
    for word, following in zip(words, [*words[1:], ""], strict=True):
        name, equals, value = word.partition("=")
        if name in names:
            return value if equals else following
    return None


def is_writable(environment: str | Path | None) -> bool:
    return bool(environment and os.access(Path(environment, "pyvenv.cfg"), os.W_OK))


def has_own_target(words: list[str]) -> bool:
    """Whether the command is meant for a place that the program has made."""
    if option(words, "--target", "-t", "--prefix") is not None:
        return True
    if python := option(words, "--python", "-p") or os.environ.get("UV_PYTHON"):
        program = Path(shutil.which(python) or python)
        if program.exists():
            return is_writable(program) or is_writable(program.parent.parent)
    here = Path.cwd()
    found = [os.environ.get("VIRTUAL_ENV"), *(each / ".venv" for each in (here, *here.parents))]
    return "--system" not in words and any(map(is_writable, found))


def remove_stand_ins(layer: Path) -> None:
    for marker in layer.glob(f"*.dist-info/{STAND_IN}"):
        shutil.rmtree(marker.parent)


def add_stand_in(layer: Path, name: str, package: importlib.metadata.Distribution) -> None:
    folder = layer / f"{name}-{package.version}.dist-info"
    folder.mkdir(exist_ok=True)
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {package.version}"]
    lines += (f"Provides-Extra: {each}" for each in package.metadata.get_all("Provides-Extra", ()))
    lines += (f"Requires-Dist: {each}" for each in package.requires or ())
    files = {STAND_IN: "", "METADATA": "\n".join(lines) + "\n"}
    files["RECORD"] = "".join(f"{folder.name}/{file},,\n" for file in (*files, "RECORD"))
    for file, text in files.items():
        (folder / file).write_text(text)


@contextlib.contextmanager
def environment_shown_in(layer: Path) -> Iterator[None]:
    """uv sees one directory, and would install a second numpy beside the environment's."""
    layer.mkdir(parents=True, exist_ok=True)
    fcntl.flock(os.open(layer, os.O_RDONLY), fcntl.LOCK_EX)
    remove_stand_ins(layer)  # An earlier command may have been killed.
    seen = set()
    try:
        for place in (str(layer), *site.getsitepackages()):
            for package in importlib.metadata.distributions(path=[place]):
                name = re.sub(r"[-_.]+", "_", package.metadata["Name"] or "").lower()
                if name and name not in seen and place != str(layer):
                    add_stand_in(layer, name, package)
                seen.add(name)
        yield
    finally:
        remove_stand_ins(layer)


def run_pip_instead(words: list[str]) -> None:
    print(f"Note: {ADVICE}. pip is doing this in its place.", file=sys.stderr, flush=True)
    python = option(words, "--python", "-p")
    dropped = {"--system", "--python", "-p", python, f"--python={python}"}
    words = [word for word in words if word not in dropped]
    confirmation = ["--yes"] if "uninstall" in words else []
    program = shutil.which(python or sys.executable) or sys.executable
    os.execv(program, [program, f"{COMMANDS}/pip", *words, *confirmation])


def main(words: list[str]) -> int:
    command = [word for word in words if not word.startswith("-")][:2]
    is_pip = len(command) == 2 and command[0] == "pip" and command[1] in FOR_THE_LAYER
    if not (uv := find_uv()):
        if is_pip:
            words.remove("pip")
            run_pip_instead(words)
        print(f"{ADVICE}.", file=sys.stderr)
        return 127
    os.environ.setdefault("UV_HTTP_RETRIES", "0")  # Or a refused look-up would take seconds.
    if not is_pip or has_own_target(words):
        if not is_writable(os.environ.get("VIRTUAL_ENV")):  # uv would prefer it to a .venv.
            os.environ.pop("VIRTUAL_ENV", None)
        os.execv(uv, [uv, *words])
    end = words.index("--") if "--" in words else len(words)
    words[end:end] = ["--prefix", site.getuserbase()]
    os.environ["UV_PYTHON"] = sys.executable
    try:
        with environment_shown_in(Path(site.getusersitepackages())):
            return subprocess.call([uv, *words])
    except OSError as error:  # These are uv's words, by which the service knows a full disk.
        print(f"error: {error.strerror} (os error {error.errno})", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
