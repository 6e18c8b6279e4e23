"""Starts a web app in a session, and visits it. No name is looked up: all lead to the service."""

import contextlib
from pathlib import Path
from urllib.parse import quote, urlsplit

from support.client import Answer

WEB_APP = (Path(__file__).parent / "probes/web_app.py").read_text()


def start_app(session, port=8000, host="127.0.0.1"):
    session.upload("web_app.py", WEB_APP.encode()).expect(200)
    command = ["python3", "web_app.py", host, str(port)]
    code = f"import subprocess\napp{port} = subprocess.Popen({command}, stdout=subprocess.PIPE)\n"
    assert session.output(f"{code}print(app{port}.stdout.readline().decode())") == "listening\n\n"


def open_port(session, port=8000, **fields):
    opened = session.client.post(f"{session.path}/ports", {"port": port, **fields}).expect(201)
    return Visitor(session.client, opened["url"])


class Visitor:
    """Someone who has the URL, and no key."""

    def __init__(self, client, url):
        self.client, self.url = client, url
        self.host, self.origin = urlsplit(url).netloc, url.rstrip("/")

    def send(self, method, path, body=None, headers=None):
        headers = {"Host": self.host} | (headers or {})
        return self.client.with_key(None).send(method, path, body=body, headers=headers)

    def request(self, method, path="/", body=None, headers=None):
        with contextlib.closing(self.send(method, path, body, headers)) as connection:
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read())

    def get(self, path="/", headers=None):
        return self.request("GET", path, headers=headers)

    def seen(self, headers=None):
        """The headers that the app gets."""
        return self.get(headers=headers).expect(200)["headers"]

    def raw(self, answer, method="GET", body=None):
        """What the visitor gets when the app answers with these bytes."""
        return self.request(method, f"/raw?{quote(answer)}", body)

    @contextlib.contextmanager
    def events(self):
        """Yields a stream whose first event has been read."""
        with contextlib.closing(self.send("GET", "/events")) as connection:
            response = connection.getresponse()
            assert (response.status, response.read(13)) == (200, b"data: first\n\n")
            yield response

    @contextlib.contextmanager
    def websocket(self, path="/socket"):
        """Yields a WebSocket whose greeting has been read."""
        handshake = {
            "Connection": "keep-alive, Upgrade",
            "Upgrade": "WebSocket",
            "Sec-WebSocket-Key": "dGhlIHNhbXBsZSBub25jZQ==",
        }
        connection = self.send("GET", path, headers=handshake)
        with contextlib.closing(connection), connection.sock.makefile("rwb") as stream:
            head = b"".join(iter(lambda: stream.readline() or b"\r\n", b"\r\n"))
            assert head.startswith(b"HTTP/1.1 101 "), head
            assert b"s3pPLMBiTxaQ9kYGzzhZRbK+xOo=" in head
            assert stream.read(7) == b"\x81\x05hello"
            yield WebSocket(connection.sock, stream)


class WebSocket:
    def __init__(self, sock, stream):
        self.sock, self.stream = sock, stream

    def echo(self, data):
        length = len(data).to_bytes(8, "big")
        self.stream.write(b"\x82\xff" + length + bytes(4) + data)
        self.stream.flush()
        assert self.stream.read(10) == b"\x82\x7f" + length
        return self.stream.read(len(data))

    def await_end(self):
        with contextlib.suppress(ConnectionError):
            assert self.stream.read(1) == b""
