"""Clients that submit jobs through a balancer, retry as real ones would, and note how each ends."""

import collections
import contextlib
import http.client
import itertools
import random
import secrets
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from support.client import Answer, Client, wait_for
from support.hosts import TcpHost

SUBMITTERS, WATCHERS = 12, 6
MAX_BATCH, MAX_UNFINISHED = 12, 150
UNFINISHED = ("queued", "running")
# Every job has a token of its own. It tells the witness, and prints what the witness answers.
PROGRAM = """read -r token seconds
exec 3<>/dev/tcp/{name}/{port} || exit
echo "$token" >&3
read -r answer <&3 || exit
sleep "$seconds"
echo "$token $answer"
"""


class Witness(TcpHost):
    """Sees programs start, outside the service. `answers` has, by token, one for each start."""

    def __init__(self):
        self.answers = {}
        super().__init__("witness.test", self._answer)

    def _answer(self, connection):
        with connection.makefile() as lines:
            token = lines.readline()
        if token.endswith("\n"):
            answer = secrets.token_hex(8)
            self.answers.setdefault(token.strip(), []).append(answer)
            connection.sendall(f"{answer}\n".encode())


class ImpatientClient(Client):
    """Gives up on a frozen replica, so that its retry reaches another one meanwhile."""

    def connect(self):
        connection = super().connect()
        connection.timeout = 5
        return connection

    def ask(self, method, path, body, **options):
        """The answer is not checked against the spec, since it may be the balancer's own."""
        with contextlib.closing(self.send(method, path, body, **options)) as connection:
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read())


@dataclass
class Acknowledged:
    token: str
    id: str
    client: ImpatientClient
    ending: dict | None = None  # the first final state that any replica showed


def ending_of(job):
    return {name: job[name] for name in ("status", "stdout", "exit_code", "node", "finished_at")}


class Traffic:
    """Gets `total` jobs acknowledged, as fast as allow() lets it. Leaving waits for their ends."""

    def __init__(self, url, keys, witness, total, seed):
        self.acknowledged, self.faults = [], []
        self.setbacks = collections.Counter()
        self.witness = witness
        self._clients = [ImpatientClient(url, key) for key in keys]
        self._total, self._allowed, self._taken = total, 0, 0
        self._random = random.Random(seed)
        self._tokens = (f"t{number}" for number in itertools.count())
        self._unfinished = []
        self._changed = threading.Condition()
        self._is_over = False
        self._pool = ThreadPoolExecutor(SUBMITTERS + 1)

    def __enter__(self):
        self._submitters = [self._pool.submit(self._submit_all) for _ in range(SUBMITTERS)]
        self._watcher = self._pool.submit(self._watch)
        return self

    def __exit__(self, failure, *_):
        if not failure:
            self.allow(self._total)
            with contextlib.suppress(AssertionError):  # The audit names the jobs that are stuck.
                wait_for(self._is_finished, timeout=180)
        with self._changed:
            self._is_over = True
            self._changed.notify_all()
        for task in (*self._submitters, self._watcher):
            task.result()
        self._pool.shutdown()
        if not failure and len(self.acknowledged) < self._total:
            self.faults.append(f"only {len(self.acknowledged)} jobs were ever acknowledged")

    def _is_finished(self):
        return all(task.done() for task in self._submitters) and not self._unfinished

    def allow(self, count):
        with self._changed:
            self._allowed = min(self._total, self._allowed + count)
            self._changed.notify_all()

    def wait_until_taken(self):
        """Returns when the last job that is allowed is on its way."""
        with self._changed:
            is_taken = self._changed.wait_for(lambda: self._taken == self._allowed, timeout=180)
        assert is_taken, f"the jobs make no progress: {self.faults[:3]} {self._unfinished[:3]}"

    def new_job(self, seconds=None):
        """Returns a token, and the body of a job that reports it and then sleeps."""
        with self._changed:
            token = next(self._tokens)
            seconds = seconds or self._random.choices([0, 0.2, 1.5], [80, 17, 3])[0]
        return token, {
            "language": "bash",
            "code": PROGRAM.format(name=self.witness.name, port=self.witness.port),
            "stdin": f"{token} {seconds}\n",
            "network": {"allow": [self.witness.pattern]},
            "limits": {"timeout_ms": 300000},
            "metadata": {"token": token},
        }

    def acknowledge(self, token, job, client):
        entry = Acknowledged(token, job["id"], client)
        if job["status"] not in UNFINISHED:
            entry.ending = ending_of(job)
        with self._changed:
            self.acknowledged.append(entry)
            if not entry.ending:
                self._unfinished.append(entry)

    def ask(self, client, method, path, body=None, **options):
        """Returns the answer's body, or None if the request should be tried again."""
        try:
            answer = client.ask(method, path, body, **options)
        except (OSError, http.client.HTTPException) as error:
            self.setbacks[type(error).__name__] += 1
            return None
        if answer.status in (200, 202):
            return answer.json
        self.setbacks[answer.status] += 1
        if answer.status not in (429, 502, 503):
            self.faults.append(f"{method} {path} got {answer.status}: {answer.text.strip()}")
        return None

    def _may_submit(self):
        has_room = self._taken < self._allowed and len(self._unfinished) < MAX_UNFINISHED
        return has_room or self._is_over or self._taken == self._total

    def _submit_all(self):
        while True:
            with self._changed:
                self._changed.wait_for(self._may_submit)
                if self._is_over or self._taken == self._total:
                    return
                kind = self._random.choices(["async", "sync", "batch"], [6, 5, 1])[0]
                count = self._random.randint(2, MAX_BATCH) if kind == "batch" else 1
                count = min(count, self._allowed - self._taken)
                has_key = kind == "sync" or self._random.random() < 0.5
                client = self._random.choice(self._clients)
                self._taken += count
                self._changed.notify_all()
            self._submit(client, kind, count, has_key)

    def _submit(self, client, kind, count, has_key):
        """A failed request may have been accepted, so only one with a key is repeated."""
        jobs = {}
        while not self._is_over:
            if not (jobs and has_key):
                jobs = dict(self.new_job() for _ in range(count))
            token, first = next(iter(jobs.items()))
            path, body = "/execute", first
            if kind == "batch":
                path, body = "/batch", {"jobs": list(jobs.values())}
            headers = {"Idempotency-Key": token} if has_key else {}
            answer = self.ask(
                client, "POST", path, body | {"async": kind != "sync"}, headers=headers
            )
            if answer:
                for token, job in zip(jobs, answer.get("items", [answer]), strict=True):
                    self.acknowledge(token, job, client)
                return
            time.sleep(0.2)

    def _look_at(self, entry):
        job = self.ask(entry.client, "GET", f"/jobs/{entry.id}")
        if job and job["status"] not in UNFINISHED:
            entry.ending = ending_of(job)
            with self._changed:
                self._unfinished.remove(entry)
                self._changed.notify_all()

    def _watch(self):
        with ThreadPoolExecutor(WATCHERS) as pool:
            while not self._is_over:
                list(pool.map(self._look_at, list(self._unfinished)))
                time.sleep(0.3)
