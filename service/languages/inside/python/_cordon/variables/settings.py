"""What a session keeps outside its variables: in the process, in IPython and in libraries."""

import os
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from . import Start


def read_process(start: Start) -> dict[str, Any]:
    """These decide what an import finds, so they are set before anything is loaded."""
    before, now = start.environment, dict(os.environb)
    umask = os.umask(0)
    os.umask(umask)
    return {
        "environment": {
            name: now.get(name) for name in before | now if now.get(name) != before.get(name)
        },
        "path": [entry for entry in sys.path if type(entry) is str],
        "start_path": start.path,
        "umask": umask,
        "recursion_limit": sys.getrecursionlimit(),
    }


def write_process(start: Start, saved: dict[str, Any]) -> None:
    for name, value in saved["environment"].items():
        if value is None:
            os.environb.pop(name, None)
        else:
            os.environb[name] = value
    time.tzset()
    # Python or the environment may have moved since, and then its new directories replace the old.
    gone = set(saved["start_path"]) - set(start.path)
    new = [entry for entry in start.path if entry not in saved["start_path"] + saved["path"]]
    sys.path[:] = [entry for entry in saved["path"] if entry not in gone] + new
    os.umask(saved["umask"])
    sys.setrecursionlimit(saved["recursion_limit"])


def _read_history(notebook: Any) -> object:
    shell = notebook.get_shell()
    history = shell.history_manager
    return shell.execution_count, history.input_hist_raw, history.input_hist_parsed


def _write_history(notebook: Any, saved: Any) -> None:
    shell = notebook.get_shell()
    history = shell.history_manager
    shell.execution_count, history.input_hist_raw[:], history.input_hist_parsed[:] = saved


def _write_last_value(notebook: Any, value: object) -> None:
    shell = notebook.get_shell()
    shell.displayhook._ = value
    shell.push({"_": value}, interactive=False)


def _write_filters(warnings: Any, filters: list[object]) -> None:
    warnings.resetwarnings()
    warnings.filters[:] = filters


def _read_loggers(logging: Any) -> object:
    """A library's logger is left to the library, unless a variable names it."""
    values = vars(sys.modules["__main__"]).values()
    loggers = [logging.root, *(value for value in values if type(value) is logging.Logger)]
    return [(one, one.level, one.handlers, one.propagate) for one in loggers]


def _write_loggers(_logging: Any, saved: Any) -> None:
    for logger, level, handlers, propagate in saved:
        logger.setLevel(level)
        logger.handlers, logger.propagate = handlers, propagate


def _read_pandas_options(config: Any) -> object:
    def current(name: str) -> object:
        group, key = config._get_root(name)  # get_option() warns of deprecated ones.
        return group[key]

    options = config._registered_options.items()
    return {name: current(name) for name, option in options if current(name) != option.defval}


def _write_pandas_options(config: Any, options: dict[str, object]) -> None:
    for name, value in options.items():
        config.set_option(name, value)


def _read_rc_params(matplotlib: Any) -> object:
    return {
        name: value
        for name, value in dict.items(matplotlib.rcParams)
        if name != "backend" and value != dict.get(matplotlib.rcParamsOrig, name)
    }


def _write_print_options(numpy: Any, options: dict[str, object]) -> None:
    numpy.set_printoptions(**options)


class Setting(NamedTuple):
    """It is saved if its module has been imported. Both functions take that module."""

    module: str
    read: Callable[[Any], object]
    write: Callable[[Any, Any], object]


# This is `_`. Its loss is not reported, since any call that shows a socket or a generator sets it.
LAST_VALUE = (None, "the last value")

# Stored snapshots refer to these names, and a user is shown the name of one that is lost.
SETTINGS = {
    "the history of calls": Setting("_cordon.notebook", _read_history, _write_history),
    LAST_VALUE[1]: Setting(
        "_cordon.notebook",
        lambda notebook: notebook.get_shell().user_ns.get("_"),
        _write_last_value,
    ),
    "imports from __future__": Setting(
        "_cordon.notebook",
        lambda notebook: notebook.get_shell().compile.flags,
        lambda notebook, flags: setattr(notebook.get_shell().compile, "flags", flags),
    ),
    "the working directory": Setting("os", lambda os: os.getcwd(), lambda os, path: os.chdir(path)),
    "the state of random": Setting(
        "random", lambda random: random.getstate(), lambda random, state: random.setstate(state)
    ),
    "the state of numpy.random": Setting(
        "numpy.random",
        lambda random: random.get_state(legacy=False),
        lambda random, state: random.set_state(state),
    ),
    "the state of torch.random": Setting(
        "torch.random",
        lambda random: random.get_rng_state(),
        lambda random, state: random.set_rng_state(state),
    ),
    "decimal's context": Setting(
        "decimal",
        lambda decimal: decimal.getcontext(),
        lambda decimal, context: decimal.setcontext(context),
    ),
    "logging's handlers": Setting("logging", _read_loggers, _write_loggers),
    "numpy's print options": Setting(
        "numpy",
        lambda numpy: {k: v for k, v in numpy.get_printoptions().items() if k != "override_repr"},
        _write_print_options,
    ),
    "pandas' options": Setting(
        "pandas._config.config", _read_pandas_options, _write_pandas_options
    ),
    "matplotlib's rcParams": Setting(
        "matplotlib", _read_rc_params, lambda matplotlib, params: matplotlib.rcParams.update(params)
    ),
    "the warnings filters": Setting("warnings", lambda warnings: warnings.filters, _write_filters),
}
