"""That `cordon bench` works. How fast the service is belongs to ./run bench."""

import json
import socket

import pytest

KEY = "a-key-for-the-benchmark"


def bench(service, *flags, **options):
    return service.command("bench", "--url", service.url, "--seconds", 1, *flags, **options)


@pytest.fixture(scope="module")
def keyed(start_module_service):
    return start_module_service("--start", "cold", env={"CORDON_API_KEY": KEY})


def test_it_counts_the_runs_that_it_made_each_with_its_own_code(start_service):
    service = start_service("--start", "cold")
    result = bench(service, "--clients", 2, "--json")
    figures = json.loads(result.stdout)
    jobs = service.client.items("/jobs")
    assert figures["runs"] == len(jobs) == len({job["sha256"] for job in jobs})
    assert 0 < figures["p50_ms"] <= figures["p99_ms"]
    assert "1 of 1 s" in result.stderr


@pytest.mark.parametrize("work", ["numpy", "pandas", "plot", "javascript", "bash", "c"])
def test_each_kind_of_work_gives_the_answer_that_it_expects(service, work):
    result = bench(service, "--work", work, "--pause-ms", 1000)
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith(f"{work}: ")


def test_it_uses_the_key_and_ends_its_sessions(keyed):
    assert bench(keyed, "--work", "session").returncode == 0
    assert [session["status"] for session in keyed.client.items("/sessions")] == ["ended"]


def test_a_refusal_ends_it_with_the_reason(keyed):
    result = bench(keyed, env={"CORDON_API_KEY": None})
    assert (result.returncode, result.stdout) == (1, "")
    assert "answered 401" in result.stderr


def test_a_failed_run_is_never_counted(start_service):
    service = start_service("--start", "cold", "--default-limit", "timeout_ms=1")
    result = bench(service)
    assert (result.returncode, result.stdout) == (1, "")
    assert "limits.timeout_ms" in result.stderr


def test_a_service_that_is_not_there_is_named(service):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        result = service.command("bench", "--url", url)
    assert result.returncode == 1
    assert f"cannot reach {url}" in result.stderr
