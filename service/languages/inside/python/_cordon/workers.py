"""Lets the workers of `multiprocessing` run what a session's calls have defined.

A forked worker has it all. Any other expects to import the main script again, and a session has no
script.
"""

import os
import sys
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any

# A worker runs this as it reads its preparation data. It may have no cloudpickle of its own.
_DEFINE = """
import sys
sys.path[:] = [*path, cloudpickle_directory]
import cloudpickle
sys.path.pop()
vars(sys.modules["__main__"]).update(cloudpickle.loads(pickled))
"""


def fork_by_default(context: ModuleType) -> None:
    """Python 3.14 has made "forkserver" the default, under which workers see fewer variables."""
    context._default_context._default_context = context._concrete_contexts["fork"]


def send_definitions(spawn: ModuleType) -> None:
    """Serves a program that asks for "forkserver" or "spawn" by name."""
    prepare = spawn.get_preparation_data

    def get_preparation_data(name: str) -> dict[str, object]:
        data: dict[str, Any] = prepare(name)
        if not data.keys() & {"init_main_from_name", "init_main_from_path"}:  # as under %run
            data["definitions"] = _Definitions(data["sys_path"])
        return data

    vars(spawn)["get_preparation_data"] = get_preparation_data


class _Definitions:
    """The session's functions and classes, with the variables that they use."""

    def __init__(self, path: list[str]) -> None:
        self._path = path

    def __reduce__(self) -> tuple[object, ...]:
        import cloudpickle

        definitions = {}
        for name, value in list(vars(sys.modules["__main__"]).items()):
            if isinstance(value, FunctionType | type) and value.__module__ == "__main__":
                with suppress(Exception):  # One that cannot be sent must not cost the others.
                    cloudpickle.dumps(value)
                    definitions[name] = value
        variables = {
            "path": self._path,
            "cloudpickle_directory": os.path.dirname(cloudpickle.__path__[0]),
            "pickled": cloudpickle.dumps(definitions),
        }
        return exec, (_DEFINE, variables)
