"""Judge0's API, on the wire and through its own client."""

import base64
import json
import re
import stat
import uuid
import zipfile

import pytest
from support.client import wait_for
from support.compat import BLOCKED_COMMAND, HARMLESS_BUT_BLOCKED, full_queue
from support.hosts import NO_PROXY, TcpHost, WebHost, flags_for
from support.jobs import COLD, cancel, start_sleeper
from support.judge0 import (
    BASH,
    MULTI_FILE,
    PYTHON,
    C,
    encoded,
    finished,
    post,
    run,
    run_cut_off,
    unzipped,
    zipped,
)
from support.sessions import run_example
from support.shared import ROOT

DEFAULT_FIELDS = {"token", "status", "stdout", "stderr", "compile_output", "message", "time"}
DEFAULT_FIELDS |= {"memory"}
WAIT = {"wait": "true"}
BASE64 = {"base64_encoded": "true"}
KEY = "the key of a site that used Judge0"


def verdict(submission):
    return submission["status"]["id"], submission["message"]


# Submissions


def test_a_submission_shows_every_field(client):
    source = "import sys; print(input(), sys.argv[1:])"
    sent = {"stdin": "hi", "command_line_arguments": """a 'b c' "d\\"e" f\\ g '' $x; *"""}
    sent |= {"expected_output": """hi ['a', 'b c', 'd"e', 'f g', '', 'x', '*']\0 \r\n"""}
    numbers = {"cpu_time_limit": "2.5", "memory_limit": 100000.0, "wall_time_limit": None}
    shown = run(client, source, "71", **sent, **numbers, unknown_field=1)

    assert uuid.UUID(shown.pop("token")).version == 4
    for name in ("created_at", "finished_at"):
        assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", shown.pop(name))
    for name in ("time", "wall_time"):
        assert re.fullmatch(r"\d+\.\d{3}", shown.pop(name))
    assert 0 <= shown.pop("memory") < 100000
    assert re.fullmatch(r"Python \(3\.\d+\.\S+\)", shown.pop("language")["name"])
    nulls = ("stderr", "compile_output", "message", "exit_signal", "compiler_options")
    switches = ("redirect_stderr_to_stdout", "enable_network")
    switches += tuple(f"enable_per_process_and_thread_{each}_limit" for each in ("time", "memory"))
    assert shown == {
        **sent,
        **dict.fromkeys((*nulls, "additional_files", "callback_url")),
        **dict.fromkeys(switches, False),
        "source_code": source,
        "stdout": sent["expected_output"][:-4] + "\n",
        "status": {"id": 3, "description": "Accepted"},
        "status_id": 3,
        "language_id": 71,
        "exit_code": 0,
        "cpu_time_limit": "2.5",
        "cpu_extra_time": "1.0",
        "wall_time_limit": "10.0",
        "memory_limit": 100000,
        "stack_limit": 64000,
        "max_processes_and_or_threads": 60,
        "max_file_size": 1024,
        "number_of_runs": 1,
    }


@pytest.mark.parametrize(
    ("source", "fields", "expected"),
    [
        ("echo 42", {"expected_output": 42}, (3, None)),
        ("true", {"expected_output": ""}, (3, None)),
        ("echo 1", {"expected_output": ""}, (4, None)),
        ("echo 1 >&2", {"expected_output": "1", "redirect_stderr_to_stdout": "True"}, (3, None)),
        ("echo ' 1'", {"expected_output": "1"}, (4, None)),
        ("echo 1; exit 3", {"expected_output": "1"}, (11, "Exited with error status 3")),
        ("while :; do :; done", {"cpu_time_limit": 0.1}, (5, "Time limit exceeded")),
        ("sleep 60", {"wall_time_limit": 0.1}, (5, "Time limit exceeded (wall clock)")),
        ("kill -SEGV $$", {}, (7, "Caught fatal signal 11")),
        ("seq 1000", {"max_file_size": 1}, (8, "Caught fatal signal 25")),
        ("kill -FPE $$", {}, (9, "Caught fatal signal 8")),
        ("kill -ABRT $$", {}, (10, "Caught fatal signal 6")),
        ("kill -USR1 $$", {}, (12, "Caught fatal signal 10")),
    ],
)
def test_statuses(client, source, fields, expected):
    assert verdict(run(client, source, BASH, **fields)) == expected


def test_running_out_of_memory_is_explained(client):
    source = "import time; data = b'x' * (150 << 20); time.sleep(9)"
    shown = run(client, source, memory_limit=32000)
    assert verdict(shown) == (11, "Exited with error status 137")
    assert "memory_limit" in shown["stderr"] and "limits." not in shown["stderr"]


def test_the_stack_is_as_large_as_stack_limit_says(client):
    source = "import resource; print(resource.getrlimit(resource.RLIMIT_STACK)[0] >> 20)"
    assert run(client, source)["stdout"] == "63\n"
    assert run(client, "ulimit -s", BASH, stack_limit=4096)["stdout"] == "4096\n"
    # The stack ends before the memory does, so endless recursion is a segmentation fault.
    endless = "int f(volatile char *p) { volatile char a[999]; return f(a) + *p; }"
    assert run(client, endless + 'int main() { return f(""); }', C)["status_id"] == 7


def test_blocked_code_is_an_internal_error_with_the_reason(client):
    shown = run(client, HARMLESS_BUT_BLOCKED)
    assert shown["status_id"] == 13 and "blocked" in shown["message"]
    assert (shown["time"], shown["exit_code"]) == (None, None)


def test_the_compiler_has_its_own_output(client):
    source = '#warning look here\n#include <stdio.h>\nint main() { printf("%s", WORD); }'
    for _ in ("compiled", "reused"):
        shown = run(client, source, C, compiler_options="""-DWORD='"a b"'""")
        assert (shown["stdout"], shown["stderr"]) == ("a b", None)
        assert "look here" in shown["compile_output"]
    shown = run(client, source, C)
    assert verdict(shown) == (6, None) and "WORD" in shown["compile_output"]
    assert [shown[name] for name in ("stderr", "time", "memory", "exit_code")] == [None] * 4


@pytest.mark.parametrize(
    ("language", "source"),
    [
        (PYTHON, "import os; os.write(1, b'a'); os.write(2, b'b'); os.write(1, b'c')"),
        (63, "process.stdout.write('a'); process.stderr.write('b'); process.stdout.write('c')"),
    ],
)
def test_stderr_can_join_stdout(client, language, source):
    shown = run(client, source, language, redirect_stderr_to_stdout=True, memory_limit=256 << 10)
    assert (shown["stdout"], shown["stderr"]) == ("abc", None)


def test_bytes_that_are_not_text(client):
    data = encoded(bytes(range(256)) * 2)
    wrapped = base64.encodebytes(base64.b64decode(data)).decode()
    fields = {"stdin": wrapped, "expected_output": data}
    token = post(client, encoded("tee /dev/stderr"), BASH, BASE64, **fields).expect(201)["token"]
    shown = finished(client, token, fields="*", **BASE64)
    assert [shown[name] for name in ("stdin", "stdout", "stderr")] == [data] * 3
    assert shown["status_id"] == 3
    assert "base64_encoded=true" in client.get(f"/judge0/submissions/{token}").expect(400)["error"]
    assert client.get(f"/judge0/submissions/{token}?fields=status_id").json == {"status_id": 3}
    assert post(client, r"printf '\xff'", BASH, WAIT).expect(201).keys() == {"token", "error"}


def test_a_batch_runs_its_valid_submissions(client):
    echo = {"language_id": BASH, "source_code": "cat", "expected_output": "1"}
    sent = [echo | {"stdin": "1"}, {"language_id": 9999}, echo | {"stdin": "2"}]
    first, faults, last = client.post("/judge0/submissions/batch", {"submissions": sent}).expect(
        201
    )
    assert faults == {
        "language_id": ["language with id 9999 doesn't exist"],
        "source_code": ["can't be blank"],
    }
    assert finished(client, first["token"]).keys() == DEFAULT_FIELDS
    finished(client, last["token"].upper())
    tokens = ",".join([last["token"], str(uuid.uuid4()), "x", first["token"]])
    shown = client.get(f"/judge0/submissions/batch?tokens={tokens}&fields=stdin,status_id")
    assert shown.expect(200)["submissions"] == [
        {"stdin": "2", "status_id": 4},
        None,
        None,
        {"stdin": "1", "status_id": 3},
    ]
    for submissions, status in (([], 400), ([echo] * 21, 400), ([{}, 7], 422)):
        client.post("/judge0/submissions/batch", {"submissions": submissions}).expect(status)
    client.get("/judge0/submissions/batch").expect(400)


LINK = zipfile.ZipInfo("link")
LINK.external_attr = (stat.S_IFLNK | 0o777) << 16


def with_stated_size(size):
    """A zip of 100,000 bytes that says otherwise."""
    archive = base64.b64decode(zipped({"a": bytes(100000)}))
    return encoded(archive.replace((100000).to_bytes(4, "little"), size.to_bytes(4, "little")))


REFUSALS = [
    ("language_id", 70, "doesn't exist"),
    ("language_id", 33, "doesn't exist"),
    ("language_id", "python", "not a number"),
    ("source_code", " \n", "blank"),
    ("stdin", ["1"], "a string"),
    ("cpu_time_limit", 1e9, "less than or equal to 600"),
    ("wall_time_limit", 0, "greater"),
    ("memory_limit", "lots", "not a number"),
    ("number_of_runs", 2, "less than or equal to 1"),
    ("enable_per_process_and_thread_time_limit", True, "cannot be enabled"),
    ("redirect_stderr_to_stdout", "maybe", "true or false"),
    ("enable_network", True, "--allow-host"),
    ("callback_url", "http://hooks.test/", "--allow-callback"),
    ("compiler_options", "-O2", "compiled languages"),
    ("command_line_arguments", "x" * 513, "too long"),
    ("command_line_arguments", "it's", "quote"),
    ("additional_files", "?", "base64"),
    ("additional_files", encoded("text"), "a zip"),
    ("additional_files", zipped({"../a": ""}), "inside /workspace"),
    ("additional_files", zipped({"..\\a": ""}), "inside /workspace"),
    ("additional_files", zipped({"/tmp/a": ""}), "inside /workspace"),
    ("additional_files", zipped({LINK: "a"}), "link"),
    ("additional_files", zipped({"a": "", "a/b": ""}), "under a file"),
    ("additional_files", with_stated_size(11 << 20), "larger than 10240 KB"),
    ("additional_files", with_stated_size(10), "cannot read"),
]


def test_a_refusal_names_the_field(client):
    for field, value, words in REFUSALS:
        body = {"source_code": "1", "language_id": PYTHON, field: value}
        faults = client.post("/judge0/submissions", body).expect(422)
        assert faults.keys() == {field} and words in faults[field][0], (field, faults)


def test_other_refusals(client):
    assert "nope" in post(client, "1", params=WAIT | {"fields": "time,nope"}).expect(400)["error"]
    assert client.post("/judge0/submissions", body=b"{").expect(400)["error"]
    client.get(f"/judge0/submissions/{uuid.uuid4()}").expect(404)
    client.get("/judge0/submissions").expect(403)
    client.delete(f"/judge0/submissions/{uuid.uuid4()}").expect(403)
    digits = client.execute("1")["id"][-32:]  # A native job is no submission.
    token = uuid.UUID(f"{digits[:12]}4{digits[12:15]}8{digits[15:30]}")
    client.get(f"/judge0/submissions/{token}").expect(404)


# Files


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_files_are_beside_the_source_and_never_replace_it(client, compression):
    kept = {"data/é.bin": b"\xff\0", "empty": b"", "main.py": b"def f(): return 'theirs'"}
    files = zipped(kept | {"data/": "", "script.py": "print('replaced')"}, compression)
    source = "import main; print(main.f(), open('data/é.bin', 'rb').read(), __name__)"
    shown = run(client, source, additional_files=files)
    assert shown["stdout"] == "theirs b'\\xff\\x00' __main__\n", shown["stderr"]
    assert unzipped(shown["additional_files"]) == kept


@pytest.mark.parametrize(
    ("language", "files", "source"),
    [
        (63, {"main.js": "exports.x = 42"}, "console.log(require('./main.js').x)"),
        (
            74,
            {"main.ts": "export const x: number = 42"},
            "import {x} from './main'; console.log(x)",
        ),
        (BASH, {"main.sh": "echo 42"}, "bash main.sh"),
    ],
)
def test_a_zip_may_have_a_main_file_of_its_own(client, language, files, source):
    shown = run(client, source, language, additional_files=zipped(files))
    assert shown["stdout"] == "42\n", shown


def test_a_file_stays_executable(client):
    tool = zipfile.ZipInfo("tool")
    tool.external_attr = (stat.S_IFREG | 0o4750) << 16
    files = zipped({tool: "echo ran", "data": ""})
    for _ in ("as sent", "as read back"):
        shown = run(client, "./tool; stat -c %a tool data", BASH, additional_files=files)
        assert shown["stdout"] == "ran\n755\n644\n"
        files = shown["additional_files"]


def test_a_multi_file_program(client):
    files = {
        "compile": b"echo building\r\ngcc -o program src/a.c\r\n",
        "run": b'./program; bash main.sh "$@"',
        "main.sh": b'echo " $1 $(cat)"',
        "src/a.c": b'#include <stdio.h>\nint main() { printf("built"); }',
    }
    # The compiler would not fit in this memory.
    fields = {"stdin": "in", "command_line_arguments": "arg", "memory_limit": 16000}
    shown = run(client, "", MULTI_FILE, additional_files=zipped(files), **fields)
    assert (shown["stdout"], shown["compile_output"]) == ("built arg in\n", "building\n")
    assert (shown["source_code"], unzipped(shown["additional_files"])) == (None, files)

    failing = zipped({"compile.sh": "echo no >&2; exit 1", "run.sh": "echo ran"})
    shown = run(client, None, MULTI_FILE, additional_files=failing)
    assert (shown["status_id"], shown["compile_output"], shown["stdout"]) == (6, "no\n", None)
    for fields in ({}, {"additional_files": zipped({"folder/run": ""})}):
        assert post(client, None, MULTI_FILE, **fields).expect(422).keys() == {"additional_files"}


@pytest.mark.parametrize("name", ["run", "compile", "helper.sh"])
def test_the_analysis_reads_a_multi_file_program(client, name):
    files = zipped({"run": "bash helper.sh", "helper.sh": "", name: BLOCKED_COMMAND})
    assert run(client, None, MULTI_FILE, additional_files=files)["status_id"] == 13


# Languages

DOUBLERS = {
    71: "import numpy; print(numpy.int64(input()) * 2)",
    63: "console.log(require('fs').readFileSync(0, 'utf8') * 2)",
    74: "const n: number = +require('fs').readFileSync(0, 'utf8'); console.log(n * 2)",
    54: "#include <cstdio>\n"
    'int requires; int main() { scanf("%d", &requires); printf("%d", requires * 2); }',
    62: "public class Main { public static void main(String[] a) {"
    " int[] big = new int[5000000]; big[1] = new java.util.Scanner(System.in).nextInt();"
    " System.out.println(java.util.Arrays.stream(big).parallel().sum() * 2); } }",
    60: 'package main\nimport "fmt"\nfunc main() { var n int; fmt.Scan(&n); fmt.Println(n * 2) }',
    73: "fn main() { let mut s = String::new(); std::io::stdin().read_line(&mut s).unwrap();"
    ' println!("{}", s.trim().parse::<i32>().unwrap() * 2); }',
    72: "puts gets.to_i * 2",
    68: "<?php echo (int) fgets(STDIN) * 2;",
    80: "cat(scan(file('stdin'), quiet = TRUE) * 2)",
}


@pytest.mark.parametrize("language", DOUBLERS)
def test_an_ordinary_program_runs_within_the_default_limits(client, language):
    if client.get(f"/judge0/languages/{language}").status == 404:
        pytest.skip("the language is not installed")
    shown = run(client, DOUBLERS[language], language, stdin="21\n", expected_output="42")
    assert shown["status_id"] == 3, shown


def test_the_service_describes_itself(client):
    languages = client.get("/judge0/languages/").expect(200)
    names = {each["id"]: each["name"] for each in languages}
    assert list(names.values()) == sorted(names.values(), key=str.lower)
    assert names[50].startswith("C (GCC ") and names[63].startswith("JavaScript (Node.js ")
    assert names[89] == "Multi-file program" and not names.keys() & {33, 70}
    everything = client.get("/judge0/languages/all").expect(200)
    assert everything == [each | {"is_archived": False} for each in languages]
    python = client.get("/judge0/extra/languages/33").expect(200)
    assert python["compile_cmd"] is None and python["run_cmd"].endswith(python["source_file"])
    assert [each["id"] for each in client.get("/judge0/statuses").json] == list(range(1, 15))
    assert client.get("/judge0/version").text == "1.14.0"
    assert client.get("/judge0/extra/about").json["version"] == "1.14.0-extra"
    info = client.get("/judge0/config_info").expect(200)
    assert (info["enable_callbacks"], info["allow_enable_network"]) == (False, False)
    assert (info["memory_limit"], info["max_memory_limit"]) == (128000, 4096 * 1024)


def test_the_example_with_curl(service, tmp_path):
    run_example("docs/judge0.md", "## With HTTP", service, tmp_path)


# A service with keys, hosts and low ceilings


@pytest.fixture(scope="module")
def host():
    with WebHost("site.test") as made:
        made.routes["fail"] = lambda handler, _: handler.reply(b"", 500)
        made.routes["ok"] = lambda handler, _: handler.reply(b"hello")
        yield made


@pytest.fixture(scope="module")
def mute_host():
    with TcpHost("mute.test", lambda connection: None) as made:
        yield made


@pytest.fixture(scope="module")
def site(start_module_service, host, mute_host):
    flags = [*COLD, *flags_for(host, mute_host), "--workers", "1", "--queue", "1"]
    flags += ["--max-limit", "cpu_ms=3000", "--allow-callback", host.pattern]
    flags += ["--allow-callback", mute_host.pattern]
    service = start_module_service(*flags, env=NO_PROXY | {"CORDON_API_KEY": KEY}, start=False)
    languages = service.directory / "languages"
    languages.mkdir()
    awk = {"name": "awk", "file": "main.awk", "run": ["awk", "-f", "main.awk"]}
    (languages / "awk.json").write_text(json.dumps(awk | {"protocols": {"judge0": "200"}}))
    service.flags += ["--languages", languages]
    return service.start()


def test_keys_come_in_any_form_and_see_only_their_own(site):
    own, other = site.create_key("own"), site.create_key("other")
    anonymous = site.client.with_key(None)
    for form in ("X-Auth-Token", "X-RapidAPI-Key", "X-API-Key"):
        assert anonymous.post("/judge0/authenticate", headers={form: own}).expect(200) == b""
        assert anonymous.get("/judge0/about", headers={form: "wrong"}).expect(401) == b""
    token = post(anonymous, "true", BASH, WAIT | {"X-Auth-Token": own}).expect(201)["token"]
    path = f"/judge0/submissions/{token}"
    assert [anonymous.with_key(key).get(path).status for key in (own, other, None)] == [
        200,
        404,
        401,
    ]
    guess = path[:-1] + ("0" if path[-1] != "0" else "1")
    anonymous.with_key(own).get(guess).expect(404)


def test_the_operators_settings_apply(site, host):
    info = site.client.get("/judge0/config_info").expect(200)
    assert (info["cpu_time_limit"], info["max_cpu_time_limit"]) == (3, 3)
    assert info["enable_callbacks"] and info["allow_enable_network"]
    shown = run(site.client, "BEGIN { print 42 }", 200)
    assert (shown["stdout"], shown["cpu_time_limit"]) == ("42\n", "3.0")
    fetch = f"curl -sS {host.url}/ok"
    assert run(site.client, fetch, BASH, enable_network=True)["stdout"] == "hello"
    assert "Denied (network)" in run(site.client, fetch, BASH)["stderr"]


def test_a_full_queue(site):
    with full_queue(site.client):
        assert post(site.client, "1").expect(503) == {"error": "queue is full"}
        [queue] = site.client.get("/judge0/workers").expect(200)
    assert [queue[name] for name in ("size", "working", "available", "idle")] == [1, 1, 1, 0]


def callback_of(client):
    [job] = client.get("/jobs?limit=1").json["items"]
    return client.get(f"/jobs/{job['id']}/callback").expect(200)


def test_a_callback_ends_at_any_answer_and_is_tried_again_without_one(site, host, mute_host):
    run(site.client, "true", BASH, callback_url=f"{host.url}/fail")
    wait_for(lambda: callback_of(site.client)["status"] == "delivered")
    assert callback_of(site.client)["attempts"] == 1
    run(site.client, "true", BASH, callback_url=f"http://{mute_host.pattern}/")
    wait_for(lambda: callback_of(site.client)["attempts"] > 1)


def test_tokens_and_queued_submissions_outlast_a_crash(site, host):
    client = site.client
    ended = run(client, "echo earlier", BASH)
    start_sleeper(client)
    sent = {"language_id": MULTI_FILE, "callback_url": f"{host.url}/ok/crash"}
    sent |= {"additional_files": zipped({"compile": "echo c", "run": r"printf '\xff' >&2"})}
    sent |= {"redirect_stderr_to_stdout": True, "expected_output": encoded(b"\xff")}
    [queued] = client.post("/judge0/submissions/batch", {"submissions": [sent]}, params=BASE64).json
    waiting = client.get(f"/judge0/submissions/{queued['token']}").expect(200)
    assert waiting == dict.fromkeys(DEFAULT_FIELDS) | queued | {
        "status": {"id": 1, "description": "In Queue"}
    }
    site.kill()
    site.start()
    assert finished(client, ended["token"], fields="*") == ended
    shown = finished(client, queued["token"], **BASE64)
    assert (shown["stdout"], shown["compile_output"]) == (encoded(b"\xff"), encoded("c\n"))
    assert shown["status"]["id"] == 3
    [callback] = wait_for(lambda: [each for each in host.requests if each.path == "/ok/crash"])
    assert (callback.method, json.loads(callback.body)) == ("PUT", shown)


def test_a_running_submission_is_processing_until_it_is_cancelled(site):
    token = post(site.client, "sleep 600", BASH, wall_time_limit=600).expect(201)["token"]
    wait_for(lambda: site.client.get(f"/judge0/submissions/{token}").json["status"]["id"] == 2)
    [job] = site.client.items("/jobs", status="running", **{"metadata.protocol": "judge0"})
    cancel(site.client, job["id"])
    status, message = verdict(finished(site.client, token))
    assert status == 13 and "cancelled" in message


# The official client

MORE_USES = """
python3 - <<'EOF'
import judge0
from judge0 import File, Filesystem, Status

assert open("/proc/net/route").read().count("\\n") <= 1, "this namespace has a route"

cases = [(str(n), str(n * n + (n == 7))) for n in range(21)]
source = "read n; echo $((n * n))"
results = judge0.run(source_code=source, language=judge0.BASH, test_cases=cases)
assert [n for n, each in enumerate(results) if each.status != Status.ACCEPTED] == [7]
assert results[3].stdout == "9\\n" and results[3].finished_at >= results[3].created_at

files = Filesystem(content=[File(name="a.txt", content="żółw")])
result = judge0.run(source_code="print(open('a.txt').read())", additional_files=files)
assert result.stdout == "żółw\\n", result

scripts = Filesystem(content=[File(name="run", content="echo multi")])
result = judge0.run(source_code="", language=judge0.MULTI_FILE, additional_files=scripts)
assert result.stdout == "multi\\n", result

client = judge0.Client("http://localhost:8787/judge0", {"X-Auth-Token": "any"})
result = judge0.async_run(client=client, source_code="not C", language=judge0.C)
judge0.wait(client=client, submissions=result)
assert result.status == Status.COMPILATION_ERROR and "error" in result.compile_output
assert client.get_language(71).name.startswith("Python (3")
assert len(client.get_statuses()) == 14

try:
    judge0.run(source_code="print 1", language=judge0.PYTHON2)
except judge0.errors.ClientResolutionError:
    print("Python 2 went nowhere")
EOF
"""


# The client gives each request 5 seconds, which a busy host can miss.
PATIENCE = """
import functools, httpx
httpx.Client.__init__ = functools.partialmethod(httpx.Client.__init__, timeout=120)
"""


def test_the_official_client_with_the_set_up_of_the_docs(service, tmp_path):
    text = (ROOT / "docs/judge0.md").read_text().split("## With the Python client")[1]
    script, printed = re.search(r"```sh\n(.*?)```.*?```text\n(.*?)```", text, re.DOTALL).groups()
    (tmp_path / "sitecustomize.py").write_text(PATIENCE)
    variables = {"CORDON_KEY": "any", "PYTHONPATH": str(tmp_path)}
    result = run_cut_off(script + MORE_USES, service, tmp_path, **variables)
    assert result == printed + "Python 2 went nowhere\n"
