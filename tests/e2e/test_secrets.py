"""The /secrets routes, and how secrets are stored."""

import pytest
from support.gateway import GATEWAY_FLAGS, run
from support.hosts import Authority, WebHost, flags_for
from support.jobs import needs_sqlite
from support.secrets import SECRET, files_holding
from support.sessions import Session

BODY = {"value": SECRET, "hosts": ["api.test"]}
KEYS = {"first": "1" * 32, "second": "2" * 32}


@pytest.fixture(scope="module")
def service(start_module_service):
    return start_module_service(*GATEWAY_FLAGS, "--allow-host", "api.test")


@pytest.fixture(scope="module")
def client(service):
    return service.client.with_key(service.create_key("owner"))


def test_a_secret_is_stored_replaced_listed_and_deleted_and_never_shown(service, client):
    body = {"value": SECRET, "hosts": ["API.test.", "api.test", "*.bücher.test:8443"]}
    first = client.put("/secrets/TOKEN", body).expect(200)
    assert first["hosts"] == ["api.test", "*.xn--bcher-kva.test:8443"]
    assert first["headers"] == ["Authorization", "X-API-Key", "Api-Key"]
    second = client.put("/secrets/TOKEN", BODY | {"headers": ["Private-Token"]}).expect(200)
    assert (second["created_at"], second["headers"]) == (first["created_at"], ["Private-Token"])
    assert second["updated_at"] > first["updated_at"]
    other = client.put("/secrets/other", BODY).expect(200)

    assert client.get("/secrets/TOKEN").expect(200) == second
    assert client.items("/secrets", limit=1) == [other, second]
    assert files_holding(service.directory) == []
    for name in ("TOKEN", "other"):
        client.delete(f"/secrets/{name}").expect(204)
        client.delete(f"/secrets/{name}").expect(404)
    assert client.items("/secrets") == []


def test_a_secret_belongs_to_its_key_alone(service, client):
    client.put("/secrets/MINE", BODY).expect(200)
    admin = client.with_key(service.create_key("admin", "--role", "admin"))
    assert admin.items("/secrets") == []
    admin.get("/secrets/MINE").expect(404)
    admin.delete("/secrets/MINE").expect(404)
    problem = admin.post("/execute", {"code": "1", "secrets": ["MINE"]}).expect(400)
    assert "PUT /secrets/MINE" in problem["detail"]
    client.delete("/secrets/MINE").expect(204)


@pytest.mark.parametrize(
    ("name", "change", "field"),
    [
        ("1A", {}, "name"),
        ("A-B", {}, "name"),
        ("A" * 129, {}, "name"),
        ("A", {"value": None}, "value"),
        ("A", {"value": " \n"}, "value"),
        ("A", {"value": [SECRET]}, "value"),
        ("A", {"value": f"{SECRET}\r\nHost: b.test"}, "value"),
        ("A", {"value": f"{SECRET}\0"}, "value"),
        ("A", {"value": SECRET * 2000}, "value"),
        ("A", {"hosts": None}, "hosts"),
        ("A", {"hosts": []}, "hosts"),
        ("A", {"hosts": ["a.test", "*:443"]}, "hosts[1]"),
        ("A", {"hosts": ["https://api.test/"]}, "hosts[0]"),
        ("A", {"headers": ["content-length"]}, "headers[0]"),
        ("A", {"headers": ["Host"]}, "headers[0]"),
        ("A", {"headers": [f"Authorization: {SECRET}"]}, "headers[0]"),
        ("A", {"host": "api.test"}, "host"),
    ],
)
def test_a_wrong_secret_is_refused_without_quoting_the_value(client, name, change, field):
    answer = client.put(f"/secrets/{name}", BODY | change)
    assert answer.expect(400)["field"] == field
    assert SECRET not in answer.text


def test_broken_json_is_not_quoted(client):
    answer = client.put("/secrets/A", body=f'{{"value": "{SECRET}\\q"}}'.encode())
    assert answer.expect(400)["code"] == "invalid_json"
    assert SECRET not in answer.text


def test_a_key_has_only_so_many(service):
    client = service.client.with_key(service.create_key("hoarder"))
    for number in range(256):
        client.put(f"/secrets/S{number}", BODY).expect(200)
    assert "256" in client.put("/secrets/MORE", BODY).expect(409)["detail"]
    client.put("/secrets/S0", BODY).expect(200)


@pytest.mark.parametrize(
    ("fields", "status", "words"),
    [
        ({"secrets": ["FAR"]}, 403, ["FAR", "far.test", "--allow-host"]),
        ({"secrets": ["NEAR"], "network": False}, 400, ["false"]),
        ({"secrets": ["NEAR"], "env": {"NEAR": "x"}}, 400, ["env"]),
        ({"secrets": "NEAR"}, 400, ["secrets"]),
        ({"secrets": {"NEAR": SECRET}}, 400, ["secrets"]),
        ({"secrets": [f"NEAR={SECRET}"]}, 400, ["secrets[0]"]),
    ],
)
def test_a_request_that_cannot_have_its_secrets_is_refused(client, fields, status, words):
    client.put("/secrets/NEAR", BODY).expect(200)
    client.put("/secrets/FAR", BODY | {"hosts": ["far.test"]}).expect(200)
    for path, body in (("/execute", {"code": "1"}), ("/sessions", {})):
        detail = client.post(path, body | fields).expect(status)["detail"]
        assert all(word in detail for word in words), detail
        assert SECRET not in detail


def test_only_the_hosts_within_the_ceiling_are_granted(client):
    client.put("/secrets/WIDE", BODY | {"hosts": ["*.test", "far.example"]}).expect(200)
    with Session(client, secrets=["WIDE", "WIDE"]) as session:
        assert session.created["network"]["allow"] == ["api.test:443"]
        assert session.created["secrets"] == ["WIDE"]


def test_the_rules_know_that_a_placeholder_is_meant_to_be_sent(start_service):
    client = start_service("--start", "cold", "--allow-host", "api.test").client
    client.put("/secrets/PRIVATE_KEY", BODY).expect(200)
    code = 'curl -H "Api-Key: $PRIVATE_KEY" -d "$PRIVATE_KEY" https://api.test/'
    verdicts = [
        client.analyze(code, language="bash", network=True, secrets=names)["action"]
        for names in ([], ["PRIVATE_KEY"])
    ]
    assert verdicts == ["block", "allow"]


@needs_sqlite
def test_secrets_follow_the_seal_key_and_go_if_it_is_lost(start_service):
    with Authority() as authority, WebHost("api.test", authority) as api:
        service = start_service(*GATEWAY_FLAGS, *flags_for(api), env=authority.service_env)
        service.client.put("/secrets/TOKEN", BODY | {"hosts": [api.pattern]}).expect(200)
        seal_file = service.data_dir / "seal.key"

        # The key goes from the file to the variable, and from there to another variable.
        service.env["CORDON_SEAL_KEY"] = KEYS["first"]
        service.restart()
        seal_file.write_text(KEYS["first"])
        service.env["CORDON_SEAL_KEY"] = KEYS["second"]
        service.restart()
        seal_file.unlink()
        code = f"""
            import urllib.request as r
            r.urlopen(r.Request("{api.url}/hello", headers={{"Api-Key": os.environ["TOKEN"]}}))
        """
        run(service.restart().client, code, secrets=["TOKEN"])
        assert api.requests[0].headers["Api-Key"] == SECRET

    service.stop()
    service.env = {}
    assert "--seal-key-lost" in service.command("serve", *GATEWAY_FLAGS, timeout=20).stderr
    service.flags.append("--seal-key-lost")
    assert service.start().client.items("/secrets") == []
    assert "Deleted the secret TOKEN" in service.log
    service.flags.pop()
    service.restart()
