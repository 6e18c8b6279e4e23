"""Runs inside a session. `build SEED` makes a random tree; `describe` prints what there is."""

import hashlib
import json
import os
import random
import socket
import stat
import sys

PLACES = [b"/workspace", b"/home/user", b"/tmp", b"/dev/shm", b"/data", b"/own"]
NAMES = [b"a", b" ", b"-rf", b"new\nline", b"\xff\xfe", "é".encode(), b"__pycache__", b"n" * 240]
TARGETS = [b"/etc/passwd", b"../../..", b"/", b"missing", b".", b"t" * 4000]
SIZES = [0, 1, 4095, 4096, 70000, (256 << 10) - 20, (2 << 20) + 1]
MODES = [0o644, 0o755, 0o400, 0o000, 0o4711, 0o1777, 0o200]


def write(path, chance):
    with open(path, "wb") as file:
        for _ in range(chance.choice([1, 1, 1, 3])):
            file.write(chance.randbytes(chance.choices(SIZES, [4, 4, 4, 4, 4, 2, 1])[0]))
            file.seek(chance.choice([0, 0, 5000, 1 << 33]), os.SEEK_CUR)
        file.truncate()


def build(seed):
    chance = random.Random(seed)
    os.makedirs(b"/own", exist_ok=True)
    directories, others = list(PLACES), []
    for number in range(120):
        parent = chance.choice(directories)
        path = b"%s/%s%d-%d" % (parent, chance.choice(NAMES), seed, number)
        kind = chance.choices("dflhps", [4, 8, 2, 2, 1, 1])[0]
        same_mount = [one for one in others if one.startswith(b"/dev") == path.startswith(b"/dev")]
        if kind == "d":
            os.mkdir(path)
        elif kind == "l":
            os.symlink(chance.choice(TARGETS), path)
        elif kind == "h" and same_mount:
            os.link(chance.choice(same_mount), path, follow_symlinks=False)
        elif kind == "p":
            os.mkfifo(path)
        elif kind == "s" and len(path) < 100:
            socket.socket(socket.AF_UNIX).bind(path)
        else:
            write(path, chance)
        (directories if kind == "d" else others).append(path)
    for path in others + directories[: len(PLACES) - 1 : -1]:
        time = chance.choice([0, -(10**15), 10**18 + 7, chance.randrange(4 * 10**18)])
        os.utime(path, ns=(time, time), follow_symlinks=False)
        if not os.path.islink(path):
            os.chmod(path, chance.choice(MODES))


def digest_of(path):
    digest = hashlib.sha256()
    with open(path, "rb", buffering=0) as file:
        at = 0
        while True:
            try:
                at = file.seek(at, os.SEEK_DATA)
            except OSError:
                return digest.hexdigest()
            page = os.pread(file.fileno(), 4096, at)
            digest.update(b"%d %s" % (at, page))
            at += len(page)


def describe(path, found, first_names):
    status = os.lstat(path)
    first_name = first_names.setdefault(status.st_ino, repr(path))
    entry = found[repr(path)] = [status.st_mode, status.st_mtime_ns, status.st_nlink, first_name]
    if stat.S_ISLNK(status.st_mode):
        entry.append(repr(os.readlink(path)))
        return
    os.chmod(path, status.st_mode | 0o500)
    if stat.S_ISDIR(status.st_mode):
        for name in sorted(os.listdir(path)):
            describe(path + b"/" + name, found, first_names)
    elif stat.S_ISREG(status.st_mode):
        entry += [status.st_size, digest_of(path)]
    os.chmod(path, status.st_mode)


if sys.argv[1] == "build":
    build(int(sys.argv[2]))
else:
    everything, names = {}, {}
    for place in PLACES:
        describe(place, everything, names)
    print(json.dumps(everything))
