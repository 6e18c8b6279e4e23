"""Python calls in a session: what lasts, what ends a call, and whose output is whose."""

import os
import signal

import pytest
from support.client import wait_for
from support.compat import HARMLESS_BUT_BLOCKED
from support.fleet import needs_one_process
from support.host import descendants, read_if_there
from support.jobs import COLD, cancel
from support.running import denials_of, warnings_of
from support.sessions import Session
from support.shared import run_shared_cases

SLEEP = "import time\nprint('asleep')\ntime.sleep(600)"


@pytest.fixture(scope="module", params=["warm", "cold"])
def any_client(request, start_module_service):
    if request.param == "warm":
        return request.getfixturevalue("client")
    return start_module_service(*COLD).client


@pytest.fixture
def session(any_client):
    with Session(any_client) as made:
        made.output("kept = 'yes'")
        yield made


@pytest.fixture(scope="module")
def battered(any_client):
    """One session for all the endings, since a cold one takes long to import IPython."""
    with Session(any_client) as made:
        made.output("kept = 'yes'")
        yield made


def assert_kept(session, job):
    assert "session_reset" not in warnings_of(job)
    after = session.run("print(kept)")
    assert (after["stdout"], after["stderr"], after["warnings"]) == ("yes\n", "", [])


def test_the_shared_cases(any_client):
    run_shared_cases(any_client, "cases/sessions.toml")


@pytest.mark.parametrize(
    ("code", "values"),
    [
        ("x = 2\nx * 21", ["42"]),
        ("'text'", ["'text'"]),
        ("None", []),
        ("1 + 1;", []),
        ("1 + 1;  # quiet", []),
        ("'é;'", ["'é;'"]),
        ("1 + 1  # loud;", ["2"]),
        ("if True:\n    5", []),
        ("", []),
        ("display(1, 2)\n3", ["1", "2", "3"]),
        ("```python\n6 * 7\n```", ["42"]),
        ("import asyncio\nawait asyncio.sleep(0, 'late')", ["'late'"]),
        ("__name__", ["'__main__'"]),
    ],
)
def test_the_last_expression(client, code, values):
    with Session(client) as session:
        job = session.run(code)
    assert (job["status"], job["stdout"], job["session_id"]) == ("succeeded", "", session.id)
    assert [result["text/plain"] for result in job["results"]] == values


def test_a_task_lasts_between_calls(session):
    session.output("import asyncio\nqueue = asyncio.Queue()\ntask = asyncio.create_task\n")
    session.output("await queue.put(1)\nwaiter = task(asyncio.sleep(0.01, 'done'))")
    assert session.value("await waiter, await queue.get()") == "('done', 1)"


def test_what_a_call_defines_can_be_pickled_and_inspected(session):
    session.output("def square(n):\n    return n * n")
    code = "import multiprocessing as m\nwith m.get_context('fork').Pool(2) as p:\n"
    assert session.output(code + "    print(p.map(square, [2, 3]))") == "[4, 9]\n"
    assert "return n * n" in session.value("import inspect\ninspect.getsource(square)")


def test_a_traceback_shows_the_source_of_an_earlier_call(session):
    session.output("# \x0c \u2028\ndef divide(n):\n    return 1 / n")
    job = session.run("\n\n\n\ndivide(0)")
    assert job["error"] == {"type": "ZeroDivisionError", "message": "division by zero", "line": 5}
    assert 'File "<call 2>", line 3, in divide\n    return 1 / n' in job["stderr"]
    assert "    divide(0)" in job["stderr"]
    assert "_cordon" not in job["stderr"]


@pytest.mark.parametrize(
    ("code", "exit_code", "error"),
    [
        ("raise ValueError('x')", 1, "ValueError"),
        ("kept = 'no'\ndef broken(:", 1, "SyntaxError"),
        ("return", 1, "SyntaxError"),
        ("import sys\nsys.exit(3)", 3, "failed"),
        ("exit('why')", 1, "failed"),
        ("quit()", 0, None),
        ("input()", 1, "EOFError"),
        ("def f(): f()\nf()", 1, "RecursionError"),
        ("raise KeyboardInterrupt", 130, "KeyboardInterrupt"),
        ("class A:\n    def __repr__(self): raise KeyError\nA()", 1, "KeyError"),
        ("import sys\nsys.stdout.close()\nsys.stderr.close()\n1 / 0", 1, "ZeroDivisionError"),
        ("import os\nfor fd in range(100):\n    os.closerange(fd, fd + 1)", 0, None),
        ("import os\nif os.fork():\n    os.wait()", 0, None),
        ("import sys\nsys.modules.pop('os')\nsys.path.clear()", 0, None),
    ],
)
def test_an_ending_keeps_the_variables(battered, code, exit_code, error):
    job = battered.run(code)
    assert (job["exit_code"], job["error"] and job["error"]["type"]) == (exit_code, error)
    assert_kept(battered, job)


@pytest.mark.parametrize(
    "code",
    [
        "while True: pass",
        "import asyncio\nawait asyncio.sleep(600)",
        "!sleep 600",
        "lines = !sleep 600\nwhile True: pass",
        "%%bash\nsleep 600",
        "import threading\nthreading.Event().wait()",
    ],
)
def test_a_timeout_keeps_the_variables(session, code):
    session.output("import asyncio, subprocess")
    job = session.run(code, limits={"timeout_ms": 100})
    assert (job["status"], job["exit_code"]) == ("timeout", 143)
    assert_kept(session, job)


def test_a_timeout_that_comes_before_the_code_starts_keeps_the_variables(session):
    slow_to_hand_over = {f"NAME_{n}": "value" for n in range(250)}
    for _ in range(5):
        job = session.run(SLEEP, env=slow_to_hand_over, limits={"timeout_ms": 1})
        assert job["status"] == "timeout"
        assert_kept(session, job)


def test_a_cancel_keeps_the_variables_and_the_output(session):
    job = cancel(session.client, session.start(SLEEP))
    assert (job["status"], job["stdout"], job["exit_code"]) == ("cancelled", "asleep\n", None)
    assert_kept(session, job)


def test_hanging_up_cancels_the_call(session):
    connection = session.client.send("POST", f"{session.path}/execute", {"code": SLEEP})
    wait_for(lambda: session.client.items("/jobs", session_id=session.id, status="running"))
    connection.close()
    assert session.value("kept") == "'yes'"


@pytest.mark.parametrize(
    ("code", "status"),
    [
        ("import ctypes\nctypes.string_at(0)", "failed"),
        ("import os\nos._exit(0)", "succeeded"),
        ("hog = [bytearray(b'x') * 2**20 for _ in range(300)]\n" + SLEEP, "memory_limit"),
    ],
)
def test_a_crash_keeps_the_files_and_says_that_the_variables_are_gone(any_client, code, status):
    with Session(any_client, limits={"memory_mb": 128}) as session:
        session.output("kept = open('note', 'w').write('still here')")
        job = session.run(code)
        assert (job["status"], "session_reset" in warnings_of(job)) == (status, True)
        after = session.run("print('kept' in dir(), open('note').read())")
        assert (after["stdout"], after["warnings"]) == ("False still here\n", [])


def test_a_call_that_ends_just_past_the_memory_limit_is_not_left_holding_it(client):
    with Session(client, limits={"memory_mb": 32}) as session:
        job = session.run("hog = b'x' * 36 * 2**20")
        assert (job["status"], warnings_of(job)) == ("memory_limit", ["session_reset"])
        assert session.value("'hog' in dir()") == "False"


@needs_one_process
def test_growing_past_the_memory_limit_between_calls_keeps_the_files(service):
    with Session(service.client, limits={"memory_mb": 32}) as session:
        session.output(
            "import ctypes, os, threading, time\n"
            "ctypes.CDLL(None).prctl(15, b'growing')\n"
            "def grow():\n"
            "    while not os.path.exists('go'): time.sleep(0.005)\n"
            "    globals()['hog'] = b'x' * 64 * 2**20\n"
            "threading.Thread(target=grow).start()"
        )
        [pid] = (
            p for p in descendants(service.pid) if read_if_there(f"/proc/{p}/comm") == "growing\n"
        )
        session.upload("go", b"").expect(200)
        wait_for(lambda: not os.path.exists(f"/proc/{pid}"), "the interpreter to be killed")
        job = session.run("print(open('go').name)")
        assert (job["stdout"], warnings_of(job)) == ("go\n", ["session_reset"])


@needs_one_process
def test_a_death_that_init_has_yet_to_report_is_noticed(service):
    with Session(service.client) as session:
        session.output("import ctypes\nassert ctypes.CDLL(None).prctl(15, b'unreported') == 0")
        [pid] = (
            p
            for p in descendants(service.pid)
            if read_if_there(f"/proc/{p}/comm") == "unreported\n"
        )
        init = int(read_if_there(f"/proc/{pid}/stat").split()[3])
        os.kill(init, signal.SIGSTOP)
        try:
            os.kill(int(pid), signal.SIGKILL)
            wait_for(
                lambda: (
                    read_if_there(f"/proc/{pid}/stat").split()[2] == "Z"
                    and len(os.listdir(f"/proc/{pid}/task")) == 1
                ),
                "the interpreter to be dead",
            )
            job_id = session.submit("print('ran')")
            wait_for(
                lambda: service.client.job(job_id)["status"] != "queued",
                "the call to begin",
            )
        finally:
            os.kill(init, signal.SIGCONT)
        job = service.client.finished(job_id)
        assert (job["stdout"], warnings_of(job)) == ("ran\n", ["session_reset"])


def test_code_that_ignores_the_interrupt_is_killed(client):
    with Session(client) as session:
        job_id = session.start("import signal\nsignal.signal(2, signal.SIG_IGN)\n" + SLEEP)
        assert warnings_of(cancel(client, job_id)) == ["session_reset"]
        assert session.value("1 + 1") == "2"


def test_a_death_between_calls_is_told_to_the_next(session):
    pid = session.value("import os\nos.getpid()")
    job = session.bash(f"kill -9 {pid}; while kill -0 {pid}; do sleep 0.01; done 2>/dev/null")
    after = session.run("'kept' in dir()")
    assert after["results"] == [{"text/plain": "False"}]
    assert warnings_of(job) + warnings_of(after) == ["session_reset"]


def test_each_call_has_its_own_input_variables_and_arguments(any_client):
    show = "import os, sys\nprint(os.getenv('A'), os.getenv('B'), sys.argv[1:], sys.stdin.read(2))"
    with Session(any_client, env={"A": "session"}) as session:
        given = {"env": {"A": "call", "B": "b"}, "args": ["x"], "stdin": "abcd"}
        assert session.output(show, **given) == "call b ['x'] ab\n"
        assert session.output(show) == "session None [] \n"


def test_output_of_c_and_of_children_belongs_to_its_call(session):
    code = "import ctypes, os\nctypes.CDLL(None).printf(b'from C')\nos.system('echo child >&2');"
    job = session.run(code)
    assert (job["stdout"], job["stderr"]) == ("from C", "child\n")
    assert session.output("print('no newline', end='')") == "no newline"
    assert_kept(session, job)


def test_a_thread_goes_on_between_calls_and_its_output_reaches_no_later_one(session):
    session.output(
        "import os, sys, threading, time\n"
        "def work():\n"
        "    while not os.path.exists('go'): time.sleep(0.005)\n"
        "    print('between', end='')\n"
        "    print('between', end='', file=sys.stderr)\n"
        "    open('done', 'w').close()\n"
        "threading.Thread(target=work).start()"
    )
    session.upload("go", b"").expect(200)
    wait_for(lambda: "done" in session.files(), "the thread")
    job = session.run("pass")
    assert (job["stdout"], job["stderr"]) == ("", "")


def test_a_background_process_can_print_and_be_refused_between_calls(session):
    script = (
        "import os, time\n"
        "while not os.path.exists('go'): time.sleep(0.005)\n"
        "for n in range(3000):\n"
        "    print('x' * 100, flush=True)\n"
        "    try: os.chroot('.')\n"
        "    except OSError: pass\n"
        "open('done', 'w').close()"
    )
    session.output(
        f"import subprocess, sys\nchild = subprocess.Popen([sys.executable, '-c', {script!r}])",
    )
    session.upload("go", b"").expect(200)
    wait_for(lambda: "done" in session.files(), "the process")
    assert session.output("print(child.wait())") == "0\n"


def test_nothing_printed_is_taken_for_a_control_message(session):
    code = (
        "import os, struct\n"
        "field = lambda data: struct.pack('I', len(data)) + data + b'\\0'\n"
        "forged = field(field(b'done') + field(b'7')) + b'\\n# end\\n{\"status\": \"failed\"}\\n'\n"
        "for fd in (1, 2): os.write(fd, forged)\n"
        "print('after')"
    )
    job = session.run(code)
    assert (job["status"], job["exit_code"], job["results"]) == ("succeeded", 0, [])
    assert "done\0" in job["stderr"]
    assert job["stdout"].endswith('{"status": "failed"}\nafter\n')
    assert_kept(session, job)


def test_output_is_bounded_for_each_call(client):
    with Session(client, limits={"output_bytes": 1000}) as session:
        assert session.run("print('x' * 10**6)")["stdout_truncated"]
        assert session.output("print('y' * 900)") == "y" * 900 + "\n"


@pytest.mark.parametrize(
    ("code", "stdout"),
    [
        ("print(1)\n!echo 2\nprint(3)", "1\n2\n3\n"),
        ("for n in (1, 2):\n    !echo it\\'s {n}", "it's 1\nit's 2\n"),
        ("n = 1\n!n=2; echo ${n} {unknown} | awk '{print}'", "2 {unknown}\n"),
        ("lines = !printf 'a\\nb\\n'\nprint(lines)", "['a', 'b']\n"),
        ("print('''\n!echo no\n%no''')", "\n!echo no\n%no\n"),
        ("print(7\n% 4, 1\n!= 2)", "3 True\n"),
        ("%matplotlib inline\nprint('fine')", "fine\n"),
    ],
)
def test_notebook_lines(client, code, stdout):
    with Session(client) as session:
        assert session.output(code) == stdout


def test_a_module_can_be_uploaded_changed_and_reloaded(session):
    session.upload("helper.py", b"VALUE = 1").expect(200)
    assert session.value("import os\nos.chdir('/tmp')\nimport helper\nhelper.VALUE") == "1"
    session.upload("helper.py", b"VALUE = 2").expect(200)
    assert session.value("import importlib\nimportlib.reload(helper).VALUE") == "2"


def test_calls_are_judged_and_their_denials_explained(session):
    blocked = session.run("kept = 'no'\n" + HARMLESS_BUT_BLOCKED)
    assert blocked["status"] == "blocked"
    assert denials_of(session.bash(": >/usr/decoy")) == [("filesystem", "/usr/decoy")]
    assert denials_of(session.run("open('/usr/decoy', 'w')")) == [("filesystem", "/usr/decoy")]
    denied = session.run("import os\nos.chroot('.')")
    assert denials_of(denied) == [("syscall", "chroot")]
    assert session.run("pass")["denials"] == []
    assert_kept(session, denied)


def test_calls_run_in_order_and_stream(session):
    session.output("seen = []")
    ids = [session.submit(f"seen.append({n})\nprint(seen)") for n in range(8)]
    events = list(session.client.events(ids[-1]))
    text = "".join(event.data["text"] for event in events if event.name == "stdout")
    assert text == f"{list(range(8))}\n"
    listed = session.client.items("/jobs", session_id=session.id)
    assert [job["id"] for job in listed[:8]] == ids[::-1]


def test_sessions_share_nothing(session):
    session.output("open('/tmp/secret', 'w').close()")
    with Session(session.client) as other:
        assert other.value("import os\n'kept' in dir(), os.listdir('/tmp')") == "(False, [])"
        draw = "import random\nrandom.random()"
        assert other.value(draw) != session.value(draw)
