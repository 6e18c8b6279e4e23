"""The operator's index, proxy and certificate settings, and their credentials."""

import json
import os
import ssl
import subprocess
import sys
from urllib.parse import quote

import pytest
from support.certificates import make_certificate
from support.packages import (
    Index,
    basic,
    build,
    fill_folder,
    pip_variables,
    source_package,
    wheel,
)
from support.service import DEFAULT_USER, IS_ROOT

PASSWORD = "p@ss/w0rd-of-the-index"
LOGIN = f"operator:{PASSWORD}"
URL_LOGIN = f"operator:{quote(PASSWORD, safe='')}"
TOKEN = "t0ken1n2the3path4of5it"
SECRETS = [PASSWORD, quote(PASSWORD, safe=""), basic(LOGIN).split()[1], TOKEN]


@pytest.fixture
def service(start_service):
    """Not started: see start_with()."""
    return start_service("--start", "cold", start=False)


def start_with(service, **settings):
    service.env = pip_variables(**settings)
    return service.start().client


def assert_no_secret_shows(service):
    answers = json.dumps(service.client.items("/environments"))
    service.stop()
    files = [path for path in service.data_dir.rglob("*") if not path.is_symlink()]
    contents = [path.read_bytes() for path in files if path.is_file()]
    for content in [answers.encode(), service.log.encode(), *contents]:
        assert not [secret for secret in SECRETS if secret.encode() in content]


def test_an_index_with_a_password(service):
    with Index(wheel("lib"), login=LOGIN) as index:
        url = f"http://{URL_LOGIN}@{index.address}/{TOKEN}/simple"
        client = start_with(service, PIP_INDEX_URL=url)
        log = build(client, "app", "lib")["log"]
    assert f"http://****@{index.address}/****/simple" in log
    job = client.execute("import lib, os\nprint(os.environ)", environment="app")
    assert job["status"] == "succeeded"
    assert index.address not in job["stdout"]
    assert_no_secret_shows(service)


def test_a_source_build_that_prints_the_credentials_is_redacted(service):
    action = f"""
import os, sys, urllib.parse
url = os.environ["PIP_INDEX_URL"]
print("saw", url, urllib.parse.unquote(urllib.parse.urlsplit(url).password))
print("x" * 200000, {basic(LOGIN)!r})
sys.exit("the last words")
"""
    service.flags.append("--allow-source-builds")
    with Index(source_package("noisy", action), login=LOGIN) as index:
        client = start_with(service, PIP_INDEX_URL=f"http://{URL_LOGIN}@{index.address}/simple")
        log = build(client, "app", "noisy", status="failed")["log"]
    assert f"saw http://****@{index.address}/simple ****" in log
    assert "Basic ****" in log
    assert "the last words" in log
    assert len(log) < 70000
    assert_no_secret_shows(service)


def test_a_proxy_with_a_password(service):
    with Index() as index, Index(wheel("lib")) as proxy:
        proxy_url = f"http://{URL_LOGIN}@{proxy.address}"
        build(start_with(service, PIP_INDEX_URL=index.url, http_proxy=proxy_url), "app", "lib")
    assert not index.requests
    assert {headers["Proxy-Authorization"] for _, headers in proxy.requests} == {basic(LOGIN)}
    assert_no_secret_shows(service)


def test_files_in_the_operators_home_and_certificates(service):
    home = service.directory
    certificate_path, key_path = make_certificate(home, "index", "localhost")
    certificate_path.rename(home / "cert.pem")
    key_path.rename(home / "key.pem")
    key = (home / "key.pem").read_text()
    (home / "client.pem").write_text(key + (home / "cert.pem").read_text())
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=home / "cert.pem")
    tls.load_cert_chain(home / "client.pem")
    tls.verify_mode = ssl.CERT_REQUIRED
    (home / ".netrc").write_text(f"machine localhost login operator password {PASSWORD}\n")
    fill_folder(home / "wheels", wheel("local"))

    with Index(wheel("lib"), login=LOGIN, tls=tls) as index:
        url = index.url.replace("127.0.0.1", "localhost")  # Debian 13's pip needs a name for TLS.
        settings = f"""
[global]
index-url = file:///overridden
cert = ~/cert.pem
client_cert: {home}/client.pem
user = yes
[install]
index-url = {url}
find-links =
    /missing
    ~/wheels
"""
        fill_folder(home / ".config/pip", ("pip.conf", settings.encode()))
        client = start_with(service, HOME=home, PIP_CONFIG_FILE=None, XDG_CONFIG_HOME=None)
        assert build(client, "app", "lib", "local")["installed"] == {"lib": "1.0", "local": "1.0"}
    assert_no_secret_shows(service)


# What an earlier file, a later file and the variables say, and which indexes pip then asks.
PRECEDENCE = {
    "an empty value switches off an earlier file": (
        "[global]\nindex-url = {a}\nextra-index-url = {b}\n[install]\nfind-links = {c}/lib/",
        "[global]\nextra-index-url =\n[install]\nfind_links:",
        {},
        "a",
    ),
    "DEFAULT is inherited, and an empty value leaves other sections alone": (
        "[global]\nindex-url = {a}\n[DEFAULT]\nextra-index-url = {b}",
        "[install]\nextra-index-url =\n[DEFAULT]\npypi-url = {c}",
        {"PIP_EXTRA_INDEX_URL": "", "PIP_find_links": "{a}/lib/"},
        "abc",
    ),
}


@pytest.mark.parametrize("case", PRECEDENCE)
def test_a_build_asks_the_indexes_that_pip_itself_asks(service, case):
    earlier, later, variables, expected = PRECEDENCE[case]
    with Index(wheel("lib")) as a, Index(wheel("lib")) as b, Index(wheel("lib")) as c:
        indexes = {"a": a, "b": b, "c": c}
        urls = {name: index.url for name, index in indexes.items()}

        def take_asked():
            asked = "".join(name for name, index in indexes.items() if index.times_asked("lib"))
            for index in indexes.values():
                index.requests.clear()
            return asked

        home = service.directory
        fill_folder(home / ".pip", ("pip.conf", earlier.format(**urls).encode()))
        fill_folder(home / ".config/pip", ("pip.conf", later.format(**urls).encode()))
        settings = {name: value.format(**urls) for name, value in variables.items()}
        settings |= {"HOME": str(home), "PIP_CONFIG_FILE": None, "XDG_CONFIG_HOME": None}

        environment = os.environ | pip_variables(**settings)
        options = ["--dry-run", "--no-cache-dir", "--disable-pip-version-check"]
        subprocess.run(
            [sys.executable, "-m", "pip", "install", *options, "lib"],
            env={name: value for name, value in environment.items() if value is not None},
            check=True,
        )
        assert take_asked() == expected
        build(start_with(service, **settings), "app", "lib")
        assert take_asked() == expected


def test_a_malformed_file_fails_the_build_as_it_fails_pip(service):
    file = service.directory / "pip.conf"
    file.write_text(f"# The section is missing.\nindex-url = http://{URL_LOGIN}@127.0.0.1:1\n")
    client = start_with(service, PIP_CONFIG_FILE=file, PIP_NO_INDEX="1")
    error = build(client, "app", "lib", status="failed")["error"]
    assert f"{file}: line 2 comes before any section" in error
    assert_no_secret_shows(service)


def test_a_mirror_on_disk_with_constraints(service):
    mirror = service.directory / "a mirror"
    packages = [wheel("lib", "1.0"), wheel("lib", "2.0")]
    fill_folder(mirror / "packages", *packages)
    page = "".join(f'<a href="../../packages/{name}">{name}</a>' for name, _ in packages)
    fill_folder(mirror / "simple/lib", ("index.html", page.encode()))
    (service.directory / "pins.txt").write_text("lib<2\n")
    (service.directory / "pip.conf").write_text("[global]\nindex-url = file:///overridden\n")
    client = start_with(
        service,
        PIP_CONFIG_FILE="pip.conf",
        PIP_INDEX_URL=f"file://{mirror}/simple",
        PIP_CONSTRAINT="pins.txt",
    )
    assert build(client, "app", "lib")["installed"] == {"lib": "1.0"}


@pytest.mark.skipif(not IS_ROOT or DEFAULT_USER, reason="only root's sandboxes are another user")
def test_a_private_folder_serves_but_a_private_file_is_named(service):
    wheels = fill_folder(service.directory / "wheels", wheel("lib"))
    wheels.chmod(0o700)
    client = start_with(service, PIP_NO_INDEX="1", PIP_FIND_LINKS=wheels)
    build(client, "app", "lib")
    [file] = wheels.iterdir()
    file.chmod(0o600)
    assert (
        f"PIP_FIND_LINKS leads to {file}" in build(client, "app", "lib", status="failed")["error"]
    )


def test_an_interpreter_without_pip_and_then_another(service):
    python = service.directory / "python"
    subprocess.run(
        ["/usr/bin/python3", "-m", "venv", "--without-pip", "--copies", python], check=True
    )
    wheels = fill_folder(service.directory / "wheels", wheel("lib"))
    service.flags += ["--python", python / "bin/python3"]
    client = start_with(service, PIP_NO_INDEX="1", PIP_FIND_LINKS=wheels)
    build(client, "app", "lib")

    own_flags, service.flags = service.flags, ["--start", "cold"]
    service.restart()
    assert "another Python" in client.get("/environments/app").expect(200)["error"]
    client.post("/execute", {"code": "import lib", "environment": "app"}).expect(409)
    service.flags = own_flags
    service.restart()
    assert client.execute("import lib", environment="app")["status"] == "succeeded"
