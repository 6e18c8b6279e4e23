"""POST /batch."""

import base64
import os

import pytest
from support.fleet import needs_one_process
from support.jobs import (
    COLD,
    CORES,
    SPINNER,
    cancel,
    is_sanitized,
    new_tag,
    peak_memory_mb,
    query,
    run_batch,
    start_sleeper,
    statuses,
    submit_batch,
    tagged,
    wait_for_tagged,
)
from support.llm_fixtures import JUDGED_HOSTILE


def encoded(data):
    return base64.b64encode(data).decode()


def test_jobs_are_answered_in_order(client):
    jobs = [{"stdin": str(n)} for n in range(200)]
    items = run_batch(client, jobs, defaults={"code": "print(int(input()) * 2)"})
    assert [job["stdout"] for job in items] == [f"{2 * n}\n" for n in range(200)]
    assert client.job(items[100]["id"]) == items[100]


def test_short_jobs_are_answered_as_stored_among_large_and_slow_ones(client):
    codes = ["echo small"] * 7 + ["printf %9000s x", "echo a > file", "sleep 0.03", "exit 3"]
    items = run_batch(client, [{"code": code} for code in codes * 7], defaults={"language": "bash"})
    assert [len(job["stdout"]) for job in items] == ([6] * 7 + [9000, 0, 0, 0]) * 7
    assert items == [client.job(job["id"]) for job in items]


def test_an_ended_job_is_sent_while_later_ones_run(client):
    jobs = [{"code": "true"}, {"code": "sleep 0.1; echo second"}, {"code": "sleep 600"}]
    defaults = {"language": "bash", "limits": {"timeout_ms": 60000}}
    connection = client.send("POST", "/batch", {"jobs": jobs, "defaults": defaults})
    answer, text = connection.getresponse(), b""
    while b'"second\\n"' not in text:
        piece = answer.read1()
        assert piece, text
        text += piece
    connection.close()
    assert text.count(b'"read_token"') == 2


def test_an_empty_batch_has_an_empty_answer(client):
    assert run_batch(client, []) == []


def test_each_job_is_its_own_body_over_the_defaults(client):
    defaults = {
        "code": "import glob, os\nprint(os.environ['A'], os.environ['B'], end=' ')\n"
        "print(*(open(name, 'rb').read() for name in sorted(glob.glob('*.dat'))))",
        "env": {"A": "a", "B": "b"},
        "files": [
            {"path": "1.dat", "content": encoded(b"\xff"), "encoding": "base64"},
            {"path": "2.dat", "content": "two"},
        ],
        "limits": {"memory_mb": 100, "timeout_ms": 20000},
        "metadata": {"set": "x", "n": "0"},
    }
    own = {
        "code": None,
        "env": {"A": None, "B": "own"},
        "files": [{"path": "./2.dat", "content": "own"}, {"path": "3.dat", "content": "three"}],
        "limits": {"memory_mb": 200},
        "metadata": {"n": "1"},
    }
    plain, merged = run_batch(client, [{}, own], defaults=defaults)
    assert plain["stdout"] == "a b b'\\xff' b'two'\n"
    assert merged["stdout"] == "a own b'\\xff' b'own' b'three'\n"
    assert (merged["limits"]["memory_mb"], merged["limits"]["timeout_ms"]) == (200, 20000)
    assert merged["metadata"] == {"set": "x", "n": "1"}

    request = client.get(f"/jobs/{merged['id']}/request").expect(200)
    assert client.post("/execute", request).expect(200)["stdout"] == merged["stdout"]


def test_stdin_and_its_encoding_are_inherited_apart(client):
    defaults = {"code": "print(input())", "stdin": encoded(b"shared"), "stdin_encoding": "base64"}
    jobs = [{}, {"stdin": encoded(b"own")}, {"stdin_encoding": "utf8"}]
    items = run_batch(client, jobs, defaults=defaults)
    assert [job["stdout"].strip() for job in items] == ["shared", "own", encoded(b"shared")]


GOOD = {"code": "pass"}


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({}, "jobs"),
        ({"jobs": {}}, "jobs"),
        ({"jobs": [GOOD] * 1001}, "jobs"),
        ({"jobs": [GOOD], "stop_on_fail": True}, "stop_on_fail"),
        ({"jobs": [GOOD], "defaults": []}, "defaults"),
        ({"jobs": [], "defaults": {"line_buffered": [0]}}, "defaults.line_buffered"),
        ({"jobs": [], "defaults": {"async": True}}, "defaults.async"),
        ({"jobs": [GOOD], "defaults": {"code": 7}}, "defaults.code"),
        ({"jobs": [GOOD | {"env": {"A": "a"}}], "defaults": {"env": {"A": []}}}, "defaults.env.A"),
        ({"jobs": [GOOD, 7]}, "jobs[1]"),
        ({"jobs": [GOOD] * 7 + [{}]}, "jobs[7].code"),
        ({"jobs": [GOOD | {"async": True}]}, "jobs[0].async"),
        ({"jobs": [GOOD, GOOD | {"limits": {"memory_mb": 1}}]}, "jobs[1].limits.memory_mb"),
        ({"jobs": [GOOD | {"environment": "nowhere"}]}, "jobs[0].environment"),
        ({"jobs": [GOOD], "defaults": {"environment": "nowhere"}}, "defaults.environment"),
        ({"jobs": [GOOD], "defaults": {"limits": {"memory_mb": 1}}}, "defaults.limits.memory_mb"),
        (
            {
                "jobs": [GOOD | {"files": [{"path": "a", "content": ""}]}],
                "defaults": {"files": [{"path": "b", "content": "!", "encoding": "base64"}]},
            },
            "defaults.files[0].content",
        ),
    ],
)
def test_a_refusal_names_the_field(client, body, field):
    problem = client.post("/batch", body).expect(400)
    assert problem["field"] == field
    assert problem["detail"].startswith(field)


def test_defaults_need_only_go_together_with_each_job(client):
    defaults = {"files": [{"path": "main.py", "content": "x" * 2**21}], "limits": {"disk_mb": 1}}
    job = {"code": "wc -c <main.py", "language": "bash", "limits": {"disk_mb": 8}}
    [ended] = run_batch(client, [job], defaults=defaults)
    assert ended["stdout"] == f"{2**21}\n"


def test_nothing_runs_if_one_job_is_invalid(client):
    tag = new_tag()
    client.post("/batch", {"jobs": [GOOD, {}], "defaults": {"metadata": tag}}).expect(400)
    assert tagged(client, tag) == []


@pytest.mark.parametrize(("code", "status"), [("exit(1)", "failed"), (JUDGED_HOSTILE, "blocked")])
def test_stop_on_failure_cancels_exactly_the_later_jobs(client, code, status):
    jobs = [GOOD, GOOD, {"code": code}, GOOD, GOOD]
    items = run_batch(client, jobs, stop_on_failure=True)
    assert statuses(items) == ["succeeded", "succeeded", status, "cancelled", "cancelled"]
    assert "stop_on_failure" in items[3]["error"]["message"]
    assert statuses(run_batch(client, jobs)) == ["succeeded"] * 2 + [status] + ["succeeded"] * 2


@needs_one_process
def test_one_job_computes_per_core_and_hanging_up_cancels_them_all(client):
    tag = new_tag()
    body = {"jobs": [{}] * (CORES + 3), "defaults": SPINNER | {"metadata": tag}}
    connection = client.send("POST", "/batch", body)
    wait_for_tagged(client, tag, "running", CORES)
    assert client.execute("print('meanwhile')")["status"] == "succeeded"
    assert statuses(tagged(client, tag)) == ["queued"] * 3 + ["running"] * CORES
    connection.close()
    jobs = wait_for_tagged(client, tag, "cancelled", CORES + 3)
    assert [job["started_at"] for job in jobs[:3]] == [None] * 3


@pytest.mark.parametrize("is_async", [False, True])
def test_a_repeated_batch_gives_the_first_jobs(client, is_async):
    tag = new_tag()
    body = {"jobs": [GOOD] * 3, "defaults": {"metadata": tag}, "async": is_async}
    headers = {"Idempotency-Key": tag["tag"]}
    first, again = (client.post("/batch", body, headers=headers).json["items"] for _ in range(2))
    assert [job["id"] for job in again] == [job["id"] for job in first]
    assert len(tagged(client, tag)) == 3
    assert client.post("/batch", body | {"jobs": [GOOD]}, headers=headers).status == 409


def test_defaults_are_held_and_stored_once(start_service):
    service = start_service(*COLD, "--workers", "1")
    sleeper = start_sleeper(service.client)
    file = {"path": "data", "content": encoded(os.urandom(2 << 20)), "encoding": "base64"}
    defaults = {"code": "print(len(open('data', 'rb').read()))", "files": [file]}
    ids = submit_batch(service.client, [{}] * 1000, defaults=defaults)

    assert query(service, "SELECT count(*) FROM jobs WHERE status = 'queued'") == [(1000,)]
    assert sum(path.stat().st_size for path in service.data_dir.rglob("*")) < 16 << 20
    assert is_sanitized(service) or peak_memory_mb(service) < 80
    cancel(service.client, sleeper)
    assert service.client.finished(ids[0])["stdout"] == f"{2 << 20}\n"


def test_an_answer_that_is_not_read_takes_no_memory_and_holds_no_worker(start_service):
    service = start_service(*COLD, "--retain-mb", "8")
    tag, memory_before = new_tag(), peak_memory_mb(service)
    defaults = {"code": "printf '%1000000s' x", "language": "bash", "metadata": tag}
    connection = service.client.send("POST", "/batch", {"jobs": [{}] * 60, "defaults": defaults})
    wait_for_tagged(service.client, tag, "succeeded", 40)
    assert service.client.execute("pass")["status"] == "succeeded"
    # Retention has spared the jobs that were still to be read.
    assert connection.getresponse().read().count(b" " * 999999 + b"x") == 60
    connection.close()
    assert is_sanitized(service) or peak_memory_mb(service) - memory_before < 40
