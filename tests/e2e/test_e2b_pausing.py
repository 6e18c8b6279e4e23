"""E2B's pause, resume, snapshots and forks, with its real Python client."""

from datetime import datetime, timezone

import pytest
from support.client import wait_for
from support.e2b_clients import e2b_pointed_at
from support.sessions import Session

e2b = pytest.importorskip("e2b", reason="E2B's client needs Python 3.11")
Sandbox = pytest.importorskip("e2b_code_interpreter").Sandbox

RESUMING = {"on_timeout": "pause", "auto_resume": True}


@pytest.fixture(scope="module")
def own(start_module_service):
    service = start_module_service("--start", "cold")
    service.flags += ["--listen", service.url.removeprefix("http://")]  # A client keeps its URL.
    return service


@pytest.fixture(autouse=True)
def local_only(own):
    with e2b_pointed_at(own):
        yield
        for left in Sandbox.list().next_items():
            Sandbox.kill(left.sandbox_id)


def listed(*states):
    query = e2b.SandboxQuery(state=[e2b.SandboxState(state) for state in states])
    return [each.sandbox_id for each in Sandbox.list(query).next_items()]


def shell(sandbox, code):
    """Bash has variables too, and starts much sooner than a cold Python."""
    return "".join(sandbox.run_code(code, language="bash").logs.stdout).strip()


def working(**options):
    sandbox = Sandbox.create(**options)
    shell(sandbox, "x=41; echo kept > f")
    return sandbox


def state(sandbox):
    return shell(sandbox, 'echo "$x" $(cat f)')


def seconds_left(sandbox):
    return (sandbox.get_info().end_at - datetime.now(timezone.utc)).total_seconds()


def run_out(own, sandbox):
    sandbox.set_timeout(0)
    path = f"/sessions/{sandbox.sandbox_id}"
    wait_for(lambda: own.client.get(path).expect(200)["status"] == "paused", "the pause")


def test_a_paused_sandbox_answers_nothing_until_it_is_connected_to():
    sandbox, other = Sandbox.create(), Sandbox.create()
    sandbox.run_code("x = 41")
    sandbox.files.write("f", "kept")
    assert (sandbox.pause(), sandbox.pause(), sandbox.is_running()) == (True, False, False)
    assert (listed("paused"), listed("running")) == ([sandbox.sandbox_id], [other.sandbox_id])
    for call in (sandbox.files.read, sandbox.files.exists, sandbox.commands.run, sandbox.run_code):
        with pytest.raises(e2b.TimeoutException, match="it is paused"):
            call("f")
    with pytest.raises(e2b.SandboxNotFoundException):
        sandbox.set_timeout(60)

    sandbox.connect(timeout=1000)
    assert 900 < seconds_left(sandbox) <= 1001
    assert sandbox.run_code("x + 1, open('f').read()").text == "(42, 'kept')"
    sandbox.set_timeout(0)
    wait_for(lambda: sandbox.sandbox_id not in listed("paused", "running"), "its end")
    assert (other.pause(), other.kill(), listed("paused")) == (True, True, [])


def test_memory_can_be_left_out_by_the_pause_or_by_the_resume():
    first, second = working(), working()
    first.pause(mode="filesystem")
    second.pause()
    assert state(first.connect()) == state(second.connect(on_resume="reboot")) == "kept"


def test_a_lifetime_that_runs_out_pauses_and_any_call_resumes(own):
    sandbox = working(timeout=2000, lifecycle=RESUMING)
    assert sandbox.get_info().lifecycle == RESUMING | {"paused_retention": 7 * 86400}
    sandbox.commands.run("sleep 150", background=True)
    for call in (sandbox.files.read, sandbox.files.exists, lambda _: sandbox.commands.run("true")):
        run_out(own, sandbox)
        assert listed("paused") == [sandbox.sandbox_id]
        call("f")
        assert 1900 < seconds_left(sandbox) <= 2001
    assert state(sandbox) == "41 kept"


def test_a_running_call_does_not_put_off_the_pause(own):
    sandbox = Sandbox.create(lifecycle={"on_timeout": "pause"})
    code = "echo kept > f; echo began; sleep 150"
    cut = sandbox.run_code(code, language="bash", on_stdout=lambda _: run_out(own, sandbox))
    assert (cut.error.name, sandbox.is_running()) == ("ExecutionInterrupted", False)
    assert sandbox.connect().files.read("f") == "kept\n"


def test_paused_and_running_stay_apart_through_a_restart(own):
    paused, resuming, running = working(), working(lifecycle=RESUMING), working()
    paused.pause()
    run_out(own, resuming)
    own.restart()
    assert listed("running") == [running.sandbox_id]
    assert (paused.is_running(), running.pause(), running.is_running()) == (False, True, False)
    assert state(resuming) == state(paused.connect()) == state(running.connect()) == "41 kept"


def test_retention(own):
    sandbox = Sandbox.create(lifecycle={"paused_retention": 7200})
    sandbox.pause()
    assert sandbox.get_info().lifecycle["paused_retention"] == 7200
    for too_long in (None, 8 * 86400):
        with pytest.raises(e2b.SandboxException, match="--retain-days"):
            sandbox.set_paused_retention(too_long)
    path = f"/e2b/sandboxes/{sandbox.sandbox_id}"
    assert own.client.put(f"{path}/paused-retention", {"pausedRetentionSeconds": 1}).status == 204
    wait_for(lambda: own.client.get(path).status == 404, "the sandbox to be deleted")


def test_a_pause_that_fails_is_not_taken_for_one_that_was_done(start_service):
    with e2b_pointed_at(start_service("--start", "cold", "--max-snapshots-mb", "1")):
        sandbox = Sandbox.create()
        sandbox.commands.run("head -c 3000000 /dev/urandom > large")
        with pytest.raises(e2b.SandboxException, match="--max-snapshots-mb"):
            sandbox.pause()
        assert sandbox.files.get_info("large").size == 3000000


def test_a_snapshot_is_a_template():
    source = working(envs={"A": "1", "B": "1"}, metadata={"n": "1"}, memory_mb=200)
    whole, files = source.create_snapshot(), source.create_snapshot(mode="filesystem")
    shell(source, "x=0; rm f")
    copy = Sandbox.create(whole.snapshot_id, envs={"B": "2"})
    assert (state(copy), shell(copy, "echo $A$B $PWD")) == ("41 kept", "12 /home/user")
    assert (copy.get_info().memory_mb, copy.get_info().metadata) == (200, {})
    larger = Sandbox.create(files.snapshot_id, memory_mb=300)
    assert (state(larger), larger.get_info().memory_mb) == ("kept", 300)

    pages = source.list_snapshots(limit=1)
    assert (pages.next_items(), pages.next_items(), pages.has_next) == ([files], [whole], False)
    assert [Sandbox.delete_snapshot(whole.snapshot_id) for _ in range(2)] == [True, False]
    with pytest.raises(e2b.SandboxException, match="no template"):
        Sandbox.create(whole.snapshot_id)


def test_a_native_snapshot_has_one_working_directory(own):
    with Session(own.client) as native:
        native.sh("echo kept > f")
        sandbox = Sandbox.create(native.snapshot()["id"])
    [fork] = sandbox.fork()
    sandbox.pause()
    own.kill()
    own.start()
    for each in (sandbox.connect(), fork.connect()):
        assert each.files.write("new", "x").path == "/workspace/new"
        assert each.files.write("~/new", "x").path == "/home/user/new"
        assert each.files.read("f") == "kept\n"
        assert shell(each, "pwd") == each.commands.run("pwd").stdout.strip() == "/workspace"


def test_a_name_passes_to_the_newer_snapshot():
    source = working()
    source.create_snapshot("ready")
    shell(source, "x=42")
    newer = source.create_snapshot("ready")
    assert newer.names == [newer.snapshot_id] == ["cordon/ready:default"]
    assert source.list_snapshots().next_items() == [newer]
    assert Sandbox.list_snapshots(name="ready").next_items() == [newer]
    assert state(Sandbox.create("ready")) == state(Sandbox.create(newer.snapshot_id)) == "42 kept"
    for bad in ("base", "a b", "a:", "a:b:c"):
        with pytest.raises(e2b.SandboxException, match="name"):
            source.create_snapshot(bad)
    assert Sandbox.delete_snapshot(newer.snapshot_id)


def test_forks_go_their_own_ways():
    source = working(metadata={"n": "1"})
    first, second = source.fork(count=2, timeout=1000)
    shell(first, "x=1; echo changed > f")
    assert [state(each) for each in (first, second, source)] == ["1 changed", *["41 kept"] * 2]
    assert (900 < seconds_left(first) <= 1001, first.get_info().metadata) == (True, {"n": "1"})
    assert len(listed("running")) == 3


def test_what_cannot_be_honoured_is_refused_by_name(own):
    path = f"/e2b/sandboxes/{Sandbox.create().sandbox_id}/connect"
    for where, body, field in [
        ("/e2b/sandboxes", {"autoResume": {"enabled": True}}, "autoResume"),
        ("/e2b/sandboxes", {"autoPause": "yes"}, "autoPause"),
        ("/e2b/sandboxes", {"volumeMounts": [{"name": "a", "path": "/a"}]}, "volumeMounts"),
        (path, {"memoryMB": 77}, "memoryMB"),
    ]:
        assert field in own.client.post(where, body).expect(400)["message"]
