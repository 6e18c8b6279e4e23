"""Keys, rates, secrets, callbacks and verdicts are the same on every replica."""

import contextlib
import json
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from support.callbacks import progress, receiving
from support.client import wait_for
from support.hosts import Authority, WebHost, flags_for
from support.jobs import cancel, submit_batch
from support.llm_endpoint import ALLOW, BLOCK, LlmEndpoint, says, verdict
from support.llm_fixtures import new_code

ADMIN_KEY = "the-key-that-every-replica-is-given"
QUICK = {"language": "bash", "analysis": "rules"}


@pytest.fixture(scope="module")
def world(start_module_fleet):
    """Two replicas, of which only b may send callbacks to `receiver`."""
    with contextlib.ExitStack() as stack:
        authority = stack.enter_context(Authority())
        api = stack.enter_context(WebHost("api.test", authority))
        model = stack.enter_context(LlmEndpoint())
        receiver = stack.enter_context(receiving())
        flags = (*flags_for(api), "--llm-url", model.url, "--llm-timeout-ms", "60000")
        env = authority.service_env | {"CORDON_API_KEY": ADMIN_KEY}
        fleet = start_module_fleet(*flags, "--analysis", "rules", size=2, env=env, start=False)
        fleet["b"].flags += receiver.flags
        yield SimpleNamespace(fleet=fleet.start(), api=api, model=model, receiver=receiver)


@pytest.fixture
def slow_writes(world):
    """Writes gather in large groups, and hold their locks for long. No group may deadlock."""
    database = world.fleet.database
    trigger = "CREATE TRIGGER slow AFTER INSERT OR UPDATE ON {} FOR EACH ROW EXECUTE FUNCTION nap()"
    database.sql(f"""
        CREATE FUNCTION nap() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN PERFORM pg_sleep(0.005); RETURN NULL; END $$;
        {trigger.format("queue")}; {trigger.format("callbacks")}
    """)
    start = len(database.server.log)
    yield
    log = database.server.log[start:]
    database.sql("DROP TRIGGER slow ON queue; DROP TRIGGER slow ON callbacks; DROP FUNCTION nap")
    assert "deadlock detected" not in log


def clients_of(fleet, *flags):
    """A new owner's name, and its client of each replica. Nothing waits for them to learn of it."""
    name = uuid.uuid4().hex
    key = fleet.command("keys", "create", name, *flags).stdout.strip()
    return name, *(client.with_key(key) for client in fleet.clients)


def in_parallel(function, arguments):
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(function, arguments))


def statuses_of(jobs):
    return {job["status"] for job in jobs}


def test_a_key_and_its_tokens_work_everywhere_until_it_is_rotated(world):
    name, a, b = clients_of(world.fleet)
    job = a.execute("echo hello", **QUICK)
    admins_token = world.fleet["a"].client.job(job["id"])["read_token"]
    assert b.job(job["id"])["read_token"] == job["read_token"]

    def read_with(token):
        return b.with_key(None).get(f"/jobs/{job['id']}", params={"token": token}).status

    assert (read_with(job["read_token"]), read_with(admins_token)) == (200, 200)
    with contextlib.closing(b.send("POST", "/execute", {"code": "sleep 600", **QUICK})) as waiting:
        wait_for(lambda: world.fleet["b"].client.metrics()["cordon_jobs_running"])
        next_key = world.fleet.command("keys", "rotate", name).stdout.strip()
        assert waiting.getresponse().status == 401
    b.with_key(next_key).get("/limits").expect(200)
    assert (read_with(job["read_token"]), read_with(admins_token)) == (401, 200)
    wait_for(lambda: a.get("/limits").status == 401)


def test_of_commands_that_create_one_name_together_one_succeeds(world):
    names = ["twin", "Twin", "TWIN", "twin"]
    results = in_parallel(lambda name: world.fleet.command("keys", "create", name), names)
    assert sorted(result.returncode for result in results) == [0, 1, 1, 1]
    assert sum("belongs to an owner" in result.stderr for result in results) == 3


@pytest.mark.parametrize("rate", [3, 100])
def test_a_rate_holds_for_all_replicas_together(world, rate):
    _, *clients = clients_of(world.fleet, "--max-rate", str(rate))
    began = time.monotonic()
    statuses = in_parallel(lambda client: client.get("/limits").status, clients * rate)
    most = rate * (1 + time.monotonic() - began)
    assert set(statuses) <= {200, 429}
    assert rate * 0.9 <= statuses.count(200) <= most
    for client in clients:
        wait_for(lambda client=client: client.get("/limits").status == 200)


def test_a_running_program_follows_a_secret_that_changes_elsewhere(world):
    _, a, b = clients_of(world.fleet)
    hosts = [world.api.pattern]
    a.put("/secrets/TOKEN", {"value": "first", "hosts": hosts}).expect(200)
    code = f"""echo $TOKEN
        until curl -sH "Authorization: $TOKEN" {world.api.url}/hello -o out -w '%{{http_code}}' |
            grep -q 403; do sleep 0.05; done"""
    fields = {"secrets": ["TOKEN"], "limits": {"timeout_ms": 100000}, **QUICK}

    def was_sent(value):
        return any(request.headers["Authorization"] == value for request in world.api.requests)

    with ThreadPoolExecutor() as pool:
        running = pool.submit(b.execute, code, **fields)
        wait_for(lambda: was_sent("first"))
        placeholder = a.execute("echo $TOKEN", **fields)["stdout"]
        a.put("/secrets/TOKEN", {"value": "second", "hosts": hosts}).expect(200)
        wait_for(lambda: was_sent("second"))
        a.delete("/secrets/TOKEN").expect(204)
    assert (running.result()["status"], running.result()["stdout"]) == ("succeeded", placeholder)


def test_the_bound_on_secrets_holds_in_a_race(world):
    name, *clients = clients_of(world.fleet)
    world.fleet.database.sql(f"""
        INSERT INTO sealed_values SELECT 'filler ' || n, '' FROM generate_series(1, 255) AS n;
        INSERT INTO secrets (owner, name, sealed_name, hosts, headers, created_at, updated_at)
        SELECT '{name}', 'S' || n, 'filler ' || n, '[]', '[]', 1, 1
        FROM generate_series(1, 255) AS n
    """)
    body = {"value": "x", "hosts": ["api.test"]}
    statuses = in_parallel(lambda n: clients[n % 2].put(f"/secrets/N{n}", body).status, range(8))
    world.fleet.database.sql("DELETE FROM sealed_values WHERE name LIKE 'filler %'")
    assert sorted(statuses) == [200] + [409] * 7


def test_each_callback_is_sent_once_by_the_replica_that_may(world, slow_writes):
    _, a, b = clients_of(world.fleet)
    jobs = [b.submit("echo", callback=world.receiver.callback(), **QUICK)["id"] for _ in range(8)]
    assert [progress(a, job, "delivered")["attempts"] for job in jobs] == [1] * 8
    assert sorted(world.receiver.next().verified()["id"] for _ in jobs) == sorted(jobs)
    assert world.receiver.deliveries.empty()

    # After an outage, all replicas find many of them due at once.
    world.fleet.database.sql("""
        UPDATE callbacks SET status = 'pending', due_at = 1 + random() * 1000;
        NOTIFY cordon, 'callbacks '
    """)
    assert [progress(a, job, "delivered")["attempts"] for job in jobs] == [2] * 8
    assert sorted(json.loads(world.receiver.next().body)["id"] for _ in jobs) == sorted(jobs)


def test_replicas_that_count_several_keys_jobs_do_not_deadlock(world, slow_writes):
    owners = [clients_of(world.fleet, "--max-running", "20")[1:] for _ in range(2)]
    (ann_a, ann_b), (bob_a, bob_b) = owners
    jobs = in_parallel(lambda it: it.execute("echo", **QUICK), [ann_a, bob_b, bob_a, ann_b] * 5)
    assert statuses_of(jobs) == {"succeeded"}


def test_replicas_that_wait_for_each_others_jobs_do_not_deadlock(world, slow_writes):
    _, a, b = clients_of(world.fleet)

    def run(sender, reader):
        return reader.finished(sender.submit("echo", **QUICK)["id"])

    with ThreadPoolExecutor(16) as pool:
        assert statuses_of(pool.map(run, [a, b] * 16, [b, a] * 16)) == {"succeeded"}


def test_replicas_that_cancel_and_claim_at_once_do_not_deadlock(world, slow_writes):
    _, a, b = clients_of(world.fleet)

    def submit_and_cancel(client):
        ids = submit_batch(client, [{"code": "echo", **QUICK}] * 4)
        with ThreadPoolExecutor(4) as pool:
            return statuses_of(pool.map(cancel, [a, b] * 2, ids))

    assert set().union(*in_parallel(submit_and_cancel, [a, b] * 8)) <= {"cancelled", "succeeded"}
    assert world.fleet.database.value("SELECT count(*) FROM turns") == "0"


def test_a_callback_outlives_its_sender_and_fails_if_nobody_may_send_it(start_fleet):
    with receiving() as receiver:
        fleet = start_fleet("--analysis", "rules", *receiver.flags, size=2)
        job = fleet.client.submit("echo", callback=receiver.callback("/slow"), **QUICK)["id"]
        receiver.next()
        sender = fleet[fleet.database.value("SELECT name FROM nodes JOIN callbacks USING (lease)")]
        [other] = fleet.others(sender.name)
        assert receiver.deliveries.empty()

        # Its next start ends the lease at once, and it comes back without --allow-callback.
        receiver.status = 500
        sender.kill()
        receiver.release.set()
        del sender.flags[-2:]
        sender.start()
        assert receiver.next().verified()["id"] == job
        other.stop()
        shown = f"/jobs/{job}/callback"
        wait_for(lambda: "--allow-callback" in (sender.client.get(shown).json["error"] or ""))


def test_the_model_is_asked_once_for_all_replicas(world):
    _, a, b = clients_of(world.fleet, "--analysis", "enforce")
    code, may_answer = new_code(), threading.Event()
    world.model.script(says(verdict(), after=may_answer))
    with ThreadPoolExecutor() as pool:
        first = pool.submit(a.analyze, code)
        wait_for(lambda: world.model.requests)
        second = pool.submit(b.analyze, code)
        time.sleep(0.3)
        may_answer.set()
    assert (second.result()["id"], second.result()["cached"]) == (first.result()["id"], True)
    assert len(world.model.requests) == 1

    world.model.script(BLOCK)
    refreshed = a.analyze(code, refresh=True)
    world.model.script(ALLOW)
    assert (b.analyze(code)["id"], refreshed["action"]) == (refreshed["id"], "block")


def test_a_runs_verdict_and_findings_can_be_read_elsewhere_at_once(world):
    _, a, b = clients_of(world.fleet)
    for runner, reader in ((a, b), (b, a)):
        job = runner.execute(f"# {uuid.uuid4()}\nopen('/usr/decoy', 'w')")
        [listed] = reader.items("/analyses", sha256=job["analysis"]["sha256"])
        assert listed["id"] == job["analysis"]["id"]
        assert "denied-filesystem" in [finding["rule"] for finding in listed["findings"]]
