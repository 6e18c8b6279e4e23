"""The state of a walk through a syntax tree, which follows values and runs nothing."""

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

from facts import Facts, TooComplex
from folding import Folder
from guards import Guards
from values import UNKNOWN, Arguments, Function, Scope, Value

Located = ast.expr | ast.stmt  # These nodes have a line number.

MAX_STEPS = 600_000
# The first pass through a loop or function is free, and further passes draw on a budget. Code that
# yields facts (True) has a separate budget from code that yields none (False), such as a decoder,
# so harmless padding cannot use up the steps that dangerous code needs.
REPEAT_STEPS = {False: 2500, True: 50_000}


class Walker(ABC):
    # Each method named on_TYPE handles the nodes of that type.
    handlers: ClassVar[dict[type, Callable[[Any, Any], Value | None]]] = {}

    def __init_subclass__(cls) -> None:
        for name, method in vars(cls).items():
            if name.startswith("on_"):
                cls.handlers[getattr(ast, name[3:].title().replace("_", ""))] = method

    def __init__(self, facts: Facts, folder: Folder) -> None:
        self.facts = facts
        self.folder = folder
        self.guards = Guards(facts)
        self.scope = Scope()
        self.star_modules: list[str] = []
        self.functions: list[Function] = []  # Every function that was defined.
        self.returned = UNKNOWN  # What the current function has returned so far.

        # Within code from a string: the line of the outermost exec, and the string's origins.
        self.fixed_line = 0
        self.code_origins = 0

        # How many of each were met so far. A loop that meets no exit and no wait is endless.
        self.exits = self.waits = self.branches = 0

        self.steps = 0
        self.has_facts: dict[ast.AST, bool] = {}  # It has each loop and function visited.
        self._repeat_budget = dict(REPEAT_STEPS)
        self._repeating_since: int | None = None

    def visit(self, node: ast.AST) -> Value:
        self.steps += 1
        if self.steps > MAX_STEPS:
            raise TooComplex
        return self.handlers.get(type(node), Walker.visit_children)(self, node) or UNKNOWN

    def visit_children(self, node: ast.AST) -> None:
        for child in ast.iter_child_nodes(node):
            self.visit(child)

    def visit_all(self, nodes: list[ast.stmt]) -> None:
        for node in nodes:
            self.visit(node)

    def may_enter(self, node: ast.AST) -> bool:
        """Whether the budget allows another pass through a loop's or function's body."""
        if node not in self.has_facts:
            return True
        owed = 0 if self._repeating_since is None else self.steps - self._repeating_since
        return self._repeat_budget[self.has_facts[node]] > owed

    @contextmanager
    def entering(self, node: ast.AST) -> Iterator[None]:
        """Wraps a pass through such a body. Nested repeats are charged to the outermost one."""
        pays = node in self.has_facts and self._repeating_since is None
        first_step, first_fact = self.steps, len(self.facts.found)
        if pays:
            self._repeating_since = first_step
        yield
        self.has_facts[node] = self.has_facts.get(node) or len(self.facts.found) > first_fact
        if pays:
            self._repeat_budget[self.has_facts[node]] -= self.steps - first_step + 1
            self._repeating_since = None

    @abstractmethod
    def call(self, node: Located, callee: Value, arguments: Arguments) -> Value: ...

    @abstractmethod
    def assign(self, target: ast.expr, value: Value) -> None: ...
