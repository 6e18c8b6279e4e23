"""What `./run` asks of apt on a distribution that lacks packages. Stand-ins replace apt."""

import os
import shutil
import subprocess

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
}


@pytest.fixture
def install(tmp_path):
    """install(known packages, entries) returns apt-get's calls, and all that is then installed."""
    for directory in ("bin", "scripts"):
        (tmp_path / directory).mkdir()
    for name, text in STAND_INS.items():
        (tmp_path / "bin" / name).write_text(f"#!/bin/bash\n{text}\n")
        (tmp_path / "bin" / name).chmod(0o755)
    script = shutil.copy(ROOT / "scripts/setup.sh", tmp_path / "scripts")
    (tmp_path / "installed").touch()

    def run(known, entries):
        (tmp_path / "known").write_text("\n".join(known.split()) + "\n")
        (tmp_path / "calls").write_text("")
        command = f'source {script}; install_available_packages "$@" || true'
        env = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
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
