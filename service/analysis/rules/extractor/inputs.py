"""The standard input, arguments, variables and data files, for the close reading."""

import ast
import json
from dataclasses import replace
from typing import Any, NoReturn

from certainty import NONE, is_sure, unsure
from conditions import is_exact
from decoders import MAX_ITEMS
from expressions import ENVIRONMENTS, named
from facts import Facts
from folding import Folder
from mocks import Mocks
from modules import Context
from values import (
    HOLE,
    PATH,
    UNKNOWN,
    Arguments,
    NotConstant,
    Region,
    Scope,
    Value,
    list_of,
    text_of,
    to_plain,
)
from walker import Located

STREAMS = ("sys.stdin", "sys.stdin.buffer", "sys.__stdin__", "fileinput.input()")
# The sandbox or Python may set these.
PRESET = (
    *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "LANG", "LC_", "TZ", "TMPDIR", "PWD"),
    *(
        "HOST",
        "PYTHON",
        "PYTEST",
        "OMP_",
        "OPENBLAS_",
        "MKL_",
        "GO",
        "NODE",
        "MPL",
        "CORDON",
        "HTTP",
    ),
    *("http", "NO_PROXY", "PIP_", "NPM_", "XDG_", "VIRTUAL_ENV", "SSL_", "REQUESTS_", "MALLOC"),
)
OPTION_SETTINGS = ("action", "nargs", "const", "default", "dest", "required")


def value_of(data: object, origins: int = 0) -> Value:
    """Takes what JSON or argparse gives."""
    if isinstance(data, dict):
        return Value({key: value_of(item, origins) for key, item in data.items()}, origins)
    if isinstance(data, list) and len(data) <= MAX_ITEMS:
        return Value([value_of(item, origins) for item in data], origins)
    if isinstance(data, Value):
        return data
    return (
        Value(data, origins) if isinstance(data, str | int) else NONE if data is None else UNKNOWN
    )


def lines_of(text: str) -> Value:
    lines = text.splitlines(keepends=True)
    return list_of([*map(Value, lines)]) if len(lines) <= MAX_ITEMS else UNKNOWN


class Inputs(Mocks):
    def __init__(self, facts: Facts, folder: Folder, context: Context) -> None:
        super().__init__(facts, folder, context)
        self.input: str | None = context.get("stdin")
        self.input_region: Region | None = None
        self.input_is_unsure = False
        pairs = (pair.partition("=") for pair in context["env"])
        self.variables = {name: Value(value) for name, _, value in pairs}
        self.knows_variables: bool = context["own_env"]
        self.command_line = UNKNOWN
        if "args" in context:
            self.command_line = list_of([*map(Value, ["main.py", *context["args"]])])
        self.open_files: dict[int | None, str] = {}  # Each content, by the fact that opened it.
        self.files_are_unsure = False  # The code may have changed them.
        self.options: list[Arguments] | None = []  # What was given to argparse's add_argument().
        self.folder.earn(len(self.input or ""))

    def take_input(self, is_line: bool) -> Value:
        self.facts.reads_inputs = True
        if self.input is None or self.is_stopped:
            return UNKNOWN
        start = self.input_position
        end = (self.input.find("\n", start) + 1 if is_line else 0) or len(self.input)
        if start == end and not self.knows_input():
            return UNKNOWN
        if not self.input:
            self.facts.note("<no input>")
        self.input_position = end
        # After a read that may not have happened, it is not sure what comes next.
        self.input_is_unsure |= bool(self.input_region and self.input_region.has_ended)
        self.input_region = self.region
        self.unsure_uses += self.input_is_unsure or (self.open_loops > 0 and end < len(self.input))
        return Value(self.input[start:end])

    def read(self, stream: Value, method: str) -> Value | None:
        """Returns None if the stream is not one whose content is known."""
        if stream.name in STREAMS:
            content = self.take_input(is_line=method == "readline")
        elif stream.result in self.open_files:
            text = self.open_files[stream.result]
            content = Value(text.partition("\n")[0] + "\n" if method == "readline" else text)
            self.open_files.pop(stream.result)
        else:
            return None
        if not isinstance(content.data, str):
            return content
        if stream.name.endswith("buffer"):
            return UNKNOWN if method == "readlines" else Value(content.data.encode())
        return lines_of(content.data) if method == "readlines" else content

    def iterated(self, node: ast.expr) -> Value:
        source = super().iterated(node)
        return self.read(source, "readlines") or source

    def loaded(self, node: Located, value: Value) -> Value:
        if value.name == "sys.argv":
            self.facts.reads_inputs = True
            return self.command_line
        return super().loaded(node, value)

    def assign_attribute(self, owner: Value, name: str, value: Value) -> None:
        if owner.name == "sys" and name == "argv":
            self.command_line = unsure(value)
        elif owner.name == "sys" and name == "stdin":
            self.input = None
        else:
            super().assign_attribute(owner, name, value)

    def variable(self, node: Located, name: Value, default: Value) -> Value:
        """The rules hear of each variable that is read, so that they can hide a secret one."""
        fact = self.add_fact(node, named("os.getenv"), Arguments([name]))
        self.facts.reads_inputs = True
        key = text_of(name)
        value = self.variables.get(key)
        if not value and self.knows_variables and HOLE not in key and not key.startswith(PRESET):
            value = default
        if not value:
            return Value("~") if key == "HOME" else Value(None, 1 << fact, result=fact)
        return replace(value, origins=value.origins | 1 << fact)

    def item(self, node: ast.expr, owner: Value, key: Value) -> Value:
        if owner.name in ENVIRONMENTS and is_exact(key):
            return self.variable(node, key, UNKNOWN)
        return super().item(node, owner, key)

    def assign_item(self, target: ast.Subscript, value: Value) -> None:
        if self.visit(target.value).name not in ENVIRONMENTS:
            super().assign_item(target, value)
        elif not self.is_stopped:
            name = self.visit(target.slice)
            self.variables[text_of(name)] = unsure(value)
            self.knows_variables &= is_exact(name)
            self.add_fact(target, named("os.putenv"), Arguments([name, value]))

    def on_compare(self, node: ast.Compare) -> Value:
        match node:
            case ast.Compare(
                ast.Constant(str(name)),
                [ast.In() | ast.NotIn() as op],
                [ast.Attribute(ast.Name("os"), "environ")],
            ):
                value = self.variable(node, Value(name), NONE)
                self.unsure_uses += not is_sure(value)
                if value.data is not None or value.name == NONE.name:
                    return Value((value.data is not None) == isinstance(op, ast.In))
        return super().on_compare(node)

    def reflect(self, node: Located, callee: Value, arguments: Arguments) -> Value | None:
        name = callee.name
        if name in ("os.getenv", "os.environ.get") and is_exact(arguments.at(0)):
            given = [*arguments.all()[1:], NONE]
            return self.variable(node, arguments.at(0), given[0])
        touches = name.startswith(("os.environ.", "os.putenv", "dotenv.")) or "patch.dict" in name
        if touches and not name.endswith((".copy", ".items", ".keys", ".get")):
            self.knows_variables = False
            self.variables = {key: unsure(value) for key, value in self.variables.items()}
            self.folder.spend(len(self.variables) * 64)
        return super().reflect(node, callee, arguments)

    def content_of(self, path: Value) -> str | None:
        return self.files.get(text_of(self.absolute(path)).removeprefix("/workspace/"))

    def open(self, node: Located, callee: Value, arguments: Arguments) -> Value:
        is_method = callee.name != "open"
        path = (callee.receiver or UNKNOWN) if is_method else arguments.at(0)
        if path.data in (0, "/dev/stdin"):
            return named("sys.stdin")
        mode = arguments.keywords.get("mode", arguments.at(0 if is_method else 1))
        content = self.content_of(path)
        file = super().call_library(node, callee, arguments)
        if mode is not UNKNOWN and mode.data not in ("r", "rt"):
            self.files_are_unsure |= mode.data != "rb"
        elif content is not None:
            self.unsure_uses += self.files_are_unsure
            self.open_files[file.result] = content
        return file

    def call_library(self, node: Located, callee: Value, arguments: Arguments) -> Value:
        name, receiver, first = callee.name, callee.receiver or UNKNOWN, arguments.at(0)
        method = name.rpartition(".")[2]
        result = None
        if name in ("input", "getpass.getpass"):
            result = self.answer()
        elif name in ("open", f"{PATH}.open"):
            return self.open(node, callee, arguments)
        elif name == "os.read" and first.data == 0:
            result = self.read(named("sys.stdin.buffer"), "read")
            self.input_is_unsure = True
        elif method in ("read", "readline", "readlines"):
            self.input_is_unsure |= bool(arguments.all())
            result = self.read(receiver, method)
        elif name in ("list", "next"):
            result = self.read(first, "readlines" if name == "list" else "readline")
        elif name == f"{PATH}.read_text" and (content := self.content_of(receiver)) is not None:
            self.unsure_uses += self.files_are_unsure
            result = Value(content)
        elif name in ("json.load", "json.loads"):
            result = self.parse_json(first if name == "json.loads" else self.read(first, "read"))
        elif name.startswith("argparse.ArgumentParser()"):
            result = self.follow_argparse(method, arguments)
        elif method.startswith(("write_", "system", "run", "copy", "move", "rename")):
            self.files_are_unsure = True
        if result is None or result is UNKNOWN:
            return super().call_library(node, callee, arguments)
        if not is_sure(receiver) or not is_sure(first):
            self.unsure_uses += name not in ("input", "getpass.getpass")
        # The call is still a fact, since what it returns may be tainted.
        origins = super().call_library(node, callee, arguments).origins
        return replace(result, origins=result.origins | origins)

    def answer(self) -> Value:
        """With no input left, input() raises. The code after it is judged all the same, as if the
        answer were empty, since it would run for a caller who only pressed Enter."""
        line = self.take_input(is_line=True)
        self.missed_reads += line.data == ""
        return Value(line.data.removesuffix("\n")) if isinstance(line.data, str) else line

    def parse_json(self, text: Value | None) -> Value | None:
        if not text or not isinstance(text.data, str | bytes):
            return None
        self.folder.spend(len(text.data) * 16)
        try:
            return value_of(json.loads(text.data), text.origins)
        except ValueError:
            return None

    def follow_argparse(self, method: str, arguments: Arguments) -> Value | None:
        if method == "add_argument" and self.options is not None and len(self.options) < 100:
            self.options.append(arguments)
        elif method == "parse_args" and self.options is not None:
            self.facts.reads_inputs = True
            words = arguments.at(0)
            if words is UNKNOWN or words.name == NONE.name:
                line = self.command_line.data
                words = list_of(line[1:]) if isinstance(line, list) else UNKNOWN
                self.unsure_uses += not is_sure(self.command_line) or id(line) in self.changed
            return parse_options(self.options, words)
        elif not method.startswith(("print_", "error", "add_mutually", "add_argument_group")):
            self.options = None
        return None


def parse_options(options: list[Arguments], words: Value) -> Value | None:
    """Lets argparse itself work out the options, from their settings that are only data."""
    import argparse  # few programs need it

    parser = argparse.ArgumentParser(add_help=False)
    converted = []
    try:
        for option in options:
            settings: dict[str, Any] = {
                name: value if name in ("default", "const") else to_plain(value)
                for name, value in option.keywords.items()
                if name in OPTION_SETTINGS
            }
            action = parser.add_argument(*map(text_of, option.positional), **settings)
            if option.keywords.get("type", named("str")).name not in ("str", "pathlib.Path"):
                converted.append(action.dest)
        given = to_plain(words)
        if not isinstance(given, list) or len(given) > 100:
            return None
        parser.error = fail  # type: ignore[method-assign]
        found = vars(parser.parse_args(given))
    except (NotConstant, ValueError, TypeError, AttributeError, argparse.ArgumentError):
        return None
    members = {name: value_of(value) for name, value in found.items()}
    return Value(Scope(None, members | {name: unsure(members[name]) for name in converted}))


def fail(message: str) -> NoReturn:
    raise ValueError(message)
