"""The channel between the service and a program, spoken without the service's own hooks."""

import textwrap

from support.running import run
from support.sessions import Session

CLIENT = """
import socket, struct

def pack(*fields):
    return b"".join(struct.pack("=I", len(field)) + field + b"\\0" for field in fields)

def unpack(data):
    while data:
        (size,) = struct.unpack_from("=I", data)
        yield data[4 : 4 + size]
        data = data[5 + size :]

def connect():
    connection = socket.socket(socket.AF_UNIX)
    connection.connect("\\0cordon-reports")
    return connection

def ask(*fields):
    with connect() as connection:
        connection.sendall(pack(pack(*fields)))
        connection.shutdown(socket.SHUT_WR)
        (answer,) = unpack(connection.makefile("rb").read())
        print(*(field.decode() for field in unpack(answer)), sep="|")
"""


def speak(client, code, *limits):
    return run(client, CLIENT + textwrap.dedent(code), *limits)


def test_a_message_that_asks_is_answered(client):
    code = """
        with connect() as connection:
            connection.sendall(pack(pack(b"result", b"0", b"text/plain", b"half"))[:-3])
        ask(b"result", b"1", b"text/plain", b"kept")
        ask(b"nonsense", b"2")
        ask(b"done", b"3", b"0")
    """
    job = speak(client, code)
    assert job["stdout"].splitlines() == [
        "ok|1",
        "refused|2|the kind of message is unknown",
        "refused|3|only a session's interpreter may send this kind of message",
    ]
    assert job["results"] == [{"text/plain": "kept"}]


def test_a_program_that_never_reads_its_answers_still_times_out(client):
    code = """
        connect().sendall(pack(pack(b"nonsense", b"1")) * 200_000)
        print("all was read")
    """
    job = speak(client, code, {"timeout_ms": 500})
    assert (job["status"], job["stdout"]) == ("timeout", "")


def test_a_call_larger_than_the_socket_holds_arrives_whole(client):
    code = f"text = '{'x' * 900_000}'\nprint(len(text))"
    with Session(client) as session:
        assert [session.output(code), session.output(code)] == ["900000\n"] * 2


def test_a_traceback_ends_stderr_whatever_its_size(client):
    with Session(client) as session:
        for size in (10, 20_000_000):
            job = session.run(f"import os\nos.write(2, b'first\\n')\nraise KeyError('x' * {size})")
            assert job["error"]["type"] == "KeyError"
            assert job["stderr"].startswith("first\n")
            assert job["stderr"].count("Traceback (most recent call last)") == 1
            assert job["stderr"].rstrip().endswith("xxx'")
