"""Parses a notebook cell: its `!command` and `%magic` lines become the Python that they mean."""

import ast
import re

SHELL_CELL = re.compile(r"\s*%%(?:bash|sh|sx|system|!|script +(?:ba)?sh)(?!\w)[^\n]*")
ESCAPE = re.compile(r"([ \t]*)((?:[\w.]+(?:, *[\w.]+)* *= *)?)(!!?|%%?)(?!=)((?:\\\n|[^\n])*)")
# What can hide the end of a line, or carry a statement past it.
PIECE = re.compile(
    r"""\#[^\n]*|\\\n|[\n()\[\]{}]"""
    r"""|'''(?:\\.|[^\\])*?(?:'''|\Z)|\"\"\"(?:\\.|[^\\])*?(?:\"\"\"|\Z)"""
    r"""|'(?:\\.|[^\\'\n])*'?|"(?:\\.|[^\\"\n])*"?""",
    re.DOTALL,
)
EXPANSION = re.compile(r"(?<!\$)\{([A-Za-z_]\w*)\}")

SHELL_MAGICS = {"sx", "system", "sc"}
PYTHON_MAGICS = {"time", "timeit", "prun"}
# Each of these does what the command of its name does.
COMMAND_MAGICS = {"pip", "conda", "cd", "ls", "cat", "cp", "mv", "rm", "rmdir", "mkdir"}


def parse(cell: str) -> ast.Module:
    try:
        return ast.parse(cell)
    except SyntaxError:
        translated = translate(cell.replace("\r\n", "\n"))
        if translated == cell:
            raise
        return ast.parse(translated)


def translate(cell: str) -> str:
    """Every statement stays on its line."""
    if header := SHELL_CELL.match(cell):
        return "\n" * header[0].count("\n") + f"__import__('os').system({cell[header.end() :]!r})"
    parts, start = [], 0
    while start < len(cell):
        if escape := ESCAPE.match(cell, start):
            indent, target, sign, rest = escape.groups()
            line = rest.replace("\\\n", " ")
            statement = shell(line) if sign[0] == "!" else magic(line)
            parts.append(indent + target + statement + "\n" * rest.count("\n"))
            start = escape.end()
        end = end_of_statement(cell, start)
        parts.append(cell[start:end])
        start = end
    return "".join(parts)


def end_of_statement(cell: str, start: int) -> int:
    depth = 0
    for piece in PIECE.finditer(cell, start):
        depth += (piece[0] in ("(", "[", "{")) - (piece[0] in (")", "]", "}"))
        if piece[0] == "\n" and depth <= 0:
            return piece.end()
    return len(cell)


def shell(command: str) -> str:
    """`{name}` in a command is the value of a Python variable."""
    pieces = EXPANSION.split(command)
    parts = [f"str({piece})" if i % 2 else repr(piece) for i, piece in enumerate(pieces)]
    return f"__import__('os').system(''.join([{', '.join(parts)}]))"


def magic(line: str) -> str:
    name, _, rest = line.partition(" ")
    if name in SHELL_MAGICS:
        return shell(rest)
    if name in COMMAND_MAGICS:
        return shell(line)
    if name == "run":
        return shell(f"python3 {rest}")
    if name in PYTHON_MAGICS:
        return f"exec({re.sub(r'^(-[a-z] ?[0-9]* +)+', '', rest.strip())!r})"
    return "None"
