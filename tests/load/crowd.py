"""Many clients at once."""

import collections
import itertools
import random
import time

from support.jobs import peak_memory_mb
from support.service import Service

from load.common import Report, health_checker, repeating

POLL_PAUSE_SECONDS = 0.25


def note_own_times(report, service, name, **fields):
    """By the service's log. A client's times include its wait for hundreds of other threads."""
    requests = service.log_entries("request")
    times = sorted(entry["duration_ms"] for entry in requests if fields.items() <= entry.items())
    if times:
        median, most = times[len(times) // 2], times[-1]
        report.figures[f"{name} in the service, ms"] = f"median {median}, slowest {most}"


def poll_and_submit(pollers, submitters, seconds, flags=("--start", "cold")):
    """Submitters run one job after another, while pollers watch those jobs and the list."""
    report, numbers = Report(), itertools.count()
    recent = collections.deque(maxlen=50)

    def submit(line):
        number = next(numbers)
        status, job = line.call("/execute", {"code": f"print({number})", "async": number % 2 == 0})
        if report.check(status in (200, 202), f"/execute answered {status}: {job}"):
            recent.append(job["id"])
            status, job = line.call(f"/jobs/{job['id']}?wait_ms=60000")
            report.check(job.get("stdout") == f"{number}\n", f"print({number}) gave {job}")
            report.count("jobs")

    def poll(line):
        job = f"/jobs/{recent[-1]}" if recent else "/jobs"
        path = random.choice([job, job, f"{job}?wait_ms=1000" if recent else job, "/jobs?limit=20"])
        status, answer = line.call(path)
        report.check(status == 200, f"{path} answered {status}: {answer}")
        report.count("polls")
        time.sleep(random.uniform(0, 2 * POLL_PAUSE_SECONDS))

    with Service(*flags) as service:
        actions = [submit] * submitters + [poll] * pollers + [health_checker(report)]
        with repeating(service.client, actions):
            time.sleep(seconds)
        report.figures["peak memory, MB"] = peak_memory_mb(service)
        note_own_times(report, service, "/health", route="/health")
    return report


def overrun_queue(clients, queue, seconds):
    """More synchronous callers than the workers and the queue have places for."""
    report, numbers = Report(), itertools.count()

    def execute(line):
        number = next(numbers)
        body = {"code": f"sleep 0.05; echo {number}", "language": "bash"}
        status, answer = line.call("/execute", body)
        if status == 429:
            report.count("refused")
            report.note_most("slowest 429, ms", line.last_ms)
            time.sleep(0.1)
        else:
            report.check(answer.get("stdout") == f"{number}\n", f"{status}: {answer}")
            report.count("jobs")

    flags = ("--start", "cold", "--workers", "4", "--queue", queue)
    with Service(*flags) as service:
        with repeating(service.client, [execute] * clients):
            time.sleep(seconds)
        note_own_times(report, service, "429", status=429)
    return report
