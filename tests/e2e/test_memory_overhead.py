"""Templates, waiting sandboxes and parsers count against the memory budget."""

import pytest
from load.memory import MIB, OUTGREW, OVERHEAD, admitted_bytes, cgroup_meter
from support.client import wait_for
from support.jobs import COLD, run_batch
from support.packages import build
from support.sessions import Session

# Past 16 KiB, so that it starts the parser of large sources.
LARGE_SOURCE = "".join(f"x{number} = f(a, [{number}, b.c])\n" for number in range(2000))


def overhead_mb(client):
    return client.metrics()[OVERHEAD] / MIB


def start_second_parser(client):
    client.post("/analyze", {"code": LARGE_SOURCE}).expect(200)


def meter_of(service):
    return cgroup_meter(service) or pytest.skip("without a cgroup, the kernel gives no sum")


def test_parsers_count_at_no_less_than_they_hold(start_service):
    service = start_service(*COLD)
    client, measure = service.client, meter_of(service)
    start_second_parser(client)
    wait_for(lambda: 16 < measure() <= overhead_mb(client), "both parsers to count")


def test_a_parser_counts_for_what_it_keeps_and_not_for_its_peak(start_service):
    service = start_service(*COLD, "--memory-budget-mb", 128)
    client, measure = service.client, meter_of(service)
    client.execute("print(1)")
    # The template and its launcher are counted too, but are in no cgroup. Sanitizers enlarge them.
    most = overhead_mb(client) - measure() + 12
    # The first leaves nothing of a 45 MB tree; the second leaves its heap 16 MB larger.
    for code in ("f(a)\n" * 19000, LARGE_SOURCE * 3):
        client.post("/analyze", {"code": code}).expect(200)
        wait_for(lambda: 0 <= overhead_mb(client) - measure() < most, "the count to follow")


def test_waiting_nodes_count_at_no_less_than_they_hold(start_service):
    # Node's files are charged to the first cgroup that reads them, which must be another one.
    start_service(*COLD).client.execute("console.log(1)", language="javascript")
    service = start_service("--memory-budget-mb", 768)
    client, measure = service.client, meter_of(service)
    service.wait_until_warm()
    held, counted = measure(), overhead_mb(client)
    assert client.execute("console.log(1)", language="javascript")["stdout"] == "1\n"
    wait_for(lambda: 8 < measure() - held <= overhead_mb(client) - counted, "the Nodes to count")


def test_ready_sandboxes_that_were_taken_no_longer_count(start_service):
    client = start_service(*COLD, "--memory-budget-mb", 256).client
    before = overhead_mb(client)
    jobs = run_batch(client, [{"code": "true", "language": "bash"}] * 50)
    assert {job["status"] for job in jobs} == {"succeeded"}
    # Four ready sandboxes of 2 MB may have been in the making; fifty would be 100 MB.
    wait_for(lambda: overhead_mb(client) < before + 16 and admitted_bytes(client) == 0)


def test_a_session_cannot_grow_into_the_overhead(start_service):
    client = start_service(*COLD, "--memory-budget-mb", 128).client
    start_second_parser(client)
    session = Session(client)
    session.post("import time\nheld = b'x' * (100 << 20)\ntime.sleep(30)")
    assert OUTGREW in wait_for(lambda: session.view()["end_reason"], "the session to be ended")


def test_the_overhead_leaves_sessions_half_of_a_tiny_budget(start_service):
    client = start_service(*COLD, "--memory-budget-mb", 40).client
    start_second_parser(client)
    wait_for(lambda: overhead_mb(client) > 30, "the overhead to fill most of the budget")
    with Session(client) as session:
        # Long enough for two checks, also without a cgroup.
        session.output("kept=7; sleep 2.5", language="bash")
        assert session.output("echo $kept", language="bash") == "7\n"


def test_the_overhead_leaves_a_build_half_of_a_tiny_budget(start_service):
    client = start_service(*COLD, "--memory-budget-mb", 56, "--build-timeout-ms", 20000).client
    start_second_parser(client)
    wait_for(lambda: overhead_mb(client) > 28, "the overhead to fill over half of the budget")
    build(client, "empty")
