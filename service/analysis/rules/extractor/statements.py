"""Statements. Every branch is followed."""

import ast
import math

from calls import MAX_GROWN_SIZE
from expressions import ENDLESS_SOURCE, named
from folding import any_item, items_of
from loops import drops_result, growth, sole_statement
from magics import Magics
from values import HOLE, UNKNOWN, Arguments, Function, Scope, Value, derived, one_of, origins_of

Loop = ast.While | ast.For | ast.AsyncFor

ENDLESS_COUNT = 100_000
# Each bare fork() doubles the processes, so a short loop of them is as bad as an endless one.
ENDLESS_DOUBLINGS = 16
# A loop that adds smaller blocks is more likely a bug, which the memory limit explains better.
HOARDED_BLOCK_SIZE = 1_000_000
MATCHERS = {"endswith", "startswith", "match", "search", "fnmatch"}


class Statements(Magics):
    def follow_module(self, tree: ast.Module) -> None:
        self.visit_all(tree.body)
        self.follow_uncalled(0)

    def on_expr(self, node: ast.Expr) -> Value:
        return self.visit(node.value)

    def on_import(self, node: ast.Import) -> None:
        for alias in node.names:
            module = self.import_module(alias.name, whole=bool(alias.asname))
            self.set_variable(alias.asname or alias.name.partition(".")[0], module)

    def on_import_from(self, node: ast.ImportFrom) -> None:
        module = named("." * node.level + (node.module or ""))
        for alias in node.names:
            if alias.name != "*":
                self.set_variable(alias.asname or alias.name, self.attribute(module, alias.name))
            elif module.name in self.facts.watched.modules and module.name not in self.star_modules:
                self.star_modules.append(module.name)

    def on_global(self, node: ast.Global | ast.Nonlocal) -> None:
        self.scope.shared.update(node.names)

    on_nonlocal = on_global

    def set_variable(self, name: str, value: Value) -> None:
        scope = self.scope.owner(name) if name in self.scope.shared else self.scope
        scope.variables[name] = value
        if self.folder.has_wildcards:
            scope.wildcards.add(name)

    def assign(self, target: ast.expr, value: Value) -> None:
        if isinstance(target, ast.Name):
            self.set_variable(target.id, value)
        elif isinstance(target, ast.Tuple | ast.List):
            items = items_of(value)
            if items is None or len(items) != len(target.elts):
                items = [derived(value.origins)] * len(target.elts)
            for element, item in zip(target.elts, items, strict=True):
                self.assign(element, item)
        elif isinstance(target, ast.Starred):
            self.assign(target.value, derived(value.origins))
        elif isinstance(target, ast.Attribute):
            owner = self.visit(target.value)
            if isinstance(owner.data, Scope):
                owner.data.variables[target.attr] = value
        elif isinstance(target, ast.Subscript):
            self.assign_item(target, value)

    def assign_item(self, target: ast.Subscript, value: Value) -> None:
        owner, key = self.visit(target.value), self.visit(target.slice)
        origins = owner.origins | key.origins | value.origins
        members = owner.data if isinstance(key.data, str | int) else None
        if isinstance(members, dict) and len(members) < MAX_GROWN_SIZE:
            self.folder.spend(len(members))
            self.replace(target.value, Value(members | {key.data: value}, origins))
        else:
            self.replace(target.value, Value(None, origins, owner.name))

    def on_assign(self, node: ast.Assign) -> None:
        value = self.visit(node.value)
        is_none = isinstance(node.value, ast.Constant) and node.value.value is None
        for target in node.targets:
            # None is put in place of a module that could not be imported, which changes nothing.
            old = self.scope.variables.get(target.id) if isinstance(target, ast.Name) else None
            if not (is_none and old and old.name):
                self.assign(target, value)

    def on_ann_assign(self, node: ast.AnnAssign) -> None:
        self.visit(node.annotation)
        if node.value:
            self.assign(node.target, self.visit(node.value))

    def on_aug_assign(self, node: ast.AugAssign) -> None:
        value = self.folder.binary(node.op, self.visit(node.target), self.visit(node.value))
        self.assign(node.target, value)

    def on_function_def(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> Value:
        spec = node.args
        parameters = (*spec.posonlyargs, *spec.args, *spec.kwonlyargs, spec.vararg, spec.kwarg)
        annotations = [parameter.annotation for parameter in parameters if parameter]
        for expression in (*node.decorator_list, *annotations, node.returns):
            if expression:
                self.visit(expression)
        self.set_variable(node.name, Value(self.define(node)))
        return UNKNOWN

    on_async_function_def = on_function_def

    def on_class_def(self, node: ast.ClassDef) -> None:
        for expression in (*node.decorator_list, *node.keywords):
            self.visit(expression)
        bases = [self.visit(base).data for base in node.bases]
        outer, self.scope = self.scope, Scope(self.scope)
        self.visit_all(node.body)
        members, self.scope = self.scope.variables, outer

        parent = next((base for base in bases if isinstance(base, Scope)), None)
        instance = Value(Scope(parent, members))
        for member in members.values():
            if isinstance(method := member.data, Function):
                method.scope, method.instance = outer, instance
                method.takes_self = not is_static(method)
        self.set_variable(node.name, instance)

    def on_return(self, node: ast.Return | ast.Yield | ast.YieldFrom) -> None:
        """A function that can return several values returns none of them for certain."""
        self.exits += 1
        value = self.visit(node.value) if node.value else UNKNOWN
        if self.returned is UNKNOWN and isinstance(node, ast.Return):
            self.returned = value
        elif value is not UNKNOWN:
            self.returned = Value(None, origins_of([self.returned, value]), value.name)

    on_yield = on_yield_from = on_return

    def on_raise(self, node: ast.Raise | ast.Break) -> None:
        self.exits += 1
        self.visit_children(node)

    on_break = on_raise

    def on_if(self, node: ast.If) -> None:
        self.branches += 1
        self.visit(node.test)
        self.narrow_wildcards(node.test)
        self.visit_all(node.body)
        if node.orelse:
            self.follow_else(node)

    def follow_else(self, node: ast.If) -> None:
        """A variable that both branches set keeps both values."""
        variables = self.scope.variables
        first = {name: variables[name] for name in assigned_names(node.body) if name in variables}
        self.visit_all(node.orelse)
        for name, value in first.items():
            if variables[name] is not value:
                variables[name] = one_of(value, variables[name])

    def narrow_wildcards(self, test: ast.expr) -> None:
        """After a filter, a wildcard matches only some of a directory's entries."""
        scope = self.scope
        if not scope.wildcards or not selects_by_name(test, scope):
            return
        while scope.wildcards:
            value = scope.variables.get(name := scope.wildcards.pop(), UNKNOWN)
            if isinstance(value.data, str) and value.data.endswith("*"):
                narrowed = value.data.rstrip("*") + HOLE
                scope.variables[name] = Value(narrowed, value.origins, value.name)

    def on_with(self, node: ast.With | ast.AsyncWith) -> None:
        self.waits += 1  # Leaving the block may wait for a process.
        for item in node.items:
            value = self.visit(item.context_expr)
            if item.optional_vars:
                self.assign(item.optional_vars, value)
        self.visit_all(node.body)

    on_async_with = on_with

    def on_while(self, node: ast.While) -> None:
        condition = self.visit(node.test)
        always = isinstance(node.test, ast.Constant) and bool(condition.data)
        self.branches += not always
        self.follow_loop(node, UNKNOWN, ENDLESS_COUNT if always else 0)

    def on_for(self, node: ast.For | ast.AsyncFor) -> None:
        source = self.iterated(node.iter)
        rounds = ENDLESS_COUNT if source.name == ENDLESS_SOURCE else 0
        if source.name == "range()" and isinstance(node.iter, ast.Call) and node.iter.args:
            bounds = [self.visit(bound).data for bound in node.iter.args]
            rounds = bounds[0] if len(bounds) == 1 and isinstance(bounds[0], int) else 0
        self.branches += not rounds
        self.follow_loop(node, source, rounds)

    on_async_for = on_for

    def follow_rounds(self, node: Loop, source: Value) -> None:
        for position, item in enumerate(items_of(source) or [any_item(source)]):
            if position and not self.may_enter(node):
                break
            with self.entering(node):
                if not isinstance(node, ast.While):
                    self.assign(node.target, item)
                self.visit_all(node.body)

    def follow_loop_else(self, node: Loop) -> None:
        self.visit_all(node.orelse)

    def hoards(self, node: ast.stmt) -> bool:
        """Whether it adds a large block to a container that has no bound of its own."""
        name, factors = growth(node)
        holder = self.scope.find(name) or UNKNOWN
        if not isinstance(holder.data, list | str | bytes | bytearray):
            return False
        sizes = [self.visit(factor).data for factor in factors]
        return math.prod(size for size in sizes if isinstance(size, int)) >= HOARDED_BLOCK_SIZE

    def follow_loop(self, node: Loop, source: Value, rounds: int) -> None:
        first_fact, exits, waits = len(self.facts.found), self.exits, self.waits
        sole = sole_statement(node)
        # A `try` within the loop only keeps it going, but one around it may be a test of the limit.
        may_end = self.facts.may_catch and not any(isinstance(part, ast.Try) for part in node.body)
        if sole and not may_end and self.hoards(sole):
            line = self.fixed_line or node.lineno
            self.facts.add(line, self.code_origins, named("<hoard>"), Arguments([]))
        self.follow_rounds(node, source)
        if sole and drops_result(sole):
            self.facts.mark_flood(first_fact)
        unchecked = rounds >= ENDLESS_COUNT and (exits, waits) == (self.exits, self.waits)
        if unchecked or (rounds >= ENDLESS_DOUBLINGS and forks_blindly(node.body)):
            self.facts.mark_endless(first_fact)
        self.follow_loop_else(node)


def assigned_names(body: list[ast.stmt]) -> list[str]:
    targets = (target for node in body if isinstance(node, ast.Assign) for target in node.targets)
    return [target.id for target in targets if isinstance(target, ast.Name)]


def selects_by_name(test: ast.expr, scope: Scope) -> bool:
    """Whether it has a comparison, a match, or a predicate of the program's own."""
    return any(
        isinstance(node, ast.Compare)
        or (isinstance(node, ast.Attribute) and node.attr in MATCHERS)
        or (isinstance(node, ast.Name) and is_function(scope.find(node.id)))
        for node in ast.walk(test)
    )


def is_function(value: Value | None) -> bool:
    return value is not None and isinstance(value.data, Function)


def is_static(method: Function) -> bool:
    decorators = getattr(method.node, "decorator_list", [])
    return any(isinstance(name, ast.Name) and name.id == "staticmethod" for name in decorators)


def forks_blindly(body: list[ast.stmt]) -> bool:
    """Whether it has a fork() whose result is dropped, so that parent and child both go on."""
    for node in body:
        if isinstance(node, ast.Try) and forks_blindly(node.body):
            return True
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            callee = node.value.func
            if getattr(callee, "attr", getattr(callee, "id", "")) == "fork":
                return True
    return False
