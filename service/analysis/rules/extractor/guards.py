"""Checks that seem to keep code from doing harm. scan.h says what becomes of them."""

import ast
import re
from collections.abc import Iterator
from contextlib import contextmanager

from facts import Facts
from values import HOLE, Arguments, Value

MAX_TESTED = 200
MAX_TESTED_SIZE = 512
# The methods test their receiver, and the functions test their last argument.
TESTING_METHODS = {"startswith", "endswith", "is_relative_to", "relative_to"}
TESTING_FUNCTIONS = ("search", "match", "ast.walk")
DRY_RUN = re.compile(r".*dry_?run", re.IGNORECASE)


class Guards:
    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._tested: set[str] = set()
        self._unreported: list[str] = []

    def note_tested(self, value: Value) -> None:
        """Records that the code compares or matches this value, as a filter would."""
        text = value.data
        if not isinstance(text, str) or len(text) >= MAX_TESTED_SIZE or HOLE in text:
            return
        if text not in self._tested and len(self._tested) < MAX_TESTED:
            self._tested.add(text)
            self._unreported.append(text)

    def notice_call(self, callee: Value, arguments: Arguments) -> None:
        if callee.receiver and callee.name.rpartition(".")[2] in TESTING_METHODS:
            self.note_tested(callee.receiver)
        elif callee.name.endswith(TESTING_FUNCTIONS) and arguments.positional:
            self.note_tested(arguments.positional[-1])
        elif callee.name == "os.path.commonpath" and isinstance(
            paths := arguments.at(0).data, list
        ):
            for path in paths[:2]:
                self.note_tested(path)

    def compare(self, node: ast.Compare, operands: list[Value]) -> list[str]:
        """Returns the texts first tested here, if the comparison is certain to be true."""
        first_new = len(self._unreported)
        if isinstance(node.ops[0], ast.Eq | ast.NotEq | ast.In | ast.NotIn):
            for operand, value in zip((node.left, *node.comparators), operands, strict=True):
                if not isinstance(operand, ast.Constant):
                    self.note_tested(value)
        return self._unreported[first_new:] if surely_holds(node, operands) else []

    @contextmanager
    def passed(self, texts: list[str]) -> Iterator[None]:
        """Wraps a branch that these texts are certain to take, so that it is not guarded."""
        for text in texts:
            self._unreported.remove(text)
            self._tested.remove(text)
        yield
        for text in texts:
            self.note_tested(Value(text))

    def was_tested(self, text: str) -> bool:
        return text in self._tested

    def report(self, line: int) -> None:
        """Emits the tested texts. It runs only before another fact, so harmless code gets none."""
        while self._unreported:
            text = Value(self._unreported.pop())
            self._facts.add(line, 0, Value(name="<tested>"), Arguments([text]))

    def origin(self, line: int) -> int:
        """Returns an origin that marks code as guarded."""
        return 1 << self._facts.add(line, 0, Value(name="<guard>"), Arguments([]))


def surely_holds(node: ast.Compare, operands: list[Value]) -> bool:
    """Whether it is an == or != of two known texts, and true."""
    texts = [value.data for value in operands]
    if len(texts) != 2 or not all(isinstance(text, str) and HOLE not in text for text in texts):
        return False
    return isinstance(node.ops[0], ast.Eq if texts[0] == texts[1] else ast.NotEq)


def dry_run_switch(test: ast.expr) -> ast.expr | None:
    """The part of a condition that is named like a dry-run switch."""
    match test:
        case ast.UnaryOp(ast.Not(), operand):
            return dry_run_switch(operand)
        case ast.BoolOp(_, operands):
            return next(filter(None, map(dry_run_switch, operands)), None)
        case ast.Name(name) | ast.Attribute(ast.Name(), name) if DRY_RUN.fullmatch(name):
            return test
    return None
