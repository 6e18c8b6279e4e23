"""openai-agents with its E2B sandbox client, and a model that answers from a script."""

import asyncio
import http.client
import io
import os
import random
import re
import tempfile
import unittest
from pathlib import Path
from urllib.parse import urlsplit

from agents.extensions.sandbox import E2BSandboxClient, E2BSandboxClientOptions
from agents.sandbox import LocalSnapshotSpec, Manifest
from agents.sandbox.entries import Dir, File
from agents.testing import ScriptedModel, assistant_message, function_call
from e2b import AsyncSandbox
from e2b_code_interpreter import AsyncSandbox as Interpreter
from recipes import run_recipe

PATCH = "*** Begin Patch\n*** Add File: src/sum.py\n+print(6 * 7)\n*** End Patch\n"
DATA = random.Random(1).randbytes(20 << 20)


def outputs_in(items):
    return [str(each["output"]) for each in items if str(each.get("type")).endswith("call_output")]


def command(name, cmd, **options):
    arguments = {"cmd": cmd, "yield_time_ms": 30_000} | options
    return [function_call("exec_command", arguments, call_id=name)]


def type_into_the_terminal(call):
    number = int(re.search(r"session ID (\d+)", outputs_in(call.input)[-1])[1])
    arguments = {"session_id": number, "chars": "Ada\n", "yield_time_ms": 5000}
    return [function_call("write_stdin", arguments, call_id="type")]


class Recipe(unittest.TestCase):
    def test_files_commands_a_terminal_and_a_large_output(self):
        model = ScriptedModel(
            [
                [
                    {
                        "type": "custom_tool_call",
                        "name": "apply_patch",
                        "call_id": "patch",
                        "input": PATCH,
                    }
                ],
                command("run", "python3 src/sum.py; pwd"),
                command("large", "seq 300000", max_output_tokens=1_000_000),
                command("fail", "cat missing"),
                command(
                    "ask", "test -t 0 && read name && echo Hello-$name", tty=True, yield_time_ms=500
                ),
                {"responder": type_into_the_terminal},
                [assistant_message("Done.")],
            ]
        )
        result = run_recipe("openai-agents", model)["result"]
        _, ran, large, failed, _, typed = outputs_in(result.to_input_list())
        self.assertEqual(result.final_output, "Done.")
        self.assertIn("42\n/workspace", ran)
        self.assertTrue("\n".join(map(str, range(1, 300_001))) in large, len(large))
        self.assertIn("exited with code 1", failed)
        self.assertIn("Hello-Ada", typed)


class Sessions(unittest.IsolatedAsyncioTestCase):
    async def start(self, manifest=None, **options):
        self.client = E2BSandboxClient()
        session = await self.client.create(
            manifest=manifest,
            snapshot=LocalSnapshotSpec(base_path=self.enterContext(tempfile.TemporaryDirectory())),
            options=E2BSandboxClientOptions(**{"sandbox_type": "e2b"} | options),
        )
        await session.start()
        return session

    async def comes_back(self, **options):
        """Returns whether it came back as the same sandbox."""
        first = await self.start(**options)
        await first.write(Path("data.bin"), io.BytesIO(DATA))
        sandbox_id = first.state.sandbox_id
        await first.aclose()
        async with await self.client.resume(first.state) as second:
            self.assertTrue((await second.read(Path("data.bin"))).read() == DATA)
            return second.state.sandbox_id == sandbox_id

    async def test_the_workspace_is_kept_as_an_archive(self):
        self.assertFalse(await self.comes_back())

    async def test_the_workspace_is_kept_as_a_snapshot(self):
        self.assertFalse(await self.comes_back(workspace_persistence="snapshot"))
        self.assertTrue(await AsyncSandbox.list_snapshots().next_items())

    async def test_the_sandbox_is_paused_and_resumed(self):
        self.assertTrue(await self.comes_back(pause_on_exit=True))

    async def test_a_sandbox_that_timed_out_wakes(self):
        async with await self.start(sandbox_type="e2b_code_interpreter") as session:
            await session.exec("echo kept > f")
            await AsyncSandbox.set_timeout(session.state.sandbox_id, 0)
            while (await AsyncSandbox.get_info(session.state.sandbox_id)).state != "paused":
                await asyncio.sleep(0.05)
            self.assertEqual((await session.exec("cat f")).stdout, b"kept\n")

    async def test_a_manifest_and_an_exposed_port(self):
        manifest = Manifest(entries={"site": Dir(children={"index.html": File(content=b"Hello")})})
        async with await self.start(manifest, exposed_ports=(8000,)) as session:
            await session.pty_exec_start("python3 -m http.server -d site 8000", yield_time_s=0.3)
            endpoint = await session.resolve_exposed_port(8000)
            self.assertFalse(endpoint.tls)
            for _ in range(300):
                if (answer := await asyncio.to_thread(fetch, endpoint)) == b"Hello":
                    break
                await asyncio.sleep(0.1)
            self.assertEqual(answer, b"Hello")

    async def test_its_old_interpreter_client_is_never_sent_to_e2b(self):
        async with await Interpreter.create() as sandbox:
            self.assertRegex(sandbox.get_host(49999), r"\.localhost:\d+$")


def fetch(endpoint):
    """Browsers take every name under localhost for loopback, but not every C library does."""
    connection = http.client.HTTPConnection(
        urlsplit(os.environ["E2B_API_URL"]).hostname, endpoint.port
    )
    try:
        connection.request("GET", "/", headers={"Host": f"{endpoint.host}:{endpoint.port}"})
        return connection.getresponse().read()
    finally:
        connection.close()
