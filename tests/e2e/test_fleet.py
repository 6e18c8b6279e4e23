"""Every protocol through three replicas, with each request landing on another of them."""

import asyncio
import contextlib
import hashlib
import json
import os
import uuid
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote, urlsplit

import pytest
from support import judge0, mcp_wire
from support.client import wait_for
from support.e2b_clients import e2b_pointed_at
from support.jobs import (
    SLEEPER,
    cancel,
    is_sanitized,
    new_tag,
    peak_memory_mb,
    start_sleeper,
    wait_for_tagged,
)
from support.ports import Visitor, open_port, start_app
from support.running import PATIENT, UNJUDGED, counting
from support.sessions import Session
from support.tool_calls import declare, output_of

KEY = "the key of all three replicas"
ORIGIN = "https://app.example"
BASH = {"language": "bash", "limits": PATIENT}
FORWARDED = "cordon_forwarded_requests_total"


@pytest.fixture(scope="module")
def fleet(start_module_fleet):
    """Its proxy variables lead nowhere, so any request that obeyed them would fail."""
    with mcp_wire.closed_address() as address:
        proxies = dict.fromkeys(["http_proxy", "all_proxy", "ALL_PROXY"], f"http://{address}")
        env = proxies | {"no_proxy": None, "NO_PROXY": None, "CORDON_API_KEY": KEY}
        yield start_module_fleet("--cors-origin", ORIGIN, "--workers", "1", *UNJUDGED, env=env)


@pytest.fixture(scope="module")
def session(fleet):
    """It lives on a, serves the web app, and is called through each replica in turn."""
    with Session(
        fleet.client, fleet["a"].client.post("/sessions", {"limits": PATIENT}).json
    ) as made:
        start_app(made)
        yield made


@pytest.fixture
def remote(fleet, session):
    """The same session, always through b."""
    return Session(fleet["b"].client, session.created)


def asleep(fleet):
    """A job that has printed its line, and the replicas that do not have it."""
    job = fleet.client.job(start_sleeper(fleet.client))
    return job, fleet.others(job["node"])


# Jobs


def test_a_running_job_is_read_followed_and_cancelled_through_other_replicas(fleet):
    job, (one, other) = asleep(fleet)
    assert one.client.job(job["id"], wait_ms=20)["stdout"] == "asleep\n"
    assert one.client.get(f"/jobs/{job['id']}/request").expect(200)["code"] == SLEEPER["code"]
    reader = one.client.with_key(None)
    assert reader.job(job["id"], token=job["read_token"])["stdout"] == "asleep\n"

    events = reader.events(job["id"], token=job["read_token"])
    assert next(each for each in events if each.name == "stdout").data == {"text": "asleep\n"}
    assert cancel(other.client, job["id"])["status"] == "cancelled"
    assert list(events)[-1].data["status"] == "cancelled"
    assert {entry.get("forwarded_to") for entry in other.log_entries("request")} >= {job["node"]}


def test_a_synchronous_job_is_found_from_its_first_moment(fleet):
    a, b, c = fleet.clients
    tag = new_tag()
    with contextlib.closing(a.send("POST", "/execute", SLEEPER | {"metadata": tag})) as connection:
        [job] = wait_for_tagged(a, tag, "running")
        assert b.job(job["id"])["node"] == "a"
        cancel(c, job["id"])
        assert json.load(connection.getresponse())["status"] == "cancelled"
    for digit in "0123":
        for client in fleet.clients:
            client.get(f"/jobs/job_{'0' * 13}{digit}{'0' * 18}").expect(404)


def test_nothing_is_passed_on_for_a_caller_who_is_not_known(fleet, session):
    job, (other, _) = asleep(fleet)
    with counting(other.client, FORWARDED) as passed, counting(fleet["b"].client, FORWARDED) as too:
        for key in (None, "a key that nobody was given"):
            other.client.with_key(key).get(f"/jobs/{job['id']}").expect(401)
            other.client.with_key(key).get(f"/jobs/{job['id']}?token=wrong").expect(401)
            stranger = Session(fleet["b"].client.with_key(key), session.created)
            stranger.post("1").expect(401)
            stranger.upload("a", b"1").expect(401)
    assert passed == too == {}
    cancel(other.client, job["id"])


def test_a_stream_and_a_wait_follow_a_job_out_of_the_queue(fleet):
    owner, clients = fleet.client, fleet.clients
    first, *blockers = [start_sleeper(owner) for _ in clients]
    queued = owner.submit(**SLEEPER)["id"]
    with contextlib.ExitStack() as stack:
        connections = [client.send("GET", f"/jobs/{queued}/events") for client in clients]
        streams = [stack.enter_context(contextlib.closing(c)).getresponse() for c in connections]
        waits = [client.send("GET", f"/jobs/{queued}?wait_ms=60000") for client in clients]
        cancel(owner, first)
        for stream in streams:
            assert any(b"asleep" in line for line in stream)
        for job_id in (queued, *blockers):
            cancel(owner, job_id)
        for stream in streams:
            assert b"event: done" in stream.read()
    for connection in waits:
        with contextlib.closing(connection):
            job = json.load(connection.getresponse())
        assert (job["status"], job["stdout"]) == ("cancelled", "asleep\n")


def test_tool_calls_are_answered_through_any_replica(fleet):
    code = "import tools\nprint([tools.double(n=n) for n in range(3)])"
    body = {"code": code, "tools": declare("double"), "limits": PATIENT}
    once = {"Idempotency-Key": uuid.uuid4().hex}
    first, *repeats = (c.post("/execute", body, headers=once).expect(200) for c in fleet.clients)
    assert [(job["id"], job["tool_calls"]) for job in repeats] == [
        (first["id"], first["tool_calls"])
    ] * 2
    assert output_of(fleet.client, first, double=lambda n: 2 * n) == "[0, 2, 4]\n"


def test_a_finished_jobs_file_needs_no_other_replica(fleet):
    job = fleet["a"].client.execute("echo 42 >answer", **BASH)
    with counting(fleet["b"].client, FORWARDED) as passed:
        assert fleet["b"].client.get(f"/jobs/{job['id']}/files/answer").expect(200) == b"42\n"
    assert passed == {}


def test_judge0_dify_and_sandbox_fusion(fleet):
    token = judge0.post(fleet.client, "echo one", judge0.BASH).expect(201)["token"]
    assert judge0.finished(fleet.client, token)["stdout"] == "one\n"
    batch = {"submissions": [{"source_code": "echo two", "language_id": judge0.BASH}] * 3}
    tokens = [
        each["token"] for each in fleet.client.post("/judge0/submissions/batch", batch).expect(201)
    ]

    def outputs():
        shown = fleet.client.get("/judge0/submissions/batch", params={"tokens": ",".join(tokens)})
        return [each["stdout"] for each in shown.expect(200)["submissions"]]

    wait_for(lambda: outputs() == ["two\n"] * 3, "the submissions to end")
    dify = fleet.client.post("/v1/sandbox/run", {"language": "python3", "code": "print(3)"})
    assert dify.expect(200)["data"]["stdout"] == "3\n"
    fusion = fleet.client.post("/run_code", {"language": "bash", "code": "echo 4"})
    assert fusion.expect(200)["run_result"]["stdout"] == "4\n"


# Sessions


def test_a_sessions_calls_share_its_state_and_one_connection(fleet, session, remote):
    session.run("n = 0")
    assert [session.value("n += 1; n") for _ in range(3)] == ["1", "2", "3"]
    assert {session.view()["node"] for _ in range(3)} == {"a"}

    def greetings():
        return [each for each in fleet["a"].log_entries("request") if each["method"] == "OPTIONS"]

    before = len(greetings())
    assert [remote.sh(f"echo {n}") for n in range(20)] == [f"{n}\n" for n in range(20)]
    assert len(greetings()) - before < 10


def test_a_forwarded_answer_has_the_headers_of_a_direct_one(fleet, session):
    session.upload("note.txt", b"text").expect(200)
    for method, path in [("GET", ""), ("GET", "/files/note.txt"), ("HEAD", "/files/note.txt")]:
        direct, forwarded = (
            sorted(client.request(method, session.path + path, headers={"Origin": ORIGIN}).headers)
            for client in fleet.clients[:2]
        )
        assert sorted([*direct, "X-Accel-Buffering"]) == forwarded


def test_answers_without_a_body_leave_the_clients_connection_usable(fleet, remote, port_url):
    path, port = f"{remote.path}/files/brief", {"Host": urlsplit(port_url).netloc}
    key = {"Authorization": f"Bearer {KEY}"}
    with contextlib.closing(fleet["b"].client.connect()) as connection:
        for method, target, body, headers, status in [
            ("PUT", path, iter([b"in ", b"chunks"]), key, 200),
            ("HEAD", path, None, key, 200),
            ("DELETE", path, None, key, 204),
            ("HEAD", path, None, key, 404),
            ("PUT", path, iter([]), key, 200),
            ("GET", path, None, key, 200),
            ("GET", "/raw?" + quote("HTTP/1.1 204 X\r\n\r\n"), None, port, 204),
            ("GET", "/raw?" + quote("HTTP/1.1 304 X\r\n\r\n"), None, port, 304),
            ("DELETE", path, None, key, 204),
        ]:
            connection.request(method, target, body, headers)
            # Bytes that came after this head would be the start of the next.
            response = connection.getresponse()
            assert (response.status, response.will_close) == (status, False), (method, target)
            response.read()


def test_large_files_pass_in_both_directions_in_bounded_memory(fleet, remote):
    piece, count = os.urandom(1 << 20), 48
    before = peak_memory_mb(fleet["b"])
    assert remote.upload("large", iter([piece] * count)).expect(200)["size"] == count << 20
    assert remote.download("large").expect(200) == piece * count
    assert is_sanitized(fleet["b"]) or peak_memory_mb(fleet["b"]) - before < count / 3
    remote.remove("large").expect(204)
    assert remote.upload("empty", b"").expect(200)["size"] == 0
    assert remote.download("empty").expect(200) == b""


def test_an_upload_is_refused_before_it_is_sent(remote):
    headers = {"Content-Length": str(1 << 40), "Expect": "100-continue"}
    remote.client.put(f"{remote.path}/files/huge", headers=headers).expect(413)
    remote.upload("web_app.py/below", b"small").expect(400)
    assert remote.sh("echo alive") == "alive\n"


def test_a_hang_up_cancels_a_forwarded_call(fleet, remote):
    tag = new_tag()
    call = {"code": "sleep 600", "metadata": tag, **BASH}
    with contextlib.closing(remote.client.send("POST", f"{remote.path}/execute", call)):
        wait_for_tagged(fleet["a"].client, tag, "running")
    wait_for_tagged(fleet.client, tag, "cancelled")


def test_snapshots_forks_and_pauses(fleet):
    with Session(fleet.client, limits=PATIENT) as session:
        session.sh("echo one >note")
        snapshot = session.snapshot()
        session.sh("echo two >note")
        [fork] = session.fork()
        with fork:
            assert fork.sh("cat note") == "two\n"
        session.restore(snapshot).expect(200)
        assert session.pause()["status"] == "paused"
        # The three race to resume it, and two of them then pass their call on.
        calls = [Session(client, session.created) for client in fleet.clients]
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda each: each.sh("echo more >>note"), calls))
        assert session.download("note").expect(200) == b"one\n" + b"more\n" * 3


# Ports


@pytest.fixture(scope="module")
def port_url(fleet, session):
    return open_port(Session(fleet.balanced, session.created)).url


def test_a_ports_url_leads_to_the_balancer(fleet, session, port_url):
    assert urlsplit(port_url).port == fleet.port
    for _ in range(3):
        [listed] = fleet.balanced.items(f"{session.path}/ports")
        assert listed["url"] == port_url
        assert b"From the session" in Visitor(fleet.balanced, port_url).get("/page").expect(200)


def test_an_app_sees_a_forwarded_request_as_it_sees_a_direct_one(fleet, port_url):
    seen = []
    for replica in fleet.replicas[:2]:
        connection = replica.client.connect()
        connection.source_address = ("127.0.0.9", 0)
        with contextlib.closing(connection):
            headers = {"Host": urlsplit(port_url).netloc, "Authorization": f"Bearer {KEY}"}
            connection.request("PATCH", "/a%2Fb/../c?x=%00&y", b"body", headers)
            seen.append(json.load(connection.getresponse()))
    assert seen[0] == seen[1]
    assert seen[1]["headers"]["x-forwarded-for"] == "127.0.0.9"
    assert seen[1]["sha256"] == hashlib.sha256(b"body").hexdigest()


def test_a_ports_streams_and_websockets(fleet, port_url):
    visitor = Visitor(fleet["c"].client, port_url)
    data = os.urandom(3 << 20)
    assert visitor.request("POST", "/echo", iter([data[:100], data[100:]])).expect(200) == data
    with visitor.events():
        pass
    with visitor.websocket() as socket:
        assert socket.echo(b"small") == b"small"
        assert socket.echo(data) == data
    for status in (204, 304, 421, 503):
        claim = f"HTTP/1.1 {status} X\r\nCordon-Receipt: x\r\nContent-Length: 0\r\n\r\n"
        answer = visitor.raw(claim)
        assert (answer.status, answer.headers["Cordon-Receipt"]) == (status, None)
    assert visitor.raw("HTTP/1.1 200 OK\r\n\r\nto the end").expect(200) == b"to the end"
    assert visitor.request("HEAD", "/events").status == 200


# Keys


def test_revoking_a_key_ends_its_forwarded_streams(fleet):
    key = fleet.create_key("leaving")
    session = Session(fleet["a"].client.with_key(key), limits=PATIENT)
    start_app(session)
    visitor = Visitor(fleet["b"].client, open_port(session).url)
    job_id = session.start("echo begun; sleep 600", **BASH)
    other = fleet["b"].client.with_key(key)
    events = other.events(job_id)
    next(events)
    wait = other.send("GET", f"/jobs/{job_id}?wait_ms=60000")
    with contextlib.closing(wait), visitor.websocket() as socket:
        assert fleet.command("keys", "revoke", "leaving").returncode == 0
        assert all(event.name != "done" for event in events)
        assert wait.getresponse().status == 401
        socket.await_end()
    fleet.client.delete(session.path).expect(200)


def test_a_forwarded_request_counts_once_against_the_rate(fleet):
    """The key can make one request at a time, so a second count would refuse every one."""
    client = fleet["a"].client.with_key(fleet.create_key("slow", "--max-rate", "1"))
    created = wait_for(lambda: client.post("/sessions", {}).json.get("id"), "a turn")
    other = fleet["b"].client.with_key(client.key)
    wait_for(lambda: other.get(f"/sessions/{created}").status == 200, "a turn", timeout=30)
    wait_for(lambda: other.get(f"/sessions/{created}").status == 429, "the rate to apply")


# E2B


def test_e2bs_client(fleet):
    interpreter = pytest.importorskip("e2b_code_interpreter", reason="it needs Python 3.11")
    import e2b

    with e2b_pointed_at(fleet, KEY), interpreter.Sandbox.create() as sandbox:
        sandbox.run_code("x = 0")
        assert [sandbox.run_code("x += 1; x").text for _ in range(3)] == ["1", "2", "3"]
        assert sandbox.files.list("/home/user") == []
        stored = sandbox.run_code("%store x\ndel x\n%store -r x\nx")
        assert stored.text == "3", stored
        data = os.urandom(300_000)
        for n in range(3):
            sandbox.files.write(f"f{n}", data)
        assert [sandbox.files.read(f"f{n}", format="bytes") for n in range(3)] == [data] * 3

        command = sandbox.commands.run("head -n 3", background=True, stdin=True)
        for n in range(3):
            sandbox.commands.send_stdin(command.pid, f"{n}\n")
        assert command.wait().stdout == "0\n1\n2\n"
        terminal, shown = sandbox.pty.create(e2b.PtySize(rows=24, cols=80)), []
        sandbox.pty.resize(terminal.pid, e2b.PtySize(rows=50, cols=132))
        sandbox.pty.send_stdin(terminal.pid, b"stty size; exit\n")
        terminal.wait(on_pty=shown.append)
        assert b"50 132" in b"".join(shown)

        signed = urlsplit(sandbox.download_url("f0"))
        server = "exec python3 -u -m http.server 8000"
        sandbox.commands.run(server, background=True)
        host = sandbox.get_host(8000)
        assert host.endswith(f":{fleet.port}")
        wait_for(lambda: Visitor(fleet.client, f"http://{host}/").get("/f1").status == 200)
        envd = f"http://49983-{sandbox.sandbox_id}.localhost/"
        for client in fleet.clients:
            assert Visitor(client, f"http://{host}/").get("/f1").expect(200) == data
            assert Visitor(client, envd).get(f"/files?{signed.query}").expect(200) == data
            assert Visitor(client, fleet.url).get(f"/files?{signed.query}").expect(200) == data

        sandbox.set_timeout(600)
        sandbox.pause()
        assert interpreter.Sandbox.connect(sandbox.sandbox_id).run_code("x").text == "3"
    assert not sandbox.is_running()


def test_a_sandboxs_tokens_are_checked_before_anything_is_passed_on(fleet):
    a, b, _ = fleet.clients
    private = {"templateID": "base", "secure": True, "network": {"allowPublicTraffic": False}}
    sandbox = a.post("/e2b/sandboxes", private).expect(201)
    envd, port = (Visitor(b, f"http://{n}-{sandbox['sandboxID']}.localhost") for n in (49983, 8000))
    with counting(b, FORWARDED) as passed:
        envd.get("/health", {"X-Access-Token": sandbox["trafficAccessToken"]}).expect(401)
        port.get().expect(403)
    assert passed == {}
    envd.get("/health", {"X-Access-Token": sandbox["envdAccessToken"]}).expect(204)
    port.get("/", {"E2B-Traffic-Access-Token": sandbox["trafficAccessToken"]}).expect(502)
    b.delete(f"/e2b/sandboxes/{sandbox['sandboxID']}").expect(204)


# MCP


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_mcps_client(fleet, mode):
    mcp = pytest.importorskip("mcp", reason="the client needs Python 3.11")
    import httpx2
    from mcp.client.streamable_http import streamable_http_client

    async def converse(client):
        session = (await client.call_tool("create_session")).structured_content
        named = {"session_id": session["session_id"]}

        async def run(code):
            return await client.call_tool("run_code", {"code": code, "language": "bash", **named})

        await run("x=21")
        for n in range(3):
            sleeping = asyncio.create_task(run(f"touch begun{n}; sleep 600"))
            while (await client.call_tool("read_file", {"path": f"begun{n}", **named})).is_error:
                await asyncio.sleep(0.02)
            sleeping.cancel()
            await asyncio.wait([sleeping])
            assert (await run("echo $((x * 2))")).content[0].text == "42\n"
        assert not (await client.call_tool("end_session", named)).is_error
        return named

    async def connect_and_converse():
        headers = {"Authorization": f"Bearer {KEY}"}
        async with httpx2.AsyncClient(headers=headers, timeout=120, trust_env=False) as http:
            server = streamable_http_client(f"{fleet.url}/mcp", http_client=http)
            async with mcp.Client(server, mode=mode) as client:
                return await converse(client)

    named = asyncio.run(connect_and_converse())
    statuses = [job["status"] for job in fleet.client.items("/jobs", **named)]
    assert statuses == ["succeeded", "cancelled"] * 3 + ["succeeded"]


def test_an_mcp_call_is_cancelled_through_a_third_replica(fleet, session):
    a, b, c = fleet.clients
    named = {"Mcp-Session-Id": a.post("/mcp", mcp_wire.initialize()).headers["Mcp-Session-Id"]}
    call = mcp_wire.tool_call("run_code", mcp_wire.SLEEP | {"session_id": session.id})
    with contextlib.closing(b.send("POST", "/mcp", call, headers=named)) as connection:
        [job] = wait_for(lambda: a.items("/jobs", session_id=session.id, status="running"))
        c.post("/mcp", mcp_wire.cancellation(call), headers=named).expect(202)
        assert connection.getresponse().read() == b""
    assert a.finished(job["id"])["status"] == "cancelled"


def test_an_mcp_call_without_a_session_id_is_cancelled_if_no_other_has_its_id(fleet):
    a, b, c = fleet.clients
    call = mcp_wire.tool_call("run_code", mcp_wire.SLEEP)
    with contextlib.ExitStack() as stack:
        first = stack.enter_context(contextlib.closing(a.send("POST", "/mcp", call)))
        first_job = mcp_wire.running_job(a)
        second = stack.enter_context(contextlib.closing(b.send("POST", "/mcp", call)))
        wait_for(lambda: len(b.items("/jobs", status="running")) == 2, "both to run")
        a.post("/mcp", mcp_wire.cancellation(call)).expect(202)
        cancel(a, first_job)
        assert json.load(first.getresponse())["id"] == call["id"]
        assert b.job(mcp_wire.running_job(b), wait_ms=500)["status"] == "running"
        c.post("/mcp", mcp_wire.cancellation(call)).expect(202)
        assert second.getresponse().read() == b""


def test_an_mcp_batch_names_sessions_on_several_replicas(fleet):
    with contextlib.ExitStack() as stack:
        sessions = [stack.enter_context(Session(client)) for client in fleet.clients]
        calls = [
            mcp_wire.tool_call("run_code", {"code": code, "session_id": each.id, **BASH})
            for each in sessions
            for code in (f"echo {each.id} >>log", "cat log")
        ]
        responses = fleet["b"].client.post("/mcp", calls).expect(200)
        [alone] = fleet["b"].client.post("/mcp", calls[1:2]).expect(200)
    assert [response["id"] for response in responses] == [call["id"] for call in calls]
    printed = [mcp_wire.text_of(response["result"]) for response in [*responses[1::2], alone]]
    assert printed == [f"{each.id}\n" for each in [*sessions, sessions[0]]]
