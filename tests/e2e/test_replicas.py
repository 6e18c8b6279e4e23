"""deploy/haproxy.cfg, as it is shipped, in front of three replicas."""

import contextlib
import csv
import http.server
import json
import os
import shutil
import signal
import socket
import subprocess
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.client import Client, wait_for
from support.e2b_clients import e2b_pointed_at
from support.ports import Visitor, open_port, start_app
from support.running import PATIENT, UNJUDGED
from support.service import Service
from support.sessions import Session
from support.shared import ROOT

HAPROXY = shutil.which("haproxy", path=os.environ["PATH"] + ":/usr/sbin")
pytestmark = pytest.mark.skipif(not HAPROXY, reason="haproxy is not installed")

KEY = "a key for all three replicas"
NODES = ("a", "b", "c")
ECHO = {"code": "echo hi", "language": "bash", "limits": PATIENT}
SLEEP = ECHO | {"code": "sleep 100"}


def start_proxy(ports, admin_socket, resources):
    """Starts HAProxy in front of three ports, and returns its URL."""
    listener = resources.enter_context(socket.create_server(("127.0.0.1", 0)))
    addresses = {
        f"REPLICA_{node.upper()}": f"127.0.0.1:{port}"
        for node, port in zip(NODES, ports, strict=True)
    }
    proxy = subprocess.Popen(
        [HAPROXY, "-db", "-f", ROOT / "deploy/haproxy.cfg"],
        env=addresses | {"LISTEN": f"fd@{listener.fileno()}", "ADMIN_SOCKET": admin_socket},
        pass_fds=[listener.fileno()],
    )
    resources.callback(proxy.wait)
    resources.callback(proxy.terminate)
    wait_for(lambda: os.path.exists(admin_socket), "HAProxy to start")
    return f"http://127.0.0.1:{listener.getsockname()[1]}"


class Fleet:
    def __init__(self, directory, resources):
        self.replicas = {node: self._start_replica(node, resources) for node in NODES}
        self._admin_socket = str(directory / "admin")
        ports = [replica.port for replica in self.replicas.values()]
        self.url = start_proxy(ports, self._admin_socket, resources)
        self.client = Client(self.url, KEY)

    @staticmethod
    def _start_replica(node, resources):
        # Bound and not listening, this keeps the port for the replica between its starts.
        holder = resources.enter_context(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        flags = ("--node", node, "--listen", f"127.0.0.1:{holder.getsockname()[1]}")
        replica = Service(*flags, "--start", "cold", *UNJUDGED, env={"CORDON_API_KEY": KEY})
        return resources.enter_context(replica)

    def admin(self, command):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(self._admin_socket)
            connection.sendall(f"{command}\n".encode())
            return connection.makefile().read()

    def await_state(self, node, **wanted):
        def has_state():
            rows = csv.DictReader(self.admin("show stat any 4 -1").splitlines())
            return any(row["svname"] == node and wanted.items() <= row.items() for row in rows)

        wait_for(has_state, f"{node} to have {wanted}")

    def running_jobs(self):
        clients = (replica.client for replica in self.replicas.values())
        return [job["id"] for client in clients for job in client.items("/jobs", status="running")]

    @contextlib.contextmanager
    def killed(self, node):
        self.replicas[node].kill()
        try:
            yield
        finally:
            self.replicas[node].start()
            self.await_state(node, status="UP")


@pytest.fixture(scope="module")
def started_fleet(tmp_path_factory):
    with contextlib.ExitStack() as resources:
        yield Fleet(tmp_path_factory.mktemp("fleet"), resources)


@pytest.fixture
def fleet(started_fleet):
    for node in NODES:
        started_fleet.await_state(node, status="UP", scur="0")
    return started_fleet


def node_of(identifier):
    return identifier.split("-")[0]


def one_on_each_replica(make):
    """Calls `make`, which returns an id, until every replica has made one."""
    made = {}
    for _ in range(30):
        identifier = make()
        made[node_of(identifier)] = identifier
        if len(made) == len(NODES):
            return made.values()
    raise AssertionError(f"only {list(made)} got work")


def keyed(client, key, body=ECHO):
    return client.post("/execute", body, headers={"Idempotency-Key": key})


def call_tool(client, name, headers=None, **arguments):
    params = {"name": name, "arguments": arguments}
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    result = client.post("/mcp", request, headers=headers).expect(200)["result"]
    assert not result["isError"], result
    return result


def test_new_work_goes_to_the_least_loaded_and_a_hang_up_cancels(fleet):
    callers = [fleet.client.send("POST", "/execute", SLEEP) for _ in range(2)]
    wait_for(lambda: len(fleet.running_jobs()) == 2, "two jobs to run")
    (idle,) = set(NODES) - set(map(node_of, fleet.running_jobs()))
    for _ in range(4):
        assert node_of(fleet.client.execute(**ECHO)["id"]) == idle
        fleet.await_state(idle, scur="0")
    for caller in callers:
        caller.close()
    wait_for(lambda: not fleet.running_jobs(), "the jobs to be cancelled")


def test_a_poll_finds_all_of_a_keys_judge0_submissions(fleet):
    client = fleet.client.with_key(None)
    body = {"language_id": 46, "source_code": "true"}
    forms = [{"X-Auth-Token": KEY}, {"X-RapidAPI-Key": KEY}, {"Authorization": f"Bearer {KEY}"}]
    posted = [
        client.post("/judge0/submissions?wait=true", body, headers=form) for form in forms * 2
    ]
    params = {"tokens": ",".join(answer.expect(201)["token"] for answer in posted)}
    params |= {"X-Auth-Token": KEY, "fields": "status_id"}
    shown = client.get("/judge0/submissions/batch", params=params).expect(200)
    assert shown["submissions"] == [{"status_id": 3}] * len(posted)


def test_jobs_and_their_events_find_their_replica(fleet):
    client = fleet.client
    for job_id in one_on_each_replica(lambda: client.submit(**ECHO)["id"]):
        assert client.finished(job_id)["stdout"] == "hi\n"
        assert list(client.events(job_id))[-1].data["id"] == job_id
        listed = client.get("/jobs", headers={"Cordon-Node": node_of(job_id)}).expect(200)
        assert job_id in [job["id"] for job in listed["items"]]


def test_sessions_find_their_replica(fleet):
    client = fleet.client
    for session in one_on_each_replica(lambda: client.post("/sessions", {}).expect(201)["id"]):
        client.put(f"/sessions/{session}/files/big", body=bytes(1 << 20))
        call = {"code": "wc -c < big", "language": "bash"}
        job = client.post(f"/sessions/{session}/execute", call).expect(200)
        assert job["stdout"] == f"{1 << 20}\n"
        assert [item["id"] for item in client.items("/jobs", session_id=session)] == [job["id"]]
        assert client.delete(f"/sessions/{session}").status < 300


def test_e2b_sandboxes_find_their_replica(fleet):
    e2b = pytest.importorskip("e2b", reason="E2B's client needs Python 3.11")
    key = "e2b_" + "5" * 64
    for replica in fleet.replicas.values():
        replica.command("keys", "create", "e2b", "--from-stdin", input="cordon_" + "5" * 64)
        holder = replica.client.with_key(key)
        wait_for(lambda holder=holder: holder.get("/limits").status == 200, "the key to work")
    with e2b_pointed_at(fleet, key):
        for sandbox_id in one_on_each_replica(lambda: e2b.Sandbox.create().sandbox_id):
            sandbox = e2b.Sandbox.connect(sandbox_id)
            sandbox.files.write("note", sandbox_id)
            assert sandbox.commands.run("cat note").stdout == sandbox_id
            visitor = Visitor(fleet.client, f"http://{sandbox.get_host(3000)}")
            assert b"Nothing listens" in visitor.get().body
            assert sandbox.kill()


def test_ports_find_their_replica(fleet):
    for session_id in one_on_each_replica(lambda: Session(fleet.client).id):
        with Session(fleet.client, {"id": session_id}) as session:
            start_app(session)
            visitor = open_port(session)
            assert visitor.host.endswith(fleet.url.rsplit(":", 1)[1])
            assert visitor.get("/jobs/a-job_1").json["target"] == "/jobs/a-job_1"
            with visitor.websocket() as websocket:
                assert websocket.echo(b"hi") == b"hi"


def test_mcp_calls_find_their_session(fleet):
    def create_session():
        return call_tool(fleet.client, "create_session")["structuredContent"]["session_id"]

    for session in one_on_each_replica(create_session):
        # The id comes last, and well past HAProxy's usual buffer.
        call_tool(fleet.client, "write_file", path="a", content="x" * 100000, session_id=session)
        result = call_tool(
            fleet.client, "run_code", code="wc -c a", language="bash", session_id=session
        )
        assert "100000" in result["content"][0]["text"]
        saved = call_tool(fleet.client, "save_session", session_id=session)["structuredContent"]
        call_tool(fleet.client, "end_session", session_id=session)
        for _ in NODES:  # A request that is not routed by its id goes to each replica in turn.
            fleet.client.get(f"/snapshots/{saved['snapshot_id']}").expect(200)
        for _ in NODES:
            copy = fleet.client.post("/sessions", {"snapshot": saved["snapshot_id"]}).expect(201)
            fleet.client.delete(f"/sessions/{copy['id']}").expect(200)
        deleted = call_tool(fleet.client, "delete_snapshot", snapshot_id=saved["snapshot_id"])
        assert not deleted.get("isError")


@pytest.mark.parametrize("node", NODES)
def test_an_mcp_client_stays_on_the_replica_that_greeted_it(fleet, node):
    result = call_tool(fleet.client, "create_session", {"Mcp-Session-Id": f"{node}-mcp_0"})
    assert node_of(result["structuredContent"]["session_id"]) == node


def test_simultaneous_repeats_make_one_job(fleet):
    def repeat():
        key = uuid.uuid4().hex
        with ThreadPoolExecutor(4) as pool:
            answers = pool.map(lambda _: keyed(fleet.client, key).expect(200), range(4))
        (job_id,) = {job["id"] for job in answers}
        return job_id

    one_on_each_replica(repeat)


def test_killing_a_replica_loses_only_its_running_work_and_repeats_nothing(fleet):
    client, key = fleet.client, uuid.uuid4().hex
    unanswered = client.send("POST", "/execute", SLEEP, headers={"Idempotency-Key": key})
    (lost,) = wait_for(fleet.running_jobs, "the job to run")
    finished = one_on_each_replica(lambda: client.execute(**ECHO)["id"])
    # Stored before its answer, and so is every job before it.
    for replica in fleet.replicas.values():
        replica.client.finished(replica.client.submit(**ECHO)["id"])

    with fleet.killed(node_of(lost)), contextlib.closing(unanswered):
        assert {client.execute(**ECHO)["status"] for _ in range(6)} == {"succeeded"}
        fleet.await_state(node_of(lost), status="DOWN")
        repeat = client.send("POST", "/execute", SLEEP, headers={"Idempotency-Key": key})
        with contextlib.closing(repeat):
            assert repeat.getresponse().status == 503
        meanwhile = {f"key {n}": keyed(client, f"key {n}").expect(200)["id"] for n in range(9)}

    first = keyed(client, key, SLEEP).expect(200)
    assert (first["id"], first["status"]) == (lost, "interrupted")
    assert {key: keyed(client, key).expect(200)["id"] for key in meanwhile} == meanwhile
    assert {client.job(job_id)["status"] for job_id in finished} == {"succeeded"}


def test_a_rolling_restart_under_load_fails_no_request(fleet):
    restarted = threading.Event()

    def load():
        statuses = []
        while not restarted.is_set():
            statuses.append(fleet.client.execute(**ECHO | {"code": "sleep 0.05"})["status"])
        return statuses

    with ThreadPoolExecutor(4) as pool:
        loads = [pool.submit(load) for _ in range(4)]
        try:
            for node, replica in fleet.replicas.items():
                replica.restart()
                fleet.await_state(node, status="UP")
        finally:
            restarted.set()
    assert {status for each in loads for status in each.result()} == {"succeeded"}


def test_a_replica_in_maintenance_gets_no_new_work_and_answers_for_its_own(fleet):
    client = fleet.client
    job_id = client.execute(**ECHO)["id"]
    node = node_of(job_id)
    fleet.admin(f"set server any/{node} state maint")
    try:
        new = [client.execute(**ECHO) for _ in range(4)]
        new += [keyed(client, f"maintenance {n}").expect(200) for n in range(9)]
        assert node not in {node_of(job["id"]) for job in new}
        assert client.job(job_id)["stdout"] == "hi\n"
    finally:
        fleet.admin(f"set server any/{node} state ready")


def test_a_job_whose_replica_dies_is_not_run_again(fleet):
    with contextlib.closing(fleet.client.send("POST", "/execute", SLEEP)) as caller:
        (lost,) = wait_for(fleet.running_jobs, "the job to run")
        caller.sock.settimeout(20)
        with fleet.killed(node_of(lost)):
            assert caller.getresponse().status == 502
        assert fleet.running_jobs() == []


def test_a_draining_replica_tells_a_balancer_that_nothing_ran(fleet):
    replica = fleet.replicas["a"]
    sleeper = replica.client.submit(**SLEEP)["id"]
    replica.client.wait_for_status(sleeper, "running")
    replica.process.send_signal(signal.SIGTERM)
    try:
        wait_for(lambda: replica.client.post("/execute", ECHO).status == 503, "the drain")
        asking = replica.client.send(
            "POST", "/execute", ECHO, headers={"Cordon-Retry-Status": "425"}
        )
        with contextlib.closing(asking):
            assert asking.getresponse().status == 425
        assert {fleet.client.execute(**ECHO)["status"] for _ in range(3)} == {"succeeded"}
    finally:
        replica.kill()
        replica.start()


class FailingReplica(http.server.BaseHTTPRequestHandler):
    """Passes health checks. A POST is noted, and then gets the `outcome` that its body names."""

    protocol_version = "HTTP/1.1"

    def handle(self):
        with contextlib.suppress(ConnectionResetError):  # HAProxy resets after a health check.
            super().handle()

    def answer(self, status, body=b""):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        self.answer(200, b'{"isolation": {}, "items": []}')

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.posts.append(body)
        if body["outcome"] == "crash":
            self.close_connection = True
        else:
            reply = {"jsonrpc": "2.0", "id": body.get("id"), "result": {}}
            self.answer(body["outcome"], json.dumps(reply).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def failing():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), FailingReplica) as server:
        server.posts = []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def status_through_proxy(ports, directory, outcome, headers=None):
    with contextlib.ExitStack() as resources:
        client = Client(start_proxy(ports, str(directory / "admin"), resources))
        caller = client.send("POST", "/execute", {"outcome": outcome}, headers=headers)
        with contextlib.closing(caller):
            return caller.getresponse().status


@pytest.mark.parametrize("headers", [{}, {"Cordon-Node": "b"}, {"Idempotency-Key": "k"}], ids=str)
@pytest.mark.parametrize(("outcome", "status"), [("crash", 502), (503, 503)])
def test_what_may_have_run_is_sent_once(failing, tmp_path, headers, outcome, status):
    assert status_through_proxy([failing.server_port] * 3, tmp_path, outcome, headers) == status
    assert len(failing.posts) == 1


def test_what_no_replica_began_is_retried_and_then_a_503(failing, tmp_path):
    assert status_through_proxy([failing.server_port] * 3, tmp_path, 425) == 503
    assert len(failing.posts) > 1


def test_the_mcp_bridge_sends_a_call_once(failing, start_service):
    url = f"http://127.0.0.1:{failing.server_port}"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with start_service(start=False).spawn("mcp", "--url", url, **pipes) as bridge:
        # The first call leaves a connection that could be reused.
        for outcome, member in (200, "result"), ("crash", "error"):
            call = {"jsonrpc": "2.0", "id": 1, "method": "ping", "outcome": outcome}
            print(json.dumps(call), file=bridge.stdin, flush=True)
            assert member in json.loads(bridge.stdout.readline())
    assert [post["outcome"] for post in failing.posts] == [200, "crash"]
