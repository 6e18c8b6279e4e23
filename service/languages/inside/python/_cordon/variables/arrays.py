"""Improves on numpy's own pickling, for views and for long columns of objects."""

import sys
from collections.abc import Iterable
from typing import Any

from .. import native
from . import rebuild

MIN_JOINED_ROWS, MAX_JOINED_LENGTH = 4096, 100
SAMPLE_SIZE = 64


def ndarray() -> Any:
    """Returns None unless the session has imported numpy."""
    return getattr(sys.modules.get("numpy"), "ndarray", None)


def _base_of(array: Any) -> Any:
    while type(array.base) is type(array):
        array = array.base
    return array


def shared_bases(values: Iterable[Any]) -> set[int]:
    """Returns the ids of the arrays whose views are to stay views.

    Those are only the ones behind a variable that can be written to. pandas counts on its own views
    becoming copies, since it forgets in a pickle which frames it has yet to copy on a write.
    """
    kind = ndarray()
    bases = [_base_of(one) for one in values if type(one) is kind and one.flags.writeable]
    return {id(base) for base in bases if base.flags.forc and not base.dtype.hasobject}


def reduce(shared: set[int], array: Any) -> object:
    if array.dtype.kind == "O":
        return _reduce_columns(array)
    base = _base_of(array)
    if base is array or id(base) not in shared or not array.size:
        return NotImplemented
    offset = rebuild.address_of(array) - rebuild.address_of(base)
    layout = {"shape": array.shape, "strides": array.strides, "dtype": array.dtype}
    return rebuild.array_view, (base, layout | {"offset": offset}, array.flags.writeable)


def _reduce_columns(array: Any) -> object:
    """pandas keeps each column along the last axis."""
    if not array.ndim or array.shape[-1] < MIN_JOINED_ROWS or not array.flags.c_contiguous:
        return NotImplemented
    columns = [
        _encode(column) or _join(column) or column for column in array.reshape(-1, array.shape[-1])
    ]
    if all(type(column) is type(array) for column in columns):
        return NotImplemented
    return type(array), (array.shape, array.dtype), columns, None, None, rebuild.fill_columns


def _encode(column: Any) -> tuple[list[object], bytes] | None:
    """Many columns repeat a few objects, each use of which pickle would look up in its memo."""
    return native.encode_items(rebuild.address_of(column), len(column))


def _join(column: Any) -> bytes | None:
    """Noting each string in pickle's memo takes most of the time, and is of no use for those that
    nothing else refers to. A sample decides, since a mistake only costs some memory.
    """
    sample = column[:: len(column) // SAMPLE_SIZE]
    unshared = sample[:1].copy()
    unshared[0] = object()
    if max(map(sys.getrefcount, sample)) > max(map(sys.getrefcount, unshared)):
        return None
    return native.join_strings(
        rebuild.address_of(column), len(column), MAX_JOINED_LENGTH * len(column)
    )
