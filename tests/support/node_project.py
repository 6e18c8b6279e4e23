"""Installs the Node projects of tests/clients/, outside the source tree."""

import fcntl
import json
import re
import shutil
import subprocess

import pytest

from support.shared import ROOT


def _major_version(text):
    return int(re.search(r"\d+", text).group())


def _require_node(package):
    if not (shutil.which("node") and shutil.which("npm")):
        pytest.skip("node and npm are not both installed")
    wanted = package.get("engines", {}).get("node", ">=0")
    found = subprocess.check_output(["node", "--version"], text=True).strip()
    if _major_version(found) < _major_version(wanted):
        pytest.skip(f"{package['name']} needs Node {wanted}, and this is {found}")


def node_project(name):
    """Returns build/clients/NAME: a copy of tests/clients/NAME, with its locked packages.

    Scripts must run from the copy, since Node looks for packages beside the script. The project's
    .npmrc should set omit-lockfile-registry-resolved, so that its lock file suits any registry.
    """
    source, copy = ROOT / "tests/clients" / name, ROOT / "build/clients" / name
    _require_node(json.loads((source / "package.json").read_text()))
    wanted = (source / "package-lock.json").read_bytes()
    installed = copy / "node_modules/.installed-lock"
    copy.mkdir(parents=True, exist_ok=True)
    with (copy / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # other pytest workers may want it too
        shutil.copytree(
            source, copy, dirs_exist_ok=True, ignore=shutil.ignore_patterns("node_modules")
        )
        if not installed.exists() or installed.read_bytes() != wanted:
            command = ["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund"]
            result = subprocess.run(command, cwd=copy, capture_output=True, text=True)
            assert result.returncode == 0, f"npm ci failed in {copy}:\n{result.stderr}"
            installed.write_bytes(wanted)
    return copy
