"""The end of a warm run.

The interpreter's own shutdown takes every module apart, which in a fork means copying every page
of the template: many times the cost of a short run. So only what a program can observe is done
here, and whenever that cannot be shown to be all, the interpreter's own shutdown follows.
"""

import atexit
import gc
import sys
from _thread import _count as count_other_threads
from _weakref import ref

_PROGRAM_PLACES = ("/workspace/", "/tmp/", "/home/user/")

_template_modules: frozenset[str] = frozenset()


class _Marker:
    """Put in a namespace, to see whether that is ever freed."""


def note_template() -> None:
    global _template_modules
    _template_modules = frozenset(sys.modules)


def finish() -> bool:
    """False if the interpreter must still shut down in full."""
    try:
        threading = sys.modules.get("threading")
        if threading is not None:
            threading._shutdown()
        atexit._run_exitfuncs()
        if count_other_threads():  # daemon threads, which only the interpreter can halt
            return False
        _flush()
        markers = _release_program()
        gc.collect()
        _flush()
        return not any(marker() for marker in markers) and not _has_finalizers()
    except BaseException:
        return False


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        if stream is not None and not getattr(stream, "closed", False):
            stream.flush()


def _program_modules() -> list[str]:
    if len(sys.modules) == len(_template_modules):
        return ["__main__"]
    return ["__main__"] + [
        name
        for name in sys.modules.keys() - _template_modules
        if str(getattr(sys.modules[name], "__file__", "")).startswith(_PROGRAM_PLACES)
    ]


def _release_program() -> "list[ref[_Marker]]":
    for name in ("last_type", "last_value", "last_traceback", "last_exc"):
        vars(sys).pop(name, None)
    markers = []
    for name in _program_modules():
        namespace = vars(sys.modules.pop(name))
        namespace["__marker__"] = _Marker()
        markers.append(ref(namespace["__marker__"]))
    return markers


def _has_finalizers() -> bool:
    """Whether anything made since the fork still has something to do when it is freed."""
    return any(hasattr(kind, "__del__") for kind in set(map(type, gc.get_objects())))
