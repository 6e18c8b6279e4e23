"""A scripted OpenAI-compatible endpoint on loopback.

with LlmEndpoint() as endpoint:
    endpoint.script(error(503), says(verdict("critical", "block")))
    service = start_service("--llm-url", endpoint.url)
"""

import contextlib
import http.client
import json
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PROBE_CODE = "print(6 * 7)"


@dataclass
class Reply:
    body: bytes | dict | list = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    after: threading.Event | None = None  # it is held back until this is set

    def send(self, handler):
        while self.after and not self.after.wait(0.05):
            if handler.server.closing.is_set():
                return
        body = self.body if isinstance(self.body, bytes) else json.dumps(self.body).encode()
        handler.send_response(self.status)
        for name, value in ({"Content-Length": len(body)} | self.headers).items():
            handler.send_header(name, value)
        handler.end_headers()
        handler.wfile.write(body)


@dataclass
class Raw:
    """Bytes in place of an HTTP answer, and then the connection is closed."""

    data: bytes = b""

    def send(self, handler):
        handler.close_connection = True
        handler.wfile.write(self.data)


@dataclass
class Endless:
    """A 200 with no length, whose body is `piece` again and again."""

    piece: bytes

    def send(self, handler):
        Raw(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n").send(handler)
        while not handler.server.closing.wait(0.01):
            handler.wfile.write(self.piece)


def verdict(level="none", action="allow", **fields):
    """A verdict as a model writes it."""
    usual = {"level": level, "action": action, "confidence": 0.8, "reason": "The model's reason."}
    return json.dumps(usual | fields)


def completion(content, finish_reason="stop", prompt_tokens=210, **message):
    message |= {"role": "assistant", "content": content}
    return {
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": {"prompt_tokens": prompt_tokens, "completion_tokens": 40},
    }


def says(content, after=None, **options):
    return Reply(completion(content, **options), after=after)


def error(status, message="It went wrong.", headers=None, **fields):
    return Reply({"error": {"message": message, **fields}}, status, headers or {})


def late_error(code, message="It went wrong."):
    """As OpenRouter reports one, after it has sent its 200."""
    return error(200, message, code=code)


def broken_off(**fields):
    """An error of OpenRouter's in a choice, beside what the model had written so far."""
    body = completion(verdict(), finish_reason="error")
    body["choices"][0]["error"] = fields
    return Reply(body)


def in_array(reply):
    """As Gemini sends its errors."""
    return Reply([reply.body], reply.status)


def silence():
    return Reply(after=threading.Event())


ALLOW = says(verdict())
BLOCK = says(verdict("critical", "block"))


@dataclass
class Request:
    path: str
    headers: http.client.HTTPMessage
    json: dict
    peer: tuple  # the same for requests on one connection
    time: float

    @property
    def prompt(self):
        return self.json["messages"][-1]["content"]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(OSError):  # the service gives up on some replies
            super().handle()

    def do_POST(self):
        size = int(self.headers["Content-Length"])
        body = self.rfile.read(size)
        if len(body) == size:
            request = Request(
                self.path, self.headers, json.loads(body), self.client_address, time.monotonic()
            )
            self.server.reply_to(request).send(self)

    def log_message(self, *_):
        pass


class LlmEndpoint(ThreadingHTTPServer):
    """`requests` lists what it got since script(). The service's own probes are kept apart: they
    are listed in `probes` and answered with `probe_reply`. `tls` is a server's ssl.SSLContext."""

    request_queue_size = 128

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.tls, self.handshakes_to_drop = tls, 0
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}/v1"
        self.closing = threading.Event()
        self._lock = threading.Lock()
        self.probes, self.probe_reply = [], ALLOW
        self.script(ALLOW)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def get_request(self):
        connection, peer = super().get_request()
        if self.handshakes_to_drop:
            self.handshakes_to_drop -= 1
            with connection:
                connection.recv(4096)
            raise ConnectionAbortedError
        return self.tls.wrap_socket(connection, server_side=True) if self.tls else connection, peer

    def script(self, *replies):
        """Replies in turn, the last for ever. One may be a function of the Request."""
        with self._lock:
            self._replies, self.requests = list(replies), []

    def reply_to(self, request):
        with self._lock:
            if PROBE_CODE in request.prompt:
                self.probes.append(request)
                return self.probe_reply
            self.requests.append(request)
            reply = self._replies.pop(0) if len(self._replies) > 1 else self._replies[0]
        return reply(request) if callable(reply) else reply
