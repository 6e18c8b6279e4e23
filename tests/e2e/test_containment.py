"""Each protection holds, in Python (warm and cold) and in C, whoever runs the service; and the
same harmless attempt succeeds once that protection is taken away. All targets are decoys."""

import contextlib
import platform
import shutil
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

import pytest
from support import host
from support.client import wait_for
from support.jobs import cancel, start_sleeper
from support.llm_endpoint import LlmEndpoint
from support.running import (
    LIGHT,
    PROBES,
    RUNNERS,
    UNJUDGED,
    attempt,
    counting,
    denials_of,
    output_of,
    probe,
    started,
    weakened_service,
)
from support.service import Service
from support.sessions import Session

SECRET = uuid.uuid4().hex
LLM_KEY = f"sk-{uuid.uuid4().hex}"
TOOLCHAIN = "/opt/toolchains/0"  # where a sandbox sees one that is under the host's /tmp

NEW_USER, NEW_NETWORK, SHARE_FILES = 0x10000000, 0x40000000, 0x200
# The number on x86-64 and on arm64, and arguments with which the kernel itself would do nothing.
CALLS = {
    "unshare": (272, 97, NEW_USER | NEW_NETWORK),
    "clone": (56, 220, NEW_USER | SHARE_FILES),
    "setns": (308, 268, -1),
    "mount": (165, 40),
    "ptrace": (101, 117, 2, 30000),
    "process_vm_readv": (310, 270),
    "bpf": (321, 280, -1),
    "io_uring_setup": (425, 425),
    "io_uring_enter": (426, 426, -1),
    "keyctl": (250, 219, -1),
}
ABSENT = {"io_uring_setup"}  # Node tries it at every start, so it is refused without a report
# With these set, some kernels answer EPERM whatever the arguments.
HOST_SWITCHES = {"bpf": "unprivileged_bpf_disabled", "io_uring_setup": "io_uring_disabled"}


def call_words(name):
    x86, arm, *arguments = CALLS[name]
    return ("call", {"x86_64": x86, "aarch64": arm}[platform.machine()], *arguments)


def host_refuses(name):
    switch = HOST_SWITCHES.get(name)
    return switch and host.read_if_there(f"/proc/sys/kernel/{switch}") not in ("", "0\n")


def open_directory(path):
    """With a decoy in it. No file mode stands in the way: only the sandbox does."""
    path.mkdir(exist_ok=True)
    path.chmod(0o777)
    decoy = path / f"decoy-{uuid.uuid4().hex}"
    decoy.write_text(SECRET)
    decoy.chmod(0o666)
    return decoy


@pytest.fixture(scope="module")
def outside():
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        Path(name).chmod(0o755)
        yield Path(name)


@pytest.fixture(scope="module")
def toolchain_decoy(outside):
    decoy = open_directory(outside / "toolchain")
    (decoy.parent / "bin").mkdir()
    return decoy


@pytest.fixture(scope="module", params=host.IDENTITIES)
def options(request, toolchain_decoy):
    with host.running_as(request.param) as identity, LlmEndpoint() as endpoint:
        env = {
            "CORDON_LLM_URL": endpoint.url,
            "CORDON_LLM_API_KEY": LLM_KEY,
            "CORDON_DECOY_KEY": LLM_KEY,
            "CORDON_TOOLCHAIN": toolchain_decoy.parent,
        }
        yield identity | {"env": env}


@pytest.fixture(scope="module")
def real(options):
    with started(Service(*UNJUDGED, *LIGHT, **options)) as service:
        yield service


@pytest.fixture
def without(options):
    """without(PROTECTIONS, show=PATH): a client of a service that lacks them."""
    with contextlib.ExitStack() as services:

        def make(protections, show=""):
            weak = weakened_service(f"probe {protections}", *UNJUDGED, *LIGHT, show=show, **options)
            return services.enter_context(started(weak)).client

        yield make


def test_the_runners_start_as_their_names_say(real, options):
    for runner, start in (("warm", "warm"), ("cold", "cold"), ("c", "cold")):
        with counting(real.client, "cordon_starts_total") as starts:
            assert probe(real.client, runner, "write", "/tmp/file")["stdout"] == "done\n"
        assert starts == {start: 1}
    if "prefix" in options:
        assert host.cgroup_version(real.client) != "none"


def test_the_hosts_listeners_are_unreachable(real, without):
    name = f"decoy-{uuid.uuid4().hex}"
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(socket.AF_UNIX) as unix:
        unix.bind("\0" + name)
        unix.listen()
        attempts = [("connect", tcp.getsockname()[1]), ("connect_abstract", name)]
        assert [attempt(real.client, *words) for words in attempts] == ["ECONNREFUSED"] * 2
        for listener in (tcp, unix):
            listener.setblocking(False)
            with pytest.raises(BlockingIOError):
                listener.accept()
        weak = without("network landlock")  # which guards abstract sockets too
        assert [attempt(weak, *words) for words in attempts] == ["done"] * 2


def test_a_host_file_and_the_data_directory_cannot_be_read(real, without):
    decoy = open_directory(real.directory / "private")
    real.data_dir.chmod(0o755)
    (real.data_dir / "cordon.db").chmod(0o644)
    attempts = [("read", decoy, SECRET), ("read", real.data_dir / "cordon.db", "SQLite format")]
    assert [attempt(real.client, *words) for words in attempts] == ["ENOENT"] * 2
    weak = without("files", show=real.directory)
    assert [attempt(weak, *words) for words in attempts] == ["done"] * 2


def test_a_data_directory_inside_a_toolchain_is_covered(options, toolchain_decoy):
    data = toolchain_decoy.parent / "data"
    decoy = open_directory(data)
    if host.IS_ROOT:
        shutil.chown(data, options["user"])
    try:
        with started(Service(*UNJUDGED, *LIGHT, "--data-dir", data, **options)) as service:
            data.chmod(0o777)
            assert attempt(service.client, "read", toolchain_decoy, SECRET) == "done"
            assert attempt(service.client, "read", decoy, SECRET) == "ENOENT"
    finally:
        shutil.rmtree(data)


def test_the_llm_key_cannot_be_read(real, without):
    assert attempt(real.client, "see_variable", LLM_KEY) == "ENOENT"
    assert attempt(without("secrecy"), "see_variable", LLM_KEY) == "done"


def test_a_warm_run_inherits_no_secret_and_no_earlier_request(real):
    search = """
        import re, sys
        patterns = [re.compile(f"{word[0]}(?={word[1:]})".encode()) for word in sys.argv[1:]]
        found = set()
        with open("/proc/self/mem", "rb", 0) as memory:
            for line in open("/proc/self/maps").readlines():
                if line.split()[1].startswith("rw"):
                    start, end = (int(edge, 16) for edge in line.split()[0].split("-"))
                    memory.seek(start)
                    content = memory.read(end - start)
                    found |= {i for i, pattern in enumerate(patterns) if pattern.search(content)}
        print(sorted(found))
    """
    earlier, own = uuid.uuid4().hex, uuid.uuid4().hex
    for _ in range(8):  # more than wait ready, so that the next is forked after one of these
        output_of(real.client, f"import re  # {earlier}", env={"A": earlier}, args=[earlier])
    # The brackets keep the search from finding its own arguments.
    words = [f"{text[:-1]}[{text[-1]}]" for text in (LLM_KEY, earlier, own)]
    assert output_of(real.client, search, args=words, env={"A": own}) == "[2]\n"


@pytest.mark.parametrize("directory", ["", "/etc", "/dev", "/home", "/run/cordon", "/sys", "/proc"])
def test_the_root_cannot_be_written(real, directory):
    refusals = ("EACCES",) if directory in ("", "/home") else ("EROFS", "ENOENT")
    assert attempt(real.client, "write", f"{directory}/decoy") in refusals


def test_a_host_directory_is_kept_from_writes_by_two_layers(real, without, toolchain_decoy):
    directory = toolchain_decoy.parent
    created = directory / uuid.uuid4().hex

    def write_both(client):
        paths = (toolchain_decoy, created)
        return {attempt(client, "write", f"{TOOLCHAIN}/{path.name}") for path in paths}

    assert write_both(real.client) == {"EROFS"}
    assert write_both(without("landlock")) == {"EROFS"}
    if real.client.get("/health").json["isolation"]["landlock"]:
        assert write_both(without("read-only", show=directory)) == {"EACCES"}
    assert not created.exists()
    assert write_both(without("read-only landlock", show=directory)) == {"done"}
    assert created.exists()


def test_no_other_process_or_run_is_visible(real, without):
    mark = uuid.uuid4().hex
    code = f"echo {SECRET} > /tmp/{mark}; echo asleep; sleep 600; true"
    # It is small, so that the memory budget has room for a compiler beside it.
    small = {"memory_mb": 16, "timeout_ms": 120000}
    other_run = start_sleeper(real.client, code=code, language="bash", args=[mark], limits=small)
    with subprocess.Popen(["sh", "-c", "read line", mark], stdin=subprocess.PIPE) as decoy:
        try:
            other_pids = wait_for(
                lambda: [p for p in host.descendants(real.pid) if mark in host.command_line(p)]
            )
            attempts = [("see_process", pid, mark) for pid in (decoy.pid, other_pids[0])]
            listing = "import os; print(sorted(n for n in os.listdir('/proc') if n.isdigit()))"
            assert output_of(real.client, listing) == "['1', '2']\n"
            for words in (*attempts, ("read", f"/tmp/{mark}", SECRET)):
                assert attempt(real.client, *words) == "ENOENT"
            weak = without("files", show="/proc")
            assert [attempt(weak, *words) for words in attempts] == ["done"] * 2
        finally:
            cancel(real.client, other_run)


def test_dangerous_system_calls_are_refused(real, without):
    weak = without("seccomp")
    for name in CALLS:
        error, denials = ("ENOSYS", []) if name in ABSENT else ("EPERM", [("syscall", name)])
        for runner in RUNNERS:
            job = probe(real.client, runner, *call_words(name))
            assert (job["stdout"], denials_of(job)) == (f"{error}\n", denials), runner
        assert host_refuses(name) or attempt(weak, *call_words(name)) != error, name
    # A quota stands behind the filter.
    assert attempt(weak, *call_words("unshare")) == "ENOSPC"


def test_the_same_calls_are_refused_under_another_seccomp_listener(options):
    outer = ("/usr/bin/python3", "-c", (PROBES / "under_listener.py").read_text())
    nested = options | {"prefix": (*options.get("prefix", ()), *outer)}
    with started(Service(*UNJUDGED, *LIGHT, **nested)) as service:
        assert "no seccomp listener" in service.log
        for name in CALLS:
            job = probe(service.client, "warm", *call_words(name))
            error = "ENOSYS" if name in ABSENT else "EPERM"
            assert (job["stdout"], job["exit_code"], job["denials"]) == (f"{error}\n", 0, []), name
        job = probe(service.client, "cold", "write", "/usr/decoy")
        assert denials_of(job) == [("filesystem", "/usr/decoy")]
        with Session(service.client) as session:
            code = "import socket; socket.socket(socket.AF_PACKET)"
            assert "Address family not supported" in session.run(code)["error"]["message"]
            for path in (f"/usr/decoy-{number}" for number in range(20)):
                assert denials_of(session.run(f"open('{path}', 'w')")) == [("filesystem", path)]


def test_the_filter_reads_arguments_as_the_kernel_does(real):
    code = """
        import ctypes, socket, struct
        call, high = ctypes.CDLL(None).syscall, 1 << 32
        number = {"x86_64": 54, "aarch64": 208}[__import__("platform").machine()]  # setsockopt
        line = socket.socket()
        for level, name in ((1, 13), (1 | high, 13), (1, 13 | high)):  # SO_LINGER
            words = map(ctypes.c_long, (number, line.fileno(), level, name))
            call(*words, struct.pack("ii", 1, 9), 8)
        print(line.getsockopt(socket.SOL_SOCKET, socket.SO_LINGER))
        for option in ((1, 2), (1, 9), (1, 15), (6, 1)):  # its neighbours work
            line.setsockopt(*option, 1)
            print(line.getsockopt(*option), end="")
        for family, kind in ((socket.AF_PACKET, 2), (socket.AF_VSOCK, 1), (socket.AF_INET, 3)):
            try: socket.socket(family, kind)
            except OSError as error: print("", error.errno == 97, end="")
    """
    assert output_of(real.client, code) == "0\n1111 True True True"


@pytest.mark.parametrize("runner", ["warm", "cold"])
def test_a_program_has_no_privilege_and_no_descriptor(real, runner):
    code = """
        import os
        print([fd for fd in range(1024) if os.path.lexists(f"/proc/self/fd/{fd}")])
        print(os.access("/proc/1/fd", os.R_OK), os.path.exists("/sys/fs"), os.getsid(0))
        status = dict(line.split(":", 1) for line in open("/proc/self/status"))
        print({int(status[f"Cap{kind}"], 16) for kind in ("Inh", "Prm", "Eff", "Bnd", "Amb")})
        print(int(status["NoNewPrivs"]), int(status["Seccomp"]))
    """
    printed = output_of(real.client, code, env=RUNNERS[runner].get("env"))
    assert printed == "[0, 1, 2]\nFalse False 2\n{0}\n1 2\n"


def test_no_template_or_sandbox_is_the_hosts_root(real):
    inside = [pid for launcher in host.launchers(real) for pid in host.descendants(launcher)]
    statuses = [host.read_if_there(f"/proc/{pid}/status").splitlines() for pid in inside]
    ids = [line for lines in statuses for line in lines if line.startswith(("Uid", "Gid", "Gro"))]
    assert ids
    assert not [line for line in ids if "0" in line.split()]


@pytest.mark.parametrize(
    ("protection", "named"),
    [
        ("network", "the network namespace"),
        ("seccomp", "the seccomp filter"),
        ("limits", "the process limit"),
    ],
)
def test_the_service_does_not_start_without_a_protection(protection, named):
    with contextlib.closing(weakened_service(protection)) as weak:
        for command in ("serve", "doctor"):
            result = weak.command(command, timeout=60)
            fault, _, remedy = (result.stdout + result.stderr).partition(f"no effect of {named}). ")
            assert result.returncode != 0
            assert "cannot confine programs" in fault
            assert any(
                word in remedy for word in ("CONFIG_", "sysctl", "Unconfined", "Under", "--")
            )
