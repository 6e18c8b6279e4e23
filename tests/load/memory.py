"""Sandboxes that fill their memory and their disks, far past the memory budget in sum.

Every program stops by itself at a little over its limit, so the host is safe whatever happens.
"""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

from support import host
from support.client import wait_for
from support.jobs import COLD, peak_memory_mb
from support.service import Service
from support.sessions import Session

from load.common import Report, health_checker, repeating

MIB = 1 << 20
USED = 'cordon_budget_used_bytes{budget="memory"}'
OVERHEAD = "cordon_memory_overhead_bytes"
INTERPRETER_MB = 32  # left free by a program that means to stay within its limit; IPython takes 25
PAST_LIMIT_MB = 16
OUTGREW = "outgrew the service's memory budget"

FILL = """
import contextlib, os, threading, time

def fill(disk_mb, heap_mb):
    global held
    with contextlib.suppress(OSError), open("filler", "wb", buffering=0) as file:
        for _ in range(disk_mb + 1):
            file.write(bytes(1 << 20))
    held = [b"x" * (1 << 20) for _ in range(heap_mb)]
"""


class Hogs:
    def __init__(self, report, client, memory_mb):
        self.report, self.client = report, client
        self.disk_mb = memory_mb // 4
        self.heap_mb = memory_mb - self.disk_mb - INTERPRETER_MB
        self.limits = {"memory_mb": memory_mb, "disk_mb": self.disk_mb, "timeout_ms": 60000}

    def run(self, number):
        """Every third one goes past its limit."""
        is_greedy = number % 3 == 2
        heap_mb = self.heap_mb + (INTERPRETER_MB + PAST_LIMIT_MB) * is_greedy
        code = f"{FILL}\nfill({self.disk_mb}, {heap_mb})\ntime.sleep(1)"
        job = self.client.execute(code, limits=self.limits, inline_bytes=0)
        sizes = [file["size"] for file in job["files"]]
        if is_greedy:
            is_right = job["status"] == "memory_limit"
        else:
            is_right = job["status"] == "succeeded" and sizes[0] > (self.disk_mb - 1) * MIB
        self.report.check(is_right, f"run {number} ended as {job}")
        self.report.count(f"runs: {job['status']}")

    def open_session(self):
        """It stays small until it is given a file named `go`, and then grows while it is idle."""
        session = Session(self.client, limits=self.limits)
        session.output(f"""{FILL}
def grow():
    while not os.path.exists("go"):
        time.sleep(0.05)
    fill({self.disk_mb}, {self.heap_mb})

(grower := threading.Thread(target=grow, daemon=True)).start()""")
        return session

    def check_session(self, session):
        """It has either grown and kept its variables, or given way for the budget's sake."""
        answer = session.post("grower.join()\nprint(len(held))").json
        is_alive = answer.get("stdout") == f"{self.heap_mb}\n"
        view = session.view()
        is_right = is_alive or view["status"] == "paused" or OUTGREW in f"{answer} {view}"
        self.report.check(is_right, f"a session answered {answer}")
        outcome = "kept" if is_alive else "ended" if view["status"] == "ended" else "paused"
        self.report.count(f"sessions {outcome}")


def admitted_bytes(client):
    """What jobs, sessions and builds hold of the memory budget."""
    metrics = client.metrics()
    return metrics[USED] - metrics[OVERHEAD]


def cgroup_meter(service):
    """A function that gives the MB in all its sandboxes' cgroups, or None if it has none."""
    counters = ("memory.usage_in_bytes", "memory.current")
    homes = host.cgroup_homes(service)
    for counter in (home / name for home in homes for name in counters):
        if counter.exists():
            return lambda counter=counter: sum_of_children(counter)
    return None


def sum_of_children(counter):
    total = 0
    for child in counter.parent.glob(f"{'[0-9a-f]' * 16}/{counter.name}"):
        with contextlib.suppress(OSError):  # it has just been removed
            total += int(child.read_text())
    return total / MIB


def fill_sandboxes(runs, sessions, memory_mb, budget_mb):
    """The sessions start to grow once runs have taken the whole budget."""
    report = Report()
    with Service(*COLD, "--workers", runs, "--memory-budget-mb", budget_mb) as service:
        client, measure = service.client, cgroup_meter(service)
        hogs = Hogs(report, client, memory_mb)

        def watch(_):
            report.note_most("peak of all sandboxes, MB", measure())
            time.sleep(0.01)

        watchers = [health_checker(report), *([watch] if measure else [])]
        with repeating(client, watchers), ThreadPoolExecutor(runs) as pool:
            opened = [hogs.open_session() for _ in range(sessions)]
            finished = pool.map(hogs.run, range(runs))
            wait_for(lambda: client.items("/jobs", status="queued"), "runs to wait for memory")
            for session in opened:
                session.upload("go", b"")
            list(finished)
            for session in opened:
                hogs.check_session(session)
        peak = report.figures.get("peak of all sandboxes, MB", 0)
        report.check(peak <= budget_mb, f"sandboxes took {peak} MB of a budget of {budget_mb}")
        for session in opened:
            session.delete()
        wait_for(lambda: admitted_bytes(client) == 0, "the budget to come back")

        report.figures |= {
            "budget, MB": budget_mb,
            "all limits together, MB": (runs + sessions) * memory_mb,
            "peak memory of the service, MB": peak_memory_mb(service),
        }
    return report
