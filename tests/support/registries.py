"""Package indexes for the mirror to use, and a way to ask the mirror without pip or npm."""

import base64
import hashlib
import io
import json
import os
import tarfile
from urllib.parse import unquote

from support.hosts import WebHost
from support.packages import pip_variables

PYTHON_MIRROR, NPM_MIRROR = "pypi.cordon.internal", "npm.cordon.internal"

ASK = """
import http.client, json, sys
connection, answers = http.client.HTTPConnection(sys.argv[1]), []
for request in sys.argv[2:]:
    connection.request(*request.split(" "), headers={"X-From-Sandbox": "1"})
    answer = connection.getresponse()
    try:
        body = answer.read().decode("latin-1")
    except OSError:
        body = None
    answers.append([answer.status, body, str(answer.headers)])
json.dump(answers, sys.stdout)
"""


def ask(client, mirror, *requests):
    """The job, and [status, body, headers] for each "METHOD TARGET". A body cut short is None."""
    job = client.execute(ASK, args=[mirror, *requests])
    assert job["status"] == "succeeded", job
    return job, json.loads(job["stdout"])


def service_variables(**settings):
    """For a Service: these settings of pip and npm, and none of this machine's own."""
    own = [name for name in os.environ if name.lower().startswith("npm_config_")]
    isolated = {"NPM_CONFIG_GLOBALCONFIG": "/dev/null", "NODE_EXTRA_CA_CERTS": None}
    return dict.fromkeys(own) | pip_variables(**isolated | settings)


def npm_package(name, version="1.0.0", files=None, **fields):
    """(manifest, tarball). Without `files`, it exports its name and version."""
    manifest = {"name": name, "version": version, **fields}
    files = files or {"index.js": f"module.exports = '{name} {version}'"}
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for path, text in (files | {"package.json": json.dumps(manifest)}).items():
            member = tarfile.TarInfo(f"package/{path}")
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return manifest, content.getvalue()


class Registry(WebHost):
    """Serves Python's pages under /simple, npm's under /npm, and their files under /files.

    `pages` maps a path to what it serves in place of that: a body, or a function of the handler.
    """

    def __init__(self, name, authority=None, authorizations=None, **where):
        super().__init__(name, authority, **where)
        self.authorizations, self.files, self.pages, self.manifests = authorizations, {}, {}, []
        self.routes = dict.fromkeys(["simple", "npm", "files"], self._serve)

    def publish(self, *packages):
        """Takes what wheel(), source_package() and npm_package() return."""
        for key, content in packages:
            if isinstance(key, str):
                self.files[key] = content
                continue
            file = hashlib.sha1(content).hexdigest()  # Some registries have such addresses.
            integrity = "sha512-" + base64.b64encode(hashlib.sha512(content).digest()).decode()
            self.files[file] = content
            dist = {"tarball": f"{self.url}/files/{file}", "integrity": integrity}
            self.manifests.append(key | {"dist": dist})

    def paths_asked(self):
        return [request.path for request in self.requests]

    def _serve(self, handler, rest):
        if self.authorizations and handler.headers["Authorization"] not in self.authorizations:
            return handler.reply(b"", 401)
        route = handler.path.split("/")[1]
        make = {"simple": self._python_page, "npm": self._npm_page, "files": self.files.get}[route]
        body = self.pages.get(handler.path) or make(unquote(rest))
        if callable(body):
            return body(handler)
        kind = "text/html" if route == "simple" else "application/octet-stream"
        return handler.reply(body or b"", 200 if body else 404, Content_Type=kind)

    def _python_page(self, project):
        start = project.strip("/").replace("-", "_") + "-"
        return "".join(
            f'<a href="/files/{name}#sha256={hashlib.sha256(content).hexdigest()}">{name}</a>'
            for name, content in self.files.items()
            if name.startswith(start)
        ).encode()

    def _npm_page(self, project):
        versions = {each["version"]: each for each in self.manifests if each["name"] == project}
        tags = {"latest": max(versions, default=None)}
        page = {"name": project, "dist-tags": tags, "versions": versions}
        return versions and json.dumps(page).encode()
