"""The functions that saved variables call as they load.

Stored snapshots refer to this module and its functions by name, so never rename one or change its
parameters.
"""

import functools
import importlib
import io
import linecache
import marshal
import os
import sys
import weakref
from collections.abc import Callable
from contextlib import suppress
from importlib.util import MAGIC_NUMBER
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from .. import native


def module(name: str, submodules: list[str]) -> ModuleType:
    """`import a.b` binds only `a`, so a package comes with the submodules that it had."""
    imported = importlib.import_module(name)
    for submodule in submodules:
        if submodule not in sys.modules:
            with suppress(Exception):
                importlib.import_module(submodule)
    return imported


def module_attribute(module_name: str, name: str, kind: str) -> object:
    value = getattr(importlib.import_module(module_name), name)
    if type(value).__name__ != kind:
        raise TypeError(f"{module_name}.{name} is no longer a {kind}")
    return value


def code(magic: bytes, marshalled: bytes, source: Any) -> CodeType:
    """`source` is the call's entry in linecache, which tracebacks and `inspect` read."""
    if magic != MAGIC_NUMBER:  # Its bytecode could crash this interpreter.
        raise ValueError("its code was compiled by another version of Python")
    loaded: CodeType = marshal.loads(marshalled)
    if source:  # An entry with no time of change is never dropped for lack of a file.
        linecache.cache[loaded.co_filename] = (source[0], None, source[2], source[3])
    return loaded


def function(
    compiled: CodeType, scope: dict[str, Any] | ModuleType, closure: tuple[CellType, ...] | None
) -> FunctionType:
    return FunctionType(
        compiled, scope if isinstance(scope, dict) else vars(scope), closure=closure
    )


def cell() -> CellType:
    return CellType()


def set_attributes(target: object, attributes: dict[str, object]) -> None:
    for name, value in attributes.items():
        setattr(target, name, value)


def update_dict(target: object, attributes: dict[str, object]) -> None:
    object.__getattribute__(target, "__dict__").update(attributes)


def empty_class(
    make: Callable[..., type],
    arguments: tuple[object, ...],
    name: str,
    hooks: list[tuple[type, str]],
) -> type:
    """`hooks` have run for this class once, and what they did is saved. They must not run again."""
    set_aside = [(owner, hook, vars(owner)[hook]) for owner, hook in hooks if hook in vars(owner)]
    for owner, hook, _ in set_aside:
        type.__delattr__(owner, hook)
    try:
        kind = make(*arguments)
    finally:
        for owner, hook, method in set_aside:
            type.__setattr__(owner, hook, method)
    type.__setattr__(kind, "__qualname__", name)
    return kind


def hashable(make: Callable[..., object], arguments: tuple[object, ...], key: Any) -> object:
    instance = make(*arguments)
    update_dict(instance, key)
    return instance


def weak_reference(target: object) -> object:
    return weakref.ref(set() if target is None else target)  # The set is gone at once.


def set_enum_state(kind: Any, state: tuple[Callable[[type, object], None], object, Any]) -> None:
    set_class_state, class_state, members = state
    set_class_state(kind, class_state)
    for name, attributes in members.items():
        vars(kind[name]).update(attributes)


def cached_function(wrapped: Callable[..., object], parameters: dict[str, Any]) -> object:
    return functools.lru_cache(**parameters)(wrapped)


def exception(kind: type[BaseException], arguments: tuple[object, ...]) -> BaseException:
    error = kind.__new__(kind)
    error.args = arguments
    return error


def closed_file(name: object, mode: str) -> object:
    with open(os.devnull, mode.replace("x", "w")) as file:
        buffer: Any = getattr(file, "buffer", file)
        raw: io.FileIO = buffer.raw
        raw.name = name
    return file


def array_view(base: Any, layout: dict[str, Any], is_writeable: bool) -> object:
    view = type(base)(buffer=base, **layout)
    view.flags.writeable = is_writeable
    return view


def address_of(array: Any) -> int:
    return int(array.__array_interface__["data"][0])


def fill_columns(array: Any, columns: list[Any]) -> None:
    """A column is an array, its strings with NUL between them, or its objects and their indexes."""
    for place, column in zip(array.reshape(len(columns), -1), columns, strict=True):
        if type(column) is bytes:
            native.split_strings(address_of(place), len(place), column)
        elif type(column) is tuple:
            native.decode_items(address_of(place), len(place), *column)
        else:
            place[:] = column
