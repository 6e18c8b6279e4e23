"""A process or a sandbox that dies while it waits costs no job, and none is run twice."""

import contextlib
import os
import signal
import uuid

import pytest
from support import host
from support.client import wait_for
from support.running import FORCE_COLD, PATIENT, UNJUDGED, output_of, run
from support.service import Service
from support.sessions import Session

PRINT_ONE = {
    "warm python": {"code": "print(1)"},
    "cold python": {"code": "print(1)", "env": FORCE_COLD},
    "prestarted node": {"code": "console.log(1)", "language": "js"},
    "compiler": {
        "code": f'int puts(); int main() {{ puts("1"); }} // {uuid.uuid4()}',
        "language": "c",
    },
}


@pytest.fixture(scope="module")
def service():
    with Service(*UNJUDGED, "--memory-budget-mb", "1024") as service:
        service.wait_until_warm()
        yield service


def waiting(service):
    """Every process that waits in a ready sandbox, once no more are being made."""
    seen = [None]

    def settled():
        now = {init: host.children(init) for init in host.inits(service)}
        seen.append(now)
        return seen[-6:] == [now] * 6 and all(map(host.is_asleep, now))

    wait_for(settled, "the pools to fill")
    return {pid for pids in seen[-1].values() for pid in pids} - set(host.parsers(service))


def is_stopped(pid):
    state = host.read_if_there(f"/proc/{pid}/stat").rpartition(")")[2].split()[:1]
    return state in ([], ["T"], ["Z"])


def send(pids, how):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, how)


@contextlib.contextmanager
def killed_once_taken(service, client, job, with_inits=False):
    """Stops all that waits, so that it is still alive when it is chosen, and then kills it."""
    doomed, before = waiting(service), set(host.inits(service))
    parents = [init for init in before if set(host.children(init)) & doomed]
    send(doomed, signal.SIGSTOP)
    try:
        wait_for(lambda: all(map(is_stopped, doomed)), "them to stop")
        job_id = job()["id"]
        wait_for(lambda: client.job(job_id)["status"] != "queued", "the job to start")
        waiting(service)
    finally:
        send(parents if with_inits else doomed, signal.SIGKILL)
    yield client.finished(job_id)


@pytest.mark.parametrize(
    ("kind", "with_inits"),
    [*((kind, False) for kind in PRINT_ONE), ("warm python", True), ("prestarted node", True)],
)
def test_a_run_takes_another(service, kind, with_inits):
    client = service.client
    # This clears the pool of what earlier tests killed, and starts it if it was idle.
    run(client, **PRINT_ONE[kind] | {"code": "0"})
    if kind == "prestarted node":
        wait_for(lambda: any("setup.js" in host.command_line(pid) for pid in waiting(service)))

    def submit():
        return client.submit(**PRINT_ONE[kind], limits=PATIENT)

    with killed_once_taken(service, client, submit, with_inits) as job:
        assert (job["status"], job["stdout"], job["stderr"]) == ("succeeded", "1\n", "")


@pytest.mark.parametrize(("language", "code"), [("python", "print(1)"), ("bash", "echo 1")])
def test_a_sessions_first_call_takes_another(service, language, code):
    with Session(service.client) as session:

        def submit():
            return session.post(code, language=language, **{"async": True}).expect(202)

        with killed_once_taken(service, service.client, submit) as job:
            assert (job["status"], job["stdout"], job["warnings"]) == ("succeeded", "1\n", [])


def test_a_process_that_is_still_dying_costs_no_job(service):
    """One that was killed, but not scheduled since, can still take its command off a socket."""
    for _ in range(5):
        output_of(service.client, "0")
        send(waiting(service), signal.SIGKILL)
        assert output_of(service.client, "print(1)") == "1\n"


def test_a_session_does_not_get_a_dying_sandbox(service):
    Session(service.client).delete()
    waiting(service)
    parsers = set(host.parsers(service))
    send(
        [init for init in host.inits(service) if not parsers & set(host.children(init))],
        signal.SIGKILL,
    )
    with Session(service.client) as session:
        assert session.output("print(1)") == "1\n"


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", "import os; print('once', flush=True); os.kill(os.getpid(), 9)"),
        ("js", "console.log('once'); process.kill(process.pid, 9)"),
        ("bash", "echo once; kill -9 $$"),
    ],
)
def test_a_program_that_is_killed_is_not_run_again(service, language, code):
    client = service.client
    output_of(client, "0", language="js")
    waiting(service)
    job = client.finished(client.submit(code, language=language, limits=PATIENT)["id"])
    assert (job["status"], job["signal"], job["stdout"]) == ("failed", "SIGKILL", "once\n")
    assert (
        sum(
            str(event.data).count("once")
            for event in client.events(job["id"])
            if event.name == "stdout"
        )
        == 1
    )
