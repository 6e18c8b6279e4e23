"""A sandbox behaves as an ordinary Linux machine, with a cgroup and without one."""

import os
import stat
from pathlib import Path

import pytest
from support import host
from support.running import FORCE_COLD, LIGHT, UNJUDGED, output_of, started
from support.service import Service
from support.sessions import Session

WARM_AND_COLD = pytest.mark.parametrize("env", [{}, FORCE_COLD], ids=["warm", "cold"])


@pytest.fixture(scope="module", params=["default", "ordinary-user"])
def client(request, service):
    if request.param == "default":
        yield service.client
        return
    with host.running_as("user") as user, started(Service(*UNJUDGED, *LIGHT, **user)) as own:
        yield own.client


def test_two_hundred_threads_work_by_default(client):
    code = (
        "import threading\n"
        "from concurrent.futures import ThreadPoolExecutor\n"
        "everyone = threading.Barrier(200, timeout=60)\n"
        "with ThreadPoolExecutor(200) as pool:\n"
        "    print(sum(pool.map(lambda _: everyone.wait(), range(200))))\n"
    )
    assert output_of(client, code) == output_of(client, code, env=FORCE_COLD) == "19900\n"
    with Session(client) as session:
        assert session.output(code, limits={"timeout_ms": 60000}) == "19900\n"


def test_etc_holds_only_what_any_user_of_the_host_may_read(client):
    shown = output_of(client, "find /etc -type f", language="bash").split("\n")[:-1]
    made_up = {"passwd", "group", "hostname", "hosts", "nsswitch.conf", "resolv.conf", "timezone"}
    for path in map(Path, shown):
        if path.name not in made_up | {"ld.so.preload"}:
            assert path.stat().st_mode & stat.S_IROTH, path
    private = ["shadow", "machine-id", "fstab", "environment", "ssh", "ssl/private", "apt"]
    with_passwords = ["pip.conf", "npmrc", "gitconfig", "maven/settings.xml", "R/Renviron.site"]
    for name in private + with_passwords:
        assert not [path for path in shown if Path(path).is_relative_to(f"/etc/{name}")]


def test_installed_programs_find_their_settings(client):
    patterns = ["alternatives/awk", "fonts/fonts.conf", "java*/security/java.security", "R/ldpaths"]
    patterns += ["php/*/cli/php.ini", "ImageMagick*/policy.xml", "mime.types", "matplotlibrc"]
    patterns += ["ssl/certs/ca-certificates.crt", "ssl/certs/java/cacerts", "services"]
    paths = [str(path) for pattern in patterns for path in Path("/etc").glob(pattern)]
    sizes = output_of(client, 'stat -L -c %s "$@"', language="bash", args=paths)
    assert paths and sizes.split() == [str(os.stat(path).st_size) for path in paths]
