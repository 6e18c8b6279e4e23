"""The store: restarts, a second server, other versions, backups and a full disk.

What only PostgreSQL has is in test_store_postgresql.py.
"""

import contextlib
import errno
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.client import wait_for
from support.service import replica_variables

# More than fits a column, so it is kept as a payload file.
LARGE_OUTPUT = "x" * 400_000 + "\n"
PRINT_LARGE = "print('x' * 400_000)"


@pytest.fixture
def new_service(start_service):
    env = {"CORDON_DATABASE_URL": None}
    return lambda *flags, **options: start_service("--start", "cold", *flags, env=env, **options)


@pytest.fixture(params=["sqlite", "postgresql"])
def either_service(request, new_service, start_service):
    if request.param == "sqlite":
        return new_service()
    return start_service(
        "--start", "cold", env=replica_variables(request.getfixturevalue("database"))
    )


def query(data_dir, sql):
    with contextlib.closing(sqlite3.connect(data_dir / "cordon.db")) as database:
        return database.execute(sql).fetchall()


def assert_intact(data_dir):
    assert query(data_dir, "PRAGMA integrity_check") == [("ok",)]


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_what_was_answered_survives_the_service(either_service, ending):
    service = either_service
    jobs = [service.client.execute(code) for code in ("print(1)", PRINT_LARGE)]
    verdict = service.client.analyze("import socket")
    getattr(service, ending)()

    client = service.restart().client
    assert [client.job(job["id"]) for job in jobs] == jobs
    assert [item["id"] for item in client.items(f"/analyses/{verdict['sha256']}")] == [
        verdict["id"]
    ]


def test_the_files_are_private(new_service):
    service = new_service()
    service.client.execute(PRINT_LARGE)
    payloads = list(service.data_dir.glob("payloads/*"))
    assert payloads
    for path in service.data_dir, *service.data_dir.glob("cordon.db*"), *payloads:
        assert path.stat().st_mode & 0o077 == 0, path


def test_a_second_server_is_refused(either_service):
    service = either_service
    second = service.command("serve", "--start", "cold")
    assert second.returncode == 1
    assert f"another server (process {service.pid})" in second.stderr
    assert service.client.execute("print(1)")["stdout"] == "1\n"


@pytest.mark.parametrize("words", [["serve"], ["keys", "create", "b"], ["backup", "copy"]])
def test_a_newer_database_is_refused_untouched(new_service, words):
    service = new_service(start=False)
    service.create_key("a")
    query(service.data_dir, "PRAGMA user_version = 9999")
    before = (service.data_dir / "cordon.db").read_bytes()

    result = service.command(*words)
    assert result.returncode == 1
    assert "newer version" in result.stderr
    assert (service.data_dir / "cordon.db").read_bytes() == before


def test_a_foreign_file_is_refused_untouched(new_service):
    service = new_service(start=False)
    service.create_key("a")
    database = service.data_dir / "cordon.db"
    database.write_text("someone's notes\n" * 100)

    result = service.command("serve")
    assert result.returncode == 1
    assert "not a database" in result.stderr
    assert database.read_text() == "someone's notes\n" * 100


def test_a_backup_needs_a_database_and_an_empty_place(new_service):
    service = new_service(start=False)
    assert "no database" in service.command("backup", "copy").stderr
    assert not (service.directory / "copy").exists()

    key = service.create_key("a")
    for occupied in service.directory, service.data_dir:
        result = service.command("backup", occupied)
        assert result.returncode == 1
        assert "not empty" in result.stderr
    assert service.start().client.with_key(key).get("/limits").status == 200


@contextlib.contextmanager
def printing_load(client):
    """Two callers keep running PRINT_LARGE. Gives the ids that have been answered so far."""
    answered, is_over = [], threading.Event()

    def call():
        while not is_over.is_set():
            answered.append(client.execute(PRINT_LARGE)["id"])

    with ThreadPoolExecutor(2) as pool:
        callers = [pool.submit(call) for _ in range(2)]
        try:
            yield answered
        finally:
            is_over.set()
    for caller in callers:
        caller.result()


def serve_backup(new_service, backup, key=None):
    """A client of a new service on the backup, whose every finished job is whole."""
    restored = new_service("--data-dir", backup)
    client = restored.client.with_key(key)
    for job in client.items("/jobs", status="succeeded"):
        assert client.job(job["id"])["stdout"] == LARGE_OUTPUT
    return client


def test_a_backup_under_load_has_all_that_was_answered(new_service):
    service = new_service()
    key = service.create_key("agent")
    with printing_load(service.client.with_key(key)) as answered:
        wait_for(lambda: len(answered) >= 5, "some jobs")
        earlier = set(answered)
        assert service.command("backup", "copy").returncode == 0

    client = serve_backup(new_service, service.directory / "copy", key)
    assert earlier <= {job["id"] for job in client.items("/jobs")}
    assert client.items("/analyses")
    assert client.with_key(None).get("/jobs").status == 401
    assert_intact(service.directory / "copy")


def test_backups_are_whole_while_retention_deletes(new_service):
    service = new_service("--retain-mb", "4")
    copies = [service.directory / f"copy-{number}" for number in range(3)]
    with printing_load(service.client) as answered:
        wait_for(lambda: answered and service.client.get(f"/jobs/{answered[0]}").status == 404)
        for copy in copies:
            result = service.command("backup", copy)
            assert (result.returncode, result.stderr) == (0, "")

    for copy in copies:
        assert serve_backup(new_service, copy).items("/jobs", status="succeeded")


def fill(path):
    with path.open("wb", buffering=0) as filler, pytest.raises(OSError) as failure:
        for _ in range(100):
            filler.write(bytes(1 << 20))
    assert failure.value.errno == errno.ENOSPC


def test_a_full_disk_is_a_503_until_there_is_room(small_disk, new_service):
    prefix, inside, outside = small_disk
    service = new_service("--data-dir", inside / "data", prefix=prefix, user=0)
    client = service.client
    jobs = [client.execute(PRINT_LARGE)]
    fill(outside / "filler")

    def refused():
        answer = client.post("/execute", {"code": "print('y' * 100_000)"})
        if answer.status == 200:
            jobs.append(answer.json)
        return answer if answer.status != 200 else None

    assert wait_for(refused, "the disk to fill").expect(503)["code"] == "unavailable"
    assert client.get("/health").status == 503
    assert client.post("/execute", {"code": PRINT_LARGE, "async": True}).status == 503
    assert client.job(jobs[0]["id"]) == jobs[0]
    failed = service.command("backup", inside / "copy", "--data-dir", inside / "data")
    assert failed.returncode == 1
    assert list((outside / "copy").iterdir()) == []

    (outside / "filler").unlink()
    wait_for(lambda: client.get("/health").status == 200, "the service to recover")
    jobs.append(client.execute(PRINT_LARGE))
    service.restart()
    assert [client.job(job["id"]) for job in jobs] == jobs
    copy = service.directory / "copy"
    assert service.command("backup", copy, "--data-dir", inside / "data").returncode == 0
    assert_intact(copy)


def test_the_log_alone_does_not_fill_a_small_disk(small_disk, new_service):
    prefix, inside, _ = small_disk
    client = new_service("--data-dir", inside / "data", prefix=prefix, user=0).client
    # Each commit adds several pages to the log, and a small part of one to the database.
    for number in range(1000):
        client.analyze(f"echo {number}", language="bash")
