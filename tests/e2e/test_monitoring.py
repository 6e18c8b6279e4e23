"""/health, /limits, /metrics and the log."""

import json
import re
import subprocess

import pytest
from support.client import wait_for
from support.shared import ROOT


@pytest.fixture(scope="module")
def own(start_module_service):
    limits = ("--default-limit", "timeout_ms=5000", "--max-limit", "processes=100")
    return start_module_service("--start", "cold", "--analysis", "rules", *limits)


def test_health_tells_the_protections(client):
    health = client.get("/health").expect(200)
    assert (health["status"], health["llm"]) == ("ok", "disabled")
    assert health["isolation"]["namespaces"] and health["isolation"]["seccomp"]
    assert health["templates"]["ready"] >= 1


def test_limits_are_those_that_apply(own):
    limits = own.client.get("/limits").expect(200)
    assert (limits["defaults"]["timeout_ms"], limits["ceilings"]["processes"]) == (5000, 100)
    assert (limits["analysis"], limits["owner"]) == ("rules", None)
    assert own.client.execute("pass")["limits"] == limits["defaults"]


def test_metrics_pass_promtool(client):
    client.execute("print(1)")
    text = client.get("/metrics").expect(200)
    result = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True)
    assert result.returncode == 0, result.stderr.decode()


def test_every_metric_is_documented(client):
    served = set(re.findall(r"^# TYPE (\w+)", client.get("/metrics").text, re.MULTILINE))
    page = (ROOT / "docs/monitoring.md").read_text()
    assert served == set(re.findall(r"^\| `(cordon_\w+)`", page, re.MULTILINE))


def test_requests_are_counted(own):
    names = (
        'cordon_http_requests_total{status="4xx"}',
        'cordon_http_refusals_total{code="not_found"}',
    )
    before = own.client.metrics()
    for _ in range(3):
        own.client.get("/nothing")
    wait_for(lambda: all(own.client.metrics()[name] == before[name] + 3 for name in names))
    assert own.client.metrics()["cordon_http_request_duration_seconds_count"] >= 4


def test_each_request_has_one_line_without_its_contents(own):
    client = own.client
    job = client.execute("print('SECRET'); open('SECRET.txt', 'w')", env={"A": "SECRET"})
    client.get(f"/jobs/{job['id']}/files/SECRET.txt").expect(200)
    client.get("/jobs/SECRET?token=SECRET").expect(401)
    client.get("/SECRET", headers={"Authorization": "Bearer SECRET"}).expect(404)
    client.post("/analyze", body=b"SECRET").expect(400)

    def lines(field, value):
        return [line for line in own.log_entries("request") if line.get(field) == value]

    wait_for(lambda: lines("problem", "invalid_json") and len(lines("id", job["id"])) == 2)
    assert "SECRET" not in own.log
    assert all(json.loads(line)["time"] for line in own.log.split("\n")[:-1])
    [line] = [line for line in lines("id", job["id"]) if line["method"] == "POST"]
    assert (line["route"], line["status"], line["peer"]) == ("/execute", 200, "127.0.0.1")
    assert min(line["duration_ms"], line["bytes_in"], line["bytes_out"]) > 0
