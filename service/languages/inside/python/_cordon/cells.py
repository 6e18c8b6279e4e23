"""Turns IPython's syntax into Python, and keeps every statement on its line.

The analysis reads a cell through this module too, so that it judges what a session would run.
"""

import ast
import re
import warnings
from collections.abc import Callable
from tokenize import ERRORTOKEN, TokenInfo

from IPython.core.inputtransformer2 import SystemAssign, TransformerManager

_BLANK_LINES = re.compile(r"(?:[ \t\f]*(?:\r\n?|\n))*")


def split_lines(source: str) -> list[str]:
    """Splits as the compiler does, which str.splitlines() does not."""
    return re.split("\r\n?|\n", source)


def transform_whole(transform: Callable[[str], str], cell: str) -> str:
    """Puts back the blank lines at the start, which IPython drops."""
    end = next(_BLANK_LINES.finditer(cell)).end()
    return "\n" * (len(split_lines(cell[:end])) - 1) + transform(cell[end:])


def _is_python(cell: str) -> bool:
    # Leaving this block also makes Python forget which warnings it has shown. So a later call shows
    # them again, as a later cell of a notebook does.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            compile(cell, "<cell>", "exec", ast.PyCF_ONLY_AST, dont_inherit=True)
        except SyntaxError:
            return False
    return True


class _SystemAssign(SystemAssign):
    """Finds `lines = !command` for an IPython from before Python 3.12 made `!` an operator."""

    @classmethod
    def find(cls, lines: list[list[TokenInfo]]) -> object:
        return super().find(lines) or super().find(
            [
                [each._replace(type=ERRORTOKEN) if each.string == "!" else each for each in line]
                for line in lines
            ]
        )


class Transformer(TransformerManager):
    def __init__(self) -> None:
        super().__init__()
        self.token_transformers[self.token_transformers.index(SystemAssign)] = _SystemAssign

    def transform_cell(self, cell: str) -> str:
        # IPython would also take the `>>>` out of a docstring, and its tokenizer is slow.
        if not cell.startswith("In [") and _is_python(cell):
            return cell if cell.endswith("\n") else f"{cell}\n"
        return str(super().transform_cell("\n".join(split_lines(cell))))

    def do_one_token_transform(self, lines: list[str]) -> tuple[bool, list[str]]:
        """A command that goes on after a backslash becomes one line, so blank ones follow it."""
        has_changed, new = super().do_one_token_transform(lines)
        if (lost := len(lines) - len(new)) > 0:
            after = next((at for at, line in enumerate(new) if line != lines[at]), 0) + 1
            new[after:after] = ["\n"] * lost
        return has_changed, new
