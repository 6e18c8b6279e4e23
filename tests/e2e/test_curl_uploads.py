"""However curl is told to send a file, the service keeps its exact bytes or refuses it."""

import gzip
import json
import subprocess

import pytest
from support.running import UNJUDGED

CONTENT = b"print(1)\r\nprint(2)\n" + b"# padding\n" * 10


@pytest.fixture(scope="module")
def cold(start_module_service):
    return start_module_service("--start", "cold", *UNJUDGED)


@pytest.fixture(scope="module")
def sandbox(cold):
    return cold.client.post("/e2b/sandboxes", {}).expect(201)


@pytest.fixture
def curl(cold, tmp_path):
    """curl(PATH, *flags) gives the status and the answer. The flags may name the files below."""
    (tmp_path / "plain").write_bytes(CONTENT)
    (tmp_path / "other").write_bytes(b"other")
    (tmp_path / "empty").touch()
    (tmp_path / "packed").write_bytes(gzip.compress(CONTENT))

    def run(path, *flags):
        command = ["curl", "-q", "-sS", "--noproxy", "*", "-m", "30", "-w", "\n%{http_code}"]
        printed = subprocess.check_output([*command, *flags, cold.url + path], cwd=tmp_path)
        answer, _, status = printed.rpartition(b"\n")
        if b"<title>Unsupported Transfer-Encoding" in answer:  # libmicrohttpd 1.0 answers first.
            return int(status), {"field": "Transfer-Encoding"}
        return int(status), json.loads(answer)

    return run


WRAPPED = [
    ("Content-Range", ["-T", "plain", "-C", "10"]),
    ("Content-Range", ["-T", "plain", "-r", "0-4"]),
    ("Content-Range", ["-T", "plain", "-H", f"content-range: bytes 0-{len(CONTENT) - 1}/*"]),
    ("Content-Type", ["-F", "file=@plain"]),
    ("Content-Type", ["-F", "file=<plain"]),
    ("Content-Type", ["-F", "file=@plain", "-H", "Content-Type: application/octet-stream"]),
    ("Content-Type", ["-T", "plain", "-H", "Content-Type: Multipart/Form-Data"]),
    ("Content-Encoding", ["-T", "packed", "-H", "Content-Encoding: gzip"]),
    (
        "Content-Encoding",
        ["-T", "packed", "-H", "Content-Encoding: identity", "-H", "Content-Encoding: gzip"],
    ),
    ("Transfer-Encoding", ["-T", "packed", "-H", "Transfer-Encoding: gzip, chunked"]),
]


@pytest.mark.parametrize(("field", "flags"), WRAPPED, ids=str)
def test_a_partial_or_wrapped_upload_keeps_the_old_file(cold, sandbox, curl, field, flags):
    path = f"/sessions/{sandbox['sandboxID']}/files/kept"
    cold.client.put(path, body=b"old").expect(200)
    status, problem = curl(path, "-X", "PUT", *flags)
    assert (status, problem.get("field")) == (400, field)
    assert cold.client.get(path).body == b"old"


@pytest.mark.parametrize(("field", "flags"), WRAPPED, ids=str)
def test_a_partial_or_wrapped_program_is_not_run(sandbox, curl, field, flags):
    for route in "/execute", "/analyze", f"/sessions/{sandbox['sandboxID']}/execute":
        status, problem = curl(f"{route}?language=python", "-X", "POST", *flags)
        assert (status, problem.get("field")) == (400, field)


@pytest.mark.parametrize(
    ("flags", "content"),
    [
        (["-T", "plain"], CONTENT),
        (["-T", "plain", "-C", "-"], CONTENT),
        (["-T", "plain", "-C", "0"], CONTENT),
        (["-T", "plain", "-H", "Transfer-Encoding: chunked"], CONTENT),
        (["--data-binary", "@plain", "-H", "Content-Encoding: Identity"], CONTENT),
        (["-T", "empty"], b""),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_a_whole_upload_is_stored(cold, sandbox, curl, flags, content):
    path = f"/sessions/{sandbox['sandboxID']}/files/whole"
    cold.client.put(path, body=b"old").expect(200)
    assert curl(path, "-X", "PUT", *flags)[0] == 200
    assert cold.client.get(path).body == content


@pytest.fixture
def e2b_upload(cold, sandbox, curl):
    """e2b_upload(*flags) gives the status, and the files that are there afterwards."""
    files = f"/sessions/{sandbox['sandboxID']}/files"
    headers = {"E2b-Sandbox-Id": sandbox["sandboxID"], "X-Access-Token": sandbox["envdAccessToken"]}

    def upload(*flags):
        for name in "plain", "other":
            cold.client.delete(f"{files}/{name}")
        status, _ = curl("/e2b/files", *(f"-H{k}: {v}" for k, v in headers.items()), *flags)
        stored = {name: cold.client.get(f"{files}/{name}") for name in ("plain", "other")}
        return status, {name: got.body for name, got in stored.items() if got.status == 200}

    return upload


PLAIN, OTHER = "@plain;filename=/workspace/plain", "@other;filename=/workspace/other"


@pytest.mark.parametrize(
    "flags",
    [
        ["-F", f"file={PLAIN}", "-F", f"file={OTHER}"],
        ["-F", "note=x", "-F", f"file={PLAIN};encoder=binary", "-F", f"file={OTHER};encoder=8bit"],
    ],
    ids=str,
)
def test_e2b_stores_the_files_of_a_form(e2b_upload, flags):
    assert e2b_upload(*flags) == (200, {"plain": CONTENT, "other": b"other"})


@pytest.mark.parametrize(
    "flags",
    [
        ["-F", f"file={PLAIN};encoder=base64"],
        ["-F", f"file={PLAIN};encoder=quoted-printable"],
        ["-F", f"file={PLAIN}", "-F", f"file2={OTHER}"],
        ["-F", f"file={PLAIN}", "-H", "Content-Range: bytes 10-19/20"],
    ],
    ids=str,
)
def test_e2b_refuses_a_form_that_it_would_store_wrong(e2b_upload, flags):
    assert e2b_upload(*flags) == (400, {})


def test_e2b_refuses_files_that_are_nested_in_one_part(e2b_upload):
    status, stored = e2b_upload("-F", f"file={PLAIN},{OTHER[1:]}")
    assert status == 400
    assert stored.items() <= {"plain": CONTENT}.items()
