"""With no bound set on any key, one key may use the whole host, and another is still served."""

import json

import pytest
from load.common import Line
from support.client import wait_for
from support.e2b_clients import e2b_pointed_at
from support.jobs import (
    COLD,
    CORES,
    SPINNER,
    cancel,
    new_tag,
    start_sleeper,
    statuses,
    submit_batch,
    tagged,
    wait_for_tagged,
)
from support.sessions import Session

NAP = {"code": "sleep 600", "language": "bash", "limits": {"timeout_ms": 600000}}
HOLD = "held = b'x' * ({mb} << 20)"


@pytest.fixture
def two_keys(start_service):
    """Starts a service with these flags, and returns a client for each of two ordinary keys."""

    def start(*flags):
        service = start_service(*COLD, "--drain-ms", 0, *flags)
        return [service.client.with_key(service.create_key(name)) for name in ("greedy", "modest")]

    return start


def assert_is_served(client):
    """The other key's jobs last for minutes, so this passes only if it need not wait for them."""
    job = client.submit("echo served", language="bash")
    assert client.job(job["id"], wait_ms=20000)["stdout"] == "served\n"
    [job] = submit_batch(client, [{"code": "echo served", "language": "bash"}])
    assert client.job(job, wait_ms=20000)["stdout"] == "served\n"


def test_a_batch_of_sleepers_runs_all_at_once(two_keys):
    greedy, modest = two_keys("--memory-budget-mb", 8192)
    tag = new_tag()
    submit_batch(greedy, [{}] * 16, defaults=NAP | {"metadata": tag})
    wait_for_tagged(greedy, tag, "running", 16)
    assert_is_served(modest)


def test_sleepers_that_fill_the_memory_budget_leave_room_for_another_key(two_keys):
    greedy, modest = two_keys("--memory-budget-mb", 6144)
    tag = new_tag()
    for _ in range(30):
        greedy.submit(**NAP, metadata=tag)
    wait_for_tagged(greedy, tag, "running", 16)
    assert_is_served(modest)
    with Session(modest) as session:
        assert session.output("print('served')") == "served\n"
    assert tagged(greedy, tag, status="queued")


def test_one_sleeper_that_reserves_the_whole_budget_starves_nobody(two_keys):
    greedy, modest = two_keys("--memory-budget-mb", 512)
    start_sleeper(greedy, limits={"memory_mb": 512, "timeout_ms": 600000})
    greedy.submit(**NAP)
    assert_is_served(modest)


def test_jobs_that_compute_are_bounded_for_each_key(two_keys):
    greedy, modest = two_keys("--memory-budget-mb", 8192, "--default-limit", "memory_mb=16")
    tag = new_tag()
    ids = [greedy.submit(**SPINNER, metadata=tag)["id"] for _ in range(6 * CORES)]
    wait_for_tagged(greedy, tag, "running", 4 * CORES)
    assert_is_served(modest)
    assert statuses(map(greedy.job, ids[-1:])) == ["queued"]


def test_calls_queued_on_one_session_leave_places_for_another_key(two_keys):
    greedy, modest = two_keys()
    session = Session(greedy)
    session.start("echo asleep; sleep 600", language="bash")
    line, body = Line(greedy), json.dumps({"code": "1", "async": True}).encode()
    answers = [line.call(f"{session.path}/execute", body)[0] for _ in range(1100)]
    line.close()
    assert answers == [202] * 1024 + [429] * 76
    assert_is_served(modest)


@pytest.mark.parametrize("large_one_comes", ["first", "last"])
def test_many_small_sessions_do_not_push_out_another_keys_large_one(two_keys, large_one_comes):
    greedy, modest = two_keys("--memory-budget-mb", 320)
    limits = {"memory_mb": 200}
    large = Session(modest, limits=limits)
    small = [Session(greedy, limits=limits) for _ in range(8)]
    steps = [(session, 25) for session in small]
    steps.insert(0 if large_one_comes == "first" else len(steps), (large, 150))
    for session, mb in steps:
        session.post(HOLD.format(mb=mb))

    wait_for(lambda: any(each.view()["status"] == "paused" for each in small))
    assert large.view()["status"] == "ready"
    assert large.value("len(held) >> 20") == "150"
    paused = next(each for each in small if each.view()["status"] == "paused")
    large.delete()
    job = paused.run("print(len(held) >> 20)")
    assert (job["stdout"], job["warnings"]) == ("25\n", [])


def test_workers_is_a_hard_bound_where_it_is_set(two_keys):
    greedy, modest = two_keys("--workers", 2)
    sleepers = [start_sleeper(greedy) for _ in range(2)]
    waiting = modest.submit("echo served", language="bash")["id"]
    assert modest.job(waiting, wait_ms=500)["status"] == "queued"
    cancel(greedy, sleepers[0])
    assert modest.finished(waiting)["stdout"] == "served\n"


def test_a_command_that_wakes_waits_for_a_worker(start_service):
    interpreter = pytest.importorskip("e2b_code_interpreter", reason="it starts the commands")
    service = start_service(*COLD, "--workers", 1)
    with e2b_pointed_at(service), interpreter.Sandbox.create() as sandbox:
        # A stopped program gets SIGCONT when it may go on, and no other does.
        spin = "trap 'echo continued; exit' CONT; read; touch woke; while :; do :; done"
        command = sandbox.commands.run(spin, background=True, stdin=True, timeout=0)
        sleeper = start_sleeper(service.client)
        command.send_stdin("\n")
        wait_for(lambda: sandbox.files.exists("woke"), "the command to wake")
        wait_for(lambda: service.client.metrics()["cordon_commands_held_back"] == 1)
        assert service.client.metrics()["cordon_jobs_running"] == 1
        cancel(service.client, sleeper)
        assert command.wait().stdout == "continued\n"

        # A call holds the only worker while it waits for a command of its own sandbox.
        work = "read < go; for ((i = 0; i < 100000; i++)); do :; done; echo served > answer"
        sandbox.commands.run("mkfifo go answer")
        sandbox.commands.run(work, background=True)
        assert sandbox.run_code("echo > go; cat answer", language="bash").logs.stdout == [
            "served\n"
        ]


def test_a_busy_orphan_makes_no_sleeping_command_hold_a_worker(start_service):
    e2b = pytest.importorskip("e2b", reason="commands are started by E2B's client")
    service = start_service(*COLD, "--workers", 1)
    with e2b_pointed_at(service), e2b.Sandbox.create() as sandbox:
        sandbox.commands.run("while ((SECONDS < 120)); do :; done >/dev/null 2>&1 &")
        sleepers = [sandbox.commands.run("read", True, stdin=True, timeout=0) for _ in range(2)]
        served = service.client.submit("echo served", language="bash")["id"]
        assert service.client.finished(served)["stdout"] == "served\n"
        assert len(sandbox.commands.list()) == len(sleepers)


def test_a_command_that_computes_holds_a_worker(start_service):
    e2b = pytest.importorskip("e2b", reason="commands are started by E2B's client")
    service = start_service(*COLD, "--workers", 1)
    with e2b_pointed_at(service), e2b.Sandbox.create() as sandbox:
        command = sandbox.commands.run(SPINNER["code"], background=True)
        wait_for(lambda: service.client.metrics()["cordon_jobs_running"] == 1)
        waiting = service.client.submit("echo served", language="bash")["id"]
        assert service.client.job(waiting, wait_ms=300)["status"] == "queued"
        command.kill()
        assert service.client.finished(waiting)["stdout"] == "served\n"
