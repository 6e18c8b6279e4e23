"""A language is one JSON file, and --languages adds or replaces languages."""

import json

import pytest
from support.jobs import COLD
from support.mcp_wire import message
from support.running import counting, output_of, run
from support.service import Service
from support.sessions import Session

AWK = {"name": "awk", "aliases": ["gawk"], "file": "main.awk", "run": ["awk", "-f", "main.awk"]}
LANGUAGES = [
    AWK,
    {
        "name": "c89",
        "file": "prog.c",
        "compile": ["gcc", "-std=c89", "-pedantic-errors", "prog.c", "-o", "prog"],
        "run": ["./prog"],
        "version": ["sh", "-c", "echo 'Compiler 4, release 1.2.3, 2020' >&2"],
        "protocols": {"sandbox_fusion": "c89"},
        "protocol_compile_args": {"sandbox_fusion": ["-DN=2", "-lno-such-library", "-lm"]},
    },
    {
        "name": "tree",
        "file": "main.txt",
        "compile": [
            "sh",
            "-c",
            "mkdir out; echo $WORD > out/word; tr a-z A-Z < main.txt > /tmp/upper; "
            "head -c 3000000 /dev/zero > out/large; grep -v bad main.txt || ! echo bad word",
        ],
        "run": ["sh", "-c", "cat out/word /tmp/upper; echo $WORD {memory_mb} > made"],
        "env": {"WORD": "built"},
    },
    {"name": "absent", "file": "main", "run": ["no-such-command", "main"]},
    {"name": "packaged", "package": "its-package", "file": "main", "run": ["no-such-command"]},
    {"name": "cpp", "file": "main.txt", "run": ["rev", "main.txt"]},
    {"name": "plus", "aliases": ["c++"], "file": "a", "run": ["cat", "a"]},
]


def with_files(service, files):
    directory = service.directory / "languages"
    directory.mkdir()
    for name, text in files.items():
        (directory / name).write_bytes(
            text if isinstance(text, bytes) else json.dumps(text).encode()
        )
    service.flags += ["--languages", directory]
    return directory


@pytest.fixture(scope="module")
def service():
    service = Service(*COLD)
    files = {f"{language['name']}.json": language for language in LANGUAGES[1:]}
    from_windows = json.dumps(AWK | {"name": "AWK"}, indent=2).replace("\n", "\r\n")
    files |= {"AWK.JSON": from_windows.encode("utf-8-sig"), "README": b"?", ".awk.json": b"?"}
    with_files(service, files)
    with service:
        yield service


@pytest.fixture
def client(service):
    return service.client


def test_an_added_language_runs_with_input_and_files(client):
    code = '{ sum += $1 } END { print sum; print "done" > "out"; exit 3 }'
    job = run(client, code, language="GAWK", stdin="40\n2\n")
    assert (job["language"], job["exit_code"], job["stdout"]) == ("awk", 3, "42\n")
    assert [file["path"] for file in job["files"]] == ["out"]


def test_the_lists_of_languages_follow_the_files(service, client):
    listed = {language["name"]: language for language in client.items("/languages")}
    assert next(iter(listed)) == "python"
    assert list(listed)[-4:] == ["awk", "c89", "plus", "tree"]
    assert listed["awk"] == {"name": "awk", "version": "unknown", "aliases": ["gawk"]}
    assert listed["c89"]["version"] == "1.2.3"
    detail = client.post("/execute", {"code": "1", "language": "absent"}).expect(400)["detail"]
    assert "absent is not installed" in detail and "awk, c89" in detail
    report = service.command("doctor", *service.flags).stdout
    assert "ok       awk " in report and "Install no-such-command" in report


def test_asking_for_a_missing_language_names_its_package(service, client):
    detail = client.post("/execute", {"code": "1", "language": "packaged"}).expect(400)["detail"]
    assert "packaged is not installed" in detail and "apt-get install its-package" in detail
    assert "Install its-package" in service.command("doctor", *service.flags).stdout


def test_the_mcp_tools_name_every_language(client):
    tools = client.post("/mcp", message("tools/list")).expect(200)["result"]["tools"]
    fields = [tool["inputSchema"]["properties"].get("language") for tool in tools]
    texts = [field["description"] for field in fields if field]
    assert len(texts) == 2 and all("cpp, " in text and ", awk, c89" in text for text in texts)
    assert texts[0].endswith("A session takes python, javascript, typescript or bash.")


def test_a_file_replaces_a_built_in_language_whole(client):
    assert output_of(client, "abc\n", language="cpp") == "cba\n"
    assert output_of(client, "abc\n", language="c++") == "abc\n"


def test_a_compiled_language_builds_once_and_returns_no_build(client):
    code = "#include <stdio.h>\nint main(int n, char **words) { return puts(words[n - 1]) < 0; }\n"
    with counting(client, "cordon_builds_total") as builds:
        for word in ("one", "two"):
            job = run(client, code, language="c89", args=[word])
            assert (job["stdout"], job["files"]) == (word + "\n", []), job
    assert builds == {"compiled": 1, "reused": 1}
    job = run(client, "// Not in C89.\n" + code, language="c89")
    assert job["status"] == "compile_error" and "prog.c:1" in job["stderr"]


def test_a_protocol_links_only_the_libraries_that_are_there(client):
    code = "double sqrt(double);\nint main(int n, char **words) { return sqrt(8 * N * n); }\n"
    answer = client.post("/run_code", {"code": code, "language": "c89"}).expect(200)
    assert answer["run_result"]["return_code"] == 4


def test_all_that_a_compiler_writes_reaches_the_run_outside_its_disk_limit(client):
    job = run(
        client, "text\n", {"disk_mb": 1, "memory_mb": 40}, language="tree", env={"WORD": "run"}
    )
    assert job["stdout"] == "built\nTEXT\n", job
    assert [(file["path"], file["content"]) for file in job["files"]] == [("made", "run 40\n")]
    job = run(client, "bad\n", language="tree")
    assert (job["status"], job["stderr"]) == ("compile_error", "bad word\n")


def test_a_language_with_no_rules_still_has_its_shell_strings_judged(client):
    assert client.analyze('BEGIN { system("rm -rf /") }', language="awk")["action"] == "block"
    assert client.analyze("{ print $1 }", language="awk")["action"] == "allow"


def test_a_session_takes_only_languages_that_choose_one(client):
    with Session(client) as session:
        detail = session.post("1", language="awk").expect(400)["detail"]
    assert "awk cannot run in a session; expected python, javascript, typescript or bash" in detail


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"name": "awk",\n}', "not valid JSON in UTF-8 at line 2"),
        (b'{"name": "a", "name": "b"}', "duplicate"),
        (b" " * 70000, "at most 65536 bytes"),
        ([AWK], "expected a JSON object"),
        (AWK | {"run": None}, "run: is required"),
        (AWK | {"run": "awk -f main.awk"}, "run: expected a list"),
        (AWK | {"run": []}, "run: expected a list"),
        (AWK | {"run": ["./main"]}, "run: nothing is compiled"),
        (AWK | {"compile": ["cc", 1]}, "compile: expected a list"),
        (AWK | {"alias": []}, "alias: unknown field; the nearest is aliases"),
        (AWK | {"aliases": "gawk"}, "aliases: expected a list"),
        (AWK | {"aliases": ["PY"]}, "aliases: py is taken by python"),
        (AWK | {"name": "node"}, "name: node is taken by javascript"),
        (AWK | {"name": "<awk>"}, "name: expected a name"),
        (AWK | {"file": "../main.awk"}, "file: expected a file's name"),
        (AWK | {"env": {"A": 1}}, "env: expected an object"),
        (AWK | {"rules": "awk"}, "rules: expected python, javascript"),
        (AWK | {"warm_start": "python"}, "warm_start: python needs"),
        (AWK | {"session": "bash"}, "session: bash needs"),
        (AWK | {"executable": "main"}, "executable: needs a compile"),
        (AWK | {"protocols": {"difi": "awk"}}, "protocols: difi: unknown field"),
        (AWK | {"protocols": {"dify": "nodejs"}}, "protocols: dify's nodejs is taken"),
        (AWK | {"syntax": {"comments": "#"}}, "syntax: comments: expected a list"),
        (AWK | {"commands": {"system": "last"}}, "commands: expected an object whose values are"),
        (AWK | {"system_files": ["etc/awk"]}, "system_files: expected a list of absolute paths"),
        (AWK | {"standard_library": "go"}, "standard_library: go needs"),
        (AWK | {"protocol_compile_args": {"dify": "-g"}}, "protocol_compile_args: expected an"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_file_stops_the_start_and_is_named(start_service, content, cause):
    service = start_service(*COLD, start=False)
    with_files(service, {"wrong.json": content})
    result = service.command("serve", *service.flags)
    assert result.returncode != 0
    assert "wrong.json: " in result.stderr and cause in result.stderr


def test_two_files_cannot_share_a_name(start_service):
    service = start_service(*COLD, start=False)
    with_files(service, {"one.json": AWK, "two.json": AWK})
    printed = service.command("serve", *service.flags).stderr
    assert all(part in printed for part in ("one.json", "two.json", "name: awk is taken"))


def test_jobs_outlive_their_language(start_service):
    service = start_service(*COLD, "--workers", "1", start=False)
    directory = with_files(service, {"awk.json": AWK})
    client = service.start().client
    done = run(client, 'BEGIN { print "kept" }', language="awk")
    client.wait_for_status(client.submit("sleep 20", language="bash")["id"], "running")
    queued = client.submit("BEGIN { print 1 }", language="awk")
    service.kill()
    (directory / "awk.json").unlink()
    client = service.start().client

    assert client.job(done["id"]) == done
    assert done["id"] in [job["id"] for job in client.items("/jobs")]
    assert client.get(f"/jobs/{done['id']}/request").expect(200)["language"] == "awk"
    abandoned = client.finished(queued["id"])
    assert (abandoned["status"], abandoned["language"]) == ("interrupted", "awk")
    assert "language" in abandoned["error"]["message"]
