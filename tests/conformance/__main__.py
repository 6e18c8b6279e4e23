"""Runs the whole of each set: all, or those named."""

import sys

from support.service import Service

from conformance import cpython, humaneval


def results_of(client, name):
    """Yields (label, how many were run, faults)."""
    if name == "cpython":
        for module in cpython.MODULES:
            yield f"test_{module}", *cpython.compare(client, module)
    else:
        rows = humaneval.rows_of(name)
        yield name, len(rows), humaneval.faults_of(client, name, rows)


def main(names):
    known = [*humaneval.FILES, "cpython"]
    if unknown := set(names) - set(known):
        sys.exit(f"No set is named {unknown.pop()}; there are {', '.join(known)}.")
    failed = False
    with Service() as service:
        service.wait_until_warm()
        for name in names or known:
            for label, count, faults in results_of(service.client, name):
                print(f"{label}: {count - len(faults)} of {count} as outside", flush=True)
                for fault in faults:
                    print(f"  FAULT: {fault}")
                failed = failed or bool(faults) or not count
    return failed


sys.exit(main(sys.argv[1:]))
