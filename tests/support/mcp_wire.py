"""MCP by hand, over HTTP and over stdio, for what the official clients never send."""

import contextlib
import itertools
import json
import socket
import subprocess

from support.client import wait_for
from support.service import SANITIZER_REPORT

STATELESS = "2026-07-28"
VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
META = {VERSION_KEY: STATELESS, "io.modelcontextprotocol/clientCapabilities": {}}
TOOLS = [
    "run_code",
    "create_session",
    "write_file",
    "read_file",
    "save_session",
    "restore_session",
    "fork_session",
    "delete_snapshot",
    "open_port",
    "close_port",
    "end_session",
    "analyze_code",
]
SLEEP = {"code": "sleep 600", "language": "bash", "limits": {"timeout_ms": 600000}}

_ids = itertools.count(1000)


def message(method, params=None, stateless=False, **members):
    params = (params or {}) | ({"_meta": META} if stateless else {})
    return {"jsonrpc": "2.0", "id": next(_ids), "method": method, "params": params} | members


def tool_call(name, arguments, **options):
    return message("tools/call", {"name": name, "arguments": arguments}, **options)


def initialize(version="2025-11-25"):
    client = {"name": "test", "version": "1"}
    return message(
        "initialize", {"protocolVersion": version, "capabilities": {}, "clientInfo": client}
    )


def cancellation(request):
    params = {"requestId": request["id"]}
    return {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params}


def stateless_headers(request):
    headers = {"MCP-Protocol-Version": STATELESS, "Mcp-Method": request["method"]}
    name = request["params"].get("name")
    return headers | ({"Mcp-Name": name} if name else {})


def call(client, name, **arguments):
    """A tool's result."""
    return client.post("/mcp", tool_call(name, arguments)).expect(200)["result"]


def text_of(result, is_error=False):
    assert result["isError"] == is_error, result
    return "".join(item["text"] for item in result["content"] if item["type"] == "text")


def images_of(result):
    return [item for item in result["content"] if item["type"] == "image"]


def running_job(client):
    """The id of the one job that is running, once there is one."""
    [job] = wait_for(lambda: client.items("/jobs", status="running"), "a job to run")
    return job["id"]


@contextlib.contextmanager
def closed_address():
    """HOST:PORT of a loopback port that is held for the block, and refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


class Bridge:
    """`cordon mcp FLAGS`, with the user, variables and data directory of a Service."""

    def __init__(self, service, *flags, env=None):
        assert "--url" in flags or "--listen" in flags, "it must not look at the default port"
        self._log_path = service.directory / f"bridge-{next(_ids)}.log"
        pipe = subprocess.PIPE
        with self._log_path.open("wb") as log:
            self.process = service.spawn(
                "mcp", *flags, env=env, stdin=pipe, stdout=pipe, stderr=log
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait()
        self.process.stdin.close()
        self.process.stdout.close()
        assert not SANITIZER_REPORT.search(self.log), self.log

    @property
    def log(self):
        return self._log_path.read_text()

    def send(self, *messages):
        lines = (
            each if isinstance(each, bytes) else json.dumps(each).encode() for each in messages
        )
        self.process.stdin.write(b"".join(line + b"\n" for line in lines))
        self.process.stdin.flush()

    def receive(self):
        line = self.process.stdout.readline()
        assert line, self.log
        return json.loads(line)

    def ask(self, request):
        self.send(request)
        response = self.receive()
        assert response["id"] == request["id"], response
        return response

    def run(self, code, **arguments):
        return text_of(self.ask(tool_call("run_code", {"code": code, **arguments}))["result"])

    def finish(self):
        """Closes its input, and returns all that it still prints. It must end cleanly."""
        self.process.stdin.close()
        rest = [json.loads(line) for line in self.process.stdout]
        assert self.process.wait() == 0, self.log
        return rest
