"""`compile_args` adds to the compiler's command."""

import pytest
from support.jobs import COLD
from support.mcp_wire import tool_call
from support.running import counting, output_of, run
from support.sessions import Session

PRINTS_N = '#include <stdio.h>\nint main(void) { printf("%ld\\n", (long)(N)); }\n'


@pytest.fixture(scope="module")
def client(start_module_service):
    return start_module_service(*COLD).client


def test_a_build_is_reused_only_for_the_same_arguments(client):
    with counting(client, "cordon_builds_total") as builds:
        for number in (1, 2, 1):
            printed = output_of(client, PRINTS_N, language="c", compile_args=[f"-DN={number}"])
            assert printed == f"{number}\n"
    assert builds == {"compiled": 2, "reused": 1}


def test_cpp_is_gnu_20_unless_another_standard_is_named(client):
    fields = {"language": "cpp", "compile_args": ["-DN=(typeof(1L))__cplusplus"]}
    assert output_of(client, PRINTS_N, **fields) == "202002\n"
    fields["compile_args"] = ["-DN=__cplusplus", "-std=c++14"]
    assert output_of(client, PRINTS_N, **fields) == "201402\n"


def test_a_second_source_is_linked_and_a_change_to_it_is_seen(client):
    for side in (3, 6):
        second = f"#include <math.h>\ndouble f(double x) {{ return cbrt(x) * {side}; }}\n"
        job = run(
            client,
            "double f(double);\nint main(int n, char **words) { return f(8 * n) + 0.5; }\n",
            language="c",
            compile_args=["two words.c"],
            files=[{"path": "two words.c", "content": second}],
        )
        assert (job["exit_code"], job["files"]) == (2 * side, []), job


@pytest.mark.parametrize(
    ("argument", "cause"), [("-fno-such-flag", "-fno-such-flag"), ("-fsyntax-only", "is missing")]
)
def test_arguments_that_give_no_program_are_a_compile_error(client, argument, cause):
    job = run(client, PRINTS_N, language="c", compile_args=["-DN=1", argument])
    assert job["status"] == "compile_error" and cause in job["stderr"]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"language": "python", "compile_args": ["-O"]}, "python has no compiler; this goes with"),
        ({"compile_args": "-O0"}, "compile_args: expected an array"),
        ({"compile_args": ["-g", 1]}, "compile_args[1]: expected a string"),
        ({"compile_args": ["-g\0"]}, "without NUL"),
        ({"compile_args": ["-g"] * 1025}, "at most 1024"),
        ({"compile_args": ["g" * 200000]}, "compile_args[0]: is 200000 bytes"),
        ({"compiler_options": "-g"}, "the nearest is compile_args"),
    ],
)
def test_wrong_arguments_are_refused(client, fields, cause):
    body = {"code": "1", "language": "c"} | fields
    assert cause in client.post("/execute", body).expect(400)["detail"]


def test_a_session_takes_only_an_empty_list(client):
    with Session(client) as session:
        assert session.post("1", compile_args=[]).expect(200)["status"] == "succeeded"
        assert "no compiler" in session.post("1", compile_args=["-g"]).expect(400)["detail"]


def test_a_job_of_a_batch_inherits_or_replaces_them(client):
    defaults = {"code": PRINTS_N, "language": "c", "compile_args": ["-DN=1"]}
    jobs = [{}, {"compile_args": ["-DN=2"]}]
    jobs.append({"language": "bash", "code": "echo 3", "compile_args": []})
    batch = client.post("/batch", {"defaults": defaults, "jobs": jobs}).expect(200)
    assert [job["stdout"] for job in batch["items"]] == ["1\n", "2\n", "3\n"]


def test_mcp_passes_them_on(client):
    arguments = {"code": PRINTS_N, "language": "c", "compile_args": ["-DN=1234"]}
    call = tool_call("run_code", arguments)
    assert "1234" in client.post("/mcp", call).expect(200)["result"]["content"][0]["text"]
