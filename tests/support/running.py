"""What the tests of sandboxes and languages share."""

import contextlib
import textwrap
from pathlib import Path

from support.service import BUILD, Service

UNJUDGED = ("--analysis", "off")
# Too small a budget for the templates of numpy and pandas, which take seconds to start.
LIGHT = ("--memory-budget-mb", "383", "--default-limit", "memory_mb=64")
# A variable that the interpreter reads as it starts, so that no template can serve the run.
FORCE_COLD = {"PYTHONUTF8": "0"}
# For tests that are not about time, on a loaded machine.
PATIENT = {"timeout_ms": 120000}

PROBES = Path(__file__).parent / "probes"
RUNNERS = {
    "warm": {"code": (PROBES / "probe.py").read_text()},
    "cold": {"code": (PROBES / "probe.py").read_text(), "env": FORCE_COLD},
    "c": {"code": (PROBES / "probe.c").read_text(), "language": "c"},
}


def run(client, code, limits=None, **fields):
    """Runs indented code, patiently, and returns the job."""
    code = textwrap.dedent(code).lstrip("\n")
    return client.execute(code, limits=PATIENT | (limits or {}), **fields)


def output_of(client, code, **fields):
    job = run(client, code, **fields)
    assert job["status"] == "succeeded", job
    return job["stdout"]


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def warnings_of(job):
    return [warning["code"] for warning in job["warnings"]]


def denials_of(job):
    return [(denial["kind"], denial["target"]) for denial in job["denials"]]


@contextlib.contextmanager
def counting(client, metric):
    """Gives a dictionary that afterwards holds {label value: increase}, for those that rose."""
    before, risen = client.metrics(), {}
    yield risen
    for name, value in client.metrics().items():
        if name.startswith(metric + "{") and value != before.get(name, 0):
            risen[name.split('"')[1]] = value - before.get(name, 0)


def probe_request(runner, *words, limits=None):
    return RUNNERS[runner] | {"args": list(map(str, words)), "limits": PATIENT | (limits or {})}


def probe(client, runner, *words, limits=None):
    """The job of one attempt of probes/probe.py or probes/probe.c."""
    return client.execute(**probe_request(runner, *words, limits=limits))


def attempt(client, *words):
    """What came of an attempt, "done" or an errno's name, on which all runners must agree."""
    jobs = {runner: probe(client, runner, *words) for runner in RUNNERS}
    assert all(job["status"] == "succeeded" for job in jobs.values()), jobs
    results = {runner: job["stdout"].strip() for runner, job in jobs.items()}
    assert len(set(results.values())) == 1, results
    return results["c"]


def weakened_service(without, *flags, show="", env=None, **options):
    """A Service, not yet started, that lacks protections: see weakened/weakened.c."""
    env = (env or {}) | {"CORDON_WITHOUT": without, "CORDON_SHOW": show}
    return Service(*flags, env=env, binary=BUILD / "cordon-weakened", **options)


@contextlib.contextmanager
def started(service):
    with service:
        service.wait_until_warm()
        yield service
