"""Files into and out of a run. The service reads them as root, or as the programs' own user."""

import base64

import pytest
from support import host
from support.jobs import COLD
from support.running import UNJUDGED, output_of, run, warnings_of


@pytest.fixture(scope="module", params=host.IDENTITIES[:2])
def service(request, start_module_service):
    with host.running_as(request.param) as identity:
        return start_module_service(*COLD, *UNJUDGED, **identity)


@pytest.fixture
def client(service):
    return service.client


def shell(client, script, **fields):
    job = run(client, script, language="bash", **fields)
    assert job["status"] == "succeeded", job
    return job


def contents(job):
    return {file["path"]: file.get("content") for file in job["files"]}


def text_file(path, content):
    return {"path": path, "content": content}


def test_input_files_arrive_and_belong_to_the_program(client):
    binary = {"path": "a/b/c.bin", "content": "AP8K", "encoding": "base64"}
    files = [binary, text_file("żółw 1.txt", "é\r\n"), text_file("tool", "#!/bin/sh\necho ran")]
    script = "od -An -tx1 a/b/c.bin 'żółw 1.txt'; ./tool; stat -c %U a a/b/c.bin; rm -r a"
    job = shell(client, script, files=files)
    assert job["stdout"] == " 00 ff 0a c3 a9 0d 0a\nran\nuser\nuser\n"


def test_only_new_and_changed_files_come_back_sorted(client):
    script = """
        mkdir -p z/y __pycache__ empty; echo 1 > z/y/new; : > Blank; echo 2 > __pycache__/x.pyc
        echo -n new > changed; echo -n old > rewritten; rm removed; mv moved .moved
        echo 3 > /tmp/elsewhere
    """
    files = [
        text_file(name, "old") for name in ("kept", "changed", "rewritten", "removed", "moved")
    ]
    job = shell(client, script, files=files)
    expected = {".moved": "old", "Blank": "", "changed": "new", "z/y/new": "1\n"}
    assert list(contents(job).items()) == list(expected.items())
    assert job["warnings"] == []


def test_binary_files_are_base64_and_large_ones_are_fetched(client):
    job = shell(client, r"printf '\xff\0' > a.bin; seq 20000 > b.txt", inline_bytes=100)
    small, large = job["files"]
    assert (small["encoding"], base64.b64decode(small["content"])) == ("base64", b"\xff\0")
    assert "content" not in large
    fetched = client.get(f"/jobs/{job['id']}/files/b.txt").expect(200)
    assert (fetched.split(), len(fetched)) == ([b"%d" % n for n in range(1, 20001)], large["size"])


def test_links_fifos_and_sockets_are_never_followed_or_opened(service, client):
    decoy = service.directory / "decoy"
    decoy.write_text("secret")
    script = """
        ln -s "$1" file-link; ln -s "$(dirname "$1")" directory-link; ln -s . loop
        ln -s real inner-link; mkfifo fifo; echo -n data > real; ln real hard
        python3 -c 'import socket; socket.socket(socket.AF_UNIX).bind("socket")'
        rm input; ln -s "$1" input
    """
    job = shell(client, script, args=[str(decoy)], files=[text_file("input", "x")])
    assert contents(job) == {"hard": "data", "real": "data"}


@pytest.mark.parametrize(
    "change", ["0 out/file", "0 out", "644 out", "111 out", "0 /workspace", "644 /workspace"]
)
def test_files_come_back_whatever_their_modes(client, change):
    job = shell(client, f"mkdir out; echo -n data > out/file; chmod {change}")
    assert (contents(job), job["warnings"]) == ({"out/file": "data"}, [])


@pytest.mark.parametrize(
    ("script", "limits"),
    [
        ("truncate -s 20M sparse", {"disk_mb": 1}),
        ("truncate -s 100M sparse", {"disk_mb": 1024, "memory_mb": 16}),
        ("head -c 3M /dev/zero > a; for n in {1..50}; do ln a link$n; done", {"disk_mb": 4}),
        (r"echo 1 > $'\xff'", {}),
        ('deep=$(printf "d/%.0s" {1..100}); mkdir -p $deep; echo 1 > $deep/file', {}),
    ],
    ids=["sparse", "sparse past memory", "hard links", "not UTF-8", "deep"],
)
def test_what_cannot_come_back_is_warned_of(client, script, limits):
    job = shell(client, f"echo -n kept > small; {script}", limits=limits, inline_bytes=10)
    assert warnings_of(job) == ["files_omitted"]
    assert "small" in contents(job)
    assert sum(file["size"] for file in job["files"]) < 17 << 20


def test_a_small_sparse_file_comes_back_whole(client):
    job = shell(client, "truncate -s 5000 sparse; echo -n end >> sparse")
    (file,) = job["files"]
    assert client.get(f"/jobs/{job['id']}/files/sparse").expect(200) == bytes(5000) + b"end"
    assert file["size"] == 5003


def test_files_come_back_after_a_crash(client):
    job = run(client, "echo -n data > out; kill -9 $$", language="bash")
    assert (job["signal"], contents(job)) == ("SIGKILL", {"out": "data"})


def test_a_full_disk_is_explained(client):
    job = run(client, "head -c 700K /dev/zero | tee a > /tmp/b", {"disk_mb": 1}, language="bash")
    assert (job["status"], warnings_of(job)) == ("failed", ["disk_full"])


@pytest.mark.parametrize(("count", "size"), [(1, 2 << 20), (256, 4096), (300, 1), (1, 1 << 20)])
def test_input_that_does_not_fit_is_the_requests_fault(client, count, size):
    files = [text_file(f"file{n}", "x" * size) for n in range(count)]
    answer = client.post("/execute", {"code": "pass", "files": files, "limits": {"disk_mb": 1}})
    assert "limits.disk_mb" in answer.expect(400)["detail"]


def test_disk_mb_can_be_raised(client):
    code = "print(open('/tmp/big', 'wb').write(bytes(70 << 20)))"
    assert output_of(client, code, limits={"disk_mb": 80}) == f"{70 << 20}\n"
