"""Which code is reached and which values are sure, for the close reading.

The walk keeps one value for each variable, even where it could have several. That is good for
finding harm, but only a value that is sure may decide a condition. flow.h does the same in C.
"""

import ast
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from enum import IntFlag, auto

from facts import Facts
from folding import Folder
from modules import Context, Modules
from values import UNKNOWN, Arguments, Region, Scope, Value
from walker import Located

Truth = bool | None  # None is undecided.

ENDED = Region(has_ended=True)
NONE = Value(name="None")
CLOSE_REPEAT_STEPS = 100_000


class Jump(IntFlag):
    NONE = 0
    CONTINUE = auto()
    BREAK = auto()
    RETURN = auto()
    RAISE = auto()


ANY_JUMP = Jump.CONTINUE | Jump.BREAK | Jump.RETURN | Jump.RAISE


@dataclass(slots=True)
class Ending:
    """How a stretch of code ended."""

    is_reached: bool = False  # Its end may be reached, in order or through a jump that lands there.
    jumps: Jump = Jump.NONE


def is_sure(value: Value) -> bool:
    return not (value.otherwise or (value.region and value.region.has_ended))


def unsure(value: Value) -> Value:
    return value if value is UNKNOWN or value.region is ENDED else replace(value, region=ENDED)


def negation(truth: Truth) -> Truth:
    return None if truth is None else not truth


def all_of(truths: list[Truth]) -> Truth:
    return False if False in truths else None if None in truths else True


def any_of(truths: list[Truth]) -> Truth:
    return True if True in truths else None if None in truths else False


class Certainty(Modules):
    def __init__(self, facts: Facts, folder: Folder, context: Context) -> None:
        super().__init__(facts, folder, context)
        self._repeat_budget = dict.fromkeys((False, True), CLOSE_REPEAT_STEPS)
        self.is_stopped = False  # No path leads to the code that is being walked.
        self.jumps = Jump.NONE  # These may have been taken, and have yet to land.
        self.region: Region | None = None
        self.purpose = ""  # "uncalled", "probe" or "trial": see python.c.
        self.guarded_facts = 0
        self.open_loops = 0  # How many loops of unknown length are being walked.
        self.is_deferred = False  # The code may run at any later time, as a callback does.
        # Whatever is worked out while this count rises is unsure.
        self.unsure_uses = 0
        self.has_open_spread = False  # The next call may be given more arguments than are known.
        self.reassigned: set[str] = set()
        self.never_sure: set[str] = set()
        # Lists and dictionaries that may have been changed in place, by their id.
        self.changed: dict[int, object] = {}

    def visit(self, node: ast.AST) -> Value:
        uses = self.unsure_uses
        value = super().visit(node)
        if not is_sure(value) or id(value.data) in self.changed:
            self.unsure_uses += 1
        return value if uses == self.unsure_uses else unsure(value)

    def load(self, name: str) -> Value:
        """An import that is not reached must not stand in for a later one that is."""
        return UNKNOWN if self.is_stopped else super().load(name)

    def doubt(self) -> None:
        """Says that the code may change its course in ways that are not followed."""
        if not self.is_stopped:
            self.facts.note("<doubt>")

    def jump(self, kind: Jump) -> None:
        if not self.is_stopped:
            self.jumps |= kind
            self.is_stopped = True

    @contextmanager
    def stretch(self, runs: Truth, landing: Jump = Jump.NONE) -> Iterator[Ending]:
        """Wraps code that runs if `runs` holds, and then goes back to where it was entered."""
        was_stopped, jumps, region = self.is_stopped, self.jumps, self.region
        self.is_stopped |= runs is False
        self.jumps = Jump.NONE
        if runs is None:
            self.region = Region(region)
        ending = Ending()
        yield ending
        ending.is_reached = not self.is_stopped or bool(self.jumps & landing)
        ending.jumps = self.jumps
        while self.region and self.region is not region:
            self.region.has_ended = True
            self.region = self.region.outer
        passing = self.jumps & ~landing
        if passing & ~Jump.RAISE:  # It may skip what follows.
            self.region = Region(region)
        self.is_stopped, self.jumps = was_stopped, jumps | passing

    @contextmanager
    def serving(self, purpose: str) -> Iterator[None]:
        outer, self.purpose = self.purpose, purpose or self.purpose
        yield
        self.purpose = outer

    def add_fact(self, node: Located, callee: Value, arguments: Arguments) -> int:
        is_guarded = self.is_stopped and self.purpose != "uncalled"
        self.facts.reach = "guarded" if is_guarded else self.purpose
        self.guarded_facts += self.is_stopped
        position = super().add_fact(node, callee, arguments)
        self.facts.reach = ""
        return position

    def store(self, scope: Scope, name: str, value: Value) -> None:
        old = scope.variables.get(name)
        if self.is_stopped and old and old is not UNKNOWN:
            # A later round of a loop may reach this.
            if self.open_loops:
                scope.variables[name] = unsure(old)
            return
        if old:
            self.reassigned.add(name)
            if self.is_deferred and scope is not self.scope:
                self.never_sure.add(name)
        if value is not UNKNOWN:
            is_kept = is_sure(value) and not self.is_stopped
            value = replace(value, region=self.region if is_kept else ENDED)
        scope.variables[name] = value
        if self.folder.has_wildcards:
            scope.wildcards.add(name)

    def set_variable(self, name: str, value: Value) -> None:
        self.store(self.scope.owner(name) if name in self.scope.shared else self.scope, name, value)

    def assign(self, target: ast.expr, value: Value) -> None:
        if isinstance(target, ast.Tuple | ast.List) and isinstance(value.data, list | str):
            if not is_sure(value):
                items = value.data if isinstance(value.data, list) else []
                value = Value([*map(unsure, items)], value.origins)
        elif isinstance(target, ast.Attribute):
            self.assign_attribute(self.visit(target.value), target.attr, value)
            return
        super().assign(target, value)

    def assign_attribute(self, owner: Value, name: str, value: Value) -> None:
        if isinstance(owner.data, Scope):
            self.store(owner.data, name, value if is_sure(owner) else unsure(value))
        if not self.is_stopped and not (isinstance(owner.data, Scope) and is_sure(owner)):
            self.never_sure.add(name)  # It may be any object's.

    def note_change(self, value: Value) -> None:
        """Other variables may hold the same list or dictionary, and are not updated."""
        if isinstance(value.data, list | dict) and (self.open_loops or not self.is_stopped):
            self.changed[id(value.data)] = value.data

    def replace(self, holder: ast.expr, value: Value) -> None:
        if isinstance(holder, ast.Name | ast.Attribute | ast.Subscript):
            old = self.visit(holder)
            value = value if is_sure(old) else unsure(value)
            self.note_change(old)
            if old.data is None and isinstance(holder, ast.Subscript):
                self.doubt()
        if isinstance(holder, ast.Name):
            self.store(self.scope.owner(holder.id), holder.id, value)
        else:
            super().replace(holder, value)

    def on_aug_assign(self, node: ast.AugAssign) -> None:
        old, more = self.visit(node.target), self.visit(node.value)
        value = self.folder.binary(node.op, old, more)
        self.note_change(old)
        self.assign(node.target, value if is_sure(old) and is_sure(more) else unsure(value))

    def mutate(self, method: ast.Attribute, old: Value, arguments: Arguments) -> None:
        super().mutate(method, old, arguments)
        if not all(map(is_sure, arguments.all())):
            self.note_change(self.visit(method.value))

    def assign_item(self, target: ast.Subscript, value: Value) -> None:
        super().assign_item(target, value)
        if not is_sure(self.visit(target.slice)):
            self.note_change(self.visit(target.value))

    def on_named_expr(self, node: ast.NamedExpr) -> Value:
        # In a comprehension, it sets a variable of the scope around it.
        if node.target.id not in self.scope.variables and self.scope.find(node.target.id):
            self.never_sure.add(node.target.id)
        return super().on_named_expr(node)

    def on_delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            if isinstance(target, ast.Subscript):
                self.note_change(self.visit(target.value))
            else:
                self.assign(target, UNKNOWN)

    def note_use(self, name: str) -> None:
        self.unsure_uses += name in self.never_sure or (
            self.is_deferred and name in self.reassigned
        )

    def on_name(self, node: ast.Name) -> Value:
        if node.id not in self.scope.variables or not self.scope.parent:
            self.note_use(node.id)
        return super().on_name(node)

    def on_attribute(self, node: ast.Attribute) -> Value:
        self.note_use(node.attr)
        return super().on_attribute(node)

    def spread(self, nodes: list[ast.expr]) -> list[Value]:
        uses = self.unsure_uses
        values = super().spread(nodes)
        if any(isinstance(node, ast.Starred) for node in nodes):
            # A list of unknown length also moves whatever follows it.
            is_open = any(value.data is None for value in values)
            self.unsure_uses += is_open
            self.has_open_spread |= is_open
            if uses != self.unsure_uses:
                return [*map(unsure, values)]
        return values
