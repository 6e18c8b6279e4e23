"""Runs each framework's tasks in its own environment. `./run frameworks` installs those."""

import fcntl
import socket
import struct
import subprocess

import pytest
from support.e2b_clients import e2b_environment
from support.service import Service
from support.shared import ROOT

SIOCSIFFLAGS, IFF_UP = 0x8914, 1
NO_TELEMETRY = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "OTEL_SDK_DISABLED": "true",
}


@pytest.fixture(scope="module")
def service():
    interfaces = [name for _, name in socket.if_nameindex()]
    assert interfaces == ["lo"], (
        "these run only in a network namespace that has nothing but loopback"
    )
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    with Service() as started:
        started.wait_until_warm()
        yield started


@pytest.mark.parametrize(
    ("framework", "environment"),
    [
        ("smolagents", "smolagents-deepagents"),
        ("deepagents", "smolagents-deepagents"),
        ("openai_agents", "openai-agents"),
    ],
    ids=["smolagents", "deepagents", "openai-agents"],
)
def test_framework(service, framework, environment):
    variables = e2b_environment(service) | NO_TELEMETRY
    del variables["E2B_DOMAIN"]  # Only what the recipes set is left.
    python = ROOT / "build/frameworks" / environment / "bin/python"
    command = [python, "-B", "-m", "unittest", "--buffer", f"{framework}_tasks"]
    assert subprocess.run(command, cwd=ROOT / "tests/frameworks", env=variables).returncode == 0
    jobs = service.client.items("/jobs", limit=1000)
    assert [job for job in jobs if job["status"] in ("blocked", "stopped")] == []
