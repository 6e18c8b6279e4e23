"""The options of a run that change where its code and its output go."""

import base64

import pytest
from support.compat import BLOCKED_COMMAND
from support.jobs import COLD


def test_raw_output_has_the_bytes_of_a_stream_that_is_not_text(client):
    code = r"printf 'a\xffbcdefgh'; echo é >&2; echo file > out"
    job = client.execute(code, language="bash", raw_output=True, limits={"output_bytes": 4})
    for shown in (job, client.job(job["id"])):
        assert base64.b64decode(shown["stdout_base64"]) == b"a\xffbc"
        assert (shown["stderr"], "stderr_base64" in shown) == ("é\n", False)
        assert shown["files"][0]["content"] == "file\n"
    assert "stdout_base64" not in client.execute(code, language="bash")


def test_a_compiled_program_under_another_name_with_its_warnings(client):
    code = '#warning mind this\n#include "main.c"\nint main() { return answer; }'
    fields = {"language": "c", "main_file": "test.c"}
    fields |= {"files": [{"path": "main.c", "content": "int answer = 42;"}]}
    job = client.execute(code, compile_output=True, **fields)
    assert job["exit_code"] == 42 and "test.c:1" in job["compile_output"]
    assert "compile_output" not in client.execute(code, **fields)


def test_an_errors_line_is_in_the_code_whatever_its_name(client):
    files = [{"path": "main.py", "content": "1 / 0"}]
    job = client.execute("\n\nimport main", main_file="check.py", files=files)
    assert (job["error"]["type"], job["error"]["line"]) == ("ZeroDivisionError", 3)
    assert client.execute("\n1 / 0")["error"]["line"] == 2


def test_the_stack_is_no_larger_than_the_memory(client):
    job = client.execute("ulimit -s", language="bash", stack_mb=1 << 20, limits={"memory_mb": 32})
    assert job["stdout"] == "32768\n"


def build(client, script, code="true", **fields):
    files = [{"path": "build.sh", "content": script}]
    return client.execute(code, language="bash", files=files, compile_script="build.sh", **fields)


def test_compile_output_is_cut_at_output_bytes(client):
    job = build(client, "seq 10000", compile_output=True, limits={"output_bytes": 12})
    assert job["compile_output"].startswith("1\n2\n3\n") and len(job["compile_output"]) < 100


def test_a_compile_script_may_have_crlf_and_a_bom(client):
    assert build(client, "\ufeffecho a > made\r\n\r\n", "cat made")["stdout"] == "a\n"
    assert build(client, f"\ufeff{BLOCKED_COMMAND}\r\n")["status"] == "blocked"


def test_an_input_file_can_be_executable(client):
    files = [{"path": "tool", "content": "echo ran"}, {"path": "build.sh", "content": "./tool"}]
    fields = {"language": "bash", "files": files, "compile_script": "build.sh"}
    assert client.execute("./tool", **fields)["status"] == "compile_error"
    files[0]["executable"] = True
    assert client.execute("./tool", **fields)["stdout"] == "ran\n"


@pytest.fixture(scope="module")
def capped(start_module_service):
    ceilings = ("--max-limit", "cpu_ms=1000", "--max-limit", "disk_mb=8")
    return start_module_service(*COLD, *ceilings).client


def test_a_compile_script_is_held_to_the_ceilings(capped):
    job = build(capped, "while ((SECONDS < 50)); do :; done")
    assert job["status"] == "compile_error"
    assert "limit of 1 s" in job["stderr"] and "--max-limit cpu_ms" in job["stderr"]
    assert "No space left" in build(capped, "head -c 20M /dev/zero > large")["stderr"]


def test_so_is_a_compiler_whose_arguments_may_start_a_program(capped):
    wrapper = {"path": "wrap", "content": "#!/bin/sh\nhead -c 20M /dev/zero > large"}
    job = capped.execute("", language="c", files=[wrapper], compile_args=["-wrapper", "./wrap"])
    assert "No space left" in job["stderr"]
    # This one's object file alone is larger than the ceiling.
    large = "char data[10 << 20] = {N}; int main() { return data[0]; }"
    assert capped.execute(large, language="c", compile_args=["-DN=7", "-Wall"])["exit_code"] == 7


def test_a_traceback_can_go_to_stdout(client):
    job = client.execute("print('a')\n1 / 0", stderr_to_stdout=True)
    assert job["stdout"].startswith("a\nTraceback") and not job["stderr"]
    assert job["error"]["type"] == "ZeroDivisionError"


def test_a_file_is_judged_as_code_once_it_is_the_compile_script(client):
    fields = {"language": "bash", "files": [{"path": "build.sh", "content": BLOCKED_COMMAND}]}
    assert client.execute("true", **fields)["status"] == "succeeded"
    assert client.execute("true", compile_script="build.sh", **fields)["status"] == "blocked"


SCRIPTS = {"files": [{"path": name, "content": ""} for name in ("build", "build.sh")]}


@pytest.mark.parametrize(
    ("field", "fields"),
    [
        *(("main_file", {"main_file": name}) for name in ("", "../a.py", "a/b.py", "-c", "..")),
        ("compile_script", SCRIPTS | {"compile_script": "build.sh"}),
        ("compile_script", SCRIPTS | {"compile_script": "build", "language": "bash"}),
        ("compile_script", SCRIPTS | {"compile_script": "absent.sh", "language": "bash"}),
    ],
)
def test_refusals(client, field, fields):
    assert client.post("/execute", {"code": "", **fields}).expect(400)["field"] == field
