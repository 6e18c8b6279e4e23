"""What is known of a value without running the code."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from dataclasses import dataclass, field

HOLE = "\x01"  # A hole stands for the part of a text that is not known.
ITEM = "\x02"  # This comes before each item of a list, in the text of a fact
PATH = "pathlib.Path()"


@dataclass(slots=True, eq=False)
class Value:
    """A value is never changed once it is made, so it can be shared."""

    # A str, bytes or int; a list or dict of Values; a Function, Partial or Scope; or None.
    data: object = None
    # A bit for each fact whose result flowed into it.
    origins: int = 0
    # The qualified name, such as "os.system". What a call returns is "socket.socket()".
    name: str = ""
    # The position of the fact whose call returned exactly this value.
    result: int | None = None
    # The object that it is a method of.
    receiver: Value | None = None
    # Its value if a condition went the other way.
    otherwise: Value | None = None
    # In the close reading, it is sure only until this ends.
    region: Region | None = None


@dataclass(slots=True, eq=False)
class Region:
    """A stretch of code that may or may not run."""

    outer: Region | None = None
    has_ended: bool = False


UNKNOWN = Value()


@dataclass(slots=True, eq=False)
class Scope:
    """The variables of a module or function, or the members of a class and all its instances."""

    parent: Scope | None = None
    variables: dict[str, Value] = field(default_factory=dict)
    shared: set[str] = field(default_factory=set)  # These are declared global or nonlocal.
    wildcards: set[str] = field(default_factory=set)  # These may hold a directory's entries.

    def find(self, name: str) -> Value | None:
        value = self.variables.get(name)
        return self.parent.find(name) if value is None and self.parent else value

    def owner(self, name: str) -> Scope:
        """The scope that has the variable, or else the outermost."""
        return self if name in self.variables or not self.parent else self.parent.owner(name)


@dataclass(slots=True, eq=False)
class Function:
    node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
    scope: Scope
    defaults: dict[str, Value]
    takes_self: bool = False
    instance: Value = UNKNOWN
    file: str = ""  # The input file that defines it, or "" for the source that is being read.


@dataclass(slots=True)
class Arguments:
    positional: list[Value]
    keywords: dict[str, Value] = field(default_factory=dict)

    def all(self) -> list[Value]:
        return [*self.positional, *self.keywords.values()] if self.keywords else self.positional

    def at(self, position: int) -> Value:
        return self.positional[position] if position < len(self.positional) else UNKNOWN


@dataclass(slots=True)
class Partial:
    callee: Value
    arguments: Arguments


def origins_of(values: Iterable[Value]) -> int:
    origins = 0
    for value in values:
        origins |= value.origins
    return origins


def derived(origins: int) -> Value:
    """An unknown value that comes from these origins."""
    return Value(None, origins) if origins else UNKNOWN


def one_of(first: Value, second: Value) -> Value:
    origins = first.origins | second.origins
    return Value(first.data, origins, first.name, first.result, first.receiver, second)


def list_of(items: list[Value]) -> Value:
    return Value(items, origins_of(items))


def text_of(value: Value) -> str:
    """What str() would give, with holes. Bytes count as the text that they hold."""
    data = value.data
    if isinstance(data, str):
        return data
    if isinstance(data, bytes):
        return data.decode(errors="replace")
    return str(data) if isinstance(data, int) and data.bit_length() < 64 else HOLE


class NotConstant(Exception):
    """An operation needs more than is known."""


def to_plain(value: Value) -> object:
    """The real object: a text without holes, a number, or a flat list of those."""
    data = value.data
    if isinstance(data, list) and not any(isinstance(item.data, list) for item in data):
        return [to_plain(item) for item in data]
    if isinstance(data, bytes | int) or (isinstance(data, str) and HOLE not in data):
        return data
    raise NotConstant


def from_plain(data: object, origins: int) -> Value:
    if isinstance(data, list | tuple):
        return Value([from_plain(item, origins) for item in data], origins)
    if isinstance(data, bytearray):
        return Value(bytes(data), origins)
    return Value(data if isinstance(data, str | bytes | int) else None, origins)
