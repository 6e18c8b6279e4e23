"""The Compose file's `replicas` profile, by the commands of docs/replicas.md.

The tests are one story, in order: each finds the guest as the last left it.
"""

import json
import urllib.request

import pytest
from booted.guest import PATIENCE_SECONDS, shell, start_sleeper
from support.client import Client, wait_for
from support.running import PATIENT, run
from support.sessions import Session

URL = "http://127.0.0.1:8080"
KEY = "a-key-for-this-guest-alone"
SECRETS = f"CORDON_API_KEY={KEY} CORDON_SEAL_KEY={'5e' * 32} POSTGRES_PASSWORD='p@ss/w%rd'"
COMPOSE = f"{SECRETS} docker compose -f deploy/compose.yaml --profile replicas"
NODES = {"a", "b", "c"}

client = Client(URL, KEY)


def try_request(path, body=None):
    """The answer, or {} for an error. The balancer's own errors would fail the client's checks."""
    request = urllib.request.Request(URL + path, body, {"Authorization": f"Bearer {KEY}"})
    try:
        with urllib.request.urlopen(request, timeout=PATIENCE_SECONDS) as answer:
            return json.load(answer)
    except OSError:
        return {}


def wait_for_all_replicas():
    answered = set()

    def all_have_answered():
        answered.add(try_request("/execute?language=bash", b"echo\n").get("node"))
        return answered >= NODES

    wait_for(all_have_answered, "each replica to answer", PATIENCE_SECONDS)


def ended_job(job_id):
    path = f"/jobs/{job_id}?wait_ms=10000"
    wait_for(lambda: try_request(path).get("finished_at"), "the job to end", PATIENCE_SECONDS)
    return wait_for(lambda: try_request(path), "the job", PATIENCE_SECONDS)


@pytest.fixture(scope="module", autouse=True)
def profile():
    shell("docker image inspect deploy-cordon || docker load -i /image.tar")
    for image in "postgres", "haproxy":
        shell(f"docker load -i /{image}.tar")
    for node in NODES:
        shell(f"docker tag deploy-cordon deploy-replica-{node}")
    shell(f"{COMPOSE} down && {COMPOSE} up --detach --no-build balancer")
    wait_for_all_replicas()


@pytest.fixture(autouse=True)
def show_the_log_of_a_failure():
    yield
    print(shell(f"{COMPOSE} logs --tail 20", check=False))


def test_a_key_made_on_one_replica_works_on_all():
    command = f"{COMPOSE} exec -T replica-a cordon keys create bob 2>/dev/null"
    bob = client.with_key(shell(command).strip())
    jobs = [run(bob, "echo 42", language="bash") for _ in range(6)]
    assert {job["stdout"] for job in jobs} == {"42\n"}
    assert len({job["node"] for job in jobs}) > 1


def test_a_session_moves_when_its_container_is_replaced():
    with Session(client, limits=PATIENT) as session:
        session.run("x = 42")
        first = session.view()["node"]
        shell(f"{COMPOSE} stop replica-{first}")
        assert [session.output("print(x)") for _ in range(4)] == ["42\n"] * 4
        assert session.view()["node"] != first
    shell(f"{COMPOSE} up --detach --no-build --force-recreate replica-{first}")
    wait_for_all_replicas()


def test_a_job_outlasts_a_restart_of_the_database():
    job_id = start_sleeper(client, 10)
    shell(f"{COMPOSE} restart database")
    wait_for_all_replicas()
    job = ended_job(job_id)
    assert (job["status"], job["stdout"]) == ("succeeded", "up\ndown\n")


def test_the_job_of_a_killed_container_is_interrupted():
    job_id = start_sleeper(client, 600)
    shell(f"{COMPOSE} kill replica-{client.job(job_id)['node']}")
    assert ended_job(job_id)["status"] == "interrupted"
