"""What each template imports, and exercises so that lazy imports and caches are paid once."""

import io
import sys

STANDARD = (
    "base64 bisect collections copy csv dataclasses datetime decimal enum fractions functools "
    "hashlib heapq itertools json logging math operator pathlib random re shutil statistics "
    "string subprocess tempfile textwrap threading traceback typing"
)


def _standard() -> None:
    for name in STANDARD.split():
        __import__(name)
    from . import display  # noqa: F401


def _numpy() -> None:
    import numpy

    repr(numpy.arange(3.0))
    import numpy.random


def _pandas() -> None:
    import pandas

    frame = pandas.read_csv(io.StringIO("key,value\na,1\nb,2.5\n"))
    repr(frame.groupby("key").sum())
    frame.to_csv(io.StringIO())


def _matplotlib() -> None:
    from matplotlib import font_manager, pyplot

    pyplot.plot([0, 1], label="line")
    pyplot.savefig(io.BytesIO(), format="png")
    pyplot.close("all")
    font_manager._get_font.cache_clear()  # it holds open files, which no run inherits


def _variables() -> None:
    from .variables import loading, saving  # noqa: F401


STEPS = {
    "bare": (),
    "standard": (_standard,),
    "numpy": (_standard, _numpy),
    "data": (_standard, _numpy, _pandas, _matplotlib),
    "notebook": (_standard, _variables),
    "notebook-data": (_standard, _variables, _numpy, _pandas, _matplotlib),
}


def load_notebook() -> None:
    """IPython is not held back like the rest, since a session's interpreter starts with it."""
    from . import session

    try:  # noqa: SIM105 (contextlib would be one more import)
        session.load_notebook().rehearse()
    except Exception:
        pass  # Each session then meets the same fault, and reports it.


def load(name: str) -> None:
    for step in STEPS[name]:
        before = set(sys.modules)
        try:
            step()
        except Exception:
            # Not installed, or broken: a program that imports it is to meet that by itself.
            for module in set(sys.modules) - before:
                del sys.modules[module]
