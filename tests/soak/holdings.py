"""What one service holds of the host. Other services on the machine do not count."""

import os
import re
import time

from support import host


def count_holdings(service):
    processes = host.descendants(service.pid)
    homes = host.cgroup_homes(service)
    mount_tables = (host.read_if_there(f"/proc/{pid}/mountinfo") for pid in host.templates(service))
    return {
        "processes": len(processes),
        "cgroups": sum(len(next(os.walk(home))[1]) for home in homes),
        "descriptors": len(os.listdir(f"/proc/{service.pid}/fd")),
        "threads": len(os.listdir(f"/proc/{service.pid}/task")),
        "mounts in templates": sum(table.count("\n") for table in mount_tables),
        "mounts of its own": host.read_if_there(f"/proc/{service.pid}/mountinfo").count("cordon"),
    }


def holdings_at_rest(service, within=None):
    """The counts once they are steady; and, given time, once none is above `within`."""
    deadline, earlier = time.monotonic() + 60, None
    while True:
        now = count_holdings(service)
        if (now == earlier and not excess(now, within or now)) or time.monotonic() > deadline:
            return now
        earlier = now
        time.sleep(0.3)


def excess(holdings, most):
    return {name: count - most[name] for name, count in holdings.items() if count > most[name]}


def anonymous_memory_mb(service):
    status = host.read_if_there(f"/proc/{service.pid}/status")
    return int(re.search(r"RssAnon:\s*(\d+)", status)[1]) / 1024


def leftovers_after_kill(service):
    """Kills the service and starts it again. Describes whatever of the old one remains."""
    births = {pid: host.birth(pid) for pid in host.descendants(service.pid)}
    homes = host.cgroup_homes(service)
    service.kill()

    def survivors():
        return [
            f"process {pid}" for pid, born in births.items() if born and host.birth(pid) == born
        ]

    deadline = time.monotonic() + 60
    while survivors() and time.monotonic() < deadline:
        time.sleep(0.05)
    left = survivors()  # with no help from the next start
    service.start()
    return left + [f"cgroup {home}" for home in homes if home.exists()]
