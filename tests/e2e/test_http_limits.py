"""Large bodies, and slow, idle or many clients."""

import contextlib
import json
import re
from pathlib import Path

import pytest
from support import wire
from support.client import wait_for
from support.ports import open_port, start_app
from support.sessions import Session

MIB = 1 << 20
HELD = 'cordon_budget_used_bytes{budget="bodies"}'
STALLED = 'cordon_http_connections_dropped_total{reason="stalled"}'


@pytest.fixture(scope="module")
def tight(start_module_service):
    return start_module_service("--start", "cold", "--body-budget-mb", 4, "--max-connections", 16)


@pytest.fixture(scope="module")
def impatient(start_module_service):
    return start_module_service("--start", "cold", "--client-timeout-ms", 1000)


@pytest.fixture
def connect():
    with contextlib.ExitStack() as stack:
        yield lambda *words: stack.enter_context(wire.connect(*words))


def peak_bytes(service):
    status = Path(f"/proc/{service.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) * 1024


def test_an_oversized_body_is_refused_and_not_kept(impatient):
    before = peak_bytes(impatient)
    refusal = impatient.client.post("/execute", body=b" " * (100 * MIB)).expect(413)
    assert (refusal["code"], "32 MiB" in refusal["detail"]) == ("too_large", True)
    assert peak_bytes(impatient) - before < 16 * MIB


@pytest.mark.parametrize("headers", [{}, {"Expect": "100-continue"}])
def test_an_oversized_body_is_refused_before_it_is_sent(service, connect, headers):
    connection = connect(service)
    connection.sendall(wire.head("POST", "/execute", {"Content-Length": 33 * MIB} | headers))
    assert connection.recv(4096).startswith(b"HTTP/1.1 413")


def test_an_oversized_chunked_body_is_refused(client):
    client.post("/execute", body=(b" " * MIB for _ in range(40))).expect(413)


def test_a_body_of_the_largest_size_is_taken(client):
    body = b'{"code": "print(1)"}'.ljust(32 * MIB)
    assert client.post("/execute", body=body).expect(200)["stdout"] == "1\n"


def test_a_body_of_tiny_values_is_not_parsed(client):
    refusal = client.post("/execute", body=b"[" + b"{}," * MIB + b"{}]").expect(413)
    assert "keys and values" in refusal["detail"]


def test_a_spent_budget_refuses_large_bodies_only(tight, connect):
    client = tight.client
    large = {"code": "print(len(input()))", "stdin": "x" * MIB}
    hog = connect(tight)
    wait_for(lambda: client.metrics()[HELD] == 0)
    hog.sendall(
        wire.head("POST", "/execute", {"Content-Length": 4 * MIB, "Expect": "100-continue"})
    )
    assert hog.recv(4096).startswith(b"HTTP/1.1 100")
    assert client.post("/execute", large).status == 200  # declaring a size takes nothing
    wait_for(lambda: client.metrics()[HELD] == 0)

    hog.sendall(b" " * (4 * MIB - 1))
    wait_for(lambda: client.metrics()[HELD] == 4 * MIB - 1)
    for body in (json.dumps(large).encode(), iter([json.dumps(large).encode()])):
        answer = client.post("/execute", body=body)
        assert (answer.expect(429)["code"], answer.headers["Retry-After"]) == ("busy", "1")
    assert client.execute("print(1)")["stdout"] == "1\n"

    hog.close()
    wait_for(lambda: client.metrics()[HELD] == 0, "the budget to come back")
    assert client.post("/execute", large).expect(200)["stdout"] == f"{MIB}\n"


def test_a_body_that_can_never_fit_is_not_told_to_retry(tight):
    answer = tight.client.post("/execute", {"code": "1", "stdin": "x" * (3 * MIB)})
    assert "--body-budget-mb" in answer.expect(413)["detail"]


def test_idle_connections_make_room_for_new_ones(tight, connect):
    idle = [connect(tight) for _ in range(200)]
    assert tight.client.execute("print(1)")["stdout"] == "1\n"
    wait_for(lambda: wire.is_closed(idle[0]))
    assert not wire.is_closed(idle[-1])


def test_past_the_connection_limit_comes_429_and_health_answers(tight, connect):
    client = tight.client
    job = client.submit("import time; time.sleep(100)", limits={"timeout_ms": 100000})
    streams = []
    while len(streams) < 16:
        stream = connect(tight)
        stream.sendall(wire.head("GET", f"/jobs/{job['id']}/events"))
        if stream.recv(4096).startswith(b"HTTP/1.1 200"):  # an earlier request may still count
            streams.append(stream)
    assert "--max-connections" in client.get("/limits").expect(429)["detail"]
    client.get("/health").expect(200)
    for stream in streams:
        stream.close()
    wait_for(lambda: client.post(f"/jobs/{job['id']}/cancel").status == 200)


def test_silent_and_dripping_clients_are_dropped(impatient, connect):
    silent, in_headers, in_body = (connect(impatient) for _ in range(3))
    in_headers.sendall(b"GET /health HTTP/1.1\r\nX-Slow: ")
    in_body.sendall(wire.head("POST", "/execute", {"Content-Length": MIB}))

    def dripped_in_vain():
        for connection in (in_headers, in_body):
            with contextlib.suppress(ConnectionError):
                connection.send(b" ")
        return all(wire.is_closed(each) for each in (silent, in_headers, in_body))

    wait_for(dripped_in_vain, "the service to drop them")
    assert impatient.client.metrics()[STALLED] >= 3


def test_a_client_that_does_not_read_is_dropped(impatient, connect):
    client = impatient.client
    body = json.dumps({"code": "print('x' * 12_000_000)", "limits": {"output_bytes": 16 * MIB}})
    connection = connect(impatient, 4096)
    connection.sendall(wire.head("POST", "/execute", {"Content-Length": len(body)}) + body.encode())
    wait_for(
        lambda: any(
            line.get("cut_short") and line["status"] == 200
            for line in impatient.log_entries("request")
        )
    )
    wait_for(lambda: client.metrics()[HELD] == 0)


def test_the_time_that_a_job_takes_is_not_the_clients(impatient):
    jobs = [{"code": "pass"}, {"code": "import time; time.sleep(1.5)"}]
    assert impatient.client.execute(**jobs[1])["status"] == "succeeded"
    items = impatient.client.post("/batch", {"jobs": jobs}).expect(200)["items"]
    assert [job["status"] for job in items] == ["succeeded"] * 2


def test_stored_output_counts_while_it_is_streamed(tight, connect):
    client = tight.client
    job = client.execute("print('x' * (12 << 20))", limits={"output_bytes": 16 * MIB})
    paths = [f"/jobs/{job['id']}", f"/jobs/{job['id']}/events"]
    wait_for(lambda: client.metrics()[HELD] == 0)
    idle_reader = connect(tight)
    idle_reader.sendall(wire.head("GET", paths[1], {}))
    assert idle_reader.recv(12) == b"HTTP/1.1 200"
    assert [client.get(path).status for path in paths] == [429, 429]

    idle_reader.close()
    wait_for(lambda: client.metrics()[HELD] == 0, "the budget to come back")
    assert client.job(job["id"])["stdout"] == job["stdout"]


def test_a_websocket_ends_when_its_app_stops_reading(impatient):
    with Session(impatient.client) as session:
        start_app(session)
        with open_port(session).websocket("/socket?never-read") as websocket:
            piece = bytes(MIB)
            with pytest.raises(ConnectionError):
                for _ in range(1024):
                    websocket.sock.sendall(piece)
