"""What the tests of jobs, batches and the queue share."""

import contextlib
import os
import sqlite3
import uuid

import pytest

from support.client import wait_for
from support.service import ON_POSTGRESQL

needs_sqlite = pytest.mark.skipif(ON_POSTGRESQL, reason="it is about a single host's own files")

COLD = ("--start", "cold")
CORES = len(os.sched_getaffinity(0))
# Holds its worker until it is cancelled.
SLEEPER = {
    "code": "import time\nprint('asleep')\ntime.sleep(600)",
    "limits": {"timeout_ms": 600000},
    "line_buffered": True,
}
# Holds a core until it is cancelled.
SPINNER = {"code": "while :; do :; done", "language": "bash", "limits": {"timeout_ms": 60000}}


def new_tag():
    """Metadata that no other job has."""
    return {"tag": uuid.uuid4().hex}


def tagged(client, tag, **params):
    return client.items("/jobs", **{"metadata.tag": tag["tag"]}, **params)


def wait_for_tagged(client, tag, status, count=1):
    """The jobs with this tag and status, newest first, once there are so many."""

    def enough():
        jobs = tagged(client, tag, status=status)
        return jobs if len(jobs) >= count else None

    return wait_for(enough, f"{count} {status} jobs")


def start_sleeper(client, **fields):
    """The id of a job that has printed its line and now sleeps."""
    job_id = client.submit(**(SLEEPER | fields))["id"]
    wait_for(lambda: client.job(job_id)["stdout"], "the job to fall asleep")
    return job_id


def cancel(client, job_id):
    return client.post(f"/jobs/{job_id}/cancel").expect(200)


def run_batch(client, jobs, **fields):
    return client.post("/batch", {"jobs": jobs, **fields}).expect(200)["items"]


def submit_batch(client, jobs, **fields):
    """The ids of an asynchronous batch's jobs."""
    answer = client.post("/batch", {"jobs": jobs, "async": True, **fields})
    return [job["id"] for job in answer.expect(202)["items"]]


def statuses(jobs):
    return [job["status"] for job in jobs]


def _require_sqlite(service):
    if service.database:
        pytest.skip("it opens the SQLite file")


def query(service, sql, *values):
    """Rows from the database of a service, running or not."""
    _require_sqlite(service)
    address = f"file:{service.data_dir}/cordon.db?mode=ro"
    with contextlib.closing(sqlite3.connect(address, uri=True)) as database:
        return database.execute(sql, values).fetchall()


@contextlib.contextmanager
def editing(service):
    """A transaction on the database of a service that is stopped."""
    _require_sqlite(service)
    assert not service.process
    with contextlib.closing(sqlite3.connect(service.data_dir / "cordon.db")) as database, database:
        yield database


def peak_memory_mb(service):
    with open(f"/proc/{service.pid}/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024


def is_sanitized(service):
    """A sanitizer's own memory makes the service's meaningless."""
    with open(f"/proc/{service.pid}/maps") as maps:
        return any("libasan" in line or "libtsan" in line for line in maps)
