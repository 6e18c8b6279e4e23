"""Parses a notebook cell: its `!command` and `%magic` lines become the Python that they mean.

A session takes a line for one of those only when Python rejects it. So does this module: any other
way of finding them would disagree with the session somewhere, and code could hide there.
"""

import ast
import re

from facts import TooComplex

MAX_PARSED_SIZE = 1 << 20  # This bounds the total over all attempts.

SHELL_CELL = re.compile(r"\s*%%(?:bash|sh)\b.*")
ESCAPE = re.compile(r"(\s*(?:\w+\s*=\s*)?)([!%])(.*)")

SHELL_MAGICS = {"sx", "system"}
PYTHON_MAGICS = {"time", "timeit"}
# Each of these does what the command of its name does.
COMMAND_MAGICS = {"pip", "conda", "cat", "cp", "mv", "rm"}


def parse(cell: str) -> ast.Module:
    """Parses a cell, and keeps every statement on its original line."""
    if header := SHELL_CELL.match(cell):
        return ast.parse("\n" * header[0].count("\n") + shell(cell[header.end() :]))
    lines = re.split("\r\n?|\n", cell)
    for _ in range(MAX_PARSED_SIZE // (len(cell) + 1) + 1):
        try:
            return ast.parse("\n".join(lines))
        except SyntaxError as rejection:
            number = rejection.lineno or 0
            escape = 1 <= number <= len(lines) and ESCAPE.fullmatch(lines[number - 1])
            if not escape:
                raise
            start, sign, rest = escape.groups()
            lines[number - 1] = start + (shell(rest) if sign == "!" else magic(rest))
    raise TooComplex


def shell(command: str) -> str:
    return f"__import__('os').system({command!r})"


def magic(line: str) -> str:
    name, _, rest = line.partition(" ")
    if name in SHELL_MAGICS:
        return shell(rest)
    if name in COMMAND_MAGICS:
        return shell(line)
    return f"exec({rest!r})" if name in PYTHON_MAGICS else "None"
