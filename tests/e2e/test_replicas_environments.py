"""Environments on replicas that share a database. The tests are one story, in order."""

import contextlib
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.client import wait_for
from support.jobs import cancel, start_sleeper
from support.packages import Index, await_build, pip_variables, start_build, wheel
from support.running import PATIENT
from support.sessions import Session

VERSION = "import helper; print(helper.VERSION)"


@pytest.fixture(scope="module")
def index():
    with Index(wheel("demo", requires=["helper"]), wheel("helper", "1.0")) as index:
        yield index


@pytest.fixture(scope="module")
def fleet(start_module_fleet, index):
    env = pip_variables(PIP_INDEX_URL=index.url, PIP_TIMEOUT="600")
    return start_module_fleet("--workers", "1", size=2, env=env)


def version_on(replica):
    return replica.client.execute(VERSION, environment="demo", limits=PATIENT)["stdout"]


def statuses(environment):
    return {node["name"]: node["status"] for node in environment["nodes"]}


def copies_on(replica):
    return list((replica.data_dir / "environment-copies").iterdir())


def test_two_puts_at_once_make_one_build_that_outlives_its_builder(fleet, index):
    gate = index.hold("demo")
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda client: start_build(client, "demo", "demo"), fleet.clients))
    wait_for(lambda: index.times_asked("demo"), "a replica to begin")
    for client in fleet.clients:
        client.post("/execute", {"code": VERSION, "environment": "demo"}).expect(409)
    assert index.times_asked("demo") == 1

    builder = fleet[
        fleet.database.value("SELECT nodes.name FROM environments JOIN nodes ON lease = builder")
    ]
    builder.kill()
    builder.start()
    gate.set()
    for client in fleet.clients:
        environment = await_build(client, "demo")
        assert (environment["status"], statuses(environment)) == (
            "ready",
            {"a": "ready", "b": "ready"},
        )
        assert environment["installed"] == {"demo": "1.0", "helper": "1.0"}
        assert "Successfully installed" in environment["log"]
    assert [version_on(replica) for replica in fleet.replicas] == ["1.0\n"] * 2


def test_a_replica_keeps_its_copy_or_builds_the_same_versions_again(fleet, index):
    index.files.update([wheel("helper", "2.0")])
    asked = index.times_asked("demo")
    created = Session(fleet["a"].client, environment="demo").created
    for replica in fleet.replicas:
        replica.stop()
    shutil.rmtree(fleet["b"].data_dir)
    gate = index.hold("demo")
    late = fleet["b"].start().client
    queued = late.submit(VERSION, environment="demo", limits=PATIENT)["id"]

    # Neither that job nor a run that waits for the build holds up others. These keys hash alike.
    body = {"code": VERSION, "environment": "demo", "limits": PATIENT}
    waiting = late.send("POST", "/execute", body, headers={"Idempotency-Key": "Aa"})
    assert late.finished(late.submit("pass")["id"])["status"] == "succeeded"
    late.post("/execute", {"code": "pass"}, headers={"Idempotency-Key": "BB"}).expect(200)
    assert late.job(queued)["status"] == "queued"

    fleet["a"].start()
    job = late.finished(queued)
    assert (job["stdout"], job["node"]) == ("1.0\n", "a")
    with Session(late, created) as session, ThreadPoolExecutor() as pool:
        call = pool.submit(session.bash, f"python3 -c '{VERSION}'", limits=PATIENT)
        claims = "SELECT count(lease) FROM sessions"
        wait_for(lambda: fleet.database.value(claims) == "1", "the resume to wait for the build")
        gate.set()
        assert (call.result()["stdout"], call.result()["node"]) == ("1.0\n", "b")
    with contextlib.closing(waiting):
        assert json.load(waiting.getresponse())["stdout"] == "1.0\n"
    assert version_on(fleet["a"]) == "1.0\n"
    assert index.times_asked("demo") == asked + 1


def test_a_replacement_is_used_once_every_replica_has_it(fleet, index):
    index.files.update([wheel("extra")])
    gate = index.hold("extra")
    start_build(fleet["a"].client, "demo", "demo", "extra")
    assert [version_on(replica) for replica in fleet.replicas] == ["1.0\n"] * 2
    gate.set()
    assert await_build(fleet["b"].client, "demo")["installed"]["helper"] == "2.0"
    assert [version_on(replica) for replica in fleet.replicas] == ["2.0\n"] * 2
    wait_for(lambda: all(len(copies_on(each)) == 1 for each in fleet.replicas), "old files to go")
    hint = fleet.client.execute("import helper", limits=PATIENT)["error"]["hint"]
    assert '"environment": "demo"' in hint


def test_a_replica_that_cannot_build_it_says_so_and_leaves_its_jobs_to_others(fleet):
    late = fleet.add()
    late.env |= {"PIP_NO_INDEX": "1"}
    late.start()
    refusal = late.client.post("/execute", {"code": VERSION, "environment": "demo"}).expect(503)
    assert "failed on replica c" in refusal["detail"]
    assert late.client.metrics()["cordon_environment_copies_failed"] == 1

    def reported():
        environment = fleet["a"].client.get("/environments/demo").expect(200)
        return statuses(environment)["c"] == "failed" and environment

    environment = wait_for(reported, "the failure to be stored")
    assert environment["status"] == "ready"
    assert "No matching distribution" in environment["nodes"][-1]["log"]
    job = late.client.finished(
        late.client.submit(VERSION, environment="demo", limits=PATIENT)["id"]
    )
    assert (job["stdout"], job["node"] != "c") == ("2.0\n", True)
    with Session(fleet["a"].client, environment="demo") as session:
        session.pause()
        job = Session(late.client, session.created).bash(f"python3 -c '{VERSION}'", limits=PATIENT)
        assert (job["stdout"], job["node"] != "c") == ("2.0\n", True)
    late.stop()


def test_a_deletion_reaches_every_replica(fleet):
    sleepers = [start_sleeper(fleet.client) for _ in fleet.live]
    queued = fleet.client.submit(VERSION, environment="demo")["id"]
    fleet["a"].client.delete("/environments/demo").expect(204)
    for job_id in sleepers:
        cancel(fleet.client, job_id)
    job = fleet.client.finished(queued)
    assert (job["status"], job["started_at"]) == ("interrupted", None)
    assert 'no environment named "demo"' in job["error"]["message"]
    for replica in fleet.live:
        replica.client.post("/execute", {"code": VERSION, "environment": "demo"}).expect(400)
        replica.client.delete("/environments/demo").expect(404)
        assert replica.client.items("/environments") == []
    wait_for(lambda: not any(map(copies_on, fleet.live)), "the files to go")
