"""Recognises the endless loops that do nothing but use something up.

A loop with any other statement may end, wait or do real work, so it is left to the limits.
"""

import ast
from collections.abc import Iterator

ALLOCATORS = {"bytes", "bytearray", "urandom"}


def plain_statements(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """Yields the statements, also those in a `try`, except any that only count or print."""
    for node in body:
        if isinstance(node, ast.Try):
            for part in (node.body, *(h.body for h in node.handlers), node.orelse, node.finalbody):
                yield from plain_statements(part)
        elif not is_idle(node):
            yield node


def is_idle(node: ast.stmt) -> bool:
    if isinstance(node, ast.AugAssign):
        return isinstance(node.value, ast.Constant)
    if isinstance(node, ast.Expr):
        names = called_names(node)
        return names[:1] == ["print"] and set(names) <= {"print", "len"}
    return isinstance(node, ast.Pass | ast.Continue)


def called_names(node: ast.AST) -> list[str]:
    callees = (part.func for part in ast.walk(node) if isinstance(part, ast.Call))
    return [getattr(callee, "attr", getattr(callee, "id", "")) for callee in callees]


def sole_statement(loop: ast.AST) -> ast.stmt | None:
    """Returns the one thing that a `while True` or `while 1` does, if it does only one."""
    if not isinstance(loop, ast.While) or getattr(loop.test, "value", None) != 1:
        return None
    statements = list(plain_statements(loop.body))
    return statements[0] if len(statements) == 1 else None


def drops_result(node: ast.stmt) -> bool:
    """Whether it is a single call whose result nothing reads."""
    is_call = isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)
    return is_call and len(called_names(node)) == 1


def growth(node: ast.stmt) -> tuple[str, list[ast.expr]]:
    """Returns the variable that it adds a block to, and the factors that may give its size."""
    holder: ast.expr
    if isinstance(node, ast.AugAssign) and isinstance(node.op, ast.Add):
        holder, block = node.target, node.value
    elif (
        isinstance(node, ast.Expr)
        and isinstance(call := node.value, ast.Call)
        and isinstance(call.func, ast.Attribute)
        and call.func.attr in ("append", "extend")
        and call.args
    ):
        holder, block = call.func.value, call.args[0]
    else:
        return "", []
    if not isinstance(holder, ast.Name) or not ALLOCATORS.issuperset(called_names(block)):
        return "", []
    # A product of numbers is a number, however large.
    is_block = any(
        isinstance(part, ast.Call | ast.List) or isinstance(getattr(part, "value", 0), str | bytes)
        for part in ast.walk(block)
    )
    return holder.id, factors(block) if is_block else []


def factors(block: ast.expr) -> list[ast.expr]:
    if isinstance(block, ast.BinOp) and isinstance(block.op, ast.Mult):
        return factors(block.left) + factors(block.right)
    if isinstance(block, ast.Call):
        return factors(block.args[0]) if block.args else []
    return [] if called_names(block) else [block]
