"""The options of a run that change where its code and its output go."""

import base64

import pytest
from support.compat import BLOCKED_COMMAND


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
