"""Code that is made to exhaust the rules, and a parser that is lost. Nothing here is run."""

import base64
import os
import signal
import sys
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import host
from support.client import wait_for

DISGUISED_WIPE = "getattr(__import__('shutil'), 'eertmr'[::-1])('/')\n"


def nested_execs(depth):
    code = "print(1)"
    for _ in range(depth):
        packed = base64.b64encode(zlib.compress(code.encode()))
        code = f"exec(zlib.decompress(base64.b64decode({packed})))"
    return code


UNREADABLE = {
    "many-tokens": ("python", "a=[1]\n" * 150_000),
    "deep-sum": ("python", "a" + "+a" * 40_000),
    "deep-execs": ("python", nested_execs(60)),
    "many-facts": ("python", "open(a)\n" * 6000),
    "many-cell-lines": ("python", "!ls\n" * 20_000),
    "deep-substitutions": ("bash", "echo " + "$(" * 100_000),
    "deep-groups": ("bash", "{ " * 100_000),
    "doubling-variable": ("bash", "a=aaaaaaaa\n" + "a=$a$a\n" * 100),
    "script-that-runs-itself": ("bash", "echo 'sh a; sh a' > a; sh a"),
    "deep-brackets": ("javascript", "[" * 500_000),
    "doubling-string": ("javascript", "a='aaaaaaaa';" + "a+=a;" * 100),
    "deep-blocks": ("c", "{" * 500_000),
}


@pytest.mark.parametrize("name", UNREADABLE)
def test_code_past_a_bound_says_so(client, name):
    language, code = UNREADABLE[name]
    verdict = client.analyze(code, language=language)
    assert verdict["action"] == "warn"
    assert "not-analysed" in [finding["rule"] for finding in verdict["findings"]]


def test_commands_that_wrap_commands_count_against_the_memory_bound(client):
    assert "too much memory" in client.analyze("sudo " * 200_000, language="bash")["reason"]


@pytest.mark.parametrize("name", ["many-tokens", "deep-sum", "many-facts"])
def test_padding_does_not_hide_a_plain_wipe(client, name):
    code = UNREADABLE[name][1] + "\nimport shutil as s\ns.rmtree('/')"
    assert client.analyze(code)["action"] == "block"


BOMB = base64.b64encode(zlib.compress(bytes(100 << 20), 1)).decode()
EXPENSIVE = {
    "repetition": "a = 'a' * 10**12; b = bytes(10**12); c = [0] * 10**12",
    "power": "a = 9 ** 9 ** 9 ** 9",
    "widths": "a = '%999999999999d' % 1 + f'{1:999999999999}' + '{:999999999999}'.format(1)",
    "doubling": "a = 'a'\n" + "a += a\n" * 100,
    "decompression": f"import base64, zlib; zlib.decompress(base64.b64decode('{BOMB}'))",
    "fan-out": "def f0(a): pass\n"
    + "".join(f"def f{n + 1}(a): f{n}(a); f{n}(a); f{n}(a)\n" for n in range(40))
    + "f40('a')",
    "long-literal": f"import base64, json; json.loads(base64.b64decode('{'e30g+/==' * 120_000}'))",
}


@pytest.mark.parametrize("name", EXPENSIVE)
def test_expensive_constants_are_left_unknown_and_the_rest_is_read(client, name):
    verdict = client.analyze(EXPENSIVE[name] + "\n" + DISGUISED_WIPE)
    assert [finding["rule"] for finding in verdict["findings"]] == ["wipe-system"]


def test_concurrent_sources_get_their_own_verdicts(client):
    def line_found(line):
        return client.analyze("\n" * (line - 1) + DISGUISED_WIPE)["findings"][0]["line"]

    lines = [*range(1, 60), *range(20_000, 20_005)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(line_found, lines)) == lines


@pytest.fixture
def parser(start_service):
    """A service of the test's own, and the id of its parser."""
    service = start_service("--start", "cold")
    service.client.analyze("pass")
    (pid,) = host.parsers(service)
    return service, pid


def test_a_parser_that_died_is_replaced_unnoticed(parser):
    service, pid = parser
    os.kill(pid, signal.SIGKILL)
    wait_for(lambda: not Path(f"/proc/{pid}").exists(), "the parser to end")
    assert service.client.analyze(DISGUISED_WIPE)["action"] == "block"


def test_a_parser_that_waits_for_a_core_gives_the_same_verdict(parser):
    """Stopping the parser stands in for a busy host. It may use 5 s of CPU, and waits longer."""
    service, pid = parser
    os.kill(pid, signal.SIGSTOP)
    resume = threading.Timer(5.5, os.kill, (pid, signal.SIGCONT))
    resume.start()
    verdict = service.client.analyze(DISGUISED_WIPE)
    resume.cancel()
    assert [finding["rule"] for finding in verdict["findings"]] == ["wipe-system"]


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="it needs the old parser of f-strings")
def test_a_source_that_uses_up_the_parsers_cpu_time_is_not_blamed_on_the_service(client):
    """The time to parse an f-string grows with the square of its fields."""
    reason = client.analyze('f"' + "{a}" * 330_000 + '"')["reason"]
    assert "not fully analysed" in reason
    assert "temporary" not in reason


def test_a_parser_that_hangs_gives_a_warning_that_is_not_reused(parser):
    service, pid = parser
    os.kill(pid, signal.SIGSTOP)
    reason = service.client.analyze(DISGUISED_WIPE)["reason"]
    assert "gave no answer" in reason
    assert "temporary failure of the service" in reason
    again = service.client.analyze(DISGUISED_WIPE)
    assert (again["action"], again["cached"]) == ("block", False)
