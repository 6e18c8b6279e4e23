"""Fills a data directory with one of everything, kills its service, and stores it.

The archive is named after the current format, unless the first argument gives another path.
"""

import json
import socket
import sys
import tarfile
from pathlib import Path

from support.formats import current_archive, migration_digests, reading_of
from support.jobs import cancel, query, run_batch, start_sleeper, submit_batch
from support.llm_fixtures import JUDGED_HOSTILE
from support.packages import Index, build, pip_variables, wheel
from support.secrets import PRINT_SECRETS, SECRET, WRITE_TO_SECRET, variables_with_secrets
from support.service import Service
from support.sessions import Session

HOST = "stored.example.test"
REPEATED = {"headers": {"Idempotency-Key": "stored"}, "json": {"code": "print('once')"}}
SHOWN = "class Shown:\n    _repr_html_ = lambda _: '<b>é</b>'\ndisplay(Shown())"
LARGE = "print('x' * 300_000); open('large.bin', 'wb').write(bytes(range(256)) * 5000)"


def finished_jobs(client):
    inputs = {"stdin": "é" * 200_000, "files": [{"path": "a/b.txt", "content": "given"}]}
    session = client.post("/sessions", {}).expect(201)["id"]
    jobs = [
        client.execute("print('é'); open('out.txt', 'w').write('text')", metadata={"kind": "file"}),
        client.execute(LARGE, **inputs),
        client.execute(SHOWN),
        client.execute("open('/usr/refused', 'w')"),
        client.execute("sleep 60", language="bash", limits={"timeout_ms": 50}),
        client.execute(JUDGED_HOSTILE),
        client.post("/execute", **REPEATED).expect(200),
        client.post(f"/sessions/{session}/execute", {"code": "6 * 7"}).expect(200),
        cancel(client, start_sleeper(client)),
        *run_batch(client, [{"stdin": "a"}, {}], defaults={"code": "print(input())"}),
    ]
    client.delete(f"/sessions/{session}").expect(200)
    return jobs, session


def paths_about(jobs, session):
    paths = [f"/sessions/{session}", f"/jobs?session_id={session}", "/jobs?metadata.kind=file"]
    for job in jobs:
        paths += [f"/jobs/{job['id']}", f"/jobs/{job['id']}/request", f"/analyses/{job['sha256']}"]
        paths += [f"/jobs/{job['id']}/files/{file['path']}" for file in job["files"]]
    return paths


def jobs_with_secrets(client):
    """Ended jobs that had secret variables, in every place where one could be stored."""
    env = variables_with_secrets("ended")
    session = client.post("/sessions", {"env": variables_with_secrets("session")}).expect(201)["id"]
    repeated = {"headers": {"Idempotency-Key": "secret"}, "json": {"code": "pass", "env": env}}
    quoted = {"A_TOKEN": "also-in-the-code"}
    jobs = [
        client.post("/execute", **repeated).expect(200),
        client.execute("pass", env=env, stdin="x" * 300_000),
        client.execute(WRITE_TO_SECRET, env=env),
        client.post(f"/sessions/{session}/execute", {"code": "pass", "env": env}).expect(200),
        *run_batch(client, [{}], defaults={"code": WRITE_TO_SECRET + "# batch", "env": env}),
        *run_batch(client, [{"env": env}], defaults={"code": "pass", "stdin": "x" * 300_000}),
    ]
    return {
        "ended": [job["id"] for job in jobs],
        "repeated": repeated | {"id": jobs[0]["id"]},
        "quoting": client.execute("lambda: open('/usr/also-in-the-code', 'w')", env=quoted)["id"],
    }


def queue_with_secrets(client):
    env = variables_with_secrets("queued")
    defaults = {"code": PRINT_SECRETS, "env": env | {"db_password": f"{SECRET}-overridden"}}
    return [
        client.submit(PRINT_SECRETS, env=env)["id"],
        *submit_batch(client, [{"env": {"db_password": env["db_password"]}}], defaults=defaults),
    ]


def lasting_things(client, callback_url):
    """A snapshot, a paused session, a secret and a callback that has yet to be delivered."""
    session = Session(client)
    session.output("rows = [1, 2]\nopen('kept.txt', 'w').write('é')")
    session.sh("greeting=hello")
    snapshot = session.snapshot()
    session.output("rows.append(3)")
    session.pause()
    client.put("/secrets/STORED", {"value": SECRET, "hosts": [HOST]}).expect(200)
    callback = {"url": callback_url, "secret": "whsec_c3RvcmVkIHNpZ25pbmcgc2VjcmV0IGhlcmU="}
    job = client.finished(client.submit("pass", callback=callback)["id"])
    return {"snapshot": snapshot["id"], "paused": session.id, "callback": job["id"]}


def leave_unfinished(client):
    """The one worker is held, so the rest stay queued."""
    return {
        "session": client.post("/sessions", {}).expect(201)["id"],
        "running": start_sleeper(
            client,
            code="print('held', flush=True); __import__('time').sleep(600)",
            env=variables_with_secrets("running"),
        ),
        "queued": [
            client.submit("print(input())  # alone", stdin="waited")["id"],
            *submit_batch(
                client, [{"stdin": "waited"}], defaults={"code": "print(input())  # batch"}
            ),
        ],
    }


def fill(service, callback_url):
    keys = {
        "admin": service.create_key("admin", "--role", "admin"),
        "owner": service.create_key("owner", "--max-running", "5", "--allow-host", HOST),
        "other": service.create_key("other"),
        "revoked": service.create_key("revoked"),
    }
    assert service.command("keys", "revoke", "revoked").returncode == 0
    clients = {name: service.client.with_key(key) for name, key in keys.items()}
    build(clients["admin"], "stored", "stored-package")
    paths = paths_about(*finished_jobs(clients["owner"]))
    readings = [
        {"key": name, "path": path, **reading_of(clients[name].get(path))}
        for name in ("owner", "other")
        for path in paths
    ]
    assert all(each["status"] == 200 for each in readings if each["key"] == "owner")
    [(version,)] = query(service, "PRAGMA user_version")
    secrets = jobs_with_secrets(clients["owner"])
    lasting = lasting_things(clients["owner"], callback_url)
    return {
        "lasting": lasting,
        "migrations": dict(list(migration_digests().items())[:version]),
        "python": clients["admin"].items("/languages")[0]["version"],
        "keys": keys,
        "readings": readings,
        "repeated": REPEATED
        | {"id": clients["owner"].post("/execute", **REPEATED).expect(200)["id"]},
        "unfinished": leave_unfinished(clients["owner"]),
        "secrets": secrets | {"queued": queue_with_secrets(clients["owner"])},
    }


def as_stored(member):
    """With no owner, and without the shell scripts that `venv` adds, which nothing here uses."""
    if "/bin/activate" in member.name.lower():
        return None
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def main():
    archive = Path(sys.argv[1]) if sys.argv[1:] else current_archive()
    if archive.exists():
        sys.exit(f"{archive} exists. If its format was never released, remove it first.")
    with Index(wheel("stored-package")) as index, socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        receiver = f"127.0.0.1:{refusing.getsockname()[1]}"
        flags = ("--allow-host", HOST, "--allow-callback", receiver, "--allow-address", "127.0.0.1")
        variables = pip_variables(PIP_INDEX_URL=index.url)
        with Service("--start", "cold", "--workers", "1", *flags, env=variables) as service:
            record = service.directory / "record.json"
            record.write_text(json.dumps(fill(service, f"http://{receiver}/")))
            service.kill()
            with tarfile.open(archive, "w:gz") as stored:
                for path in (record, service.data_dir):
                    stored.add(path, path.name, filter=as_stored)
    print(f"Wrote {archive}")


main()
