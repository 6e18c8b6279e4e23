"""MCP's Streamable HTTP transport, in both styles."""

import base64
import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.jobs import COLD, cancel
from support.mcp_wire import (
    META,
    SLEEP,
    STATELESS,
    TOOLS,
    VERSION_KEY,
    call,
    cancellation,
    initialize,
    message,
    running_job,
    stateless_headers,
    text_of,
    tool_call,
)

ADMIN_KEY = "an-admin-key-for-this-test"


@pytest.fixture(scope="module")
def keyed(start_module_service):
    return start_module_service(*COLD, "--node", "east", env={"CORDON_API_KEY": ADMIN_KEY})


def error_code(answer, status):
    assert answer.media_type == "application/json"
    return answer.expect(status)["error"]["code"]


@pytest.mark.parametrize(
    ("wanted", "agreed"),
    [
        *((each, each) for each in ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")),
        (STATELESS, "2025-11-25"),
        ("1999-01-01", "2025-11-25"),
    ],
)
def test_initialize(client, wanted, agreed):
    result = client.post("/mcp", initialize(wanted)).expect(200)["result"]
    assert (result["protocolVersion"], result["capabilities"]) == (agreed, {"tools": {}})
    assert result["serverInfo"]["name"] == "cordon"
    headers = {"MCP-Protocol-Version": agreed}
    note = {"jsonrpc": "2.0", "method": "notifications/initialized"}
    assert client.post("/mcp", note, headers=headers).expect(202) == b""
    listed = client.post("/mcp", message("tools/list"), headers=headers).expect(200)["result"]
    assert [tool["name"] for tool in listed["tools"]] == TOOLS
    assert listed["tools"][0]["inputSchema"]["required"] == ["code"]


@pytest.mark.parametrize("request_id", [0, -1, 2**53, "", "é\0"])
def test_an_id_comes_back_as_it_was(client, request_id):
    response = client.post("/mcp", message("ping", id=request_id)).expect(200)
    assert response == {"jsonrpc": "2.0", "id": request_id, "result": {}}


@pytest.mark.parametrize(
    ("body", "status", "code"),
    [
        (b"{", 400, -32700),
        (b"", 400, -32700),
        (b"7", 400, -32600),
        (b"[]", 400, -32600),
        (message("ping", jsonrpc="1.0"), 400, -32600),
        (message("ping", id=None), 400, -32600),
        (message("ping", id=1.5), 400, -32600),
        (message(7), 400, -32600),
        (message("ping\0"), 400, -32600),
        (message("ping") | {"params": []}, 400, -32600),
        (message("resources/list"), 200, -32601),
        (message("initialize"), 200, -32602),
        (message("tools/call"), 200, -32602),
        (tool_call("run_code", "print(1)"), 200, -32602),
        (tool_call("run_code\0", {"code": "1"}), 200, -32602),
        (tool_call("no_such_tool", {}), 200, -32602),
        (message("server/discover"), 400, -32602),
    ],
)
def test_bad_messages(client, body, status, code):
    options = {"body": body} if isinstance(body, bytes) else {"json": body}
    assert error_code(client.post("/mcp", **options), status) == code


def test_other_methods_and_a_clients_responses(client):
    for method in ("GET", "DELETE"):
        assert error_code(client.request(method, "/mcp"), 405) == -32600
    client.post("/mcp/", {"jsonrpc": "2.0", "id": 1, "result": {}}).expect(202)
    old = {"MCP-Protocol-Version": "2020-01-01"}
    assert error_code(client.post("/mcp", message("ping"), headers=old), 400) == -32022


def ask_statelessly(client, request, **changes):
    headers = stateless_headers(request) | {k.replace("_", "-"): v for k, v in changes.items()}
    return client.post("/mcp", request, headers={k: v for k, v in headers.items() if v})


def test_the_stateless_style(client):
    requests = [
        message("server/discover", stateless=True),
        message("tools/list", stateless=True),
        tool_call("run_code", {"code": "print(6 * 7)"}, stateless=True),
    ]
    found, listed, ran = (ask_statelessly(client, each).expect(200)["result"] for each in requests)
    for result in (found, listed, ran):
        assert result["resultType"] == "complete"
        assert result["_meta"]["io.modelcontextprotocol/serverInfo"]["name"] == "cordon"
    for result in (found, listed):
        assert (result["ttlMs"] >= 0, result["cacheScope"]) == (True, "private")
    assert (found["supportedVersions"][0], found["capabilities"]) == (STATELESS, {"tools": {}})
    assert text_of(ran) == "42\n"
    encoded = f"=?base64?{base64.b64encode(b'run_code').decode()}?="
    ask_statelessly(client, requests[2], Mcp_Name=encoded, Mcp_Session_Id="any").expect(200)


@pytest.mark.parametrize("header", ["MCP_Protocol_Version", "Mcp_Method", "Mcp_Name"])
@pytest.mark.parametrize("value", [None, "2025-11-25", "=?base64?=", "=?base64?!?="])
def test_stateless_headers_must_match(client, header, value):
    request = tool_call("run_code", {"code": "1"}, stateless=True)
    answer = ask_statelessly(client, request, **{header: value})
    assert (error_code(answer, 400), answer.json["id"]) == (-32020, request["id"])


def test_stateless_faults(client):
    for meta in ({}, *({key: value} for key, value in META.items())):
        answer = ask_statelessly(client, message("tools/list", {"_meta": meta}))
        assert error_code(answer, 400) == -32602
    for method in ("ping", "initialize", "prompts/list"):
        assert error_code(ask_statelessly(client, message(method, stateless=True)), 404) == -32601
    future = message("tools/list", {"_meta": META | {VERSION_KEY: "2099-01-01"}})
    error = ask_statelessly(client, future, MCP_Protocol_Version="2099-01-01").expect(400)["error"]
    assert (error["code"], error["data"]["requested"]) == (-32022, "2099-01-01")
    assert STATELESS in error["data"]["supported"]


def test_batches_belong_to_one_revision(client):
    note = {"jsonrpc": "2.0", "method": "notifications/initialized"}
    batch = [message("ping"), note, tool_call("run_code", {"code": "print(1)"}), 5, initialize()]
    for headers in ({}, {"MCP-Protocol-Version": "2025-03-26"}):
        pong, ran, bad, opening = client.post("/mcp", batch, headers=headers).expect(200)
        assert (pong["id"], ran["id"], bad["id"]) == (
            batch[0]["id"],
            batch[2]["id"],
            "unknown-request",
        )
        assert text_of(ran["result"]) == "1\n"
        assert bad["error"]["code"] == opening["error"]["code"] == -32600
    client.post("/mcp", [note]).expect(202)
    client.post("/mcp", [note] * 33).expect(400)
    client.post("/mcp", batch, headers={"MCP-Protocol-Version": "2025-06-18"}).expect(400)


def test_keys_and_origins(keyed, client):
    answer = keyed.client.with_key(None).post("/mcp", initialize())
    assert (error_code(answer, 401), "WWW-Authenticate" in answer.headers) == (-32600, True)
    for each in (client, keyed.client):
        foreign = each.post("/mcp", initialize(), headers={"Origin": "http://other.invalid"})
        assert error_code(foreign, 403) == -32600
        each.post("/mcp", initialize(), headers={"Origin": each.url}).expect(200)


def test_a_handle_is_the_plain_session_id_and_its_owners_alone(keyed):
    ann, bob = (keyed.client.with_key(keyed.create_key(name)) for name in ("ann", "bob"))
    handle = call(ann, "create_session")["structuredContent"]["session_id"]
    assert handle.startswith("east-ses_")
    assert ann.get(f"/sessions/{handle}").expect(200)["metadata"] == {"protocol": "mcp"}
    assert "no session" in text_of(call(bob, "run_code", code="1", session_id=handle), True)
    call(ann, "run_code", code="echo x >a", language="bash")
    job_id = ann.items("/jobs")[0]["id"]
    assert text_of(call(ann, "read_file", path="a", job_id=job_id)) == "x\n"
    assert call(bob, "read_file", path="a", job_id=job_id)["isError"]


def test_a_session_keeps_javascripts_variables(keyed):
    client = keyed.client
    handle = call(client, "create_session")["structuredContent"]["session_id"]
    call(client, "run_code", code="const a = await 6", language="js", session_id=handle)
    result = call(client, "run_code", code="a! * 7", language="ts", session_id=handle)
    assert text_of(result).split() == ["[result]", "42"]
    call(client, "end_session", session_id=handle)


def label(client):
    return {"Mcp-Session-Id": client.post("/mcp", initialize()).headers["Mcp-Session-Id"]}


def outlive_a_check_for_cancellation(client, job_id):
    assert client.job(job_id, wait_ms=600)["status"] == "running"


@pytest.mark.parametrize("labelled", [True, False])
def test_a_notification_cancels_its_own_clients_request(keyed, labelled):
    client, request = keyed.client, tool_call("run_code", SLEEP)
    stranger = client.with_key(keyed.create_key(f"stranger-{labelled}"))
    headers = label(client) if labelled else {}
    with ThreadPoolExecutor() as pool:
        pending = pool.submit(client.post, "/mcp", request, headers=headers)
        job_id = running_job(client)
        client.post("/mcp", cancellation(request), headers=label(client)).expect(202)
        stranger.post("/mcp", cancellation(request), headers=headers).expect(202)
        outlive_a_check_for_cancellation(client, job_id)
        client.post("/mcp", cancellation(request), headers=headers).expect(202)
        assert pending.result().expect(200) == b""
    assert client.finished(job_id)["status"] == "cancelled"


def test_a_cancellation_may_overtake_its_request(client):
    request, headers = tool_call("run_code", SLEEP), label(client)
    client.post("/mcp", cancellation(request), headers=headers).expect(202)
    assert client.post("/mcp", request, headers=headers).expect(200) == b""


@pytest.mark.parametrize("stateless", [True, False])
def test_hanging_up_cancels_only_in_the_stateless_style(keyed, stateless):
    client, request = keyed.client, tool_call("run_code", SLEEP, stateless=stateless)
    headers = stateless_headers(request) if stateless else {}
    with contextlib.closing(client.send("POST", "/mcp", request, headers=headers)):
        job_id = running_job(client)
    if not stateless:
        outlive_a_check_for_cancellation(client, job_id)
        cancel(client, job_id)
    assert client.finished(job_id)["status"] == "cancelled"
