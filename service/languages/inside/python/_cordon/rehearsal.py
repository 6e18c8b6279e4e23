"""Run in each warm process before its program is known: see rehearse() in native.c."""

import sys

print(str(12345)[:0], end="")
sys.stdout.flush()
