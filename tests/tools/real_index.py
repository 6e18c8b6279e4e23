"""Uses the indexes of this machine's pip and npm, so it is no part of `./run test`."""

import os
import time

from support.client import wait_for
from support.packages import await_build, start_build
from support.service import Service
from support.sessions import Session

# Where the host that has an index's files leads to a private cache, this variable must cover it.
ADDRESSES = {"CORDON_ALLOW_ADDRESS": os.environ.get("CORDON_ALLOW_ADDRESS")}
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


def timed(session, code, **fields):
    job = session.run(code, **fields)
    print(f"\n{job['usage']['wall_ms'] / 1000:.1f} s: {code.strip().splitlines()[0]}", end="")
    assert not job["denials"], job["denials"][0]["hint"]
    assert (job["status"], job["warnings"]) == ("succeeded", []), job["stderr"]
    return job["stdout"]


def test_a_session_installs_a_compiled_wheel_and_an_npm_package():
    with Service("--allow-packages", env=ADDRESSES) as service:
        service.wait_until_warm()
        for is_cached in (False, True):
            with Session(service.client) as session:
                code = "%pip install -q orjson\nimport orjson\nprint(orjson.dumps([1]))"
                assert timed(session, code) == "b'[1]'\n"
                assert session.output("find ~/.local -name 'orjson*.so'", language="bash")
                timed(session, "npm install express", language="bash")
                code = "console.log(typeof require('express')().listen)"
                assert session.output(code, language="javascript") == "function\n"
            hits = service.client.metrics()['cordon_package_requests_total{result="cached"}']
            assert (hits > 50) == is_cached


def test_real_uv_and_a_new_numpy_and_pandas_replace_the_templates():
    with Service("--allow-packages", env=ADDRESSES) as service:
        service.wait_until_warm()
        with Session(service.client) as session:
            timed(session, "!pip install -q uv")
            timed(session, "!uv pip install -q -U numpy pandas matplotlib")
            code = """import numpy, pandas, matplotlib
print(pandas.Series(numpy.arange(4)).plot().has_data())
print({each.__file__.split("/lib/")[0] for each in (numpy, pandas, matplotlib)})"""
            assert timed(session, code) == "True\n{'/home/user/.local'}\n"
