"""The ways of running a program that are compared. Each `run` returns what the program printed."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

PYTHON = "/usr/bin/python3"

COMMANDS = {
    "python": lambda code: [PYTHON, "-c", code],
    "javascript": lambda code: ["node", "-e", code],
    "bash": lambda code: ["bash", "-c", code],
    "c": lambda code: [
        "sh",
        "-c",
        'printf %s "$0" >main.c && gcc -O2 -pipe -pthread main.c -o main -lm && exec ./main',
        code,
    ],
}


class Cordon:
    """Through HTTP on one kept-alive connection, with rules and storage."""

    def __init__(self, service, path="/execute", **fields):
        self._connection = service.client.connect()
        self._path, self._fields = path, fields

    def post(self, path, body, status=200):
        self._connection.request("POST", path, json.dumps(body).encode())
        return self._answer(status)

    def get(self, path):
        self._connection.request("GET", path)
        return self._answer(200)

    def _answer(self, status):
        response = self._connection.getresponse()
        answer = json.loads(response.read())
        assert response.status == status, answer
        return answer

    def run(self, language, code):
        job = self.post(self._path, {"language": language, "code": code} | self._fields)
        assert job["status"] == "succeeded", job
        assert not job["analysis"]["cached"], "a verdict was reused"
        return job["stdout"]


class Plain:
    """No sandbox. It has Cordon's BLAS settings, and a font cache that lasts between runs."""

    def __init__(self):
        self._home = tempfile.TemporaryDirectory(prefix="cordon-bench-", dir="/dev/shm")
        self.home = self._home.name
        self.env = {
            name: value for name, value in os.environ.items() if name.startswith("OPENBLAS_")
        } | {
            "PATH": "/usr/local/bin:/usr/bin:/bin",
            "HOME": self.home,
            "LANG": "C.UTF-8",
            "OPENBLAS_NUM_THREADS": "1",
            "OMP_NUM_THREADS": "1",
        }

    def prefix(self):
        return []

    def build(self, code):
        """Compiles a C program as Cordon does, and returns its path."""
        binary = f"{self.home}/built"
        command = ["gcc", "-O2", "-pipe", "-pthread", "-xc", "-", "-o", binary, "-lm"]
        subprocess.run(command, input=code, text=True, check=True)
        return binary

    def run(self, language, code):
        return self.execute(COMMANDS[language](code))

    def execute(self, command, stdin=None):
        options = {"capture_output": True, "text": True, "env": self.env, "cwd": self.home}
        done = subprocess.run([*self.prefix(), *command], input=stdin, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout


class Bubblewrap(Plain):
    """Every namespace, and neither seccomp nor a cgroup."""

    def prefix(self):
        words = ["bwrap", "--unshare-all", "--die-with-parent", "--new-session"]
        for path in map(Path, ("/usr", "/etc", "/bin", "/lib", "/lib64")):
            if path.is_symlink():
                words += ["--symlink", str(path.readlink()), str(path)]
            elif path.exists():
                words += ["--ro-bind", str(path), str(path)]
        words += ["--proc", "/proc", "--dev", "/dev", "--bind", self.home, self.home]
        return [*words, "--tmpfs", "/tmp", "--chdir", "/tmp"]


FORK_SERVER = """
import gc, json, os, sys
exec(json.loads(sys.stdin.readline()), {})
gc.freeze()
print("\\0", flush=True)
for line in sys.stdin:
    if not os.fork():
        exec(json.loads(line), {})
        sys.stdout.flush()
        os._exit(0)
    os.wait()
    print("\\0", flush=True)
"""


class Fork(Plain):
    """A fork of an interpreter that has run the same program once, with no sandbox."""

    def __init__(self, warm_up):
        super().__init__()
        pipe = subprocess.PIPE
        self._server = subprocess.Popen(
            [PYTHON, "-c", FORK_SERVER],
            stdin=pipe,
            stdout=pipe,
            text=True,
            env=self.env,
            cwd=self.home,
        )
        self.run("python", warm_up)

    def run(self, _language, code):
        print(json.dumps(code), file=self._server.stdin, flush=True)
        printed = ""
        while (line := self._server.stdout.readline()) != "\0\n":
            assert line, "the fork server ended"
            printed += line
        return printed

    def close(self):
        self._server.communicate()
