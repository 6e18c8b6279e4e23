"""What the tests of sessions and of rich results share."""

import base64
import re
import struct
import subprocess

from support.client import wait_for
from support.shared import ROOT

PLOT = "import matplotlib.pyplot as plt\nplt.plot([1, 3, 2])\n"


class Session:
    """A new session, which a `with` block deletes at its end."""

    def __init__(self, client, created=None, **settings):
        self.client = client
        self.created = created or client.post("/sessions", settings).expect(201)
        self.id = self.created["id"]
        self.path = f"/sessions/{self.id}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.delete()

    def view(self):
        return self.client.get(self.path).expect(200)

    def delete(self):
        return self.client.delete(self.path).expect(200)

    def post(self, code, headers=None, **fields):
        return self.client.post(f"{self.path}/execute", {"code": code, **fields}, headers=headers)

    def run(self, code, **fields):
        return self.post(code, **fields).expect(200)

    def bash(self, code, **fields):
        return self.run(code, language="bash", **fields)

    def output(self, code, **fields):
        """The stdout of a call that must succeed."""
        job = self.run(code, **fields)
        assert job["status"] == "succeeded", job
        return job["stdout"]

    def value(self, code, **fields):
        """The text of the last expression."""
        job = self.run(code, **fields)
        assert job["status"] == "succeeded", job
        return job["results"][-1]["text/plain"]

    def submit(self, code, **fields):
        """The id of an asynchronous call."""
        return self.post(code, **fields, **{"async": True}).expect(202)["id"]

    def start(self, code, **fields):
        """The same, once it has printed something."""
        job_id = self.submit(code, **fields)
        wait_for(lambda: self.client.job(job_id)["stdout"], "the call to print")
        return job_id

    def upload(self, path, body):
        return self.client.put(f"{self.path}/files/{path}", body=body)

    def download(self, path):
        return self.client.get(f"{self.path}/files/{path}")

    def remove(self, path):
        return self.client.delete(f"{self.path}/files/{path}")

    def snapshot(self, **fields):
        return self.client.post(f"{self.path}/snapshots", fields).expect(201)

    def restore(self, snapshot):
        return self.client.post(f"{self.path}/restore", {"snapshot": snapshot["id"]})

    def fork(self, count=1):
        forks = self.client.post(f"{self.path}/fork", {"count": count}).expect(201)
        return [Session(self.client, created) for created in forks["items"]]

    def pause(self):
        return self.client.post(f"{self.path}/pause").expect(200)

    def sh(self, code, **fields):
        """The stdout of a Bash call that must succeed."""
        return self.output(code, language="bash", **fields)

    def wait_for_status(self, status):
        wait_for(lambda: self.view()["status"] == status, f"the session to be {status}")

    def files(self):
        return [file["path"] for file in self.client.items(f"{self.path}/files")]


def state_lost(job):
    """The message of its warning of that code, or None."""
    return next((one["message"] for one in job["warnings"] if one["code"] == "state_lost"), None)


def run_example(page, heading, service, directory):
    """Runs the first script below that heading of the docs, and checks the output shown."""
    text = (ROOT / page).read_text().split(heading)[1]
    script, printed = re.search(r"```sh\n(.*?)```.*?```text\n(.*?)```", text, re.DOTALL).groups()
    assert script.count("http://localhost:8787") == 1
    script = script.replace("http://localhost:8787", service.url)
    result = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script], cwd=directory, capture_output=True, text=True
    )
    assert (result.returncode, result.stderr, result.stdout) == (0, "", printed)


def png_size(encoded):
    """(width, height) of a PNG in base64."""
    image = base64.b64decode(encoded)
    assert image.startswith(b"\x89PNG\r\n\x1a\n")
    return struct.unpack(">II", image[16:24])


def pictures(job):
    """The sizes of its PNG results."""
    return [png_size(result["image/png"]) for result in job["results"] if "image/png" in result]
