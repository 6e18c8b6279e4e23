"""What a job says of a run: its end, error, output, usage and warnings."""

import base64

import pytest
from support.client import wait_for
from support.jobs import cancel
from support.running import FORCE_COLD, output_of, run, warnings_of

MIB = 1 << 20


@pytest.fixture(params=[{}, FORCE_COLD], ids=["warm", "cold"])
def env(request):
    return request.param


def end_of(job):
    return job["status"], job["exit_code"], job["signal"]


@pytest.mark.parametrize(
    ("code", "end"),
    [
        ("pass", ("succeeded", 0, None)),
        ("raise SystemExit(3)", ("failed", 3, None)),
        ("import os; os._exit(137)", ("failed", 137, None)),
        ("import os; os.abort()", ("failed", 134, "SIGABRT")),
        ("import ctypes; ctypes.string_at(0)", ("failed", 139, "SIGSEGV")),
        ("import os; os.kill(os.getpid(), 9)", ("failed", 137, "SIGKILL")),
        ("import os; os.kill(os.getpid(), 15)", ("failed", 143, "SIGTERM")),
        ("import os; os.kill(os.getpid(), 36)", ("failed", 164, "SIGRTMIN+2")),
        ("import os; os.kill(1, 9); os.kill(1, 15); os.kill(1, 19)", ("succeeded", 0, None)),
    ],
)
def test_a_programs_own_end(client, env, code, end):
    job = run(client, code, env=env)
    assert end_of(job) == end
    if job["status"] == "succeeded":
        assert job["error"] is None
    else:
        assert (job["error"]["type"], job["error"]["line"]) == ("failed", None)
        assert (job["signal"] or str(job["exit_code"])) in job["error"]["message"]


@pytest.mark.parametrize(
    ("on_term", "exit_code"),
    [
        ("signal.SIG_DFL", 143),
        ("signal.SIG_IGN", 137),
        ("lambda *_: os._exit(7)", 7),
        ("lambda *_: os._exit(0)", 143),
    ],
)
def test_a_timeout_asks_and_then_kills(client, on_term, exit_code):
    code = f"""
        import os, signal, time
        signal.signal(signal.SIGTERM, {on_term})
        print("ready")
        time.sleep(60)
    """
    # On a loaded machine, the timeout or the 200 ms after it may pass before the program runs.
    for timeout_ms in (200, 500, 1000, 2000, 5000, 10000):
        job = run(client, code, {"timeout_ms": timeout_ms})
        if job["stdout"] and job["exit_code"] == exit_code:
            break
    assert (job["status"], job["exit_code"], job["stdout"]) == ("timeout", exit_code, "ready\n")
    assert "limits.timeout_ms" in job["error"]["message"]
    assert job["usage"]["wall_ms"] >= timeout_ms


def test_a_stopped_program_still_times_out(client):
    job = run(client, "import os; os.kill(0, 19)", {"timeout_ms": 200})
    assert job["status"] == "timeout"


def test_cpu_time_is_not_wall_time(client):
    sleeper = run(client, "import time; time.sleep(0.4)", {"cpu_ms": 200})
    assert sleeper["status"] == "succeeded"
    assert sleeper["usage"]["cpu_ms"] < 200 < 400 <= sleeper["usage"]["wall_ms"]
    spinner = run(client, "import time\nwhile time.process_time() < 20: pass", {"cpu_ms": 100})
    assert spinner["status"] == "timeout"
    assert "limits.cpu_ms" in spinner["error"]["message"]
    assert 100 <= spinner["usage"]["cpu_ms"] < 20000


def test_memory_is_measured_then_warned_of_then_refused(client, env):
    def hold(mb):
        code = f"import time; print('before'); held = b'x' * ({mb} << 20); time.sleep(0.3)"
        return run(client, code, {"memory_mb": 100}, env=env)

    low, high, over = hold(30), hold(84), hold(150)
    assert 25 * MIB < low["usage"]["peak_memory_bytes"] < 60 * MIB
    assert (low["status"], warnings_of(low)) == ("succeeded", [])
    assert (high["status"], warnings_of(high)) == ("succeeded", ["memory_high"])
    assert end_of(over) == ("memory_limit", 137, "SIGKILL")
    assert "limits.memory_mb" in over["error"]["message"]
    assert over["stdout"] == "before\n"


def test_the_least_limits_still_run_a_program(client, env):
    least = {"memory_mb": 16, "processes": 1, "disk_mb": 1, "output_bytes": 1}
    assert output_of(client, "print(end='x')", limits=least, env=env) == "x"


def test_the_job_ends_with_its_main_process(client):
    code = "import subprocess; subprocess.Popen(['sleep', '600'], start_new_session=True); print(1)"
    assert output_of(client, code) == "1\n"


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("def f():\n    return 1 / 0\nf()", ("ZeroDivisionError", "division by zero", 2)),
        ("import json\n\njson.loads('')", ("JSONDecodeError", "Expecting value", 3)),
        ("x = 1\nif x\n", ("SyntaxError", "expected ':'", 2)),
        ("x = 1\neval('1 +')", ("SyntaxError", "invalid syntax", 2)),
        ("x = 1\nraise KeyboardInterrupt('stop')", ("KeyboardInterrupt", "stop", 2)),
        ("raise ValueError('a\\0b\\ud800é')", ("ValueError", "a\0b\\ud800é", 1)),
        ("raise ValueError('x' * (20 << 20))", ("ValueError", "x" * 1000, 1)),
        ("class E(Exception):\n    __str__ = None\nraise E", ("E", "<exception str() failed>", 3)),
        ("try: {}[1]\nexcept KeyError: raise TypeError('later')", ("TypeError", "later", 2)),
        ("import os, sys\nsys.stderr.close(); os.closerange(0, 99)\nx", ("NameError", "name", 3)),
        ("import sys\nsys.excepthook = lambda *_: None\nx", ("NameError", "name", 3)),
        ("import os\nif not os.fork(): 1 / 0\nos.wait(); exit(2)", ("failed", "The program", None)),
    ],
)
def test_error_is_the_uncaught_exception(client, env, code, error):
    job = run(client, code, env=env)
    kind, message, line = error
    assert (job["status"], job["error"]["type"], job["error"]["line"]) == ("failed", kind, line)
    assert job["error"]["message"].startswith(message)


def test_error_names_the_innermost_line_of_the_code_itself(client):
    helper = {"path": "helper.py", "content": "\n" * 20 + "def fail(): raise OSError('deep')"}
    job = run(client, "import helper\ndef f():\n    helper.fail()\nf()", files=[helper])
    assert job["error"] == {"type": "OSError", "message": "deep", "line": 3}


def test_input_arguments_and_variables_arrive_as_sent(client, env):
    data, args = bytes(range(256)) * 4096, ["", "a b", "-c", "żółw", "$HOME\n"]
    code = """
        import os, sys
        print(sys.stdin.buffer.read() == bytes(range(256)) * 4096, sys.argv[1:], os.environ["A"])
        print(len(open("/dev/stdin", "rb").read()))
    """
    stdin = {"stdin": base64.b64encode(data).decode(), "stdin_encoding": "base64"}
    printed = output_of(client, code, args=args, env=env | {"A": "x=é"}, **stdin)
    assert printed == f"True {args} x=é\n{len(data)}\n"


@pytest.mark.parametrize("name", ["CORDON_PRELOAD", "CORDON_LINE_BUFFERED", "PATH", "PYTHONPATH"])
def test_no_variable_upsets_the_services_hooks(client, env, name):
    job = run(client, "print('ran'); 1 / 0", env=env | {name: "bare"})
    assert (job["stdout"], job["error"]["type"]) == ("ran\n", "ZeroDivisionError")


def test_output_is_repaired_and_keeps_nul(client):
    job = run(client, r"import os; os.write(1, b'a\0\xff\xc3'); os.write(2, b'\xf0\x9f\x90\xa2')")
    assert (job["stdout"], job["stderr"]) == ("a\0\ufffd\ufffd", "🐢")


def test_long_output_keeps_its_start_and_end_and_the_program_goes_on(client):
    code = "import sys; print('start' + 'é' * 3000000 + 'end'); sys.stderr.write('x' * 100)"
    job = run(client, code, {"output_bytes": 100})
    assert (job["status"], job["stdout_truncated"]) == ("succeeded", True)
    assert job["stdout"].startswith("starté") and job["stdout"].endswith("éend\n")
    assert "\ufffd" not in job["stdout"] and len(job["stdout"].encode()) < 150
    assert (job["stderr"], job["stderr_truncated"]) == ("x" * 100, False)


CRASHES_AFTER_A_LINE = {
    "python": "import os; print('line'); os.abort()",
    "c": '#include <stdio.h>\n#include <stdlib.h>\nint main() { puts("line"); abort(); }',
    "bash": "python3 -c \"import os; print('line'); os.abort()\"",
}


@pytest.mark.parametrize("language", CRASHES_AFTER_A_LINE)
@pytest.mark.parametrize(("line_buffered", "kept"), [(True, "line\n"), (False, "")])
def test_line_buffering_keeps_what_was_printed(client, language, line_buffered, kept):
    code = CRASHES_AFTER_A_LINE[language]
    job = run(client, code, language=language, line_buffered=line_buffered)
    assert (job["exit_code"], job["stdout"]) == (134, kept)


def test_a_line_is_streamed_at_once_and_kept_after_a_cancel(client, env):
    code = "import time; print('early'); time.sleep(600)"
    job_id = client.submit(code, env=env, limits={"timeout_ms": 600000})["id"]
    wait_for(lambda: client.job(job_id)["stdout"])
    job = cancel(client, job_id)
    assert (*end_of(job), job["stdout"]) == ("cancelled", None, None, "early\n")


def test_a_flood_of_results_is_cut_and_the_program_goes_on(client):
    job = run(client, "for n in range(25000): display(n)\n1 / 0", {"timeout_ms": 30000})
    assert (job["status"], job["error"]["type"]) == ("failed", "ZeroDivisionError")
    assert [result["text/plain"] for result in job["results"]] == [str(n) for n in range(100)]
    assert warnings_of(job) == ["results_omitted"]


def test_what_a_program_finds_around_it(client, env):
    code = """
        import getpass, grp, locale, os, socket, ssl, tempfile, zoneinfo
        print(os.getcwd(), os.listdir(), getpass.getuser(), os.path.expanduser("~"))
        print(grp.getgrgid(0).gr_name, locale.getpreferredencoding().upper())
        print(zoneinfo.ZoneInfo("Asia/Tokyo"), bool(ssl.create_default_context().get_ca_certs()))
        for place in ("/tmp", "/var/tmp", "/dev/shm", "/home/user"):
            tempfile.TemporaryFile(dir=place).close()
        with socket.create_server(("localhost", 0)) as server:
            socket.create_connection(server.getsockname()).close()
        print(os.isatty(os.openpty()[1]), socket.gethostname(), file=open("/dev/stderr", "w"))
    """
    job = run(client, code, env=env)
    assert job["stdout"] == "/workspace ['main.py'] user /home/user\nroot UTF-8\nAsia/Tokyo True\n"
    assert (job["stderr"], job["denials"]) == ("True sandbox\n", [])


def test_nothing_is_left_for_the_next_run(client):
    code = """
        import os
        places = ["/workspace/left", "/tmp/left", "/home/user/left", "/dev/shm/left"]
        print(any(map(os.path.exists, places)), hasattr(os, "left"), os.getenv("LEFT"))
        os.left = os.environ["LEFT"] = "yes"
        for place in places:
            open(place, "w").close()
    """
    assert {output_of(client, code) for _ in range(6)} == {"False False None\n"}
