"""Making, finding, bounding and ending sessions."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from support.client import wait_for
from support.e2b_clients import e2b_pointed_at
from support.jobs import COLD, cancel
from support.sessions import Session

SLEEP = "import time\nprint('asleep')\ntime.sleep(600)"


def assert_ended(session, why):
    view = session.view()
    assert (view["status"], why in view["end_reason"]) == ("ended", True), view
    answers = [
        session.post("1"),
        session.upload("a", b"x"),
        session.download("a"),
        session.remove("a"),
        session.client.get(f"{session.path}/files"),
    ]
    for answer in answers:
        assert why in answer.expect(409)["detail"]


def test_defaults_and_settings(client):
    answer = client.post("/sessions")
    made = answer.expect(201)
    assert answer.headers["Location"] == f"/sessions/{made['id']}"
    assert (made["status"], made["idle_timeout_ms"]) == ("ready", 900000)
    limits = made["limits"]
    assert (limits["memory_mb"], limits["disk_mb"], limits["timeout_ms"]) == (1024, 512, 60000)
    client.delete(answer.headers["Location"]).expect(200)

    with Session(client, metadata={"user": "7"}, limits={"timeout_ms": 100}) as session:
        assert session.view()["metadata"] == {"user": "7"}
        assert session.run(SLEEP)["status"] == "timeout"


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"idle_timeout": 5}, "idle_timeout"),
        ({"idle_timeout_ms": 0}, "idle_timeout_ms"),
        ({"limits": {"memory_mb": "lots"}}, "limits.memory_mb"),
        ({"environment": "no-such"}, "environment"),
    ],
)
def test_bad_settings_are_named(client, body, field):
    assert client.post("/sessions", body).expect(400)["field"] == field


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"limits": {"memory_mb": 64}}, "limits.memory_mb"),
        ({"environment": "any"}, "environment"),
        ({"language": "c"}, "language"),
    ],
)
def test_a_call_cannot_change_what_is_the_sessions(client, fields, field):
    with Session(client) as session:
        assert session.post("1", **fields).expect(400)["field"] == field
        assert session.view()["status"] == "ready"


@pytest.mark.parametrize("language", ["python", "bash"])
def test_deleting_cancels_the_calls(client, language):
    session = Session(client)
    code = SLEEP if language == "python" else "echo asleep; sleep 600"
    ids = [session.start(code, language=language), session.submit("1")]
    assert session.view()["status"] == "busy"
    assert session.delete()["status"] == "ended"
    for job in map(client.finished, ids):
        assert (job["status"], job["exit_code"], job["warnings"]) == ("cancelled", None, [])
    assert_ended(session, "deleted")
    assert session.delete()["end_reason"] == "it was deleted"


def test_deleting_races_with_calls_and_uploads(client):
    def use(session):
        while (answer := session.post("x = 1")).status == 200:
            assert answer.json["status"] in ("succeeded", "cancelled"), answer.json
            assert session.upload("a", b"x").status in (200, 409)
        answer.expect(409)

    with ThreadPoolExecutor(3) as pool:
        for _ in range(5):
            with Session(client) as session:
                users = [pool.submit(use, session) for _ in range(3)]
                session.output("pass")
            for user in users:
                user.result()


def test_an_idle_session_expires_and_a_busy_one_does_not(client):
    idle = Session(client, idle_timeout_ms=100)
    busy = Session(client, idle_timeout_ms=1500)
    assert busy.output("import time\ntime.sleep(1.7)\nprint('whole')") == "whole\n"
    wait_for(lambda: busy.view()["status"] == "ended", "it to expire, though it is looked at")
    assert_ended(idle, "idle")


def test_a_repeated_call_runs_once_even_after_the_end(client):
    session, other = Session(client), Session(client)
    session.output("count = 0")
    key = {"Idempotency-Key": session.id}
    first = session.post("count += 1", key).expect(200)
    assert session.post("count += 1", key).expect(200)["id"] == first["id"]
    session.post("count += 2", key).expect(409)
    other.post("count += 1", key).expect(409)
    assert session.value("count") == "1"
    assert [each.view()["status"] for each in (session, other)] == ["ready", "ready"]

    session.delete()
    other.delete()
    assert session.post("count += 1", key).expect(200)["id"] == first["id"]
    assert "ended" in session.post("1", {"Idempotency-Key": "new"}).expect(409)["detail"]


@pytest.mark.parametrize(("how", "status"), [("stop", "paused"), ("kill", "ended")])
def test_a_restart_ends_their_calls(start_service, how, status):
    service = start_service(*COLD, "--drain-ms", "0", "--node", "east")
    session = Session(service.client, metadata={"a": "b"})
    assert session.id.startswith("east-ses_")
    ids = [session.start(SLEEP), session.submit("print('never')")]
    getattr(service, how)()
    service.start()
    [listed] = service.client.items("/sessions")
    assert (listed["id"], listed["status"], listed["metadata"]) == (session.id, status, {"a": "b"})
    if status == "ended":
        assert_ended(session, "restarted")
    for job in map(service.client.finished, ids):
        assert job["status"] in ("interrupted", "cancelled")
        assert "never" not in job["stdout"]


def test_keys_see_their_own_and_are_bounded(start_service):
    service = start_service(
        *COLD,
        *("--max-sessions", "3", "--max-sessions-per-key", "2"),
        env={"CORDON_API_KEY": "an-admin-key-for-this-test"},
    )
    admin = service.client
    ann, bob = (admin.with_key(service.create_key(name)) for name in ("ann", "bob"))
    first, second = Session(ann), Session(ann)
    assert "--max-sessions-per-key" in ann.post("/sessions").expect(429)["detail"]
    bobs = Session(bob)
    assert "(--max-sessions)" in bob.post("/sessions").expect(429)["detail"]
    second.delete()
    Session(bob)

    for session in (first, second):
        for method, suffix in [
            ("GET", ""),
            ("DELETE", ""),
            ("POST", "/execute"),
            ("GET", "/files"),
            *((method, "/files/a") for method in ("GET", "PUT", "DELETE")),
        ]:
            bob.request(method, session.path + suffix, {"code": "1"}).expect(404)
    assert [each["id"] for each in ann.items("/sessions", limit=1)] == [second.id, first.id]
    assert len(admin.items("/sessions")) == 4
    assert admin.get(bobs.path).expect(200)["status"] == "ready"
    assert admin.metrics()["cordon_sessions"] == 3


def test_idle_sessions_and_waiting_calls_hold_no_worker(start_service):
    client = start_service(*COLD, "--workers", "2", "--drain-ms", "0").client
    sessions = [Session(client) for _ in range(3)]
    for session in sessions:
        session.output("pass")
    sessions[0].start(SLEEP)
    sessions[0].submit("1")
    assert client.execute("echo free", language="bash")["stdout"] == "free\n"


def test_background_commands_hold_no_worker(start_service):
    e2b = pytest.importorskip("e2b", reason="commands are started by E2B's client")
    service = start_service(*COLD, "--workers", "1")
    with e2b_pointed_at(service), e2b.Sandbox.create() as sandbox:
        for _ in range(3):
            sandbox.commands.run("sleep 150", background=True, timeout=150)
        assert service.client.execute("echo free", language="bash")["stdout"] == "free\n"
        assert len(sandbox.commands.list()) == 3


def test_calls_take_turns_in_a_memory_budget_that_holds_one(start_service):
    client = start_service(*COLD, "--memory-budget-mb", "256").client
    first, second = Session(client), Session(client)
    assert first.created["limits"]["memory_mb"] == 256
    sleeper, waiting = first.start(SLEEP), second.submit("print('my turn')")
    assert client.job(waiting, wait_ms=300)["status"] == "queued"
    cancel(client, sleeper)
    assert client.finished(waiting)["stdout"] == "my turn\n"


def test_an_idle_interpreter_is_never_woken(client):

    with Session(client) as session:
        pid = session.value("import os\nos.getpid()")
        command = f"grep -h ^voluntary /proc/{pid}/task/*/status"
        asleep = f"until grep -q 'State:.S' /proc/{pid}/status; do sleep 0.01; done"
        lines = session.output(f"{asleep}; {command}; sleep 0.5; {command}", language="bash")
    before, after = lines.splitlines()
    assert before == after
