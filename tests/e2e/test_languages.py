"""The languages beside Python, the build cache, toolchains outside /usr, and `cordon doctor`."""

import shutil
import subprocess
import uuid

import pytest
from support import host
from support.jobs import COLD, run_batch
from support.running import UNJUDGED, counting, output_of, run, script
from support.shared import run_shared_cases

# Each prints its input, first argument and variable A, writes a file, and exits with 3.
ECHOES = {
    "javascript": """
        const fs = require("fs");
        console.log(fs.readFileSync(0, "utf8"), process.argv[2], process.env.A);
        fs.writeFileSync("out", fs.readFileSync("in")); process.exit(3);
    """,
    "bash": 'echo "$(cat) $1 $A"\r\ncp in out\r\nexit 3\r\n',
    "c": """
        #include <stdio.h>
        #include <stdlib.h>
        int main(int argc, char **argv) {
            printf("%c %s %s\\n", getchar(), argv[1], getenv("A"));
            fputc(fgetc(fopen("in", "r")), fopen("out", "w"));
            return 3;
        }
    """,
    "cpp": """
        #include <bits/stdc++.h>
        int main(int, char **argv) {
            std::cout << char(std::cin.get()) << ' ' << argv[1] << ' ' << getenv("A") << '\\n';
            std::ofstream("out") << std::ifstream("in").rdbuf();
            return 3;
        }
    """,
}


def new_c_program(body="return 0;"):
    return f"#include <stdio.h>\nint main(void) {{ {body} }} // {uuid.uuid4()}"


def builds(client):
    return counting(client, "cordon_builds_total")


@pytest.mark.parametrize("language", ECHOES)
def test_every_language_has_input_arguments_variables_and_files(client, language):
    given = {"stdin": "i", "args": ["a b"], "env": {"A": "é"}}
    files = [{"path": "in", "content": "f"}]
    job = client.execute(ECHOES[language], language=language, files=files, **given)
    assert (job["status"], job["exit_code"], job["stdout"]) == ("failed", 3, "i a b é\n"), job
    assert [(file["path"], file["content"]) for file in job["files"]] == [("out", "f")]


def test_node_loses_no_output_at_exit(client):
    code = "console.log('x'.repeat(500000)); process.exit()"
    assert len(output_of(client, code, language="js")) == 500001


@pytest.mark.parametrize(
    ("language", "code"),
    [
        (
            "javascript",
            "const a = []; for (let n = 0; n < 40; n++) a.push(Array(1e6).fill(n + .5))",
        ),
        ("bash", "a=$(head -c 100M /dev/zero | tr '\\0' x); sleep 5"),
    ],
)
def test_the_memory_limit_is_the_same_in_every_language(client, language, code):
    assert run(client, code, {"memory_mb": 48}, language=language)["status"] == "memory_limit"


def test_c_has_libm_threads_input_headers_and_a_deep_stack(client):
    code = """
        #include <math.h>
        #include <pthread.h>
        #include <stdio.h>
        #include "lib/depth.h"
        int dive(int n) { volatile char frame[1024] = {1}; return n ? dive(n - 1) + frame[0] : 0; }
        void *work(void *value) { printf("%.0f ", cbrt(*(double *)value)); return NULL; }
        int main(int argc, char **argv) {
            pthread_t thread;
            double value = 27 * argc;
            pthread_create(&thread, NULL, work, &value), pthread_join(thread, NULL);
            printf("%d", dive(DEPTH));
        }
    """
    files = [{"path": "lib/depth.h", "content": "#define DEPTH 50000"}]
    assert output_of(client, code, language="c", files=files) == "3 50000"


def test_a_compile_error_has_the_compilers_message_each_time(client):
    code = new_c_program("undeclared++;")
    with builds(client) as made:
        for job in (run(client, code, language="c") for _ in range(2)):
            assert (job["status"], job["exit_code"]) == ("compile_error", 1)
            assert "main.c:2" in job["stderr"] and "undeclared" in job["stderr"]
    assert made == {"compiled": 1, "reused": 1}


def test_the_limits_bind_the_program_and_not_the_compiler(client):
    limits = {"memory_mb": 16, "processes": 1, "cpu_ms": 20, "disk_mb": 1}
    code = f'#include <iostream>\nint main() {{ std::cout << "ran"; }} // {uuid.uuid4()}'
    assert output_of(client, code, language="cpp", limits=limits) == "ran"


def test_a_job_gives_its_compilers_memory_back_once_it_has_its_build(start_service):
    client = start_service(*COLD, "--memory-budget-mb", "1400").client
    limits = {"memory_mb": 32, "timeout_ms": 60000}
    sleeper = new_c_program("unsigned sleep(unsigned); sleep(50);")
    first = client.submit(sleeper, language="c", limits=limits)
    client.wait_for_status(first["id"], "running")
    assert output_of(client, new_c_program('puts("ran");'), language="c", limits=limits) == "ran\n"
    assert client.job(first["id"])["status"] == "running"
    client.post(f"/jobs/{first['id']}/cancel")


def test_a_compiler_takes_half_of_a_small_budget_or_what_the_program_may(start_service):
    service = start_service(*COLD, *UNJUDGED, "--memory-budget-mb", "256", start=False)
    (service.directory / "hungry.json").write_text(
        '{"name": "hungry", "file": "a.py", "compile": ["python3", "a.py"], "run": ["true"]}'
    )
    service.flags += ["--languages", service.directory]
    client = service.start().client
    small = {"memory_mb": 32, "timeout_ms": 60000}
    sleeper = client.submit("sleep 50", language="bash", limits=small)
    client.wait_for_status(sleeper["id"], "running")
    assert run(client, "pass", small, language="hungry")["status"] == "succeeded"
    assert client.job(sleeper["id"])["status"] == "running"
    client.post(f"/jobs/{sleeper['id']}/cancel")

    heavy = "import time; held = b'x' * (160 << 20); time.sleep(0.3)"
    job = run(client, heavy, small, language="hungry")
    assert job["status"] == "compile_error"
    assert "needed more than 128 MB. Raise limits.memory_mb" in job["stderr"]
    assert run(client, heavy, {"memory_mb": 256}, language="hungry")["status"] == "succeeded"


def test_the_compiler_never_sees_the_requests_variables(client):
    files = [{"path": "lib/extra.h", "content": ""}]
    code = "#include <extra.h>\n" + new_c_program()
    job = run(client, code, language="c", files=files, env={"CPATH": "/workspace/lib"})
    assert job["status"] == "compile_error"


def test_a_batch_pays_for_one_build(client):
    code = new_c_program('int n; scanf("%d", &n); printf("%d", n * n);')
    with builds(client) as made:
        inputs = [{"stdin": str(n)} for n in range(100)]
        jobs = run_batch(client, inputs, defaults={"code": code, "language": "c"})
    assert [job["stdout"] for job in jobs] == [str(n * n) for n in range(100)]
    assert made == {"compiled": 1, "reused": 99}


def test_a_build_is_reused_only_for_the_same_files(client):
    code = '#include "word.h"\n' + new_c_program("puts(WORD);")
    for word in ("one", "two", "one"):
        files = [{"path": "word.h", "content": f'#define WORD "{word}"'}]
        assert output_of(client, code, language="c", files=files) == word + "\n"


def test_a_build_is_reused_only_for_the_same_caller(start_service):
    service = start_service(*COLD, env={"CORDON_API_KEY": "an-admin-key-for-tests"})
    callers = [service.client.with_key(service.create_key(name)) for name in ("one", "two")]
    code = new_c_program()
    with builds(service.client) as made:
        for caller in callers * 2:
            output_of(caller, code, language="c")
    assert made == {"compiled": 2, "reused": 2}


def test_a_toolchain_comes_first_and_a_broken_language_is_left_out(start_service):
    service = start_service(*COLD, start=False)
    tools = service.directory / "tools"
    script(tools / "bin/bash", f'FROM=toolchain exec {shutil.which("bash")} "$@"')
    script(tools / "bin/greet", "echo hello")
    script(tools / "bin/node", "exit 1")
    service.flags += ["--toolchain", tools]
    client = service.start().client

    assert output_of(client, "echo $FROM; greet", language="bash") == "toolchain\nhello\n"
    assert "javascript" not in client.get("/languages").text
    problem = client.post("/execute", {"code": "1", "language": "js"}).expect(400)
    assert problem["field"] == "language"
    assert all(name in problem["detail"] for name in ("python", "bash", "cpp"))
    assert "missing  javascript  Install node" in service.command("doctor", *service.flags).stdout


@pytest.mark.parametrize(
    ("flag", "value", "reason"),
    [
        ("--toolchain", "/", "would show all of /"),
        ("--toolchain", "/missing", "No such file"),
        ("--python", "/missing/python", "No such file"),
    ],
)
def test_an_unusable_installation_stops_the_start(start_service, flag, value, reason):
    result = start_service(start=False).command("serve", flag, value)
    assert result.returncode != 0
    assert flag in result.stderr and reason in result.stderr


def test_a_python_without_the_libraries_still_runs_warm(start_service):
    service = start_service(*UNJUDGED, start=False)
    python = service.directory / "venv/bin/python"
    subprocess.run(
        ["/usr/bin/python3", "-m", "venv", "--without-pip", python.parents[1]], check=True
    )
    service.flags += ["--python", python]
    client = service.start(warm=True).client

    with counting(client, "cordon_starts_total") as starts:
        assert output_of(client, "import sys; print(sys.prefix != sys.base_prefix)") == "True\n"
        job = run(client, "import json\nimport pandas")
    assert (job["error"]["type"], job["error"]["line"]) == ("ModuleNotFoundError", 2)
    assert starts == {"warm": 2}
    report = service.command("doctor", "--python", python)
    assert report.returncode == 0
    assert "missing  libraries   numpy pandas" in report.stdout


@pytest.mark.parametrize("identity", host.IDENTITIES[:2])
def test_doctor_agrees_with_the_running_service(start_service, identity):
    with host.running_as(identity) as options:
        service = start_service(*COLD, **options)
    report = service.command("doctor")
    lines = {line.split()[1]: line for line in report.stdout.splitlines()}
    assert report.returncode == 0
    for subject in ("namespaces", "seccomp", "python", "javascript", "c", "libraries", "llm"):
        assert lines[subject].startswith("ok")
    version = host.cgroup_version(service.client)
    if version == "none":
        assert lines["cgroup"].startswith("missing") and "sampling" in lines["cgroup"]
        assert "no cgroup" in service.log
    else:
        assert version in lines["cgroup"]


@pytest.mark.parametrize("name", ["python", "languages"])
def test_the_shared_cases(service, name):
    run_shared_cases(service, f"cases/{name}.toml")


def test_the_shared_cases_cold(start_service):
    run_shared_cases(start_service(*COLD), "cases/python.toml")
