"""A data directory that any release wrote opens whole in this one."""

import pytest
from support.formats import (
    FORMATS,
    KEEP_EVERYTHING,
    current_archive,
    is_within,
    migration_digests,
    reading_of,
    unpack,
)
from support.jobs import COLD, query
from support.sessions import Session


@pytest.fixture(scope="module", params=sorted(FORMATS.glob("*.tar.gz")), ids=lambda path: path.name)
def opened(request, start_module_service):
    """A service on a stored directory, its record, and a client for each of its keys."""
    service = start_module_service(*COLD, *KEEP_EVERYTHING, start=False)
    record = unpack(request.param, service)
    service.start()
    clients = {name: service.client.with_key(key) for name, key in record["keys"].items()}
    return service, record, clients


def test_the_current_format_is_stored():
    assert current_archive().exists(), "make it with ./run store-format"


def test_no_migration_that_it_went_through_has_been_edited(opened):
    _, record, _ = opened
    assert record["migrations"].items() <= migration_digests().items()


def test_every_job_file_and_analysis_reads_as_it_did(opened):
    service, record, clients = opened
    for stored in record["readings"]:
        answered = reading_of(clients[stored["key"]].get(stored["path"]))
        assert answered["status"] == stored["status"], stored["path"]
        assert stored["status"] != 200 or is_within(stored["body"], answered["body"]), stored[
            "path"
        ]
    assert query(service, "PRAGMA integrity_check") == [("ok",)]


def test_a_listed_job_has_the_same_usage_as_the_job_itself(opened):
    _, _, clients = opened
    jobs = clients["owner"].items("/jobs", status="succeeded")
    assert jobs
    for job in jobs:
        assert job["usage"] == clients["owner"].job(job["id"])["usage"]


def test_its_jobs_have_owners_and_are_counted_and_found(opened):
    _, _, clients = opened
    admin, client = clients["admin"], clients["owner"]
    name = client.get("/limits").json["owner"]
    jobs = client.items("/jobs", status="succeeded,failed,blocked")
    assert {job["owner"] for job in jobs} == {name}
    oldest = jobs[-1]
    assert client.job(oldest["id"])["owner"] == name
    assert admin.items("/jobs", short_id=oldest["id"][-8:])[0]["id"] == oldest["id"]
    assert {session["owner"] for session in client.items("/sessions")} == {name}

    span = {"since": oldest["created_at"], "until": jobs[-2]["created_at"], "owner": name}
    counted = admin.get("/stats", params=span).expect(200)
    assert counted["by_status"] == {oldest["status"]: 1}
    assert counted["by_action"] == {oldest["analysis"]["action"]: 1}
    assert counted["p50_ms"] == oldest["usage"]["wall_ms"]


def test_its_keys_hold(opened):
    service, _, clients = opened
    statuses = {name: client.get("/limits").status for name, client in clients.items()}
    assert statuses == {"admin": 200, "owner": 200, "other": 200, "revoked": 401}
    assert service.client.get("/limits").status == 401


def test_an_idempotency_key_finds_its_job(opened):
    _, record, clients = opened
    first = record["repeated"]
    again = clients["owner"].post("/execute", first["json"], headers=first["headers"])
    assert again.expect(200)["id"] == first["id"]


def test_unfinished_work_is_taken_up(opened):
    _, record, clients = opened
    client, unfinished = clients["owner"], record["unfinished"]
    assert client.job(unfinished["running"])["status"] == "interrupted"
    assert [client.finished(job)["stdout"] for job in unfinished["queued"]] == ["waited\n"] * 2
    assert client.get(f"/sessions/{unfinished['session']}").expect(200)["status"] == "ended"


def test_its_environment_works_or_asks_to_be_built_for_this_python(opened):
    _, record, clients = opened
    client = clients["owner"]
    environment = client.get("/environments/stored").expect(200)
    assert environment["packages"] == ["stored-package"]
    version = client.items("/languages")[0]["version"]
    if version.split(".")[:2] == record["python"].split(".")[:2]:
        code = "import stored_package; print(stored_package.VERSION)"
        assert client.execute(code, environment="stored")["stdout"] == "1.0\n"
    else:
        assert (environment["status"], environment["usable"]) == ("failed", False)


def test_its_sessions_snapshots_secrets_and_callbacks_last(opened):
    service, record, clients = opened
    if "lasting" not in record:
        pytest.skip("this format had none of them")
    client, lasting = clients["owner"], record["lasting"]
    paused = Session(client, {"id": lasting["paused"]})
    for session, rows in (
        (paused, "[1, 2, 3]"),
        (Session(client, snapshot=lasting["snapshot"]), "[1, 2]"),
    ):
        with session:
            assert session.value("rows") == rows
            assert session.sh("echo $greeting; cat kept.txt") == "hello\né"
    hosts = client.get("/secrets/STORED").expect(200)["hosts"]
    assert hosts == ["stored.example.test"]
    assert hosts[0] in service.command("keys", "list").stdout
    assert client.get(f"/jobs/{lasting['callback']}/callback").expect(200)["status"] == "pending"
