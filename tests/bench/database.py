"""One replica on PostgreSQL beside a single host, and what each job costs the database."""

import os
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.contenders import Cordon
from bench.measures import CORES, Row, family_of, numbers, sustained_by_cordon
from support.postgres import Postgres
from support.service import SEAL_KEY, Service

# These undo what the tests' server does to be quick, and are PostgreSQL's own defaults.
SETTINGS = {"fsync": "on", "shared_buffers": "128MB", "min_wal_size": "80MB", "max_wal_size": "1GB"}
# The calculation is for a database server of this many cores, kept this busy.
SERVER_CORES, SERVER_LOAD = 16, 0.7

COUNTERS = """SELECT (SELECT count(*) FROM jobs), pg_current_wal_insert_lsn() - '0/0',
    pg_current_xact_id(), pg_database_size(current_database())"""


def cpu_ms_of_server(server):
    """A process that has ended counts in its parent's figures."""
    ticks = 0
    for pid in family_of(server.process.pid):
        try:
            fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        except (FileNotFoundError, ProcessLookupError):
            continue
        ticks += sum(map(int, fields[11:15]))
    return 1000 * ticks / os.sysconf("SC_CLK_TCK")


def cost_of(database, work):
    """Runs the work. Returns its result, and the CPU ms, log, commits and stored bytes of a job."""
    [before] = database.sql(COUNTERS)
    cpu_before = cpu_ms_of_server(database.server)
    result = work()
    cpu_ms = cpu_ms_of_server(database.server) - cpu_before
    [after] = database.sql(COUNTERS)
    jobs, *others = (int(late) - int(early) for early, late in zip(before, after, strict=True))
    return result, [total / jobs for total in (cpu_ms, *others)]


def sustained_asynchronously(service, seconds):
    """Jobs a second. Each client submits one, and waits for its end."""

    def client(_):
        cordon, jobs = Cordon(service), 0
        while time.monotonic() < start + seconds:
            number = next(numbers)
            job = cordon.post("/execute", {"code": f"print({number})", "async": True}, 202)
            job = cordon.get(f"/jobs/{job['id']}?wait_ms=60000")
            assert job["stdout"] == f"{number}\n", job
            jobs += 1
        return jobs

    start = time.monotonic()
    with ThreadPoolExecutor(2 * CORES) as clients:
        return sum(clients.map(client, range(2 * CORES))) / (time.monotonic() - start)


def cost_rows(kind, turns):
    rate = statistics.mean(rate for rate, _ in turns)
    costs = zip(*(cost for _, cost in turns), strict=True)
    cpu_ms, log_bytes, commits, stored_bytes = map(statistics.mean, costs)
    for what, unit, figure in (
        ("CPU time", "ms", cpu_ms),
        ("write-ahead log", "bytes", log_bytes),
        ("commits", "commits", commits),
        ("growth", "bytes", stored_bytes),
    ):
        yield Row(f"PostgreSQL's {what} for each {kind} job", unit, {"cordon": figure})
    most = SERVER_CORES * SERVER_LOAD * 1000 / cpu_ms
    work = f"Calculated: {kind} jobs that take {SERVER_LOAD:.0%} of {SERVER_CORES} database cores"
    result = f"{most / rate:.0f} replicas at {rate:.0f} jobs/s"
    yield Row(work, "jobs/s", {"cordon": most}, result)


def postgresql(single_host, scale):
    seconds = max(1, int(10 * scale))
    with Postgres(**SETTINGS) as server:
        database = server.create_database()
        env = {"CORDON_DATABASE_URL": database.url, "CORDON_SEAL_KEY": SEAL_KEY, "CORDON_NODE": "a"}
        with Service(env=env) as replica:
            replica.wait_until_warm()
            sustained_by_cordon(replica, 1)  # The connections open, and the tables' first pages.
            on_sqlite, synchronous, asynchronous = [], [], []
            for _ in range(3):
                on_sqlite.append(sustained_by_cordon(single_host, seconds))
                synchronous.append(cost_of(database, lambda: sustained_by_cordon(replica, seconds)))
                asynchronous.append(
                    cost_of(database, lambda: sustained_asynchronously(replica, seconds))
                )
    rate, base = statistics.mean(rate for rate, _ in synchronous), statistics.mean(on_sqlite)
    work = f"`print(n)` on PostgreSQL, sustained for 3 × {seconds} s, against SQLite"
    share = f"{rate / base:.0%} of {base:.0f}"
    yield Row(work, "runs/s", {"cordon": rate}, share, "70%", rate >= 0.7 * base)
    yield from cost_rows("synchronous", synchronous)
    yield from cost_rows("asynchronous", asynchronous)
