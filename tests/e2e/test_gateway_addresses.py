"""Where an allowed name may lead, and the service's proxy.

Addresses other than loopback exist only in a network namespace that the test makes, which has no
route to anywhere. A namespace belongs to a thread and to all that the thread starts.
"""

import contextlib
import ctypes
import fcntl
import itertools
import socket
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.client import wait_for
from support.gateway import GATEWAY_FLAGS, gateway_pid, hints, run
from support.hosts import NO_PROXY, TcpHost
from support.service import IS_ROOT, Service

CLONE_NEWNS, CLONE_NEWNET, MS_BIND, MS_REC_PRIVATE = 0x20000, 0x40000000, 0x1000, 0x44000
SIOCSIFFLAGS, SIOCSIFADDR, IFF_UP = 0x8914, 0x8916, 1
PORT, SERVICE_PORT = 7000, 7001
LOCAL_ADDRESSES = ("10.1.0.1", "10.2.0.1", "100.64.0.1", "169.254.7.7", "11.0.0.1")
REFUSED = {
    "127.0.0.1": "loopback",
    "0.0.0.0": "loopback",
    "::1": "loopback",
    "10.1.0.1": "private",
    "100.64.0.1": "shared",
    "169.254.7.7": "link-local",
    "11.0.0.1": "own",
    "11.2.3.4": "own",  # An address on the loopback interface makes its whole network local.
    "::ffff:10.1.0.1": "private",
    "64:ff9b::169.254.7.7": "link-local",
    "64:ff9b::11.0.0.1": "own",
}


def say_where(connection):
    connection.sendall(connection.getsockname()[0].encode())


def enter_namespaces(resolver_file):
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.unshare(CLONE_NEWNET | CLONE_NEWNS) != 0:
        pytest.skip("needs root, to make a network namespace")
    assert libc.mount(None, b"/", None, MS_REC_PRIVATE, None) == 0
    assert libc.mount(bytes(resolver_file), b"/etc/resolv.conf", None, MS_BIND, None) == 0
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
        for number, address in enumerate(LOCAL_ADDRESSES):
            fields = (f"lo:{number}".encode(), socket.AF_INET, socket.inet_aton(address))
            fcntl.ioctl(control, SIOCSIFADDR, struct.pack("16sH2x4s16x", *fields))


class NameServer(contextlib.AbstractContextManager):
    """Gives the next of `addresses` for each query, unless the name has "unknown" in it."""

    def __init__(self, address, addresses):
        self.addresses, self.queries = itertools.cycle(addresses), []
        self.socket = socket.socket(type=socket.SOCK_DGRAM)
        self.socket.bind((address, 53))
        threading.Thread(target=self._serve, daemon=True).start()

    def __exit__(self, *_):
        self.socket.close()

    def _serve(self):
        with contextlib.suppress(OSError):
            while True:
                query, asker = self.socket.recvfrom(512)
                self.queries.append(query)
                record = b""
                if query.endswith(b"\0\1\0\1") and b"unknown" not in query:
                    record = b"\xc0\x0c\0\1\0\1\0\0\0\0\0\4" + socket.inet_aton(
                        next(self.addresses)
                    )
                header = query[:2] + struct.pack(">5H", 0x8180, 1, bool(record), 0, 0)
                self.socket.sendto(header + query[12:] + record, asker)


class Island:
    """A service, and a host that listens on every address, in a namespace of their own."""

    def __init__(self, thread, resolver_file, stack):
        enter_namespaces(resolver_file)
        self.thread, self.resolver_file = thread, resolver_file
        self.host = stack.enter_context(TcpHost("any.test", say_where, "0.0.0.0", PORT))
        self.names = stack.enter_context(NameServer("127.0.0.2", ["10.2.0.1", "10.1.0.1"]))
        stack.enter_context(NameServer("127.0.0.3", ["100.64.0.1"]))
        flags = ["--listen", f"127.0.0.1:{SERVICE_PORT}", "--allow-address", "10.2.0.0/16"]
        flags += ["--allow-host", f"*.test:{PORT}", "--allow-host", f"*.test:{SERVICE_PORT}"]
        fixed = {f"refused{number}": address for number, address in enumerate(REFUSED)}
        fixed |= {"allowed": "10.2.0.1", "mapped": "::ffff:10.2.0.1", "public": "12.0.0.1"}
        for name, address in fixed.items():
            flags += ["--resolve", f"{name}.test={address}"]
        self.service = stack.enter_context(Service(*GATEWAY_FLAGS, *flags, env=NO_PROXY))

    def inside(self, function, *arguments):
        return self.thread.submit(function, *arguments).result()

    def reach(self, name, port=PORT):
        return self.inside(run, self.service.client, f"print(exchange('{name}:{port}'), end='')")


@pytest.fixture(scope="module")
def island(tmp_path_factory):
    if not IS_ROOT:
        pytest.skip("needs root, to make a network namespace")
    resolver_file = tmp_path_factory.mktemp("island") / "resolv.conf"
    resolver_file.write_text("nameserver 127.0.0.2\n")
    with ThreadPoolExecutor(1) as thread, contextlib.ExitStack() as stack:
        yield thread.submit(Island, thread, resolver_file, stack).result()


@pytest.mark.parametrize(("number", "kind"), list(enumerate(REFUSED.values())), ids=list(REFUSED))
def test_a_name_that_leads_inwards_is_refused(island, number, kind):
    before = island.host.accepted
    job = island.reach(f"refused{number}.test")
    assert (job["stdout"], job["connections"], island.host.accepted) == ("<reset>", [], before)
    assert kind in hints(job)
    assert "--allow-address" in hints(job)


def test_an_allowed_range_and_a_public_address_pass_the_check(island):
    assert island.reach("allowed.test")["stdout"] == "10.2.0.1"
    assert island.reach("mapped.test")["stdout"] == "10.2.0.1"
    assert "Network is unreachable" in hints(island.reach("public.test"))


def test_the_services_own_port_is_refused_even_in_an_allowed_range(island):
    job = island.reach("allowed.test", SERVICE_PORT)
    assert job["stdout"] == "<reset>"
    assert "this service itself" in hints(job)


def test_a_name_that_changes_is_reached_only_at_the_address_that_was_checked(island):
    outcomes = [island.reach("changing.test")["stdout"] for _ in range(4)]
    assert outcomes == ["10.2.0.1", "<reset>"] * 2


def test_looking_up_a_name_sends_no_query(island):
    before = len(island.names.queries)
    assert island.reach("private-data.test", 1)["stdout"] == "<reset>"
    assert len(island.names.queries) == before


def test_a_change_to_the_hosts_resolver_is_followed(island):
    island.resolver_file.write_text("nameserver 127.0.0.3\n")
    copy = f"/proc/{gateway_pid(island.service)}/root/etc/resolv.conf"
    wait_for(lambda: "127.0.0.3" in Path(copy).read_text(), "the gateway's copy")
    assert "100.64.0.1" in hints(island.reach("moved.test"))
    island.resolver_file.write_text("nameserver 127.0.0.2\n")
    wait_for(lambda: "127.0.0.2" in Path(copy).read_text(), "the gateway's copy")


def test_the_services_proxy_is_used_except_for_no_proxy(island):
    asked = []

    def act_as_proxy(connection):
        head = b""
        while not head.endswith(b"\r\n\r\n"):
            head += connection.recv(999)
        asked.append(head.decode())
        # The host's greeting comes in the same packet as the proxy's answer.
        status = b"403 No" if b"blocked" in head else b"200 OK"
        connection.sendall(b"HTTP/1.1 %s\r\n\r\nhi" % status)

    def reach_each(names):
        flags = ["--allow-host", f"*:{PORT}", "--allow-address", "10.2.0.0/16"]
        flags += ["--resolve", "fixed.test=10.2.0.9", "--resolve", "a.near.test=10.2.0.1"]
        with TcpHost("proxy.test", act_as_proxy) as proxy:
            env = {"https_proxy": f"me:pw@127.0.0.1:{proxy.port}", "NO_PROXY": "a.b, .NEAR.test"}
            with Service(*GATEWAY_FLAGS, *flags, env=NO_PROXY | env) as service:
                return run(service.client, f"print(*(exchange(n + ':{PORT}') for n in {names}))")

    names = ["a.near", "fixed", "first", "second", "unknown", "blocked.unknown"]
    job = island.inside(reach_each, [f"{name}.test" for name in names])
    assert job["stdout"] == "10.2.0.1 hi hi <reset> hi <reset>\n"
    targets = ["10.2.0.9", "first.test", "unknown.test", "blocked.unknown.test"]
    assert [head.split()[1] for head in asked] == [f"{target}:{PORT}" for target in targets]
    assert "Proxy-Authorization: Basic bWU6cHc=" in asked[0]
    assert "proxy answered 403" in hints(job)
    assert "--allow-address" in hints(job)
