"""A real ipykernel with the libraries that sessions have, to compare them with."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

SYSTEM_PYTHON = "/usr/bin/python3"


class Kernel:
    """`start_ms` and each answer's "ms" are measured by the kernel's own client."""

    def __init__(self):
        self._home = tempfile.TemporaryDirectory(prefix="cordon-kernel-")
        home = self._home.name
        os.mkdir(f"{home}/work")
        env = {name: value for name, value in os.environ.items() if name.startswith("OPENBLAS_")}
        env |= {"PATH": "/usr/bin:/bin", "HOME": home, "LANG": "C.UTF-8", "SHELL": "/bin/bash"}
        self._driver = subprocess.Popen(
            [SYSTEM_PYTHON, "-I", Path(__file__).with_name("kernel_driver.py"), f"{home}/socket"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=env | {"PYDEVD_DISABLE_FILE_VALIDATION": "1"},
            cwd=f"{home}/work",
        )
        self.start_ms = self._read()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._driver.communicate()
        self._home.cleanup()

    def _read(self):
        line = self._driver.stdout.readline()
        assert line, "the kernel's driver ended; it needs python3-ipykernel"
        return json.loads(line)

    def run(self, code):
        print(json.dumps(code), file=self._driver.stdin, flush=True)
        return self._read()
