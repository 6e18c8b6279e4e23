"""What the gateway lets through to an allowed host, and how it bounds a sandbox."""

import contextlib
import hashlib
import os
import queue
import select
import signal
import socket
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.client import wait_for
from support.gateway import GATEWAY_FLAGS, gateway_pid, hints, program, run
from support.host import IDENTITIES, running_as
from support.hosts import NO_PROXY, Authority, TcpHost, WebHost, echo, flags_for
from support.service import IS_ROOT
from support.sessions import Session

SSL_REQUEST = bytes.fromhex("0000000804d2162f")


def greet(connection):
    connection.sendall(b"220 ready\r\n")
    echo(connection)


def switch_to_echo(handler, _):
    handler.wfile.write(b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n\r\n")
    echo(handler.connection)
    handler.close_connection = True


@pytest.fixture(scope="module")
def hosts():
    recorded, released = queue.Queue(), threading.Event()

    def record(connection):
        data = b""
        try:
            while piece := connection.recv(1 << 16):
                data += piece
        finally:
            recorded.put(data)

    def postgres(connection):
        assert connection.recv(8) == SSL_REQUEST
        connection.sendall(b"S")
        echo(database_tls.wrap_socket(connection, server_side=True))

    with contextlib.ExitStack() as stack:
        authority = stack.enter_context(Authority())
        database_tls = authority.server_context("db.test")
        made = {
            "web": WebHost("web.test"),
            "secure": WebHost("secure.test", authority),
            "echo": TcpHost("echo.test", echo),
            "greeter": TcpHost("greeter.test", greet),
            "database": TcpHost("db.test", postgres),
            "recorder": TcpHost("recorder.test", record),
            "deaf": TcpHost("deaf.test", lambda _: released.wait()),
        }
        for host in made.values():
            stack.enter_context(host)
        stack.callback(released.set)
        made["web"].routes["socket"] = switch_to_echo
        flags = [*GATEWAY_FLAGS, *flags_for(*made.values())]
        yield SimpleNamespace(**made, authority=authority, recorded=recorded, flags=flags)


@pytest.fixture(scope="module")
def service(start_module_service, hosts):
    return start_module_service(*hosts.flags, env=hosts.authority.service_env)


@pytest.fixture
def client(service, hosts):
    hosts.web.requests.clear()
    while not hosts.recorded.empty():
        hosts.recorded.get()
    return service.client


def get(host, path="/hello", *headers, name=None):
    lines = (f"GET {path} HTTP/1.1", f"Host: {name or host.pattern}", *headers)
    return "".join(f"{line}\r\n" for line in lines) + "\r\n"


CLOSE = "Connection: close"

# Relaying


def test_bytes_go_both_ways_at_once_unchanged_and_are_counted(client, hosts):
    job = run(
        client,
        f"""
        import threading
        data, connection = b"\\xff" + os.urandom(8 << 20), connect("{hosts.echo.pattern}")
        def send():
            connection.sendall(data)
            connection.shutdown(socket.SHUT_WR)
        threading.Thread(target=send).start()
        print(connection.makefile("rb").read() == data)
        """,
    )
    size = (8 << 20) + 1
    assert job["stdout"] == "True\n"
    counts = {"count": 1, "bytes_sent": size, "bytes_received": size}
    assert job["connections"] == [{"host": "echo.test", "port": hosts.echo.port, **counts}]


@pytest.mark.parametrize("text", ["ping", "GET key\r\n", "hello world", "\0", "\x16", "x" * 40000])
def test_a_client_that_sends_a_few_bytes_and_waits_is_answered(client, hosts, text):
    job = run(
        client,
        f"""
        connection, data = connect("{hosts.echo.pattern}"), {text.encode()!r}
        connection.sendall(data)
        print(connection.makefile("rb").read(len(data)) == data)
        """,
    )
    assert job["stdout"] == "True\n"


def test_a_server_may_speak_first(client, hosts):
    job = run(client, f"print(connect('{hosts.greeter.pattern}').recv(99))")
    assert job["stdout"] == "b'220 ready\\r\\n'\n"


def test_what_is_sent_just_before_the_exit_arrives(client, hosts):
    job = run(client, f"connect('{hosts.recorder.pattern}').sendall(b'1' * 300000); os._exit(0)")
    assert hosts.recorded.get(timeout=30) == b"1" * 300000
    assert job["connections"][0]["bytes_sent"] == 300000


def test_a_host_that_is_down_is_a_denial(start_service):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        pattern = f"down.test:{unused.getsockname()[1]}"
        host = SimpleNamespace(name="down.test", pattern=pattern, address="127.0.0.1")
        client = start_service(*GATEWAY_FLAGS, *flags_for(host), env=NO_PROXY).client
        job = run(client, f"print(exchange('{pattern}'))")
    assert (job["stdout"], job["connections"]) == ("<reset>\n", [])
    assert "Connection refused" in hints(job)


# TLS


@pytest.mark.parametrize("name", ["", "SECURE.test.", None])
def test_tls_with_the_hosts_own_name_or_none_passes(client, hosts, name):
    job = run(
        client,
        f"""
        connection = secure("{hosts.secure.pattern}", {name!r})
        print(connection.getpeercert()["issuer"])
        connection.sendall({get(hosts.secure, "/hello", CLOSE).encode()})
        print(rest(connection))
        """,
    )
    assert "'authority'" in job["stdout"]  # It is the host's own certificate.
    assert job["stdout"].endswith("hello from secure.test\n")


@pytest.mark.parametrize("record_size", [16384, 7])
def test_another_tls_server_name_is_not_sent(client, hosts, record_size):
    job = run(
        client,
        f"""
        import contextlib, ssl
        out = ssl.MemoryBIO()
        with contextlib.suppress(ssl.SSLWantReadError):
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.wrap_bio(ssl.MemoryBIO(), out, server_hostname="web.test").do_handshake()
        hello = out.read()[5:]
        parts = [hello[at:at + {record_size}] for at in range(0, len(hello), {record_size})]
        data = b"".join(b"\\x16\\3\\1" + len(part).to_bytes(2, "big") + part for part in parts)
        data = data.decode("latin-1")
        print(exchange("{hosts.recorder.pattern}", data[:1], data[1:9], data[9:]))
        """,
    )
    assert job["stdout"] == "<reset>\n"
    assert hosts.recorded.get(timeout=30) in (b"", b"\x16")
    assert '"web.test"' in hints(job)


@pytest.mark.parametrize(("name", "passes"), [("db.test", True), ("other.test", False)])
def test_tls_after_a_postgres_request_is_checked_too(client, hosts, name, passes):
    job = run(
        client,
        f"""
        import ssl
        connection = connect("{hosts.database.pattern}")
        connection.sendall({SSL_REQUEST})
        assert connection.recv(1) == b"S"
        context = ssl._create_unverified_context()
        try:
            connection = context.wrap_socket(connection, server_hostname="{name}")
            connection.sendall(b"query")
            print(connection.recv(9))
        except OSError:
            print("refused")
        """,
    )
    assert job["stdout"] == ("b'query'\n" if passes else "refused\n")
    assert bool(job["denials"]) != passes


# Plain HTTP


def test_requests_and_their_bodies_pass_on_one_connection(client, hosts):
    body = "x" * 300000
    head = f"POST /hello HTTP/1.1\r\nHost: WEB.test.\r\nEmpty:\r\nContent-Length: {len(body)}"
    before = hosts.web.accepted
    text = f"{head}\r\n\r\n{body}{get(hosts.web, '/hello/a%20b?c=%00+d')}"
    text += get(hosts.web, "/hello", CLOSE)
    job = run(client, f"print(exchange('{hosts.web.pattern}', {text!r}))")
    assert job["stdout"].count("hello from web.test") == 3
    assert hosts.web.accepted == before + 1
    first, second, _ = hosts.web.requests
    assert (first.body, first.headers["Empty"]) == (body.encode(), "")
    assert second.path == "/hello/a%20b?c=%00+d"


def test_a_chunked_body_arrives_as_it_is_sent(client, hosts):
    head = f"PUT / HTTP/1.1\r\nHost: {hosts.recorder.pattern}\r\nTransfer-Encoding: chunked\r\n\r\n"
    pieces = (head[:2], head[2:9], head[9:] + "3\r", "\nabc\r\n0\r\n\r\n")
    run(
        client,
        f"""
        connection = connect("{hosts.recorder.pattern}")
        for piece in {pieces}:
            connection.sendall(piece.encode())
            time.sleep(0.02)
        """,
    )
    assert hosts.recorded.get(timeout=30).decode() == f"{head}3\r\nabc\r\n0\r\n\r\n"


def test_a_chunk_with_an_extension_arrives_right_or_its_request_never_ends(client, hosts):
    """libmicrohttpd 1.0.1 misreads such a chunk, and then finds the body malformed."""
    head = f"PUT / HTTP/1.1\r\nHost: {hosts.recorder.pattern}\r\nTransfer-Encoding: chunked\r\n\r\n"
    sent = f"{head}3;x=y\r\nabc\r\n0\r\n\r\n".encode()
    run(client, f'connect("{hosts.recorder.pattern}").sendall({sent}); time.sleep(0.1)')
    arrived = hosts.recorded.get(timeout=30).decode()
    assert arrived == f"{head}3\r\nabc\r\n0\r\n\r\n" or not arrived.endswith("0\r\n\r\n")
    assert "x=y" not in arrived


def test_another_host_is_refused_on_any_request_of_a_connection(client, hosts):
    text = get(hosts.web) + get(hosts.web, name="echo.test")
    job = run(client, f"print(exchange('{hosts.web.pattern}', {text!r}))")
    first, second = job["stdout"].split("hello from web.test")
    assert (first[:12], second[:12]) == ("HTTP/1.1 200", "HTTP/1.1 403")
    assert len(hosts.web.requests) == 1
    assert '"echo.test"' in hints(job)


HIDDEN_HOSTS = {
    "a second header": ["GET / HTTP/1.1\r\nHost: recorder.test\r\nHost: other.test\r\n\r\n"],
    "a whole URL": ["GET http://other.test/ HTTP/1.1\r\nHost: recorder.test\r\n\r\n"],
    "a tunnel": ["CONNECT other.test:443 HTTP/1.1\r\n\r\n"],
    "a login": ["GET / HTTP/1.1\r\nHost: recorder.test@other.test\r\n\r\n"],
    "blank lines": ["\r\n\r\nGET / HTTP/1.1\r\nhOST:other.test\r\n\r\n"],
    "pieces": ["G", "ET / HT", "TP/1.1\nHost: other.test\n\n"],
    "a space": ["GET / HTTP/1.1\r\nHost : other.test\r\n\r\n"],
    "a bare CR": ["GET / HTTP/1.1\r\nA: b\rHost: other.test\r\n\r\n"],
    "a long line": [f"GET /{'a' * 200000} HTTP/1.1\r\nHost: other.test\r\n\r\n"],
    "two lengths": [
        "POST / HTTP/1.1\r\nContent-Length: 42\r\nTransfer-Encoding: chunked\r\n\r\n"
        "0\r\n\r\nGET / HTTP/1.1\r\nHost: other.test\r\n\r\n"
    ],
    "HTTP/2": ["PRI * HTTP/2.0\r\n\r\nSM\r\n\r\nother.test"],
}


@pytest.mark.parametrize("pieces", HIDDEN_HOSTS.values(), ids=HIDDEN_HOSTS)
def test_a_host_cannot_be_named_in_some_other_way(client, hosts, pieces):
    job = run(client, f"print(exchange('{hosts.recorder.pattern}', *{pieces}))")
    assert job["stdout"].startswith(("HTTP/1.1 400", "HTTP/1.1 403"))
    assert b"other.test" not in hosts.recorded.get(timeout=30)
    assert hints(job)


@pytest.mark.parametrize("fetch", ["urlopen(url).read()", "check_output(['curl', '-0sS', url])"])
def test_a_host_does_not_see_a_client_leave_that_waits_for_its_last_answer(client, hosts, fetch):
    def answer_unless_left(handler, _):  # As nginx, Node, Go and uvicorn do.
        has_left = select.select([handler.connection], [], [], 0.3)[0]
        handler.reply(b"left" if has_left else b"waited")

    hosts.web.routes["slow"] = answer_unless_left
    code = f"""
        from subprocess import check_output
        from urllib.request import urlopen
        url = "{hosts.web.url}/slow"
        print({fetch})
    """
    assert run(client, code)["stdout"] == "b'waited'\n"


def test_a_redirect_is_the_clients_own_new_connection(client, hosts):
    before = hosts.secure.accepted
    job = client.execute(
        f"import urllib.request as r; r.urlopen('{hosts.web.url}/redirect/{hosts.secure.url}/')",
        network={"allow": [hosts.web.pattern]},
    )
    assert (job["status"], hosts.secure.accepted) == ("failed", before)
    assert [denial["target"] for denial in job["denials"]] == ["secure.test"]


@pytest.mark.parametrize("is_first_request", [True, False])
def test_a_websocket_works_once_the_host_agrees(client, hosts, is_first_request):
    upgrade = get(hosts.web, "/socket", "Connection: Upgrade", "Upgrade: websocket")
    job = run(
        client,
        f"""
        connection = connect("{hosts.web.pattern}")
        def ask(text, end):
            connection.sendall(text)
            answer = b""
            while not answer.endswith(end):
                answer += connection.recv(999)
        if not {is_first_request}:
            ask({get(hosts.web).encode()}, b"web.test")
        ask({upgrade.encode()}, b"\\r\\n\\r\\n")
        ask(b"\\x81\\x00", b"\\x81\\x00")
        """,
    )
    assert hosts.web.requests[-1].headers["Upgrade"] == "websocket"
    assert job["denials"] == []


def test_asking_for_an_upgrade_does_not_end_the_checks(client, hosts):
    upgrade = get(hosts.web, "/hello", "Connection: Upgrade", "Upgrade: websocket")
    h2c = get(hosts.web, "/hello", "Connection: Upgrade", "Upgrade: h2c")
    pieces = (upgrade, h2c, get(hosts.web, name="other.test"))
    job = run(client, f"print(exchange('{hosts.web.pattern}', *{pieces}))")
    assert "HTTP/1.1 403" in job["stdout"]
    assert [request.headers["Upgrade"] for request in hosts.web.requests] == ["websocket", None]


# Bounds


def test_network_mb_bounds_both_directions_together(client, hosts):
    job = run(
        client,
        f"""
        connection = connect("{hosts.echo.pattern}")
        try:
            for _ in range(64):
                connection.sendall(b"\\xff" * 32768)
                connection.recv(32768, socket.MSG_WAITALL)
        except ConnectionError:
            print(exchange("{hosts.web.pattern}"))
        """,
        limits={"network_mb": 1},
    )
    (counts,) = job["connections"]
    assert job["stdout"] == "<reset>\n"
    assert (1 << 20) - 32768 <= counts["bytes_sent"] + counts["bytes_received"] <= 1 << 20
    assert "network_mb" in hints(job)


def test_one_sandboxs_flood_is_bounded_and_others_are_served(client, hosts):
    flood = f"""
        address, kept = (socket.gethostbyname("echo.test"), {hosts.echo.port}), []
        stuck, unread = connect("{hosts.deaf.pattern}"), connect("{hosts.web.pattern}")
        unread.sendall({get(hosts.web, "/mebibytes/200").encode()})
        stuck.settimeout(0.3)
        try:
            for _ in range(200):
                stuck.sendall(b"\\xff" * (1 << 20))
        except TimeoutError:
            pass
        for _ in range(2000):
            try:
                connection = socket.create_connection(address)
                connection.sendall(b"1")
                kept += [connection] if connection.recv(1) else []
            except ConnectionError:
                pass
        print(len(kept))
    """
    with Session(client, network=True) as session:
        job = session.run(program(flood))
        assert job["stdout"] == "254\n"
        assert "256" in hints(job)
        assert all(c["bytes_sent"] + c["bytes_received"] < 24 << 20 for c in job["connections"])
        other = run(client, f"print(connect('{hosts.greeter.pattern}').recv(3))")
        assert other["stdout"] == "b'220'\n"


def test_connections_end_with_their_session_and_leave_nothing_behind(service, client, hosts):
    tasks = Path(f"/proc/{gateway_pid(service)}/task")
    with Session(client, network=True) as session:
        session.output(program(f"kept = connect('{hosts.recorder.pattern}'); kept.send(b'1')"))
        session.output(f"kept.send(b'2'); silent = connect('{hosts.deaf.pattern}')")
        assert hosts.recorded.empty()
    assert hosts.recorded.get(timeout=30) == b"12"
    wait_for(lambda: len(list(tasks.iterdir())) == 1, "the connections' threads to end")
    if IS_ROOT:
        wait_for(lambda: len(list((tasks.parent / "fd").iterdir())) == 5, "descriptors to close")


# The process


def test_a_gateway_that_dies_is_replaced_and_sessions_go_on(service, client, hosts):
    with Session(client, network=True) as session:
        session.output(program(f"old = connect('{hosts.greeter.pattern}'); old.recv(99)"))
        os.kill(gateway_pid(service), signal.SIGKILL)
        job = session.run(
            f"new = socket.create_connection(('198.18.0.2', {hosts.greeter.port}))\n"
            f"print(new.recv(3), repr(rest(old)), connect('{hosts.greeter.pattern}').recv(3))"
        )
    assert job["stdout"] == "b'220' '' b'220'\n"
    assert job["connections"][0]["count"] == 2
    assert client.metrics()["cordon_gateway_restarts_total"] == 1


def test_there_is_no_gateway_without_a_flag(start_service):
    assert gateway_pid(start_service(*GATEWAY_FLAGS)) is None


@pytest.mark.parametrize("identity", IDENTITIES[:2])
def test_the_gateway_is_confined_and_revocation_cuts_it(start_service, hosts, identity):
    api_key = hashlib.sha256(b"admin").hexdigest()
    with running_as(identity) as options:
        env = NO_PROXY | {"CORDON_API_KEY": api_key}
        service = start_service(*hosts.flags, env=env, **options)
    process = Path(f"/proc/{gateway_pid(service)}")
    status = dict(line.split(":\t") for line in (process / "status").read_text().splitlines())
    assert (status["Seccomp"], status["NoNewPrivs"], int(status["CapPrm"], 16)) == ("2", "1", 0)
    assert "0" not in status["Uid"].split()
    if IS_ROOT:  # Nobody else may look.
        assert (process / "environ").read_bytes() == b""
        assert [path.name for path in (process / "root").iterdir()] == ["etc"]
        assert not [fd for fd in (process / "fd").iterdir() if "/data" in str(fd.readlink())]

    client = service.client.with_key(service.create_key("agent"))
    code = f"""
        connection = connect("{hosts.greeter.pattern}")
        print(connection.recv(99), flush=True)
        print(rest(connection), exchange("{hosts.greeter.pattern}"))
    """
    job = client.submit(program(code), network=True, limits={"timeout_ms": 60000})
    wait_for(lambda: client.job(job["id"])["stdout"], "the greeting")
    assert service.command("keys", "revoke", "agent").returncode == 0
    job = service.client.finished(job["id"])
    assert job["stdout"].endswith("<reset> <reset>\n")
    assert "revoked" in hints(job)
