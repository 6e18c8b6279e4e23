"""What `./run` asks of apt on a distribution that lacks packages. Stand-ins replace apt."""

import shutil
import subprocess
import sys

import pytest
from support.shared import ROOT

STAND_INS = {
    "sudo": 'exec "$@"',
    "dpkg-query": 'grep -qxF "${@: -1}" installed && echo installed',
    "apt-cache": """
        printf '%s\\n' "${@:2}" | grep -xFf known | sed 's,$, | 1.0 | file:/ main Packages,'""",
    "apt-get": """
        echo "$1" >>calls
        [[ $1 == install ]] || exit 0
        for name in "${@:2}"; do
            [[ $name == -* ]] || grep -xF "$name" known >>installed || exit 100
        done""",
    "playwright": 'echo "$1" >>calls',
    "python": f'PYTHONPATH={ROOT}/tests exec {sys.executable} "$@"',
}
SNAP_STUB = '#!/bin/sh\nexec /snap/bin/chromium "$@"\n'
TOOLS = ["bash", "dirname", "env", "grep", "sed", "tr", "awk", "head", "mkdir", "touch"]


@pytest.fixture
def install(tmp_path):
    """install(known packages, entries) returns apt-get's calls, and all that is then installed."""
    for directory in ("bin", "scripts"):
        (tmp_path / directory).mkdir()
    for name, text in STAND_INS.items():
        (tmp_path / "bin" / name).write_text(f"#!/bin/bash\n{text}\n")
        (tmp_path / "bin" / name).chmod(0o755)
    script = shutil.copy(ROOT / "scripts/setup.sh", tmp_path / "scripts")
    for name in TOOLS:  # Nothing else is on PATH, so the host's own browser is not found.
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    (tmp_path / "installed").touch()

    def run(known, entries="", function="install_available_packages"):
        (tmp_path / "known").write_text("\n".join(known.split()) + "\n")
        (tmp_path / "calls").write_text("")
        command = f'source {script}; {function} "$@" || true'
        env = {"PATH": f"{tmp_path}/bin"}
        subprocess.run(["bash", "-c", command, "bash", *entries.split()], env=env, check=True)
        return [(tmp_path / name).read_text().split() for name in ("calls", "installed")]

    return run


def test_a_lacking_package_stops_no_other_and_is_looked_for_once(install):
    known, entries = "python3 a old new-c old-c", "a lacking new|old new-c|old-c"
    assert install(known, entries) == [["update", "install"], ["a", "old", "new-c"]]
    assert install(known, entries) == [[], ["a", "old", "new-c"]]


def test_packages_are_not_given_up_while_there_are_no_package_lists(install):
    assert install("", "a") == [["update"], []]
    assert install("python3 a", "a") == [["update", "install"], ["a"]]


@pytest.mark.parametrize("is_link", [False, True], ids=["script", "link"])
def test_a_snap_is_no_browser_so_playwright_fetches_one(install, tmp_path, is_link):
    program = tmp_path / "bin" / ("snap" if is_link else "chromium")
    program.write_text("\x7fELF" if is_link else SNAP_STUB)
    program.chmod(0o755)
    if is_link:
        (tmp_path / "bin/chromium").symlink_to(program)
    calls, _ = install("python3", function="provide_browser")
    assert calls == ["update", "install-deps", "install"]
    assert install("python3", function="provide_browser") == [["install"], []]


def test_a_packaged_browser_is_installed_and_used(install, tmp_path):
    (tmp_path / "bin/chromium-headless-shell").symlink_to(sys.executable)
    known = "python3 chromium-headless-shell"
    assert install(known, function="provide_browser") == [["update", "install"], known.split()[1:]]
