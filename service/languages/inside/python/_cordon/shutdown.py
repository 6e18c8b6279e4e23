"""The end of a warm run.

The interpreter's own shutdown takes every module apart, which in a fork means copying every page
of the template: many times the cost of a short run. So only what a program can observe is done
here, and whenever that cannot be shown to be all, the interpreter's own shutdown follows.
"""

import atexit
import gc
import io
import sys
from _thread import _count as count_other_threads
from _weakref import ref

from . import deferred

_PLAIN_FILES = {
    io.TextIOWrapper,
    io.BufferedWriter,
    io.BufferedRandom,
    io.BufferedReader,
    io.FileIO,
    io.BytesIO,
    io.StringIO,
}
_HARMLESS_GENERATORS = ("cycler",)  # by module: every matplotlib figure holds some

_template_modules: frozenset[str] = frozenset()


class _Marker:
    """Put in a namespace, to see whether that is ever freed."""


async def _nothing() -> None:
    pass


_example = _nothing()
_CoroutineType = type(_example)  # without importing `types`, which a program's file may shadow
_example.close()
_GeneratorType = type(each for each in "")


def note_template() -> None:
    global _template_modules
    _template_modules = frozenset(sys.modules)


def rehearse() -> None:
    """The steps of finish() that change nothing, and the rest on a stand-in for the program."""
    count_other_threads()
    _flush()
    _program_modules()
    sys.modules["__stand_in__"] = type(sys)("__stand_in__")
    _free_modules(["__stand_in__"])


def finish() -> bool:
    """False if the interpreter must still shut down in full."""
    try:
        if _finish_quickly():
            return True
    except BaseException:
        pass  # the interpreter meets the same fault, and reports it in its own way
    deferred.release_for_shutdown()
    gc.unfreeze()  # or what a frozen object holds would never be finalized
    return False


def _finish_quickly() -> bool:
    threading = sys.modules.get("threading")
    if threading is not None:
        threading._shutdown()
    atexit._run_exitfuncs()
    # Only the interpreter can halt daemon threads, or warn of a coroutine with no frame to blame.
    if count_other_threads() or _CoroutineType in _kinds_alive():
        return False
    _flush()
    sys.stdin, sys.stdout, sys.stderr = sys.__stdin__, sys.__stdout__, sys.__stderr__
    return _free_modules(_program_modules())


def _free_modules(names: list[str]) -> bool:
    # As the interpreter does. This collection frees little, but it puts owners ahead of what they
    # own, and without that order the next would close a file before flushing its buffer.
    gc.collect()
    markers = _release(names)
    gc.collect()
    if any(marker() for marker in markers):
        _clear_typing_caches()
    # A list, since it also flushes: a library may keep a file alive through any shutdown.
    if not all([_settle(survivor) for survivor in _survivors_with_finalizers()]):  # noqa: C419
        return False
    for marker in markers:
        _empty_namespace_of(marker())
    _flush()
    return True


def _kinds_alive() -> set[type]:
    """Of all that was made since the fork."""
    return set(map(type, gc.get_objects()))


def _clear_typing_caches() -> None:
    """`Optional[Node]` puts a class there, and through its methods all of the program's globals."""
    for clear in getattr(sys.modules.get("typing"), "_cleanups", ()):
        clear()
    gc.collect()


def _survivors_with_finalizers() -> list[object]:
    kinds = {kind for kind in _kinds_alive() if hasattr(kind, "__del__")}
    return [each for each in gc.get_objects() if type(each) in kinds] if kinds else []


def _settle(survivor: object) -> bool:
    """Does what its finalizer would visibly do, if that is known."""
    if type(survivor) in _PLAIN_FILES:
        try:  # noqa: SIM105 (contextlib would be one more import)
            survivor.flush()  # type: ignore[attr-defined]
        except (OSError, ValueError):
            pass
        return True
    if type(survivor) is not _GeneratorType:
        return False
    frame = survivor.gi_frame  # type: ignore[attr-defined]
    return frame is None or frame.f_globals.get("__name__") in _HARMLESS_GENERATORS


def _empty_namespace_of(marker: "_Marker | None") -> None:
    """One that a library's cache keeps alive may still hold, say, a database connection."""
    if marker is None:
        return
    for holder in gc.get_referrers(marker):
        if isinstance(holder, dict) and holder.get("__marker__") is marker:
            holder.clear()
    gc.collect()


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        if stream is not None and not getattr(stream, "closed", False):
            stream.flush()


def _program_modules() -> list[str]:
    if len(sys.modules) == len(_template_modules) + len(deferred.released):
        return ["__main__"]
    return ["__main__"] + [
        name
        for name in sys.modules.keys() - _template_modules - deferred.released
        if str(getattr(sys.modules[name], "__file__", "")).startswith(deferred.PROGRAM_PLACES)
    ]


def _release(names: list[str]) -> "list[ref[_Marker]]":
    for name in ("last_type", "last_value", "last_traceback", "last_exc"):
        vars(sys).pop(name, None)
    markers = []
    for name in names:
        namespace = vars(sys.modules.pop(name))
        namespace["__marker__"] = _Marker()
        markers.append(ref(namespace["__marker__"]))
    return markers
