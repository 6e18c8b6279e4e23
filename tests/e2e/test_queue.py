"""Admission, the budgets, and whose turn it is."""

import pytest
from load.crowd import overrun_queue, poll_and_submit
from support.client import wait_for
from support.jobs import (
    COLD,
    SLEEPER,
    cancel,
    new_tag,
    run_batch,
    start_sleeper,
    statuses,
    submit_batch,
    wait_for_tagged,
)
from support.service import ON_POSTGRESQL

QUICK = {"code": "true", "language": "bash"}


def in_order_of_start(client, names_by_id):
    jobs = sorted(map(client.finished, names_by_id), key=lambda job: job["started_at"])
    return "".join(names_by_id[job["id"]] for job in jobs)


def with_memory(mb):
    return {"limits": SLEEPER["limits"] | {"memory_mb": mb}}


def test_past_the_queue_work_is_refused_until_a_place_is_free(start_service):
    client = start_service(*COLD, "--workers", "1", "--queue", "2").client
    sleeper = start_sleeper(client)
    single = client.submit(**QUICK)["id"]
    batch = submit_batch(client, [QUICK] * 5)
    metrics = client.metrics()
    depth = (metrics["cordon_queue_depth"], metrics["cordon_shared_queue_jobs"])
    assert (depth, metrics["cordon_jobs_running"]) == ((0, 6) if ON_POSTGRESQL else (2, 0), 1)

    for path, body in [("/execute", QUICK), ("/batch", {"jobs": [QUICK]})]:
        answer = client.post(path, body)
        assert "--queue" in answer.expect(429)["detail"]
        assert answer.headers["Retry-After"]
    withdrawn = cancel(client, single)
    assert (withdrawn["status"], withdrawn["started_at"]) == ("cancelled", None)
    last = client.submit(**QUICK)["id"]

    cancel(client, sleeper)
    assert statuses(map(client.finished, [*batch, last])) == ["succeeded"] * 6
    metrics = client.metrics()
    assert metrics['cordon_jobs_total{status="succeeded"}'] == 6
    assert metrics['cordon_jobs_total{status="cancelled"}'] == 2
    assert metrics['cordon_submissions_refused_total{code="busy"}'] == 2
    assert metrics["cordon_job_queue_seconds_count"] == metrics["cordon_job_run_seconds_count"] == 7
    assert metrics["cordon_queue_depth"] == metrics["cordon_jobs_running"] == 0
    wait_for(lambda: client.metrics()['cordon_budget_used_bytes{budget="bodies"}'] == 0)


def test_with_no_queue_a_job_runs_at_once_or_not_at_all(start_service):
    client = start_service(*COLD, "--workers", "1", "--queue", "0").client
    assert [client.execute(**QUICK)["status"] for _ in range(5)] == ["succeeded"] * 5
    sleeper = start_sleeper(client)
    assert client.post("/execute", QUICK).status == 429
    cancel(client, sleeper)


def test_a_caller_that_hangs_up_leaves_the_queue(start_service):
    client = start_service(*COLD, "--workers", "1").client
    sleeper, tag = start_sleeper(client), new_tag()
    connection = client.send("POST", "/execute", QUICK | {"metadata": tag})
    wait_for_tagged(client, tag, "queued")
    connection.close()
    assert wait_for_tagged(client, tag, "cancelled")[0]["started_at"] is None
    cancel(client, sleeper)


def test_a_batch_takes_turns_with_single_jobs(start_service):
    client = start_service(*COLD, "--workers", "1").client
    sleeper = start_sleeper(client)
    names = dict.fromkeys(submit_batch(client, [QUICK] * 4), "a")
    names |= dict.fromkeys(submit_batch(client, [QUICK] * 2), "b")
    names[client.submit(**QUICK)["id"]] = "c"
    cancel(client, sleeper)
    assert in_order_of_start(client, names) == "abcabaa"


@pytest.fixture(scope="module")
def keyed(start_module_service):
    return start_module_service(*COLD, "--workers", "2", env={"CORDON_API_KEY": "a" * 16})


def test_keys_take_turns_however_much_each_has_queued(keyed):
    admin = keyed.client
    sleepers = [start_sleeper(admin) for _ in range(2)]
    names = {}
    for name, count in [("a", 5), ("b", 2), ("c", 1)]:
        client = admin.with_key(keyed.create_key(name))
        names |= {client.submit(**QUICK)["id"]: name for _ in range(count)}
    cancel(admin, sleepers[0])
    assert in_order_of_start(admin, names) == "abcabaaa"
    cancel(admin, sleepers[1])


def test_a_key_at_its_ceiling_is_refused_and_others_are_not(keyed):
    limited = keyed.client.with_key(keyed.create_key("limited", "--max-running", "1"))
    sleeper = start_sleeper(limited)
    assert "--max-running" in limited.post("/execute", QUICK).expect(429)["detail"]
    assert keyed.client.execute(**QUICK)["status"] == "succeeded"
    cancel(limited, sleeper)
    assert [limited.execute(**QUICK)["status"] for _ in range(5)] == ["succeeded"] * 5

    jobs = run_batch(limited, [QUICK] * 4)
    assert all(jobs[n]["finished_at"] <= jobs[n + 1]["started_at"] for n in range(3))


def test_a_large_job_waits_for_memory_and_is_passed_only_by_what_it_can_spare(start_service):
    client = start_service(*COLD, "--workers", "8", "--memory-budget-mb", "4000").client
    first = start_sleeper(client, **with_memory(1500))
    large = client.submit(**SLEEPER | with_memory(3000))["id"]
    small = start_sleeper(client, **with_memory(400))
    # There is room for this one now, but there would then be none for the large one.
    middling = client.submit(**QUICK | with_memory(1000))["id"]
    assert client.execute(**QUICK | with_memory(16))["status"] == "succeeded"
    assert statuses(map(client.job, [large, middling])) == ["queued", "queued"]

    cancel(client, first)
    client.wait_for_status(large, "running")
    assert client.job(middling)["status"] == "queued"
    cancel(client, large)
    assert client.finished(middling)["status"] == "succeeded"
    cancel(client, small)


@pytest.mark.skipif(ON_POSTGRESQL, reason="they wait in the database")
def test_queued_bodies_count_against_their_budget(start_service):
    client = start_service(*COLD, "--workers", "1", "--body-budget-mb", "8").client
    sleeper = start_sleeper(client)
    body = QUICK | {"stdin": "x" * 500000, "async": True}
    answers = [client.post("/execute", body) for _ in range(20)]
    assert {answer.status for answer in answers} == {202, 429}
    cancel(client, sleeper)
    for answer in answers:
        assert answer.status == 429 or client.finished(answer.json["id"])["status"] == "succeeded"
    assert client.post("/execute", body).status == 202


def test_a_crowd_of_pollers_and_submitters_gets_no_failure():
    report = poll_and_submit(pollers=40, submitters=4, seconds=1.5)
    assert report.faults == []
    assert report.counts["jobs"] > 0


def test_with_the_queue_overrun_each_request_gets_its_result_or_429():
    report = overrun_queue(clients=24, queue=4, seconds=1)
    assert report.faults == []
    assert report.counts["jobs"] > 0
    assert report.counts["refused"] > 0
