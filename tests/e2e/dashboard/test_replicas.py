"""The dashboard behind a round-robin balancer."""

import pytest
from playwright.sync_api import expect
from support.client import wait_for
from support.dashboard import ADMIN_KEY, enter, rows
from support.jobs import COLD, cancel, start_sleeper

NOTE_CHANGES = """selector => {
  window.seen = new Set();
  const note = () => seen.add(document.querySelector(selector).textContent);
  new MutationObserver(note).observe(document.body, {childList: true, subtree: true});
  note();
}"""


@pytest.fixture(scope="module")
def keyed(start_module_fleet):
    return start_module_fleet(*COLD, size=2, env={"CORDON_API_KEY": ADMIN_KEY})


def test_lists_and_charts_cover_all_replicas_and_figures_name_their_own(new_tab, keyed):
    for name in "aab":
        keyed[name].client.execute("true", language="bash")
    page = enter(new_tab, keyed.balanced, "jobs")
    expect(new_tab.card("Throughput")).to_contain_text("3 jobs in")
    column = page.locator("th").all_text_contents().index("Replica") + 1
    expect(rows(page).locator(f"td:nth-child({column})")).to_have_text(["b", "a", "a"])

    new_tab.visit("service")
    runs = new_tab.card("Latency").locator("li")
    for name, count in (("a", 2), ("b", 1)):
        page.get_by_role("navigation", name="Replica").get_by_role("link", name=name).click()
        expect(page.get_by_role("heading", name=f"Figures of replica {name}")).to_be_visible()
        expect(runs).to_have_text(f"runs {count}")
    page.evaluate(NOTE_CHANGES, '[aria-label="Latency"] li')
    for name in "aba":
        with page.expect_response(
            lambda it, name=name: it.url.endswith("/metrics") and it.headers["cordon-node"] == name
        ):
            pass
    assert page.evaluate("[...seen]") == ["runs 1"]


def test_the_top_bar_says_that_one_replica_of_several_does_not_answer(new_tab, keyed):
    page = enter(new_tab, keyed.balanced, "secrets")
    for name in "aba":
        page.wait_for_event(
            "response",
            lambda it, name=name: it.url.endswith("/health") and it.headers["cordon-node"] == name,
        )
    page.evaluate(NOTE_CHANGES, "#health")
    page.route("**/health", lambda route: route.abort(), times=1)
    wait_for(lambda: "A replica does not answer" in page.evaluate("[...seen]"), "the warning")
    expect(page.locator("#health")).to_contain_text("protection")


def test_the_replicas_page_shows_their_work_and_one_that_goes_down(tab, keyed):
    job_id = start_sleeper(keyed["a"].client)
    holder = keyed["a"].client.job(job_id)["node"]
    [other] = keyed.others(holder)
    page = enter(tab, other.client, "jobs?status=running")
    # This replica does not know what the job has used, which is not the same as nothing.
    expect(rows(page).locator(".figure:not(:has(time))")).to_have_text(["–"] * 3)
    enter(tab, keyed[holder].client, "replicas")
    expect(tab.card("All replicas")).to_contain_text("1 running job, 0 live sessions")
    expect(page.locator(".activity .status")).to_have_text(["2 up"])
    other.stop()
    expect(page.locator(".activity .status")).to_have_text(["1 up", "1 down"])
    expect(page.locator("tr", has_text="down").locator("td").nth(1)).to_have_text(other.name)
    cancel(keyed[holder].client, job_id)
