"""The store on PostgreSQL: starting, the seal key, outages, large payloads and retention."""

import contextlib
import hashlib
import os
import signal
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.client import wait_for
from support.jobs import COLD, start_sleeper
from support.pooler import pooled_url
from support.postgres import PASSWORD
from support.secrets import variables_with_secrets
from support.service import BUILD, SEAL_KEY, replica_variables
from support.sessions import Session
from support.shared import ROOT

NEW_KEY = "another seal key, of thirty-two characters or more"
BULKY = {"code": "printf '%300000s' x", "language": "bash"}


@pytest.fixture
def new_replica(start_service):
    def start(database, **options):
        return start_service(*COLD, env=replica_variables(database), **options)

    return start


def refusal(service, *flags, **env):
    """What a start that must fail prints."""
    result = service.command("serve", *COLD, *flags, env=env)
    assert result.returncode in (1, 2), result.stderr
    assert PASSWORD not in result.stderr
    return result.stderr


def test_the_unit_tests_pass(database):
    for source in sorted(ROOT.glob("tests/unit/store/test_*.c")):
        result = subprocess.run(
            [BUILD / "tests" / source.stem.replace("test_", "test_store_")],
            env=os.environ | {"CORDON_TEST_DATABASE_URL": database.url},
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert result.returncode == 0, result.stdout + result.stderr
        assert "PASSED" in result.stdout + result.stderr


def test_it_has_every_table_and_column_of_sqlite(fleet):
    database = fleet.database
    with contextlib.closing(sqlite3.connect(":memory:")) as sqlite:
        for path in sorted(ROOT.glob("migrations/*.sql")):
            sqlite.executescript(path.read_text())
        # That one table is for upgrades from before there were replicas.
        columns = sqlite.execute(
            "SELECT t.name, c.name, c.type FROM sqlite_schema t, pragma_table_info(t.name) c"
            " WHERE t.type = 'table' AND t.name NOT IN ('sqlite_sequence', 'pending_upgrades')"
        ).fetchall()
    types = {"INTEGER": "bigint", "TEXT": "text", "BLOB": "bytea", "ANY": "bytea"}
    expected = {(table, column, types[kind]) for table, column, kind in columns}
    assert len(expected) > 100
    found = database.sql(
        "SELECT table_name, column_name, data_type FROM information_schema.columns"
        " WHERE table_schema = 'public'"
    )
    assert expected - set(found) == set()


def test_what_postgresql_would_refuse_is_stored_and_searched(fleet):
    writer, reader, _ = fleet.clients
    metadata = {"mark": "\x01ff"} | {str(n): "x" for n in range(10)}
    job = writer.execute(r"printf 'a\0\377'", language="bash", metadata=metadata)
    assert reader.job(job["id"]) == job
    [found] = reader.items("/jobs", **{"metadata.mark": "\x01ff"})
    assert found["metadata"] == metadata
    for count, matches in (10, [found]), (11, []), (200, []):
        assert reader.items("/jobs", **{f"metadata.{n}": "x" for n in range(count)}) == matches
    paths = [
        "/jobs?session_id={}",
        "/jobs?owner={}",
        "/jobs?metadata.mark={}",
        "/jobs/{}",
        "/sessions/{}",
        "/snapshots/{}",
        "/snapshots?session_id={}",
        "/secrets/{}",
        "/environments/{}",
        "/analyses/{}",
    ]
    for path in paths:
        for text in "%FF", "%00", "%ED%A0%80", "x" * 3000:
            assert reader.get(path.format(text)).status < 500, (path, text)


def test_a_large_file_is_whole_on_another_replica(fleet):
    writer, reader, _ = fleet.clients
    job = writer.execute(
        "head -c 5000000 /dev/urandom | tee big | sha256sum; head -c 300000 big > part",
        language="bash",
    )
    whole = reader.get(f"/jobs/{job['id']}/files/big").expect(200)
    assert hashlib.sha256(whole).hexdigest() == job["stdout"].split()[0]
    assert reader.get(f"/jobs/{job['id']}/files/part").expect(200) == whole[:300000]
    assert not list(fleet["b"].data_dir.glob("download-*"))


def test_a_damaged_snapshot_is_refused_until_its_content_is_saved_again(fleet):
    content = os.urandom(123_457)
    with Session(fleet.client) as session:
        session.upload("file", content).expect(200)
        snapshot = session.snapshot()
        damaged = fleet.database.sql(
            "UPDATE chunks SET content = set_byte(content, 99, 255 - get_byte(content, 99))"
            f" WHERE length(content) BETWEEN {len(content)} AND {len(content) + 99} RETURNING 1"
        )
        assert len(damaged) == 1
        assert "damaged" in session.restore(snapshot).expect(409)["detail"]
        mending = session.snapshot()
        session.restore(snapshot).expect(200)
        assert session.download("file").body == content
    for made in snapshot, mending:
        fleet.client.delete(f"/snapshots/{made['id']}").expect(204)


def test_a_secret_that_is_deleted_at_once_was_still_stored(fleet):
    fleet.database.sql("""
        CREATE FUNCTION undo() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN DELETE FROM sealed_values WHERE name = NEW.sealed_name; RETURN NULL; END $$;
        CREATE CONSTRAINT TRIGGER undo AFTER INSERT ON secrets INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION undo()
    """)
    answer = fleet.client.put("/secrets/BRIEF", {"value": "a value", "hosts": ["a.example.test"]})
    fleet.database.sql("DROP FUNCTION undo CASCADE")
    assert answer.expect(200)["hosts"] == ["a.example.test"]
    fleet.client.get("/secrets/BRIEF").expect(404)


def test_key_names_do_not_follow_the_database_s_language(database, new_replica):
    if int(database.value("SHOW server_version_num")) < 150000:
        pytest.skip("a database gets an ICU locale only from PostgreSQL 15 on")
    turkish = database.server.create_database(
        "LOCALE_PROVIDER icu ICU_LOCALE tr TEMPLATE template0"
    )
    service = new_replica(turkish, start=False)
    for verb in "create", "revoke":
        result = service.command("keys", verb, "CI")
        assert result.returncode == 0, result.stderr
    turkish.drop()


def test_a_start_that_cannot_succeed_names_the_cause(database, new_replica):
    service = new_replica(database, start=False)
    latin = database.server.create_database("ENCODING 'LATIN1' TEMPLATE template0")
    causes = {
        database.url.replace(PASSWORD, PASSWORD + "x"): "password authentication failed",
        database.url + "_missing": "does not exist",
        database.url + "?sslmode=maybe": "sslmode",
        database.url.replace(PASSWORD, PASSWORD + "%zz"): "invalid percent-encoded token",
        database.url.replace(PASSWORD, "x@" + PASSWORD): "write @ as %40",
        database.url.replace(PASSWORD, "1/" + PASSWORD): "/ as %2F",
        database.url.partition("@")[0].replace(PASSWORD, "x" + PASSWORD): "is malformed",
        database.url.replace("postgresql", "mysql"): "expected postgresql://",
        latin.url: "encoding LATIN1",
    }
    for url, cause in causes.items():
        assert cause in refusal(service, CORDON_DATABASE_URL=url)
    latin.drop()
    assert "CORDON_SEAL_KEY must be set" in refusal(service, CORDON_SEAL_KEY=None)

    assert "no database of Cordon's" in service.command("keys", "revoke", "a").stderr
    assert database.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'") == []
    pasted = {"CORDON_DATABASE_URL": f"\ufeff{database.url}\r\n"}
    assert service.command("keys", "create", "a", env=pasted).returncode == 0
    database.sql("INSERT INTO migrations VALUES (9999, 'of the future')")
    assert "newer version" in refusal(service)


def test_a_pooler_in_transaction_mode_is_refused(database, new_replica):
    service = new_replica(database, start=False)
    for words in ["serve"], ["keys", "create", "a"], ["keys", "list"], ["backup", "copy"]:
        with pooled_url(database) as url:
            result = service.command(*words, env={"CORDON_DATABASE_URL": url})
        assert (result.returncode, "pool_mode to session" in result.stderr) == (1, True), words


def test_a_data_directory_does_not_change_sides_silently(database, new_replica):
    service = new_replica(database, start=False)
    alone = {"CORDON_DATABASE_URL": None}
    assert service.command("keys", "create", "old", env=alone).returncode == 0
    file = service.data_dir / "cordon.db"
    before = file.read_bytes()
    assert "cordon import" in refusal(service)
    for words in ("keys", "create", "new"), ("backup", "copy"):
        assert "that you do not mean" in service.command(*words).stderr
    assert file.read_bytes() == before
    assert "old" in service.command("keys", "list", env=alone).stdout

    former = service.data_dir.rename(service.directory / "former")
    service.start().stop()
    assert "belongs to a replica" in refusal(service, **alone)
    (former / "cordon.db").rename(file)
    for words in ("serve", *COLD), ("keys", "revoke", "old"), ("backup", "copy"):
        result = service.command(*words, env=alone)
        assert result.returncode == 1 and "belongs to a replica" in result.stderr


CONNECTIONS = "pg_stat_activity WHERE application_name = 'cordon' AND datname = current_database()"


def cut_off(database):
    database.sql(f"SELECT pg_terminate_backend(pid) FROM {CONNECTIONS}")
    wait_for(lambda: not database.sql(f"SELECT 1 FROM {CONNECTIONS}"), "the connections to end")


def test_the_seal_key_changes_only_while_no_replica_runs(start_fleet):
    fleet = start_fleet("--workers", "1", "--drain-ms", "0", size=1)
    first, second = fleet["a"], fleet.add()
    second.env["CORDON_SEAL_KEY"] = NEW_KEY
    assert "not the key that this database's replicas use" in refusal(second)
    assert "running replicas" in refusal(second, "--seal-key-lost")
    secret = {"value": "a value that must last", "hosts": ["example.com"]}
    assert first.client.put("/secrets/TOKEN", secret).status < 300
    (second.data_dir / "seal.key").write_text(SEAL_KEY)
    assert "running replicas" in refusal(second)

    # A replica that was out of touch during the change must seal nothing more with the old key.
    first.freeze()
    cut_off(fleet.database)
    second.start()
    first.thaw()
    first.client.put("/secrets/LOST", secret).expect(503)
    wait_for(lambda: "its seal key has been changed" in first.log)
    first.client.get("/health").expect(503)
    first.stop()
    assert "not the key" in refusal(first)
    first.env["CORDON_SEAL_KEY"] = NEW_KEY
    assert [item["name"] for item in first.start().client.items("/secrets")] == ["TOKEN"]

    first.stop()
    start_sleeper(second.client)
    second.client.submit("pass", env=variables_with_secrets("lost"))
    second.kill()
    cut_off(fleet.database)
    for replica in first, second:
        replica.env["CORDON_SEAL_KEY"] = NEW_KEY + ", and a third"
    first.flags += ["--seal-key-lost"]
    assert first.start().client.items("/secrets") == []
    # The job that needs the lost key has yet to end, and keeps no other replica from starting.
    second.start()
    refused = "SELECT 1 FROM queue WHERE refusal LIKE '%secret variables cannot be opened%'"
    wait_for(lambda: fleet.database.sql(refused), "the job to be refused")


def assert_unavailable(client):
    wait_for(lambda: client.get("/health").status == 503, "the outage to be noticed")
    problem = client.post("/execute", BULKY | {"async": True}).expect(503)
    assert "database" in problem["detail"]


def assert_recovered(client, job):
    wait_for(lambda: client.get("/health").status == 200, "the service to recover")
    assert client.job(job["id"]) == job
    wait_for(lambda: client.post("/execute", BULKY).status == 200, "jobs to be taken")


def test_a_replica_waits_for_its_database_and_outlasts_its_failures(postgres, new_replica):
    database = postgres.create_database()
    service = new_replica(database, start=False)
    postgres.stop()
    with service.spawn("serve", *COLD, stderr=subprocess.PIPE, text=True) as impatient:
        assert "Waiting up to" in impatient.stderr.readline()
        impatient.send_signal(signal.SIGTERM)
        assert "Connection refused" in impatient.stderr.read()
    with ThreadPoolExecutor() as pool:
        starting = pool.submit(service.start)
        wait_for(lambda: "Waiting up to" in service.log)
        postgres.start()
        client = starting.result().client
    job = client.execute(**BULKY)

    end_connections = (
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'cordon'"
    )
    assert 2 <= len(postgres.sql(end_connections)) <= 7
    assert client.job(job["id"]) == job
    client.execute(**BULKY)

    postgres.kill()
    assert_unavailable(client)
    assert "database" in client.get("/jobs").expect(503)["detail"]
    postgres.start()
    assert_recovered(client, job)

    read_only = "ALTER SYSTEM SET default_transaction_read_only = {}; SELECT pg_reload_conf()"
    postgres.sql(read_only.format("on"))
    assert_unavailable(client)
    postgres.sql(read_only.format("off"))
    assert_recovered(client, job)

    database.sql(
        "CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql"
        " AS 'BEGIN RAISE disk_full; END';"
        "CREATE TRIGGER no_room BEFORE INSERT ON payload_pieces EXECUTE FUNCTION no_room()"
    )
    large = {"code": "pass", "stdin": "x" * 300000, "async": True}
    assert "database's disk is full" in client.post("/execute", large).expect(503)["detail"]
    assert_unavailable(client)
    assert client.job(job["id"]) == job
    database.sql("DROP TRIGGER no_room ON payload_pieces")
    assert_recovered(client, job)

    postgres.freeze()
    assert "database" in client.get("/jobs").expect(503)["detail"]
    assert_unavailable(client)
    postgres.thaw()
    assert_recovered(client, job)
    assert PASSWORD not in service.log


def test_retention_counts_all_replicas_and_spares_what_one_has_yet_to_read(start_fleet):
    fleet = start_fleet("--retain-mb", "2", size=2)
    database = fleet.database
    pinned = fleet["a"].client.execute(**BULKY)
    number = int(database.value("SELECT number FROM jobs"))
    database.sql(
        f"INSERT INTO pins VALUES ('x', '[[{number}, {number}, {number + 1}]]', 'infinity')"
    )
    database.sql(
        "INSERT INTO batches VALUES (1, 0, '{}', '');"
        "INSERT INTO sealed_values VALUES ('batch 1', '')"
    )
    # Neither replica alone stores as much as the limit.
    jobs = [client.execute(**BULKY) for _ in range(4) for client in fleet.clients]
    # What has just ended is spared for three seconds.
    database.sql(
        "UPDATE jobs SET updated_at = updated_at - 3000000"
        " WHERE number IN (SELECT number FROM jobs FOR UPDATE SKIP LOCKED)"
    )

    wait_for(lambda: int(database.value("SELECT count(*) FROM payloads")) <= 6, "old jobs to go")
    kept = {job["id"] for job in fleet.client.items("/jobs")}
    assert kept == {job["id"] for job in [pinned, *jobs[-5:]]}
    wait_for(lambda: database.sql("SELECT name FROM sealed_values") == [("key check",)])
    size = int(database.value("SELECT sum(size) FROM jobs"))
    wait_for(lambda: all(c.metrics()["cordon_jobs_stored_bytes"] == size for c in fleet.clients))
