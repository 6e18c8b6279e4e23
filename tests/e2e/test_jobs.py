"""Single jobs: their shape, waiting, cancelling, files and idempotency."""

import base64
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.client import wait_for
from support.jobs import SLEEPER, cancel, new_tag, start_sleeper, tagged, wait_for_tagged

FIELDS = """id status owner language sha256 exit_code signal passed mismatch stdout stderr
    stdout_truncated stderr_truncated error results files denials connections warnings
    usage analysis limits environment session_id node metadata read_token created_at
    started_at finished_at tool_calls""".split()  # noqa: SIM905


def new_key():
    return {"Idempotency-Key": uuid.uuid4().hex}


def test_a_stored_job_is_the_job_that_was_answered(client):
    code = "import sys\nprint('é\\0')\nprint('no', file=sys.stderr)\nopen('a.txt', 'w').write('hi')"
    job = client.execute(code, metadata={"n": "17", "who": "é"})
    assert list(job) == FIELDS
    assert list(job["usage"]) == [
        "queue_ms",
        "wall_ms",
        "cpu_ms",
        "cpu_wait_ms",
        "peak_memory_bytes",
    ]
    assert (job["stdout"], job["stderr"], job["exit_code"]) == ("é\0\n", "no\n", 0)
    assert job["metadata"] == {"n": "17", "who": "é"}
    assert job["created_at"] <= job["started_at"] <= job["finished_at"]
    assert client.job(job["id"]) == job


def test_an_asynchronous_job_is_accepted_and_then_waited_for(client):
    body = {"code": "print(input())", "stdin": "hi\n", "async": True}
    answer = client.post("/execute", body)
    accepted = answer.expect(202)
    assert list(accepted) == FIELDS
    assert answer.headers["Location"] == f"/jobs/{accepted['id']}"
    job = client.finished(accepted["id"])
    assert (job["status"], job["stdout"]) == ("succeeded", "hi\n")
    assert client.get(f"/jobs/{job['id']}/request").expect(200) == body


def test_a_running_job_shows_its_output_and_usage_so_far(client):
    job_id = start_sleeper(client)
    wait_for(lambda: client.job(job_id)["usage"]["memory_bytes"] > 0, "a report of its memory")
    job = client.job(job_id, wait_ms=20)
    assert (job["status"], job["stdout"], job["exit_code"]) == ("running", "asleep\n", None)
    assert job["usage"]["wall_ms"] > 0
    assert job["finished_at"] is None
    assert client.get(f"/jobs/{job_id}/request").expect(200)["code"] == SLEEPER["code"]
    assert client.get(f"/jobs/{job_id}/files/a").status == 409

    job = cancel(client, job_id)
    assert (job["status"], job["stdout"], job["exit_code"]) == ("cancelled", "asleep\n", None)
    assert job["error"]["type"] == "cancelled"
    assert "memory_bytes" not in job["usage"]


def test_cancelling_an_ended_job_changes_nothing(client):
    job = client.execute("print(1)")
    assert cancel(client, job["id"]) == job


def test_a_synchronous_job_is_listed_and_can_be_cancelled_while_it_runs(client):
    tag = new_tag()
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(client.execute, **SLEEPER, metadata=tag)
        [running] = wait_for_tagged(client, tag, "running")
        assert cancel(client, running["id"]) == answer.result()
    assert answer.result()["status"] == "cancelled"


def test_hanging_up_cancels_a_synchronous_job(client):
    tag = new_tag()
    connection = client.send("POST", "/execute", SLEEPER | {"metadata": tag})
    [running] = wait_for_tagged(client, tag, "running")
    connection.close()
    assert client.finished(running["id"])["status"] == "cancelled"


@pytest.mark.parametrize("job_id", ["job_" + "0" * 32, "job_" + "f" * 32, "job_1", "-" * 300])
def test_an_unknown_id_is_not_found(client, job_id):
    assert client.get(f"/jobs/{job_id}").status == 404


def test_the_whole_id_must_be_right(client):
    job_id = client.execute("pass")["id"]
    assert client.get(f"/jobs/{job_id[:-1]}{'1' if job_id[-1] == '0' else '0'}").status == 404
    assert client.get(f"/jobs/x-{job_id}").status == 404


def test_an_unknown_environment_is_refused(client):
    problem = client.post("/execute", {"code": "pass", "environment": "nowhere"}).expect(400)
    assert problem["field"] == "environment"


def test_files_are_inlined_while_they_fit_and_can_all_be_downloaded(client):
    contents = {
        "a.csv": "é,b\n".encode(),
        "b/large.bin": bytes(range(256)) * 2000,
        "c.png": b"\x89PNG\xff",
        "d": b"",
        "e": b"x" * 100,
        "f": b"a\0b",
    }
    code = (
        "import os\nos.mkdir('b')\nprint('before the files')\n"
        "for path, data in eval(input()).items():\n    open(path, 'wb').write(data)"
    )
    job = client.execute(code, stdin=repr(contents), inline_bytes=100)
    assert [tuple(file.values()) for file in job["files"]] == [
        ("a.csv", 5, "text/csv", "utf8", "é,b\n"),
        ("b/large.bin", 512000, "application/octet-stream", "base64"),
        ("c.png", 5, "image/png", "base64", base64.b64encode(contents["c.png"]).decode()),
        ("d", 0, "text/plain", "utf8", ""),
        ("e", 100, "text/plain", "utf8"),
        ("f", 3, "application/octet-stream", "base64", "YQBi"),
    ]
    assert client.job(job["id"]) == job
    for path, content in contents.items():
        assert client.get(f"/jobs/{job['id']}/files/{path}").body == content
    assert client.get(f"/jobs/{job['id']}/files/b").status == 404


def test_large_requests_and_output_are_kept_whole(client):
    text = "0123456789é" * 60000
    job = client.execute("print(input(), end='')", stdin=text)
    assert client.job(job["id"])["stdout"] == text
    assert client.get(f"/jobs/{job['id']}/request").json["stdin"] == text


@pytest.mark.parametrize("is_async", [False, True])
def test_repeats_of_an_idempotency_key_give_the_first_job(client, is_async):
    tag, key = new_tag(), new_key()
    body = {"code": "import os\nprint(os.urandom(8).hex())", "metadata": tag, "async": is_async}
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: client.post("/execute", body, headers=key), range(8)))
    [job] = tagged(client, tag)
    assert {answer.expect(202 if is_async else 200)["id"] for answer in answers} == {job["id"]}

    job = client.finished(job["id"])
    reordered = dict(reversed(body.items()))
    assert client.post("/execute", reordered, headers=key).json == job


def test_an_idempotency_key_with_another_request_is_a_conflict(client):
    key = new_key()
    client.post("/execute", {"code": "print(1)"}, headers=key).expect(200)
    assert client.post("/execute", {"code": "print(2)"}, headers=key).status == 409
    assert client.post("/batch", {"jobs": [{"code": "print(1)"}]}, headers=key).status == 409


def test_a_job_with_an_idempotency_key_outlives_its_caller(client):
    tag, key = new_tag(), new_key()
    body = {"code": "import time\ntime.sleep(1)\nprint('woke')", "metadata": tag}
    connection = client.send("POST", "/execute", body, headers=key)
    [job] = wait_for(lambda: tagged(client, tag), "the job")
    connection.close()
    repeat = client.post("/execute", body, headers=key).expect(200)
    assert (repeat["id"], repeat["stdout"]) == (job["id"], "woke\n")
