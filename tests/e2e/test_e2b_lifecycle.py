"""E2B on a service with keys, a node name and low ceilings; and the JavaScript client."""

import re
import subprocess
from datetime import datetime, timedelta, timezone

import pytest
from support.client import wait_for
from support.compat import HARMLESS_BUT_BLOCKED
from support.e2b_clients import e2b_environment, e2b_pointed_at
from support.node_project import node_project
from support.packages import build, fill_folder, pip_variables, wheel

e2b = pytest.importorskip("e2b", reason="E2B's client needs Python 3.11")
Sandbox = pytest.importorskip("e2b_code_interpreter").Sandbox


@pytest.fixture(scope="module")
def replica(start_module_service):
    limits = ["--max-limit", "disk_mb=4", "--max-limit", "timeout_ms=3000"]
    return start_module_service("--start", "cold", "--node", "east-1", *limits)


@pytest.fixture(scope="module")
def keys(replica):
    return {name: replica.create_key(name) for name in ("agent", "other")}


@pytest.fixture(autouse=True)
def local_only(replica, keys):
    with e2b_pointed_at(replica, keys["agent"].replace("cordon_", "e2b_")):
        yield
        for left in Sandbox.list().next_items():
            Sandbox.kill(left.sandbox_id)


def listed(**options):
    pages, ids = Sandbox.list(**options), []
    while pages.has_next:
        ids += [each.sandbox_id for each in pages.next_items()]
    return ids


def seconds_left(sandbox):
    return (sandbox.get_info().end_at - datetime.now(timezone.utc)).total_seconds()


def test_create_connect_and_kill(replica):
    sandbox = Sandbox.create(metadata={"user": "ada"})
    node = "" if replica.database else "east-1"
    assert re.fullmatch(node + "[0-9a-v]{25}", sandbox.sandbox_id)
    info = sandbox.get_info()
    assert (info.template_id, info.metadata) == ("code-interpreter-v1", {"user": "ada"})
    sandbox.run_code("x = 5")
    assert Sandbox.connect(sandbox.sandbox_id).run_code("x").text == "5"
    assert (sandbox.is_running(), sandbox.kill()) == (True, True)
    assert (sandbox.is_running(), sandbox.kill()) == (False, False)

    for gone in (sandbox.get_info, sandbox.connect, lambda: sandbox.set_timeout(9)):
        with pytest.raises(e2b.SandboxNotFoundException):
            gone()
    for gone in (sandbox.files.read, sandbox.files.exists, sandbox.commands.run, sandbox.run_code):
        with pytest.raises(e2b.TimeoutException, match="was not found"):
            gone("x")


def test_a_lifetime_is_set_extended_and_runs_out():
    sandbox = Sandbox.create()
    assert 200 < seconds_left(sandbox) <= 301
    sandbox.connect(timeout=2000)
    sandbox.connect(timeout=10)
    assert 1900 < seconds_left(sandbox) <= 2001
    with pytest.raises(e2b.SandboxException, match="86400"):
        sandbox.set_timeout(90000)
    sandbox.set_timeout(0)
    wait_for(lambda: not sandbox.is_running(), "the sandbox to end")
    assert listed() == []


def test_listing(replica, keys):
    tricky = {"a b": "c&d=100% é/+"}
    ids = [Sandbox.create(metadata=tricky if n % 2 else {}).sandbox_id for n in range(4)]
    ids.append(e2b.Sandbox.create().sandbox_id)
    native = replica.client.with_key(keys["agent"]).post("/sessions", {}).expect(201)
    assert not Sandbox.kill(native["id"])

    assert listed(limit=2) == ids[::-1]
    assert listed(limit=2, order="asc") == ids
    assert listed(query=e2b.SandboxQuery(metadata=tricky)) == [ids[3], ids[1]]
    assert listed(query=e2b.SandboxQuery(template="base")) == [ids[4]]
    assert listed(query=e2b.SandboxQuery(state=[e2b.SandboxState.PAUSED])) == []
    assert listed(query=e2b.SandboxQuery(started_after=datetime.now() + timedelta(days=1))) == []


def test_an_idempotency_key_makes_one_sandbox(keys):
    first, repeat = (Sandbox.create(idempotency_key="once") for _ in range(2))
    assert listed() == [first.sandbox_id] == [repeat.sandbox_id]
    with Sandbox.create(idempotency_key="once", api_key=keys["other"]) as others:
        assert others.sandbox_id != first.sandbox_id


def test_a_template_is_an_environment(start_service):
    service = start_service("--start", "cold", start=False)
    wheels = fill_folder(service.directory / "wheels", wheel("helper", "2.0"))
    key = service.client.key = "an-admin-key-for-tests"
    service.env = pip_variables(PIP_NO_INDEX="1", PIP_FIND_LINKS=wheels, CORDON_API_KEY=key)
    build(service.start().client, "code-interpreter-v1", "helper")
    with e2b_pointed_at(service, key):
        code = "import helper; helper.VERSION"
        assert Sandbox.create().run_code(code).text == "2.0"
        assert Sandbox.create("base").run_code(code).error.name == "ModuleNotFoundError"
        with pytest.raises(e2b.SandboxException, match="PUT /environments/NAME"):
            Sandbox.create("not-made")


def test_a_key_sees_only_its_own_sandboxes(keys):
    mine = Sandbox.create().sandbox_id
    with pytest.raises(e2b.AuthenticationException):
        Sandbox.create(api_key="e2b_" + "0" * 64)
    with pytest.raises(e2b.SandboxNotFoundException):
        Sandbox.connect(mine, api_key=keys["other"])
    assert not Sandbox.kill(mine, api_key=keys["other"])
    assert (listed(api_key=keys["other"]), listed()) == ([], [mine])


SANDBOX_ROUTES = [
    ("GET", "/health"),
    ("POST", "/execute"),
    ("GET", "/contexts"),
    ("POST", "/contexts"),
    ("POST", "/contexts/x/restart"),
    ("DELETE", "/contexts/x"),
    ("GET", "/files"),
    ("POST", "/files"),
    *(("POST", f"/filesystem.Filesystem/{name}") for name in ("Stat", "ListDir", "MakeDir")),
    *(("POST", f"/filesystem.Filesystem/{name}") for name in ("Remove", "Move", "WatchDir")),
    *(("POST", f"/filesystem.Filesystem/{name}Watcher") for name in ("Create", "Remove")),
    ("POST", "/filesystem.Filesystem/GetWatcherEvents"),
    *(("POST", f"/process.Process/{name}") for name in ("Start", "Connect", "List")),
    *(("POST", f"/process.Process/{name}") for name in ("SendSignal", "SendInput", "CloseStdin")),
    *(("POST", f"/process.Process/{name}") for name in ("Update", "StreamInput")),
]


def test_a_token_opens_no_other_sandbox(replica, keys):
    one, other = Sandbox.create(), Sandbox.create()
    wrong = other._envd_access_token
    attempts = [{}, {"X-API-Key": keys["agent"]}]
    attempts += [
        {"X-Access-Token": wrong},
        {"E2B-Traffic-Access-Token": other.traffic_access_token},
    ]
    for method, path in SANDBOX_ROUTES:
        for credential in attempts:
            headers = {"E2b-Sandbox-Id": one.sandbox_id} | credential
            assert replica.client.request(method, f"/e2b{path}", headers=headers).status == 401
    assert replica.client.with_key(wrong).get("/e2b/v2/sandboxes").status == 401
    assert wrong not in replica.log


def test_the_operators_ceilings():
    sandbox = Sandbox.create()
    with pytest.raises(e2b.NotEnoughSpaceException):
        sandbox.files.write("large", bytes(5 << 20))
    sandbox.files.write("fits", bytes(3 << 20))
    assert [each.name for each in sandbox.files.list("~")] == ["fits"]

    command = sandbox.commands.run("sleep 150", background=True, timeout=0)
    error = sandbox.run_code("import time; time.sleep(150)").error
    assert (error.name, "--max-limit timeout_ms" in error.value) == ("TimeoutError", True)
    with pytest.raises(e2b.TimeoutException, match="3000 ms"):
        command.wait()


class Raw:
    """Requests to a sandbox that no client would send."""

    def __init__(self, service):
        self.client, self.sandbox = service.client, Sandbox.create()

    def post(self, path, body, media_type="application/json"):
        headers = {
            "E2b-Sandbox-Id": self.sandbox.sandbox_id,
            "X-Access-Token": self.sandbox._envd_access_token,
            "Content-Type": media_type,
        }
        return self.client.post(f"/e2b{path}", body=body, headers=headers)

    def upload(self, body, query=""):
        return self.post(f"/files{query}", body, "multipart/form-data; boundary=edge")


def part(name, content):
    head = f'--edge\r\nContent-Disposition: form-data; name="file"; filename="{name}"\r\n\r\n'
    return head.encode() + content + b"\r\n"


END = b"--edge--\r\n"


@pytest.mark.parametrize("size", [1, 2, 7, 64])
def test_an_upload_may_be_split_anywhere(replica, size):
    raw = Raw(replica)
    files = {"a": b"\r\n--edg\r\n-\r", "b": b"", "c": b"--edge", "d": b"\r\n\r\n"}
    body = b"".join(part(*file) for file in files.items()) + END
    written = raw.upload(body[at : at + size] for at in range(0, len(body), size)).expect(200)
    assert [each["name"] for each in written] == list(files)
    assert {name: raw.sandbox.files.read(name, format="bytes") for name in files} == files


def test_a_broken_upload_keeps_the_old_file(replica):
    raw = Raw(replica)
    raw.sandbox.files.write("a", "old")
    assert raw.upload(part("a", b"never ended")).status == 400
    assert raw.upload(part("a", b"1") + part("b", b"2") + END, "?path=a").status == 400
    assert raw.upload(part("", b"1") + END).status == 400
    assert raw.upload(END).status == 400
    assert raw.post("/files?path=a", b"new", "text/plain").status == 400
    assert raw.sandbox.files.read("a") == "old"


def test_bad_requests_name_their_fault(replica):
    raw = Raw(replica)
    both = b'{"code": "", "language": "python", "context_id": "x"}'
    assert "not both" in raw.post("/execute", both).expect(400)["message"]
    assert "code" in raw.post("/execute", b"{}").expect(400)["message"]
    refusal = raw.post("/filesystem.Filesystem/Stat", b'{"path": "a\\u0000b"}').expect(400)
    assert refusal["code"] == "invalid_argument"
    for body in (b"{}", b"\0\0\0\0\2{}", b'\0\0\0\0\15{"process":7}'):
        frame = raw.post("/process.Process/Start", body, "application/connect+json").body
        assert (frame[0], b"invalid_argument" in frame) == (2, True)


def test_the_javascript_client(replica, keys):
    result = subprocess.run(
        # After a refused runCode, the client leaves a timer of a minute running.
        ["node", "--test", "--test-force-exit", "client.test.js"],
        cwd=node_project("e2b"),
        env=e2b_environment(replica, keys["agent"]) | {"BLOCKED_CODE": HARMLESS_BUT_BLOCKED},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr


def make_sandbox(service, key):
    return service.client.with_key(key).post("/e2b/sandboxes", {"templateID": "base"}).expect(201)


def connect_to(service, key, sandbox):
    path = f"/e2b/sandboxes/{sandbox['sandboxID']}/connect"
    return service.client.with_key(key).post(path, {}).expect(200)


def health(service, sandbox):
    """The status of a call with the sandbox's token."""
    headers = {"E2b-Sandbox-Id": sandbox["sandboxID"], "X-Access-Token": sandbox["envdAccessToken"]}
    return service.client.get("/e2b/health", headers=headers).status


def test_a_token_needs_its_own_key_in_force(start_service):
    service = start_service("--start", "cold")
    keyless = make_sandbox(service, None)
    assert health(service, keyless) == 204
    first = make_sandbox(service, service.create_key("agent"))
    admins = connect_to(service, service.create_key("boss", "--role", "admin"), first)
    assert [health(service, each) for each in (keyless, first, admins)] == [401, 204, 204]

    service.command("keys", "revoke", "boss")
    wait_for(lambda: health(service, admins) == 401, "the admin's token to end with its key")
    assert health(service, first) == 204

    service.command("keys", "revoke", "agent")
    second = connect_to(service, service.rotate_key("agent", "--max-rate", "20"), first)
    assert (health(service, first), health(service, second)) == (401, 204)
    serial, digest = second["envdAccessToken"].split("-")[0], first["envdAccessToken"].split("-")[1]
    assert health(service, first | {"envdAccessToken": f"{serial}-{digest}"}) == 401
    wait_for(
        lambda: 429 in [health(service, second) for _ in range(30)], "calls to count against a rate"
    )


def test_a_sandbox_outlasts_a_restart_and_keeps_later_settings_through_a_crash(start_service):
    service = start_service("--start", "cold", "--allow-host", "*.example.test")
    service.flags += ["--listen", service.url.removeprefix("http://")]  # A client keeps its URL.
    with e2b_pointed_at(service):
        network = {"deny_out": ["0.0.0.0/0"], "allow_out": ["a.example.test"]}
        sandbox = Sandbox.create(envs={"WHO": "me"}, metadata={"n": "1"}, network=network)
        sandbox.run_code("x = 41")
        sandbox.files.write("f", "kept")
        service.restart()
        assert listed(query=e2b.SandboxQuery(metadata={"n": "1"})) == [sandbox.sandbox_id]
        assert sandbox.run_code("x + 1").text == "42"
        assert sandbox.commands.run("cat f; echo $WHO").stdout == "keptme\n"
        assert listed() == [sandbox.sandbox_id]

        sandbox.set_timeout(7200)
        sandbox.update_network({"allow_internet_access": False})
        service.kill()
        service.start()
        assert Sandbox.connect(sandbox.sandbox_id).files.read("f") == "kept"
        info = sandbox.get_info()
        assert info.end_at - info.started_at > timedelta(hours=1)
        assert service.client.items("/sessions")[0]["network"]["allow"] == []
