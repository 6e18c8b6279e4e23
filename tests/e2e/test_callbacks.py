"""An asynchronous job is POSTed to its callback when it ends: signed, retried and kept."""

import json
import ssl
import uuid

import pytest
from support.callbacks import NAME, SECRET, progress, receiving
from support.certificates import make_certificate
from support.client import wait_for
from support.jobs import COLD, cancel, editing, query, start_sleeper, submit_batch
from support.secrets import files_holding
from support.sessions import Session

ANSWER = "print(6 * 7)"


@pytest.fixture(scope="module")
def shared(start_module_service):
    with receiving() as receiver:
        yield start_module_service(*receiver.flags), receiver


@pytest.fixture
def receiver():
    with receiving() as receiver:
        yield receiver


def submit(client, code, **fields):
    return client.submit(code, **fields)["id"]


def test_the_finished_job_arrives_signed_and_the_secret_is_kept_nowhere(shared):
    service, receiver = shared
    client = service.client
    callback = receiver.callback("/hook?for=me", host=NAME.upper() + ".")
    job_id = submit(client, "print('é' * 600_000)", callback=callback)
    delivery = receiver.next()
    assert delivery.verified() == client.job(job_id)
    assert delivery.verified()["status"] == "succeeded"
    assert (delivery.path, delivery.headers["webhook-id"]) == ("/hook?for=me", job_id)
    assert delivery.headers["Content-Type"] == "application/json"
    assert progress(client, job_id, "delivered") == {
        "url": callback["url"],
        "status": "delivered",
        "attempts": 1,
        "next_attempt_at": None,
        "error": None,
    }
    shown = client.get(f"/jobs/{job_id}/request").expect(200)["callback"]
    assert shown == {"url": callback["url"], "secret": None}
    assert not query(service, "SELECT 1 FROM sealed_values WHERE name LIKE 'callback%'")
    assert files_holding(service.data_dir, SECRET) == []
    assert SECRET not in service.log


def test_without_a_secret_there_is_no_signature(shared):
    service, receiver = shared
    submit(service.client, ANSWER, callback={"url": receiver.callback()["url"]})
    delivery = receiver.next()
    assert json.loads(delivery.body)["stdout"] == "42\n"
    assert "webhook-signature" not in delivery.headers


def test_every_way_of_ending_calls_back(shared):
    service, receiver = shared
    client, callback = service.client, receiver.callback()
    sleeper = start_sleeper(client, callback=callback)
    assert progress(client, sleeper, "waiting")["attempts"] == 0
    assert client.get(f"/jobs/{sleeper}/request").expect(200)["callback"]["secret"] is None
    cancel(client, sleeper)
    assert receiver.next().verified()["status"] == "cancelled"

    jobs = [{"code": "exit(3)"}, {"code": ANSWER}]
    ids = submit_batch(client, jobs, defaults={"callback": callback}, stop_on_failure=True)
    ended = [receiver.next().verified() for _ in ids]
    assert {job["id"]: job["status"] for job in ended} == {ids[0]: "failed", ids[1]: "cancelled"}
    assert files_holding(service.data_dir, SECRET) == []

    session = Session(client)
    session.post(ANSWER, callback=callback, **{"async": True}).expect(202)
    assert receiver.next().verified()["session_id"] == session.id
    session.delete()


def test_a_failure_is_retried_and_a_redirect_is_not_followed(shared):
    service, receiver = shared
    receiver.answers = [(307, {"Location": receiver.callback("/elsewhere")["url"]})]
    job_id = submit(service.client, ANSWER, callback=receiver.callback())
    first, second = receiver.next(), receiver.next()
    assert first.path == second.path == "/hook"
    assert first.headers["webhook-id"] == second.headers["webhook-id"]
    assert first.verified() == second.verified()
    assert progress(service.client, job_id, "delivered")["attempts"] == 2


def test_the_receiver_can_ask_for_a_pause_or_an_end(shared):
    service, receiver = shared
    client = service.client
    receiver.answers = [(503, {"Retry-After": "1800"})]
    job_id = submit(client, ANSWER, callback=receiver.callback())
    receiver.next()
    assert "status 503" in progress(client, job_id, "pending", 1)["error"]
    [(pause,)] = query(
        service,
        "SELECT (due_at - updated_at) / 1e6 FROM callbacks JOIN jobs ON number = job"
        " WHERE due_at IS NOT NULL",
    )
    assert 1800 <= pause < 1900

    receiver.answers = [(410, {})]
    job_id = submit(client, ANSWER, callback=receiver.callback())
    receiver.next()
    assert progress(client, job_id, "failed")["attempts"] == 1


@pytest.mark.parametrize(
    ("change", "status", "field", "words"),
    [
        ({"url": "http://127.0.0.1:1/"}, 403, "url", "--allow-callback 127.0.0.1:1"),
        ({"url": "http://127.0.0.2:PORT/"}, 403, "url", "--allow-address"),
        ({"url": "http://0x7f.2:PORT/"}, 403, "url", "--allow-address"),
        ({"url": "http://[::ffff:127.0.0.2]:PORT/"}, 403, "url", "--allow-address"),
        ({"url": "http://me:pass@127.0.0.1:PORT/"}, 400, "url", "no login"),
        ({"url": "ftp://127.0.0.1:PORT/"}, 400, "url", "http or https"),
        ({"url": "127.0.0.1:PORT"}, 400, "url", "http or https"),
        ({"url": "http://127.0.0.1:PORT/\r\nX: y"}, 400, "url", "http or https"),
        ({"url": "http://127.0.0.1:PORT/" + "a" * 2048}, 400, "url", "2048"),
        ({"url": None}, 400, "url", "required"),
        ({"secret": "whsec_not base64!"}, 400, "secret", "base64"),
        ({"secret": ""}, 400, "secret", "base64"),
        ({"token": "x"}, 400, "token", "unknown field"),
    ],
)
def test_a_wrong_callback_is_refused_with_its_cause(shared, change, status, field, words):
    service, receiver = shared
    text = json.dumps(receiver.callback() | change).replace("PORT", str(receiver.server_port))
    body = {"code": ANSWER, "async": True, "callback": json.loads(text)}
    problem = service.client.post("/execute", body).expect(status)
    assert problem["field"] == f"callback.{field}"
    assert words in problem["detail"]
    assert "not base64!" not in problem["detail"]


def test_only_an_asynchronous_job_has_a_callback(shared):
    service, receiver = shared
    client, job = service.client, {"code": ANSWER, "callback": receiver.callback()}
    assert '"async": true' in client.post("/execute", job).expect(400)["detail"]
    assert '"async": true' in client.post("/batch", {"jobs": [job]}).expect(400)["detail"]
    assert client.post("/analyze", job).expect(200)["level"] == "none"
    client.get(f"/jobs/{submit(client, ANSWER)}/callback").expect(404)


def test_with_no_flag_nothing_is_allowed(client, receiver):
    body = {"code": ANSWER, "async": True, "callback": receiver.callback()}
    assert "--allow-callback" in client.post("/execute", body).expect(403)["detail"]


def test_a_name_is_checked_at_each_attempt(start_service, receiver):
    port = receiver.server_port
    flags = ("--allow-callback", f"*:{port}", "--resolve", f"{NAME}=127.0.0.1")
    client = start_service(*COLD, *flags).client
    for host in NAME, "localhost":
        job_id = submit(client, ANSWER, callback=receiver.callback(host=host))
        assert "--allow-address" in progress(client, job_id, "pending", 1)["error"]
    assert receiver.deliveries.empty()


def test_https_is_verified(start_service, tmp_path):
    certificate, key = make_certificate(tmp_path, "receiver", NAME)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with receiving(tls) as receiver:
        service = start_service(*receiver.flags, start=False)
        trusted = service.directory / "trusted.pem"
        trusted.write_bytes(certificate.read_bytes())
        service.env["SSL_CERT_FILE"] = str(trusted)
        service.start()
        client = service.client
        job_id = submit(client, ANSWER, callback=receiver.callback(scheme="https"))
        assert "certificate" in progress(client, job_id, "pending", 1)["error"]
        job_id = submit(client, ANSWER, callback=receiver.callback(scheme="https", host=NAME))
        assert receiver.next().verified()["id"] == job_id


def test_a_crash_loses_no_callback(start_service, receiver):
    service = start_service(*receiver.flags, "--workers", "1")
    client = service.client
    in_flight = submit(client, ANSWER, callback=receiver.callback("/slow"))
    receiver.next()
    running = start_sleeper(client, callback=receiver.callback())
    queued = submit(client, ANSWER, callback=receiver.callback())
    service.kill()
    assert files_holding(service.data_dir, SECRET) == []
    receiver.release.set()
    service.start()
    ended = [receiver.next().verified() for _ in range(3)]
    assert {job["id"]: job["status"] for job in ended} == {
        in_flight: "succeeded",
        running: "interrupted",
        queued: "succeeded",
    }


def test_a_stop_gives_up_an_attempt_without_counting_it(start_service, receiver):
    service = start_service(*receiver.flags)
    job_id = submit(service.client, ANSWER, callback=receiver.callback("/slow"))
    receiver.next()
    service.stop()
    receiver.release.set()
    assert progress(service.start().client, job_id, "delivered")["attempts"] == 1


def test_it_is_given_up_in_the_end_and_never_sent_unsigned(start_service, receiver):
    service = start_service(*receiver.flags)
    receiver.status = 500
    receiver.answers = [(500, {"Retry-After": "1800"})] * 2
    old, lost = (submit(service.client, ANSWER, callback=receiver.callback()) for _ in range(2))
    for job_id in old, lost:
        progress(service.client, job_id, "pending", 1)
    service.stop()
    with editing(service) as database:
        database.execute(
            "UPDATE callbacks SET attempts = 35, due_at = 1"
            " WHERE job = (SELECT min(job) FROM callbacks)"
        )
    service.start()
    assert progress(service.client, old, "failed")["attempts"] == 36

    service.stop()
    (service.data_dir / "seal.key").unlink()
    service.flags.append("--seal-key-lost")
    service.start()
    assert "seal key" in progress(service.client, lost, "failed")["error"]
    assert receiver.deliveries.qsize() == 3
    service.flags.pop()
    service.restart()


def test_keys_share_the_attempts_and_a_revoked_key_gets_no_more(start_service, receiver):
    service = start_service(*receiver.flags)
    admin = service.client.with_key(service.create_key("admin", "--role", "admin"))
    slow, other = (service.client.with_key(service.create_key(name)) for name in ("slow", "other"))
    defaults = {"code": "true", "language": "bash", "callback": receiver.callback("/slow")}
    ids = submit_batch(slow, [{}] * 70, defaults=defaults)
    slow.finished(ids[-1])
    for _ in range(8):
        receiver.next()

    tag = uuid.uuid4().hex
    sleeper = start_sleeper(other, callback=receiver.callback(), metadata={"tag": tag})
    other = service.client.with_key(service.rotate_key("other"))
    cancel(other, sleeper)
    job = receiver.next().verified()
    assert job["metadata"] == {"tag": tag}
    service.client.get(f"/jobs/{sleeper}", params={"token": job["read_token"]}).expect(200)

    assert service.command("keys", "revoke", "slow").returncode == 0
    wait_for(lambda: slow.get("/limits").status == 401, "the key to end")
    receiver.release.set()
    assert "revoked" in progress(admin, ids[-1], "failed")["error"]
    assert receiver.deliveries.empty()
