"""Old jobs and sessions are removed, by age and by size."""

import pytest
from support.client import wait_for
from support.jobs import COLD, cancel, editing, query, run_batch, start_sleeper
from support.service import ON_POSTGRESQL

DAY_US = 86400 * 10**6
BULKY = {"code": "printf '%300000s' x", "language": "bash"}


def is_gone(client, job):
    return client.get(f"/jobs/{job['id']}").status == 404


@pytest.mark.skipif(ON_POSTGRESQL, reason="it counts payload files")
def test_past_the_size_the_oldest_ended_jobs_go_with_all_that_is_theirs(start_service):
    service = start_service(*COLD, "--retain-mb", "1")
    client = service.client
    sleeper = start_sleeper(client)
    headers = {"Idempotency-Key": "reusable"}
    first = client.post("/execute", BULKY | {"metadata": {"n": "1"}}, headers=headers).expect(200)
    batch = run_batch(client, [{}, {}], defaults=BULKY | {"stdin": "x" * 300000})
    later = [client.execute(**BULKY) for _ in range(4)]

    payloads = service.data_dir / "payloads"
    wait_for(lambda: sum(1 for _ in payloads.iterdir()) <= 3, "the old jobs' files to go")
    assert all(is_gone(client, job) for job in [first, *batch, later[0]])
    assert client.job(later[-1]["id"]) == later[-1]
    assert client.metrics()["cordon_jobs_stored_bytes"] <= 1 << 20
    assert query(service, "SELECT 1 FROM batches UNION ALL SELECT 1 FROM job_tags") == []
    assert client.items(f"/analyses/{first['sha256']}")
    assert client.post("/execute", {"code": "pass"}, headers=headers).status == 200
    assert cancel(client, sleeper)["status"] == "cancelled"


def test_the_size_is_known_after_a_restart_and_the_newest_job_stays(start_service):
    service = start_service(*COLD)
    older = service.client.execute(**BULKY)
    newest = service.client.execute(**BULKY, stdin="x" * 2000000)
    service.flags += ["--retain-mb", "1"]
    service.restart()
    wait_for(lambda: is_gone(service.client, older), "the older job to go")
    assert service.client.job(newest["id"]) == newest


def test_jobs_go_when_they_ended_more_than_the_days_ago(start_service):
    service = start_service(*COLD, "--retain-days", "2")
    jobs = [service.client.execute("pass") for _ in range(3)]
    service.stop()
    with editing(service) as database:
        numbers = database.execute("SELECT number FROM jobs ORDER BY number").fetchall()
        days_since_creation_and_end = [(4, 3), (3, 1), (1, 1)]
        for (number,), (created, ended) in zip(numbers, days_since_creation_and_end, strict=True):
            database.execute(
                "UPDATE jobs SET number = number - ?, updated_at = updated_at - ? WHERE number = ?",
                (created * DAY_US, ended * DAY_US, number),
            )
    client = service.start().client
    wait_for(lambda: len(client.items("/jobs")) < 3, "the old job to go")
    assert [job["id"] for job in client.items("/jobs")] == [jobs[2]["id"], jobs[1]["id"]]


def bulky_session(client):
    """The path of a new session whose record takes a quarter of a megabyte."""
    metadata = {f"key{number}": "x" * 4000 for number in range(64)}
    return "/sessions/" + client.post("/sessions", {"metadata": metadata}).expect(201)["id"]


def test_ended_sessions_count_and_go_in_turn_with_jobs(start_service):
    service = start_service(*COLD, "--retain-mb", "1")
    client = service.client
    live = bulky_session(client)
    old_job = client.execute(":", language="bash")
    ended = []
    for _ in range(6):
        ended.append(bulky_session(client))
        newer_job = client.execute(":", language="bash")
        client.delete(ended[-1]).expect(200)

    wait_for(lambda: client.get(ended[2]).status == 404, "the old sessions to go")
    assert is_gone(client, old_job)
    assert not is_gone(client, newer_job)
    assert client.get(ended[-1]).expect(200)["status"] == "ended"
    assert client.get(live).expect(200)["status"] != "ended"
    [(stored,)] = query(service, "SELECT sum(length(settings)) FROM sessions")
    assert 500_000 < stored <= 1 << 20


def test_sessions_that_a_crash_ended_are_measured_and_removed(start_service):
    service = start_service(*COLD)
    for _ in range(6):
        bulky_session(service.client)
    service.kill()
    service.flags += ["--retain-mb", "1"]
    client = service.start().client
    wait_for(lambda: len(client.items("/sessions")) == 3, "three sessions to go")
    wait_for(lambda: 750_000 < client.metrics()["cordon_jobs_stored_bytes"] < 800_000)


def test_sessions_go_when_they_ended_more_than_the_days_ago(start_service):
    service = start_service(*COLD, "--retain-days", "2")
    old, recent = (service.client.post("/sessions", {}).expect(201)["id"] for _ in range(2))
    service.kill()
    with editing(service) as database:
        for session, days in (old, 3), (recent, 1):
            database.execute(
                "UPDATE sessions SET ended_at = unixepoch() * 1000000 - ? WHERE id = ?",
                (days * DAY_US, session),
            )
    client = service.start().client
    wait_for(lambda: [each["id"] for each in client.items("/sessions")] == [recent])
