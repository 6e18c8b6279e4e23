"""Answers each Python source on standard input with its facts. It never runs the source.

A message, either way, is its size as a native 32-bit integer and then its bytes. python.c describes
the context that may come before a source.
"""

import ast
import gc
import json
import struct
import sys
import warnings
from contextlib import suppress
from typing import Any

import notebook
from facts import Facts, Watched
from folding import Folder
from prefilter import Prefilter
from statements import Statements
from walker import LIMITS

SIZE = struct.Struct("=I")
OBJECTS_PER_COLLECTION = 2000


def parse_all_ways(source: bytes) -> list[ast.Module]:
    """Returns the trees that the source can give, as a file and as a notebook cell."""
    cell, trees = source.decode(errors="replace"), []
    # A file obeys a coding declaration and a cell does not, so code can hide from either.
    if b"coding" in b"".join(source.split(b"\n", 2)[:2]):
        with suppress(SyntaxError, ValueError):
            trees.append(ast.parse(source))
    with suppress(SyntaxError, ValueError):
        trees.append(notebook.parse(cell.removeprefix("\ufeff")))
    return trees


def make_walker(facts: Facts, folder: Folder, context: dict[str, Any] | None) -> Statements:
    """Most sources have no context, so the code for one is loaded only when it is needed."""
    if context is None:
        return Statements(facts, folder)
    if "close" not in context:
        from modules import Modules

        return Modules(facts, folder, context)
    from inputs import Inputs

    return Inputs(facts, folder, context)


def extract(request: bytes, watched: Watched, trees: list[ast.Module]) -> bytes:
    """Leaves the trees in `trees`, so that the caller can free them after it has replied."""
    facts, source, context = Facts(watched), request, None
    try:
        if request.startswith(b"\0"):
            header, _, source = request[1:].partition(b"\0")
            context = json.loads(header)
        facts.may_catch = b"except" in source or b"MemoryError" in source
        trees += parse_all_ways(source)
        for tree in trees:
            make_walker(facts, Folder(len(source)), context).follow_module(tree)
        if facts.reads_inputs and (facts.found or context):
            facts.note("<inputs>")
    except LIMITS:
        return facts.reply("partial")
    except Exception:
        facts.met_unknown_syntax = True
    if facts.met_unknown_syntax:
        return facts.reply("unknown")
    return facts.reply("whole" if trees else "syntax")


def pin_heap() -> list[bytes]:
    """Keeps a few MB of both allocators' memory from going back to the kernel after each source,
    since faulting it in again is a good part of a parse."""
    small = [bytes(200) for _ in range(16_000)]
    large = [bytes(8000) for _ in range(400)]
    return [*small[::1000], large[-1]]


def main() -> None:
    sys.setrecursionlimit(5000)
    warnings.simplefilter("ignore")
    with open("watched.txt") as names:
        watched = Watched(names.read().split())
    prefilter, no_facts = Prefilter(watched.names), Facts(watched).reply("whole")
    _pins = pin_heap()
    # Collecting while a tree grows only costs time, so it waits until the reply is out.
    gc.freeze()
    gc.disable()
    requests, replies = sys.stdin.buffer, sys.stdout.buffer
    while header := requests.read(SIZE.size):
        trees: list[ast.Module] = []
        source = requests.read(SIZE.unpack(header)[0])
        reply = no_facts if prefilter.can_skip(source) else extract(source, watched, trees)
        replies.write(SIZE.pack(len(reply)) + reply)
        replies.flush()
        trees.clear()
        if gc.get_count()[0] > OBJECTS_PER_COLLECTION:
            gc.collect()


if __name__ == "__main__":
    main()
