"""Executes its arguments under a seccomp filter that has a listener, as WSL 2's mirrored
networking does with every process. The filter allows every call."""

import ctypes
import os
import platform
import struct
import sys

SECCOMP = {"x86_64": 317, "aarch64": 277}[platform.machine()]
SET_NO_NEW_PRIVS, SET_MODE_FILTER, NEW_LISTENER, RETURN, ALLOW = 38, 1, 8, 6, 0x7FFF0000

libc = ctypes.CDLL(None)
code = ctypes.create_string_buffer(struct.pack("HBBI", RETURN, 0, 0, ALLOW))
assert libc.prctl(SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0
program = struct.pack("HP", 1, ctypes.addressof(code))
listener = libc.syscall(SECCOMP, SET_MODE_FILTER, NEW_LISTENER, program)
assert listener >= 0
os.set_inheritable(listener, True)
os.execv(sys.argv[1], sys.argv[1:])
