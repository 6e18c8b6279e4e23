"""Points E2B's clients at a service of the tests, and at nothing else."""

import contextlib
import os
from unittest import mock
from urllib.parse import urlsplit

KEYLESS = "e2b_0"  # the clients will not start without a key


def e2b_environment(service, key=None):
    """This process's variables, with none that could lead elsewhere."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("E2B_") and not name.lower().endswith("_proxy")
    }
    return kept | {
        "E2B_API_URL": f"{service.url}/e2b",
        "E2B_SANDBOX_URL": f"{service.url}/e2b",
        "E2B_API_KEY": key or KEYLESS,
        # A client that ignored those URLs would build "https://PREFIX.DOMAIN". With this domain the
        # prefix becomes a user name, and the host is still the service.
        "E2B_DOMAIN": f"unused@{urlsplit(service.url).netloc}",
    }


@contextlib.contextmanager
def e2b_pointed_at(service, key=None):
    with mock.patch.dict(os.environ, e2b_environment(service, key), clear=True):
        yield
