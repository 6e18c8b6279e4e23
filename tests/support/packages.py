"""Python packages made on the spot, a package index to serve them, and building environments."""

import base64
import io
import os
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

BACKEND = """
import os, shutil

def build_wheel(directory, config_settings=None, metadata_directory=None):
    source = os.getcwd()
    if not os.path.exists("acted"):  # pip may build it twice
        os.mkdir("acted")
        exec(open("action.py").read(), {{}})
    os.chdir(source)
    shutil.copy("{wheel}", directory)
    return "{wheel}"
"""
PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'


def wheel(name, version="1.0", files=None, requires=(), entry_points=None):
    """(file name, content). Without `files`, it has one module, which holds VERSION."""
    stem = f"{name.replace('-', '_')}-{version}"
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    metadata += [f"Requires-Dist: {requirement}" for requirement in requires]
    files = dict(files or {f"{name.replace('-', '_')}.py": f"VERSION = {version!r}\n"})
    files[f"{stem}.dist-info/METADATA"] = "\n".join(metadata) + "\n"
    files[f"{stem}.dist-info/WHEEL"] = (
        "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    )
    if entry_points:
        files[f"{stem}.dist-info/entry_points.txt"] = entry_points
    record = f"{stem}.dist-info/RECORD"
    files[record] = "".join(f"{path},,\n" for path in [*files, record])
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return f"{stem}-py3-none-any.whl", content.getvalue()


def source_package(name, action=""):
    """(file name, content) of one that needs no build tools. Building it runs `action`."""
    wheel_name, wheel_content = wheel(name)
    files = {
        "pyproject.toml": PYPROJECT.encode(),
        "backend.py": BACKEND.format(wheel=wheel_name).encode(),
        "action.py": action.encode(),
        wheel_name: wheel_content,
    }
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for path, data in files.items():
            member = tarfile.TarInfo(f"{name}-1.0/{path}")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return f"{name}-1.0.tar.gz", content.getvalue()


def fill_folder(folder, *packages):
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o755)
    for name, content in packages:
        (folder / name).write_bytes(content)
    return folder


def pip_variables(**settings):
    """For a Service: these settings, and none of this machine's own."""
    own = [n for n in os.environ if n.startswith("PIP_") or n.lower().endswith("_proxy")]
    cleared = dict.fromkeys([*own, "NETRC", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"])
    isolated = {"PIP_CONFIG_FILE": "/dev/null", "PIP_RETRIES": "0", "HOME": "/nonexistent"}
    return cleared | isolated | settings


def start_build(client, name, *packages):
    return client.put(f"/environments/{name}", {"packages": packages}).expect(202)


def await_build(client, name):
    return client.get(f"/environments/{name}?wait_ms=60000").expect(200)


def build(client, name, *packages, status="ready"):
    start_build(client, name, *packages)
    environment = await_build(client, name)
    assert environment["status"] == status, environment
    return environment


def directories_of(service):
    root = service.data_dir / ("environment-copies" if service.database else "environments")
    return sorted(path.name for path in root.iterdir())


class IndexHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        index = self.server
        path = urlsplit(self.path).path
        name = path.rstrip("/").rpartition("/")[2]
        index.requests.append((self.path, self.headers))
        if index.authorization not in (None, self.headers["Authorization"]):
            return self.answer(401, b"", {"WWW-Authenticate": 'Basic realm="packages"'})
        if name in index.held:
            index.held[name].wait()
        if name in index.files:
            return self.answer(200, index.files[name], {})
        files = [file for file in index.files if file.startswith(name.replace("-", "_") + "-")]
        page = "".join(f'<a href="../../files/{file}">{file}</a>\n' for file in files)
        return self.answer(200 if files else 404, page.encode(), {"Content-Type": "text/html"})

    def answer(self, status, body, headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def basic(login):
    return "Basic " + base64.b64encode(login.encode()).decode()


class Index(ThreadingHTTPServer):
    """A package index on loopback. Asked as a proxy, it answers for any host.

    login  "user:password" that it insists on
    tls    its ssl.SSLContext
    """

    def __init__(self, *packages, login=None, tls=None):
        super().__init__(("127.0.0.1", 0), IndexHandler)
        self.files, self.held, self.requests = dict(packages), {}, []
        self.authorization = login and basic(login)
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.address}/simple"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        for gate in self.held.values():
            gate.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A build that is stopped hangs up."""

    def hold(self, project):
        """Keeps requests for a project waiting until the returned event is set."""
        self.held[project] = threading.Event()
        return self.held[project]

    def times_asked(self, project):
        return sum(path.endswith(f"/simple/{project}/") for path, _ in self.requests)
