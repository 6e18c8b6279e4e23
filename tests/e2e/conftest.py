import contextlib
import os
import subprocess
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

from support.fleet import REPLICAS, Fleet  # noqa: E402
from support.postgres import Postgres, shared_postgres  # noqa: E402
from support.service import IS_ROOT, Service  # noqa: E402

OTHER_NODES = [path for path in os.environ.get("CORDON_TEST_NODES", "").split(":") if path]


@pytest.fixture(scope="session")
def service():
    """The default service: keyless, warm, and shared by a worker's tests, so make no key on it.

    With CORDON_TEST_REPLICAS=N, it is that many replicas behind a round-robin balancer.
    """
    with Fleet("--start", "warm", size=REPLICAS) if REPLICAS else Service() as shared:
        shared.wait_until_warm()
        yield shared


@pytest.fixture(scope="session")
def client(service):
    return service.balanced if REPLICAS else service.client


@pytest.fixture(scope="session", params=["host", *OTHER_NODES])
def node(request):
    """A client of a service that runs the host's Node, and then one for each of the others."""
    if request.param == "host":
        yield request.getfixturevalue("client")
        return
    with Service("--start", "cold", "--toolchain", request.param) as other:
        yield other.client


def service_factory():
    with contextlib.ExitStack() as services:

        def make(*flags, start=True, warm=False, **options):
            made = Service(*flags, **options)
            services.callback(made.close)
            return made.start(warm) if start else made

        yield make


@pytest.fixture
def start_service():
    """start_service(*flags, start=True, warm=False, **options of Service), for one test.

    Templates take seconds of CPU to start: pass "--start", "cold" unless the test is about them.
    """
    yield from service_factory()


@pytest.fixture(scope="module")
def start_module_service():
    """The same, for fixtures that last as long as a module."""
    yield from service_factory()


@pytest.fixture
def database():
    """An empty PostgreSQL database, on a server that a worker's tests share."""
    made = shared_postgres().create_database()
    yield made
    made.drop()


@pytest.fixture
def postgres():
    """A server of the test's own, to stop, kill or freeze. Name it before `start_fleet`."""
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def fleet():
    """Three healthy replicas that a worker's tests share, so make no key and stop nothing."""
    with Fleet() as shared:
        yield shared


def fleet_factory():
    with contextlib.ExitStack() as fleets:

        def make(*flags, start=True, **options):
            made = Fleet(*flags, **options)
            fleets.callback(made.close)
            return made.start() if start else made

        yield make


@pytest.fixture
def start_fleet():
    """start_fleet(*flags, start=True, **options of Fleet), for one test."""
    yield from fleet_factory()


@pytest.fixture(scope="module")
def start_module_fleet():
    """The same, for fixtures that last as long as a module."""
    yield from fleet_factory()


@pytest.fixture
def small_disk(tmp_path):
    """16 MiB in a mount namespace: a prefix that enters it, and its path there and here."""
    if not IS_ROOT:
        pytest.skip("only root can mount a disk and still map the sandbox's user")
    script = 'mount -t tmpfs -o size=16m small "$0" && echo ready && read -r _'
    command = ["unshare", "--mount", "sh", "-c", script, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"ready\n"
        prefix = ["nsenter", "--mount", "--target", holder.pid]
        yield prefix, tmp_path, Path(f"/proc/{holder.pid}/root{tmp_path}")
