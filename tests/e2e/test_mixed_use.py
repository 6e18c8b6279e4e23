"""Cancels, hang-ups, retries and deletes, in any order, leave nothing held."""

import contextlib
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from load.memory import admitted_bytes
from support.client import wait_for
from support.jobs import COLD, cancel
from support.sessions import Session

SEED = int(os.environ.get("CORDON_TEST_SEED", "12"))
USERS, STEPS = 6, int(os.environ.get("CORDON_TEST_STEPS", "40"))
GAUGES = [
    "cordon_queue_depth",
    "cordon_jobs_running",
    "cordon_jobs_unstored",
    "cordon_sessions",
    'cordon_budget_used_bytes{budget="bodies"}',
]
SLEEP = "import time\nprint('asleep')\ntime.sleep(600)"


def held_by(client):
    metrics = client.metrics()
    held = {name: metrics[name] for name in GAUGES} | {"memory": admitted_bytes(client)}
    held["unfinished jobs"] = len(client.items("/jobs", status="queued,running"))
    return {name: amount for name, amount in held.items() if amount}


def assert_all_is_given_back(client):
    with contextlib.suppress(AssertionError):
        wait_for(lambda: not held_by(client), timeout=30)
    assert held_by(client) == {}


def test_a_repeated_call_whose_caller_hangs_up_leaves_nothing_held(start_service):
    client = start_service(*COLD).client
    session, key = Session(client), {"Idempotency-Key": "once"}
    first = client.send("POST", f"{session.path}/execute", {"code": SLEEP}, headers=key)
    [job] = wait_for(lambda: client.items("/jobs", status="running"))
    repeat = client.send("POST", f"{session.path}/execute", {"code": SLEEP}, headers=key)
    busy = 'cordon_http_connections{state="busy"}'
    wait_for(lambda: client.metrics()[busy] == 3, "both calls to be waiting")
    first.close()
    repeat.close()
    wait_for(lambda: client.metrics()[busy] == 1, "both hang-ups to be noticed")

    cancel(client, job["id"])
    assert session.view()["status"] == "ready"
    session.delete()
    assert_all_is_given_back(client)


def test_deleting_a_session_cancels_a_call_that_waits_for_memory(start_service):
    client = start_service(*COLD, "--memory-budget-mb", 256, "--drain-ms", 0).client
    Session(client).start(SLEEP)
    session = Session(client)
    waiting = session.submit("1")
    session.delete()
    assert "it was deleted" in client.job(waiting, wait_ms=20000)["error"]["message"]


class User:
    """Takes random steps. The sessions are shared, so that users delete each other's."""

    def __init__(self, client, sessions, seed):
        self.client, self.sessions, self.random = client, sessions, random.Random(seed)

    def program(self):
        code = self.random.choice(["true", "exit 3", "sleep 0.05", "sleep 0.3", "seq 20000"])
        mode = self.random.choice(["enforce", "rules", "advise", "off"])
        return {"code": code, "language": "bash", "analysis": mode}

    def target(self):
        path = self.random.choice(["/execute", "/batch", "session", "session"])
        if path == "/batch":
            jobs = [self.program() for _ in range(3)]
            return path, {"jobs": jobs, "stop_on_failure": self.random.random() < 0.3}
        if path == "session":
            path = f"{self.random.choice(self.sessions).path}/execute"
        return path, self.program()

    def pause(self):
        time.sleep(self.random.choice([0, 0, 0.001, 0.01, 0.05]))

    def wait(self):
        assert self.client.post(*self.target()).status in (200, 409, 429)

    def cancel(self):
        path, body = self.target()
        answer = self.client.post(path, body | {"async": True})
        assert answer.status in (202, 409, 429)
        self.pause()
        for job in answer.json.get("items", [answer.json]) if answer.status == 202 else []:
            assert cancel(self.client, job["id"])["status"] != "interrupted"

    def hang_up(self):
        with contextlib.closing(self.client.send("POST", *self.target())):
            self.pause()

    def retry(self):
        (path, body), key = self.target(), {"Idempotency-Key": str(self.random.random())}
        connections = [self.client.send("POST", path, body, headers=key) for _ in range(3)]
        for connection in connections:
            self.pause()
            connection.close()

    def replace_session(self):
        self.random.choice(self.sessions[-3:]).delete()
        self.sessions.append(Session(self.client, limits={"memory_mb": 64}))

    def take_steps(self):
        steps = [self.wait, self.cancel, self.hang_up, self.retry, self.replace_session]
        for step in self.random.choices(steps, weights=[2, 4, 3, 3, 1], k=STEPS):
            step()


@pytest.mark.parametrize("flags", [(), ("--workers", 2, "--queue", 16)], ids=["default", "tight"])
def test_a_seeded_mix_ends_with_every_counter_at_zero(start_service, flags):
    client = start_service(*COLD, "--analysis", "off", *flags).client
    sessions = [Session(client, limits={"memory_mb": 64}) for _ in range(3)]
    users = [User(client, sessions, SEED * USERS + number) for number in range(USERS)]
    with ThreadPoolExecutor(USERS) as pool:
        list(pool.map(User.take_steps, users))

    wait_for(lambda: not client.items("/jobs", status="queued,running"), "the jobs to end")
    wait_for(lambda: all(each.view()["status"] != "busy" for each in sessions), "idle sessions")
    for session in sessions:
        session.delete()
    assert_all_is_given_back(client)
    metrics = client.metrics()
    assert metrics['cordon_jobs_total{status="interrupted"}'] == 0
    assert metrics['cordon_jobs_total{status="cancelled"}'] > 0
    # What remains is the service's own share, and a few ready sandboxes with their templates.
    wait_for(lambda: client.metrics()["cordon_descriptors_reserved"] < 400 + 20 * os.cpu_count())
