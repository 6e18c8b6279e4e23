"""Snapshots, roll-backs and forks through the API."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.jobs import COLD, query
from support.running import UNJUDGED
from support.sessions import Session, state_lost

MIB = 1 << 20


def stored_bytes(client):
    return client.metrics()["cordon_snapshots_stored_bytes"]


def test_a_roll_back_brings_back_files_and_the_shell(client):
    with Session(client, env={"OWN": "given"}) as session:
        session.sh("echo one > a; mkdir sub; cd sub; step=1; greet() { echo hi; }")
        snapshot = session.snapshot(metadata={"step": 1})
        assert snapshot["id"].startswith("snap_")
        assert (snapshot["session_id"], snapshot["metadata"]) == (session.id, {"step": 1})
        assert snapshot["lost_variables"] == snapshot["lost_processes"] == []
        assert client.get(f"/snapshots/{snapshot['id']}").expect(200) == snapshot
        assert client.items("/snapshots", session_id=session.id) == [snapshot]

        session.sh("cd ..; echo two > a; touch b /tmp/c; step=2; unset -f greet")
        assert session.restore(snapshot).expect(200)["status"] == "ready"
        job = session.bash("greet; echo $step $OWN $PWD; cat ../a; ls .. /tmp")
        assert job["stdout"] == "hi\n1 given /workspace/sub\none\n..:\na\nsub\n\n/tmp:\n"
        assert job["warnings"] == []


def test_a_snapshot_outlasts_its_session_and_takes_other_settings(client):
    settings = {"env": {"A": "1", "B": "1"}, "limits": {"memory_mb": 300}, "on_idle": "pause"}
    with Session(client, **settings) as session:
        session.upload("kept", b"data").expect(200)
        snapshot = session.snapshot()
    with Session(client, snapshot=snapshot["id"], env={"B": "2"}, limits={"disk_mb": 9}) as copy:
        assert copy.sh("cat kept; echo $A $B") == "data1 2\n"
        view = copy.view()
        assert (view["limits"]["memory_mb"], view["limits"]["disk_mb"]) == (300, 9)
        assert view["on_idle"] == "pause"
        client.delete(f"/snapshots/{snapshot['id']}").expect(204)
        client.get(f"/snapshots/{snapshot['id']}").expect(404)
        client.post("/sessions", {"snapshot": snapshot["id"]}).expect(404)
        copy.restore(snapshot).expect(404)
        copy.pause()  # Its chunks went with the snapshot, so they must be stored afresh.
        assert copy.download("kept").text == "data"


def test_forks_are_independent_and_have_the_parents_settings(client):
    with Session(client, env={"MY_TOKEN": "t"}, metadata={"run": 7}) as parent:
        parent.sh("echo base > f; n=0")
        forks = parent.fork(3)
        for number, fork in enumerate(forks):
            assert fork.created["metadata"] == {"run": 7}
            assert fork.created["limits"] == parent.created["limits"]
            fork.sh(f"echo {number} >> f; n=$((n + {number}))")
        for number, fork in enumerate(forks):
            with fork:
                assert fork.sh("cat f; echo $n $MY_TOKEN") == f"base\n{number}\n{number} t\n"
        assert parent.sh("cat f; echo $n") == "base\n0\n"


def test_a_snapshot_takes_its_turn_and_lets_files_past(client):
    with Session(client) as session, ThreadPoolExecutor() as threads:
        waiting = "echo; until [ -e go ]; do sleep 0.01; done; echo first > log"
        session.start(waiting, language="bash")
        session.submit("echo second >> log", language="bash")
        taking = threads.submit(session.snapshot)
        session.upload("go", b"").expect(200)
        snapshot = taking.result()
        session.sh("echo third >> log")
        session.restore(snapshot).expect(200)
        assert session.download("log").text == "first\nsecond\n"


def test_a_running_process_is_named_and_left_running(client):
    with Session(client) as session:
        session.sh("sleep 600 & until [ $(cat /proc/$!/comm) = sleep ]; do :; done; pid=$!")
        snapshot = session.snapshot()
        assert [lost["name"] for lost in snapshot["lost_processes"]] == ["sleep"]
        assert session.bash("kill -0 $pid")["warnings"] == []

        session.restore(snapshot).expect(200)
        session.pause()  # No job has been told yet, so the warning must last through this.
        job = session.bash("cat /proc/[0-9]*/comm")
        assert "sleep" not in job["stdout"]
        assert "sleep" in state_lost(job)
        assert state_lost(session.bash("true")) is None


def test_a_roll_back_that_does_not_fit_changes_nothing(client):
    with Session(client) as large, Session(client, limits={"disk_mb": 2}) as small:
        large.upload("big", os.urandom(3 * MIB)).expect(200)
        small.sh("echo mine > f; kept=1; sleep 600 & pid=$!")
        assert "disk_mb" in small.restore(large.snapshot()).expect(409)["detail"]
        assert small.sh("cat f; ls; kill -0 $pid; echo $kept") == "mine\nf\n1\n"


@pytest.mark.parametrize(
    ("route", "body", "field"),
    [
        ("fork", {"count": 0}, "count"),
        ("fork", {"count": 65}, "count"),
        ("fork", {"cuont": 2}, "cuont"),
        ("restore", {}, "snapshot"),
        ("restore", {"snapshot": 7}, "snapshot"),
        ("snapshots", {"metadata": {"a": []}}, "metadata.a"),
    ],
)
def test_a_wrong_body_names_the_field(client, route, body, field):
    with Session(client) as session:
        assert client.post(f"{session.path}/{route}", body).expect(400)["field"] == field


def test_a_pause_takes_no_field(client):
    with Session(client) as session:
        refusal = client.post(f"{session.path}/pause", {"memory": False}).expect(400)
        assert refusal["field"] == "memory"
        assert client.post(f"{session.path}/pause", {}).expect(200)["status"] == "paused"


@pytest.mark.parametrize("origin", ["nothing", "variables", "a snapshot"])
def test_a_retried_creation_makes_no_second_session(client, origin):
    with Session(client) as source, ThreadPoolExecutor() as pool:

        def post(body):
            return client.post("/sessions", body, headers={"Idempotency-Key": source.id})

        body = {"env": {"MY_TOKEN": "t"}} if origin == "variables" else {}
        if origin == "a snapshot":
            body = {"snapshot": source.snapshot()["id"]}
        repeats = [body or None, body, body | {"metadata": None}]
        [made] = {one.expect(201)["id"] for one in pool.map(post, repeats)}
        assert "Idempotency-Key" in post(body | {"env": {"MY_TOKEN": "u"}}).expect(409)["detail"]
        client.delete(f"/sessions/{made}").expect(200)
        again = post(body).expect(201)
        assert (again["id"], again["status"]) == (made, "ended")


def test_a_retry_with_its_key_makes_nothing_new(client):
    with Session(client) as session, ThreadPoolExecutor() as pool:

        def post(route, body, key):
            headers = {"Idempotency-Key": f"{session.id} {key}"}
            return client.post(f"{session.path}/{route}", body, headers=headers)

        def repeated(route, body):
            return list(pool.map(lambda _: post(route, body, route).expect(201), range(4)))

        snapshots = repeated("snapshots", {"metadata": {"a": 1}})
        assert snapshots == 4 * client.items("/snapshots", session_id=session.id)
        [ids] = {
            tuple(one["id"] for one in forks["items"]) for forks in repeated("fork", {"count": 2})
        }
        assert len(set(ids)) == 2
        for route, body, key in [
            ("fork", {}, "fork"),
            ("snapshots", {}, "snapshots"),
            ("snapshots", {}, "fork"),
        ]:
            assert "Idempotency-Key" in post(route, body, key).expect(409)["detail"]
        for fork in ids:
            client.delete(f"/sessions/{fork}").expect(200)
        client.delete(f"/snapshots/{snapshots[0]['id']}").expect(204)
        assert post("snapshots", {}, "snapshots").expect(201)["id"] != snapshots[0]["id"]


def test_an_ended_session_cannot_be_saved(client):
    session = Session(client)
    snapshot = session.snapshot()
    session.delete()
    for route in ("snapshots", "fork", "pause"):
        assert "it was deleted" in client.post(f"{session.path}/{route}").expect(409)["detail"]
    session.restore(snapshot).expect(409)


@pytest.fixture(scope="module")
def keyed(start_module_service):
    bounds = ("--max-snapshots-mb", "8", "--max-sessions-per-key", "3")
    return start_module_service(*COLD, *UNJUDGED, *bounds, "--allow-host", "*.example.test")


def test_contents_are_stored_once_within_a_quota_and_go_when_deleted(keyed):
    client = keyed.client.with_key(keyed.create_key("saver"))
    before = stored_bytes(admin := client.with_key(keyed.create_key("root", "--role", "admin")))
    with Session(client) as session:
        session.sh("cd /tmp; head -c 5M /dev/urandom > a; cp a b")
        first, second = session.snapshot(), session.snapshot()
        assert first["size_bytes"] >= 10 * MIB
        assert 5 * MIB < stored_bytes(admin) - before < 5.1 * MIB

        session.sh("head -c 5M /dev/urandom > a; rm b")
        for route in ("snapshots", "pause", "fork"):
            refusal = client.post(f"{session.path}/{route}").expect(409)
            assert "--max-snapshots-mb" in refusal["detail"]
        assert stored_bytes(admin) - before < 5.1 * MIB
        assert [one["status"] for one in client.items("/sessions")] == ["ready"]

        for snapshot in (first, second):
            client.delete(f"/snapshots/{snapshot['id']}").expect(204)
        assert (
            stored_bytes(admin) - before > 5 * MIB
        )  # A crash would bring the session back from it.
        session.pause()
        assert stored_bytes(admin) - before < 5.1 * MIB
    assert stored_bytes(admin) == before
    assert query(keyed, "SELECT * FROM chunks WHERE owner = 'saver'") == []
    assert not list((keyed.data_dir / "payloads").iterdir())


def test_a_snapshot_is_one_keys_alone(keyed):
    ours, theirs = (keyed.client.with_key(keyed.create_key(name)) for name in ("ours", "theirs"))
    with Session(ours) as session, Session(theirs) as other:
        snapshot = session.snapshot()
        assert theirs.items("/snapshots") == []
        theirs.get(f"/snapshots/{snapshot['id']}").expect(404)
        theirs.delete(f"/snapshots/{snapshot['id']}").expect(404)
        theirs.post("/sessions", {"snapshot": snapshot["id"]}).expect(404)
        theirs.post(f"{session.path}/fork").expect(404)
        other.restore(snapshot).expect(404)


def test_a_fork_is_all_or_none(keyed):
    client = keyed.client.with_key(keyed.create_key("forker"))
    with Session(client) as session:
        refusal = client.post(f"{session.path}/fork", {"count": 3}).expect(429)
        assert "--max-sessions-per-key" in refusal["detail"]
        assert len(client.items("/sessions")) == 1
        assert len(session.fork(2)) == 2


def test_a_fork_is_checked_against_what_the_key_may_have_now(keyed):
    client = keyed.client.with_key(keyed.create_key("narrowed"))
    client.put("/secrets/TOKEN", {"value": "v4lue", "hosts": ["a.example.test"]}).expect(200)
    session = Session(client, network={"allow": ["b.example.test"]}, secrets=["TOKEN"])
    placeholder = session.sh("echo kept > f; echo $TOKEN")
    with session.fork()[0] as fork:
        assert fork.created["network"] == session.created["network"]
        assert fork.sh("echo $TOKEN") == placeholder
    session.pause()

    session.client = client.with_key(keyed.rotate_key("narrowed", "--allow-host", "a.example.test"))
    refusal = session.client.post(f"{session.path}/fork").expect(403)
    assert "b.example.test" in refusal["detail"]
    job = session.bash("cat f; echo $TOKEN")
    assert job["stdout"] == "kept\n" + placeholder
    assert "b.example.test" in state_lost(job)
    assert session.view()["network"]["allow"] == ["a.example.test:443"]


def test_a_resumed_session_loses_only_what_is_refused_and_can_be_forked(keyed):
    client = keyed.client.with_key(keyed.create_key("reduced"))
    for name in ("GONE", "KEPT"):
        client.put(f"/secrets/{name}", {"value": "v4lue", "hosts": ["a.example.test"]}).expect(200)
    hosts = {"allow": ["b.example.test", "c.example.test"]}
    session = Session(client, network=hosts, secrets=["GONE", "KEPT"])
    session.pause()
    client.delete("/secrets/GONE").expect(204)
    ceiling = ("--allow-host", "a.example.test", "--allow-host", "c.example.test")
    session.client = client.with_key(keyed.rotate_key("reduced", *ceiling))

    with session:
        warning = state_lost(session.bash("true"))
        assert "GONE" in warning and "b.example.test" in warning
        with session.fork()[0] as fork:
            for view in (session.view(), fork.view()):
                assert view["secrets"] == ["KEPT"]
                assert sorted(view["network"]["allow"]) == ["a.example.test:443", "c.example.test"]


def test_the_settings_of_paused_sessions_count_in_the_quota(keyed):
    client = keyed.client.with_key(keyed.create_key("hoarder"))
    admin = client.with_key(keyed.create_key("counter", "--role", "admin"))
    before = stored_bytes(admin)
    with Session(client, env={"LONG": "x" * 100_000}) as session:
        session.pause()
        assert stored_bytes(admin) - before > 100_000
    assert stored_bytes(admin) == before
