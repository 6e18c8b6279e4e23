"""A web app for a session to serve: python3 web_app.py HOST PORT. It needs no package."""

import base64
import hashlib
import json
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote_to_bytes

WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"


class App(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def __getattr__(self, name):
        if not name.startswith("do_"):
            raise AttributeError(name)
        route, _, self.query = self.path[1:].partition("?")
        return getattr(App, f"serve_{route}", App.describe).__get__(self)

    def pieces(self):
        if "Transfer-Encoding" in self.headers:
            while size := int(self.rfile.readline(), 16):
                yield self.rfile.read(size + 2)[:-2]
            self.rfile.readline()
            return
        left = int(self.headers.get("Content-Length", 0))
        while left and (piece := self.rfile.read(min(left, 1 << 16))):
            left -= len(piece)
            yield piece

    def begin(self, status=200, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def answer(self, body, media_type):
        self.begin(Content_Type=media_type, Content_Length=len(body))
        if self.command != "HEAD":
            self.wfile.write(body)

    def chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def describe(self):
        seen = {
            "method": self.command,
            "target": self.path,
            "headers": {name.lower(): value for name, value in self.headers.items()},
            "sha256": hashlib.sha256(b"".join(self.pieces())).hexdigest(),
        }
        self.answer(json.dumps(seen).encode(), "application/json")

    def serve_page(self):
        self.answer(b"<!doctype html><h1>From the session</h1>", "text/html")

    def serve_raw(self):
        """Answers with the bytes in the query, without reading the body."""
        self.wfile.write(unquote_to_bytes(self.query).replace(b"LONG", b"x" * 20000))
        self.close_connection = True

    def serve_echo(self):
        """Writes each piece back before it reads the next."""
        self.begin(Transfer_Encoding="chunked")
        for piece in self.pieces():
            self.chunk(piece)
        self.chunk(b"")

    def serve_events(self):
        """Sends one event, and then stays silent until the client leaves."""
        self.begin(Content_Type="text/event-stream", Transfer_Encoding="chunked")
        self.chunk(b"data: first\n\n")
        self.rfile.read(1)

    def serve_socket(self):
        """A WebSocket that greets together with its handshake, and echoes each message."""
        key = self.headers["Sec-WebSocket-Key"] + WEBSOCKET_GUID
        accept = base64.b64encode(hashlib.sha1(key.encode()).digest())
        self.wfile.write(
            b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
            b"Sec-WebSocket-Accept: %s\r\n\r\n\x81\x05hello" % accept
        )
        self.close_connection = True
        if self.query == "never-read":
            threading.Event().wait()
        while len(start := self.rfile.read(2)) == 2:
            short = start[1] & 127
            long = self.rfile.read({126: 2, 127: 8}.get(short, 0))
            size = int.from_bytes(long, "big") or short
            mask = (self.rfile.read(4) * (size // 4 + 1))[:size]
            data = int.from_bytes(self.rfile.read(size), "big") ^ int.from_bytes(mask, "big")
            self.wfile.write(bytes([start[0], short]) + long + data.to_bytes(size, "big"))

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    address_family = socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET
    request_queue_size = 128


with Server((sys.argv[1], int(sys.argv[2])), App) as server:
    print("listening", flush=True)
    server.serve_forever()
