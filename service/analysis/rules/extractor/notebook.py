"""Parses a notebook cell, in which IPython's syntax becomes calls of `get_ipython()`'s methods.

It uses the transformer that sessions use. Any other way of finding a cell's commands and magics
would disagree with a session somewhere, and code could hide there.
"""

import ast
import functools
import importlib.util
import re
import sys
from collections.abc import Callable

from facts import TooComplex

HOOKS_DIRECTORY = "/run/cordon/python"

# IPython tokenizes a cell again for each command or magic in it. This bounds the total.
MAX_TOKENIZED_SIZE = 1 << 19
ESCAPE = re.compile(r"^[ \t\f]*[!%?,;/]|=[ \t]*[!%]|\?[ \t]*$", re.MULTILINE)

# In a cell of one line a magic needs no `%`, so even valid Python such as `rm -rf /etc` may be one.
AUTOMAGIC = re.compile(
    r"(alias|cat|cd|conda|config|cp|debug|env|l[fklsx]|ldir|man|mkdir|mv|pip|prun|rm|rmdir|run"
    r"|sc|sx|system|time|timeit)(?![\w.*])[ \t]*([^\s=,].*)"
)


def may_be_ipython(python: str) -> bool:
    """Whether a session might read valid Python in another way."""
    return _has_prompt(python) or bool(AUTOMAGIC.fullmatch(python.strip()))


def _has_prompt(cell: str) -> bool:
    """To Python, `In [1]: x` is an annotation."""
    return cell.lstrip().startswith("In [")


def parse(cell: str) -> ast.Module:
    """Keeps every statement on its original line."""
    python, trees = cell, [_try_to_parse(cell)]
    if trees[0] is None or _has_prompt(cell):
        python = _transform(cell)
        trees.append(_try_to_parse(python))
    if bare := AUTOMAGIC.fullmatch(python.strip()):
        call = f"get_ipython().run_line_magic({bare[1]!r}, {bare[2]!r})"
        trees.append(ast.parse("\n" * python.count("\n", 0, python.index(bare[1])) + call))
    if not any(trees):
        raise SyntaxError
    return ast.Module([statement for tree in trees if tree for statement in tree.body], [])


def _try_to_parse(python: str) -> ast.Module | None:
    try:
        return ast.parse(python)
    except SyntaxError:
        return None


def _transform(cell: str) -> str:
    escapes = 0 if cell.lstrip().startswith("%%") else len(ESCAPE.findall(cell.replace("\r", "\n")))
    transform = _load_transformer()
    if transform is None or (escapes + 1) * len(cell) > MAX_TOKENIZED_SIZE:
        raise TooComplex if ESCAPE.search(cell) else SyntaxError
    try:
        return transform(cell)
    except Exception as error:  # A session could not run it either.
        raise SyntaxError from error


@functools.cache
def _load_transformer() -> Callable[[str], str] | None:
    sys.path.append(HOOKS_DIRECTORY)
    from _cordon import borrowed

    if (spec := borrowed.Finder().find_spec("IPython", None)) is None:
        return None
    # The package's own __init__ is not run, since it would import all of IPython.
    sys.modules["IPython"] = importlib.util.module_from_spec(spec)
    from _cordon import cells

    return functools.partial(cells.transform_whole, cells.Transformer().transform_cell)
