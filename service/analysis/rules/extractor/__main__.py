"""Answers each Python source on standard input with its facts. It never runs the source."""

import ast
import json
import struct
import sys

SIZE = struct.Struct("=I")


def extract(source: bytes) -> list[object]:
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return ["syntax", []]
    nothing = ["", "\x01", []]
    facts = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            texts = [a.value if isinstance(a, ast.Constant) else "\x01" for a in node.args]
            arguments = [["", str(text), []] for text in texts]
            facts.append([node.lineno, ast.unparse(node.func), False, nothing, nothing, *arguments])
    return ["whole", facts]


while header := sys.stdin.buffer.read(SIZE.size):
    reply = json.dumps(extract(sys.stdin.buffer.read(SIZE.unpack(header)[0]))).encode()
    sys.stdout.buffer.write(SIZE.pack(len(reply)) + reply)
    sys.stdout.buffer.flush()
