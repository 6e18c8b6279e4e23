"""Several replicas of one service, on one PostgreSQL database."""

import contextlib
import functools
import itertools
import os
import shutil
import socket
import string
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.client import Client, wait_for
from support.postgres import reserve_port, shared_postgres
from support.service import SEAL_KEY, Service

HAPROXY = shutil.which("haproxy", path=os.environ["PATH"] + ":/usr/sbin")

REPLICAS = int(os.environ.get("CORDON_TEST_REPLICAS", "0"))
needs_one_process = pytest.mark.skipif(
    bool(REPLICAS), reason="it looks at one process, and the service is several behind a balancer"
)

# It knows nothing of the service but /health, and sends no request twice.
BALANCER = """
global
    nbthread 1
    maxconn 400
defaults
    mode http
    option abortonclose
    option http-server-close
    timeout connect 10s
    timeout client 1h
    timeout server 1h
listen replicas
    bind fd@{listener}
    balance roundrobin
    retries 5
    option redispatch 1
    option httpchk GET /health
    timeout check 10s
    default-server check inter 2s downinter 100ms fall 2 rise 1
"""


class RoundRobinClient(Client):
    """Sends each request to the next replica that is running and not frozen."""

    def __init__(self, fleet, key, tls):
        self._fleet, self.key, self.tls = fleet, key, tls
        self._turns = itertools.count()

    @property
    def url(self):
        """Other programs get the balancer."""
        return self._fleet.url

    def with_key(self, key):
        return RoundRobinClient(self._fleet, key, self.tls)

    def connect(self):
        live = self._fleet.live
        return live[next(self._turns) % len(live)].client.connect()


class Fleet:
    """`size` replicas named a, b, c…, each a Service with `flags`, `env` and `options`.

    They have "--start cold" unless `flags` say otherwise, and keep their ports between starts.
    `database` is by default a new one on the shared server.

    fleet["a"], fleet.replicas   the Services. Their `flags` and `env` may change before a start
    fleet.clients                a client of each
    fleet.client                 a client that takes the live replicas in turn
    fleet.url, fleet.balanced    HAProxy, which starts on first use, and a client of it
    """

    def __init__(self, *flags, size=3, database=None, env=None, **options):
        self._resources = contextlib.ExitStack()
        if not database:
            database = shared_postgres().create_database()
            self._resources.callback(database.drop)
        self.database = database
        self._flags = flags if "--start" in flags else ("--start", "cold", *flags)
        self._env = {"CORDON_DATABASE_URL": database.url, "CORDON_SEAL_KEY": SEAL_KEY} | (env or {})
        self._options = options
        self._ports = []
        self.replicas = []
        for _ in range(size):
            self.add()
        self.directory = self.replicas[0].directory
        self.client = RoundRobinClient(self, self._env.get("CORDON_API_KEY"), options.get("tls"))

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_):
        self.close()

    def __getitem__(self, name):
        return self.replicas[string.ascii_lowercase.index(name)]

    def add(self, *flags):
        """One more replica, not yet started. A balancer that already runs does not learn of it."""
        name = string.ascii_lowercase[len(self.replicas)]
        port = self._resources.enter_context(reserve_port()).getsockname()[1]
        own = {"CORDON_NODE": name, "CORDON_LISTEN": f"127.0.0.1:{port}"}
        replica = Service(*self._flags, *flags, env=self._env | own, **self._options)
        replica.name = name
        self._resources.callback(replica.close)
        self._ports.append(port)
        self.replicas.append(replica)
        return replica

    def start(self):
        """Starts together all that are not running."""
        _on_each(Service.start, [replica for replica in self.replicas if not replica.process])
        return self

    def close(self):
        with self._resources:
            _on_each(Service.close, self.replicas)

    @property
    def live(self):
        return [replica for replica in self.replicas if replica.process and not replica.is_frozen]

    @property
    def clients(self):
        return [replica.client for replica in self.replicas]

    def others(self, name):
        """The live replicas but this one."""
        return [replica for replica in self.live if replica.name != name]

    @functools.cached_property
    def port(self):
        """The balancer's."""
        assert HAPROXY, "haproxy is not installed"
        with socket.create_server(("127.0.0.1", 0)) as listener:
            servers = (f"    server {port} 127.0.0.1:{port}\n" for port in self._ports)
            path = self.directory / "balancer.cfg"
            path.write_text(BALANCER.format(listener=listener.fileno()) + "".join(servers))
            balancer = subprocess.Popen([HAPROXY, "-db", "-f", path], pass_fds=[listener.fileno()])
            self._resources.callback(balancer.wait)
            self._resources.callback(balancer.kill)
            return listener.getsockname()[1]

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def balanced(self):
        return Client(self.url, self.client.key)

    @property
    def log(self):
        return "".join(replica.log for replica in self.replicas)

    def log_entries(self, message=None):
        return [entry for replica in self.replicas for entry in replica.log_entries(message)]

    def command(self, *words, **options):
        return self.replicas[0].command(*words, **options)

    def create_key(self, name, *flags):
        """Makes a key and returns it, once every live replica has taken it up."""
        key = self.replicas[0].create_key(name, *flags)
        for replica in self.live:
            replica.wait_for_key(key)
        return key

    def wait_until_healthy(self):
        wait_for(
            lambda: all(replica.client.get("/health").status == 200 for replica in self.live),
            "every replica to be healthy",
        )

    def wait_until_warm(self):
        for replica in self.live:
            replica.wait_until_warm()


def _on_each(function, replicas):
    with ThreadPoolExecutor() as pool:
        list(pool.map(function, replicas))
