"""Values as results: figures, images, and whatever has `_repr_*_` methods."""

import functools
import io
import sys

from . import channel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any

Forms = dict[str, str | bytes]

TEXT_MAX_CHARACTERS = 1 << 20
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

_shown_figures: "list[Any]" = []  # in this call of a session


def display(*values: object) -> None:
    for value in values:
        channel.send_result(forms_of(value))


def forms_of(value: object) -> Forms:
    text = repr(value)
    if len(text) > TEXT_MAX_CHARACTERS:
        text = text[:TEXT_MAX_CHARACTERS] + "..."
    if _is_instance(value, "matplotlib.figure", "Figure"):
        forms = _figure_forms(value)
    elif _is_instance(value, "PIL.Image", "Image"):
        forms = _image_forms(value)
    else:
        forms = _own_forms(value)
    return forms | {"text/plain": forms.get("text/plain", text)}


def show_open_figures() -> None:
    pyplot = sys.modules.get("matplotlib.pyplot")
    for number in pyplot.get_fignums() if pyplot else ():
        _show_figure(sys.modules["matplotlib.pyplot"].figure(number))


def close_figures() -> None:
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


def forget_shown() -> None:
    _shown_figures.clear()


def _is_instance(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _show_figure(figure: "Any") -> None:
    channel.send_result(_draw(figure) | {"text/plain": repr(figure)})


def _figure_forms(figure: "Any") -> Forms:
    """A figure that was shown and has not changed since is not drawn again."""
    is_repeat = not figure.stale and any(figure is shown for shown in _shown_figures)
    return {} if is_repeat else _draw(figure)


def _draw(figure: "Any") -> Forms:
    picture = io.BytesIO()
    try:
        figure.savefig(picture, format="png", bbox_inches="tight")
    finally:
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            pyplot.close(figure)
    figure.stale = False
    _shown_figures[:] = [*_shown_figures[-9:], figure]
    return {"image/png": picture.getvalue()}


def _image_forms(image: "Any") -> Forms:
    picture = io.BytesIO()
    fits_png = image.mode in ("1", "L", "LA", "I", "I;16", "P", "RGB", "RGBA")
    (image if fits_png else image.convert("RGB")).save(picture, format="PNG")
    return {"image/png": picture.getvalue()}


def _ask(value: object, method: str, **options: object) -> object:
    """Through the type, so that a class or a mock is not asked. A failure leaves the form out."""
    if not callable(getattr(type(value), method, None)):
        return None
    try:
        answer = getattr(value, method)(**options)
    except Exception:
        return None
    return answer[0] if isinstance(answer, tuple) and answer else answer  # without its metadata


def _own_forms(value: object) -> Forms:
    bundle = _ask(value, "_repr_mimebundle_", include=None, exclude=None)
    offered = dict(bundle) if isinstance(bundle, dict) else {}
    for media_type, method in REPR_METHODS.items():
        if media_type not in offered:
            offered[media_type] = _ask(value, method)
    encoded = {str(kind): _encode(str(kind), content) for kind, content in offered.items()}
    return {kind: content for kind, content in encoded.items() if content is not None}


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
        library.Image.show = _in_place_of(library.Image.show, lambda image, *_: display(image))
        return
    library.show = _in_place_of(library.show, lambda *_: show_open_figures())
    library.Figure.show = _in_place_of(library.Figure.show, lambda figure, *_: _show_figure(figure))


def _in_place_of(original: "Any", action: "Any") -> "Any":
    @functools.wraps(original)
    def show(*args: object, **_options: object) -> None:
        action(*args)

    return show
