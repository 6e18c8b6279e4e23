"""CPython's own regression tests, from Debian's libpython3.X-testsuite."""

import json
import subprocess
import tempfile
from pathlib import Path

from support.host import ORDINARY_USER
from support.service import IS_ROOT

PYTHON = "/usr/bin/python3"
# None of these reaches for a network.
MODULES = (
    "json", "tempfile", "shutil", "select", "selectors", "poll", "epoll", "atexit", "csv", "fcntl",
    "fileio", "gc", "glob", "mmap", "pathlib", "pty", "queue", "random", "resource",
    "stat", "time", "traceback", "warnings", "weakref", "zipimport",
)  # fmt: skip

# Prints the outcome of each test of a module, as the last line.
RUNNER = """
import json, sys, unittest
from test import support
support.use_resources, support.verbose = [], 0

class Outcomes(unittest.TestResult):
    passed = []
    def addSuccess(self, test):
        self.passed.append((test, ""))

if __name__ == "__main__":
    result = Outcomes()
    unittest.defaultTestLoader.loadTestsFromName("test.test_" + sys.argv.pop()).run(result)
    kinds = {"passed": result.passed, "skipped": result.skipped,
             "failed": result.failures + result.errors}
    print("\\n" + json.dumps({test.id(): (kind, why[-300:])
                             for kind, tests in kinds.items() for test, why in tests}))
"""
LIMITS = {"timeout_ms": 600000, "memory_mb": 1024, "disk_mb": 512, "processes": 512}


def is_installed():
    return not subprocess.run(
        [PYTHON, "-c", "import test.test_json"], capture_output=True
    ).returncode


def outcomes_outside(module):
    user = {"user": ORDINARY_USER, "group": ORDINARY_USER, "extra_groups": []} if IS_ROOT else {}
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o777)
        Path(name, "main.py").write_text(RUNNER)
        result = subprocess.run(
            [PYTHON, "main.py", module],
            cwd=name,
            env={"LANG": "C.UTF-8", "PATH": "/usr/bin:/bin", "HOME": name},
            input="",
            capture_output=True,
            text=True,
            check=True,
            **user,
        )
    return json.loads(result.stdout.splitlines()[-1])


def compare(client, module):
    """(how many tests pass outside, descriptions of those of them that do not pass inside)"""
    passing = [test for test, (kind, _) in outcomes_outside(module).items() if kind == "passed"]
    job = client.submit(RUNNER, args=[module], limits=LIMITS)
    while job["status"] in ("queued", "running"):
        job = client.job(job["id"], wait_ms=60000)
    if job["status"] != "succeeded":
        return len(passing), [f"{module}: {job['error']}"]
    inside = json.loads(job["stdout"].splitlines()[-1])
    outcomes = {test: inside.get(test, ["not run"]) for test in passing}
    return len(passing), [f"{test}: {end}" for test, end in outcomes.items() if end[0] != "passed"]
