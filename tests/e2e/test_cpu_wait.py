"""Waiting for a core that other jobs hold is not charged to a timeout, and nothing else is free.

The service is confined to one core, so that a few jobs are a heavy load on any machine.
"""

import contextlib
import os

import pytest
from support import host
from support.client import wait_for
from support.e2b_clients import e2b_pointed_at
from support.formats import FORMATS, KEEP_EVERYTHING, unpack
from support.running import UNJUDGED, started
from support.service import Service
from support.sessions import Session

BURN = """
import os, threading, time
def burn(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end: pass
"""
# Each needs about a quarter of a second of CPU time.
WORK = {
    "one thread": "burn(0.25)",
    "threads": """
threads = [threading.Thread(target=burn, args=(0.08,)) for _ in range(3)]
for thread in threads: thread.start()
for thread in threads: thread.join()
""",
    "processes": """
for _ in range(3):
    if not os.fork(): burn(0.08); os._exit(0)
for _ in range(3): os.wait()
""",
    "short-lived children": """
while sum(os.times()[:4]) < 0.25:
    if not os.fork(): burn(0.002); os._exit(0)
    os.wait()
""",
}
TIMEOUT = {"timeout_ms": 700}


@pytest.fixture(scope="module", params=host.IDENTITIES[:2])
def service(request):
    with host.running_as(request.param) as options:
        core = max(os.sched_getaffinity(0))
        flags = (*UNJUDGED, "--start", "cold", "--workers", "16", "--memory-budget-mb", "4096")
        with started(Service(*flags, prefix=("taskset", "-c", core), **options)) as made:
            yield made


@contextlib.contextmanager
def busy_core(client, hogs):
    spin = {"language": "bash", "limits": {"timeout_ms": 30000}}
    jobs = [client.submit("echo; while :; do :; done", **spin)["id"] for _ in range(hogs)]
    try:
        wait_for(lambda: all(client.job(job)["stdout"] for job in jobs), "the hogs to start")
        yield
    finally:
        for job in jobs:
            client.post(f"/jobs/{job}/cancel")


def charged_ms(job):
    return job["usage"]["wall_ms"] - job["usage"]["cpu_wait_ms"]


def test_load_turns_no_run_or_call_into_a_timeout(service):
    client = service.client
    with Session(client) as session:
        session.run(BURN)
        jobs = {
            name: client.submit(BURN + work, limits=TIMEOUT)["id"] for name, work in WORK.items()
        }
        jobs["call"] = session.submit("burn(0.25)", limits=TIMEOUT)
        ended = {name: client.finished(job) for name, job in jobs.items()}
    assert {name: job["status"] for name, job in ended.items()} == dict.fromkeys(jobs, "succeeded")
    for job in ended.values():
        assert job["usage"]["cpu_wait_ms"] > 100, job
        assert charged_ms(job) > 100, job


ENDLESS = {
    "loop": "while True: pass",
    "sleep": "import time; time.sleep(60)",
    "competing processes": "import os\nos.fork(); os.fork(); os.fork()\nwhile True: pass",
}


def test_endless_programs_still_end_on_time(service):
    client = service.client
    jobs = [client.submit(code, limits={"timeout_ms": 300})["id"] for code in ENDLESS.values()]
    for job in map(client.finished, jobs):
        assert job["status"] == "timeout"
        assert charged_ms(job) > 250, job
        assert job["usage"]["cpu_ms"] < 600, job


def test_a_program_cannot_live_on_by_giving_up_the_core(service):
    code = """
import os, time
os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
while time.process_time() < 5: os.sched_yield()
"""
    with busy_core(service.client, 1):
        job = service.client.execute(code, limits={"timeout_ms": 150})
    assert job["status"] == "timeout"
    assert job["usage"]["wall_ms"] < 20000, "it ended only when the other job did"


def test_a_programs_own_cpu_percent_is_charged(service):
    if host.cgroup_version(service.client) == "none":
        pytest.skip("only a cgroup enforces cpu_percent")
    job = service.client.execute(BURN + "burn(0.25)", limits=TIMEOUT | {"cpu_percent": 10})
    assert job["status"] == "timeout"


def test_load_does_not_use_up_the_time_to_handle_a_signal(service):
    code = """
import signal
signal.signal(signal.SIGTERM, lambda *_: (burn(0.08), print("saved", flush=True), os._exit(0)))
time.sleep(60)
"""
    with busy_core(service.client, 4):
        job = service.client.execute(BURN + code, limits={"timeout_ms": 300})
    assert (job["status"], job["stdout"]) == ("timeout", "saved\n")


def test_commands_of_one_session_are_not_charged_for_each_other(start_service):
    e2b = pytest.importorskip("e2b", reason="E2B's client needs Python 3.11")
    service = start_service(*UNJUDGED, "--start", "cold", "--workers", "8")
    with e2b_pointed_at(service), e2b.Sandbox.create() as sandbox:
        path = f"/sessions/{sandbox.sandbox_id}/execute"
        commands = [sandbox.commands.run("while :; do :; done", background=True) for _ in range(4)]
        call = {"code": BURN + "burn(0.25)", "limits": TIMEOUT}
        job = service.client.post(path, call).expect(200)
        assert all(command.kill() for command in commands)
    assert job["status"] == "succeeded", job
    assert job["usage"]["cpu_wait_ms"] > 100
    assert job["usage"]["cpu_ms"] < 700, "the commands' CPU time was counted as the call's"


def test_a_job_that_an_older_release_stored_shows_no_wait(start_service):
    service = start_service("--start", "cold", *KEEP_EVERYTHING, start=False)
    record = unpack(FORMATS / "5.tar.gz", service)
    admin = service.start().client.with_key(record["keys"]["admin"])
    oldest = admin.items("/jobs", status="succeeded")[-1]
    assert admin.job(oldest["id"])["usage"]["cpu_wait_ms"] == 0
