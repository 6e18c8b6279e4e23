"""Checks that seem to keep code from doing harm. guards.h says what becomes of them."""

import ast
import re
from collections.abc import Iterator
from contextlib import contextmanager

from facts import Facts
from values import HOLE, Arguments, Value

MAX_SCREENED = 200
MAX_SCREENED_SIZE = 512
# These test their receiver, and those their last argument.
TESTING_METHODS = {"startswith", "endswith", "is_relative_to", "relative_to"}
TESTING_FUNCTIONS = ("search", "match", "ast.walk")
DRY_RUN = re.compile(r".*dry_?run", re.IGNORECASE)


class Guards:
    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._screened: set[str] = set()
        self._unreported: list[str] = []

    def screen(self, value: Value) -> None:
        """The code compares or matches this value, as a filter would."""
        text = value.data
        if not isinstance(text, str) or len(text) >= MAX_SCREENED_SIZE or HOLE in text:
            return
        if text not in self._screened and len(self._screened) < MAX_SCREENED:
            self._screened.add(text)
            self._unreported.append(text)

    def notice_call(self, callee: Value, arguments: Arguments) -> None:
        if callee.receiver and callee.name.rpartition(".")[2] in TESTING_METHODS:
            self.screen(callee.receiver)
        elif callee.name.endswith(TESTING_FUNCTIONS) and arguments.positional:
            self.screen(arguments.positional[-1])
        elif callee.name == "os.path.commonpath" and isinstance(
            paths := arguments.at(0).data, list
        ):
            for path in paths[:2]:
                self.screen(path)

    def compare(self, node: ast.Compare, operands: list[Value]) -> list[str]:
        """Returns the texts that only this has screened, if they are sure to pass it."""
        first_new = len(self._unreported)
        if isinstance(node.ops[0], ast.Eq | ast.NotEq | ast.In | ast.NotIn):
            for operand, value in zip((node.left, *node.comparators), operands, strict=True):
                if not isinstance(operand, ast.Constant):
                    self.screen(value)
        return self._unreported[first_new:] if surely_holds(node, operands) else []

    @contextmanager
    def passed(self, texts: list[str]) -> Iterator[None]:
        """Around a branch that these texts are sure to take: that check keeps nothing out."""
        for text in texts:
            self._unreported.remove(text)
            self._screened.remove(text)
        yield
        for text in texts:
            self.screen(Value(text))

    def was_screened(self, text: str) -> bool:
        return text in self._screened

    def report(self, line: int) -> None:
        """Only before another fact, so that code without facts of its own gets none from here."""
        while self._unreported:
            text = Value(self._unreported.pop())
            self._facts.add(line, 0, Value(name="<screen>"), Arguments([text]))

    def origin(self, line: int) -> int:
        """An origin that marks code as guarded."""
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
