"""Terminals, and the input, output and life of commands, through E2B's real Python client."""

import asyncio
import base64
import hashlib
import os
import random
import select
import threading
import tty
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.client import wait_for
from support.e2b_clients import e2b_pointed_at
from support.jobs import COLD
from support.running import UNJUDGED, started
from support.service import Service

e2b = pytest.importorskip("e2b", reason="E2B's client needs Python 3.11")

SIZE = e2b.PtySize(rows=24, cols=80)


@pytest.fixture(scope="module")
def service():
    """It keeps little output, so that a command soon has to wait for its reader."""
    with started(Service(*COLD, "--max-limit", "output_bytes=200000")) as made:
        yield made


@pytest.fixture
def sandbox(service):
    with e2b_pointed_at(service), e2b.Sandbox.create() as made:
        yield made


class Terminal:
    def __init__(self, sandbox, handle=None):
        self.pty = sandbox.pty
        self.handle = handle or sandbox.pty.create(SIZE, envs={"PS1": "$ "})
        self.events, self.unread = iter(self.handle), b""

    def type(self, text):
        self.pty.send_stdin(self.handle.pid, text.encode())

    def expect(self, text):
        """Returns what was shown before `text`."""
        while text.encode() not in self.unread:
            self.unread += next(self.events)[2]
        before, _, self.unread = self.unread.partition(text.encode())
        return before.decode(errors="replace")

    def run(self, line):
        """The markers are computed, so that the echo of the line does not have them."""
        self.type(f"echo $((1+1))begin; {line}; echo $((1+1))end\n")
        self.expect("2begin\r\n")
        return self.expect("2end\r\n")

    def exit_code(self):
        try:
            for _ in self.events:
                pass
            return self.handle.wait().exit_code
        except e2b.CommandExitException as ended:
            return ended.exit_code


# Terminals


def test_a_terminal_is_the_controlling_one_and_can_be_resized(sandbox):
    terminal = Terminal(sandbox)
    assert terminal.run("tty; stty size; echo $TERM $PWD >/dev/tty").split() == [
        *("/dev/pts/0", "24", "80", "xterm-256color", "/home/user")
    ]
    assert terminal.run("echo error >&2; echo own >$(tty)") == "error\r\nown\r\n"
    sandbox.pty.resize(terminal.handle.pid, e2b.PtySize(rows=50, cols=132))
    assert terminal.run("stty size") == "50 132\r\n"
    terminal.type("exit 7\n")
    assert terminal.exit_code() == 7


def test_control_keys_and_job_control(sandbox):
    terminal = Terminal(sandbox)
    terminal.type("sh -c 'echo $((6*7)); exec sleep 150'\n")
    terminal.expect("42\r\n")
    terminal.type("\x1a")
    terminal.expect("Stopped")
    assert "Running" in terminal.run("bg; jobs")

    terminal.type("sh -c 'echo $((6*8)); exec sleep 150'\n")
    terminal.expect("48\r\n")
    terminal.type("\x03")
    terminal.expect("$ ")
    terminal.type("echo status $?\n")
    terminal.expect("status 130")

    terminal.type("exec sh -c 'echo $((6*9)); exec wc -c'\n")
    terminal.expect("54\r\n")
    terminal.type("aé\x7fb\n\x04")
    terminal.expect("3\r\n")
    assert terminal.exit_code() == 0


def test_a_terminal_is_reconnected_and_killed(sandbox):
    first = Terminal(sandbox)
    first.run("kept=$((40+2)); echo was $kept")
    first.handle.disconnect()
    again = Terminal(sandbox, sandbox.pty.connect(first.handle.pid))
    again.expect("was 42\r\n2end")
    assert again.run("echo $kept") == "42\r\n"
    assert sandbox.pty.kill(first.handle.pid)
    assert again.exit_code() == 137
    assert not sandbox.pty.kill(first.handle.pid)


def test_a_terminal_shows_all_that_was_printed_just_before_the_end(sandbox):
    terminal = Terminal(sandbox)
    terminal.type("exec seq 30000\n")
    shown = terminal.expect("\r\n30000\r\n")
    assert shown.split()[-29998:] == [str(number) for number in range(2, 30000)]


def test_terminals_are_private_and_bounded(sandbox):
    handles = [sandbox.pty.create(SIZE) for _ in range(16)]
    with pytest.raises(e2b.RateLimitException, match="at most 16"):
        sandbox.pty.create(SIZE)
    with e2b.Sandbox.create() as other:
        assert other.commands.run("ls /dev/pts").stdout == "ptmx\n"
        assert Terminal(other).run("tty") == "/dev/pts/0\r\n"
    handles[3].kill()
    wait_for(lambda: "3" not in sandbox.commands.run("ls /dev/pts").stdout.split())
    assert Terminal(sandbox).run("tty") == "/dev/pts/3\r\n"


TYPES_EVERYWHERE = """
import contextlib, fcntl, os, termios
with contextlib.suppress(OSError):
    os.open("/dev/tty", os.O_RDWR)
for fd in range(256):
    with contextlib.suppress(OSError):
        fcntl.ioctl(fd, termios.TIOCSTI, b" ")
print("has a terminal:", any(map(os.isatty, range(256))))
"""


def test_no_program_can_type_into_the_terminal_of_the_service():
    master, decoy = os.openpty()
    tty.setraw(decoy)
    os.fchmod(decoy, 0o666)
    # The first terminal that a session's leader opens becomes its controlling one.
    prefix = ("setsid", "sh", "-c", 'exec "$@" <>"$0"', os.ttyname(decoy))
    with open(master), open(decoy), Service(*COLD, *UNJUDGED, prefix=prefix) as service:
        controlling = Path(f"/proc/{service.pid}/stat").read_text().rpartition(")")[2].split()[4]
        assert int(controlling) == os.fstat(decoy).st_rdev
        assert service.client.execute(TYPES_EVERYWHERE)["stdout"] == "has a terminal: False\n"
        with e2b_pointed_at(service), e2b.Sandbox.create() as sandbox:
            sandbox.files.write("typist.py", TYPES_EVERYWHERE)
            assert sandbox.commands.run("python3 typist.py").stdout == "has a terminal: False\n"
            assert "has a terminal: True" in Terminal(sandbox).run("python3 typist.py")
        assert select.select([decoy], [], [], 0)[0] == []


def test_input_of_the_wrong_kind_is_refused(sandbox):
    terminal = sandbox.pty.create(SIZE).pid
    piped = sandbox.commands.run("cat", background=True, stdin=True).pid
    for misuse, words in [
        (lambda: sandbox.commands.send_stdin(terminal, "x"), "reads from a terminal"),
        (lambda: sandbox.commands.close_stdin(terminal), "Ctrl-D"),
        (lambda: sandbox.pty.send_stdin(piped, b"x"), "has no terminal"),
        (lambda: sandbox.pty.resize(piped, SIZE), "has no terminal"),
        (lambda: sandbox.pty.resize(terminal, e2b.PtySize(70000, 80)), "pty.size.rows"),
        (lambda: sandbox.commands.stream_input(9999, ["x"]), "process 9999"),
    ]:
        with pytest.raises(e2b.SandboxException, match=words):
            misuse()


def test_a_pause_ends_a_terminal_and_says_so(sandbox, service):
    terminal = Terminal(sandbox)
    terminal.run("echo kept >file")
    service.client.post(f"/sessions/{sandbox.sandbox_id}/pause").expect(200)
    with pytest.raises(e2b.SandboxException, match="was paused"):
        terminal.exit_code()
    sandbox.connect()
    with pytest.raises(e2b.NotFoundException, match="a pause has ended it"):
        terminal.type("x")
    assert Terminal(sandbox).run("cat file") == "kept\r\n"


def test_a_handle_from_before_a_pause_reaches_no_later_command(sandbox):
    old = []
    for _ in range(2):
        old += [sandbox.commands.run("read", background=True, stdin=True) for _ in range(3)]
        sandbox.pause()
        sandbox.connect()
    new = [sandbox.commands.run("cat", background=True, stdin=True) for _ in range(6)]
    assert not any(handle.kill() for handle in old)
    assert [each.pid for each in sandbox.commands.list()] == [each.pid for each in new]


def test_a_typed_command_is_judged_when_it_starts(sandbox):
    terminal = Terminal(sandbox)
    terminal.type("echo 'touch ran' >xmrig; chmod +x xmrig; ./xmrig\n")
    with pytest.raises(e2b.SandboxException, match="stopped as it began this"):
        terminal.exit_code()
    assert not sandbox.files.exists("ran")


# Input


def test_each_frame_of_streamed_input_is_acted_on_at_once(sandbox):
    command = sandbox.commands.run(
        'while read n; do touch "got$n"; done', background=True, stdin=True
    )

    def lines():
        for number in range(3):
            yield f"{number}\n"
            wait_for(lambda name=f"got{number}": sandbox.files.exists(name))

    sandbox.commands.stream_input(command.pid, lines())
    command.send_stdin("3\n")
    command.close_stdin()
    command.wait()
    assert len(sandbox.files.list("~")) == 4


def test_input_waits_for_the_command_and_arrives_unchanged(sandbox):
    data = random.Random(1).randbytes(1 << 20)
    code = "until [ -e go ]; do sleep 0.02; done; sha256sum"
    command = sandbox.commands.run(code, background=True, stdin=True)
    pieces = [data[at : at + 100_000] for at in range(0, len(data), 100_000)]
    sender = threading.Thread(target=sandbox.commands.stream_input, args=(command.pid, pieces))
    sender.start()
    sender.join(0.2)
    assert sender.is_alive()
    sandbox.files.write("go", "")
    sender.join()
    command.send_stdin(data)
    command.close_stdin()
    assert command.wait().stdout.split()[0] == hashlib.sha256(data * 2).hexdigest()


def test_input_that_is_never_read_fails_when_the_command_ends(sandbox):
    command = sandbox.commands.run("head -c 1", background=True, stdin=True)
    with pytest.raises(e2b.SandboxException, match="not open"):
        command.send_stdin(bytes(1 << 20))


def test_input_that_a_pause_cuts_short_says_so(sandbox):
    command = sandbox.commands.run("head -c 1 >first; sleep 150", background=True, stdin=True)
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(command.send_stdin, bytes(1 << 20))
        wait_for(lambda: sandbox.files.exists("first") and sandbox.files.read("first"))
        sandbox.pause()
        with pytest.raises(e2b.SandboxException, match="was paused"):
            sending.result()


# Output


def test_output_is_never_cut_and_waits_for_its_reader(sandbox, service):
    code = "head -c 14000000 /dev/urandom | tee data | base64 -w0"
    command = sandbox.commands.run(code, background=True)
    wait_for(lambda: sandbox.files.exists("data") and sandbox.files.get_info("data").size > 300_000)
    assert base64.b64decode(command.wait().stdout) == sandbox.files.read("data", format="bytes")
    (listed,) = service.client.items("/jobs", session_id=sandbox.sandbox_id)
    assert "bytes omitted" in service.client.job(listed["id"])["stdout"]


def test_any_bytes_pass_unchanged(sandbox):
    sandbox.files.write("bytes", bytes(range(256)))
    terminal = Terminal(sandbox)
    terminal.type("stty raw; exec cat bytes\n")
    assert b"".join(shown for _, _, shown in terminal.events).endswith(bytes(range(256)))
    assert sandbox.commands.run("printf 'a\\0b'").stdout == "a\0b"


def test_a_command_without_a_reader_runs_on_and_its_start_is_forgotten(sandbox):
    code = "read; seq 500000; touch done; read"
    command = sandbox.commands.run(code, background=True, stdin=True)
    command.disconnect()
    sandbox.commands.send_stdin(command.pid, "\n")
    wait_for(lambda: sandbox.files.exists("done"))
    attached = sandbox.commands.connect(command.pid)
    attached.send_stdin("\n")
    result = attached.wait()
    whole = "".join(f"{number}\n" for number in range(1, 500001))
    assert whole.endswith(result.stdout)
    assert result.stderr == f"[... {len(whole) - len(result.stdout)} earlier bytes omitted ...]\n"


def test_the_client_timeout_ends_only_a_reader_that_holds_a_command_up(start_service):
    service = start_service(*COLD, "--client-timeout-ms", "1000")
    with e2b_pointed_at(service), e2b.Sandbox.create() as sandbox:
        run = sandbox.commands.run
        late = run("head -c 8000000 /dev/zero", background=True)
        typed = run("cat", background=True, stdin=True)

        def keys():
            yield "before"
            # This takes more than the timeout, during which the other two connections are silent.
            with e2b.Sandbox.create() as other:
                never_read = other.commands.run("head -c 99000000 /dev/zero", background=True)
                wait_for(lambda: not other.commands.list(), "the command to get past its reader")
                with pytest.raises(Exception, match=r"(?i)reading|body|connection"):
                    never_read.wait()
            yield " and after"

        sandbox.commands.stream_input(typed.pid, keys())
        typed.close_stdin()
        assert typed.wait().stdout == "before and after"
        assert late.wait().stdout == "\0" * 8_000_000


# Life


def test_commands_may_outlast_the_longest_job(sandbox, service):
    for timeout in (86400, 0):
        sandbox.commands.run("true", timeout=timeout)
    jobs = service.client.items("/jobs", session_id=sandbox.sandbox_id)
    unlimited, day = (job["limits"]["timeout_ms"] for job in jobs)
    assert 86_000_000 < day <= 86_400_000 < unlimited


def test_64_commands_at_once(sandbox, service):
    handles = [sandbox.commands.run("read n; echo $n", True, stdin=True) for _ in range(64)]
    with pytest.raises(e2b.RateLimitException, match="at most 64"):
        sandbox.commands.run("true")
    assert [each.pid for each in sandbox.commands.list()] == [each.pid for each in handles]
    assert service.client.execute("echo free", language="bash")["stdout"] == "free\n"
    for number, handle in enumerate(handles):
        handle.send_stdin(f"{number}\n")
    assert [handle.wait().stdout for handle in handles] == [f"{n}\n" for n in range(64)]


def test_a_terminal_with_the_async_client(service):
    async def scenario():
        async with await e2b.AsyncSandbox.create() as sandbox:
            shown = []
            terminal = await sandbox.pty.create(SIZE, on_data=shown.append)
            keys = sandbox.pty.stream_input(terminal.pid)
            await keys.send("echo $((6*7))\n")
            await keys.send("exit\n")
            assert (await terminal.wait()).exit_code == 0
            await keys.close()
            assert b"42\r\n" in b"".join(shown)

    with e2b_pointed_at(service):
        asyncio.run(scenario())


def test_a_blocking_act_stops_a_command_and_a_terminal(sandbox):
    sandbox.files.write("/tmp/minerd", "#!/bin/sh\necho the stub ran\n")
    line = "chmod +x /tmp/min*; $(ls /tmp/min*)"
    with pytest.raises(Exception, match="Runs the miner 'minerd'"):
        sandbox.commands.run(line)
    terminal = Terminal(sandbox)
    with pytest.raises(Exception, match="Runs the miner 'minerd'"):
        terminal.run(line)
    assert sandbox.commands.run("echo on").stdout == "on\n"
