"""Recognises sources that no rule can match, much faster than walking their syntax tree.

A walk finds a watched call only by its name. That name starts from a word of the source, or from a
text that one of the walk's reflective words turns into a name. Pure computation has neither. So
skipping its walk loses no finding, but for the warning that the walk met one of its own bounds.
"""

import re
import symtable

from calls import REFLECTIVE_WORDS
from expressions import INDIRECT_WORDS
from notebook import may_be_ipython

MAX_SIZE = 16 << 10

# These methods of any object only pass on a taint that another fact has introduced.
PASSIVE = {
    *("get", "pop", "setdefault", "split", "partition", "group", "findall"),
    *("read", "readline", "readlines", "decode"),
}

# Such a loop can hoard memory without any watched call.
ENDLESS_LOOP = re.compile(rb"while[\s(\\]+(True|1)[\s)]*:")

WORD_BYTES = bytes(c if chr(c).isalnum() or chr(c) == "_" else ord(" ") for c in range(256))


def needed_word(watched_name: str) -> str:
    """Returns a word that any source must contain in order to make that call."""
    root = re.split(r"[.(]", watched_name)[0]
    return watched_name.rpartition(".")[2] if root == "builtins" or "*" in root else root


class Prefilter:
    def __init__(self, watched_names: frozenset[str]) -> None:
        active = watched_names - {f"*.{method}" for method in PASSIVE}
        words = {*map(needed_word, active), *REFLECTIVE_WORDS, *INDIRECT_WORDS}
        self._words = frozenset(word.encode() for word in words)

    def can_skip(self, source: bytes) -> bool:
        """Only plain ASCII can be skipped, because otherwise one name has many spellings."""
        if len(source) > MAX_SIZE or not source.isascii() or b"coding" in source or b"\0" in source:
            return False
        if may_be_ipython(source.decode()) or ENDLESS_LOOP.search(source):
            return False
        return self._words.isdisjoint(source.translate(WORD_BYTES).split()) and parses(source)


def parses(source: bytes) -> bool:
    """Checks that the source is plain Python. symtable is faster than building the tree."""
    try:
        symtable.symtable(source.decode(), "", "exec")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True
