"""The dashboard, and a page on another origin, in headless Chromium with keys on."""

import itertools
import json
import re
from contextlib import closing

import pytest
from playwright.sync_api import expect
from support import spec
from support.browser import Tab, chromium, site
from support.client import wait_for
from support.hosts import NO_PROXY, WebHost, flags_for
from support.shared import ROOT

ADMIN_KEY = "an-admin-key-for-the-dashboard"
PAGES = ["Jobs", "Sessions", "History", "Playground", "Service", "API"]
MARKUP = "<img src=x onerror=document.title=1><script>document.title=1</script>"

# Judged hostile, and harmless to run.
HOSTILE = "import os\nif os.getpid() < 0:\n    os.system('rm -rf /')\n"
WAITS = "import time\nprint('début')\ntime.sleep(100)"
PATIENT = {"timeout_ms": 120_000}
DRAWS = "from PIL import Image\nImage.new('RGB', (7, 5)).save('a #1.png')\n"

OTHER_PAGE = """<!doctype html><pre id=output></pre><p id=status></p><img id=picture><script>
async function watch(service, key, id) {
  const headers = {Authorization: `Bearer ${key}`};
  const job = await (await fetch(`${service}/jobs/${id}`, {headers})).json();
  const withToken = (route) => `${service}/jobs/${id}${route}?token=${job.read_token}`;
  new EventSource(withToken("/events")).addEventListener("stdout", (event) => {
    output.textContent += JSON.parse(event.data).text;
  });
  for (let status = job.status; ["queued", "running"].includes(status); ) {
    ({status} = await (await fetch(withToken("") + "&wait_ms=200")).json());
    document.getElementById("status").textContent = status;
  }
  picture.src = withToken("/files/a%20%231.png");
}
</script>"""

# So that a test need not sit out the pauses between polls.
HURRY_TIMERS = "{ const wait = setTimeout; setTimeout = (act, ms) => wait(act, ms / 5); }"

user_numbers = itertools.count()


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def allowed_origin():
    with site(OTHER_PAGE) as (origin, _):
        yield origin


@pytest.fixture(scope="module")
def keyed(browser, start_module_service, allowed_origin):
    flags = ("--start", "cold", "--cors-origin", allowed_origin)
    return start_module_service(*flags, env={"CORDON_API_KEY": ADMIN_KEY})


@pytest.fixture
def user(keyed):
    """A client whose key has no jobs yet."""
    return keyed.client.with_key(keyed.create_key(f"user-{next(user_numbers)}"))


@pytest.fixture(scope="module")
def context(browser):
    """Shared for its cache of files. Each tab has a sessionStorage of its own."""
    shared = browser.new_context()
    shared.add_init_script(HURRY_TIMERS)
    return shared


@pytest.fixture
def tab(context, keyed):
    opened = Tab(context, keyed.url)
    yield opened
    opened.page.close()
    assert not opened.errors
    assert not opened.breaches
    assert not [url for url in opened.requested if re.search(f"cordon_|{ADMIN_KEY}", url)]


def enter(tab, client, place):
    tab.visit(place)
    tab.sign_in(client.key)
    expect(tab.button("Sign out")).to_be_visible()
    return tab.page


def rows(page):
    return page.locator("table.rows tbody tr")


def expect_statuses(page, *statuses):
    expect(rows(page).locator("td:first-child")).to_have_text(list(statuses))


def test_it_asks_for_a_key_and_keeps_it_in_the_tab(tab, user):
    page = tab.page
    tab.visit("jobs")
    tab.sign_in("cordon_" + "0" * 64)
    expect(page.locator("form").get_by_role("alert")).to_contain_text("key")
    tab.sign_in(user.key)
    expect(page.get_by_text("No jobs yet")).to_be_visible()
    page.reload()
    expect(page.get_by_text("No jobs yet")).to_be_visible()
    assert page.evaluate("Object.values(sessionStorage)") == [user.key]
    assert user.key not in page.evaluate("JSON.stringify(localStorage) + document.cookie")
    assert all(url.startswith(tab.url) for url in tab.requested)

    tab.button("Sign out").click()
    expect(page.get_by_label("API key")).to_be_focused()
    assert page.evaluate("sessionStorage.length") == 0


def test_a_revoked_key_is_asked_for_again_and_leaves_nothing_behind(tab, keyed, user):
    user.execute(HOSTILE)
    page = enter(tab, user, "jobs")
    expect(tab.card("Verdicts")).to_contain_text("block 1")
    keyed.command("keys", "revoke", user.get("/limits").json["owner"])
    tab.sign_in(keyed.create_key("successor"))
    expect(page.get_by_text("No jobs yet")).to_be_visible()
    expect(tab.card("Verdicts")).to_contain_text("block 0")


def test_without_keys_it_asks_for_none_and_notices_a_stop(tab, start_service):
    service = start_service("--start", "cold")
    tab.page.goto(service.url)
    expect(tab.page.get_by_text("No jobs yet")).to_be_visible()
    expect(tab.button("Sign out")).to_be_hidden()
    service.stop()
    expect(tab.page.get_by_role("alert")).to_have_text("The service does not answer.")


def test_a_users_jobs_are_listed_live_charted_and_filtered(tab, keyed, user):
    keyed.client.execute("print('another key')")
    first = user.execute("print(1)", metadata={"suite": "two words"})
    page = enter(tab, user, "jobs")
    expect_statuses(page, "succeeded")
    user.execute("1/0")
    user.execute(HOSTILE)
    expect_statuses(page, "blocked", "failed", "succeeded")

    legend = "ul li"
    expect(tab.card("Throughput").locator(legend)).to_have_text(
        ["succeeded 1", "blocked 1", "other 1"]
    )
    expect(tab.card("Verdicts").locator(legend)).to_have_text(["allow 2", "warn 0", "block 1"])
    expect(tab.card("Latency")).to_contain_text(re.compile(r"[\d.]+ m?s median run"))
    assert not [url for url in tab.requested if url.endswith("/metrics")]

    page.get_by_label("Status").select_option("failed")
    expect_statuses(page, "failed")
    expect(rows(page)).to_contain_text("ZeroDivisionError: division by zero")
    for search in ("suite=two words", first["sha256"]):
        tab.visit("jobs")
        expect(rows(page)).to_have_count(3)
        page.get_by_role("searchbox").fill(search)
        page.keyboard.press("Enter")
        expect_statuses(page, "succeeded")


def test_many_jobs_are_paged_and_the_charts_say_what_they_lack(tab, user):
    for count, group in ((950, "earlier"), (52, "later")):
        defaults = {"code": HOSTILE, "metadata": {"group": group}}
        # Sent raw, since checking this many jobs against the spec takes seconds.
        with closing(
            user.send("POST", "/batch", {"defaults": defaults, "jobs": [{}] * count})
        ) as sent:
            assert len(json.load(sent.getresponse())["items"]) == count
    page = enter(tab, user, "jobs?span=1h&search=group%3Dlater")
    expect(page.get_by_text("the shaded columns count only some")).to_be_visible()
    expect(rows(page)).to_have_count(50)
    page.get_by_role("link", name="Older").click()
    expect(rows(page)).to_have_count(2)


def test_a_hidden_tab_does_not_poll(browser, user):
    tab = Tab(browser.new_context(), user.url)  # a clock is its whole context's
    page = tab.page
    page.clock.install()
    enter(tab, user, "jobs")
    expect(page.get_by_text("No jobs yet")).to_be_visible()
    set_hidden = """hidden => {
        Object.defineProperty(document, "hidden", {value: hidden, configurable: true});
        document.dispatchEvent(new Event("visibilitychange"));
    }"""
    page.evaluate(set_hidden, True)
    page.evaluate("""() => {
        const original = fetch;
        window.calls = 0;
        window.fetch = (...given) => (calls++, original(...given));
    }""")
    user.execute("print(1)")
    page.clock.run_for(60_000)
    assert page.evaluate("calls") == 0
    page.evaluate(set_hidden, False)
    page.clock.run_for(60_000)
    expect_statuses(page, "succeeded")
    page.context.close()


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


def test_history_is_found_by_hash(tab, user):
    job = user.execute(HOSTILE)
    user.analyze(HOSTILE, refresh=True)
    page = enter(tab, user, "history")
    expect_statuses(page, "block", "block")
    page.get_by_role("searchbox").fill(job["sha256"])
    page.keyboard.press("Enter")
    expect(page.locator("aside .card")).to_have_count(2)
    expect(page.locator(".line.marked")).to_have_attribute("data-line", "3")
    expect_statuses(page, "blocked")

    tab.visit("history/not-a-hash")
    expect(page.get_by_role("main")).to_contain_text("64 hex digits")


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


@pytest.mark.parametrize("role", ["admin", "metrics"])
def test_the_service_page_has_the_protections_and_the_metrics(tab, keyed, role):
    keyed.client.execute("print(1)")
    page = enter(tab, keyed.client.with_key(keyed.create_key(role, "--role", role)), "service")
    isolation = keyed.client.get("/health").json["isolation"]
    for name in ("namespaces", "seccomp", "landlock"):
        tile = page.locator(".tile", has=page.get_by_role("heading", name=name))
        expect(tile.locator(".status")).to_have_text("on" if isolation[name] else "off")
    runs = keyed.client.metrics()["cordon_job_run_seconds_count"]
    expect(tab.card("Latency").locator("li")).to_have_text(f"runs {runs:.0f}")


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


def test_the_reference_needs_no_key_and_has_every_operation(tab):
    tab.visit("api/execute")
    expect(tab.page.locator("summary .method")).to_have_count(len(spec.operations()))
    opened = tab.page.locator("details[open]")
    for name in spec.document()["components"]["schemas"]["ProgramFields"]["properties"]:
        expect(opened.locator(".entry .mono").get_by_text(name, exact=True).last).to_be_visible()
    opened.get_by_role("link", name="Limits").click()
    expect(opened).to_contain_text("memory_mb")


def test_it_works_by_keyboard(tab, user):
    older, _ = user.execute("print(1)"), user.execute("print(2)")
    page = enter(tab, user, "jobs")
    expect(rows(page)).to_have_count(2)
    page.keyboard.type("jj")
    user.execute("print(3)")
    expect(rows(page)).to_have_count(3)  # the focus stays on its row as others arrive
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text(older["id"])

    for number, name in reversed(list(enumerate(PAGES, 1))):
        page.keyboard.press(str(number))
        expect(page.get_by_role("heading", level=1)).to_have_text(name)
    page.keyboard.type("/2")
    expect(page.get_by_role("searchbox")).to_have_value("2")
    page.keyboard.press("Escape")
    page.keyboard.press("?")
    expect(page.get_by_role("dialog")).to_be_visible()


def test_the_theme_follows_the_system_until_it_is_chosen(tab):
    page, light, dark = tab.page, "rgb(247, 247, 245)", "rgb(16, 18, 20)"
    tab.visit("api")
    expect(page.locator("body")).to_have_css("background-color", light)
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", dark)
    tab.button("Use the light theme").click()
    page.reload()
    expect(tab.button("Use the dark theme")).to_be_visible()
    expect(page.locator("body")).to_have_css("background-color", light)


def test_every_page_fits_a_phone(tab, keyed):
    job = keyed.client.execute(f"raise ValueError('{'long' * 99}')", metadata={"k": "v" * 200})
    tab.page.set_viewport_size({"width": 360, "height": 740})
    page = enter(tab, keyed.client, "jobs")
    headings = {name.lower(): name for name in PAGES}
    headings |= {f"jobs/{job['id']}": job["id"], f"history/{job['sha256']}": job["sha256"]}
    for place, heading in headings.items():
        tab.visit(place)
        expect(page.get_by_role("heading", level=1)).to_have_text(heading)
        wait_for(lambda: page.locator("table.rows[hidden] + [hidden]").count() == 0, "the rows")
        too_wide = page.locator("html, .card").evaluate_all(
            "all => all.filter(each => each.scrollWidth > each.clientWidth).length"
        )
        assert too_wide == 0, place


def test_a_page_on_another_origin_polls_streams_and_shows_an_image(tab, user, allowed_origin):
    page = tab.page
    job = user.submit(DRAWS + WAITS, limits=PATIENT)
    page.goto(allowed_origin)
    page.evaluate("given => { watch(...given) }", [user.url, user.key, job["id"]])
    expect(page.locator("#output")).to_have_text("début")
    expect(page.locator("#status")).to_have_text("running")
    user.post(f"/jobs/{job['id']}/cancel").expect(200)
    expect(page.locator("#status")).to_have_text("cancelled")
    expect(page.locator("#picture")).to_have_js_property("naturalWidth", 7)

    ask = "url => fetch(url).then(answer => answer.json(), error => error.name)"
    assert page.evaluate(ask, f"{user.url}/jobs?token={job['read_token']}")["status"] in (400, 401)
    with site("") as (unlisted_origin, _):
        page.goto(unlisted_origin)
        address = f"{user.url}/jobs/{job['id']}?token={job['read_token']}"
        assert page.evaluate(ask, address) == "TypeError"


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
