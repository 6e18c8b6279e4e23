"""What MCP's tools tell a model."""

import base64
import json
import re

import pytest
from jsonschema import Draft202012Validator
from support.client import wait_for
from support.compat import HARMLESS_BUT_BLOCKED, full_queue
from support.jobs import COLD
from support.mcp_wire import call, images_of, message, text_of
from support.sessions import PLOT, png_size

IMAGE = "from PIL import Image\n"


@pytest.fixture
def in_session(client):
    handle = call(client, "create_session")["structuredContent"]["session_id"]
    yield lambda tool, **arguments: call(client, tool, session_id=handle, **arguments)
    call(client, "end_session", session_id=handle)


def run(client, code, **arguments):
    return call(client, "run_code", code=code, **arguments)


def test_structured_results_fit_their_schemas(client):
    tools = client.post("/mcp", message("tools/list")).expect(200)["result"]["tools"]
    for tool in tools:
        Draft202012Validator.check_schema(tool["inputSchema"])
    schemas = {tool["name"]: tool.get("outputSchema") for tool in tools}
    created = call(client, "create_session", idle_timeout_ms=100)
    handle = created["structuredContent"]["session_id"]
    results = {
        "create_session": created,
        "save_session": call(client, "save_session", session_id=handle),
        "fork_session": call(client, "fork_session", session_id=handle),
        "analyze_code": call(client, "analyze_code", code=HARMLESS_BUT_BLOCKED),
    }
    for name, result in results.items():
        Draft202012Validator(schemas[name]).validate(result["structuredContent"])
        assert json.loads(text_of(result)) == result["structuredContent"]
    assert results["analyze_code"]["structuredContent"]["action"] == "block"


def test_a_step_is_undone_and_a_session_is_forked(client, in_session):
    in_session("run_code", code="n = 1; lazy = (i for i in [])")
    saved = in_session("save_session")["structuredContent"]
    assert saved["not_saved"] == [{"name": "lazy", "reason": "it is a generator"}]
    in_session("run_code", code="n = 2")
    text_of(in_session("restore_session", snapshot_id=saved["snapshot_id"]))
    assert re.match(
        r"1\n.*state_lost.*lazy", text_of(in_session("run_code", code="print(n)")), re.S
    )

    for fork in in_session("fork_session", count=2)["structuredContent"]["session_ids"]:
        assert text_of(run(client, "n += 1; print(n)", session_id=fork)) == "2\n"
        call(client, "end_session", session_id=fork)
    assert "count" in text_of(in_session("fork_session", count=0), True)
    text_of(call(client, "delete_snapshot", snapshot_id=saved["snapshot_id"]))
    assert "snapshot" in text_of(
        in_session("restore_session", snapshot_id=saved["snapshot_id"]), True
    )


def test_an_idle_session_pauses_and_goes_on(client):
    handle = call(client, "create_session", idle_timeout_ms=100)["structuredContent"]["session_id"]
    run(client, "n = 42", session_id=handle)
    wait_for(lambda: client.get(f"/sessions/{handle}").expect(200)["status"] == "paused", "a pause")
    assert text_of(run(client, "print(n)", session_id=handle)) == "42\n"
    call(client, "end_session", session_id=handle)


def test_output(client):
    assert text_of(run(client, "echo out; echo err >&2", language="bash")) == "out\n[stderr]\nerr\n"
    assert "print what you want" in text_of(run(client, "1 + 1"))
    given = {"stdin": "a", "files": [{"path": "b", "content": "b"}], "session_id": ""}
    assert text_of(run(client, "print(input(), open('b').read())", **given)) == "a b\n"


@pytest.mark.parametrize(
    ("arguments", "pattern"),
    [
        ({"code": "print('so far')\n1 / 0"}, r"^so far\n.*\[failed\] ZeroDivisionError at line 2"),
        ({"code": "exit(3)"}, r"\[failed\] The program exited with code 3"),
        ({"code": "import no_such_module"}, r"cannot install packages"),
        (
            {"code": "while 1: pass", "limits": {"timeout_ms": 50}},
            r"\[timeout\].*limits.timeout_ms",
        ),
        ({"code": "open('/usr/x', 'w')"}, r"\[denied: filesystem\] /usr/x\nOnly /workspace"),
        ({"code": HARMLESS_BUT_BLOCKED}, r"\[blocked\].*\nline 4: .*Nothing ran"),
        ({}, r"^code: "),
        ({"code": 5}, r"^code: expected a string"),
        ({"code": "1", "timeout": 5}, r"limits.timeout_ms"),
        ({"code": "1", "async": True}, r"^async: "),
        ({"code": "1", "analysis": "off"}, r"^analysis: "),
        ({"code": "1", "language": "cobol"}, r"^language: expected python"),
        ({"code": "1", "session_id": "made-up"}, r"no session.*Call create_session"),
    ],
)
def test_failures_say_what_to_do(client, arguments, pattern):
    assert re.search(pattern, text_of(call(client, "run_code", **arguments), True), re.DOTALL)


def test_a_full_queue_is_told_to_the_model(start_service):
    client = start_service(*COLD, "--workers", "1", "--queue", "1").client
    with full_queue(client):
        assert "queue" in text_of(run(client, "1"), True)


def test_a_session_keeps_variables_until_it_says_otherwise(in_session):
    assert text_of(in_session("run_code", code="x = 21")) == "[succeeded, with no output]\n"
    assert text_of(in_session("run_code", code="x * 2")) == "[result]\n42\n"
    lost = in_session("run_code", code="import os\nos._exit(1)")
    assert "[warning: session_reset]" in text_of(lost, True)
    text_of(in_session("end_session"))
    assert "Call create_session" in text_of(in_session("run_code", code="1"), True)


@pytest.mark.parametrize(
    "end", ["plt.show()", "plt.savefig('a.png')", "plt.savefig('a.png')\nplt.show()"]
)
def test_a_plot_comes_once_whether_shown_or_saved(client, end):
    [image] = images_of(run(client, PLOT + end))
    assert (image["mimeType"], png_size(image["data"])[0] > 100) == ("image/png", True)


def test_an_object_without_a_repr_is_shown_in_its_rich_form(client):
    code = "class Note:\n    def _repr_markdown_(self): return '# Hi'\ndisplay(Note())"
    assert text_of(run(client, code)) == "[result]\n# Hi\n"


def test_text_is_bounded_and_keeps_both_ends(in_session):
    code = (
        "import sys\n"
        "for to in (sys.stdout, sys.stderr): print('first', 'é€' * 10**6, 'last', file=to)\n"
        "for n in range(90):\n"
        "    display('x' * 10**5)\n"
        "    open('f' * 200 + str(n), 'w').close()\n"
        "'the value'"
    )
    text = text_of(in_session("run_code", code=code))
    assert len(text.encode()) < 45000
    assert (text.count("first é"), text.count("€ last"), "\ufffd" in text) == (2, 2, False)
    assert "'the value'" in text
    assert "and 70 more" in text


@pytest.mark.parametrize(
    ("code", "count", "why"),
    [
        ("for _ in range(10): display(Image.new('L', (2, 2)))", 8, "at most 8"),
        ("display(Image.new('1', (9000, 2)))", 0, "smaller"),
        (
            "import os\ndisplay(Image.frombytes('L', (2000, 2000), os.urandom(4000000)))",
            0,
            "smaller",
        ),
        ("class A:\n    def _repr_png_(self): return b'not one'\ndisplay(A())", 0, "not a PNG"),
    ],
)
def test_images_that_a_model_could_not_take_are_left_out(client, code, count, why):
    result = run(client, IMAGE + code)
    assert (len(images_of(result)), why in text_of(result)) == (count, True)


def test_files_are_written_read_and_listed(in_session):
    text_of(in_session("write_file", path="data/a.csv", content="é,b\n"))
    text_of(in_session("write_file", path="/tmp/raw", content="AP8=", encoding="base64"))
    text_of(in_session("write_file", path="empty", content=""))
    code = "open('data/a.csv').read(), open('/tmp/raw', 'rb').read()"
    assert "('é,b\\n', b'\\x00\\xff')" in text_of(in_session("run_code", code=code))
    assert text_of(in_session("read_file", path="/workspace/data/a.csv")) == "é,b\n"
    assert text_of(in_session("read_file", path="/tmp/raw")).endswith("\nAP8=")
    assert text_of(in_session("read_file", path="empty")) == "[an empty file]\n"
    assert text_of(in_session("read_file", path=".")).endswith("\ndata/\nempty (0 bytes)\n")
    in_session("run_code", code=IMAGE + "Image.new('RGB', (3, 4)).save('misnamed.png', 'JPEG')")
    [image] = images_of(in_session("read_file", path="misnamed.png"))
    assert (image["mimeType"], base64.b64decode(image["data"])[:2]) == ("image/jpeg", b"\xff\xd8")


def test_a_long_file_is_read_in_parts(in_session):
    content, parts, offset = "€" * 30000, [], 0
    in_session("write_file", path="long", content=content)
    while offset is not None:
        part, _, more = text_of(in_session("read_file", path="long", offset=offset)).partition("\n")
        parts.append(part)
        offset = int(re.search(r"offset (\d+)", more)[1]) if more else None
    assert (len(parts), "".join(parts)) == (3, content)


@pytest.mark.parametrize(
    ("tool", "arguments", "why"),
    [
        ("read_file", {"path": "missing"}, "does not exist"),
        ("read_file", {"path": "../etc/passwd"}, "is outside /workspace"),
        ("read_file", {"path": "link"}, "symbolic link"),
        ("read_file", {"path": "a", "offset": 9}, "past the file's 1 bytes"),
        ("read_file", {"path": "a", "job_id": "job_1"}, "either"),
        ("write_file", {"path": "/usr/a", "content": ""}, "is outside /workspace"),
        ("write_file", {"path": "", "content": ""}, "/workspace is"),
        ("write_file", {"path": "a\0b", "content": ""}, "path: "),
        ("write_file", {"path": "a", "content": "!", "encoding": "base64"}, "not base64"),
    ],
)
def test_file_refusals(in_session, tool, arguments, why):
    in_session("run_code", code="echo >a; ln -s a link", language="bash")
    assert why in text_of(in_session(tool, **arguments), True)


def test_files_without_a_session(client):
    assert "create_session" in text_of(call(client, "write_file", path="a", content=""), True)
    job_id = re.search(r"job_id (\w+)", text_of(run(client, "open('out', 'w').write('kept')")))[1]
    assert text_of(call(client, "read_file", path="out", job_id=job_id, offset=1)) == "ept"
