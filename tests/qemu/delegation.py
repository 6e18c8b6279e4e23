"""A pytest plugin that gives the "delegated" identity cgroups on v2.

It changes the top cgroup, so it is only for a machine that the tests own.
"""

import contextlib
import os
import uuid
from pathlib import Path

from support import host

TOP = Path("/sys/fs/cgroup")


def delegate(cgroup, user):
    """Makes a cgroup as Delegate=yes does."""
    cgroup.mkdir()
    for name in (".", "cgroup.procs", "cgroup.subtree_control", "cgroup.threads"):
        os.chown(cgroup / name, user, user)


def prefix_running(script):
    return ("sh", "-ec", f'{script}; exec "$@"', "sh")


@contextlib.contextmanager
def cgroup_for(user):
    cgroup = TOP / f"unit-{uuid.uuid4().hex}"
    delegate(cgroup, user)
    try:
        yield cgroup
    finally:
        host.remove_cgroup(cgroup)


@contextlib.contextmanager
def delegated_cgroup(user):
    """Gives a prefix that starts each command alone in a cgroup of the user's."""
    with cgroup_for(user) as pool:
        (pool / "cgroup.subtree_control").write_text("+cpu +memory +pids")
        yield prefix_running(f"mkdir {pool}/$$; echo 0 > {pool}/$$/cgroup.procs")


def pytest_configure():
    # A prefix runs as the user, and a move out of the top cgroup needs this file.
    os.chown(TOP / "cgroup.procs", host.ORDINARY_USER, -1)
    host.delegated_cgroup = delegated_cgroup
