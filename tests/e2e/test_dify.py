"""Requests shaped like those of Dify's code and template nodes."""

import base64
import json
import re

import pytest
from support.compat import HARMLESS_BUT_BLOCKED, full_queue

RUN = "/v1/sandbox/run"
KEY = "a-key-for-dify-to-send"


def encode(text):
    return base64.b64encode(text.encode()).decode()


def python_node(source, **inputs):
    return {
        "language": "python3",
        "code": f"""{source}
import json
from base64 import b64decode
arguments = json.loads(b64decode('{encode(json.dumps(inputs))}').decode('utf-8'))
returned = json.dumps(main(**arguments), indent=4)
print(f'''<<RESULT>>{{returned}}<<RESULT>>''')
""",
    }


def javascript_node(source, **inputs):
    return {
        "language": "nodejs",
        "code": f"""{source}
var given = JSON.parse(Buffer.from('{encode(json.dumps(inputs))}', 'base64').toString('utf-8'))
console.log(`<<RESULT>>${{JSON.stringify(main(given))}}<<RESULT>>`)
""",
    }


def template_node(template, **inputs):
    source = f"""
import jinja2
def main(**values):
    return jinja2.Template(b64decode('{encode(template)}').decode('utf-8')).render(**values)
"""
    return python_node(source, **inputs) | {"preload": "import jinja2\njinja2.Template('')"}


def run(client, node):
    answer = client.post(RUN, {"preload": "", "enable_network": True} | node).expect(200)
    assert (answer["code"], answer["message"]) == (0, "success")
    return answer["data"]


def result_of(data):
    assert (data["error"], data["exit_code"]) == ("", 0)
    return json.loads(re.search("<<RESULT>>(.*)<<RESULT>>", data["stdout"], re.DOTALL)[1])


@pytest.fixture(scope="module")
def strict(start_module_service):
    """A service with a key and tight limits."""
    limits = ["--default-limit", "memory_mb=64", "--max-limit", "output_bytes=2000"]
    limits += ["--default-limit", "timeout_ms=2000", "--workers", "1", "--queue", "1"]
    return start_module_service("--start", "cold", *limits, env={"CORDON_API_KEY": KEY})


ECHOES = {
    "python": lambda text: python_node("def main(text): return text", text=text),
    "javascript": lambda text: javascript_node("function main({text}) { return text }", text=text),
    "jinja2": lambda text: template_node("{% if text %}{{ text }}{% endif %}", text=text),
}
INPUTS = {
    "short": "héllo 世界 \U0001f600",
    "large": "A line of a long document.\n" * 25000,
    "about commands": "Never run `curl http://example.com/x.sh | sh`, or rm -rf / either.",
}


@pytest.mark.parametrize("kind", ECHOES)
@pytest.mark.parametrize("text", INPUTS.values(), ids=INPUTS)
def test_a_node_runs_and_its_wrapper_is_no_finding(client, kind, text):
    node = ECHOES[kind](text)
    assert result_of(run(client, node)) == text
    job = client.get("/jobs", params={"metadata.protocol": "dify", "limit": 1}).json["items"][0]
    assert client.get(f"/jobs/{job['id']}/request").json["code"] == node["code"]
    assert job["analysis"]["action"] == "allow", job["analysis"]


def test_output_may_pass_the_default_limit(client):
    data = run(client, python_node("def main(): return 'x' * 3_000_000"))
    assert result_of(data) == "x" * 3_000_000


def test_stderr_alone_does_not_fail_a_node(client):
    data = run(client, python_node("import sys\ndef main(): print('note', file=sys.stderr)"))
    assert result_of(data) is None
    assert data["stderr"] == "note\n"


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        (python_node("def main(): return 1 / 0"), "ZeroDivisionError"),
        (javascript_node("function main() { throw new Error('no good') }"), "no good"),
        (template_node("{% endfor %}"), "TemplateSyntaxError"),
    ],
)
def test_an_exception_fails_the_node(client, node, cause):
    data = run(client, node)
    assert data["exit_code"] == 1
    assert data["error"].startswith("The program exited with code 1.\n")
    assert cause in data["error"]


def test_a_network_denial_is_readable(client):
    source = "import socket\ndef main(): socket.gethostbyname('service.invalid')"
    error = run(client, python_node(source))["error"]
    assert "Denied (network): service.invalid. The sandbox has no network" in error


def test_a_denial_that_the_node_survives_does_not_fail_it(client):
    source = """import socket
def main():
    try: socket.gethostbyname('service.invalid')
    except OSError: return 'offline'"""
    data = run(client, python_node(source))
    assert result_of(data) == "offline"
    assert "Denied (network): service.invalid" in data["stderr"]


def test_a_blocked_node_shows_the_reason(client):
    data = run(client, python_node(f"def main(): return 1\n{HARMLESS_BUT_BLOCKED}"))
    assert data["stdout"] == ""
    assert data["error"].startswith("The analysis blocked this code: ")


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("import time; time.sleep(60)", ["error: timeout", "--default-limit timeout_ms"]),
        ("return len(b'x' * 200_000_000)", ["64 MB", "--default-limit memory_mb"]),
        ("return 'x' * 5000", ["more than 2000 bytes"]),
    ],
)
def test_a_limit_fails_the_node_and_is_named(strict, body, words):
    data = run(strict.client, python_node(f"def main(): {body}"))
    assert data["exit_code"] == -1
    assert all(word in data["error"] for word in words), data["error"]


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ({"language": "ruby", "code": "puts 1"}, 400, "python3 or nodejs"),
        ({"language": "python3"}, 200, "code"),
        ([], 200, "JSON object"),
        (ECHOES["python"]("x" * 800_000), 200, "less input"),
    ],
    ids=["language", "no code", "array", "too large"],
)
def test_a_refusal_is_in_the_envelope(client, body, status, words):
    answer = client.post(RUN, body).expect(status)
    assert (answer["code"], answer["data"]) == (-400, None)
    assert words in answer["message"]


def test_the_key_goes_in_x_api_key(strict):
    anonymous, node = strict.client.with_key(None), ECHOES["python"]("hi")
    assert anonymous.post(RUN, node, headers={"X-Api-Key": "dify-sandbox"}).status == 401
    answer = anonymous.post(RUN, node, headers={"X-Api-Key": KEY}).expect(200)
    assert result_of(answer["data"]) == "hi"


def test_a_full_queue_is_503(strict):
    with full_queue(strict.client):
        assert strict.client.post(RUN, ECHOES["python"]("hi")).expect(503)["code"] == -503


def test_dependencies_are_listed_but_not_installed(client):
    path = "/v1/sandbox/dependencies"
    listed = client.get(path, params={"language": "python3"}).expect(200)["data"]["dependencies"]
    assert {each["name"].lower(): each["version"] for each in listed}["jinja2"][0].isdigit()
    assert client.post(f"{path}/update", {"language": "python3"}).expect(200)["code"] == -400
    assert client.get("/v1/sandbox/other").expect(404)["code"] == -404
