"""Measures the service beside its baselines, and prints the tables of docs/performance.md."""

import argparse
import json
import sys
from pathlib import Path

from bench import measures
from bench.database import postgresql
from bench.profile import print_profile
from support.service import Service

MEASURES = (*measures.MEASURES, postgresql)
COLUMNS = {
    "cordon": "Cordon",
    "bubblewrap": "bubblewrap",
    "plain": "No sandbox",
    "fork": "Fork",
    "ipykernel": "ipykernel",
}

# The service draws it, since its Python has matplotlib.
CHART = """
import json, sys
import matplotlib.pyplot as plt
rows = json.load(sys.stdin)[::-1]
plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "cordon", "font.size": 9})
figure, axes = plt.subplots(figsize=(7.5, 4), layout="constrained")
for shift, name, colour in ((0.2, "cordon", "#0b7a75"), (-0.2, "bubblewrap", "#b4b9c2")):
    values = [figures[name] for _, figures in rows]
    bars = axes.barh([i + shift for i in range(len(rows))], values, 0.4, color=colour, label=name)
    axes.bar_label(bars, [f"{value:.3g}" for value in values], padding=3)
axes.set_yticks(range(len(rows)), [work.replace("`", "") for work, _ in rows])
axes.set(xscale="log", xlabel="Median milliseconds for one run (logarithmic)")
axes.margins(x=0.1)
axes.spines[["top", "right"]].set_visible(False)
axes.legend(frameon=False)
figure.savefig("chart.svg", metadata={"Date": None})
"""


def format_figure(value):
    return "" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def format_row(row):
    figures = [format_figure(row.figures.get(name)) for name in COLUMNS]
    target = row.target if row.is_met else f"{row.target}: **missed**"
    return f"| {' | '.join([row.work, row.unit, *figures, row.result, target])} |"


def draw_chart(service, rows, path):
    single_runs = [
        (row.work, row.figures)
        for row in rows
        if row.unit == "ms" and "bubblewrap" in row.figures
        if not any(word in row.work for word in ("p99", "batch", "fork"))
    ]
    job = service.client.execute(CHART, stdin=json.dumps(single_runs))
    assert job["status"] == "succeeded", job["stderr"]
    path.write_text(job["files"][0]["content"])


def main():
    names = [measure.__name__ for measure in MEASURES] + ["profile"]
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
    parser.add_argument("--only", action="append", choices=names, help="repeatable")
    parser.add_argument("--scale", type=float, default=1, help="a share of the rounds and times")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="also draw the medians as SVG")
    options = parser.parse_args()

    print(f"| Work | Unit | {' | '.join(COLUMNS.values())} | Result | Target |")
    print(f"|---|---|{'--:|' * len(COLUMNS)}--:|---|")
    rows = []
    with Service() as service:
        service.wait_until_warm()
        for measure in MEASURES:
            if measure.__name__ in (options.only or names):
                for row in measure(service, options.scale):
                    print(format_row(row), flush=True)
                    rows.append(row)
        if "profile" in (options.only or names):
            print_profile(measures.profiled_works(service))
        if options.chart:
            draw_chart(service, rows, options.chart)
    return 0 if all(row.is_met for row in rows) else 1


sys.exit(main())
