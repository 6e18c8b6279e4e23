"""The jobs of a session share its memory limit, and only the one that passes it is ended."""

import pytest
from support import host
from support.client import wait_for
from support.e2b_clients import e2b_pointed_at
from support.running import UNJUDGED, started
from support.service import Service

e2b = pytest.importorskip("e2b", reason="E2B's client needs Python 3.11")

HOG = """python3 -c '
import time
held = []
for _ in range(40):
    held.append(b"x" * (4 << 20))
    time.sleep(0.01)
time.sleep(20)'"""
AWAIT_GO = (
    "import os, time\nprint(flush=True)\nwhile not os.path.exists('/tmp/go'): time.sleep(0.02)"
)


@pytest.fixture(scope="module", params=host.IDENTITIES[:2])
def service(request):
    flags = (*UNJUDGED, "--start", "cold", "--max-limit", "memory_mb=96")
    with host.running_as(request.param) as options, started(Service(*flags, **options)) as made:
        yield made


@pytest.mark.parametrize("hog", [HOG, HOG + "; sleep 20"], ids=["the command", "its child"])
def test_a_commands_memory_kill_spares_the_other_jobs(service, hog):
    client = service.client
    with e2b_pointed_at(service), e2b.Sandbox.create() as sandbox:
        path = f"/sessions/{sandbox.sandbox_id}/execute"
        waiting = "until [ -e /tmp/go ]; do sleep 0.02; done; echo spared"
        command = sandbox.commands.run(waiting, background=True)
        call = client.post(path, {"code": "kept = 42\n" + AWAIT_GO, "async": True}).expect(202)
        wait_for(lambda: client.job(call["id"])["stdout"], "the call to start")

        with pytest.raises(e2b.CommandExitException) as killed:
            sandbox.commands.run(hog)
        assert killed.value.exit_code == 137
        sandbox.commands.run("sleep 0.3; touch /tmp/go")

        assert command.wait().stdout == "spared\n"
        assert client.finished(call["id"])["status"] == "succeeded"
        assert client.post(path, {"code": "print(kept)"}).expect(200)["stdout"] == "42\n"
        jobs = client.items("/jobs", session_id=sandbox.sandbox_id)
        assert [job["status"] for job in jobs].count("memory_limit") == 1
