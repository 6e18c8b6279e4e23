"""Replicas hold leases, which end with them and outlast an outage of the database."""

import contextlib
import select
import signal
import socket

import pytest
from support.client import wait_for
from support.jobs import COLD, SLEEPER, cancel, start_sleeper
from support.postgres import Postgres, reserve_port
from support.service import SEAL_KEY

POD_NAME = "cordon-" + "sandboxes-of-a-long-release-" * 3 + "7d9f8c6b5-x2x7q.eu_west"


def nodes(client):
    return {node["name"]: node for node in client.items("/nodes")}


def wait_for_node(client, name, **fields):
    def matches():
        answer = client.get("/nodes")
        found = [node for node in answer.json.get("items", []) if node["name"] == name]
        return found and fields.items() <= found[0].items()

    wait_for(matches, f"{name} to have {fields}")


def health(replica):
    return replica.client.get("/health").json["status"]


def test_without_a_database_the_list_has_this_replica(start_service):
    service = start_service(*COLD, "--drain-ms", "0", env={"CORDON_DATABASE_URL": None})
    start_sleeper(service.client)
    [node] = service.client.items("/nodes")
    assert (node["name"], node["status"]) == (socket.gethostname(), "up")
    assert (node["running"], node["sessions"]) == (1, 0)
    assert service.client.metrics()["cordon_lease_held"] == 1
    service.client.with_key(service.create_key("user")).get("/nodes").expect(403)


@pytest.mark.parametrize(
    "url",
    ["127.0.0.1:1", "ftp://a.test", "http://a.test/path", "http://u:p@a.test", "http://0.0.0.0:1"],
)
def test_a_wrong_advertised_url_is_refused(start_service, fleet, url):
    env = {"CORDON_DATABASE_URL": fleet.database.url, "CORDON_SEAL_KEY": SEAL_KEY}
    result = start_service(start=False, env=env).command("serve", "--advertise", url, timeout=60)
    assert (result.returncode, "--advertise" in result.stderr) == (2, True)


def test_a_name_belongs_to_one_live_replica(start_fleet):
    fleet = start_fleet("--lease-ms", "600000", "--node", POD_NAME, size=2, start=False)
    first, second = fleet.replicas
    first.flags += ["--advertise", "HTTPS://Replica.test/"]
    first.start()
    assert first.client.execute("echo", language="bash")["id"].startswith("job_")
    refused = second.command("serve", *second.flags)
    assert f"https://replica.test:443 is already named {POD_NAME}" in refused.stderr

    # From the same directory, the name is taken over without a wait for the lease to expire.
    first.kill()
    first.flags += ["--lease-ms", "500"]
    first.start()
    first.kill()
    second.start()
    assert [node["status"] for node in second.client.items("/nodes")] == ["up"]


def test_a_replica_is_shown_as_it_freezes_rejoins_drains_and_stops(start_fleet):
    fleet = start_fleet(size=2, start=False)
    watcher, subject = fleet.replicas
    subject.flags += ["--lease-ms", "1500", "--drain-ms", "600000"]
    fleet.start()
    wait_for_node(watcher.client, "b", status="up")

    subject.freeze()
    wait_for_node(watcher.client, "b", status="down")
    subject.thaw()
    wait_for_node(watcher.client, "b", status="up")
    fleet.wait_until_healthy()
    assert subject.client.metrics()["cordon_leases_lost_total"] >= 1

    subject.flags += ["--lease-ms", "600000"]
    subject.restart()
    caller = subject.client.send("POST", "/execute", SLEEPER)
    wait_for(lambda: subject.client.metrics()["cordon_jobs_running"])
    subject.process.send_signal(signal.SIGTERM)
    wait_for_node(watcher.client, "b", status="draining", running=1)
    caller.close()
    subject.wait()
    assert nodes(watcher.client)["b"]["status"] == "down"

    fleet.database.sql("UPDATE nodes SET seen_at = seen_at - 25 * 3600e6 WHERE name = 'b'")
    assert list(nodes(watcher.client)) == ["a"]


def test_an_outage_of_the_database_expires_nobody(postgres, start_fleet):
    fleet = start_fleet("--lease-ms", "600000", size=2, database=postgres.create_database())
    key = fleet.create_key("alice")
    leases = fleet.database.sql("SELECT lease FROM leases ORDER BY lease")
    for replica in fleet.replicas:
        replica.freeze()
    # The outage seems to last an hour, so the first to be back finds the other long silent.
    fleet.database.sql(
        "UPDATE nodes SET seen_at = seen_at - 3600e6, steady_since = steady_since - 3600e6"
    )
    postgres.stop()
    first = fleet["a"]
    first.thaw()
    wait_for(lambda: health(first) == "database_unreachable")
    first.client.with_key(key).post("/execute", {"code": "pass"}).expect(503)
    assert first.client.get("/limits").status in (401, 503)

    postgres.start()
    wait_for(lambda: health(first) == "ok")
    fleet["b"].thaw()
    fleet.wait_until_healthy()
    assert fleet.database.sql("SELECT lease FROM leases ORDER BY lease") == leases
    for client in fleet.clients:
        client.with_key(key).get("/limits").expect(200)


def test_a_failover_that_loses_commits_ends_the_leases_that_made_them(postgres, start_fleet):
    database = postgres.create_database()
    with reserve_port() as holder:
        port = holder.getsockname()[1]
        url = database.url.replace(f":{postgres.port}/", f":{postgres.port},127.0.0.1:{port}/")
        env = {"CORDON_DATABASE_URL": url}
        fleet = start_fleet("--drain-ms", "0", size=2, database=database, env=env, start=False)
        a, b = fleet["a"].start().client, fleet["b"]
        ended, going_on = (
            start_sleeper(a, code="echo asleep; sleep 600", language="bash") for _ in range(2)
        )
        b.start()
        standby = Postgres(standby_of=postgres, streams=False, port=port)
    with standby:
        cancel(a, ended)
        postgres.kill()
        standby.promote()
        fleet.wait_until_healthy()
        # The standby has both as running, under a lease whose holder has forgotten the first.
        for job_id in ended, going_on:
            assert b.client.finished(job_id)["status"] == "interrupted"
        wait_for(
            lambda: a.metrics()["cordon_leases_lost_total"] == 1 and health(fleet["a"]) == "ok"
        )
        assert a.execute("echo", language="bash")["status"] == "succeeded"
        assert "has lost commits" in fleet["a"].log
        assert b.client.metrics()["cordon_leases_lost_total"] == 0
        fleet.close()


def test_a_replica_without_its_database_stops_honouring_keys(postgres, start_fleet):
    fleet = start_fleet("--lease-ms", "500", size=1, database=postgres.create_database())
    client = fleet["a"].client.with_key(fleet.create_key("alice"))

    def start_waiting():
        """So short a lease can lapse for a moment on a busy machine, and the job be refused."""
        connection = client.send("POST", "/execute", SLEEPER)
        while not select.select([connection.sock], [], [], 0.02)[0]:
            if client.get("/jobs?status=running").json.get("items"):
                return connection
        return connection.close()

    with contextlib.closing(wait_for(start_waiting)) as waiting:
        postgres.stop()
        assert waiting.getresponse().status == 503
    wait_for(lambda: client.get("/limits").status == 503)
    postgres.start()
    wait_for(lambda: client.get("/limits").status == 200)

    fleet.database.sql("DELETE FROM keys")
    wait_for(lambda: client.get("/limits").status == 401)
    client.with_key(None).get("/limits").expect(401)
