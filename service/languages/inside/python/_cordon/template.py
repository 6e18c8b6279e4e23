"""The life of a warm interpreter, as native.c leads it through these functions."""

import gc
import os
import sys
import time
from _frozen_importlib_external import SourceFileLoader

import _cordon

from . import deferred, exits, native, preload, shutdown

_REHEARSAL = f"{os.path.dirname(__file__)}/rehearsal.py".encode()

_preload_name = "bare"


def arm(name: str) -> None:
    global _preload_name
    _preload_name = name
    sys.path_hooks.insert(0, native.serve)


def warm_up() -> bytes:
    """Returns the top-level modules that a cold start would not have, a line each."""
    sys.path_hooks.remove(native.serve)
    from . import channel, tool_path  # noqa: F401

    tool_path.precompile()
    if _preload_name.startswith("notebook"):
        preload.load_notebook()
    added = deferred.load_and_hold(lambda: preload.load(_preload_name))
    for stream in (sys.stdout, sys.stderr):
        stream.flush()
    shutdown.note_template()
    freeze()
    return "".join(f"\n{name}\n" for name in added).encode()


def freeze() -> None:
    """A later collection then leaves all that exists now, and so its pages, untouched."""
    gc.collect()
    gc.freeze()


def after_fork() -> None:
    """Renews what a library settles when it is imported. `random` sees to itself."""
    _cordon.main_pid = os.getpid()
    # The template's own is frozen, and nothing in it would ever be collected.
    main = type(sys)("__main__")
    vars(main).update(vars(sys.modules["__main__"]))
    if "__annotations__" in vars(main):
        main.__annotations__ = {}
    sys.modules["__main__"] = main
    if (numpy_random := deferred.loaded("numpy.random")) is not None:
        numpy_random.seed()
    if (threading := deferred.loaded("threading")) is not None:
        threading.main_thread()._set_native_id()


def before_rehearsal() -> bytes:
    """Returns the path of a script that changes nothing. What begin() sets here, it sets again."""
    begin(["python3", "main.py"], ["CORDON_LINE_BUFFERED=0"])
    del sys.path[0], os.environ["CORDON_LINE_BUFFERED"]
    sys.stdout.reconfigure(line_buffering=False)  # type: ignore[union-attr]
    return _REHEARSAL


def after_rehearsal() -> None:
    deferred.rehearse()
    shutdown.rehearse()


def begin(argv: list[str], assignments: list[str]) -> bytes:
    """Sets what `python3 SCRIPT ARGS` would have set, and returns the script's path."""
    for assignment in assignments:
        name, _, value = assignment.partition("=")
        os.environ[name] = value
    _cordon.apply_variables()
    if (logging := deferred.loaded("logging")) is not None:
        in_seconds = isinstance(logging._startTime, float)
        logging._startTime = time.time() if in_seconds else time.time_ns()  # type: ignore[attr-defined]

    path = argv[1] if argv[1].startswith("/") else f"{os.getcwd()}/{argv[1]}"
    sys.orig_argv = argv
    sys.argv[:] = argv[1:]
    sys.path.insert(0, path.rpartition("/")[0])
    main = vars(sys.modules["__main__"])
    main.update(__file__=path, __loader__=SourceFileLoader("__main__", path))
    if sys.version_info < (3, 15):
        main["__cached__"] = None
    return path.encode()


exit_code_of = exits.exit_code_of
finish = shutdown.finish
