"""Under a low limit on open files, work waits or is refused, and never fails half way."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.client import wait_for
from support.jobs import cancel, new_tag, statuses, submit_batch, wait_for_tagged
from support.sessions import Session

RESERVED = "cordon_descriptors_reserved"
NAP = {"code": "sleep 600", "language": "bash", "limits": {"timeout_ms": 600000, "memory_mb": 16}}


@pytest.fixture(scope="module")
def limited(start_module_service):
    return start_module_service(
        "--memory-budget-mb", 8192, "--drain-ms", 0, prefix=["prlimit", "--nofile=1024"], warm=True
    )


def assert_estimate_covers_use(service):
    reserved = service.client.metrics()[RESERVED]
    assert len(os.listdir(f"/proc/{service.pid}/fd")) <= reserved


def test_sessions_are_refused_while_jobs_still_run(limited):
    client, opened = limited.client, []

    def open_until_refused():
        while (answer := client.post("/sessions")).status == 201:
            opened.append(f"/sessions/{answer.json['id']}")
            assert client.post(f"{opened[-1]}/execute", {"code": "1"}).json["status"] == "succeeded"
        assert "ulimit -n" in answer.expect(429)["detail"]
        return len(opened)

    # Sandboxes that are still being cleared away hold descriptors for a moment.
    wait_for(lambda: open_until_refused() >= 20, "room for 20 sessions")
    for path in opened[:4]:
        job = client.post(f"{path}/execute", {"code": "1", "language": "javascript"}).json
        assert job["status"] == "succeeded", job
    assert_estimate_covers_use(limited)

    requests = [(f"{path}/execute", "bash", "sleep 0.1") for path in opened[:4]]
    requests += [("/execute", "c", "int main(void) {}"), ("/execute", "javascript", "1")] * 2
    requests += [("/execute", "python", "import time; time.sleep(0.1)")] * 24

    def run(request):
        return client.post(request[0], {"language": request[1], "code": request[2]}).expect(200)

    with ThreadPoolExecutor(14) as pool:
        assert set(statuses(pool.map(run, requests))) == {"succeeded"}
    for path in opened:
        client.delete(path).expect(200)
    # The session reaper may hold the ended ones for a moment longer.
    again = wait_for(lambda: client.post("/sessions").json.get("id"), "room for a session")
    client.delete(f"/sessions/{again}").expect(200)


def test_jobs_wait_for_descriptors(limited):
    client, tag = limited.client, new_tag()
    ids = submit_batch(client, [{}] * 80, defaults=NAP | {"metadata": tag})
    wait_for_tagged(client, tag, "running", 10)
    wait_for(lambda: client.metrics()[RESERVED] > 1024 - 64, "the descriptors to be spoken for")
    assert client.job(ids[-1], wait_ms=300)["status"] == "queued"
    assert_estimate_covers_use(limited)
    assert set(statuses(cancel(client, job_id) for job_id in reversed(ids))) == {"cancelled"}


def test_a_crowd_of_waiting_requests_cannot_take_the_descriptors_of_jobs(limited):
    client = limited.client
    sessions = [Session(client) for _ in range(15)]
    napping = client.submit(**NAP)["id"]
    crowd = [client.send("GET", f"/jobs/{napping}?wait_ms=60000") for _ in range(500)]
    assert len(os.listdir(f"/proc/{limited.pid}/fd")) < 1000
    for connection in crowd:
        connection.close()
    wait_for(lambda: client.get("/limits").status == 200, "the crowd to leave")
    cancel(client, napping)
    for session in sessions:
        assert session.value("6 * 7") == "42"
        session.delete()
