"""The service's life on cgroup v2, in each place where a host may start it."""

import subprocess

import pytest
from qemu.delegation import TOP, cgroup_for, delegate, prefix_running
from support import host
from support.client import wait_for
from support.running import LIGHT, PATIENT, UNJUDGED, counting, output_of, run, started
from support.service import Service

COLD = ("--start", "cold", *UNJUDGED)
USER = host.ORDINARY_USER
SLEEPER = {"code": "echo up; sleep 600", "language": "bash", "limits": PATIENT}
# Bash, where Python's start under emulation would be most of the test.
LIMITED = [
    ("sleep 60", {"timeout_ms": 300}, {"status": "timeout"}),
    ("for ((i = 0; i < 9999999; i++)); do :; done", {"cpu_ms": 500}, {"status": "timeout"}),
    ("head -c 200M /dev/zero | tail -c 200M | wc", {"memory_mb": 24}, {"status": "memory_limit"}),
    ("exec timeout 9 true", {"processes": 1}, {"exit_code": 125}),
    ("head -c 6M /dev/zero > /tmp/big", {"disk_mb": 4}, {"status": "failed"}),
    ("seq 2000", {"output_bytes": 1000}, {"stdout_truncated": True}),
]


def entering(cgroup):
    return prefix_running(f"echo 0 > {cgroup}/cgroup.procs")


def state_of(cgroup):
    return {
        "children": sorted(path.name for path in cgroup.iterdir() if path.is_dir()),
        "controllers": (cgroup / "cgroup.subtree_control").read_text(),
    }


def doctor_on_cgroup(**options):
    service = Service(**options)
    result = service.command("doctor", timeout=600)
    service.close()
    assert result.returncode == 0, result.stdout + result.stderr
    assert "ok       landlock" in result.stdout
    return next(line for line in result.stdout.splitlines() if line.split()[1] == "cgroup")


def start_sleeper(client):
    job_id = client.submit(**SLEEPER)["id"]
    wait_for(lambda: client.job(job_id)["stdout"], "the program to start")
    return job_id


@pytest.fixture
def unit():
    with cgroup_for(USER) as cgroup:
        yield cgroup


@pytest.fixture(scope="module", params=host.IDENTITIES)
def identity(request):
    return request.param


@pytest.fixture(scope="module")
def options(identity):
    with host.running_as(identity) as chosen:
        yield chosen


@pytest.fixture(scope="module")
def warm(options):
    with started(Service(*UNJUDGED, *LIGHT, **options)) as service:
        yield service.client


def test_doctor_finds_the_cgroup_or_names_the_remedy(identity, options):
    line = doctor_on_cgroup(**options)
    if identity == "user":
        assert line.startswith("missing") and "Permission denied" in line
    else:
        assert line.startswith("ok") and "v2: memory, processes and CPU" in line


def test_a_run_is_warm(identity, warm):
    assert host.cgroup_version(warm) == ("none" if identity == "user" else "v2")
    with counting(warm, "cordon_starts_total") as starts:
        job = run(warm, "held = b'x' * (20 << 20); print(6 * 7)")
    assert (job["stdout"], starts) == ("42\n", {"warm": 1})
    assert job["usage"]["peak_memory_bytes"] > 20 << 20
    assert job["usage"]["cpu_ms"] > 0


@pytest.mark.parametrize(("code", "limits", "expected"), LIMITED, ids=[str(*x[1]) for x in LIMITED])
def test_a_limit_binds(warm, code, limits, expected):
    job = run(warm, code, limits, language="bash")
    assert {field: job[field] for field in expected} == expected, job


def test_cpu_percent_throttles(identity, warm):
    code = "import time\nwhile time.process_time() < 0.5: pass"
    job = run(warm, code, {"cpu_percent": 10})
    if identity == "user":
        assert job["warnings"][0]["code"] == "limit_not_enforced"
    else:
        assert job["usage"]["wall_ms"] > 3000, job


def test_a_session_keeps_its_variables_and_outlives_a_memory_kill(warm):
    path = "/sessions/" + warm.post("/sessions", {"limits": {"memory_mb": 64}}).expect(201)["id"]

    def call(code):
        return warm.post(f"{path}/execute", {"code": code}).expect(200)

    call("x = 41")
    assert call("print(x + 1)")["stdout"] == "42\n"
    assert (
        call("held = b'x' * (200 << 20); __import__('time').sleep(5)")["status"] == "memory_limit"
    )
    assert call("print('on')")["stdout"] == "on\n"
    assert warm.delete(path).status < 300


@pytest.mark.parametrize("user", [0, USER], ids=["root", "delegated"])
def test_a_clean_stop_leaves_the_cgroup_as_it_was(unit, user):
    before = state_of(unit)
    with Service(*COLD, "--drain-ms", "0", user=user, prefix=entering(unit)) as service:
        assert host.cgroup_version(service.client) == "v2"
        start_sleeper(service.client)
    assert state_of(unit) == before
    assert "populated 0" in (unit / "cgroup.events").read_text()


def test_after_kill_9_nothing_runs_on_and_a_new_unit_takes_up_the_jobs(unit):
    with Service(*COLD, user=USER, prefix=entering(unit)) as service:
        job_id = start_sleeper(service.client)
        service.kill()
        wait_for(lambda: "populated 0" in (unit / "cgroup.events").read_text(), "an empty cgroup")
        host.remove_cgroup(unit)  # as systemd and container runtimes do between starts
        delegate(unit, USER)
        service.start()
        assert host.cgroup_version(service.client) == "v2"
        assert service.client.job(job_id)["status"] == "interrupted"
        assert output_of(service.client, "echo again", language="bash") == "again\n"


def test_after_kill_9_a_restart_removes_the_old_cgroups():
    with Service(*COLD, user=0) as service:
        start_sleeper(service.client)
        (old_home,) = host.cgroup_homes(service)
        assert old_home.parent == TOP
        service.kill()
        service.start()
        assert not old_home.exists()
        assert host.cgroup_version(service.client) == "v2"


def test_a_stranger_in_the_cgroup_is_left_alone(unit):
    before = state_of(unit)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as stranger:
        (unit / "cgroup.procs").write_text(str(stranger.pid))
        assert "other processes share" in doctor_on_cgroup(user=USER, prefix=entering(unit))
        assert (unit / "cgroup.procs").read_text() == f"{stranger.pid}\n"
    assert state_of(unit) == before


def test_memory_and_processes_are_bound_without_the_cpu_controller(unit):
    (unit / "cgroup.subtree_control").write_text("+memory +pids")
    delegate(unit / "inner", USER)
    line = doctor_on_cgroup(user=USER, prefix=entering(unit / "inner"))
    assert "v2, but cpu_percent is not enforced" in line


def test_as_the_first_process_of_a_container(unit):
    """Its cgroup looks like the top one, and is not exempt as that is."""
    mounts = prefix_running(f"umount {TOP}; mount -t cgroup2 cgroup2 {TOP}")
    # unshare stays outside the cgroup, as a container's runtime does.
    prefix = ("unshare", "--pid", "--fork", "--mount-proc", *entering(unit), "unshare", "--cgroup")
    assert doctor_on_cgroup(user=0, prefix=(*prefix, *mounts)).startswith("ok")
