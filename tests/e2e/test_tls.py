"""--tls-cert and --tls-key."""

import http.client
import ssl

import pytest
from support.certificates import make_certificate
from support.client import Client


@pytest.fixture(scope="module")
def secure(start_module_service):
    service = start_module_service("--start", "cold", start=False)
    certificate, key = make_certificate(service.directory, "own")
    service.flags += ["--tls-cert", certificate, "--tls-key", key]
    service.client.tls = ssl.create_default_context(cafile=certificate)
    return service.start()


def test_jobs_streams_and_downloads_work_over_tls(secure):
    assert secure.url.startswith("https://")
    job = secure.client.execute("print(1); open('a.bin', 'wb').write(bytes(300_000))")
    assert job["stdout"] == "1\n"
    assert [event.name for event in secure.client.events(job["id"])][-1] == "done"
    assert secure.client.get(f"/jobs/{job['id']}/files/a.bin").expect(200) == bytes(300_000)


def test_an_early_refusal_arrives_over_tls(secure):
    secure.client.post("/execute", body=bytes(33 << 20)).expect(413)


def test_plain_http_gets_no_answer(secure):
    with pytest.raises((ConnectionError, http.client.HTTPException)):
        Client(secure.url.replace("https", "http")).get("/health")
    secure.client.get("/health").expect(200)


def test_bad_files_stop_the_start(start_service):
    service = start_service(start=False)
    certificate, key = make_certificate(service.directory, "one")
    _, other_key = make_certificate(service.directory, "other")
    for flags, words in [
        (["--tls-cert", certificate], "go together"),
        (["--tls-cert", "missing.crt", "--tls-key", key], "missing.crt: No such file"),
        (["--tls-cert", certificate, "--tls-key", "/dev/null"], "not a PEM file"),
        (["--tls-cert", certificate, "--tls-key", other_key], "its private key"),
    ]:
        result = service.command("serve", *flags)
        assert result.returncode != 0
        assert words in result.stderr
