"""The real Python client of E2B: code, files and commands in a sandbox."""

import asyncio
import base64
import io
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.client import wait_for
from support.compat import BLOCKED_COMMAND, HARMLESS_BUT_BLOCKED
from support.e2b_clients import e2b_pointed_at

e2b = pytest.importorskip("e2b", reason="E2B's client needs Python 3.11")
interpreter = pytest.importorskip("e2b_code_interpreter")


@pytest.fixture(autouse=True)
def local_only(service):
    with e2b_pointed_at(service):
        yield


@pytest.fixture
def sandbox(local_only):
    with interpreter.Sandbox.create(envs={"GREETING": "hello"}) as made:
        yield made


def printed(execution):
    return "".join(execution.logs.stdout), "".join(execution.logs.stderr)


# Code


def test_variables_last_and_the_last_expression_is_the_result(sandbox):
    first = sandbox.run_code("x = 41")
    assert (first.text, first.results, first.error, first.execution_count) == (None, [], None, 1)
    second = sandbox.run_code("import sys; print('out'); print('err', file=sys.stderr); x + 1")
    assert (second.text, second.execution_count) == ("42", 2)
    assert printed(second) == ("out\n", "err\n")
    assert sandbox.run_code("import os; os.getcwd()").text == "/home/user"


def test_calls_are_jobs_of_the_session(sandbox, client):
    sandbox.run_code("1 + 1")
    sandbox.commands.run("true")
    jobs = client.items("/jobs", session_id=sandbox.sandbox_id)
    assert [job["language"] for job in jobs] == ["bash", "python"]
    assert all(job["analysis"]["action"] == "allow" for job in jobs)


def test_output_is_streamed_while_the_code_runs(sandbox):
    code = "import os, time\nprint('ready')\nwhile not os.path.exists('go'): time.sleep(0.01)"
    execution = sandbox.run_code(code, on_stdout=lambda _: sandbox.files.write("go", ""))
    assert (printed(execution), execution.error) == (("ready\n", ""), None)


def test_any_text_arrives_whole(sandbox):
    text = "é世\U0001f600\u2028\u0085\0\r" * 200_000
    execution = sandbox.run_code(f"print({text[:7]!r} * 200_000, end='')")
    assert printed(execution)[0] == text


def test_output_past_the_ceiling_keeps_its_start_and_end(sandbox):
    output = printed(sandbox.run_code("print('start' + 'x' * 17_000_000 + 'end')"))[0]
    assert (output[:6], output[-5:]) == ("startx", "xend\n")
    assert "bytes omitted" in output


def test_a_traceback_is_whole_after_output_past_the_ceiling(sandbox):
    execution = sandbox.run_code("import sys; sys.stderr.write('x' * 17_000_000 + 'end'); 1 / 0")
    assert printed(execution)[1].endswith("xend")
    assert execution.error.traceback.startswith("Traceback")
    assert execution.error.traceback.endswith("ZeroDivisionError: division by zero\n")


def test_rich_results(sandbox):
    code = """
import matplotlib.pyplot as plt
plt.plot([1, 2]); plt.show()
class Report:
    def _repr_html_(self): return '<b>hi</b>'
    def _repr_json_(self): return {'rows': [1]}
Report()
"""
    seen = []
    figure, report = sandbox.run_code(code, on_result=seen.append).results
    assert seen == [figure, report]
    assert base64.b64decode(figure.png).startswith(b"\x89PNG")
    assert (figure.is_main_result, report.is_main_result) == (False, True)
    assert (report.html, report.json, report.extra) == ("<b>hi</b>", {"rows": [1]}, None)


@pytest.mark.parametrize(
    ("code", "name", "value", "first_words"),
    [
        ("1 / 0", "ZeroDivisionError", "division by zero", "Traceback"),
        ("try: {}[1]\nexcept KeyError: raise OSError('why')", "OSError", "why", "Traceback"),
        ("raise SystemExit(3)", "SystemExit", "The program exited with code 3.", "The program"),
    ],
)
def test_an_error_is_apart_from_the_output(sandbox, code, name, value, first_words):
    logged = "import traceback\ntry: [][0]\nexcept IndexError: traceback.print_exc()\n"
    execution = sandbox.run_code(logged + code)
    assert (execution.error.name, execution.error.value) == (name, value)
    assert execution.error.traceback.startswith(first_words)
    assert "IndexError: list" not in execution.error.traceback
    assert printed(execution)[1].endswith("IndexError: list index out of range\n")


def test_a_message_that_quotes_a_traceback_stays_in_the_error(sandbox):
    quoted = "the child said:\nTraceback (most recent call last):\nKeyError: 1"
    execution = sandbox.run_code(f"raise RuntimeError({quoted!r})")
    assert printed(execution) == ("", "")
    assert execution.error.traceback.startswith("Traceback")
    assert execution.error.traceback.endswith(f"RuntimeError: {quoted}\n")


def test_a_syntax_error(sandbox):
    execution = sandbox.run_code("def broken(:")
    assert (execution.error.name, printed(execution)) == ("SyntaxError", ("", ""))
    assert "def broken(:" in execution.error.traceback


def test_blocked_code_is_an_error_with_the_reason(sandbox):
    execution = sandbox.run_code("print('ran')" + HARMLESS_BUT_BLOCKED)
    assert (execution.error.name, printed(execution)) == ("ExecutionBlocked", ("", ""))
    assert execution.error.value.startswith("The analysis blocked this code: ")


def test_a_denial_follows_the_traceback(sandbox):
    error = sandbox.run_code("import socket; socket.gethostbyname('data.invalid')").error
    assert error.traceback.splitlines()[-1].startswith("Denied (network): data.invalid.")


def test_a_timeout_interrupts_the_code_and_keeps_the_variables(sandbox):
    sandbox.run_code("import time; kept = 7")
    with pytest.raises(e2b.TimeoutException):
        sandbox.run_code("time.sleep(150)", timeout=0.3)
    assert sandbox.run_code("kept", timeout=60).text == "7"


def test_the_memory_limit_is_an_error_that_tells_of_lost_variables():
    with interpreter.Sandbox.create(memory_mb=64) as small:
        error = small.run_code("b'x' * 300_000_000").error
        assert (error.name, "64 MB" in error.value) == ("MemoryError", True)
        assert "variables and imports are gone" in error.traceback
        with pytest.raises(e2b.CommandExitException, match="64 MB") as raised:
            small.commands.run("python3 -c \"b'x' * 300_000_000\"")
        assert raised.value.exit_code == 137
        assert small.run_code("1").text == "1"


def test_variables_of_the_sandbox_and_of_a_call(sandbox):
    code = "import os; os.environ['GREETING'], os.environ.get('ONCE')"
    assert sandbox.run_code(code, envs={"ONCE": "1"}).text == "('hello', '1')"
    assert sandbox.run_code(code).text == "('hello', None)"


def test_bash_keeps_its_state(sandbox):
    sandbox.run_code("name=cordon", language="bash")
    assert printed(sandbox.run_code("echo $name $PWD", language="bash"))[0] == "cordon /home/user\n"
    assert sandbox.run_code("exit 4", language="bash").error.name == "ProcessError"


def test_contexts(sandbox):
    sandbox.run_code("x = 'first'; open('/tmp/shared', 'w').close()")
    other = sandbox.create_code_context(cwd="/tmp")
    shell = sandbox.create_code_context(language="bash")
    assert sandbox.list_code_contexts()[1:] == [other, shell]
    assert sandbox.run_code("x", context=other).error.name == "NameError"
    assert sandbox.run_code("import os; os.listdir()", context=other).text == "['shared']"
    assert printed(sandbox.run_code("pwd", context=shell))[0] == "/home/user\n"

    sandbox.restart_code_context(other)
    restarted = sandbox.run_code("os", context=other)
    assert (restarted.error.name, restarted.execution_count) == ("NameError", 1)
    sandbox.remove_code_context(other)
    with pytest.raises(e2b.NotFoundException):
        sandbox.run_code("1", context=other)
    assert sandbox.run_code("x").text == "first"


def test_javascript_and_typescript_contexts(sandbox):
    first = sandbox.run_code("const x = await 41; console.log(process.cwd())", language="js")
    assert printed(first)[0] == "/home/user\n"
    answer = sandbox.run_code("({ x: (x as number) + 1 })", language="ts")
    assert (answer.text, answer.results[0].json) == ("{ x: 42 }", {"x": 42})

    other = sandbox.create_code_context(language="typescript")
    failed = sandbox.run_code("let y: number = 1; x", context=other)
    assert (failed.error.name, failed.logs.stderr) == ("ReferenceError", [])
    assert "at <call 1>:1:20" in failed.error.traceback
    sandbox.restart_code_context(other)
    assert sandbox.run_code("typeof y", context=other).text == "undefined"


# Files


def test_files_are_those_of_the_code_and_of_commands(sandbox):
    written = sandbox.files.write("notes/a.txt", "héllo")
    assert (written.name, written.path) == ("a.txt", "/home/user/notes/a.txt")
    sandbox.run_code("open('notes/a.txt', 'a').write('!')")
    assert sandbox.commands.run("cat notes/a.txt").stdout == "héllo!"
    for path in ("notes/a.txt", "~/notes/a.txt", "/home/user/notes/../notes/a.txt"):
        assert sandbox.files.read(path) == "héllo!"


def test_a_file_may_be_larger_than_a_body(sandbox):
    content = random.Random(1).randbytes(34 << 20)
    sandbox.files.write("/tmp/large", io.BytesIO(content))
    assert b"".join(sandbox.files.read("/tmp/large", format="stream")) == content


def test_several_files_at_once(sandbox):
    files = {"empty": b"", "also empty": b"", 'd/"q"; name=x.é': b"\r\n--\r\n", "a\\b%20": b"\0"}
    written = sandbox.files.write_files([{"path": p, "data": d} for p, d in files.items()])
    assert [each.path for each in written] == [f"/home/user/{path}" for path in files]
    assert {path: sandbox.files.read(path, format="bytes") for path in files} == files


def test_listing_moving_and_removing(sandbox):
    files = sandbox.files
    assert (files.make_dir("d/e"), files.make_dir("d/e")) == (True, False)
    files.write("d/e/f.txt", "abc")
    sandbox.commands.run("ln -s e/f.txt d/link")
    assert [(each.name, each.type.value) for each in files.list("d", depth=2)] == [
        ("e", "dir"),
        ("f.txt", "file"),
        ("link", "symlink"),
    ]
    info = files.get_info("d/e/f.txt")
    assert (info.size, info.mode, info.permissions, info.owner) == (3, 0o644, "-rw-r--r--", "user")
    assert files.get_info("d/link").symlink_target == "e/f.txt"

    assert files.rename("d/e/f.txt", "/tmp/g.txt").path == "/tmp/g.txt"
    files.remove("d")
    files.remove("d")
    assert (files.list("/home/user"), files.exists("d/e")) == ([], False)
    assert files.exists("/tmp/g.txt")


def test_files_reach_the_whole_root_but_the_systems_folders(sandbox):
    files = sandbox.files
    for path in ("/report.md", "/mnt/data/a.csv", "/output/d/a", "/dev/shm/a"):
        files.write(path, path)
        assert sandbox.commands.run(f"cat {path}").stdout == files.read(path) == path
    files.rename("/output/d", "/tmp/d")
    files.rename("/dev/shm/a", "/b")
    assert (files.read("/tmp/d/a"), files.read("/b")) == ("/output/d/a", "/dev/shm/a")
    listed = [each.path for each in files.list("/", depth=2)]
    assert {"/report.md", "/mnt/data", "/home/user"} < set(listed)
    assert not [path for path in listed if path.startswith(("/usr/", "/proc/"))]

    # The kernel would let the service remove a mount point, since it is in another namespace.
    for path in ("/", "/proc", "/etc", "/usr", "/lib", "/dev/shm", "/home", "/tmp", "/workspace"):
        for change in (files.remove, lambda old: files.rename(old, "/moved")):
            with pytest.raises(e2b.SandboxException, match=r"read-only|session needs|mount"):
                change(path)
        with pytest.raises(e2b.SandboxException, match=r"read-only|session needs|mount"):
            files.rename("/output", path)
    assert sandbox.commands.run("ls /proc/self/exe /report.md /tmp/d").exit_code == 0


def test_file_errors(sandbox):
    files = sandbox.files
    files.write("plain", "")
    for missing in (files.read, files.list, files.get_info):
        with pytest.raises(e2b.FileNotFoundException):
            missing("missing")
    for misuse in (lambda: files.list("plain"), lambda: files.make_dir("plain")):
        with pytest.raises(e2b.InvalidArgumentException, match="not a directory"):
            misuse()
    with pytest.raises(e2b.SandboxException, match="outside /workspace, /home/user"):
        files.write("/usr/mine", "")


# Commands


def test_a_command(sandbox):
    lines = []
    command = 'echo "$GREETING $NAME in $PWD"; echo warned >&2'
    result = sandbox.commands.run(command, envs={"NAME": "you"}, cwd="/tmp", on_stdout=lines.append)
    assert (result.stdout, result.stderr) == ("hello you in /tmp\n", "warned\n")
    assert (result.exit_code, "".join(lines)) == (0, result.stdout)
    assert sandbox.commands.run("echo 'it'\\''s' $0", shell=["sh", "-c"]).stdout == "it's sh\n"


def test_a_command_fails_times_out_or_is_blocked(sandbox):
    with pytest.raises(e2b.CommandExitException) as raised:
        sandbox.commands.run("echo no >&2; exit 3")
    assert (raised.value.exit_code, raised.value.stderr) == (3, "no\n")
    with pytest.raises(e2b.TimeoutException):
        sandbox.commands.run("sleep 150", timeout=0.3)
    wait_for(lambda: not sandbox.commands.list(), "the command to be stopped")
    with pytest.raises(e2b.SandboxException, match="The analysis blocked this code"):
        sandbox.commands.run(BLOCKED_COMMAND)


def test_a_background_command_outlives_its_connection(sandbox):
    started = sandbox.commands.run("tr a-z A-Z", background=True, stdin=True)
    started.disconnect()
    assert sandbox.run_code("6 * 7").text == "42"
    (listed,) = sandbox.commands.list()
    assert (listed.pid, listed.args[-1]) == (started.pid, "tr a-z A-Z")

    attached = sandbox.commands.connect(started.pid)
    sandbox.commands.send_stdin(started.pid, "quiet")
    sandbox.commands.close_stdin(started.pid)
    assert attached.wait().stdout == "QUIET"


def test_killing_a_command(sandbox):
    started = sandbox.commands.run("sleep 150", background=True)
    with pytest.raises(e2b.SandboxException, match="not open"):
        started.send_stdin("unasked")
    assert started.kill()
    with pytest.raises(e2b.CommandExitException) as raised:
        started.wait()
    assert raised.value.exit_code == 137
    assert not started.kill()


# The rest


def test_killing_a_sandbox_ends_its_calls(sandbox):
    command = sandbox.commands.run("sleep 150", background=True)
    with pytest.raises(e2b.TimeoutException, match="was killed"):
        sandbox.run_code(
            "import time; print(); time.sleep(150)", on_stdout=lambda _: sandbox.kill()
        )
    with pytest.raises(e2b.SandboxNotRunningException):
        command.wait()


UNSUPPORTED = {
    "java": lambda sandbox: sandbox.run_code("1", language="java"),
    "context": lambda sandbox: sandbox.create_code_context(language="r"),
    "root": lambda sandbox: sandbox.commands.run("id", user="root"),
    "root's file": lambda sandbox: sandbox.files.write("x", "", user="root"),
}


@pytest.mark.parametrize("use", UNSUPPORTED.values(), ids=UNSUPPORTED)
def test_what_is_not_supported_says_so(sandbox, use):
    with pytest.raises(e2b.SandboxException, match="Cordon does not support"):
        use(sandbox)


def test_sandboxes_side_by_side():
    def work(number):
        with interpreter.Sandbox.create() as sandbox:
            sandbox.files.write("n", str(number))
            sandbox.commands.run("cat n n > twice")
            return sandbox.run_code("open('twice').read()").text

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(24))) == [f"{number}{number}" for number in range(24)]


def test_the_async_client():
    async def scenario():
        async with await interpreter.AsyncSandbox.create(metadata={"kind": "async"}) as sandbox:
            await sandbox.files.write("in.txt", "20")
            background = await sandbox.commands.run("read n; echo $n", background=True, stdin=True)
            lines = []
            code = "print('hi'); int(open('in.txt').read()) + 1"
            execution = await sandbox.run_code(code, on_stdout=lines.append)
            assert (execution.text, [each.line for each in lines]) == ("21", ["hi\n"])
            await background.send_stdin("5\n")
            assert (await background.wait()).stdout == "5\n"

            again = await interpreter.AsyncSandbox.connect(sandbox.sandbox_id)
            await again.set_timeout(600)
            context = await again.create_code_context()
            assert (
                await again.run_code("1 / 0", context=context)
            ).error.name == "ZeroDivisionError"
            assert [each.name for each in await again.files.list(".")] == ["in.txt"]
            query = e2b.SandboxQuery(metadata={"kind": "async"})
            (listed,) = await interpreter.AsyncSandbox.list(query).next_items()
            assert listed.sandbox_id == sandbox.sandbox_id
        assert not await sandbox.is_running()

    asyncio.run(scenario())
