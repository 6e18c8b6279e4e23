"""A soak goes in rounds. In each, one part fails while runs go on; between them all is counted."""

import contextlib
import os
import random
import signal
from concurrent.futures import ThreadPoolExecutor

from load.common import Line, Report
from support import host
from support.client import wait_for
from support.jobs import is_sanitized, start_sleeper
from support.llm_endpoint import ALLOW, LlmEndpoint, silence
from support.service import Service

from soak.holdings import anonymous_memory_mb, excess, holdings_at_rest, leftovers_after_kill
from soak.mix import WEIGHTS, run_numbered

CLIENTS = 4
# Pools of threads and connections fill up as chance has it. A leak per run would pass these.
SLACK = {"descriptors": 24, "threads": 12}
MAX_GROWTH_MB = 32
PARSERS = 2  # of small Python sources


def kill_one(pids):
    with contextlib.suppress(ProcessLookupError):
        os.kill(random.choice(pids), signal.SIGKILL)


class Soak:
    def __init__(self, service, endpoint):
        self.service, self.endpoint, self.report = service, endpoint, Report()
        self.next_number = 0
        self.troubles = [
            ("no trouble", lambda: None),
            ("template killed", lambda: kill_one(host.templates(service))),
            ("launcher killed", lambda: kill_one(host.launchers(service))),
            ("model hanging", self.hang_model),
        ]

    def hang_model(self):
        self.endpoint.probe_reply = silence()
        self.endpoint.script(self.endpoint.probe_reply)

    def restore_model(self):
        if held := self.endpoint.probe_reply.after:
            held.set()  # or each call that hung would keep a thread here for good
        self.endpoint.probe_reply = ALLOW
        self.endpoint.script(ALLOW)
        wait_for(self.is_judged_by_model, "the model to be asked again", timeout=120)

    def is_judged_by_model(self):
        return self.service.client.analyze(f"print({random.random()})")["llm"]["status"] == "ok"

    def send(self, numbers):
        """Returns how many were interrupted."""
        interrupted = 0
        with contextlib.closing(Line(self.service.client)) as line:
            for number in numbers:
                request, expected = run_numbered(number)
                status, job = line.call("/execute", request)
                self.report.count(job["status"])
                if job["status"] == "interrupted":
                    interrupted += 1
                elif status != 200 or any(job[name] != expected[name] for name in expected):
                    self.report.check(False, f"run {number}: expected {expected}, got {job}")
        return interrupted

    def run_round(self, runs, name, trouble):
        numbers = range(self.next_number, self.next_number + runs)
        self.next_number += runs
        begun = self.report.counts.total()
        with ThreadPoolExecutor(CLIENTS) as pool:
            senders = [pool.submit(self.send, numbers[i::CLIENTS]) for i in range(CLIENTS)]
            wait_for(lambda: self.report.counts.total() - begun > runs // 4, timeout=600)
            trouble()
            interrupted = sum(sender.result() for sender in senders)
        self.restore_model()
        # A kill may cost the runs that were in progress, and no others.
        most = CLIENTS if "killed" in name else 0
        self.report.check(interrupted <= most, f"{name}: {interrupted} runs were interrupted")

    def settle(self):
        """Uses every kind of template once more, since some come back only when they are needed."""
        self.service.wait_until_warm()
        for kind in WEIGHTS:
            self.service.client.execute(**kind(random.getrandbits(20))[0])

    def start_every_parser(self):
        """One starts only when the others are busy. If that came later, it would seem a leak."""

        def judge(_):
            self.service.client.analyze(f"import os  # {random.random()}\n" + "os.getpid()\n" * 999)

        def have_all_started():
            with ThreadPoolExecutor(CLIENTS) as pool:
                list(pool.map(judge, range(CLIENTS)))
            return len(host.parsers(self.service)) == PARSERS

        wait_for(have_all_started, "every parser to start")

    def run(self, runs, round_size):
        self.start_every_parser()
        self.run_round(round_size, *self.troubles[0])
        self.settle()
        first = last = holdings_at_rest(self.service)
        most = {name: count + SLACK.get(name, 0) for name, count in first.items()}
        memory = [anonymous_memory_mb(self.service)]
        for number in range(1, runs // round_size):
            name, trouble = self.troubles[number % len(self.troubles)]
            self.run_round(round_size, name, trouble)
            self.settle()
            last = holdings_at_rest(self.service, most)
            memory.append(anonymous_memory_mb(self.service))
            if not self.report.check(not excess(last, most), f"{name}: from {first} to {last}"):
                break
        self.report.figures |= {name: f"{first[name]} -> {last[name]}" for name in first}
        self.report.figures["memory, MB"] = " -> ".join(
            f"{memory[i]:.1f}" for i in (0, len(memory) // 2, -1)
        )
        is_flat = memory[-1] - memory[0] < MAX_GROWTH_MB or is_sanitized(self.service)
        self.report.check(is_flat, "memory grew")

    def crash(self):
        start_sleeper(self.service.client, code="sleep 600 & echo asleep; wait", language="bash")
        left = leftovers_after_kill(self.service)
        self.report.check(not left, f"left after kill -9: {left}")
        self.report.check(not self.send(range(10)), "runs were interrupted after the restart")


def soak(runs, round_size, flags=(), **options):
    """Returns a Report."""
    with LlmEndpoint() as endpoint:
        llm = ("--llm-url", endpoint.url, "--llm-timeout-ms", "200")
        with Service(*llm, *flags, **options) as service:
            service.wait_until_warm()
            session = Soak(service, endpoint)
            session.run(runs, round_size)
            session.crash()
            homes = host.cgroup_homes(service)
    session.report.check(not any(home.exists() for home in homes), "a cgroup outlived the service")
    return session.report
