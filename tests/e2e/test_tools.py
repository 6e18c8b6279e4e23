"""Tools as their caller sees them: the request, the results, and the job's life meanwhile."""

import contextlib
import json
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.client import wait_for
from support.fleet import needs_one_process
from support.jobs import COLD, cancel, new_tag, start_sleeper, wait_for_tagged
from support.shared import ROOT
from support.tool_calls import declare, output_of, send_results, serve

ASK = {"code": "import tools\nprint('asking')\nprint(tools.ask(n=1))", "tools": declare("ask")}
ASK_THRICE = {
    "code": "import asyncio, tools\n"
    "async def main():\n"
    "    print(await asyncio.gather(*(tools.ask.aio(n=n) for n in range(3))))\n"
    "asyncio.run(main())",
    "tools": declare("ask"),
}


def answer(call, value):
    return {"id": call["id"], "value": value}


def wait_for_calls(client, job, count):
    def enough():
        now = client.job(job["id"])
        return now if len(now["tool_calls"]) == count else None

    return wait_for(enough, f"{count} calls")


def test_the_worked_example(service):
    page = (ROOT / "docs/tools.md").read_text()
    script, printed = re.search(r"```python\n(.*?)```.*?```text\n(.*?)```", page, re.S).groups()
    script = script.replace("http://localhost:8787", service.url)
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stderr, result.stdout) == (0, "", printed)


@needs_one_process
def test_a_call_answers_the_request_and_its_result_the_next(client):
    counted = 'cordon_tool_calls_total{result="value"}'
    before = client.metrics()[counted]
    job = client.execute(**ASK)
    (call,) = job["tool_calls"]
    assert (job["status"], job["stdout"]) == ("running", "asking\n")
    assert (call["name"], call["arguments"]) == ("ask", {"n": 1})
    assert client.job(job["id"], wait_ms=60000)["tool_calls"] == [call]

    job = send_results(client, job, answer(call, None)).expect(200)
    assert (job["status"], job["stdout"], job["tool_calls"]) == ("succeeded", "asking\nNone\n", [])
    assert 0 < job["usage"]["tool_wait_ms"] < job["usage"]["wall_ms"]
    assert client.job(job["id"]) == job
    assert client.get(f"/jobs/{job['id']}/request").expect(200) == ASK
    assert client.metrics()[counted] == before + 1


@pytest.mark.parametrize(
    ("fields", "field", "words"),
    [
        ({"tools": {"name": "a"}}, "tools", "array"),
        ({"tools": ["a"]}, "tools[0]", "object"),
        ({"tools": [{}]}, "tools[0].name", "required"),
        ({"tools": declare("get-weather")}, "tools[0].name", "underscores"),
        ({"tools": declare("_private")}, "tools[0].name", "a letter"),
        ({"tools": declare("a" * 65)}, "tools[0].name", "63"),
        ({"tools": declare("ToolError")}, "tools[0].name", "exception"),
        ({"tools": declare("a", "b", "a")}, "tools[2].name", "tools[0]"),
        ({"tools": declare(a={"type": "string"})}, "tools[0].parameters.type", "by name"),
        ({"tools": declare(a={"required": [1]})}, "tools[0].parameters.required[0]", "string"),
        ({"tools": [{"name": "a", "input_schema": {}}]}, "tools[0].input_schema", "parameters"),
        ({"tools": [{"type": "function", "function": {}}]}, "tools[0].function", "itself"),
        ({"tools": declare(*(f"t{n}" for n in range(257)))}, "tools", "256"),
        ({"tools": [{"name": "a", "description": "x" * 2**20}]}, "tools", "1048576"),
        ({"tools": declare("a"), "language": "bash"}, "tools", "python, javascript"),
        ({"tool": declare("a")}, "tool", "nearest is tools"),
        ({"tool_timeout": 5}, "tool_timeout", "limits.tool_timeout_ms"),
    ],
)
def test_a_wrong_description_is_refused(client, fields, field, words):
    problem = client.post("/execute", {"code": "1", **fields}).expect(400)
    assert problem["field"] == field
    assert words in problem["detail"]


def test_where_tools_may_go(client):
    assert "/execute" in client.post("/batch", {"jobs": [ASK]}).expect(400)["detail"]
    assert "each call" in client.post("/sessions", {"tools": ASK["tools"]}).expect(400)["detail"]
    assert client.analyze(**ASK)["findings"] == []
    assert client.execute("echo none", language="bash", tools=[])["stdout"] == "none\n"


def test_wrong_results_are_refused_whole_and_partial_ones_are_taken(client):
    other = client.execute(**ASK)
    job = wait_for_calls(client, client.execute(**ASK_THRICE), 3)
    first, second, third = sorted(job["tool_calls"], key=lambda call: call["arguments"]["n"])
    for wrong, words in [
        ({"id": "call_1", "value": 0}, "no call"),
        (answer(other["tool_calls"][0], 0), "no call"),
        (answer(first, 0), "same call"),
        ({"id": second["id"]}, "needs a value or an error"),
        ({"id": second["id"], "value": 0, "error": "x"}, "both"),
        ({"id": second["id"], "error": {}}, "string"),
        ({"id": second["id"], "vaule": 0}, "value"),
    ]:
        problem = send_results(client, job, answer(first, "lost"), wrong).expect(400)
        assert problem["field"].startswith("results[1]")
        assert words in problem["detail"]
    assert "wait_ms" in send_results(client, job).expect(400)["detail"]

    rest = send_results(client, job, answer(second, "b")).expect(200)["tool_calls"]
    assert rest == [call for call in job["tool_calls"] if call != second]
    repeat = send_results(client, job, answer(first, "lost"), answer(second, "again"))
    assert "already has its result" in repeat.expect(409)["detail"]
    job = send_results(client, job, answer(third, "c"), answer(first, "a")).expect(200)
    assert job["stdout"] == "['a', 'b', 'c']\n"
    assert "succeeded" in send_results(client, job, answer(first, "a")).expect(409)["detail"]

    stopped = cancel(client, other["id"])
    assert (stopped["status"], stopped["tool_calls"]) == ("cancelled", [])


def test_a_call_that_was_given_up_is_withdrawn_and_its_result_dropped(client):
    code = """
import asyncio, tools
async def main():
    slow = asyncio.create_task(tools.ask.aio(n=1))
    await tools.ask.aio(n=2)
    slow.cancel()
    await asyncio.wait([slow])
    print(await tools.ask.aio(n=3))
asyncio.run(main())
"""
    job = wait_for_calls(client, client.execute(code, tools=declare("ask")), 2)
    slow, quick = sorted(job["tool_calls"], key=lambda call: call["arguments"]["n"])
    send_results(client, job, answer(quick, 0)).expect(200)
    wait_for(lambda: slow not in client.job(job["id"])["tool_calls"], "the call to be withdrawn")
    job = send_results(client, job, answer(slow, "late")).expect(200)
    assert output_of(client, job, ask=lambda n: n) == "3\n"
    calls = client.job(job["id"])["tool_history"]["calls"]
    outcomes = {call["arguments_json"]: call["outcome"] for call in calls}
    assert outcomes == {'{"n":1}': "abandoned", '{"n":2}': "value", '{"n":3}': "value"}


def test_an_ended_job_keeps_its_first_and_last_calls_and_no_result(client):
    code = """
import contextlib, tools
open("made.txt", "w").write("a file")
tools.ask(id=2**63 - 1, ratio=0.1 + 0.2, text="\\0")
with contextlib.suppress(tools.ToolError):
    tools.fail(text="é" * 5000)
for n in range(3, 121):
    tools.ask(n=n)
"""
    job = client.execute(code, tools=declare("ask", "fail"))
    assert "tool_history" not in job
    job, rounds = serve(client, job, ask=lambda **_: "private", fail=lambda text: {}["private"])
    assert client.job(job["id"]) == job
    assert "private" not in str(job)
    assert job["files"][0]["content"] == "a file"
    count, calls = job["tool_history"]["count"], job["tool_history"]["calls"]
    assert (count, [call["number"] for call in calls]) == (120, [*range(1, 51), *range(71, 121)])
    long = calls.pop(1)
    assert (long["name"], long["outcome"], long["arguments_truncated"]) == ("fail", "error", True)
    assert long["arguments_json"] == '{"text":"' + "é" * 507
    for call in calls:
        (made,) = rounds[call["number"] - 1]
        assert (call["id"], json.loads(call["arguments_json"])) == (made["id"], made["arguments"])
        assert (call["outcome"], call["arguments_truncated"]) == ("value", False)


def test_an_asynchronous_job_streams_its_calls(client):
    code = "import tools\nfor n in range(2): print(tools.ask(n=n))"
    job = client.submit(code, tools=declare("ask"))
    seen = []
    for event in client.events(job["id"]):
        if event.name == "tool_call":
            # A reader that resumes after a call is not given it again, and a late one gets no
            # call that has been answered.
            with contextlib.closing(client.events(job["id"])) as late:
                assert next(each for each in late if each.name == "tool_call").data == event.data
            send_results(client, job, answer(event.data, len(seen))).expect(200)
            seen.append(event)
    assert [event.data["arguments"] for event in seen] == [{"n": 0}, {"n": 1}]
    resumed = list(client.events(job["id"], after=seen[1].id))
    assert [event.name for event in resumed] == ["stdout", "done"]
    assert resumed[0].data == {"text": "1\n"}


def test_a_repeated_request_gets_the_calls_that_wait(client):
    headers = {"Idempotency-Key": new_tag()["tag"]}
    first, again = (client.post("/execute", ASK, headers=headers).expect(200) for _ in range(2))
    assert (again["id"], again["tool_calls"]) == (first["id"], first["tool_calls"])
    assert output_of(client, again, ask=lambda n: n) == "asking\n1\n"


def test_a_hang_up_cancels_only_a_job_whose_id_is_unknown(client):
    tag, limits = new_tag(), {"timeout_ms": 600000}
    body = {"code": "import time\ntime.sleep(600)", "tools": declare("ask"), "limits": limits}
    with contextlib.closing(client.send("POST", "/execute", body | {"metadata": tag})):
        wait_for_tagged(client, tag, "running")
    wait_for_tagged(client, tag, "cancelled")

    code = "import time, tools\nprint(tools.ask())\ntime.sleep(0.5)\nprint(tools.ask())"
    job = client.execute(code, tools=declare("ask"))
    results = {"results": [answer(job["tool_calls"][0], 1)]}
    with contextlib.closing(client.send("POST", f"/jobs/{job['id']}/tool_results", results)):
        wait_for(lambda: client.job(job["id"])["stdout"], "the result to arrive")
    assert output_of(client, client.job(job["id"], wait_ms=60000), ask=lambda: 2) == "1\n2\n"


def test_waits_are_not_charged_and_each_result_renews_their_limit(client):
    def slowly():
        time.sleep(0.4)

    limits = {"timeout_ms": 700, "tool_timeout_ms": 1900}
    code = "import tools\nfor _ in range(5): tools.ask()"
    job, _ = serve(client, client.execute(code, tools=declare("ask"), limits=limits), ask=slowly)
    assert job["status"] == "succeeded"
    assert job["usage"]["tool_wait_ms"] >= 2000


@pytest.mark.parametrize(
    ("code", "limit"),
    [
        ("tools.ask()", "tool_timeout_ms"),
        (
            "async def main():\n"
            "    while True:\n"
            "        await asyncio.wait([asyncio.create_task(tools.ask.aio())], timeout=.1)\n"
            "asyncio.run(main())",
            "tool_timeout_ms",
        ),
        (
            "async def main():\n"
            "    while True:\n"
            "        await asyncio.gather(asyncio.wait_for(tools.ask.aio(), .1),"
            " return_exceptions=True)\n"
            "        await asyncio.sleep(.01)\n"
            "asyncio.run(main())",
            "tool_timeout_ms",
        ),
        ("threading.Thread(target=tools.ask).start()\nwhile True: pass", "timeout_ms"),
    ],
    ids=["waits", "calls again", "gives up and calls again", "computes meanwhile"],
)
def test_an_absent_caller_gains_a_program_no_time(client, code, limit):
    limits = {"timeout_ms": 60000, "tool_timeout_ms": 60000, limit: 500}
    code = f"import asyncio, threading, tools\n{code}"
    job = client.submit(code, tools=declare("ask"), limits=limits)
    job = client.wait_for_status(job["id"], "timeout")
    assert f"Raise limits.{limit} " in job["error"]["message"]


def test_a_result_waits_for_a_worker_and_then_goes_first(start_service):
    client = start_service(*COLD, "--workers", "1").client
    now = "import time\nprint(time.time())"
    code = f"import tools\ntools.ask()\n{now}"
    job = client.execute(code, tools=declare("ask"))
    sleeper = start_sleeper(client)
    later = client.submit(now)["id"]
    with ThreadPoolExecutor() as pool:
        sent = pool.submit(send_results, client, job, answer(job["tool_calls"][0], 0))
        wait_for(lambda: client.metrics()["cordon_jobs_running"] == 2, "the job to want a worker")
        assert client.job(job["id"], wait_ms=200)["stdout"] == ""
        freed_at = time.time()
        cancel(client, sleeper)
        resumed_at = float(sent.result().expect(200)["stdout"])
    assert freed_at < resumed_at < float(client.finished(later)["stdout"])


def test_workers_keys_and_restarts(start_service):
    service = start_service(*COLD, "--workers", "1", "--drain-ms", "1500", start=False)
    keys = [service.create_key("ann"), service.create_key("bob")]
    keys.append(service.create_key("root", "--role", "admin"))
    ann, bob, admin = map(service.start().client.with_key, keys)

    job = ann.execute(**ASK)
    result = answer(job["tool_calls"][0], 0)
    send_results(bob, job, result).expect(404)
    send_results(admin, job, result).expect(403)
    reader = ann.with_key(None)
    assert reader.job(job["id"], token=job["read_token"])["tool_calls"] == job["tool_calls"]
    path = f"/jobs/{job['id']}/tool_results"
    send_results(ann.with_key(job["read_token"]), job, result).expect(401)
    assert reader.post(f"{path}?token={job['read_token']}", {"results": [result]}).status in (
        400,
        401,
    )

    # The only worker is free for the tool itself.
    assert (
        output_of(ann, job, ask=lambda n: ann.execute("print(6 * 7)")["stdout"][:2])
        == "asking\n42\n"
    )

    answered, forgotten = ann.execute(**ASK), ann.execute(**ASK)
    service.process.terminate()
    wait_for(lambda: service.log_entries("draining"), "the drain")
    send_results(ann, answered, answer(answered["tool_calls"][0], 7)).expect(200)
    service.wait()
    ann = service.start().client.with_key(keys[0])
    crashed = ann.execute(**ASK)
    service.kill()
    ann = service.start().client.with_key(keys[0])
    assert ann.job(answered["id"])["stdout"] == "asking\n7\n"
    for kept, outcome in ((answered, "value"), (forgotten, "abandoned")):
        (call,) = ann.job(kept["id"])["tool_history"]["calls"]
        assert call["outcome"] == outcome
    for lost in (forgotten, crashed):
        late = send_results(ann, lost, answer(lost["tool_calls"][0], 0))
        assert "interrupted" in late.expect(409)["detail"]
