"""E2B's host names, with its own clients over TLS, and a sandbox's ports."""

import contextlib
import os
import re
import select
import socket
import socketserver
import ssl
import threading
from unittest import mock

import pytest
from support.certificates import make_certificate
from support.client import wait_for
from support.e2b_clients import e2b_environment, e2b_pointed_at
from support.jobs import COLD
from support.ports import WEB_APP, Visitor
from support.running import UNJUDGED
from support.sessions import Session

e2b = pytest.importorskip("e2b", reason="E2B's client needs Python 3.11")
Sandbox = pytest.importorskip("e2b_code_interpreter").Sandbox

DOMAIN = "sandbox.localhost"
KEY = "e2b_" + "5a" * 32
TRAFFIC = "E2B-Traffic-Access-Token"


@contextlib.contextmanager
def wildcard_dns(port):
    """A proxy that leads every name to that port of loopback. Yields its URL and the names."""
    names = set()

    class Tunnel(socketserver.StreamRequestHandler):
        def handle(self):
            names.add(self.rfile.readline().split()[1].decode())
            while self.rfile.readline().strip():
                pass
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)) as to:
                other = {self.connection: to, to: self.connection}
                while data := (ready := select.select(other, [], [])[0][0]).recv(1 << 16):
                    other[ready].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}", names
        finally:
            server.shutdown()


class Site:
    """A service under DOMAIN, for clients that know nothing but E2B_DOMAIN."""

    def __init__(self, service, proxy, names):
        self.service, self.client, self.proxy, self.names = service, service.client, proxy, names

    def create(self, **options):
        return Sandbox.create(proxy=self.proxy, **options)

    def serve(self, sandbox):
        sandbox.files.write("web_app.py", WEB_APP)
        command = sandbox.commands.run("python3 web_app.py 127.0.0.1 3000", background=True)
        assert next(iter(command))[0].startswith("listening")
        command.disconnect()
        return Visitor(self.client, f"https://{sandbox.get_host(3000)}/")


@pytest.fixture(scope="module")
def site(start_module_service):
    service = start_module_service(*COLD, *UNJUDGED, env={"CORDON_API_KEY": KEY}, start=False)
    no_authority = ("-addext", "basicConstraints=critical,CA:FALSE")  # E2B's client insists.
    certificate, key = make_certificate(service.directory, "wildcard", f"*.{DOMAIN}", *no_authority)
    service.flags += ["--tls-cert", certificate, "--tls-key", key, "--sandbox-domain", DOMAIN]
    service.client.tls = ssl.create_default_context(cafile=certificate)
    service.client.tls.check_hostname = False  # The tests' own client connects by address.
    service.start()
    with wildcard_dns(service.port) as (proxy, names):
        env = {
            name: value
            for name, value in e2b_environment(service, KEY).items()
            if "E2B_" not in name
        }
        env |= {"E2B_DOMAIN": DOMAIN, "E2B_API_KEY": KEY}
        env |= {"SSL_CERT_FILE": str(certificate), "HTTPS_PROXY": proxy}
        with mock.patch.dict(os.environ, env, clear=True):
            yield Site(service, proxy, names)


def test_e2b_domain_alone_is_enough(site):
    with site.create() as sandbox:
        name = sandbox.sandbox_id
        assert re.fullmatch("[a-z0-9]{25}", name)
        context = sandbox.create_code_context(language="bash")
        assert sandbox.run_code("echo hi", context=context).logs.stdout == ["hi\n"]
        visitor = site.serve(sandbox)
        assert visitor.host == f"3000-{name}.{DOMAIN}"
        assert visitor.seen()["host"] == visitor.host
        with visitor.websocket() as websocket:
            large = os.urandom(1 << 20)
            assert websocket.echo(large) == large
        signed = Visitor(site.client, sandbox.download_url("web_app.py"))
        assert signed.get(signed.url.split(signed.host)[1]).text == WEB_APP
        assert Visitor(site.client, f"https://{sandbox.get_host(3001)}").get().status == 502
        assert site.client.get("/jobs", headers={"Origin": visitor.origin}).status == 403
    assert visitor.get().status == 502
    assert {
        f"{label}.{DOMAIN}:443" for label in ("api", f"49983-{name}", f"49999-{name}")
    } <= site.names


def test_a_private_sandbox_takes_a_token_that_runs_no_code(site):
    network = {"allow_public_traffic": False, "mask_request_host": "localhost:${PORT}"}
    with site.create(network=network) as sandbox, site.create() as other:
        visitor, token = site.serve(sandbox), sandbox.traffic_access_token
        assert network.items() <= sandbox.get_info().network.items()
        for wrong in ({}, {TRAFFIC: other.traffic_access_token}, {TRAFFIC: "1"}):
            assert visitor.get("/", wrong).status == 403
        seen = visitor.seen({TRAFFIC: token, "X-Access-Token": sandbox._envd_access_token})
        assert seen["host"] == "localhost:3000"
        assert not [name for name in seen if "token" in name]

        for port, method, path in ((49999, "POST", "/execute"), (49983, "GET", "/files?path=a")):
            own = Visitor(site.client, f"https://{sandbox.get_host(port)}")
            for name in (TRAFFIC, "X-Access-Token"):
                assert own.request(method, path, headers={name: token}).status == 401

        sandbox.pause()
        sandbox.connect()
        assert visitor.get().status == 403
        assert b"Nothing listens" in visitor.get("/", {TRAFFIC: token}).body


def test_headers_name_a_port_for_programs_but_not_for_browsers(site):
    with site.create() as sandbox:
        site.serve(sandbox)
        headers = {"E2b-Sandbox-Id": sandbox.sandbox_id, "E2b-Sandbox-Port": "3000"}
        api = Visitor(site.client, site.service.url)
        for path, target in (("/e2b/a?b", "/a?b"), ("/e2b?b", "/?b"), ("/a", "/a")):
            answer = api.get(path, headers)
            assert answer.json["target"] == target
            assert answer.headers["Content-Security-Policy"] == "sandbox"
        kept = "HTTP/1.1%20200%20x%0ACDN-Cache-Control:%20public%0ASurrogate-Control:%20a%0A%0A"
        answer = api.get(f"/raw?{kept}", headers)
        assert [name for name in answer.headers if "Control" in name] == ["Cache-Control"]
        assert api.get("/", headers | {"Sec-Fetch-Site": "same-origin"}).status == 403
        with Session(site.client) as native:
            answer = api.get("/", headers | {"E2b-Sandbox-Id": native.id})
            assert (answer.status, b"listens" in answer.body) == (502, False)


@pytest.mark.parametrize("resumes", [False, True])
def test_a_port_request_resumes_only_a_sandbox_that_asked_for_it(site, resumes):
    with site.create(lifecycle={"on_timeout": "pause", "auto_resume": resumes}) as sandbox:
        sandbox.pause()
        assert Visitor(site.client, f"https://{sandbox.get_host(3000)}").get().status == 502
        assert sandbox.get_info().state.value == ("running" if resumes else "paused")


@pytest.mark.parametrize(
    "network",
    [{"httpsPorts": [443]}, {"exposeLocalhostPorts": False}, {"maskRequestHost": "a\r\nb: c"}],
)
def test_what_cannot_be_honoured_is_refused_by_name(site, network):
    [name] = network
    assert name in site.client.post("/e2b/sandboxes", {"network": network}).expect(400)["message"]


def test_without_a_domain_a_sandbox_is_under_localhost(service):
    with e2b_pointed_at(service), Sandbox.create() as sandbox:
        host = sandbox.get_host(3000)
        assert host == f"3000-{sandbox.sandbox_id}.localhost:{service.port}"
        sandbox.commands.run("python3 -m http.server 3000", background=True).disconnect()
        wait_for(
            lambda: Visitor(service.client, f"http://{host}").get().status == 200, "the server"
        )


def test_a_domain_behind_a_proxy_does_not_publish_a_service_without_keys(start_service):
    service = start_service(*COLD, "--sandbox-domain", "HTTPS://*.Sandbox.Example/", start=False)
    refused = service.command("serve", "--sandbox-domain", "10.0.0.1")
    assert refused.returncode and "--sandbox-domain: expected a domain name" in refused.stderr
    client = service.start().client
    assert client.get("/sandboxes", headers={"Host": "api.sandbox.example"}).status == 403
    url = client.post(f"{Session(client).path}/ports", {"port": 80}).expect(201)["url"]
    assert re.fullmatch(r"https://\w{25}\.sandbox\.example/", url)
