"""Runs the scenarios at full size: all, or those named."""

import sys

from load.bodies import flood_with_bodies
from load.crashes import crash_under_load
from load.crowd import overrun_queue, poll_and_submit
from load.memory import fill_sandboxes
from load.scale import compare_sizes

MAX_MEMORY_MB = 150


def crowd():
    report = poll_and_submit(pollers=500, submitters=20, seconds=60, flags=())
    report.check(report.figures["peak memory, MB"] < MAX_MEMORY_MB, "it took too much memory")
    return report


def memory():
    report = fill_sandboxes(runs=20, sessions=16, memory_mb=128, budget_mb=640)
    report.check("peak of all sandboxes, MB" in report.figures, "it needs a cgroup to measure")
    return report


SCENARIOS = {
    "bodies": lambda: flood_with_bodies(
        clients=48, body_mb=32, budget_mb=512, queue=1024, seconds=20
    ),
    "crashes": lambda: crash_under_load(rounds=20, seconds=1),
    "crowd": crowd,
    "memory": memory,
    "overrun": lambda: overrun_queue(clients=200, queue=32, seconds=15),
    "scale": lambda: compare_sizes(10000, 100000),
}


def main(names):
    if unknown := set(names) - set(SCENARIOS):
        sys.exit(f"No scenario is named {unknown.pop()}; there are {', '.join(SCENARIOS)}.")
    failed = False
    for name in names or SCENARIOS:
        print(f"{name}:", flush=True)
        report = SCENARIOS[name]()
        for label, value in (dict(report.counts) | report.figures).items():
            print(f"  {label}: {round(value, 1) if isinstance(value, float) else value}")
        for fault in report.faults[:10]:
            print(f"  FAULT: {fault}")
        failed = failed or bool(report.faults)
    return failed


sys.exit(main(sys.argv[1:]))
