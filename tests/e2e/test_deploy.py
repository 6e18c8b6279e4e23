"""The files of deploy/ for replicas on a database. `./run deploy-lint` checks their syntax."""

import contextlib
import re
import socket
import subprocess

import pytest
import yaml
from support.client import Client, wait_for
from support.fleet import HAPROXY
from support.running import PATIENT
from support.shared import ROOT

DEPLOY = ROOT / "deploy"
KEY = "a key for all three replicas"


def read_yaml(name):
    return yaml.safe_load((DEPLOY / name).read_text())


COMPOSED = read_yaml("compose.yaml")["services"]
POD = read_yaml("kubernetes/deployment.yaml")["spec"]["template"]["spec"]
CONTAINER = POD["containers"][0]


@contextlib.contextmanager
def shipped_balancer(replicas):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        env = {f"REPLICA_{each.name.upper()}": f"127.0.0.1:{each.port}" for each in replicas}
        env["LISTEN"] = f"fd@{listener.fileno()}"
        assert env.keys() <= COMPOSED["balancer"]["environment"].keys()
        command = [HAPROXY, "-db", "-f", DEPLOY / "haproxy-round-robin.cfg"]
        with subprocess.Popen(command, env=env, pass_fds=[listener.fileno()]) as balancer:
            try:
                yield Client(f"http://127.0.0.1:{listener.getsockname()[1]}", KEY)
            finally:
                balancer.kill()


@pytest.fixture(scope="module")
def fleet(start_module_fleet):
    """As in the Compose file, the database's password is not in its URL."""
    fleet = start_module_fleet(env={"CORDON_API_KEY": KEY}, start=False)
    password = re.search(r":(\w+)@", fleet.database.url)
    for replica in fleet.replicas:
        url = fleet.database.url.replace(password[0], "@")
        replica.env |= {"CORDON_DATABASE_URL": url, "PGPASSWORD": password[1]}
    return fleet.start()


def test_the_autoscaler_and_the_alerts_name_metrics_that_exist(fleet):
    fleet.client.analyze("pass")
    served = fleet.client.get("/metrics").text
    for name in ("kubernetes/autoscaler.yaml", "prometheus/adapter.yml", "prometheus/alerts.yml"):
        metrics = re.findall(r"\bcordon_\w+", (DEPLOY / name).read_text())
        assert metrics
        for metric in metrics:
            assert f"# TYPE {metric.removesuffix('_count')} " in served, (name, metric)


def test_every_variable_is_one_that_the_service_reads():
    names = {each["name"] for each in CONTAINER["env"]}
    names |= {name for service in COMPOSED.values() for name in service["environment"]}
    documented = re.findall(r"`(CORDON_\w+)`", (ROOT / "docs/configuration.md").read_text())
    assert {name for name in names if name.startswith("CORDON_")} <= set(documented)


def test_the_default_profile_is_one_host_and_no_secret_has_a_default():
    assert [name for name, service in COMPOSED.items() if "profiles" not in service] == ["cordon"]
    text = (DEPLOY / "compose.yaml").read_text()
    assert set(re.findall(r"\$\{(\w+):\?", text)) == {"CORDON_API_KEY"}
    assert set(re.findall(r"\$\{\w+:-(.*?)}", text)) == {""}


def test_each_composed_replica_is_confined_alike_and_advertises_where_it_is():
    for node in "abc":
        replica, address = COMPOSED[f"replica-{node}"], f"replica-{node}:8787"
        assert replica["environment"]["CORDON_NODE"] == node
        assert replica["environment"]["CORDON_ADVERTISE"] == f"http://{address}"
        assert COMPOSED["balancer"]["environment"][f"REPLICA_{node.upper()}"] == address
        assert (replica["volumes"], replica["ports"]) == ([f"replica-{node}:/var/lib/cordon"], [])
        for setting in ("security_opt", "cap_drop", "read_only"):
            assert replica[setting] == COMPOSED["cordon"][setting]


def test_a_pod_outlasts_its_drain_and_an_absent_database():
    env = {each["name"]: each.get("value") for each in CONTAINER["env"]}
    wait = CONTAINER["lifecycle"]["preStop"]["sleep"]["seconds"]
    assert wait + int(env["CORDON_DRAIN_MS"]) / 1000 < POD["terminationGracePeriodSeconds"]
    assert "httpGet" not in CONTAINER["livenessProbe"] | CONTAINER["startupProbe"]


def test_the_shipped_balancer_takes_turns_and_passes_over_a_stopped_replica(fleet):
    def nodes_of_runs():
        jobs = [client.execute("echo hi", language="bash", limits=PATIENT) for _ in range(6)]
        assert [client.job(job["id"])["stdout"] for job in jobs] == ["hi\n"] * 6
        return {job["node"] for job in jobs}

    with shipped_balancer(fleet.replicas) as client:
        seen = set()
        wait_for(lambda: seen.update(nodes_of_runs()) or seen == set("abc"), "all to take a turn")
        fleet["b"].stop()
        assert "b" not in nodes_of_runs()
