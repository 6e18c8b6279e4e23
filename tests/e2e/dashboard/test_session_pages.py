"""Sessions as notebooks, and their files, ports and snapshots."""

from playwright.sync_api import expect
from support.dashboard import DRAWS, NOWHERE, answer, enter, expect_fit, rows


def new_session(user, *bash_calls):
    """Returns its path, which is also its place in the dashboard."""
    session = f"sessions/{user.post('/sessions', {}).expect(201)['id']}"
    for code in bash_calls:
        user.post(f"/{session}/execute", {"language": "bash", "code": code}).expect(200)
    return session


def run_cell(page, code):
    """Returns the call's card."""
    count = page.locator(".call").count()
    page.get_by_label("Next cell").fill(code)
    page.keyboard.press("Control+Enter")
    expect(page.locator(".call")).to_have_count(count + 1)
    expect(page.get_by_role("button", name="Run", exact=True)).to_be_enabled()
    return page.locator(".call").nth(count)


def test_a_session_is_created_used_interrupted_and_ended(tab, user):
    page = enter(tab, user, "sessions")
    tab.button("New session").click()
    page.keyboard.type("700")
    tab.button("Create session").dblclick()
    expect(tab.card("Details")).to_contain_text("700 MB")
    (session,) = user.items("/sessions")

    run_cell(page, "x = 6")
    waiting = run_cell(page, "import time\nprint('asleep')\ntime.sleep(50)")
    expect(waiting.locator(".stdout")).to_have_text("asleep")
    tab.button("Interrupt").click()
    expect(waiting.get_by_role("status")).to_have_text("cancelled")
    pieces = run_cell(page, "display(x * 7)\nprint('after')").locator(".result pre, .stdout")
    expect(pieces).to_have_text(["42", "after"])
    expect(page.get_by_label("Next cell")).to_be_in_viewport(ratio=0.9)

    page.get_by_label("Next cell").fill("half typed")
    user.post(f"/sessions/{session['id']}/execute", {"code": f"{DRAWS}Image.open('a #1.png')"})
    expect(page.locator(".results img")).to_have_js_property("naturalWidth", 7)
    expect(page.get_by_label("Next cell")).to_be_focused()
    page.reload()
    expect(page.get_by_label("Next cell")).to_have_value("half typed")
    expect(page.locator(".call .code")).to_contain_text(["x = 6", "asleep", "after", "Image"])

    tab.button("End session").click()
    answer(page, "Cancel")
    assert user.get(f"/sessions/{session['id']}").json["status"] == "ready"
    tab.button("End session").click()
    answer(page, "End")
    expect(page.locator(".heading .status")).to_have_text("ended")
    tab.visit("sessions")
    expect(rows(page)).to_contain_text("ended")


def test_looking_neither_resumes_a_session_nor_keeps_it_alive(tab, user):
    session = new_session(user, "echo kept > notes.txt")
    page = enter(tab, user, session)
    tab.button("List files").click()
    expect(tab.button("notes.txt")).to_be_visible()

    def state():
        return user.get(f"/{session}").json

    def look():
        before = state()
        for comes_back in (False, True):
            if comes_back:
                tab.visit(NOWHERE)
                expect(tab.card("Details")).to_have_count(0)
                tab.visit(session)
            for _ in range(2):
                page.wait_for_event("response", lambda response: "session_id=" in response.url)
        assert state() == before

    look()
    tab.button("Pause session").click()
    answer(page, "Pause")
    expect(page.locator(".heading .status")).to_have_text("paused")
    look()
    expect(tab.card("Files")).to_contain_text("resumes the session")


def test_files_are_listed_downloaded_uploaded_and_deleted(tab, user):
    long_name = "dir/" + "long" * 60
    session = new_session(user, f"mkdir dir; touch {{1..250}} {long_name}; echo old > 'a #1.bin'")
    page = enter(tab, user, session)
    with page.expect_file_chooser() as chooser:
        tab.button("Upload").click()
    content = bytes(range(256))
    chooser.value.set_files({"name": "a #1.bin", "mimeType": "text/plain", "buffer": content})
    answer(page, "Replace")
    expect(tab.button("Upload")).to_be_enabled()
    tab.button("Show more (52 left)").click()
    with page.expect_download() as download:
        tab.button("a #1.bin").click()
    assert download.value.path().read_bytes() == content
    expect_fit(page)

    page.get_by_label("Filter the files").fill("dir/")
    tab.button(f"Delete {long_name}").click()
    answer(page, "Delete")
    expect(tab.button(long_name)).to_have_count(0)
    expect(page.get_by_label("Filter the files")).to_have_value("dir/")
    assert user.get(f"/{session}/files/{long_name}").status == 404


def test_a_port_is_opened_linked_and_closed(tab, user):
    session = new_session(user)
    page = enter(tab, user, session)
    page.get_by_role("spinbutton", name="Port").fill("8000")
    page.keyboard.press("Enter")
    link = tab.card("Ports").get_by_role("link")
    expect(link).to_have_attribute("rel", "noopener noreferrer")
    assert [port["url"] for port in user.items(f"/{session}/ports")] == [link.get_attribute("href")]
    tab.button("Close port 8000").click()
    answer(page, "Close port")
    expect(link).to_have_count(0)
    assert user.items(f"/{session}/ports") == []


def test_a_snapshot_is_taken_restored_forked_and_deleted(tab, user):
    session = new_session(user, "step=1")
    user.post(f"/{session}/execute", {"language": "js", "code": "let inNode = 1"}).expect(200)
    page = enter(tab, user, session)
    page.get_by_label("Language").select_option("bash")
    tab.button("Take a snapshot").dblclick()
    expect(tab.card("Snapshots")).to_contain_text("Not saved: inNode")
    (snapshot,) = user.items("/snapshots")
    expect(tab.card("Snapshots")).to_contain_text(snapshot["id"])
    expect(page.locator(".call")).to_have_count(2)
    marked = run_cell(page, "step=2\nnothing-by-this-name").locator(".line.marked")
    expect(marked).to_have_attribute("data-line", "2")
    page.get_by_role("button", name="Restore snap_").click()
    answer(page, "Restore")
    expect(page.get_by_text("Restored", exact=True)).to_be_visible()
    expect(run_cell(page, "echo $step").locator(".stdout")).to_have_text("1")

    tab.visit("snapshots")
    expect(page.get_by_role("heading", level=1)).to_have_text("Snapshots")
    page.get_by_role("button", name="Fork snap_").dblclick()
    expect(page.get_by_label("Next cell")).to_be_visible()
    fork, _ = user.items("/sessions")
    expect(page.get_by_role("heading", level=1)).to_have_text(fork["id"])

    tab.visit("snapshots")
    page.get_by_role("button", name="Delete snap_").press("Enter")
    expect_fit(page)
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_text("No snapshots yet")).to_be_visible()
