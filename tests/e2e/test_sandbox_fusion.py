"""The real sandbox-fusion client, and requests shaped like verl's."""

import asyncio
import base64
import gzip
import hashlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import sandbox_fusion as fusion
from support.compat import HARMLESS_BUT_BLOCKED, full_queue
from support.shared import shared_path

KEY = "a-key-for-the-trainer"
OUTCOMES = fusion.SummaryMapping(
    CompileFailed="compile failed", RunFailed="run failed", RunTimeout="run timeout"
)


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture(scope="module")
def strict(start_module_service):
    """A service with a key and low ceilings."""
    limits = ["--max-limit", "memory_mb=128", "--max-limit", "output_bytes=2000"]
    limits += ["--max-limit", "timeout_ms=100000", "--workers", "1", "--queue", "1"]
    return start_module_service("--start", "cold", *limits, env={"CORDON_API_KEY": KEY})


def endpoint_of(service):
    key = service.client.key
    return service.url.replace("//", f"//x:{key}@") if key else service.url


def run(service, code, language="python", **fields):
    request = fusion.RunCodeRequest(code=code, language=language, **fields)
    return fusion.run_code(request, endpoint_of(service), max_attempts=1)


def outcome(response):
    return fusion.summary_run_code_result(response, OUTCOMES)


def encode(content):
    return base64.b64encode(content).decode()


DOUBLERS = {
    "python": "print(2 * int(input()))",
    "nodejs": "console.log(2 * require('fs').readFileSync(0, 'utf8'))",
    "bash": "read n; echo $((2 * n))",
    "cpp": '#include <cstdio>\nint main() { int n; scanf("%d", &n); printf("%d\\n", 2 * n); }',
    "R": 'writeLines(format(2 * scan("stdin", quiet = TRUE)))',
    "ruby": "puts 2 * gets.to_i",
    "php": '<?php echo 2 * (int)fgets(STDIN), "\\n";',
    "rust": "fn main() { for line in std::io::stdin().lines() {"
    ' println!("{}", 2 * line.unwrap().parse::<i32>().unwrap()) } }',
    "java": "class Main { public static void main(String[] words) {"
    " System.out.println(2 * new java.util.Scanner(System.in).nextInt()); } }",
}


@pytest.mark.parametrize("language", DOUBLERS)
def test_each_language_runs(service, language):
    response = run(service, DOUBLERS[language], language, stdin="21\n")
    assert (response.status, response.message, outcome(response)) == ("Success", "", "Success")
    result = response.run_result
    assert (result.status, result.stdout, result.stderr) == ("Finished", "42\n", "")
    assert 0 < result.execution_time < 10
    assert (response.compile_result is not None) == (language in ("cpp", "rust", "java"))


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("bash", "ulimit -s"),
        ("python", "import os; os.system('ulimit -s')"),
        ("nodejs", "require('child_process').execSync('ulimit -s', {stdio: 'inherit'})"),
    ],
)
def test_the_stack_is_as_large_as_the_memory_limit(client, language, code):
    memory_mb = client.execute("")["limits"]["memory_mb"]
    for _ in range(2):  # The first run of Node has the next one prestarted.
        answer = client.post("/run_code", {"code": code, "language": language}).expect(200)
        assert answer["run_result"]["stdout"] == f"{memory_mb * 1024}\n"


def test_ruby_keeps_a_small_stack_since_it_may_fill_it_all(client):
    body = {"code": "print Process.getrlimit(:STACK)[0] >> 20", "language": "ruby"}
    assert client.post("/run_code", body).expect(200)["run_result"]["stdout"] == "8"


def test_warm_python_recurses_through_c_on_that_stack(client):
    code = """import sys
sys.setrecursionlimit(10**6)
class Depth:
    def __init__(self, left): self.depth = left and Depth(left - 1).depth + 1
print(Depth(100000).depth)"""
    body = {"code": code, "language": "python", "memory_limit_MB": 1024}
    assert client.post("/run_code", body).expect(200)["run_result"]["stdout"] == "100000\n"


def test_cpp_is_17_and_links_openssl(service):
    code = """
        #include <cstdio>
        #include <openssl/sha.h>
        #include <openssl/ssl.h>
        int main() {
            int requires = *SHA256((const unsigned char *)"", 0, nullptr);
            printf("%x %d", requires, TLS_method() != nullptr);
        }
    """
    assert run(service, code, "cpp").run_result.stdout == "e3 1"


def test_a_failure_keeps_its_own_code_and_output(service):
    response = run(service, "import sys; print('out'); sys.stderr.write('err'); sys.exit(3)")
    assert (response.status, outcome(response)) == ("Failed", "run failed")
    result = response.run_result
    assert (result.return_code, result.stdout, result.stderr) == (3, "out\n", "err")


def test_a_crash_names_its_signal(service):
    result = run(service, "import os; os.abort()").run_result
    assert result.return_code != 0
    assert "SIGABRT" in result.stderr


def test_a_compile_error_has_no_run(service):
    response = run(service, "int main() { return missing; }", "cpp")
    assert (response.status, outcome(response)) == ("Failed", "compile failed")
    assert "missing" in response.compile_result.stderr
    assert response.run_result is None


def test_a_timeout_may_be_fractional(service):
    response = run(service, "while True: pass", run_timeout=0.25)
    assert (response.status, outcome(response)) == ("Failed", "run timeout")
    assert (response.run_result.return_code, response.run_result.stdout) == (None, "")
    assert "after 250 ms. Raise run_timeout" in response.message


def test_a_blocked_run_fails_with_its_reason(service):
    response = run(service, "print('ran')" + HARMLESS_BUT_BLOCKED)
    assert (response.status, outcome(response)) == ("Failed", "run failed")
    assert response.run_result.stdout == ""
    assert response.run_result.stderr.startswith("The analysis blocked this code: ")


def test_a_denial_follows_the_traceback(service):
    result = run(service, "import socket; socket.gethostbyname('data.invalid')").run_result
    assert result.stderr.splitlines()[-1].startswith("Denied (network): data.invalid.")


def test_files_go_in_and_come_out_changed_or_not(service):
    binary = bytes(range(256)) * 2000
    files = {"in/kept.bin": encode(binary), "log.txt": encode(b"one\n"), "skipped": None}
    code = """
import os, shutil
assert not os.path.exists('skipped')
shutil.copy('in/kept.bin', 'copy.bin')
open('log.txt', 'a').write('two\\n')
open('empty', 'w'), open('unasked', 'w')
"""
    wanted = ["in/kept.bin", "./copy.bin", "log.txt", "empty", "missing", "skipped"]
    assert run(service, code, files=files, fetch_files=wanted).files == {
        "in/kept.bin": encode(binary),
        "./copy.bin": encode(binary),
        "log.txt": encode(b"one\ntwo\n"),
        "empty": "",
    }


def test_an_input_that_is_gone_is_not_fetched(service):
    names = ["deleted", "renamed", "now_a_directory", "now_a_link", "in/removed", "kept"]
    code = """
import os, shutil
os.rename('renamed', 'new_name')
for name in 'deleted', 'now_a_directory', 'now_a_link': os.remove(name)
os.mkdir('now_a_directory'), os.symlink('nowhere', 'now_a_link'), shutil.rmtree('in')
"""
    files = {name: encode(name.encode()) for name in names}
    response = run(service, code, files=files, fetch_files=[*names, "new_name"])
    assert response.files == {"kept": files["kept"], "new_name": files["renamed"]}


def test_an_input_that_grew_too_large_is_not_fetched_as_it_was(service):
    code = "import os; os.truncate('data', 1 << 40)"
    response = run(service, code, files={"data": encode(b"old")}, fetch_files=["data"])
    assert response.files == {}
    assert "files are left out" in response.message


@pytest.mark.parametrize(("code", "language"), [("1 / 0", "python"), ("int main() {", "cpp")])
def test_an_input_is_fetched_after_a_failure(service, code, language):
    files = {"data": encode(b"sent")}
    assert run(service, code, language, files=files, fetch_files=["data"]).files == files


def test_the_stored_request_runs_again_on_the_native_api(service):
    code = "print(input(), [open(name, 'rb').read() for name in ('text', 'in/binary', 'empty')])"
    files = {"text": encode("é".encode()), "./in/binary": encode(b"\0\xff"), "empty": ""}
    response = run(service, code, files=files, stdin="again", run_timeout=7)
    assert response.run_result.stdout == "again [b'\\xc3\\xa9', b'\\x00\\xff', b'']\n"
    digest = hashlib.sha256(code.encode()).hexdigest()
    [job] = service.client.items("/jobs", sha256=digest)
    request = service.client.get(f"/jobs/{job['id']}/request").expect(200)
    again = service.client.post("/execute", request).expect(200)
    assert (again["stdout"], again["limits"]) == (response.run_result.stdout, job["limits"])


def test_pytest_runs_if_it_is_installed(service):
    passing, failing = "def test_sum(): assert 1 + 1 == 2", "def test_sum(): assert 1 + 1 == 3"
    if service.client.execute("import pytest")["status"] != "succeeded":
        with pytest.raises(Exception, match=r"422.*pytest is not installed"):
            run(service, passing, "pytest")
        return
    assert "1 passed" in run(service, passing, "pytest").run_result.stdout
    assert outcome(run(service, failing, "pytest")) == "run failed"
    assert outcome(run(service, "import absent_module", "pytest")) == "run failed"


def test_pytest_files_are_analysed(service):
    response = run(service, "def test_nothing(): pass" + HARMLESS_BUT_BLOCKED, "pytest")
    assert "blocked" in response.message


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"language": "lean"}, "cpp, java, go, rust, R, ruby or php"),
        ({"code": None}, "code"),
        ({"run_timeout": 0}, "run_timeout"),
        ({"memory_limit_MB": "lots"}, "memory_limit_MB"),
        ({"files": {"../outside": ""}}, "inside /workspace"),
        ({"files": {"data": "not base64!"}}, "base64"),
        ({"files": []}, "files"),
        ({"fetch_files": ["/tmp/out"]}, "fetch_files[0]"),
        ({"fetch_files": [7]}, "fetch_files[0]"),
    ],
)
def test_what_cannot_be_served_is_refused(client, fields, words):
    answer = client.post("/run_code", {"code": "", "language": "python"} | fields)
    assert words in answer.expect(422)["detail"]


def test_other_routes(service):
    assert service.client.get("/v1/ping").expect(200) == "pong"
    with pytest.raises(Exception, match=r"501.*/run_code alone"):
        fusion.run_jupyter(fusion.RunJupyterRequest(cells=["1"]), service.url, max_attempts=1)


def test_the_key_goes_in_the_url(strict):
    request = fusion.RunCodeRequest(code="echo hi", language="bash")
    with pytest.raises(Exception, match="401"):
        fusion.run_code(request, strict.url, max_attempts=1)
    response = asyncio.run(fusion.run_code_async(request, endpoint_of(strict), max_attempts=1))
    assert response.run_result.stdout == "hi\n"


def test_verls_limits_are_clamped_to_the_ceilings(strict):
    body = {"code": "b'x' * 300_000_000", "language": "python", "stdin": None, "files": {}}
    body |= {"run_timeout": 1e300, "compile_timeout": 10, "memory_limit_MB": 1024}
    answer = strict.client.post("/run_code", body).expect(200)
    assert (answer["status"], answer["run_result"]["return_code"]) == ("Failed", 137)
    assert "128 MB" in answer["run_result"]["stderr"]
    job = strict.client.items("/jobs", **{"metadata.protocol": "sandbox-fusion"})[0]
    assert job["limits"]["timeout_ms"] == 100000
    assert strict.client.get(f"/jobs/{job['id']}/request").json["line_buffered"] is False


def test_truncated_output_is_a_failure(service, strict):
    assert run(service, "print('x' * 3_000_000)").run_result.stdout == "x" * 3_000_000 + "\n"
    response = run(strict, "print('x' * 5000)")
    assert (response.status, outcome(response)) == ("Failed", "run failed")
    assert "more than 2000 bytes" in response.run_result.stderr


def test_a_full_queue_is_504(strict):
    with full_queue(strict.client), pytest.raises(Exception, match="504"):
        run(strict, "print(1)")


def test_humaneval_at_32_in_parallel(service):
    with gzip.open(shared_path("data/HumanEval.jsonl.gz")) as lines:
        tasks = [json.loads(line) for line in lines]

    def grade(task):
        solution = task["prompt"] + task["canonical_solution"]
        return run(service, f"{solution}\n{task['test']}\ncheck({task['entry_point']})").status

    with ThreadPoolExecutor(32) as pool:
        assert list(pool.map(grade, tasks)) == ["Success"] * 164
