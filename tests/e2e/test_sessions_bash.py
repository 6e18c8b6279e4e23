"""Bash calls in a session."""

import pytest
from support.jobs import cancel
from support.running import warnings_of
from support.sessions import Session


@pytest.fixture
def session(client):
    with Session(client, env={"REGION": "north"}) as made:
        yield made


def shell(session, code, **fields):
    job = session.bash(code, **fields)
    assert (job["status"], job["stderr"], job["warnings"]) == ("succeeded", "", []), job
    return job["stdout"]


@pytest.mark.parametrize(
    ("first", "second", "stdout"),
    [
        ("mkdir 'a b'; cd 'a b'", "pwd; cd - >/dev/null; pwd", "/workspace/a b\n/workspace\n"),
        ("text=$'a\\n# end\\n\"$(b)'", 'echo "$text"', 'a\n# end\n"$(b)\n'),
        ("export A=1; B=2", "printenv A B; true", "1\n"),
        ("list=(a 'b c'); declare -A map=([k]=v)", 'echo "${list[1]}" "${map[k]}"', "b c v\n"),
        ("greet() { echo hi $1; }; alias g=greet", "g you", "hi you\n"),
        ("unset REGION", 'echo "${REGION-gone}"', "gone\n"),
        ("REGION=south", "printenv REGION", "south\n"),
        ("readonly R=1; umask 077", "echo $R; umask", "1\n0077\n"),
        ("IFS=:; PATH=/nowhere; x=1", "echo $x", "1\n"),
        ("set -euo pipefail; x=1", "false; echo $x$unset", "1\n"),
        ("trap : EXIT; x=1", "echo $x", "1\n"),
        ("x=1; (x=2; exit 0)", "echo $x", "1\n"),
        ("exec >log; x=1", "echo $x; cat log", "1\n"),
    ],
)
def test_what_lasts(session, first, second, stdout):
    shell(session, first)
    shell(session, ":")
    assert shell(session, second) == stdout


@pytest.mark.parametrize(
    ("code", "exit_code", "stdout"),
    [
        ("exit 3", 3, ""),
        ("false; exit", 1, ""),
        ("set -e; false; echo no", 1, ""),
        ("if then", 2, ""),
        ("no-such-command", 127, ""),
        ("trap 'echo bye $?' EXIT; exit 4", 4, "bye 4\n"),
        ("trap 'echo bye $?' EXIT; false", 1, "bye 1\n"),
    ],
)
def test_an_ending_keeps_the_variables(session, code, exit_code, stdout):
    job = session.bash(f"x=kept\n{code}")
    assert (job["exit_code"], job["stdout"], job["warnings"]) == (exit_code, stdout, [])
    assert shell(session, "echo $x") == "kept\n"


def test_a_cancel_and_a_timeout_keep_the_variables(session):
    job = cancel(session.client, session.start("x=1; echo on; sleep 600", language="bash"))
    assert job["status"] == "cancelled"
    assert session.bash("sleep 600", limits={"timeout_ms": 50})["status"] == "timeout"
    # On a loaded machine the shell may be killed before it has saved them, and must then say so.
    assert session.bash("echo $x")["stdout"] == ("\n" if warnings_of(job) else "1\n")


def test_a_killed_shell_says_what_was_lost(session):
    shell(session, "x=before")
    assert warnings_of(session.bash("x=during; kill -9 $$")) == ["session_reset"]
    assert shell(session, "echo $x") == "before\n"


def test_a_call_has_its_own_input_variables_and_arguments(session):
    show = 'echo "$REGION ${EXTRA-none} $* $(cat)"'
    given = {"env": {"REGION": "east", "EXTRA": "$(x)"}, "args": ["a"], "stdin": "in"}
    assert shell(session, show, **given) == "east $(x) a in\n"
    assert shell(session, show) == "north none  \n"
    assert shell(session, "printenv REGION") == "north\n"


def test_errors_and_traces_show_only_the_callers_code(session):
    assert "line 2: no-such-command" in session.bash("true\nno-such-command")["stderr"]
    for code in ("set -x; true", "set -x; exit 1"):
        assert "cordon" not in session.bash(code)["stderr"]


def test_a_background_process_lasts_and_does_not_hold_the_call(session):
    shell(session, "mkfifo pipe; (read -r word <pipe; echo lost; echo $word >pipe) & pid=$!")
    assert shell(session, "kill -0 $pid && echo ping >pipe && cat pipe") == "ping\n"


def test_bash_and_python_share_the_workspace(session):
    session.output("kept = open('a', 'w').write('from python')")
    job = session.bash("cat a; echo from bash >b")
    assert (job["stdout"], [file["path"] for file in job["files"]]) == ("from python", ["b"])
    assert session.value("kept, open('b').read()") == "(11, 'from bash\\n')"
