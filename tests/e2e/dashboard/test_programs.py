"""The pages of a job and a session, and the playground."""

import json
import re
from contextlib import closing

import pytest
from playwright.sync_api import expect
from support.browser import Tab, site
from support.dashboard import (
    DRAWS,
    HOSTILE,
    MARKUP,
    PATIENT,
    enter,
    rows,
)
from support.hosts import NO_PROXY, WebHost, flags_for
from support.shared import ROOT


def test_a_running_job_streams_and_is_cancelled(tab, user):
    code = "import time\nfor n in range(1000):\n    print('tick', n)\n    time.sleep(0.1)"
    job = user.submit(code, limits=PATIENT | {"memory_mb": 100})
    page = enter(tab, user, f"jobs/{job['id']}")
    output = page.locator(".stdout pre")
    expect(output).to_contain_text("tick 0")
    expect(output).to_contain_text(f"tick {output.inner_text().count('tick') + 2}")
    assert output.inner_text().count("tick 0") == 1
    expect(tab.card("Usage")).to_contain_text(re.compile(r"of 2 min.*Memory now.* of 100 MB"))

    tab.button("Cancel").click()
    expect(page.get_by_role("status")).to_have_text("cancelled")
    expect(tab.button("Cancel")).to_be_hidden()
    assert output.text_content() == user.job(job["id"])["stdout"]


@pytest.mark.parametrize("code", [HOSTILE, f"\n```python\n{HOSTILE}```\n"], ids=["plain", "fenced"])
def test_findings_are_marked_on_their_lines(tab, user, code):
    job = user.execute(code)
    page = enter(tab, user, f"jobs/{job['id']}")
    marked = page.locator(".line.marked")
    expect(marked).to_have_attribute("data-line", "3")
    expect(marked.locator("code")).to_have_text("os.system('rm -rf /')")
    for finding in job["analysis"]["findings"]:
        expect(marked).to_contain_text(finding["message"])
    expect(tab.card("Verdict")).to_contain_text(job["analysis"]["reason"])


def test_a_job_shows_its_images_denials_and_exception(tab, user):
    code = f"{DRAWS}import subprocess\nsubprocess.run(['true'])"
    job = user.execute(code, limits=PATIENT | {"processes": 1})
    page = enter(tab, user, f"jobs/{job['id']}")
    expect(page.get_by_role("img", name="a #1.png")).to_have_js_property("naturalWidth", 7)
    expect(tab.card("Denials")).to_contain_text(job["denials"][0]["hint"])
    expect(page.locator('.line[data-line="4"]')).to_contain_text(job["error"]["type"])


def test_what_a_program_makes_stays_text(tab, user):
    code = f"text = {MARKUP!r}  # \u202e\nprint(text)\nopen('page.html', 'w').write(text)\n"
    job = user.execute(f"{code}raise ValueError(text)", metadata={"note": MARKUP}, stdin=MARKUP)
    page = enter(tab, user, "jobs")
    expect(rows(page)).to_contain_text(MARKUP)
    expect(page.locator("main img, main script")).to_have_count(0)
    rows(page).click()
    expect(page.locator(".stdout pre")).to_have_text(MARKUP)
    expect(page.locator('.line[data-line="1"]')).to_contain_text("# U+202E")
    expect(page.locator("main img, main script")).to_have_count(0)

    with page.expect_download() as download:
        page.get_by_role("link", name="page.html").click()
    assert download.value.path().read_text() == MARKUP
    with page.expect_download():  # even at its own address, it is not a page
        address = f"/jobs/{job['id']}/files/page.html?token={job['read_token']}"
        page.evaluate("address => { location = address }", address)
    expect(page).to_have_title("Jobs · Cordon")


def test_the_playground_analyses_and_runs(tab, user):
    page = enter(tab, user, "playground")
    page.get_by_label("Examples").select_option("A blocked program")
    page.keyboard.press("Control+Shift+Enter")
    expect(tab.card("Verdict").locator(".badge").last).to_have_text("block")
    assert user.items("/jobs") == []

    page.get_by_label("Program").fill("for word in input().split():")
    page.keyboard.press("Enter")
    page.keyboard.type("print(word.upper())")
    page.get_by_label("Standard input").fill("a b")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".stdout pre")).to_have_text("A\nB\n")

    page.get_by_label("Memory (MB)").fill("999999")
    tab.button("Run").click()
    expect(page.locator(".notice")).to_contain_text("limits.memory_mb")


def test_a_run_that_the_browser_repeats_runs_once(tab, user):
    def send_twice(route):
        route.fetch()
        route.continue_()

    page = enter(tab, user, "playground")
    page.route("**/execute", send_twice)
    for word in ("one", "two"):
        page.get_by_label("Program").fill(f"print('{word}')")
        tab.button("Run").click()
        expect(page.locator(".stdout pre")).to_have_text(word)
    assert len(user.items("/jobs")) == 2


def test_the_playgrounds_examples_end_as_their_names_say(tab, client):
    tab.visit("api")
    examples = tab.page.evaluate("import('/dashboard/parts/examples.js').then((it) => it.EXAMPLES)")
    built_in = {path.stem for path in (ROOT / "service/languages/definitions").iterdir()}
    assert {example["language"] for example in examples.values()} == built_in
    installed = [language["name"] for language in client.items("/languages")]
    examples = {name: body for name, body in examples.items() if body["language"] in installed}
    bodies = {"defaults": {"limits": PATIENT}, "jobs": list(examples.values())}
    jobs = dict(zip(examples, client.post("/batch", bodies).expect(200)["items"], strict=True))
    unsuccessful = {name: job["status"] for name, job in jobs.items() if job["error"]}
    assert unsuccessful == {"An exception": "failed", "A blocked program": "blocked"}
    assert "image/png" in jobs["A plot"]["results"][0]


def test_every_built_in_language_is_coloured(tab):
    tab.visit("api")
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
    program.fill("mine")
    language.select_option("bash")
    expect(program).to_have_value("mine")


def test_a_job_runs_again_from_the_playground_with_its_inputs(tab, user):
    files = [{"path": "in.txt", "content": "kept"}]
    job = user.execute('cat in.txt; echo " $1"', language="sh", files=files, args=["too"])
    page = enter(tab, user, f"jobs/{job['id']}")
    tab.button("Open in playground").click()
    tab.button("Run").click()
    expect(page.locator(".stdout pre")).to_have_text("kept too")
    assert len(user.items("/jobs")) == 2


def test_a_session_shows_its_calls_results_and_files(tab, user):
    session = f"/sessions/{user.post('/sessions', {}).expect(201)['id']}"
    for code in ("x = 6", "x * 7"):
        user.post(f"{session}/execute", {"code": code}).expect(200)
    user.put(f"{session}/files/notes.txt", body=b"kept").expect(200)
    page = enter(tab, user, "sessions")
    rows(page).click()
    expect(page.locator(".call .code")).to_have_text(["x = 6", "x * 7"])
    expect(page.locator(".results pre")).to_have_text("42")
    user.post(f"{session}/execute", {"code": f"{DRAWS}Image.open('a #1.png')"}).expect(200)
    expect(page.locator(".results img")).to_have_js_property("naturalWidth", 7)

    tab.button("List files").click()
    with page.expect_download() as download:
        tab.button("notes.txt").click()
    assert download.value.path().read_text() == "kept"

    page.on("dialog", lambda dialog: dialog.accept())
    tab.button("End session").click()
    expect(page.locator(".heading .status")).to_have_text("ended")
    assert user.get(session).json["status"] == "ended"


def test_an_html_result_runs_nothing_and_loads_nothing(tab, user):
    with site("") as (decoy, paths):
        html = f"""<p id=text>inert</p><script>text.textContent = "ran"</script>
            <img src="{decoy}/img"><link rel=stylesheet href="{decoy}/link">
            <style>@import "{decoy}/import";</style><iframe src="{decoy}/frame"></iframe>
            <meta http-equiv=refresh content="0;{decoy}/refresh"><img src="/health?from=frame">
            <a href="{decoy}/click" target=_top>a link</a>"""
        code = f"class Page:\n    def _repr_html_(self): return {html!r}\nPage()"
        session = user.post("/sessions", {}).expect(201)["id"]
        user.post(f"/sessions/{session}/execute", {"code": code}).expect(200)
        page = enter(tab, user, f"sessions/{session}")
        expect(page.locator("iframe")).to_have_attribute("sandbox", "")
        frame = page.frame_locator("iframe")
        frame.get_by_text("a link").click()
        page.frames[1].wait_for_load_state()
        expect(frame.locator("#text")).to_have_text("inert")
        expect(frame.locator("body")).to_have_css("margin", "0px")  # its own stylesheet does load
        assert paths == []
    assert [breach for breach in tab.breaches if "from=frame" in breach]
    tab.breaches.clear()


def test_a_job_shows_its_connections(context, start_service):
    with WebHost("web.test") as host:
        service = start_service("--start", "cold", *flags_for(host), env=NO_PROXY)
        code = f"curl -s {host.url}/hello"
        job = service.client.execute(code, language="bash", network=True, limits=PATIENT)
    tab = Tab(context, service.url)
    with closing(tab.page):
        tab.visit(f"jobs/{job['id']}")
        expect(tab.card("Connections")).to_contain_text(host.pattern)
    assert not tab.errors
