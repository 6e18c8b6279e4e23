"""A session's files over HTTP. The decoys are the test's own, outside any sandbox."""

import hashlib
import http.client
import os
import socket

import pytest
from support.client import wait_for
from support.jobs import COLD, is_sanitized, peak_memory_mb
from support.sessions import Session

MIB = 1 << 20
SECRET = b"the decoy's content"


@pytest.fixture
def session(client):
    with Session(client, limits={"disk_mb": 4}) as made:
        yield made


@pytest.fixture
def decoy(service):
    """A directory that the service itself could read and write, which must stay as it is."""
    directory = service.directory / f"decoy-{os.urandom(4).hex()}"
    directory.mkdir()
    directory.chmod(0o777)
    (directory / "secret").write_bytes(SECRET)
    (directory / "secret").chmod(0o666)
    yield directory
    assert {path.name: path.read_bytes() for path in directory.iterdir()} == {"secret": SECRET}


def test_bytes_go_up_and_down_unchanged(session):
    content = bytes(range(256)) * 100
    stored = session.upload("deep/er/caf%C3%A9%20x.bin", content).expect(200)
    assert (stored["path"], stored["size"]) == ("deep/er/café x.bin", len(content))
    assert session.download("deep/er/caf%C3%A9%20x.bin").expect(200) == content
    assert session.output("!cat deep/er/* | sha256sum")[:64] == hashlib.sha256(content).hexdigest()
    session.upload("empty", b"").expect(200)
    assert session.download("empty").expect(200) == b""
    assert session.files() == ["deep/er/café x.bin", "empty"]


def test_the_program_owns_what_was_uploaded(session):
    session.upload("bin/tool", b"#!/bin/sh\necho ran").expect(200)
    assert session.output("bin/tool && echo >>bin/tool && rm -r bin", language="bash") == "ran\n"


def test_files_and_directories_can_be_deleted(session):
    for path in ("a", "dir/sub/b"):
        session.upload(path, b"x").expect(200)
    session.remove("a").expect(204)
    session.remove("dir").expect(204)
    session.remove("a").expect(404)
    session.download("a").expect(404)
    assert session.files() == []


def test_a_call_lists_only_the_files_that_it_changed(session):
    for path in ("same", "changed"):
        session.upload(path, b"old").expect(200)
    code = "open('changed', 'w').write('new')\nopen('made', 'w').close()"
    job = session.run(code, files=[{"path": "input", "content": "x"}])
    assert [(file["path"], file["size"]) for file in job["files"]] == [("changed", 3), ("made", 0)]
    assert "content" not in job["files"][0]
    assert session.run("open('changed', 'w').write('two')")["files"][0]["path"] == "changed"
    assert session.client.get(f"/jobs/{job['id']}/files/changed").expect(200) == b"new"


def test_an_upload_is_streamed_and_not_bound_by_the_body_cap(start_service):
    service = start_service(*COLD)
    session = Session(service.client)
    before = peak_memory_mb(service)
    assert session.upload("big", (b"x" * MIB for _ in range(80))).expect(200)["size"] == 80 * MIB
    assert len(session.download("big").expect(200)) == 80 * MIB
    assert is_sanitized(service) or peak_memory_mb(service) - before < 20


@pytest.mark.parametrize("chunked", [False, True])
def test_an_upload_past_the_disk_is_refused_and_loses_nothing(session, chunked):
    session.upload("data", b"old").expect(200)
    body = b"x" * (5 * MIB)
    problem = session.upload("data", iter([body]) if chunked else body).expect(413)
    assert "disk_mb" in problem["detail"]
    assert session.download("data").expect(200) == b"old"
    session.upload("fits", b"x" * (3 * MIB)).expect(200)
    assert session.files() == ["data", "fits"]


def test_a_broken_upload_leaves_nothing(service, session):
    with socket.create_connection(("127.0.0.1", service.port)) as line:
        head = f"PUT {session.path}/files/half HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99"
        line.sendall(f"{head}\r\n\r\nhalf".encode())
        wait_for(lambda: session.view()["status"] == "busy", "the upload to begin")
    wait_for(lambda: session.view()["status"] == "ready", "the upload to be dropped")
    assert session.output("!ls -A") == ""


@pytest.mark.parametrize("path", ["../x", "a/../../x", "%2e%2e%2fx", "%2fetc/passwd", "a%00b", "."])
def test_a_path_cannot_leave_the_workspace(session, path):
    for answer in (session.upload(path, b"x"), session.download(path), session.remove(path)):
        assert answer.expect(400)["field"] == "path"


def test_no_link_is_followed(session, decoy):
    session.output(f"!ln -s {decoy} dir; ln -s {decoy}/secret file; ln -s {'../' * 20}{decoy} up")
    for path in ("file", "dir/secret", "up/secret"):
        assert "link" in session.download(path).expect(400)["detail"]
    for path in ("dir/secret", "dir/new", "up/sub/new"):
        session.upload(path, b"overwritten").expect(400)
        session.remove(path).expect(400)
    for path in ("file", "dir/secret"):
        job = session.run("print('ran')", files=[{"path": path, "content": "overwritten"}])
        assert (job["status"], job["stdout"]) == ("failed", "")
    assert session.files() == []
    session.upload("file", b"in place of the link").expect(200)
    session.remove("dir").expect(204)
    assert session.output("!ls -F") == "file\nup@\n"


def test_no_race_leads_outside(session, decoy):
    session.output(
        "import ctypes, os, threading\n"
        f"os.mkdir('dir'); os.symlink('{decoy}', 'dir-link')\n"
        f"open('file', 'w').close(); os.symlink('{decoy}/secret', 'file-link')\n"
        "def swap(exchange=ctypes.CDLL(None).renameat2):\n"
        "    while True:\n"
        "        for name in (b'dir', b'file'):\n"
        "            exchange(-100, name, -100, name + b'-link', 2)\n"
        "threading.Thread(target=swap).start()"
    )
    seen = set()

    def attempt():
        for path in ("file", "dir/secret"):
            assert SECRET not in session.download(path).body
        seen.add(session.upload("dir/secret", b"overwritten").status)
        session.remove("dir/secret")
        return seen == {200, 400}

    for _ in range(100):
        attempt()
    wait_for(attempt, "both sides of the race")
    job = session.run("pass", files=[{"path": "dir/secret", "content": "x"}], inline_bytes=1000)
    assert SECRET.decode() not in str(job)


def test_odd_files_are_refused_without_waiting(session):
    session.output("!mkfifo fifo; mkdir dir; truncate -s 1T sparse; echo x >locked; chmod 0 locked")
    session.download("fifo").expect(400)
    session.download("dir").expect(400)
    session.upload("dir", b"x").expect(400)
    session.upload("locked/below", b"x").expect(400)
    session.download("sparse").expect(413)
    assert session.download("locked").expect(200) == b"x\n"


def test_a_download_ends_when_its_file_shrinks(client):
    with Session(client) as session:
        session.output("!truncate -s 400M big")
        connection = client.send("GET", f"{session.path}/files/big")
        response = connection.getresponse()
        session.output("!truncate -s 0 big")
        with pytest.raises((http.client.IncompleteRead, ConnectionError)):
            response.read()
        connection.close()


def test_a_page_that_a_program_made_is_not_served_as_one(session):
    session.upload("page.html", b"<script>alert(1)</script>").expect(200)
    answer = session.download("page.html")
    assert answer.media_type == "text/plain"
    assert answer.headers["Content-Security-Policy"].startswith("sandbox")
