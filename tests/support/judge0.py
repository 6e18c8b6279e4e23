"""What the tests of Judge0's API share."""

import base64
import contextlib
import io
import os
import socket
import subprocess
import sys
import threading
import zipfile
from pathlib import Path

from support.client import wait_for

PYTHON, BASH, C, MULTI_FILE = 71, 46, 50, 89

# This runs in a new network namespace. It brings loopback up, hands the test a listener at the
# address that the docs use, and becomes the script.
ENTER = """
import fcntl, os, socket, struct, sys
assert os.readlink("/proc/self/ns/net") != sys.argv[1]
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
listener = socket.create_server(("127.0.0.1", 8787))
socket.send_fds(socket.socket(fileno=int(sys.argv[2])), [b"."], [listener.fileno()])
os.execvp("bash", ["bash", "-euo", "pipefail", "-c", sys.argv[3]])
"""


def _copy(source, target):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)


def _relay(listener, port, sockets):
    with contextlib.suppress(OSError):
        while True:
            inner = sockets.enter_context(listener.accept()[0])
            outer = sockets.enter_context(socket.create_connection(("127.0.0.1", port)))
            for ends in ((inner, outer), (outer, inner)):
                threading.Thread(target=_copy, args=ends, daemon=True).start()


def run_cut_off(script, service, directory, **variables):
    """Runs a script where localhost:8787 is the service, and no other host exists.

    Judge0's client falls back to a hosted service, so no test may import it anywhere else.
    """
    with contextlib.ExitStack() as sockets:
        ours, theirs = map(sockets.enter_context, socket.socketpair())
        words = [os.readlink("/proc/self/ns/net"), str(theirs.fileno()), script]
        process = subprocess.Popen(
            ["unshare", "--user", "--map-root-user", "--net", sys.executable, "-c", ENTER, *words],
            env={"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin", **variables},
            cwd=directory,
            pass_fds=[theirs.fileno()],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        sockets.callback(process.kill)
        theirs.close()
        for fd in socket.recv_fds(ours, 1, 1)[1]:
            listener = sockets.enter_context(socket.socket(fileno=fd))
            sockets.callback(listener.shutdown, socket.SHUT_RDWR)
            arguments = (listener, service.port, sockets)
            threading.Thread(target=_relay, args=arguments, daemon=True).start()
        printed, errors = process.communicate()
    assert process.returncode == 0, errors
    return printed


def encoded(data):
    return base64.b64encode(data.encode() if isinstance(data, str) else data).decode()


def zipped(files, compression=zipfile.ZIP_DEFLATED):
    """{name or ZipInfo: content} as `additional_files`."""
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", compression) as writer:
        for name, content in files.items():
            writer.writestr(name, content)
    return encoded(archive.getvalue())


def unzipped(text):
    with zipfile.ZipFile(io.BytesIO(base64.b64decode(text))) as reader:
        return {name: reader.read(name) for name in reader.namelist()}


def post(client, source, language=PYTHON, params=None, **fields):
    body = {"source_code": source, "language_id": language, **fields}
    return client.post("/judge0/submissions", body, params=params)


def run(client, source, language=PYTHON, **fields):
    """The finished submission, with all its fields."""
    return post(client, source, language, {"wait": "true", "fields": "*"}, **fields).expect(201)


def finished(client, token, **params):
    def ended():
        shown = client.get(f"/judge0/submissions/{token}", params=params).expect(200)
        return shown if shown["status"]["id"] > 2 else None

    return wait_for(ended, f"{token} to end")
