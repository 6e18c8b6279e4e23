"""The fields of an /execute body: what is accepted, and how each refusal explains itself."""

import base64
import hashlib

import pytest
from support.service import IS_ROOT

KIB, MIB = 1 << 10, 1 << 20


def file(path, content="", **fields):
    return {"path": path, "content": content, **fields}


def refusal(client, fields, path="/execute", status=400):
    return client.post(path, {"code": "print(1)"} | fields).expect(status)


# The fields, the one that is named, and a part of the explanation.
REFUSALS = [
    ({"code": None}, "code", "required"),
    ({"code": ["print(1)"]}, "code", "expected a string, got an array"),
    ({"cdoe": "x"}, "cdoe", "nearest is code"),
    ({"source_code": "x", "code": None}, "source_code", "nearest is code"),
    ({"input": "x"}, "input", "nearest is stdin"),
    ({"timeout": 5}, "timeout", "limits.timeout_ms"),
    ({"timeout_ms": 5}, "timeout_ms", "limits.timeout_ms"),
    ({"cpu_percent": 5}, "cpu_percent", "limits.cpu_percent"),
    ({"memoryLimit": 5}, "memoryLimit", "limits.memory_mb"),
    ({"refresh": True}, "refresh", "unknown field"),
    ({"language": "cobol"}, "language", "python"),
    ({"language": "python\0"}, "language", "NUL"),
    ({"language": 3}, "language", "got 3"),
    ({"limits": 5}, "limits", "expected an object"),
    ({"limits": {"timeout": 5}}, "limits.timeout", "nearest is limits.timeout_ms"),
    ({"limits": {"memory_mb": "lots"}}, "limits.memory_mb", 'got "lots"'),
    ({"limits": {"memory_mb": 15}}, "limits.memory_mb", "an integer from 16 to"),
    ({"limits": {"timeout_ms": 0}}, "limits.timeout_ms", "from 1 to 600000, got 0"),
    ({"limits": {"timeout_ms": 1.5}}, "limits.timeout_ms", "got 1.5"),
    ({"limits": {"timeout_ms": 1e300}}, "limits.timeout_ms", "from 1 to 600000"),
    ({"limits": {"processes": True}}, "limits.processes", "got true"),
    ({"stdin": 5}, "stdin", "expected a string"),
    ({"stdin": "not base64!", "stdin_encoding": "base64"}, "stdin", "expected base64"),
    ({"stdin_encoding": "hex"}, "stdin_encoding", "utf8 or base64"),
    ({"args": "a b"}, "args", "expected an array"),
    ({"args": ["a", 1]}, "args[1]", "expected a string"),
    ({"args": ["a\0b"]}, "args[0]", "NUL"),
    ({"args": ["a" * 128 * KIB]}, "args[0]", "stdin or a file"),
    ({"args": ["a" * 100 * KIB] * 6}, "args[5]", "in all"),
    ({"args": [""] * 20000}, "args", "at most"),
    ({"env": ["A=1"]}, "env", "expected an object"),
    ({"env": {"A": 1}}, "env.A", "expected a string"),
    ({"env": {"A": "\0"}}, "env.A", "NUL"),
    ({"env": {"A=B": ""}}, "env.A", "name"),
    ({"env": {"": ""}}, "env", "empty"),
    ({"env": {"A": "a" * 128 * KIB}}, "env.A", "stdin or a file"),
    ({"files": {"a": "b"}}, "files", "expected an array"),
    ({"files": ["a"]}, "files[0]", "object"),
    ({"files": [{"content": ""}]}, "files[0].path", "required"),
    ({"files": [{"path": "a"}]}, "files[0].content", "required"),
    ({"files": [{"path": "a", "contents": ""}]}, "files[0].contents", "is files[0].content"),
    ({"files": [file("a", "=", encoding="base64")]}, "files[0].content", "base64"),
    ({"files": [file("a"), file("../a")]}, "files[1].path", "inside /workspace"),
    ({"files": [file("/tmp/a")]}, "files[0].path", "inside /workspace"),
    ({"files": [file("/workspace/a/../../a")]}, "files[0].path", "inside /workspace"),
    ({"files": [file("a/")]}, "files[0].path", "file's name"),
    ({"files": [file("a\0b")]}, "files[0].path", "NUL"),
    ({"files": [file("é" * 128)]}, "files[0].path", "255 bytes"),
    ({"files": [file("a/" * 600 + "a")]}, "files[0].path", "1024 bytes"),
    ({"files": [file("a"), file("b"), file("./a")]}, "files[2].path", "same path as files[0]"),
    ({"files": [file("a/b"), file("a.b"), file("a")]}, "files[0].path", "under a file"),
    ({"files": [file("/workspace/main.py")]}, "files[0].path", "`code`"),
    ({"files": [file("main.sh/a")], "language": "bash"}, "files[0].path", "`code`"),
    ({"files": [file("a", "a" * MIB)], "limits": {"disk_mb": 1}}, "files", "limits.disk_mb"),
    ({"metadata": {"a": {}}}, "metadata.a", "got an object"),
    ({"metadata": {"a": "a" * 5000}}, "metadata.a", "at most"),
    ({"metadata": {"a" * 200: ""}}, "metadata", "keys of"),
    ({"metadata": {str(n): "" for n in range(65)}}, "metadata", "at most 64"),
    ({"analysis": "none"}, "analysis", "enforce, rules, advise or off"),
    ({"async": "yes"}, "async", "true or false"),
    ({"inline_bytes": -1}, "inline_bytes", "from 0 to"),
    ({"context": {}}, "context", "expected a string"),
]


@pytest.mark.parametrize(
    ("fields", "field", "explanation"), REFUSALS, ids=[row[1] for row in REFUSALS]
)
def test_a_refusal_names_its_field_and_cause(client, fields, field, explanation):
    problem = refusal(client, fields)
    assert (problem["code"], problem["field"]) == ("invalid_request", field)
    assert problem["detail"].startswith(f"{field}: ")
    assert explanation in problem["detail"]


def test_long_names_and_values_are_cut_in_the_answer(client):
    assert len(refusal(client, {"🐢" * 5000: 1})["detail"]) < 300
    assert refusal(client, {"async": "🐢" * 5000})["detail"].endswith('🐢"…')


def test_code_may_be_one_mebibyte(client):
    largest = "print(1)\n#".ljust(MIB, "x")
    assert client.execute(largest)["stdout"] == "1\n"
    problem = refusal(client, {"code": largest + "x"}, status=413)
    assert (problem["code"], problem["field"]) == ("too_large", "code")


def test_null_is_absent(client):
    names = [
        "language",
        "stdin",
        "args",
        "files",
        "environment",
        "analysis",
        "async",
        "inline_bytes",
        "unheard_of",
    ]
    job = client.execute(
        "import os; print('A' in os.environ)",
        **dict.fromkeys(names),
        env={"A": None},
        limits={"timeout_ms": None},
        metadata={"a": None},
    )
    assert (job["stdout"], job["limits"]["timeout_ms"], job["metadata"]) == ("False\n", 10000, {})


def test_whole_numbers_may_be_written_as_reals(client):
    body = b'{"code": "", "limits": {"timeout_ms": 5e3, "disk_mb": 5.0}}'
    limits = client.post("/execute", body=body).expect(200)["limits"]
    assert (limits["timeout_ms"], limits["disk_mb"]) == (5000, 5)


def test_metadata_keeps_its_types(client):
    metadata = {"text": "é", "number": 17, "real": 0.5, "flag": False}
    assert client.execute("", metadata=metadata)["metadata"] == metadata


@pytest.mark.parametrize(
    ("alias", "name"),
    [
        ("PY", "python"),
        ("Python3", "python"),
        ("node", "javascript"),
        ("sh", "bash"),
        ("C++", "cpp"),
    ],
)
def test_languages_have_aliases(client, alias, name):
    assert client.analyze("", language=alias)["language"] == name


def test_a_language_that_is_not_installed_can_only_be_analysed(start_service):
    if not IS_ROOT:
        pytest.skip("hiding a program takes a mount namespace")
    hide_node = 'for node in $(which -a node nodejs); do mount --bind /dev/null "$node"; done'
    prefix = ("unshare", "--mount", "sh", "-c", hide_node + '; exec "$@"', "sh")
    client = start_service("--start", "cold", prefix=prefix, user=0).client
    detail = refusal(client, {"language": "js"})["detail"]
    assert detail.startswith("language: javascript is not installed; expected python")
    assert client.analyze("1", language="js")["language"] == "javascript"


def test_an_environment_goes_with_python_or_bash(client):
    problem = refusal(client, {"language": "c", "environment": "data"}, "/analyze")
    assert problem["field"] == "environment"


FAILS_ON_LINE_2 = "print('é')\n1 / 0\n"


@pytest.mark.parametrize(
    "code",
    [
        "\ufeff" + FAILS_ON_LINE_2,
        FAILS_ON_LINE_2.replace("\n", "\r\n"),
        f"```python\n{FAILS_ON_LINE_2}```",
        f"\n\n~~~\n{FAILS_ON_LINE_2}~~~\n\n",
        f"\ufeff\n```py\n{FAILS_ON_LINE_2}```\n".replace("\n", "\r\n"),
        "   ```\n   print('é')\n   1 / 0\n   ```",
    ],
)
def test_fences_boms_and_crlf_change_only_the_hash(client, code):
    job = client.execute(code)
    assert (job["stdout"], job["error"]["type"]) == ("é\n", "ZeroDivisionError")
    assert job["error"]["line"] == 2
    assert job["sha256"] == hashlib.sha256(code.encode()).hexdigest()


def test_a_fence_inside_the_code_stays(client):
    assert client.execute('print("""\n```sh\nls\n```\n""")')["stdout"] == "\n```sh\nls\n```\n\n"


def test_bytes_arrive_exactly(client):
    every_byte = bytes(range(256))
    encoded = base64.encodebytes(every_byte).decode()
    job = client.execute(
        "import sys\n"
        "print(sys.stdin.buffer.read().hex())\n"
        "for name in 'in/a', 'b', 'main.js': print(open(name, 'rb').read().hex())",
        stdin=encoded,
        stdin_encoding="base64",
        files=[
            file("/workspace/in/a", encoded, encoding="base64"),
            file("./in/../b", "\ufeff\0\r\n"),
            file("main.js", "1"),
        ],
    )
    assert job["stdout"].split() == [every_byte.hex(), every_byte.hex(), "efbbbf000d0a", "31"]


@pytest.mark.parametrize("language", ["python", "bash"])
def test_the_largest_arguments_and_variables_reach_the_program(client, language):
    code = {
        "python": "import os, sys; print(len(sys.argv[4]), len(os.environ['D']))",
        "bash": "echo ${#4} ${#D}",
    }[language]
    size = 128 * KIB - 1
    env = dict.fromkeys("ABCD", "x" * (size - 2))
    job = client.execute(code, language=language, args=["x" * size] * 4, env=env)
    assert job["stdout"] == f"{size} {size - 2}\n"


def test_files_that_just_fit_the_disk_are_written(client):
    files = [file("a", "a" * (MIB - 64 * KIB))]
    job = client.execute("print(len(open('a').read()))", files=files, limits={"disk_mb": 1})
    assert job["stdout"] == f"{MIB - 64 * KIB}\n"


def test_empty_files_and_their_directories_need_room_too(client):
    files = [file(f"in/{number}/a") for number in range(127)] + [file("in/b")]
    fields = {"files": files, "limits": {"disk_mb": 1}}
    assert client.execute("", **fields)["status"] == "succeeded"
    files.append(file("in/c"))
    assert "257 files and directories" in refusal(client, fields)["detail"]


def test_the_operator_sets_the_ceilings(start_service):
    flags = ("--start", "cold", "--max-limit", "memory_mb=128", "--analysis", "rules")
    client = start_service(*flags).client
    assert "from 16 to 128, got 129" in refusal(client, {"limits": {"memory_mb": 129}})["detail"]
    for laxer in "advise", "off":
        assert refusal(client, {"analysis": laxer}, status=403)["field"] == "analysis"
    job = client.execute("", analysis="enforce", limits={"memory_mb": 128})
    assert job["status"] == "succeeded"
