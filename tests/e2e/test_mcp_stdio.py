"""cordon mcp. Every address that it is given is a port of the test's own."""

import http.server
import json
import threading
from pathlib import Path

import pytest
from support.client import Client, wait_for
from support.host import birth, children
from support.jobs import COLD
from support.mcp_wire import (
    SLEEP,
    Bridge,
    cancellation,
    closed_address,
    initialize,
    message,
    running_job,
    text_of,
    tool_call,
)

KEY = "an-admin-key-for-this-test"


@pytest.fixture(scope="module")
def keyed(start_module_service):
    return start_module_service(*COLD, env={"CORDON_API_KEY": KEY, "CORDON_START": "cold"})


@pytest.fixture
def bridge(keyed):
    with Bridge(keyed, "--url", keyed.url) as made:
        yield made


@pytest.fixture
def nowhere():
    with closed_address() as address:
        yield address


def own_service_of(bridge):
    """Its "listening" entry, or None if it started none."""
    entries = (json.loads(line) for line in bridge.log.splitlines() if line.startswith("{"))
    return next((entry for entry in entries if entry["message"] == "listening"), None)


@pytest.mark.parametrize("suffix", ["", "/", "/mcp", "/mcp/"])
def test_piped_messages_are_all_answered(keyed, suffix, nowhere):
    requests = [initialize(), tool_call("run_code", {"code": "print('a\\nb')"})]
    note = {"jsonrpc": "2.0", "method": "notifications/initialized"}
    with Bridge(keyed, "--url", keyed.url + suffix, env={"http_proxy": nowhere}) as bridge:
        bridge.send(requests[0], note, b"\r", requests[1])
        responses = {response["id"]: response for response in bridge.finish()}
    assert set(responses) == {request["id"] for request in requests}
    assert text_of(responses[requests[1]["id"]]["result"]) == "a\nb\n"


def test_bad_lines_are_answered_and_it_goes_on(bridge):
    for line, code in [(b"{nonsense", -32700), (b"\xff", -32700), (b"7", -32600), (b"[]", -32600)]:
        bridge.send(line)
        assert bridge.receive()["error"]["code"] == code
    odd = tool_call("x\r\nMcp-Method: é", {}, stateless=True)
    assert bridge.ask(odd)["error"]["code"] == -32602
    assert bridge.ask(message("no such\n", stateless=True))["error"]["code"] == -32601
    assert "32 MiB" in bridge.ask(message("ping", {"x": "x" * (33 << 20)}))["error"]["message"]
    assert bridge.run("print(len(input()))", stdin="x" * 3000000) == "3000000\n"


def test_batches_follow_the_agreed_revision(bridge):
    bridge.ask(initialize("2025-03-26"))
    bridge.send([message("ping"), message("ping")])
    assert [response["result"] for response in bridge.receive()] == [{}, {}]
    bridge.ask(initialize("2025-06-18"))
    bridge.send([message("ping")])
    assert bridge.receive()["error"]["code"] == -32600


@pytest.mark.parametrize("stateless", [False, True])
def test_calls_overlap_and_can_be_cancelled(keyed, bridge, stateless):
    slow, brief = (tool_call("run_code", SLEEP, stateless=stateless) for _ in range(2))
    bridge.send(slow)
    job_id = running_job(keyed.client)
    assert bridge.run("print('meanwhile')") == "meanwhile\n"
    bridge.send(cancellation(slow), brief, cancellation(brief))
    assert keyed.client.finished(job_id)["status"] == "cancelled"
    assert bridge.finish() == []
    wait_for(lambda: not keyed.client.items("/jobs", status="queued,running"), "no job to be left")


@pytest.mark.parametrize("how", ["signal", "closed output"])
def test_a_client_that_leaves_cancels_its_calls(keyed, bridge, how):
    bridge.send(tool_call("run_code", SLEEP))
    job_id = running_job(keyed.client)
    if how == "signal":
        bridge.process.terminate()
    else:
        bridge.process.stdout.close()
    assert bridge.process.wait() == 0
    assert keyed.client.finished(job_id)["status"] == "cancelled"


def test_a_named_service_is_never_replaced(keyed, nowhere):
    with Bridge(keyed, "--url", f"http://{nowhere}") as bridge:
        assert f"reach Cordon at http://{nowhere}" in bridge.ask(initialize())["error"]["message"]
        batch = [message("ping")]
        bridge.send(batch)
        assert bridge.receive()[0]["id"] == batch[0]["id"]
    with Bridge(keyed, "--url", f"{keyed.url}/elsewhere") as bridge:
        assert "404" in bridge.ask(initialize())["error"]["message"]
    for flags in (("--url", keyed.url), ("--listen", f"127.0.0.1:{keyed.port}")):
        with Bridge(keyed, *flags, env={"CORDON_API_KEY": "not-the-right-key"}) as bridge:
            assert "CORDON_API_KEY" in bridge.ask(initialize())["error"]["message"]
    refused = keyed.command("mcp", "--url", nowhere)
    assert (refused.returncode, refused.stdout, "--url" in refused.stderr) == (2, "", True)


def test_it_finds_the_service_on_this_machine(keyed):
    with Bridge(keyed, "--listen", f"127.0.0.1:{keyed.port}") as bridge:
        assert bridge.run("echo found", language="bash") == "found\n"
        assert not own_service_of(bridge)


def test_alone_it_serves_by_itself_beside_any_other(keyed, nowhere):
    """`keyed` holds the very data directory that these are given."""
    with (
        Bridge(keyed, "--listen", nowhere) as first,
        Bridge(
            keyed, "--listen", f"127.0.0.1:{keyed.port}", env={"CORDON_API_KEY": None}
        ) as second,
    ):
        for bridge in (first, second):
            assert bridge.run("print(6 * 7)") == "42\n"
        services = [own_service_of(bridge) for bridge in (first, second)]
        assert {Path(each["data_dir"]).name for each in services} == {"1", "2"}
        for key in (None, KEY):
            Client(services[0]["url"], key).get("/jobs").expect(401)
        [service_pid] = children(second.process.pid)
        assert first.finish() == []
        assert '"stopped"' in first.log
        second.process.kill()
        wait_for(lambda: not birth(service_pid), "its service to die with it")

    with Bridge(keyed, "--listen", nowhere) as again:
        assert again.run("print('again')") == "again\n"
        assert Path(own_service_of(again)["data_dir"]).name == "1"


def test_another_program_on_the_port_never_sees_the_key(keyed):
    seen = []

    class Stranger(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(str(self.headers))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"status": "ok"}')

    with http.server.HTTPServer(("127.0.0.1", 0), Stranger) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        with Bridge(keyed, "--listen", f"127.0.0.1:{server.server_port}") as bridge:
            assert bridge.run("print('own')") == "own\n"
    assert (len(seen), KEY in seen[0]) == (1, False)


def test_a_service_that_cannot_start_says_why(keyed, nowhere):
    result = keyed.command("mcp", "--listen", nowhere, env={"CORDON_WORKERS": "many"})
    assert (result.returncode, result.stdout, "CORDON_WORKERS" in result.stderr) == (1, "", True)
