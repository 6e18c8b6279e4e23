"""Values as results: figures, images, and whatever has `_repr_*_` methods.

A single run is plain Python, so its display() finds a value's forms here. In a session IPython
finds them, and only their encoding and the handling of figures are shared.
"""

import functools
import io
import sys

from . import channel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from types import ModuleType
    from typing import Any

Forms = dict[str, str | bytes]

TEXT_MAX_CHARACTERS = 1 << 20
E2B_TEXT_MAX_CHARACTERS = 4 << 20  # Its clients are programs, which expect a whole value.
REPR_METHODS = {
    "text/html": "_repr_html_",
    "text/markdown": "_repr_markdown_",
    "text/latex": "_repr_latex_",
    "image/svg+xml": "_repr_svg_",
    "image/png": "_repr_png_",
    "image/jpeg": "_repr_jpeg_",
    "application/pdf": "_repr_pdf_",
    "application/json": "_repr_json_",
    "application/javascript": "_repr_javascript_",
}

_shown_figures: "list[Any]" = []  # The latest of this run or call.


def display(*values: object) -> None:
    for value in values:
        channel.send_result(encode(_bundle_of(value)))


show: "Callable[[object], object]" = display  # A session puts IPython's here.


def _bundle_of(value: object) -> dict[str, object]:
    bundle: dict[str, object]
    if is_figure(value):
        bundle = {"image/png": png_of_figure(value)}
        note_shown(value)
    elif is_instance(value, "PIL.Image", "Image"):
        bundle = {"image/png": png_of_image(value)}
    else:
        bundle = _own_forms(value)
    for kind, fallback in (("application/json", json_of), ("text/plain", repr)):
        if bundle.get(kind) is None:
            bundle[kind] = fallback(value)
    return bundle


def is_instance(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_figure(value: object) -> bool:
    return is_instance(value, "matplotlib.figure", "Figure")


def note_shown(figure: "Any") -> None:
    figure.stale = False
    _shown_figures[:] = [*_shown_figures[-channel.MAX_RESULTS :], figure]


def was_shown(value: "Any") -> bool:
    """Whether it is a figure that is among the results, and has not changed since."""
    return any(value is figure for figure in _shown_figures) and not value.stale


def forget_shown() -> None:
    _shown_figures.clear()


def show_open_figures() -> None:
    pyplot: Any = sys.modules.get("matplotlib.pyplot")
    for number in pyplot.get_fignums() if pyplot else ():
        _show_and_close(pyplot.figure(number))


def _show_and_close(figure: "Any") -> None:
    try:
        if not was_shown(figure):
            show(figure)
    finally:
        sys.modules["matplotlib.pyplot"].close(figure)


def close_figures() -> None:
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


def png_of_figure(figure: "Any") -> bytes:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", bbox_inches="tight")
    return picture.getvalue()


def png_of_image(image: "Any") -> bytes:
    picture = io.BytesIO()
    fits_png = image.mode in ("1", "L", "LA", "I", "I;16", "P", "RGB", "RGBA")
    (image if fits_png else image.convert("RGB")).save(picture, format="PNG")
    return picture.getvalue()


def json_of(value: object) -> str | None:
    """Returns a dict or a list as JSON, unless that is too long or JSON cannot hold its items."""
    if not isinstance(value, dict | list):
        return None
    import json

    pieces, size = [], 0
    try:
        for piece in json.JSONEncoder(default=_json_item).iterencode(value):
            if (size := size + len(piece)) > TEXT_MAX_CHARACTERS:
                return None
            pieces.append(piece)
        text = "".join(pieces)
        if "NaN" in text or "Infinity" in text:  # JSON has neither, and null is the custom.
            return json.dumps(json.loads(text, parse_constant=lambda _: None))
    except Exception:
        return None
    return text


def _json_item(item: "Any") -> object:
    if is_instance(item, "numpy", "generic") and item.dtype.kind in "biuf":
        return item.item()
    if is_instance(item, "datetime", "date"):
        return item.isoformat()
    raise TypeError


def _ask(value: object, method: str, **options: object) -> object:
    """Through the type, so that a class or a mock is not asked. A failure leaves the form out."""
    if not callable(getattr(type(value), method, None)):
        return None
    try:
        answer = getattr(value, method)(**options)
    except Exception:
        return None
    return answer[0] if isinstance(answer, tuple) and answer else answer  # without its metadata


def _own_forms(value: object) -> dict[str, object]:
    bundle = _ask(value, "_repr_mimebundle_", include=None, exclude=None)
    offered = dict(bundle) if isinstance(bundle, dict) else {}
    for media_type, method in REPR_METHODS.items():
        if media_type not in offered:
            offered[media_type] = _ask(value, method)
    return offered


def encode(bundle: "Mapping[str, object]", max_characters: int = TEXT_MAX_CHARACTERS) -> Forms:
    """Leaves out a form whose content does not suit its media type."""
    encoded = {str(kind): _encode(str(kind), content) for kind, content in bundle.items()}
    forms = {kind: content for kind, content in encoded.items() if content is not None}
    text = forms.pop("text/plain", "")
    if isinstance(text, str) and len(text) > max_characters:
        text = text[:max_characters] + "..."
    return forms | {"text/plain": text}


def _encode(media_type: str, content: object) -> str | bytes | None:
    is_binary = media_type.startswith(("image/", "application/pdf")) and "xml" not in media_type
    try:
        if isinstance(content, str) and is_binary:
            import binascii

            return binascii.a2b_base64(content)
        if content is None or isinstance(content, str | bytes):
            return content
        import json

        return json.dumps(content, default=str) if media_type.endswith("json") else None
    except (TypeError, ValueError):
        return None


def patch(module: "ModuleType") -> None:
    """Makes show() add a result, whichever backend or viewer is chosen."""
    library: Any = module
    if module.__name__ == "PIL.Image":
        library.Image.show = _in_place_of(library.Image.show, lambda image, *_: show(image))
        return
    library.show = _in_place_of(library.show, lambda *_: show_open_figures())
    library.Figure.show = _in_place_of(
        library.Figure.show, lambda figure, *_: _show_and_close(figure)
    )


def patch_plotly(module: "ModuleType") -> None:
    """Outside a notebook plotly looks for a browser, and silently shows nothing without one."""
    if show is not display:
        return
    library: Any = module
    original = library.show

    @functools.wraps(original)
    def show_as_result(
        fig: object, renderer: str | None = None, validate: bool = True, **options: "Any"
    ) -> None:
        if renderer not in (None, "browser"):
            original(fig, renderer, validate, **options)
            return
        figure = library.validate_coerce_fig_to_dict(fig, validate)
        plotly = sys.modules["plotly.io"]
        page = plotly.to_html(
            figure, options.get("config"), include_plotlyjs="cdn", full_html=False, validate=False
        )
        data = plotly.to_json(figure, validate=False)
        channel.send_result(encode({"application/vnd.plotly.v1+json": data, "text/html": page}))

    library.show = show_as_result


def _in_place_of(original: "Any", action: "Any") -> "Any":
    @functools.wraps(original)
    def replacement(*args: object, **_options: object) -> None:
        action(*args)

    return replacement
