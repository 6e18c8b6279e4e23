"""Figures and images as results."""

import functools
import io
import sys
from types import ModuleType
from typing import Any

from . import reports


def patch(module: ModuleType) -> None:
    if module.__name__ == "matplotlib.pyplot":
        _patch_pyplot(module)
    else:
        _patch_pillow(module)


def figure_forms(figure: Any) -> dict[str, str | bytes]:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", bbox_inches="tight")
    return {"image/png": picture.getvalue(), "text/plain": repr(figure)}


def image_forms(image: Any) -> dict[str, str | bytes]:
    picture = io.BytesIO()
    fits_png = image.mode in ("1", "L", "LA", "I", "I;16", "P", "RGB", "RGBA")
    (image if fits_png else image.convert("RGB")).save(picture, format="PNG")
    return {"image/png": picture.getvalue(), "text/plain": repr(image)}


def show_figure(figure: Any) -> None:
    """Closing it is what keeps it from being shown twice."""
    try:
        reports.send_result(figure_forms(figure))
    finally:
        sys.modules["matplotlib.pyplot"].close(figure)


def show_open_figures() -> None:
    pyplot = sys.modules.get("matplotlib.pyplot")
    if pyplot is not None:
        for number in pyplot.get_fignums():
            show_figure(pyplot.figure(number))


def _patch_pyplot(pyplot: Any) -> None:
    @functools.wraps(pyplot.show)
    def show(*_args: object, **_options: object) -> None:
        show_open_figures()

    @functools.wraps(pyplot.Figure.show)
    def show_one(figure: Any, *_args: object, **_options: object) -> None:
        show_figure(figure)

    pyplot.show = show
    pyplot.Figure.show = show_one


def _patch_pillow(module: Any) -> None:
    @functools.wraps(module.Image.show)
    def show(image: Any, *_args: object, **_options: object) -> None:
        reports.send_result(image_forms(image))

    module.Image.show = show
