"""Stored data directories: tests/formats/N.tar.gz is one of format version N, as a crash left it.

Beside `data/`, each holds `record.json`: its keys, and what the service that wrote it answered.
5-secrets.tar.gz is a second one of format 5, which stored secret variables in clear.
"""

import hashlib
import json
import subprocess

from support.shared import ROOT

FORMATS = ROOT / "tests/formats"
KEEP_EVERYTHING = ("--retain-days", "36500")


def migration_digests():
    paths = sorted(ROOT.glob("migrations/*.sql"))
    return {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in paths}


def current_archive():
    return FORMATS / f"{int(max(migration_digests())[:4])}.tar.gz"


def unpack(archive, service):
    """Gives a service that has not started the stored directory, and returns its record."""
    with archive.open("rb") as stored:
        owner = {"user": service.user, "group": service.user} if service.user else {}
        subprocess.run(["tar", "-xz"], stdin=stored, cwd=service.directory, check=True, **owner)
    return json.loads((service.directory / "record.json").read_text())


def reading_of(answer):
    """What a record keeps of an answer."""
    is_json = answer.media_type == "application/json"
    body = answer.json if is_json else hashlib.sha256(answer.body).hexdigest()
    return {"status": answer.status, "body": body}


def is_within(stored, answered):
    """A later release may answer with more members, and with no fewer."""
    if isinstance(stored, dict) and isinstance(answered, dict):
        return all(name in answered and is_within(stored[name], answered[name]) for name in stored)
    if isinstance(stored, list) and isinstance(answered, list):
        return len(stored) == len(answered) and all(map(is_within, stored, answered))
    return stored == answered
