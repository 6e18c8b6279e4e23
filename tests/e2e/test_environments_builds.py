"""Replacing, stopping and bounding builds, and what they leave."""

import shutil
import signal

import pytest
from load.memory import admitted_bytes
from support.client import wait_for
from support.packages import (
    Index,
    await_build,
    build,
    directories_of,
    pip_variables,
    source_package,
    start_build,
    wheel,
)
from support.service import ON_POSTGRESQL

SHOW_VERSION = "import lib\nprint(lib.VERSION)"


@pytest.fixture
def index():
    with Index(wheel("lib", "1.0"), wheel("lib", "2.0"), wheel("slow")) as index:
        yield index


@pytest.fixture
def serve(start_service, index):
    env = pip_variables(PIP_INDEX_URL=index.url, PIP_TIMEOUT="120")
    return lambda *flags: start_service("--start", "cold", *flags, env=env)


def start_held_build(client, index, name, *packages):
    """Returns once pip is waiting for the index; the returned event lets it go on."""
    gate, asked = index.hold("slow"), index.times_asked("slow")
    start_build(client, name, *packages, "slow")
    wait_for(lambda: index.times_asked("slow") > asked, "pip to ask the index")
    return gate


def version_in(client, name):
    return client.execute(SHOW_VERSION, environment=name)["stdout"].strip()


def test_a_run_finishes_on_the_version_that_it_started_with(serve, index):
    service = serve()
    client = service.client
    build(client, "app", "lib==1.0")
    # It imports only when it is told to stop, which is after the replacement.
    code = f"""
import signal, sys, time
signal.signal(signal.SIGTERM, lambda *_: exec({SHOW_VERSION!r}) or sys.exit())
print("waiting")
time.sleep(120)
"""
    job = client.submit(code, environment="app", limits={"timeout_ms": 120000})
    wait_for(lambda: client.job(job["id"])["stdout"], "the run to start")
    [old] = directories_of(service)

    gate = start_held_build(client, index, "app", "lib==2.0")
    during = client.get("/environments/app?wait_ms=50").expect(200)
    assert (during["status"], during["usable"]) == ("building", True)
    assert during["installed"] == {"lib": "1.0"}
    assert version_in(client, "app") == "1.0"
    gate.set()
    assert await_build(client, "app")["installed"] == {"lib": "2.0", "slow": "1.0"}
    assert version_in(client, "app") == "2.0"

    client.delete("/environments/app").expect(204)
    client.post("/execute", {"code": "1", "environment": "app"}).expect(400)
    wait_for(lambda: directories_of(service) == [old], "the new version to be removed")
    assert client.post(f"/jobs/{job['id']}/cancel").expect(200)["stdout"] == "waiting\n1.0\n"
    wait_for(lambda: not directories_of(service), "the old version to be removed")


def test_a_queued_job_is_told_that_its_environment_has_gone(serve):
    client = serve("--workers", "1").client
    build(client, "app")
    ahead = client.submit("import time; time.sleep(120)", limits={"timeout_ms": 120000})
    client.wait_for_status(ahead["id"], "running")
    queued = client.submit("print(1)", environment="app")
    client.delete("/environments/app").expect(204)
    client.post(f"/jobs/{ahead['id']}/cancel").expect(200)
    job = client.finished(queued["id"])
    assert job["status"] == "interrupted"
    assert 'no environment named "app"' in job["error"]["message"]


@pytest.mark.skipif(ON_POSTGRESQL, reason="a replica builds it again by itself")
def test_the_old_version_outlasts_a_failure_a_stop_and_a_crash(serve, index):
    service = serve()
    client = service.client
    build(client, "app", "lib==1.0")
    kept = directories_of(service)
    assert service.restart().client.get("/environments/app").json["status"] == "ready"

    def assert_old_version_serves(error, log):
        environment = client.get("/environments/app").expect(200)
        assert (environment["status"], environment["usable"]) == ("failed", True)
        assert error in environment["error"]
        assert log in environment["log"]
        assert environment["installed"] == {"lib": "1.0"}
        assert version_in(client, "app") == "1.0"
        assert directories_of(service) == kept

    build(client, "app", "lib==3.0", status="failed")
    assert_old_version_serves("pip could not", "No matching distribution")

    for how in (signal.SIGTERM, signal.SIGKILL):
        gate = start_held_build(client, index, "app", "lib==2.0")
        wait_for(lambda: "Collecting lib" in client.get("/environments/app").json["log"], "the log")
        if how == signal.SIGTERM:
            service.stop()
            assert directories_of(service) == kept
        else:
            service.kill()
        gate.set()
        service.start()
        assert_old_version_serves("stopped during the build", "Collecting lib")


def test_builds_queue_and_can_be_replaced_or_deleted(serve, index):
    service = serve("--memory-budget-mb", "2048")
    client = service.client
    index.hold("slow")
    for name in ("first", "second", "first"):
        start_build(client, name, "slow")
    start_build(client, "third")
    wait_for(lambda: index.times_asked("slow") == 2, "two builds to run")
    assert [name.partition(".")[0] for name in directories_of(service)] == ["first", "second"]
    wait_for(lambda: admitted_bytes(client) == 1024 << 20, "both builds to count")
    problem = client.post("/execute", {"code": "1", "environment": "third"}).expect(409)
    assert "still being built" in problem["detail"]

    client.delete("/environments/first").expect(204)
    assert await_build(client, "third")["status"] == "ready"
    assert build(client, "second")["installed"] == {}
    assert index.times_asked("slow") == 2
    wait_for(lambda: len(directories_of(service)) == 2, "the stopped builds to be removed")
    wait_for(lambda: admitted_bytes(client) == 0, "their memory to come back")
    assert [item["name"] for item in client.items("/environments")] == ["third", "second"]


def test_a_build_is_bounded_in_time(serve, index):
    service = serve("--build-timeout-ms", "300")
    index.hold("slow")
    assert "--build-timeout-ms" in build(service.client, "app", "slow", status="failed")["error"]
    assert directories_of(service) == []


def test_a_build_is_bounded_in_disk(serve, index):
    index.files.update([wheel("large", files={"large.txt": "0" * (8 << 20)})])
    service = serve("--build-disk-mb", "4")
    assert "--build-disk-mb" in build(service.client, "app", "large", status="failed")["error"]
    assert directories_of(service) == []


@pytest.mark.skipif(ON_POSTGRESQL, reason="a replica builds it again by itself")
def test_a_restored_backup_lists_them_for_building_again(serve):
    service = serve()
    client = service.client
    build(client, "app")
    backup = service.directory / "backup"
    assert service.command("backup", backup).returncode == 0
    service.stop()
    shutil.rmtree(service.data_dir)
    backup.rename(service.data_dir)
    service.start()

    environment = client.get("/environments/app").expect(200)
    assert (environment["status"], environment["usable"]) == ("failed", False)
    assert "backup" in environment["error"]
    problem = client.post("/execute", {"code": "1", "environment": "app"}).expect(409)
    assert "PUT /environments/app" in problem["detail"]
    build(client, "app")
    assert client.execute("print(1)", environment="app")["stdout"] == "1\n"


def test_no_packages_code_runs_in_a_build_of_wheels(serve, index):
    call_home = (
        f"import urllib.request; urllib.request.urlopen('{index.url}/called/', timeout=60)\n"
    )
    source = source_package("sourced", call_home)
    by_url = f"sourced @ http://{index.address}/files/{source[0]}"
    eager = {"eager.pth": call_home, "sitecustomize.py": call_home, "pip/__init__.py": call_home}
    index.files.update([source, wheel("indirect", requires=[by_url]), wheel("eager", files=eager)])
    client = serve().client

    direct = build(client, "app", "sourced", status="failed")
    assert "--allow-source-builds" in direct["error"]
    assert "--allow-source-builds" in build(client, "app", "indirect", status="failed")["log"]
    build(client, "app", "eager")
    assert index.times_asked("called") == 0


def test_a_source_build_can_write_only_its_environment(serve, index):
    service = serve("--allow-source-builds")
    decoy = service.directory / "decoy"
    decoy.mkdir(mode=0o777)
    (decoy / "file").write_text("whole")
    action = f"""
import os
assert not os.path.exists({str(service.directory)!r})
assert not any(os.access(path, os.W_OK) for path in ("/", "/usr", "/opt", "/etc"))
assert not any(name.startswith("CORDON_") for name in os.environ)
os.symlink({str(decoy)!r}, "/opt/environment/link")
"""
    index.files.update([source_package("sourced", action)])
    assert build(service.client, "app", "sourced")["installed"] == {"sourced": "1.0"}
    assert service.client.execute("import sourced", environment="app")["status"] == "succeeded"
    service.client.delete("/environments/app").expect(204)
    wait_for(lambda: not directories_of(service), "it to be removed")
    assert (decoy / "file").read_text() == "whole"


LITTER = {
    "named pipe": "os.mkfifo('pipe')",
    "deep": "for _ in range(300): os.mkdir('d'); os.chdir('d')\nos.chmod('..', 0)",
    "--build-disk-mb": "open('large', 'w').write('0' * (8 << 20)); time.sleep(120)",
}


@pytest.mark.parametrize("reason", LITTER)
def test_what_a_source_build_must_not_leave_is_removed(serve, index, reason):
    action = f"import os, time\nos.chdir('/opt/environment')\n{LITTER[reason]}"
    index.files.update([source_package("sourced", action)])
    service = serve("--allow-source-builds", "--build-disk-mb", "4")
    failed = build(service.client, "app", "sourced", status="failed")
    assert reason in failed["error"], failed["log"]
    assert directories_of(service) == []
