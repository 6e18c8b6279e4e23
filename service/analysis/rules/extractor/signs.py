"""Tells, far sooner than a walk would, that a source has no facts that a rule could act on.

A walk finds a watched call only by its name. That name starts from a word of the source, or from a
text that one of the walk's reflective words turns into a name. Pure computation has neither. So
skipping its walk loses no finding, but for the warning that the walk met one of its own bounds.
"""

import re
import symtable

from calls import REFLECTIVE_WORDS
from expressions import INDIRECT_WORDS

MAX_SIZE = 16 << 10

# These methods of any object only pass on what another fact has marked.
PASSIVE = {
    *("get", "pop", "setdefault", "split", "partition", "group", "findall"),
    *("read", "readline", "readlines", "decode"),
}

WORD_BYTES = bytes(c if chr(c).isalnum() or chr(c) == "_" else ord(" ") for c in range(256))


def needed_word(watched_name: str) -> str:
    """A word without which that call cannot be spelled."""
    root = re.split(r"[.(]", watched_name)[0]
    return watched_name.rpartition(".")[2] if root == "builtins" or "*" in root else root


class Signs:
    def __init__(self, watched_names: frozenset[str]) -> None:
        active = watched_names - {f"*.{method}" for method in PASSIVE}
        words = {*map(needed_word, active), *REFLECTIVE_WORDS, *INDIRECT_WORDS}
        self._words = frozenset(word.encode() for word in words)

    def is_inert(self, source: bytes) -> bool:
        """Outside plain ASCII, one name has many spellings."""
        if len(source) > MAX_SIZE or not source.isascii() or b"coding" in source:
            return False
        return self._words.isdisjoint(source.translate(WORD_BYTES).split()) and parses(source)


def parses(source: bytes) -> bool:
    """As a file, and so without a notebook's commands. This makes no objects of the tree."""
    try:
        symtable.symtable(source.decode(), "", "exec")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True
