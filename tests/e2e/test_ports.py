"""Ports: what passes between a visitor and a server in a session, and for how long."""

import base64
import contextlib
import hashlib
import http.client
import json
import os
import re
import signal
import socket
from pathlib import Path
from urllib.parse import quote_plus

import pytest
from support.client import wait_for
from support.fleet import needs_one_process
from support.jobs import COLD
from support.mcp_wire import call, text_of
from support.ports import Visitor, open_port, start_app
from support.running import UNJUDGED
from support.sessions import Session

LARGE = os.urandom(6 << 20)
MOST_OF_SESSION = 16


@pytest.fixture(scope="module")
def session(client):
    with Session(client) as made:
        start_app(made)
        yield made


@pytest.fixture(scope="module")
def visitor(session):
    return open_port(session)


@pytest.fixture(scope="module")
def keyed(start_module_service):
    flags = ("--node", "East-1", "--cors-origin", "*", "--max-connections", "256")
    flags += ("--allow-host", "unused.test")  # This lets programs listen on port 80.
    return start_module_service(
        *COLD, *UNJUDGED, *flags, env={"CORDON_API_KEY": "the admin's own key"}
    )


def test_opening_listing_and_closing(service, session, visitor):
    client, path = session.client, f"{session.path}/ports"
    assert re.fullmatch(rf"http://[0-9a-f]{{25}}\.localhost:{service.port}/", visitor.url)
    assert open_port(session).url == visitor.url
    other = open_port(session, 81)
    assert client.items(path, limit=1) == [
        {"port": 81, "url": other.url, "keep_host": False},
        {"port": 8000, "url": visitor.url, "keep_host": False},
    ]
    assert b"Nothing listens on port 81" in other.get().expect(502)
    client.delete(f"{path}/81").expect(204)
    client.delete(f"{path}/81").expect(404)
    assert open_port(session, 81).url != other.url
    assert b"No port is open" in other.get("/health").expect(404)
    client.delete(f"{path}/81").expect(204)
    for body in ({}, {"port": 0}, {"port": 65536}, {"port": "80"}, {"port": 80, "public": True}):
        client.post(path, body).expect(400)
    client.delete(f"{path}/http").expect(400)
    assert visitor.host.split(".")[0] not in service.log


@pytest.mark.parametrize("method", ["GET", "POST", "OPTIONS", "PATCH", "BASELINE-CONTROL"])
def test_any_method_and_target_arrive_unchanged(visitor, method):
    for target in ("/execute?a=b+c&&d=%00%ff&a", "/a%2Fb/../c", "/?", "/dashboard/app.js"):
        seen = visitor.request(method, target, b"body").expect(200)
        assert (seen["method"], seen["target"]) == (method, target)
        assert seen["sha256"] == hashlib.sha256(b"body").hexdigest()


@pytest.mark.parametrize("chunked", [False, True])
def test_large_bodies_pass_both_ways(visitor, chunked):
    def body():
        return iter([LARGE[:1], LARGE[1:]]) if chunked else LARGE

    digest = visitor.request("PUT", "/", body()).expect(200)["sha256"]
    assert digest == hashlib.sha256(LARGE).hexdigest()
    assert visitor.request("POST", "/echo", body()).expect(200) == LARGE


def test_answers_keep_their_meaning_on_a_kept_connection(visitor):
    with contextlib.closing(visitor.client.connect()) as connection:
        for method, path, status, length, body in [
            ("HEAD", "/page", 200, "40", b""),
            ("GET", "/raw?HTTP/1.1%20304%20x%0D%0A%0D%0A", 304, "0", b""),
            ("GET", "/raw?HTTP/1.1%20204%20x%0D%0A%0D%0A", 204, None, b""),
            ("GET", "/raw?HTTP/1.0%20418%20x%0A%0Atea", 418, None, b"tea"),
            ("GET", "/raw?HTTP/1.1%20103%20x%0A%0AHTTP/1.1%20200%20x%0A%0Aok", 200, None, b"ok"),
            ("GET", "/page", 200, "40", b"<!doctype html><h1>From the session</h1>"),
        ]:
            connection.request(method, path, headers={"Host": visitor.host})
            answer = connection.getresponse()
            assert (answer.status, answer.headers["Content-Length"]) == (status, length), path
            assert (answer.read(), answer.will_close) == (body, False)
            assert "Cache-Control" not in answer.headers
    packed = visitor.raw(b"HTTP/1.1 200 OK\r\nContent-Encoding: br\r\n\r\n\x00\xff")
    assert (packed.headers["Content-Encoding"], packed.body) == ("br", b"\x00\xff")
    assert visitor.raw(b"HTTP/1.1 413 No\r\nContent-Length: 0\r\n\r\n", "POST", LARGE).status == 413


@pytest.mark.parametrize(("method", "status"), [("HEAD", 200), ("GET", 304), ("GET", 204)])
def test_nothing_follows_the_head_of_an_answer_without_a_body(service, visitor, method, status):
    target = f"/raw?HTTP/1.1%20{status}%20x%0ATransfer-Encoding:%20chunked%0A%0A"
    end = f"HTTP/1.1\r\nHost: {visitor.host}\r\n"
    with socket.create_connection(("127.0.0.1", service.port)) as connection:
        requests = f"{method} {target} {end}\r\nGET /page {end}Connection: close\r\n\r\n"
        connection.sendall(requests.encode())
        with connection.makefile("rb") as stream:
            head, _, rest = stream.read().partition(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 %d " % status)
    assert rest == b"" if b"Connection: close" in head else rest.startswith(b"HTTP/1.1 200 ")


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (b"", "without an answer"),
        (b"SSH-2.0-OpenSSH\r\n", "not well-formed"),
        (b"HTTP/1.1 999 What\r\n\r\n", "not well-formed"),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab", "not well-formed"),
        (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip\r\n\r\nab", "not well-formed"),
        (b"HTTP/1.1 200 OK\r\nName: LONG\r\n\r\n", "longer than 16 KiB"),
        (b"HTTP/1.1 101 Go\r\nUpgrade: websocket\r\n\r\n", "without being asked"),
    ],
)
def test_a_broken_answer_is_a_502_that_says_why(visitor, answer, cause):
    assert cause in visitor.raw(answer).expect(502).decode()


def test_a_cut_answer_does_not_look_complete(visitor):
    for framing in (
        b"Content-Length: 9\r\n\r\nab",
        b"Transfer-Encoding: chunked\r\n\r\n2\r\nab\r\n",
    ):
        with pytest.raises((http.client.HTTPException, ConnectionError)):
            visitor.raw(b"HTTP/1.1 200 OK\r\n" + framing)


@needs_one_process
def test_a_request_that_could_be_read_two_ways_is_refused(visitor):
    both = {"Content-Length": "5", "Transfer-Encoding": "chunked"}
    visitor.request("POST", "/", b"0\r\n\r\n", both).expect(400)
    visitor.request("GET", f"{visitor.url}page").expect(400)


def test_websockets_and_streams_run_until_the_port_closes(session):
    start_app(session, 8001)
    visitor = open_port(session, 8001)
    with visitor.websocket() as websocket, visitor.events() as events:
        used_at = session.view()["last_used_at"]
        assert websocket.echo(LARGE[:3_000_000]) == LARGE[:3_000_000]
        assert session.view()["last_used_at"] > used_at
        session.client.post(f"{session.path}/ports", {"port": 82}).expect(201)
        session.client.delete(f"{session.path}/ports/82").expect(204)
        assert websocket.echo(b"still open") == b"still open"
        session.client.delete(f"{session.path}/ports/8001").expect(204)
        websocket.await_end()
        with pytest.raises((http.client.HTTPException, ConnectionError)):
            events.read()


def test_a_server_on_ipv6_alone(session):
    if not Path("/proc/net/if_inet6").exists():
        pytest.skip("this kernel has no IPv6")
    start_app(session, 8006, "::1")
    assert open_port(session, 8006).get().status == 200
    session.client.delete(f"{session.path}/ports/8006").expect(204)


def test_a_port_is_the_sessions_and_never_the_hosts(session):
    with socket.create_server(("127.0.0.1", 0)) as decoy:
        port = decoy.getsockname()[1]
        assert open_port(session, port).get().status == 502
        session.client.delete(f"{session.path}/ports/{port}").expect(204)
        decoy.setblocking(False)
        with pytest.raises(BlockingIOError):
            decoy.accept()


def test_the_server_sees_localhost_and_the_visitor_its_own_url(session, visitor):
    seen = visitor.seen({"Origin": visitor.origin, "Referer": f"{visitor.url}a?b"})
    assert (seen["host"], seen["origin"]) == ("localhost:8000", "http://localhost:8000")
    assert (seen["referer"], seen.get("x-forwarded-host")) == ("http://localhost:8000/a?b", None)
    foreign = f"{visitor.origin}0"
    seen = visitor.seen({"Origin": foreign, "X-Forwarded-Host": "forged.test"})
    assert (seen["origin"], seen["x-forwarded-host"]) == (foreign, visitor.host)
    for given, wanted in [
        ("http://localhost:8000/a?b", f"{visitor.url}a?b"),
        ("https://127.0.0.1:8000", visitor.origin),
        ("http://localhost:80001/", "http://localhost:80001/"),
        ("/relative", "/relative"),
    ]:
        answer = visitor.raw(f"HTTP/1.1 302 Found\r\nlocation: {given}\r\n\r\n")
        assert (answer.status, answer.headers["Location"]) == (302, wanted)

    seen = open_port(session, keep_host=True).seen({"Origin": visitor.origin})
    open_port(session, keep_host=False)
    assert (seen["host"], seen["origin"]) == (visitor.host, visitor.origin)


def test_port_80_is_left_out_of_its_names(keyed):
    session = Session(keyed.client)
    if int(session.output("print(open('/proc/sys/net/ipv4/ip_unprivileged_port_start').read())")):
        pytest.skip("sandboxes on this host cannot listen below port 1024")
    start_app(session, 80)
    visitor = open_port(session, 80)
    seen = visitor.seen({"Origin": visitor.origin})
    assert (seen["host"], seen["origin"]) == ("localhost", "http://localhost")
    for host in ("localhost", "localhost:80", "127.0.0.1"):
        answer = visitor.raw(f"HTTP/1.1 302 Found\r\nLocation: http://{host}/a\r\n\r\n")
        assert answer.headers["Location"] == f"{visitor.url}a"
    session.delete()


def test_an_answer_cannot_reach_past_its_origin(visitor):
    headers = visitor.raw(
        "HTTP/1.1 200 OK\r\nSet-Cookie: a=1; DOMAIN =localhost; Path=/;Domain\r\n"
        'Set-Cookie: domain=2\r\nClear-Site-Data: "cookies"\r\nX-Accel-Redirect: /jobs\r\n\r\n'
    ).headers
    assert headers.get_all("Set-Cookie") == ["a=1; Path=/", "domain=2"]
    assert not {"Clear-Site-Data", "X-Accel-Redirect"} & set(headers)
    assert headers["Referrer-Policy"] == "same-origin"
    assert headers.get_all("X-Accel-Buffering") == ["no"]
    assert visitor.get("/health", {"Host": f"below.{visitor.host}"}).status == 404
    assert visitor.get(headers={"Host": visitor.host.upper().replace(":", ".:")}).status == 200


def test_a_url_outlasts_a_pause_a_restore_and_a_restart_but_is_not_forked(keyed):
    session = Session(keyed.client)
    visitor = open_port(session)
    assert visitor.host.startswith("east-1")
    snapshot = keyed.client.post(f"{session.path}/snapshots").expect(201)
    [fork] = keyed.client.post(f"{session.path}/fork").expect(201)["items"]
    assert keyed.client.items(f"/sessions/{fork['id']}/ports") == []
    Session(keyed.client, fork).delete()

    start_app(session)
    with visitor.websocket() as websocket:
        keyed.client.post(f"{session.path}/restore", {"snapshot": snapshot["id"]}).expect(200)
        websocket.await_end()
    start_app(session)
    with visitor.websocket() as websocket:
        keyed.restart()
        websocket.await_end()
    assert b"paused" in visitor.get().expect(502)
    [listed] = keyed.client.items(f"{session.path}/ports")
    assert listed["url"].split(".")[0] == visitor.url.split(".")[0]
    assert session.view()["status"] == "paused"
    label = visitor.host.split(".")[0][-25:].encode()
    assert not any(label in file.read_bytes() for file in keyed.data_dir.glob("*.db*"))

    start_app(session)
    with visitor.websocket() as websocket:
        session.delete()
        websocket.await_end()
    visitor.get().expect(404)
    keyed.client.post(f"{session.path}/ports", {"port": 8000}).expect(409)


def test_keys_stay_out_and_a_url_ends_with_its_key(keyed):
    key = keyed.create_key("owner")
    session = Session(keyed.client.with_key(key))
    start_app(session)
    visitor = open_port(session)
    stranger = keyed.client.with_key(keyed.create_key("stranger"))
    stranger.get(f"{session.path}/ports").expect(404)

    basic = base64.b64encode(f"me:{key}".encode()).decode()
    for name, value in [
        ("Authorization", f"bearer {key}"),
        ("Authorization", f"Basic {basic}"),
        ("Authorization", f"Bearer {keyed.client.key}"),
        ("X-API-Key", key.replace("cordon_", "e2b_")),
        ("X-API-Key", keyed.client.key),
        ("X-Auth-Token", key),
        ("X-RapidAPI-Key", key),
        ("X-Access-Token", f"2-{'ab' * 32}"),
        ("E2B-Traffic-Access-Token", "anything"),
    ]:
        assert name.lower() not in visitor.seen({name: value}), value
    own = {"authorization": "Bearer the app's", "x-api-key": "its own", "cookie": "a=b; c=d"}
    assert own.items() <= visitor.seen(own).items()
    for target, arrives in [
        (f"/a?token=2-{'ab' * 32}", "/a"),
        (f"/?X-Auth-Token={quote_plus(keyed.client.key)}&b=1&token={key}&c", "/?b=1&c"),
        ("/?token=own&token=%ff&token=&token", "/?token=own&token=%ff&token=&token"),
    ]:
        assert visitor.get(target).expect(200)["target"] == arrives

    for method in ("GET", "OPTIONS"):
        answer = keyed.client.request(method, "/jobs", headers={"Origin": visitor.origin})
        assert (answer.status, answer.headers["Access-Control-Allow-Origin"]) == (403, None)
    assert (
        "Access-Control-Allow-Origin" not in visitor.get("/", {"Origin": "http://a.test"}).headers
    )

    with visitor.websocket() as websocket:
        session.client = keyed.client.with_key(keyed.rotate_key("owner"))
        websocket.await_end()
    visitor.get().expect(404)
    assert session.client.items(f"{session.path}/ports") == []
    assert open_port(session).get().status == 200
    session.delete()


def children_of(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for each in lists for child in each.read_text().split()]


def test_one_session_cannot_take_every_connection(keyed):
    def parsers():
        found = []
        with contextlib.suppress(OSError):
            for child in children_of(keyed.pid):
                if Path(f"/proc/{child}/comm").read_text() == "cordon-answers\n":
                    found.append(child)
        return found

    with Session(keyed.client) as busy, Session(keyed.client) as other:
        start_app(busy)
        visitor = open_port(busy)
        with contextlib.ExitStack() as streams:
            for _ in range(MOST_OF_SESSION):
                streams.enter_context(visitor.events())
            assert f"most of {MOST_OF_SESSION}" in visitor.get().expect(429).decode()
            assert b"Nothing listens" in open_port(other).get().expect(502)
            [parser] = wait_for(parsers, "the answer parser")
            status = Path(f"/proc/{parser}/status").read_text()
            assert re.search(r"Seccomp:\s2", status) and re.search(r"CapEff:\s0+\n", status)
            assert not re.search(r"Uid:\s0\s", status)
        wait_for(lambda: not keyed.client.metrics()["cordon_port_connections"], "them to end")

        os.kill(parser, signal.SIGKILL)
        wait_for(lambda: visitor.get().status == 200, "another parser")


def test_mcp_opens_a_port_for_a_server_that_bash_left_running(client):
    created = call(client, "create_session")["structuredContent"]
    target = {"session_id": created["session_id"]}
    code = "echo hi >a.txt; python3 -m http.server 8000 >server.log 2>&1 &"
    text_of(call(client, "run_code", code=code, language="bash", **target))
    visitor = Visitor(
        client, json.loads(text_of(call(client, "open_port", port=8000, **target)))["url"]
    )
    wait_for(lambda: visitor.get("/a.txt").body == b"hi\n", "the server")
    text_of(call(client, "close_port", port=8000, **target))
    visitor.get().expect(404)
    text_of(call(client, "end_session", **target))
