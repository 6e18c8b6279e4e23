"""Whatever a key has opened ends when `cordon keys` revokes or rotates that key."""

import contextlib
import http.client
import json
import socket
import subprocess
import time
import uuid

import pytest
from support.client import wait_for
from support.formats import FORMATS, KEEP_EVERYTHING
from support.mcp_wire import stateless_headers, tool_call
from support.running import UNJUDGED

ADMIN_KEY = "sixteen letters!"
SLEEP = {"code": "sleep 100", "language": "bash", "limits": {"timeout_ms": 100_000}}
WRITE = {"code": "echo x > out", "language": "bash"}
READ_ROUTES = ("", "/request", "/events", "/files/out")
LARGE = 16 << 20  # This is more than the sockets' buffers hold.


@pytest.fixture(scope="module")
def keyed(start_module_service):
    flags = ("--start", "cold", "--workers", "16", "--max-limit", f"output_bytes={LARGE}")
    return start_module_service(*flags, *UNJUDGED, env={"CORDON_API_KEY": ADMIN_KEY})


def new_owner(service, *flags):
    name = uuid.uuid4().hex
    return name, service.client.with_key(service.create_key(name, *flags))


def end_key(service, verb, name, client):
    assert service.command("keys", verb, name).returncode == 0
    wait_for(lambda: client.get("/limits").status == 401, "the key to end")


def token_statuses(service, job):
    anonymous, token = service.client.with_key(None), {"token": job["read_token"]}
    paths = (f"/jobs/{job['id']}{route}" for route in READ_ROUTES)
    return {anonymous.get(path, params=token).status for path in paths}


@pytest.mark.parametrize("verb", ["revoke", "rotate"])
def test_a_read_token_ends_with_its_key(keyed, verb):
    name, client = new_owner(keyed)
    job = client.execute(**WRITE)
    assert token_statuses(keyed, job) == {200}
    end_key(keyed, verb, name, client)
    assert token_statuses(keyed, job) == {401}


def test_the_owners_next_key_is_shown_a_token_of_its_own(keyed):
    name, old = new_owner(keyed)
    repeated = {"json": WRITE, "headers": {"Idempotency-Key": "once"}}
    first = old.post("/execute", **repeated).expect(200)
    new = old.with_key(keyed.rotate_key(name))

    job = new.job(first["id"])
    views = [
        *new.items("/jobs"),
        new.post("/execute", **repeated).expect(200),
        new.post(f"/jobs/{job['id']}/cancel").expect(200),
        list(new.events(job["id"]))[-1].data,
        new.with_key(None).job(job["id"], token=job["read_token"]),
    ]
    assert {view["read_token"] for view in views} == {job["read_token"]}
    assert (token_statuses(keyed, first), token_statuses(keyed, job)) == ({401}, {200})

    later = new.execute(**WRITE)
    assert token_statuses(keyed, later) == {200}
    assert token_statuses(keyed, later | {"read_token": job["read_token"]}) == {401}
    end_key(keyed, "rotate", name, new)
    assert token_statuses(keyed, job) == token_statuses(keyed, later) == {401}


def test_an_admins_token_and_the_owners_end_separately(keyed):
    (owner_name, owner), (admin_name, admin) = new_owner(keyed), new_owner(keyed, "--role=admin")
    job = owner.execute(**WRITE)
    admins_view = admin.job(job["id"])
    end_key(keyed, "revoke", admin_name, admin)
    assert (token_statuses(keyed, admins_view), token_statuses(keyed, job)) == ({401}, {200})
    end_key(keyed, "revoke", owner_name, owner)
    assert token_statuses(keyed, keyed.client.job(job["id"])) == {200}


def test_a_token_lasts_through_a_restart_until_the_variable_changes(start_service):
    service = start_service("--start", "cold", *UNJUDGED, env={"CORDON_API_KEY": ADMIN_KEY})
    job = service.client.execute(**WRITE)
    assert token_statuses(service.restart(), job) == {200}
    service.env["CORDON_API_KEY"] = "sixteen other letters"
    assert token_statuses(service.restart(), job) == {401}


def test_a_token_that_format_5_gave_out_works_until_its_key_is_rotated(start_service):
    service = start_service(
        "--start", "cold", *KEEP_EVERYTHING, start=False, env={"CORDON_DATABASE_URL": None}
    )
    (path,) = FORMATS.glob("*5.tar.gz")
    with path.open("rb") as archive:
        owner = {"user": service.user, "group": service.user} if service.user else {}
        subprocess.run(["tar", "-xz"], stdin=archive, cwd=service.directory, check=True, **owner)
    record = json.loads((service.directory / "record.json").read_text())
    job = next(each["body"] for each in record["readings"] if "read_token" in each["body"])
    anonymous, token = service.start().client, {"token": job["read_token"]}
    assert anonymous.get(f"/jobs/{job['id']}", params=token).status == 200
    service.rotate_key("owner")
    assert anonymous.get(f"/jobs/{job['id']}", params=token).status == 401


def send(resources, client, method, path, json=None, **options):
    """Leaves a request open. Reading it fails if it is silent for longer than any heartbeat."""
    connection = resources.enter_context(
        contextlib.closing(client.send(method, path, json, **options))
    )
    connection.sock.settimeout(30)
    return connection


def running(service, count):
    def jobs():
        return service.client.items("/jobs", status="running")

    wait_for(lambda: len(jobs()) == count, f"{count} jobs to run", timeout=30)
    return jobs()


def assert_is_cut(response):
    """A heartbeat would keep a plain read() going for as long as the program sleeps."""
    deadline = time.monotonic() + 30
    with pytest.raises((http.client.IncompleteRead, ConnectionError)):
        while response.read(1) and time.monotonic() < deadline:
            pass


@pytest.mark.parametrize("verb", ["revoke", "rotate"])
def test_waits_are_refused_and_their_jobs_cancelled(keyed, verb):
    name, client = new_owner(keyed)
    session = client.post("/sessions", {}).expect(201)["id"]
    job = client.submit(**SLEEP)
    arguments = {"code": "sleep 100", "language": "bash", "limits": SLEEP["limits"]}
    stateless = tool_call("run_code", arguments, stateless=True)
    with contextlib.ExitStack() as resources:
        waits = [
            send(resources, *request, **options)
            for *request, options in [
                (client, "GET", f"/jobs/{job['id']}?wait_ms=60000", {}),
                (
                    client.with_key(None),
                    "GET",
                    f"/jobs/{job['id']}?wait_ms=60000&token={job['read_token']}",
                    {},
                ),
                (client, "POST", "/execute", SLEEP, {}),
                (client, "POST", f"/sessions/{session}/execute", SLEEP, {}),
                (client, "POST", "/batch", {"jobs": [SLEEP]}, {}),
                (client, "POST", "/mcp", tool_call("run_code", arguments), {}),
                (client, "POST", "/mcp", stateless, {"headers": stateless_headers(stateless)}),
            ]
        ]
        running(keyed, 6)
        end_key(keyed, verb, name, client)
        assert [wait.getresponse().status for wait in waits] == [401] * len(waits)
    # An asynchronous job waits for nobody, and its owner may come back for it.
    assert [each["id"] for each in running(keyed, 1)] == [job["id"]]
    keyed.client.post(f"/jobs/{job['id']}/cancel").expect(200)


def test_event_and_batch_streams_end_and_other_keys_go_on(keyed):
    name, client = new_owner(keyed)
    job = client.submit(**SLEEP)
    events = f"/jobs/{job['id']}/events"
    with contextlib.ExitStack() as resources:
        by_key, by_token, admins, batch = (
            send(resources, *request).getresponse()
            for request in [
                (client, "GET", events),
                (client.with_key(None), "GET", f"{events}?token={job['read_token']}"),
                (keyed.client, "GET", events),
                (client, "POST", "/batch", {"jobs": [WRITE, SLEEP]}),
            ]
        )
        end_key(keyed, "revoke", name, client)
        keyed.client.post(f"/jobs/{job['id']}/cancel").expect(200)
        ends = [b"event: done" in stream.read() for stream in (by_key, by_token, admins)]
        assert ends == [False, False, True]
        assert_is_cut(batch)
    running(keyed, 0)


def test_e2b_streams_end(keyed):
    name, client = new_owner(keyed)
    sandbox = client.post("/e2b/sandboxes", {}).expect(201)
    headers = {"E2b-Sandbox-Id": sandbox["sandboxID"], "X-Access-Token": sandbox["envdAccessToken"]}
    start = json.dumps({"process": {"cmd": "/bin/sleep", "args": ["100"]}}).encode()
    with contextlib.ExitStack() as resources:
        streams = [
            send(resources, client.with_key(None), "POST", path, body=body, headers=headers | more)
            for path, body, more in [
                ("/e2b/execute", b'{"code": "sleep 100", "language": "bash"}', {}),
                (
                    "/e2b/process.Process/Start",
                    len(start).to_bytes(5, "big") + start,
                    {"Content-Type": "application/connect+json"},
                ),
            ]
        ]
        responses = [stream.getresponse() for stream in streams]
        running(keyed, 2)
        end_key(keyed, "rotate", name, client)
        for response in responses:
            assert_is_cut(response)
    keyed.client.delete(f"/sessions/{sandbox['sandboxID']}").expect(200)


def test_downloads_are_cut_and_uploads_are_not_stored(keyed):
    name, client = new_owner(keyed)
    files = f"/sessions/{client.post('/sessions', {}).expect(201)['id']}/files"
    client.put(f"{files}/large", body=bytes(LARGE)).expect(200)
    code = f"head -c {LARGE} /dev/zero | tr '\\0' x | tee large"
    job = client.execute(code, language="bash", limits={"output_bytes": LARGE, "timeout_ms": 60000})
    with contextlib.ExitStack() as resources:
        downloads = []
        for path in f"{files}/large", f"/jobs/{job['id']}/files/large", f"/jobs/{job['id']}":
            connection = send(resources, client, "GET", path)
            connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 18)
            downloads.append(connection.getresponse())
        assert {download.status for download in downloads} == {200}
        upload = send(
            resources, client, "PUT", f"{files}/late", body=b"1", headers={"Content-Length": "2"}
        )

        end_key(keyed, "revoke", name, client)
        upload.send(b"2")
        assert upload.getresponse().status == 401
        for download in downloads:
            with pytest.raises((http.client.IncompleteRead, ConnectionError)):
                download.read()
    assert [file["path"] for file in keyed.client.items(files)] == ["large"]
