"""Data sets and cases that are kept beside the checkout, not in it."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"


def shared_path(name):
    """The path of ../shared/NAME. Skips the test, or its whole module, if that is absent."""
    path = SHARED / name
    if not path.exists():
        pytest.skip(f"../shared/{name} is not beside this checkout", allow_module_level=True)
    return path


def run_shared_cases(service, name):
    command = [sys.executable, shared_path("tools/cases.py"), service.url, shared_path(name)]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
