"""The official client libraries: each lists the tools, cancels a call, keeps a variable and gets a
plot, over both transports and in each style that it has."""

import asyncio
import contextlib
import json
import os
import subprocess

import pytest
from support.mcp_wire import STATELESS, TOOLS
from support.node_project import node_project
from support.service import BINARY
from support.sessions import png_size

KEY = "an-admin-key-for-this-test"


@pytest.fixture(scope="module")
def keyed(start_module_service):
    return start_module_service(env={"CORDON_API_KEY": KEY}, warm=True)


def check(report, client):
    assert report["tools"] == TOOLS
    assert report["kept"] == [{"type": "text", "text": "42\n"}]
    [image] = report["plot"]
    assert (image["mimeType"], png_size(image["data"])[0] > 100) == ("image/png", True)
    statuses = [job["status"] for job in client.items("/jobs", session_id=report["session_id"])]
    assert statuses == ["succeeded", "succeeded", "cancelled", "succeeded"]


async def converse(client):
    created = await client.call_tool("create_session")
    session = {"session_id": created.structured_content["session_id"]}

    async def run(code):
        result = await client.call_tool("run_code", {"code": code, **session})
        return [item.model_dump(by_alias=True, exclude_none=True) for item in result.content]

    await run("x = 21")
    sleeping = asyncio.create_task(run("open('begun', 'w')\n!sleep 600"))
    while (await client.call_tool("read_file", {"path": "begun", **session})).is_error:
        await asyncio.sleep(0.02)
    sleeping.cancel()
    await asyncio.wait([sleeping])
    return session | {
        "version": client.protocol_version,
        "tools": [tool.name for tool in (await client.list_tools()).tools],
        "kept": await run("print(x * 2)"),
        "plot": await run("import matplotlib.pyplot as plt\nplt.plot([1, x]);"),
    }


@pytest.mark.parametrize("transport", ["http", "stdio"])
@pytest.mark.parametrize(("mode", "version"), [("auto", STATELESS), ("legacy", "2025-11-25")])
def test_python(keyed, transport, mode, version):
    mcp = pytest.importorskip("mcp", reason="the client needs Python 3.11")
    import httpx2
    from mcp.client.streamable_http import streamable_http_client

    async def connect_and_converse():
        async with contextlib.AsyncExitStack() as stack:
            if transport == "http":
                headers = {"Authorization": f"Bearer {KEY}"}
                http = httpx2.AsyncClient(headers=headers, timeout=120, trust_env=False)
                await stack.enter_async_context(http)
                server = streamable_http_client(f"{keyed.url}/mcp", http_client=http)
            else:
                server = mcp.StdioServerParameters(
                    command=str(BINARY),
                    args=["mcp", "--url", keyed.url],
                    env={"CORDON_API_KEY": KEY},
                )
            return await converse(await stack.enter_async_context(mcp.Client(server, mode=mode)))

    report = asyncio.run(connect_and_converse())
    check(report, keyed.client)
    assert report["version"] == version


@pytest.mark.parametrize("transport", ["http", "stdio"])
@pytest.mark.parametrize(
    ("flavour", "version"),
    [("sdk", None), ("client", "2025-11-25"), ("client-stateless", STATELESS)],
)
def test_typescript(keyed, transport, flavour, version):
    result = subprocess.run(
        ["node", "converse.js", flavour, transport, BINARY, keyed.url],
        cwd=node_project("mcp"),
        env=os.environ | {"CORDON_API_KEY": KEY},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    check(report, keyed.client)
    assert (report.get("version"), report["errors"]) == (version, [])


def test_every_client_can_parse_the_error_for_a_request_without_an_id(client):
    types = pytest.importorskip("mcp_types", reason="the client needs Python 3.11")
    bodies = [b"{", b"[]", b"7", b'{"jsonrpc": "2.0", "id": 1.5, "method": "ping"}']
    bodies += [b'{"jsonrpc": "2.0", "id": null, "method": "ping"}']
    headers = {"Content-Type": "application/json"}
    errors = [client.post("/mcp", body=body, headers=headers).expect(400) for body in bodies]
    assert [types.JSONRPCError.model_validate(each).error.code for each in errors] == [
        -32700,
        *[-32600] * 4,
    ]
    script = """
        import { JSONRPCMessageSchema } from "@modelcontextprotocol/sdk/types.js";
        import { isJSONRPCErrorResponse } from "@modelcontextprotocol/client";
        const errors = JSON.parse(process.argv[1]);
        errors.forEach((each) => JSONRPCMessageSchema.parse(each));
        console.log(errors.every(isJSONRPCErrorResponse));
    """
    command = ["node", "--input-type=module", "--eval", script, json.dumps(errors)]
    assert subprocess.check_output(command, cwd=node_project("mcp"), text=True) == "true\n"
