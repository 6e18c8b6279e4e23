"""What idle sessions cost: memory, CPU, and the latency of one-shot runs beside them."""

import contextlib
import statistics
import sys
import time
from pathlib import Path

from support.host import descendants, read_if_there
from support.service import Service
from support.sessions import Session

from load.common import Line

SESSIONS = 200
MAX_MB_EACH = 10
MAX_SLOWDOWN = 1.5
IDLE_SECONDS = 10


def read_all(service, pattern):
    """Files of /proc/PID, for the service and every process that descends from it."""
    for pid in (service.pid, *descendants(service.pid)):
        yield from filter(None, map(read_if_there, Path(f"/proc/{pid}").glob(pattern)))


def proportional_mb(service):
    lines = (line for text in read_all(service, "smaps_rollup") for line in text.splitlines())
    return sum(int(line.split()[1]) for line in lines if line.startswith("Pss:")) / 1024


def cpu_ms(service):
    return sum(int(text.split()[0]) for text in read_all(service, "task/*/schedstat")) / 1e6


def one_shot_ms(service):
    """The median, with pauses in which the pool can make the next sandbox."""
    times = []
    with contextlib.closing(Line(service.client)) as line:
        for _ in range(300):
            _, job = line.call("/execute", {"code": "print(1)"})
            assert job["stdout"] == "1\n", job
            times.append(line.last_ms)
            time.sleep(0.01)
    return statistics.median(times)


def idle_cpu_percent(service):
    time.sleep(2)
    before = cpu_ms(service)
    time.sleep(IDLE_SECONDS)
    return (cpu_ms(service) - before) / (IDLE_SECONDS * 10)


def main():
    with Service() as service:
        service.wait_until_warm()
        alone_ms, alone_mb = one_shot_ms(service), proportional_mb(service)
        sessions = [Session(service.client) for _ in range(SESSIONS)]
        for number, session in enumerate(sessions):
            session.output(f"number = {number}")
        idle_percent = idle_cpu_percent(service)
        each_mb = (proportional_mb(service) - alone_mb) / SESSIONS
        beside_ms = one_shot_ms(service)
        for number, session in enumerate(sessions):
            assert session.value("number") == str(number)

    print(f"{SESSIONS} idle sessions, each after one call:")
    print(f"  proportional set size of each: {each_mb:.1f} MB")
    print(f"  CPU of the service and all of them: {idle_percent:.2f}% of a core")
    print(f"  median print(1): {alone_ms:.2f} ms without them, {beside_ms:.2f} ms with them")
    if each_mb >= MAX_MB_EACH:
        sys.exit(f"A session must cost under {MAX_MB_EACH} MB.")
    if beside_ms > alone_ms * MAX_SLOWDOWN:
        sys.exit("One-shot runs were slower beside the sessions.")


if __name__ == "__main__":
    main()
