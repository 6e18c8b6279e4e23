"""The state of a walk through a syntax tree, which follows values and runs nothing."""

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

from facts import Facts, TooComplex
from folding import Folder
from values import UNKNOWN, Arguments, Function, Scope, Value, derived, origins_of

Located = ast.expr | ast.stmt  # These nodes have a line number.

MAX_STEPS = 600_000
# The first pass through a loop or function is free, and further passes draw on a budget. Code that
# yields facts (True) has a separate budget from code that yields none (False), such as a decoder,
# so harmless padding cannot use up the steps that dangerous code needs.
REPEAT_STEPS = {False: 2500, True: 50_000}

# These end the walk. Any other exception means that a node had a shape that its handler never saw.
LIMITS = (RecursionError, MemoryError, TooComplex)
# The handlers see to the fields of these names. Whatever a later Python adds is visited for them.
KNOWN_FIELDS = {
    *("annotation", "args", "attr", "bases", "body", "cause", "comparators", "conversion", "ctx"),
    *("decorator_list", "elt", "elts", "exc", "format_spec", "func", "generators", "id", "items"),
    *("iter", "key", "keys", "keywords", "kind", "left", "level", "module", "name", "names", "op"),
    *("operand", "ops", "orelse", "returns", "right", "simple", "slice", "target", "targets"),
    *("test", "type_comment", "value", "values"),
}

Handler = Callable[[Any, Any], Value | None]


def with_new_fields(handler: Handler, kind: type[ast.AST]) -> Handler:
    fields = [field for field in kind._fields if field not in KNOWN_FIELDS]

    def handle(walker: "Walker", node: ast.AST) -> Value | None:
        for field in fields:
            content = getattr(node, field, None)
            for child in content if isinstance(content, list) else [content]:
                if isinstance(child, ast.AST):
                    walker.visit(child)
        return handler(walker, node)

    return handle if fields else handler


class Walker(ABC):
    # Each method named on_TYPE handles the nodes of that type, if this Python has them.
    handlers: ClassVar[dict[type, Handler]] = {}

    def __init_subclass__(cls) -> None:
        cls.handlers = dict(cls.handlers)
        for name, method in vars(cls).items():
            kind = getattr(ast, name[3:].title().replace("_", ""), None)
            if name.startswith("on_") and kind:
                cls.handlers[kind] = with_new_fields(method, kind)

    def __init__(self, facts: Facts, folder: Folder) -> None:
        self.facts = facts
        self.folder = folder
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
        try:
            return self.handlers.get(type(node), Walker.visit_children)(self, node) or UNKNOWN
        except LIMITS:
            raise
        except Exception:
            self.facts.met_unknown_syntax = True
            return self.visit_children(node)

    def visit_children(self, node: ast.AST) -> Value:
        return derived(origins_of([self.visit(child) for child in ast.iter_child_nodes(node)]))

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
