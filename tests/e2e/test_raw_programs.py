"""A program that is posted as it is, and what the real curl does to a file on the way."""

import json
import subprocess

import pytest


@pytest.fixture
def curl(service, tmp_path):
    def send(flag, source, language, route="/execute"):
        (tmp_path / "program").write_bytes(source.encode())
        url = f"{service.url}{route}?language={language}"
        words = ["curl", "--silent", "--noproxy", "*", flag, f"@{tmp_path}/program", url]
        return json.loads(subprocess.run(words, capture_output=True, check=True).stdout)

    return send


def assert_refused(answer):
    assert (answer["status"], answer.get("field")) == (400, "code"), answer
    assert "--data-binary" in answer["detail"]


# Each prints the lines "a" and "b". Joined into one line, each would succeed with other output.
DAMAGED = [
    ("python", "print('a')  # first\nprint('b')\n"),
    ("python", "\ufeffprint('a')# it's first\r\nprint('b')\r\n"),
    ("python", "print('a\\\\'[0])#'\nprint('b')\n"),
    ("python", 'print("""a\nb""")\n'),
    ("python", "def f(x):\n    return x\nprint(f('a\\nb'))\n"),
    ("javascript", "console.log('a'); // first\nconsole.log('b');\n"),
    ("javascript", "console.log('a'.replace(/'/, ``));// it's\nconsole.log('b');\n"),
    ("javascript", "console.log(`a\nb`);\n"),
    ("bash", "echo 'a' #\necho 'b'\n"),
    ("php", '<?php\necho "a\\n";\necho "b\\n";\n'),
    ("php", '<?PHP\r\n$a = "a\\nb\\n";\r\necho $a;\r\n'),
]


@pytest.mark.parametrize(("language", "source"), DAMAGED)
def test_a_file_that_curl_has_joined_is_refused(curl, language, source):
    assert_refused(curl("-d", source, language))
    assert curl("--data-binary", source, language)["stdout"] == "a\nb\n"


@pytest.mark.parametrize(
    ("language", "source"),
    [
        ("php", "<p>it's</p><?php echo 1; // it's\necho 2;\n"),
        ("c", "int main() { return 0; } // then\nint later;\n"),
        ("c", "int main() { return 0; }\n#define LATER\nint later;\n"),
        ("c", "int main() { return '\"'; } // \"\nint later;\n"),
        ("c++", 'int main() { R"(")"; } // "\nint later;\n'),
        ("python", "x = 1 # harmless so far\nprint(2)\n"),
    ],
)
def test_a_joined_file_gets_no_verdict(curl, language, source):
    assert_refused(curl("-d", source, language, "/analyze"))
    assert "level" in curl("--data-binary", source, language, "/analyze")


def test_a_session_call_is_refused_too(client, curl):
    session = client.post("/sessions", {}).expect(201)["id"]
    route = f"/sessions/{session}/execute"
    assert_refused(curl("-d", "x = 1 # one\nx = 2\n", "python", route))
    assert curl("-d", "print('#1')\n", "python", route)["stdout"] == "#1\n"
    client.delete(f"/sessions/{session}").expect(200)


@pytest.mark.parametrize(
    ("language", "source", "output"),
    [
        ("python", "print('#1')", "#1"),
        ("python", "print(7 // 2, \"it's #1\", '\\'#  ')", "3 it's #1 '#  "),
        ("javascript", "console.log('http://a')", "http://a"),
        ("bash", "echo hello there", "hello there"),
        ("bash", "echo '#1\\' \"#2\" $# ${#x} \\#", "#1\\ #2 0 0 #"),
        ("c", 'int puts(const char *); int main() { puts("// #1"); }', "// #1"),
    ],
)
def test_a_marker_in_a_string_is_no_comment(curl, language, source, output):
    assert curl("-d", source, language)["stdout"] == output + "\n"


def test_other_clients_are_refused_only_for_a_comment(client):
    def post(language, code):
        return client.post(f"/execute?language={language}", body=code).json

    assert post("bash", b"echo one a#b")["stdout"] == "one a#b\n"
    assert post("python", b"print('''#1''',  2)")["stdout"] == "#1 2\n"
    assert post("python", b"print(1) # one\n")["stdout"] == "1\n"
    assert_refused(post("python", b"print(1) # oneprint(2)"))
    assert_refused(post("bash", b"echo one# nextecho two"))


def test_a_language_that_states_no_comments_needs_a_newline(start_service):
    definition = {"name": "plain", "file": "main.txt", "run": ["cat", "main.txt"]}
    service = start_service("--start", "cold", start=False)
    (service.directory / "plain.json").write_text(json.dumps(definition))
    service.flags += ["--languages", service.directory]
    client = service.start().client
    assert_refused(client.post("/execute?language=plain", body=b"one").json)
    assert client.post("/execute?language=plain", body=b"one\n").json["stdout"] == "one\n"
