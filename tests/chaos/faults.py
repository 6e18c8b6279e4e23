"""What goes wrong, one thing at a time, while jobs arrive before, during and after it."""

import collections
import contextlib
import signal
import time

from support.client import wait_for

from chaos.traffic import UNFINISHED, ImpatientClient

JOBS_PER_FAULT = 400


class Saboteur:
    """Each fault is a context manager, inside which the part is out of order."""

    def __init__(self, fleet, postgres, traffic, admin_key, lease_ms):
        self.fleet, self.postgres, self.traffic = fleet, postgres, traffic
        self.admin_key, self.lease_seconds = admin_key, lease_ms / 1000
        self.seconds_to_interrupt = collections.defaultdict(list)

    def run(self, jobs, random):
        kinds = [
            self.kill_past_the_lease,
            self.kill_and_restart,
            self.freeze_past_the_lease,
            self.freeze_briefly,
            self.drain,
            self.shut_the_database_down,
            self.crash_the_database,
            self.freeze_the_database,
        ]
        rounds = max(1, round(jobs / JOBS_PER_FAULT / len(kinds)))
        faults = [fault for _ in range(rounds) for fault in random.sample(kinds, len(kinds))]
        share = max(1, jobs // len(faults) // 3)
        for fault in faults:
            self.fleet.wait_until_healthy()
            self.victim = random.choice(self.fleet.replicas)
            count = len(self.traffic.acknowledged)
            print(f"after {count} jobs: {fault.__name__}, {self.victim.name}", flush=True)
            with fault(before=lambda: self._send(share)):
                self.traffic.allow(share)
                time.sleep(random.uniform(0.5, min(3, self.lease_seconds / 2)))
                self.traffic.allow(share)

    def _send(self, count):
        self.traffic.allow(count)
        self.traffic.wait_until_taken()

    @contextlib.contextmanager
    def _losing_the_victim(self, before, cause, strike):
        """Has a long job running on the victim, and times how soon another replica ends it."""
        token, body = self.traffic.new_job(seconds=280)
        own = self.victim.client.with_key(self.admin_key)
        other = ImpatientClient(self.fleet.others(self.victim.name)[0].url, self.admin_key)
        headers = {"Idempotency-Key": token}
        with contextlib.closing(own.send("POST", "/execute", body, headers=headers)):
            wait_for(lambda: token in self.traffic.witness.answers, "the long job to start")
            [job] = wait_for(lambda: own.items("/jobs", **{"metadata.token": token}))
            self.traffic.acknowledge(token, job, other)
            before()
            struck_at = time.monotonic()
            strike()
            yield

            def has_ended():
                params = {"metadata.token": token}
                page = self.traffic.ask(other, "GET", "/jobs", params=params)
                return page and page["items"][0]["status"] not in UNFINISHED

            wait_for(has_ended, f"{job['id']} to be interrupted", timeout=120)
            self.seconds_to_interrupt[cause].append(time.monotonic() - struck_at)

    @contextlib.contextmanager
    def kill_past_the_lease(self, before):
        with self._losing_the_victim(before, "kill", self.victim.kill):
            yield
        self.victim.start()

    @contextlib.contextmanager
    def kill_and_restart(self, before):
        with self._losing_the_victim(before, "kill with a restart", self.victim.kill):
            yield
            self.victim.start()

    @contextlib.contextmanager
    def freeze_past_the_lease(self, before):
        with self._losing_the_victim(before, "freeze", self.victim.freeze):
            yield
        self.victim.thaw()

    @contextlib.contextmanager
    def freeze_briefly(self, before):
        before()
        self.victim.freeze()
        yield
        self.victim.thaw()

    @contextlib.contextmanager
    def drain(self, before):
        before()
        self.victim.process.send_signal(signal.SIGTERM)
        yield
        self.victim.wait()
        self.victim.start()

    @contextlib.contextmanager
    def shut_the_database_down(self, before):
        before()
        self.postgres.stop(signal.SIGINT)
        yield
        self.postgres.start()

    @contextlib.contextmanager
    def crash_the_database(self, before):
        before()
        self.postgres.stop(signal.SIGQUIT)
        yield
        self.postgres.start()

    @contextlib.contextmanager
    def freeze_the_database(self, before):
        before()
        self.postgres.freeze()
        yield
        time.sleep(self.lease_seconds)
        self.postgres.thaw()
