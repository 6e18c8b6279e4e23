"""Hosts for sandboxes to reach. Each is a listener of the test's own on loopback, and has a name
under .test that the service learns through --resolve.

    with Authority() as authority, WebHost("api.test", authority) as api:
        service = start_service(*flags_for(api), env=authority.service_env)
        service.client.execute(f"...{api.url}/hello...", network={"allow": [api.pattern]})
"""

import contextlib
import http.server
import json
import select
import shutil
import socketserver
import ssl
import tempfile
import threading
from dataclasses import dataclass
from email.message import Message
from pathlib import Path

from support.certificates import issue_certificate
from support.client import wait_for

# The service must not send a test's connections to a proxy that this machine happens to use.
NO_PROXY = {
    spelling: None
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
    for spelling in (name, name.upper())
}


class Authority(contextlib.AbstractContextManager):
    """A certificate authority. A service that has `service_env` trusts it."""

    def __init__(self):
        self.directory = Path(tempfile.mkdtemp(prefix="cordon-authority-"))
        self.directory.chmod(0o755)  # The service may run as another user.
        self.certificate, self._key = issue_certificate(
            self.directory, "authority", "-addext", "keyUsage=critical,keyCertSign"
        )
        self.service_env = NO_PROXY | {"SSL_CERT_FILE": self.certificate}

    def __exit__(self, *_):
        shutil.rmtree(self.directory)

    def server_context(self, name):
        signer = ["-CA", self.certificate, "-CAkey", self._key]
        extensions = ["-addext", f"subjectAltName=DNS:{name}"]
        extensions += ["-addext", "basicConstraints=critical,CA:FALSE"]
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*issue_certificate(self.directory, name, *signer, *extensions))
        return context


class TcpHost(socketserver.ThreadingTCPServer):
    """Calls `serve(socket)` on a thread for each connection, and counts them in `accepted`."""

    daemon_threads = allow_reuse_address = True
    block_on_close = False
    request_queue_size = 1024

    def __init__(self, name, serve, address="127.0.0.1", port=0):
        super().__init__((address, port), None)
        self.name, self.serve, self._accepted = name, serve, 0
        self._accepting = threading.Lock()
        self.address, self.port = self.server_address
        self.pattern = f"{name}:{self.port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def get_request(self):
        with self._accepting:
            request = super().get_request()
            self._accepted += 1
        return request

    @property
    def accepted(self):
        """Waits for the backlog first, or a test's connection could be counted in the next test."""
        wait_for(lambda: not select.select([self], [], [], 0)[0], "the backlog to be accepted")
        with self._accepting:
            return self._accepted

    def finish_request(self, request, client_address):
        with contextlib.suppress(OSError):  # Many tests cut a connection on purpose.
            self.serve(request)


def echo(connection):
    while data := connection.recv(65536):
        connection.sendall(data)


@dataclass
class Received:
    method: str
    path: str
    headers: Message
    body: bytes


class WebHandler(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def reply(self, body, status=200, **headers):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(Received(self.command, self.path, self.headers, body))
        route, _, rest = self.path[1:].partition("/")
        if route in self.server.routes:
            self.server.routes[route](self, rest)
        else:
            super().do_GET()

    do_POST = do_PUT = do_GET


def send_mebibytes(handler, count):
    handler.reply(b"", **{"Content-Length": int(count) << 20})
    block = bytes(1 << 20)
    for _ in range(int(count)):
        handler.wfile.write(block)


class WebHost(TcpHost):
    """Speaks HTTP, or HTTPS if it has an authority, and keeps what it gets in `requests`.

    `routes` maps the first part of a path to a function of the handler and the rest of the path,
    and a test may add to it. Any other path is a file under `directory`.
    """

    def __init__(self, name, authority=None, **where):
        self.tls = authority and authority.server_context(name)
        self.requests = []
        self.directory = Path(tempfile.mkdtemp(prefix="cordon-host-"))
        self.routes = {
            "hello": lambda handler, _: handler.reply(f"hello from {name}".encode()),
            "headers": lambda handler, _: handler.reply(json.dumps(dict(handler.headers)).encode()),
            "redirect": lambda handler, url: handler.reply(b"", 302, Location=url),
            "mebibytes": send_mebibytes,
        }
        super().__init__(name, self._serve_http, **where)
        self.url = f"{'https' if authority else 'http'}://{self.pattern}"

    def __exit__(self, *_):
        super().__exit__()
        shutil.rmtree(self.directory)

    def _serve_http(self, connection):
        if self.tls:
            connection = self.tls.wrap_socket(connection, server_side=True)
        with connection:
            WebHandler(connection, ("", 0), self, directory=self.directory)


def flags_for(*hosts):
    """The flags with which a service allows these hosts, and finds them."""
    flags = []
    for host in hosts:
        flags += ["--allow-host", host.pattern, "--resolve", f"{host.name}={host.address}"]
        flags += ["--allow-address", f"{host.address}/32"]
    return flags
