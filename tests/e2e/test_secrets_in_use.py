"""A program holds a placeholder, and only its secret's hosts ever get the value."""

import base64
import contextlib
import gzip
import json
import shutil
import textwrap
import threading
import urllib.parse
from types import SimpleNamespace

import pytest
from support.client import wait_for
from support.gateway import GATEWAY_FLAGS, hints, program, run
from support.host import IDENTITIES, running_as
from support.hosts import Authority, WebHost, flags_for
from support.secrets import files_holding
from support.sessions import Session

VALUE = 'sk-live/9f3+"Qx7_real'
CALL = """
import http.client
TOKEN = os.environ.get("TOKEN")
def open_to(pattern, kind=http.client.HTTPSConnection):
    return kind(pattern)
def call(connection, path="/hello", method="GET", body=None, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    connection.request(method, path, body, {"Authorization": f"Bearer {TOKEN}"} | headers)
    return connection.getresponse()
"""


def send_in_chunks(handler, pieces):
    handler.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
    for piece in pieces:
        handler.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
    handler.wfile.write(b"0\r\n\r\n")


def echo(handler, form):
    header = handler.headers["Authorization"]
    data = header.encode()
    if form == "plain":
        handler.reply(data)
    elif form == "head":
        handler.wfile.write(b"HTTP/1.1 401 %s\r\nSeen: a\r\n %s\r\n" % (data, data))
        handler.wfile.write(b"Content-Length: 0\r\n\r\n")
    elif form == "chunks":
        send_in_chunks(handler, (bytes([byte]) for byte in data))
    elif form == "paused":

        def halves():
            yield data[:12]
            handler.server.go_on.wait(30)
            yield data[12:]

        send_in_chunks(handler, halves())
    elif form == "gzip":
        handler.reply(gzip.compress(data), Content_Encoding="gzip")
    elif form == "json":
        handler.reply(json.dumps(header).replace("/", "\\/").encode())
    elif form == "url":
        handler.reply(urllib.parse.quote(header, safe=" ").encode())
    elif form == "range":
        handler.reply(data[:12], 206, Content_Range=f"bytes 0-11/{len(data)}")
    elif form == "unknown":
        handler.reply(data[::-1], Content_Encoding="backwards")
    elif form == "transfer":
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip\r\n\r\n")
        handler.wfile.write(gzip.compress(data))
        handler.close_connection = True


def receive_chunks(handler, _):
    body = b""
    while size := int(handler.rfile.readline(), 16):
        body += handler.rfile.read(size + 2)[:-2]
    handler.rfile.readline()
    handler.reply(body)


@pytest.fixture(scope="module")
def hosts():
    with contextlib.ExitStack() as stack:
        authority, stranger = stack.enter_context(Authority()), stack.enter_context(Authority())
        made = {
            "api": WebHost("api.test", authority),
            "other": WebHost("other.test", authority),
            "plain": WebHost("plain.test"),
            "untrusted": WebHost("untrusted.test", stranger),
            "misnamed": WebHost("misnamed.test", authority),
        }
        for host in made.values():
            stack.enter_context(host)
        made["misnamed"].tls = made["other"].tls
        made["api"].go_on = threading.Event()
        made["api"].routes |= {"echo": echo, "upload": receive_chunks}
        yield SimpleNamespace(
            **made,
            all=made.values(),
            secret={
                "value": f"{VALUE}\r\n",
                "hosts": [host.pattern for name, host in made.items() if name != "other"],
            },
            options={"env": authority.service_env},
            flags=[*GATEWAY_FLAGS, *flags_for(*made.values())],
        )


@pytest.fixture(scope="module")
def service(start_module_service, hosts):
    return start_module_service(*hosts.flags, **hosts.options)


@pytest.fixture
def client(service, hosts):
    service.client.put("/secrets/TOKEN", hosts.secret).expect(200)
    hosts.api.go_on.clear()
    for host in hosts.all:
        host.requests.clear()
    return service.client


def calling(hosts, code):
    """The code, after lines that open `api` and define call()."""
    return CALL + f"api = open_to('{hosts.api.pattern}')\n" + textwrap.dedent(code)


def use(client, hosts, code, **fields):
    job = run(client, calling(hosts, code), **{"secrets": ["TOKEN"]} | fields)
    assert VALUE[:7] not in json.dumps(job)
    return job


CLIENTS = {
    "requests": (
        "python",
        "import os, requests\n"
        "print(requests.get('URL', headers={'X-API-Key': os.environ['TOKEN']}).text, end='')",
    ),
    "urllib": (
        "python",
        "import os, urllib.request as r\n"
        "request = r.Request('URL', headers={'x-api-key': os.environ['TOKEN']})\n"
        "print(r.urlopen(request).read().decode(), end='')",
    ),
    "curl": ("bash", 'curl -sS -H "X-API-Key: $TOKEN" URL'),
    "wget": ("bash", 'wget -qO- --header "X-API-Key: $TOKEN" URL'),
    "node": (
        "javascript",
        "fetch('URL', {headers: {'X-API-Key': process.env.TOKEN}})"
        ".then(answer => answer.text()).then(text => process.stdout.write(text))",
    ),
}


@pytest.mark.parametrize(("language", "code"), CLIENTS.values(), ids=CLIENTS)
def test_an_unmodified_client_sends_the_value(client, hosts, language, code):
    code = code.replace("URL", f"{hosts.api.url}/hello")
    job = client.execute(code, language=language, secrets=["TOKEN"])
    assert (job["stdout"], job["denials"]) == ("hello from api.test", []), job
    assert hosts.api.requests[0].headers["X-API-Key"] == VALUE
    assert [(each["host"], each["count"]) for each in job["connections"]] == [("api.test", 1)]


def test_a_model_is_told_of_a_secret_and_uses_it_through_mcp(client, hosts):
    def ask(method, **params):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return client.post("/mcp", message).expect(200)["result"]

    def offers():
        return [tool for tool in ask("tools/list")["tools"] if "secrets" in json.dumps(tool)]

    assert [tool["name"] for tool in offers()] == ["run_code", "create_session"]
    assert 'TOKEN, in ["Authorization",' in offers()[0]["description"]
    opened = ask("tools/call", name="create_session", arguments={"secrets": ["TOKEN"]})
    session = json.loads(opened["content"][0]["text"])["session_id"]
    code = f'curl -sS -H "Api-Key: $TOKEN" {hosts.api.url}/hello'
    for where in ({"secrets": ["TOKEN"]}, {"session_id": session, "secrets": []}):
        result = ask(
            "tools/call", name="run_code", arguments={"language": "bash", "code": code} | where
        )
        assert "hello from api.test" in result["content"][0]["text"]
        assert hosts.api.requests.pop().headers["Api-Key"] == VALUE
    client.delete(f"/sessions/{session}")
    client.delete("/secrets/TOKEN").expect(204)
    assert offers() == []


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_git_logs_in_with_it(client, hosts):
    def refs(handler, _):
        if handler.headers["Authorization"]:
            handler.reply(b"1" * 40 + b"\trefs/heads/main\n")
        else:
            handler.reply(b"", 401, WWW_Authenticate="Basic")

    hosts.api.routes["repository"] = refs
    code = f"git ls-remote --heads https://me:$TOKEN@{hosts.api.pattern}/repository"
    job = client.execute(code, language="bash", secrets=["TOKEN"])
    assert "refs/heads/main" in job["stdout"], job
    login = base64.b64encode(f"me:{VALUE}".encode()).decode()
    assert hosts.api.requests[-1].headers["Authorization"] == f"Basic {login}"


def test_requests_keep_their_shape_on_one_connection(client, hosts):
    before = hosts.api.accepted
    job = use(
        client,
        hosts,
        """
        call(api, "/hello/../a%2Fb?c=%00", "POST", b"1" * 3000000, Empty="").read()
        print(call(api, "/upload", "PUT", iter([b"ab", b"cd"]), Expect="100-continue").read())
        head = call(api, "/", "HEAD")
        print(head.status, head.read(), head.length, int(head.getheader("Content-Length")) > 0)
        print(len(call(api, "/mebibytes/3").read()), call(api, "/missing").reason)
        """,
    )
    assert job["stdout"] == "b'abcd'\n200 b'' 0 True\n3145728 File not found\n"
    first = hosts.api.requests[0]
    assert (first.method, first.path, first.body) == (
        "POST",
        "/hello/../a%2Fb?c=%00",
        b"1" * 3000000,
    )
    assert dict(first.headers) == {
        "Host": hosts.api.pattern,
        "Accept-Encoding": "identity",
        "Authorization": f"Bearer {VALUE}",
        "Empty": "",
        "Content-Length": "3000000",
    }
    assert hosts.api.accepted == before + 1


def test_everywhere_else_the_placeholder_goes_as_it_is(client, hosts):
    job = use(
        client,
        hosts,
        f"""
        call(open_to("{hosts.other.pattern}")).read()
        call(open_to("{hosts.plain.pattern}", http.client.HTTPConnection)).read()
        call(api, f"/hello/{{TOKEN}}?a={{TOKEN}}", "POST", TOKEN, Cookie=TOKEN).read()
        print(TOKEN, end="")
        """,
    )
    token = job["stdout"]
    for host in (hosts.other, hosts.plain):
        assert host.requests[0].headers["Authorization"] == f"Bearer {token}"
    (sent,) = hosts.api.requests
    assert (sent.path, sent.body.decode()) == (f"/hello/{token}?a={token}", token)
    assert (sent.headers["Cookie"], sent.headers["Authorization"]) == (token, f"Bearer {VALUE}")

    # It is the same in every run, and of no use in one that did not ask for the secret.
    assert use(client, hosts, "print(TOKEN, end='')")["stdout"] == token
    use(client, hosts, f"TOKEN = '{token}'; call(api).read()", secrets=[])
    assert hosts.api.requests[1].headers["Authorization"] == f"Bearer {token}"


def test_each_secret_has_its_own_hosts_and_headers(client, hosts):
    second = {"value": "second-value", "hosts": [hosts.other.pattern], "headers": ["Private-Token"]}
    client.put("/secrets/SECOND", second).expect(200)
    code = f"""
        both = TOKEN + " " + os.environ["SECOND"]
        for connection in (api, open_to("{hosts.other.pattern}")):
            call(connection, Authorization=both, Private_Token=both).read()
        print(both)
    """
    token, other = use(client, hosts, code, secrets=["TOKEN", "SECOND"])["stdout"].split()
    seen = [host.requests[0].headers for host in (hosts.api, hosts.other)]
    assert [(headers["Authorization"], headers["Private-Token"]) for headers in seen] == [
        (f"{VALUE} {other}", f"{token} {other}"),
        (f"{token} {other}", f"{token} second-value"),
    ]


def test_an_echo_comes_back_as_the_placeholder(client, hosts):
    use(
        client,
        hosts,
        """
        import base64
        login = base64.b64encode(f"me:{TOKEN}".encode()).decode()
        for header in (f"Bearer {TOKEN}", f"Basic {login}"):
            for form in ("plain", "chunks", "gzip", "json"):
                answer = call(api, f"/echo/{form}", Authorization=header, Accept_Encoding="gzip")
                text = answer.read().decode().strip('"')
                assert (text, answer.getheader("Content-Encoding")) == (header, None), (form, text)
            answer = call(api, "/echo/head", Authorization=header)
            assert (answer.reason, answer.getheader("Seen")) == (header, f"a {header}")
            answer.read()
        assert call(api, "/echo/url", Range="bytes=0-9").read().decode() == f"Bearer {TOKEN}"
        """,
    )
    assert {request.headers["Accept-Encoding"] for request in hosts.api.requests} == {"identity"}
    assert "Range" not in hosts.api.requests[-1].headers


@pytest.mark.parametrize("form", ["range", "unknown", "transfer"])
def test_an_echo_that_cannot_be_masked_is_not_passed_on(client, hosts, form):
    code = f"""
        try:
            answer = call(api, "/echo/{form}")
            assert (answer.read()[:6], answer.status) == (b"Cordon", 502)
        except (ConnectionError, http.client.IncompleteRead):
            pass
    """
    assert "api.test" in hints(use(client, hosts, code))


def test_a_reply_is_streamed_but_for_the_start_of_the_value(client, hosts):
    code = """
        answer = call(api, "/echo/paused")
        print(answer.read(7).decode(), flush=True)
        print(answer.read().decode() == TOKEN)
    """
    job = client.submit(
        program(calling(hosts, code)), secrets=["TOKEN"], limits={"timeout_ms": 60000}
    )
    assert wait_for(lambda: client.job(job["id"])["stdout"], "the first half").strip() == "Bearer"
    hosts.api.go_on.set()
    assert client.finished(job["id"])["stdout"] == "Bearer \nTrue\n"


@pytest.mark.parametrize(("name", "cause"), [("untrusted", "issuer"), ("misnamed", "another name")])
def test_a_host_that_does_not_verify_gets_no_request(client, hosts, name, cause):
    host = getattr(hosts, name)
    job = use(client, hosts, f"print(call(open_to('{host.pattern}')).status)")
    assert (job["stdout"], host.requests) == ("502\n", [])
    assert cause in hints(job)


def test_another_host_header_or_server_name_is_refused(client, hosts):
    code = f"""
        call(api).read()
        print(call(api, Host="{hosts.other.pattern}").status)
        try:
            secure("{hosts.api.pattern}", "other.test")
        except OSError:
            print("refused")
    """
    job = use(client, hosts, code)
    assert (job["stdout"], len(hosts.api.requests)) == ("403\nrefused\n", 1)
    assert '"other.test' in hints(job)


def test_a_redirect_does_not_carry_the_value_along(client, hosts):
    url = f"{hosts.api.url}/redirect/{hosts.other.url}/hello"
    code = f'curl -sS --location-trusted -H "Api-Key: $TOKEN" {url}'
    job = client.execute(code, language="bash", secrets=["TOKEN"], network=True)
    assert job["stdout"] == "hello from other.test"
    assert hosts.other.requests[0].headers["Api-Key"].startswith("cordon_placeholder_")


def test_the_value_is_nowhere_to_be_found(service, client, hosts):
    # The program must not hold the value itself, so it searches for a pattern that matches it.
    code = """
        import contextlib, glob, re
        call(api, "/echo/plain").read()
        def has_value(data):
            return re.search(rb"sk-live/9f\\d", data) is not None
        searched = []
        for path in glob.glob("/proc/[0-9]*/[ec]*") + glob.glob("/etc/**", recursive=True):
            with contextlib.suppress(OSError):
                searched.append(has_value(open(path, "rb").read(1 << 20)))
        with open("/proc/self/mem", "rb", 0) as memory:
            for start, end in re.findall(r"(?m)^(\\w+)-(\\w+) rw", open("/proc/self/maps").read()):
                with contextlib.suppress(OSError):
                    data = os.pread(memory.fileno(), int(end, 16) - int(start, 16), int(start, 16))
                    searched.append(has_value(data))
        print(len(searched) > 20, any(searched))
    """
    assert use(client, hosts, code)["stdout"] == "True False\n"
    assert files_holding(service.directory, VALUE[:11]) == []


def test_a_snapshot_has_only_the_placeholder_and_that_goes_on_working(client, hosts):
    keep = 'curl -sSH "Authorization: $TOKEN" URL/echo/plain > kept; export seen=$(cat kept)'
    check = 'curl -sSH "Authorization: $(cat kept)" URL/hello; echo " $seen"'
    with Session(client, secrets=["TOKEN"]) as session:
        placeholder = session.sh(keep.replace("URL", hosts.api.url) + "; echo $TOKEN")
        with Session(client, snapshot=session.snapshot()["id"]) as copy:
            session.pause()
            for each in (copy, session):
                printed = each.sh(check.replace("URL", hosts.api.url))
                assert printed == f"hello from api.test {placeholder}"
                assert hosts.api.requests.pop().headers["Authorization"] == VALUE


def test_a_session_follows_its_secret_as_it_is_replaced_and_deleted(client, hosts):
    again = f"""
        try:
            call(api).read()
        except OSError:
            api = open_to("{hosts.api.pattern}")
            answer = call(api)
            print("reconnected", answer.status, end="")
            answer.read()
    """
    again = textwrap.dedent(again)
    with Session(client, secrets=["TOKEN"]) as session:
        session.output(program(calling(hosts, "call(api).read()")))
        client.put("/secrets/TOKEN", hosts.secret).expect(200)
        assert session.output(again) == ""
        client.put("/secrets/TOKEN", hosts.secret | {"value": "a-newer-value"}).expect(200)
        assert session.output(again) == "reconnected 200"
        assert session.bash(f'curl -sSH "Authorization: $TOKEN" {hosts.api.url}/hello')["stdout"]
        client.delete("/secrets/TOKEN").expect(204)
        job = session.run(again)
    assert job["stdout"] == "reconnected 403"
    assert "TOKEN" in hints(job)
    sent = [request.headers["Authorization"].split()[-1] for request in hosts.api.requests]
    assert sent == [VALUE, VALUE, "a-newer-value", "a-newer-value"]


@pytest.mark.parametrize("identity", IDENTITIES[:2])
def test_revoking_the_key_ends_a_reply_that_is_under_way(start_service, hosts, identity):
    hosts.api.go_on.clear()
    with running_as(identity) as options:
        service = start_service(*hosts.flags, **hosts.options, **options)
    admin = service.client.with_key(service.create_key("admin", "--role", "admin"))
    client = service.client.with_key(service.create_key("agent"))
    client.put("/secrets/TOKEN", hosts.secret).expect(200)
    code = "answer = call(api, '/echo/paused'); print(answer.read(6), flush=True); answer.read()"
    job = client.submit(
        program(calling(hosts, code)), secrets=["TOKEN"], limits={"timeout_ms": 60000}
    )
    wait_for(lambda: client.job(job["id"])["stdout"], "the first half")
    assert service.command("keys", "revoke", "agent").returncode == 0
    job = admin.finished(job["id"])
    hosts.api.go_on.set()
    assert job["status"] == "failed"
    assert "revoked" in hints(job)
