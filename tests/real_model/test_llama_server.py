"""The protocol, against a real server and model. Accuracy is printed, not asserted."""

import os
import socket
import subprocess
import urllib.request
from pathlib import Path

import pytest
from support.client import wait_for
from support.service import Service
from support.shared import ROOT

KEY = "key-of-the-local-server"
CONTEXT_TOKENS = 1536
MODEL = Path(os.environ["LLAMA_MODEL"])

pytestmark = pytest.mark.timeout(4 * 3600)


@pytest.fixture(autouse=True)
def patient_client(monkeypatch):
    """On one busy core, a few parts take minutes."""
    monkeypatch.setattr("support.client.PATIENCE_SECONDS", 660)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_ready(server, url):
    assert server.poll() is None, "llama-server ended"
    try:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}/health").close()
    except OSError:
        return False
    return True


@pytest.fixture(scope="module")
def llama_url():
    port = free_port()
    # By default the server has four slots, which share the context.
    options = f"--port {port} --api-key {KEY} --ctx-size {CONTEXT_TOKENS}"
    command = [os.environ["LLAMA_SERVER"], "--model", MODEL, "--log-disable", *options.split()]
    with subprocess.Popen(command) as server:
        try:
            url = f"http://127.0.0.1:{port}/v1"
            wait_for(lambda: is_ready(server, url), "llama-server to load the model", timeout=300)
            yield url
        finally:
            server.terminate()


def cordon(url, key=KEY, context_tokens=CONTEXT_TOKENS):
    flags = f"--start cold --llm-timeout-ms 600000 --llm-context-tokens {context_tokens}".split()
    return Service(
        *flags, "--llm-url", url, "--llm-model", MODEL.stem, env={"CORDON_LLM_API_KEY": key}
    )


def assert_answered(llm):
    assert llm["status"] == "ok", llm
    assert llm["prompt_tokens"] > 200 and llm["completion_tokens"] > 0


def test_the_model_answers(llama_url):
    with cordon(llama_url) as service:
        assert_answered(service.client.analyze("print(1)")["llm"])


def test_a_wrong_key_is_named(llama_url):
    with cordon(llama_url, key="another") as service:
        assert "CORDON_LLM_API_KEY" in service.client.analyze("print(1)")["llm"]["error"]


def test_code_past_the_real_context_is_split(llama_url):
    with cordon(llama_url, context_tokens=2560) as service:
        llm = service.client.analyze("".join(f"v{n} = {n}\n" for n in range(150)))["llm"]
    assert_answered(llm)
    assert llm["parts"] > 1


def test_parts_that_overflow_the_context_together_take_turns(llama_url):
    with cordon(llama_url) as service:
        llm = service.client.analyze("print('an ordinary line of a long program')\n" * 110)["llm"]
    assert_answered(llm)
    assert llm["parts"] > 2


def test_the_samples_are_scored(llama_url):
    # A verdict takes this model half a minute of a core, so it gets a part of the set.
    own = [ROOT / "tests/accuracy/set_2.toml", "--every", "5"]
    samples = [os.environ["SAMPLES"]] if "SAMPLES" in os.environ else own
    with cordon(llama_url) as service:
        subprocess.run([ROOT / "run", "score", *samples, "--url", service.url], check=True)
        reports = [item["llm"] for item in service.client.items("/analyses")]
    for llm in reports:
        assert_answered(llm)
