"""What tests replace, for the close reading. A mock counts only while it is in place."""

import ast
from dataclasses import dataclass

from branches import REFUSALS
from certainty import ANY_JUMP, Jump, is_sure
from facts import Facts
from folding import Folder
from functions import Functions
from modules import Context
from values import HOLE, PATH, UNKNOWN, Arguments, Function, Region, Scope, Value, text_of
from walker import Located

PATCHERS = ("mock.patch", "mock.patch.object")
EXPECTATIONS = ("pytest.raises", ".assertRaises", ".assertRaisesRegex")
SET_UP = ("setUpClass", "setup_class", "setUp", "setup_method")
REPLACEMENT_KEYWORDS = ("new", "side_effect", "wraps")


@dataclass(slots=True, eq=False)
class Patch:
    target: str | Function  # A library's qualified name, or a function of the program's.
    replacement: Value
    # Whether it replaces the program's own name for the target, and not a member of its module.
    is_by_name: bool = False
    region: Region | None = None


class Mocks(Functions):
    def __init__(self, facts: Facts, folder: Folder, context: Context) -> None:
        super().__init__(facts, folder, context)
        self.patches: list[Patch] = []  # These are in place.
        self.decorated: dict[Function, list[Patch]] = {}
        self.fixtures: dict[str, Function] = {}
        self.automatic_fixtures: list[Function] = []
        self.test_cases: set[Scope] = set()
        self.is_in_fixture = self.has_yielded = False

    def make_patch(self, arguments: Arguments) -> Patch:
        """The target is given either whole, or as an object and the name of its member."""
        first = arguments.at(0)
        is_whole = isinstance(first.data, str)
        given = [arguments.keywords.get(keyword) for keyword in REPLACEMENT_KEYWORDS]
        replacement = next(filter(None, given), arguments.at(1 if is_whole else 2))
        root, *members = text_of(first).split(".") if is_whole else ["", text_of(arguments.at(1))]
        if is_whole:
            is_main = root == "__main__"
            first = Value(self.scope.owner("")) if is_main else self.import_module(root, whole=True)
        is_by_name = isinstance(first.data, Scope) and len(members) == 1
        for member in members[:8]:
            first = self.attribute(first, member)
        target = first.data if isinstance(first.data, Function) else first.name
        if not target or (isinstance(target, str) and target.startswith("?")):
            self.doubt()  # It may replace a value that a guard depends on.
        return Patch(target, replacement, is_by_name)

    def start(self, patch: Patch) -> None:
        if not self.is_stopped:
            patch.region = self.region
            self.folder.spend(len(self.patches) * 1024)
            self.patches = [*self.patches, patch]

    def find_patch(self, node: Located, callee: Value) -> Patch | None:
        # A name that was bound before the patch still holds the real function.
        function = node.func if isinstance(node, ast.Call) else None
        is_member = isinstance(function, ast.Attribute) and callee.name.endswith(function.attr)
        for patch in reversed(self.patches):
            if patch.region and patch.region.has_ended:
                continue
            if patch.target is callee.data:
                return patch
            if (is_member or patch.is_by_name) and (
                callee.name == patch.target or callee.name.startswith(f"{patch.target}.")
            ):
                return patch
        return None

    def call(self, node: Located, callee: Value, arguments: Arguments) -> Value:
        patch = self.find_patch(node, callee)
        if not patch:
            return super().call(node, callee, arguments)
        with self.stretch(False):
            super().call(node, callee, arguments)
        # The replacement runs instead, and may be the real function.
        outer, self.patches = self.patches, []
        with self.stretch(None, ANY_JUMP):
            super().call(node, patch.replacement, arguments)
        self.patches = outer
        return UNKNOWN

    def call_library(self, node: Located, callee: Value, arguments: Arguments) -> Value:
        name, receiver = callee.name, callee.receiver or UNKNOWN
        if name.endswith(PATCHERS):
            return Value(self.make_patch(arguments), name="mock.patch()")
        if name.startswith(("monkeypatch.setattr", "mocker.patch")):
            self.start(self.make_patch(arguments))
            return UNKNOWN
        if name in ("monkeypatch.undo", "mocker.stopall") or name.endswith("patch.stopall"):
            self.patches = []
        elif isinstance(receiver.data, Patch):
            if name.endswith((".start", ".__enter__")) and is_sure(receiver):
                self.start(receiver.data)
            elif not self.is_stopped:
                self.patches = [patch for patch in self.patches if patch is not receiver.data]
            return UNKNOWN
        elif name.endswith(".enter_context") and isinstance(patch := arguments.at(0).data, Patch):
            self.start(patch)
        elif name.endswith(("mock.Mock", "mock.MagicMock")):
            given = [arguments.keywords.get(keyword) for keyword in REPLACEMENT_KEYWORDS]
            return next(filter(None, given), UNKNOWN)
        elif name.endswith(EXPECTATIONS):
            return self.expect_error(node, name, arguments)
        return super().call_library(node, callee, arguments)

    def expect_error(self, node: Located, name: str, arguments: Arguments) -> Value:
        first = arguments.at(0)
        errors = first.data if isinstance(first.data, list) else [first]
        is_refusal = any(error.name.rpartition(".")[2] in REFUSALS for error in errors)
        if rest := arguments.positional[2 if name.endswith("Regex") else 1 :]:
            with self.stretch(None, ANY_JUMP), self.serving("probe" if is_refusal else ""):
                self.call(node, rest[0], Arguments(rest[1:], arguments.keywords))
        return Value(name="<expects refusal>" if is_refusal else "<expects error>")

    def assign_attribute(self, owner: Value, name: str, value: Value) -> None:
        if name in REPLACEMENT_KEYWORDS and (value.name or isinstance(value.data, Function)):
            for patch in self.patches:
                patch.replacement = value
        elif owner.name and owner.data is None and not owner.name.endswith(")"):
            self.start(Patch(f"{owner.name}.{name}", value))
            return
        super().assign_attribute(owner, name, value)

    def enter(self, manager: Value) -> str:
        if isinstance(manager.data, Patch) and is_sure(manager):
            self.start(manager.data)
        return super().enter(manager)

    def on_with(self, node: ast.With | ast.AsyncWith) -> None:
        outer = self.patches
        super().on_with(node)
        if not self.has_yielded:  # A fixture's block lasts until its test has ended.
            self.patches = [patch for patch in self.patches if patch in outer]

    on_async_with = on_with

    def on_yield(self, node: ast.Return | ast.Yield | ast.YieldFrom) -> None:
        self.has_yielded |= self.is_in_fixture
        self.on_return(node)
        if self.is_in_fixture:
            self.jump(Jump.RETURN)

    def is_lazy(self, node: ast.AST) -> bool:
        return not self.is_in_fixture and super().is_lazy(node)

    def decorate(self, node: Located, decorator: Value, function: Value) -> Value:
        if not isinstance(function.data, Function):
            return function
        if isinstance(decorator.data, Patch):
            self.decorated.setdefault(function.data, []).append(decorator.data)
        elif decorator.name.startswith("pytest.fixture"):
            self.fixtures[getattr(node, "name", "")] = function.data
            if "autouse=True" in "".join(map(ast.unparse, getattr(node, "decorator_list", []))):
                self.automatic_fixtures.append(function.data)
        elif not decorator.name.startswith(("pytest.mark", "unittest.")):
            return super().decorate(node, decorator, function)
        return function

    def on_class_def(self, node: ast.ClassDef) -> None:
        super().on_class_def(node)
        members = self.scope.variables.get(node.name, UNKNOWN).data
        if isinstance(members, Scope) and any(name[:4] == "test" for name in members.variables):
            self.test_cases.add(members)
        for decorator in map(self.visit, node.decorator_list):
            if isinstance(decorator.data, Patch) and isinstance(members, Scope):
                for name, member in members.variables.items():
                    if name.startswith("test"):
                        self.decorate(node, decorator, member)

    def invoke(self, function: Function, arguments: Arguments, use_defaults: bool = True) -> Value:
        if function not in self.decorated:
            return super().invoke(function, arguments, use_defaults)
        outer = self.patches
        for patch in self.decorated[function]:
            self.start(patch)
        result = super().invoke(function, arguments, use_defaults=False)
        self.patches = outer
        return result

    def fixtures_for(self, function: Function) -> Arguments:
        given = {}
        for parameter in function.node.args.args:
            name = parameter.arg
            if name in self.fixtures and self.fixtures[name].node not in self.active:
                given[name] = self.set_up(self.fixtures[name])
            elif name in ("monkeypatch", "mocker"):
                given[name] = Value(name=name)
            elif name == "tmp_path":
                given[name] = Value(f"/tmp/pytest{HOLE}", name=PATH)
        return Arguments([], given)

    def set_up(self, fixture: Function) -> Value:
        self.active[fixture.node] = -1
        arguments = self.fixtures_for(fixture)
        del self.active[fixture.node]
        self.is_in_fixture = True
        result = self.invoke(fixture, arguments, use_defaults=False)
        self.is_in_fixture = self.has_yielded = False
        return result

    def follow_test(self, function: Function) -> None:
        outer = self.patches
        for fixture in self.automatic_fixtures:
            self.set_up(fixture)
        members = function.instance.data
        for name in SET_UP if isinstance(members, Scope) else ():
            if isinstance(members, Scope) and isinstance(
                method := (members.find(name) or UNKNOWN).data, Function
            ):
                self.invoke(method, Arguments([]))
        self.invoke(function, self.fixtures_for(function), use_defaults=False)
        self.patches = outer

    def follow_deferred(self, function: Function) -> None:
        """By the time it runs, a patch may be gone."""
        outer, self.patches = self.patches, []
        super().follow_deferred(function)
        self.patches = outer

    def may_be_called(self, function: Function) -> bool:
        # A test case's helpers are called only by its tests, which are followed.
        members = function.instance.data
        name = getattr(function.node, "name", "")
        if members in self.test_cases and not name.startswith(("tear", "__", "run")):
            return False
        return super().may_be_called(function)
