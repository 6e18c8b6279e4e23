"""Sessions, snapshots and E2B's sandboxes on replicas that share a database."""

import contextlib
import json
import os
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from e2b_code_interpreter import Sandbox
from support import host, wire
from support.client import wait_for
from support.e2b_clients import e2b_pointed_at
from support.ports import Visitor, open_port, start_app
from support.running import UNJUDGED
from support.sessions import Session, state_lost

MIB = 1 << 20
BOUNDS = ("--max-sessions-per-key", "3", "--max-snapshots-mb", "8")
FLAGS = (*UNJUDGED, *BOUNDS, "--allow-host", "a.example.test")

# It gives a row for each owner whose count of bytes is not the sum of what it has.
MISCOUNTED = """SELECT owner FROM image_owners WHERE used_bytes <> (
    SELECT sum(size) FROM (SELECT owner, size FROM chunks UNION ALL SELECT owner, size FROM images
    UNION ALL SELECT owner, size FROM snapshots) AS parts WHERE parts.owner = image_owners.owner)"""

# With this, every attempt to resume a session seems to have taken a minute.
SLOW_RESUMES = """CREATE FUNCTION age() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN NEW.refused_at = NEW.refused_at - 60000000; RETURN NEW; END';
    CREATE TRIGGER age BEFORE UPDATE OF lease ON sessions
    FOR EACH ROW WHEN (NEW.lease IS NOT NULL) EXECUTE FUNCTION age()"""


@pytest.fixture(scope="module")
def fleet(start_module_fleet):
    return start_module_fleet(*FLAGS, env={"CORDON_API_KEY": "e2b_" + "a" * 40})


def via(replica, session):
    """The same session, reached through that replica."""
    return Session(replica.client.with_key(session.client.key), session.created)


def clients_of(fleet, name):
    key = fleet.create_key(name)
    return [client.with_key(key) for client in fleet.clients]


def at_once(function, items):
    barrier = threading.Barrier(len(items))

    def call(item):
        barrier.wait()
        return function(item)

    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(call, items))


def listed(client, session):
    return next(one for one in client.items("/sessions") if one["id"] == session.id)


def sleepers(replica):
    return [pid for pid in host.descendants(replica.pid) if "sleeper" in host.command_line(pid)]


def is_listening(replica):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", replica.port)) == 0


def test_a_paused_session_resumes_on_exactly_one_replica(fleet):
    with Session(fleet["a"].client) as session:
        session.sh("n=0")
        for turn in range(1, 4):
            session.pause()
            jobs = at_once(
                lambda replica: via(replica, session).bash("echo $((++n))"), fleet.replicas * 2
            )
            assert sorted(int(job["stdout"]) for job in jobs) == [
                *range(6 * turn - 5, 6 * turn + 1)
            ]
            assert {job["node"] for job in jobs} == {session.view()["node"]}
            assert not any(map(state_lost, jobs))


def test_a_replica_forgets_what_it_knew_of_a_session_that_has_run_elsewhere(fleet):
    session = Session(fleet["a"].client)
    for turn, name in enumerate("abacab"):
        here = via(fleet[name], session)
        job = here.bash("echo $((n++)) >>f; cat f")
        assert (job["node"], job["stdout"].split()) == (name, [*map(str, range(turn + 1))])
        here.pause()
        views = [via(replica, session).view() for replica in fleet.replicas]
        assert views == [listed(fleet["c"].client, session)] * 3
        assert (views[0]["status"], views[0]["node"]) == ("paused", name)

    urls = at_once(lambda replica: open_port(via(replica, session)).url, fleet.replicas)
    assert len({url.split(".")[0] for url in urls}) == 1
    via(fleet["c"], session).delete()
    for replica in fleet.replicas:
        assert "it was deleted" in via(replica, session).post("1").expect(409)["detail"]


def test_a_list_shows_the_sessions_of_every_replica_as_they_are(fleet):
    clients = clients_of(fleet, "lister")
    ready, busy, paused = sessions = [Session(client) for client in clients]
    ready.sh("true")
    busy.start("echo begun; sleep 600", language="bash")
    paused.pause()
    for client in clients:
        items = client.items("/sessions", limit=2)
        assert [(one["id"], one["node"], one["status"]) for one in items] == [
            (paused.id, "c", "paused"),
            (busy.id, "b", "busy"),
            (ready.id, "a", "ready"),
        ]
        assert items[2]["last_used_at"]
    wait_for(lambda: listed(clients[2], ready) == ready.view(), "the last use to be shared")
    for session in sessions:
        session.delete()
        assert listed(clients[0], session)["status"] == "ended"


def test_a_keys_bound_on_sessions_holds_for_the_whole_service(fleet):
    clients = clients_of(fleet, "bounded")
    answers = at_once(lambda client: client.post("/sessions"), clients * 3)
    assert sorted(answer.status for answer in answers) == [201] * 3 + [429] * 6
    sessions = [Session(clients[0], answer.json) for answer in answers if answer.status == 201]
    for session in sessions:
        session.pause()

    with Session(clients[0]), Session(clients[1]):
        spread = [via(*pair) for pair in zip(fleet.replicas, sessions, strict=True)]
        answers = at_once(lambda session: session.post("true", language="bash"), spread)
    assert sorted(answer.status for answer in answers) == [200, 429, 429]
    assert all("per-key" in answer.text for answer in answers if answer.status == 429)
    assert sorted(session.view()["status"] for session in sessions) == ["paused", "paused", "ready"]
    for session in sessions:
        session.delete()


def test_an_idempotency_key_holds_across_replicas(fleet):
    clients = clients_of(fleet, "repeater")

    def once(path, key):
        headers = {"Idempotency-Key": key}
        answers = at_once(lambda client: client.post(path, headers=headers).expect(201), clients)
        made = [answer.get("items", [answer])[0] for answer in answers]
        assert len({one["id"] for one in made}) == 1
        return made[0]

    with Session(clients[0], once("/sessions", "session")) as session:
        session.pause()
        snapshot = once(f"{session.path}/snapshots", "snapshot")
        with Session(clients[0], once(f"{session.path}/fork", "fork")):
            assert len(clients[1].items("/sessions")) == 2
    assert clients[2].items("/snapshots", session_id=session.id) == [snapshot]
    assert not clients[2].items("/snapshots", session_id=session.id[:-1])


def test_replicas_share_chunks_while_they_save_load_and_delete(fleet):
    clients = clients_of(fleet, "saver")
    common = os.urandom(MIB)

    def churn(client):
        with Session(client) as session:
            session.upload("common", common).expect(200)
            session.sh("for i in $(seq 600); do echo $i >small-$i; done; cp small-1 twin")
            for _ in range(2):
                # A batch then has both new chunks and those of unchanged files.
                session.upload("changed", os.urandom(100)).expect(200)
                snapshot = session.snapshot()
                session.restore(snapshot).expect(200)
                client.delete(f"/snapshots/{snapshot['id']}").expect(204)
            assert session.download("common").body == common
            assert session.sh("cat twin small-{1..600}").split() == ["1", *map(str, range(1, 601))]
            assert not fleet.database.sql(MISCOUNTED)

    at_once(churn, clients)
    for table in ("chunks", "images", "image_owners"):
        assert not fleet.database.sql(f"SELECT 1 FROM {table} WHERE owner = 'saver'")


def test_replicas_that_save_several_keys_sessions_do_not_deadlock(fleet):
    """A nap makes writes gather in groups, which hold each key's lock until they commit."""
    clients = [client for name in ("ann", "bob", "cy") for client in clients_of(fleet, name)[:2]]
    start = len(fleet.database.server.log)
    fleet.database.sql("""
        CREATE FUNCTION nap() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN PERFORM pg_sleep(0.005); RETURN NULL; END $$;
        CREATE TRIGGER slow AFTER INSERT OR UPDATE ON images FOR EACH ROW EXECUTE FUNCTION nap()
    """)

    def churn(client):
        with Session(client) as session:
            for _ in range(2):
                snapshot = session.snapshot()
                session.pause()
                session.restore(snapshot).expect(200)
                client.delete(f"/snapshots/{snapshot['id']}").expect(204)

    at_once(churn, clients)
    fleet.database.sql("DROP FUNCTION nap CASCADE")
    assert "deadlock detected" not in fleet.database.server.log[start:]


def test_a_keys_quota_holds_for_the_whole_service(fleet):
    sessions = [Session(client) for client in clients_of(fleet, "hoarder")]
    for session in sessions:
        session.upload("noise", os.urandom(3 * MIB)).expect(200)

    def save(session):
        return session.client.post(f"{session.path}/snapshots").status

    statuses = at_once(save, sessions)
    assert statuses.count(201) <= 2
    # A save that lost the race may have failed for chunks that were then given up.
    statuses = [
        save(one) if was == 409 else was for one, was in zip(sessions, statuses, strict=True)
    ]
    assert sorted(statuses) == [201, 201, 409]
    assert not fleet.database.sql(MISCOUNTED)
    for session in sessions:
        session.delete()


def test_a_sandbox_is_the_same_on_every_replica_and_after_it_moves(fleet):
    key, route = fleet.client.key, "/e2b/sandboxes"
    with e2b_pointed_at(fleet["a"], key):
        sandbox = Sandbox.create(idempotency_key="once", metadata={"kind": "moving"})
        sandbox.files.write("f", "signed")
        assert sandbox.run_code("n=1", language="bash").execution_count == 1
        signed = sandbox.download_url("f").removeprefix(fleet["a"].url)
    path = f"{route}/{sandbox.sandbox_id}"

    def check(state):
        for client in fleet.clients:
            found = client.get("/e2b/v2/sandboxes?metadata=kind%3Dmoving").expect(200)
            assert [(one["sandboxID"], one["state"]) for one in found] == [
                (sandbox.sandbox_id, state)
            ]
            repeat = client.post(route, {}, headers={"Idempotency-Key": "once"}).expect(201)
            assert repeat["sandboxID"] == sandbox.sandbox_id
            answer = client.with_key(None).get(signed)
            assert answer.body == b"signed" if state == "running" else answer.status == 502
            client.with_key(None).get(signed.replace("path=f", "path=g")).expect(401)

    check("running")
    fleet["b"].client.post(f"{path}/pause").expect(204)
    check("paused")
    fleet["c"].client.put(f"{path}/paused-retention", {"pausedRetentionSeconds": 777}).expect(204)
    resumed = fleet["b"].client.post(f"{path}/connect", {"timeout": 600}).expect(201)
    assert resumed["pausedRetentionSeconds"] == 777
    check("running")
    execution = sandbox.run_code("echo $n", language="bash")
    assert (execution.logs.stdout, execution.execution_count) == (["1\n"], 2)

    fleet["c"].client.delete(path).expect(204)
    fleet["a"].client.with_key(None).get(signed).expect(401)
    again = fleet["b"].client.post(route, {}, headers={"Idempotency-Key": "once"}).expect(201)
    assert again["sandboxID"] != sandbox.sandbox_id
    fleet["a"].client.delete(f"{route}/{again['sandboxID']}").expect(204)


def test_a_rolling_restart_under_a_stream_of_calls_loses_nothing(fleet):
    client = fleet["a"].client
    client.put("/secrets/TOKEN", {"value": "v4lue", "hosts": ["a.example.test"]}).expect(200)
    session = Session(client, secrets=["TOKEN"], env={"GIVEN": "kept"})
    session.run("calls = 0")
    shell = session.sh("mkdir place; cd place; own=mine; echo $own $GIVEN $TOKEN $PWD")
    url = open_port(session).url
    done = threading.Event()

    def keep_calling(entry):
        while not done.is_set():
            job = via(entry, session).run("calls += 1; print(calls, file=open('log', 'a'))")
            assert (job["status"], state_lost(job)) == ("succeeded", None)
            answered.append(job["node"])

    answered = []
    for replica in fleet.replicas:
        if session.view()["node"] != replica.name:
            session.pause()
            via(replica, session).sh("true")
        done.clear()
        with ThreadPoolExecutor() as pool:
            callers = [pool.submit(keep_calling, other) for other in fleet.others(replica.name)]
            try:
                wait_for(lambda name=replica.name: name in answered[-1:], "a call to run there")
                replica.stop()
                wait_for(lambda name=replica.name: name != answered[-1], "the session to move")
            finally:
                done.set()
        for caller in callers:
            caller.result()
        replica.start()

    assert session.download("log").text.split() == [str(n + 1) for n in range(len(answered))]
    assert session.sh("echo $own $GIVEN $TOKEN $PWD") == shell
    assert session.view()["network"] == session.created["network"]
    start_app(session)
    for client in fleet.clients:
        Visitor(client, url).get().expect(200)
    session.delete()


def test_a_drain_finishes_a_call_in_flight_and_fails_no_request_that_comes_later(fleet):
    a, b, c = fleet.replicas
    session, elsewhere = Session(a.client), Session(b.client)
    waiting = session.start("echo begun; until [ -e go ]; do sleep .02; done; n=7", language="bash")
    key = {"Authorization": f"Bearer {a.client.key}"}

    def begin(method, path, size):
        """Returns once a has admitted the request, and waits for its body."""
        connection = stack.enter_context(wire.connect(a))
        headers = key | {"Content-Length": size, "Expect": "100-continue"}
        connection.sendall(wire.head(method, path, headers))
        assert connection.recv(100).startswith(b"HTTP/1.1 100")
        return connection

    with contextlib.ExitStack() as stack, ThreadPoolExecutor() as pool:
        a.process.send_signal(signal.SIGTERM)
        wait_for(lambda: a.client.get("/health").status == 503, "the drain to begin")
        call = json.dumps({"code": "echo $n", "language": "bash"}).encode()
        direct = begin("POST", f"{session.path}/execute", len(call))
        passing = begin("PUT", f"{elsewhere.path}/files/passing", 4)
        later = pool.submit(via(b, session).bash, "echo $n")
        via(c, session).upload("go", b"").expect(200)
        assert (later.result()["stdout"], later.result()["node"]) == ("7\n", "b")

        wait_for(lambda: not is_listening(a), "the drain to end")
        direct.sendall(call)
        assert wire.read_answer(direct).expect(200)["stdout"] == "7\n"
        passing.sendall(b"last")
        assert wire.read_answer(passing).expect(200)["size"] == 4
    assert c.client.finished(waiting)["status"] == "succeeded"
    a.wait()
    a.start()
    for each in (session, elsewhere):
        each.delete()


def test_a_replica_that_starts_ends_old_paused_sessions_and_touches_no_other(fleet):
    fleet["c"].stop()
    old, recent, running = (Session(fleet["a"].client) for _ in range(3))
    old.pause()
    recent.pause()
    fleet.database.sql(f"UPDATE checkpoints SET paused_at = 1 WHERE session = '{old.id}'")
    fleet["c"].start()
    old.wait_for_status("ended")
    assert "--retain-days" in old.view()["end_reason"]
    statuses = [listed(fleet["c"].client, session)["status"] for session in (recent, running)]
    assert statuses == ["paused", "ready"]


def test_a_replica_passes_on_a_session_that_it_cannot_resume(start_fleet):
    fleet = start_fleet(*UNJUDGED, "--max-sessions", "1", size=2, start=False)
    languages = fleet["a"].directory / "languages"
    languages.mkdir()
    missing = {"name": "javascript", "file": "main.js", "run": ["no-such-node", "main.js"]}
    (languages / "javascript.json").write_text(json.dumps(missing))
    fleet["a"].flags = (*fleet["a"].flags, "--languages", str(languages))
    fleet.start()
    with Session(fleet["b"].client) as session:
        session.run("1", language="javascript")
        session.pause()
        job = via(fleet["a"], session).run("console.log(6 * 7)", language="javascript")
        assert (job["stdout"], job["node"]) == ("42\n", "b")

    session = Session(fleet["a"].client)
    session.sh("n=5")
    session.pause()
    Session(fleet["a"].client)
    job = session.bash("echo $n")
    assert (job["stdout"], job["node"]) == ("5\n", "b")
    session.pause()
    Session(fleet["b"].client)
    fleet.database.sql(SLOW_RESUMES)
    assert "--max-sessions" in session.post("1").expect(429)["detail"]
    assert session.view()["status"] == "paused"


def test_a_replica_that_loses_its_lease_loses_only_its_own_sessions(start_fleet):
    fleet = start_fleet(*UNJUDGED, "--lease-ms", "3000", size=2)
    a, b = fleet.replicas
    saved, unsaved, other = Session(a.client), Session(a.client), Session(b.client)
    saved.sh("echo saved >f")
    saved.snapshot()
    for session in (saved, unsaved):
        session.sh("echo later >f; (exec -a sleeper sleep 600) &")
    wait_for(lambda: len(sleepers(a)) == 2, "the processes to start")
    fleet.database.sql(
        "WITH half_made AS (INSERT INTO images (owner, is_pending) VALUES ('', 0) RETURNING number)"
        " INSERT INTO image_holds SELECT lease, 0, number FROM half_made, nodes WHERE name = 'a'"
    )

    a.freeze()
    wait_for(lambda: listed(b.client, unsaved)["status"] == "ended", "the lease to end")
    assert "(a) was lost" in listed(b.client, unsaved)["end_reason"]
    job = via(b, saved).bash("cat f; echo moved >f")
    assert (job["stdout"], job["node"]) == ("saved\n", "b")
    assert "(a) was lost" in state_lost(job)

    a.thaw()
    wait_for(lambda: not sleepers(a), "the stale sessions to be killed")
    fleet.wait_until_healthy()
    assert saved.sh("cat f") == "moved\n"
    assert "(a) was lost" in unsaved.post("1").expect(409)["detail"]
    assert other.view()["status"] == "ready"
    wait_for(lambda: fleet.database.value("SELECT count(*) FROM images") == "1", "the sweep")


def test_sessions_outlast_an_outage_of_the_database(postgres, start_fleet):
    fleet = start_fleet(*UNJUDGED, size=1, database=postgres.create_database())
    client = fleet["a"].client
    running, pausing = Session(client), Session(client, on_idle="pause", idle_timeout_ms=1000)
    running.sh("n=1")
    pausing.sh("n=2")
    postgres.stop()
    client.post(f"{running.path}/pause").expect(503)
    wait_for(lambda: client.get("/health").status == 503, "the outage to be noticed")
    running.post("n=3", language="bash").expect(503)
    client.delete(running.path).expect(503)

    postgres.start()
    fleet.wait_until_healthy()
    pausing.wait_for_status("paused")
    for session, value in ((running, "1\n"), (pausing, "2\n")):
        job = session.bash("echo $n")
        assert (job["stdout"], state_lost(job)) == (value, None)
