"""The image and the Compose file, by the commands of docs/deployment.md.

The tests are one story, in order: each finds the guest as the last left it.
"""

import json
import re

import pytest
from booted.guest import (
    PATIENCE_SECONDS,
    check_every_language,
    check_memory_is_bound,
    serving,
    shell,
    start_sleeper,
)
from support.client import wait_for
from support.running import output_of

KEY = "a-key-for-this-guest-alone"
COMPOSE = f"CORDON_API_KEY={KEY} docker compose -f deploy/compose.yaml"
CONTAINER = "deploy-cordon-1"


def container():
    return json.loads(shell(f"docker inspect {CONTAINER}"))[0]


def doctor(options):
    return shell(f"docker run --rm --network none {options} deploy-cordon doctor", check=False)


def options_named_in(text):
    return " ".join(re.findall(r"--security-opt [\w=-]+", text))


@pytest.fixture(scope="module", autouse=True)
def image():
    print(shell("docker --version && docker load -i /image.tar"))


@pytest.fixture(autouse=True)
def show_the_log_of_a_failure():
    yield
    print(shell(f"docker logs --tail 30 {CONTAINER}", check=False))


def test_the_doctors_remedies_lead_from_the_defaults_to_every_protection():
    refusal = doctor("")
    assert refusal.startswith("FAILED"), refusal
    confined = doctor(options_named_in(refusal))
    assert re.search(r"ok +seccomp", confined) and re.search(r"missing +cgroup", confined), confined
    whole = doctor(options_named_in(refusal + confined))
    assert {line.split()[0] for line in whole.splitlines()} == {"ok"}, whole


def test_compose_serves_with_every_protection_and_no_privilege():
    shell(f"{COMPOSE} up --detach --no-build")
    isolation = serving(KEY).get("/health").json["isolation"]
    assert (isolation["cgroup"], isolation["landlock"]) == ("v2", True)
    status = shell(f"cat /proc/{container()['State']['Pid']}/status")
    assert "CapBnd:\t0000000000000000" in status and "Uid:\t10001" in status
    assert serving().get("/jobs").status == 401


def test_every_language_runs():
    check_every_language(serving(KEY))


def test_programs_find_the_libraries_and_fonts():
    code = """
        import importlib.util, subprocess
        names = "IPython bs4 docx lxml openpyxl plotly pypdf reportlab seaborn sklearn statsmodels"
        print([name for name in [*names.split(), "tqdm"] if not importlib.util.find_spec(name)])
        for language in "zh-cn", "ja", "ko":
            assert subprocess.check_output(["fc-list", f":lang={language}"]), language
    """
    assert output_of(serving(KEY), code) == "[]\n"


def test_a_memory_kill_does_not_stop_the_container():
    check_memory_is_bound(serving(KEY))
    assert output_of(serving(KEY), "echo on", language="bash") == "on\n"
    assert container()["RestartCount"] == 0


def test_the_health_check_passes():
    wait_for(
        lambda: container()["State"]["Health"]["Status"] == "healthy", "health", PATIENCE_SECONDS
    )


def test_commands_can_be_run_beside_the_service():
    key = shell(f"{COMPOSE} exec -T cordon cordon keys create alice 2>/dev/null").strip()
    wait_for(lambda: serving(key).get("/jobs").status == 200, "the key to work")


def test_a_new_container_has_the_jobs_that_the_old_one_finished_as_it_stopped():
    job_id = start_sleeper(serving(KEY), 4)
    shell(f"{COMPOSE} down && {COMPOSE} up --detach --no-build")
    job = serving(KEY).job(job_id)
    assert (job["status"], job["stdout"]) == ("succeeded", "up\ndown\n")


def test_after_kill_9_it_comes_back_with_its_cgroup():
    job_id = start_sleeper(serving(KEY), 600)
    shell(f"kill -9 {container()['State']['Pid']}")
    wait_for(lambda: container()["RestartCount"], "the restart", PATIENCE_SECONDS)
    client = serving(KEY)
    assert client.job(job_id)["status"] == "interrupted"
    assert client.get("/health").json["isolation"]["cgroup"] == "v2"
