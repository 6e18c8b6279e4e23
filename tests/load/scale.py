"""The cost of listing and lookup as the store grows."""

import contextlib
import statistics

from support.client import wait_for
from support.jobs import COLD, editing, run_batch
from support.service import Service

from load.common import Line, Report

COPY_JOB = """
WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < :count)
INSERT INTO jobs (number, owner, status, updated_at, size, sha256, summary, layout, request, shown,
    created_at, wall_us, verdict, short_id)
SELECT number + n, owner, status, updated_at, size, sha256, summary, layout, request, shown,
    created_at + n, wall_us + n % 997, verdict, printf('%08x', n)
FROM copies, jobs WHERE number = :number"""
TAG_COPIES = """
INSERT INTO job_tags SELECT tag, number FROM job_tags, jobs WHERE job = :number AND number > job"""


def multiply_newest_job(service, count):
    service.stop()
    with editing(service) as database:
        [(number,)] = database.execute("SELECT max(number) FROM jobs")
        for statement in (COPY_JOB, TAG_COPIES):
            database.execute(statement, {"number": number, "count": count})
    service.start()


def wait_until_measured(client):
    """A new server reads every row once, in the background."""
    wait_for(lambda: client.metrics()["cordon_jobs_stored_bytes"], "the store to be measured")


@contextlib.contextmanager
def filled_service(count):
    """A service with a few rare jobs beneath `count` common ones, and {name: (key, path)} to ask.

    The common jobs are copies of a real one's row: running them would take minutes.
    """
    with Service(*COLD) as service:
        rare_key, common_key = service.create_key("rare"), service.create_key("common")
        admin_key = service.create_key("admin", "--role", "admin")
        failing = {"code": "exit 1", "language": "bash", "metadata": {"kind": "rare"}}
        rare = run_batch(service.client.with_key(rare_key), [failing] * 5)[0]
        common = service.client.with_key(common_key).execute("pass", metadata={"kind": "common"})
        multiply_newest_job(service, count)
        wait_until_measured(service.client.with_key(admin_key))
        yield (
            service,
            {
                "one job": (rare_key, f"/jobs/{rare['id']}"),
                "all jobs": (admin_key, "/jobs"),
                "a busy key's": (common_key, "/jobs"),
                "a quiet key's": (rare_key, "/jobs"),
                "unfinished": (admin_key, "/jobs?status=queued,running"),
                "a rare status": (admin_key, "/jobs?status=failed"),
                "a status that the key lacks": (common_key, "/jobs?status=failed,timeout"),
                "rare code": (admin_key, f"/jobs?sha256={rare['sha256']}"),
                "common code, failed": (
                    admin_key,
                    f"/jobs?sha256={common['sha256']}&status=failed",
                ),
                "rare metadata": (admin_key, "/jobs?metadata.kind=rare"),
                "common metadata": (common_key, "/jobs?metadata.kind=common"),
                "a session": (admin_key, "/jobs?session_id=ses_none"),
                "no update since": (admin_key, "/jobs?updated_after=2999-01-01T00:00:00Z"),
            },
        )


def median_ms(service, key, path):
    with contextlib.closing(Line(service.client.with_key(key))) as line:
        times = []
        for _ in range(200):
            status, answer = line.call(path)
            assert status == 200, answer
            times.append(line.last_ms)
    return statistics.median(times)


def compare_sizes(small, large):
    report = Report()
    with filled_service(small) as few, filled_service(large) as many:
        for name in few[1]:
            times = [median_ms(service, *requests[name]) for service, requests in (few, many)]
            report.figures[f"{name}, ms"] = f"{times[0]:.2f} at {small}, {times[1]:.2f} at {large}"
            report.check(times[1] < 2 * times[0] + 0.2, f"{name} costs more in a larger store")
    return report


def bytes_read_by_requests(service, requests):
    """{name: what the service read to answer}, which does not vary with the machine's load."""

    def bytes_read():
        with open(f"/proc/{service.pid}/io") as counters:
            return int(counters.readline().split()[1])

    costs = {}
    for name, (key, path) in requests.items():
        # A commit empties SQLite's caches. Without this one, chance would decide which are warm.
        service.client.with_key(key).post("/analyze", {"code": f"# {name}"}).expect(200)
        before = bytes_read()
        service.client.with_key(key).get(path).expect(200)
        costs[name] = bytes_read() - before
    return costs
