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
from collections.abc import Callable, Iterable
from importlib.util import MAGIC_NUMBER
from operator import attrgetter
from typing import Any

import cloudpickle

from ..notebook import Shell, get_shell
from . import rebuild

Reducer = Callable[[Any], Any]

PROTOCOL = 5  # It passes an array's memory to the file without a copy.
# This pickle puts the session's namespace first in an unpickler's memo, as it is in a Pickler's.
# Whatever refers to the namespace, such as a function, then gets the new interpreter's.
NAMESPACE = b"c__main__\n__dict__\n" + pickle.MEMOIZE + pickle.STOP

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
    source = linecache.cache.get(code.co_filename) if is_call else None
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


def _reduce_proxy(proxy: object) -> object:
    """pickle would look for __setstate__ on the empty object, where __getattr__ often recurses."""
    reduced: Any = proxy.__reduce_ex__(PROTOCOL)
    if isinstance(reduced, tuple) and len(reduced) == 5 and type(reduced[2]) is dict:
        return *reduced, rebuild.update_dict
    return reduced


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


def _base_of(array: Any) -> Any:
    while type(array.base) is type(array):
        array = array.base
    return array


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

    def __init__(self, file: object, namespace: dict[str, Any], arrays: set[int]) -> None:
        """`arrays` comes from shared_arrays()."""
        self.dispatch_table = dict(cloudpickle.CloudPickler.dispatch_table)  # A ChainMap is slow.
        super().__init__(file, PROTOCOL)
        self.memo = {id(namespace): (0, namespace)}
        self._namespace, self._arrays = namespace, arrays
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
            return rebuild.module_attribute, (*known[id(value)], kind)
        return reducer(value) if reducer else NotImplemented

    def _choose(self, kind: Any) -> Reducer | None:
        if kind in _REDUCERS:
            return _REDUCERS[kind]
        if kind is types.FunctionType:
            return self._reduce_function
        if issubclass(kind, types.ModuleType):
            return self._reduce_module
        if self._arrays and kind is sys.modules["numpy"].ndarray:
            return self._reduce_array
        for kinds, noun in _NOUNS.items():
            if issubclass(kind, kinds):
                return functools.partial(_refuse, noun)
        if (kind.__module__, kind.__name__) == ("tools", "_Tool"):
            return _reduce_tool
        if kind in self.dispatch_table:
            return None
        if kind.__reduce__ is BaseException.__reduce__:
            return _reduce_exception if isinstance(kind.__init__, types.FunctionType) else None
        is_proxy = hasattr(kind, "__getattr__") and not hasattr(kind, "__setstate__")
        return _reduce_proxy if is_proxy else None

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
        reduced = super().reducer_override(kind)
        if reduced is NotImplemented or not issubclass(kind, enum.Enum):
            return reduced
        # cloudpickle would drop what an enum's __init__ has given its members.
        make, arguments, class_state, _, _, set_class_state = reduced
        members = {
            member.name: {name: value for name, value in vars(member).items() if name[-1] != "_"}
            for member in kind
        }
        state = (set_class_state, class_state, members)
        return _with_setter(make, arguments, state, rebuild.set_enum_state)

    def _reduce_array(self, array: Any) -> object:
        base = _base_of(array)
        if base is array or id(base) not in self._arrays or not array.size:
            return NotImplemented
        offset = array.__array_interface__["data"][0] - base.__array_interface__["data"][0]
        layout = {"shape": array.shape, "strides": array.strides, "dtype": array.dtype}
        return rebuild.array_view, (base, layout | {"offset": offset}, array.flags.writeable)


def shared_arrays(values: Iterable[Any]) -> set[int]:
    """Returns the ids of the arrays whose views are to stay views.

    Those are only the ones behind a variable that can be written to. pandas counts on its own views
    becoming copies, since it forgets in a pickle which frames it has yet to copy on a write.
    """
    kind = getattr(sys.modules.get("numpy"), "ndarray", None)
    bases = [_base_of(one) for one in values if type(one) is kind and one.flags.writeable]
    return {id(base) for base in bases if base.flags.forc and not base.dtype.hasobject}
