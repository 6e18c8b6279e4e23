"""One browser and one service with keys for each file. Each test has a key of its own.

They end with the file, because Playwright's event loop would break other files' use of asyncio.
"""

import itertools
import re
from contextlib import ExitStack

import pytest
from support.browser import Tab, chromium
from support.dashboard import ADMIN_KEY, NOWHERE
from support.jobs import COLD

# With this, a test need not sit out the pauses between polls.
HURRY_POLLS = """{
  const wait = setTimeout;
  setTimeout = (act, ms) => wait(act, ms / 5);
}"""

# Leaves the page and forgets the key. It returns false if a dialog would stay open.
TIDY_UP = """async (place) => {
  if (document.querySelector(":modal")) return false;
  location.hash = place;
  dispatchEvent(new Event("hashchange"));
  (await import("/dashboard/lib/caller.js")).forgetCaller();
  sessionStorage.clear();
  return true;
}"""

user_numbers = itertools.count()


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def keyed(start_module_service):
    """The service. Its own client has the admin key."""
    return start_module_service(*COLD, env={"CORDON_API_KEY": ADMIN_KEY})


@pytest.fixture
def user(keyed):
    """A client whose key has no jobs yet."""
    return keyed.client.with_key(keyed.create_key(f"user-{next(user_numbers)}"))


@pytest.fixture(scope="module")
def context(browser):
    """Shared for its cache of files. Each tab has a sessionStorage of its own."""
    shared = browser.new_context()
    shared.add_init_script(HURRY_POLLS)
    return shared


def check(tab):
    assert not tab.errors
    assert not tab.breaches
    assert not [url for url in tab.requested if re.search(f"cordon_|{ADMIN_KEY}", url)]


@pytest.fixture
def new_tab(context, keyed):
    """For a test of loading or signing in, or one that adds scripts or routes to its page."""
    opened = Tab(context, keyed.url)
    yield opened
    opened.page.close()
    check(opened)


@pytest.fixture(scope="module")
def spare_tabs():
    return []


@pytest.fixture
def tab(context, keyed, spare_tabs):
    """An earlier test's tab if there is one, since loading the page costs more than most tests."""
    opened = spare_tabs.pop() if spare_tabs else Tab(context, keyed.url)
    page, size = opened.page, opened.page.viewport_size
    yield opened
    with ExitStack() as cleanup:
        cleanup.callback(page.close)
        check(opened)
        if page.url.startswith(f"{keyed.url}/#") and page.evaluate(TIDY_UP, f"#/{NOWHERE}"):
            page.set_viewport_size(size)
            page.wait_for_url(f"**/#/{NOWHERE}")
            opened.requested.clear()
            spare_tabs.append(opened)
            cleanup.pop_all()
