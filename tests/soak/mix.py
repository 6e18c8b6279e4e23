"""The runs. Each kind makes, from a number, a request and the fields that its answer must have."""

import random

from support.running import FORCE_COLD, PATIENT

DOUBLING_C = '#include <stdio.h>\nint main() { int n; scanf("%d", &n); printf("%d\\n", 2 * n); }'


def printing(number, code, **fields):
    return {"code": code, **fields}, {"status": "succeeded", "stdout": f"{2 * number}\n"}


def plain(n):
    return printing(n, f"print({n} * 2)")


def with_library(n):
    return printing(n, "import numpy; print(numpy.int64(input()) * 2)", stdin=str(n))


def cold(n):
    return printing(n, f"print({n} * 2)", env=FORCE_COLD)


def shell(n):
    return printing(n, "setsid sleep 60 & echo $(($1 * 2))", language="bash", args=[str(n)])


def javascript(n):
    return printing(n, f"console.log({n} * 2)", language="javascript")


def compiled(n):
    return printing(n, DOUBLING_C, language="c", stdin=str(n))


def with_files(n):
    code = "print(2 * int(open('a/in').read())); open('out', 'w').write('x' * 5000)"
    return printing(n, code, files=[{"path": "a/in", "content": str(n)}])


def denied(n):
    return printing(n, f"try: open('/usr/decoy', 'w')\nexcept OSError: print({n} * 2)")


def raising(n):
    error = {"type": "ValueError", "message": str(n), "line": 1}
    return {"code": f"raise ValueError({n})"}, {"status": "failed", "error": error}


def crashing(_):
    return {"code": "import os; os.abort()"}, {"signal": "SIGABRT"}


def slow(_):
    return {"code": "import time; time.sleep(60)", "limits": {"timeout_ms": 5}}, {
        "status": "timeout"
    }


def greedy(_):
    code = "import time; held = b'x' * (40 << 20); time.sleep(60)"
    return {"code": code, "limits": PATIENT | {"memory_mb": 16}}, {"status": "memory_limit"}


def loud(_):
    request = {"code": "print('x' * 200000)", "limits": PATIENT | {"output_bytes": 1000}}
    return request, {"status": "succeeded", "stdout_truncated": True}


WEIGHTS = {
    plain: 45, with_library: 5, cold: 2, shell: 8, javascript: 1, compiled: 8, with_files: 8,
    denied: 5, raising: 8, crashing: 3, slow: 3, greedy: 2, loud: 2,
}  # fmt: skip


def run_numbered(number):
    """(request, expected fields), the same for a number every time."""
    (kind,) = random.Random(number).choices(list(WEIGHTS), list(WEIGHTS.values()))
    request, expected = kind(number)
    return {"limits": PATIENT} | request, expected
