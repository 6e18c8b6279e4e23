"""The dashboard's frame, and the pages that show the service as a whole."""

import json
import re
from contextlib import closing

import pytest
from playwright.sync_api import expect
from support import spec
from support.browser import Tab, site
from support.client import wait_for
from support.dashboard import ADMIN_KEY, DRAWS, HOSTILE, PATIENT, enter, expect_statuses, rows
from support.jobs import COLD

PAGES = [
    "Jobs",
    "Sessions",
    "Snapshots",
    "History",
    "Playground",
    "Environments",
    "Secrets",
    "Service",
    "API",
]
WAITS = "import time\nprint('début')\ntime.sleep(100)"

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


@pytest.fixture(scope="module")
def allowed_origin():
    with site(OTHER_PAGE) as (origin, _):
        yield origin


@pytest.fixture(scope="module")
def keyed(start_module_service, allowed_origin):
    flags = (*COLD, "--cors-origin", allowed_origin)
    return start_module_service(*flags, env={"CORDON_API_KEY": ADMIN_KEY})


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
