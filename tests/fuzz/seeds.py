"""Writes each target's first inputs into DIRECTORY/NAME/."""

import json
import struct
import sys
from pathlib import Path

import tomllib

SAMPLES = [
    sample
    for path in sorted((Path(__file__).parents[1] / "samples").glob("*.toml"))
    for sample in tomllib.loads(path.read_text())["sample"]
]


def wire(*fields):
    return b"".join(struct.pack("=I", len(field)) + field + b"\0" for field in fields)


def completion(content):
    return json.dumps({"choices": [{"message": {"content": content}, "finish_reason": "stop"}]})


VERDICTS = [
    '{"reason": "Prints.", "level": "none", "action": "allow", "confidence": 0.9}',
    '<think>{}</think>```json\n{"niveau": "eleve", "action": "bloquer", "motif": "sk-1"}\n```',
    '{"risque": "faible", "raisons": ["a", "b"]}',
]
REQUEST = {
    "code": "```py\nprint(1)\n```",
    "language": "py",
    "stdin": "aGk=",
    "stdin_encoding": "base64",
    "args": ["a"],
    "env": {"A": "b"},
    "files": [{"path": "./a/../b/c.txt", "content": "x", "encoding": "utf8"}],
    "limits": {"timeout_ms": 5.0, "disk_mb": 1},
    "metadata": {"n": 1},
}
SEEDS = {
    "rules": [sample["code"] for sample in SAMPLES],
    "requests": [json.dumps(REQUEST), "~~~\r\nprint(1)\r\n~~~", b"\0\0\0\0\2{}", "a[b]>=1.*,<2"],
    "llm_replies": [*VERDICTS, *map(completion, VERDICTS), '{"error": {"code": "max_tokens"}}'],
    "sandbox_messages": [
        wire(wire(b"error", b"KeyError", b"'a'", b"3"), wire(b"done", b"1")),
        wire(wire(b"result", b"image/png", b"\x89PNG", b"text/plain", "żółw🐢".encode())),
        struct.pack("=ii", 1, 0) + b"/usr/file",
        b"\0\1\1\0\0\1\0\0\0\0\0\0\1a\7invalid\0\0\1\0\1",
    ],
}

for target, seeds in SEEDS.items():
    directory = Path(sys.argv[1], target)
    directory.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (directory / f"seed-{number}").write_bytes(
            seed if isinstance(seed, bytes) else seed.encode()
        )
