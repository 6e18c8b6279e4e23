"""Hogs meet their limits, whoever runs the service. Each also has a bound of its own."""

import pytest
from support import host
from support.running import (
    FORCE_COLD,
    LIGHT,
    RUNNERS,
    UNJUDGED,
    output_of,
    probe,
    probe_request,
    run,
    started,
    warnings_of,
    weakened_service,
)
from support.service import Service
from support.sessions import Session

STOPPED = {"status": "timeout", "stdout": ""}
# The attempt, the limits that it passes, and what the job then says.
HOGS = {
    "time": (("hog_time", 1000), {"timeout_ms": 50}, STOPPED),
    "cpu": (("hog_cpu", 400), {"cpu_ms": 100}, STOPPED),
    "memory": (("hog_memory", 64, 1000), {"memory_mb": 24}, {"status": "memory_limit"}),
    "processes": (("hog_processes", 12), {"processes": 8}, {"stdout": "EAGAIN\n"}),
    "disk": (("hog_disk", 6), {"disk_mb": 4}, {"stdout": "ENOSPC\n"}),
    "output": (("hog_output", 512), {"output_bytes": 1000}, {"stderr_truncated": True}),
}


@pytest.fixture(scope="module", params=host.IDENTITIES)
def options(request):
    with host.running_as(request.param) as identity:
        yield identity


@pytest.fixture(scope="module")
def real(options):
    with started(Service(*UNJUDGED, *LIGHT, **options)) as service:
        yield service.client


def submit_hogs(client, runner):
    return {
        name: client.submit(**probe_request(runner, *words, limits=limits))["id"]
        for name, (words, limits, _) in HOGS.items()
    }


@pytest.mark.parametrize("runner", RUNNERS)
def test_hogs_meet_their_limits_while_others_are_served(real, runner):
    hogs = submit_hogs(real, runner)
    assert output_of(real, "print(6 * 7)") == "42\n"
    for name, job_id in hogs.items():
        job, expected = real.finished(job_id), HOGS[name][2]
        assert {field: job[field] for field in expected} == expected, (name, job)


def test_without_limits_the_same_hogs_have_their_way(options):
    with started(weakened_service("probe limits", *UNJUDGED, *LIGHT, **options)) as weak:
        for hogs in [submit_hogs(weak.client, runner) for runner in RUNNERS]:
            for name, job_id in hogs.items():
                job = weak.client.finished(job_id)
                assert (job["stdout"], job["stderr_truncated"]) == ("done\n", False), (name, job)


def test_a_request_is_answered_while_every_core_is_hogged(real):
    # They are small, so that the memory budget has room for the request beside them.
    hog = probe_request("warm", "hog_cpu", 60000, limits={"memory_mb": 32})
    hogs = [real.submit(**hog)["id"] for _ in range(3)]
    for job_id in hogs:
        real.wait_for_status(job_id, "running")
    assert output_of(real, "print(6 * 7)") == "42\n"
    assert {real.post(f"/jobs/{job_id}/cancel").json["status"] for job_id in hogs} == {"cancelled"}


@pytest.mark.parametrize("runner", RUNNERS)
def test_the_process_limit_counts_the_programs_own_exactly(real, runner):
    for children, result in ((2, "done\n"), (3, "EAGAIN\n")):
        job = probe(real, runner, "hog_processes", children, limits={"processes": 3})
        assert job["stdout"] == result


def test_cpu_percent_slows_a_program_or_warns(real):
    job = probe(real, "warm", "hog_cpu", 100, limits={"cpu_percent": 20})
    assert job["stdout"] == "done\n"
    if host.cgroup_version(real) == "none":
        assert warnings_of(job) == ["limit_not_enforced"]
    else:
        assert warnings_of(job) or job["usage"]["wall_ms"] > 250


def test_childrens_cpu_time_counts(real):
    code = "for i in {1..200}; do ( for ((j = 0; j < 20000; j++)); do :; done ); done"
    assert run(real, code, {"cpu_ms": 200}, language="bash")["status"] == "timeout"


MEMORY_HOLDERS = {
    "children": """
        for _ in range(6):
            if not os.fork():
                held = b"x" * (12 << 20)
                break
    """,
    "files": "for n in range(48): open(f'/tmp/{n}', 'wb').write(bytes(1 << 20))",
    "shared mapping": """
        held = __import__("mmap").mmap(-1, 64 << 20)
        for _ in range(64): held.write(bytes(1 << 20))
    """,
    "shared mapping filled by short-lived children": """
        held = mmap.mmap(-1, 64 << 20)
        for start in range(0, 64 << 20, 1 << 20):
            if not os.fork():
                held[start : start + (1 << 20)] = bytes(1 << 20)
                os._exit(0)
            os.wait()
    """,
    "shared mapping of /dev/zero": """
        libc.mmap.restype = ctypes.c_void_p
        size, zero = ctypes.c_size_t(1 << 20), os.open("/dev/zero", os.O_RDWR)
        for _ in range(64):
            address = ctypes.c_void_p(libc.mmap(None, size, 3, mmap.MAP_SHARED, zero, None))
            ctypes.memset(address, 1, 1 << 20)
            libc.madvise(address, size, mmap.MADV_DONTNEED)
    """,
    "shared mapping made without the C library": """
        number = {"x86_64": 9, "aarch64": 222}[os.uname().machine]
        libc.syscall.restype = ctypes.c_long
        words = (number, 0, 1 << 20, 3, mmap.MAP_SHARED | mmap.MAP_ANONYMOUS, -1, 0)
        for _ in range(64):
            address = libc.syscall(*map(ctypes.c_long, words))
            assert address != -1, "refused"
            ctypes.memset(address, 1, 1 << 20)
            libc.madvise(ctypes.c_void_p(address), ctypes.c_size_t(1 << 20), mmap.MADV_DONTNEED)
    """,
    "deleted files": """
        held = open("/dev/shm/held", "wb")
        os.unlink("/dev/shm/held")
        for _ in range(48): held.write(bytes(1 << 20))
    """,
    "message queues": """
        message = ctypes.create_string_buffer(b"1", 8200)
        for _ in range(3000):
            queue = libc.msgget(0, 0o600)
            assert queue >= 0, "refused"
            for _ in range(2): libc.msgsnd(queue, message, 8000, 0o4000)
    """,
    "semaphores": "for _ in range(32): assert libc.semget(0, 32000, 0o600) >= 0, 'refused'",
    "page tables": """
        held = mmap.mmap(-1, 32 << 30, mmap.MAP_PRIVATE, mmap.PROT_READ)
        held.madvise(mmap.MADV_NOHUGEPAGE)
        for offset in range(0, 32 << 30, 2 << 20): held[offset]
    """,
    "pipes": "for _ in range(700): full_pipe()",
    "pipes of an undumpable process": """
        libc.prctl(4, 0, 0, 0, 0)
        for _ in range(700): full_pipe()
    """,
    "pipes in flight": """
        ends = socket.socketpair()
        for _ in range(70):
            pipes = [full_pipe() for _ in range(10)]
            socket.send_fds(ends[0], [b"x"], pipes)
            for pipe in pipes: os.close(pipe)
    """,
    "Unix sockets": """
        held = [socket.socketpair() for _ in range(300)]
        for sender, _ in held: fill(sender.fileno())
    """,
    "Unix sockets whose senders are closed": """
        held = []
        for _ in range(300):
            sender, receiver = socket.socketpair()
            fill(sender.fileno())
            sender.close()
            held.append(receiver)
    """,
    "undumpable": "libc.prctl(4, 0, 0, 0, 0); held = b'x' * (64 << 20)",
    "memory files": """
        held = [os.memfd_create("held") for _ in range(64)]
        for fd in held: os.write(fd, bytes(1 << 20))
    """,
    "detached segments": """
        libc.shmat.restype = ctypes.c_void_p
        for _ in range(64):
            segment = libc.shmget(0, 1 << 20, 0o600)
            assert segment >= 0, "refused"
            address = ctypes.c_void_p(libc.shmat(segment, None, 0))
            ctypes.memset(address, 1, 1 << 20)
            libc.shmdt(address)
    """,
    "after the main thread": """
        def hold():
            time.sleep(0.1)
            held = b"x" * (64 << 20)
            time.sleep(5)
            os._exit(0)
        __import__("_thread").start_new_thread(hold, ())
        libc.pthread_exit(None)
    """,
}


@pytest.mark.parametrize("holder", MEMORY_HOLDERS)
def test_memory_counts_however_it_is_held(real, holder):
    code = """
        import contextlib, ctypes, mmap, os, socket, sys, textwrap, time
        libc = ctypes.CDLL(None)
        def fill(fd):
            os.set_blocking(fd, False)
            with contextlib.suppress(BlockingIOError):
                for _ in range(16): os.write(fd, bytes(65536))
        def full_pipe():
            readable, writable = os.pipe()
            fill(writable)
            os.close(writable)
            return readable
        exec(textwrap.dedent(sys.stdin.read()))
        time.sleep(5)
    """
    job = run(real, code, {"memory_mb": 32}, stdin=MEMORY_HOLDERS[holder])
    # What only a cgroup can count is refused where there is none.
    was_refused = job["status"] == "failed" and job["denials"]
    assert job["status"] == "memory_limit" or was_refused, job


def test_tcp_buffers_count_without_a_cgroup(real):
    if host.cgroup_version(real) != "none":
        pytest.skip("with a cgroup, TCP buffers are left to the kernel")
    code = """
        import contextlib, socket, time
        server, held = socket.create_server(("127.0.0.1", 0)), []
        for _ in range(200):
            sender = socket.create_connection(server.getsockname())
            held += [sender, server.accept()]
            sender.setblocking(False)
            with contextlib.suppress(BlockingIOError):
                for _ in range(8): sender.send(bytes(65536))
        time.sleep(5)
    """
    assert run(real, code, {"memory_mb": 32})["status"] == "memory_limit"


def test_the_file_of_a_shells_state_counts_as_memory(real):
    with Session(real, limits={"memory_mb": 32}) as session:
        job = session.bash("head -c 64M /dev/zero >&199; sleep 5")
    assert job["status"] == "memory_limit"


def test_ordinary_uses_of_shared_memory_and_sockets_fit(real):
    code = """
        import mmap, multiprocessing, os, socket, time
        from multiprocessing import shared_memory
        shared = mmap.mmap(-1, 8 << 20)  # It is larger than disk_mb, which must not bound it.
        counter = multiprocessing.Value("i", 0)
        block = shared_memory.SharedMemory(create=True, size=4096)
        def work(number):
            shared[number << 20 : (number + 1) << 20] = b"x" * (1 << 20)
            block.buf[number] = 1
            with counter.get_lock():
                counter.value += number
        with multiprocessing.get_context("fork").Pool(2) as pool:
            pool.map(work, range(8))
        server = socket.create_server(("127.0.0.1", 0))
        address = server.getsockname()
        idle = [(socket.create_connection(address), server.accept()) for _ in range(200)]
        pairs = [socket.socketpair() for _ in range(200)]
        time.sleep(0.3)
        print(shared.find(bytes(1)), counter.value, sum(block.buf), open("/dev/zero", "rb").read(1))
        block.unlink()
    """
    job = run(real, code, {"memory_mb": 64, "disk_mb": 4})
    assert (job["stdout"], job["denials"]) == ("-1 28 8 b'\\x00'\n", []), job


@pytest.mark.parametrize("env", [{}, FORCE_COLD], ids=["warm", "cold"])
def test_memory_that_is_only_reserved_is_free(real, env):
    code = "import mmap, time; held = mmap.mmap(-1, 1 << 30); time.sleep(0.05); print(len(held))"
    assert output_of(real, code, limits={"memory_mb": 32}, env=env) == f"{1 << 30}\n"


def test_empty_files_are_bounded_too(real):
    job = run(real, "for n in range(20000): open(f'/tmp/{n}', 'w').close()", {"disk_mb": 1})
    assert "No space left" in job["error"]["message"]
    assert warnings_of(job) == ["disk_full"]


def test_a_lingering_socket_sent_to_the_service_does_not_put_off_the_timeout(real):
    code = """
        import contextlib, socket, struct, time
        server = socket.create_server(("127.0.0.1", 0))
        stuck = socket.create_connection(server.getsockname())
        stuck.setblocking(False)
        with contextlib.suppress(BlockingIOError):
            for _ in range(1000):
                stuck.send(bytes(65536))
        with contextlib.suppress(OSError):
            stuck.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 20))
            first, second = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
            first.connect("\\0cordon-reports")
            second.connect("\\0cordon-reports")
            socket.send_fds(second, [b"x"], [stuck.fileno()])
            stuck.close()
            first.close()
        time.sleep(15)
        print("outlived")
    """
    job = run(real, code, {"timeout_ms": 700})
    assert (job["status"], job["stdout"]) == ("timeout", "")
