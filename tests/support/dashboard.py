"""What the dashboard's test files share. Their fixtures are in tests/e2e/dashboard/conftest.py."""

import json

from playwright.sync_api import expect

ADMIN_KEY = "an-admin-key-for-the-dashboard"
MARKUP = "<img src=x onerror=document.title=1><script>document.title=1</script>"
# Judged hostile, and harmless to run.
HOSTILE = "import os\nif os.getpid() < 0:\n    os.system('rm -rf /')\n"
NOWHERE = "nowhere"  # At this place the dashboard is loaded, and draws no page.
PATIENT = {"timeout_ms": 120_000}
DRAWS = "from PIL import Image\nImage.new('RGB', (7, 5)).save('a #1.png')\n"


def enter(tab, client, place):
    """Opens the place on the client's service, signed in with its key, and returns the page."""
    if tab.page.url == f"{client.url}/#/{NOWHERE}":  # Signing in would load the page again.
        tab.call("lib/api.js", "rememberKey", client.key)
        tab.visit(place)
    else:
        tab.url = client.url
        tab.visit(place)
        tab.sign_in(client.key)
    expect(tab.button("Sign out")).to_be_visible()
    return tab.page


def rows(page):
    return page.locator("table.rows tbody tr")


def expect_statuses(page, *statuses):
    expect(rows(page).locator("td:first-child")).to_have_text(list(statuses))


def answer(page, choice):
    """Answers the question that is asked before something is lost."""
    page.get_by_role("alertdialog").get_by_role("button", name=choice, exact=True).click()
    expect(page.get_by_role("alertdialog")).to_have_count(0)


def expect_fit(page):
    """Checks that nothing is cut off, or makes the page scroll sideways, on a phone."""
    page.set_viewport_size({"width": 375, "height": 740})
    too_wide = "all => all.filter(each => each.scrollWidth > each.clientWidth).length"
    assert page.locator("html, .card, .files li, .items li").evaluate_all(too_wide) == 0


def stored_text(page):
    """All that the browser keeps for the page."""
    return page.evaluate("JSON.stringify([sessionStorage, localStorage, document.cookie])")


def open_in_playground(tab, job):
    tab.visit(f"jobs/{job['id']}")
    expect(tab.page.get_by_role("heading", level=1)).to_have_text(job["id"])
    tab.button("Open in playground").click()


def press_run(tab, user):
    """Presses Run, and returns the job once it has ended."""
    with tab.page.expect_response("**/execute") as accepted:
        tab.button("Run").click()
    return user.finished(accepted.value.json()["id"])


def stored_request(user, job):
    """As text, in which 1.0 differs from 1. The playground sets `async`, to watch the job."""
    return json.dumps(user.get(f"/jobs/{job['id']}/request").json | {"async": True}, sort_keys=True)
