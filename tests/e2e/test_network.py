"""Allowed hosts: what real clients reach from a sandbox, and what is refused."""

import contextlib
import os
import queue
import shutil
import socket
import struct
import subprocess
from types import SimpleNamespace

import pytest
from support.client import wait_for
from support.e2b_clients import e2b_pointed_at
from support.hosts import NO_PROXY, Authority, TcpHost, WebHost, echo, flags_for
from support.running import FORCE_COLD, LIGHT, PATIENT, UNJUDGED, denials_of, run
from support.service import IS_ROOT
from support.sessions import Session

ROOMY = {"memory_mb": 256}
TRY = """
import socket
def attempt(host, port):
    try:
        socket.create_connection((host, port), timeout=30).close()
        return "connected"
    except OSError as error:
        return type(error).__name__
"""


def speak_postgres(connection):
    """As much of PostgreSQL's protocol as `psql -c` needs: each query gives one row."""

    def send(kind, body):
        connection.sendall(kind + struct.pack("!I", len(body) + 4) + body)

    stream = connection.makefile("rb")
    while len(stream.read(struct.unpack("!I", stream.read(4))[0] - 4)) == 4:
        connection.sendall(b"N")  # It has asked for encryption.
    send(b"R", bytes(4))
    send(b"Z", b"I")
    while stream.read(1) == b"Q":
        stream.read(struct.unpack("!I", stream.read(4))[0] - 4)
        send(b"T", b"\0\1answer\0" + struct.pack("!IHIhih", 0, 0, 25, -1, -1, 0))
        send(b"D", struct.pack("!HI", 1, 2) + b"42")
        send(b"C", b"SELECT 1\0")
        send(b"Z", b"I")


@pytest.fixture(scope="module")
def hosts():
    with contextlib.ExitStack() as stack:
        authority = stack.enter_context(Authority())
        delivered = queue.Queue()
        made = {
            "web": WebHost("web.test"),
            "secure": WebHost("secure.test", authority),
            "echo": TcpHost("echo.test", echo),
            "sink": TcpHost("sink.test", lambda peer: delivered.put(peer.makefile("rb").read())),
            "database": TcpHost("db.test", speak_postgres),
            "below": TcpHost("api.example.test", echo),
            "books": TcpHost("xn--bcher-kva.test", echo),
            "private": TcpHost("private.test", echo, address="127.0.0.2"),
        }
        for host in made.values():
            stack.enter_context(host)
        yield SimpleNamespace(**made, authority=authority, delivered=delivered)


@pytest.fixture(scope="module")
def service(start_module_service, hosts):
    flags = flags_for(hosts.web, hosts.secure, hosts.echo, hosts.sink, hosts.database, hosts.books)
    flags += ["--allow-host", f"*.example.test:{hosts.below.port}"]
    flags += ["--allow-host", hosts.private.pattern, "--resolve", "private.test=127.0.0.2"]
    # These lead to a listener, so that only the patterns keep a program from it.
    for name in ("api.example.test", "example.test", "notexample.test", "example.test.evil.test"):
        flags += ["--resolve", f"{name}=127.0.0.1"]
    return start_module_service(
        *UNJUDGED, *LIGHT, *flags, env=hosts.authority.service_env, warm=True
    )


@pytest.fixture(scope="module")
def client(service):
    return service.client


def allow(*hosts):
    return {"allow": [host.pattern for host in hosts]}


def reached(job):
    return [(each["host"], each["port"], each["count"]) for each in job["connections"]]


def attempt(client, host, port, **fields):
    job = run(client, TRY + f"print(attempt({host!r}, {port}))", **fields)
    assert job["status"] == "succeeded", job
    return job


def hint_of(job):
    (denial,) = job["denials"]
    return denial["hint"]


# Clients

CLIENTS = {
    "requests": ("python", "import requests\nprint(requests.get('URL').text)"),
    "urllib": (
        "python",
        "import urllib.request\nprint(urllib.request.urlopen('URL').read().decode())",
    ),
    "curl": ("bash", "curl -sS URL"),
    "fetch": ("javascript", "fetch('URL').then((reply) => reply.text()).then(console.log)"),
}


@pytest.mark.parametrize("site", ["web", "secure"])
@pytest.mark.parametrize("name", CLIENTS)
def test_unmodified_clients_reach_an_allowed_host(client, hosts, name, site):
    host = getattr(hosts, site)
    language, code = CLIENTS[name]
    code = code.replace("URL", f"{host.url}/hello")
    job = run(client, code, ROOMY, language=language, network=allow(host))
    assert job["stdout"].strip() == f"hello from {host.name}", job
    assert reached(job) == [(host.name, host.port, 1)]
    assert job["denials"] == []


def test_git_clones(client, hosts):
    script = """
        git init -q -b main . && echo cloned > note && git add note
        git -c user.name=t -c user.email=t@t.test commit -qm first && git update-server-info
    """
    isolated = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
    subprocess.run(script, shell=True, check=True, cwd=hosts.secure.directory, env=isolated)
    code = f"git clone -q {hosts.secure.url}/.git /tmp/copy && cat /tmp/copy/note"
    job = run(client, code, language="bash", network=allow(hosts.secure))
    assert job["stdout"] == "cloned\n", job


def test_psql_queries(client, hosts):
    code = f"psql -h db.test -p {hosts.database.port} -Atc 'SELECT 42'"
    job = run(client, code, language="bash", network=allow(hosts.database))
    assert job["stdout"] == "42\n", job


GO_PROGRAM = """
package main

import ("bufio"; "fmt"; "net"; "os")

func main() {
    _, err := net.Listen("tcp", ":"+os.Args[1])
    fmt.Println(err)
    peer, _ := net.Dial("tcp", "echo.test:"+os.Args[1])
    fmt.Fprintln(peer, "echoed")
    line, _ := bufio.NewReader(peer).ReadString('\\n')
    fmt.Print(line)
    _, err = net.Dial("tcp", "echo.test:1")
    fmt.Println(err != nil)
}
"""


def test_a_static_go_binary_connects_listens_and_is_told_of_refusals(client, hosts, tmp_path):
    (tmp_path / "main.go").write_text(GO_PROGRAM)
    go = shutil.which("go") or "/usr/local/go/bin/go"
    static = os.environ | {"CGO_ENABLED": "0"}
    subprocess.run([go, "build", "-o", "main", "main.go"], check=True, cwd=tmp_path, env=static)
    with Session(client, network=allow(hosts.echo), limits=PATIENT | ROOMY) as session:
        session.upload("main", (tmp_path / "main").read_bytes())
        job = session.bash(f"chmod +x main && ./main {hosts.echo.port}")
    assert job["stdout"] == "<nil>\nechoed\ntrue\n", job
    assert denials_of(job) == [("network", "echo.test:1")]


def test_a_first_look_up_that_wants_a_configured_address_works(client, hosts):
    code = """
        import socket
        found = socket.getaddrinfo("web.test", 80, socket.AF_INET, flags=socket.AI_ADDRCONFIG)
        print(found[0][4][0].startswith("198.18."))
    """
    assert run(client, code, network=allow(hosts.web))["stdout"] == "True\n"


@pytest.mark.skipif(not IS_ROOT, reason="only root can listen on ports 80 and 443")
def test_a_pattern_without_a_port_means_the_ports_of_the_web(start_service, hosts):
    with (
        WebHost("plain.test", address="127.80.44.3", port=80),
        WebHost("plain.test", hosts.authority, address="127.80.44.3", port=443),
    ):
        flags = ["--allow-host", "plain.test", "--resolve", "plain.test=127.80.44.3"]
        flags += ["--allow-address", "127.80.44.3/32", "--start", "cold"]
        client = start_service(*flags, env=hosts.authority.service_env).client
        code = "curl -sS http://plain.test/hello https://plain.test/hello"
        job = run(client, code, language="bash", network=True)
    assert job["stdout"] == "hello from plain.test" * 2, job
    assert reached(job) == [("plain.test", 80, 1), ("plain.test", 443, 1)]


# Refusals


@pytest.mark.parametrize("network", [None, False, {"allow": []}])
def test_a_run_that_does_not_ask_is_closed_and_is_told_what_to_ask_for(client, hosts, network):
    before = hosts.echo.accepted
    code = TRY + f"print(attempt('echo.test', {hosts.echo.port}), socket.if_nameindex())"
    job = run(client, code, network=network)
    assert job["stdout"] == "gaierror [(1, 'lo')]\n"
    assert denials_of(job) == [("network", "echo.test")]
    assert f'"network": {{"allow": ["{hosts.echo.pattern}"]}}' in hint_of(job)
    assert (job["connections"], hosts.echo.accepted) == ([], before)


@pytest.mark.parametrize("name", ["example.test", "notexample.test", "example.test.evil.test"])
def test_a_name_that_only_resembles_a_pattern_is_refused(client, hosts, name):
    before = hosts.below.accepted
    job = attempt(client, name, hosts.below.port, network=True)
    assert (job["stdout"], denials_of(job)) == ("gaierror\n", [("network", name)])
    assert f"cordon serve --allow-host {name}" in hint_of(job)
    assert (job["connections"], hosts.below.accepted) == ([], before)


def test_a_run_reaches_only_the_hosts_that_it_named(client, hosts):
    job = attempt(client, "echo.test", hosts.echo.port, network=allow(hosts.web))
    assert (job["stdout"], denials_of(job)) == ("gaierror\n", [("network", "echo.test")])
    assert hosts.echo.pattern in hint_of(job) and hosts.web.pattern in hint_of(job)


@pytest.mark.parametrize(
    ("asked", "used", "shown"),
    [
        ("*.example.test", "api.example.test", "api.example.test"),
        ("API.Example.Test.", "api.example.test", "api.example.test"),
        ("api.example.test", "API.EXAMPLE.TEST.", "api.example.test"),
        ("Bücher.test", "bücher.test", "xn--bcher-kva.test"),
    ],
)
def test_names_are_matched_in_one_form(client, hosts, asked, used, shown):
    port = (hosts.below if "example" in shown else hosts.books).port
    job = attempt(client, used, port, network={"allow": [f"{asked}:{port}"]})
    assert (job["stdout"], reached(job)) == ("connected\n", [(shown, port, 1)])


def test_another_port_is_refused(client, hosts):
    before = hosts.web.accepted
    job = attempt(client, "echo.test", hosts.web.port, network=allow(hosts.echo))
    assert job["stdout"] == "ConnectionRefusedError\n"
    assert denials_of(job) == [("network", f"echo.test:{hosts.web.port}")]
    assert f"--allow-host echo.test:{hosts.web.port}" in hint_of(job)

    # This time the sandbox has a listener on that port, for the other name.
    job = attempt(client, "echo.test", hosts.web.port, network=allow(hosts.echo, hosts.web))
    assert denials_of(job) == [("network", f"echo.test:{hosts.web.port}")]
    assert (job["connections"], hosts.web.accepted) == ([], before)


@pytest.mark.parametrize(
    "send", ["udp.sendto(b'x', to)", "udp.connect(to); udp.send(b'x'); udp.recv(1)"]
)
def test_udp_is_refused(client, hosts, send):
    code = f"""
        import socket
        udp, to = socket.socket(type=socket.SOCK_DGRAM), ("echo.test", {hosts.echo.port})
        {send}
    """
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind((hosts.echo.address, hosts.echo.port))
        job = run(client, code, network=allow(hosts.echo))
        with pytest.raises(BlockingIOError):
            listener.recv(1, socket.MSG_DONTWAIT)
    assert job["error"]["type"] in ("OSError", "ConnectionRefusedError")
    assert denials_of(job) == [("network", hosts.echo.pattern)]
    assert "Only TCP" in hint_of(job)


def test_an_address_reaches_nothing(client, hosts):
    before, port = hosts.echo.accepted, hosts.echo.port
    code = TRY + (
        "socket.gethostbyname('echo.test')\n"
        f"print(attempt('127.0.0.1', {port}), attempt('192.0.2.1', {port}))\n"
        f"attempt('198.18.3.9', {port}), attempt('198.18.3.9', 1)"
    )
    job = run(client, code, network=allow(hosts.echo))
    assert job["stdout"] == "ConnectionRefusedError OSError\n"
    targets = {f"192.0.2.1:{port}", f"198.18.3.9:{port}", "198.18.3.9:1"}
    assert {denial["target"] for denial in job["denials"]} == targets
    assert all("only by name" in denial["hint"] for denial in job["denials"])
    assert (job["connections"], hosts.echo.accepted) == ([], before)


def test_a_name_that_leads_to_a_private_address_names_the_flag(client, hosts):
    job = attempt(client, "private.test", hosts.private.port, network=True)
    assert denials_of(job) == [("network", hosts.private.pattern)]
    assert "--allow-address" in hint_of(job)
    assert (job["connections"], hosts.private.accepted) == ([], 0)


def test_a_redirect_to_a_host_that_was_not_named_is_refused(client, hosts):
    before = hosts.secure.accepted
    code = f"curl -sSL {hosts.web.url}/redirect/{hosts.secure.url}/hello"
    job = run(client, code, language="bash", network=allow(hosts.web))
    assert (job["status"], denials_of(job)) == ("failed", [("network", "secure.test")])
    assert hosts.secure.accepted == before


def test_a_refusal_is_an_event_while_the_job_runs(client):
    code = TRY + "attempt('other.test', 80)\nimport time; time.sleep(100)"
    job = client.submit(code, network=True, limits=PATIENT)
    denial = next(event for event in client.events(job["id"]) if event.name == "denial")
    client.post(f"/jobs/{job['id']}/cancel")
    assert denial.data["target"] == "other.test"


def test_a_secret_variable_is_not_quoted_in_a_denial(client):
    code = TRY + "import os\nattempt(os.environ['API_KEY'] + '.test', 80)"
    for network in (True, False):
        job = run(client, code, network=network, env={"API_KEY": "Quite-Secret-Value"})
        assert job["denials"] and "quite-secret" not in str(job["denials"]).lower()


# The program's own servers


@pytest.mark.parametrize("listens_first", [True, False])
@pytest.mark.parametrize(("family", "everywhere"), [("AF_INET", "0.0.0.0"), ("AF_INET6", "::")])
def test_a_program_listens_on_an_allowed_port(client, hosts, family, everywhere, listens_first):
    listen = f"server.bind(({everywhere!r}, port)); server.listen()"
    connect = "remote = socket.create_connection(('echo.test', port))"
    code = f"""
        import socket
        port, server = {hosts.echo.port}, socket.socket(socket.{family})
        {listen if listens_first else connect}
        {connect if listens_first else listen}
        remote.sendall(b"remote")
        socket.create_connection(("127.0.0.1", port)).sendall(b"local")
        print(remote.recv(9), server.accept()[0].recv(9))
    """
    job = run(client, code, network=allow(hosts.echo))
    assert (job["stdout"], job["denials"]) == ("b'remote' b'local'\n", []), job
    assert reached(job) == [("echo.test", hosts.echo.port, 1)]


def test_a_program_listens_on_the_ports_of_the_web(client, hosts):
    code = """
        import socket
        for port in (80, 443):
            server = socket.create_server(("", port))
            socket.create_connection(("localhost", port)).sendall(b"%d" % port)
            print(server.accept()[0].recv(9))
    """
    assert run(client, code, network=allow(hosts.web))["stdout"] == "b'80'\nb'443'\n"


def test_one_sandbox_cannot_reach_another(client, hosts):
    port = hosts.echo.port
    with Session(client, network=allow(hosts.echo), limits=PATIENT) as other:
        addresses = other.output(
            "import socket\n"
            f"remote = socket.create_connection(('echo.test', {port}))\n"
            "remote.send(b'x'), remote.recv(1)\n"
            "server = socket.create_server(('', 7000))\n"
            "print(remote.getpeername()[0], remote.getsockname()[0])"
        ).split()
        before = hosts.echo.accepted
        code = TRY + (
            "socket.gethostbyname('web.test')\n"
            f"print(attempt({addresses[0]!r}, {port}), attempt({addresses[1]!r}, 7000))"
        )
        job = run(client, code, network=allow(hosts.web))
    assert job["stdout"] == "ConnectionRefusedError ConnectionRefusedError\n"
    assert hosts.echo.accepted == before


# The record, and the limit


@pytest.mark.parametrize("env", [{}, FORCE_COLD])
def test_connections_are_counted_and_stored(client, hosts, env):
    code = f"""
        import socket
        for size in (1000, 234):
            with socket.create_connection(("echo.test", {hosts.echo.port})) as peer:
                peer.sendall(bytes(size))
                peer.recv(size, socket.MSG_WAITALL)
    """
    job = run(client, code, network=True, env=env)
    counts = {"count": 2, "bytes_sent": 1234, "bytes_received": 1234}
    assert job["connections"] == [{"host": "echo.test", "port": hosts.echo.port, **counts}]
    assert client.job(job["id"])["connections"] == job["connections"]


def test_what_a_program_sends_as_it_exits_is_delivered(client, hosts):
    code = f"""
        import os, socket
        socket.create_connection(("sink.test", {hosts.sink.port})).sendall(bytes(300_000))
        os._exit(0)
    """
    job = run(client, code, network=True)
    assert len(hosts.delivered.get(timeout=60)) == job["connections"][0]["bytes_sent"] == 300_000


def test_network_mb_cuts_a_download(client, hosts):
    code = f"curl -sS -o /dev/null {hosts.web.url}/mebibytes/3"
    job = run(client, code, {"network_mb": 2}, language="bash", network=True)
    (counted,) = job["connections"]
    assert job["status"] == "failed" and "limits.network_mb" in hint_of(job)
    assert 1 << 20 < counted["bytes_sent"] + counted["bytes_received"] <= 2 << 20


def test_each_call_of_a_session_has_its_own_record_and_allowance(client, hosts):
    download = f"curl -sS -o /dev/null {hosts.web.url}/mebibytes/1"
    with Session(client, network=allow(hosts.web), limits=PATIENT | {"network_mb": 2}) as session:
        assert session.view()["network"] == {"allow": [hosts.web.pattern], "packages": False}
        for _ in range(3):
            job = session.bash(download)
            assert (job["status"], reached(job)) == ("succeeded", [("web.test", hosts.web.port, 1)])
        assert session.bash("true")["connections"] == []
        assert denials_of(session.bash("curl -s http://echo.test/")) == [("network", "echo.test")]
        assert "is the session's" in session.post("1", network=True).expect(400)["detail"]


def test_connections_end_with_their_session(client, hosts):
    with Session(client, network=allow(hosts.sink), limits=PATIENT) as session:
        session.output(
            f"import socket\nkept = socket.create_connection(('sink.test', {hosts.sink.port}))\n"
            "kept.sendall(b'kept')"
        )
        assert client.metrics()["cordon_network_sandboxes"] == 1
        assert hosts.delivered.empty()
    assert hosts.delivered.get(timeout=60) == b"kept"
    wait_for(lambda: client.metrics()["cordon_network_sandboxes"] == 0)


def test_a_run_that_looks_up_no_name_gets_no_device(client):
    job = run(client, "import socket; print(socket.if_nameindex())", network=True)
    assert job["stdout"] == "[(1, 'lo')]\n"


def test_a_batch_and_a_query_can_ask(client, hosts):
    code = f"curl -sS {hosts.web.url}/hello\n"
    defaults = {"code": code, "language": "bash", "network": allow(hosts.web), "limits": PATIENT}
    jobs = [{}, {"network": False}, {"network": allow(hosts.echo)}]
    batch = client.post("/batch", {"defaults": defaults, "jobs": jobs}).expect(200)
    assert [job["status"] for job in batch["items"]] == ["succeeded", "failed", "failed"]

    for network in ("true", f"{hosts.echo.pattern},{hosts.web.pattern}"):
        query = {"language": "bash", "network": network} | PATIENT
        job = client.post("/execute", body=code.encode(), params=query).expect(200)
        assert job["stdout"] == "hello from web.test"


# Keys


def test_a_key_loses_its_connections_and_its_next_key_has_its_own_ceiling(start_service, hosts):
    flags = flags_for(hosts.echo, hosts.web)
    service = start_service(*UNJUDGED, "--start", "cold", *flags, env=NO_PROXY)
    client = service.client.with_key(service.create_key("agent"))
    session = Session(client, network=True, limits=PATIENT)
    assert session.bash(f"exec 5<>/dev/tcp/echo.test/{hosts.echo.port}")["status"] == "succeeded"

    session.client = client.with_key(service.rotate_key("agent", "--allow-host", hosts.web.pattern))
    assert session.bash(f"curl -sS {hosts.web.url}/hello")["stdout"] == "hello from web.test"
    before = hosts.echo.accepted
    job = session.bash(f"curl -sS http://{hosts.echo.pattern}/")
    assert f"cordon keys rotate NAME --allow-host {hosts.echo.pattern}" in hint_of(job)
    assert hosts.echo.accepted == before


def test_a_queued_job_keeps_its_hosts_across_a_restart(start_service, hosts):
    flags = ["--start", "cold", "--workers", "1", "--drain-ms", "0", *flags_for(hosts.web)]
    service = start_service(*flags, env=NO_PROXY)
    service.client.key = service.create_key("agent")
    first = service.client.submit("sleep 100", language="bash", limits=PATIENT)
    service.client.wait_for_status(first["id"], "running")
    code = f"curl -sS {hosts.web.url}/hello"
    queued = service.client.submit(code, language="bash", network=True, limits=PATIENT)
    assert service.restart().client.finished(queued["id"])["stdout"] == "hello from web.test"


# Other protocols


def test_e2b_rules_are_enforced_and_can_be_replaced(service, hosts):
    e2b = pytest.importorskip("e2b", reason="E2B's client needs Python 3.11")

    def only(host):
        return {"deny_out": ["0.0.0.0/0"], "allow_out": [host.pattern]}

    def fetch(host):
        try:
            return sandbox.commands.run(f"curl -sS {host.url}/hello").stdout
        except e2b.CommandExitException:
            return None

    with e2b_pointed_at(service), e2b.Sandbox.create(network=only(hosts.web)) as sandbox:
        assert (fetch(hosts.web), fetch(hosts.secure)) == ("hello from web.test", None)
        sandbox.update_network(only(hosts.secure))
        assert (fetch(hosts.web), fetch(hosts.secure)) == (None, "hello from secure.test")
        assert sandbox.get_info().network["allow_out"] == [hosts.secure.pattern]
        sandbox.update_network({"allow_internet_access": False})
        assert (fetch(hosts.web), fetch(hosts.secure)) == (None, None)
    stored = service.client.get("/sessions?limit=1").expect(200)["items"][0]
    assert (stored["status"], stored["network"]["allow"]) == ("ended", [])


def test_a_host_has_one_entry_though_the_rules_were_replaced_meanwhile(client, hosts):
    rules = {"denyOut": ["0.0.0.0/0"], "allowOut": [hosts.web.pattern]}
    fetch = f"curl -sS {hosts.web.url}/hello"
    sandbox = client.post("/e2b/sandboxes", {"network": rules}).expect(201)["sandboxID"]
    with Session(client, client.get("/sessions?limit=1").expect(200)["items"][0]) as session:
        code = f"{fetch}; until [ -e /workspace/go ]; do sleep .01; done; {fetch}"
        job_id = session.start(code, language="bash", limits=PATIENT)
        client.put(f"/e2b/sandboxes/{sandbox}/network", rules).expect(204)
        session.upload("go", b"1").expect(200)
        assert reached(client.finished(job_id)) == [("web.test", hosts.web.port, 2)]


def test_an_mcp_tool_asks_for_a_host(client, hosts):
    def text_of(**arguments):
        arguments |= {"language": "bash", "code": f"curl -sS {hosts.web.url}/hello"}
        params = {"name": "run_code", "arguments": arguments | {"limits": PATIENT}}
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        return client.post("/mcp", message).expect(200)["result"]["content"][0]["text"]

    assert "hello from web.test" in text_of(network=allow(hosts.web))
    assert f'{{"allow": ["{hosts.web.pattern}"]}}' in text_of()
