"""kill -9 under load."""

import random
import time

from support.client import wait_for
from support.jobs import COLD, query
from support.service import Service

from load.common import CONNECTION_ERRORS, Report, repeating

# No two runs print the same, so a second run would show.
PROGRAM = {"code": "cat /proc/sys/kernel/random/uuid; sleep 0.02", "language": "bash"}
UNFINISHED = ("queued", "running")


class Witness:
    """Remembers what the service has said of each job, and reports where it contradicts that."""

    def __init__(self, report):
        self.report, self.jobs = report, {}

    def hears(self, job):
        before = self.jobs.get(job["id"])
        self.jobs[job["id"]] = job
        if before and before["status"] not in UNFINISHED:
            self.report.check(job == before, f"an ended job changed: {before} and then {job}")
        elif before and before["started_at"]:
            same_run = job["started_at"] == before["started_at"] and (
                job["status"] == "interrupted" or job["stdout"].startswith(before["stdout"])
            )
            self.report.check(same_run, f"a job ran twice: {before} and then {job}")

    def submits(self, line):
        kind = random.choice(["synchronous", "asynchronous", "batch"])
        if kind == "batch":
            body = {"jobs": [{}] * 3, "defaults": PROGRAM, "async": True}
            jobs = line.call("/batch", body)[1]["items"]
        else:
            jobs = [line.call("/execute", PROGRAM | {"async": kind == "asynchronous"})[1]]
        for job in jobs:
            self.hears(job)
        for job in jobs:
            while job["status"] in UNFINISHED:
                job = line.call(f"/jobs/{job['id']}?wait_ms=10")[1]
                self.hears(job)

    def asks_about_all(self, line):
        for job_id in list(self.jobs):
            status, job = line.call(f"/jobs/{job_id}?wait_ms=60000")
            if self.report.check(status == 200, f"{job_id} is missing"):
                self.hears(job)
                self.report.check(job["status"] in ("succeeded", "interrupted"), f"it is {job}")


def crash_under_load(rounds, seconds):
    report = Report()
    witness = Witness(report)
    with Service(*COLD, "--workers", "4") as service:
        for _ in range(rounds):
            known = len(witness.jobs)
            with repeating(service.client, [witness.submits] * 8, CONNECTION_ERRORS):
                wait_for(lambda known=known: len(witness.jobs) > known, "a job to be accepted")
                time.sleep(random.uniform(0.5, 1.5) * seconds)
                service.kill()
            service.start()
            integrity = query(service, "PRAGMA integrity_check")
            report.check(integrity == [("ok",)], f"the database is damaged: {integrity}")
        with repeating(service.client, [witness.asks_about_all]):
            pass
    report.counts["acknowledged"] = len(witness.jobs)
    report.counts.update(job["status"] for job in witness.jobs.values())
    return report
