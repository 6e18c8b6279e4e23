"""More of the largest bodies than the service has room for."""

import base64
import contextlib
import functools
import itertools
import json
import random
import threading
import time

from support.client import wait_for
from support.jobs import COLD, cancel, is_sanitized, peak_memory_mb, start_sleeper
from support.service import Service

from load.common import Line, Report, health_checker, repeating

MIB = 1 << 20
HELD = 'cordon_budget_used_bytes{budget="bodies"}'
WORKERS = 2
# A body counts as twice its size, and for a moment, while it is parsed or stored, takes thrice.
MAX_PER_BUDGET = 1.5
SERVICE_ITSELF_MB = 48


def make_bodies(size):
    """(path, a body of just that size, what its program prints) of each way to submit one."""
    data_size = size - 1024
    file_size = data_size // 4 * 3
    by_stdin = {"code": "wc -c", "language": "bash", "stdin": "x" * data_size}
    content = base64.b64encode(bytes(file_size)).decode()
    file = {"path": "data", "encoding": "base64", "content": content}
    by_file = {"code": "wc -c <data", "language": "bash", "files": [file]}
    ways = [
        ("/execute", by_stdin, data_size),
        ("/execute", by_file | {"async": True}, file_size),
        ("/batch", {"defaults": by_file, "jobs": [{}, {}]}, file_size),
        ("/batch", {"jobs": [by_stdin], "async": True}, data_size),
    ]
    return [(path, json.dumps(body).encode().ljust(size), f"{n}\n") for path, body, n in ways]


class Senders:
    """One that is refused waits to be `freed`, or its retries would starve a small host's jobs."""

    def __init__(self, report, retry_seconds):
        self.report, self.retry_seconds = report, retry_seconds
        self.freed = threading.Event()

    def call_if_room(self, line, path, body=None):
        """The answer, or None after a 429."""
        status, answer = line.call(path, body)
        if status == 429:
            self.report.count("refused")
            line.close()  # or the service would, while it is idle
            self.freed.wait()
            time.sleep(random.uniform(0, 2 * self.retry_seconds))
        else:
            self.report.check(status in (200, 202), f"{path} answered {status}: {answer}")
        return answer if status < 300 else None

    def submit_and_read_back(self, path, body, printed, line):
        report, answer = self.report, self.call_if_room(line, path, body)
        for job in answer.get("items", [answer]) if answer else []:
            while job.get("status") in ("queued", "running"):
                _, job = line.call(f"/jobs/{job['id']}?wait_ms=60000")
            if not report.check(job.get("stdout") == printed, f"{path} gave {job}"):
                return
            report.count("large jobs")
            if sent := self.call_if_room(line, f"/jobs/{job['id']}/request"):
                report.check(sent["code"].startswith("wc -c"), "a request came back changed")
                report.count("requests read back")


def submit_until_refused(client, body):
    """The ids of the jobs that were taken, and the refusal."""
    ids = []
    with contextlib.closing(Line(client)) as line:
        while (answer := line.call("/execute", body))[0] == 202:
            ids.append(answer[1]["id"])
    return ids, answer[1]


def fill_queue(report, client, bodies):
    """First the budget, and then the queue with bodies that are just too small to be refused.

    Returns {id: what the job is to print}.
    """
    _, large, printed = bodies[1]
    large_ids, refusal = submit_until_refused(client, large)
    report.check("large requests" in refusal["detail"], f"the budget ended in {refusal}")
    small = {"code": "wc -c", "language": "bash", "stdin": "x" * 15000, "async": True}
    small_ids, refusal = submit_until_refused(client, small)
    report.check("queue" in refusal["detail"], f"the queue ended in {refusal}")
    report.figures["held with a full queue, MB"] = client.metrics()[HELD] / MIB
    return dict.fromkeys(large_ids, printed) | dict.fromkeys(small_ids, "15000\n")


def resident_mb(service):
    with open(f"/proc/{service.pid}/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmRSS")) / 1024


def check_fillers(report, client, fillers):
    for job_id, printed in fillers.items():
        job = client.finished(job_id)
        report.check(job["stdout"] == printed, f"a job that filled the queue gave {job}")
        report.count("jobs that filled the queue")


def check_recovery(report, service, bodies):
    client = service.client
    wait_for(lambda: client.metrics()[HELD] == 0, "the budget to come back")
    report.figures["memory afterwards, MB"] = resident_mb(service)
    path, body, printed = bodies[0]
    report.check(client.post(path, body=body).json.get("stdout") == printed, "it did not recover")


def flood_with_bodies(clients, body_mb, budget_mb, queue, seconds):
    """Fills the budget and the queue behind busy workers, lets that drain, and floods again."""
    report, bodies = Report(), make_bodies(body_mb * MIB)
    senders = Senders(report, retry_seconds=seconds / 5)
    actions = [
        functools.partial(senders.submit_and_read_back, *way)
        for way in itertools.islice(itertools.cycle(bodies), clients)
    ]
    flags = ("--workers", WORKERS, "--queue", queue, "--body-budget-mb", budget_mb)
    with Service(*COLD, *flags, "--retain-mb", 16384) as service:
        client = service.client
        sleepers = [start_sleeper(client) for _ in range(WORKERS)]
        with repeating(client, [*actions, health_checker(report)]):
            try:
                places = budget_mb // (2 * body_mb)
                wait_for(lambda: report.counts["refused"] >= clients - places, "refusals")
                fillers = fill_queue(report, client, bodies)
                for sleeper in sleepers:
                    cancel(client, sleeper)
                check_fillers(report, client, fillers)
            finally:
                senders.freed.set()
            earlier = report.counts["large jobs"]
            wait_for(lambda: report.counts["large jobs"] > earlier, "large jobs to get through")
            time.sleep(seconds)
        check_recovery(report, service, bodies)

        peak = peak_memory_mb(service)
        report.figures |= {"budget, MB": budget_mb, "peak memory, MB": peak}
        most = MAX_PER_BUDGET * budget_mb + 3 * body_mb + SERVICE_ITSELF_MB
        report.check(is_sanitized(service) or peak < most, f"it took {peak} MB, past {most}")
    return report
