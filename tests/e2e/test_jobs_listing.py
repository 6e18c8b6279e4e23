"""Listing jobs, and who may see which."""

import hashlib
import itertools
import re

import pytest
from load.scale import bytes_read_by_requests, filled_service
from support.jobs import COLD, cancel, new_tag, run_batch, start_sleeper, tagged

PASSING, FAILING = "print(1)", "exit(1)"


@pytest.fixture(scope="module")
def keyed(start_module_service):
    service = start_module_service(*COLD, "--workers", "2", env={"CORDON_API_KEY": "a" * 16})
    clients = {name: service.client.with_key(service.create_key(name)) for name in ("ann", "bob")}
    return clients | {"admin": service.client}


@pytest.fixture(scope="module")
def history(keyed):
    """[(owner, job)], oldest first: ended jobs of every kind around two that still run."""
    made, sleepers = [], []
    for owner in ("ann", "bob"):
        client = keyed[owner]
        bodies = [
            {"code": code, "metadata": {"round": str(number), "odd": str(number % 2)}}
            for number, code in enumerate([PASSING, FAILING, FAILING, PASSING])
        ]
        made += [(owner, job) for job in run_batch(client, bodies)]
    for owner in ("ann", "bob"):
        sleepers.append(start_sleeper(keyed[owner], metadata={"round": "1"}))
        made.append((owner, keyed[owner].job(sleepers[-1])))
    withdrawn = keyed["ann"].submit(PASSING)["id"]
    made.append(("ann", cancel(keyed["ann"], withdrawn)))
    made.append(("bob", keyed["bob"].submit(PASSING, metadata={"odd": "1"})))
    yield made
    for job_id in sleepers:
        cancel(keyed["admin"], job_id)


def matches(job, name, wanted):
    if name == "status":
        return job["status"] in wanted.split(",")
    if name == "updated_after":
        return (job["finished_at"] or job["started_at"] or job["created_at"]) > wanted
    if name.startswith("metadata."):
        return job["metadata"].get(name.removeprefix("metadata.")) == wanted
    return job[name] == wanted


@pytest.mark.parametrize("who", ["ann", "bob", "admin"])
def test_filters_alone_and_in_pairs_over_pages(keyed, history, who):
    filters = [
        ("status", "failed"),
        ("status", "queued,running"),
        ("status", "running,succeeded,cancelled"),
        ("sha256", hashlib.sha256(PASSING.encode()).hexdigest()),
        ("session_id", "ses_none"),
        ("metadata.round", "1"),
        ("metadata.odd", "1"),
        ("updated_after", history[5][1]["finished_at"]),
    ]
    visible = [job for owner, job in reversed(history) if who in (owner, "admin")]
    for size in range(3):
        for chosen in map(dict, itertools.combinations(filters, size)):
            wanted = [job for job in visible if all(matches(job, *one) for one in chosen.items())]
            listed = keyed[who].items("/jobs", limit=3, **chosen)
            assert [job["id"] for job in listed] == [job["id"] for job in wanted], chosen


def test_metadata_is_compared_as_text(client):
    tag = new_tag()
    for value in (17, "17", 18, True):
        client.execute("pass", metadata=tag | {"n": value})
    for text, values in [("17", ["17", 17]), ("true", [True]), ("1", [])]:
        jobs = tagged(client, tag, **{"metadata.n": text})
        assert [job["metadata"]["n"] for job in jobs] == values


def test_a_list_has_all_but_output_results_and_contents(client):
    job = client.execute("open('listed.txt', 'w').write('hi')\nprint(1)")
    listed = client.items("/jobs", sha256=job["sha256"])[0]
    del job["stdout"], job["stderr"], job["results"], job["tool_calls"], job["files"][0]["content"]
    assert listed == job


def test_a_job_that_ends_long_after_its_creation_counts_as_updated_then(client):
    job_id = client.submit("import time\ntime.sleep(0.6)")["id"]
    ended = client.finished(job_id)["finished_at"]
    just_before = re.sub(r"\d{5}Z", "00000Z", ended)
    for since in (just_before, ended):
        listed = [job["id"] for job in client.items("/jobs", updated_after=since)]
        assert (job_id in listed) == (since < ended)


def test_another_keys_jobs_are_not_found(keyed, history):
    for job in (job for owner, job in history if owner == "bob"):
        for route in ("", "/request", "/events", "/files/a"):
            assert keyed["ann"].get(f"/jobs/{job['id']}{route}").status == 404
        assert keyed["ann"].post(f"/jobs/{job['id']}/cancel").status == 404
        assert keyed["admin"].job(job["id"])["status"] == job["status"]


def test_a_read_token_opens_its_own_job_alone(keyed, history):
    anonymous = keyed["admin"].with_key(None)
    for (_, job), (_, other) in itertools.pairwise(history):
        assert anonymous.job(job["id"], token=job["read_token"])["id"] == job["id"]
        refused = anonymous.get(f"/jobs/{other['id']}", params={"token": job["read_token"]})
        assert refused.status == 401


def test_idempotency_keys_belong_to_their_key(start_service):
    service = start_service(*COLD)
    clients = [service.client.with_key(service.create_key(name)) for name in ("ann", "bob")]
    headers = {"Idempotency-Key": "1"}
    jobs = [client.post("/execute", {"code": "pass"}, headers=headers).json for client in clients]
    assert jobs[0]["id"] != jobs[1]["id"]


def test_listing_and_lookup_read_as_much_of_a_large_store_as_of_a_small_one():
    costs = []
    for count in (1000, 10000):
        with filled_service(count) as (service, requests):
            costs.append(bytes_read_by_requests(service, requests))
    small, large = costs
    for name in small:
        assert large[name] <= 2 * small[name] + 65536, name


def test_a_page_of_large_items_ends_early_and_skips_none(start_service):
    client = start_service("--start", "cold").client
    bulk = {f"key{n}": "x" * 4096 for n in range(64)}
    sleeper = {"code": "sleep 600", "language": "bash", "limits": {"timeout_ms": 600000}}
    body = {"defaults": sleeper | {"metadata": bulk}, "jobs": [{}] * 40, "stop_on_failure": True}
    ids = [job["id"] for job in client.post("/batch", body | {"async": True}).expect(202)["items"]]

    # All are live at first, then every other one, and at last all are stored.
    for to_end in ([], ids[::-2], ids[-2::-2]):
        for job_id in to_end:
            client.post(f"/jobs/{job_id}/cancel").expect(200)
        first = client.get("/jobs?limit=1000").expect(200)
        assert 0 < len(first["items"]) < len(ids)
        assert [job["id"] for job in client.items("/jobs", limit=1000)] == ids[::-1]
