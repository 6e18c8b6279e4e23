"""A real PostgreSQL server on loopback, which never outlives the process that started it.

PostgreSQL refuses to run as root, so it runs as nobody when the tests are root.
CORDON_TEST_POSTGRESQL names the directory of another version's initdb and postgres.
"""

import atexit
import contextlib
import functools
import itertools
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from support.client import wait_for
from support.shared import ROOT

NOBODY = 65534
AS_SERVER = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
UNPACKED = ROOT / "build/tools"
SUPERUSER, OWNER = "postgres", "cordon"
PASSWORD = secrets.token_hex(16)

# Without fsync, a commit still survives the death of every process of the server.
SETTINGS = {
    "listen_addresses": "127.0.0.1",
    "unix_socket_directories": "",
    "shared_buffers": "16MB",
    "dynamic_shared_memory_type": "mmap",
    "max_connections": 300,
    "fsync": "off",
    "jit": "off",
}

# The standard input of this script closes when the tests end, however they end.
CLEAN_UP = """
read -r _
if pid=$(head -n 1 "$0/data/postmaster.pid"); then
    kill -CONT "$pid" $(pgrep -P "$pid")
    kill -QUIT "$pid"
    for _ in $(seq 200); do [ -e "$0/data/postmaster.pid" ] && sleep 0.05; done
fi
rm -rf "$0"
"""


def reserve_port(port=0):
    """A socket that is bound and not listening. It keeps a server's port between its starts."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", port))
    return holder


class _Directory:
    """A temporary directory of the server's user. Its removal stops a server that runs in it."""

    def __init__(self):
        self.path = Path(tempfile.mkdtemp(prefix="cordon-postgres-"))
        if AS_SERVER:
            os.chown(self.path, NOBODY, NOBODY)
        self._cleaner = subprocess.Popen(
            ["sh", "-c", CLEAN_UP, self.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            cwd="/",
            **AS_SERVER,
        )
        atexit.register(self.remove)

    def remove(self):
        if self._cleaner.returncode is None:
            self._cleaner.communicate(b"\n")


def _run_as_server(*command):
    result = subprocess.run(command, capture_output=True, text=True, cwd="/", **AS_SERVER)
    assert result.returncode == 0, result.stdout + result.stderr


@functools.cache
def _programs():
    """Where initdb and postgres are: the host's newest, or what scripts/setup.sh unpacked."""
    if chosen := os.environ.get("CORDON_TEST_POSTGRESQL"):
        return Path(chosen)
    pattern = "usr/lib/postgresql/*/bin/initdb"
    if installed := sorted(Path("/").glob(pattern)):
        return installed[-1].parent
    if on_path := shutil.which("initdb"):
        return Path(on_path).resolve().parent
    assert any(UNPACKED.glob(pattern)), "PostgreSQL's server is missing: ./run test provides it"
    root = UNPACKED
    if AS_SERVER:  # The checkout may be out of that user's reach.
        root = _Directory().path
        for part in ("usr/lib/postgresql", "usr/share/postgresql"):
            shutil.copytree(UNPACKED / part, root / part, ignore=shutil.ignore_patterns("bitcode"))
    return max(root.glob(pattern)).parent


@functools.cache
def _empty_cluster():
    """Every server starts from a copy of this, since a copy is much cheaper than initdb."""
    directory = _Directory().path
    (directory / "password").write_text(PASSWORD)
    (directory / "password").chmod(0o644)
    options = ["--no-sync", "--wal-segsize=1", "--encoding=UTF8", "--locale=C"]
    account = ["--auth=scram-sha-256", f"--username={SUPERUSER}", f"--pwfile={directory}/password"]
    _run_as_server(_programs() / "initdb", *options, *account, directory / "cluster")
    return directory / "cluster"


def run_sql(url, text):
    """Runs statements with psql, and returns their rows as tuples of strings. NULL is ""."""
    options = ["--no-psqlrc", "--quiet", "--no-align", "--tuples-only", "--set=ON_ERROR_STOP=1"]
    separators = ["--field-separator=\x1f", "--record-separator-zero"]
    result = subprocess.run(
        ["psql", *options, *separators, url], input=text.encode(), capture_output=True, timeout=120
    )
    assert result.returncode == 0, result.stderr.decode()
    return [tuple(row.split("\x1f")) for row in result.stdout.decode().split("\0")[:-1]]


@dataclass
class Database:
    """`url` is for CORDON_DATABASE_URL. Its role owns the database, and is no superuser."""

    server: "Postgres"
    name: str

    @property
    def url(self):
        return self.server.url(self.name, OWNER)

    def sql(self, text):
        return run_sql(self.url, text)

    def value(self, text):
        """The one value that a query gives, as a string."""
        [(value,)] = self.sql(text)
        return value

    def drop(self):
        self.server.sql(f"DROP DATABASE IF EXISTS {self.name} WITH (FORCE)")


class Postgres:
    """A running server, which keeps its port between starts.

    `settings` are those of postgresql.conf, such as fsync="on". They may change between starts.
    With `standby_of`, it is a read-only copy of that server, which follows it if it `streams`.
    """

    def __init__(self, standby_of=None, streams=True, port=0, **settings):
        self.settings = SETTINGS | settings
        self._port_holder = reserve_port(port)
        self.port = self._port_holder.getsockname()[1]
        self._directory = _Directory()
        self.directory = self._directory.path
        self._data = self.directory / "data"
        self._numbers = itertools.count(1)
        self.process = None
        if standby_of:
            options = ["--no-sync", "--checkpoint=fast", "--write-recovery-conf"]
            source = f"--dbname={standby_of.url()}"
            # An unpacked server lacks it, since it belongs to the client's package.
            program = shutil.which("pg_basebackup", path=_programs()) or "pg_basebackup"
            _run_as_server(program, *options, source, "-D", self._data)
            if not streams:
                self.settings["primary_conninfo"] = ""
            self.start()
            return
        _run_as_server("cp", "-a", _empty_cluster(), self._data)
        self.start()
        self.sql(f"CREATE ROLE {OWNER} LOGIN PASSWORD '{PASSWORD}'")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    @property
    def log(self):
        return (self.directory / "log").read_text(errors="replace")

    def url(self, database="postgres", role=SUPERUSER):
        return f"postgresql://{role}:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def sql(self, text, database="postgres"):
        """Runs SQL as the superuser."""
        return run_sql(self.url(database), text)

    def create_database(self, options=""):
        """A new, empty Database. `options` are those of CREATE DATABASE."""
        name = f"cordon_{next(self._numbers)}"
        self.sql(f"CREATE DATABASE {name} OWNER {OWNER} {options}")
        return Database(self, name)

    def start(self):
        """Returns once it accepts connections."""
        assert not self.process, "it is already running"
        settings = self.settings | {"port": self.port}
        options = [f"--{name}={value}" for name, value in settings.items()]
        with (self.directory / "log").open("ab") as log:
            self.process = subprocess.Popen(
                [_programs() / "postgres", "-D", self._data, *options],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd="/",
                **AS_SERVER,
            )
        wait_for(self._is_ready, "PostgreSQL to start")

    def _is_ready(self):
        assert self.process.poll() is None, f"PostgreSQL did not start:\n{self.log[-4000:]}"
        with contextlib.suppress(FileNotFoundError):
            return "ready" in (self._data / "postmaster.pid").read_text().split()
        return False

    def promote(self):
        """Makes a standby take writes."""
        assert self.sql("SELECT pg_promote()") == [("t",)]

    def stop(self, how=signal.SIGINT):
        """A fast shutdown. With SIGQUIT it is an immediate one, and the next start recovers."""
        self.thaw()
        process, self.process = self.process, None
        process.send_signal(how)
        process.wait(timeout=60)

    def restart(self):
        if self.process:
            self.stop()
        self.start()

    def kill(self):
        """kill -9, of every process of the server at once."""
        self.freeze()
        children = self._signal_all(signal.SIGKILL)
        process, self.process = self.process, None
        process.wait()
        wait_for(lambda: not any(map(_is_alive, children)), "PostgreSQL's processes to end")
        # The seventh line names a segment of shared memory, which a killed server leaves behind.
        lock_file = self._data / "postmaster.pid"
        segment = lock_file.read_text().splitlines()[6].split()[1]
        subprocess.run(["ipcrm", "--shmem-id", segment], check=True, **AS_SERVER)
        lock_file.unlink()

    def freeze(self):
        """Connections stay open, and nothing answers on them until thaw()."""
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WNOWAIT)
        self._signal_all(signal.SIGSTOP)

    def thaw(self):
        self._signal_all(signal.SIGCONT)

    def _signal_all(self, how):
        """Each child leads a process group of its own. Returns their ids."""
        found = subprocess.run(["pgrep", "-P", str(self.process.pid)], capture_output=True)
        children = [int(word) for word in found.stdout.split()]
        for pid in (*children, self.process.pid):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, how)
        return children

    def close(self):
        if self.process:
            self.stop(signal.SIGQUIT)
        self._directory.remove()
        self._port_holder.close()


def _is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@functools.cache
def shared_postgres():
    """One server for all the tests of this process, so never stop or freeze it."""
    server = Postgres()
    atexit.register(server.close)
    return server
