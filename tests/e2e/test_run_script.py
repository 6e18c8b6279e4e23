"""`./run` asks systemd for a delegated scope. Stand-ins replace systemd and the build."""

import os
import shutil
import subprocess

import pytest
from support.shared import ROOT

SYSTEMD_RUN = """#!/bin/bash
[[ $SYSTEMD != absent ]] || { echo "Failed to connect to bus" >&2; exit 1; }
while [[ $1 != -- ]]; do options+=" $1"; shift; done
shift
[[ $SYSTEMD != expanding ]] || set -- "${@//\\$\\$/\\$}"
SCOPE=$options exec "$@"
"""


def run_script(directory, systemd, *flags):
    """Returns the options of the scope that the service was started in, and its arguments."""
    scripts = {
        "scripts/targets/build": "#!/bin/sh\n",
        "build/cordon": '#!/bin/sh\nprintf "%s\\n" "$SCOPE" "$@"\n',
        "bin/systemd-run": SYSTEMD_RUN,
    }
    for name, text in scripts.items():
        path = directory / name
        path.parent.mkdir(parents=True)
        path.write_text(text)
        path.chmod(0o755)
    env = {"PATH": f"{directory}/bin:{os.environ['PATH']}", "SYSTEMD": systemd}
    command = [shutil.copy(ROOT / "run", directory), *flags]
    result = subprocess.run(command, env=env, capture_output=True, text=True, check=True)
    assert not result.stderr
    scope, *arguments = result.stdout.splitlines()
    return scope.split(), arguments


@pytest.mark.parametrize("systemd", ["literal", "expanding"])
def test_the_service_starts_in_a_delegated_scope(tmp_path, systemd):
    scope, arguments = run_script(tmp_path, systemd, "--data-dir", "a b$$c")
    assert {"--scope", "Delegate=yes"} <= set(scope)
    assert ("--user" in scope) == (os.geteuid() != 0)
    assert arguments == ["serve", "--data-dir", "a b$$c"]


def test_the_service_starts_where_systemd_offers_no_scope(tmp_path):
    assert run_script(tmp_path, "absent", "--workers", "1") == ([], ["serve", "--workers", "1"])
