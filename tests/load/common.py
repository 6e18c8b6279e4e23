import collections
import contextlib
import http.client
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor


class Report:
    """What a scenario saw. Threads share it."""

    def __init__(self):
        self.faults, self.figures = [], {}
        self.counts = collections.Counter()
        self._lock = threading.Lock()

    def count(self, name):
        with self._lock:
            self.counts[name] += 1

    def note_most(self, name, value):
        with self._lock:
            self.figures[name] = max(value, self.figures.get(name, value))

    def check(self, condition, fault):
        if not condition:
            self.faults.append(fault)
        return condition


class Line:
    """One connection that is kept open. Unlike Client it checks nothing, and so keeps up."""

    def __init__(self, client):
        self.connection = client.connect()
        self.headers = {"Authorization": f"Bearer {client.key}"} if client.key else {}
        self.last_ms = 0.0

    def call(self, path, body=None):
        """(status, JSON) of a GET, or with a body (JSON, or its bytes) of a POST."""
        start = time.perf_counter()
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        self.connection.request("POST" if body else "GET", path, data, self.headers)
        response = self.connection.getresponse()
        text = response.read()
        self.last_ms = (time.perf_counter() - start) * 1000
        return response.status, json.loads(text)

    def close(self):
        self.connection.close()


def health_checker(report):
    """An action for repeating()."""

    def check_health(line):
        status, answer = line.call("/health")
        report.check(status == 200, f"/health answered {status}: {answer}")
        report.note_most("slowest /health, ms", line.last_ms)
        time.sleep(0.1)

    return check_health


CONNECTION_ERRORS = (OSError, http.client.HTTPException)


@contextlib.contextmanager
def repeating(client, actions, tolerated=()):
    """Each action is called with a Line of its own, at least once and until the block ends.

    An exception in `tolerated` ends its thread quietly.
    """
    # Starting a thread takes long once hundreds of others are busy, so they all begin together.
    begun, over = threading.Event(), threading.Event()

    def repeat(action):
        begun.wait()
        with contextlib.closing(Line(client)) as line, contextlib.suppress(*tolerated):
            action(line)
            while not over.is_set():
                action(line)

    with ThreadPoolExecutor(len(actions)) as pool:
        try:
            futures = [pool.submit(repeat, action) for action in actions]
            begun.set()
            yield
        finally:
            over.set()
            begun.set()
    for future in futures:
        future.result()
