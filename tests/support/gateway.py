"""What the tests of the gateway and of secrets share."""

import textwrap

from support.host import children, command_line

# The analysis would stop some of these programs before the gateway could.
GATEWAY_FLAGS = ("--start", "cold", "--analysis", "off")

PRELUDE = """\
import os, socket, time

def connect(pattern):
    name, port = pattern.split(":")
    return socket.create_connection((name, int(port)))

def secure(pattern, name=""):
    import ssl
    context = ssl.create_default_context()
    context.check_hostname = name == ""
    name = pattern.split(":")[0] if name == "" else name
    return context.wrap_socket(connect(pattern), server_hostname=name)

def rest(connection):
    data = b""
    try:
        while piece := connection.recv(1 << 16):
            data += piece
    except ConnectionResetError:
        data += b"<reset>"
    return data.decode("latin-1")

def exchange(pattern, *pieces):
    try:
        connection = connect(pattern)
        for piece in pieces:
            connection.sendall(piece.encode("latin-1"))
            time.sleep(0.02 if len(pieces) > 1 else 0)
    except ConnectionError:
        return "<reset>"
    return rest(connection)
"""


def program(code):
    return PRELUDE + textwrap.dedent(code)


def run(client, code, **fields):
    """Runs code that may use the prelude and all the service's hosts, and must succeed."""
    job = client.execute(program(code), **{"network": True} | fields)
    assert job["status"] == "succeeded", (job["stderr"], job["denials"])
    return job


def hints(job):
    return " ".join(denial["hint"] for denial in job["denials"] if denial["kind"] == "network")


def gateway_pid(service):
    """None while it has no gateway."""
    found = (pid for pid in children(service.pid) if command_line(pid) == "cordon\0gateway\0")
    return next(found, None)
