import argparse
import sys

from soak.scenario import soak

parser = argparse.ArgumentParser("./run soak")
parser.add_argument("runs", type=int, nargs="?", default=100000)
runs = parser.parse_args().runs

report = soak(runs, round_size=max(min(runs // 10, 1000), 10))
for label, value in (dict(report.counts) | report.figures).items():
    print(f"{label}: {value}")
for fault in report.faults[:10]:
    print(f"FAULT: {fault}")
sys.exit(bool(report.faults))
