"""Who may call: Host and Origin without keys; keys, roles, read tokens and CORS with them."""

import base64

import pytest
from support.client import wait_for

ALLOWED = "https://app.example:8443"
FOREIGN = "https://evil.example"
ADMIN_KEY = "an-admin-key-for-tests"


@pytest.fixture(scope="module")
def keyed(start_module_service):
    return start_module_service(
        "--start", "cold", "--cors-origin", ALLOWED, env={"CORDON_API_KEY": ADMIN_KEY}
    )


@pytest.fixture(scope="module")
def anonymous(keyed):
    return keyed.client.with_key(None)


@pytest.fixture(scope="module")
def user(keyed):
    return keyed.client.with_key(keyed.create_key("alice"))


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:1", "127.0.0.2:8787", "[::1]:8787"])
def test_without_keys_a_loopback_host_is_served(client, host):
    client.get("/limits", headers={"Host": host}).expect(200)


@pytest.mark.parametrize(
    "host", ["evil.example", "localhost.evil.example", "127.0.0.1.evil.example:80", "10.0.0.1", "["]
)
def test_without_keys_a_foreign_host_is_refused(client, host):
    for path in ("/limits", "/health"):
        assert "keys create" in client.get(path, headers={"Host": host}).expect(403)["detail"]


def test_without_keys_only_its_own_origin_is_served(service, client):
    body = {"code": "print(1)"}
    client.post("/execute", body, headers={"Origin": service.url}).expect(200)
    for origin in (FOREIGN, "null", "http://127.0.0.1:1", f"{service.url}.evil.example"):
        answer = client.post("/execute", body, headers={"Origin": origin})
        assert "--cors-origin" in answer.expect(403)["detail"]
        assert "Access-Control-Allow-Origin" not in answer.headers


def test_without_keys_an_allowed_origin_is_served(start_service):
    client = start_service("--start", "cold", "--cors-origin", ALLOWED).client
    answer = client.get("/limits", headers={"Origin": ALLOWED})
    assert (answer.status, answer.headers["Access-Control-Allow-Origin"]) == (200, ALLOWED)
    client.get("/limits", headers={"Origin": FOREIGN}).expect(403)


def test_with_keys_only_public_routes_need_none(anonymous):
    for path in ("/health", "/openapi.yaml", "/openapi.json"):
        anonymous.get(path, headers={"Host": "cordon.example"}).expect(200)
    anonymous.request("OPTIONS", "/execute").expect(204)
    for path in ("/jobs", "/jobs/x", "/jobs/x/events", "/analyses", "/languages", "/metrics"):
        answer = anonymous.get(path)
        assert answer.expect(401)["code"] == "unauthorized"
        assert answer.headers["WWW-Authenticate"].startswith("Bearer")
    anonymous.post("/execute", body=b" " * 5_000_000).expect(401)


def test_a_key_has_three_forms(anonymous, user):
    def forms(key):
        basic = base64.b64encode(f"anyone:{key}".encode()).decode()
        yield {"X-API-Key": key}
        for value in (f"Bearer {key}", f"bearer  {key} ", f"Basic {basic}"):
            yield {"Authorization": value}

    for headers in forms(user.key):
        assert anonymous.get("/limits", headers=headers).expect(200)["owner"] == "alice"
    for headers in (*forms(user.key[:-1]), {"Authorization": "Basic !"}, {"Authorization": "x"}):
        anonymous.get("/limits", headers=headers).expect(401)


def test_roles(keyed, user):
    scraper = keyed.client.with_key(keyed.create_key("scraper", "--role", "metrics"))
    assert [each.get("/metrics").status for each in (user, scraper, keyed.client)] == [
        403,
        200,
        200,
    ]
    assert [each.get("/jobs").status for each in (user, scraper, keyed.client)] == [200, 403, 200]
    scraper.post("/execute", {"code": "1"}).expect(403)


def test_a_read_token_opens_one_jobs_get_routes(keyed, anonymous, user):
    job, other = user.execute("open('a.txt', 'w').write('x')"), user.execute("pass")
    token = {"token": job["read_token"]}
    for route in ("", "/request", "/events", "/files/a.txt"):
        anonymous.get(f"/jobs/{job['id']}{route}", params=token).expect(200)
        anonymous.get(f"/jobs/{other['id']}{route}", params=token).expect(401)
        anonymous.get(f"/jobs/{job['id']}{route}?token=").expect(401)
    anonymous.post(f"/jobs/{job['id']}/cancel", params=token).expect(401)
    anonymous.get("/jobs", params=token).expect(401)
    wait_for(lambda: "/jobs/{id}/cancel" in keyed.log)
    assert job["read_token"] not in keyed.log
    assert user.key not in keyed.log


@pytest.mark.parametrize("path", ["/execute", "/nothing"])
def test_a_preflight_needs_no_key(anonymous, path):
    asked = {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization,idempotency-key",
    }
    answer = anonymous.request("OPTIONS", path, headers=asked | {"Origin": ALLOWED})
    assert (answer.status, answer.headers["Access-Control-Allow-Origin"]) == (204, ALLOWED)
    assert answer.headers["Access-Control-Allow-Headers"] == "authorization,idempotency-key"
    assert "POST" in answer.headers["Access-Control-Allow-Methods"]

    refused = anonymous.request("OPTIONS", path, headers=asked | {"Origin": FOREIGN})
    assert not [name for name in refused.headers if name.startswith("Access-Control")]


def test_an_allowed_origin_can_read_errors_and_headers(anonymous, user):
    body = {"code": "pass", "async": True}
    for caller, status in ((user, 202), (anonymous, 401)):
        answer = caller.post("/execute", body, headers={"Origin": ALLOWED})
        assert (answer.status, answer.headers["Access-Control-Allow-Origin"]) == (status, ALLOWED)
        assert answer.headers["Vary"] == "Origin"
        exposed = answer.headers["Access-Control-Expose-Headers"].split(", ")
        assert {"Location", "Retry-After"} <= set(exposed)
    foreign = user.get("/limits", headers={"Origin": FOREIGN})
    assert "Access-Control-Allow-Origin" not in foreign.headers
