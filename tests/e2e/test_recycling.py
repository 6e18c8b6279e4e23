"""Namespaces, a keeper's memory and a cgroup serve many runs, and carry nothing over."""

import errno
import json
import platform

import pytest
from support import host
from support.client import wait_for
from support.jobs import CORES, run_batch
from support.running import counting

EXIT_GROUP = {"x86_64": 231, "aarch64": 94}[platform.machine()]
SOCKET = {"x86_64": 41, "aarch64": 198}[platform.machine()]
NAMESPACES, CGROUPS = "cordon_namespaces_total", "cordon_cgroups_total"
MIB = 1 << 20

# Every program says what it was given before it changes anything. The kernel never gives two
# network namespaces the same cookie, and the mark is never in one piece in the source.
PRELUDE = r"""
import ctypes, json, os, socket, struct, time
from socket import *
libc, HALVES = ctypes.CDLL(None), (b"qzjx", b"wvkq")
def read(name):
    return open(name).read() if os.path.exists(name) else ""
names = "dev snmp snmp6 netstat tcp tcp6 udp6 netlink ip6_flowlabel igmp igmp6 route".split()
state = {name: read(f"/proc/net/{name}") for name in names}
state["netlink"] = state["netlink"].count("\n")
state["sockets"] = read("/proc/net/sockstat").splitlines()[0]
state["fastopen"] = os.access(key := "/proc/sys/net/ipv4/tcp_fastopen_key", os.R_OK) and read(key)
state["names"] = sorted(line.split()[7:] for line in read("/proc/net/unix").splitlines())
state["ipc"] = [read(f"/proc/sysvipc/{name}") for name in ("shm", "msg", "sem")]
state["signals"] = read("/proc/self/status").split("SigQ:")[1].split()[0]
state["files"] = [os.listdir(name) for name in ("/tmp", "/dev/shm", "/home/user", ".")]
state["processes"] = [os.getpid(), os.getpriority(os.PRIO_PROCESS, 1), len(os.sched_getaffinity(1))]
with socket(AF_UNIX) as asked:
    cookie = asked.getsockopt(SOL_SOCKET, 71, 8).hex()
cgroup = read("/proc/self/cgroup")
print(json.dumps({"cookie": cookie, "at": time.monotonic(), "cgroup": cgroup, "state": state}))
os.sys.stdout.flush()
"""

# After each of these, the namespace must never be used again.
TOUCHES_A_NAMESPACE = {
    "TIME_WAIT and TCP metrics": """
server = create_server(("127.0.0.1", 8000))
client = create_connection(("127.0.0.1", 8000))
server.accept()[0].close(); client.close()""",
    "a counter, with no packet": "socket().connect_ex(('198.18.0.1', 9))",
    "a datagram for the resolver": "socket(type=SOCK_DGRAM).sendto(b'?', ('127.0.0.53', 53))",
    "a flow label": """
request = inet_pton(AF_INET6, "::1") + struct.pack("=IBBHHHI", htonl(7), 0, 255, 1, 0, 6, 0)
try: socket(AF_INET6, SOCK_DGRAM).setsockopt(IPPROTO_IPV6, 32, request)
except OSError: socket()""",
    "a key for TCP Fast Open": "socket().setsockopt(IPPROTO_TCP, TCP_FASTOPEN, 1)",
    "a routing socket": "socket(AF_NETLINK, SOCK_RAW).bind((4242, 0))",
    "a socket made without libc": f"assert libc.syscall({SOCKET}, AF_INET, SOCK_STREAM, 0) >= 0",
    "shared memory, removed": "libc.shmctl(libc.shmget(7, 4096, 0o1600), 0, 0)",
    "a System V queue": "libc.msgget(7, 0o1600)",
    "a semaphore": "libc.semget(7, 1, 0o1600)",
    "a POSIX queue": "libc.mq_open(b'/left', os.O_CREAT, 0o600, 0)",
    "a child's socket": "os.fork() or (socket(), os._exit(0)); os.wait()",
}

# After these it may be, if nothing is left.
LEAVES_OTHER_THINGS = {
    "a name held by a cycle of descriptors": """
one, other = socketpair()
one.bind("\\0held")
send_fds(other, [b"."], [one.fileno(), other.fileno()])""",
    "a name held by the service": """
held, channel = socket(AF_UNIX), socket(AF_UNIX)
held.bind("\\0held")
channel.connect("\\0cordon-reports")
send_fds(channel, [b"."], [held.fileno()])""",
    "a name held by a daemon": """
held = socket(AF_UNIX); held.bind("\\0held")
os.fork() or (os.setsid(), time.sleep(60))""",
    "files": "for place in '/tmp', '/dev/shm', '/home/user', '.': open(place + '/left', 'w')",
    "inotify watches": """
for _ in range(8): assert libc.inotify_add_watch(libc.inotify_init(), b"/tmp", 1) > 0""",
    "pending signals": """
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGRTMIN])
for pid in (1, os.getpid()) * 100: os.kill(pid, signal.SIGRTMIN)""",
    "a changed init": """
os.setpriority(os.PRIO_PROCESS, 1, 19)
libc.syscall({"x86_64": 203, "aarch64": 122}[os.uname().machine], 1, 8, b"\\1" + bytes(7))""",
}

SHOWS_INIT_THE_MARK = {
    "in a denial": "libc.mkdir(b'/usr/' + b''.join(HALVES), 0)",
    "in a look-up": "libc.gethostbyname(b''.join(HALVES) + b'.test')",
    "in a refused call": "libc.unshare(ctypes.c_ulong(int.from_bytes(b''.join(HALVES), 'little')))",
    "in its exit": f"""
mark = ctypes.c_ulong(int.from_bytes(b"".join(HALVES), "little"))
libc.syscall({EXIT_GROUP}, 0, ctypes.c_ulong(0x636F72646F6E), mark, mark, mark, mark)""",
}

LOOKS_FOR_THE_MARK = """
import re
mark = re.compile(b"(?<=%b)%b" % HALVES)
for line in read("/proc/self/maps").splitlines():
    start, end = (int(edge, 16) for edge in line.split()[0].split("-"))
    if line.split()[1] == "rw-p" and line in read("/proc/self/maps"):
        assert not mark.search((ctypes.c_char * (end - start)).from_address(start)), line
"""


@pytest.fixture(scope="module")
def service(start_module_service):
    return start_module_service("--analysis", "off", "--memory-budget-mb", 383, warm=True)


def run_all(client, programs):
    limits = {"memory_mb": 64, "timeout_ms": 60000}
    jobs = [{"code": PRELUDE + program} for program in programs]
    jobs = run_batch(client, jobs, defaults={"limits": limits})
    assert [job["stderr"] for job in jobs if job["status"] != "succeeded"] == []
    return [json.loads(job["stdout"]) for job in jobs]


def run_until_reused(client, programs):
    """Runs them with harmless ones between, until many runs have had a used namespace."""
    seen = []

    def has_reused():
        mixed = [each for program in programs for each in (program, "")] + [""] * 8
        seen.extend(zip(mixed, run_all(client, mixed), strict=True))
        return len(seen) - len({given["cookie"] for _, given in seen}) >= 8

    wait_for(has_reused, "namespaces to be used again")
    return seen


def test_every_run_finds_the_same_whatever_came_before(service):
    programs = [*TOUCHES_A_NAMESPACE.values(), *LEAVES_OTHER_THINGS.values()]
    seen = run_until_reused(service.client, programs)
    for _, given in seen:
        assert given["state"] == seen[0][1]["state"]
    last_use = {given["cookie"]: given["at"] for _, given in sorted(seen, key=lambda s: s[1]["at"])}
    for program, given in seen:
        if program in TOUCHES_A_NAMESPACE.values():
            assert last_use[given["cookie"]] == given["at"], program


def test_nothing_that_init_learns_is_in_a_later_runs_memory(service):
    with counting(service.client, NAMESPACES) as namespaces:
        for _ in range(2):
            run_all(service.client, [*SHOWS_INIT_THE_MARK.values()] * 3 + [LOOKS_FOR_THE_MARK] * 12)
        run_until_reused(service.client, [SHOWS_INIT_THE_MARK["in its exit"], LOOKS_FOR_THE_MARK])
    assert namespaces["reused"] >= 8


def test_the_search_for_the_mark_can_find_it(service):
    job = service.client.execute(f"{PRELUDE}kept = b''.join(HALVES){LOOKS_FOR_THE_MARK}")
    assert "AssertionError" in job["stderr"]


@pytest.mark.parametrize("mark", [0, 0x6D6F756E])
def test_a_program_cannot_make_the_calls_that_built_its_sandbox(service, mark):
    """Most would otherwise fail on their arguments, with another error."""
    mount, chroot, clone = {"x86_64": (165, 161, 56), "aarch64": (40, 51, 220)}[platform.machine()]
    code = f"""
import ctypes
libc = ctypes.CDLL(None, use_errno=True)
for number in {mount}, {chroot}, 428, 429, 430, 431, 432, 442:
    libc.syscall(number, 1, 1, 1, 0, 0, ctypes.c_long({mark}))
    print(ctypes.get_errno())
for flags in 0x20020111, 0x30020111:
    libc.syscall({clone}, ctypes.c_long(flags), 0, 0, 0, 0)
    print(ctypes.get_errno())
"""
    assert service.client.execute(code)["stdout"].split() == [str(errno.EPERM)] * 10


def test_a_signal_does_not_make_a_socket_fail(service):
    code = """
import signal
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.0002, 0.0002)
for _ in range(500): socket().close()
signal.setitimer(signal.ITIMER_REAL, 0)"""
    run_all(service.client, [code])


def test_a_used_cgroup_counts_from_zero(service):
    client = service.client
    if host.cgroup_version(client) != "v1":
        pytest.skip("only cgroups of v1 are used again")
    show = "read -rd '' cgroup </proc/self/cgroup; echo \"$cgroup\"; "
    heavy = {
        "memory and CPU": 'python3 -c \'import time; b = b"x" * (40 << 20)\n'
        "while time.process_time() < 0.3: pass'",
        "files": "head -c 40M /dev/zero >/tmp/large",
        "a memory kill": "head -c 100M /dev/zero | tail -n 1 >/dev/null",
        "refused forks": "python3 -c 'import os, time\n"
        "for _ in range(9): os.fork() or (time.sleep(9), os._exit(0))'",
    }
    defaults = {"language": "bash", "limits": {"memory_mb": 64, "processes": 5}}
    light = [{"code": show}] * (12 * CORES + 8)

    def has_reused():
        jobs = [{"code": show + code} for code in heavy.values()] + light + light
        jobs = run_batch(client, jobs, defaults=defaults)
        assert jobs[0]["usage"]["cpu_ms"] > 250 and jobs[0]["usage"]["peak_memory_bytes"] > 40 * MIB
        assert jobs[2]["status"] == "memory_limit" and jobs[3]["denials"]
        jobs += run_batch(client, light + light, defaults=defaults)
        for job in jobs[len(heavy) :]:
            assert (job["status"], job["denials"]) == ("succeeded", [])
            assert job["usage"]["cpu_ms"] < 200 and job["usage"]["peak_memory_bytes"] < 20 * MIB
        later = {job["stdout"] for job in jobs[len(heavy) :] if job["finished_at"] > ended(jobs)}
        assert not {jobs[2]["stdout"], jobs[3]["stdout"]} & later
        return {jobs[0]["stdout"], jobs[1]["stdout"]} & later

    def ended(jobs):
        return max(job["finished_at"] for job in jobs[: len(heavy)])

    with counting(client, CGROUPS) as cgroups:
        wait_for(has_reused, "a heavy run's cgroup to be used again")
    assert cgroups["reused"]


def test_waiting_sandboxes_add_nothing_to_the_load_average(service):
    wait_for(lambda: all(map(host.is_asleep, host.descendants(service.pid))), "all to sleep")


def test_what_is_kept_goes_when_runs_stop(service):
    run_until_reused(service.client, [])

    def keepers_without_a_sandbox():
        members = (pid for template in host.templates(service) for pid in host.children(template))
        return [pid for pid in members if not host.children(pid)]

    wait_for(lambda: not keepers_without_a_sandbox(), "the idle keepers to end")
