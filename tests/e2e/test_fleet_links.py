"""What lies between two replicas: marks, TLS, and peers that are gone, frozen or false."""

import contextlib
import ctypes
import http.client
import re
import signal
import socket
import ssl
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import mcp_wire, wire
from support.certificates import issue_certificate
from support.client import wait_for
from support.jobs import new_tag, wait_for_tagged
from support.ports import Visitor, open_port, start_app
from support.running import PATIENT, UNJUDGED
from support.sessions import Session

KEY = "the key of both replicas"
KEYED = {"size": 2, "env": {"CORDON_API_KEY": KEY}, "start": False}
BASH = {"language": "bash", "limits": PATIENT}
FAILURE = "a replica did not answer"
SO_ATTACH_FILTER = 26


class Tap:
    """Passes connections on to `port`, or answers with `reply`, and records what is sent."""

    def __init__(self):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        self.port = self.reply = self.cut_at = None
        self.sent, self._sockets = bytearray(), []
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near = self.listener.accept()[0]
                # Like a network, it holds little, so a slow reader's pace shows at the far end.
                near.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, 1 << 16)
                far = socket.create_connection(("127.0.0.1", self.port))
                self._sockets += [near, far]
                threading.Thread(target=self._inward, args=(near, far), daemon=True).start()
                threading.Thread(target=self._outward, args=(near, far), daemon=True).start()

    def _inward(self, near, far):
        with contextlib.suppress(OSError):
            while data := near.recv(65536):
                self.sent += data
                near.sendall(self.reply) if self.reply else far.sendall(data)
            far.shutdown(socket.SHUT_WR)

    def _outward(self, near, far):
        with contextlib.suppress(OSError):
            while (data := far.recv(65536)) and not (self.cut_at and self.cut_at in data):
                near.sendall(data)
            near.shutdown(socket.SHUT_RDWR)

    def drop_packets(self):
        """Nothing more arrives on the connections that it has, so nothing is acknowledged."""
        return_nothing = ctypes.create_string_buffer(struct.pack("HBBI", 0x06, 0, 0, 0))
        program = struct.pack("HP", 1, ctypes.addressof(return_nothing))
        for near in self._sockets[::2]:
            near.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER, program)

    def reset(self, port):
        """Ends every connection, and forgets everything."""
        for each in self._sockets:
            with each, contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        self.port, self.reply, self.cut_at = port, None, None
        self.sent, self._sockets = bytearray(), []

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
        self.reset(None)


@pytest.fixture(scope="module")
def tapped(start_module_fleet):
    """Two replicas, a tap in front of a, and a session on a that is called through b."""
    with contextlib.closing(Tap()) as tap:
        fleet = start_module_fleet(*UNJUDGED, "--client-timeout-ms", "2000", **KEYED)
        fleet["a"].flags += ["--advertise", tap.url]
        fleet.start()
        yield fleet, tap, Session(fleet["b"].client, Session(fleet["a"].client).created)


@pytest.fixture
def tap(tapped):
    fleet, tap, _ = tapped
    tap.reset(fleet["a"].port)
    return tap


def expect_unavailable(answer):
    assert (answer.status, answer.headers["Retry-After"]) == (503, "1"), answer.body
    return answer


def test_a_request_ends_if_the_network_to_a_live_replica_is_cut(start_fleet):
    with contextlib.closing(Tap()) as tap:
        fleet = start_fleet(*UNJUDGED, **KEYED)
        fleet["a"].flags += ["--advertise", tap.url]
        fleet["b"].flags += ["--lease-ms", "2000"]
        fleet.start()
        tap.reset(fleet["a"].port)
        session = Session(fleet["b"].client, Session(fleet["a"].client).created)
        session.sh("true")
        tap.drop_packets()
        expect_unavailable(fleet["b"].client.get(f"/sessions/{session.id}/files"))
        assert "no packet has come" in fleet.log_entries(FAILURE)[0]["cause"]
        assert [node["status"] for node in fleet["a"].client.items("/nodes")] == ["up", "up"]


def test_a_mark_works_once_and_for_one_request_only(tapped, tap):
    fleet, _, session = tapped
    session.sh("echo once >>marked")
    request = bytes(tap.sent[tap.sent.index(b"POST ") :])
    assert f"Host: 127.0.0.1:{fleet['b'].port}\r\n".encode() in request
    with wire.connect(fleet["a"]) as connection:
        connection.sendall(request)
        assert "already taken" in wire.read_answer(connection).expect(503)["detail"]
    assert session.sh("cat marked") == "once\n"

    mark = re.search(rb"Cordon-Forwarded: (\S+)", request)[1].decode()
    for claim in (mark, "1", ""):
        for client in fleet.clients:
            refused = client.get(session.path, headers={"Cordon-Forwarded": claim})
            assert "Only a replica" in refused.expect(403)["detail"]


def test_a_request_whose_answer_is_lost_is_not_sent_again(tapped, tap):
    _, _, session = tapped
    session.sh("true")
    tap.cut_at = b"HTTP/1.1 200"
    answer = expect_unavailable(session.post("echo lost-answer | tee -a lost", **BASH))
    assert "may have begun" in answer.json["detail"]
    tap.cut_at = None
    assert session.sh("cat lost") == "lost-answer\n"


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}", "no replica with this seal key"),
        (b"HTTP/1.1 101 Switching\r\n\r\nmore", "no replica with this seal key"),
        (b"SSH-2.0-other\r\n\r\n", "does not speak HTTP"),
        (None, "another replica answers there"),
    ],
)
def test_another_program_at_the_address_is_never_sent_the_key(tapped, tap, reply, cause):
    fleet, _, session = tapped
    tap.reset(fleet["b"].port)
    tap.reply = reply
    expect_unavailable(session.post("echo stray", **BASH))
    assert b"OPTIONS" in tap.sent
    assert KEY.encode() not in tap.sent
    assert b"stray" not in tap.sent
    assert cause in fleet["b"].log_entries(FAILURE)[-1]["cause"]


def test_a_job_is_read_and_cancelled_without_its_replica(tapped, tap):
    fleet, _, session = tapped
    job_id = session.start("echo begun; sleep 600", **BASH)
    tap.reset(fleet["b"].port)
    assert session.client.job(job_id)["status"] == "running"
    assert session.client.post(f"/jobs/{job_id}/cancel").expect(200)["status"] == "cancelled"


def test_an_unread_command_stream_outlasts_the_client_timeout(tapped, tap):
    """E2B's client reads a background command's output only when it is asked to wait for it."""
    e2b = pytest.importorskip("e2b", reason="E2B's client needs Python 3.11")
    from support.e2b_clients import e2b_pointed_at

    fleet, _, _ = tapped
    with e2b_pointed_at(fleet["a"], KEY):
        sandbox_id = e2b.Sandbox.create().sandbox_id
    with e2b_pointed_at(fleet["b"], KEY), e2b.Sandbox.connect(sandbox_id) as sandbox:
        command = sandbox.commands.run("seq 100000", background=True)
        with wire.connect(fleet["b"]) as idle:
            assert idle.recv(1) == b""
        assert command.wait().stdout.split() == [str(n + 1) for n in range(100000)]


def test_a_slow_reader_of_a_forwarded_download_is_not_cut(tapped, tap):
    """It reads for longer than the client timeout, at far less than the kernel's buffers hold."""
    fleet, _, session = tapped
    size = 16 << 20
    session.sh(f"head -c {size} /dev/zero >slow")
    with wire.connect(fleet["b"], receive_buffer=1 << 16) as connection:
        connection.sendall(wire.head("GET", f"{session.path}/files/slow", {"X-API-Key": KEY}))
        with http.client.HTTPResponse(connection) as response:
            response.begin()
            for _ in range(12):
                size -= len(response.read(1 << 16))
                time.sleep(0.25)
            assert len(response.read()) == size


def test_a_dead_peer_gives_503_in_each_protocol(start_fleet):
    fleet = start_fleet(*UNJUDGED, "--lease-ms", "120000", **KEYED).start()
    a, b = fleet.clients
    session = Session(b, Session(a).created)
    visitor = open_port(session)
    sandbox = a.post("/e2b/sandboxes", {"templateID": "base"}).expect(201)
    envd = {"E2b-Sandbox-Id": sandbox["sandboxID"], "X-Access-Token": sandbox["envdAccessToken"]}
    tag = new_tag()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(session.post, "sleep 600", metadata=tag, **BASH)
        wait_for_tagged(a, tag, "running")
        fleet["a"].kill()
        expect_unavailable(running.result())

    assert expect_unavailable(session.post("1")).json["code"] == "unavailable"
    expect_unavailable(session.upload("file", b"content"))
    assert expect_unavailable(visitor.get()).text.startswith("Cordon: ")
    assert expect_unavailable(b.get(f"/e2b/sandboxes/{sandbox['sandboxID']}")).json["code"] == 503
    listed = b.post("/e2b/process.Process/List", {}, headers=envd)
    assert expect_unavailable(listed).json["code"] == "unavailable"
    call = mcp_wire.tool_call("run_code", {"code": "1", "session_id": session.id})
    assert expect_unavailable(b.post("/mcp", call)).json["error"]["code"] == -32603


def test_a_frozen_peer_is_given_up_when_its_lease_ends(start_fleet):
    fleet = start_fleet(*UNJUDGED, **KEYED)
    fleet["a"].flags += ["--lease-ms", "3000"]
    fleet["b"].flags += ["--lease-ms", "3000"]
    a, b = fleet.start().clients
    session, tag = Session(b, Session(a).created), new_tag()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(session.post, "sleep 600", metadata=tag, **BASH)
        wait_for_tagged(a, tag, "running")
        fleet["a"].freeze()
        expect_unavailable(running.result())
    fleet["a"].kill()


def test_a_drain_shows_no_error_to_a_sessions_callers(start_fleet):
    fleet = start_fleet(*UNJUDGED, env=KEYED["env"])
    created = Session(fleet["a"].client).created
    stopped = threading.Event()

    def keep_calling(name):
        session, count = Session(fleet[name].client, created), 0
        while not stopped.is_set():
            session.sh(f"echo >>{name}")
            session.upload(f"{name}.copy", b"\n" * (count := count + 1)).expect(200)
        return count

    watcher = Session(fleet["b"].client, created)
    with ThreadPoolExecutor() as pool:
        callers = {name: pool.submit(keep_calling, name) for name in "bc"}
        try:
            wait_for(lambda: {"b", "c"} <= set(watcher.files()), "both to call")
            fleet["a"].stop(signal.SIGTERM)
        finally:
            stopped.set()
    for name, caller in callers.items():
        for path in (name, f"{name}.copy"):
            assert watcher.download(path).expect(200) == b"\n" * caller.result()


def test_tls_between_replicas_is_verified(start_fleet):
    """a and b trust the authority and c does not. b is advertised under a name that it lacks."""
    fleet = start_fleet(*UNJUDGED, env=KEYED["env"], start=False)
    authority, authority_key = issue_certificate(fleet.directory, "authority")
    certificate, key = issue_certificate(
        fleet.directory,
        "replica",
        *("-CA", authority, "-CAkey", authority_key),
        *("-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"),
    )
    key.chmod(0o644)
    for replica in fleet.replicas:
        replica.flags += ["--tls-cert", certificate, "--tls-key", key]
        replica.client.tls = ssl.create_default_context(cafile=authority)
        replica.client.tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        replica.env["SSL_CERT_FILE"] = None if replica.name == "c" else authority
    port = fleet["b"].env["CORDON_LISTEN"].split(":")[1]
    fleet["b"].flags += ["--advertise", f"https://localhost:{port}"]
    a, b, c = fleet.start().clients

    created = Session(a, limits=PATIENT).created
    session, data = Session(b, created), bytes(range(256)) * 8000
    session.upload("data", data).expect(200)
    assert session.download("data").expect(200) == data
    start_app(session)
    with Visitor(b, open_port(session).url).websocket() as websocket:
        assert websocket.echo(data) == data

    expect_unavailable(Session(c, created).post("1"))
    assert "certificate" in fleet["c"].log_entries(FAILURE)[-1]["cause"]
    expect_unavailable(Session(a, Session(b).created).post("1"))
    assert "localhost" in fleet["a"].log_entries(FAILURE)[-1]["cause"]
