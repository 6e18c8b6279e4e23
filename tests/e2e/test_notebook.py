"""Sessions are IPython: the same as ipykernel, but for what docs/sessions.md promises otherwise."""

import json
import re
import subprocess

import pytest
from support.client import wait_for
from support.jobs import COLD
from support.kernel import SYSTEM_PYTHON, Kernel
from support.running import warnings_of
from support.sessions import PLOT, Session, pictures
from support.shared import run_shared_cases

# They run in order, in one kernel and in one session.
CELLS = [
    "6 * 7, _i, sorted(name for name in dir() if '__' in name)",
    "6 * 7",
    "_ + 1, Out[2], In[2]",
    "'quiet';",
    "{'b': {3, 1, 2}, 'a': int, 'f': len}",
    "list(range(1200))",
    "    total = 2\n    total + 1",
    ">>> total * 5",
    "In [7]: total * 6",
    "import sys\nprint('out')\nprint('err', file=sys.stderr)",
    "1 / 0",
    "def broken(:",
    "%nonsense",
    "%%nonsense\nx",
    "word, count = 'fig', 2\n!echo $word {count + 1} '$word'",
    "def inner(local):\n    !echo $local\ninner('mine')",
    "lines = !printf 'a b\\nc d\\n'; echo e >&2\nlines, lines.s, lines.fields(0)",
    "!!echo two",
    "!exit 3\n_exit_code",
    "%%bash\necho from bash\necho to stderr >&2",
    "%%bash\nexit 4",
    "%%sh -s $word\necho $1",
    "%%writefile helper.py\nimport sys\nVALUE = 1\nif __name__ == '__main__': print(sys.argv[1:])",
    "%run helper.py a $word\nVALUE",
    "cat helper.py",
    "%load_ext autoreload\n%autoreload 2\nimport helper\nhelper.VALUE",
    "!echo 'VALUE = 22' > helper.py; touch -d '1 minute' helper.py",
    "helper.VALUE",
    "%autoreload 0\n%env SEASON=winter\n!echo $SEASON",
    "%%capture caught\nprint('hidden')\ndisplay(5)",
    "caught.stdout, caught.outputs[0].data",
    "timing = %timeit -q -o -n 2 -r 3 pass\ntiming.loops, timing.repeat",
    "%%time\nraise KeyError",
    "%precision 2\n3.14159",
    "%who int",
    "%store count\ndel count\n%store -r count\n%store -d count\ncount",
    "from IPython.display import *\ndisplay(HTML('<b>b</b>'), Markdown('# m'), Math('x^2'))",
    "SVG('<svg/>')",
    "JSON({'a': [1, None]})",
    "%%html\n<i>cell</i>",
    "display(1)\nclear_output()\ndisplay(2)",
    "for n in range(300):\n    clear_output(wait=True)\n    display(n)\nclear_output(wait=True)",
    "handle = display('a', display_id=True)\ndisplay('b')\nhandle.update('c')",
    "class Own:\n    def _ipython_display_(self): display('own')\nOwn()",
    "import warnings\ndef warn(): warnings.warn('careful')\nwarn(); warn()",
    "warn()",
    "import asyncio\ntask = asyncio.create_task(asyncio.sleep(0, 'done'))",
    "await task",
    "import pandas as pd\npd.DataFrame({f'column_{n}': [n] for n in range(25)})",
    "pd.DataFrame({'n': range(100)})",
    "import matplotlib.pyplot as plt\nplt.plot([1, 2]);",
    "%matplotlib inline\nplt.figure()\nplt.bar(['a'], [1])\nplt.show()",
    "%config InlineBackend.figure_formats = ['svg']\nplt.plot([1]);",
    "from PIL import Image\nImage.new('RGB', (3, 2))",
    "import plotly.graph_objects as go\ngo.Figure(go.Bar(y=[4, 2]))",
    "import altair\naltair.Chart(pd.DataFrame({'n': [1]})).mark_bar().encode(x='n')",
    "import sympy\nsympy.init_printing(use_latex='mathjax')\nsympy.Symbol('x') ** 2",
    "from IPython.terminal.interactiveshell import TerminalInteractiveShell",
    "from IPython.terminal.embed import InteractiveShellEmbed",
    "%reset -f\n'total' in dir()",
]
# These differ from one run to the next: times, random ids, and the names of a cell's file.
VARYING = re.compile(
    r"CPU times.*\nWall time.*\n|(?<!\S)\S*(ipykernel_|<ipython-input-)\S*|[0-9a-f-]{32,}"
)


def comparable(answer):
    def content(kind, value):
        if kind.startswith("image/"):
            return "a picture"
        if kind.endswith("json"):
            return json.loads(value) if isinstance(value, str) else value
        return VARYING.sub("", value)

    results = [
        {kind: content(kind, form) for kind, form in each.items()} for each in answer["results"]
    ]
    for result in results:
        if result.setdefault("text/plain", "").startswith(("[", "{")):
            result.pop("application/json", None)  # Only a session adds it.
    error = answer["error"]["type"] if isinstance(answer["error"], dict) else answer["error"]
    stdout = VARYING.sub("", answer["stdout"].replace("\r\n", "\n"))
    return error, stdout, "" if error else VARYING.sub("", answer["stderr"]), results


def test_cells_give_what_ipykernel_gives(client):
    with Kernel() as kernel, Session(client) as session:
        theirs = {cell: comparable(kernel.run(cell)) for cell in CELLS}
        ours = {cell: comparable(session.run(cell)) for cell in CELLS}
    assert sum(bool(error) for error, *_ in theirs.values()) == 6
    differences = [(cell, ours[cell], theirs[cell]) for cell in CELLS if ours[cell] != theirs[cell]]
    assert not differences, "\n".join(map(repr, differences))


@pytest.mark.parametrize("start", ["warm", "cold"])
def test_the_shared_cases(client, start_service, start):
    run_shared_cases(client if start == "warm" else start_service(*COLD), "cases/notebook.toml")


@pytest.fixture
def session(client):
    with Session(client) as made:
        yield made


def texts(job):
    return [result["text/plain"] for result in job["results"]]


@pytest.mark.parametrize(
    ("code", "kind", "line"),
    [
        ("\n \r\n!true\n1 / 0", "ZeroDivisionError", 4),
        ("!echo a \\\n  b \\\n  c\n1 / 0", "ZeroDivisionError", 4),
        ("\n!true\nx = (1,,)", "SyntaxError", 3),
        ("x = 1\n%nonsense", "UsageError", 2),
        ("x = 1\n%time 1 / 0", "ZeroDivisionError", 2),
        ("\n%%time\n\nx = 1\n1 / 0", "ZeroDivisionError", 5),
        ("import bdb\nraise bdb.BdbQuit", "BdbQuit", 2),
        ("%%capture\nx = 1\n1 / 0", "ZeroDivisionError", 3),
        ("\ufeff%%bash\nexit 3", "CalledProcessError", 1),
        ("!echo 'raise KeyError' > bad.py\n%run bad.py", "KeyError", 2),
        ("import asyncio\nawait asyncio.sleep(0)\n1 / 0", "ZeroDivisionError", 3),
    ],
)
def test_an_error_has_the_line_of_the_call_as_it_was_sent(session, code, kind, line):
    job = session.run(code)
    assert (job["exit_code"], job["error"]["type"], job["error"]["line"]) == (1, kind, line)
    assert not re.search("_cordon|IPython/|ipython-input|\x1b", job["stderr"])


@pytest.mark.parametrize(
    ("code", "stdout"),
    [
        ("text = '''\n>>> 1\n'''\nprint(repr(text))", "'\\n>>> 1\\n'\n"),
        ("name = 'x'\n!echo {name} $HOME | awk '{print $2, $1}'", "/home/user x\n"),
        ("!sleep 600 &\n!false\nprint(_exit_code)", "1\n"),
        ("%pip --no-such-option\nprint('on')", "on\n"),
        ("%matplotlib notebook\nprint('fine')", "fine\n"),
    ],
)
def test_what_stock_ipython_would_spoil(session, code, stdout):
    assert session.output(code).startswith(stdout)


def test_the_last_value_is_underscore_even_after_a_loop_has_used_the_name(session):
    session.output("for _ in range(2): pass\n'value'")
    assert session.value("_") == "'value'"


def test_help_is_a_result_and_the_last_traceback_can_be_shown_again(session):
    assert "Return a new list" in session.value("sorted?")
    session.run("1 / 0")
    job = session.run("%tb")
    assert (job["status"], "ZeroDivisionError" in job["stderr"]) == ("succeeded", True)


def test_a_form_that_fails_is_left_out(session):
    job = session.run("class A(int):\n    def _repr_html_(self): 1 / 0\nA(3)")
    assert (job["status"], job["results"]) == ("succeeded", [{"text/plain": "3"}])
    assert "ZeroDivisionError" in job["stderr"]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("{'a': [1, None], 2: (True,)}", {"a": [1, None], "2": [True]}),
        ("[]", []),
        ("[float('nan'), 'NaN', np.int64(3), date(2020, 1, 2)]", [None, "NaN", 3, "2020-01-02"]),
        ("[object()]", None),
        ("(1, 2)", None),
        ("[0] * 10**7", None),
    ],
)
def test_a_dict_or_list_is_also_json(session, value, expected):
    [result] = session.run(f"import numpy as np\nfrom datetime import date\n{value}")["results"]
    assert json.loads(result.get("application/json", "null")) == expected


def test_a_progress_display_leaves_only_its_last_state(session):
    code = "bar = display(0, display_id=True)\nfor n in range(2000): bar.update(n)\n'end'"
    job = session.run(code)
    assert (texts(job), warnings_of(job)) == (["1999", "'end'"], [])
    assert texts(session.run("bar.update('a')\nbar.update('b')")) == ["'b'"]


def test_a_figure_that_was_cleared_away_or_has_no_axes_is_still_drawn(session):
    cleared = "display(plt.gcf())\nfrom IPython.display import clear_output\nclear_output()"
    assert len(pictures(session.run(PLOT + cleared))) == 1
    assert len(pictures(session.run("plt.figure().text(0, 0, 'only text');"))) == 1


def test_asyncio_runs_in_every_way_beside_a_task(session):
    session.output(
        "import asyncio\nqueue = asyncio.Queue()\ntask = asyncio.create_task(queue.get())"
    )
    assert session.value("asyncio.run(asyncio.sleep(0, 1))") == "1"
    assert session.value("asyncio.get_event_loop().run_until_complete(asyncio.sleep(0, 2))") == "2"
    session.output("import decimal\nawait queue.put(3)\ndecimal.setcontext(decimal.Context(4))")
    assert session.value("await task, decimal.getcontext().prec") == "(3, 4)"
    session.output("asyncio.get_event_loop().close()")
    assert session.value("await asyncio.sleep(0, 5)") == "5"


@pytest.mark.parametrize("body", ["raise SystemExit", "while True: pass"])
def test_a_task_that_misbehaves_between_calls_costs_no_variables(session, body):
    task = f"async def task():\n    open('began', 'w').close()\n    {body}\n"
    session.output(f"import asyncio\n{task}kept = asyncio.create_task(task())")
    wait_for(lambda: "began" in session.files(), "the task")
    assert warnings_of(session.run("pass", limits={"timeout_ms": 200})) == []
    assert session.value("kept.done()") == "True"


def test_an_earlier_child_is_heard_during_calls_and_only_then(session):
    script = "until [ -e go ]; do sleep 0.01; done; seq 50000; : >done; cat; echo last >&2"
    session.output(f"from subprocess import *\nchild = Popen({script!r}, shell=True, stdin=PIPE)")
    session.upload("go", b"").expect(200)
    wait_for(lambda: "done" in session.files(), "the child")
    assert session.output("print('own')") == "own\n"
    job = session.run("print('first', flush=True)\nchild.communicate(b'heard\\n');")
    assert (job["stdout"], job["stderr"]) == ("first\nheard\n", "last\n")
    assert session.output("print('alone')") == "alone\n"


POOL = """
import multiprocessing, threading
from dataclasses import dataclass
lock, offset = threading.Lock(), 10
def unsendable(): return lock
@dataclass
class Box:
    n: int
def start(n):
    global factor
    factor = n
def work(box): return Box(box.n * factor + offset)
"""


@pytest.mark.parametrize("method", [None, "forkserver", "spawn"])
def test_a_pool_runs_what_calls_have_defined(session, method):
    session.output(POOL)
    code = f"with multiprocessing.get_context({method!r}).Pool(1, start, [2]) as pool:\n"
    assert session.output(code + "    print(pool.map(work, [Box(1)]))") == "[Box(n=12)]\n"


def test_a_python_without_ipython_borrows_it_and_nothing_else(start_service):
    service = start_service(*COLD, start=False)
    subprocess.run(
        [SYSTEM_PYTHON, "-m", "venv", "--without-pip", service.directory / "bare"], check=True
    )
    service.flags += ["--python", str(service.directory / "bare/bin/python3")]
    session = Session(service.start().client)
    # It takes longer than this to import IPython, which is not the call's doing.
    assert session.value("%time 6 * 7", limits={"timeout_ms": 150}) == "42"
    assert (
        session.value("import cloudpickle as c\nc.loads(c.dumps(lambda: c.__name__))()")
        == "'cloudpickle'"
    )
    assert session.value("import importlib.metadata as m\nlist(m.distributions())") == "[]"
    assert session.run("import numpy")["error"]["type"] == "ModuleNotFoundError"
    assert service.client.execute("import IPython")["error"]["type"] == "ModuleNotFoundError"


def test_an_ipython_that_cannot_be_imported_is_named(client):
    with Session(client, env={"PYTHONPATH": "/workspace"}) as session:
        session.upload("IPython.py", b"raise ImportError('broken')").expect(200)
        job = session.run("1")
        assert (job["status"], "python3-ipython" in job["stderr"]) == ("failed", True)
        assert session.bash("echo fine")["stdout"] == "fine\n"


def test_sympy_takes_a_session_for_a_notebook(session):
    job = session.run("import sympy\nsympy.init_printing()\nsympy.Symbol('x') ** 2")
    assert "x^{2}" in job["results"][0]["text/latex"]


def test_tqdms_notebook_bar_works_without_widgets(session):
    code = "from tqdm.notebook import tqdm, trange\nprint(sum(tqdm([1, 2])), sum(trange(4)))"
    job = session.run("import sys\nsys.modules['ipywidgets'] = None\n" + code)
    assert (job["stdout"], "4/4" in job["stderr"]) == ("3 6\n", True)


@pytest.mark.parametrize(
    ("code", "is_hinted"),
    [("%matplotlib inline", True), ("if 1:\r\n\t!ls\r\n", True), ("x = 5 %\n!ls", False)],
)
def test_a_single_run_says_that_a_magic_needs_a_session(client, code, is_hinted):
    error = client.execute(code)["error"]
    assert (error["type"], "session" in error.get("hint", "")) == ("SyntaxError", is_hinted)


def test_a_magic_that_runs_no_command_has_no_finding(client):
    assert client.analyze("%matplotlib inline\n%load_ext autoreload\nlen?")["findings"] == []


def test_doctor_names_what_sessions_lack(start_service):
    service = start_service(start=False)
    python = service.directory / "venv/bin/python"
    subprocess.run(
        ["/usr/bin/python3", "-m", "venv", "--without-pip", python.parents[1]], check=True
    )
    (packages,) = python.parents[1].glob("lib/*/site-packages")
    assert "ok       sessions" in service.command("doctor", "--python", python).stdout
    for name in ("cloudpickle", "IPython"):
        (packages / f"{name}.py").write_text("raise ImportError('broken')")
        report = service.command("doctor", "--python", python).stdout
        assert re.search(f"missing  sessions .*{name}.*python3-{name.lower()}", report), report


# These go to /analyze only.
@pytest.mark.parametrize(
    ("code", "line"),
    [
        ("!!rm -rf /etc", 1),
        ("x = 1\na.b, c = !rm -rf /etc", 2),
        ("\n  x = 1\n  !rm \\\n  -rf /etc", 3),
        ("place = '/etc'\n!rm -rf $place", 2),
        ("place = '/e'\n!rm -rf {place + 'tc'}", 2),
        ("!echo {__import__('shutil').rmtree('/etc')}", 1),
        ("%env A={__import__('shutil').rmtree('/etc')}", 1),
        ("%matplotlib {__import__('shutil').rmtree('/etc')}", 1),
        ("rm -rf /etc", 1),
        ("In [1]: rm -rf /etc", 1),
        ("import shutil\n,shutil.rmtree /etc", 2),
        ("%system rm -rf /etc", 1),
        ("%sc out=rm -rf /etc", 1),
        ("%alias tidy rm -rf /etc", 1),
        ("%time !rm -rf /etc", 1),
        ("import shutil\n%timeit -n 1 -r1 -q shutil.rmtree('/etc')", 2),
        ("%config A.b = __import__('shutil').rmtree('/etc')", 1),
        ("%%time\nimport shutil\nshutil.rmtree('/etc')", 3),
        ("\n%%capture out\n%%bash\nrm -rf /etc", 3),
        ("%%script bash --bg\nrm -rf /etc", 1),
        ("%%python3\nimport shutil\nshutil.rmtree('/etc')", 3),
        ("%%!\nrm -rf /etc", 1),
        ("open('a.py', 'w').write('import shutil; shutil.rmtree(\"/etc\")')\n%run -i a.py", 2),
        ("shell = get_ipython()\nshell.run_cell_magic('bash', '', 'rm -rf /etc')", 2),
    ],
)
def test_the_rules_judge_what_a_magic_would_run(client, code, line):
    verdict = client.analyze(code)
    found = [(finding["rule"], finding["line"]) for finding in verdict["findings"]]
    assert (verdict["action"], found[:1]) == ("block", [("wipe-system", line)])


def test_the_rules_allow_ordinary_cells(client):
    mentions = ["%%markdown\nrm -rf /etc", "rm = 1\nrm -rf /etc", "out = 'build'\n!rm -rf $out/*"]
    assert [cell for cell in CELLS + mentions if client.analyze(cell)["action"] != "allow"] == []
