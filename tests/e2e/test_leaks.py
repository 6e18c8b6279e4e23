"""Nothing outlives its run or the service, and every part that dies comes back."""

import os
import signal
import uuid

import pytest
from soak.scenario import soak
from support import host
from support.client import wait_for
from support.jobs import start_sleeper
from support.running import LIGHT, UNJUDGED, counting, output_of


@pytest.mark.parametrize("identity", host.IDENTITIES[:2])
def test_a_short_soak(identity):
    with host.running_as(identity) as options:
        report = soak(runs=200, round_size=50, flags=LIGHT, **options)
    assert report.faults == []
    assert report.counts["succeeded"] > 100


def test_no_process_outlives_its_run(service):
    mark = f"600.{uuid.uuid4().int % 10**9}"
    code = "(trap '' TERM HUP; setsid sleep $1 & sleep $1 &) ; until pgrep sleep; do :; done"
    output_of(service.client, code, language="bash", args=[mark])
    assert not [pid for pid in host.descendants(service.pid) if mark in host.command_line(pid)]


@pytest.mark.parametrize("find", [host.templates, host.launchers])
def test_the_service_recovers_when_its_parts_are_killed(start_service, find):
    service = start_service(*UNJUDGED, *LIGHT, warm=True)
    client = service.client
    running = start_sleeper(client)
    before = {pid: host.birth(pid) for pid in host.descendants(service.pid)}
    for pid in find(service):
        os.kill(pid, signal.SIGKILL)

    job = client.finished(running)
    assert (job["status"], job["exit_code"], job["stdout"]) == ("interrupted", None, "asleep\n")
    wait_for(lambda: not any(born and host.birth(pid) == born for pid, born in before.items()))
    assert output_of(client, "echo 1", language="bash") == "1\n"

    def runs_warm():
        with counting(client, "cordon_starts_total") as starts:
            assert output_of(client, "print(2)") == "2\n"
        return starts == {"warm": 1}

    wait_for(runs_warm, "a template to come back")
