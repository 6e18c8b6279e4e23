"""The package, the unit and the AppArmor profile, by the commands of docs/deployment.md.

The tests are one story, in order: each finds the guest as the last left it.
"""

import re
import stat
from pathlib import Path

import pytest
from booted.guest import (
    PATIENCE_SECONDS,
    check_every_language,
    check_memory_is_bound,
    serving,
    shell,
    start_sleeper,
)
from support.client import wait_for
from support.running import counting, denials_of, output_of, run

DATA = Path("/var/lib/cordon")
SETTINGS = Path("/etc/default/cordon")
AS_CORDON = "setpriv --reuid cordon --regid cordon --clear-groups"


def unit(name):
    return shell(f"systemctl show cordon --value -p {name}").strip()


def restart_with(*settings):
    SETTINGS.write_text("".join(f"{setting}\n" for setting in settings))
    shell("systemctl reset-failed cordon; systemctl restart cordon")


@pytest.fixture(autouse=True)
def show_the_log_of_a_failure():
    yield
    print(shell("journalctl -u cordon -n 30 --no-pager -o cat", check=False))


def test_the_package_makes_its_user_and_starts_nothing():
    shell("dpkg -i /cordon.deb")
    assert f":{DATA}:" in shell("getent passwd cordon")
    assert (unit("LoadState"), unit("ActiveState")) == ("loaded", "inactive")


def test_the_unit_serves_with_every_protection_and_no_capability():
    shell("systemctl enable --now cordon")
    isolation = serving().get("/health").json["isolation"]
    assert (isolation["cgroup"], isolation["landlock"]) == ("v2", True)
    assert "CapBnd:\t0000000000000000" in Path(f"/proc/{unit('MainPID')}/status").read_text()
    assert (DATA.owner(), stat.S_IMODE(DATA.stat().st_mode)) == ("cordon", 0o700)


def test_every_language_runs():
    check_every_language(serving())


def test_python_starts_warm():
    client = serving()
    with counting(client, "cordon_starts_total") as starts:
        assert output_of(client, "print(6 * 7)") == "42\n"
    assert starts == {"warm": 1}


def test_the_hardening_takes_nothing_from_programs():
    code = """
        import ctypes, mmap, multiprocessing, os, pty
        print(len(pty.openpty()), len(open("/dev/urandom", "rb").read(3)))
        print(multiprocessing.Pool(2).map(abs, [-1, -2]))
        print(ctypes.CFUNCTYPE(ctypes.c_int)(lambda: 4)(), len(mmap.mmap(-1, 4096, prot=7)))
    """
    assert output_of(serving(), code) == "2 3\n[1, 2]\n4 4096\n"


def test_a_refusal_is_still_explained():
    job = run(serving(), "import os; os.chroot('/tmp')")
    assert denials_of(job) == [("syscall", "chroot")]


def test_a_memory_kill_does_not_stop_the_unit():
    before = unit("MainPID")
    check_memory_is_bound(serving())
    assert output_of(serving(), "echo on", language="bash") == "on\n"
    assert unit("MainPID") == before


def test_an_environment_builds_and_runs():
    client = serving()
    assert client.put("/environments/plain", {"packages": []}).status < 300

    def ended():
        environment = client.get("/environments/plain").expect(200)
        return environment if environment["status"] != "building" else None

    environment = wait_for(ended, "the build", PATIENCE_SECONDS)
    assert environment["status"] == "ready", environment
    code = "import sys; print(sys.prefix != sys.base_prefix)"
    assert output_of(client, code, environment="plain") == "True\n"


def test_a_restart_lets_a_running_job_finish():
    job_id = start_sleeper(serving(), 4)
    restart_with("CORDON_START=cold")
    job = serving().job(job_id)
    assert (job["status"], job["stdout"]) == ("succeeded", "up\ndown\n")


def test_after_kill_9_it_comes_back_with_its_cgroup():
    job_id, killed = start_sleeper(serving(), 600), unit("MainPID")
    shell("systemctl kill --kill-whom=main --signal=KILL cordon")
    wait_for(lambda: unit("MainPID") not in ("0", killed), "a new process", PATIENCE_SECONDS)
    client = serving()
    assert client.job(job_id)["status"] == "interrupted"
    assert client.get("/health").json["isolation"]["cgroup"] == "v2"
    assert "sleep 600" not in shell("systemd-cgls --unit cordon.service --full --no-pager")


def test_a_wrong_setting_is_named_and_not_retried():
    SETTINGS.write_text("CORDON_WORKERS=many\n")
    shell("systemctl reset-failed cordon; systemctl restart cordon", check=False)
    wait_for(lambda: unit("ActiveState") == "failed", "the failure")
    assert (unit("ExecMainStatus"), unit("NRestarts")) == ("2", "0")
    wait_for(lambda: "many" in shell("journalctl -u cordon -n 9 -o cat"), "the reason")


def test_the_apparmor_profile_attaches_and_breaks_nothing():
    shell("cp /usr/share/cordon/deploy/apparmor/cordon /etc/apparmor.d/")
    shell("apparmor_parser -r /etc/apparmor.d/cordon")
    restart_with("CORDON_START=cold")
    assert output_of(serving(), "print(6 * 7)") == "42\n"
    label = Path(f"/proc/{unit('MainPID')}/attr/apparmor/current").read_text()
    assert label == "cordon (unconfined)\n"


def test_a_key_takes_effect_in_the_running_unit():
    made = shell(f"{AS_CORDON} cordon keys create alice --data-dir {DATA} 2>/dev/null")
    wait_for(lambda: serving().get("/jobs").status == 401, "the key to be asked for")
    assert output_of(serving(made.strip()), "echo in", language="bash") == "in\n"


def test_the_doctors_remedy_gives_a_user_a_cgroup():
    shell("useradd -m -u 1500 operator1 && systemctl start user@1500")
    as_user = "runuser -u operator1 -- env -C / XDG_RUNTIME_DIR=/run/user/1500"
    line = re.search(r"missing +cgroup.*", shell(f"{as_user} cordon doctor"))[0]
    remedy = re.search(r"`(.*) \./run`", line)[1]
    report = shell(f"{as_user} {remedy} cordon doctor")
    assert re.search(r"ok +cgroup +v2: memory, processes and CPU", report), report


def test_an_upgrade_restarts_the_service():
    before = unit("MainPID")
    shell("dpkg -i /cordon.deb")
    assert unit("MainPID") not in ("0", before)
    assert serving().get("/jobs").status == 401  # so it has kept its key


def test_removal_stops_it_and_keeps_the_data():
    shell("dpkg -r cordon")
    assert unit("ActiveState") == "inactive"
    assert not list(Path("/etc/systemd/system").rglob("cordon.service"))
    assert not Path("/sys/fs/cgroup/system.slice/cordon.service").exists()
    assert (DATA / "cordon.db").stat().st_size
