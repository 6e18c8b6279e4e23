"""Routing, problems, JSON bodies and raw bodies."""

import hashlib
import json
import re
import subprocess

import pytest
from support import spec, wire
from support.shared import ROOT


def problem(answer, status, code):
    assert answer.media_type == "application/problem+json"
    body = answer.expect(status)
    spec.check_value(body, "#/components/schemas/Problem")
    assert (body["status"], body["code"]) == (status, code)
    return body


def test_the_spec_is_served_as_it_is_written(client):
    assert client.get("/openapi.yaml").expect(200) == (ROOT / "openapi.yaml").read_bytes()
    assert client.get("/openapi.json").expect(200) == spec.document()


def test_every_native_route_is_in_the_spec():
    sources = "".join(path.read_text() for path in (ROOT / "api/http").rglob("*.c"))
    rows = re.findall(r'\{"([A-Z]+)",\s*"(/[^"]*)"', sources)
    routes = {(method, pattern.replace("...", "")) for method, pattern in rows}
    assert ("POST", "/execute") in routes
    assert routes <= set(spec.operations())


@pytest.mark.parametrize("tag", [tag["name"] for tag in spec.document()["tags"]])
def test_every_route_of_the_spec_is_served(client, tag):
    for (method, template), operation in spec.operations().items():
        if tag in operation["tags"]:
            answer = client.request("OPTIONS", re.sub(r"\{\w+\}", "x", template))
            assert method in answer.headers.get("Allow", ""), template


def test_the_specs_examples_are_good_requests(client):
    for path in ("/execute", "/analyze", "/batch"):
        body = spec.resolve(spec.operations()["POST", path]["requestBody"])
        described = body["content"]["application/json"]
        spec.check_value(described["example"], described["schema"]["$ref"])
        client.post(path, described["example"]).expect(200)


def test_the_spec_names_every_field_of_a_job(client):
    job = client.execute("import os; open('a.txt', 'w'); os.system('exit'); 1/0")
    schemas = spec.document()["components"]["schemas"]
    named = {*schemas["Job"]["properties"], *schemas["JobSummary"]["properties"]}
    only_if_asked = {"stdout_base64", "stderr_base64", "compile_output"}
    assert set(job) == named - only_if_asked - {"output_order", "tool_history"}
    for name, value in {
        "Usage": job["usage"],
        "JobError": job["error"],
        "OutputFile": job["files"][0],
        "Analysis": job["analysis"],
        "Finding": job["analysis"]["findings"][0],
        "Health": client.get("/health").json,
    }.items():
        assert set(value) <= set(schemas[name]["properties"]), name


def test_an_unknown_path_is_a_problem(client):
    for path in ("/nothing", "/execute/", "/jobs/", "/jobs/a/b", "/jobs%2Fa", "/jobs/a/files/"):
        assert "no route" in problem(client.get(path), 404, "not_found")["detail"]


def test_a_wrong_method_is_told_the_right_ones(client):
    answer = client.get("/execute")
    problem(answer, 405, "method_not_allowed")
    assert answer.headers["Allow"] == "POST, OPTIONS"
    assert client.post("/jobs/x").headers["Allow"] == "GET, HEAD, OPTIONS"


def test_head_is_get_without_the_body(client):
    got, head = client.get("/limits"), client.request("HEAD", "/limits")
    assert (head.status, head.body) == (200, b"")
    assert head.headers["Content-Length"] == str(len(got.body))


def test_a_connection_outlives_answers_and_refusals(service):
    with wire.connect(service) as connection:
        for method, path, body, status in [
            ("POST", "/execute", b'{"code": "print(1)"}', 200),
            ("POST", "/execute", b"{", 400),
            ("POST", "/nothing", b"{}", 404),
            ("GET", "/health", b"", 200),
        ]:
            connection.sendall(wire.head(method, path, {"Content-Length": len(body)}) + body)
            assert wire.read_answer(connection).status == status


@pytest.mark.parametrize(
    ("path", "field", "words"),
    [
        ("/jobs?statsu=queued", "statsu", "the nearest is status"),
        ("/limits?x=1", "x", "takes none"),
        ("/jobs?limit=0", "limit", "from 1 to 1000"),
        ("/jobs?limit=5&limit=6", "limit", '"5,6"'),
        ("/jobs?status=queued,runing", "status", "the nearest is running"),
        ("/jobs?sha256=abc", "sha256", "64 hex digits"),
        ("/jobs?updated_after=yesterday", "updated_after", "RFC 3339"),
        ("/jobs?session_id=a%00b", "session_id", "%00"),
        ("/jobs?session_id=%FF", "session_id", "UTF-8"),
        ("/jobs/a%00b", "id", "%00"),
        ("/languages?cursor=x", "cursor", "next"),
    ],
)
def test_a_bad_parameter_is_named(client, path, field, words):
    body = problem(client.get(path), 400, "invalid_request")
    assert body["field"] == field
    assert words in body["detail"]


def test_an_e2b_client_without_its_prefix_is_told(client):
    headers = {"E2b-Sandbox-Id": "x"}
    answer = client.post("/execute", {"code": "1"}, headers=headers)
    assert "/e2b" in problem(answer, 400, "invalid_request")["detail"]
    assert "/e2b" in client.get("/files", headers=headers).expect(400)["message"]


def test_languages_are_a_list_like_any_other(client):
    whole = client.get("/languages").expect(200)
    assert whole["next"] is None
    assert {"python", "bash"} <= {language["name"] for language in whole["items"]}
    assert client.items("/languages", limit=1) == whole["items"]


@pytest.mark.parametrize("kind", ["application/x-www-form-urlencoded", "text/plain", None])
def test_a_body_is_json_whatever_its_type(client, kind):
    headers = {"Content-Type": kind} if kind else {}
    job = client.post("/execute", {"code": "print('a+b%20')"}, headers=headers).expect(200)
    assert job["stdout"] == "a+b%20\n"


def test_a_body_may_be_chunked_and_have_a_bom_and_crlf(client):
    pieces = [b"\xef\xbb", b'\xbf{\r\n"code":', b' "print(1)"\r\n}\r\n']
    assert client.post("/execute", body=iter(pieces)).expect(200)["stdout"] == "1\n"


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b"", "empty"),
        (b'{"code": "x",\n  oops}', "line 2, column 6"),
        (b'{"code": "a", "code": "b"}', "duplicate"),
        (b'{"code": "\xff"}', "line 1"),
        (b'{"code": "\\ud800"}', "Unicode"),
        (b'{"code": "x"} {}', "line 1, column 15"),
        (b"print(1)", "?language=python"),
        (b"[" * 5000, "nested"),
        *[('{"code": "x"}'.encode(name), "UTF-16") for name in ("utf-16", "utf-16le", "utf-16be")],
        *[('{"code": "x"}'.encode(name), "UTF-32") for name in ("utf-32", "utf-32le", "utf-32be")],
    ],
    ids=lambda value: repr(value)[:30],
)
def test_bad_json_is_explained(client, body, words):
    assert words in problem(client.post("/execute", body=body), 400, "invalid_json")["detail"]


@pytest.mark.parametrize("path", ["/execute", "/analyze", "/batch"])
def test_a_body_must_be_an_object(client, path):
    assert "object" in problem(client.post(path, ["x"]), 400, "invalid_request")["detail"]


def test_a_compressed_body_is_refused_by_name(client):
    answer = client.post("/execute", body=b"\x1f\x8b", headers={"Content-Encoding": "gzip"})
    assert problem(answer, 400, "invalid_request")["field"] == "Content-Encoding"


def test_a_raw_program_takes_its_fields_from_the_query(client):
    code = "# é\nimport os\nprint(input(), os.environ['MODE'])\n".encode()
    params = {
        "language": "py",
        "stdin": "a&b c",
        "timeout_ms": 9000,
        "limits.memory_mb": 128,
        "line_buffered": "false",
        "env.MODE": "7",
        "metadata.sample": "17",
    }
    job = client.post("/execute", body=code, params=params).expect(200)
    assert job["stdout"] == "a&b c 7\n"
    assert job["sha256"] == hashlib.sha256(code).hexdigest()
    assert (job["limits"]["timeout_ms"], job["limits"]["memory_mb"]) == (9000, 128)
    assert job["metadata"] == {"sample": "17"}

    request = client.get(f"/jobs/{job['id']}/request").expect(200)
    assert request["line_buffered"] is False
    assert client.post("/execute", request).expect(200)["stdout"] == job["stdout"]


def test_a_raw_program_can_be_analysed_or_left_running(client):
    verdict = client.post("/analyze?language=bash&refresh=true", body=b"echo 1").expect(200)
    assert (verdict["language"], verdict["cached"]) == ("bash", False)
    assert client.items(f"/analyses/{verdict['sha256'].upper()}")[0]["id"] == verdict["id"]

    accepted = client.post("/execute?language=python&async=true", body=b"print(2)")
    assert accepted.headers["Location"] == f"/jobs/{accepted.expect(202)['id']}"
    assert client.finished(accepted.json["id"])["stdout"] == "2\n"


@pytest.mark.parametrize(
    ("query", "body", "field", "words"),
    [
        ("language=python&memory_mb=lots", b"1", "limits.memory_mb", '"lots"'),
        ("language=python&async=maybe", b"1", "async", "maybe"),
        ("language=python&timeout=5", b"1", "timeout", "timeout_ms"),
        ("language=cobol", b"1", "language", "python"),
        ("language=python", b"", "code", "empty"),
        ("language=python", b'{"code": "print(1)"}', "language", "JSON request"),
        ("language=python", b"a = 1\nb = '\xe9'\n", "code", "line 2 is not UTF-8"),
        ("language=js", b"// adds console.log(1)", "code", "--data-binary"),
        ("language=python", "print(1)".encode("utf-16"), None, "UTF-16"),
        ("timeout_ms=5", b'{"code": "1"}', "timeout_ms", "?language="),
    ],
)
def test_a_bad_raw_request_is_explained(client, query, body, field, words):
    refusal = problem(client.post(f"/execute?{query}", body=body), 400, "invalid_request")
    assert refusal.get("field") == field
    assert words in refusal["detail"]


def test_curl_is_told_when_it_has_stripped_the_newlines(service, tmp_path):
    program = tmp_path / "job.py"
    program.write_text("#!/usr/bin/env python3\nprint('ran')\n")

    def curl(flag):
        url = f"{service.url}/execute?language=python"
        words = ["curl", "--silent", "--noproxy", "*", flag, f"@{program}", url]
        return json.loads(subprocess.run(words, capture_output=True, check=True).stdout)

    assert "--data-binary" in curl("-d")["detail"]
    assert curl("--data-binary")["stdout"] == "ran\n"


@pytest.mark.parametrize("typed", ["c++", "C++", "c%2B%2B"])
def test_a_query_may_spell_cpp_with_pluses(client, typed):
    verdict = client.post(f"/analyze?language={typed}", body=b"int main() {}").expect(200)
    assert verdict["language"] == "cpp"


def test_a_raw_program_may_start_like_json(client):
    job = client.post("/execute?language=python", body=b'{"code": print(1)}').expect(200)
    assert job["stdout"] == "1\n"


@pytest.mark.parametrize(
    ("path", "body", "words"),
    [
        ("/execute", {"code": "1", "packages": ["numpy"]}, "PUT /environments/"),
        ("/execute", {"code": "1", "session_id": "x"}, "/sessions/{id}/execute"),
        ("/execute", {"jobs": []}, "/batch"),
        ("/execute", '{"code": "1"}', "encoded twice"),
        ("/batch", {"jobs": [], "limits": {}}, "the nearest is defaults.limits"),
        ("/analyse", {}, "the nearest is /analyze,"),
        ("/execute/", {}, "the nearest is /execute,"),
    ],
)
def test_what_is_in_the_wrong_place_is_told_the_right_one(client, path, body, words):
    assert words in client.post(path, body).json["detail"]


def test_health_ignores_its_query(client):
    assert client.get("/health?_=1767225600").status == 200


def test_null_fields_make_no_other_idempotent_request(client):
    headers = {"Idempotency-Key": "with and without nulls"}
    file = {"path": "a", "content": ""}
    plain = {"code": "1", "files": [file]}
    padded = {"code": "1", "stdin": None, "files": [file | {"encoding": None}]}
    jobs = [client.post("/execute", body, headers=headers).expect(200) for body in (plain, padded)]
    assert jobs[0]["id"] == jobs[1]["id"]
