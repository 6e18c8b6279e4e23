"""Expected output. tests/unit/exec/test_comparison.c holds the comparison to a model."""

import base64
import shutil

import pytest
from support.compat import HARMLESS_BUT_BLOCKED
from support.jobs import COLD, SLEEPER, cancel, new_tag, query, run_batch, statuses, tagged
from support.sessions import run_example
from support.shared import shared_path

ECHO = {"language": "bash", "code": "cat"}


def mismatch(line, expected, got):
    return {"line": line, "expected": expected, "got": got}


def encoded(data):
    return base64.b64encode(data).decode()


TOKENS, EXACT = {"compare": "tokens"}, {"compare": "exact"}
CASES = [
    ("a \nb\n\n", "a\nb", {}, None),
    ("a\nb\n", "\ufeffa\r\nb\r\n\r\n", {}, None),
    ("", "", {}, None),
    ("\n \n", "", {}, None),
    ("x\n", "", {}, mismatch(1, "", "x")),
    ("a\n", "a\nb\n", {}, mismatch(2, "b", "")),
    ("a\n b\n", "a\nb\n", {}, mismatch(2, "b", " b")),
    ("a\n\nb\n", "a\nb\n", {}, mismatch(2, "b", "")),
    ("a\0\n", "a", {}, mismatch(1, "a", "a\0")),
    ("a\0\n", "a", {"compare": "judge0"}, None),
    (" 1\n2\t3", "\ufeff1 2 3\r\n", TOKENS, None),
    ("1\n2.0", "1 2", TOKENS, mismatch(2, "2", "2.0")),
    ("1\n2.0", "1 2", TOKENS | {"tolerance": 0}, None),
    ("x 0.3333 nan", "x 0.33333333 nan", TOKENS | {"tolerance": 1e-4}, None),
    ("nan", "0.5", TOKENS | {"tolerance": 1e-4}, mismatch(1, "0.5", "nan")),
    ("a\n", "a\n", EXACT, None),
    ("a\n", "a", EXACT, mismatch(1, "a", "a\n")),
    ("a\nc\n", "a\nb\n", EXACT, mismatch(2, "b", "c")),
]


def test_the_ways_to_compare(client):
    jobs = [{"stdin": out, "expected_output": wanted, **how} for out, wanted, how, _ in CASES]
    answer = client.post("/batch", {"defaults": ECHO, "jobs": [*jobs, {}]}).expect(200)
    expected = [(not difference, difference) for *_, difference in CASES] + [(None, None)]
    assert [(job["passed"], job["mismatch"]) for job in answer["items"]] == expected
    assert set(statuses(answer["items"])) == {"succeeded"}
    assert answer["graded"] == len(CASES)
    assert answer["passed"] == sum(not difference for *_, difference in CASES)


@pytest.mark.parametrize(("expected", "cause"), [("a\r\n", "CRLF"), ("\ufeffa\n", "BOM")])
def test_an_exact_comparison_names_invisible_bytes(client, expected, cause):
    job = client.execute("print('a')", expected_output=expected, **EXACT)
    [warning] = [each for each in job["warnings"] if each["code"] == "exact_comparison"]
    assert job["passed"] is False and cause in warning["message"]


def test_bytes_are_compared_and_not_their_repaired_text(client):
    defaults = ECHO | {"stdin": encoded(b"\xff\n"), "stdin_encoding": "base64"}
    defaults |= {"expected_output": encoded(b"\xff"), "expected_output_encoding": "base64"}
    others = [{"expected_output": encoded(wrong)} for wrong in (b"\xfe", "\ufffd".encode())]
    jobs = run_batch(client, [{}, *others], defaults=defaults)
    assert [job["passed"] for job in jobs] == [True, False, False]


def test_output_past_the_limit_is_compared(client):
    lines = [str(number) for number in range(1, 300001)]
    wrong = [*lines[:150000], "x", *lines[150001:]]
    defaults = {"language": "bash", "code": "seq 300000", "limits": {"output_bytes": 100}}
    jobs = [{"expected_output": "\n".join(each)} for each in (lines, wrong)]
    right, failed = run_batch(client, jobs, defaults=defaults)
    assert right["passed"] and right["stdout_truncated"]
    assert failed["mismatch"] == mismatch(150001, "x", "150001")


def test_only_a_job_that_succeeds_passes(client):
    jobs = [
        {"code": "print(1); exit(3)"},
        {"code": "print(1, flush=True)\nwhile True: pass", "limits": {"cpu_ms": 200}},
        {"code": "not C", "language": "c", "expected_output": ""},
        {"code": HARMLESS_BUT_BLOCKED, "expected_output": ""},
    ]
    ended = run_batch(client, jobs, defaults={"expected_output": "1"})
    assert statuses(ended) == ["failed", "timeout", "compile_error", "blocked"]
    assert [job["passed"] for job in ended] == [False] * 4


def test_the_answer_is_nowhere_in_the_sandbox(client):
    code = r"""
import glob, os, re, sys
files = [path for path in glob.glob("/workspace/*") + glob.glob("/tmp/*") if os.path.isfile(path)]
seen = [sys.stdin.read(), *sys.argv, *os.environ.values(), *(open(path).read() for path in files)]
print(*sorted(set(re.findall(r"decoy-\w{6}", " ".join(seen)))))
"""
    decoys = {"stdin": "decoy-stdin1", "env": {"A": "decoy-envir1"}, "args": ["decoy-args01"]}
    job = client.execute(code, expected_output="decoy-answer", **decoys)
    assert job["stdout"] == "decoy-args01 decoy-envir1 decoy-stdin1\n", job["stderr"]
    assert job["passed"] is False


def test_stop_on_failure_stops_at_a_wrong_answer_and_lists_filter(client):
    tag = new_tag()
    defaults = ECHO | {"stdin": "1", "metadata": tag}
    cases = [{}, *({"expected_output": answer} for answer in "121")]
    jobs = run_batch(client, cases, defaults=defaults, stop_on_failure=True)
    assert statuses(jobs) == ["succeeded"] * 3 + ["cancelled"]
    assert [job["passed"] for job in jobs] == [None, True, False, False]
    assert [job["id"] for job in tagged(client, tag, passed="true")] == [jobs[1]["id"]]
    listed = tagged(client, tag, passed="false")
    assert [job["mismatch"] for job in listed] == [None, mismatch(1, "2", "1")]
    assert client.get("/jobs?passed=maybe").expect(400)["field"] == "passed"


def test_passed_is_null_until_the_end_and_comes_with_the_last_event(client):
    job_id = client.submit(**SLEEPER, expected_output="asleep")["id"]
    assert client.wait_for_status(job_id, "running")["passed"] is None
    assert cancel(client, job_id)["passed"] is False
    *_, done = client.events(client.submit("print(1)", expected_output="1")["id"])
    assert done.data["passed"] is True


def test_each_call_of_a_session_is_graded_by_itself(client):
    path = f"/sessions/{client.post('/sessions', {}).expect(201)['id']}"
    calls = [
        {"code": "x = 6; print(x)", "expected_output": "6"},
        {"code": "print(x * 7)", "expected_output": "41"},
        {"code": "echo hi", "language": "bash", "expected_output": "hi"},
        {"code": "console.log(1)", "language": "javascript", "expected_output": "1"},
        {"code": "print(x)"},
    ]
    passes = [client.post(f"{path}/execute", call).expect(200)["passed"] for call in calls]
    client.delete(path)
    assert passes == [True, False, True, True, None]


def test_a_raw_program_takes_the_fields_in_its_query(client):
    params = {"language": "python", "expected_output": "0.33", "tolerance": "1e-2"} | TOKENS
    assert client.post("/execute", body=b"print(1 / 3)\n", params=params).expect(200)["passed"]


@pytest.mark.parametrize(
    ("fields", "field", "words"),
    [
        ({"tolerance": 0.1}, "tolerance", '"tokens"'),
        (TOKENS | {"tolerance": -1}, "tolerance", "from 0 up"),
        (TOKENS | {"tolerance": "0.1"}, "tolerance", "a number"),
        ({"compare": "words"}, "compare", "lines, tokens, exact"),
        ({"expected_output": 42}, "expected_output", "a string"),
        ({"expected": "42"}, "expected", "expected_output"),
    ],
)
def test_refusals(client, fields, field, words):
    problem = client.post("/execute", {"code": "", **fields}).expect(400)
    assert problem["field"] == field and words in problem["detail"]


def test_grading_outlasts_a_crash(start_service):
    service = start_service(*COLD, "--workers", "1")
    client = service.client
    running = client.submit(**SLEEPER, expected_output="asleep")["id"]
    client.wait_for_status(running, "running")
    queued = client.submit(**ECHO, stdin="1.01", expected_output="1", tolerance=0.1, **TOKENS)["id"]
    service.kill()
    service.start()
    assert [client.finished(job_id)["passed"] for job_id in (running, queued)] == [False, True]
    assert [job["id"] for job in client.items("/jobs", passed="false")] == [running]
    assert query(service, "SELECT count(*) FROM job_tags") == [(2,)]


def test_the_example_of_test_cases(service, tmp_path):
    run_example("docs/grading.md", "## Test cases", service, tmp_path)


def test_the_example_of_humaneval(service, tmp_path):
    shutil.copy(shared_path("data/HumanEval.jsonl.gz"), tmp_path)
    run_example("docs/grading.md", "## HumanEval", service, tmp_path)
