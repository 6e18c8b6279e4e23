"""Sessions that are paused: on request, when idle, for memory, and by a stop or a crash."""

import contextlib
import functools
import http.client
import os
import random
import signal
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import host, mcp_wire
from support.client import wait_for
from support.jobs import COLD, is_sanitized, needs_sqlite, query
from support.running import UNJUDGED
from support.sessions import Session, state_lost

FLAGS = (*COLD, *UNJUDGED)
MIB = 1 << 20
HANGS = """import time
class Hangs:
    def __reduce__(self):
        time.sleep(300)"""


def change_database(service, script):
    with contextlib.closing(sqlite3.connect(service.data_dir / "cordon.db")) as database:
        database.executescript(script)


def test_a_paused_session_holds_no_process_and_no_place(start_service):
    service = start_service(*FLAGS, "--max-sessions", "1")
    client = service.client
    first = Session(client)
    first.sh("echo kept > f; n=1; (exec -a marked-sleeper sleep 600) &")

    def sleepers():
        return [
            p for p in host.descendants(service.pid) if "marked-sleeper" in host.command_line(p)
        ]

    wait_for(sleepers, "the process to start")
    view = first.pause()
    assert view["status"] == "paused" and view["paused_at"]
    assert not sleepers()
    assert first.view() == first.pause() == view
    metrics = client.metrics()
    assert (metrics["cordon_sessions"], metrics["cordon_sessions_paused"]) == (0, 1)

    second = Session(client)
    assert "--max-sessions" in first.post("pass").expect(429)["detail"]
    snapshot = first.snapshot()
    assert [one["status"] for one in client.items("/sessions")] == ["ready", "paused"]
    second.pause()
    assert first.download("f").text == "kept\n"
    assert (first.view()["status"], first.view()["paused_at"]) == ("ready", None)
    first.delete()
    second.restore(snapshot).expect(200)
    assert second.sh("cat f; echo $n") == "kept\n1\n"
    second.pause()
    assert second.delete()["status"] == "ended"
    second.post("pass").expect(409)


def test_an_idle_session_pauses_if_it_asked_to(client):
    with Session(client, on_idle="pause", idle_timeout_ms=100) as session:
        for count in range(1, 3):
            assert session.sh("n=$((n + 1)); echo $n") == f"{count}\n"
            session.wait_for_status("paused")


def test_requests_that_race_with_pauses_all_see_one_session(client):
    with Session(client) as session:
        failures = []

        def repeat(step):
            try:
                for _ in range(10):
                    step()
            except AssertionError as failure:
                failures.append(failure)

        steps = [session.pause, session.snapshot, lambda: session.upload("u", b"x").expect(200)]
        steps += 2 * [lambda: session.sh("n=$((n + 1)); echo >> lines")]
        threads = [threading.Thread(target=repeat, args=(step,)) for step in steps]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        assert not failures
        assert session.sh("echo $n; wc -l < lines") == "20\n20\n"


def test_want_of_memory_pauses_idle_sessions(start_service):
    client = start_service(*FLAGS, "--memory-budget-mb", "300").client
    idle, busy = Session(client), Session(client)
    idle.sh("head -c 170M /dev/zero > /tmp/f; n=1")
    assert busy.sh("head -c 140M /dev/zero > /tmp/f; sleep 0.2; echo done") == "done\n"
    idle.wait_for_status("paused")
    assert busy.view()["status"] == "ready"
    assert idle.sh("wc -c < /tmp/f; echo $n") == f"{170 * MIB}\n1\n"
    assert busy.view()["status"] == "paused"


def test_a_stop_pauses_every_session_even_under_a_call(start_service):
    service = start_service(*FLAGS, "--drain-ms", "4000")
    idle, busy = Session(service.client, env={"API_KEY": "k3y-in-env"}), Session(service.client)
    idle.sh("echo c0ntent-of-file > f; n=v4lue-of-variable")
    idle.output("import socket\nrows, connection = [1, 2], socket.socket()")
    busy.sh("n=2")
    job = busy.start("echo before > f; echo; sleep 600", language="bash")
    service.restart()
    assert service.client.job(job)["status"] == "interrupted"
    assert {one["status"] for one in service.client.items("/sessions")} == {"paused"}
    job = idle.bash("cat f; echo $n $API_KEY")
    assert job["stdout"] == "c0ntent-of-file\nv4lue-of-variable k3y-in-env\n"
    assert "connection" in state_lost(job)
    assert idle.value("rows") == "[1, 2]"
    assert busy.sh("cat f; echo $n") == "before\n2\n"


def test_a_value_that_hangs_does_not_hold_up_a_stop(start_service):
    service = start_service(*FLAGS, "--drain-ms", "1000")
    session = Session(service.client, limits={"timeout_ms": 300000})
    session.output(f"{HANGS}\nstuck = Hangs(); open('f', 'w').write('kept')")
    service.restart()
    job = session.bash("cat f")
    assert job["stdout"] == "kept"
    assert "stuck" in state_lost(job)


def test_a_stop_saves_the_files_first_and_keeps_the_saved_variables(start_service):
    service = start_service(*FLAGS, "--drain-ms", "600000")
    session = Session(service.client)
    idle = Session(service.client)
    for one in (session, idle):
        one.output("rows = [1, 2]")
        one.sh("n=1")
        one.pause()
    # This one's save is held up, so it too has only its first one when the service is killed.
    idle.output(f"{HANGS}\nstuck = Hangs(); rows.clear(); open('f', 'w').write('early\\n')")
    session.start("echo early > f; echo; sleep 600", language="bash")
    signalled_at = time.time() * 1e6
    service.process.send_signal(signal.SIGTERM)

    newer = f"SELECT session FROM checkpoints WHERE saved_at > {signalled_at}"
    ask = service.database.sql if service.database else functools.partial(query, service)
    wait_for(lambda: len(ask(newer)) == 2, "the files to be saved")
    service.kill()
    service.start()
    for one in (session, idle):
        job = one.bash("cat f; echo $n")
        assert job["stdout"] == "early\n1\n"
        assert ("was lost" if service.database else "without pausing") in state_lost(job)
        assert "all changes to Python's variables since 20" in state_lost(job)
        assert one.value("rows") == "[1, 2]"


def test_after_a_crash_a_session_comes_back_and_says_so(start_service):
    service = start_service(*FLAGS)
    saved, paused, unsaved, deleted = (Session(service.client) for _ in range(4))
    for session in (saved, paused, unsaved, deleted):
        session.sh("echo one > f")
    [fork] = saved.fork()
    service.client.delete(f"/snapshots/{saved.snapshot()['id']}").expect(204)
    saved.sh("echo two > f")
    paused.pause()
    deleted.pause()
    deleted.delete()
    service.kill()
    service.start()

    crash = "the replica that ran it (a) was lost" if service.database else "the service restarted"
    assert unsaved.view()["end_reason"] == crash
    assert deleted.view()["end_reason"] == "it was deleted"
    assert paused.snapshot()["warnings"] == []
    stale = saved.snapshot()
    assert "last pause or snapshot" in stale["warnings"][0]["message"]
    with Session(service.client, snapshot=stale["id"]) as copy:
        assert stale["warnings"][0]["message"] in state_lost(copy.bash("true"))
        assert state_lost(copy.bash("true")) is None
        copy.restore(stale).expect(200)
        assert stale["warnings"][0]["message"] in state_lost(copy.bash("true"))
    through_mcp = mcp_wire.call(service.client, "save_session", session_id=saved.id)
    assert "last pause or snapshot" in through_mcp["structuredContent"]["warnings"][0]["message"]
    assert "last pause or snapshot" in state_lost(saved.fork()[0].bash("true"))
    for session in (saved, fork, paused):
        assert session.view()["status"] == "paused"
        job = session.bash("cat f")
        assert job["stdout"] == "one\n"
        assert (session is paused) == (state_lost(job) is None)
        assert session is paused or "last pause or snapshot" in state_lost(job)


def test_a_session_whose_template_dies_comes_back_from_its_saved_state(start_service):
    service = start_service(*FLAGS)
    idle, busy, unsaved = (Session(service.client) for _ in range(3))
    for session in (idle, busy):
        session.sh("echo one > f; n=1")
        session.snapshot()
        session.sh("echo two > f")
    job = busy.start("echo; sleep 600", language="bash")
    for pid in host.templates(service):
        os.kill(pid, signal.SIGKILL)
    unsaved.wait_for_status("ended")
    assert unsaved.view()["end_reason"] == "its sandbox was lost"
    for session in (idle, busy):
        session.wait_for_status("paused")
        again = session.bash("cat f; echo $n")
        assert again["stdout"] == "one\n1\n"
        assert "because its sandbox was lost" in state_lost(again)
    assert service.client.job(job)["status"] in ("interrupted", "cancelled", "failed")


def test_kills_at_random_moments_lose_nothing_that_was_acknowledged(start_service):
    """Each state is a number in three places, which must always come back together."""
    chance = random.Random(16)
    service = start_service(*FLAGS)
    session = Session(service.client)
    write = "n={0}; echo {0} > /tmp/n; yes {0} | head -c 3M > /tmp/big"
    read = "echo $n; cat /tmp/n; head -c 100 /tmp/big | head -n 1; wc -c < /tmp/big"

    def state_of(one):
        *numbers, size = map(int, one.sh(read).split())
        assert size == 3 * MIB and len(numbers) == 3 and len(set(numbers)) == 1
        return numbers[0]

    session.sh(write.format(0))
    snapshots, number, possible = {0: session.snapshot()}, 0, {0}
    for _ in range(6):
        killer = threading.Timer(chance.uniform(0.02, 0.25), service.process.kill)
        killer.start()
        with contextlib.suppress(OSError, http.client.HTTPException):
            while True:
                number += 1
                session.sh(write.format(number))
                step = chance.choice(["snapshot", "pause", "restore"])
                target = chance.choice(list(snapshots)) if step == "restore" else number
                possible.add(target)
                if step == "snapshot":
                    snapshots[number] = session.snapshot()
                elif step == "pause":
                    session.pause()
                else:
                    session.restore(snapshots[target]).expect(200)
                possible = {target}
        killer.join()
        service.kill()
        service.start()
        state = state_of(session)
        assert state in possible
        possible = {state}

    for number, snapshot in snapshots.items():
        session.restore(snapshot).expect(200)
        assert state_of(session) == number
    session.delete()
    for snapshot in service.client.items("/snapshots"):
        service.client.delete(f"/snapshots/{snapshot['id']}").expect(204)
    assert service.client.metrics()["cordon_snapshots_stored_bytes"] == 0
    assert not list(service.data_dir.glob("payloads/*"))


def resident_bytes(service):
    status = host.read_if_there(f"/proc/{service.pid}/status")
    return int(status.split("RssAnon:")[1].split()[0]) << 10


@needs_sqlite
def test_ten_thousand_paused_sessions_cost_no_memory_and_old_ones_end(start_service):
    service = start_service(*FLAGS, warm=True)
    kept, old = Session(service.client), Session(service.client)
    kept.sh("echo kept > f")
    service.restart(warm=True)
    with_two = resident_bytes(service)
    service.stop()
    # Pausing that many would take minutes, so these are copies of one's rows.
    change_database(
        service,
        f"""WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 10000)
            INSERT INTO sessions (id, owner, settings)
            SELECT 'ses_' || i, owner, settings FROM n, sessions WHERE id = '{kept.id}';
            INSERT INTO checkpoints SELECT id, image, saved_at, paused_at, NULL, reason,
            definition FROM sessions, checkpoints WHERE session = '{kept.id}' AND length(id) < 12;
            UPDATE checkpoints SET paused_at = paused_at - 8 * 86400e6
            WHERE session = '{old.id}';""",
    )
    service.start(warm=True)
    old.wait_for_status("ended")
    assert "--retain-days" in old.view()["end_reason"]
    assert service.client.metrics()["cordon_sessions_paused"] == 10001
    # Their rows take 9 MB. One connection's page cache is 2 MB, and summing their sizes fills it.
    assert resident_bytes(service) - with_two < (16 if is_sanitized(service) else 8) * MIB
    assert kept.sh("cat f") == "kept\n"


@pytest.fixture(scope="module")
def stopped(start_module_service):
    """A stopped service with a paused session and a snapshot, and the bytes of their one file."""
    service = start_module_service(*FLAGS)
    session, content = Session(service.client, env={"PLAIN": "env-in-clear"}), os.urandom(MIB)
    session.upload("name-in-clear", content).expect(200)
    session.upload("small", b"text-in-clear").expect(200)
    snapshot = session.snapshot()
    service.stop()
    return service, session, snapshot, content


def restored_from(stopped, start_service, **options):
    """A service that has not started, on a backup of that one, and its session."""
    original, session, _, _ = stopped
    service = start_service(*FLAGS, start=False, **options)
    backup = service.command("backup", "--data-dir", original.data_dir, service.data_dir)
    assert backup.returncode == 0, backup.stderr
    return service, Session(service.client, session.created)


@needs_sqlite
def test_nothing_saved_is_on_disk_in_clear(stopped):
    service, _, _, content = stopped
    disk = b"".join(path.read_bytes() for path in service.data_dir.rglob("*") if path.is_file())
    assert len(disk) > MIB
    assert content[:32] not in disk and b"-in-clear" not in disk


@needs_sqlite
def test_a_backup_has_them_and_they_follow_a_new_seal_key(stopped, start_service):
    service, session = restored_from(stopped, start_service, env={"CORDON_SEAL_KEY": "k" * 32})
    service.start().stop()
    (service.data_dir / "seal.key").unlink()
    service.start()
    assert session.download("name-in-clear").body == stopped[3]
    session.restore(stopped[2]).expect(200)
    service.stop()

    service.env["CORDON_SEAL_KEY"] = "another" * 5
    assert "paused sessions" in service.command("serve", *FLAGS).stderr
    service.flags.append("--seal-key-lost")
    service.start()
    assert service.client.items("/snapshots") == []
    assert session.view()["status"] == "ended"
    assert not list((service.data_dir / "payloads").iterdir())


def flip_a_bit(service):
    [path] = (service.data_dir / "payloads").iterdir()
    content = bytearray(path.read_bytes())
    content[1000] ^= 1
    path.write_bytes(content)


DAMAGES = {
    "a changed file": flip_a_bit,
    "a missing file": lambda service: next((service.data_dir / "payloads").iterdir()).unlink(),
    "a changed row": lambda service: change_database(
        service, "UPDATE chunks SET content = zeroblob(41) WHERE length(content) = 41"
    ),
}


@pytest.mark.parametrize("damage", DAMAGES)
@needs_sqlite
def test_damage_is_found_and_nothing_is_half_loaded(stopped, start_service, damage):
    _, _, snapshot, content = stopped
    service, paused = restored_from(stopped, start_service)
    DAMAGES[damage](service)
    assert "is damaged in 1 place" in service.command("backup", "copy").stderr
    client = service.start().client
    other = Session(client)
    other.sh("echo mine > f")
    for refused in (
        paused.post("pass"),
        other.restore(snapshot),
        client.post("/sessions", {"snapshot": snapshot["id"]}),
    ):
        assert "damaged" in refused.expect(409)["detail"]
    assert [one["status"] for one in client.items("/sessions")] == ["ready", "paused"]
    assert other.files() == ["f"]

    # A new snapshot must not rest on the damaged copy, and so it mends the old ones.
    other.upload("again", content).expect(200)
    other.upload("small", b"text-in-clear").expect(200)
    other.snapshot()
    assert paused.download("name-in-clear").body == content


@needs_sqlite
def test_a_full_disk_fails_a_snapshot_and_nothing_else(small_disk, start_service):
    prefix, inside, _ = small_disk
    service = start_service(*FLAGS, "--data-dir", inside / "data", prefix=prefix, user=0)
    with Session(service.client) as session:
        session.sh("head -c 20M /dev/urandom > /tmp/big; n=1")
        for route in ("snapshots", "pause"):
            assert "disk" in service.client.post(f"{session.path}/{route}").expect(503)["detail"]
        assert session.sh("echo $n; truncate -s 4M /tmp/big") == "1\n"
        session.snapshot()


def test_a_session_that_cannot_be_paused_keeps_its_last_saved_state(start_service):
    service = start_service(*FLAGS, "--max-snapshots-mb", "1")
    too_much = "echo two > f; head -c 3M /dev/urandom > /tmp/big"
    idle = Session(service.client, on_idle="pause", idle_timeout_ms=300)
    idle.sh("echo one > f")
    idle.pause()
    idle.sh(too_much)
    idle.wait_for_status("paused")
    stopped, unsaved = Session(service.client), Session(service.client)
    stopped.sh("echo one > f")
    stopped.snapshot()
    for session in (stopped, unsaved):
        session.sh(too_much)
    service.restart()

    assert "--max-snapshots-mb" in unsaved.view()["end_reason"]
    for session in (idle, stopped):
        job = session.bash("cat f")
        assert job["stdout"] == "one\n"
        assert "last pause or snapshot" in state_lost(job)
        assert "--max-snapshots-mb" in state_lost(job)


def test_a_resume_ends_no_other_session_to_make_room(start_service):
    flags = ("--memory-budget-mb", "300", "--max-snapshots-mb", "8")
    client = start_service(*FLAGS, *flags).client
    paused = Session(client)
    paused.sh("head -c 170M /dev/zero > /tmp/f")
    paused.pause()
    idle = Session(client)
    idle.sh("head -c 20M /dev/urandom > /tmp/big; head -c 120M /dev/zero > /tmp/f; n=1")
    paused.post("pass").expect(429)
    assert idle.sh("echo $n") == "1\n"


def test_a_session_that_is_deleted_as_it_resumes_says_that_it_ended(client):
    session = Session(client)
    session.sh("head -c 60M /dev/zero > /tmp/f")
    session.pause()
    running = client.metrics()["cordon_sessions"]
    with ThreadPoolExecutor() as pool:
        call = pool.submit(session.post, "sleep 600", language="bash")
        wait_for(lambda: client.metrics()["cordon_sessions"] > running, "it to take a place")
        session.delete()
    reply = call.result()
    assert reply.status in (200, 409) and "it was deleted" in reply.text
