"""Loads what it can of a graph in which some objects fail to load.

pickle's fast unpickler stops at the first failure, and loses its place in the memo. This one, which
extends the unpickler written in Python, carries on with a stand-in. It notes which objects went
into which, so that whatever holds a failed one is known to be incomplete, even through a cycle.
"""

import os
import pickle
import struct
from collections import defaultdict, deque
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType
from typing import Any, BinaryIO

_ATOMS = frozenset((type(None), bool, int, float, str, bytes))
_OPERATIONS: dict[int, Any] = pickle._Unpickler.dispatch
_CALL_WITH_TWO = [_OPERATIONS[pickle.TUPLE2[0]], _OPERATIONS[pickle.REDUCE[0]]]
_TO_MARK = 0  # The operation takes all that is above the last mark.
_LARGE_BYTES = 1 << 20

# These give how many items each operation takes from the stack.
_MAKE_OBJECT = {
    pickle.STACK_GLOBAL: 2,
    pickle.REDUCE: 2,
    pickle.NEWOBJ: 2,
    pickle.NEWOBJ_EX: 3,
    pickle.TUPLE1: 1,
    pickle.TUPLE2: 2,
    pickle.TUPLE3: 3,
    pickle.TUPLE: _TO_MARK,
    pickle.FROZENSET: _TO_MARK,
}
_FILL_OBJECT = {
    pickle.BUILD: 1,
    pickle.APPEND: 1,
    pickle.SETITEM: 2,
    pickle.APPENDS: _TO_MARK,
    pickle.SETITEMS: _TO_MARK,
    pickle.ADDITEMS: _TO_MARK,
}


class Unpickler(pickle._Unpickler):
    stack: list[Any]
    metastack: list[list[Any]]
    append: Callable[[Any], None]
    read: Callable[[int], bytes]

    def __init__(self, file: BinaryIO, begin_step: Callable[[str], None] | None) -> None:
        """`begin_step` is told of each operation before it runs, and raises to make that fail."""
        super().__init__(file)
        self._file, self._begin_step = file, begin_step
        # These are keyed by id(), so `_alive` keeps any of the objects from being freed.
        self._failures: dict[int, BaseException] = {}
        self._holders: defaultdict[int, list[object]] = defaultdict(list)
        self._alive: list[object] = []
        self._recent: deque[tuple[object, list[Any]]] = deque(maxlen=2)  # Operations and operands.

        table = dict(_OPERATIONS)
        for operations, makes in ((_MAKE_OBJECT, True), (_FILL_OBJECT, False)):
            for (code,), count in operations.items():
                table[code] = _guarded(table[code], count, makes)
        table[pickle.POP[0]] = Unpickler._pop
        table[pickle.BYTEARRAY8[0]] = Unpickler._load_bytearray
        vars(self)["dispatch"] = table

    def failure_of(self, value: object) -> BaseException | None:
        return self._failures.get(id(value))

    def _run(self, operation: Callable[[Any], None], count: int, makes: bool) -> None:
        operands = self.stack[-count:]
        self._recent.append((operation, operands))
        below = self.stack if count else self.metastack[-1]
        height, marks = len(below) - count, len(self.metastack) - (not count)
        parts = [one for one in operands if type(one) not in _ATOMS]
        needed = parts if makes else [*parts, below[height - 1]]
        failure = next((self._failures[id(x)] for x in needed if id(x) in self._failures), None)
        if failure is None:
            try:
                if self._begin_step:
                    subject = _subject(operation, operands) if makes else type(needed[-1])
                    self._begin_step(f"{operation.__name__} {_label(subject)}")
                operation(self)
            except BaseException as error:
                failure = error
        if failure is not None:
            del self.metastack[marks:]
            below[height:] = [object()] if makes else []
            self.stack, self.append = below, below.append
            self._fail(below[-1], failure)
        for part in parts:
            self._holders[id(part)].append(below[-1])
        self._alive += parts

    def _fail(self, value: object, failure: BaseException) -> None:
        pending = [value]
        while pending:
            value = pending.pop()
            if id(value) not in self._failures and type(value) not in _ATOMS:
                self._failures[id(value)] = failure
                self._alive.append(value)
                pending += self._holders.pop(id(value), ())

    def _pop(self) -> None:
        """TUPLE2, REDUCE and POP are how a state setter is called with an object and its state."""
        if [operation for operation, _ in self._recent] == _CALL_WITH_TWO:
            target, state = self._recent[0][1]
            self._holders[id(state)].append(target)
            if (failure := self.failure_of(self.stack[-1])) is not None:
                self._fail(target, failure)
        self._recent.clear()
        _OPERATIONS[pickle.POP[0]](self)

    def _load_bytearray(self) -> None:
        """pickle's own would hold a large array twice. A large one is never inside a frame."""
        (size,) = struct.unpack("<Q", self.read(8))
        frame = vars(self)["_unframer"].current_frame
        try:
            if self._begin_step and size >= _LARGE_BYTES:
                self._begin_step("a large array")
        except Exception as error:
            self._file.seek(size, os.SEEK_CUR)
            self.append(object())
            self._fail(self.stack[-1], error)
            return
        content = bytearray(size)
        if not (frame and frame.readinto(content)):
            self._file.readinto(content)  # type: ignore[attr-defined]
        self.append(content)


def _subject(operation: Callable[[Any], None], operands: list[Any]) -> object:
    """Returns what an operation that makes an object imports or calls."""
    if operation is _OPERATIONS[pickle.STACK_GLOBAL[0]]:
        return ".".join(operands)
    return operands[0] if operands and callable(operands[0]) else ""


def _label(subject: object) -> str:
    """It is the same in every attempt, and short enough for the service to hand back unchanged."""
    if not isinstance(subject, str | type | FunctionType | BuiltinFunctionType):
        subject = type(subject)
    return ascii(subject if isinstance(subject, str) else subject.__qualname__)[:100]


def _guarded(operation: Callable[[Any], None], count: int, makes: bool) -> object:
    return lambda unpickler: unpickler._run(operation, count, makes)
