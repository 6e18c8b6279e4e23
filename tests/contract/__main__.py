"""Runs Schemathesis against a service of its own: python -m contract SCHEMATHESIS [OPTION...]"""

import os
import secrets
import string
import subprocess
import sys
from collections import Counter
from pathlib import Path

from support import spec
from support.packages import Index, build, pip_variables, wheel
from support.service import Service
from support.shared import ROOT

HERE = Path(__file__).resolve().parent
FLAGS = ("--max-sessions", "24", "--max-sessions-per-key", "24")
WRITE_FILE = "import os; os.mkdir('out'); open('out/plot.png', 'w').write('a'); print('written')"


def make_examples(client):
    """Things that exist, for the settings to name. Made-up ids would find only 404s."""
    build(client, "ready", "tiny")
    job = client.execute(WRITE_FILE)
    session = client.post("/sessions", {}).expect(201)
    client.put(f"/sessions/{session['id']}/files/out/plot.png", body=b"a").expect(200)
    return {
        "JOB_ID": job["id"],
        "READ_TOKEN": job["read_token"],
        "SHA256": job["sha256"],
        "SESSION_ID": session["id"],
    }


def write_settings(service):
    template = string.Template((HERE / "schemathesis.toml").read_text())
    values = make_examples(service.client)
    path = service.directory / "schemathesis.toml"
    path.write_text(
        template.substitute(values, API_KEY=service.client.key, HOOKS=HERE / "hooks.py")
    )
    return path


def run_schemathesis(service, command):
    """Returns its exit status, and what the service logged meanwhile."""
    earlier = len(service.log_entries())
    direct = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    status = subprocess.run(command, env=direct, cwd=service.directory).returncode
    return status, service.log_entries()[earlier:]


def find_faults(log):
    """Prints each operation's statuses. One that never succeeded has hardly been checked."""
    faults = [f"The service logged {entry}" for entry in log if entry["level"] == "error"]
    for method, path in spec.operations():
        route = path.replace("{path}", "{path...}")
        statuses = Counter(
            entry["status"]
            for entry in log
            if (entry.get("method"), entry.get("route")) == (method, route)
        )
        print(f"{method} {path}: {dict(sorted(statuses.items()))}")
        if not any(status < 300 for status in statuses):
            faults.append(f"{method} {path} never succeeded")
    return faults


def main(program, *options):
    with Index(wheel("tiny")) as index:
        env = pip_variables(PIP_INDEX_URL=index.url, CORDON_API_KEY=secrets.token_hex(16))
        with Service(*FLAGS, env=env) as service:
            service.wait_until_warm()
            command = [program, "--config-file", write_settings(service), "run"]
            command += [ROOT / "openapi.yaml", "--url", service.url, *options]
            status, log = run_schemathesis(service, command)
    return "\n".join(find_faults(log)) or status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
