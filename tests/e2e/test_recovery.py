"""Jobs across a crash, a stop and a full disk."""

import contextlib
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from load.crashes import crash_under_load
from support.client import wait_for
from support.jobs import (
    COLD,
    SLEEPER,
    cancel,
    new_tag,
    query,
    start_sleeper,
    statuses,
    submit_batch,
    tagged,
    wait_for_tagged,
)
from support.llm_fixtures import JUDGED_HOSTILE

ECHO = {"code": "print(input())", "stdin": "kept"}


@pytest.fixture
def lone(start_service):
    """A service with one worker, whose running jobs get no time after SIGTERM."""
    return start_service(*COLD, "--workers", "1", "--drain-ms", "0")


def crash(service):
    service.kill()
    service.start()


def test_after_a_crash_queued_jobs_run_and_running_ones_are_interrupted(lone):
    client, tag = lone.client, new_tag()
    finished = client.execute("print('a')\nopen('f', 'w').write('b')")
    first_event = next(client.events(finished["id"]))
    running = client.job(start_sleeper(client, metadata=tag))
    headers = {"Idempotency-Key": "survives"}
    queued = client.post("/execute", ECHO | {"async": True}, headers=headers).expect(202)
    batch = submit_batch(client, [{}, {"stdin": "own"}], defaults=ECHO | {"metadata": tag})
    crash(lone)

    assert client.job(finished["id"]) == finished
    assert [event.name for event in client.events(finished["id"], first_event.id)] == ["done"]
    job = client.job(running["id"])
    assert (job["status"], job["exit_code"]) == ("interrupted", None)
    assert (job["started_at"], job["analysis"]) == (running["started_at"], running["analysis"])
    assert job["error"]["type"] == "interrupted"

    job = client.finished(queued["id"])
    assert (job["status"], job["stdout"]) == ("succeeded", "kept\n")
    assert (job["read_token"], job["created_at"]) == (queued["read_token"], queued["created_at"])
    assert client.post("/execute", ECHO | {"async": True}, headers=headers).json == job
    assert [client.finished(job_id)["stdout"] for job_id in batch] == ["kept\n", "own\n"]
    assert statuses(tagged(client, tag)) == ["succeeded", "succeeded", "interrupted"]


def test_a_synchronous_job_with_an_idempotency_key_is_not_run_twice(lone):
    tag, headers = new_tag(), {"Idempotency-Key": "once"}
    body = SLEEPER | {"metadata": tag}
    with contextlib.closing(lone.client.send("POST", "/execute", body, headers=headers)):
        [running] = wait_for_tagged(lone.client, tag, "running")
        crash(lone)
    job = lone.client.post("/execute", body, headers=headers).expect(200)
    assert (job["id"], job["status"]) == (running["id"], "interrupted")


def test_a_recovered_job_keeps_the_mode_and_limits_that_it_was_accepted_with(lone):
    lax = lone.client.with_key(lone.create_key("lax", "--analysis", "off"))
    strict = lone.client.with_key(lone.create_key("strict"))
    start_sleeper(lax)
    unjudged = [lax.submit(JUDGED_HOSTILE)["id"], *submit_batch(lax, [{"code": JUDGED_HOSTILE}])]
    judged = strict.submit(JUDGED_HOSTILE)["id"]
    lone.flags += ["--analysis", "advise", "--default-limit", "memory_mb=64"]
    crash(lone)

    lax, strict = (lone.client.with_key(client.key) for client in (lax, strict))
    for job in map(lax.finished, unjudged):
        assert (job["status"], job["analysis"]) == ("succeeded", None)
        assert job["limits"]["memory_mb"] == 256
    assert strict.finished(judged)["status"] == "blocked"
    assert strict.get(f"/jobs/{unjudged[0]}").status == 404


def test_a_job_that_the_next_server_would_refuse_ends_with_the_reason(lone):
    start_sleeper(lone.client)
    job_id = lone.client.submit("pass", limits={"memory_mb": 1024}, metadata={"n": "1"})["id"]
    lone.flags += ["--max-limit", "memory_mb=512"]
    crash(lone)
    job = lone.client.job(job_id)
    assert (job["status"], job["metadata"]) == ("interrupted", {"n": "1"})
    assert "limits.memory_mb" in job["error"]["message"]


def test_an_interrupted_job_stops_a_batch_that_stops_on_failure(lone):
    ids = submit_batch(lone.client, [ECHO, SLEEPER, ECHO], stop_on_failure=True)
    lone.client.wait_for_status(ids[1], "running")
    crash(lone)
    assert statuses(map(lone.client.job, ids)) == ["succeeded", "interrupted", "cancelled"]


def test_no_job_is_lost_or_run_twice_in_crashes_under_load():
    report = crash_under_load(rounds=2, seconds=0.5)
    assert report.faults == []
    assert report.counts["acknowledged"] > 0


def test_a_stop_lets_running_and_synchronous_jobs_end_and_keeps_the_queued(start_service):
    service = start_service(*COLD, "--workers", "1", "--drain-ms", "60000")
    client, tag = service.client, new_tag()
    sleeper = start_sleeper(client)
    queued = client.submit(**ECHO)["id"]
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(client.execute, **ECHO, metadata=tag)
        wait_for_tagged(client, tag, "queued")
        service.process.send_signal(signal.SIGTERM)
        wait_for(lambda: client.get("/health").status == 503, "the service to drain")
        assert client.post("/execute", ECHO).status == 503
        assert client.job(sleeper)["status"] == "running"
        cancel(client, sleeper)
        assert waiting.result()["status"] == "succeeded"
    service.wait()
    assert query(service, "SELECT count(*) FROM jobs WHERE status = 'queued'") == [(1,)]
    service.start()
    assert client.finished(queued)["stdout"] == "kept\n"


def test_when_the_time_to_drain_is_up_the_rest_is_interrupted(lone):
    client, tag = lone.client, new_tag()
    sleeper = start_sleeper(client)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(client.execute, **ECHO, metadata=tag)
        wait_for_tagged(client, tag, "queued")
        lone.stop()
        assert (waiting.result()["status"], waiting.result()["started_at"]) == ("interrupted", None)
    job = lone.start().client.job(sleeper)
    assert (job["status"], job["stdout"], job["exit_code"]) == ("interrupted", "asleep\n", None)


@contextlib.contextmanager
def disk_full(service):
    """To the service, a limit on the size of files is a full disk."""

    def limit(size):
        # As its own user: root may lack the capability to set another's limits.
        ids = {"user": service.user, "group": service.user} if service.user else {}
        subprocess.run(["prlimit", f"--pid={service.pid}", f"--fsize={size}:"], check=True, **ids)

    limit(0)
    try:
        yield
    finally:
        limit("unlimited")


def test_a_full_disk_refuses_new_jobs_and_loses_no_accepted_one(lone):
    client = lone.client
    finished = client.execute(**ECHO)
    sleeper = start_sleeper(client)
    queued = client.submit(**ECHO)["id"]
    with disk_full(lone):
        assert client.post("/execute", ECHO | {"async": True}).status == 503
        assert client.post("/batch", {"jobs": [ECHO]}).status == 503
        assert client.post(f"/jobs/{sleeper}/cancel").status == 503
        assert client.metrics()["cordon_jobs_unstored"] == 1
        assert client.job(finished["id"]) == finished
        assert client.job(queued, wait_ms=200)["status"] == "queued"

    wait_for(lambda: client.get(f"/jobs/{sleeper}").status == 200, "its end to be stored")
    assert client.finished(queued)["stdout"] == "kept\n"
    wait_for(lambda: client.post("/execute", ECHO).status == 200, "jobs to be taken again")
    crash(lone)
    assert (client.job(sleeper)["status"], client.job(sleeper)["stdout"]) == (
        "cancelled",
        "asleep\n",
    )
    assert query(lone, "PRAGMA integrity_check") == [("ok",)]
