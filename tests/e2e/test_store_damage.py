"""A data directory that has lost its database, or whose files are damaged."""

import contextlib
import shutil
import sqlite3
import subprocess

import pytest
from support.jobs import COLD

LARGE_OUTPUT = "x" * 400_000


def copy_of(original, start_service):
    """A service that has not started, on a copy of another's data directory."""
    service = start_service(*COLD, start=False)
    subprocess.run(["cp", "-a", original.data_dir, service.data_dir], check=True)
    return service


def contents(directory):
    """SQLite rebuilds the index of its log whenever it reads, so that file is left out."""
    paths = (path for path in directory.rglob("*") if not path.name.endswith("-shm"))
    return {path: path.is_file() and path.read_bytes() for path in paths}


def remove(directory, *patterns):
    for pattern in patterns:
        for path in directory.glob(pattern):
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def empty_with_header(directory):
    """What SQLite has written before the first table is made."""
    database = directory / "cordon.db"
    remove(directory, "cordon.db-*")
    database.write_bytes(b"")
    with contextlib.closing(sqlite3.connect(database)) as connection:
        connection.execute("PRAGMA journal_mode = WAL")
    assert database.stat().st_size


@pytest.fixture(scope="module")
def crashed(start_module_service):
    """A killed service with a key and a payload file."""
    service = start_module_service(*COLD)
    client = service.client.with_key(service.create_key("agent"))
    client.execute(f"printf %{len(LARGE_OUTPUT)}s", language="bash")
    service.kill()
    return service


LOSSES = {
    "missing": lambda data: remove(data, "cordon.db*"),
    "missing beside its log": lambda data: remove(data, "cordon.db"),
    "zero bytes beside its log": lambda data: (data / "cordon.db").write_bytes(b""),
    "one byte beside its log": lambda data: (data / "cordon.db").write_bytes(b"\n"),
    "no tables": empty_with_header,
}
COMMANDS = [("serve", *COLD), ("keys", "create", "new"), ("keys", "list"), ("backup", "copy")]


def assert_refused_untouched(service, sign):
    before = contents(service.data_dir)
    for words in COMMANDS:
        result = service.command(*words, timeout=20)
        assert result.returncode == 1
        assert "cordon.db is " in result.stderr and sign in result.stderr
        assert contents(service.data_dir) == before
    assert not (service.directory / "copy").exists()


@pytest.mark.parametrize("loss", LOSSES)
def test_a_lost_database_is_refused_and_nothing_is_touched(crashed, start_service, loss):
    service = copy_of(crashed, start_service)
    remove(service.data_dir, "server.lock")
    LOSSES[loss](service.data_dir)
    assert_refused_untouched(service, "payloads/")


@pytest.mark.parametrize("sign", ["environments", "cordon.db-wal", "initialized"])
def test_any_one_sign_of_an_earlier_database_is_enough(crashed, start_service, sign):
    service = copy_of(crashed, start_service)
    (service.data_dir / "environments/numpy.0123").mkdir()
    remove(
        service.data_dir, *(path.name for path in service.data_dir.iterdir() if path.name != sign)
    )
    assert_refused_untouched(service, sign)


@pytest.mark.parametrize("has_header", [False, True])
def test_a_first_start_that_was_cut_short_starts_again(crashed, start_service, has_header):
    service = copy_of(crashed, start_service)
    remove(service.data_dir, "cordon.db-*", "initialized", "seal.key", "payloads/*")
    (service.data_dir / "cordon.db").write_bytes(b"")
    if has_header:
        empty_with_header(service.data_dir)
    assert "no database" in service.command("backup", "copy").stderr
    assert service.start().client.execute("echo 1", language="bash")["stdout"] == "1\n"
