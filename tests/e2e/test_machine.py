"""A sandbox behaves as an ordinary Linux machine, with a cgroup and without one."""

import os
import resource
import shutil
import stat
from pathlib import Path

import pytest
from support import host
from support.running import FORCE_COLD, LIGHT, UNJUDGED, output_of, run, started
from support.service import Service
from support.sessions import Session
from support.shared import run_shared_cases

WARM_AND_COLD = pytest.mark.parametrize("env", [{}, FORCE_COLD], ids=["warm", "cold"])


@pytest.fixture(scope="module", params=["default", "ordinary-user"])
def client(request, service):
    if request.param == "default":
        yield service.client
        return
    with host.running_as("user") as user, started(Service(*UNJUDGED, *LIGHT, **user)) as own:
        yield own.client


def test_two_hundred_threads_work_by_default(client):
    code = (
        "import threading\n"
        "from concurrent.futures import ThreadPoolExecutor\n"
        "everyone = threading.Barrier(200, timeout=60)\n"
        "with ThreadPoolExecutor(200) as pool:\n"
        "    print(sum(pool.map(lambda _: everyone.wait(), range(200))))\n"
    )
    assert output_of(client, code) == output_of(client, code, env=FORCE_COLD) == "19900\n"
    with Session(client) as session:
        assert session.output(code, limits={"timeout_ms": 60000}) == "19900\n"


def test_etc_holds_only_what_any_user_of_the_host_may_read(client):
    shown = output_of(client, "find /etc -type f", language="bash").split("\n")[:-1]
    made_up = {"passwd", "group", "hostname", "hosts", "nsswitch.conf", "resolv.conf", "timezone"}
    for path in map(Path, shown):
        if path.name not in made_up | {"ld.so.preload", "pip.conf", "npmrc", "uv.toml"}:
            assert path.stat().st_mode & stat.S_IROTH, path
    private = ["shadow", "machine-id", "fstab", "environment", "ssh", "ssl/private", "apt"]
    with_passwords = ["gitconfig", "maven/settings.xml", "R/Renviron.site"]
    for name in private + with_passwords:
        assert not [path for path in shown if Path(path).is_relative_to(f"/etc/{name}")]
    for path in (Path("/etc/pip.conf"), Path("/etc/npmrc")):  # These two are Cordon's own.
        inside = output_of(client, f"cat {path}", language="bash")
        assert "retries" in inside and not (path.exists() and path.read_text() == inside)


def test_installed_programs_find_their_settings(client):
    patterns = ["alternatives/awk", "fonts/fonts.conf", "java*/security/java.security", "R/ldpaths"]
    patterns += ["php/*/cli/php.ini", "ImageMagick*/policy.xml", "mime.types", "matplotlibrc"]
    patterns += ["ssl/certs/ca-certificates.crt", "ssl/certs/java/cacerts", "services"]
    paths = [str(path) for pattern in patterns for path in Path("/etc").glob(pattern)]
    sizes = output_of(client, 'stat -L -c %s "$@"', language="bash", args=paths)
    assert paths and sizes.split() == [str(os.stat(path).st_size) for path in paths]


def cpu_limits(cpus):
    if cpus > len(os.sched_getaffinity(0)):
        pytest.skip("the host has too few CPUs")
    return {"cpu_percent": cpus * 100 - 50}


def online_count(cpus):
    return min(max(cpus, 2), len(os.sched_getaffinity(0)))


ONLINE_COUNTERS = {
    "getconf": "getconf _NPROCESSORS_ONLN",
    "lscpu": "lscpu --parse=core | grep -v '^#' | sort -u | wc -l",
    "grep": "cat /proc/cpuinfo | grep -c ^processor; grep -c '^cpu[0-9]' /proc/stat",
    "node": "node -p 'os.cpus().length'",
}
SHARE_COUNTERS = {
    "nproc": "env -i /usr/bin/nproc",
    "node": "node -p 'os.availableParallelism?.() ?? \"\"'",
    "gcc": """gcc -fopenmp -xc - <<< '#include <omp.h>
        #include <stdio.h>
        int main(void) { printf("%d %d ", omp_get_max_threads(), omp_get_num_procs()); }'
        ./a.out""",
}


@pytest.mark.parametrize("cpus", [1, 2])
def test_commands_count_the_sandboxs_share_of_the_cpus(client, cpus):
    limits = cpu_limits(cpus) | {"memory_mb": 128}
    for counters, count in ((SHARE_COUNTERS, cpus), (ONLINE_COUNTERS, online_count(cpus))):
        script = "\n".join(line for name, line in counters.items() if shutil.which(name))
        printed = output_of(client, "set -e\n" + script, language="bash", limits=limits)
        assert set(printed.split()) == {str(count)}, printed


@pytest.mark.parametrize("cpus", [1, 2])
@WARM_AND_COLD
def test_python_and_blas_size_their_pools_to_the_share(service, cpus, env):
    code = """
        import joblib, os, numpy, threadpoolctl
        print(joblib.cpu_count(), len(os.sched_getaffinity(0)))
        print(*(pool["num_threads"] for pool in threadpoolctl.threadpool_info()))
    """
    printed = output_of(service.client, code, env=env, limits=cpu_limits(cpus))
    assert set(printed.split()) == {str(cpus)}, printed


@pytest.mark.skipif(online_count(1) < 2, reason="the host has too few CPUs")
@WARM_AND_COLD
def test_a_pool_that_leaves_a_cpu_free_works_by_default(service, env):
    code = """
        import multiprocessing, os
        from concurrent.futures import ThreadPoolExecutor
        with multiprocessing.get_context("fork").Pool(os.cpu_count() - 1) as pool:
            print(pool.map(abs, [-1]))
        print(ThreadPoolExecutor(multiprocessing.cpu_count() // 2).submit(abs, -2).result())
    """
    assert output_of(service.client, code, env=env) == "[1]\n2\n"


def test_a_session_has_its_share_and_a_request_may_choose_otherwise(client):
    code = "import os; print(len(os.sched_getaffinity(0)), os.environ['OMP_NUM_THREADS'])"
    assert output_of(client, code, env={"OMP_NUM_THREADS": "3"}) == "1 3\n"
    with Session(client, limits=cpu_limits(2)) as session:
        assert session.output(code) == "2 2\n"
        assert session.bash("nproc; touch /sys/devices/system/cpu/a")["stdout"] == "2\n"
        assert "Read-only" in session.bash("touch /sys/devices/system/cpu/a")["stderr"]


POOL_SIZES = {
    "java": """public class Main { public static void main(String[] args) {
        System.out.println(Runtime.getRuntime().availableProcessors()); } }""",
    "go": """package main
        import ("fmt"; "runtime")
        func main() { fmt.Println(runtime.GOMAXPROCS(0)) }""",
}


@pytest.mark.parametrize("language", POOL_SIZES)
def test_runtimes_size_their_pools_to_the_share(service, language):
    if language not in [each["name"] for each in service.client.items("/languages")]:
        pytest.skip(f"{language} is not installed")
    for cpus in (1, 2):
        request = {"language": language, "limits": cpu_limits(cpus)}
        assert output_of(service.client, POOL_SIZES[language], **request) == f"{cpus}\n"


def test_asking_for_all_known_cpus_does_not_pin_a_program(client):
    code = """
        import os, re
        os.sched_setaffinity(0, os.sched_getaffinity(0))
        print(re.search(r"Cpus_allowed:(.*)", open("/proc/self/status").read())[1])
    """
    mask = int(output_of(client, code).replace(",", ""), 16)
    assert mask.bit_count() == len(os.sched_getaffinity(0))


@WARM_AND_COLD
def test_the_stack_limit_can_be_raised(service, env):
    if not host.IS_ROOT and resource.getrlimit(resource.RLIMIT_STACK)[1] != resource.RLIM_INFINITY:
        pytest.skip("the tests run under a hard limit")
    code = """
        import resource, sys
        resource.setrlimit(resource.RLIMIT_STACK, (resource.RLIM_INFINITY,) * 2)
        sys.setrecursionlimit(10**6)
        deep = lambda n: n and sum(map(deep, [n - 1])) + 1  # Each level also takes C frames.
        print(deep(30000) if sys.version_info < (3, 12) else 30000)
    """
    assert output_of(service.client, code, env=env) == "30000\n"


def test_a_large_stack_is_only_a_soft_limit(service):
    code = """
        #include <stdio.h>
        #include <sys/resource.h>
        int main(void) {
            struct rlimit stack;
            getrlimit(RLIMIT_STACK, &stack);
            printf("%d ", (int)(stack.rlim_cur >> 20));
            stack.rlim_cur = 1L << 31;
            printf("%d", setrlimit(RLIMIT_STACK, &stack));
        }
    """
    assert output_of(service.client, code, language="c", limits={"memory_mb": 100}) == "100 0"


def test_threads_of_a_warm_python_get_the_large_stack_too(service):
    code = (
        "import ctypes\n"
        "libc, size = ctypes.CDLL(None), ctypes.c_size_t()\n"
        "libc.pthread_getattr_default_np(defaults := ctypes.create_string_buffer(128))\n"
        "libc.pthread_attr_getstacksize(defaults, ctypes.byref(size))\n"
        "print(size.value >> 20)\n"
    )
    request = {"language": "python", "code": code, "memory_limit_MB": 100}
    assert service.client.post("/run_code", request).json["run_result"]["stdout"] == "100\n"


def test_address_sanitizer_works_with_any_options(client):
    script = """
        gcc -g -fsanitize=address,undefined a.c || exit
        ./a.out; ASAN_OPTIONS=halt_on_error=1 ./a.out; env -i ./a.out; ./a.out overflow
    """
    source = """#include <stdio.h>
        #include <stdlib.h>
        int main(int argc, char **argv) { char *leaked = calloc(2, 1); printf("%d", leaked[argc]); }
    """
    files = [{"path": "a.c", "content": source}]
    job = run(client, script, {"memory_mb": 128}, language="bash", files=files)
    assert (job["stdout"], job["denials"]) == ("000", [])
    assert job["stderr"].count("ERROR: ") == 1 and "heap-buffer-overflow" in job["stderr"]


def test_generated_code_runs_from_memory_and_from_caches(client):
    code = """
        import ctypes, mmap, os, shutil, subprocess
        mmap.mmap(-1, 4096, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
        subprocess.run("gcc -shared -xc - -o /tmp/draft".split(), input=b"int f() { return 7; }")
        for cache in ("/home/user/.cache/jit", "/var/tmp/jit", "/dev/shm/jit", "__pycache__"):
            os.makedirs(cache)
            print(ctypes.CDLL(shutil.copy("/tmp/draft", cache)).f(), end="")
    """
    assert output_of(client, code, limits={"memory_mb": 128}) == "7777"


@pytest.mark.parametrize("start", ["warm", "cold"])
def test_the_shared_cases(start, service, start_service):
    serving = service if start == "warm" else start_service("--start", "cold")
    run_shared_cases(serving, "cases/machine.toml")
