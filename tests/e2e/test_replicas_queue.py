"""The queue that replicas share: who runs a job, in which order, and that it runs once."""

import contextlib
import itertools
import json
import signal
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from support import judge0, mcp_wire
from support.client import wait_for
from support.jobs import (
    SLEEPER,
    cancel,
    new_tag,
    start_sleeper,
    statuses,
    submit_batch,
    tagged,
    wait_for_tagged,
)
from support.llm_endpoint import LlmEndpoint, says, verdict
from support.llm_fixtures import llm_flags, new_code
from support.tool_calls import declare, output_of

BASH = {"language": "bash"}
QUICK = {"code": "echo done", **BASH}
TIMED = {"code": "date +%s%N; sleep 0.05; date +%s%N", **BASH}
ASLEEP = SLEEPER | {"code": "echo asleep; sleep 600", **BASH}
DEPTH = "cordon_shared_queue_jobs"


@pytest.fixture(scope="module")
def pair(start_module_fleet):
    """Two replicas with a worker each."""
    fleet = start_module_fleet("--workers", "1", "--queue", "4", size=2)
    fleet.keys = {name: fleet.create_key(name) for name in ("ann", "bob")}
    fleet.keys["capped"] = fleet.create_key("capped", "--max-running", "1")
    fleet.keys["admin"] = fleet.create_key("admin", "--role", "admin")
    return fleet


def clients(fleet, owner="ann"):
    return [client.with_key(fleet.keys[owner]) for client in fleet.clients]


def occupy(client, count=2):
    """{node: the id of a job that holds its one worker}"""
    ids = [start_sleeper(client, **ASLEEP) for _ in range(count)]
    return {client.job(job_id)["node"]: job_id for job_id in ids}


def start_order(client, ids):
    jobs = [client.finished(job_id) for job_id in ids]
    return [job["id"] for job in sorted(jobs, key=lambda job: job["started_at"])]


def test_a_job_waits_for_whichever_replica_has_room(pair):
    a, b = clients(pair)
    sleepers = occupy(a)
    tag = new_tag()
    job = a.submit(**QUICK, metadata=tag)
    assert (job["status"], job["node"]) == ("queued", None)
    assert (b.job(job["id"])["metadata"], statuses(tagged(b, tag))) == (tag, ["queued"])
    assert {job["node"] for job in b.items("/jobs", status="running")} == {"a", "b"}
    assert clients(pair, "admin")[1].metrics()[DEPTH] == 1

    with ThreadPoolExecutor() as pool:
        waits = [pool.submit(client.finished, job["id"]) for client in (a, b)]
        events = pool.submit(lambda: [event.name for event in a.events(job["id"])])
        watched = "SELECT count(*) FROM queue WHERE is_watched AND lease IS NULL"
        wait_for(lambda: pair.database.value(watched) == "1", "a wait to begin")
        cancel(a, sleepers["b"])
        assert {(wait.result()["node"], wait.result()["stdout"]) for wait in waits} == {
            ("b", "done\n")
        }
        assert [name for name in events.result() if name != "usage"] == ["stdout", "done"]
    cancel(b, sleepers["a"])


def test_the_queue_is_bounded_and_its_jobs_can_be_cancelled_anywhere(pair):
    a, b = clients(pair)
    sleepers = occupy(a)
    ids = [client.submit(**QUICK, expected_output="done")["id"] for client in (a, b, a, b)]
    for client, is_async in itertools.product((a, b), (True, False)):
        refusal = client.post("/execute", QUICK | {"async": is_async}).expect(429)
        assert "--queue" in refusal["detail"]
    ids.append(clients(pair, "bob")[0].submit(**QUICK)["id"])  # Another key still has its share.

    admin = clients(pair, "admin")[1]
    jobs = [cancel(admin, job_id) for job_id in ids]
    assert {(job["status"], job["started_at"], job["node"]) for job in jobs} == {
        ("cancelled", None, None)
    }
    assert [job["passed"] for job in jobs] == [False] * 4 + [None]
    assert pair.database.value("SELECT count(*) FROM turns") == "0"
    for job_id in sleepers.values():
        cancel(a, job_id)


def test_keys_take_turns_and_so_do_the_submissions_of_one(pair):
    ann, bob = clients(pair)[0], clients(pair, "bob")[1]
    sleepers = occupy(ann)
    first, second = (submit_batch(ann, [QUICK] * 4) for _ in range(2))
    late = submit_batch(bob, [QUICK] * 2)
    cancel(ann, sleepers["b"])

    order = start_order(clients(pair, "admin")[0], first + second + late)
    assert [job_id for job_id in order if job_id not in late] == list(
        itertools.chain(*zip(first, second, strict=True))
    )
    assert set(late) <= set(order[:6])
    cancel(ann, sleepers["a"])


def test_single_jobs_and_batches_of_any_size_start_in_order_of_arrival(pair):
    a, _ = clients(pair)
    sleepers = occupy(a)
    large, small = (QUICK | {"limits": {"memory_mb": size}} for size in (200, 100))
    ids = [a.submit(**large)["id"], a.submit(**small)["id"]]
    batch = submit_batch(a, [small] * 2)
    last = a.submit(**large)["id"]
    cancel(a, sleepers["b"])
    assert start_order(a, [*ids, *batch, last]) == [*ids, batch[0], last, batch[1]]
    cancel(a, sleepers["a"])


def test_a_batch_spreads_and_is_listed_in_order(pair):
    a, b = clients(pair)
    tag = new_tag()
    ids = submit_batch(a, [ASLEEP] * 2 + [QUICK] * 3, defaults={"metadata": tag})
    running = wait_for_tagged(b, tag, "running", 2)
    assert {job["node"] for job in running} == {"a", "b"}
    assert [job["id"] for job in tagged(b, tag, limit=2)] == ids[::-1]
    for job in running:
        cancel(b, job["id"])
    assert statuses(b.finished(job_id) for job_id in ids) == ["cancelled"] * 2 + ["succeeded"] * 3


def test_a_batch_that_stops_on_failure_runs_one_job_at_a_time(pair):
    a, b = clients(pair)
    failing = {"code": "exit 1", **BASH}
    ids = submit_batch(a, [TIMED, TIMED, failing, QUICK, QUICK], stop_on_failure=True)
    jobs = [b.finished(job_id) for job_id in ids]
    assert statuses(jobs) == ["succeeded", "succeeded", "failed", "cancelled", "cancelled"]
    assert "stop_on_failure" in jobs[-1]["error"]["message"]
    times = [int(time) for job in jobs for time in job["stdout"].split()]
    assert times == sorted(times)


@pytest.mark.parametrize(
    ("path", "body"),
    [("/execute", QUICK), ("/execute", QUICK | {"async": True}), ("/batch", {"jobs": [QUICK] * 2})],
)
def test_one_idempotency_key_on_two_replicas_at_once_runs_once(pair, path, body):
    headers = {"Idempotency-Key": uuid.uuid4().hex}
    together = threading.Barrier(2)

    def send(client):
        together.wait()
        answer = client.post(path, body, headers=headers).expect(202 if "async" in body else 200)
        return answer.get("items", [answer])

    with ThreadPoolExecutor() as pool:
        one, other = pool.map(send, clients(pair))
    assert [job["id"] for job in one] == [job["id"] for job in other]
    if "async" not in body:
        assert {job["stdout"] for job in one + other} == {"done\n"}
    assert clients(pair)[0].finished(one[0]["id"])["status"] == "succeeded"
    clients(pair)[1].post("/execute", {"code": "pass"}, headers=headers).expect(409)


def test_a_repeat_on_another_replica_gets_the_tool_calls_that_wait(pair):
    a, b = clients(pair)
    body = {"code": "from tools import ask\nprint(ask())", "tools": declare("ask")}
    headers = {"Idempotency-Key": uuid.uuid4().hex}
    first = a.post("/execute", body, headers=headers).expect(200)
    repeat = b.post("/execute", body, headers=headers).expect(200)
    assert repeat["tool_calls"] == first["tool_calls"] != []
    assert output_of(b, repeat, ask=lambda: 42) == "42\n"


def test_a_keys_ceiling_holds_for_the_whole_service(pair):
    a, b = clients(pair, "capped")
    tag = new_tag()
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(a.execute, **ASLEEP, metadata=tag)
        [job] = wait_for_tagged(b, tag, "running")
        for body in (QUICK, QUICK | {"async": True}):
            assert "--max-running" in b.post("/execute", body).expect(429)["detail"]
        cancel(b, job["id"])
        assert waiting.result()["status"] == "cancelled"

    ids = submit_batch(b, [TIMED] * 3)
    times = [int(time) for job_id in ids for time in a.finished(job_id)["stdout"].split()]
    assert times == sorted(times)


def test_the_queue_s_depth_counts_only_what_more_replicas_could_run(pair):
    ann, capped, admin = (clients(pair, owner)[0] for owner in ("ann", "capped", "admin"))
    sleepers = occupy(ann)
    limited = submit_batch(capped, [ASLEEP] * 3)
    in_turn = submit_batch(ann, [ASLEEP] * 3, stop_on_failure=True)
    assert admin.metrics()[DEPTH] == 2
    for job_id in sleepers.values():
        cancel(ann, job_id)
    for ids in limited, in_turn:
        admin.wait_for_status(ids[0], "running")
    assert admin.metrics()[DEPTH] == 0
    for job_id in reversed(limited + in_turn):
        cancel(admin, job_id)


def test_a_read_token_works_everywhere_before_its_job_has_a_row(pair):
    a, b = clients(pair)
    sleepers = occupy(a)
    tag = new_tag()
    with contextlib.closing(a.send("POST", "/execute", QUICK | {"metadata": tag})):
        for viewer in (a, clients(pair, "admin")[0]):
            [job] = wait_for_tagged(viewer, tag, "queued")
            assert b.with_key(None).job(job["id"], token=job["read_token"])["status"] == "queued"
        others = a.job(sleepers["a"])["read_token"]
        b.with_key(None).get(f"/jobs/{job['id']}", params={"token": others}).expect(401)
    for job_id in sleepers.values():
        cancel(a, job_id)


def test_a_judged_job_holds_no_worker_and_goes_to_a_replica_that_has_one(start_fleet):
    answering = threading.Event()
    with LlmEndpoint() as endpoint:
        flags = llm_flags(endpoint, "--analysis", "off", "--workers", "1")
        fleet = start_fleet(*flags, "--llm-timeout-ms", "60000", size=2)
        endpoint.script(says(verdict(), after=answering))
        job_id = fleet.client.submit(new_code(), analysis="enforce")["id"]
        wait_for(lambda: endpoint.requests, "the model to be asked")
        sleepers = occupy(fleet.client)
        judge = fleet.database.value(
            "SELECT name FROM nodes JOIN queue USING (lease) WHERE NOT is_started"
        )
        [other] = fleet.others(judge)
        cancel(fleet.client, sleepers[other.name])
        answering.set()

        job = fleet.client.finished(job_id)
        assert (job["status"], job["node"]) == ("succeeded", other.name)
        assert (job["analysis"]["reason"], len(endpoint.requests)) == ("The model's reason.", 1)
        cancel(fleet.client, sleepers[judge])


AWK = {"code": "BEGIN { print 42 }", "language": "awk"}
AWK_ID = 900


@pytest.fixture(scope="module")
def unlike(start_module_fleet):
    """Only b has awk, an allowed host and the usual ceilings. The last test stops it."""
    fleet = start_module_fleet("--workers", "1", size=2, start=False)
    a, b = fleet.replicas
    languages = b.directory / "languages"
    languages.mkdir()
    awk = {"name": "awk", "file": "main.awk", "run": ["awk", "-f", "main.awk"]}
    awk["protocols"] = {"judge0": str(AWK_ID), "dify": "gawk", "sandbox_fusion": "gawk"}
    (languages / "awk.json").write_text(json.dumps(awk))
    a.flags = [*a.flags, "--max-limit", "disk_mb=32", "--max-limit", "cpu_ms=300000"]
    b.flags = [*b.flags, "--languages", str(languages), "--allow-host", "api.test"]
    b.flags += ["--drain-ms", "0"]
    return fleet.start()


def test_a_job_goes_to_a_replica_that_has_its_language(unlike):
    client = unlike["a"].client
    assert client.execute(**AWK | {"language": "AWK"})["node"] == "b"
    assert client.finished(client.submit(**AWK)["id"])["node"] == "b"
    assert client.analyze(**AWK)["language"] == "awk"
    refusal = client.post("/batch", {"jobs": [AWK, AWK | {"language": "cobol"}]})
    assert "language" in refusal.expect(400)["detail"]
    jobs = [client.finished(job_id) for job_id in submit_batch(client, [AWK, QUICK, AWK])]
    assert [(job["node"], job["stdout"]) for job in jobs[::2]] == [("b", "42\n")] * 2


def test_every_protocol_has_the_languages_of_other_replicas(unlike):
    client = unlike["a"].client
    assert "awk" in [language["name"] for language in client.items("/languages")]
    assert client.get(f"/judge0/languages/{AWK_ID}").expect(200)["source_file"] == "main.awk"

    assert judge0.run(client, AWK["code"], AWK_ID)["stdout"] == "42\n"
    assert "language_id" in judge0.post(client, "", AWK_ID + 1).expect(422)
    sources = {AWK_ID: AWK["code"], judge0.BASH: "echo 42"}
    batch = [{"source_code": code, "language_id": number} for number, code in sources.items()]
    for each in client.post("/judge0/submissions/batch", {"submissions": batch}).expect(201):
        assert judge0.finished(client, each["token"])["stdout"] == "42\n"

    body = AWK | {"language": "gawk"}
    assert client.post("/v1/sandbox/run", body).expect(200)["data"]["stdout"] == "42\n"
    assert client.post("/run_code", body).expect(200)["run_result"]["stdout"] == "42\n"
    assert "42" in mcp_wire.text_of(mcp_wire.call(client, "run_code", **AWK))
    calls = [mcp_wire.tool_call("run_code", AWK | {"language": name}) for name in ("awk", "cobol")]
    ran, refused = (each["result"] for each in client.post("/mcp", calls).expect(200))
    assert "42" in mcp_wire.text_of(ran)
    assert "cobol" in mcp_wire.text_of(refused, is_error=True)


def test_a_replica_leaves_the_jobs_that_are_past_its_ceilings(unlike):
    a, b = unlike.clients
    b.put("/secrets/TOKEN", {"value": "x", "hosts": ["api.test"]}).expect(200)
    sleeper = start_sleeper(b, **ASLEEP)
    fitting = {"disk_mb": 32, "cpu_ms": 1000}
    beyond = [
        {"limits": fitting | {"disk_mb": 33}},
        {"limits": {"cpu_ms": 1000}},
        {"limits": {"disk_mb": 32}},
        {"limits": fitting, "network": {"allow": ["api.test"]}},
        {"limits": fitting, "secrets": ["TOKEN"]},
    ]
    ids = [b.submit(**QUICK, **fields)["id"] for fields in beyond]
    assert a.finished(b.submit(**QUICK, limits=fitting)["id"])["node"] == "a"
    cancel(b, sleeper)
    assert {(job["status"], job["node"]) for job in map(a.finished, ids)} == {("succeeded", "b")}


def test_a_repeat_is_not_answered_with_a_queued_job_when_its_replica_stops(unlike):
    a, b = unlike.replicas
    sleepers = occupy(a.client)
    headers = {"Idempotency-Key": uuid.uuid4().hex}

    def send(replica):
        return replica.client.post("/execute", QUICK, headers=headers)

    with ThreadPoolExecutor() as pool:
        first = pool.submit(send, a)
        wait_for(lambda: a.client.items("/jobs", status="queued"))
        repeat = pool.submit(send, b)
        wait_for(lambda: unlike.database.sql("SELECT 1 FROM queue WHERE is_watched"))
        b.restart()
        assert "stopping" in repeat.result().expect(503)["detail"]
        cancel(a.client, sleepers["a"])
        assert first.result().expect(200)["stdout"] == "done\n"


def test_a_job_ends_if_no_replica_can_run_it(unlike):
    a, b = unlike.replicas
    start_sleeper(b.client, code='BEGIN { print 1; fflush(); system("sleep 600") }', language="awk")
    ids = submit_batch(b.client, [AWK] * 2)
    b.stop()
    assert "awk" not in [language["name"] for language in a.client.items("/languages")]
    stranded = "UPDATE queue SET stranded_at = 0 WHERE stranded_at IS NOT NULL RETURNING 1"
    wait_for(lambda: unlike.database.sql(stranded), "the batch to be found stranded")
    for job in map(a.client.finished, ids):
        assert (job["status"], job["started_at"]) == ("interrupted", None)
        assert job["error"]["message"].startswith("No replica can run this job: language")


def end_lease(fleet, name):
    """As the other replicas do once it has been silent for --lease-ms."""
    fleet.database.sql(
        f"DELETE FROM leases WHERE lease = (SELECT lease FROM nodes WHERE name = '{name}')"
    )
    fleet.database.sql("NOTIFY cordon, 'leases '")


def test_a_lost_replicas_jobs_end_once_and_it_shows_no_other_end(start_fleet):
    fleet = start_fleet("--workers", "2", size=2, start=False)
    a, b = fleet.replicas
    a.start()
    tag = new_tag()
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(a.client.execute, **ASLEEP, metadata=tag)
        graded = ASLEEP | {"expected_output": "asleep"}
        batch = submit_batch(a.client, [graded, QUICK], stop_on_failure=True)
        wait_for(lambda: fleet.database.value("SELECT count(*) FROM queue WHERE is_started") == "2")
        queued = a.client.submit(**QUICK, env={"API_TOKEN": "sealed"})["id"]
        a.freeze()
        end_lease(fleet, "a")
        b.start()

        first, second = map(b.client.finished, batch)
        assert (first["status"], first["node"], first["passed"]) == ("interrupted", "a", False)
        assert second["status"] == "cancelled"
        assert b.client.finished(queued)["node"] == "b"
        [synchronous] = wait_for_tagged(b.client, tag, "interrupted")

        a.thaw()
        assert waiting.result() == b.client.job(synchronous["id"])
    assert a.client.finished(first["id"]) == first
    fleet.wait_until_healthy()
    assert a.client.execute(**QUICK)["status"] == "succeeded"
    assert fleet.database.value("SELECT count(*) FROM queue") == "0"


def test_a_draining_replica_finishes_what_it_runs_and_claims_no_more(start_fleet):
    fleet = start_fleet("--workers", "1", "--drain-ms", "600000", size=2, start=False)
    a, b = fleet.replicas
    a.start()
    running = start_sleeper(a.client, **ASLEEP)
    ids = submit_batch(a.client, [QUICK] * 3)
    a.process.send_signal(signal.SIGTERM)
    wait_for(lambda: fleet.database.value("SELECT is_draining FROM nodes") == "1")
    b.start()
    assert cancel(b.client, running)["status"] == "cancelled"
    a.wait()
    assert {(job["status"], job["node"]) for job in map(b.client.finished, ids)} == {
        ("succeeded", "b")
    }


def test_jobs_go_on_while_the_database_is_away(postgres, start_fleet):
    fleet = start_fleet("--workers", "1", size=1, database=postgres.create_database())
    client = fleet.client
    body = {"code": "from tools import ask\nprint(ask())", "tools": declare("ask")}
    running = client.job(client.submit(**body)["id"], wait_ms=60000)
    postgres.stop()
    wait_for(lambda: client.get("/health").status == 503, "the replica to notice")
    client.post("/execute", QUICK | {"async": True}).expect(503)

    with ThreadPoolExecutor() as pool:
        output = pool.submit(output_of, client, running, ask=lambda: 42)
        wait_for(lambda: client.metrics()["cordon_jobs_unstored"] == 1, "the job to end")
        assert client.job(running["id"])["status"] == "running"
        postgres.start()
        assert output.result() == "42\n"
    assert fleet.database.sql("SELECT status FROM jobs") == [("succeeded",)]


def test_times_follow_the_databases_clock_and_numbers_never_go_back(start_fleet):
    fleet = start_fleet(size=1)
    clock = (
        "CREATE OR REPLACE FUNCTION clock_us() RETURNS bigint LANGUAGE sql"
        " RETURN (extract(epoch FROM clock_timestamp() + '{}') * 1000000)::bigint"
    )
    jobs = []
    for skew in ("10 days", "5 days"):
        fleet["a"].stop()
        fleet.database.sql(clock.format(skew))
        fleet.start()
        jobs.append(fleet.client.execute(**QUICK))

    days = [datetime.fromisoformat(job["finished_at"]) - datetime.now(UTC) for job in jobs]
    assert [round(ahead / timedelta(days=1)) for ahead in days] == [10, 5]
    assert [job["id"] for job in fleet.client.items("/jobs")] == [jobs[1]["id"], jobs[0]["id"]]
