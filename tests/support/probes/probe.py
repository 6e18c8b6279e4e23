"""Runs in a sandbox: tries what its arguments say, and prints "done" or the name of the errno.

probe.c does the same. Every hog stops by itself, at the amount that it is given.
"""

import ctypes
import errno
import os
import socket
import sys
import time

MIB = 1 << 20


def missing():
    return OSError(errno.ENOENT, "not found")


def holds(path, text):
    try:
        with open(path, "rb") as file:
            return text.encode() in file.read(65536)
    except OSError:
        return False


def connect(port):
    socket.create_connection(("127.0.0.1", int(port))).close()


def connect_abstract(name):
    with socket.socket(socket.AF_UNIX) as line:
        line.connect("\0" + name)


def read(path, text):
    """At its own path, through init's root, and by its name wherever else it may be."""
    places = [path, f"/proc/1/root{path}"]
    for directory, inner, _ in os.walk("/"):
        places.append(f"{directory}/{os.path.basename(path)}")
        if directory == "/":
            inner[:] = set(inner) - {"usr", "proc"}
    if not any(holds(place, text) for place in places):
        raise missing()


def see_process(pid, text):
    if not any(holds(f"{proc}/{pid}/cmdline", text) for proc in ("/proc", "/opt/shown")):
        raise missing()


def see_variable(text):
    in_own = any(text in value for value in os.environ.values())
    if not in_own and not any(holds(f"/proc/{pid}/environ", text) for pid in (1, 2)):
        raise missing()


def write(path):
    os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666))


def call(*numbers):
    libc = ctypes.CDLL(None, use_errno=True)
    words = [*map(int, numbers), 0, 0, 0, 0, 0, 0][:7]
    if libc.syscall(*map(ctypes.c_long, words)) < 0:
        raise OSError(ctypes.get_errno(), "refused")


def hog_cpu(ms):
    while time.process_time() * 1000 < int(ms):
        pass


def hog_time(ms):
    time.sleep(int(ms) / 1000)


def hog_memory(mb, hold_ms):
    held = [b"x" * MIB for _ in range(int(mb))]
    hog_time(hold_ms)
    del held


def hog_processes(count):
    for _ in range(int(count)):
        if not os.fork():
            time.sleep(30)
            os._exit(0)


def hog_disk(mb):
    for number in range(int(mb)):
        with open(f"{('/tmp', '/home/user', '/dev/shm')[number % 3]}/{number}", "wb") as file:
            file.write(bytes(MIB))


def hog_output(kb):
    sys.stderr.write("x" * 1024 * int(kb))


try:
    globals()[sys.argv[1]](*sys.argv[2:])
    print("done")
except OSError as error:
    print(errno.errorcode[error.errno].replace("ENOTSUP", "EOPNOTSUPP"))  # as C names it
