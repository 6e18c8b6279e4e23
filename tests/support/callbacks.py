"""A receiver of callbacks on loopback."""

import base64
import contextlib
import http.server
import queue
import threading
from dataclasses import dataclass

from standardwebhooks import Webhook

from support.client import wait_for
from support.jobs import COLD

SECRET = "whsec_" + base64.b64encode(b"the secret that signs the callbacks").decode()
NAME = "hooks.example.test"
LOOPBACK = ("--allow-address", "127.0.0.1", "--resolve", f"{NAME}=127.0.0.1")


@dataclass
class Delivery:
    path: str
    headers: dict
    body: bytes

    def verified(self):
        return Webhook(SECRET).verify(self.body, self.headers)


class Receiver(http.server.ThreadingHTTPServer):
    """Answers with each of `answers`, and then with `status`. At /slow it waits for `release`."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            server = self.server
            status, headers = server.answers.pop(0) if server.answers else (server.status, {})
            server.deliveries.put(Delivery(self.path, dict(self.headers), body))
            if self.path == "/slow":
                server.release.wait()
            with contextlib.suppress(OSError):
                self.send_response(status)
                for name, value in {"Content-Length": "2", **headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(b"ok")

        def log_message(self, *_):
            pass

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.answers, self.status = [], 200
        self.deliveries, self.release = queue.Queue(), threading.Event()

    def callback(self, path="/hook", host="127.0.0.1", scheme="http"):
        return {"url": f"{scheme}://{host}:{self.server_port}{path}", "secret": SECRET}

    def next(self):
        return self.deliveries.get(timeout=60)

    @property
    def flags(self):
        return (*COLD, *LOOPBACK, "--allow-callback", f"*:{self.server_port}")


@contextlib.contextmanager
def receiving(tls=None):
    with Receiver() as receiver:
        if tls:
            receiver.socket = tls.wrap_socket(receiver.socket, server_side=True)
        threading.Thread(target=receiver.serve_forever, args=(0.02,), daemon=True).start()
        yield receiver
        receiver.release.set()
        receiver.shutdown()


def progress(client, job_id, status, attempts=0):
    def reached():
        shown = client.get(f"/jobs/{job_id}/callback").expect(200)
        return shown if shown["status"] == status and shown["attempts"] >= attempts else None

    return wait_for(reached, f"the callback to be {status}")
