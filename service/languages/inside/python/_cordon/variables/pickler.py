"""cloudpickle, corrected where a copy would not behave as the original does in its session."""

import asyncio
import enum
import functools
import io
import linecache
import marshal
import pickle
import socket
import subprocess
import sys
import threading
import types
import typing
import weakref
from collections.abc import Callable
from contextlib import suppress
from importlib.util import MAGIC_NUMBER
from itertools import product
from operator import attrgetter
from typing import Any

import cloudpickle

from ..notebook import Shell, get_shell
from . import arrays, rebuild

Reducer = Callable[[Any], Any]

PROTOCOL = 5  # It passes an array's memory to the file without a copy.
# This pickle puts the session's namespace first in an unpickler's memo, as it is in a Pickler's.
# Whatever refers to the namespace, such as a function, then gets the new interpreter's.
NAMESPACE = b"c__main__\n__dict__\n" + pickle.MEMOIZE + pickle.STOP

ATOMS = (type(None), bool, int, float, complex, str, bytes)
_FILES = (io.TextIOWrapper, io.BufferedReader, io.BufferedWriter, io.BufferedRandom, io.FileIO)
_LOCKS = {type(threading.Lock()): threading.Lock, type(threading.RLock()): threading.RLock}
_NOUNS: dict[Any, str] = {
    socket.socket: "a socket",
    threading.Thread: "a thread",
    subprocess.Popen: "a process",
    types.GeneratorType | types.AsyncGeneratorType: "a generator",
    types.CoroutineType: "a coroutine",
    asyncio.Future: "an asyncio task or future",
    asyncio.AbstractEventLoop: "an event loop",
    memoryview: "a memoryview",  # cloudpickle would turn it into bytes.
}
_FUNCTION_ATTRIBUTES = (
    *("__name__", "__qualname__", "__module__", "__doc__", "__dict__"),
    *("__defaults__", "__kwdefaults__"),
)


class UnsavableError(Exception):
    def __init__(self, value: object, noun: str) -> None:
        self.value, self.noun = value, noun


def is_programs_own(module: object) -> bool:
    """Whether it comes from a file that the session wrote, and not from an installed package."""
    file = vars(module).get("__file__") if type(module) is types.ModuleType else None
    places = ("/workspace/", "/tmp/", "/home/user/")
    return isinstance(file, str) and file.startswith(places) and "-packages/" not in file


def _is_importable(value: Any) -> bool:
    try:
        found = attrgetter(value.__qualname__)(sys.modules[value.__module__])
    except (AttributeError, KeyError):
        return False
    return found is value and value.__module__ != "__main__"


def _is_imported(module: object) -> bool:
    return sys.modules.get(getattr(module, "__name__", "")) is module


def _with_setter(make: object, arguments: object, state: object, setter: object) -> object:
    """The state is set once the object exists, so it may refer back to the object."""
    return make, arguments, state, None, None, setter


# Functions and classes


def _reduce_code(code: types.CodeType) -> object:
    is_call = code.co_filename.startswith("<")
    entry = linecache.cache.get(code.co_filename, ()) if is_call else ()
    source = entry if len(entry) == 4 else None  # A shorter one has not been read yet.
    return rebuild.code, (MAGIC_NUMBER, marshal.dumps(code), source)


def _reduce_cell(cell: types.CellType) -> object:
    try:
        state = {"cell_contents": cell.cell_contents}
    except ValueError:  # It is empty.
        state = {}
    return _with_setter(rebuild.cell, (), state, rebuild.set_attributes)


def _reduce_cached_function(function: Any) -> object:
    if _is_importable(function):
        return NotImplemented
    state = {name: value for name, value in vars(function).items() if name != "__annotate__"}
    return rebuild.cached_function, (function.__wrapped__, function.cache_parameters()), state


def _reduce_new_type(kind: Any) -> object:
    if _is_importable(kind):
        return NotImplemented
    return typing.NewType, (kind.__name__, kind.__supertype__), vars(kind)


def _creation_hooks(kind: type) -> list[tuple[type, str]]:
    """Returns the session's own methods that Python calls when it makes this class."""
    metaclass: type = type(kind)
    hooks = [(base, "__init_subclass__") for base in kind.__mro__[1:]]
    hooks += product(metaclass.__mro__, ("__prepare__", "__new__", "__init__"))
    return [(at, name) for at, name in hooks if at.__module__ == "__main__" and name in vars(at)]


# Instances


def _reduce_file(file: Any) -> object:
    """cloudpickle would read an open file, which moves its offset, and make a StringIO of it."""
    for name in ("stdin", "stdout", "stderr"):
        if file is getattr(sys, name):
            return getattr, (sys, name)
    if not file.closed:
        raise UnsavableError(file, "an open file")
    return rebuild.closed_file, (getattr(file, "name", None), getattr(file, "mode", "r"))


def _reduce_lock(lock: Any) -> object:
    if repr(lock).startswith("<locked"):  # An RLock has no other way to tell.
        raise UnsavableError(lock, "a lock that is held")
    return _LOCKS[type(lock)], ()


def _reduce_weak_dict(mapping: Any) -> object:
    return type(mapping), (), None, None, iter(list(mapping.items()))


def _reduce_exception(error: BaseException) -> object:
    """pickle would call the class with `args`, which an __init__ of its own may not take."""
    return rebuild.exception, (type(error), error.args), vars(error)


def _is_constant(value: object) -> bool:
    return all(map(_is_constant, value)) if type(value) is tuple else type(value) in ATOMS


def _reduce_instance(instance: object) -> object:
    """pickle uses an instance before it has its attributes, which __getattr__ and __hash__ need.

    It looks for __setstate__ on it, and in a cycle it adds it to sets and dictionaries.
    """
    reduced: Any = instance.__reduce_ex__(PROTOCOL)
    if not isinstance(reduced, tuple) or len(reduced) != 5 or type(reduced[2]) is not dict:
        return reduced
    make, arguments, state, *items = reduced
    key = {name: value for name, value in state.items() if _is_constant(value)}
    if len(key) < len(state):
        make, arguments = rebuild.hashable, (make, arguments, key)
    return make, arguments, state, *items, rebuild.update_dict


def _reduce_weak_reference(reference: Any) -> object:
    if reference.__callback__:
        raise UnsavableError(reference, "a weak reference with a callback")
    return rebuild.weak_reference, (reference(),)


def _reduce_tool(tool: object) -> object:
    """A tool's own way is to ask the running job for it, and loading is no job."""
    return object.__new__, (type(tool),), vars(tool)


def _refuse(noun: str, value: object) -> None:
    raise UnsavableError(value, noun)


_REDUCERS: dict[Any, Reducer] = {
    types.CodeType: _reduce_code,
    types.CellType: _reduce_cell,
    type(functools.cache(len)): _reduce_cached_function,
    typing.NewType: _reduce_new_type,
    weakref.ref: _reduce_weak_reference,
    weakref.WeakKeyDictionary: _reduce_weak_dict,
    weakref.WeakValueDictionary: _reduce_weak_dict,
    Shell: lambda _: (get_shell, ()),
    **dict.fromkeys(_FILES, _reduce_file),
    **dict.fromkeys(_LOCKS, _reduce_lock),
}


def check(value: object) -> None:
    """Raises UnsavableError if the value's kind alone rules it out."""
    for kinds, noun in _NOUNS.items():
        if issubclass(type(value), kinds):
            raise UnsavableError(value, noun)
    if type(value) in _FILES:
        _reduce_file(value)


@functools.cache
def _library_objects(module_name: str) -> dict[int, tuple[str, str]]:
    """Finds objects such as os.environ and dataclasses.MISSING, of which a copy would be no use."""
    if module_name == "numpy.random":  # Newer releases say that RandomState is defined there.
        module_name = "numpy.random.mtrand"
    module = sys.modules.get(module_name)
    if module is None or module_name in ("__main__", "builtins") or is_programs_own(module):
        return {}
    return {id(value): (module_name, name) for name, value in vars(module).items()}


class Pickler(cloudpickle.CloudPickler):
    """Successive dumps make one graph. After a dump has failed, the pickler is of no more use."""

    def __init__(self, file: object, namespace: dict[str, Any], bases: set[int]) -> None:
        """`bases` comes from arrays.shared_bases()."""
        self.dispatch_table = dict(cloudpickle.CloudPickler.dispatch_table)  # A ChainMap is slow.
        super().__init__(file, PROTOCOL)
        self.memo = {id(namespace): (0, namespace)}
        self._namespace, self._bases = namespace, bases
        self._by_kind: dict[type, tuple[dict[int, tuple[str, str]], Reducer | None]] = {}

    dump = pickle.Pickler.dump  # cloudpickle's own trips over a RuntimeError with no message.

    def reducer_override(self, value: object) -> Any:
        kind = type(value)
        if kind not in self._by_kind:
            is_class = issubclass(kind, type)
            known = {} if is_class else _library_objects(str(kind.__module__))
            self._by_kind[kind] = known, self._reduce_class if is_class else self._choose(kind)
        known, reducer = self._by_kind[kind]
        if id(value) in known:
            return rebuild.module_attribute, (*known[id(value)], kind.__name__)
        return reducer(value) if reducer else NotImplemented

    def _choose(self, kind: Any) -> Reducer | None:
        if kind in _REDUCERS:
            return _REDUCERS[kind]
        if kind is types.FunctionType:
            return self._reduce_function
        if issubclass(kind, types.ModuleType):
            return self._reduce_module
        if kind is arrays.ndarray():
            return functools.partial(arrays.reduce, self._bases)
        for kinds, noun in _NOUNS.items():
            if issubclass(kind, kinds):
                return functools.partial(_refuse, noun)
        if (kind.__module__, kind.__name__) == ("tools", "_Tool"):
            return _reduce_tool
        if kind in self.dispatch_table:
            return None
        if kind.__reduce__ is BaseException.__reduce__:
            return _reduce_exception if isinstance(kind.__init__, types.FunctionType) else None
        needs_state = hasattr(kind, "__getattr__") or isinstance(kind.__hash__, types.FunctionType)
        return _reduce_instance if needs_state and not hasattr(kind, "__setstate__") else None

    def _reduce_module(self, module: types.ModuleType) -> object:
        if not _is_imported(module):
            return NotImplemented
        prefix = f"{module.__name__}."
        names = list(sys.modules) if "__path__" in vars(module) else []
        public = [name for name in names if name.startswith(prefix) and "._" not in name]
        return rebuild.module, (module.__name__, public)

    def _reduce_function(self, function: Any) -> object:
        """cloudpickle would give it globals of its own, and cells that no other function shares."""
        if _is_importable(function):
            return NotImplemented
        scope = function.__globals__
        if scope is not self._namespace:
            module = sys.modules.get(scope.get("__name__"))
            if getattr(module, "__dict__", None) is not scope:  # It was made by exec().
                return super().reducer_override(function)
            scope = module
        state = {name: getattr(function, name) for name in _FUNCTION_ATTRIBUTES}
        # From Python 3.14 annotations are evaluated on demand, and may name what does not exist.
        annotations = "__annotate__" if getattr(function, "__annotate__", 0) else "__annotations__"
        state[annotations] = getattr(function, annotations)
        arguments = (function.__code__, scope, function.__closure__)
        return _with_setter(rebuild.function, arguments, state, rebuild.set_attributes)

    def _reduce_class(self, kind: Any) -> object:
        if sys.version_info >= (3, 14) and kind.__module__ == "__main__":
            with suppress(Exception):  # cloudpickle keeps annotations only once they are evaluated.
                _ = kind.__annotations__
        reduced = super().reducer_override(kind)
        if reduced is NotImplemented or len(reduced) == 2:  # It is imported, or built in.
            return reduced
        make, arguments, class_state, _, _, set_class_state = reduced
        arguments = (make, arguments, kind.__qualname__, _creation_hooks(kind))
        if not issubclass(kind, enum.Enum):
            return _with_setter(rebuild.empty_class, arguments, class_state, set_class_state)
        # cloudpickle would drop what an enum's __init__ has given its members.
        members = {
            member.name: {name: value for name, value in vars(member).items() if name[-1] != "_"}
            for member in kind
        }
        state = (set_class_state, class_state, members)
        return _with_setter(rebuild.empty_class, arguments, state, rebuild.set_enum_state)
