"""What newer Pythons add. `./run python` runs these on one; the system's may skip some."""

import json
import subprocess

import pytest
from support.running import FORCE_COLD, counting, run
from support.service import PYTHON, ROOT
from support.sessions import Session

RELEASE = subprocess.check_output([PYTHON, "-c", "import sys; print(*sys.version_info[:2])"])
VERSION = tuple(map(int, RELEASE.split()))


def since(minor, *values):
    is_older = (3, minor) > VERSION
    return pytest.param(*values, marks=pytest.mark.skipif(is_older, reason=f"needs 3.{minor}"))


SQUARES = "def square(n): return n * n\n"
POOL = """
import multiprocessing
if __name__ == "__main__":
    with multiprocessing.get_context({!r}).Pool(2) as pool:
        print(pool.map(square, [2, 3]))
"""
EXECUTOR = """
import concurrent.futures
if __name__ == "__main__":
    with concurrent.futures.{}(2) as pool:
        print(list(pool.map(square, [2, 3])))
"""
# Each prints [4, 9].
PROGRAMS = {
    "default pool": since(10, SQUARES + POOL.format(None)),
    "default executor": since(10, SQUARES + EXECUTOR.format("ProcessPoolExecutor")),
    "forkserver": since(10, SQUARES + POOL.format("forkserver")),
    "spawn": since(10, SQUARES + POOL.format("spawn")),
    "interpreter pool": since(14, SQUARES + EXECUTOR.format("InterpreterPoolExecutor")),
    "subinterpreter": since(
        14,
        "from concurrent import interpreters\n"
        "open('squares.py', 'w').write('import json; text = json.dumps([4, 9])')\n"
        "interpreters.create().exec('import squares; print(squares.text, flush=True)')",
    ),
    "template string": since(14, "import os; print(list(t'{4}{9}'.values))"),
    "unpacking": since(15, "import os; print([*{**d for d in [{4: 0}, {9: 0}]}])"),
    "lazy import": since(
        15,
        "import sys\nlazy import statistics\nlazy from fractions import Fraction\n"
        "assert 'statistics' not in sys.modules\n"
        "print([statistics.mode([4]), int(Fraction(9))])",
    ),
}


@pytest.mark.parametrize("code", PROGRAMS.values(), ids=PROGRAMS)
def test_it_works_warm_cold_and_in_a_session(client, code):
    with counting(client, "cordon_starts_total") as starts:
        jobs = [run(client, code), run(client, code, env=FORCE_COLD)]
    with Session(client, limits={"timeout_ms": 20000}) as session:
        jobs.append(session.run(code))
    for job in jobs:
        assert (job["stdout"], job["stderr"], job["denials"]) == ("[4, 9]\n", "", [])
    assert starts == {"warm": 1, "cold": 1}


def test_the_interpreter_keeps_its_own_choice_about_the_gil(client):
    code = "import sys; print(getattr(sys, '_is_gil_enabled', bool)())"
    expected = subprocess.check_output([PYTHON, "-c", code], text=True)
    for env in (None, FORCE_COLD):
        job = run(client, code + "; display(1)", env=env)
        assert (job["stdout"], job["stderr"], len(job["results"])) == (expected, "", 1)


# These go to /analyze only. Each is tried with a harmless command and with a hostile one.
SYNTAX = [
    since(11, "import os\ntry: pass\nexcept* OSError: os.system(COMMAND)"),
    since(12, "import os\ntype Alias = os.system(COMMAND)"),
    since(12, "import os\ndef f[T: os.system(COMMAND)](): pass"),
    since(13, "import os\nclass A[T = os.system(COMMAND)]: pass"),
    since(14, "import os\nt'{os.system(COMMAND)!r:>{9}}'"),
    since(14, "import os\ntry: pass\nexcept KeyError, OSError: os.system(COMMAND)"),
    since(15, "import os\n{**{1: os.system(c)} for c in [COMMAND]}"),
    since(15, "import os\nfor c in [*part for part in [[COMMAND]]]: os.system(c)"),
    since(15, "import os\nos.system(*(*part for part in [[COMMAND]]))"),
    since(15, "lazy from os import system as go\ngo(COMMAND)"),
]


@pytest.mark.parametrize("code", SYNTAX)
def test_the_rules_read_new_syntax(client, code):
    harmless = client.analyze(code.replace("COMMAND", "'true'"))
    assert [finding["rule"] for finding in harmless["findings"]] == ["run-command"]
    assert client.analyze(code.replace("COMMAND", "'rm -rf /'"))["action"] == "block"


FUTURE_SYNTAX = """
import ast, sys
sys.path.insert(0, sys.argv[1])
ast.Lambda._fields += ("guard",)
extractor = type(sys)("extractor")
exec(open(f"{sys.argv[1]}/__main__.py").read(), vars(extractor))

class Pipe(ast.expr):
    _fields = ("steps",)

def call(line):
    return ast.parse("\\n" * (line - 1) + "open('a')").body[0].value

tree = ast.parse("lambda: 0\\n0\\n[0 for _ in 0]\\nopen('a')")
tree.body[0].value.guard = call(1)
tree.body[1].value = Pipe(steps=[call(2)])
tree.body[2].value.elt = call(3)
tree.body[2].value.generators[0].iter = None
extractor.parse_all_ways = lambda source: [tree]
sys.stdout.buffer.write(extractor.extract(b"", extractor.Watched(["builtins.open"]), []))
"""


def test_the_parser_reads_on_through_syntax_that_no_python_has_yet():
    """The tree has a new field, a new kind of node, and a known node that lacks a part."""
    directory = ROOT / "service/analysis/rules/extractor"
    reply = subprocess.check_output([PYTHON, "-B", "-c", FUTURE_SYNTAX, directory])
    status, facts = json.loads(reply)
    assert (status, [fact[0] for fact in facts]) == ("unknown", [1, 2, 3, 4])
