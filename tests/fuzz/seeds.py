"""Writes each target's first inputs into DIRECTORY/NAME/."""

import ast
import base64
import contextlib
import io
import json
import ssl
import struct
import sys
import warnings
import zipfile
from pathlib import Path

import tomllib

KEY = "fuzz-fuzz-fuzz-fuzz"
SAMPLES = [
    sample
    for path in sorted((Path(__file__).parents[1] / "samples").glob("*.toml"))
    for sample in tomllib.loads(path.read_text())["sample"]
]


def wire(*fields):
    return b"".join(struct.pack("=I", len(field)) + field + b"\0" for field in fields)


def completion(content):
    return json.dumps({"choices": [{"message": {"content": content}, "finish_reason": "stop"}]})


def facts(code):
    """A reply such as the Python parser's, in which each call derives from the one before."""

    def describe(keyword, node):
        is_text = isinstance(node, ast.Constant) and isinstance(node.value, str)
        earlier = [len(found) - 1] if found else []
        return [keyword or "", node.value, []] if is_text else [keyword or "", "\1", earlier]

    found = []
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            calls = [node for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Call)]
    except (SyntaxError, ValueError):
        return '["syntax", []]'
    for call in reversed(calls):
        values = [describe("", node) for node in [None, None, *call.args]]
        values += [describe(named.arg, named.value) for named in call.keywords]
        found.append([call.lineno, ast.unparse(call.func), False, *values])
    return json.dumps(["whole", found])


def http(target, body="", *headers, key=f"X-API-Key: {KEY}"):
    """Without a Content-Length, which the target adds."""
    lines = [f"{target} HTTP/1.1", "Host: localhost", key, *headers, ""]
    return "\r\n".join([*lines, body if isinstance(body, str) else json.dumps(body)])


def rpc(method, **params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def frame(message):
    text = json.dumps(message)
    return struct.pack(">BI", 0, len(text)).decode() + text


VERDICTS = [
    '{"reason": "Prints.", "level": "none", "action": "allow", "confidence": 0.9}',
    '<think>{}</think>```json\n{"niveau": "eleve", "action": "bloquer", "motif": "sk-1"}\n```',
    '{"risque": "faible", "raisons": ["a", "b"]}',
]
# What no sample has.
MORE_CODE = [
    "zip -r a.zip b; perl -e 'print 1'",
    'fs.renameSync("a".concat("b"), decodeURIComponent("%61"))',
    'int main() { char a[9]; strcpy(a, "b"); rename(a, "c"); }',
    facts("runpy.run_path('a'); os.rename('a', 'b')"),
]
REQUEST = {
    "code": "```py\nprint(1)\n```",
    "language": "py",
    "stdin": "aGk=",
    "stdin_encoding": "base64",
    "args": ["a"],
    "env": {"A": "b"},
    "files": [{"path": "./a/../b/c.txt", "content": "x", "encoding": "utf8"}],
    "limits": {"timeout_ms": 5.0, "disk_mb": 1},
    "metadata": {"n": 1},
    "network": {"allow": []},
}
META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}
MESSAGES = [
    rpc("initialize", protocolVersion="2025-06-18"),
    [rpc("ping"), rpc("tools/list"), {"jsonrpc": "2.0", "id": 2, "result": {}}],
    {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}},
    rpc("server/discover", _meta=META),
    rpc("tools/call", name="run_code", arguments={"code": "1"}, _meta=META),
    rpc("tools/call", name="run_code", arguments={"code": "1", "limits": {"timeout_ms": 5}}),
    rpc("tools/call", name="analyze_code", arguments={"code": "1", "language": ""}),
    rpc("tools/call", name="create_session", arguments={"environment": "a"}),
    rpc("tools/call", name="read_file", arguments={"job_id": "job_1", "path": "a"}),
    rpc("tools/call", name="write_file", arguments={"session_id": "s", "path": "", "content": ""}),
]
STATELESS = ["MCP-Protocol-Version: 2026-07-28", "Mcp-Name: =?base64?cnVuX2NvZGU=?="]
SUBMISSION = {"language_id": 71, "source_code": "1", "cpu_time_limit": "0.5", "stdin": 1}
FUSION = {
    "code": "1",
    "language": "pytest",
    "stdin": "a",
    "run_timeout": 1.5,
    "memory_limit_MB": 64,
    "files": {"a/b": "aGk=", "c": None},
    "fetch_files": ["./a/b"],
}
SANDBOX = {"templateID": "base", "timeout": 5, "envVars": {"A": "b"}, "cpuCount": 1, "network": {}}
PART = '--edge\r\nContent-Disposition: form-data; name="file"; filename="{}"\r\n\r\n{}\r\n'
HTTP = [
    http("POST /execute", REQUEST, "Idempotency-Key: 1"),
    http("POST /execute?language=c++&timeout_ms=5&env.A=b&metadata.n=1&async", "main;\n"),
    http("POST /analyze", "2\r\n{}\r\n0\r\n\r\n", "Transfer-Encoding: chunked"),
    http("POST /analyze", REQUEST, "Expect: 100-continue", "Content-Encoding: identity"),
    http("POST /batch", {"defaults": REQUEST, "jobs": [REQUEST, {"stdin": ""}], "async": True}),
    http("POST /sessions", {"env": {"A": "b"}, "limits": {"disk_mb": 1}, "idle_timeout_ms": 100}),
    http("PUT /sessions/ses_1/files/a%2Fb/c", "content"),
    http("PUT /environments/a", {"packages": ["a[b]>=1"]}),
    http("GET /environments/a?wait_ms=1", key=f"Authorization: Bearer {KEY}"),
    http("GET /jobs?status=queued&status=failed&metadata.n=1&session_id=ses_1&limit=2"),
    http(f"GET /jobs?updated_after=2026-01-31T12:00:00.5+01:00&sha256={'a' * 64}"),
    http("GET /jobs/job_0123456789abcdef/events?token=a", "", "Last-Event-ID: 1-0-0-0"),
    http(f"GET /analyses/{'a' * 64}?cursor={'0' * 24}"),
    http(
        "HEAD /languages?cursor=1",
        key="Authorization: Basic " + base64.b64encode(f"a:{KEY}".encode()).decode(),
    ),
    http("OPTIONS /jobs", "", "Origin: https://app.example", "Access-Control-Request-Headers: a"),
    http("GET /fuzz/keyless", "", "Origin: http://localhost"),
    *(http("POST /mcp", message, "Mcp-Session-Id: a") for message in MESSAGES),
    *(
        http("POST /mcp", each, *STATELESS, f"Mcp-Method: {each['method']}")
        for each in MESSAGES[3:5]
    ),
    http("POST /v1/sandbox/run", {"language": "python3", "code": "1", "enable_network": True}),
    http("GET /v1/sandbox/dependencies?language=python3"),
    http("POST /judge0/submissions?wait=true&fields=*", SUBMISSION),
    http("POST /judge0/extra/submissions/batch", {"submissions": [SUBMISSION, {}]}),
    http("GET /judge0/submissions/batch?tokens=0663780a-c80c-440e-8e12-174892f3b907,a"),
    http("POST /run_code", FUSION),
    http("POST /e2b/sandboxes", SANDBOX, "Idempotency-Key: 1"),
    http("POST /e2b/sandboxes/a/timeout", {"timeout": 1}),
    http("GET /e2b/v2/sandboxes?metadata=a%3Db%2520c%26d%3D&startedAfter=2026-01-31T12:00:00Z"),
    http("GET /e2b/files?path=a", "", "E2b-Sandbox-Id: a", "X-Access-Token: b"),
    http("POST /fuzz/command", frame({"process": {"cmd": "bash", "args": ["-l", "-c", "ls"]}})),
    http(
        "POST /fuzz/command",
        frame({"process": {"cmd": "echo", "args": ["'"], "cwd": "~/../a"}}),
        "Content-Type: application/connect+json",
    ),
    http(
        "POST /fuzz/files",
        PART.format("a%22", "one\r\n--") + PART.format("b", "") + "--edge--\r\n",
        "Content-Type: multipart/form-data; boundary=edge",
    ),
]


def archive(compression):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", compression) as writer:
        for name in ("run", "a/", "a/../é"):
            writer.writestr(zipfile.ZipInfo(name), "echo echo echo", compression)
    return content.getvalue()


# By the letter that picks the parser.
TEXTS = {
    "j": ['a \'b c\' "d\\"" e\\ $f'],
    "z": [archive(zipfile.ZIP_STORED), archive(zipfile.ZIP_DEFLATED)],
    "a": ["[::1]:8787", "127.0.0.1:0", "LocalHost", "own.example"],
    "b": ["aGk=\n"],
    "c": ["\ufeff[global]\n# a\nindex-url = a\nfind-links:\n  b\n  c\n[install]\n--pre=1"],
    "d": ["2026-01-31T12:00:00.123456789+01:30", "1970-01-01 00:00:00z"],
    "e": ["1-0-0-0", "done"],
    "f": ["--name\na\n--count=3\n--start\ncold\n--quiet\n--list=b\nword\n--help"],
    "h": ["run_code", "=?base64?aGk=?=", "żółw a"],
    "i": ["import json, numpy as np\nfrom pandas import *"],
    "m": [*map(json.dumps, MESSAGES), "\r\n".join(map(json.dumps, MESSAGES[:3])) + "\n \n"],
    "o": ['{"a": [1]}', "'hi'", b"\x89PNG\r\n\x1a\n" + bytes(16), "RIFF1234WEBPVP8"],
    "p": ["~/a/../b", "/workspace/./a//b", "../a"],
    "r": ["a[b, c]>=1.*,<2", "a.tar.gz", "a-b_c"],
    "s": [
        "https://user:p%40ss@index.example/0123456789abcdef/simple?a=b",
        'machine a\nlogin 0123456789abcdef password "b c"\n',
    ],
    "u": ["\ufeffżółw🐢", b"\xed\xa0\x80\xf4\x90"],
    "w": [wire(b"2", b"a", b"b")],
}


def encoded(seed):
    return seed if isinstance(seed, bytes) else seed.encode()


def client_hello():
    outgoing, context = ssl.MemoryBIO(), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    with contextlib.suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname="a.test").do_handshake()
    return outgoing.read()


SEEDS = {
    "gateway": [
        client_hello(),
        bytes.fromhex("0000000804d2162f") + client_hello(),
        "GET /?a=%00 HTTP/1.1\r\nHost: a.test\r\nCookie: a=b\r\n\r\nHEAD / HTTP/1.0\r\n\r\n",
        "PUT / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\nab",
        "POST * HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2;x\r\nab\r\n0\r\nA: b\r\n\r\n",
        "GET / HTTP/1.1\r\nHost: A.test.:80\r\nConnection: a, close\r\nUpgrade: websocket\r\n\r\n",
        b"\0\1\1\0\0\1\0\0\0\0\0\0\1b\4test\0\0\1\0\1",
        "*.bücher.test.:443",
        'aba/"abab aba\\/\\"abab aba%2F%22abab YWJhLyJhYmFi',
    ],
    "http": HTTP,
    "comparison": [
        "\ufeffa b \r\n\n-1.50e3 .5\n|a b\n\n-1500 0.5000001",
        "1e999999999 0 nan|-1e-999999999 -0.0 nan\0",
    ],
    "texts": [letter.encode() + encoded(text) for letter in TEXTS for text in TEXTS[letter]],
    "rules": [
        *MORE_CODE,
        *(sample["code"] for sample in SAMPLES),
        *(
            facts(sample["code"])
            for sample in SAMPLES
            if sample.get("language", "python") == "python"
        ),
    ],
    "requests": [json.dumps(REQUEST), "~~~\r\nprint(1)\r\n~~~", b"\0\0\0\0\2{}", "a[b]>=1.*,<2"],
    "llm_replies": [*VERDICTS, *map(completion, VERDICTS), '{"error": {"code": "max_tokens"}}'],
    "mirror": [
        "/simple/A_b/a_b-1.0%2Bcpu.whl?x",
        "/@a%2fb/-/b-1.0.0.tgz",
        "<base href=/f/><!-- x -->"
        '<a href="a-1.zip#sha256=ab" data-core-metadata=true data-yanked="&lt;">',
        '{"files": [{"filename": "a-1.whl", "url": "../a?b",'
        ' "hashes": {"md5": "ab"}, "yanked": true}]}',
        '{"a": "\\"", "versions": {"1": {"dist":'
        ' {"tarball": "/a.tgz", "integrity": "sha1-YQ=="}}}}',
        "a = \"b\" ; c\n//a/:_authToken=${HOME}\nca[]='x'\nca[]=${B?}\\#\n[s]",
    ],
    "replica_answers": [
        "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 204 No Content\r\nA: b\r\n c\r\n\r\n",
        "HTTP/1.1 200 OK\r\nContent-Length: 2\r\nCordon-Receipt: YQ==\r\n\r\nokmore",
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nA\r\n0123456789\r\n0\r\n\r\n",
        "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n\r\nframes",
        "HTTP/1.0 304 Not Modified\r\n\r\n",
    ],
    "sandbox_messages": [
        wire(wire(b"error", b"0", b"KeyError", b"'a'", b"3", b"Trace"), wire(b"done", b"0", b"1")),
        wire(wire(b"unknown", b"7"), wire(b"result", b"8", b"text/plain")),
        wire(wire(b"result", b"1", b"image/png", b"\x89PNG", b"text/plain", "żółw🐢".encode())),
        wire(wire(b"call", b"add", rb'{"a": [0.30000000000000004, "\u0000"], "b": {}}', b"1")),
        wire(wire(b"describe")),
        struct.pack("=ii", 1, 0) + b"/usr/file",
        b"\0\1\1\0\0\1\0\0\0\0\0\0\1a\7invalid\0\0\1\0\1",
    ],
}

for target, seeds in SEEDS.items():
    directory = Path(sys.argv[1], target)
    directory.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (directory / f"seed-{number}").write_bytes(encoded(seed))
