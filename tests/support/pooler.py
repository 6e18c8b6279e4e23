"""A stand-in for a pooler in transaction mode, whose pool is one session of PostgreSQL."""

import contextlib
import select
import socket
import struct
import threading


def _message(kind, body):
    return kind + struct.pack("!I", len(body) + 4) + body


def _log_in(client, server):
    """Passes the first client's log-in on. Returns what greets a client that needs none."""
    server.sendall(client.recv(65536))
    greeting = b""
    while True:
        kind, size = struct.unpack("!cI", server.recv(5, socket.MSG_WAITALL))
        body = server.recv(size - 4, socket.MSG_WAITALL)
        message = _message(kind, bytes(8) if kind == b"K" else body)  # It hides the process id.
        client.sendall(message)
        if kind != b"R" or body == bytes(4):
            greeting += message
        elif body[3] != 12:  # Every step of SCRAM but this last one has a reply.
            server.sendall(client.recv(65536))
        if kind == b"Z":
            return greeting


def _serve(listener, port):
    with listener, contextlib.suppress(OSError), contextlib.ExitStack() as sockets:
        server = sockets.enter_context(socket.create_connection(("127.0.0.1", port)))
        clients = [speaker := sockets.enter_context(listener.accept()[0])]
        greeting = _log_in(speaker, server)
        while True:
            ready = select.select([server, *clients, listener], [], [])[0][0]
            if ready is listener:
                clients.append(sockets.enter_context(listener.accept()[0]))
                clients[-1].recv(65536)
                clients[-1].sendall(greeting)
            elif not (data := ready.recv(65536)):
                return
            elif ready is server:
                speaker.sendall(data)
            else:
                speaker = ready
                server.sendall(data)


@contextlib.contextmanager
def pooled_url(database):
    """It serves until the first of its clients leaves."""
    port = database.server.port
    with socket.create_server(("127.0.0.1", 0)) as listener:
        # The thread has its own copy, since it may outlast this block.
        threading.Thread(target=_serve, args=(listener.dup(), port), daemon=True).start()
        url = database.url.replace(f":{port}/", f":{listener.getsockname()[1]}/")
        yield url + "?sslmode=disable&gssencmode=disable"
