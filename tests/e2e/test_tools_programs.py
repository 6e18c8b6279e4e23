"""Tools as a program sees them, in each language."""

import json
import textwrap

import pytest
from support.client import wait_for
from support.jobs import COLD, cancel
from support.sessions import Session
from support.tool_calls import declare, output_of, serve

ECHO = declare("echo", "fail")
FUNCTIONS = {"echo": lambda **arguments: arguments, "fail": lambda: {}["Atlantis"]}
WEATHER = {
    "name": "get_weather",
    "description": "The weather now.",
    "parameters": {
        "type": "object",
        "properties": {
            "unit": {"enum": ["C", "F"], "default": "C"},
            "city": {"type": "string", "description": "Its English name."},
            "days": {"type": ["integer", "null"]},
        },
        "required": ["city"],
        "additionalProperties": False,
    },
}
VALUES = {"text": "żółw🐢\0\u2028", "numbers": [0.1, 0.1 + 0.2, 1e-300, 2**53 - 1], "none": None}
# Debian 13's altair installs a stray folder named "tools", which Python takes for a package.
NOT_THERE = ("ModuleNotFoundError", "ImportError")


@pytest.fixture(scope="module", params=["warm", "cold"])
def either(request, client, start_module_service):
    return client if request.param == "warm" else start_module_service(*COLD).client


def printed(client, code, tools=ECHO, **fields):
    job = client.execute(textwrap.dedent(code), tools=tools, **fields)
    return output_of(client, job, **FUNCTIONS, get_weather=FUNCTIONS["echo"]).splitlines()


def test_python_gets_values_and_errors(either):
    code = f"""
        import tools
        print(tools.echo(**{VALUES!r}) == {VALUES!r})
        print(len(tools.echo(text="x" * 3_000_000)["text"]))
        try:
            tools.fail()
        except tools.ToolError as error:
            print(error)
    """
    assert printed(either, code) == ["True", "3000000", "nothing is known of 'Atlantis'"]


@pytest.mark.parametrize("language", ["javascript", "typescript"])
def test_node_gets_values_and_errors(either, language):
    code = f"""
        import assert from "node:assert";
        assert.deepStrictEqual(await tools.echo({json.dumps(VALUES)}), {json.dumps(VALUES)});
        console.log(Object.keys(tools).join(), (await tools.echo({{x: "x".repeat(3e6)}})).x.length);
        await tools.fail().catch((e) => console.log(e instanceof tools.ToolError, String(e)));
        await assert.rejects(tools.echo("Oslo"), /takes one object/);
        await assert.rejects(tools.echo({{x: NaN}}), /NaN is not one/);
        await assert.rejects(tools.echo({{x: "x".repeat(5e6)}}), /at most 4 MiB/);
    """
    assert printed(either, code, language=language) == [
        "echo,fail 3000000",
        "true ToolError: nothing is known of 'Atlantis'",
    ]


def test_without_tools_nothing_is_there_and_a_programs_own_come_first(either):
    assert either.execute("from tools import ToolError")["error"]["type"] in NOT_THERE
    job = either.execute("console.log('tools' in globalThis)", language="js")
    assert job["stdout"] == "false\n"
    assert printed(either, "const tools = 1; console.log(tools)", language="js") == ["1"]
    own = [{"path": "tools.py", "content": "mine = 1"}]
    assert printed(either, "import tools\nprint(tools.mine)", files=own) == ["1"]
    folder = [{"path": "tools/helper.py", "content": "mine = 2"}]
    code = "from tools import echo, helper\nprint(echo(n=helper.mine))"
    assert printed(either, code, files=folder) == ["{'n': 2}"]


def test_signatures_and_help_come_from_the_description(client):
    code = """
        import inspect, numpy, pydoc, tools
        from tools import *
        print(inspect.signature(get_weather), inspect.signature(odd), sep="\\n")
        print(get_weather("Oslo", "F"), get_weather({"city": "Rome"}, days=numpy.int64(2)))
        for misuse in ("get_weather()", "get_weather('a', town=1)", "get_weather('a', city='b')",
                       "get_weather({1})", "tools.get_wether"):
            try:
                eval(misuse)
            except (TypeError, AttributeError) as error:
                print(str(error).split(") ")[-1])
        print(pydoc.plain(pydoc.render_doc(tools)))
    """
    odd = declare(odd={"properties": {"from": True, "to": {"type": "number"}}})
    lines = printed(client, code, tools=[WEATHER, *odd])
    signature = "(city: str, unit: Literal['C', 'F'] = 'C', days: int | None = None)"
    assert lines[:8] == [
        signature,
        "(*, to: float = None, **arguments)",
        "{'city': 'Oslo', 'unit': 'F'} {'city': 'Rome', 'days': 2}",
        "is missing the required argument 'city'",
        "got an unexpected argument 'town'",
        "got multiple values for the argument 'city'",
        "a tool's arguments must be JSON values, and set is not one",
        "there is no tool 'get_wether'; the tools are get_weather, odd",
    ]
    manual = " ".join(" ".join(lines[8:]).split())
    assert f"get_weather{signature} The weather now. Args: city: Its English name." in manual
    assert "CLASSES" not in manual


MANY_AT_ONCE = {
    "threads": """
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(80) as pool:
            print(list(pool.map(lambda n: tools.echo(n=n)["n"], range(200))))
    """,
    "tasks": """
        import asyncio
        async def main():
            calls = (tools.echo.aio(n=n, padding="x" * 300_000 * (n < 5)) for n in range(200))
            print([each["n"] for each in await asyncio.gather(*calls)])
        asyncio.run(main())
    """,
    **{
        method: f"""
        import multiprocessing
        if __name__ == "__main__":
            with multiprocessing.get_context("{method}").Pool(2) as pool:
                results = pool.map(tools.echo, [{{"n": n}} for n in range(200)])
            print([each["n"] for each in results])
        """
        for method in ("fork", "spawn")
    },
    "promises": """
        const calls = Array.from({length: 200}, (_, n) => tools.echo({n}));
        console.log(JSON.stringify((await Promise.all(calls)).map((each) => each.n)));
    """,
}


def test_every_node_can_call(node):
    assert printed(node, "tools.echo({n: 1}).then(console.log)", language="js") == ["{ n: 1 }"]


@pytest.mark.parametrize("language", ["js", "ts"])
def test_every_node_can_import_the_tools(node, language):
    programs = [
        "require('tools').echo({n: 1}).then(console.log)",
        "import tools from 'tools'; tools.echo({n: 1}).then(console.log)",
        "import {echo, delete as drop} from 'tools'; console.log(await echo({n: 1}))",
    ]
    tools = declare("echo", "delete", "default")
    with Session(node) as session:
        assert session.run("await import('tools')", language=language)["status"] == "failed"
        for code in programs:
            assert printed(node, code, tools, language=language) == ["{ n: 1 }"]
            call = code.replace("tools.echo", "await tools.echo").replace(
                "require", "await require"
            )
            assert in_session(session, call, tools, language=language) == "{ n: 1 }\n"


@pytest.mark.parametrize("kind", MANY_AT_ONCE)
def test_calls_at_the_same_time_get_their_own_results(client, kind):
    language, start = ("js", "") if kind == "promises" else ("python", "import tools")
    code = start + textwrap.dedent(MANY_AT_ONCE[kind])
    job, rounds = serve(client, client.execute(code, language=language, tools=ECHO), **FUNCTIONS)
    assert json.loads(job["stdout"] or "null") == list(range(200)), job["stderr"]
    assert sum(map(len, rounds)) == 200
    assert max(map(len, rounds)) <= 64
    assert len(rounds) < 200 or kind in ("fork", "spawn")


def test_the_largest_call_is_shown_beside_one_that_waits(client):
    code = """
        import threading, tools
        threading.Thread(target=tools.echo).start()
        tools.echo(text="x" * 4_190_000)
    """
    job = client.submit(textwrap.dedent(code), tools=ECHO)
    wait_for(lambda: len(client.job(job["id"])["tool_calls"]) == 2, "both calls")
    assert output_of(client, client.job(job["id"]), echo=lambda text="": None) == ""


def test_other_interpreters_that_a_program_starts_can_call(client):
    code = """
        import subprocess, sys
        subprocess.run([sys.executable, "-c", "import tools; print(tools.echo(n=1))"])
    """
    assert printed(client, code) == ["{'n': 1}"]
    code = """
        const {Worker} = require("worker_threads");
        const {fork} = require("child_process");
        new Worker("./child.js").on("exit", () => fork("./child.js"));
    """
    child = [{"path": "child.js", "content": "tools.echo({n: 1}).then(console.log)"}]
    assert printed(client, code, language="js", files=child) == ["{ n: 1 }"] * 2


def test_forged_and_oversized_calls_never_reach_the_caller(client):
    code = r"""
        import socket, tools
        idle = [socket.socket(socket.AF_UNIX) for _ in range(3)]
        for connection, start in zip(idle, (b"", b"\1", b"\xff\xff\xff\xff")):
            connection.connect(tools._ADDRESS)
            connection.sendall(start)
        for name, arguments in [
            (b"other", b"{}"),
            (b"echo\0", b"{}"),
            (b"echo", b"[]"),
            (b"echo", b'{"a": "\xff"}'),
            (b"echo", b'{"a": %d}' % 2**64),
            (b"echo", b'{"a": %s}' % (b"[" * 200 + b"]" * 200)),
            (b"echo", b'{"a": [%s0]}' % (b"0," * 100_000)),
            (b"echo", b'{"a": "%s"}' % (b"x" * 5_000_000)),
        ]:
            try:
                tools._ask(b"call", name, arguments, b"0")
            except tools.ToolError as error:
                print(error)
        print(tools.echo(n=1))
    """
    job, rounds = serve(client, client.execute(textwrap.dedent(code), tools=ECHO), **FUNCTIONS)
    words = ["no tool", "no tool", "one object", "decode", "too big", *["at most"] * 3, "{'n': 1}"]
    lines = job["stdout"].splitlines()
    assert all(word in line for word, line in zip(words, lines, strict=True)), lines
    assert len(rounds) == 1


def in_session(session, code, tools=ECHO, **fields):
    job = session.run(textwrap.dedent(code), tools=tools, **fields)
    return output_of(session.client, job, **FUNCTIONS, get_weather=FUNCTIONS["echo"])


def test_each_python_call_of_a_session_has_its_own_tools(either):
    with Session(either) as session:
        code = """
            import multiprocessing, tools
            from tools import ToolError, echo
            pool = multiprocessing.get_context("fork").Pool(1)
            print(echo(n=1), await echo.aio(n=2))
        """
        assert in_session(session, code) == "{'n': 1} {'n': 2}\n"

        assert session.run("from tools import ToolError")["error"]["type"] in NOT_THERE
        assert "has no tools" in session.run("echo()")["error"]["message"]
        assert session.value("import os\nos.environ.get('PYTHONPATH', 'unset')") == "'unset'"

        code = """
            import tools
            print(dir(tools), tools.ToolError is ToolError, pool.apply(tools.get_weather, ["Oslo"]))
        """
        expected = "['ToolError', 'get_weather'] True {'city': 'Oslo'}\n"
        assert in_session(session, code, [WEATHER]) == expected


def test_a_folder_that_an_earlier_call_imported_does_not_hide_the_tools(client):
    with Session(client) as session:
        assert session.run("import os; os.mkdir('tools'); import tools")["error"] is None
        assert in_session(session, "import tools; print(tools.echo(n=1))") == "{'n': 1}\n"


def test_each_node_call_of_a_session_has_its_own_tools(either):
    with Session(either) as session:
        code = "const ask = (n: number) => tools.echo({n}); console.log(await ask(1))"
        assert in_session(session, code, language="ts") == "{ n: 1 }\n"
        assert session.output("console.log(typeof tools)", language="js") == "undefined\n"
        code = "console.log(Object.keys(tools), await ask(2))"
        assert in_session(session, code, declare("echo"), language="js") == "[ 'echo' ] { n: 2 }\n"


WAITING = {
    "python": """
import tools
from concurrent.futures import ThreadPoolExecutor
kept = 1
with ThreadPoolExecutor(2) as pool:
    pool.submit(tools.echo)
    tools.echo()
""",
    "javascript": "const kept = 1; await Promise.all([tools.echo(), tools.echo()])",
}


@pytest.mark.parametrize("language", WAITING)
def test_a_session_outlives_calls_that_are_never_answered(client, language):
    with Session(client) as session:
        waiting = {"code": WAITING[language], "language": language, "tools": ECHO}
        job = session.run(**waiting, limits={"tool_timeout_ms": 200})
        assert "tool_timeout_ms" in client.wait_for_status(job["id"], "timeout")["error"]["message"]
        assert cancel(client, session.run(**waiting)["id"])["status"] == "cancelled"
        job = session.run("kept", language=language)
        assert (job["results"], job["stderr"]) == ([{"text/plain": "1"}], "")

        job = session.run(**waiting)
        assert session.view()["status"] == "busy"
    assert client.wait_for_status(job["id"], "cancelled")["tool_calls"] == []
