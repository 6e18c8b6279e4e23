"""The lists of jobs and verdicts, their filters, and the charts."""

import json
import re
from contextlib import closing

import pytest
from playwright.sync_api import expect
from support.dashboard import HOSTILE, enter, expect_statuses, rows
from support.jobs import cancel, start_sleeper

BLOCKED = {"code": HOSTILE}
TOP_OF = "row => Math.round(row.getBoundingClientRect().top)"


def add_jobs(client, count, **fields):
    """Blocked jobs cost no sandbox. They are sent raw, as checking them all takes seconds."""
    body = {"defaults": BLOCKED | fields, "jobs": [{}] * count}
    with closing(client.send("POST", "/batch", body)) as sent:
        return [job["id"] for job in json.load(sent.getresponse())["items"]]


def search(page, text):
    page.get_by_role("searchbox").fill(text)
    page.keyboard.press("Enter")


def row_of(page, some_id):
    return rows(page).filter(has_text=some_id[-8:])


def legend(tab, chart):
    return tab.card(chart).locator("ul li")


def name_of(client):
    return client.get("/limits").json["owner"]


def test_a_users_jobs_are_listed_live_charted_and_filtered(tab, keyed, user):
    keyed.client.execute("print('another key')")
    first = user.execute(
        "print(1)", metadata={"suite": "two words", "id": 2**63 - 1}, expected_output="2"
    )
    page = enter(tab, user, "jobs")
    expect_statuses(page, "succeededwrong")
    expect(rows(page).locator(".tag")).to_have_text(["suite two words", f"id {2**63 - 1}"])
    user.execute("1/0")
    user.execute(HOSTILE)
    expect(legend(tab, "Throughput")).to_have_text(["succeeded 1", "blocked 1", "other 1"])
    expect(legend(tab, "Verdicts")).to_have_text(["allow 2", "warn 0", "block 1"])
    expect(tab.card("Latency")).to_contain_text(re.compile(r"[\d.]+ m?s median run"))
    expect(page.get_by_label("Owner")).to_be_hidden()

    page.get_by_label("Status").select_option("failed")
    expect(rows(page)).to_contain_text(["ZeroDivisionError: division by zero"])
    page.get_by_label("Status").select_option("Graded, not passed")
    expect_statuses(page, "succeededwrong")
    for text in ("suite=two words", first["sha256"], first["sha256"][:8]):
        tab.visit("jobs")
        expect(rows(page)).to_have_count(3)
        search(page, text)
        expect_statuses(page, "succeededwrong")


def test_charts_counts_and_search_reach_past_thousands_of_jobs(tab, user):
    running = start_sleeper(user)
    session = user.post("/sessions", {}).expect(201)["id"]
    call = user.post(f"/sessions/{session}/execute", BLOCKED).expect(200)["id"]
    oldest, *_ = add_jobs(user, 1000)
    add_jobs(user, 1000)
    add_jobs(user, 998)
    page = enter(tab, user, "jobs?span=1h")
    expect(tab.card("Throughput")).to_contain_text("3,000 jobs in 1 h")
    expect(legend(tab, "Verdicts").last).to_have_text("block 2,999")
    expect(page.locator(".activity .status")).to_have_text(["1 running", "0 queued"])

    shown = f"job_…{oldest[-8:]}"
    found_by = {shown: oldest, running[-8:].upper(): running, f"ses_...{session[-8:]}": call}
    found_by |= {f"job_{oldest[-8:]}": oldest, session.upper(): call}
    for text, job_id in found_by.items():
        search(page, text)
        expect(rows(page).get_by_role("link")).to_have_text([f"job_…{job_id[-8:]}"])
    search(page, "0" * 8)
    expect(tab.card("Latest")).to_contain_text("Nothing matches")
    search(page, oldest.upper())
    expect(page.get_by_role("heading", level=1)).to_have_text(oldest)
    cancel(user, running)
    user.delete(f"/sessions/{session}")


def test_an_admin_sees_whose_a_job_is_and_what_that_key_has_run(tab, keyed, user):
    add_jobs(keyed.client, 1)
    job_id, _ = add_jobs(user, 2)
    name = name_of(user)
    page = enter(tab, keyed.client, "jobs")
    row_of(page, job_id).get_by_role("link", name=name).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(f"Jobs of {name}")
    expect(page.get_by_label("Owner")).to_have_value(name)
    expect(rows(page)).to_have_count(2)
    expect(tab.card("Throughput")).to_contain_text("2 jobs in")

    page.get_by_role("link", name="History").click()
    expect(rows(page).get_by_role("link", name="$CORDON_API_KEY").first).to_be_visible()
    page.get_by_label("Owner").fill(name)
    page.keyboard.press("Enter")
    expect(rows(page).filter(has_not_text=name)).to_have_count(0)
    expect(rows(page).first).to_contain_text(name)
    page.get_by_label("Owner").fill("two,names")
    page.keyboard.press("Enter")
    expect(tab.card("Verdicts")).to_contain_text("expected the name of one key")


def test_history_is_found_by_hash_and_by_the_digits_that_it_shows(tab, user):
    user.analyze("print(1)")
    job = user.execute(HOSTILE)
    user.analyze(HOSTILE, refresh=True)
    page = enter(tab, user, "history")
    expect_statuses(page, "block", "block", "allow")
    search(page, job["sha256"][:8])
    expect_statuses(page, "block", "block")
    search(page, job["sha256"])
    expect(page.locator("aside .card")).to_have_count(2)
    expect(page.locator(".line.marked")).to_have_attribute("data-line", "3")
    expect_statuses(page, "blocked")

    tab.visit("history/not-a-hash")
    expect(page.get_by_role("main")).to_contain_text("64 hex digits")


def test_what_is_typed_outlasts_refreshes_and_other_filters(tab, user):
    add_jobs(user, 51)
    page = enter(tab, user, "jobs")
    box, older = page.get_by_role("searchbox"), page.get_by_role("link", name="Older")
    box.press_sequentially("half")
    expect(row_of(page, add_jobs(user, 1)[0])).to_be_visible()
    expect(box).to_be_focused()
    page.get_by_label("Status").select_option("blocked")
    page.get_by_role("link", name="1h").click()
    expect(tab.card("Throughput")).to_contain_text("52 jobs in 1 h")
    expect(page.get_by_role("link", name="1h")).to_be_focused()

    older.focus()
    expect(row_of(page, add_jobs(user, 1)[0])).to_be_attached()
    expect(older).to_be_focused()
    page.keyboard.press("Enter")
    expect(rows(page)).to_have_count(3)
    expect(box).to_have_value("half")
    expect(page.get_by_label("Status")).to_have_value("blocked")


def test_the_place_outlasts_new_rows_a_visit_to_a_job_and_a_flood(tab, user):
    read = add_jobs(user, 50)[25]
    page = enter(tab, user, "jobs")
    row = row_of(page, read)
    row.evaluate("row => row.scrollIntoView()")
    row.get_by_role("link").focus()
    top = row.evaluate(TOP_OF)
    expect(row_of(page, add_jobs(user, 2)[0])).to_be_attached()
    assert row.evaluate(TOP_OF) == pytest.approx(top, abs=1)

    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text(read)
    page.go_back()
    expect(row.get_by_role("link")).to_be_focused()
    assert row.evaluate(TOP_OF) == pytest.approx(top, abs=1)

    newest = add_jobs(user, 60)[-1]
    latest = page.get_by_role("button", name="Show the latest")
    expect(latest).to_be_in_viewport()
    expect(row.get_by_role("link")).to_be_focused()
    latest.click()
    expect(row_of(page, newest)).to_be_attached()


def test_a_phones_list_has_the_date_and_the_owner(tab, keyed, user):
    job = user.post("/execute", BLOCKED).expect(200)
    tab.page.set_viewport_size({"width": 375, "height": 740})
    row = row_of(enter(tab, keyed.client, "jobs"), job["id"])
    date = row.locator("time:visible")
    expect(date).to_have_text(re.compile(r"[A-Z][a-z]{2} \d+, \d"))
    expect(date).to_have_attribute("datetime", job["created_at"])
    date.scroll_into_view_if_needed()
    expect(date).to_be_in_viewport(ratio=0.99)
    expect(row.get_by_role("link", name=job["owner"])).to_be_visible()


def test_a_chart_is_read_with_the_arrow_keys(tab, user):
    add_jobs(user, 3)
    page = enter(tab, user, "jobs?span=7d")
    expect(legend(tab, "Verdicts").last).to_have_text("block 3")
    tab.card("Verdicts").get_by_role("img").focus()
    for _ in range(3):
        page.keyboard.press("ArrowLeft")
    expect(legend(tab, "Verdicts").last).to_have_text("block 0")
