"""Compares what clients were told, what the witness saw, and what the service says in the end."""

import collections
import contextlib
from concurrent.futures import ThreadPoolExecutor

from support.client import wait_for

from chaos.traffic import UNFINISHED, ending_of


def watch_rows(database):
    """Notes any change of a final status, even one that is over before a client looks."""
    database.sql(f"""
        CREATE TABLE changed_endings (job bigint, first text, second text);
        CREATE FUNCTION note_changed_ending() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO changed_endings VALUES (OLD.number, OLD.status, NEW.status);
            RETURN NULL;
        END $$;
        CREATE TRIGGER changed_endings AFTER UPDATE ON jobs FOR EACH ROW
            WHEN (OLD.status NOT IN {UNFINISHED} AND NEW.status <> OLD.status)
            EXECUTE FUNCTION note_changed_ending()
    """)


def faults_of_job(entry, client, answers):
    shown = client.get(f"/jobs/{entry.id}")
    if shown.status != 200:
        return [f"is lost: {shown.text.strip()}"]
    if not entry.ending:
        return [f"never ended: it is {shown.json['status']} on {shown.json['node']}"]
    faults = []
    if ending_of(shown.json) != entry.ending:
        faults.append(f"ended as {entry.ending}, and later as {ending_of(shown.json)}")
    if shown.json["metadata"] != {"token": entry.token}:
        faults.append(f"is another job: {shown.json['metadata']}")
    if entry.ending["status"] == "succeeded":
        if [entry.ending["stdout"]] != [f"{entry.token} {answer}\n" for answer in answers]:
            faults.append(f"printed {entry.ending['stdout']!r}, but the witness said {answers}")
    elif entry.ending["status"] != "interrupted":
        faults.append(f"ended as {shown.json}")
    return faults


def find_faults(fleet, admin_key, traffic, witness):
    """Jobs that were accepted although their answer was lost must also end, and run only once."""
    faults = list(traffic.faults)
    clients = [client.with_key(admin_key) for client in fleet.clients]

    def unfinished():
        return [job for status in UNFINISHED for job in clients[0].items("/jobs", status=status)]

    with contextlib.suppress(AssertionError):
        wait_for(lambda: not unfinished())
    faults += [f"{job['id']} is still {job['status']}" for job in unfinished()]

    def check(numbered):
        number, entry = numbered
        answers = witness.answers.get(entry.token, [])
        found = faults_of_job(entry, clients[number % len(clients)], answers)
        return [f"{entry.id} ({entry.token}) {fault}" for fault in found]

    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(check, enumerate(traffic.acknowledged)):
            faults += found

    jobs = collections.Counter(job["metadata"]["token"] for job in clients[0].items("/jobs"))
    faults += [f"{token} became {count} jobs" for token, count in jobs.items() if count > 1]
    for token, answers in witness.answers.items():
        if len(answers) > 1:
            faults.append(f"the program of {token} ran {len(answers)} times")
        if token not in jobs:
            faults.append(f"the program of {token} ran, and no job tells of it")
    for job, first, second in fleet.database.sql("TABLE changed_endings"):
        faults.append(f"job number {job} was {first}, and then {second}")
    return faults
