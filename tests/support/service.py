"""Runs the real binary.

CORDON_BUILD names the build directory, if it is not build/. When the tests run as root,
CORDON_TEST_USER=UID runs every service as that ordinary user. CORDON_TEST_PYTHON is every
service's --python. CORDON_TEST_DATABASE=1 gives every service a PostgreSQL database of its own,
unless its `env` names CORDON_DATABASE_URL.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from support.client import Client, wait_for
from support.postgres import shared_postgres
from support.shared import ROOT

BUILD = ROOT / os.environ.get("CORDON_BUILD", "build")
BINARY = BUILD / "cordon"
IS_ROOT = os.geteuid() == 0
DEFAULT_USER = int(os.environ.get("CORDON_TEST_USER", "0")) if IS_ROOT else 0
PYTHON = os.environ.get("CORDON_TEST_PYTHON", "/usr/bin/python3")
ON_POSTGRESQL = os.environ.get("CORDON_TEST_DATABASE") == "1"
SEAL_KEY = "the seal key that all replicas in the tests share"

SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|SUMMARY): \w+Sanitizer|: runtime error: ")


def replica_variables(database):
    return {"CORDON_DATABASE_URL": database.url, "CORDON_SEAL_KEY": SEAL_KEY, "CORDON_NODE": "a"}


class Service:
    """`cordon serve FLAGS`, on a free port and with a data directory of its own.

    env      variables to add; None removes one. The client uses CORDON_API_KEY if it is here
    binary   another build of the service
    prefix   a command that ends by executing its arguments, such as ("prlimit", "--nofile=99")
    user     the uid to run as, if the tests run as root; 0 stays root whatever the default
    tls      the ssl.SSLContext with which the client trusts the service

    `directory` is a temporary one that the service's user owns; `data_dir` is inside it.
    `flags` and `env` may be changed between starts.
    """

    def __init__(self, *flags, env=None, binary=BINARY, prefix=(), user=DEFAULT_USER, tls=None):
        self.flags, self.env, self.prefix = list(flags), dict(env or {}), list(prefix)
        self.user = user if IS_ROOT else 0
        self.directory = Path(tempfile.mkdtemp(prefix="cordon-test-"))
        self.directory.chmod(0o755)
        self.data_dir = self.directory / "data"
        self.binary = binary
        if self.user:
            os.chown(self.directory, self.user, self.user)
            self.binary = shutil.copy(binary, self.directory)  # the checkout may be out of reach
        self.database = None
        if ON_POSTGRESQL and "CORDON_DATABASE_URL" not in self.env:
            self.database = shared_postgres().create_database()
        self.process = None
        self.is_frozen = False
        self.client = Client(None, self.env.get("CORDON_API_KEY"), tls)
        self._log_path = self.directory / "service.log"
        self._log_path.touch()

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_):
        self.close()

    @property
    def url(self):
        return self.client.url

    @property
    def port(self):
        return int(self.url.rsplit(":", 1)[1])

    @property
    def pid(self):
        return self.process.pid

    @property
    def log(self):
        """All that it has printed, over every start."""
        return self._log_path.read_text(errors="replace")

    def log_entries(self, message=None):
        """The whole structured lines of the log: all, or those with this message."""
        entries = (json.loads(line) for line in self.log.split("\n")[:-1] if line.startswith("{"))
        return [entry for entry in entries if message in (None, entry["message"])]

    def _process_options(self, env=None):
        inherited = {
            name: value for name, value in os.environ.items() if not name.startswith("CORDON_")
        }
        own = {"CORDON_LISTEN": "127.0.0.1:0", "CORDON_DATA_DIR": self.data_dir}
        if "CORDON_TEST_PYTHON" in os.environ:
            own["CORDON_PYTHON"] = PYTHON
        if self.database:
            own |= replica_variables(self.database)
        variables = inherited | own | self.env | (env or {})
        options = {
            "cwd": self.directory,
            "env": {name: str(value) for name, value in variables.items() if value is not None},
        }
        if self.user:
            options |= {"user": self.user, "group": self.user, "extra_groups": []}
        return options

    def _command_line(self, words):
        return [str(word) for word in (*self.prefix, self.binary, *words)]

    def command(self, *words, input="", env=None, timeout=120):
        """Runs `cordon WORDS` to its end, with this service's user, variables and data."""
        result = subprocess.run(
            self._command_line(words),
            input=input,
            capture_output=True,
            text=True,
            timeout=timeout,
            **self._process_options(env),
        )
        assert not SANITIZER_REPORT.search(result.stderr), result.stderr
        return result

    def spawn(self, *words, env=None, **streams):
        """Starts `cordon WORDS` in the same way, and returns its Popen."""
        return subprocess.Popen(self._command_line(words), **streams, **self._process_options(env))

    def create_key(self, name, *flags):
        """Makes a key and returns it, once a running service has taken it up."""
        return self._new_key("create", name, flags)

    def rotate_key(self, name, *flags):
        """Replaces an owner's key in the same way."""
        return self._new_key("rotate", name, flags)

    def _new_key(self, verb, name, flags):
        result = self.command("keys", verb, name, *flags)
        assert result.returncode == 0, result.stderr
        key = result.stdout.strip()
        if self.process:
            self.wait_for_key(key)
        return key

    def wait_for_key(self, key):
        anonymous, holder = self.client.with_key(None), self.client.with_key(key)
        wait_for(lambda: anonymous.get("/limits").status == 401, "keys to be required")
        wait_for(lambda: holder.get("/limits").status != 401, "the key to work")

    def start(self, warm=False):
        """Returns once it answers requests; with `warm`, once its templates are up too."""
        assert not self.process, "it is already running"
        earlier_starts = len(self.log_entries("listening"))
        with self._log_path.open("ab") as log:
            self.process = subprocess.Popen(
                self._command_line(["serve", *self.flags]),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                **self._process_options(),
            )

        def announcement():
            assert self.process.poll() is None, f"the service did not start:\n{self._log_end()}"
            return self.log_entries("listening")[earlier_starts:]

        self.client.url = wait_for(announcement, "the service to listen")[0]["url"]
        if warm:
            self.wait_until_warm()
        return self

    def wait_until_warm(self):
        wait_for(
            lambda: self.client.get("/health").json["templates"]["starting"] == 0,
            "the templates to start",
            timeout=120,
        )

    def stop(self, how=signal.SIGTERM):
        """Stops it, and fails unless it ends cleanly."""
        if self.is_frozen:
            self.thaw()
        self.process.send_signal(how)
        self.wait()

    def wait(self):
        """Waits for the end of a service that was told to stop, and fails unless it is clean."""
        try:
            status = self.process.wait(timeout=60)
        finally:
            self.kill()
        assert status == 0, f"the service ended with {status}:\n{self._log_end()}"

    def freeze(self):
        """Its connections stay open, and nothing answers until thaw(). Its sandboxes run on."""
        self.is_frozen = True
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WNOWAIT)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)
        self.is_frozen = False

    def kill(self):
        """kill -9"""
        process, self.process = self.process, None
        self.is_frozen = False
        process.kill()
        process.wait()
        log = self.log
        report = SANITIZER_REPORT.search(log)
        assert not report, log[report.start() :][:8000]

    def restart(self, warm=False):
        """Stops it if it runs, and starts it on the same data. `client` follows the new port."""
        if self.process:
            self.stop()
        return self.start(warm)

    def close(self):
        try:
            if self.process:
                self.stop()
        finally:
            shutil.rmtree(self.directory, ignore_errors=True)
            if self.database:
                self.database.drop()

    def _log_end(self):
        return self.log[-4000:]
