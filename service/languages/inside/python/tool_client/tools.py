"""Functions that the caller of this job runs for it.

Call one with keyword arguments, and it returns its result, or raises tools.ToolError. Threads and
child processes may call at the same time. In a coroutine, use `await tools.NAME.aio(...)`.
"""

# A program sees this module's attributes as its tools, whose names never start with an underscore.
# The messages are described in exec/tool_server.h.

import _socket
import _struct
import json as _json
import os as _os
import sys as _sys

_TYPE_CHECKING = False
if _TYPE_CHECKING:  # These modules take longer to import than many calls take to run.
    import inspect
    from typing import Any

_ADDRESS = "\0cordon-tools"
_MAX_OPEN_CALLS = 64
_CHUNK_BYTES = 65536
_NOT_SERVED = "the job has no tools, or is being stopped"
_TYPES = {
    "string": str,
    "integer": int,
    "number": float,
    "boolean": bool,
    "array": list,
    "object": dict,
}

# A folder named `tools` that has no __init__.py would have been a package, and stays one.
__path__ = [_os.path.join(_place, "tools") for _place in _sys.path if isinstance(_place, str)]

_known: "dict[str, _Tool]" = {}


class ToolError(Exception):
    """A tool has failed, or could not be called."""


def _pack(*fields: bytes) -> bytes:
    return b"".join(_struct.pack("=I", len(field)) + field + b"\0" for field in fields)


def _read_answer(data: bytes) -> "Any":
    if len(data) < 4 or len(data) != _struct.unpack_from("=I", data)[0] + 5:
        raise ToolError(_NOT_SERVED)
    kind_end = 8 + _struct.unpack_from("=I", data, 4)[0]
    text = data[kind_end + 5 : -2].decode()
    if data[8:kind_end] != b"ok":
        raise ToolError(text)
    return _json.loads(text)


def _ask(*fields: bytes) -> "Any":
    connection = _socket.socket(_socket.AF_UNIX)
    try:
        connection.settimeout(None)  # The program may have set a default for its own sockets.
        connection.connect(_ADDRESS)
        connection.sendall(_pack(_pack(*fields)), _socket.MSG_NOSIGNAL)
        answer = b"".join(iter(lambda: connection.recv(_CHUNK_BYTES), b""))
    except ConnectionError:
        answer = b""
    finally:
        connection.close()
    return _read_answer(answer)


async def _ask_without_blocking(*fields: bytes) -> "Any":
    import asyncio
    import socket

    loop = asyncio.get_running_loop()
    # Each open call takes a descriptor, and the service would take no more of them anyway.
    turns = vars(loop).setdefault("_tool_turns", asyncio.Semaphore(_MAX_OPEN_CALLS))
    chunks = []
    async with turns:
        with socket.socket(socket.AF_UNIX) as connection:
            try:
                connection.settimeout(None)
                connection.connect(_ADDRESS)
                connection.setblocking(False)
                await loop.sock_sendall(connection, _pack(_pack(*fields)))
                while chunk := await loop.sock_recv(connection, _CHUNK_BYTES):
                    chunks.append(chunk)
            except ConnectionError:
                pass
    return _read_answer(b"".join(chunks))


def _as_plain_value(value: "Any") -> "Any":
    if hasattr(value, "tolist"):  # These are numpy's numbers and arrays, and pandas' columns.
        return value.tolist()
    raise TypeError(
        f"a tool's arguments must be JSON values, and {type(value).__name__} is not one"
    )


_encode = _json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=_as_plain_value).encode


class _Literal(str):
    """A signature shows it without quotes."""

    __repr__ = str.__str__


def _annotation_of(schema: "dict[str, Any]") -> object:
    if isinstance(choices := schema.get("enum"), list):
        return _Literal(f"Literal{choices}")
    given = schema.get("type")
    kinds = [_TYPES.get(str(kind)) for kind in (given if isinstance(given, list) else [given])]
    if len(kinds) == 1:
        return kinds[0]
    return _Literal(" | ".join(kind.__name__ if kind else "None" for kind in kinds))


class _Tool:
    def __init__(self, definition: "dict[str, Any]") -> None:
        schema = definition.get("parameters") or {}
        self._required: list[str] = schema.get("required") or []
        properties = schema.get("properties") or {}
        names = sorted(
            dict.fromkeys([*properties, *self._required]), key=lambda n: n not in self._required
        )
        self._parameters: dict[str, dict[str, Any]] = {
            name: each if isinstance(each := properties.get(name), dict) else {} for name in names
        }
        self._is_closed = (
            schema.get("additionalProperties") is False and "patternProperties" not in schema
        )
        self.__name__ = self.__qualname__ = definition["name"]
        notes = [
            f"    {name}: {each['description']}"
            for name, each in self._parameters.items()
            if "description" in each
        ]
        parts = [definition.get("description"), "\n".join(["Args:", *notes]) if notes else ""]
        self.__doc__ = "\n\n".join(filter(None, parts))

    def __call__(self, /, *values: object, **arguments: object) -> "Any":
        threading = _sys.modules.get("threading")
        is_one_of_many = threading and threading.current_thread() is not threading.main_thread()
        return _ask(*self._message(values, arguments), b"1" if is_one_of_many else b"0")

    async def aio(self, /, *values: object, **arguments: object) -> "Any":
        """Calls the tool, and lets other tasks run until its result comes."""
        import asyncio

        is_one_of_many = len(asyncio.all_tasks()) > 1
        message = self._message(values, arguments)
        return await _ask_without_blocking(*message, b"1" if is_one_of_many else b"0")

    def _message(self, values: "tuple[Any, ...]", arguments: dict[str, object]) -> list[bytes]:
        arguments = self._by_name(values, arguments)
        if missing := [name for name in self._required if name not in arguments]:
            raise self._misuse(f"is missing the required argument {missing[0]!r}")
        if self._is_closed and (unknown := arguments.keys() - self._parameters.keys()):
            raise self._misuse(f"got an unexpected argument {min(unknown)!r}")
        return [b"call", self.__name__.encode(), _encode(arguments).encode()]

    def _by_name(
        self, values: "tuple[Any, ...]", arguments: dict[str, object]
    ) -> dict[str, object]:
        if len(values) == 1 and isinstance(values[0], dict) and not self._starts_with_object():
            named = values[0]  # They are all in one object, as in JavaScript.
        elif len(values) > len(self._parameters):
            raise self._misuse(f"got too many positional arguments ({len(values)})")
        else:
            named = dict(zip(self._parameters, values, strict=False))
        if twice := named.keys() & arguments.keys():
            raise self._misuse(f"got multiple values for the argument {min(twice)!r}")
        return named | arguments

    def _starts_with_object(self) -> bool:
        first = next(iter(self._parameters.values()), None)
        return first is not None and "object" in str(first.get("type", "object"))

    def _misuse(self, fault: str) -> TypeError:
        return TypeError(f"{self.__name__}{self.__signature__} {fault}")

    @property
    def __signature__(self) -> "inspect.Signature":
        from inspect import Parameter, Signature
        from keyword import iskeyword

        shown: list[Parameter] = []
        for name, schema in self._parameters.items():
            if not name.isidentifier() or iskeyword(name):
                continue
            # Positions count the parameters that Python cannot name too.
            keeps_position = len(shown) == list(self._parameters).index(name)
            shown.append(
                Parameter(
                    name,
                    Parameter.POSITIONAL_OR_KEYWORD if keeps_position else Parameter.KEYWORD_ONLY,
                    default=Parameter.empty if name in self._required else schema.get("default"),
                    annotation=_annotation_of(schema) or Parameter.empty,
                )
            )
        if len(shown) < len(self._parameters) or not (shown or self._is_closed):
            rest = "arguments"
            while rest in self._parameters:
                rest += "_"
            shown.append(Parameter(rest, Parameter.VAR_KEYWORD))
        return Signature(shown)

    def __get__(self, *_: object) -> "_Tool":
        """With this method, help() and inspect take a tool for a function."""
        return self

    def __reduce__(self) -> "tuple[object, ...]":
        return _find, (self.__name__,)

    def __repr__(self) -> str:
        return f"<tool {self.__name__}{self.__signature__}>"


def _describe() -> "dict[str, _Tool]":
    global _known
    _known = {definition["name"]: _Tool(definition) for definition in _ask(b"describe")}
    return _known


def _find(name: str) -> _Tool:
    # A process that an earlier call of a session has started may know that call's tools only.
    tool = _known.get(name) or _describe().get(name)
    if tool is None:
        raise AttributeError(f"there is no tool {name!r}; the tools are {', '.join(_known)}")
    return tool


def __dir__() -> list[str]:
    try:
        return ["ToolError", *(_known or _describe())]
    except ToolError:
        return ["ToolError"]


def __getattr__(name: str) -> "Any":
    if name == "__all__":  # Without ToolError, whose methods would fill most of help().
        return __dir__()[1:]
    if name.startswith("_"):
        raise AttributeError(f"module 'tools' has no attribute {name!r}")
    try:
        return _find(name)
    except ToolError as error:
        raise AttributeError(f"there is no tool {name!r}: {error}") from None
