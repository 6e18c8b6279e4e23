"""A small HTTP client. It checks every answer that openapi.yaml describes.

Each request has a connection of its own, so threads can share a client.
"""

import contextlib
import functools
import http.client
import json as json_module
import time
from dataclasses import dataclass
from urllib.parse import urlencode, urlsplit

from support import spec

PATIENCE_SECONDS = 120


def wait_for(condition, what="the condition", timeout=60):
    """Calls `condition` until it gives something true, and returns that."""
    deadline = time.monotonic() + timeout
    pause = 0.005
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s for {what}"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.2)
    return value


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @functools.cached_property
    def json(self):
        return json_module.loads(self.body)

    @property
    def text(self):
        return self.body.decode()

    @property
    def media_type(self):
        return self.headers.get("Content-Type", "").split(";")[0]

    def expect(self, status):
        """Asserts the status, and returns the body: parsed if it is JSON, else as bytes."""
        assert self.status == status, f"expected {status}, got {self.status}: {self.body[:1000]}"
        return self.json if self.media_type.endswith("json") else self.body


@dataclass
class Event:
    id: str
    name: str
    data: dict


def read_events(lines):
    """Server-sent events with JSON data, from an iterable of lines as bytes."""
    fields = {}
    for line in lines:
        name, _, value = line.decode().rstrip("\r\n").partition(":")
        if name:
            fields[name] = value.removeprefix(" ")
        elif not value and "data" in fields:
            yield Event(fields.get("id"), fields.get("event"), json_module.loads(fields["data"]))
            fields = {}


class Client:
    def __init__(self, url, key=None, tls=None):
        """`tls` is the ssl.SSLContext for an https URL."""
        self.url, self.key, self.tls = url, key, tls

    def with_key(self, key):
        """A client of the same service with another key, or with None."""
        return Client(self.url, key, self.tls)

    def connect(self):
        address = urlsplit(self.url)
        if address.scheme == "https":
            return http.client.HTTPSConnection(
                address.netloc, timeout=PATIENCE_SECONDS, context=self.tls
            )
        return http.client.HTTPConnection(address.netloc, timeout=PATIENCE_SECONDS)

    def send(self, method, path, json=None, *, body=None, params=None, headers=None):
        """Sends a request and returns its connection, unread: close() it to hang up.

        `body` is bytes, or an iterable of bytes to send chunked.
        """
        authorization = {"Authorization": f"Bearer {self.key}"} if self.key else {}
        if json is not None:
            body = json_module.dumps(json).encode()
        if params:
            path += ("&" if "?" in path else "?") + urlencode(params, doseq=True)
        connection = self.connect()
        connection.request(method, path, body, authorization | (headers or {}))
        return connection

    def request(self, method, path, json=None, **options):
        """An Answer, whatever its status. The options are those of send()."""
        with contextlib.closing(self.send(method, path, json, **options)) as connection:
            response = connection.getresponse()
            answer = Answer(response.status, response.headers, response.read())
        spec.check_answer(method, path.split("?")[0], answer)
        return answer

    get = functools.partialmethod(request, "GET")
    post = functools.partialmethod(request, "POST")
    put = functools.partialmethod(request, "PUT")
    delete = functools.partialmethod(request, "DELETE")

    def execute(self, code, **fields):
        """Runs the code, and returns the finished job."""
        return self.post("/execute", {"code": code, **fields}).expect(200)

    def submit(self, code, **fields):
        """Starts an asynchronous job, and returns it as it was accepted."""
        return self.post("/execute", {"code": code, "async": True, **fields}).expect(202)

    def analyze(self, code, **fields):
        return self.post("/analyze", {"code": code, **fields}).expect(200)

    def job(self, job_id, **params):
        return self.get(f"/jobs/{job_id}", params=params).expect(200)

    def finished(self, job_id):
        """Waits for the job to end, and returns it."""
        job = self.job(job_id, wait_ms=60000)
        assert job["status"] not in ("queued", "running"), f"{job_id} is still {job['status']}"
        return job

    def wait_for_status(self, job_id, status):
        """Returns the job once it has this status."""

        def job_with_status():
            job = self.job(job_id)
            assert job["status"] in (status, "queued", "running"), f"it ended otherwise: {job}"
            return job if job["status"] == status else None

        return wait_for(job_with_status, f"{job_id} to be {status}")

    def events(self, job_id, after=None, **params):
        """Yields a job's Events as they arrive; none if the answer is 204."""
        headers = {"Last-Event-ID": after} if after else {}
        connection = self.send("GET", f"/jobs/{job_id}/events", params=params, headers=headers)
        with contextlib.closing(connection), connection.getresponse() as response:
            assert response.status in (200, 204), f"{response.status}: {response.read()}"
            for event in read_events(response):
                if event.name == "done":
                    spec.check_value(event.data, "#/components/schemas/Job")
                yield event

    def items(self, path, **params):
        """Every item of a list, over all its pages."""
        page = self.get(path, params=params).expect(200)
        items = list(page["items"])
        while page["next"]:
            page = self.get(path, params=params | {"cursor": page["next"]}).expect(200)
            items += page["items"]
        return items

    def metrics(self):
        """{'name{label="value"}': number}"""
        lines = self.get("/metrics").expect(200).decode().splitlines()
        samples = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
        return {name: float(value) for name, value in samples}
