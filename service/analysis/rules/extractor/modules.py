"""Imports of the request's own files, which are followed where they are imported."""

import ast
import posixpath
import sys
from typing import Any

from facts import Facts
from folding import Folder
from statements import Statements
from values import HOLE, UNKNOWN, Arguments, Scope, Value
from walker import Located

# What the service knows beside the source: see python.c.
Context = dict[str, Any]

# These libraries find files for themselves, and run or build them.
RUNNERS = (
    *("pytest.main", "pytest.console_main", "unittest.main", "unittest.TestLoader", "nose"),
    *("unittest.defaultTestLoader", "importlib.util", "importlib.machinery", "imp.", "pkgutil"),
    *("runpy", "doctest", "setuptools", "pickle.load", "pydoc", "uvicorn", "django", "code."),
)


class Modules(Statements):
    def __init__(self, facts: Facts, folder: Folder, context: Context) -> None:
        super().__init__(facts, folder)
        self.context = context
        self.files: dict[str, str | None] = context["files"]
        self.modules: dict[str, Value] = {}
        # An input file of a library's name may or may not hide it, so both are judged.
        self.libraries = {name.partition(".")[0] for name in facts.watched.modules}
        self.libraries |= sys.stdlib_module_names
        # A module may be found in any directory, since the code can add that to its path.
        self.paths: dict[str, list[str]] = {}
        for path in self.files:
            if path.endswith(".py"):
                self.add_module(path)

    def add_module(self, path: str) -> None:
        parts = path.removesuffix(".py").removesuffix("/__init__").split("/")
        if parts[0] in self.libraries:
            self.facts.note("<may run>", path)
        for start in range(max(len(parts) - 8, 0), len(parts)):
            self.paths.setdefault(".".join(parts[start:]), []).append(path)
            for end in range(start + 1, len(parts)):
                self.paths.setdefault(".".join(parts[start:end]), [])

    def import_module(self, name: str, whole: bool) -> Value:
        parts = name.split(".")
        if HOLE in name:
            self.facts.note("<may run>", "*")
        if parts[0] in self.libraries or parts[0] not in self.paths:
            for path in self.paths.get(name, []):
                self.facts.note("<may run>", path)
            return super().import_module(name, whole)
        top = module = self.load(parts[0])
        for end, part in enumerate(parts[1:], 2):
            package, module = module, self.load(".".join(parts[:end]))
            if isinstance(package.data, Scope):
                package.data.variables.setdefault(part, module)
        return module if whole else top

    def load(self, name: str) -> Value:
        paths = self.paths.get(name, [])
        if len(paths) != 1:
            for path in paths:
                self.facts.note("<may run>", path)
            return UNKNOWN if paths else self.modules.setdefault(name, Value(Scope()))
        if paths[0] not in self.modules:
            self.follow_import(paths[0], name)
        return self.modules[paths[0]]

    def follow_import(self, path: str, name: str) -> None:
        text = self.files[path]
        self.modules[path] = UNKNOWN
        try:
            if text is None:
                raise ValueError(path)
            tree = ast.parse(text.encode())
        except (SyntaxError, ValueError):
            self.facts.note("<may run>", path)
            return
        self.folder.earn(len(text))
        self.facts.note("<imported>", path)
        outer = self.scope, self.facts.file, self.fixed_line
        self.scope, self.facts.file, self.fixed_line = Scope(), path, 0
        self.scope.variables["__name__"] = Value(name)
        self.modules[path] = Value(self.scope)
        self.visit_all(tree.body)
        self.scope, self.facts.file, self.fixed_line = outer

    def on_import_from(self, node: ast.ImportFrom) -> None:
        name = node.module or ""
        if node.level:
            package = posixpath.dirname(self.facts.file or self.context["path"]).split("/")
            name = ".".join(filter(None, [*package[: len(package) + 1 - node.level], name]))
        module = self.import_module(name, whole=True) if name else UNKNOWN
        if module.name:
            super().on_import_from(node)
            return
        members = module.data.variables if isinstance(module.data, Scope) else {}
        for alias in node.names:
            if alias.name == "*":
                self.folder.spend(len(members) * 8)
                for member, value in list(members.items()):
                    if not member.startswith("__"):
                        self.set_variable(member, value)
                continue
            inner = f"{name}.{alias.name}".lstrip(".")
            is_module = alias.name not in members and inner in self.paths
            value = self.load(inner) if is_module else members.get(alias.name, UNKNOWN)
            self.set_variable(alias.asname or alias.name, value)

    def call_library(self, node: Located, callee: Value, arguments: Arguments) -> Value:
        # With no arguments, unittest.main() runs only the tests of the source itself.
        if callee.name.startswith(RUNNERS) and (callee.name != "unittest.main" or arguments.all()):
            self.facts.note("<may run>", "*.py")
        return super().call_library(node, callee, arguments)
