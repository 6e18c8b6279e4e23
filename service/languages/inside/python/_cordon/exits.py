"""What sys.exit() means."""

import os
import sys


def exit_code_of(request: SystemExit) -> int:
    code = getattr(request, "code", request)
    if code is None:
        return 0
    if isinstance(code, int):
        return code & 0xFF if -sys.maxsize - 1 <= code <= sys.maxsize else 0xFF
    try:
        if sys.stderr is None:
            os.write(2, f"{code}\n".encode(errors="backslashreplace"))
        else:
            sys.stderr.write(f"{code}\n")
    except Exception:
        pass
    return 1
