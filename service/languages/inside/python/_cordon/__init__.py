"""The service's hooks in a sandbox's Python.

A cold start pays for all that is imported here, and a program's own files can shadow any module
that is not loaded yet. So these modules import little, and that late.
"""

import _signal
import atexit
import builtins
import os
import sys

import _cordon_layer

from . import patches

MAIN_FILE = "/workspace/" + os.path.basename(sys.argv[0])
STOPPED_EXIT_CODE = 126

main_pid = os.getpid()  # a forked child's exception is not the program's


def install() -> None:
    _leave_search_path()
    _run_other_sitecustomize()
    _cordon_layer.install()
    atexit.register(_report_uncaught)  # the first registered, and so the last to run
    try:  # noqa: SIM105 (contextlib would be one more import)
        _signal.signal(_signal.SIGSYS, exit_at_stop)
    except ValueError:  # This is a subinterpreter.
        pass
    sys.meta_path.insert(0, patches.Finder())
    vars(builtins)["display"] = _display
    # A run may be given that variable too, but is never the first process of its namespace.
    preload = os.environ.pop("CORDON_PRELOAD", None) if main_pid == 1 else None
    if preload is None:
        apply_variables()
    else:
        from . import template

        template.arm(preload)


def apply_variables() -> None:
    if "CORDON_LINE_BUFFERED" in os.environ:
        sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    if "CORDON_TOOLS" in os.environ:
        from . import tool_path

        tool_path.add()


def exit_at_stop(*_: object) -> None:
    """The service sends SIGSYS when the program begins a blocking act. Its output is kept."""
    try:
        for stream in (sys.__stdout__, sys.__stderr__, sys.stdout):
            if stream is not None and not stream.closed:
                stream.flush()
    finally:
        os._exit(STOPPED_EXIT_CODE)


def _display(*values: object) -> None:
    """Adds each value to the job's results, in every form that it has."""
    from . import display

    display.display(*values)


def _leave_search_path() -> None:
    """Neither the program nor a Python that it starts is to find this directory."""
    ours = os.path.dirname(__path__[0])
    sys.path.remove(ours)
    first, _, theirs = os.environ.get("PYTHONPATH", "").partition(":")
    if first != ours:
        # This is a subinterpreter. A warm run's would otherwise lack the program's directory.
        sys.path.insert(0, os.path.dirname(MAIN_FILE))
    elif theirs:
        os.environ["PYTHONPATH"] = theirs
    else:
        del os.environ["PYTHONPATH"]


def _run_other_sitecustomize() -> None:
    ours = sys.modules.pop("sitecustomize")
    try:
        import sitecustomize  # noqa: F401
    except ImportError:
        pass
    finally:
        sys.modules.setdefault("sitecustomize", ours)


def _report_uncaught() -> None:
    error = getattr(sys, "last_value", None)
    if isinstance(error, BaseException) and os.getpid() == main_pid:
        from . import channel

        channel.send_if_uncaught(error)
