"""Uses whichever index this machine's pip is set up for, so it is no part of `./run test`."""

import time

from support.client import wait_for
from support.packages import await_build, start_build
from support.service import Service

WARM_STARTS = 'cordon_starts_total{start="warm"}'
PROGRAM = """
import numpy, pandas, requests
frame = pandas.DataFrame({"group": list("abab"), "value": numpy.arange(4)})
print(frame.groupby("group")["value"].sum().to_dict())
print(pandas.__file__.startswith("/opt/environment/"), requests.Request("GET").method)
"""


def test_agent_data_builds_and_runs_a_dataframe_program():
    with Service() as service:
        client = service.client
        start = time.monotonic()
        start_build(client, "agent-data", "pandas", "numpy", "requests")
        wait_for(
            lambda: await_build(client, "agent-data")["status"] != "building", "it", timeout=700
        )
        environment = await_build(client, "agent-data")
        assert environment["status"] == "ready", environment
        print(f"\nBuilt in {time.monotonic() - start:.0f} s: {environment['installed']}")

        def run_is_warm():
            before = client.metrics()[WARM_STARTS]
            job = client.execute(PROGRAM, environment="agent-data", limits={"timeout_ms": 60000})
            assert job["stdout"] == "{'a': 2, 'b': 4}\nTrue GET\n", job
            assert (job["stderr"], job["denials"]) == ("", [])
            is_warm = client.metrics()[WARM_STARTS] > before
            print(f"{'Warm' if is_warm else 'Cold'} run: {job['usage']['wall_ms']:.0f} ms")
            return is_warm

        wait_for(run_is_warm, "the environment's template", timeout=120)
