"""The forms of a value that only E2B's clients get: `chart`, `data`, and a more lenient `json`."""

import json
import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from . import display

MAX_ITEMS = 1_000_000


def forms_of(value: Any) -> dict[str, str]:
    """A form that cannot be made, or would be too long, is left out."""
    kind, describe = _choose(value)
    with suppress(Exception):
        if (described := describe(value)) is not None:
            text = json.dumps(_Converter().plain(described), allow_nan=False)
            if len(text) <= display.E2B_TEXT_MAX_CHARACTERS:
                return {kind: text}
    return {}


def _choose(value: object) -> tuple[str, Callable[[Any], object]]:
    if display.is_figure(value):
        from . import charts

        return "application/vnd.e2b.chart+json", charts.chart_of
    if display.is_instance(value, "pandas", "DataFrame"):
        return "application/vnd.e2b.data+json", _columns_of
    return "application/json", lambda value: value if isinstance(value, dict | list) else None


def _columns_of(frame: Any) -> object:
    if frame.size > MAX_ITEMS:
        return None
    # A cell may hold any object, and one of those must not cost the whole table.
    converter = _Converter(fallback=str)
    return {str(name): converter.plain(column.tolist()) for name, column in frame.items()}


class _Converter:
    def __init__(self, fallback: Callable[[object], str] | None = None) -> None:
        self._items_left = 2 * MAX_ITEMS
        self._fallback = fallback

    def plain(self, item: Any) -> object:
        """Returns it in JSON's own types, with null for a number or a time that is missing."""
        self._items_left -= 1
        if self._items_left < 0:
            raise OverflowError
        if isinstance(item, float):
            return item if math.isfinite(item) else None
        if isinstance(item, int) and item.bit_length() > 63:  # The service's JSON has none larger.
            return str(item)
        if item is None or isinstance(item, str | int):
            return item
        if isinstance(item, dict):
            return {self._key(key): self.plain(value) for key, value in item.items()}
        if isinstance(item, list | tuple):
            return [self.plain(each) for each in item]
        return self._of_library(item)

    def _key(self, key: object) -> str:
        plain = str(key) if isinstance(key, tuple) else self.plain(key)
        return plain if isinstance(plain, str) else json.dumps(plain)

    def _of_library(self, item: Any) -> object:
        if type(item).__name__ in ("NaTType", "NAType"):
            return None
        if display.is_instance(item, "numpy", "ndarray") or display.is_instance(
            item, "numpy", "generic"
        ):
            if item.size > self._items_left:
                raise OverflowError
            return self.plain(
                (item.astype("datetime64[us]") if item.dtype.kind == "M" else item).tolist()
            )
        if callable(getattr(type(item), "isoformat", None)):
            return item.isoformat()
        if self._fallback:
            return self._fallback(item)
        raise TypeError
