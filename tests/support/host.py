"""A service as the host sees it: who runs it, and its processes and cgroups."""

import contextlib
import os
import re
import uuid
from pathlib import Path

import pytest

from support.client import wait_for
from support.service import IS_ROOT

ORDINARY_USER = 54321
IDENTITIES = ("root", "user", "delegated") if IS_ROOT else ("user",)
CONTROLLERS = {"memory", "pids", "cpu", "cpuacct"}


def read_if_there(path):
    """Files of /proc go with their process."""
    try:
        return Path(path).read_text(errors="replace")
    except (FileNotFoundError, ProcessLookupError):
        return ""


def children(pid):
    try:
        threads = os.listdir(f"/proc/{pid}/task")
    except (FileNotFoundError, ProcessLookupError):
        return []
    lists = (read_if_there(f"/proc/{pid}/task/{thread}/children") for thread in threads)
    return [int(child) for listed in lists for child in listed.split()]


def descendants(pid):
    return [found for child in children(pid) for found in (child, *descendants(child))]


def command_line(pid):
    return read_if_there(f"/proc/{pid}/cmdline")


def birth(pid):
    """When a live process started, which tells it from a later one with its id; else None."""
    fields = read_if_there(f"/proc/{pid}/stat").rpartition(")")[2].split()
    return fields[19] if fields and fields[0] != "Z" else None


def is_asleep(pid):
    """Whether it waits for an event, or is gone."""
    return read_if_there(f"/proc/{pid}/stat").rpartition(")")[2].split()[:1] in ([], ["S"], ["Z"])


def launchers(service):
    return children(service.pid)


def templates(service):
    return [template for launcher in launchers(service) for template in children(launcher)]


def inits(service):
    """Each is the first process of its sandbox. Its parent is a keeper, or else the template."""
    below = (pid for template in templates(service) for pid in descendants(template))
    return [
        pid for pid in below if re.search(r"NSpid:.*\t1\n", read_if_there(f"/proc/{pid}/status"))
    ]


def parsers(service):
    return [pid for pid in descendants(service.pid) if "-B\0/workspace" in command_line(pid)]


def cgroup_homes(service):
    """The directories that hold its sandboxes' cgroups. It keeps each one open."""
    opened = set()
    for descriptor in Path(f"/proc/{service.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            opened.add(descriptor.readlink())
    return [path for path in opened if path.match("cordon-*") and (path / "cgroup.procs").exists()]


def own_v1_cgroups():
    found = set()
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if CONTROLLERS & set(controllers.split(",")):
            found.add(Path(f"/sys/fs/cgroup/{controllers}{path}"))
    return found


def remove_cgroup(path):
    def is_gone():
        for directory, _, _ in os.walk(path, topdown=False):
            with contextlib.suppress(OSError):  # busy until its last process has been reaped
                os.rmdir(directory)
        return not path.exists()

    wait_for(is_gone, f"{path} to be empty")


@contextlib.contextmanager
def delegated_cgroup(user):
    """Makes cgroups beneath the test's own. Gives the prefix that starts a command in them."""
    parents = own_v1_cgroups()
    if not parents or not all(os.access(parent, os.W_OK) for parent in parents):
        pytest.skip("needs writable v1 cgroups: on v2, the test's own would have to be changed")
    with contextlib.ExitStack() as made:
        script = "set -e"
        for parent in parents:
            cgroup = parent / f"delegated-{uuid.uuid4().hex}"
            cgroup.mkdir()
            made.callback(remove_cgroup, cgroup)
            for owned in (cgroup, cgroup / "cgroup.procs", cgroup / "tasks"):
                os.chown(owned, user, user)
            script += f"; echo 0 > '{cgroup}/cgroup.procs'"
        yield ("sh", "-c", f'{script}; exec "$@"', "sh")


@contextlib.contextmanager
def running_as(identity):
    """The options of Service for one of IDENTITIES."""
    if identity == "delegated":
        with delegated_cgroup(ORDINARY_USER) as prefix:
            yield {"user": ORDINARY_USER, "prefix": prefix}
    else:
        yield {"user": 0 if identity == "root" else ORDINARY_USER}


def cgroup_version(client):
    return client.get("/health").json["isolation"]["cgroup"]
