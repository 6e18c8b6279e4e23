import argparse
import collections
import random
import sys
import time

from support.fleet import Fleet
from support.hosts import NO_PROXY, flags_for
from support.postgres import Postgres

from chaos import audit
from chaos.faults import Saboteur
from chaos.traffic import Traffic, Witness

parser = argparse.ArgumentParser("./run chaos")
parser.add_argument("jobs", type=int, nargs="?", default=10000)
parser.add_argument("seed", type=int, nargs="?", default=random.randrange(10**6))
parser.add_argument("--lease-ms", type=int, default=15000)
arguments = parser.parse_args()
print(f"seed: {arguments.seed}", flush=True)
began = time.monotonic()

with Postgres(fsync="on") as postgres, Witness() as witness:
    flags = (*flags_for(witness), "--analysis", "advise", "--lease-ms", arguments.lease_ms)
    with Fleet(*flags, database=postgres.create_database(), env=NO_PROXY) as fleet:
        admin_key = fleet.create_key("admin", "--role", "admin")
        keys = [fleet.create_key(name) for name in ("alice", "bob", "carol")]
        audit.watch_rows(fleet.database)
        with Traffic(fleet.url, keys, witness, arguments.jobs, arguments.seed) as traffic:
            saboteur = Saboteur(fleet, postgres, traffic, admin_key, arguments.lease_ms)
            saboteur.run(arguments.jobs, random.Random(arguments.seed))
        fleet.wait_until_healthy()
        faults = audit.find_faults(fleet, admin_key, traffic, witness)

statuses = collections.Counter(
    each.ending["status"] for each in traffic.acknowledged if each.ending
)
print(f"acknowledged jobs: {len(traffic.acknowledged)}, which ended as {dict(statuses)}")
print(f"programs that the witness saw start: {len(witness.answers)}")
print(f"requests that were refused or got no answer: {dict(traffic.setbacks)}")
for cause, seconds in saboteur.seconds_to_interrupt.items():
    print(f"longest time from a {cause} to interrupted: {max(seconds):.1f} s")
    if max(seconds) > 30:
        faults.append(f"a job was still running {max(seconds):.1f} s after a {cause}")
print(f"time: {time.monotonic() - began:.0f} s")
for fault in faults[:20]:
    print(f"FAULT: {fault}")
print(f"faults: {len(faults)}")
sys.exit(bool(faults))
