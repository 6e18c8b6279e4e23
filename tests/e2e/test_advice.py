"""Advice names only what its caller can send, whichever protocol that is."""

import json
import re

import pytest
from support.e2b_clients import e2b_pointed_at
from support.mcp_wire import call, text_of

NATIVE_ROUTE = re.compile(r"(GET|PUT|POST|DELETE) /")
NATIVE_FIELD = re.compile(r"limits\.|`(files|stdin|network)`|\"(network|environment)\"")
LOOK_UP = "import socket; socket.gethostbyname('{}')"

# Each program, and what an E2B caller and an MCP session are told.
CASES = {
    "host past the ceiling": (LOOK_UP.format("other.invalid"), "--allow-host", "--allow-host"),
    "host not asked for": (LOOK_UP.format("a.example.test"), "update_network", "create_session"),
    "read-only path": ("open('/usr/x', 'w')", "/home/user.", "read_file"),
    "missing module": ("import not_installed", "in a template", "operator"),
    "full disk": (
        "open('f', 'w').write('x' * 9_000_000)",
        "--default-limit disk_mb",
        "create_session",
    ),
}


@pytest.fixture(scope="module")
def narrow(start_module_service):
    return start_module_service(
        "--start", "cold", "--allow-host", "a.example.test", "--max-limit", "disk_mb=4"
    )


@pytest.fixture(scope="module")
def sandbox(narrow):
    interpreter = pytest.importorskip("e2b_code_interpreter", reason="it needs Python 3.11")
    with e2b_pointed_at(narrow):
        made = interpreter.Sandbox.create(allow_internet_access=False)
    return made


@pytest.fixture(scope="module")
def session_id(narrow):
    return call(narrow.client, "create_session")["structuredContent"]["session_id"]


@pytest.mark.parametrize("case", CASES)
def test_e2b(sandbox, case):
    code, expected, _ = CASES[case]
    told = sandbox.run_code(code).error.traceback
    sandbox.files.remove("f")
    assert expected in told
    assert not NATIVE_ROUTE.search(told) and not NATIVE_FIELD.search(told), told


@pytest.mark.parametrize("case", CASES)
def test_an_mcp_session(narrow, session_id, case):
    code, _, expected = CASES[case]
    told = text_of(call(narrow.client, "run_code", code=code, session_id=session_id), is_error=True)
    assert expected in told
    assert not NATIVE_ROUTE.search(told), told


def test_an_mcp_run_is_told_of_the_fields_that_it_has(narrow):
    result = call(narrow.client, "run_code", code=LOOK_UP.format("a.example.test"))
    assert '"network": {"allow": ["a.example.test"]}' in text_of(result, is_error=True)


def test_a_programs_own_words_are_not_reworded(sandbox, narrow):
    words = "Raise limits.memory_mb; see PUT /environments/x."
    code = f"raise ValueError({words!r})"
    assert sandbox.run_code(code).error.value == words
    assert f"1: {words}" in text_of(call(narrow.client, "run_code", code=code), is_error=True)


def test_a_commands_advice_never_spoils_its_json(sandbox):
    import e2b

    refused = "touch /usr/x 2>/dev/null"
    result = sandbox.commands.run(f"{refused}; echo '[1]'")
    assert json.loads(result.stdout + result.stderr) == [1]
    assert result.error.startswith("Denied (filesystem): /usr/x.")
    with pytest.raises(e2b.CommandExitException) as raised:
        sandbox.commands.run(f"{refused}; echo '{{}}'; exit 1")
    assert (raised.value.stderr, "Denied" in raised.value.error) == ("", True)
    with pytest.raises(e2b.CommandExitException) as raised:
        sandbox.commands.run(refused)
    assert raised.value.stderr.endswith("Use a relative path, or one under /home/user.\n")


def test_e2b_is_refused_in_its_own_terms(sandbox):
    with pytest.raises(Exception, match="does not fit in the session's disk_mb of 4"):
        sandbox.files.write("large", bytes(5 << 20))
