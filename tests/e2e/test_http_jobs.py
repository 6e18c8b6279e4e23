"""What HTTP adds to jobs: downloads, event streams, streamed batches and hang-ups."""

import contextlib
import signal
import uuid
from datetime import datetime, timedelta, timezone
from urllib.parse import quote

import pytest
from support.client import read_events, wait_for

SLEEP = {"code": "import time; time.sleep(100)", "limits": {"timeout_ms": 100000}}


@pytest.fixture
def tag():
    """Metadata that finds one test's jobs."""
    return {"tag": uuid.uuid4().hex}


def tagged(client, tag, **filters):
    return client.items("/jobs", **{"metadata.tag": tag["tag"]}, **filters)


@contextlib.contextmanager
def streamed(client, *request, **options):
    """An answer whose body is still to be read. Leaving the block hangs up."""
    with contextlib.closing(client.send(*request, **options)) as connection:
        yield connection.getresponse()


def test_downloads_are_never_pages(client):
    names = {"a.html": "text/plain", "a.js": "text/plain", "a.svg": "image/svg+xml"}
    job = client.execute(f"for name in {list(names)}: open(name, 'w').write('<script>' + name)")
    for name, media_type in names.items():
        answer = client.get(f"/jobs/{job['id']}/files/{name}")
        assert (answer.expect(200), answer.media_type) == (f"<script>{name}".encode(), media_type)
        assert answer.headers["Content-Disposition"].startswith("attachment;")
        assert answer.headers["Content-Security-Policy"].startswith("sandbox;")
        assert answer.headers["X-Content-Type-Options"] == "nosniff"


@pytest.mark.parametrize("size", [0, 3, 400_000])
def test_a_download_has_the_bytes_and_a_safe_name(client, size):
    name = 'é "+%41?\r\nX-Injected: 1.bin'
    job = client.execute(
        f"import os; os.mkdir('d'); open({'d/' + name!r}, 'wb').write(b'\\xff' * {size})"
    )
    for path in (f"d/{quote(name)}", f"d%2F{quote(name)}"):
        answer = client.get(f"/jobs/{job['id']}/files/{path}")
        assert answer.expect(200) == b"\xff" * size
        assert answer.headers["Content-Disposition"].endswith(f"''{quote(name)}")
        assert "X-Injected" not in answer.headers


def test_events_resume_and_end_with_204(client):
    job = client.execute("print('a\\u2028b')")
    path = f"/jobs/{job['id']}/events"
    answer = client.get(path)
    assert answer.media_type == "text/event-stream"
    assert answer.body.isascii()
    events = list(read_events(answer.body.splitlines()))
    assert (events[0].data, events[-1].name) == ({"text": "a\u2028b\n"}, "done")
    assert list(client.events(job["id"], after=events[0].id)) == events[1:]
    client.get(path, headers={"Last-Event-ID": events[-1].id}).expect(204)
    assert client.request("HEAD", path).status == 200


def test_a_silent_stream_has_heartbeats_and_notices_a_hang_up(start_service):
    # With one worker the second job stays queued, and so has no events at all.
    client = start_service("--start", "cold", "--workers", 1, "--client-timeout-ms", 1000).client
    jobs = [client.submit(**SLEEP) for _ in range(2)]
    with streamed(client, "GET", f"/jobs/{jobs[1]['id']}/events") as response:
        assert [response.readline() for _ in range(4)] == [b": waiting\n", b"\n"] * 2
    wait_for(lambda: client.metrics()['cordon_http_connections{state="busy"}'] == 1)
    for job in reversed(jobs):
        assert client.post(f"/jobs/{job['id']}/cancel").expect(200)["status"] == "cancelled"


def test_a_wait_ends_with_things_as_they_are(client):
    job = client.submit(**SLEEP)
    assert client.job(job["id"], wait_ms=300)["status"] in ("queued", "running")
    assert client.get(f"/jobs/{job['id']}?wait_ms=-1").expect(400)["field"] == "wait_ms"
    client.post(f"/jobs/{job['id']}/cancel").expect(200)
    assert client.job(job["id"], wait_ms=10**15)["status"] == "cancelled"


def test_filters_reach_the_list(client, tag):
    good, bad = client.execute("pass", metadata=tag), client.execute("1/0", metadata=tag)
    hour_ago = (datetime.now(timezone.utc) - timedelta(hours=1)).isoformat()

    def ids(**filters):
        return [job["id"] for job in tagged(client, tag, **filters)]

    assert ids(status=["failed", "succeeded"]) == ids(limit=1) == [bad["id"], good["id"]]
    assert ids(status="failed,queued") == ids(sha256=bad["sha256"].upper()) == [bad["id"]]
    assert ids(updated_after="2999-01-01T00:00:00Z") == []
    assert client.get(f"/jobs?updated_after={hour_ago}").expect(200)["items"]  # a bare "+"


def test_a_caller_that_hangs_up_cancels_its_job(service, client, tag):
    with contextlib.closing(client.send("POST", "/execute", SLEEP | {"metadata": tag})):
        [job] = wait_for(lambda: tagged(client, tag, status="running"))
    assert client.finished(job["id"])["status"] == "cancelled"
    wait_for(lambda: any(line["status"] == 499 for line in service.log_entries("request")))


def test_a_batch_is_sent_job_by_job_and_dies_with_its_caller(client, tag):
    body = {"defaults": {"metadata": tag}, "jobs": [{"code": "print('first')"}, SLEEP, SLEEP]}
    with streamed(client, "POST", "/batch", body) as response:
        assert any(b"first" in piece for piece in iter(response.read1, b""))
    wait_for(lambda: len(tagged(client, tag, status="cancelled")) == 2, "the rest to be cancelled")


def test_a_batch_with_an_idempotency_key_outlives_its_caller(client, tag):
    slow = {"code": "import time; time.sleep(1)"}
    body = {"defaults": {"metadata": tag}, "jobs": [{"code": "pass"}, slow]}
    headers = {"Idempotency-Key": tag["tag"]}
    with streamed(client, "POST", "/batch", body, headers=headers) as response:
        assert response.status == 200
    jobs = client.post("/batch", body, headers=headers).expect(200)["items"]
    assert [job["status"] for job in jobs] == ["succeeded"] * 2
    assert len(tagged(client, tag)) == 2


def test_an_asynchronous_batch_is_accepted_at_once(client):
    jobs = client.post("/batch", {"jobs": [SLEEP], "async": True}).expect(202)["items"]
    assert client.post(f"/jobs/{jobs[0]['id']}/cancel").expect(200)["status"] == "cancelled"


@pytest.mark.parametrize("key", ["", "k" * 256, "\xff"])
def test_a_bad_idempotency_key_is_named(client, key):
    answer = client.post("/execute", {"code": "1"}, headers={"Idempotency-Key": key})
    assert answer.expect(400)["field"] == "Idempotency-Key"


def test_a_drain_answers_everyone_who_waits(start_service, tag):
    service = start_service("--start", "cold", "--workers", 1, "--drain-ms", 2000)
    client = service.client
    with contextlib.ExitStack() as stack:

        def send(*request):
            return stack.enter_context(contextlib.closing(client.send(*request)))

        running = send("POST", "/execute", SLEEP | {"metadata": tag})
        wait_for(lambda: tagged(client, tag, status="running"))
        queued = client.submit("print(1)")
        poll = send("GET", f"/jobs/{queued['id']}?wait_ms=60000")
        stream = send("GET", f"/jobs/{queued['id']}/events").getresponse()

        service.process.send_signal(signal.SIGTERM)
        wait_for(lambda: service.log_entries("draining"))
        assert client.get("/health").expect(503)["status"] == "draining"
        assert client.post("/execute", {"code": "1"}).expect(503)["code"] == "unavailable"
        assert b'"status":"interrupted"' in running.getresponse().read()
        assert b'"status":"queued"' in poll.getresponse().read()
        assert list(read_events(stream)) == []
    service.wait()
