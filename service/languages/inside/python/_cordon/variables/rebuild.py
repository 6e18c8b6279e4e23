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
from collections.abc import Callable
from contextlib import suppress
from importlib.util import MAGIC_NUMBER
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any


def module(name: str, submodules: list[str]) -> ModuleType:
    """`import a.b` binds only `a`, so a package comes with the submodules that it had."""
    imported = importlib.import_module(name)
    for submodule in submodules:
        if submodule not in sys.modules:
            with suppress(Exception):
                importlib.import_module(submodule)
    return imported


def module_attribute(module_name: str, name: str, kind: type) -> object:
    value = getattr(importlib.import_module(module_name), name)
    if type(value) is not kind:
        raise TypeError(f"{module_name}.{name} is no longer a {kind.__name__}")
    return value


def code(magic: bytes, marshalled: bytes, source: Any) -> CodeType:
    """`source` is the call's entry in linecache, which tracebacks and `inspect` read."""
    if magic != MAGIC_NUMBER:  # Its bytecode could crash this interpreter.
        raise ValueError("its code was compiled by another version of Python")
    loaded: CodeType = marshal.loads(marshalled)
    if source:
        linecache.cache[loaded.co_filename] = source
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
