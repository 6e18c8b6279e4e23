"""What the tests in a booted guest share. They change its system, and so run nowhere else."""

import subprocess
from pathlib import Path

from hosts.serves import PROGRAMS
from support.client import Client, wait_for
from support.running import PATIENT, output_of, run

assert Path("/tests.sh").exists(), "these tests are for tests/booted/boot.sh"

PATIENCE_SECONDS = 600
URL = "http://127.0.0.1:8787"
HOG = "head -c 200M /dev/zero | tail -c 200M | wc"


def shell(command, check=True):
    """Both streams of the command."""
    result = subprocess.run(
        command, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    assert not check or result.returncode == 0, f"{command}: {result.stdout}"
    return result.stdout


def is_healthy(client):
    try:
        return client.get("/health").status == 200
    except OSError:
        return False


def serving(key=None):
    """A client of the service, once that is ready."""
    client = Client(URL, key)
    wait_for(lambda: is_healthy(client), "the service", PATIENCE_SECONDS)
    return client


def check_every_language(client):
    for language, code in PROGRAMS:
        assert output_of(client, code, language=language) == "42\n", language


def check_memory_is_bound(client):
    job = run(client, HOG, {"memory_mb": 24}, language="bash")
    assert job["status"] == "memory_limit", job


def start_sleeper(client, seconds):
    code = f"echo up; sleep {seconds}; echo down"
    job_id = client.submit(code, language="bash", limits=PATIENT)["id"]
    wait_for(lambda: client.job(job_id)["stdout"], "the program to start")
    return job_id
