"""A data directory that has lost its database, or whose files are damaged."""

import contextlib
import shutil
import sqlite3
import subprocess

import pytest
from support.formats import FORMATS, KEEP_EVERYTHING, unpack
from support.jobs import COLD, query, run_batch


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
    client.execute("printf %400000s", language="bash")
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


def fill_with_payloads(client, size):
    """Stores payloads of about `size` bytes. Gives {a word in one: the paths that read it}."""
    code = (
        f"print('OUTPUT'.lower() + '.' * {size}); open('small', 'w').write('x')\n"
        f"open('large', 'w').write('DOWNLOAD'.lower() + '.' * {size})"
    )
    job = client.execute(code, stdin="in the request" + "." * size, inline_bytes=10)["id"]
    defaults = {"code": ":", "language": "bash", "stdin": "in the defaults" + "." * size}
    [member] = run_batch(client, [{}], defaults=defaults)
    return {
        b"output.": [f"/jobs/{job}", f"/jobs/{job}/events", f"/jobs/{job}/files/small"],
        b"download.": [f"/jobs/{job}/files/large"],
        b"in the request": [f"/jobs/{job}/request"],
        b"in the defaults": [f"/jobs/{member['id']}/request"],
    }


def assert_backup_fails(service, *phrases):
    result = service.command("backup", "copy")
    assert (result.returncode, result.stdout) == (1, "")
    assert all(phrase in result.stderr for phrase in phrases), result.stderr
    assert list(service.directory.glob("copy/*")) == []


def assert_not_served(client, paths):
    for path in paths:
        for headers in {}, {"Range": "bytes=0-0"}:
            assert client.get(path, headers=headers).expect(500)["code"] == "internal"


def flip_ends(data):
    return data[:20] + b"!" + data[21:-3] + b"!" + data[-2:]


FILE_DAMAGE = {
    "changed": lambda path: path.write_bytes(flip_ends(path.read_bytes())),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:-1]),
    "missing": lambda path: path.unlink(),
}


@pytest.mark.parametrize("damage", FILE_DAMAGE)
def test_a_damaged_payload_file_is_neither_served_nor_backed_up(start_service, damage):
    service = start_service(*COLD)
    for word, paths in fill_with_payloads(service.client, 300_000).items():
        [file] = (path for path in service.data_dir.glob("payloads/*") if word in path.read_bytes())
        whole, owner = file.read_bytes(), file.stat().st_uid
        FILE_DAMAGE[damage](file)
        assert_not_served(service.client, paths)
        assert_backup_fails(service, file.name, "in 1 place.")

        file.write_bytes(whole)
        shutil.chown(file, owner)
        assert service.client.get(paths[0]).status == 200
    assert service.command("backup", "copy").returncode == 0


def test_a_payload_damaged_inside_the_database_is_neither_served_nor_backed_up(start_service):
    service = start_service(*COLD)
    readers = fill_with_payloads(service.client, 10)
    sound = service.client.execute("echo sound", language="bash")
    service.stop()
    database = service.data_dir / "cordon.db"
    for word in readers:
        database.write_bytes(database.read_bytes().replace(word, word.upper()))
    assert query(service, "PRAGMA integrity_check") == [("ok",)]
    assert_backup_fails(service, "damaged in 4 places")

    salvaged = service.command("backup", "copy", "--salvage")
    assert salvaged.returncode == 1
    service.flags += ["--data-dir", service.directory / "copy"]
    client = service.start().client
    for paths in readers.values():
        assert_not_served(client, paths)
    assert client.job(sound["id"]) == sound


@pytest.mark.parametrize("part", ["jobs", "jobs_by_sha256", "keys", "the end", "a summary"])
def test_a_damaged_database_is_not_backed_up(crashed, start_service, part):
    service = copy_of(crashed, start_service)
    service.start().stop()
    database = service.data_dir / "cordon.db"
    pages = dict(query(service, "SELECT name, rootpage FROM sqlite_schema"))
    data = bytearray(database.read_bytes())
    if part == "the end":
        del data[-4096:]
    elif part == "a summary":
        data = data.replace(b'"exit_code":', b'"exit_code"?')
    else:
        data[(pages[part] - 1) * 4096 : pages[part] * 4096] = bytes(4096)
    database.write_bytes(data)
    assert_backup_fails(service, "database is damaged")


def test_payloads_from_before_checksums_are_verified_too(start_service):
    service = start_service(*COLD, *KEEP_EVERYTHING, start=False)
    record = unpack(FORMATS / "5.tar.gz", service)
    request, output = sorted(
        service.data_dir.glob("payloads/*"), key=lambda path: path.stat().st_size
    )
    FILE_DAMAGE["cut short"](request)
    assert_backup_fails(service, request.name)

    client = service.start().client.with_key(record["keys"]["owner"])
    [download] = {each["path"] for each in record["readings"] if each["path"].endswith("large.bin")}
    assert client.get(download).status == 200
    FILE_DAMAGE["changed"](output)
    assert_not_served(client, [download, download.replace("files/large.bin", "request")])
    assert_backup_fails(service, request.name, output.name)
