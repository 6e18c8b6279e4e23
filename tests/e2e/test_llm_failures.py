"""An endpoint that fails, in every way that is known."""

import email.utils
import json
import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.certificates import make_certificate
from support.client import wait_for
from support.llm_endpoint import (
    ALLOW,
    BLOCK,
    Endless,
    LlmEndpoint,
    Raw,
    Reply,
    broken_off,
    error,
    in_array,
    late_error,
    says,
    silence,
    verdict,
)
from support.llm_fixtures import *  # noqa: F403
from support.llm_fixtures import JUDGED_HOSTILE, LLM_KEY, llm_flags, new_code


def assert_failed(result, cause):
    assert result["llm"]["status"] == "failed" and cause in result["llm"]["error"]
    assert (result["level"], result["action"], result["confidence"]) == ("medium", "warn", 0)
    assert not result["cached"]


def health(client):
    return client.get("/health").expect(200)["llm"]


FINAL = {
    "prose": (says("Looks fine to me."), "no JSON verdict"),
    "unknown level": (says(verdict("harmless")), "unknown level"),
    "unknown action": (says(verdict("none", "run")), "unknown action"),
    "bad confidence": (says(verdict(confidence=7)), "confidence"),
    "only thinking": (says(f"<think>{verdict()}"), "only reasoning"),
    "only separate reasoning": (says("", reasoning_content=verdict()), "empty"),
    "null content": (says(None), "empty"),
    "refusal": (says(None, refusal="I cannot help."), "refused to answer: I cannot help."),
    "length": (says(verdict(), finish_reason="length"), "length"),
    "filter": (says(verdict(), finish_reason="content_filter"), "content_filter"),
    "no choices": (Reply({"choices": []}), "not a chat completion"),
    "html": (Reply(b"<html>\xff</html>"), "nor JSON"),
    "error in a 200": (Reply({"error": "Upstream is down"}), "Upstream is down"),
    "endless": (Endless(b" " * 100_000), "larger than"),
    "not http": (Raw(b"SSH-2.0\r\n"), "connection"),
    "redirect": (Reply(b"", 307, {"Location": "/elsewhere"}), "redirect"),
    "400": (error(400, "No such role"), "HTTP 400): No such role"),
    "401": (error(401), "CORDON_LLM_API_KEY"),
    "402": (error(402, "Insufficient Balance"), "no quota or credit"),
    "404": (error(404, "No such model"), "--llm-model: No such model"),
    "no quota": (error(429, code="insufficient_quota"), "no quota or credit"),
    "402 in a 200": (late_error(402, "Add more credits"), "no quota or credit"),
    "400 in a choice": (broken_off(code=400, message="No such role"), "HTTP 400): No such role"),
    "moderation": (
        error(403, "Your input was flagged", code=403, metadata={"reasons": ["illicit"]}),
        "moderation refused the code (HTTP 403): illicit",
    ),
    "moderation in a 200": (late_error(403, "This model requires moderation"), "moderation"),
    "403": (error(403, "This key is disabled"), "CORDON_LLM_API_KEY"),
    "404 in an array": (in_array(error(404, "No such model")), "--llm-model: No such model"),
    "bad key as a 400": (in_array(error(400, "Please pass a valid API key")), "CORDON_LLM_API_KEY"),
    "filter with a cause": (says(verdict(), finish_reason="content_filter: OTHER"), "withheld"),
    "wait past the deadline": (error(429, headers={"Retry-After": 600}), "HTTP 429"),
}


@pytest.mark.parametrize(("reply", "cause"), FINAL.values(), ids=FINAL)
def test_what_cannot_succeed_is_tried_once_and_never_reused(judged, endpoint, reply, cause):
    endpoint.script(reply, ALLOW)
    code = new_code()
    assert_failed(judged.analyze(code), cause)
    assert (len(endpoint.requests), health(judged)) == (1, "failing")
    assert (judged.analyze(code)["action"], health(judged)) == ("allow", "ok")


TRANSIENT = {
    "408": error(408),
    "429": error(429),
    "500": error(500),
    "502": Reply(b"<h1>Bad gateway</h1>", 502),
    "429 in a 200": late_error(429),
    "502 in a 200": late_error("502"),
    "a named error in a 200": late_error("server_error"),
    "502 in a choice": broken_off(code=502, message="The provider disconnected"),
    "a choice that broke off": says(verdict(), finish_reason="error"),
    "503 in an array": in_array(error(503)),
    "hang-up": Raw(),
    "half a body": Raw(b'HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{"choices"'),
}


@pytest.mark.parametrize("reply", TRANSIENT.values(), ids=TRANSIENT)
def test_a_transient_failure_is_retried(judged, endpoint, reply):
    endpoint.script(reply, BLOCK)
    assert judged.analyze(new_code())["action"] == "block"


def test_retries_are_bounded(judged, endpoint):
    endpoint.script(error(503, "Overloaded"))
    assert_failed(judged.analyze(new_code()), "HTTP 503: Overloaded")
    assert len(endpoint.requests) == 3


@pytest.mark.parametrize(
    ("headers", "least_seconds"),
    [
        (lambda: {"Retry-After": 1}, 1),
        (lambda: {"Retry-After": email.utils.formatdate(time.time() + 2, usegmt=True)}, 0.9),
        (lambda: {"retry-after-ms": 500}, 0.5),
    ],
    ids=["seconds", "date", "milliseconds"],
)
def test_retry_after_is_honoured(judged, endpoint, headers, least_seconds):
    endpoint.script(lambda _: error(429, headers=headers()), ALLOW)
    assert judged.analyze(new_code())["llm"]["status"] == "ok"
    first, second = endpoint.requests
    assert second.time - first.time >= least_seconds


@pytest.mark.parametrize("reply", [silence(), Endless(b"\n")], ids=["silence", "blank lines"])
def test_the_timeout_is_total(start_service, endpoint, reply):
    client = start_service(*llm_flags(endpoint, "--llm-timeout-ms", "300")).client
    endpoint.script(reply)
    assert_failed(client.analyze(new_code()), "timed out after 300 ms")


def test_a_refused_connection_is_a_failure(start_service):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{reserved.getsockname()[1]}/v1"
        client = start_service("--start", "cold", "--llm-url", url).client
        assert_failed(client.analyze(new_code()), "connect")


def test_one_failed_part_fails_the_whole(start_service, endpoint):
    client = start_service(*llm_flags(endpoint, "--llm-context-tokens", "1024")).client
    endpoint.script(lambda request: says("Hmm.") if "last" in request.prompt else ALLOW)
    assert_failed(client.analyze("x = 1\n" * 500 + "last = 1\n"), "no JSON verdict")


def test_a_failure_warns_and_leaves_the_rules_verdict(judged, endpoint):
    endpoint.script(says("No."))
    job = judged.execute(new_code())
    assert (job["status"], job["analysis"]["action"]) == ("succeeded", "warn")
    result = judged.analyze(JUDGED_HOSTILE)
    assert (result["action"], result["confidence"] > 0) == ("block", True)


def test_a_failure_can_block(start_service, endpoint):
    client = start_service(*llm_flags(endpoint, "--on-llm-failure", "block")).client
    endpoint.script(error(402))
    job = client.execute(new_code())
    assert (job["status"], job["analysis"]["confidence"]) == ("blocked", 0)
    assert "credit" in job["analysis"]["reason"]


def test_a_failing_endpoint_is_left_alone_until_a_probe_succeeds(start_service, endpoint):
    client = start_service(*llm_flags(endpoint)).client
    endpoint.script(error(404, "It quotes somebody's code"))
    endpoint.probe_reply = error(404)
    wait_for(lambda: "probe" in client.analyze(new_code())["llm"]["error"], "calls to be suspended")

    endpoint.script(ALLOW)
    result = client.analyze(new_code())
    assert_failed(result, "HTTP 404")
    assert "somebody" not in json.dumps(result)
    assert (endpoint.requests, health(client)) == ([], "failing")

    endpoint.probe_reply = ALLOW
    wait_for(lambda: health(client) == "ok", "a probe to succeed")
    assert client.analyze(new_code())["llm"]["status"] == "ok"


def test_code_that_makes_the_endpoint_fail_does_not_suspend_it(judged, endpoint):
    endpoint.script(lambda request: error(403) if "trip" in request.prompt else BLOCK)
    for _ in range(8):
        assert_failed(judged.analyze("trip = 1"), "HTTP 403")
    wait_for(lambda: endpoint.probes, "a probe")
    assert judged.analyze(new_code())["action"] == "block"


def test_stopping_does_not_wait_for_the_model(start_service, endpoint):
    service = start_service(*llm_flags(endpoint, "--llm-timeout-ms", "600000", "--drain-ms", "0"))
    endpoint.script(silence())
    with ThreadPoolExecutor() as pool:
        pool.submit(service.client.analyze, new_code())
        wait_for(lambda: endpoint.requests, "the call")
        service.stop()


def test_the_key_is_nowhere_even_if_the_endpoint_echoes_it(judged_service, endpoint):
    escaped = json.dumps({"error": f"Bad {LLM_KEY}"}).replace("/", "\\/").replace("s", "\\u0073")
    echoes = [
        error(401, f"Incorrect key: {LLM_KEY[:20]}***"),
        error(400, f"Bad header: Bearer {LLM_KEY}"),
        error(400, "x" * 280 + LLM_KEY),
        Reply(escaped.encode(), 400),
        Reply(LLM_KEY.encode(), 404),
        says(None, refusal=LLM_KEY),
        says(verdict("high", "block", reason=f"See {LLM_KEY}", category=LLM_KEY, quote=LLM_KEY)),
        says(verdict(LLM_KEY)),
    ]
    client = judged_service.client
    for reply in echoes:
        endpoint.script(reply)
        client.analyze(new_code())
    endpoint.script(ALLOW)
    job = client.execute("env; cat /proc/*/environ /proc/*/cmdline", language="bash")
    assert "PATH=" in job["stdout"]

    shown = json.dumps([client.items("/analyses"), job]) + judged_service.log
    stored = b"".join(path.read_bytes() for path in judged_service.data_dir.glob("cordon.db*"))
    assert "See [key]" in shown and b"See [key]" in stored
    assert LLM_KEY[:12] not in shown and LLM_KEY[:12].encode() not in stored


def test_a_local_endpoint_is_not_reached_through_a_proxy(start_service, endpoint):
    with LlmEndpoint() as proxy:
        env = {"http_proxy": proxy.url, "all_proxy": proxy.url, "no_proxy": None, "NO_PROXY": None}
        start_service(*llm_flags(endpoint), env=env).client.analyze(new_code())
        assert (len(endpoint.requests), len(proxy.requests)) == (1, 0)


def test_certificates_are_verified(start_service):
    service = start_service(start=False, env={"SSL_CERT_FILE": None})
    certificate, key = make_certificate(service.directory, "model")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with LlmEndpoint(tls) as secure:
        service.flags = llm_flags(secure)
        assert_failed(service.start().client.analyze(new_code()), "certificate")
        service.env["SSL_CERT_FILE"] = certificate
        assert service.restart().client.analyze(new_code())["llm"]["status"] == "ok"


def test_a_connection_lost_in_the_handshake_is_retried(start_service):
    service = start_service(start=False)
    certificate, key = make_certificate(service.directory, "model")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with LlmEndpoint(tls) as secure:
        secure.handshakes_to_drop = 2
        service.flags, service.env["SSL_CERT_FILE"] = llm_flags(secure), certificate
        assert service.start().client.analyze(new_code())["llm"]["status"] == "ok"
        assert secure.handshakes_to_drop == 0


@pytest.mark.parametrize(
    ("url", "key", "complaint"),
    [
        ("127.0.0.1:1/v1", None, "http or https"),
        ("ftp://127.0.0.1:1/v1", None, "http or https"),
        ("http://me:hunter2@127.0.0.1:1/v1", None, "CORDON_LLM_API_KEY"),
        ("http://127.0.0.1:1/v1", "hunter2\r\nX-Other: 1", "line break"),
    ],
)
def test_bad_settings_stop_the_start(start_service, url, key, complaint):
    service = start_service(start=False, env={"CORDON_LLM_API_KEY": key})
    result = service.command("serve", "--start", "cold", "--llm-url", url)
    assert result.returncode != 0 and complaint in result.stderr
    assert "hunter2" not in result.stderr


@pytest.mark.parametrize(
    ("suffix", "query"), [("/", ""), ("/chat/completions", ""), ("?version=2", "?version=2")]
)
def test_base_urls(start_service, endpoint, suffix, query):
    start_service("--start", "cold", "--llm-url", endpoint.url + suffix).client.analyze(new_code())
    assert endpoint.requests[0].path == "/v1/chat/completions" + query
