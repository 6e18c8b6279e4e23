"""API keys: their life cycle, roles, isolation and ceilings."""

import os
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.client import wait_for
from support.jobs import editing
from support.service import IS_ROOT

VARIABLE_KEY = "sixteen letters!"
SLEEPER = "import time; time.sleep(60)"


@pytest.fixture(scope="module")
def keyed(start_module_service):
    return start_module_service("--start", "cold", env={"CORDON_API_KEY": VARIABLE_KEY})


@pytest.fixture
def new_client(keyed, request):
    """new_client(NAME, *flags): the holder of a new key, whose name is this test's alone."""

    def make(name, *flags):
        unique_name = f"{name}-{abs(hash(request.node.name))}"
        return keyed.client.with_key(keyed.create_key(unique_name, *flags))

    return make


def status_of(client):
    return client.get("/limits").status


def test_life_cycle(start_service):
    service = start_service("--start", "cold")
    anonymous = service.client
    assert status_of(anonymous) == 200

    created = service.command("keys", "create", "agent")
    assert re.fullmatch(r"cordon_[0-9a-f]{64}\n", created.stdout)
    first = anonymous.with_key(created.stdout.strip())
    job = first.execute("print(1)")
    assert status_of(anonymous) == 401

    assert service.command("keys", "revoke", "agent").returncode == 0
    time.sleep(1)  # the promised bound
    assert status_of(first) == status_of(anonymous) == 401

    service.restart()
    assert status_of(anonymous) == 401
    second = anonymous.with_key(service.rotate_key("agent"))
    assert second.job(job["id"])["stdout"] == "1\n"
    assert status_of(anonymous.with_key(first.key)) == 401


def test_a_key_is_kept_and_shown_nowhere(keyed, new_client):
    holder = new_client("secretive")
    holder.execute("")
    stored = b"".join(path.read_bytes() for path in keyed.data_dir.glob("cordon.db*"))
    shown = keyed.log + keyed.command("keys", "list").stdout
    for secret in holder.key.removeprefix("cordon_"), VARIABLE_KEY:
        assert secret.encode() not in stored
        assert secret not in shown


def test_the_list_shows_settings(start_service):
    service = start_service(start=False)
    assert service.command("keys", "list").stdout == ""
    assert not service.data_dir.exists()

    service.create_key("old")
    service.command("keys", "revoke", "old")
    service.create_key("ci", "--role=admin", "--analysis=off", "--max-running=3", "--max-rate=7")
    _, old, ci = (line.split() for line in service.command("keys", "list").stdout.splitlines())
    assert old[:5] + old[6:7] == ["old", "user", "-", "-", "-", "revoked"]
    assert ci[:5] + ci[6:] == ["ci", "admin", "off", "3", "7", "active"]


@pytest.mark.parametrize(
    ("words", "explanation"),
    [
        ([], "create NAME"),
        (["make", "a"], "create NAME"),
        (["create"], "one NAME"),
        (["create", "a", "b"], "one NAME"),
        (["create", "two words"], "NAME: expected"),
        (["create", "$CORDON_API_KEY"], "NAME: expected"),
        (["create", "a" * 65], "NAME: expected"),
        (["create", "a", "--role", "root"], "user, metrics or admin"),
        (["create", "a", "--max-rate", "0"], "--max-rate"),
        (["create", "a", "--from-stdin"], "16"),
        (["list", "--role", "admin"], "unknown flag"),
        (["revoke", "a"], "no database"),
        (["rotate", "a"], "no database"),
        (["rotate"], "one NAME"),
        (["rotate", "$CORDON_API_KEY"], "NAME: expected"),
        (["create", "a", "--reset"], "unknown flag"),
    ],
)
def test_a_mistaken_command_changes_nothing(start_service, words, explanation):
    service = start_service(start=False)
    result = service.command("keys", *words, input="short\n")
    assert result.returncode != 0
    assert result.stdout == ""
    assert explanation in result.stderr
    assert not service.data_dir.exists()


def test_a_name_has_one_key_at_a_time(keyed):
    holder = keyed.client.with_key(keyed.create_key("single"))
    again = keyed.command("keys", "create", "single")
    assert (again.returncode, again.stdout) == (1, "")
    assert "cordon keys rotate single" in again.stderr
    assert keyed.command("keys", "revoke", "singel").returncode == 1
    assert status_of(holder) == 200


def settings_of(service, name):
    """The role, mode and limits of each key of that name that is in force."""
    rows = (line.split() for line in service.command("keys", "list").stdout.splitlines())
    return [row[1:5] for row in rows if row[0] == name and row[-1] == "active"]


@pytest.mark.parametrize("spelling", ["Former", "former", "FORMER"])
def test_a_name_is_never_given_to_a_second_owner(start_service, spelling):
    service = start_service(start=False)
    service.create_key("Former")
    service.command("keys", "revoke", "Former")
    again = service.command("keys", "create", spelling)
    assert (again.returncode, again.stdout) == (1, "")
    assert "cordon keys rotate Former" in again.stderr
    assert "active" not in service.command("keys", "list").stdout


def test_rotation_keeps_the_owner_and_ends_the_old_key(keyed):
    old = keyed.client.with_key(keyed.create_key("rotated"))
    job = old.execute("print(1)")
    new = old.with_key(keyed.rotate_key("rotated"))
    assert status_of(old) == 401
    assert new.job(job["id"])["stdout"] == "1\n"


def test_rotation_keeps_each_setting_that_no_flag_changes(start_service):
    service = start_service(start=False)
    service.create_key("ci", "--role=metrics", "--analysis=off", "--max-running=3", "--max-rate=7")
    for flags, settings in [
        ([], ["metrics", "off", "3", "7"]),
        (["--role=user", "--max-rate=9"], ["user", "off", "3", "9"]),
        (["--role=admin", "--analysis=rules", "--max-running=4"], ["admin", "rules", "4", "9"]),
        (["--reset", "--max-rate=2"], ["user", "-", "-", "2"]),
    ]:
        service.rotate_key("ci", *flags)
        assert settings_of(service, "ci") == [settings]


def test_the_services_mode_in_the_environment_does_not_loosen_a_rotated_key(start_service):
    service = start_service(start=False, env={"CORDON_ANALYSIS": "off"})
    service.create_key("ci", "--analysis=enforce")
    service.rotate_key("ci")
    assert settings_of(service, "ci") == [["user", "enforce", "-", "-"]]


def test_a_refused_rotation_leaves_the_key_in_force(keyed):
    key = keyed.create_key("Steady")
    for words, explanation in [
        (["steady"], 'did you mean "Steady"'),
        (["stedy"], "no key was ever named"),
        (["Steady", "--from-stdin"], "in use"),
    ]:
        result = keyed.command("keys", "rotate", *words, input=key)
        assert (result.returncode, result.stdout) == (1, "")
        assert explanation in result.stderr
    assert len(settings_of(keyed, "Steady")) == 1
    assert status_of(keyed.client.with_key(key)) == 200


def test_rotations_at_once_leave_one_key(start_service):
    service = start_service(start=False)
    service.create_key("busy")
    with ThreadPoolExecutor(6) as pool:
        assert len(set(pool.map(service.rotate_key, ["busy"] * 6))) == 6
    assert len(settings_of(service, "busy")) == 1


def test_names_that_an_older_release_let_repeat_can_be_rotated(start_service):
    service = start_service("--start", "cold", start=False)
    service.create_key("first", "--role=admin")
    service.command("keys", "revoke", "first")
    old, other = service.create_key("second", "--max-rate=50"), service.create_key("third")
    with editing(service) as database:
        database.execute("UPDATE keys SET name = iif(name = 'third', 'CI', 'ci')")
    new = service.rotate_key("ci")
    assert settings_of(service, "ci") == [["user", "-", "-", "50"]]
    client = service.start().client
    assert [status_of(client.with_key(key)) for key in (old, new, other)] == [401, 200, 200]


def test_commands_at_once_on_a_new_directory(start_service):
    service = start_service(start=False)
    with ThreadPoolExecutor(8) as pool:
        keys = set(pool.map(service.create_key, "abcdefgh"))
    assert len(keys) == service.command("keys", "list").stdout.count("active") == 8


def test_an_imported_key_works_under_both_prefixes(keyed):
    digits = "5a" * 32
    words = ("keys", "create", "imported", "--from-stdin")
    assert keyed.command(*words, input=f"cordon_{digits}\r\n").returncode == 0
    for prefix, status in ("cordon_", 200), ("e2b_", 200), ("", 401):
        assert status_of(keyed.client.with_key(prefix + digits)) == status

    keyed.command("keys", "revoke", "imported")
    for verb, name in ("create", "imported-again"), ("rotate", "imported"):
        again = keyed.command("keys", verb, name, "--from-stdin", input=f"e2b_{digits}")
        assert "that key is in use or was revoked" in again.stderr


def test_a_short_variable_key_stops_the_start(start_service):
    result = start_service(start=False).command("serve", env={"CORDON_API_KEY": "too short"})
    assert result.returncode != 0
    assert "CORDON_API_KEY" in result.stderr
    assert "too short" not in result.stderr


def test_roles(keyed, new_client):
    user, admin = new_client("user"), new_client("admin", "--role", "admin")
    metrics = new_client("metrics", "--role", "metrics")
    job_path = f"/jobs/{user.execute('')['id']}"
    callers = user, metrics, admin, keyed.client
    assert [caller.get("/metrics").status for caller in callers] == [403, 200, 200, 200]
    assert [caller.get(job_path).status for caller in callers] == [200, 403, 200, 200]
    assert metrics.post("/execute", {"code": ""}).status == 403


def test_jobs_are_their_keys_alone(new_client):
    alice, bob = new_client("alice"), new_client("bob")
    headers = {"Idempotency-Key": "shared"}
    body = {"code": "open('out', 'w').write('x')", "metadata": {"tag": "t"}}
    job = alice.post("/execute", body, headers=headers).expect(200)

    for route in "", "/request", "/events", "/files/out":
        assert alice.get(f"/jobs/{job['id']}{route}").status == 200
        assert bob.get(f"/jobs/{job['id']}{route}").status == 404
    assert bob.post(f"/jobs/{job['id']}/cancel").status == 404
    for query in {}, {"sha256": job["sha256"]}, {"metadata.tag": "t"}:
        assert [item["id"] for item in alice.items("/jobs", **query)] == [job["id"]]
        assert bob.items("/jobs", **query) == []
    assert bob.post("/execute", body, headers=headers).expect(200)["id"] != job["id"]


def test_history_and_cached_verdicts_do_not_cross_keys(keyed, new_client):
    alice, bob = new_client("alice"), new_client("bob")
    code = "import socket; socket.socket()  # only Alice has sent this"
    history = f"/analyses/{alice.analyze(code)['sha256']}"
    assert alice.analyze(code)["cached"]

    assert bob.get(history).status == 404
    assert bob.items("/analyses") == []
    verdict = bob.analyze(code)
    assert not verdict["cached"]
    assert [item["id"] for item in bob.items(history)] == [verdict["id"]]
    assert len(keyed.client.items(history)) == len(alice.items(history)) + 1


def test_a_keys_mode_replaces_the_services(new_client):
    assert new_client("trusted", "--analysis", "off").execute("")["analysis"] is None
    assert new_client("plain").post("/execute", {"code": "", "analysis": "off"}).status == 403


def test_the_rate_ceiling_binds_one_key(new_client):
    slow, other = new_client("slow", "--max-rate", "2"), new_client("other")

    def refused():
        answer = slow.get("/limits")
        return answer if answer.status != 200 else None

    answer = wait_for(refused, "a refusal")
    assert answer.expect(429)["code"] == "busy"
    assert int(answer.headers["Retry-After"]) >= 1
    assert {status_of(other) for _ in range(10)} == {200}
    wait_for(lambda: status_of(slow) == 200, "the allowance to return")


def test_the_running_ceiling_binds_one_key(new_client):
    narrow, other = new_client("narrow", "--max-running", "1"), new_client("other")
    job = narrow.submit(SLEEPER, limits={"timeout_ms": 60000})
    narrow.wait_for_status(job["id"], "running")

    assert narrow.post("/execute", {"code": ""}).expect(429)["code"] == "busy"
    assert other.execute("")["status"] == "succeeded"
    narrow.post(f"/jobs/{job['id']}/cancel").expect(200)
    assert narrow.execute("")["status"] == "succeeded"


@pytest.mark.skipif(not IS_ROOT, reason="it takes two users")
def test_root_can_make_the_first_key_for_another_users_service(start_service):
    service = start_service("--start", "cold", user=65534, start=False)
    service.data_dir.mkdir()
    os.chown(service.data_dir, service.user, service.user)
    command = [service.binary, "keys", "create", "first", "--data-dir", service.data_dir]
    key = subprocess.check_output(command, text=True).strip()
    assert service.start().client.with_key(key).execute("print(1)")["stdout"] == "1\n"
