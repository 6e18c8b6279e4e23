"""The playground."""

import base64
import json
import re

import pytest
from playwright.sync_api import expect
from support.dashboard import (
    ADMIN_KEY,
    NOWHERE,
    PATIENT,
    enter,
    expect_fit,
    open_in_playground,
    press_run,
    stored_request,
    stored_text,
)
from support.jobs import COLD
from support.service import Service
from support.shared import ROOT

OWN_LANGUAGE = {"name": "tac", "file": "main.txt", "run": ["tac", "main.txt"]}
BINARY = base64.b64encode(bytes(range(256))).decode()
EVERYTHING = {
    "code": "\ufeff# one\r\n# two\rimport os\r\nprint(len(os.environ['API_KEY']))\n",
    "language": "PY",
    "stdin": BINARY,
    "stdin_encoding": "base64",
    "expected_output": "9\r\n",
    "compare": "tokens",
    "tolerance": 1e-6,
    "args": ["two\r\nlines", ""],
    "env": {"PLAIN": "a\rb", "EMPTY": "", "API_KEY": "sk-hidden"},
    "files": [
        {"path": "a.bin", "content": BINARY, "encoding": "base64", "executable": True},
        {"path": "b.txt", "content": "\ufeffx\r\n"},
    ],
    "limits": PATIENT | {"cpu_ms": 60_000, "processes": 7, "output_bytes": 999, "disk_mb": 3},
    "analysis": "rules",
    "network": False,
    "secrets": [],
    "tools": [{"name": "unused", "parameters": {"type": "object", "properties": {}}}],
    "metadata": {"id": 2**63 - 1, "ratio": 1.0, "off": False, "none": None},
    "context": "\nwhy\r\n",
    "environment": None,
    "line_buffered": False,
    "main_file": "solution.py",
    "inline_bytes": 0,
}


@pytest.fixture(scope="module")
def keyed():
    service = Service(*COLD, "--analysis", "advise", env={"CORDON_API_KEY": ADMIN_KEY})
    (service.directory / "languages").mkdir()
    (service.directory / "languages/tac.json").write_text(json.dumps(OWN_LANGUAGE))
    service.flags += ["--languages", service.directory / "languages"]
    with service:
        yield service


def test_the_playground_analyses_and_runs(new_tab, user):
    page = enter(new_tab, user, "playground")
    page.get_by_label("Examples").select_option("A blocked program")
    page.keyboard.press("Control+Shift+Enter")
    expect(new_tab.card("Verdict").locator(".badge").last).to_have_text("block")
    assert user.items("/jobs") == []

    page.get_by_label("Program").fill("for word in input().split():")
    page.keyboard.press("Enter")
    page.keyboard.type("print(word.upper())")
    page.get_by_label("Standard input").fill("a b")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".stdout pre")).to_have_text("A\nB\n")

    page.get_by_label("Memory (MB)").fill("999999")
    new_tab.button("Run").click()
    expect(page.locator(".notice")).to_contain_text("limits.memory_mb")
    expect(page.locator(".notice strong")).to_have_text("Invalid request")
    page.route("**/analyze", lambda route: route.abort())
    new_tab.button("Analyse").click()
    expect(page.locator(".notice strong")).to_have_text("No answer")


def test_a_verdict_is_stale_while_the_request_differs(tab, user):
    page = enter(tab, user, "playground")
    page.get_by_label("Program").fill("print(1)")
    tab.button("Analyse").click()
    expect(tab.card("Verdict")).to_be_visible()
    stale = page.locator(".notice", has_text="Stale")
    for label, other, same in (("Program", "print(2)", "print(1)"), ("Why it is run", "a", "")):
        expect(stale).to_have_count(0)
        page.get_by_label(label).fill(other)
        expect(stale).to_be_visible()
        page.get_by_label(label).fill(same)
    page.get_by_label("Language").select_option("bash")
    expect(stale).to_be_visible()
    tab.button("Analyse").click()
    expect(stale).to_have_count(0)


def test_a_double_click_and_a_held_key_run_once(tab, user):
    page = enter(tab, user, "playground")
    page.get_by_label("Language").select_option("bash")

    def run_by(word, press, press_again):
        page.get_by_label("Program").fill(f"echo {word}")
        press()
        # Even a repeat that comes after the run has ended starts no other.
        expect(page.locator(".stdout pre")).to_have_text(word)
        expect(page.get_by_role("status")).to_have_text("succeeded")
        press_again()
        expect(tab.button("Run")).to_be_enabled()

    def click_again():
        page.mouse.down(click_count=2)
        page.mouse.up(click_count=2)

    def hold_enter():
        page.keyboard.down("Enter")

    run_by("clicked", tab.button("Run").dblclick, click_again)
    page.keyboard.down("Control")
    run_by("shortcut", hold_enter, hold_enter)
    page.keyboard.up("Enter")
    page.keyboard.up("Control")
    run_by("button", lambda: (tab.button("Run").focus(), hold_enter()), hold_enter)
    page.keyboard.up("Enter")
    assert len(user.items("/jobs")) == 3


def test_a_run_that_the_browser_repeats_runs_once(new_tab, user):
    def send_twice(route):
        route.fetch()
        route.continue_()

    page = enter(new_tab, user, "playground")
    page.route("**/execute", send_twice)
    for word in ("one", "two"):
        page.get_by_label("Program").fill(f"print('{word}')")
        new_tab.button("Run").click()
        expect(page.locator(".stdout pre")).to_have_text(word)
    assert len(user.items("/jobs")) == 2


def test_a_draft_outlasts_a_reload_and_an_example_but_not_its_key(tab, keyed, user):
    page = enter(tab, user, "playground")
    program = page.get_by_label("Program")
    program.fill("mine")
    expect(page.get_by_label("Examples")).to_have_value("")
    for name in ("Variables", "Arguments"):
        page.get_by_label("Another field").select_option(label=name)
        tab.button("Add field").click()
    page.keyboard.type('["half')
    tab.button("Add a variable").click()
    page.keyboard.type("api_token")
    page.get_by_label("Value of api_token").fill("sk-hidden")
    for example in ("Bash", "An exception"):
        page.get_by_label("Examples").select_option(example)
    assert "sk-hidden" not in stored_text(page)

    page.reload()
    expect(program).to_have_value(re.compile("def mean"))
    tab.button("Bring back").click()
    page.reload()
    expect(program).to_have_value("mine")
    expect(page.get_by_label("Arguments", exact=True)).to_have_value('["half')
    expect(page.get_by_label("Value of api_token")).to_have_js_property("required", True)

    keyed.command("keys", "revoke", user.get("/limits").json["owner"])
    tab.visit("jobs")
    tab.sign_in(keyed.create_key("next-at-this-browser"))
    expect(page.get_by_text("No jobs yet")).to_be_visible()
    tab.visit("playground")
    expect(program).to_have_value(re.compile("import time"))


def test_a_job_is_sent_again_as_it_was(tab, user):
    original = user.post("/execute", EVERYTHING).expect(200)
    page = enter(tab, user, "playground")
    open_in_playground(tab, original)
    expect(page.get_by_text("Sent with a BOM and CRLF line ends and a lone CR")).to_be_visible()
    page.reload()
    expect(page.get_by_text("Type again, or remove: API_KEY")).to_be_visible()
    tab.button("Run").click()
    expect(page.get_by_label("Value of API_KEY")).to_be_focused()
    page.keyboard.type("sk-hidden")
    again = press_run(tab, user)
    assert stored_request(user, again) == stored_request(user, original)
    assert (again["sha256"], again["passed"]) == (original["sha256"], True)
    assert len(user.items("/jobs")) == 2
    given = {name for name, value in EVERYTHING.items() if value is not None}
    shown = page.locator(".member .label span").evaluate_all("all => all.map(it => it.title)")
    assert given - {name.split(".")[0] for name in shown} == {"code", "language"}
    expect_fit(page)

    page.get_by_label("Program").press("Control+End")
    page.keyboard.type("pass\n")
    tab.button("Remove Processes").click()
    edited = json.loads(stored_request(user, press_run(tab, user)))
    assert edited["code"] == EVERYTHING["code"] + "pass\r\n"
    assert edited["limits"].keys() == EVERYTHING["limits"].keys() - {"processes"}


def test_a_batchs_job_and_a_sessions_call_are_sent_again_as_they_were(tab, user):
    defaults = {"language": "c", "compile_args": ["-DN=3"], "limits": PATIENT, "env": {"A": "1"}}
    own = {"code": "int main(void) { return N; }", "env": {"B": "2"}}
    (of_batch,) = user.post("/batch", {"defaults": defaults, "jobs": [own]}).expect(200)["items"]
    calls = f"/sessions/{user.post('/sessions', {'env': {'A': '6'}}).expect(201)['id']}/execute"
    user.post(calls, {"language": "bash", "code": "b=7"}).expect(200)
    call = user.post(calls, {"language": "bash", "code": "exit $((A * b))"}).expect(200)
    enter(tab, user, "playground")
    for original, exit_code in ((of_batch, 3), (call, 42)):
        open_in_playground(tab, original)
        again = press_run(tab, user)
        assert stored_request(user, again) == stored_request(user, original)
        assert (again["exit_code"], again["session_id"]) == (exit_code, original["session_id"])


def test_a_tool_call_is_answered_from_the_page(tab, user):
    page = enter(tab, user, "playground")
    page.get_by_label("Examples").select_option("A tool call")
    page.get_by_label("Program").press("Control+End")
    page.keyboard.insert_text("tools.get_weather(city='Atlantis')")
    tab.button("Run").click()
    result = page.get_by_role("textbox", name="Result of get_weather")
    expect(tab.card("Tool calls")).to_contain_text('"city": "Oslo"')
    result.fill("warm")
    tab.button("Return").click()
    expect(tab.card("Tool calls")).to_contain_text("must be JSON")
    result.fill('{"degrees": 21.0}')
    page.keyboard.press("Control+Enter")
    expect(page.locator(".stdout pre")).to_have_text("Oslo: {'degrees': 21.0}")
    result.fill("not on the map")
    tab.button("Raise an error").click()
    expect(page.locator(".notice")).to_contain_text("ToolError not on the map")
    expect(tab.card("Tool calls").locator(".badge")).to_have_text(["returned", "raised"])


def test_the_playgrounds_examples_end_as_their_names_say(tab, client):
    tab.visit(NOWHERE)
    examples = tab.page.evaluate("import('/dashboard/parts/examples.js').then((it) => it.EXAMPLES)")
    built_in = {path.stem for path in (ROOT / "service/languages/definitions").iterdir()}
    assert {example["language"] for example in examples.values()} == built_in
    installed = [language["name"] for language in client.items("/languages")]
    examples = {name: body for name, body in examples.items() if body["language"] in installed}
    del examples["A tool call"]  # A batch takes no tools. The test above runs it.
    bodies = {"defaults": {"limits": PATIENT}, "jobs": list(examples.values())}
    jobs = dict(zip(examples, client.post("/batch", bodies).expect(200)["items"], strict=True))
    unsuccessful = {name: job["status"] for name, job in jobs.items() if job["error"]}
    assert unsuccessful == {"An exception": "failed", "A blocked program": "blocked"}
    assert "image/png" in jobs["A plot"]["results"][0]
    assert jobs["Graded output"]["passed"]


def test_every_built_in_language_is_coloured(tab):
    tab.visit(NOWHERE)
    script = """async ([code, language]) =>
        (await import('/dashboard/lib/highlight.js')).highlightLines(code, language)[0]
            .filter((token) => token.kind).map((token) => token.kind)"""
    for path in (ROOT / "service/languages/definitions").iterdir():
        comment = json.loads(path.read_text())["syntax"]["comments"][0]
        kinds = tab.page.evaluate(script, [f'if "a" 1 {comment} if', path.stem])
        assert kinds == ["keyword", "string", "number", "comment"], path.stem
    assert tab.page.evaluate(script, ["&'a mut T, &'b '\\''", "rust"]) == ["keyword", "string"]


def test_choosing_a_language_replaces_an_example_but_not_the_users_code(tab, user):
    page = enter(tab, user, "playground")
    language, program = page.get_by_label("Language"), page.get_by_label("Program")
    language.select_option("c")
    expect(program).to_have_value(re.compile("#include"))
    language.select_option("tac")  # The operator's own has no example.
    expect(program).to_have_value("")
    program.fill("mine")
    assert press_run(tab, user)["stdout"] == "mine"
    language.select_option("bash")
    expect(program).to_have_value("mine")


def test_an_edit_changes_no_other_line_end(tab):
    tab.visit(NOWHERE)
    for text, edited, expected in (
        ("a\r\nb\nc\r", "a\nB\nc\n", "a\r\nB\nc\r"),
        ("a\r\nb", "ab", "ab"),
        ("a\r\nb", "a\n\nb", "a\r\n\r\nb"),
        ("a\rb\nc", "a\n\nc", "a\r\n\nc"),
    ):
        assert tab.call("lib/line-ends.js", "applyEdit", text, edited) == expected


def test_chosen_files_are_sent_byte_for_byte(tab, user):
    page = enter(tab, user, "playground")
    page.get_by_label("Language").select_option("bash")
    page.get_by_label("Program").fill("cat a.bin b.txt | base64 -w0")
    page.get_by_label("Another field").select_option("files")
    tab.button("Add field").click()
    contents = {"a.bin": bytes(range(256)), "b.txt": "\ufeffé\r\n".encode()}
    with page.expect_file_chooser() as chooser:
        tab.button("Choose files").click()
    chooser.value.set_files(
        [
            {"name": name, "mimeType": "text/plain", "buffer": data}
            for name, data in contents.items()
        ]
    )
    expect(page.get_by_label("Path")).to_have_count(2)
    assert base64.b64decode(press_run(tab, user)["stdout"]) == b"".join(contents.values())


def test_it_shows_the_defaults_that_apply_now_and_offers_a_jobs_own(new_tab, user):
    job = user.execute("true", language="bash")
    page = enter(new_tab, user, "playground")
    open_in_playground(new_tab, job)
    new_tab.button("Analyse").click()
    expect(new_tab.card("Verdict")).to_be_visible()
    limits = user.get("/limits").json
    limits |= {"analysis": "enforce", "defaults": limits["defaults"] | {"memory_mb": 99}}
    page.route("**/limits", lambda route: route.fulfill(json=limits))  # As after a restart.
    memory = page.get_by_label("Memory (MB)")
    expect(memory).to_have_attribute("placeholder", "99")
    expect(page.locator(".notice", has_text="Stale")).to_be_visible()
    new_tab.button("Use those").click()
    expect(memory).to_have_value(str(job["limits"]["memory_mb"]))
