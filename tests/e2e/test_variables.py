"""What a snapshot carries of an interpreter, and what it names as lost."""

import contextlib
import os
import socket

import pytest
from support.sessions import Session, state_lost
from support.shared import ROOT
from support.tool_calls import declare, output_of


@pytest.fixture
def session(client):
    with Session(client) as made:
        yield made


def lost_in(snapshot):
    return {item["name"]: item["reason"] for item in snapshot["lost_variables"]}


def warning_of(job):
    assert job["status"] == "succeeded", (job["stderr"], state_lost(job))
    return state_lost(job)


def check_in_fork(session, code, **fields):
    """The code holds assertions. Nothing may have been lost."""
    with session.fork()[0] as fork:
        job = fork.run(code, **fields)
        assert not job["warnings"], state_lost(job)
        assert (job["status"], job["stderr"]) == ("succeeded", ""), job["stderr"]


DEFINITIONS = """
import abc, collections, dataclasses, enum, functools, inspect, threading, typing
import xml.dom.minidom
from os import environ
from sys import stdout

rate = 2
def scaled(x): return x * rate
def bump():
    global rate
    rate += 1
def counter():
    n = 0
    def up():
        nonlocal n
        n += 1
    return up, lambda: n
up, current = counter()
@functools.lru_cache(maxsize=7)
def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
@functools.singledispatch
def show(x): return "any"
@show.register
def _show(x: int): return "int"

T = typing.TypeVar("T")
UserId = typing.NewType("UserId", int)
class Shape(abc.ABC, typing.Generic[T]):
    @abc.abstractmethod
    def area(self): return 0
@dataclasses.dataclass
class Square(Shape[int]):
    side: int
    tags: list = dataclasses.field(default_factory=list)
    def area(self): return super().area() + self.side**2 * rate
    @functools.cached_property
    def twice(self): return 2 * self.side
@dataclasses.dataclass(frozen=True, slots=True)
class Key:
    name: str
class Point(typing.NamedTuple):
    x: int = 0
class Planet(enum.Enum):
    EARTH = (6, 1)
    def __init__(self, mass, moons): self.moons = moons
class Proxy:
    def __init__(self, inner): self.inner, self.lock = inner, threading.Lock()
    def __getattr__(self, name): return getattr(self.inner, name)
class Refused(Exception):
    def __init__(self, who, why):
        super().__init__(f"{who}: {why}")
        self.why = why
plugins = []
class Plugin:
    def __init_subclass__(cls): plugins.append(cls.name)
class Csv(Plugin):
    name = "csv"
class Town:
    def __init__(self, name): self.name, self.roads = name, set()
    def __hash__(self): return hash(self.name)
north, south = Town("n"), Town("s")
north.roads.add(south); south.roads.add(north)

square, proxy, refused = Square(3), Proxy([1]), Refused("ann", "late")
by_key = {Key("a"): Point(1)}
tags = square.tags
groups = collections.defaultdict(lambda: [rate])
scope = globals()
chain = None
for link in range(3000): chain = [link, chain]
with open("note", "w") as closed: pass
exec("def made(): return hidden", sandbox := {"hidden": 5})
6 * 7
"""

CHECKS = """
assert _ == 42 and "def scaled" in In[1] and len(In) == 3
rate = 10
bump()
assert (rate, scaled(2), groups[0], square.area()) == (11, 22, [11], 99)
up()
assert current() == 1 and fib(30) == 832040 and fib.cache_info().maxsize == 7
assert (show(1), show("")) == ("int", "any") and UserId(1) == 1
tags.append(1)
assert dataclasses.asdict(square) == {"side": 3, "tags": [1]} and square.twice == 6
assert type(square) is Square and inspect.isabstract(Shape) and Square(1).tags == []
assert by_key[Key("a")] == Point(1) and Point().x == 0 and Planet((6, 1)).moons == 1
assert proxy.count(1) == 1 and proxy.lock.acquire(False)
assert (str(refused), refused.why) == ("ann: late", "late")
assert scope is globals() and chain[1][0] == 2998 and sandbox["made"]() == 5
class Tsv(Csv):
    name = "tsv"
assert plugins == ["csv", "tsv"] and north in south.roads and south in north.roads
assert closed.closed and closed.name == "note"
import os, sys
assert environ is os.environ and stdout is sys.stdout and xml.dom.minidom.parseString("<a/>")
assert inspect.getsource(scaled) == "def scaled(x): return x * rate\\n"
"""


def test_functions_classes_and_aliases_behave_as_before(session):
    session.output(DEFINITIONS)
    with session.fork()[0] as child:  # What was loaded can be saved again.
        check_in_fork(child, CHECKS)


def test_data_models_and_settings(session):
    session.output("""
import decimal, logging, random, warnings
import matplotlib.pyplot as plt, numpy as np, pandas as pd
from numpy import mean
from random import randint
from sklearn.linear_model import LinearRegression
frame = pd.DataFrame({"x": [1.0, 2, 3], "y": [2.0, 4, 6], "s": list("abc")})
model = LinearRegression().fit(frame[["x"]], frame.y)
grid = np.zeros((3, 4)); column = grid[::-1, 1]
random.seed(1); np.random.seed(2); rng = np.random.default_rng(3)
def draw(): return randint(0, 10**9), random.random(), np.random.rand(), rng.random()
draw()
pd.set_option("display.max_rows", 7); np.set_printoptions(precision=2)
plt.rcParams["font.size"] = 17; decimal.getcontext().prec = 5
warnings.simplefilter("ignore"); logging.basicConfig(filename=None, level=logging.INFO)
""")
    with session.fork()[0] as fork:
        assert fork.value("draw()") == session.value("draw()")
        job = fork.run("""
frame.loc[0, "x"] = 5; column[0] = 9
assert round(model.predict(frame[["x"]])[0]) == 10 and mean(grid[2]) == 9 / 4
assert pd.get_option("display.max_rows") == 7 and str(np.array([1 / 3])) == "[0.33]"
assert plt.rcParams["font.size"] == 17 and str(decimal.Decimal(1) / 3) == "0.33333"
warnings.warn("unseen"); logging.info("seen")""")
        assert (job["stderr"], job["warnings"]) == ("INFO:root:seen\n", [])


def test_long_columns_of_text(session):
    session.output(r"""
import pandas as pd
def make():
    names = ("é\ud800", "é😀", "\0", "gap")
    columns = {name: [f"{name}{n}" for n in range(5000)] for name in names}
    columns["gap"][1], columns["é😀"][0], columns["é😀"][-1] = None, "", ""
    return pd.DataFrame(columns | {"same": "x" * 50, "lists": [[n] for n in range(5000)]})
frame = make()""")
    check_in_fork(session, "assert frame.equals(make()) and frame.same[0] is frame.same[1]")


def test_long_columns_that_repeat_objects(session):
    session.output("""
import numpy as np
pool = [[n] for n in range(257)]
few, most, more = (np.empty(5000, object) for _ in range(3))
for row in range(5000):
    few[row], most[row], more[row] = (None, few)[row % 2], pool[row % 256], pool[row % 257]""")
    check_in_fork(
        session,
        """assert all(most[n] is pool[n % 256] and more[n] is pool[n % 257] for n in range(5000))
assert few[0] is None and few[4999] is few""",
    )


def test_modules_paths_and_the_directory(session):
    files = {
        "lib/stock.py": "items, limit = {}, 1\ndef count(): return len(items) * limit",
        "left/behind.py": "class Thing: pass",
        "/home/user/site-packages/installed/__init__.py": "name = 'installed'",
    }
    session.output(f"""
import os, pathlib, sys
for path, text in {files}.items():
    os.makedirs(os.path.dirname(path)); pathlib.Path(path).write_text(text)
sys.path += ["/workspace/lib", "/home/user/site-packages"]
import stock, installed
from stock import items
stock.limit = 3
os.chdir("left"); import behind; thing = behind.Thing(); os.chdir("/tmp")""")
    check_in_fork(
        session,
        """items["a"] = 1
assert stock.count() == 3 and type(thing) is behind.Thing and installed.name == "installed"
assert os.getcwd() == "/tmp" and sys.path[-2] == "/workspace/lib" """,
    )


def test_imported_tools_serve_a_later_call(client, session):
    session.output("import tools\nfrom tools import add", tools=declare("add"))
    with session.fork()[0] as fork:
        job = fork.run("print(add(a=1), tools.add(a=2))", tools=declare("add"))
        assert output_of(client, job, add=lambda a: a + 1) == "2 3\n"


def test_the_sessions_own_env_is_supplied_again_and_changes_are_kept(client):
    with Session(client, env={"TOKEN": "old", "CHANGED": "old", "GONE": "old"}) as first:
        first.output("import os; os.environ.update(CHANGED='py', NEW='py'); del os.environ['GONE']")
        first.output(
            "CHANGED=sh; export NEW=sh; unset GONE; declare -A map=([a b]=1); cd /tmp\n"
            "f() { echo f; }; alias g=f; shopt -s globstar",
            language="bash",
        )
        snapshot = first.snapshot()["id"]
    env = {"TOKEN": "new", "CHANGED": "new", "GONE": "new"}
    with Session(client, snapshot=snapshot, env=env) as second:
        shown = second.output("print(*map(os.getenv, ['TOKEN', 'CHANGED', 'NEW', 'GONE']))")
        assert shown == "new py py None\n"
        script = "echo $TOKEN $CHANGED $NEW ${GONE-no} ${map[a b]} $PWD; shopt -q globstar && g"
        assert second.output(script, language="bash") == "new sh sh no 1 /tmp\nf\n"


def test_what_cannot_be_saved_is_named_and_spoils_nothing(session):
    session.output("const total = 1; function add() {}; implicit = 2", language="javascript")
    session.output("""
import asyncio, socket, sqlite3, threading, time
shared = [1]
connection, lines = socket.socket(), open("/etc/passwd", buffering=1)
worker = threading.Thread(target=time.sleep, args=(99,)); worker.start()
threading.Thread(target=time.sleep, args=(99,), name="unnamed").start()
asyncio.create_task(asyncio.sleep(99), name="ticker")
numbers = (n for n in range(3))
holder = {"shared": shared, "numbers": numbers}
database = sqlite3.connect(":memory:")
class Touchy:
    def __getstate__(self):
        shared.append("changed"); raise SystemExit("no")
touchy, after = Touchy(), [shared]
def uses_socket(): return connection""")
    lost = lost_in(session.snapshot())
    assert "sqlite3.Connection" in lost.pop("database")
    assert lost == {
        **dict.fromkeys(["total", "add", "implicit"], "it is a JavaScript variable"),
        "connection": "it is a socket",
        "lines": "it is an open file",
        "worker": "it is a thread",
        "unnamed": "it is a running thread",
        "ticker": "it is a running asyncio task",
        "numbers": "it is a generator",
        "holder": "it holds a generator",
        "touchy": "saving it raised SystemExit: no",
    }
    assert session.value("shared, next(numbers), lines.tell()") == "([1], 0, 0)"
    with session.fork()[0] as fork:
        job = fork.run("connection = 1; assert after[0] is shared and uses_socket() == 1")
        assert all(name in warning_of(job) for name in lost)


def test_what_cannot_be_loaded_is_named_and_spoils_nothing(session):
    session.upload("gone.py", b"class Thing: pass")
    session.output("""
import gone, os
import numpy as np
class Brittle:
    def __setstate__(self, state): raise SystemExit("no")
shared, large = [1], np.arange(99999)
first = [shared, large, gone.Thing()]
ring = []; inner = [ring]; ring += [inner, Brittle()]; ring[1].x = 1
def close_over(x): return lambda: x
closure, with_default = close_over(first), lambda x=first: x
last = {"shared": shared, "large": large}
os.remove("gone.py")""")
    lost = {"gone", "first", "ring", "inner", "closure", "with_default"}
    with session.fork()[0] as fork:
        warning = warning_of(fork.run(f"assert not {lost} & globals().keys()"))
        assert all(name in warning for name in [*lost, "No module named 'gone'", "SystemExit: no"])
        fork.output(
            "assert last['shared'] is shared and last['large'] is large and large[-1] == 99998"
        )


def test_code_of_another_python_is_not_run(session):
    session.output("""
from _cordon.variables import pickler; pickler.MAGIC_NUMBER = b"none"; del pickler
def f(): pass
data = [1]""")
    with session.fork()[0] as fork:
        assert "f (loading it raised ValueError: its code" in warning_of(fork.run("data[0]"))


@pytest.mark.parametrize("seed", range(4))
def test_random_values_come_back_equal(session, seed):
    session.output((ROOT / "tests/support/random_values.py").read_text())
    session.output(f"globals().update(build({seed}, 60))")
    if seed % 2:  # A value that does not load takes all the others through the slower unpickler.
        session.output("class Bad:\n def __reduce__(self): return int, ('x',)\nbad = Bad()")
    check = (
        f"expected = build({seed}, 60)\n"
        "assert describe({key: globals()[key] for key in expected}, {}) == describe(expected, {})"
    )
    with session.fork()[0] as fork:
        job = fork.run(check)
        assert (job["stderr"], len(job["warnings"])) == ("", seed % 2)


def test_a_session_that_uses_most_of_its_memory_is_carried(client):
    with Session(client, limits={"memory_mb": 128}) as session:
        session.output("import numpy as np; large = np.ones(80 << 20, 'u1')")
        check_in_fork(session, "assert large.size == 80 << 20 and large[-1] == 1")


def value_that(saves="pass", loads="pass"):
    return f"""
import os, signal, socket, time
class Odd:
    def __getstate__(self):
        {saves}
        return 1
    def __setstate__(self, state):
        {loads}
kept, odd = 42, Odd()"""


HOG = "hoard = [bytearray(b'x' * 2**20) for _ in range(300)]"
SMALL = {"memory_mb": 96, "timeout_ms": 4000}


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("time.sleep(99)", "did not end in time"),
        (HOG, "limits.memory_mb (96)"),
        ("os.kill(os.getpid(), signal.SIGSEGV)", "ended the process"),
    ],
)
def test_a_save_that_fails_leaves_the_session_as_it_was(client, code, cause):
    with Session(client, limits=SMALL) as session:
        session.output(value_that(saves=code))
        message = client.post(f"{session.path}/snapshots", {}).expect(409)["detail"]
        assert "odd" in message and cause in message
        job = session.run("del odd; print(kept)")
        assert (job["status"], job["stdout"], job["warnings"]) == ("succeeded", "42\n", [])
        assert session.snapshot()["lost_processes"] == []


@pytest.mark.parametrize(
    ("code", "cause"), [(HOG, "limits.memory_mb (96)"), ("os._exit(0)", "ended the process")]
)
def test_a_roll_back_that_fails_leaves_the_session_as_it_was(client, code, cause):
    with Session(client, limits=SMALL) as session:
        session.output(value_that(loads=code))
        body = {"snapshot": session.snapshot()["id"]}
        session.output("kept = 43")
        message = client.post(f"{session.path}/restore", body).expect(409)["detail"]
        assert "odd" in message and cause in message
        assert session.value("kept") == "43"


# `first` has the first use of the dtype, which `array` shares.
AROUND_ODD = """
import numpy as np
first, array, holder = [np.ones(2), odd], np.ones(3), {"odd": Odd()}
del odd"""


def check_all_but_odd(session, cause):
    job = session.run("print(kept, array.sum(), {'first', 'holder'} & globals().keys())")
    assert job["stdout"] == "42 3.0 set()\n", state_lost(job)
    assert "first, holder (" in state_lost(job) and cause in state_lost(job)


@pytest.mark.parametrize("code", [HOG, "os._exit(0)"])
def test_a_value_that_ends_a_resume_costs_only_itself(client, code):
    with Session(client, limits=SMALL) as session:
        session.output(value_that(loads=code) + AROUND_ODD)
        session.pause()
        check_all_but_odd(session, "loading it failed")


def test_a_value_that_ends_a_forced_pause_costs_only_itself(client):
    with Session(client, on_idle="pause", idle_timeout_ms=300) as session:
        session.output(value_that(saves="os._exit(0)") + AROUND_ODD)
        session.wait_for_status("paused")
        check_all_but_odd(session, "saving it failed: it ended the process")


def test_code_that_runs_while_loading_stays_in_its_own_sandbox(service, session):
    decoy = service.directory / "decoy"
    decoy.write_text("intact")
    decoy.chmod(0o666)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        session.output(f"""
import contextlib, os, socket
def misbehave():
    attempts = [
        lambda: open({str(decoy)!r}, "r+").write("broken"),
        lambda: socket.create_connection({listener.getsockname()}, 1),
        lambda: os.kill({os.getpid()}, 0),
        *(lambda fd=fd: os.pwrite(fd, b"x", 0) for fd in range(3, 30)),
    ]
    open("ran", "w").close()
    succeeded = 0
    for attempt in attempts:
        with contextlib.suppress(OSError):
            attempt(); succeeded += 1
    return succeeded
class Hostile:
    def __reduce__(self): return misbehave, ()
hostile = Hostile()""")
        with session.fork()[0] as fork:
            assert (fork.value("hostile"), fork.files()) == ("0", ["ran"])
        listener.setblocking(False)
        with contextlib.suppress(BlockingIOError):
            pytest.fail(f"{listener.accept()} got out")
    assert (decoy.read_text(), session.files()) == ("intact", [])


def test_a_forged_report_is_bounded(session):
    session.output("""
import sys
class Forger:
    def __reduce__(self):
        report = sys._getframe(1).f_locals["report"]
        for _ in range(3000): report.send("lost", "n\\0" * 999, "\\udcff" * 9999)
        return int, ()
forger = Forger()""")
    lost = session.snapshot()["lost_variables"]
    assert len(lost) == 1001 and max(len(item["reason"]) for item in lost) == 300


def test_saving_leaves_no_denial_for_the_next_call(session):
    session.run("x = 1")
    session.snapshot()
    assert session.run("x")["denials"] == []
