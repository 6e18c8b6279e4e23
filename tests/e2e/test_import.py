"""`cordon import`, and `cordon backup` and `cordon doctor` on a shared database."""

import contextlib
import hashlib
import re
import shutil
import sqlite3

import pytest
from support import judge0
from support.callbacks import receiving
from support.client import wait_for
from support.formats import FORMATS, KEEP_EVERYTHING, current_archive, is_within, reading_of, unpack
from support.jobs import COLD, cancel, query, start_sleeper
from support.packages import Index, pip_variables, wheel
from support.ports import Visitor, open_port, start_app
from support.running import PATIENT
from support.secrets import PRINT_SECRETS, files_holding, printed_secrets, variables_with_secrets
from support.service import SEAL_KEY
from support.sessions import Session

SINGLE_HOST = {"CORDON_DATABASE_URL": None, "CORDON_SEAL_KEY": None}
OTHER_KEY = {"CORDON_SEAL_KEY": "another seal key, which is just as long as it must be"}
HOST = "stored.example.test"
ALICE = "the-key-that-alice-has-everywhere"
MISCOUNTED_OWNERS = """
    SELECT owner FROM image_owners o WHERE used_bytes <> (SELECT sum(size) FROM (
        SELECT owner, size FROM chunks UNION ALL SELECT owner, size FROM images
        UNION ALL SELECT owner, size FROM snapshots) parts WHERE parts.owner = o.owner)"""


def files_of(directory):
    """Every name in the tree, with its time of change and a digest of its content."""
    return {
        path: (
            path.lstat().st_mtime_ns,
            not path.is_symlink() and path.is_file() and hashlib.sha256(path.read_bytes()).digest(),
        )
        for path in (directory, *directory.rglob("*"))
    }


def contents_of(database):
    """The number of rows in each table that an import fills."""
    tables = "keys jobs analyses sessions secrets sealed_values snapshots chunks payloads imports"
    return database.sql(
        "SELECT " + ", ".join(f"(SELECT count(*) FROM {t})" for t in tables.split())
    )


def run_import(fleet, directory, *flags, env=None, status=0):
    """Returns what it printed. It must leave the directory as it was, and no temporary copy."""
    before = files_of(directory)
    result = fleet.command(
        "import", directory, *flags, env={"TMPDIR": fleet.directory} | (env or {})
    )
    assert result.returncode == status, result.stderr
    assert files_of(directory) == before
    assert not list(fleet.directory.glob("cordon-import-*"))
    return result.stdout + result.stderr


def refusal(fleet, directory, **options):
    before = contents_of(fleet.database)
    message = run_import(fleet, directory, status=1, **options)
    assert contents_of(fleet.database) == before
    return message


def back_up(fleet, name="backup"):
    result = fleet.command("backup", name, env={"CORDON_SEAL_KEY": None})
    assert result.returncode == 0, result.stderr
    assert "CORDON_SEAL_KEY is not copied" in result.stdout
    return fleet.directory / name


def check_record(client, record):
    """All that the service which wrote a stored directory had acknowledged is there."""
    clients = {name: client.with_key(key) for name, key in record["keys"].items()}
    statuses = {name: client.get("/limits").status for name, client in clients.items()}
    assert statuses == {"admin": 200, "owner": 200, "other": 200, "revoked": 401}
    for stored in record["readings"]:
        answered = reading_of(clients[stored["key"]].get(stored["path"]))
        assert answered["status"] == stored["status"], stored["path"]
        assert stored["status"] != 200 or is_within(stored["body"], answered["body"]), stored[
            "path"
        ]

    owner, unfinished, secrets = clients["owner"], record["unfinished"], record.get("secrets")
    for first in (record["repeated"], *([secrets["repeated"]] if secrets else [])):
        again = owner.post("/execute", first["json"], headers=first["headers"])
        assert again.expect(200)["id"] == first["id"]
    assert owner.finished(unfinished["running"])["status"] == "interrupted"
    assert [owner.finished(job)["stdout"] for job in unfinished["queued"]] == ["waited\n"] * 2
    for job in secrets["queued"] if secrets else []:
        assert owner.finished(job)["stdout"] == printed_secrets("queued")
    assert owner.get(f"/sessions/{unfinished['session']}").expect(200)["status"] == "ended"
    assert owner.get("/environments/stored").expect(200)["installed"] == {"stored-package": "1.0"}
    assert owner.execute("print('new')", limits=PATIENT)["stdout"] == "new\n"
    return owner


def check_same_rows(directory, backup):
    """A table that a migration adds fails this until the copier has it."""
    with (
        contextlib.closing(sqlite3.connect(directory / "cordon.db")) as original,
        contextlib.closing(sqlite3.connect(backup / "cordon.db")) as copy,
    ):
        changed = {
            "keys": "name, digest, role, max_running, allow_hosts, created_at, revoked_at",
            "sealed_values": "name",
            "jobs": "number, summary, request, shown, attached, shown_checksums, created_at",
            "sessions": "number, id, settings, node",
            "sqlite_sequence": "name",
        }
        for (table,) in original.execute("SELECT name FROM sqlite_schema WHERE type = 'table'"):
            sql = f"SELECT {changed.get(table, '*')} FROM {table}"
            assert set(copy.execute(sql)) == set(original.execute(sql)), table


@pytest.fixture
def stored(start_service):
    """Unpacks a stored directory. Returns its path and its record."""

    def unpacked(archive):
        holder = start_service(start=False, env=SINGLE_HOST)
        return holder.data_dir, unpack(archive, holder)

    return unpacked


@pytest.fixture
def new_replica(start_fleet):
    """One replica, not started, on an empty database. Its index has a newer stored-package too."""
    with Index(wheel("stored-package"), wheel("stored-package", "2.0")) as index:
        env = pip_variables(PIP_INDEX_URL=index.url)
        flags = (*KEEP_EVERYTHING, "--allow-host", HOST)
        yield lambda: start_fleet(*flags, size=1, env=env, start=False)


@pytest.mark.parametrize("name", ["5.tar.gz", "5-secrets.tar.gz"])
def test_a_released_directory_comes_along_whole_and_only_once(new_replica, stored, name):
    fleet, (directory, record) = new_replica(), stored(FORMATS / name)
    assert (directory / "cordon.db-wal").stat().st_size
    printed = run_import(fleet, directory)
    assert "  keys: 4\n" in printed and "  environments: 1\n" in printed
    check_record(fleet.start().client, record)

    fleet.database.sql("DELETE FROM jobs")
    assert "already imported" in run_import(fleet, directory)
    assert fleet.database.value("SELECT count(*) FROM jobs") == "0"


def test_everything_survives_an_import_a_backup_and_a_restore(new_replica, stored):
    first, (directory, record) = new_replica(), stored(current_archive())
    run_import(first, directory)
    backup = back_up(first)
    check_same_rows(directory, backup)
    assert sorted(path.name for path in backup.iterdir()) == [
        "cordon.db",
        "initialized",
        "payloads",
    ]

    fleet = new_replica()
    assert "put that one in its seal.key" in run_import(fleet, backup, env=OTHER_KEY, status=1)
    run_import(fleet, backup)
    owner, lasting = check_record(fleet.start().client, record), record["lasting"]
    for session, rows in (
        (Session(owner, {"id": lasting["paused"]}), "[1, 2, 3]"),
        (Session(owner, snapshot=lasting["snapshot"]), "[1, 2]"),
    ):
        assert session.value("rows", limits=PATIENT) == rows
        assert session.download("kept.txt").text == "é"
    assert owner.get("/secrets/STORED").expect(200)["hosts"] == [HOST]
    assert owner.get(f"/jobs/{lasting['callback']}/callback").expect(200)["status"] == "pending"
    code = "import stored_package; print(stored_package.VERSION)"
    assert owner.execute(code, environment="stored", limits=PATIENT)["stdout"] == "1.0\n"


def test_a_directory_that_is_missing_or_damaged_is_refused(new_replica, stored):
    fleet, (directory, _) = new_replica(), stored(FORMATS / "5.tar.gz")
    assert "has no cordon.db" in run_import(fleet, directory / "payloads", status=1)
    assert "CORDON_DATABASE_URL" in run_import(fleet, directory, env=SINGLE_HOST, status=2)
    assert "must be set" in refusal(fleet, directory, env={"CORDON_SEAL_KEY": None})
    lost = next((directory / "payloads").iterdir())
    lost.unlink()
    assert f"payloads/{lost.name} is missing" in refusal(fleet, directory)
    assert "1 of its payload files" in run_import(fleet, directory, "--salvage", status=1)

    result = fleet.command("backup", "backup")
    assert result.returncode == 1 and "the database is damaged in 1 place" in result.stderr
    assert not list((fleet.directory / "backup").iterdir())


@pytest.fixture(scope="module")
def fleet(start_module_fleet):
    """A running replica, whose database has rows in its numbered tables."""
    fleet = start_module_fleet("--allow-host", HOST, size=1)
    bob = fleet.client.with_key(fleet.create_key("bob"))
    fleet.command("keys", "create", "alice", "--from-stdin", input=ALICE)
    fleet["a"].wait_for_key(ALICE)
    with Session(bob) as session:
        session.sh("echo bob >file", limits=PATIENT)
        session.snapshot()
    return fleet


@pytest.fixture(scope="module")
def former(start_module_service):
    former = start_module_service(*COLD, "--node", "old", "--allow-host", HOST, env=SINGLE_HOST)
    former.command("keys", "create", "alice", "--from-stdin", input=ALICE)
    former.wait_for_key(ALICE)
    former.client.key = ALICE
    return former


def test_a_former_replica_is_merged_once_its_conflicts_are_gone(fleet, former):
    alice, secret = fleet.client.with_key(ALICE), {"value": "the same", "hosts": [HOST]}
    former.client.put("/secrets/TOKEN", secret).expect(200)
    once = {"json": {"code": "print(1)"}, "headers": {"Idempotency-Key": "once"}}
    job = former.client.post("/execute", **once).expect(200)
    twice = once | {"headers": {"Idempotency-Key": "twice"}}
    former_twin, twin = (c.post("/execute", **twice).expect(200) for c in (former.client, alice))
    session = Session(former.client)
    session.sh("head -c 9000000 /dev/urandom >large", limits=PATIENT)
    large = session.download("large").body
    saved, own = session.snapshot(), Session(alice)
    own.upload("own", b"own").expect(200)
    own.pause()
    url = open_port(session).url
    result = fleet.command("import", former.data_dir)
    assert result.returncode == 1 and f"being served (process {former.pid})" in result.stderr
    former.stop()

    assert "is not the key" in refusal(fleet, former.data_dir, env=OTHER_KEY)
    alice.put("/secrets/TOKEN", secret | {"value": "another one"}).expect(200)
    assert "secret TOKEN of key 'alice' with another" in refusal(fleet, former.data_dir)
    alice.put("/secrets/TOKEN", secret).expect(200)
    namesake = former.directory / "namesake"
    former.command("keys", "create", "bob", "--data-dir", namesake)
    assert 'another key named "bob"' in refusal(fleet, namesake)

    printed = run_import(fleet, former.data_dir)
    assert 'the same key "alice".' in printed and "the same secret TOKEN" in printed
    assert alice.post("/execute", **once).expect(200)["id"] == job["id"]
    assert "1 of the same idempotency keys" in printed
    assert alice.post("/execute", **twice).expect(200)["id"] == twin["id"]
    assert alice.job(former_twin["id"]) == former_twin

    # Each side had encrypted her sessions with a key of its own.
    assert fleet.database.sql(MISCOUNTED_OWNERS) == []
    moved = Session(alice, session.created)
    assert moved.view()["node"] == "old"
    assert moved.download("large").body == large
    start_app(moved)
    Visitor(alice, url).get().expect(200)
    for snapshot in saved, moved.snapshot():
        assert Session(alice, snapshot=snapshot["id"]).download("large").body == large
    assert own.download("own").body == b"own"

    former.command("keys", "create", "carol")
    assert "has changed since" in refusal(fleet, former.data_dir)


def test_jobs_whose_numbers_are_taken_keep_their_ids_and_all_that_is_theirs(
    start_service, start_fleet
):
    with receiving() as receiver:
        host = start_service(*receiver.flags, "--workers", "1", env=SINGLE_HOST)
        ended = host.client.execute("print('x' * 400_000)", metadata={"n": "ended"})
        token = judge0.run(host.client, "print(1)")["token"]
        running = start_sleeper(host.client)
        secret = {"code": PRINT_SECRETS, "env": variables_with_secrets("moved")}
        single = host.client.submit(**secret, callback=receiver.callback())["id"]
        defaults = secret | {"metadata": {"of": "batch"}, "stdin": "x" * 400_000}
        jobs = [{"metadata": {"n": n}} for n in range(3)]
        batch = {"json": {"jobs": jobs, "defaults": defaults, "async": True}}
        batch["headers"] = {"Idempotency-Key": "batch"}
        ids = [job["id"] for job in host.client.post("/batch", **batch).expect(202)["items"]]
        host.kill()

        fleet = start_fleet(*receiver.flags, "--workers", "1", size=1)
        client, database = fleet.client, fleet.database
        client.execute("pass")
        numbers = [number for (number,) in query(host, "SELECT number FROM jobs ORDER BY 1")]
        del numbers[-3]  # The batch's first job has to follow the others.
        database.sql(
            "INSERT INTO jobs (number, owner, status, updated_at, size, sha256, summary, layout,"
            " short_id) SELECT taken, owner, status, updated_at, 0, sha256, summary, layout,"
            f" short_id FROM jobs, unnest(ARRAY{[*numbers, numbers[0] - 1]}) AS taken;"
            f"INSERT INTO imports VALUES ('of another host', {numbers[-1]}, 'another', 1)"
        )
        in_the_way = start_sleeper(client)
        run_import(fleet, host.data_dir)
        assert database.value("SELECT count(id_number) FROM jobs") == "7"
        waiting = client.items("/jobs", **{"metadata.of": "batch"})[::-1]
        assert [(job["id"], job["metadata"]["n"], job["node"]) for job in waiting] == [
            (job_id, n, None) for n, job_id in enumerate(ids)
        ]
        backup = back_up(fleet)
        assert files_holding(backup) == []
        assert "already has the" in refusal(fleet, backup)

        cancel(client, in_the_way)
        assert receiver.next().verified()["id"] == single
        for job_id in single, *ids:
            assert client.finished(job_id)["stdout"] == printed_secrets("moved")
        assert [job["id"] for job in client.post("/batch", **batch).json["items"]] == ids
        assert client.finished(running)["status"] == "interrupted"
        assert client.job(ended["id"]) == ended
        assert [job["id"] for job in client.items("/jobs", **{"metadata.n": "ended"})] == [
            ended["id"]
        ]
        assert judge0.finished(client, token)["stdout"] == "1\n"
        held = (
            "SELECT 'job ' || number FROM jobs WHERE id_number > 0"
            " UNION SELECT 'batch ' || number FROM batches"
        )
        assert database.sql(f"SELECT holder FROM payloads WHERE holder NOT IN ({held})") == []


def test_merged_keys_gain_no_rights(fleet, start_service):
    host, keys = (
        start_service(start=False, env=SINGLE_HOST),
        {n: f"{n}-{ALICE}" for n in ("d", "e")},
    )
    host.command("keys", "create", "d", "--role", "admin")
    host.command(
        "keys", "rotate", "d", "--reset", "--role", "user", "--from-stdin", input=keys["d"]
    )
    host.command("keys", "create", "e", "--from-stdin", input=keys["e"])
    host.command("keys", "revoke", "e")
    for name, key in keys.items():
        fleet.command("keys", "create", name, "--from-stdin", input=key)
        fleet["a"].wait_for_key(key)

    assert '"e", and it is now revoked there too' in run_import(fleet, host.data_dir)
    wait_for(lambda: fleet.client.with_key(keys["e"]).get("/limits").status == 401, "its end")
    rotated = fleet.client.with_key(fleet["a"].rotate_key("d"))
    assert rotated.get("/limits").expect(200)["role"] == "user"


def test_a_single_host_serves_a_backup_of_running_replicas(fleet, start_service):
    alice = fleet.client.with_key(ALICE)
    job = alice.execute("print('é' * 400_000)", limits=PATIENT)
    session = Session(alice)
    session.upload("file", b"saved").expect(200)
    snapshot = session.snapshot()
    batch = {"jobs": [{"code": f"print({n})"} for n in range(3)]}
    repeated = {"json": batch, "headers": {"Idempotency-Key": "batch"}}
    ids = [job["id"] for job in alice.post("/batch", **repeated).expect(200)["items"]]
    host = start_service(*COLD, start=False, env=SINGLE_HOST | {"CORDON_SEAL_KEY": SEAL_KEY})
    shutil.move(back_up(fleet), host.data_dir)
    restored = host.start().client.with_key(ALICE)
    assert restored.job(job["id"])["stdout"] == job["stdout"]
    assert [job["id"] for job in restored.post("/batch", **repeated).expect(200)["items"]] == ids
    assert Session(restored, session.created).view()["node"] == "a"
    assert Session(restored, snapshot=snapshot["id"]).download("file").body == b"saved"


def findings(fleet, env=None):
    """What the doctor says of the database. Without a Python, it tries no language first."""
    printed = fleet.command("doctor", "--python", "/nonexistent", env=env).stdout
    return printed[re.search(r"^\w+ +database ", printed, re.MULTILINE).start() :]


def test_the_doctor_examines_the_database_and_changes_nothing(start_fleet):
    fleet = start_fleet(size=2, start=False)
    assert re.search(r"ok +schema +none yet", findings(fleet))
    assert "none of Cordon's tables" in fleet.command("backup", "backup").stderr
    assert fleet.database.sql("SELECT FROM pg_tables WHERE schemaname = 'public'") == []

    fleet["b"].flags += ["--advertise", f"http://127.0.0.1:{fleet['a'].start().port}"]
    fleet.start()
    printed = findings(fleet)
    for line in (
        r"missing +database +PostgreSQL \d.* has fsync off",
        r"ok +clock",
        r"ok +schema +version \d",
        r"ok +seal",
        rf"ok +replica +a answers at {fleet['a'].url}",
        r"FAILED +replica +b at .*another replica answers there.*--advertise",
    ):
        assert re.search(line, printed), printed
    assert re.search(r"FAILED +seal +CORDON_SEAL_KEY is not the key", findings(fleet, OTHER_KEY))

    wrong = re.sub(r":\w+@", ":a-wrong-password@", fleet.database.url)
    printed = findings(fleet, {"CORDON_DATABASE_URL": wrong})
    assert "password authentication failed" in printed and "a-wrong-password" not in printed
    fleet.database.sql("INSERT INTO migrations (number, name) VALUES (1000, 'later')")
    assert re.search(r"FAILED +schema +.*newer version", findings(fleet))
