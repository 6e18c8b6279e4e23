"""Secret variables are never stored or shown in clear, and queued jobs still get them."""

import json

import pytest
from support.formats import FORMATS, KEEP_EVERYTHING, current_archive, unpack
from support.jobs import COLD, editing, needs_sqlite, query, run_batch, start_sleeper, submit_batch
from support.secrets import (
    PRINT_SECRETS,
    REDACTED,
    SECRET,
    WRITE_TO_SECRET,
    files_holding,
    printed_secrets,
    variables_with_secrets,
)

ENV = variables_with_secrets("a")
SEAL_KEY = "the seal key that the operator chose"
OTHER_SEAL_KEY = "another seal key, just as long as that"


@pytest.fixture(scope="module")
def cold(start_module_service):
    return start_module_service(*COLD)


def shown_env(client, job_id):
    return client.get(f"/jobs/{job_id}/request").expect(200)["env"]


def assert_no_trace(service, client=None):
    client = client or service.client
    lists = [client.items(path) for path in ("/jobs", "/analyses", "/sessions")]
    assert SECRET not in json.dumps(lists) + service.log
    assert files_holding(service.data_dir) == []


def test_a_job_gets_its_secrets_and_its_request_shows_null(cold):
    client = cold.client
    for stdin in "", "x" * 300_000:
        job = client.execute(PRINT_SECRETS, env=ENV, stdin=stdin)
        assert job["stdout"] == printed_secrets("a")
        assert shown_env(client, job["id"]) == REDACTED

    running = start_sleeper(client, env=ENV)
    assert shown_env(client, running) == REDACTED
    assert_no_trace(cold)
    client.post(f"/jobs/{running}/cancel").expect(200)


@pytest.mark.parametrize(
    ("member", "words"),
    [
        (r'"env": {"API_KEY": 73519}', "env.API_KEY: expected a string, got a number"),
        (r'"env": {"API_KEY": "73519\u0000"}', "env.API_KEY: expected a string without NUL"),
        (r'"env": {"API_KEY=73519": ""}', "env.API_KEY: a variable's name"),
        (r'"env": "API_KEY=73519"', "env: expected an object"),
        (r'"env": {"API_KEY": "73519\q"}', "invalid escape"),
        (r'"env": {"API_KEY" "73519"}', "':' expected"),
        (r'"callback": {"url": "http://a.test", "secret": 73519}', "callback.secret: expected"),
    ],
)
def test_a_refusal_does_not_quote_a_secret(cold, member, words):
    answer = cold.client.post("/execute", body=f'{{"code": "1", {member}}}'.encode())
    assert words in answer.expect(400)["detail"]
    assert "73519" not in answer.expect(400)["detail"]


def test_a_batch_shows_the_names_from_its_defaults_and_its_jobs(cold):
    own = {"db_password": ENV["db_password"]}
    defaults = {"code": PRINT_SECRETS, "env": {name: ENV[name] for name in ENV.keys() - own.keys()}}
    ids = [run_batch(cold.client, [{"env": own}], defaults=defaults)[0]["id"]]
    ids += submit_batch(cold.client, [{"env": own}], defaults=defaults)
    for job_id in ids:
        assert cold.client.finished(job_id)["stdout"] == printed_secrets("a")
        assert shown_env(cold.client, job_id) == REDACTED
    assert_no_trace(cold)
    assert query(cold, "SELECT name FROM sealed_values") == [("key check",)]


def test_sessions_and_e2b_sandboxes_store_no_secret(cold):
    client = cold.client
    sandbox = client.post("/e2b/sandboxes", {"templateID": "base", "envVars": ENV}).expect(201)
    session = client.post("/sessions", {"env": ENV}).expect(201)
    for session_id in sandbox["sandboxID"], session["id"]:
        path = f"/sessions/{session_id}/execute"
        job = client.post(path, {"code": PRINT_SECRETS}).expect(200)
        assert job["stdout"] == printed_secrets("a")
        own = {"code": PRINT_SECRETS, "env": variables_with_secrets("b")}
        job = client.post(path, own).expect(200)
        assert job["stdout"] == printed_secrets("b")
        assert shown_env(client, job["id"]) == REDACTED
    assert_no_trace(cold)


def test_denials_and_their_findings_mask_a_secret(start_service):
    service = start_service(*COLD)
    client = service.client
    session = client.post("/sessions", {"env": ENV}).expect(201)["id"]
    call = client.post(f"/sessions/{session}/execute", {"code": WRITE_TO_SECRET + "# call"})
    for job in client.execute(WRITE_TO_SECRET, env=ENV), call.expect(200):
        assert [denial["target"] for denial in job["denials"]] == ["/usr/****"]
        [verdict] = client.items(f"/analyses/{job['sha256']}")
        assert "/usr/****" in verdict["findings"][-1]["message"]
    assert_no_trace(service)


def test_a_finding_masks_a_secret_that_is_also_in_the_code(cold):
    value = "sk-" + "0123456789" * 30
    made, reused = (f"open('/usr/{value}', 'w') # {name}" for name in ("made", "reused"))
    assert value[:20] in json.dumps(cold.client.analyze(reused)["findings"])
    for code in made, reused:
        verdict = cold.client.analyze(code, env={"my_Credentials": value})
        assert "/usr/****" in verdict["findings"][0]["message"]
        assert value[:8] not in json.dumps(verdict)
    history = cold.client.items(f"/analyses/{cold.client.analyze(made)['sha256']}")
    assert value[:8] not in json.dumps(history)


def test_a_fingerprint_cannot_confirm_a_guess_but_still_tells_requests_apart(cold):
    def send(path, body, key):
        return cold.client.post(path, body, headers={"Idempotency-Key": key})

    def single(env):
        return {"code": ":", "language": "bash", "env": env}

    def batch(env):
        return {"jobs": [single({}), single(env)]}

    for path, body in ("/execute", single), ("/batch", batch):
        first = send(path, body(ENV), path).expect(200)
        assert send(path, body(ENV), path).expect(200) == first
        assert send(path, body(variables_with_secrets("b")), path).status == 409
        # A stored fingerprint that follows from the request alone would be the same here.
        send(path, body(ENV), f"{path} again").expect(200)
    stored = query(cold, "SELECT fingerprint FROM jobs WHERE fingerprint IS NOT NULL")
    assert len(set(stored)) == len(stored) == 4


def killed_with_queued_jobs(start_service, **options):
    service = start_service(*COLD, "--workers", "1", **options)
    client = service.client
    start_sleeper(client)
    ids = [client.submit(PRINT_SECRETS, env=ENV)["id"]]
    ids += submit_batch(
        client, [{"env": {"PLAIN": "own"}}], defaults={"code": PRINT_SECRETS, "env": ENV}
    )
    assert shown_env(client, ids[0]) == REDACTED
    service.kill()
    assert files_holding(service.data_dir) == []
    return service, ids


def assert_they_run(service, ids):
    client = service.start().client
    assert [client.finished(job)["stdout"] for job in ids] == [printed_secrets("a")] * len(ids)
    assert_no_trace(service)


def refusal(service, seal_key):
    result = service.command("serve", *COLD, env={"CORDON_SEAL_KEY": seal_key}, timeout=20)
    assert result.returncode == 1
    return result.stderr


@needs_sqlite
def test_queued_jobs_survive_a_missing_seal_file_and_a_backup(start_service):
    service, ids = killed_with_queued_jobs(start_service)
    seal_file, aside = service.data_dir / "seal.key", service.directory / "aside"
    assert seal_file.stat().st_mode & 0o777 == 0o600
    seal_file.rename(aside)
    assert "seal.key is missing" in refusal(service, None)
    assert not seal_file.exists()
    assert "seal.key is missing" in service.command("backup", "copy").stderr
    aside.rename(seal_file)

    assert "includes seal.key" in service.command("backup", "copy").stdout
    copy = service.directory / "copy"
    assert (copy / "seal.key").stat().st_mode & 0o777 == 0o600
    assert files_holding(copy) == []
    service.flags += ["--data-dir", copy]
    assert_they_run(service, ids)


@needs_sqlite
def test_a_wrong_seal_key_is_refused_and_loses_nothing(start_service):
    service, ids = killed_with_queued_jobs(start_service, env={"CORDON_SEAL_KEY": SEAL_KEY})
    assert "CORDON_SEAL_KEY is not set" in refusal(service, None)
    assert "CORDON_SEAL_KEY is not the key" in refusal(service, OTHER_SEAL_KEY)
    assert "at least 32" in refusal(service, "é" * 31)
    assert "CORDON_SEAL_KEY is not copied" in service.command("backup", "copy").stdout
    assert not list(service.directory.rglob("seal.key"))
    assert files_holding(service.directory, SEAL_KEY) == []
    assert_they_run(service, ids)


@needs_sqlite
def test_a_lost_key_costs_only_the_jobs_that_need_it(start_service):
    service, ids = killed_with_queued_jobs(start_service)
    (service.data_dir / "seal.key").unlink()
    service.flags.append("--seal-key-lost")
    client = service.start().client
    jobs = [client.finished(job) for job in ids]
    assert [job["status"] for job in jobs] == ["interrupted"] * 2
    assert "secret variables cannot be opened" in jobs[0]["error"]["message"]
    service.flags.pop()
    assert service.restart().client.job(ids[0]) == jobs[0]


@pytest.mark.parametrize("archive", [FORMATS / "5-secrets.tar.gz", current_archive()])
@needs_sqlite
def test_a_stored_directory_is_sealed_and_loses_nothing(start_service, archive):
    service = start_service(*COLD, *KEEP_EVERYTHING, start=False)
    record = unpack(archive, service)
    secrets = record["secrets"]
    assert bool(files_holding(service.data_dir)) == (archive != current_archive())
    client = service.start().client.with_key(record["keys"]["owner"])

    assert files_holding(service.data_dir) == []
    for job in secrets["queued"]:
        assert client.finished(job)["stdout"] == printed_secrets("queued")
    for job in secrets["ended"] + secrets["queued"]:
        assert shown_env(client, job) == REDACTED
    assert_no_trace(service, client)
    quoting = client.job(secrets["quoting"])
    for verdict in quoting["analysis"], *client.items(f"/analyses/{quoting['sha256']}"):
        assert "/usr/****" in verdict["findings"][0]["message"]

    first = secrets["repeated"]
    again = client.post("/execute", first["json"], headers=first["headers"])
    assert again.expect(200)["id"] == first["id"]
    [(stored,)] = query(service, "SELECT fingerprint FROM jobs WHERE idempotency_key = 'secret'")
    assert len(stored) > 64
    assert service.command("backup", "copy").returncode == 0


def test_the_upgrade_reaches_every_row_and_the_free_pages(start_service):
    service = start_service(*COLD, *KEEP_EVERYTHING, start=False)
    record = unpack(FORMATS / "5-secrets.tar.gz", service)
    with editing(service) as database:
        database.execute("PRAGMA secure_delete = OFF")
        database.execute(
            "WITH RECURSIVE copies (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies LIMIT 900)"
            " INSERT INTO jobs (number, owner, status, updated_at, size, sha256, summary, layout,"
            " request, shown, attached) SELECT n, owner, status, updated_at, size, sha256, summary,"
            " layout, request, shown, attached FROM copies, jobs WHERE idempotency_key = 'secret'"
        )
        database.execute("DELETE FROM jobs WHERE number <= 300")

    # A command migrates the schema, but has no seal key, and leaves the rest to the server.
    assert service.command("keys", "list").returncode == 0
    assert not (service.data_dir / "seal.key").exists()
    assert "in clear" in service.command("backup", "copy").stdout
    client = service.start().client.with_key(record["keys"]["owner"])
    assert files_holding(service.data_dir) == []
    assert query(service, "SELECT count(*) FROM jobs WHERE number <= 900") == [(600,)]
    assert client.finished(record["secrets"]["queued"][0])["stdout"] == printed_secrets("queued")
