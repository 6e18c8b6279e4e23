"""Whose things are whose, the search by short id, and GET /stats."""

import json
import math
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from support.jobs import COLD, cancel, editing, run_batch, start_sleeper

ADMIN_KEY = "an-admin-key-for-the-stats"
# Judged hostile, and harmless to run.
BLOCKED = {"code": "import os\nif os.getpid() < 0:\n    os.system('rm -rf /')\n"}
LISTS = ["/jobs", "/sessions", "/snapshots", "/analyses"]
COPIES_THAT_TOOK_1_TO_49999_US = """
WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < 49999)
INSERT INTO jobs (number, owner, status, updated_at, size, sha256, summary, created_at, wall_us)
SELECT number - n, owner, status, updated_at, 1, sha256, '{}', created_at - n, n
FROM copies, jobs"""


@pytest.fixture(scope="module")
def keyed(start_module_service):
    return start_module_service(*COLD, "--workers", "1", env={"CORDON_API_KEY": ADMIN_KEY})


def new_user(service, name):
    return service.client.with_key(service.create_key(name))


def make_one_of_each(client):
    job = client.execute("echo 1", language="bash")
    session = client.post("/sessions", {}).expect(201)
    snapshot = client.post(f"/sessions/{session['id']}/snapshots", {}).expect(201)
    client.delete(f"/sessions/{session['id']}")
    return dict(zip(LISTS, (job, session, snapshot, job["analysis"]), strict=True))


@pytest.fixture(scope="module")
def owners(keyed):
    """{name: (client, {list: the one thing that it has there})}"""
    clients = {"ann": new_user(keyed, "ann"), "$CORDON_API_KEY": keyed.client}
    return {name: (client, make_one_of_each(client)) for name, client in clients.items()}


def stats(client, **params):
    return client.get("/stats", params=params).expect(200)


def ids(items):
    return [item["id"] for item in items]


@pytest.mark.parametrize("path", LISTS)
def test_things_name_their_owner_and_are_listed_by_it(keyed, owners, path):
    for name, (client, things) in owners.items():
        assert things[path]["owner"] == name
        for viewer in (keyed.client, client):
            [listed] = viewer.items(path, owner=name)
            assert (listed["id"], listed["owner"]) == (things[path]["id"], name)
    ann, _ = owners["ann"]
    assert ann.items(path, owner="$CORDON_API_KEY") == ann.items(path, owner="unknown") == []
    assert keyed.client.items(path, owner="unknown") == []
    for wrong in ("", "a" * 65, ["ann", "bob"]):
        assert ann.get(path, params={"owner": wrong}).expect(400)["field"] == "owner"


def test_without_keys_there_is_no_owner(client):
    job = client.execute("echo 1", language="bash")
    assert (job["owner"], job["analysis"]["owner"]) == (None, None)
    assert stats(client)["by_owner"] == {}


@pytest.mark.parametrize("path", ["/jobs", "/sessions"])
def test_a_short_id_finds_only_what_the_caller_may_see(keyed, owners, path):
    ann, things = owners["ann"]
    wanted = things[path]["id"]
    assert ids(ann.items(path, short_id=wanted[-8:].upper())) == [wanted]
    assert ids(keyed.client.items(path, short_id=wanted[-8:])) == [wanted]
    assert ann.items(path, short_id=owners["$CORDON_API_KEY"][1][path]["id"][-8:]) == []
    assert ann.get(path, params={"short_id": "%"}).expect(400)["field"] == "short_id"


def test_the_start_of_a_hash_finds_its_verdicts(owners):
    ann, things = owners["ann"]
    verdict = things["/analyses"]
    for digits in (8, 63, 64):
        assert ids(ann.items("/analyses", sha256=verdict["sha256"][:digits])) == [verdict["id"]]
    assert ann.items("/analyses", sha256="0" * 8) == []


def test_stats_agree_with_the_list_and_count_unfinished_jobs(keyed, owners):
    user = new_user(keyed, "counted")
    programs = [{"code": f"exit {status}", "language": "bash"} for status in (0, 0, 0, 1)]
    run_batch(user, [*programs, BLOCKED])
    running, queued = start_sleeper(user), user.submit("1")["id"]
    jobs = user.items("/jobs")[::-1]
    assert ids(user.items("/jobs", short_id=running[-8:])) == [running]

    answer = stats(user)
    assert answer["by_status"] == Counter(job["status"] for job in jobs)
    assert (answer["total"], answer["by_owner"]) == (7, {"counted": 7})
    assert answer["by_action"] == {"allow": 4, "block": 1}
    times = sorted(job["usage"]["wall_ms"] for job in jobs[:4])
    assert (answer["p50_ms"], answer["p95_ms"]) == (times[1], times[3])
    assert len(answer["buckets"]) == 60
    assert stats(keyed.client, owner="counted")["by_status"] == answer["by_status"]
    assert stats(keyed.client)["by_owner"].items() >= {("counted", 7), ("ann", 1)}
    hidden = stats(owners["ann"][0], owner="counted")
    assert (hidden["total"], hidden["unfinished"]) == (0, {"queued": 0, "running": 0})

    part = stats(user, since=jobs[1]["created_at"], until=jobs[4]["created_at"])
    assert part["by_status"] == {"succeeded": 2, "failed": 1}
    assert part["unfinished"] == {"queued": 1, "running": 1}
    for job in (queued, running):
        cancel(user, job)
    assert stats(user)["by_status"]["cancelled"] == 2


def test_every_job_falls_in_the_bucket_of_its_creation(keyed):
    user, since = new_user(keyed, "many"), datetime.now(UTC)
    created = []
    for _ in range(2):
        # Sent raw, since checking this many jobs against the spec takes seconds.
        with closing(
            user.send("POST", "/batch", {"defaults": BLOCKED, "jobs": [{}] * 600})
        ) as sent:
            created += [job["created_at"] for job in json.load(sent.getresponse())["items"]]
    until = datetime.now(UTC)
    step = timedelta(milliseconds=math.ceil((until - since).total_seconds() * 5))
    bucket_ms = step // timedelta(milliseconds=1)
    answer = stats(user, since=since.isoformat(), until=until.isoformat(), bucket_ms=bucket_ms)
    assert (answer["total"], answer["p50_ms"]) == (1200, None)
    assert {
        datetime.fromisoformat(bucket["at"]): bucket["by_status"]["blocked"]
        for bucket in answer["buckets"]
        if bucket["total"]
    } == Counter(since + (datetime.fromisoformat(at) - since) // step * step for at in created)
    assert stats(user, since="1970-01-01T00:00:00Z", bucket_ms=2**62)["buckets"][0]["total"] == 1200


def test_percentiles_are_exact_over_more_jobs_than_one_step_reads(start_service):
    service = start_service(*COLD)
    service.client.execute("true", language="bash")
    service.stop()
    with editing(service) as database:
        database.execute(COPIES_THAT_TOOK_1_TO_49999_US)
        database.execute("UPDATE jobs SET wall_us = 50000 WHERE summary <> '{}'")
    answer = stats(service.start().client)
    assert (answer["total"], answer["p50_ms"], answer["p95_ms"]) == (50000, 25, 47.5)


def test_replicas_give_the_same_answer_over_all_their_jobs(start_fleet):
    fleet = start_fleet(*COLD, "--workers", "1", size=2, env={"CORDON_API_KEY": ADMIN_KEY})
    ann = fleet.client.with_key(fleet.create_key("ann"))
    ended = [ann.execute("true", language="bash") for _ in range(2)]
    assert {job["node"] for job in ended} == {"a", "b"}
    unfinished = [start_sleeper(ann), start_sleeper(ann), ann.submit("1")["id"]]
    for client in fleet.clients:
        answer = stats(client, owner="ann")
        assert answer["by_status"] == {"queued": 1, "running": 2, "succeeded": 2}
        assert answer["p95_ms"] == max(job["usage"]["wall_ms"] for job in ended)
        for job_id in (ended[0]["id"], *unfinished):
            [found] = client.items("/jobs", short_id=job_id[-8:], owner="ann")
            assert (found["id"], found["owner"]) == (job_id, "ann")
    for job_id in reversed(unfinished):
        cancel(ann, job_id)


@pytest.mark.parametrize(
    ("params", "field", "cause"),
    [
        ({"since": "yesterday"}, "since", "RFC 3339"),
        ({"since": "1969-01-01T00:00:00Z"}, "since", "1970"),
        ({"since": "2999-01-01T00:00:00Z"}, "since", "before now"),
        ({"since": "2020-01-02T00:00:00Z", "until": "2020-01-01T00:00:00Z"}, "since", "until"),
        ({"bucket_ms": "0"}, "bucket_ms", "from 1 up"),
        ({"bucket_ms": "359"}, "bucket_ms", "use 360 or more"),
    ],
)
def test_stats_refuse_what_they_cannot_answer(keyed, params, field, cause):
    problem = keyed.client.get("/stats", params=params).expect(400)
    assert problem["field"] == field
    assert cause in problem["detail"]
