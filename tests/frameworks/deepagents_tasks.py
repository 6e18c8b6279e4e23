"""deepagents with langchain-e2b, and a model that answers from a script."""

import asyncio
import random
import unittest

from e2b import AsyncSandbox, Sandbox
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_e2b import AsyncE2BSandbox, E2BSandbox
from recipes import run_recipe


class ScriptedModel(GenericFakeChatModel):
    def bind_tools(self, *_, **__):
        return self


def scripted(steps):
    calls = [
        AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": f"call_{number}"}])
        for number, (name, arguments, _) in enumerate(steps)
    ]
    return ScriptedModel(messages=iter([*calls, AIMessage("Done.")]))


# Each is a tool, its arguments, and what the model must then be shown.
STEPS = [
    ("write_file", {"file_path": "/report.md", "content": "# Sales\ntotal: ?\n"}, "Updated file"),
    (
        "write_file",
        {"file_path": "/home/user/src/sum.py", "content": "print(6 * 7)"},
        "Updated file",
    ),
    ("execute", {"command": "python3 src/sum.py"}, "42"),
    ("edit_file", {"file_path": "/report.md", "old_string": "?", "new_string": "42 é"}, "replaced"),
    ("read_file", {"file_path": "/report.md"}, "total: 42 é"),
    ("ls", {"path": "/"}, "/report.md"),
    ("glob", {"pattern": "**/sum.py", "path": "/home"}, "src/sum.py"),
    ("glob", {"pattern": "*.md"}, "report.md"),
    ("grep", {"pattern": "6 * 7", "path": "/home/user"}, "/home/user/src/sum.py"),
    ("execute", {"command": "seq 60000"}, "/large_tool_results/call_9"),
    (
        "read_file",
        {"file_path": "/large_tool_results/call_9", "offset": 59999, "limit": 1},
        "60000",
    ),
    ("read_file", {"file_path": "/missing"}, "not_found"),
    ("write_file", {"file_path": "/usr/mine", "content": ""}, "invalid_path"),
    ("execute", {"command": "getent hosts data.invalid"}, "files.write"),
]


class Tasks(unittest.TestCase):
    def test_the_recipe_with_files_commands_and_a_large_result(self):
        messages = run_recipe("deepagents", scripted(STEPS))["result"]["messages"]
        shown = [str(each.content) for each in messages if each.type == "tool"]
        for (name, arguments, expected), text in zip(STEPS, shown, strict=True):
            with self.subTest(name, **arguments):
                self.assertIn(expected, text)

    def test_large_files_through_the_backend(self):
        content, text = random.Random(1).randbytes(5 << 20), "a line of text\n" * 30_000
        with Sandbox.create() as sandbox:
            backend = E2BSandbox(sandbox=sandbox)
            self.assertIsNone(backend.upload_files([("/conversation_history/a", content)])[0].error)
            self.assertTrue(
                backend.download_files(["/conversation_history/a"])[0].content == content
            )
            self.assertIsNotNone(backend.upload_files([("/etc/mine", b"")])[0].error)
            self.assertIsNone(backend.write("/long.txt", text).error)
            self.assertIsNone(backend.edit("/long.txt", text, text.upper()).error)
            page = backend.read("/long.txt", limit=30_000).file_data["content"]
            self.assertTrue(page.strip() == text.upper().strip())
            self.assertEqual(backend.execute("sleep 150", timeout=1).exit_code, 124)

    def test_the_async_backend(self):
        async def use():
            async with await AsyncSandbox.create() as sandbox:
                backend = AsyncE2BSandbox(sandbox=sandbox)
                await backend.awrite("/notes/a.txt", "hello")
                return (await backend.aexecute("cat /notes/a.txt")).output

        self.assertEqual(asyncio.run(use()), "hello")
