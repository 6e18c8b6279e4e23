"""The two budgets under more than they can hold: large answers, large bodies and memory hogs."""

import contextlib
import functools
import json
import select
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from load.bodies import HELD, MIB, flood_with_bodies
from load.memory import fill_sandboxes
from support import wire
from support.client import wait_for
from support.jobs import COLD, run_batch
from support.mcp_wire import text_of, tool_call

BUDGET_MB = 16
# More than a connection's buffers take, and two spend the budget.
SIZE = 9 * MIB
LOUD = {
    "code": f"head -c {SIZE} /dev/zero | tr '\\0' x",
    "language": "bash",
    "limits": {"output_bytes": 16 * MIB},
}
ENDED = 'cordon_jobs_total{status="succeeded"}'


@pytest.fixture(scope="module")
def tight(start_module_service):
    return start_module_service(*COLD, "--body-budget-mb", BUDGET_MB, "--client-timeout-ms", 600000)


@pytest.fixture(scope="module")
def loud_job(tight):
    return tight.client.execute(**LOUD)["id"]


@pytest.fixture
def send(tight):
    """Sends a request, and returns its connection unread. All of the budget must come back."""

    def send_request(path, body=None, headers=None):
        data = json.dumps(body).encode() if body else b""
        headers = {"Content-Length": len(data)} | (headers or {})
        connection = connections.enter_context(wire.connect(tight, 65536))
        connection.sendall(wire.head("POST" if body else "GET", path, headers) + data)
        return connection

    with contextlib.ExitStack() as connections:
        yield send_request
    wait_for(lambda: held(tight) == 0, "the budget to come back")


def held(service):
    return service.client.metrics()[HELD]


def has_answer(connection):
    return bool(select.select([connection], [], [], 0)[0])


def spend_budget(service, send, job_id):
    """Returns the connections that do not read their answers."""
    wait_for(lambda: held(service) == 0)
    readers = []
    for _ in range(2):
        readers.append(send(f"/jobs/{job_id}"))
        wait_for(lambda: has_answer(readers[-1]))
    assert held(service) > BUDGET_MB * MIB
    return readers


def bytes_read(service):
    return int(Path(f"/proc/{service.pid}/io").read_text().split()[1])


def test_a_stored_request_is_not_read_without_room(tight, send, loud_job):
    client, large = tight.client, {"code": "true", "language": "bash", "stdin": "x" * (2 * MIB)}
    jobs = [client.execute(**large), *run_batch(client, [{}], defaults=large)]
    paths = [f"/jobs/{job['id']}/request" for job in jobs]
    readers = spend_budget(tight, send, loud_job)
    before = bytes_read(tight)
    assert [client.get(path).status for path in paths] == [429, 429]
    assert bytes_read(tight) - before < MIB
    assert client.get(f"/jobs/{loud_job}/request").expect(200) == LOUD

    for reader in readers:
        reader.close()
    wait_for(lambda: held(tight) == 0)
    assert [client.get(path).expect(200) for path in paths] == [large, large]


def test_a_piece_of_a_batch_counts_until_it_is_sent(tight, send):
    reader = send("/batch", {"jobs": [LOUD]})
    wait_for(lambda: has_answer(reader) and SIZE < held(tight) < SIZE + MIB, "the piece to count")
    assert len(wire.read_answer(reader).json["items"][0]["stdout"]) == SIZE


def test_output_counts_while_an_e2b_client_has_yet_to_read_it(tight, send):
    sandbox = tight.client.post("/e2b/sandboxes", {}).expect(201)
    headers = {"E2b-Sandbox-Id": sandbox["sandboxID"], "X-Access-Token": sandbox["envdAccessToken"]}
    reader = send("/e2b/execute", {"code": f"print('x' * {SIZE})"}, headers)
    wait_for(lambda: held(tight) > SIZE, "the output to count")
    lines = [json.loads(line) for line in wire.read_answer(reader).body.splitlines()]
    assert sum(len(line["text"]) for line in lines if line["type"] == "stdout") == SIZE + 1
    assert lines[-1]["type"] == "end_of_execution"


def test_answers_that_cannot_be_refused_wait_on_disk_for_room(tight, send, loud_job):
    client = tight.client
    readers = spend_budget(tight, send, loud_job)
    past_budget = send("/execute", LOUD)
    wait_for(lambda: has_answer(past_budget), "one answer to go past the budget")
    before = client.metrics()

    call = tool_call("run_code", {"code": "print('y' * 500000)"})
    waiting = [send("/execute", LOUD), send("/batch", {"jobs": [LOUD]}), send("/mcp", call)]
    leaving = send("/execute", LOUD)
    wait_for(lambda: client.metrics()[ENDED] == before[ENDED] + 4, "the jobs to end")
    wait_for(lambda: held(tight) < before[HELD] + 100000, "their output to leave memory")
    assert client.execute("print(1)")["stdout"] == "1\n"
    assert not any(has_answer(connection) for connection in [*waiting, leaving])

    leaving.close()
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(wire.read_answer, [*readers, past_budget, *waiting]))
    *jobs, batch, tool = (answer.expect(200) for answer in answers)
    assert [len(job["stdout"]) for job in (*jobs, *batch["items"])] == [SIZE] * 5
    assert text_of(tool["result"]).startswith("yyy")


def test_slow_readers_are_cut_off_for_an_answer_that_waits(start_service):
    service = start_service(*COLD, "--body-budget-mb", 4, "--client-timeout-ms", 8000)
    body = json.dumps(LOUD).encode()
    with contextlib.ExitStack() as connections:
        for _ in ("spends the budget", "goes past it"):
            reader = connections.enter_context(wire.connect(service, 65536))
            reader.sendall(wire.head("POST", "/execute", {"Content-Length": len(body)}) + body)
            wait_for(functools.partial(has_answer, reader))
        assert len(service.client.execute("print('y' * 500000)")["stdout"]) == 500001
    assert service.client.metrics()['cordon_http_connections_dropped_total{reason="displaced"}']


def test_a_full_queue_of_large_bodies_stays_near_its_budget():
    report = flood_with_bodies(clients=12, body_mb=2, budget_mb=16, queue=16, seconds=0.5)
    assert report.faults == []
    assert report.counts["jobs that filled the queue"] > 0


def test_hogs_and_growing_sessions_are_held_to_the_memory_budget():
    report = fill_sandboxes(runs=4, sessions=6, memory_mb=64, budget_mb=200)
    assert report.faults == []
    assert report.counts["runs: memory_limit"] == 1
