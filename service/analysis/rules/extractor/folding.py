"""Works out operators and library calls over what is known, within a budget of size."""

import ast
import operator
import re
from collections.abc import Callable, Iterable
from itertools import count

from decoders import FUNCTIONS, MAX_ITEMS, MAX_SIZE, METHODS
from facts import TooComplex
from values import (
    HOLE,
    PATH,
    UNKNOWN,
    Arguments,
    Value,
    derived,
    from_plain,
    list_of,
    origins_of,
    text_of,
    to_plain,
)

# The budget grows with the source, so that a small one cannot hold a parser for long.
MIN_BUDGET, BUDGET_PER_BYTE, MAX_BUDGET = 8 << 20, 256, 64 << 20
ITEM_SIZE = 64  # Each item of a list costs this much of the budget.

ARITHMETIC: dict[type[ast.operator], Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.BitXor: operator.xor,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.Pow: lambda base, exponent: int(base ** min(max(exponent, 0), 64)),
}

PERCENT_FIELD = re.compile(r"%(?:\((\w+)\))?[-#+ 0-9.]{0,12}([a-zA-Z%])")
FORMAT_FIELD = re.compile(r"\{\{|\}\}|\{(\w{0,40})([^{}]{0,40})\}")

# These return their first argument, as far as the rules care.
TRANSPARENT = {
    *("str", "compile", "ast.parse", "textwrap.dedent", "os.fspath", "os.fsencode"),
    *("os.path.expanduser", "os.path.abspath", "os.path.realpath", "os.path.normpath"),
    *("ctypes.c_char_p", "ctypes.create_string_buffer", "sorted", "iter", "set", "frozenset"),
}
TEMPLATE = "string.Template()"
TEMPLATE_FIELD = re.compile(r"\$(\$|\w+|\{\w+\})")
PATH_CLASSES = {"pathlib.Path", "pathlib.PosixPath", "pathlib.PurePath"}


def items_of(value: Value) -> list[Value] | None:
    """What iterating over it gives, if that is known and not too much."""
    data = value.data
    if isinstance(data, list):
        return data
    if not isinstance(data, str | bytes | dict) or len(data) > MAX_ITEMS:
        return None
    if isinstance(data, str) and HOLE in data:
        return None
    return [Value(item, value.origins) for item in data]


def any_item(value: Value) -> Value:
    """Returns one value that represents every item, for a loop that is not unrolled."""
    if isinstance(value.data, list) and len(value.data) == 1:
        only: Value = value.data[0]
        return only
    return derived(value.origins)


class Folder:
    def __init__(self, source_size: int) -> None:
        self._room = min(MIN_BUDGET + BUDGET_PER_BYTE * source_size, MAX_BUDGET)
        self.has_wildcards = False  # whether any directory was listed

    def earn(self, source_size: int) -> None:
        self._room = min(self._room + BUDGET_PER_BYTE * source_size, MAX_BUDGET)

    def spend(self, size: int) -> None:
        self._room -= size
        if self._room < 0:
            raise TooComplex

    def concatenate(self, parts: Iterable[str], origins: int, name: str = "") -> Value:
        kept, size = [], 0
        for part in parts:
            size += len(part)
            if size > MAX_SIZE:
                self.spend(MAX_SIZE)
                return derived(origins)
            kept.append(part)
        self.spend(size)
        return Value("".join(kept), origins, name)

    def sequence(self, items: list[Value]) -> Value:
        self.spend(len(items) * 8)
        return list_of(items) if len(items) <= MAX_ITEMS else derived(origins_of(items))

    def join_path(self, parts: list[Value], name: str = "") -> Value:
        texts = [text_of(part) for part in parts] or ["."]
        start = max((i for i, text in enumerate(texts) if text.startswith("/")), default=0)
        pieces = [piece for text in texts[start:] for piece in ("/", text)][1:]
        return self.concatenate(pieces, origins_of(parts), name)

    def binary(self, op: ast.operator, left: Value, right: Value) -> Value:
        a, b, origins = left.data, right.data, left.origins | right.origins
        if isinstance(op, ast.Div) and PATH in (left.name, right.name):
            return self.join_path([left, right], PATH)
        if a is None and b is None:
            return derived(origins)
        if isinstance(a, int) and isinstance(b, int):
            if type(op) in ARITHMETIC and max(abs(a), abs(b)) < 1 << 64 and b:
                return Value(ARITHMETIC[type(op)](a, b), origins)
        elif isinstance(op, ast.Add | ast.BitOr):  # flags such as O_WRONLY are known by name
            return self._add(left, right)
        elif isinstance(op, ast.Mod) and isinstance(a, str | bytes):
            return self._percent(left, right)
        elif isinstance(op, ast.Mult) and isinstance(a, str) and isinstance(b, int):
            return self.concatenate([a] * b, origins) if 0 <= b <= MAX_ITEMS else derived(origins)
        return derived(origins)

    def _add(self, left: Value, right: Value) -> Value:
        a, b, origins = left.data, right.data, left.origins | right.origins
        if isinstance(a, list) or isinstance(b, list):
            sides = [side.data if isinstance(side.data, list) else [side] for side in (left, right)]
            return self.sequence(sides[0] + sides[1])
        if isinstance(a, bytes) and isinstance(b, bytes) and len(a) + len(b) <= MAX_SIZE:
            self.spend(len(a) + len(b))
            return Value(a + b, origins)
        if isinstance(a, str | bytes) or isinstance(b, str | bytes):
            return self.concatenate([text_of(left), text_of(right)], origins)
        return derived(origins)

    def _fill(
        self, template: Value, fields: re.Pattern[str], fill: Callable[[re.Match[str]], Value]
    ) -> Value:
        """Widths are ignored: they add only padding, and any amount of it."""
        text, parts, end = text_of(template), [], 0
        for found in fields.finditer(text):
            parts += [Value(text[end : found.start()], template.origins), fill(found)]
            end = found.end()
        parts.append(Value(text[end:], template.origins))
        self.spend(len(parts) * ITEM_SIZE)
        return self.concatenate(map(text_of, parts), origins_of(parts))

    def _percent(self, template: Value, operand: Value) -> Value:
        values = iter(operand.data if isinstance(operand.data, list) else [operand])

        def fill(found: re.Match[str]) -> Value:
            if found[2] == "%":
                return Value("%")
            if found[1]:
                named = operand.data if isinstance(operand.data, dict) else {}
                return named.get(found[1]) or UNKNOWN
            value = next(values, derived(operand.origins))
            is_character = found[2] == "c" and isinstance(value.data, int)
            return self._apply(chr, Arguments([value])) or value if is_character else value

        return self._fill(template, PERCENT_FIELD, fill)

    def _format(self, template: Value, arguments: Arguments) -> Value:
        automatic = count()

        def fill(found: re.Match[str]) -> Value:
            key = found[1]
            if key is None:
                return Value(found[0][0])
            if found[2].startswith((".", "[")):
                return UNKNOWN
            if key and not key.isdecimal():
                return arguments.keywords.get(key, UNKNOWN)
            return arguments.at(int(key) if key else next(automatic))

        return self._fill(template, FORMAT_FIELD, fill)

    def _substitute(self, template: Value, arguments: Arguments) -> Value:
        mapping = arguments.at(0).data
        given = (mapping if isinstance(mapping, dict) else {}) | arguments.keywords
        pieces = TEMPLATE_FIELD.split(text_of(template))
        self.spend(len(pieces) * 8)
        values = [
            Value("$") if field == "$" else given.get(field.strip("{}"), UNKNOWN)
            for field in pieces[1::2]
        ]
        pieces[1::2] = map(text_of, values)
        return self.concatenate(pieces, template.origins | origins_of(values))

    def _apply(self, function: Callable[..., object], arguments: Arguments) -> Value | None:
        values = arguments.all()
        if any(value.data is None for value in values):
            return None
        self.spend(sum(size_of(value.data) for value in values))
        try:
            keywords = {name: to_plain(value) for name, value in arguments.keywords.items()}
            result = function(*map(to_plain, arguments.positional), **keywords)
        except Exception:  # It would fail in the program too, or an argument is unknown.
            return None
        self.spend(size_of(result))
        return from_plain(result, origins_of(values)) if size_of(result) <= MAX_SIZE else None

    def function(self, name: str, arguments: Arguments) -> Value | None:
        """The result of a library function, or None if nothing can be said of it."""
        if name == "string.Template" and isinstance(arguments.at(0).data, str):
            return Value(arguments.at(0).data, arguments.at(0).origins, TEMPLATE)
        first = arguments.at(0)
        if name in TRANSPARENT and (name != "str" or len(arguments.all()) == 1):
            return None if name == "str" and isinstance(first.data, list | dict) else first
        if name in FUNCTIONS:
            return self._apply(FUNCTIONS[name], arguments)
        if name in PATH_CLASSES or name == "os.path.join":
            return self.join_path(arguments.positional, PATH if name in PATH_CLASSES else "")
        if name in ("list", "tuple", "reversed") and (items := items_of(first)) is not None:
            return self.sequence(items[::-1] if name == "reversed" else items)
        if name == "enumerate" and (items := items_of(first)) is not None:
            self.spend(len(items) * ITEM_SIZE)
            return list_of([list_of([Value(i), item]) for i, item in enumerate(items)])
        if name == "pathlib.Path.home":
            return Value("~", 0, PATH)
        if name == "os.path.expandvars":
            return Value(re.sub(r"^\$\{?HOME\b\}?", "~", text_of(first)), first.origins)
        return self._listing(name, first)

    def _listing(self, name: str, directory: Value) -> Value | None:
        """A directory's entries are one item, "*", so that a loop over them reads like a glob."""
        self.has_wildcards |= name in ("os.listdir", "os.walk", "glob.glob", "glob.iglob")
        if name == "os.scandir":
            return self._path_method(directory, "iterdir", Arguments([]))
        if name == "os.listdir":
            return list_of([Value("*")])
        if name in ("glob.glob", "glob.iglob"):
            return list_of([directory])
        if name == "os.walk":
            entries = list_of([Value("*")])
            return list_of([list_of([directory, entries, entries])])
        return None

    def method(self, receiver: Value, name: str, arguments: Arguments) -> Value | None:
        """The result of a method of a constant, or None if nothing can be said of it."""
        data = receiver.data
        if receiver.name == PATH:
            return self._path_method(receiver, name, arguments)
        if isinstance(data, dict):
            return self._dict_method(data, name, arguments)
        if not isinstance(data, str | bytes):
            return None
        if receiver.name == TEMPLATE:
            return self._substitute(receiver, arguments) if name.endswith("substitute") else None
        if name == "format":
            return self._format(receiver, arguments)
        if name == "join" and (items := items_of(arguments.at(0))) is not None:
            separator = text_of(receiver)
            self.spend(len(items) * 8)
            parts = [part for item in items for part in (separator, text_of(item))][1:]
            return self.concatenate(parts, arguments.at(0).origins)
        if name == "replace" and len(arguments.positional) == 2 and text_of(arguments.at(0)):
            self.spend(len(data))
            pieces = text_of(receiver).split(text_of(arguments.at(0)))
            return self.method(arguments.at(1), "join", Arguments([as_list(pieces, receiver)]))
        if name not in METHODS:
            return None
        if isinstance(data, str) and HOLE in data and name in ("encode", "decode", "strip"):
            return receiver
        whole = Arguments([receiver, *arguments.positional], arguments.keywords)
        return self._apply(METHODS[name], whole)

    def _path_method(self, path: Value, name: str, arguments: Arguments) -> Value | None:
        if name in ("expanduser", "resolve", "absolute", "as_posix"):
            return path
        if name == "joinpath":
            return self.join_path([path, *arguments.positional], PATH)
        if name in ("iterdir", "glob", "rglob"):
            self.has_wildcards = True
            pattern = Value("*") if name == "iterdir" else arguments.at(0)
            return list_of([self.join_path([path, pattern], PATH)])
        return None

    def _dict_method(
        self, members: dict[object, Value], name: str, arguments: Arguments
    ) -> Value | None:
        if name == "get" and isinstance(key := arguments.at(0).data, str):
            return members.get(key)
        if name == "values":
            return self.sequence(list(members.values()))
        if name == "items":
            self.spend(len(members) * ITEM_SIZE)
            return list_of([list_of([Value(key), value]) for key, value in members.items()])
        return None


def as_list(pieces: list[str], source: Value) -> Value:
    if len(pieces) > MAX_ITEMS:
        return derived(source.origins)
    return Value([Value(piece) for piece in pieces], source.origins)


def size_of(data: object) -> int:
    if isinstance(data, list):
        texts = (item.data for item in data if isinstance(item, Value))
        return len(data) * ITEM_SIZE + sum(len(t) for t in texts if isinstance(t, str | bytes))
    return len(data) if isinstance(data, str | bytes) else 1
