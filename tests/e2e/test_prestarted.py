"""A Node that was started ahead of its program must be like one that was started for it."""

import os
import signal
import time

import pytest
from support import host
from support.client import wait_for
from support.running import UNJUDGED, counting, run
from support.service import Service

FORCE_COLD = {"env": {"USER": "user"}}  # which it is anyway

PROGRAMS = {
    "surroundings": """
        const env = { ...process.env, CORDON_LINE_BUFFERED: 0 };
        console.log(env, process.argv, process.execArgv, process.cwd(), process.pid);
        console.log(require.main === module, require("fs").readdirSync("."));
    """,
    "input": 'require("readline").createInterface(process.stdin).on("line", console.log)',
    "input at once": 'console.log(require("fs").readFileSync("/dev/stdin", "utf8"))',
    "files": 'require("fs").writeFileSync("out", require("./lib/word.js")); process.exit(3)',
    "module": 'import word from "./lib/word.js"; console.log(await word)',
    "error": "console.log(1); null.member",
    "fork": """
        if (process.send) process.send("child");
        else require("child_process").fork(__filename).on("message", console.log);
    """,
    "worker": """
        const { Worker, isMainThread } = require("worker_threads");
        isMainThread ? new Worker(__filename) : console.log("worker");
    """,
    "heap": 'console.log(require("v8").getHeapStatistics().heap_size_limit)',
}
GIVEN = {
    "stdin": "one\ntwo\n",
    "files": [{"path": "lib/word.js", "content": 'module.exports = "word"'}],
}


@pytest.fixture(scope="module")
def service():
    with Service(*UNJUDGED) as service:
        yield service


def nodes(service):
    return [pid for pid in host.descendants(service.pid) if "setup.js" in host.command_line(pid)]


def await_prestarted(service):
    run(service.client, "1", language="js")
    wait_for(lambda: len(nodes(service)) == 2, "two waiting Nodes")


def run_counted(service, code, **fields):
    """The job, and how it started."""
    await_prestarted(service)
    with counting(service.client, "cordon_starts_total") as starts:
        job = run(service.client, code, language="js", **fields)
    (start,) = starts
    return job, start


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_works_the_same(service, name):
    ahead, start = run_counted(service, PROGRAMS[name], **GIVEN)
    cold, other_start = run_counted(service, PROGRAMS[name], **GIVEN, **FORCE_COLD)
    assert (start, other_start) == ("warm", "cold")
    for field in ("status", "exit_code", "stdout", "stderr", "files"):
        assert ahead[field] == cold[field]
    assert ahead["stdout"] or ahead["files"]


@pytest.mark.parametrize(
    ("code", "fields"),
    [
        ("1", {"args": ["a"]}),
        ("1", {"limits": {"memory_mb": 100}}),
        ("1", {"limits": {"processes": 3}}),
        ("1", {"files": [{"path": "package.json", "content": '{"type": "module"}'}]}),
    ],
)
def test_a_program_that_could_tell_starts_cold(service, code, fields):
    job, start = run_counted(service, code, **fields)
    assert (job["status"], start) == ("succeeded", "cold")


def test_its_clocks_leave_out_the_wait(service):
    """The kernel's age of the process includes the wait, which the test makes a second at least."""
    code = """
        const read = (file) => require("fs").readFileSync(file, "utf8").split(" ");
        const clocks = [process["up" + "time"]() * 1000, performance.now(), new Event("").timeStamp,
          performance.mark("").startTime, Date.now() - performance.timeOrigin];
        const age = read("/proc/uptime")[0] * 1000 - read("/proc/self/stat")[21] * 10;
        console.log(clocks.map((clock) => clock > 0 && clock < age - 900).join());
    """
    await_prestarted(service)
    wait_for(lambda: all(map(host.is_asleep, nodes(service))), "the Nodes to wait")
    since = time.monotonic()
    wait_for(lambda: time.monotonic() > since + 1.2)
    assert run(service.client, code, language="js")["stdout"] == "true,true,true,true,true\n"


@pytest.mark.parametrize(
    ("code", "limits", "status"),
    [
        ("for (;;);", {"timeout_ms": 300}, "timeout"),
        ('require("fs").writeFileSync("a", Buffer.alloc(2 << 20))', {"disk_mb": 1}, "failed"),
        ("a = Array.from({ length: 40 }, () => Buffer.alloc(1e7, 1))", {}, "memory_limit"),
    ],
)
def test_the_limits_bind_it(service, code, limits, status):
    job, start = run_counted(service, code, limits=limits)
    assert (job["status"], start) == (status, "warm")


@pytest.mark.parametrize("line_buffered", [True, False])
def test_its_children_buffer_as_the_request_asks(service, line_buffered):
    code = 'console.log("CORDON_LINE_BUFFERED" in process.env)'
    job, start = run_counted(service, code, line_buffered=line_buffered)
    assert (job["stdout"], start) == (f"{line_buffered}\n".lower(), "warm")


def test_a_request_may_have_the_variable_that_makes_it_wait(service):
    job, _ = run_counted(
        service, "console.log(process.env.CORDON_PRESTARTED)", env={"CORDON_PRESTARTED": "1"}
    )
    assert job["stdout"] == "1\n"


def test_one_that_died_waiting_costs_no_job(service):
    await_prestarted(service)
    doomed = nodes(service)
    inits = [pid for pid in host.descendants(service.pid) if set(host.children(pid)) & set(doomed)]
    for pid in doomed:
        os.kill(pid, signal.SIGKILL)
    wait_for(lambda: not any(os.path.exists(f"/proc/{pid}") for pid in doomed), "their reaping")
    wait_for(lambda: all(map(host.is_asleep, inits)), "their inits to report it")
    assert run(service.client, "console.log(1)", language="js")["stdout"] == "1\n"
