"""A keeper is safe to reuse when init sees nothing, and when it or init meets a fault."""

import contextlib
import ctypes
import errno
import fcntl
import json
import os
import resource
import signal
from pathlib import Path

import pytest
from support import host
from support.client import wait_for
from support.jobs import run_batch
from support.running import LIGHT, PATIENT, UNJUDGED
from support.sessions import Session

PIDFD_GETFD = 438

# The kernel never gives two network namespaces the same cookie.
PRELUDE = """
import ctypes, json, os, random, socket
libc = ctypes.CDLL(None, use_errno=True)
unix = socket.socket(socket.AF_UNIX)
said = {"cookie": unix.getsockopt(socket.SOL_SOCKET, 71, 8).hex(), "random": random.random()}
"""

# These calls go past the shim, so init hears of none, and only the kernel's refusal keeps the
# namespaces and init's memory as they were.
TRIES_UNSEEN_CHANGES = """
import errno, struct
def outcome(result):
    return "done" if result >= 0 else errno.errorcode[ctypes.get_errno()]
openat, fchmodat = {"x86_64": (257, 268), "aarch64": (56, 53)}[os.uname().machine]
requests = {"flags": 0x8914, "mtu": 0x8922, "queue": 0x8943, "name": 0x8923, "namespace": 0x894C}
tried = {
    name: outcome(libc.ioctl(unix.fileno(), request, struct.pack("16si20x", b"lo", 2000)))
    for name, request in requests.items()
}
for name in '''self/projid_map 1/oom_score_adj 1/coredump_filter 1/mem sys/net/core/somaxconn
        sys/kernel/hostname sys/kernel/msgmax sys/user/max_user_namespaces'''.split():
    tried[name] = outcome(libc.syscall(openat, -100, f"/proc/{name}".encode(), os.O_WRONLY))
tried["mode"] = outcome(libc.syscall(fchmodat, -100, b"/proc/net/dev", 0o400))
refusals = "EPERM", "EACCES", "EROFS", "ENOENT"  # Linux 6.1 hides some of these settings.
said["allowed"] = {name: how for name, how in tried.items() if how not in refusals}
status = open("/proc/self/status").readlines() + open("/proc/1/status").readlines()
said["capabilities"] = sum(int(line.split()[1], 16) for line in status if line.startswith("Cap"))
"""

# The keeper's own look at its namespaces would not find a queue. One is made even where Landlock
# then refuses to open it.
FINDS_AND_LEAVES_A_QUEUE = """
import errno
def makes_queue():
    made = libc.mq_open(b"/left", os.O_CREAT | os.O_EXCL, 0o600, (ctypes.c_long * 8)(0, 1, 1))
    return made >= 0 or ctypes.get_errno() != errno.EEXIST
said["is_new"] = makes_queue()
assert not makes_queue()
"""


@pytest.fixture(scope="module")
def service(start_module_service):
    return start_module_service(*UNJUDGED, *LIGHT, warm=True)


def run_many(client, code, count=12):
    jobs = [{"code": f"{PRELUDE}{code}\nprint(json.dumps(said))"}] * count
    jobs = run_batch(client, jobs, defaults={"limits": PATIENT})
    assert [job for job in jobs if job["status"] != "succeeded"] == []
    return [json.loads(job["stdout"]) for job in jobs]


def waiting_keepers(service):
    """Those whose sandboxes are ready, once every pool has refilled."""
    run_many(service.client, "", 1)
    seen = []

    def have_settled():
        members = (pid for template in host.templates(service) for pid in host.children(template))
        seen.append([pid for pid in members if any(map(host.children, host.children(pid)))])
        return seen[-1] and seen[-4:] == seen[-1:] * 4

    wait_for(have_settled, "the pools to fill")
    return set(seen[-1]) - set(host.inits(service))


def test_what_init_does_not_see_cannot_change_what_is_reused(service):
    seen = []

    def has_reused():
        seen.extend(run_many(service.client, TRIES_UNSEEN_CHANGES))
        return len({said["cookie"] for said in seen}) < len(seen)

    wait_for(has_reused, "a namespace to be used again")
    assert all((said["allowed"], said["capabilities"]) == ({}, 0) for said in seen), seen
    assert len({said["random"] for said in seen}) == len(seen)


def test_landlock_refuses_a_posix_queue(service):
    code = """
said["has_landlock"] = libc.syscall(444, None, 0, 1) > 0
queue = libc.mq_open(b"/q", os.O_CREAT | os.O_RDWR, 0o600, (ctypes.c_long * 8)(0, 1, 1))
said["errno"] = ctypes.get_errno() if queue < 0 else 0
"""
    [said] = run_many(service.client, code, count=1)
    assert said["errno"] == (errno.EACCES if said["has_landlock"] else 0), said


def test_a_sandbox_outlives_a_keeper_that_was_killed(service):
    keepers = waiting_keepers(service)
    for pid in keepers:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    wait_for(lambda: not any(map(host.birth, keepers)), "the keepers to end")
    assert all(said["is_new"] for said in run_many(service.client, FINDS_AND_LEAVES_A_QUEUE))


def withhold_signal(keeper):
    """Has the keeper's pipe send no signal, as on a host whose security policy forbids it."""
    libc = ctypes.CDLL(None, use_errno=True)
    with contextlib.ExitStack() as opened:
        opened.callback(os.close, process := os.pidfd_open(keeper))
        for number in range(3, 32):
            if (copy := libc.syscall(PIDFD_GETFD, process, number, 0)) >= 0:
                opened.callback(os.close, copy)
                fcntl.fcntl(copy, fcntl.F_SETFL, fcntl.fcntl(copy, fcntl.F_GETFL) & ~os.O_ASYNC)
            elif ctypes.get_errno() in (errno.EPERM, errno.ENOSYS):
                pytest.skip("needs to copy a descriptor of the keeper")


def test_a_keeper_that_survives_its_dismissal_serves_no_other_run(service):
    for keeper in waiting_keepers(service):
        with contextlib.suppress(ProcessLookupError):
            withhold_signal(keeper)
    assert all(said["is_new"] for said in run_many(service.client, FINDS_AND_LEAVES_A_QUEUE, 24))


def test_an_init_that_cannot_fork_says_so(service):
    with Session(service.client) as session:
        namespace = session.output("import os; print(os.readlink('/proc/self/ns/pid'))").strip()

        def is_its_init(pid):
            with contextlib.suppress(OSError):
                return any(
                    str(Path(f"/proc/{child}/ns/pid").readlink()) == namespace
                    for child in host.children(pid)
                )

        [init] = filter(is_its_init, host.inits(service))
        try:
            allowed = resource.prlimit(init, resource.RLIMIT_NPROC)
        except PermissionError:
            pytest.skip("needs to set a limit of the service's user")
        resource.prlimit(init, resource.RLIMIT_NPROC, (1, allowed[1]))
        assert "cannot fork a process" in session.run("echo 1", language="bash")["error"]["message"]
        resource.prlimit(init, resource.RLIMIT_NPROC, allowed)
        assert session.output("echo 1", language="bash") == "1\n"
