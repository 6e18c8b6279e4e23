"""The command line, and the start and stop of `cordon serve`."""

import re
import signal
import socket

import pytest
from support.shared import ROOT


@pytest.fixture
def cordon(start_service):
    return start_service(start=False).command


def test_the_version_is_the_one_that_is_served(cordon, client):
    assert cordon("--version").stdout == f"cordon {client.get('/health').json['version']}\n"


def test_every_command_in_the_help_has_a_help(cordon):
    names = re.findall(r"^  (\w+)  ", cordon("--help").stdout, re.MULTILINE)
    assert {"serve", "doctor", "keys", "backup"} <= set(names)
    for name in names:
        result = cordon(name, "--help")
        assert (result.returncode, f"cordon {name}" in result.stdout) == (0, True)
        assert cordon("help", name).stdout == result.stdout


def test_every_flag_is_documented_with_its_default(cordon):
    described = re.findall(r"^  (--[\w-]+).*\n(.*)", cordon("serve", "--help").stdout, re.MULTILINE)
    page = (ROOT / "docs/configuration.md").read_text()
    rows = dict(re.findall(r"^\| `(--[\w-]+)(.*)", page, re.MULTILINE))
    assert set(rows) == {flag for flag, _ in described}
    for flag, description in described:
        assert f"`CORDON_{flag[2:].upper().replace('-', '_')}`" in rows[flag]
        default = re.search(r"\(default (\S+)\)", description)
        assert not default or f"| `{default[1]}` |" in rows[flag]


@pytest.mark.parametrize(
    ("words", "told"),
    [
        ([], "Usage: cordon COMMAND"),
        (["sevre"], "the nearest is serve"),
        (["--listen", "x"], "cordon serve --listen"),
        (["serve", "--wokers", "2"], "the nearest is --workers"),
        (["serve", "--workers", "many"], "expected an integer"),
        (["serve", "--listen", "8787"], "HOST:PORT"),
        (["serve", "--listen", "127.0.0.1:65536"], "HOST:PORT"),
        (["serve", "--cors-origin", "https://app.example/"], "trailing slash"),
        (["serve", "--cors-origin", "*"], "make a key first"),
    ],
)
def test_wrong_words_are_explained(cordon, words, told):
    result = cordon(*words)
    assert (result.returncode, result.stdout) == (2, "")
    assert told in result.stderr


@pytest.mark.parametrize("address", ["0.0.0.0:0", "[::]:0"])
def test_beyond_loopback_it_needs_a_key(cordon, address):
    result = cordon("serve", "--listen", address)
    assert result.returncode == 1
    assert "cordon keys create" in result.stderr


def test_a_port_in_use_is_named(cordon):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        result = cordon("serve", "--listen", address)
    assert result.returncode == 1
    assert f"{address}: Address already in use" in result.stderr


def test_it_listens_on_ipv6(start_service):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this host has no IPv6 loopback")
    service = start_service("--start", "cold", "--listen", "[::1]:0")
    assert service.url.startswith("http://[::1]:")
    assert service.client.execute("print(1)")["stdout"] == "1\n"


def test_a_flag_wins_over_its_variable(start_service):
    variables = {"CORDON_NODE": "variable", "CORDON_ANALYSIS": "off", "CORDON_START": "cold"}
    job = start_service("--node", "flag", env=variables).client.execute("pass")
    assert (job["id"].split("-")[0], job["analysis"]) == ("flag", None)


def test_it_stops_cleanly_and_takes_its_port_again(start_service):
    service = start_service("--start", "cold")
    url = service.url
    idle = service.client.send("GET", "/health")
    idle.getresponse().read()
    service.stop(signal.SIGINT)
    idle.close()
    assert [entry["message"] for entry in service.log_entries()][-1] == "stopped"
    service.flags += ["--listen", f"127.0.0.1:{service.port}"]
    assert service.start().url == url


def test_few_descriptors_lower_the_connection_limit(start_service):
    service = start_service("--start", "cold", prefix=["prlimit", "--nofile=100:600"])
    assert "--max-connections is 300" in service.log
    assert service.client.execute("print(1)")["stdout"] == "1\n"
