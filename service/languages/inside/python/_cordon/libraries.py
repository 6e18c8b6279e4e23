"""What preloaded libraries read and do when they are imported, beyond what ImportLog can see."""

import os
import sys
from posix import access, mkdir  # A program may have put mocks into `os`.

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_HOME = "/home/user"
_FONT_DIRECTORIES = (
    f"{_HOME}/.fonts",
    f"{_HOME}/.local/share/fonts",
    f"{_HOME}/.config/fontconfig",
)
_MATPLOTLIB_DIRECTORIES = (".cache", ".cache/matplotlib", ".config", ".config/matplotlib")
_BLAS_THREAD_VARIABLES = ("OPENBLAS_NUM_THREADS", "GOTO_NUM_THREADS", "OMP_NUM_THREADS")

_font_lists: dict[str, bytes] = {}
_numpy_core = ""  # The file of the extension module that is linked with BLAS.


def _any_exists(*paths: str) -> bool:
    return any(access(path, os.F_OK) for path in paths)


def has_numpy_variables() -> bool:
    """Numpy reads these in C. No template has any."""
    return any(name.startswith(("NPY_", "NUMPY_")) for name in os.environ)


def _has_other_backend() -> bool:
    """The template's pyplot has settled on Agg, and matplotlib.use() may have chosen otherwise."""
    settings = getattr(sys.modules.get("matplotlib"), "rcParams", None)
    return isinstance(settings, dict) and str(dict.get(settings, "backend")).lower() != "agg"


# Each tells whether an import of that module would now find something that the template's did not.
IS_CONFIGURED: "dict[str, Callable[[], bool]]" = {
    "matplotlib": lambda: _any_exists("matplotlibrc", f"{_HOME}/.config/matplotlib/matplotlibrc"),
    "matplotlib.font_manager": lambda: _any_exists(*_FONT_DIRECTORIES),
    "matplotlib.style": lambda: _any_exists(f"{_HOME}/.config/matplotlib/stylelib"),
    "matplotlib.pyplot": _has_other_backend,
}


def _make_matplotlib_directories() -> None:
    for directory in _MATPLOTLIB_DIRECTORIES:
        try:  # noqa: SIM105 (contextlib would be one more import)
            mkdir(f"{_HOME}/{directory}")
        except OSError:
            pass


def _set_blas_threads() -> None:
    """OpenBLAS read these variables in the template, where they said 1."""
    values = (os.environ.get(name, "") for name in _BLAS_THREAD_VARIABLES)
    wanted = next((int(value) for value in values if value.isdecimal() and int(value)), sys.maxsize)
    if wanted == 1:
        return
    import ctypes

    library = ctypes.CDLL(_numpy_core)
    for prefix, suffix in (("", ""), ("", "64_"), ("scipy_", "64_")):
        if setter := getattr(library, f"{prefix}openblas_set_num_threads{suffix}", None):
            setter(min(wanted, len(os.sched_getaffinity(0))))


def _renew_main_process() -> None:
    sys.modules["__mp_main__"] = sys.modules["__main__"]
    process: Any = sys.modules["multiprocessing.process"]
    process.ORIGINAL_DIR = os.getcwd()
    process.current_process().authkey = os.urandom(32)


# Each is called when a program gets the template's copy of that module.
ON_RELEASE: "dict[str, Callable[[], None]]" = {
    "matplotlib": _make_matplotlib_directories,
    "multiprocessing": _renew_main_process,
    "numpy": _set_blas_threads,
}


def note_template() -> None:
    """Undoes what exercising the libraries has settled, and keeps the files that forks need."""
    global _numpy_core
    for name in ("numpy.core._multiarray_umath", "numpy._core._multiarray_umath"):
        if (path := getattr(sys.modules.get(name), "__file__", "")).endswith(".so"):
            _numpy_core = path
    if threading := sys.modules.get("threading"):
        vars(threading)["_counter"] = vars(threading)["_count"](1).__next__
    if tempfile := sys.modules.get("tempfile"):
        vars(tempfile)["tempdir"] = None
    if "matplotlib.font_manager" in sys.modules:
        directory = sys.modules["matplotlib"].get_cachedir()
        for name in os.listdir(directory):
            if name.startswith("fontlist"):
                with open(f"{directory}/{name}", "rb") as file:
                    _font_lists[name] = file.read()


def before_fresh_import(name: str) -> None:
    if name == "numpy":
        _set_blas_threads()  # It shares the template's BLAS.
    elif name == "matplotlib.font_manager" and not _any_exists(*_FONT_DIRECTORIES):
        _restore_font_lists()


def _restore_font_lists() -> None:
    """Spares a matplotlib that is imported afresh from opening every font again."""
    if os.environ.get("HOME") != _HOME or os.environ.keys() & {"XDG_DATA_HOME", "FONTCONFIG_FILE"}:
        return
    try:
        for file_name, content in _font_lists.items():
            with open(f"{sys.modules['matplotlib'].get_cachedir()}/{file_name}", "xb") as file:
                file.write(content)
    except (OSError, AttributeError):
        pass  # It has a list already, or makes its own, or is the program's own matplotlib.
