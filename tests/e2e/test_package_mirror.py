"""What the package mirror serves, refuses and keeps, as a program in a sandbox sees it."""

import base64
import contextlib
import gzip
import json
import os
import random
import socket
import ssl
import threading

import pytest
from support.certificates import make_certificate
from support.client import wait_for
from support.hosts import Authority, TcpHost, WebHost
from support.packages import basic, fill_folder, wheel
from support.registries import (
    NPM_MIRROR,
    PYTHON_MIRROR,
    Registry,
    ask,
    npm_package,
    service_variables,
)

PASSWORD, TOKEN = "pass-of-the-index", "npm_0123456789abcdefghij"
LOGIN, SCOPED_LOGIN = basic(f"me:{PASSWORD}"), basic("scoped:another-password")
FLAGS = ["--allow-packages", "--start", "cold"]


@pytest.fixture(scope="module")
def authority():
    with Authority() as authority:
        yield authority


@pytest.fixture(scope="module")
def index(authority):
    with Registry("index.test", authority) as index:
        yield index


@pytest.fixture(scope="module")
def extra():
    """It is pip's extra index, and npm's registry for @scoped."""
    with Registry("extra.test") as extra:
        yield extra


@pytest.fixture(scope="module")
def allowed_host():
    with WebHost("allowed.test", address="127.0.0.2") as host:
        (host.directory / "a-1.0.zip").write_text("from elsewhere")
        yield host


@pytest.fixture(scope="module")
def mirror(start_module_service, authority, index, extra):
    home = authority.directory
    password = base64.b64encode(b"another-password").decode()
    (home / ".npmrc").write_text(
        f'\ufeff; a comment\r\nregistry = "{index.url}/npm/"\r\n'
        f"@scoped:registry={extra.url}/npm\r\n"
        f"//{extra.pattern}/:username=scoped\r\n//{extra.pattern}/:_password={password}\r\n"
    )
    (home / ".netrc").write_text(f"# a login\nmachine index.test login me password {PASSWORD}\n")
    env = service_variables(
        HOME=home,
        PIP_INDEX_URL=f"{index.url}/simple",
        PIP_EXTRA_INDEX_URL=f"{extra.url}/simple",
        **{f"npm_config_//{index.pattern}/npm/:_authToken": TOKEN},
    )
    flags = [*FLAGS, "--package-cache-mb", "1", "--allow-address", "127.0.0.2/32"]
    for name, address in {"index": 1, "extra": 1, "private": 1, "allowed": 2}.items():
        flags += ["--resolve", f"{name}.test=127.0.0.{address}"]
    return start_module_service(*flags, env=env | authority.service_env)


def get(mirror, *targets, host=PYTHON_MIRROR):
    return ask(mirror.client, host, *(f"GET {target}" for target in targets))


def statuses(answers):
    return [status for status, _, _ in answers]


def test_a_python_page_joins_all_indexes_in_either_form(mirror, index, extra):
    file = {
        "filename": "a_b-1.0-py3-none-any.whl",
        "url": "../../files/one?signature=x",
        "hashes": {"sha256": "ab"},
        "requires-python": ">=3.8",
        "core-metadata": True,
        "yanked": 'a "<reason>"',
    }
    index.pages["/simple/a-b/"] = lambda handler: handler.reply(
        gzip.compress(json.dumps({"files": [file]}).encode()),
        Content_Type="application/vnd.pypi.simple.v1+json",
        Content_Encoding="gzip",
    )
    index.pages["/files/one.metadata?signature=x"] = b"Name: a_b"
    extra.pages["/simple/a-b/"] = (
        b"<BASE href=/files/><!-- <a href='a_b-0.zip'> --><a href='/whoami'>"
        b'<A data-requires-python=">3,&lt;4" HREF="a_b-2.0%2Bcpu.tar.gz?a&amp;b">x</A>'
    )
    extra.pages["/files/a_b-2.0%2Bcpu.tar.gz?a&b"] = b"source"
    files = [f"/simple/a-b/{file['filename']}.metadata", "/simple/a-b/a_b-2.0+cpu.tar.gz"]
    _, answers = get(mirror, "/simple/A._b", *files)
    assert answers[0][1].splitlines()[1:] == [
        '<a href="/simple/a-b/a_b-1.0-py3-none-any.whl#sha256=ab" data-core-metadata="true"'
        ' data-requires-python="&#62;=3.8" data-yanked="a &#34;&#60;reason&#62;&#34;">'
        "a_b-1.0-py3-none-any.whl</a>",
        '<a href="/simple/a-b/a_b-2.0+cpu.tar.gz" data-requires-python="&#62;3,&#60;4">'
        "a_b-2.0+cpu.tar.gz</a>",
    ]
    assert [body for _, body, _ in answers[1:]] == ["Name: a_b", "source"]


def test_each_login_goes_to_its_own_index_and_nothing_of_the_request_does(mirror, index, extra):
    index.publish(wheel("logged"), npm_package("logged"))
    extra.publish(npm_package("@scoped/logged"))
    del index.requests[:], extra.requests[:]
    _, answers = get(mirror, "/simple/logged/?note=1")
    answers += get(mirror, "/logged", "/@scoped%2flogged", host=NPM_MIRROR)[1]
    assert statuses(answers) == [200] * 3
    assert [(each.path, each.headers["Authorization"]) for each in index.requests] == [
        ("/simple/logged/", LOGIN),
        ("/npm/logged", f"Bearer {TOKEN}"),
    ]
    assert [(each.path, each.headers["Authorization"]) for each in extra.requests] == [
        ("/simple/logged/", None),
        ("/npm/@scoped%2flogged", SCOPED_LOGIN),
    ]
    assert not any(each.headers["X-From-Sandbox"] for each in index.requests)


OTHER_ROUTES = {
    NPM_MIRROR: "/ /-/whoami /-/npm/v1/tokens /%2d/whoami /a/../-/whoami /.. /_session /a/1.0.0"
    " /@a/../-/whoami /a/-/../../-/whoami /a%00 /a%0d%0aX:y",
    PYTHON_MIRROR: "/ /simple/ /simple/../files/a /simple/%2e%2e/a /simple/a/b/c /pypi/a/json",
}


@pytest.mark.parametrize("host", OTHER_ROUTES)
def test_any_other_route_is_refused(mirror, index, host):
    del index.requests[:]
    requests = [f"GET {target}" for target in OTHER_ROUTES[host].split()]
    requests += [f"{method} /simple/a/" for method in ("PUT", "POST", "DELETE")] + ["PUT /a"]
    job, answers = ask(mirror.client, host, *requests)
    assert statuses(answers) == [403] * len(requests)
    assert "serves only projects' pages and their files" in job["denials"][0]["hint"]
    assert index.requests == []


def test_only_a_projects_page_and_the_files_on_it_are_served(mirror, index):
    whoami = {"tarball": f"{index.url}/npm/-/whoami"}
    index.publish(npm_package("authored", note={"dist": whoami}, text="\ud800"))
    index.manifests.append({"name": "authored", "version": "2.0.0", "dist": whoami})
    index.pages["/npm/status"] = b'{"user": "operator"}'
    index.pages["/npm/login"] = b"<p>operator</p>"
    files = [f"/authored/-/authored-{version}.tgz" for version in ("1.0.0", "2.0.0", "3.0.0")]
    _, answers = get(mirror, "/authored", *files, "/status", "/login", host=NPM_MIRROR)
    assert statuses(answers) == [200, 200, 404, 404, 404, 502]
    versions = json.loads(answers[0][1])["versions"]
    assert versions["1.0.0"]["dist"]["tarball"] == f"http://{NPM_MIRROR}{files[0]}"
    assert "operator" not in str(answers)
    assert "/npm/-/whoami" not in index.paths_asked()


def test_no_login_follows_a_link_elsewhere_or_a_redirect(mirror, index, allowed_host):
    links = [f"{allowed_host.url}/a-1.0.zip", "/files/a-2.0.zip", "/files/a-3.0.zip"]
    index.pages["/simple/a/"] = "".join(f'<a href="{link}">' for link in links).encode()
    index.pages[links[1]] = lambda handler: handler.reply(b"", 302, Location=links[0])
    index.pages[links[2]] = lambda handler: handler.reply(b"", 307, Location="moved")
    index.files["moved"] = b"moved"
    _, answers = get(mirror, *(f"/simple/a/a-{number}.0.zip" for number in (1, 2, 3)))
    assert [body for _, body, _ in answers] == ["from elsewhere", "from elsewhere", "moved"]
    assert [each.headers["Authorization"] for each in allowed_host.requests] == [None, None]
    logins = {each.path: each.headers["Authorization"] for each in index.requests}
    assert (logins[links[2]], logins["/files/moved"]) == (LOGIN, None)


def test_another_host_that_it_links_to_is_checked(mirror, index):
    with WebHost("private.test") as private:
        links = [
            f"{private.url}/b-1.zip",
            f"http://127.0.0.1:{private.port}/b-2.zip",
            "/files/b-3.zip",
            "/files/b-4.zip",
            "file:///etc/b-5.zip",
        ]
        index.pages["/simple/b/"] = "".join(f'<a href="{link}">' for link in links).encode()
        index.pages[links[2]] = lambda handler: handler.reply(b"", 302, Location=links[0])
        index.pages[links[3]] = lambda handler: handler.reply(b"", 302, Location=links[4])
        job, answers = get(mirror, *(f"/simple/b/b-{number}.zip" for number in range(1, 6)))
        assert statuses(answers) == [403, 403, 403, 502, 404]
        assert "private.test" in job["denials"][0]["hint"]
        assert "--allow-address" in job["denials"][0]["hint"]
        assert private.accepted == 0


def test_an_echo_of_a_login_is_masked(mirror, index):
    def echo(status):
        return lambda handler: handler.reply(
            f"{handler.headers['Authorization']} {PASSWORD}".encode(), status, X_Echo=PASSWORD
        )

    index.pages["/simple/echo/"] = f'<a href="/files/echo-1.zip" data-yanked="{PASSWORD}">'.encode()
    index.pages |= {"/files/echo-1.zip": echo(200), "/simple/echo2/": echo(500)}
    index.publish(npm_package("echo", description=f"Bearer {TOKEN}"))
    job, answers = get(mirror, "/simple/echo/", "/simple/echo/echo-1.zip", "/simple/echo2/")
    answers += get(mirror, "/echo", host=NPM_MIRROR)[1]
    assert statuses(answers) == [200, 200, 502, 200]
    assert answers[1][1] == "******** ********"
    for secret in (PASSWORD, LOGIN.split()[1], TOKEN):
        assert secret not in f"{job} {answers} {mirror.log}"


def test_a_refusal_does_not_tell_whether_a_guess_at_a_login_is_right(mirror):
    _, answers = get(mirror, f"/-/{TOKEN}", f"/{TOKEN}", host=NPM_MIRROR)
    assert statuses(answers) == [403, 404]
    assert all(TOKEN in answer[1] for answer in answers)


@pytest.mark.parametrize(("status", "expected", "words"), [(503, 502, "503"), (401, 403, "login")])
def test_an_index_that_fails_is_named(mirror, index, extra, status, expected, words):
    index.pages[f"/simple/p{status}/"] = lambda handler: handler.reply(b"", status)
    extra.publish(wheel("p503"))  # An outage must not let the other index supply it.
    job, answers = get(mirror, f"/simple/p{status}/")
    assert statuses(answers) == [expected]
    assert "index.test" in job["denials"][0]["hint"] and words in job["denials"][0]["hint"]


def test_a_file_that_does_not_match_its_digest_is_cut_short_and_not_kept(mirror, index):
    index.publish(("c-1.zip", b"true"))
    index.pages["/files/c-1.zip"] = b"false"
    job, answers = get(mirror, "/simple/c/c-1.zip")
    assert answers[0][1] is None and "digest" in job["denials"][0]["hint"]
    del index.pages["/files/c-1.zip"]
    assert get(mirror, "/simple/c/c-1.zip")[1][0][1] == "true"


def test_files_are_cached_within_the_bound_and_across_a_restart(mirror, index):
    contents = {f"d-{n}.zip": random.Random(n).randbytes(150_000).hex().encode() for n in range(5)}
    index.publish(*contents.items())

    def downloads_for(*numbers):
        del index.requests[:]
        for name in (f"d-{number}.zip" for number in numbers):
            assert get(mirror, f"/simple/d/{name}")[1][0][1].encode() == contents[name]
        return [int(path[-5]) for path in index.paths_asked() if path.startswith("/files/")]

    assert downloads_for(0, 1, 0, 2, 0) == [0, 1, 2]
    assert mirror.client.metrics()['cordon_package_requests_total{result="cached"}'] >= 2
    mirror.restart()
    assert downloads_for(0, 3, 0, 1) == [3, 1]
    on_disk = sum(file.stat().st_size for file in (mirror.data_dir / "package-cache").iterdir())
    assert 600_000 <= on_disk <= mirror.client.metrics()["cordon_package_cache_bytes"] <= 1 << 20


def test_a_download_that_its_sandbox_abandons_leaves_nothing(mirror, index):
    content = os.urandom(200_000).hex().encode()
    index.publish(("e-1.zip", content))

    def stall(handler):
        handler.reply(content[:100_000], **{"Content-Length": len(content)})
        handler.rfile.read(1)

    index.pages["/files/e-1.zip"] = stall
    code = (
        f"import urllib.request as u; u.urlopen('http://{PYTHON_MIRROR}/simple/e/e-1.zip').read(9)"
    )
    assert mirror.client.execute(code)["status"] == "succeeded"
    cache = mirror.data_dir / "package-cache"
    wait_for(lambda: not list(cache.glob("draft-*")), "the draft to go")
    del index.pages["/files/e-1.zip"]
    assert get(mirror, "/simple/e/e-1.zip")[1][0][1].encode() == content


def test_folders_of_the_host_serve_as_indexes(start_service):
    service = start_service(*FLAGS, start=False)
    simple = fill_folder(
        service.directory / "simple/f", ("index.html", b"<a href=../../packages/f-1.zip>")
    )
    fill_folder(service.directory / "packages", ("f-1.zip", b"one"))
    # This folder also holds the data directory, so the gateway must get only its packages.
    fill_folder(service.directory, ("F-2.zip", b"two"), ("f_g-1.zip", b"another project's"))
    service.env = service_variables(
        PIP_INDEX_URL=simple.parent.as_uri(), PIP_FIND_LINKS=f"{service.directory} /nonexistent"
    )
    _, answers = get(service.start(), *(f"/simple/f/{n}.zip" for n in ("f-1", "F-2", "f_g-1")))
    assert statuses(answers) == [200, 200, 404]
    assert [body for _, body, _ in answers[:2]] == ["one", "two"]


def test_an_index_with_an_unknown_authority_gets_no_login_unless_it_is_trusted(
    start_service, index
):
    index.publish(wheel("trusted"), npm_package("trusted"))
    login = index.url.replace("//", f"//me:{PASSWORD}@")
    env = service_variables(
        PIP_INDEX_URL=f"{login}/simple",
        PIP_TRUSTED_HOST="index.test",
        npm_config_registry=f"{login}/npm",
    )
    service = start_service(*FLAGS, "--resolve", "index.test=127.0.0.1", env=env)
    del index.requests[:]
    job, answers = get(service, "/trusted", host=NPM_MIRROR)
    assert (statuses(answers), index.requests) == ([502], [])
    assert "certificate does not verify" in job["denials"][0]["hint"]
    assert statuses(get(service, "/simple/trusted/")[1]) == [200]

    report = service.command("doctor", *FLAGS).stdout
    assert "pip from index.test (with a login); npm from index.test (with a login)" in report
    assert PASSWORD not in report


def test_an_index_behind_a_proxy_gets_the_client_certificate(start_service, authority):
    certificate, key = make_certificate(authority.directory, "client")
    both = authority.directory / "client.pem"
    both.write_text(certificate.read_text() + key.read_text())

    def copy(source, target):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                target.sendall(data)

    def tunnel(client):
        assert client.recv(4096).startswith(f"CONNECT {strict.pattern} ".encode())
        with socket.create_connection((strict.address, strict.port)) as host:
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            threading.Thread(target=copy, args=(host, client), daemon=True).start()
            copy(client, host)

    with Registry("localhost", authority) as strict, TcpHost("proxy", tunnel) as proxy:
        strict.tls.verify_mode = ssl.CERT_REQUIRED
        strict.tls.load_verify_locations(certificate)
        strict.publish(wheel("g"))
        env = service_variables(
            PIP_INDEX_URL=f"{strict.url}/simple",
            PIP_CERT=authority.certificate,
            PIP_CLIENT_CERT=both,
            PIP_PROXY=f"http://{proxy.address}:{proxy.port}",
        )
        assert statuses(get(start_service(*FLAGS, env=env), "/simple/g/")[1]) == [200]
        assert proxy.accepted == 1


def test_a_wrong_setting_stops_the_start_without_showing_it(start_service):
    env = service_variables(npm_config_registry=f"ftp://me:{PASSWORD}@index.test/")
    result = start_service(start=False, env=env).command("serve", *FLAGS)
    assert result.returncode == 1
    assert "npm's setting registry" in result.stderr and PASSWORD not in result.stderr
