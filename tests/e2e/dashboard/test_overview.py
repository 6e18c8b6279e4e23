"""The dashboard's frame, and the pages that show the service as a whole."""

from contextlib import suppress
from http.client import IncompleteRead

import pytest
from playwright.sync_api import expect
from support.browser import Tab, site
from support.client import wait_for
from support.dashboard import (
    ADMIN_KEY,
    DRAWS,
    HOSTILE,
    NOWHERE,
    PATIENT,
    enter,
    expect_statuses,
    rows,
)
from support.jobs import COLD, cancel, start_sleeper
from support.sessions import Session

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

NOTE_COMPLAINTS = """window.complaints = [];
new MutationObserver(() => {
  const complaint = document.body?.textContent.match(/rate is at most|Trying again/);
  if (complaint) complaints.push(complaint[0]);
}).observe(document, {childList: true, subtree: true});"""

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


def test_it_asks_for_a_key_and_keeps_it_in_the_tab(new_tab, user):
    page = new_tab.page
    new_tab.visit("jobs")
    new_tab.sign_in("cordon_" + "0" * 64)
    expect(page.locator("form").get_by_role("alert")).to_contain_text("key")
    new_tab.sign_in(user.key)
    expect(page.get_by_text("No jobs yet")).to_be_visible()
    page.reload()
    expect(page.get_by_text("No jobs yet")).to_be_visible()
    assert page.evaluate("Object.values(sessionStorage)") == [user.key]
    assert user.key not in page.evaluate("JSON.stringify(localStorage) + document.cookie")
    assert all(url.startswith(new_tab.url) for url in new_tab.requested)

    new_tab.button("Sign out").click()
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


@pytest.mark.parametrize("place", ["jobs/{id}", "playground", "api"])
def test_a_revoked_key_leads_to_sign_in_from_streams_and_quiet_pages(tab, keyed, user, place):
    job_id = start_sleeper(user)
    page = enter(tab, user, "history")
    tab.visit(place.format(id=job_id))
    if "{id}" in place:
        wait_for(lambda: page.evaluate("1") and any("/events" in url for url in tab.requested))
    events = user.events(job_id)
    next(events)
    keyed.command("keys", "revoke", user.get("/limits").json["owner"])
    expect(page.locator("form").get_by_role("alert")).to_contain_text("revoked")
    expect(page.get_by_role("main")).not_to_contain_text(job_id)
    with suppress(IncompleteRead, ConnectionError):
        assert "done" not in [event.name for event in events]
    assert cancel(keyed.client, job_id)["status"] == "cancelled"


def test_a_key_with_the_lowest_rate_is_paced_and_sees_no_refusal(new_tab, keyed):
    slow = keyed.client.with_key(keyed.create_key("slow", "--max-rate", "1"))
    new_tab.page.add_init_script(NOTE_COMPLAINTS)
    # The key's own program has just used up its rate, so the page begins with a refusal.
    job = wait_for(lambda: slow.post("/execute", {"code": "print(6 * 7)"}).json.get("id"))
    page = enter(new_tab, slow, f"jobs/{job}")
    expect(page.locator(".stdout pre")).to_have_text("42")
    page.keyboard.press("1")
    expect_statuses(page, "succeeded")
    expect(new_tab.card("Throughput")).to_contain_text("1 job")
    assert page.evaluate("complaints") == []


def test_what_the_user_asks_for_goes_before_refreshes(tab):
    tab.visit(NOWHERE)
    order = """async () => {
        const { holdAllFor, waitForTurn } = await import("/dashboard/lib/pace.js");
        const [order, left] = [[], new AbortController()];
        const wait = (name, ...how) => waitForTurn(...how).then(() => order.push(name), () => {});
        holdAllFor(50);
        const all = [
            wait("poll", "refresh"), wait("old", "read"), wait("left", "write", left.signal),
            wait("run", "write"), wait("new", "read"),
        ];
        left.abort();
        await Promise.all(all);
        return order;
    }"""
    assert tab.page.evaluate(order) == ["run", "new", "old", "poll"]


def test_without_keys_an_html_result_has_its_stylesheet(new_tab, start_service):
    service = start_service(*COLD)
    session = Session(service.client)
    code = "class Page:\n    def _repr_html_(self): return '<p>styled'\nPage()"
    service.client.post(f"/sessions/{session.id}/execute", {"code": code}).expect(200)
    # The full browser sends this header from such a frame, and the headless shell does not.
    new_tab.page.route(
        "**/result-frame.css",
        lambda route: route.fulfill(response=route.fetch(headers={"Origin": "null"})),
    )
    new_tab.page.goto(f"{service.url}/#/sessions/{session.id}")
    expect(new_tab.page.frame_locator("iframe").locator("body")).to_have_css("margin", "0px")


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


def test_the_theme_follows_the_system_until_it_is_chosen(new_tab):
    page, light, dark = new_tab.page, "rgb(247, 247, 245)", "rgb(16, 18, 20)"
    new_tab.visit(NOWHERE)
    expect(page.locator("body")).to_have_css("background-color", light)
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", dark)
    new_tab.button("Use the light theme").click()
    page.reload()
    expect(new_tab.button("Use the dark theme")).to_be_visible()
    expect(page.locator("body")).to_have_css("background-color", light)


def test_every_page_fits_a_phone(tab, keyed):
    job = keyed.client.execute(f"raise ValueError('{'long' * 99}')", metadata={"k": "v" * 200})
    tab.page.set_viewport_size({"width": 360, "height": 740})
    page = enter(tab, keyed.client, "jobs")
    headings = {name.lower(): name for name in [*PAGES, "Replicas"]}
    headings |= {f"jobs/{job['id']}": job["id"], f"history/{job['sha256']}": job["sha256"]}
    for place, heading in headings.items():
        tab.visit(place)
        expect(page.get_by_role("heading", level=1)).to_have_text(heading)
        wait_for(lambda: page.locator("table.rows[hidden] + [hidden]").count() == 0, "the rows")
        too_wide = page.locator("html, .card").evaluate_all(
            "all => all.filter(each => each.scrollWidth > each.clientWidth).length"
        )
        assert too_wide == 0, place


def test_a_page_on_another_origin_polls_streams_and_shows_an_image(new_tab, user, allowed_origin):
    page = new_tab.page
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
