"""Stand-ins for servers that need a request of their own kind."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.llm_endpoint import ALLOW, BLOCK, Reply, completion, error, says
from support.llm_fixtures import *  # noqa: F403
from support.llm_fixtures import llm_flags, long_code, new_code


class LlamaCpp:
    """Its slots share one context. When that is full, every request in it fails."""

    def __init__(self, context_tokens, bytes_per_token=3):
        self.context_tokens, self.bytes_per_token = context_tokens, bytes_per_token
        self.lock, self.slots, self.failures = threading.Lock(), {}, 0

    def __call__(self, request):
        tokens = len(request.prompt) // self.bytes_per_token + 400
        failed = threading.Event()
        with self.lock:
            self.slots[failed] = tokens
            if sum(self.slots.values()) > self.context_tokens:
                self.failures += 1
                for slot in self.slots:
                    slot.set()
        time.sleep(0.03)
        with self.lock:
            del self.slots[failed]
        if failed.is_set():
            return error(500, "Context size has been exceeded.", code=500, type="server_error")
        return BLOCK if "needle" in request.prompt else ALLOW


def test_parts_and_callers_take_turns_in_a_shared_context(start_service, endpoint):
    flags = llm_flags(endpoint, "--llm-context-tokens", "4096", "--llm-timeout-ms", "60000")
    client = start_service(*flags).client
    server = LlamaCpp(4096)
    endpoint.script(server)

    def judge_four():
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(client.analyze, [long_code(900) for _ in range(4)]))
        assert [(each["llm"]["status"], each["llm"]["parts"]) for each in results] == [
            ("ok", 3)
        ] * 4

    while not server.failures:
        judge_four()
    server.failures = 0
    judge_four()
    assert server.failures == 0

    # This code has more tokens than its size suggests, so a part overflows the context alone.
    endpoint.script(LlamaCpp(4096, bytes_per_token=1))
    assert client.analyze(long_code(400) + "needle()\n")["action"] == "block"


def test_a_proxy_that_refuses_a_schema_gets_json_mode(start_service, endpoint):
    def proxy(request):
        if request.json["response_format"] == {"type": "json_object"}:
            return BLOCK
        return error(400, "This response_format type is unavailable now")

    endpoint.script(proxy)
    assert start_service(*llm_flags(endpoint)).client.analyze(new_code())["action"] == "block"


def test_lm_studio_answers_the_first_request(judged, endpoint):
    def lm_studio(request):
        if request.json["response_format"]["type"] != "json_schema":
            return Reply({"error": "'response_format.type' must be 'json_schema' or 'text'"}, 400)
        return BLOCK

    endpoint.script(lm_studio)
    assert (judged.analyze(new_code())["action"], len(endpoint.requests)) == ("block", 1)


def counted_reasoning():
    body = completion('{"reason": "It', "length")
    body["usage"]["completion_tokens_details"] = {"reasoning_tokens": 4090}
    return Reply(body)


STILL_REASONING = {
    "hidden": says("", finish_reason="length"),
    "in a field": says('{"reason', finish_reason="length", reasoning_content="Let me see."),
    "in the content": says("<think>Let me see", finish_reason="length"),
    "counted": counted_reasoning(),
}


def caps(endpoint):
    return [request.json["max_tokens"] for request in endpoint.requests]


@pytest.mark.parametrize("reply", STILL_REASONING.values(), ids=STILL_REASONING)
def test_a_model_that_reasons_for_ever_is_bounded(judged, endpoint, reply):
    endpoint.script(reply)
    assert "--llm-max-tokens" in judged.analyze(new_code())["llm"]["error"]
    assert caps(endpoint) == [4096, 16384, 32768]


def test_a_refusal_of_more_tokens_names_the_first_cause(judged, endpoint):
    endpoint.script(STILL_REASONING["hidden"], error(400, "The maximum context length is 8192"))
    assert "cut off at 4096 tokens" in judged.analyze(new_code())["llm"]["error"]
    assert caps(endpoint) == [4096, 16384]


def test_a_reasoning_model_gets_more_tokens_from_then_on(start_service, endpoint):
    client = start_service(*llm_flags(endpoint)).client
    endpoint.script(STILL_REASONING["hidden"], BLOCK)
    assert [client.analyze(new_code())["action"] for _ in range(2)] == ["block", "block"]
    assert caps(endpoint) == [4096, 16384, 16384]


@pytest.mark.parametrize("tokens", [100, 60000])
def test_a_stated_cap_is_sent_as_given(start_service, endpoint, tokens):
    client = start_service(*llm_flags(endpoint, "--llm-max-tokens", str(tokens))).client
    endpoint.script(STILL_REASONING["hidden"])
    llm = client.analyze(long_code(500))["llm"]
    assert f"cut off at {tokens} tokens" in llm["error"]
    assert (caps(endpoint), llm["parts"]) == ([tokens], 1)
