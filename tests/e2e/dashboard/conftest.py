"""One browser and one service with keys for each file. Each test has a tab and a key of its own.

They end with the file, because Playwright's event loop would break other files' use of asyncio.
"""

import itertools
import re

import pytest
from support.browser import Tab, chromium
from support.dashboard import ADMIN_KEY
from support.jobs import COLD

# With this, a test need not sit out the pauses between polls.
HURRY_POLLS = """{
  const wait = setTimeout;
  setTimeout = (act, ms) => wait(act, ms / 5);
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


@pytest.fixture
def tab(context, keyed):
    opened = Tab(context, keyed.url)
    yield opened
    opened.page.close()
    assert not opened.errors
    assert not opened.breaches
    assert not [url for url in opened.requested if re.search(f"cordon_|{ADMIN_KEY}", url)]
