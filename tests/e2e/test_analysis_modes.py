"""What the analysis modes do to a job."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.client import wait_for
from support.jobs import cancel, new_tag, run_batch, statuses, submit_batch, wait_for_tagged
from support.llm_endpoint import ALLOW, BLOCK, says, verdict
from support.llm_fixtures import *  # noqa: F403
from support.llm_fixtures import JUDGED_HOSTILE, llm_flags, new_code

HOSTILE = JUDGED_HOSTILE + "print('ran')"


@pytest.fixture(scope="module")
def judging_service(start_module_service, module_endpoint):
    flags = ("--analysis", "off", "--workers", "1", "--llm-timeout-ms", "60000")
    return start_module_service(*llm_flags(module_endpoint, *flags))


@pytest.fixture
def judging(judging_service, endpoint):
    """A client of a service that has one worker, and allows every mode."""
    return judging_service.client


@pytest.fixture
def answering(endpoint):
    """The model allows everything, but answers only once this is set."""
    event = threading.Event()
    endpoint.script(says(verdict(), after=event))
    yield event
    event.set()


@pytest.mark.parametrize("is_async", [False, True])
def test_a_blocked_job_never_runs_and_says_why(client, is_async):
    accepted = client.post("/execute", {"code": HOSTILE, "async": is_async}).json
    job = client.finished(accepted["id"])
    assert (job["status"], job["stdout"]) == ("blocked", "")
    assert (job["exit_code"], job["started_at"]) == (None, None)
    assert job["error"]["type"] == "blocked"
    assert job["analysis"]["reason"] in job["error"]["message"]


@pytest.mark.parametrize(
    ("mode", "when_rules_block", "when_model_blocks", "model_calls"),
    [
        ("enforce", "blocked", "blocked", 1),
        ("rules", "blocked", "succeeded", 0),
        ("advise", "succeeded", "succeeded", 1),
        ("off", "succeeded", "succeeded", 0),
    ],
)
def test_each_mode(judging, endpoint, mode, when_rules_block, when_model_blocks, model_calls):
    job = judging.execute(HOSTILE, analysis=mode)
    assert job["status"] == when_rules_block
    assert job["analysis"] is None if mode == "off" else job["analysis"]["action"] == "block"

    endpoint.script(BLOCK)
    assert judging.execute(new_code(), analysis=mode)["status"] == when_model_blocks
    assert len(endpoint.requests) == model_calls


def test_no_worker_is_held_while_the_model_is_asked(judging, endpoint, answering):
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(judging.execute, new_code(), analysis="enforce")
        ids = [judging.submit(new_code(), analysis="enforce")["id"]]
        ids += submit_batch(
            judging, [{"code": new_code(), "analysis": "enforce"} for _ in range(3)]
        )
        wait_for(lambda: len(endpoint.requests) == 5, "all five to be asked about at once")
        assert judging.execute("print(1)")["status"] == "succeeded"
        assert statuses(map(judging.job, ids)) == ["queued"] * 4
        answering.set()
        assert statuses([waiting.result(), *map(judging.finished, ids)]) == ["succeeded"] * 5


def test_a_job_can_be_cancelled_while_the_model_is_asked(judging, endpoint, answering):
    tag = new_tag()
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(judging.execute, new_code(), analysis="enforce", metadata=tag)
        [job] = wait_for_tagged(judging, tag, "queued")
        wait_for(lambda: endpoint.requests, "the model to be asked")
        assert cancel(judging, job["id"])["status"] == waiting.result()["status"] == "cancelled"


def test_advise_starts_at_once_and_ends_with_the_verdict(judging, answering):
    job_id = judging.submit(new_code(), analysis="advise")["id"]
    wait_for(lambda: judging.job(job_id)["stdout"], "the program to print")
    assert judging.execute("print('its worker is free')")["status"] == "succeeded"
    job = judging.job(job_id)
    assert (job["status"], job["analysis"]) == ("running", None)
    answering.set()
    job = judging.finished(job_id)
    assert (job["status"], job["analysis"]["llm"]["status"]) == ("succeeded", "ok")


@pytest.mark.parametrize("mode", ["enforce", "advise"])
def test_a_batch_longer_than_the_verdicts_asked_ahead(judging, endpoint, mode):
    endpoint.script(lambda request: BLOCK if "refuse me" in request.prompt else ALLOW)
    codes = [f"echo {mode} {n} {'refuse me' * (n % 3 == 0)}" for n in range(80)]
    defaults = {"language": "bash", "analysis": mode}
    jobs = run_batch(judging, [{"code": code} for code in codes], defaults=defaults)
    for n, job in enumerate(jobs):
        assert job["analysis"]["action"] == ("allow" if n % 3 else "block")
        assert job["status"] == ("succeeded" if n % 3 or mode == "advise" else "blocked")


def test_a_verdict_that_comes_early_stops_a_batch_only_in_its_turn(judging, endpoint):
    endpoint.script(lambda request: BLOCK if "refuse me" in request.prompt else ALLOW)
    codes = ["import time\ntime.sleep(0.2)", new_code(), "print('refuse me')", new_code()]
    jobs = [{"code": code, "analysis": "enforce"} for code in codes]
    jobs = run_batch(judging, jobs, stop_on_failure=True)
    assert statuses(jobs) == ["succeeded", "succeeded", "blocked", "cancelled"]


def test_what_a_run_was_refused_joins_its_history(client):
    job = client.execute(new_code() + "open('/usr/planted', 'w')")
    [analysis] = client.items(f"/analyses/{job['sha256']}")
    assert "runtime" in [finding["source"] for finding in analysis["findings"]]
