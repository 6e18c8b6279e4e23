"""Fixtures for tests of the model's part. A test module takes them with `import *`."""

import uuid

import pytest

from support.llm_endpoint import ALLOW, LlmEndpoint

LLM_KEY = "sk-test-0123456789abcdef/secret"
# The rules block this, and it is harmless: they cannot tell that the condition is false.
JUDGED_HOSTILE = "import os\nif os.getpid() < 0:\n    os.system('rm -rf /')\n"


def new_code():
    """A harmless program that has no history."""
    return f"print('{uuid.uuid4().hex}')\n"


def long_code(lines):
    return new_code() + "".join(f"value_{n} = {n} * 2\n" for n in range(lines))


def llm_flags(endpoint, *more):
    return ("--start", "cold", "--llm-url", endpoint.url, "--llm-model", "judge-1", *more)


@pytest.fixture(scope="module")
def module_endpoint():
    with LlmEndpoint() as made:
        yield made


@pytest.fixture
def endpoint(module_endpoint):
    """The module's endpoint, which allows everything until it is scripted."""
    module_endpoint.script(ALLOW)
    module_endpoint.probes, module_endpoint.probe_reply = [], ALLOW
    return module_endpoint


@pytest.fixture(scope="module")
def judged_service(start_module_service, module_endpoint):
    """A service that asks `endpoint`, shared by the module's tests."""
    flags = llm_flags(module_endpoint, "--llm-timeout-ms", "60000")
    return start_module_service(*flags, env={"CORDON_LLM_API_KEY": LLM_KEY})


@pytest.fixture
def judged(judged_service, endpoint):
    return judged_service.client
